/* The frameworks' gathers and scatters, in terms of the one along an axis that the graph has. */
#include "ops/composites/checks.h"

static Node *misfit(Graph *graph, const Node *indices, const Node *table) {
    return graph_fail(graph, FUSEL_INVALID, "the indices of shape %s do not fit the tensor of shape %s",
                      shape_text(&indices->shape).text, shape_text(&table->shape).text);
}

/* The corner of x that the indices cover, on all axes but `whole_axis`. */
static bool corner(Graph *graph, const Node *x, const Node *indices, int whole_axis, Slice *slice) {
    if (!x || !indices) return false;
    if (indices->shape.rank != x->shape.rank) return misfit(graph, indices, x);
    *slice = slice_whole(&x->shape);
    for (int axis = 0; axis < slice->rank; axis++) {
        if (axis == whole_axis) continue;
        if (indices->shape.dims[axis] > x->shape.dims[axis]) return misfit(graph, indices, x);
        slice->axes[axis].count = indices->shape.dims[axis];
    }
    return true;
}

Node *op_gather_elements(Graph *graph, Node *table, Node *indices, int axis, bool wrap) {
    Slice used;
    if (!corner(graph, table, indices, axis, &used)) return NULL;
    return graph_gather(graph, graph_slice(graph, table, &used), indices, axis, wrap);
}

Node *op_scatter_elements(Graph *graph, Node *base, Node *indices, Node *updates, int axis, bool wrap,
                          Prim combine) {
    Slice changed, used;
    if (!corner(graph, base, indices, axis, &changed) || !corner(graph, updates, indices, -1, &used))
        return NULL;
    Node *part = graph_scatter(graph, graph_slice(graph, base, &changed), indices,
                               graph_slice(graph, updates, &used), axis, wrap, combine);
    return graph_update_slice(graph, base, &changed, part);
}

Node *op_gather(Graph *graph, Node *table, Node *indices, int axis, int batch_rank, bool wrap) {
    if (!has_axis(graph, table, axis) || !indices) return NULL;
    if (batch_rank < 0 || batch_rank > axis || batch_rank > indices->shape.rank)
        return graph_fail(graph, FUSEL_INVALID, "%d batch axes do not fit axis %d and indices of shape %s",
                          batch_rank, axis, shape_text(&indices->shape).text);
    for (int batch = 0; batch < batch_rank; batch++)
        if (indices->shape.dims[batch] != table->shape.dims[batch]) return misfit(graph, indices, table);

    /* The table's axis lines up with the last of the indices' own, and a single index is given one. */
    int own = indices->shape.rank - batch_rank, last = axis + MAX(own, 1) - 1,
        rank = table->shape.rank + last - axis;
    if (!rank_fits(graph, rank)) return NULL;
    Node *spread = op_expand(graph, indices, axes_between(batch_rank, axis) | axes_between(axis + own, rank));
    Node *result = graph_gather(graph, op_expand(graph, table, axes_between(axis, last)), spread, last, wrap);
    return op_squeeze(graph, result, own ? 0 : AXIS(axis));
}

Node *op_scatter(Graph *graph, Node *base, Node *indices, Node *updates, int axis, bool wrap, Prim combine) {
    if (!has_axis(graph, base, axis) || !indices || !updates) return NULL;
    int own = indices->shape.rank;
    if (!rank_fits(graph, base->shape.rank - 1 + own)) return NULL;
    Shape expected = base->shape;
    expected.rank = axis;
    for (int i = 0; i < own; i++) expected.dims[expected.rank++] = indices->shape.dims[i];
    for (int i = axis + 1; i < base->shape.rank; i++) expected.dims[expected.rank++] = base->shape.dims[i];
    if (updates->shape.rank && !shape_equal(&updates->shape, &expected))
        return graph_fail(graph, FUSEL_INVALID, "the updates have the shape %s, but the indices need %s",
                          shape_text(&updates->shape).text, shape_text(&expected).text);
    Node *list = op_along(graph, op_flatten(graph, indices, 0, own), axis, base->shape.rank);
    if (updates->shape.rank) updates = op_flatten(graph, updates, axis, axis + own);
    return graph_scatter(graph, base, list, updates, axis, wrap, combine);
}

