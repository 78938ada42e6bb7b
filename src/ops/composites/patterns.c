/* Tensors made from their own indices. */
#include "ops/composites/checks.h"

Node *op_fill(Graph *graph, DType dtype, const Shape *shape, double value) {
    return graph_filled(graph, dtype, shape, scalar_from_double(dtype, value));
}

Node *op_fill_like(Graph *graph, Node *x, double value) {
    return x ? op_fill(graph, x->dtype, &x->shape, value) : NULL;
}

static Node *count_along(Graph *graph, DType dtype, int64_t count, int axis, int rank) {
    return op_along(graph, graph_iota(graph, dtype, count), axis, rank);
}

Node *op_indices(Graph *graph, DType dtype, const Shape *shape, int axis) {
    return graph_broadcast(graph, count_along(graph, dtype, shape->dims[axis], axis, shape->rank), shape);
}

Node *op_range(Graph *graph, Node *start, Node *step, int64_t count) {
    Node *wide_step = op_widen(graph, step);
    if (!wide_step) return NULL;
    Node *steps = op_mul(graph, graph_iota(graph, wide_step->dtype, count), wide_step);
    return op_cast_like(graph, op_add(graph, steps, op_widen(graph, start)), start);
}

Node *op_band_mask(Graph *graph, int64_t rows, int64_t columns, int64_t lowest, int64_t highest) {
    DType dtype = index_dtype(MAX(rows, columns));
    Node *mask = op_fill(graph, FUSEL_BOOL, &(Shape){2, {rows, columns}}, true);
    if (!mask) return NULL;
    Node *diagonal =
        op_sub(graph, count_along(graph, dtype, columns, 1, 2), count_along(graph, dtype, rows, 0, 2));
    if (lowest > -rows)
        mask = graph_binary(graph, PRIM_AND, mask,
                            op_scalar_with(graph, PRIM_LESS_EQUAL, (double)lowest, diagonal));
    if (highest < columns)
        mask = graph_binary(graph, PRIM_AND, mask,
                            op_with_scalar(graph, PRIM_LESS_EQUAL, diagonal, (double)highest));
    return mask;
}

Node *op_band(Graph *graph, Node *x, int64_t lowest, int64_t highest) {
    if (!has_rank(graph, x, 2)) return NULL;
    const int64_t *matrix = &x->shape.dims[x->shape.rank - 2];
    return graph_select(graph, op_band_mask(graph, matrix[0], matrix[1], lowest, highest), x,
                        op_constant_like(graph, x, 0));
}

Node *op_one_hot(Graph *graph, Node *indices, int64_t depth, int axis, bool wrap, Node *on, Node *off) {
    if (!indices) return NULL;
    if (depth < 0) return graph_fail(graph, FUSEL_INVALID, "the depth is negative: %" PRId64, depth);
    DType dtype = dtype_info[indices->dtype].computed_as == FUSEL_INT32 ? index_dtype(depth) : FUSEL_INT64;
    Node *places = count_along(graph, dtype, depth, axis, indices->shape.rank + 1);
    if (!places) return NULL;
    Node *hot = op_expand(graph, graph_cast(graph, indices, dtype), AXIS(axis));
    if (wrap && !dtype_is(indices->dtype, KIND_UNSIGNED))
        hot = graph_select(graph, op_with_scalar(graph, PRIM_LESS, hot, 0),
                           op_with_scalar(graph, PRIM_ADD, hot, (double)depth), hot);
    return graph_select(graph, graph_binary(graph, PRIM_EQUAL, hot, places), on, off);
}
