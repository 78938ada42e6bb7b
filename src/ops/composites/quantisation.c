#include "ops/quantisation.h"

#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "graph/quantised.h"

/* Quantisers write out the zeros of a symmetric weight. */
static bool is_all_zeros(const Node *x) {
    enum { MOST_SCANNED = 1 << 18 };
    while (x->prim == PRIM_VIEW) x = x->inputs[0];
    if (x->prim != PRIM_CONSTANT || x->count > MOST_SCANNED) return false;
    const uint8_t *bytes = x->constant.data;
    uint8_t any = 0;
    for (int64_t i = 0, size = node_bytes(x); i < size; i++) any |= bytes[i];
    return !any;
}

/* Before it is repeated over its blocks, so that a product finds one for each. */
static Node *widened_zero(Graph *graph, Node *zero, DType dtype) {
    if (zero->prim != PRIM_VIEW || !dtype_is_tiny(zero->dtype) || zero->inputs[0]->count > zero->count)
        return graph_cast(graph, zero, dtype);
    return graph_view(graph, widened_zero(graph, zero->inputs[0], dtype), &zero->shape, zero->view);
}

Node *op_centre(Graph *graph, Node *codes, Node *zero) {
    if (!codes) return NULL;
    DType dtype = dtype_is(codes->dtype, KIND_FLOAT) ? FUSEL_FLOAT32 : FUSEL_INT32;
    Node *wide = graph_cast(graph, codes, dtype);
    if (!zero) return wide;
    Shape shape;
    if (!graph_common_shape(graph, &codes->shape, &zero->shape, &shape)) return NULL;
    return is_all_zeros(zero) ? graph_broadcast(graph, wide, &shape)
                              : op_sub(graph, wide, widened_zero(graph, zero, dtype));
}

Node *op_dequantise(Graph *graph, Node *codes, Quantisation by) {
    return op_mul(graph, graph_cast(graph, op_centre(graph, codes, by.zero), FUSEL_FLOAT32),
                  graph_cast(graph, by.scale, FUSEL_FLOAT32));
}

static Node *within(Graph *graph, Node *x, DType dtype) {
    return op_clip(graph, x, op_constant_like(graph, x, dtype_extreme(dtype, -1)),
                   op_constant_like(graph, x, dtype_extreme(dtype, 1)));
}

/* In a float type that holds it exactly, as far as a tiny float can tell. */
static Node *as_float(Graph *graph, Node *x) {
    if (!x) return NULL;
    return graph_cast(graph, x,
                      x->dtype == FUSEL_FLOAT32 || dtype_size(x->dtype) < 4 ? FUSEL_FLOAT32 : FUSEL_FLOAT64);
}

static Node *whole_or_zero(Graph *graph, Node *x, DType dtype) {
    Node *whole = graph_unary(graph, PRIM_TRUNC, as_float(graph, x));
    return graph_select(graph, graph_binary(graph, PRIM_EQUAL, whole, within(graph, whole, dtype)), whole,
                        op_constant_like(graph, whole, 0));
}

Node *op_cast_within(Graph *graph, Node *x, DType dtype, bool saturate) {
    if (x && dtype_is(x->dtype, KIND_FLOAT) && dtype_is(dtype, KIND_INTEGER) && dtype_is_tiny(dtype))
        x = whole_or_zero(graph, x, dtype);
    if (x && x->dtype != dtype && saturate && dtype_is(dtype, KIND_FLOAT) && dtype_bits(dtype) == 8)
        x = within(graph, as_float(graph, x), dtype);
    return graph_cast(graph, x, dtype);
}

Node *op_encode(Graph *graph, Node *x, Node *zero, DType dtype, bool saturate) {
    bool whole = dtype_is(dtype, KIND_INTEGER);
    x = as_float(graph, x);
    if (whole) x = graph_unary(graph, PRIM_ROUND, x);
    /* Adding 0 changes -0, which only the floats below 8 bits are expected to show. */
    if (zero && (!is_all_zeros(zero) || (!whole && dtype_bits(dtype) < 8)))
        x = op_add(graph, x, op_cast_like(graph, zero, x));
    if (!whole) return op_cast_within(graph, x, dtype, saturate);
    return graph_cast(graph, dtype_is_tiny(dtype) ? within(graph, x, dtype) : x, dtype);
}

Node *op_quantise(Graph *graph, Node *x, Quantisation by, DType dtype) {
    return op_encode(graph, op_div(graph, x, op_cast_like(graph, by.scale, x)), by.zero, dtype, true);
}

