/* One element of what the vector unit lacks, with the meaning that graph/scalar_meaning.h gives it. */
#include <math.h>

#include "codegen/ascend/writer.h"

/* Writes arithmetic in one dtype. */
typedef struct Arith {
    HivmWriter *w;
    DType dtype;
    const char *type;
    bool is_signed;
} Arith;

static Arith arith_in(HivmWriter *w, DType dtype) {
    return (Arith){w, dtype, element_type(w, dtype), dtype_is(dtype, KIND_SIGNED)};
}

static const char *whole(const Arith *in, int64_t value) {
    return hivm_constant(in->w, in->dtype, scalar_from_int(in->dtype, value));
}

static const char *real(const Arith *in, double value) {
    return hivm_constant(in->w, in->dtype, scalar_from_double(in->dtype, value));
}

static const char *apply(const Arith *in, const char *op, const char *a, const char *b) {
    return hivm_define(in->w, "arith.%s %s, %s : %s", op, a, b, in->type);
}

static const char *logic(const Arith *in, const char *op, const char *a, const char *b) {
    return hivm_define(in->w, "arith.%s %s, %s : i1", op, a, b);
}

/* `relation` is "eq", "ne", "lt", "le", "gt" or "ge". Each is false of a NaN. */
static const char *holds(const Arith *in, const char *a, const char *relation, const char *b) {
    bool floats = dtype_is(in->dtype, KIND_FLOAT), orders = *relation == 'l' || *relation == 'g';
    const char *prefix = floats ? "o" : !orders ? "" : in->is_signed ? "s" : "u";
    return hivm_define(in->w, "arith.cmp%c %s%s, %s, %s : %s", floats ? 'f' : 'i', prefix, relation, a, b,
                       in->type);
}

static const char *choose(const Arith *in, const char *condition, const char *a, const char *b) {
    return hivm_define(in->w, "arith.select %s, %s, %s : %s", condition, a, b, in->type);
}

static const char *convert(const Arith *from, const char *op, const char *a, const Arith *to) {
    return hivm_define(from->w, "arith.%s %s : %s to %s", op, a, from->type, to->type);
}

static const char *as_bool(const Arith *in, const char *condition) {
    Arith bools = arith_in(in->w, FUSEL_BOOL);
    return choose(&bools, condition, whole(&bools, 1), whole(&bools, 0));
}

static const char *negated(const Arith *in, const char *a) {
    return apply(in, "subi", whole(in, 0), a);
}

/* Gives 0 in place of a result that is not `sound`, and notes the fault. */
static const char *checked(const Arith *in, const Step *step, const char *sound, const char *result) {
    HivmWriter *w = in->w;
    if (!step->faults) return result;
    Arith words = arith_in(w, FUSEL_INT32);
    const char *before = held_read(w, &w->fault, NULL);
    held_write(w, &w->fault, NULL, choose(&words, sound, before, whole(&words, step->index + 1)));
    return choose(in, sound, result, whole(in, 0));
}

/* Casts */

static const char *resized(const Arith *from, const char *a, const Arith *to) {
    int growth = dtype_size(to->dtype) - dtype_size(from->dtype);
    return growth ? convert(from, growth < 0 ? "trunci" : from->is_signed ? "extsi" : "extui", a, to) : a;
}

/* The scalar unit converts between float32 and 64 bits. */
static Arith wide_like(const Arith *in) {
    return arith_in(in->w, in->dtype == FUSEL_UINT64 ? FUSEL_UINT64 : FUSEL_INT64);
}

static const char *saturated(const Arith *floats, const char *a, const Arith *to) {
    Arith wide = wide_like(to);
    const char *result = resized(&wide, convert(floats, wide.is_signed ? "fptosi" : "fptoui", a, &wide), to);
    for (int sign = -1; sign <= 1; sign += 2) {
        const char *beyond =
            holds(floats, a, sign < 0 ? "le" : "ge", real(floats, dtype_extreme(to->dtype, sign)));
        result = choose(to, beyond, real(to, sign * INFINITY), result);
    }
    return choose(to, holds(floats, a, "eq", a), result, whole(to, 0));
}

/* On its way to bfloat16 it is rounded to odd, so that it is rounded only once. */
static const char *to_float(const Arith *from, const char *a, const Arith *floats, bool to_odd) {
    Arith wide = wide_like(from), bits = arith_in(from->w, FUSEL_INT32);
    const char *x = resized(from, a, &wide),
               *nearest = convert(&wide, wide.is_signed ? "sitofp" : "uitofp", x, floats);
    if (!to_odd) return nearest;
    const char *back = saturated(floats, nearest, &wide),
               *below_zero = holds(&wide, x, "lt", whole(&wide, 0));
    const char *grew = logic(&wide, "xori", holds(&wide, back, "gt", x), below_zero);
    const char *excess = choose(&bits, grew, whole(&bits, 1), whole(&bits, 0));
    const char *cut = apply(&bits, "subi", convert(floats, "bitcast", nearest, &bits), excess);
    const char *odd = convert(&bits, "bitcast", apply(&bits, "ori", cut, whole(&bits, 1)), floats);
    return choose(floats, holds(&wide, back, "eq", x), nearest, odd);
}

