/* Operators that rearrange one tensor's elements. */
#include <inttypes.h>

#include "ops/tensorflow/tensorflow.h"

Shape tf_listed_shape(Checking *checking, int input) {
    const Shape *list = &input_type(checking, input)->shape;
    Ints dims = known_ints(checking, input);
    Shape shape = unknown_dims(dims.present ? dims.count : list->rank == 1 ? list->dims[0] : FUSEL_UNKNOWN);
    for (int axis = 0; dims.present && axis < shape.rank; axis++)
        shape.dims[axis] = MAX(dims.items[axis], FUSEL_UNKNOWN);
    return shape;
}

void tf_insert_dim(Shape *shape, int64_t axis, int64_t dim) {
    if (shape->rank < 0 || shape->rank == MAX_RANK || axis < -shape->rank - 1 || axis > shape->rank) {
        shape->rank = FUSEL_UNKNOWN;
        return;
    }
    if (axis < 0) axis += shape->rank + 1;
    for (int at = shape->rank++; at > axis; at--) shape->dims[at] = shape->dims[at - 1];
    shape->dims[axis] = dim;
}

void tf_remove_dim(Shape *shape, int64_t axis) {
    *shape = reduced_partial(shape, (Ints){&axis, 1, true}, false);
}

/* It often hangs on a control edge, with nothing reading its result. */
Node *tf_check_numerics(Lowering *lowering) {
    Node *checked = graph_unary(lowering->graph, PRIM_CHECK_FINITE, lowering->inputs[0]);
    return graph_output(lowering->graph, checked, NO_SLOT) ? checked : NULL;
}

Node *tf_ensure_shape(Lowering *lowering) {
    const Attribute *shape = attribute_of_kind(lowering, "shape", ATTRIBUTE_SHAPES);
    Node *x = lowering->inputs[0];
    if (!shape || shape->count != 1 || shapes_compatible(shape->shapes, &x->shape)) return x;
    return graph_fail(lowering->graph, FUSEL_INVALID, "the shape is %s, and must be %s",
                      shape_text(&x->shape).text, shape_text(shape->shapes).text);
}

/* When the new shape has a 0, TensorFlow finds a -1 from the dimensions that are not 0, on both sides. */
static Node *reshape_empty(Graph *graph, Node *x, Ints dims) {
    Shape stand_in = x->shape;
    int64_t ones_for_zeros[MAX_RANK];
    for (int axis = 0; axis < stand_in.rank; axis++) stand_in.dims[axis] = MAX(stand_in.dims[axis], 1);
    for (int axis = 0; axis < dims.count; axis++)
        ones_for_zeros[axis] = dims.items[axis] ? dims.items[axis] : 1;
    Node *inferred = op_reshape(graph, op_fill(graph, x->dtype, &stand_in, 0), ones_for_zeros, dims.count);
    if (!inferred) return NULL;
    Shape shape = inferred->shape;
    for (int axis = 0; axis < dims.count; axis++) shape.dims[axis] *= dims.items[axis] != 0;
    return graph_reshape(graph, x, &shape);
}

static bool holds(Ints list, int64_t value) {
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == value) return true;
    return false;
}

Node *tf_reshape(Lowering *lowering) {
    Node *list = lowering->inputs[1];
    Ints dims;
    if (list->shape.rank > 1 && !tf_expect_rank(lowering, list, 1, "the new shape")) return NULL;
    if (!read_ints(lowering, list, &dims)) return NULL;
    if (dims.count <= MAX_RANK && holds(dims, 0) && holds(dims, -1))
        return reshape_empty(lowering->graph, lowering->inputs[0], dims);
    return op_reshape(lowering->graph, lowering->inputs[0], dims.items, dims.count);
}

/* Also for BroadcastTo. */
bool tf_check_reshape(Checking *checking) {
    checking->node->types[0] =
        (PartialType){input_type(checking, 0)->dtype, .shape = tf_listed_shape(checking, 1)};
    return true;
}

Node *tf_expand_dims(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int axis;
    if (!read_axis(lowering, lowering->inputs[1], x->shape.rank + 1, &axis)) return NULL;
    return op_expand(lowering->graph, x, AXIS(axis));
}

bool tf_check_expand_dims(Checking *checking) {
    Ints axis = known_ints(checking, 1);
    if (axis.count != 1) return check_same_dtype(checking);
    check_same(checking);
    tf_insert_dim(&checking->node->types[0].shape, axis.items[0], 1);
    return true;
}

Node *tf_squeeze(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints listed = attribute_ints(lowering, "squeeze_dims");
    AxisSet axes = 0;
    for (int i = 0, axis = 0; i < listed.count; i++) {
        if (!resolve_axis(lowering, listed.items[i], x->shape.rank, &axis)) return NULL;
        axes |= AXIS(axis);
    }
    for (int axis = 0; listed.count == 0 && axis < x->shape.rank; axis++)
        if (x->shape.dims[axis] == 1) axes |= AXIS(axis);
    return op_squeeze(lowering->graph, x, axes);
}

bool tf_check_squeeze(Checking *checking) {
    const PartialType *x = input_type(checking, 0);
    Ints axes = attribute_ints(checking, "squeeze_dims");
    int64_t ones[MAX_RANK];
    if (axes.count == 0) {
        axes = (Ints){ones, 0, shape_count(&x->shape) > 0};
        for (int axis = 0; axis < x->shape.rank; axis++)
            if (x->shape.dims[axis] == 1) ones[axes.count++] = axis;
    }
    checking->node->types[0] = (PartialType){x->dtype, .shape = reduced_partial(&x->shape, axes, false)};
    return true;
}

