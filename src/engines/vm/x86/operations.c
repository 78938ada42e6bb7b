/* Writes a body's operations for some vectors of a row. */
#include "base/numbers.h"
#include "engines/vm/x86/body.h"

void write_pool(FunctionWriter *w) {
    (has_masks(w->body) ? write_avx512_tables : write_avx2_tables)(w);
    if (has_masks(w->body)) write_quotient_constants(w);
    for (Operation *operation = w->body->operations; operation < w->body->operations + w->body->count;
         operation++)
        if (operation->kind == OPERATION_CONSTANT || operation->kind == OPERATION_FOLD)
            operation->constant_at = x86_word(w->as, operation->bits);
}

X86Operand access_address(FunctionWriter *w, int access, RowVector spot, int64_t beyond) {
    int64_t stride = w->sweep->instruction->accesses[access].column_stride;
    X86Operand row = w->rows[access];
    beyond += w->rows_on * row_stride_of(w, &w->sweep->instruction->accesses[access]);
    if (row.kind != IN_REGISTER) x86_integer(w->as, X86_LOAD, RAX, row);
    X86Operand address =
        x86_memory(row.kind == IN_REGISTER ? (Gpr)row.base : RAX, spot.column * stride + beyond);
    if (!spot.indexed || !stride) return address;
    bool scales = stride == 1 || stride == 2 || stride == 4 || stride == 8;
    if (!scales) x86_multiply(w->as, RDX, x86_register(COLUMN), stride);
    address.index = scales ? COLUMN : RDX;
    address.scale = scales ? (int)stride : 1;
    return address;
}

X86Operand mask_of_terms(FunctionWriter *w, RowVector spot) {
    int64_t columns = w->sweep->columns;
    int table = w->masks_at + (spot.lanes == LANES_LAST ? 0 : 4 * LANE_FROM_END);
    if (columns)
        return x86_code(
            table + 4 * (int)(spot.lanes == LANES_LAST ? columns % w->body->lanes : columns - spot.column));
    x86_integer(w->as, X86_LEA, RAX, x86_code(table));
    x86_integer(w->as, X86_LOAD, RDX, x86_register(COLUMN_COUNT));
    if (spot.lanes == LANES_LAST)
        x86_immediate(w->as, X86_AND_NUMBER, x86_register(RDX), w->body->lanes - 1);
    else
        x86_integer(w->as, X86_SUB, RDX, x86_register(COLUMN));
    return (X86Operand){.kind = IN_MEMORY, .base = RAX, .index = RDX, .scale = 4};
}

/* Without masks: puts the identity in the other lanes, and returns the register. */
static int masked_terms(FunctionWriter *w, const Operation *fold, int terms, RowVector spot) {
    if (spot.lanes == LANES_ALL) return terms;
    X86Operand mask = mask_of_terms(w, spot);
    if (fold->bits == 0) {
        x86_vector(w->as, VANDPS, FIRST_TEMPORARY, terms, mask, 0);
        return FIRST_TEMPORARY;
    }
    x86_vector(w->as, VMOVUPS, SECOND_TEMPORARY, 0, mask, 0);
    x86_vector(w->as, VBROADCASTSS, FIRST_TEMPORARY, 0, x86_code(fold->constant_at), 0);
    x86_vector(w->as, VBLENDVPS, FIRST_TEMPORARY, FIRST_TEMPORARY, x86_register(terms),
               SECOND_TEMPORARY << 4);
    return FIRST_TEMPORARY;
}

/* Sets all bits of `nans` in the lanes where `a` or `b` is one. */
static void note_nans(FunctionWriter *w, int nans, int a, int b, unsigned lanes) {
    bool masks = has_masks(w->body);
    x86_vector(w->as, VCMPPS | lanes, masks ? TEMPORARY_MASK : SECOND_TEMPORARY, a, x86_register(b),
               COMPARE_UNORDERED);
    if (masks)
        x86_vector(w->as, VPTERNLOGD | MERGING(TEMPORARY_MASK), nans, nans, x86_register(nans), 0xff);
    else
        x86_vector(w->as, VORPS, nans, nans, x86_register(SECOND_TEMPORARY), 0);
}

