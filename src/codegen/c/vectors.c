/* A step as an expression on vectors, or, where there is none, as a loop over the lanes in use. */
#include "codegen/c/writer.h"
#include "graph/vector_forms.h"

const char *vector_type(CWriter *w, DType dtype) {
    return emit_format(w->e, "v%s", emit_dtype_id(dtype));
}

static const char *as_lane(CWriter *w, DType dtype, const char *element) {
    if (dtype == FUSEL_BOOL) return emit_format(w->e, "-(%s != 0)", element);
    return dtype == FUSEL_BFLOAT16 ? emit_format(w->e, "(uint32_t)%s << 16", element) : element;
}

const char *vector_splat_of(CWriter *w, DType dtype, const char *element) {
    return emit_format(w->e, "SPLAT(%s, %s)", emit_dtype_id(dtype), as_lane(w, dtype, element));
}

const char *vector_lane(CWriter *w, DType dtype, const char *vector) {
    if (dtype == FUSEL_BOOL) return emit_format(w->e, "(%s[k] & 1)", vector);
    return emit_format(w->e, dtype == FUSEL_BFLOAT16 ? "(%s[k] >> 16)" : "%s[k]", vector);
}

const char *vector_loaded(CWriter *w, DType dtype, const char *address, bool has_slack) {
    const char *packed =
        emit_format(w->e, "LOAD%s(%s, %s)", has_slack ? "_SCRATCH" : "", emit_dtype_id(dtype), address);
    if (dtype == FUSEL_BOOL) return emit_format(w->e, "vector_widen_BOOL(%s)", packed);
    return dtype == FUSEL_BFLOAT16 ? emit_format(w->e, "vector_widen_halves(%s) << 16", packed) : packed;
}

const char *vector_packed(CWriter *w, DType dtype, const char *vector) {
    if (dtype == FUSEL_BOOL) return emit_format(w->e, "vector_narrow_BOOL(%s)", vector);
    return dtype == FUSEL_BFLOAT16 ? emit_format(w->e, "vector_upper_halves((vfloat)%s)", vector) : vector;
}

static const char *const operators[PRIM_COUNT] = {
    [PRIM_ADD] = "+",         [PRIM_SUB] = "-",    [PRIM_MUL] = "*",  [PRIM_DIV] = "/",
    [PRIM_AND] = "&",         [PRIM_OR] = "|",     [PRIM_XOR] = "^",  [PRIM_NEG] = "-",
    [PRIM_NOT] = "~",         [PRIM_EQUAL] = "==", [PRIM_LESS] = "<", [PRIM_NOT_EQUAL] = "!=",
    [PRIM_LESS_EQUAL] = "<=",
};

static const char *selected(CWriter *w, DType dtype, const char *mask, const char *a, const char *b) {
    if (dtype == FUSEL_FLOAT32) return emit_format(w->e, "vector_select(%s, %s, %s)", mask, a, b);
    return emit_format(w->e, "SELECT(%s, %s, %s, %s)", emit_dtype_id(dtype), mask, a, b);
}

static const char *compared(CWriter *w, Prim prim, DType dtype, const char *a, const char *b) {
    if (dtype == FUSEL_BOOL) return emit_format(w->e, "%s %s %s", b, operators[prim], a); /* true is -1 */
    return emit_format(w->e, dtype_size(dtype) == 4 ? "%s %s %s" : "CONVERT(BOOL, %s %s %s)", a,
                       operators[prim], b);
}

static const char *extreme(CWriter *w, Prim prim, DType dtype, const char *a, const char *b) {
    const char *mask = emit_format(w->e, "(%s %s %s)", a, prim == PRIM_MIN ? "<" : ">", b);
    if (dtype_is(dtype, KIND_FLOAT)) mask = emit_format(w->e, "%s | (%s != %s)", mask, a, a);
    return selected(w, dtype, mask, a, b);
}

/* In a kernel with so many polynomials, inlining them would keep the compiler busy for seconds. */
static bool calls_polynomials(const CWriter *w) {
    enum { MOST_INLINED = 16 };
    const Nest *nest = &w->program->nest;
    int count = 0;
    for (int i = 0; i < nest->steps.count && count <= MOST_INLINED; i++)
        count += nest->steps.items[i]->kind == STEP_COMPUTE && prim_is_polynomial(nest->steps.items[i]->prim);
    return count > MOST_INLINED;
}

