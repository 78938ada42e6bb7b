/* Elementwise steps, from their recipes, and reductions. An elementwise statement works on the full tile even
 * at an edge: what it makes of the rest is never read. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "codegen/ascend/writer.h"
#include "targets/ascend/operations.h"

enum { MOST_ARGUMENTS = 12 };

/* A register, or else a number. */
typedef struct Ingredient {
    Held *held;
    double number;
} Ingredient;

/* Writes `hivm.hir.v<op>`. A number has the dtype of what it meets. */
static void write_vector(HivmWriter *w, const char *op, const Ingredient *operands, int count, Held *to,
                         const char *attributes) {
    bool dense = held_is_dense(to);
    for (int k = 0; k < count; k++) dense &= !operands[k].held || held_is_dense(operands[k].held);
    Memref (*view)(HivmWriter *, Held *) = dense ? held_flat : held_tile;
    DType dtype = to->dtype == MASK_DTYPE ? operands[0].held->dtype : to->dtype;
    Memref all = {"", ""};
    for (int k = 0; k < count; k++) {
        double number = operands[k].number;
        Memref one = operands[k].held ? view(w, operands[k].held)
                                      : (Memref){hivm_constant(w, dtype, scalar_from_double(dtype, number)),
                                                 element_type(w, dtype)};
        all.name = emit_format(w->e, "%s%s%s", all.name, k ? ", " : "", one.name);
        all.type = emit_format(w->e, "%s%s%s", all.type, k ? ", " : "", one.type);
    }
    write_unary(w, emit_format(w->e, "v%s", op), all, view(w, to), attributes);
}

static void write_polynomial(HivmWriter *w, const Ingredient *operands, int count, Held *to) {
    Ingredient x = operands[0], total = {.held = to};
    for (int k = 2; k < count; k++) {
        write_vector(w, "mul", (Ingredient[]){x, k == 2 ? operands[1] : total}, 2, to, "");
        write_vector(w, "add", (Ingredient[]){total, operands[k]}, 2, to, "");
    }
}

static void write_each(HivmWriter *w, const Step *step, const Ingredient *operands, int count,
                       const Held *to) {
    const char *elements[3];
    Cutout cutout = filled_cutout(w, to);
    int loops = loop_over(w, &cutout, to->axes, cutout.starts);
    for (int k = 0; k < count; k++) elements[k] = held_read(w, operands[k].held, cutout.starts);
    held_write(w, to, cutout.starts,
               write_scalar(w, step, operands[count - 1].held->dtype, to->dtype, elements));
    emit_close(w->e, loops);
}

static bool is_word(const char *word, const char *choices) {
    for (const char *at = choices; (at = strstr(at, word)); at++)
        if ((at == choices || at[-1] == ' ') && (at[strlen(word)] == ' ' || !at[strlen(word)])) return true;
    return false;
}

static const char *cast_attributes(DType from, DType to) {
    if (from == FUSEL_UINT8) return " cast = <cast_unsigned>";
    return dtype_is(from, KIND_FLOAT) && !dtype_is(to, KIND_FLOAT) ? " round_mode = <trunc>"
                                                                   : " round_mode = <rint>";
}

static void write_statement(HivmWriter *w, const Step *step, const char *op, const Ingredient *operands,
                            int count, Held *to) {
    if (is_word(op, "each"))
        write_each(w, step, operands, count, to);
    else if (is_word(op, "fill"))
        write_fill(w, hivm_constant(w, to->dtype, scalar_from_double(to->dtype, operands[0].number)), to);
    else if (is_word(op, "poly"))
        write_polynomial(w, operands, count, to);
    else if (is_word(op, "cast"))
        write_vector(w, op, operands, count, to, cast_attributes(operands[0].held->dtype, to->dtype));
    else if (is_word(op, "floor ceil trunc rint"))
        write_vector(w, "cast", operands, count, to, emit_format(w->e, " round_mode = <%s>", op));
    else if (is_word(op, "eq lt le"))
        write_vector(w, "cmp", operands, count, to, emit_format(w->e, " compare_mode = <%s>", op));
    else
        write_vector(w, op, operands, count, to, "");
}

void write_recipe(HivmWriter *w, const Step *step, Held *const *operands, Held *to) {
    Held *registers['z' + 1] = {['r'] = to};
    for (int k = 0; k < step->operand_count; k++) registers['a' + k] = operands[k];
    char *rest = context_format(w->e->cx, "%s", step_recipe(w->target, step));
    for (char *words; (words = strsep(&rest, ";")) && strchr(words, '=');) {
        char *state;
        int name = (unsigned char)*strtok_r(words, " =", &state), count = 0;
        const char *op = strtok_r(NULL, " =", &state);
        Ingredient arguments[MOST_ARGUMENTS] = {0};
        for (const char *word; (word = strtok_r(NULL, " ", &state)); count++)
            arguments[count] =
                (Ingredient){word[1] ? NULL : registers[(unsigned char)*word], strtod(word, NULL)};
        if (!registers[name]) {
            if (!(registers[name] = NEW(w->e->cx, Held))) return;
            *registers[name] = held_new(w, NULL, register_dtype(step, (char)name), to->extents, to->packing);
        }
        write_statement(w, step, op, arguments, count, registers[name]);
    }
}