/* A minimum or maximum gives its second operand if either is NaN, so the block shows the last term's. */
static void write_fold(FunctionWriter *w, const Operation *fold, int terms, RowVector spot) {
    int block = fold->reg + spot.in_first_block, nans = fold->reg + 2;
    unsigned lanes = has_masks(w->body) && spot.lanes == LANES_LAST ? MERGING(TAIL_MASK) : 0;
    if (!lanes) terms = masked_terms(w, fold, terms, spot);
    if (fold_seeks_nans(w, fold) && spot.seeks_nans)
        note_nans(w, nans, spot.opens_block ? terms : block, terms, lanes);
    if (!spot.opens_block) {
        x86_vector(w->as, fold->opcode | lanes, block, block, x86_register(terms), 0);
        return;
    }
    if (lanes && fold->bits) x86_vector(w->as, VBROADCASTSS, block, 0, x86_code(fold->constant_at), 0);
    x86_vector(w->as, VMOVAPS | (lanes && !fold->bits ? ZEROING(TAIL_MASK) : lanes), block, 0,
               x86_register(terms), 0);
}

/* Of an accumulation, or a read that is held: which of its registers is for this vector. */
static int held_vector(const FunctionWriter *w, RowVector spot) {
    return spot.lanes == LANES_LAST ? 0 : 1 + (int)(spot.column / w->body->lanes);
}

static void write_accumulation(FunctionWriter *w, const Operation *sum, int terms, RowVector spot) {
    int held = held_vector(w, spot);
    if (spot.lanes != LANES_ONE && !spot.indexed && held < sum->register_count) {
        x86_vector(w->as, VADDPS, sum->reg + held, sum->reg + held, x86_register(terms), 0);
        return;
    }
    X86Operand total = access_address(w, sum->access, spot, 0);
    x86_vector(w->as, spot.lanes == LANES_ONE ? VBROADCASTSS : VMOVUPS, FIRST_TEMPORARY, 0, total, 0);
    x86_vector(w->as, VADDPS, FIRST_TEMPORARY, FIRST_TEMPORARY, x86_register(terms), 0);
    x86_vector(w->as, spot.lanes == LANES_ONE ? VMOVSS_STORE : VMOVUPS_STORE, FIRST_TEMPORARY, 0, total, 0);
}

/* The instruction replaces one of its operands. */
static void write_multiply_add(Assembler *as, int reg, const int from[3]) {
    if (reg == from[2]) {
        x86_vector(as, VFMADD231PS, reg, from[0], x86_register(from[1]), 0);
        return;
    }
    if (reg != from[0] && reg != from[1]) x86_vector(as, VMOVAPS, reg, 0, x86_register(from[0]), 0);
    x86_vector(as, VFMADD213PS, reg, reg == from[1] ? from[0] : from[1], x86_register(from[2]), 0);
}

static void write_comparison(FunctionWriter *w, const Operation *operation, int reg, const int *from) {
    bool masks = has_masks(w->body);
    x86_vector(w->as, operation->test, masks ? TEMPORARY_MASK : reg, from[0], x86_register(from[1]),
               operation->immediate);
    if (masks) x86_vector(w->as, VPMOVM2D, reg, 0, x86_register(TEMPORARY_MASK), 0);
}

/* A mask keeps what the result held, so that must start as the first operand. */
static void write_guarded(Assembler *as, const Operation *operation, int reg, const int *from) {
    enum { LAST_TEMPORARY = MOST_OPERANDS - 1 }; /* only the test can have needed it */
    bool zeroes = operation->opcode == VANDPS || operation->opcode == VSCALEFPS;
    int result = zeroes || operation->opcode == VBLENDMPS || reg == from[0] ? reg : LAST_TEMPORARY;
    x86_vector(as, operation->test, TEMPORARY_MASK, from[2], x86_register(from[3]), operation->immediate);
    if (result != reg) x86_vector(as, VMOVAPS, result, 0, x86_register(from[0]), 0);
    x86_vector(as, operation->opcode | (zeroes ? ZEROING(TEMPORARY_MASK) : MERGING(TEMPORARY_MASK)), result,
               from[0], x86_register(from[1]), 0);
    if (result != reg) x86_vector(as, VMOVAPS, reg, 0, x86_register(result), 0);
}

static void write_binary(FunctionWriter *w, const Operation *operation, int reg, const int *from) {
    const Operation *second = &w->body->operations[operation->operands[1]];
    if (operation->opcode == VDIVPS && second->divisor_mask)
        write_quotient(w, reg, from[0], second);
    else
        x86_vector(w->as, operation->opcode, reg, from[0], x86_register(from[1]), operation->immediate);
}

