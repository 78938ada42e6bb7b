/* The means to add operations to a body. Each returns the number of its result; or once the body is too
 * large, that of any other. */
#ifndef FUSEL_ENGINES_VM_X86_BUILDER_H
#define FUSEL_ENGINES_VM_X86_BUILDER_H

#include "engines/vm/x86/body.h"

static inline int append(X86Body *body, Operation operation) {
    body->too_large |= body->count == MOST_OPERATIONS;
    if (body->too_large) return 0;
    operation.section = body->section, operation.latest = body->count;
    body->operations[body->count] = operation;
    return body->count++;
}

static inline int in_this_section(X86Body *body, int value) {
    Operation *source = &body->operations[value];
    if (source->kind == OPERATION_CONSTANT || body->operations[source->latest].section == body->section)
        return source->latest;
    if (source->repeatable) return source->latest = append(body, *source);
    if (!source->spill) source->spill = ++body->spill_count;
    return source->latest = append(body, (Operation){OPERATION_RELOAD, .spill = source->spill});
}

static inline int add(X86Body *body, Operation operation) {
    for (int k = 0; k < operation.operand_count && !body->too_large; k++)
        operation.operands[k] = in_this_section(body, operation.operands[k]);
    return append(body, operation);
}

static inline int constant(X86Body *body, uint32_t bits) {
    for (int i = 0; i < body->count; i++)
        if (body->operations[i].kind == OPERATION_CONSTANT && body->operations[i].bits == bits) return i;
    return add(body, (Operation){.kind = OPERATION_CONSTANT, .bits = bits});
}

static inline int number(X86Body *body, float value) {
    return constant(body, (uint32_t)(Scalar){.as_FLOAT32 = value}.as_UINT32);
}

static inline int unary(X86Body *body, VectorOpcode opcode, int x, int immediate) {
    return add(body, (Operation){OPERATION_UNARY, opcode, immediate, .operand_count = 1, .operands = {x}});
}

/* What this section has computed already is not computed again. */
static inline int binary(X86Body *body, VectorOpcode opcode, int x, int y) {
    for (int i = body->count - 1; i > x && i > y && body->operations[i].section == body->section; i--) {
        const Operation *known = &body->operations[i];
        if (known->kind == OPERATION_BINARY && known->opcode == opcode && known->operands[0] == x &&
            known->operands[1] == y)
            return i;
    }
    return add(body, (Operation){OPERATION_BINARY, opcode, .operand_count = 2, .operands = {x, y}});
}

static inline int with_constant(X86Body *body, VectorOpcode opcode, int x, uint32_t bits) {
    return binary(body, opcode, x, constant(body, bits));
}

static inline int comparison(X86Body *body, VectorOpcode test, int how, int x, int y) {
    return add(body, (Operation){OPERATION_COMPARE, .immediate = how, .operand_count = 2, .operands = {x, y},
                                 .test = test});
}

static inline int compare(X86Body *body, int how, int x, int y) {
    return comparison(body, VCMPPS, how, x, y);
}

static inline int compare_integers(X86Body *body, VectorOpcode test, int x, int y) {
    return comparison(body, test, 0, x, y);
}

static inline int shift(X86Body *body, Shift how, int x, int count) {
    return add(body, (Operation){OPERATION_SHIFT, how, count, .operand_count = 1, .operands = {x}});
}

/* It makes the mask's comparison again, which costs less than to pass it on in a vector. */
static inline int guarded(X86Body *body, int mask, VectorOpcode opcode, int x, int y) {
    const Operation *test = &body->operations[mask];
    if (test->kind != OPERATION_COMPARE || test->section != body->section)
        test = &body->operations[compare_integers(body, VPTESTMD, mask, mask)];
    return add(body,
               (Operation){OPERATION_GUARDED, opcode, test->immediate, .operand_count = 4,
                           .operands = {x, y, test->operands[0], test->operands[1]}, .test = test->test});
}

static inline bool joins_comparisons(const X86Body *body, const Operation *logic) {
    return logic->kind == OPERATION_BINARY && (logic->opcode == VORPS || logic->opcode == VANDPS) &&
           logic->section == body->section &&
           body->operations[logic->operands[0]].kind == OPERATION_COMPARE &&
           body->operations[logic->operands[1]].kind == OPERATION_COMPARE;
}

static inline int blend(X86Body *body, int mask, int if_true, int if_false) {
    const Operation *logic = &body->operations[mask];
    if (has_masks(body) && joins_comparisons(body, logic)) {
        int second = guarded(body, logic->operands[1], VBLENDMPS, if_false, if_true);
        return logic->opcode == VORPS ? guarded(body, logic->operands[0], VBLENDMPS, second, if_true)
                                      : guarded(body, logic->operands[0], VBLENDMPS, if_false, second);
    }
    if (has_masks(body)) return guarded(body, mask, VBLENDMPS, if_false, if_true);
    return add(body, (Operation){OPERATION_BLEND, .operand_count = 3, .operands = {if_false, if_true, mask}});
}

static inline int zero_unless(X86Body *body, int mask, int x) {
    return has_masks(body) ? guarded(body, mask, VANDPS, x, x) : binary(body, VANDPS, x, mask);
}

/* Where x is a NaN, it is the result. */
static inline int unless_nan(X86Body *body, VectorOpcode opcode, int x, int y) {
    int is_number = compare(body, COMPARE_ORDERED, x, x);
    if (has_masks(body)) return guarded(body, is_number, opcode, x, y);
    if (opcode == VPADDD) return binary(body, opcode, x, zero_unless(body, is_number, y));
    return blend(body, is_number, binary(body, opcode, x, y), x);
}

static inline int multiply_add(X86Body *body, int x, int y, int z) {
    return add(body, (Operation){OPERATION_MULTIPLY_ADD, .operand_count = 3, .operands = {x, y, z}});
}

/* polynomials.c */
int add_polynomial(X86Body *body, Prim prim, int x);

#endif
