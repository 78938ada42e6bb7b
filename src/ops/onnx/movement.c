/* Operators that rearrange, repeat, join and pad. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

Node *onnx_reshape(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints wanted;
    if (!onnx_list(lowering, "shape", 1, &wanted) || !REQUIRE(lowering, wanted.present, "needs a shape"))
        return NULL;
    if (!require_rank_fits(lowering, wanted.count)) return NULL;
    bool zero_copies = !attribute_int(lowering, "allowzero", 0);
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < wanted.count; axis++) {
        bool copied = zero_copies && wanted.items[axis] == 0;
        if (!REQUIRE(lowering, !copied || axis < x->shape.rank, "the input has no axis %d to copy", axis))
            return NULL;
        dims[axis] = copied ? x->shape.dims[axis] : wanted.items[axis];
    }
    return op_reshape(lowering->graph, x, dims, wanted.count);
}

Node *onnx_flatten(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int rank = x->shape.rank, axis = rank;
    if (attribute_int(lowering, "axis", 1) != rank && !onnx_axis(lowering, 1, rank, &axis)) return NULL;
    Shape matrix = {2, {op_reduced_count(x, ALL_AXES(axis)), op_reduced_count(x, axes_between(axis, rank))}};
    return graph_reshape(lowering->graph, x, &matrix);
}

Node *onnx_squeeze(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints listed;
    AxisSet axes;
    if (!onnx_list(lowering, "axes", 1, &listed) || !resolve_axes(lowering, listed, x->shape.rank, &axes))
        return NULL;
    for (int axis = 0; listed.count == 0 && axis < x->shape.rank; axis++)
        if (x->shape.dims[axis] == 1) axes |= AXIS(axis);
    return op_squeeze(lowering->graph, x, axes);
}

Node *onnx_unsqueeze(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints listed;
    AxisSet axes;
    if (!onnx_list(lowering, "axes", 1, &listed) || !REQUIRE(lowering, listed.present, "needs axes") ||
        !resolve_axes(lowering, listed, x->shape.rank + MIN(listed.count, 2 * MAX_RANK), &axes))
        return NULL;
    return op_expand(lowering->graph, x, axes);
}

Node *onnx_transpose(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints order = attribute_ints(lowering, "perm");
    if (order.present) return op_permute(lowering->graph, x, order.items, order.count);
    int reversed[MAX_RANK];
    for (int axis = 0; axis < x->shape.rank; axis++) reversed[axis] = x->shape.rank - 1 - axis;
    return graph_transpose(lowering->graph, x, reversed);
}

Node *onnx_expand(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Shape shape;
    if (!read_shape(lowering, lowering->inputs[1], &shape) ||
        !graph_common_shape(lowering->graph, &x->shape, &shape, &shape))
        return NULL;
    return graph_broadcast(lowering->graph, x, &shape);
}

/* The first version takes a count and an axis, as floats. */
static Node *tile_one_axis(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    int64_t repeats[MAX_RANK];
    int axis;
    for (int i = 0; i < MAX_RANK; i++) repeats[i] = 1;
    if (!onnx_require_rank(lowering, 2, 0, 1) ||
        !read_axis(lowering, graph_cast(graph, lowering->inputs[2], FUSEL_INT64), x->shape.rank, &axis) ||
        !read_int(lowering, graph_cast(graph, lowering->inputs[1], FUSEL_INT64), &repeats[axis]))
        return NULL;
    return op_tile(graph, x, repeats);
}

Node *onnx_tile(Lowering *lowering) {
    if (lowering->node->version < 6) return tile_one_axis(lowering);
    Node *x = lowering->inputs[0];
    Ints repeats;
    if (!read_ints(lowering, lowering->inputs[1], &repeats) ||
        !REQUIRE(lowering, repeats.count == x->shape.rank, "has %d repeats for %d axes", repeats.count,
                 x->shape.rank))
        return NULL;
    return op_tile(lowering->graph, x, repeats.items);
}

Node *onnx_concat(Lowering *lowering) {
    int rank = lowering->inputs[0]->shape.rank, axis;
    for (int i = 1; i < lowering->input_count; i++)
        if (!onnx_require_rank(lowering, i, rank, rank)) return NULL;
    if (lowering->node->version >= 4 && !onnx_require_attribute(lowering, "axis")) return NULL;
    if (!onnx_axis(lowering, 1, rank, &axis)) return NULL;
    return graph_concat(lowering->graph, lowering->inputs, lowering->input_count, axis);
}