/* Each tuple of coordinates as one index into the table's axes [first, *end), flattened. */
static Node *linear_indices(Graph *graph, const Node *table, Node *indices, int first, bool wrap, int *end) {
    if (!table || !has_rank(graph, indices, 1)) return NULL;
    int last = indices->shape.rank - 1;
    if (first < 0 || first > last || indices->shape.dims[last] > table->shape.rank - first)
        return misfit(graph, indices, table);
    *end = first + (int)indices->shape.dims[last];
    Shape shape = indices->shape;
    shape.rank--;
    Node *linear = op_fill(graph, FUSEL_INT64, &shape, 0);
    for (int axis = first; axis < *end; axis++) {
        int64_t extent = table->shape.dims[axis];
        Node *coordinate =
            graph_check_indices(graph, op_index(graph, indices, last, axis - first), extent, wrap);
        linear = op_add(graph, op_with_scalar(graph, PRIM_MUL, linear, (double)extent), coordinate);
    }
    return linear;
}

Node *op_gather_nd(Graph *graph, Node *table, Node *indices, int batch_rank, bool wrap) {
    int end = 0;
    Node *linear = linear_indices(graph, table, indices, batch_rank, wrap, &end);
    return linear ? op_gather(graph, op_flatten(graph, table, batch_rank, end), linear, batch_rank,
                              batch_rank, false)
                  : NULL;
}

Node *op_scatter_nd(Graph *graph, Node *base, Node *indices, Node *updates, bool wrap, Prim combine) {
    int end = 0;
    Node *linear = linear_indices(graph, base, indices, 0, wrap, &end);
    if (!linear) return NULL;
    return graph_reshape(
        graph, op_scatter(graph, op_flatten(graph, base, 0, end), linear, updates, 0, false, combine),
        &base->shape);
}

/* Like linear_indices, but a tuple that is out of range gives the first index past the end. */
static Node *linear_or_past_end(Graph *graph, const Node *table, Node *indices, int *end) {
    if (!table || !has_rank(graph, indices, 1)) return NULL;
    int last = indices->shape.rank - 1;
    if (indices->shape.dims[last] > table->shape.rank) return misfit(graph, indices, table);
    *end = (int)indices->shape.dims[last];
    int64_t strides[MAX_RANK];
    Shape indexed = table->shape;
    indexed.rank = *end;
    shape_strides(&indexed, strides);
    indices = graph_cast(graph, indices, FUSEL_INT64);
    Node *inside = graph_binary(
        graph, PRIM_AND, op_scalar_with(graph, PRIM_LESS_EQUAL, 0, indices),
        graph_binary(graph, PRIM_LESS, indices, graph_ints(graph, FUSEL_INT64, indexed.dims, *end)));
    Node *terms = op_mul(graph, indices, graph_ints(graph, FUSEL_INT64, strides, *end));
    return graph_select(graph, graph_reduce(graph, PRIM_AND, inside, AXIS(last), false),
                        graph_reduce(graph, PRIM_ADD, terms, AXIS(last), false),
                        graph_int(graph, FUSEL_INT64, shape_count(&indexed)));
}

/* The first `end` axes as one, with a row of zeros after the last. */
static Node *with_spare_row(Graph *graph, Node *x, int end) {
    return op_pad_axis(graph, op_flatten(graph, x, 0, end), 0, 0, 1, PAD_CONSTANT, NULL);
}

Node *op_gather_nd_or_zero(Graph *graph, Node *table, Node *indices) {
    int end = 0;
    Node *linear = linear_or_past_end(graph, table, indices, &end);
    if (!linear) return NULL;
    int64_t rows = op_reduced_count(table, ALL_AXES(end));
    if (rows == 0) return op_gather(graph, with_spare_row(graph, table, end), linear, 0, 0, false);
    /* A large table is not copied for the sake of one more row. */
    Node *nearest = op_with_scalar(graph, PRIM_MIN, linear, (double)(rows - 1));
    Node *gathered = op_gather(graph, op_flatten(graph, table, 0, end), nearest, 0, 0, false);
    if (!gathered) return NULL;
    Node *inside = op_expand(graph, graph_binary(graph, PRIM_EQUAL, linear, nearest),
                             axes_between(linear->shape.rank, gathered->shape.rank));
    return graph_select(graph, inside, gathered, op_constant_like(graph, table, 0));
}

Node *op_scatter_nd_or_skip(Graph *graph, Node *base, Node *indices, Node *updates, Prim combine) {
    int end = 0;
    Node *linear = linear_or_past_end(graph, base, indices, &end);
    if (!linear) return NULL;
    Node *rows = op_scatter(graph, with_spare_row(graph, base, end), linear, updates, 0, false, combine);
    return graph_reshape(graph, op_slice(graph, rows, 0, 0, op_reduced_count(base, ALL_AXES(end))),
                         &base->shape);
}