void fill_with_identity(HivmWriter *w, const Step *step, Held *to) {
    write_fill(w, hivm_constant(w, step->dtype, prim_identity(step->prim, step->dtype)), to);
}

/* The vector unit compares only with a sign. */
static void reduce_each(HivmWriter *w, const Step *step, const Held *from, Held *to) {
    if (!step_accumulates(w->program, step)) fill_with_identity(w, step, to);
    Cutout cutout = filled_cutout(w, from);
    int loops = loop_over(w, &cutout, from->axes, cutout.starts);
    const char *total = held_read(w, to, cutout.starts), *term = held_read(w, from, cutout.starts);
    held_write(w, to, cutout.starts,
               write_scalar(w, step, step->dtype, step->dtype, (const char *[]){total, term}));
    emit_close(w->e, loops);
}

static void write_vreduce(HivmWriter *w, const Step *step, int dimension, Memref terms, Memref totals) {
    static const char *const names[PRIM_COUNT] = {[PRIM_ADD] = "sum", [PRIM_MUL] = "prod", [PRIM_MIN] = "min",
                                                  [PRIM_MAX] = "max", [PRIM_AND] = "andi", [PRIM_OR] = "ori"};
    write_unary(w, emit_format(w->e, "vreduce <%s>", names[step->prim]), terms, totals,
                emit_format(w->e, "%s reduce_dims = [%d]",
                            is_ascend950(w->target) ? " unsigned_src = false" : "", dimension));
}

/* The statement has two dimensions. With more the compiler would pad the results, and one cannot be
 * converted. */
static void reduce_rows(HivmWriter *w, const Step *step, const Held *from, const Held *to) {
    int row = last_axis(from->axes);
    Held terms = held_merged(w, from, to->axes), totals = held_merged(w, to, to->axes);
    Cutout source = full_cutout(&terms), result = full_cutout(&totals);
    source.sizes[row] = filled_cutout(w, from).sizes[row];
    if (!to->axes) {
        terms = (Held){from->room, from->dtype, .dimensions = AXIS(1), .padded = {1, from->padded[row]}};
        source = (Cutout){.axes = ALL_AXES(2), .sizes = {fixed(1), source.sizes[row]}};
    }
    result.axes |= AXIS(to->axes ? BLOCK_AXIS : 0);
    Memref view = held_view(w, &terms, &source);
    write_vreduce(w, step, 1, view, held_view(w, &totals, &result));
}

/* The vendor's library has no routine with axes outside the reduced one, so those are loops. */
static void reduce_across_rows(HivmWriter *w, const Step *step, int axis, const Held *from, const Held *to) {
    AxisSet outer = from->axes & ALL_AXES(axis);
    Cutout source = full_cutout(from);
    int loops = loop_over(w, &source, outer, source.starts);
    source.axes &= ~outer;
    Cutout result = source;
    source.sizes[axis] = filled_cutout(w, from).sizes[axis];
    result.sizes[axis] = fixed(1);
    Memref view = held_view(w, from, &source);
    write_vreduce(w, step, 0, view, held_view(w, to, &result));
    emit_close(w->e, loops);
}

/* The chip overwrites the result, but in the dialect's plain meaning the terms are added to it. */
static void reduce_along(HivmWriter *w, const Step *step, int axis, const Held *from, Held *to) {
    fill_with_identity(w, step, to);
    if (axis == last_axis(from->axes))
        reduce_rows(w, step, from, to);
    else
        reduce_across_rows(w, step, axis, from, to);
}

static bool lie_alike(const Held *a, const Held *b) {
    return a->dimensions == b->dimensions && memcmp(a->padded, b->padded, sizeof a->padded) == 0;
}

/* An axis at a time, from the outermost inwards, so that only the last can leave its results packed. */
void write_reduction(HivmWriter *w, const Step *step, Held *from, Held *to) {
    bool accumulates = step_accumulates(w->program, step);
    if (step->dtype == FUSEL_UINT64 && (step->prim == PRIM_MIN || step->prim == PRIM_MAX)) {
        reduce_each(w, step, from, to);
        return;
    }
    Held latest = *from;
    FOR_EACH_AXIS (axis, step->axes & from->axes) {
        int64_t extents[HELD_AXES];
        memcpy(extents, latest.extents, sizeof extents);
        extents[axis] = 1;
        Held fewer = held_layout(w, step->dtype, extents, axis == last_axis(latest.axes) ? PACKED : IN_ROWS);
        if (!accumulates && lie_alike(&fewer, to)) {
            reduce_along(w, step, axis, &latest, to);
            return;
        }
        fewer = held_new(w, NULL, step->dtype, extents, fewer.packing);
        reduce_along(w, step, axis, &latest, &fewer);
        latest = fewer;
    }
    if (!accumulates) {
        write_move(w, &latest, to, NULL);
        return;
    }
    Held part = latest;
    if (!lie_alike(&latest, to)) {
        part = held_new(w, NULL, step->dtype, to->extents, to->packing);
        write_move(w, &latest, &part, NULL);
    }
    write_vector(w, prim_info[step->prim].name, (Ingredient[]){{.held = to}, {.held = &part}}, 2, to, "");
}