/* Equal sizes, but for a smaller one at the end. */
static const int64_t *chunk_sizes(Context *cx, int64_t extent, int count) {
    int64_t *sizes = NEW_ARRAY(cx, int64_t, count), chunk = ceil_div(extent, count);
    for (int i = 0; sizes && i < count; i++) sizes[i] = CLAMP(extent - i * chunk, 0, chunk);
    return sizes;
}

Node *onnx_split(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int count = lowering->output_count, axis;
    Ints sizes;
    if (!onnx_axis(lowering, 0, x->shape.rank, &axis) || !onnx_list(lowering, "split", 1, &sizes))
        return NULL;
    int64_t parts = sizes.count > 0 ? sizes.count : attribute_int(lowering, "num_outputs", count);
    if (!REQUIRE(lowering, parts == count, "makes %" PRId64 " parts for %d outputs", parts, count))
        return NULL;
    if (sizes.count == 0)
        sizes.items =
            lowering->node->version >= 18 ? chunk_sizes(lowering->cx, x->shape.dims[axis], count) : NULL;
    return op_split(lowering->graph, x, axis, sizes.items, count, lowering->outputs) ? lowering->outputs[0]
                                                                                     : NULL;
}

/* The pads are all the befores and then all the afters, of the listed axes or else of every axis. */
static bool read_pads(Lowering *lowering, int rank, int64_t *before, int64_t *after) {
    Ints pads, axes;
    if (!onnx_list(lowering, lowering->node->version < 2 ? "paddings" : "pads", 1, &pads) ||
        !read_ints(lowering, optional_input(lowering, 3), &axes))
        return false;
    int count = axes.present ? axes.count : rank;
    if (!REQUIRE(lowering, pads.count == 2 * (int64_t)count, "has %d pads for %d axes", pads.count, count))
        return false;
    AxisSet padded;
    if (!resolve_axes(lowering, axes, rank, &padded)) return false;
    for (int i = 0; i < count; i++) {
        int64_t axis = axes.present ? (axes.items[i] + rank) % rank : i;
        before[axis] = pads.items[i];
        after[axis] = pads.items[count + i];
    }
    return true;
}

Node *onnx_pad(Lowering *lowering) {
    static const PadMode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP};
    Node *x = lowering->inputs[0], *value = optional_input(lowering, 2);
    int mode = ONNX_CHOICE(lowering, "mode", "constant", "reflect", "edge", "wrap");
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    if (mode < 0 || !read_pads(lowering, x->shape.rank, before, after)) return NULL;
    if (!value) value = op_constant_like(lowering->graph, x, attribute_float(lowering, "value", 0));
    return op_pad(lowering->graph, x, before, after, modes[mode], value);
}

/* An odd element is cropped from the end, or added there. */
Node *onnx_center_crop_pad(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints axes = attribute_ints(lowering, "axes");
    int rank = x->shape.rank, count = axes.present ? axes.count : rank;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    AxisSet distinct;
    Shape sizes;
    if (!resolve_axes(lowering, axes, rank, &distinct) ||
        !read_shape(lowering, lowering->inputs[1], &sizes) ||
        !REQUIRE(lowering, sizes.rank == count, "has %d sizes for %d axes", sizes.rank, count))
        return NULL;
    for (int i = 0; i < count; i++) {
        int64_t axis = axes.present ? (axes.items[i] + rank) % rank : i,
                growth = sizes.dims[i] - x->shape.dims[axis];
        before[axis] = growth / 2;
        after[axis] = growth - growth / 2;
    }
    return op_pad(lowering->graph, x, before, after, PAD_CONSTANT, NULL);
}

static Node *move_blocks(Lowering *lowering, Node *(*move)(Graph *, Node *, int64_t, bool)) {
    if (!onnx_require_rank(lowering, 0, 4, 4) || !onnx_require_attribute(lowering, "blocksize")) return NULL;
    return move(lowering->graph, lowering->inputs[0], attribute_int(lowering, "blocksize", 1),
                ONNX_CHOICE(lowering, "mode", "DCR", "CRD"));
}

Node *onnx_depth_to_space(Lowering *lowering) {
    return move_blocks(lowering, op_depth_to_space);
}

Node *onnx_space_to_depth(Lowering *lowering) {
    return move_blocks(lowering, op_space_to_depth);
}