Node *op_quantise_by_range(Graph *graph, Node *x, Quantisation *by) {
    if (!x) return NULL;
    AxisSet all = ALL_AXES(x->shape.rank);
    Node *low = op_with_scalar(graph, PRIM_MIN, graph_reduce(graph, PRIM_MIN, x, all, false), 0);
    Node *high = op_with_scalar(graph, PRIM_MAX, graph_reduce(graph, PRIM_MAX, x, all, false), 0);
    by->scale = graph_select(graph, graph_binary(graph, PRIM_EQUAL, low, high), op_constant_like(graph, x, 1),
                             op_with_scalar(graph, PRIM_DIV, op_sub(graph, high, low), UINT8_MAX));
    by->zero =
        op_quantise(graph, graph_unary(graph, PRIM_NEG, low), (Quantisation){by->scale, NULL}, FUSEL_UINT8);
    return by->zero ? op_quantise(graph, x, *by, FUSEL_UINT8) : NULL;
}

Node *op_repeat_blocks(Graph *graph, Node *values, int axis, int64_t block, int64_t extent) {
    if (!values) return NULL;
    int64_t needed = extent ? (extent - 1) / block + 1 : 0;
    if (values->shape.dims[axis] != needed)
        return graph_fail(graph, FUSEL_INVALID,
                          "%" PRId64 " elements in blocks of %" PRId64 " need %" PRId64
                          " values on axis %d of %s",
                          extent, block, needed, axis, shape_text(&values->shape).text);
    if (needed <= 1) return values;
    if (!(values = op_expand(graph, values, AXIS(axis + 1)))) return NULL;
    Shape shape = values->shape;
    shape.dims[axis + 1] = block;
    return op_slice(graph, op_flatten(graph, graph_broadcast(graph, values, &shape), axis, axis + 2), axis, 0,
                    extent);
}

Node *op_split_bytes(Graph *graph, Node *bytes, int bits) {
    if (!bytes) return NULL;
    Node *wide = op_expand(graph, graph_cast(graph, bytes, FUSEL_INT32), AXIS(bytes->shape.rank));
    if (bits == 8) return wide;
    int64_t shifts[8];
    for (int i = 0; i < 8 / bits; i++) shifts[i] = (int64_t)i * bits;
    wide = graph_binary(graph, PRIM_SHIFT_RIGHT, wide, graph_ints(graph, FUSEL_INT32, shifts, 8 / bits));
    return op_with_scalar(graph, PRIM_AND, wide, (1 << bits) - 1);
}

Node *op_unpack(Graph *graph, Node *bytes, DType dtype, const Shape *shape) {
    static const uint8_t codes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Node *fields = op_split_bytes(graph, bytes, dtype_bits(dtype));
    if (!fields) return NULL;
    fields = op_slice(graph, op_flatten(graph, fields, 0, fields->shape.rank), 0, 0, shape_count(shape));
    Node *x = dtype_is(dtype, KIND_INTEGER)
                  ? graph_cast(graph, fields, dtype)
                  : op_gather(graph, graph_constant(graph, dtype, &(Shape){1, {COUNT_OF(codes)}}, codes),
                              fields, 0, 0, false);
    return graph_reshape(graph, x, shape);
}

Node *op_packed_rows(Graph *graph, Node *x) {
    const Node *cast = without_reshapes(x);
    int bits = 0, last = x->shape.rank - 1;
    Node *bytes =
        cast->prim == PRIM_CAST ? bytes_that_split_into(without_reshapes(cast->inputs[0]), &bits) : NULL;
    if (!bytes || last < 0 || bits != dtype_bits(x->dtype) || x->shape.dims[last] * bits % 8) return NULL;
    Shape shape = x->shape;
    shape.dims[last] /= 8 / bits;
    return graph_reshape(graph, bytes, &shape);
}

Node *op_round_blocks(Graph *graph, Node *x, int64_t block) {
    if (!x) return NULL;
    Node *blocks = graph_reshape(graph, x, &(Shape){2, {x->count / block, block}});
    Node *largest = graph_reduce(graph, PRIM_MAX, graph_unary(graph, PRIM_ABS, blocks), AXIS(1), true);
    Quantisation by = {op_with_scalar(graph, PRIM_DIV, largest, INT8_MAX),
                       graph_int(graph, FUSEL_UINT8, 128)};
    return graph_reshape(graph, op_dequantise(graph, op_quantise(graph, blocks, by, FUSEL_UINT8), by),
                         &x->shape);
}

Node *op_power_of_two(Graph *graph, Node *x, PowerRounding rounding, bool saturate) {
    const DType dtype = FUSEL_FLOAT8_E8M0FNU;
    Node *size = graph_unary(graph, PRIM_ABS, as_float(graph, x)), *inside = within(graph, size, dtype);
    Node *power = op_cast_like(graph, graph_cast(graph, inside, dtype), inside);
    if (rounding != POWER_NEAREST) {
        bool up = rounding == POWER_UP;
        Node *missed = graph_binary(graph, PRIM_LESS, up ? power : inside, up ? inside : power);
        power = graph_select(graph, missed, op_with_scalar(graph, PRIM_MUL, power, up ? 2 : 0.5), power);
    }
    if (!saturate)
        power = graph_select(graph, graph_binary(graph, PRIM_EQUAL, size, inside), power,
                             op_constant_like(graph, power, NAN));
    return graph_cast(graph, power, dtype);
}