/* `b` is NULL for a primitive with one operand. NULL if there is no such expression. */
static const char *arithmetic(CWriter *w, Prim prim, DType dtype, const char *a, const char *b) {
    if (dtype == FUSEL_FLOAT32 && prim_is_polynomial(prim) && calls_polynomials(w))
        return emit_format(w->e, "called_%s(%s)", emit_prim_id(prim), a);
    if (dtype == FUSEL_FLOAT32 && prim_has_vector_form(prim, dtype) && !operators[prim])
        return emit_format(w->e, "vector_%s(%s%s%s)", emit_prim_id(prim), a, b ? ", " : "", b ? b : "");
    if (prim_is_wide_function(prim, dtype))
        return emit_format(
            w->e, dtype == FUSEL_FLOAT64 ? "ON_DOUBLES(vector_%s_%s, %s%s%s)" : "vector_%s_%s(%s%s%s)",
            emit_prim_id(prim), emit_dtype_id(dtype), a, b ? ", " : "", b ? b : "");
    if (prim == PRIM_MIN || prim == PRIM_MAX) return extreme(w, prim, dtype, a, b);
    const char *symbol = operators[prim], *id = emit_dtype_id(dtype);
    bool integer = dtype_is(dtype, KIND_INTEGER);
    if (!symbol || (integer && prim == PRIM_DIV)) return NULL;
    if (prim_info[prim].traits & TRAIT_YIELDS_BOOL) return compared(w, prim, dtype, a, b);
    if (integer && prim == PRIM_NEG) return emit_format(w->e, "(v%s)-(u%s)%s", id, id, a);
    if (integer && prim_info[prim].kinds == KIND_NUMBER)
        return emit_format(w->e, "WRAPPING(%s, %s, %s, %s)", id, a, symbol, b);
    return b ? emit_format(w->e, "%s %s %s", a, symbol, b) : emit_format(w->e, "%s%s", symbol, a);
}

const char *vector_combined(CWriter *w, Prim combine, DType dtype, const char *a, const char *b) {
    return arithmetic(w, combine, dtype, a, b);
}

static const char *converted(CWriter *w, DType to, const char *x) {
    return emit_format(w->e, "CONVERT(%s, %s)", emit_dtype_id(to), x);
}

/* C's own conversion, by way of the widths between the two: compilers vectorise only one doubling
 * at a time. */
static const char *converted_in_steps(CWriter *w, DType from, DType to, const char *x) {
    int from_size = dtype_size(from), to_size = dtype_size(to);
    if (from_size == 1 && to_size > 2) x = converted(w, FUSEL_INT16, x);
    if (from_size <= 2 && to_size >= 4 && to != FUSEL_INT32) x = converted(w, FUSEL_INT32, x);
    if (from_size >= 4 && to_size == 1) x = converted(w, FUSEL_INT16, x);
    return converted(w, to, x);
}

static const char *saturated(CWriter *w, DType to, const char *x) {
    if (to != FUSEL_INT32 && dtype_size(to) > 2) return NULL;
    const char *id = emit_dtype_id(to);
    const char *lowest = dtype_is(to, KIND_SIGNED) ? emit_format(w->e, "%s_MIN", id) : "0";
    x = emit_format(w->e, "vector_saturate(%s, %s, %s_MAX)", x, lowest, id);
    return to == FUSEL_INT32 ? x : converted_in_steps(w, FUSEL_INT32, to, x);
}

static const char *cast(CWriter *w, DType from, DType to, const char *x) {
    if (from == to) return x;
    if (dtype_is_tiny(from) || dtype_is_tiny(to)) return NULL;
    if (from == FUSEL_BOOL) x = emit_format(w->e, "(%s & 1)", x), from = FUSEL_INT32;
    if (from == FUSEL_BFLOAT16) x = emit_format(w->e, "(vfloat)%s", x), from = FUSEL_FLOAT32;
    if (from == FUSEL_FLOAT16) x = emit_format(w->e, "vector_widen_FLOAT16(%s)", x), from = FUSEL_FLOAT32;
    if (from == to) return x;
    if (to == FUSEL_BOOL) return emit_format(w->e, "CONVERT(BOOL, %s != 0)", x);
    if (to == FUSEL_BFLOAT16 || to == FUSEL_FLOAT16) {
        if (from != FUSEL_FLOAT32) return NULL;
        return emit_format(
            w->e, to == FUSEL_FLOAT16 ? "vector_narrow_FLOAT16(%s)" : "(vbits)vector_round_BFLOAT16(%s)", x);
    }
    if (dtype_is(from, KIND_FLOAT) && dtype_is(to, KIND_INTEGER))
        return from == FUSEL_FLOAT32 ? saturated(w, to, x) : NULL;
    return converted_in_steps(w, from, to, x);
}