static void write_operation(FunctionWriter *w, const Operation *operation, int reg, const int *from,
                            RowVector spot) {
    Assembler *as = w->as;
    bool masks = has_masks(w->body);
    switch (operation->kind) {
    case OPERATION_CONSTANT: x86_vector(as, VBROADCASTSS, reg, 0, x86_code(operation->constant_at), 0); break;
    case OPERATION_RELOAD: break; /* see write_abreast */
    case OPERATION_READ: (masks ? write_avx512_read : write_avx2_read)(w, operation, reg, spot); break;
    case OPERATION_UNARY:
        x86_vector(as, operation->opcode, reg, 0, x86_register(from[0]), operation->immediate);
        break;
    case OPERATION_BINARY: write_binary(w, operation, reg, from); break;
    case OPERATION_COMPARE: write_comparison(w, operation, reg, from); break;
    case OPERATION_GUARDED: write_guarded(as, operation, reg, from); break;
    case OPERATION_SHIFT: x86_shift_lanes(as, operation->opcode, reg, from[0], operation->immediate); break;
    case OPERATION_BLEND: x86_vector(as, VBLENDVPS, reg, from[0], x86_register(from[1]), from[2] << 4); break;
    case OPERATION_MULTIPLY_ADD: write_multiply_add(as, reg, from); break;
    case OPERATION_CURVE:
        x86_vector(as, VMULPS, FIRST_TEMPORARY, from[0], x86_register(from[0]), 0);
        write_multiply_add(as, reg, (int[]){FIRST_TEMPORARY, from[1], from[0]});
        break;
    case OPERATION_NARROW: x86_vector(as, VCVTPS2PH, from[0], 0, x86_register(reg), 0); break;
    case OPERATION_WRITE: (masks ? write_avx512_write : write_avx2_write)(w, operation, from[0], spot); break;
    case OPERATION_FOLD: write_fold(w, operation, from[0], spot); break;
    case OPERATION_ACCUMULATE: write_accumulation(w, operation, from[0], spot); break;
    }
}

static void write_held_read(FunctionWriter *w, const Operation *read) {
    int64_t columns = w->sweep->columns, lanes = w->body->lanes;
    for (int64_t column = 0; column < columns; column += lanes) {
        RowVector spot = {.column = MIN(column, columns - lanes),
                          .lanes = column + lanes > columns ? LANES_LAST : LANES_ALL};
        write_operation(w, read, read->reg + held_vector(w, spot), (int[MOST_OPERANDS]){0}, spot);
    }
}

void write_invariants(FunctionWriter *w, Scope scope) {
    for (const Operation *operation = w->body->operations; operation < w->body->operations + w->body->count;
         operation++) {
        if (operation->scope != scope) continue;
        if (operation->held)
            write_held_read(w, operation);
        else
            write_operation(w, operation, operation->reg, (int[MOST_OPERANDS]){0}, (RowVector){0});
        if (operation->divisor_mask) write_reciprocal(w, operation);
    }
}

/* An operation that has constants needs no temporary of its own. */
static void write_abreast(FunctionWriter *w, const Operation *operation, const RowVector *spots, int first,
                          int count) {
    const X86Body *body = w->body;
    int from[MOST_OPERANDS] = {0}, temporary = FIRST_TEMPORARY;
    for (int k = 0; k < operation->operand_count; k++) {
        const Operation *operand = &body->operations[operation->operands[k]];
        from[k] = operand->scope == SCOPE_USE ? temporary++ : operand->reg;
        if (operand->scope == SCOPE_USE) write_operation(w, operand, from[k], from, spots[0]);
    }
    for (int i = 0; i < count; i++) {
        int reg = operation->reg + i * body->registers_apart;
        int64_t spilled =
            (int64_t)(operation->spill - 1) * SPILL_BYTES + (int64_t)(first + i) * 4 * w->body->lanes;
        for (int k = 0; k < operation->operand_count; k++) {
            const Operation *operand = &body->operations[operation->operands[k]];
            if (operand->scope == SCOPE_VECTOR) from[k] = operand->reg + i * body->registers_apart;
            if (operand->held) from[k] = operand->reg + held_vector(w, spots[first + i]);
        }
        write_operation(w, operation, reg, from, spots[first + i]);
        if (operation->spill)
            x86_vector(w->as, operation->kind == OPERATION_RELOAD ? VMOVUPS : VMOVUPS_STORE, reg, 0,
                       access_address(w, body->spill_access, (RowVector){0}, spilled), 0);
    }
}

void write_vectors(FunctionWriter *w, const RowVector *spots, int count) {
    const Operation *operations = w->body->operations;
    for (int start = 0, end; start < w->body->count; start = end) {
        for (end = start; end < w->body->count && operations[end].section == operations[start].section;)
            end++;
        for (int groups = (int)ceil_div(count, w->body->abreast), first = 0; groups > 0; groups--) {
            int size = (int)ceil_div(count - first, groups);
            for (int i = start; i < end; i++)
                if (operations[i].scope == SCOPE_VECTOR) write_abreast(w, &operations[i], spots, first, size);
            first += size;
        }
    }
}