static const char *cast(const Arith *from, const char *a, const Arith *to, DType in_the_end) {
    if (to->dtype == FUSEL_BOOL)
        return choose(to, holds(from, a, "eq", whole(from, 0)), whole(to, 0), whole(to, 1));
    if (from->dtype == FUSEL_FLOAT32) return saturated(from, a, to);
    if (to->dtype != FUSEL_FLOAT32) return resized(from, a, to);
    return to_float(from, a, to, in_the_end == FUSEL_BFLOAT16 && dtype_size(from->dtype) > 2);
}

/* Remainders of floats */

/* Doubles the divisor up to the dividend, and takes each multiple away on the way back. Every step is exact.
 */
static const char *remainder_of_sizes(const Arith *in, const char *a, const char *b) {
    HivmWriter *w = in->w;
    int id = w->names++;
    emit_open(w->e, "%%top%d = scf.while (%%up = %s) : (f32) -> f32", id, b);
    emit_line(w->e, "scf.condition(%s) %%up : f32", holds(in, apply(in, "addf", "%up", "%up"), "le", a));
    emit_close_with(w->e, "} do { ^next(%up: f32):");
    w->e->depth++;
    emit_line(w->e, "scf.yield %s : f32", apply(in, "addf", "%up", "%up"));
    emit_close(w->e, 1);
    emit_open(w->e, "%%left%d:2 = scf.while (%%rest = %s, %%down = %%top%d) : (f32, f32) -> (f32, f32)", id,
              a, id);
    emit_line(w->e, "scf.condition(%s) %%rest, %%down : f32, f32", holds(in, "%rest", "ge", b));
    emit_close_with(w->e, "} do { ^next(%rest: f32, %down: f32):");
    w->e->depth++;
    const char *fits = holds(in, "%rest", "ge", "%down");
    const char *rest = choose(in, fits, apply(in, "subf", "%rest", "%down"), "%rest");
    emit_line(w->e, "scf.yield %s, %s : f32, f32", rest, apply(in, "mulf", "%down", real(in, 0.5)));
    emit_close(w->e, 1);
    return emit_format(w->e, "%%left%d#0", id);
}

static const char *with_sign_of(const Arith *in, const char *a, const char *signed_one) {
    Arith bits = arith_in(in->w, FUSEL_INT32);
    const char *size = apply(&bits, "andi", convert(in, "bitcast", a, &bits), whole(&bits, INT32_MAX));
    const char *sign =
        apply(&bits, "andi", convert(in, "bitcast", signed_one, &bits), whole(&bits, INT32_MIN));
    return convert(&bits, "bitcast", apply(&bits, "ori", size, sign), in);
}

static const char *is_finite(const Arith *in, const char *a) {
    return holds(in, with_sign_of(in, a, real(in, 0)), "lt", real(in, INFINITY));
}

/* Whether a remainder that was truncated must have the divisor added, to get its sign. */
static const char *has_other_sign(const Arith *in, const char *remainder, const char *b) {
    const char *zero = whole(in, 0), *below = holds(in, remainder, "lt", zero);
    const char *differ = logic(in, "xori", below, holds(in, b, "lt", zero));
    return logic(in, "andi", differ, holds(in, remainder, "ne", zero));
}

static const char *divide_floats(const Arith *in, Prim prim, const char *a, const char *b) {
    const char *zero = real(in, 0), *divisor = with_sign_of(in, b, zero), *finite = is_finite(in, a);
    const char *sound = logic(in, "andi", finite, holds(in, divisor, "gt", zero));
    const char *dividend = choose(in, sound, with_sign_of(in, a, zero), zero);
    const char *size = remainder_of_sizes(in, dividend, choose(in, sound, divisor, real(in, 1)));
    const char *result = choose(in, sound, with_sign_of(in, size, a), real(in, NAN));
    if (prim == PRIM_REM) return result;
    const char *moves = has_other_sign(in, result, b);
    return with_sign_of(in, choose(in, moves, apply(in, "addf", result, b), result), b);
}

/* Integers */

static const char *divide(const Arith *in, const Step *step, const char *a, const char *b) {
    const char *zero = whole(in, 0), *one = whole(in, 1), *sound = holds(in, b, "ne", zero);
    const char *divisor = choose(in, sound, b, one), *dividend = a;
    if (in->is_signed) { /* the least number over -1 wraps */
        const char *flips = holds(in, b, "eq", whole(in, -1));
        divisor = choose(in, flips, one, divisor);
        dividend = choose(in, flips, negated(in, a), a);
    }
    const char *quotient = apply(in, in->is_signed ? "divsi" : "divui", dividend, divisor);
    if (step->prim == PRIM_DIV) return checked(in, step, sound, quotient);
    const char *remainder = apply(in, "subi", dividend, apply(in, "muli", quotient, divisor));
    if (step->prim == PRIM_REM) return checked(in, step, sound, remainder);
    const char *moves = has_other_sign(in, remainder, b);
    return checked(in, step, sound,
                   step->prim == PRIM_MOD ? choose(in, moves, apply(in, "addi", remainder, b), remainder)
                                          : choose(in, moves, apply(in, "subi", quotient, one), quotient));
}

