/* Operators that move elements by their indices: diagonals, rolls and reversed sequences. */
#include "ops/tensorflow/tensorflow.h"

/* 0, 1... along one of `rank` axes. */
static Node *counting_along(Graph *graph, int64_t count, int axis, int rank) {
    return op_expand(graph, graph_iota(graph, FUSEL_INT64, count), ALL_AXES(rank) & ~AXIS(axis));
}

static Node *on_diagonal(Graph *graph, int64_t rows, int64_t columns) {
    return graph_binary(graph, PRIM_EQUAL, counting_along(graph, rows, 0, 2),
                        counting_along(graph, columns, 1, 2));
}

static bool require_main_diagonal(Lowering *lowering, Node *offsets, int least_rank) {
    Ints listed;
    ignore_attribute(lowering, "align"); /* of several diagonals */
    if (lowering->inputs[0]->shape.rank < least_rank)
        return lower_fail(lowering, "its input has too few axes");
    if (!read_ints(lowering, offsets, &listed)) return false;
    return (listed.count >= 1 && listed.count <= 2 && !listed.items[0] && !listed.items[listed.count - 1]) ||
           graph_fail(lowering->graph, FUSEL_UNSUPPORTED, "only the main diagonal is supported");
}

/* The matrices with their diagonals replaced. */
static Node *set_diagonal(Lowering *lowering, Node *matrices, Node *diagonal) {
    if (!matrices) return NULL;
    Shape shape = matrices->shape;
    int last = --shape.rank;
    int64_t rows = shape.dims[last - 1], columns = shape.dims[last];
    shape.dims[last - 1] = MIN(rows, columns);
    if (!shape_equal(&shape, &diagonal->shape))
        return graph_fail(lowering->graph, FUSEL_INVALID, "a diagonal of shape %s does not suit %s",
                          shape_text(&diagonal->shape).text, shape_text(&matrices->shape).text);
    return graph_select(lowering->graph, on_diagonal(lowering->graph, rows, columns),
                        op_expand(lowering->graph, diagonal, AXIS(rows <= columns ? last : last - 1)),
                        matrices);
}

Node *tf_matrix_set_diagonal(Lowering *lowering) {
    return require_main_diagonal(lowering, lowering->inputs[2], 2)
               ? set_diagonal(lowering, lowering->inputs[0], lowering->inputs[1])
               : NULL;
}

Node *tf_matrix_of_diagonal(Lowering *lowering) {
    Shape shape = lowering->inputs[0]->shape;
    int64_t sides[2];
    if (!require_main_diagonal(lowering, lowering->inputs[1], 1) ||
        !require_rank_fits(lowering, shape.rank + 1) || !read_int(lowering, lowering->inputs[2], &sides[0]) ||
        !read_int(lowering, lowering->inputs[3], &sides[1]) ||
        !tf_expect_rank(lowering, lowering->inputs[4], 0, "padding_value"))
        return NULL;
    int64_t length = shape.dims[--shape.rank];
    for (int i = 0; i < 2; i++) shape.dims[shape.rank++] = sides[i] == -1 ? length : sides[i];
    return set_diagonal(lowering, graph_broadcast(lowering->graph, lowering->inputs[4], &shape),
                        lowering->inputs[0]);
}

Node *tf_matrix_diagonal(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    if (!require_main_diagonal(lowering, lowering->inputs[1], 2)) return NULL;
    int last = x->shape.rank - 1;
    int64_t columns = x->shape.dims[last], length = MIN(x->shape.dims[last - 1], columns);
    Shape flat = x->shape;
    flat.dims[--flat.rank - 1] *= columns;
    return op_slice_step(graph, graph_reshape(graph, x, &flat), last - 1, 0, columns + 1, length);
}

/* Its shape is the input's, twice. */
Node *tf_tensor_of_diagonal(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    Shape shape = x->shape;
    if (!shape.rank) return graph_fail(graph, FUSEL_INVALID, "its input has too few axes");
    if (!require_rank_fits(lowering, 2 * shape.rank)) return NULL;
    for (int axis = 0; axis < x->shape.rank; axis++) shape.dims[shape.rank++] = x->shape.dims[axis];
    Node *square = graph_select(graph, on_diagonal(graph, x->count, x->count),
                                op_flatten(graph, x, 0, x->shape.rank), op_constant_like(graph, x, 0));
    return graph_reshape(graph, square, &shape);
}

Node *tf_tensor_diagonal(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    Shape half = x->shape;
    bool is_doubled = half.rank && half.rank % 2 == 0;
    half.rank /= 2;
    for (int axis = 0; axis < half.rank; axis++) is_doubled &= half.dims[axis] == half.dims[half.rank + axis];
    if (!is_doubled)
        return graph_fail(graph, FUSEL_INVALID, "shape %s is not one shape twice",
                          shape_text(&x->shape).text);
    int64_t length = shape_count(&half);
    return graph_reshape(
        graph, op_slice_step(graph, op_flatten(graph, x, 0, x->shape.rank), 0, 0, length + 1, length), &half);
}

Node *tf_roll(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    Ints shifts, axes;
    if (!read_ints(lowering, lowering->inputs[1], &shifts) ||
        !read_ints(lowering, lowering->inputs[2], &axes))
        return NULL;
    if (shifts.count != axes.count)
        return graph_fail(graph, FUSEL_INVALID, "it needs one shift for each axis");
    for (int i = 0, axis; x && i < axes.count; i++) {
        if (!resolve_axis(lowering, axes.items[i], x->shape.rank, &axis)) return NULL;
        int64_t extent = x->shape.dims[axis],
                shift = extent ? (shifts.items[i] % extent + extent) % extent : 0;
        Node *parts[] = {op_slice(graph, x, axis, extent - shift, shift),
                         op_slice(graph, x, axis, 0, extent - shift)};
        x = graph_concat(graph, parts, 2, axis);
    }
    return x;
}

Node *tf_reverse_sequence(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *lengths = lowering->inputs[1];
    int rank = x->shape.rank, along, batch;
    if (!resolve_axis(lowering, attribute_int(lowering, "seq_dim", 0), rank, &along) ||
        !resolve_axis(lowering, attribute_int(lowering, "batch_dim", 0), rank, &batch))
        return NULL;
    if (along == batch || !shape_equal(&lengths->shape, &(Shape){1, {x->shape.dims[batch]}}))
        return graph_fail(graph, FUSEL_INVALID, "it needs two axes, and a length for each sequence");
    Node *index = counting_along(graph, x->shape.dims[along], along, rank);
    lengths = op_expand(graph, graph_check_indices(graph, lengths, x->shape.dims[along] + 1, false),
                        ALL_AXES(rank) & ~AXIS(batch));
    Node *mirrored = op_sub(graph, op_with_scalar(graph, PRIM_SUB, lengths, 1), index);
    return graph_gather(graph, x,
                        graph_select(graph, graph_binary(graph, PRIM_LESS, index, lengths), mirrored, index),
                        along, false);
}