static const char *computed(CWriter *w, const Step *step) {
    const char *operands[3] = {0};
    for (int i = 0; i < step->operand_count; i++) operands[i] = emit_name(w->e, step->operands[i]);
    DType from = step->operands[step->operand_count - 1]->dtype;
    if (step->prim == PRIM_CAST) return cast(w, from, step->dtype, operands[0]);
    if (step->prim == PRIM_SELECT) return selected(w, step->dtype, operands[0], operands[1], operands[2]);
    return arithmetic(w, step->prim, from, operands[0], operands[1]);
}

/* Only the lanes in use: the others must not fault, nor be read from a tensor. */
static void open_lanes(CWriter *w, const Step *step) {
    emit_line(w->e, "%s %s = {0};", vector_type(w, step->dtype), emit_name(w->e, step));
    emit_open(w->e, "for (int k = 0; k < lanes; k++)");
}

static void close_lanes(CWriter *w, const Step *step, const char *element) {
    emit_line(w->e, "%s[k] = %s;", emit_name(w->e, step), as_lane(w, step->dtype, element));
    emit_close(w->e, 1);
}

static void write_computed_lanes(CWriter *w, const Step *step) {
    const char *operands[3] = {0};
    for (int i = 0; i < step->operand_count; i++)
        operands[i] = vector_lane(w, step->operands[i]->dtype, emit_name(w->e, step->operands[i]));
    DType from = step->operands[step->operand_count - 1]->dtype;
    open_lanes(w, step);
    if (step->faults)
        emit_line(w->e, "if (%s) fault = LESSER(fault, %d);", emit_faults(w->e, step->prim, from, operands),
                  step->index);
    close_lanes(w, step, emit_primitive(w->e, step->prim, from, step->dtype, operands));
}

static const char *stride_along_vectors(CWriter *w, const Step *step) {
    return step->span ? w->tensors[step->index].strides[last_axis(step->span)] : "0";
}

static void write_gathered_lanes(CWriter *w, const Step *step) {
    const char *name = emit_name(w->e, step);
    const char *chosen = emit_format(w->e, "%s[k] * %s", emit_name(w->e, step->operands[0]),
                                     emit_number(w->e, step->index_stride, "%s_index_stride", name));
    const char *offset = emit_sum(w->e, emit_product(w->e, "(i + k)", stride_along_vectors(w, step)), chosen);
    open_lanes(w, step);
    close_lanes(w, step, emit_format(w->e, "%s_row[%s]", name, offset));
}

/* NULL if it has to be done lane by lane. */
static const char *expression_of(CWriter *w, const Step *step) {
    const char *row = emit_format(w->e, "%s_row", emit_name(w->e, step));
    if (step->kind == STEP_COMPUTE) return computed(w, step);
    if (step->kind == STEP_GATHER)
        return gather_reads_runs(step) ? vector_loaded(w, step->dtype, emit_sum(w->e, row, "i"), false)
                                       : NULL;
    const char *stride = stride_along_vectors(w, step);
    return emit_format(w->e, "IOTA(%s, %s, %s)", emit_dtype_id(step->dtype),
                       emit_sum(w->e, row, emit_product(w->e, "i", stride)), stride);
}

bool goes_by_lanes(CWriter *w, const Step *step) {
    return !expression_of(w, step);
}

void write_vector_step(CWriter *w, const Step *step) {
    const char *expression = expression_of(w, step);
    if (expression)
        emit_line(w->e, "%s %s = %s;", vector_type(w, step->dtype), emit_name(w->e, step), expression);
    else if (step->kind == STEP_GATHER)
        write_gathered_lanes(w, step);
    else
        write_computed_lanes(w, step);
}