static const char *power(const Arith *in, const char *a, const char *b) {
    HivmWriter *w = in->w;
    const char *zero = whole(in, 0), *one = whole(in, 1), *t = in->type;
    int id = w->names++;
    emit_open(
        w->e,
        "%%power%d:3 = scf.while (%%total = %s, %%base = %s, %%bits = %s) : (%s, %s, %s) -> (%s, %s, %s)", id,
        one, a, b, t, t, t, t, t, t);
    emit_line(w->e, "scf.condition(%s) %%total, %%base, %%bits : %s, %s, %s", holds(in, "%bits", "ne", zero),
              t, t, t);
    emit_close_with(w->e, emit_format(w->e, "} do { ^next(%%total: %s, %%base: %s, %%bits: %s):", t, t, t));
    w->e->depth++;
    const char *factor = choose(in, holds(in, apply(in, "andi", "%bits", one), "ne", zero), "%base", one);
    const char *total = apply(in, "muli", "%total", factor), *base = apply(in, "muli", "%base", "%base");
    emit_line(w->e, "scf.yield %s, %s, %s : %s, %s, %s", total, base, apply(in, "shrui", "%bits", one), t, t,
              t);
    emit_close(w->e, 1);
    const char *result = emit_format(w->e, "%%power%d#0", id);
    if (!in->is_signed) return result;
    const char *is_one = holds(in, a, "eq", one);
    const char *is_unit = logic(in, "ori", is_one, holds(in, a, "eq", whole(in, -1)));
    return choose(in, logic(in, "ori", is_unit, holds(in, b, "ge", zero)), result, zero);
}

static const char *shift(const Arith *in, Prim prim, const char *a, const char *b) {
    Arith counts = *in;
    counts.is_signed = false;
    const char *most = whole(in, 8 * dtype_size(in->dtype) - 1), *within = holds(&counts, b, "le", most);
    const char *count = choose(in, within, b, most);
    if (prim == PRIM_SHIFT_RIGHT && in->is_signed) return apply(in, "shrsi", a, count);
    return choose(in, within, apply(in, prim == PRIM_SHIFT_LEFT ? "shli" : "shrui", a, count), whole(in, 0));
}

const char *write_scalar(HivmWriter *w, const Step *step, DType from, DType to, const char *const *operands) {
    static const char *const relations[PRIM_COUNT] = {
        [PRIM_EQUAL] = "eq", [PRIM_NOT_EQUAL] = "ne", [PRIM_LESS] = "lt", [PRIM_LESS_EQUAL] = "le"};
    Arith arith = arith_in(w, from), result = arith_in(w, to), bools = arith_in(w, FUSEL_BOOL), *in = &arith;
    Prim prim = step->prim;
    const char *a = operands[0];
    if (prim == PRIM_CAST) return cast(in, a, &result, step->dtype);
    if (prim == PRIM_NEG) return negated(in, a);
    if (prim == PRIM_CHECK_FINITE) return checked(in, step, is_finite(in, a), a);
    if (prim == PRIM_ABS) {
        const char *below_zero = holds(in, a, "lt", whole(in, 0));
        return choose(in, below_zero, negated(in, a), a);
    }
    const char *b = operands[1];
    if (prim == PRIM_SELECT) return choose(in, holds(&bools, a, "ne", whole(&bools, 0)), b, operands[2]);
    if (relations[prim]) return as_bool(in, holds(in, a, relations[prim], b));
    if (prim == PRIM_MIN || prim == PRIM_MAX)
        return choose(in, holds(in, a, prim == PRIM_MIN ? "lt" : "gt", b), a, b);
    if (prim == PRIM_SHIFT_LEFT || prim == PRIM_SHIFT_RIGHT) return shift(in, prim, a, b);
    if (prim == PRIM_POW) return power(in, a, b);
    if (prim == PRIM_CHECK_INDEX) {
        const char *not_below = holds(in, a, "ge", whole(in, 0));
        return checked(in, step, logic(in, "andi", not_below, holds(in, a, "lt", b)), a);
    }
    if (prim == PRIM_DIV || prim == PRIM_FLOOR_DIV || prim == PRIM_REM || prim == PRIM_MOD)
        return from == FUSEL_FLOAT32 ? divide_floats(in, prim, a, b) : divide(in, step, a, b);
    error_at(w->e->cx->error, FUSEL_INTERNAL, step->origin, "the scalar unit has no %s", step_name(step));
    return "";
}