Node *tf_transpose(Lowering *lowering) {
    Ints order;
    if (!read_ints(lowering, lowering->inputs[1], &order)) return NULL;
    return op_permute(lowering->graph, lowering->inputs[0], order.items, order.count);
}

bool tf_check_transpose(Checking *checking) {
    return infer_transpose(checking, known_ints(checking, 1));
}

Node *tf_broadcast_to(Lowering *lowering) {
    Shape shape;
    if (!read_shape(lowering, lowering->inputs[1], &shape)) return NULL;
    return graph_broadcast(lowering->graph, lowering->inputs[0], &shape);
}

static bool read_one_per_axis(Lowering *lowering, const char *what, Ints *list) {
    const Shape *shape = &lowering->inputs[0]->shape;
    if (!read_ints(lowering, lowering->inputs[1], list)) return false;
    return list->count == shape->rank ||
           lower_fail(lowering, "has %d %s for shape %s", list->count, what, shape_text(shape).text);
}

Node *tf_tile(Lowering *lowering) {
    Ints repeats;
    if (!read_one_per_axis(lowering, "multiples", &repeats)) return NULL;
    return op_tile(lowering->graph, lowering->inputs[0], repeats.items);
}

Node *tf_reverse(Lowering *lowering) {
    Ints flags;
    AxisSet axes = 0;
    if (!read_one_per_axis(lowering, "flags", &flags)) return NULL;
    for (int axis = 0; axis < flags.count; axis++) axes |= flags.items[axis] ? AXIS(axis) : 0;
    return op_reverse(lowering->graph, lowering->inputs[0], axes);
}

Node *tf_reverse_v2(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    AxisSet axes;
    if (!read_axes(lowering, lowering->inputs[1], x->shape.rank, &axes)) return NULL;
    return op_reverse(lowering->graph, x, axes);
}

static Node *move_blocks(Lowering *lowering, Node *(*move)(Graph *, Node *, int64_t, bool)) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    int channels;
    if (!tf_expect_rank(lowering, x, 4, "the input") || !tf_channel_axis(lowering, x, &channels)) return NULL;
    x = move(graph, op_move_axis(graph, x, channels, 1), attribute_int(lowering, "block_size", 0), false);
    return op_move_axis(graph, x, 1, channels);
}

Node *tf_depth_to_space(Lowering *lowering) {
    return move_blocks(lowering, op_depth_to_space);
}

Node *tf_space_to_depth(Lowering *lowering) {
    return move_blocks(lowering, op_space_to_depth);
}

/* The blocks, and the padding or cropping, of the axes that follow the batch. */
typedef struct Blocks {
    Ints sizes;
    int64_t before[MAX_RANK], after[MAX_RANK]; /* by axis of the tensor */
} Blocks;

static bool read_blocks(Lowering *lowering, Blocks *blocks) {
    const Shape *shape = &lowering->inputs[0]->shape;
    *blocks = (Blocks){0};
    if (!read_ints(lowering, lowering->inputs[1], &blocks->sizes)) return false;
    if (blocks->sizes.count >= shape->rank)
        return lower_fail(lowering, "has %d block sizes for shape %s", blocks->sizes.count,
                          shape_text(shape).text);
    for (int i = 0; i < blocks->sizes.count; i++)
        if (blocks->sizes.items[i] < 1)
            return lower_fail(lowering, "block size %d is %" PRId64, i, blocks->sizes.items[i]);
    return tf_read_paddings(lowering, lowering->inputs[2], blocks->sizes.count, blocks->before + 1,
                            blocks->after + 1);
}

/* Splits a factor off an axis, as its inner or its outer part. */
static Node *split_off(Graph *graph, Node *x, int axis, int64_t factor, bool inner) {
    if (!x) return NULL;
    int64_t rest = x->shape.dims[axis] / factor;
    if (rest * factor != x->shape.dims[axis])
        return graph_fail(graph, FUSEL_INVALID,
                          "an extent of %" PRId64 " does not divide into blocks of %" PRId64,
                          x->shape.dims[axis], factor);
    return op_unflatten(graph, x, axis, (int64_t[]){inner ? rest : factor, inner ? factor : rest}, 2);
}

/* [batch, rows * a, columns * b] becomes [a, b, batch, rows, columns], whose first three axes merge. */
Node *tf_space_to_batch(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Blocks blocks;
    if (!read_blocks(lowering, &blocks)) return NULL;
    Node *x = op_pad(graph, lowering->inputs[0], blocks.before, blocks.after, PAD_CONSTANT, NULL);
    for (int i = 0; i < blocks.sizes.count; i++)
        x = op_move_axis(graph, split_off(graph, x, 2 * i + 1, blocks.sizes.items[i], true), 2 * i + 2, i);
    return op_flatten(graph, x, 0, blocks.sizes.count + 1);
}

Node *tf_batch_to_space(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Blocks blocks;
    if (!read_blocks(lowering, &blocks)) return NULL;
    int count = blocks.sizes.count;
    Node *x = lowering->inputs[0];
    for (int i = 0; i < count; i++) x = split_off(graph, x, i, blocks.sizes.items[i], false);
    for (int i = 0; i < count; i++) x = op_move_axis(graph, x, 0, count + i + 1);
    for (int axis = 1; axis <= count; axis++) x = op_flatten(graph, x, axis, axis + 2);
    for (int axis = 1; x && axis <= count; axis++) {
        int64_t extent = x->shape.dims[axis] - blocks.before[axis] - blocks.after[axis];
        if (extent < 0) return graph_fail(graph, FUSEL_INVALID, "crops more of axis %d than there is", axis);
        x = op_slice(graph, x, axis, blocks.before[axis], extent);
    }
    return x;
}
