/* Composites that only rearrange elements. */
#include "ops/composites/checks.h"

Node *op_slice_step(Graph *graph, Node *x, int axis, int64_t start, int64_t step, int64_t count) {
    if (!has_axis(graph, x, axis)) return NULL;
    Slice slice = slice_whole(&x->shape);
    slice.axes[axis] = (struct SliceAxis){start, step, count, .position = NO_POSITION};
    return graph_slice(graph, x, &slice);
}

Node *op_slice(Graph *graph, Node *x, int axis, int64_t start, int64_t count) {
    return op_slice_step(graph, x, axis, start, 1, count);
}

Node *op_index(Graph *graph, Node *x, int axis, int64_t index) {
    Node *slice = op_slice(graph, x, axis, index, 1);
    return slice ? op_squeeze(graph, slice, AXIS(axis)) : NULL;
}

Node *op_expand(Graph *graph, Node *x, AxisSet axes) {
    if (!x) return NULL;
    Shape shape = {.rank = x->shape.rank + __builtin_popcount(axes)};
    if (!rank_fits(graph, shape.rank)) return NULL;
    if (last_axis(axes) >= shape.rank)
        return graph_fail(graph, FUSEL_INVALID, "a result of rank %d has no axis %d", shape.rank,
                          last_axis(axes));
    for (int axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes & AXIS(axis) ? 1 : x->shape.dims[old++];
    return graph_reshape(graph, x, &shape);
}

Node *op_squeeze(Graph *graph, Node *x, AxisSet axes) {
    if (!x || (axes && !has_axis(graph, x, last_axis(axes)))) return NULL;
    Shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(axes & AXIS(axis)))
            shape.dims[shape.rank++] = x->shape.dims[axis];
        else if (x->shape.dims[axis] != 1)
            return graph_fail(graph, FUSEL_INVALID, "cannot squeeze axis %d of %s", axis,
                              shape_text(&x->shape).text);
    }
    return graph_reshape(graph, x, &shape);
}

/* Reshapes the axes in [first, end) to `dims`. */
static Node *replace_axes(Graph *graph, Node *x, int first, int end, const int64_t *dims, int count) {
    if (!rank_fits(graph, x->shape.rank - (end - first) + count)) return NULL;
    Shape shape = x->shape;
    shape.rank = first;
    for (int i = 0; i < count; i++) shape.dims[shape.rank++] = dims[i];
    for (int axis = end; axis < x->shape.rank; axis++) shape.dims[shape.rank++] = x->shape.dims[axis];
    return graph_reshape(graph, x, &shape);
}

Node *op_flatten(Graph *graph, Node *x, int first, int end) {
    if (!has_rank(graph, x, end)) return NULL;
    if (first < 0 || first > end)
        return graph_fail(graph, FUSEL_INVALID, "cannot flatten from axis %d to %d", first, end);
    int64_t extent = op_reduced_count(x, axes_between(first, end));
    return replace_axes(graph, x, first, end, &extent, 1);
}

Node *op_unflatten(Graph *graph, Node *x, int axis, const int64_t *dims, int count) {
    return has_axis(graph, x, axis) ? replace_axes(graph, x, axis, axis + 1, dims, count) : NULL;
}

Node *op_reshape(Graph *graph, Node *x, const int64_t *dims, int rank) {
    if (!x || !rank_fits(graph, rank)) return NULL;
    Shape shape = {.rank = rank};
    int inferred = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] == -1 && inferred >= 0)
            return graph_fail(graph, FUSEL_INVALID, "only one dimension of a new shape may be -1");
        if (dims[axis] == -1) inferred = axis;
        shape.dims[axis] = dims[axis] == -1 ? 1 : dims[axis];
    }
    if (inferred < 0) return graph_reshape(graph, x, &shape);
    int64_t known = graph_count(graph, &shape);
    if (known < 0) return NULL;
    shape.dims[inferred] = known && x->count % known == 0 ? x->count / known : FUSEL_UNKNOWN;
    if (shape.dims[inferred] != FUSEL_UNKNOWN) return graph_reshape(graph, x, &shape);
    return graph_fail(graph, FUSEL_INVALID, "cannot reshape %s to %s", shape_text(&x->shape).text,
                      shape_text(&shape).text);
}

Node *op_permute(Graph *graph, Node *x, const int64_t *order, int count) {
    if (!x) return NULL;
    if (count != x->shape.rank)
        return graph_fail(graph, FUSEL_INVALID, "a permutation of %d axes does not fit the shape %s", count,
                          shape_text(&x->shape).text);
    int axes[MAX_RANK];
    for (int i = 0; i < count; i++) {
        if (order[i] < -count || order[i] >= count)
            return graph_fail(graph, FUSEL_INVALID, "the shape %s has no axis %" PRId64,
                              shape_text(&x->shape).text, order[i]);
        axes[i] = (int)(order[i] < 0 ? order[i] + count : order[i]);
    }
    return graph_transpose(graph, x, axes);
}

Node *op_move_axis(Graph *graph, Node *x, int from, int to) {
    return has_axis(graph, x, from) && has_axis(graph, x, to) ? graph_move_axis(graph, x, from, to) : NULL;
}

Node *op_swap_axes(Graph *graph, Node *x, int a, int b) {
    if (!has_axis(graph, x, a) || !has_axis(graph, x, b)) return NULL;
    int order[MAX_RANK];
    for (int axis = 0; axis < x->shape.rank; axis++) order[axis] = axis == a ? b : axis == b ? a : axis;
    return graph_transpose(graph, x, order);
}

Node *op_reverse(Graph *graph, Node *x, AxisSet axes) {
    if (!x || (axes && !has_axis(graph, x, last_axis(axes)))) return NULL;
    Slice slice = slice_whole(&x->shape);
    FOR_EACH_AXIS (axis, axes) {
        slice.axes[axis].start = x->shape.dims[axis] - 1;
        slice.axes[axis].step = -1;
    }
    return graph_slice(graph, x, &slice);
}

Node *op_along(Graph *graph, Node *list, int axis, int rank) {
    if (!list || !rank_fits(graph, rank)) return NULL;
    if (list->shape.rank != 1)
        return graph_fail(graph, FUSEL_INVALID, "needs a list, but has the shape %s",
                          shape_text(&list->shape).text);
    if (axis < 0 || axis >= rank)
        return graph_fail(graph, FUSEL_INVALID, "a tensor of rank %d has no axis %d", rank, axis);
    return op_expand(graph, list, ALL_AXES(rank) & ~AXIS(axis));
}

Node *op_tile(Graph *graph, Node *x, const int64_t *repeats) {
    if (!x) return NULL;
    Shape tiled = x->shape, split = {0};
    View dense = view_dense(&x->shape), view = {0};
    for (int axis = 0; axis < tiled.rank; axis++) {
        int64_t extent = x->shape.dims[axis];
        if (repeats[axis] < 0)
            return graph_fail(graph, FUSEL_INVALID, "cannot repeat axis %d %" PRId64 " times", axis,
                              repeats[axis]);
        if (!rank_fits(graph, split.rank + (repeats[axis] != 1) + (extent != 1))) return NULL;
        tiled.dims[axis] = extent_product(extent, repeats[axis]);
        if (repeats[axis] != 1) split.dims[split.rank++] = repeats[axis];
        if (extent == 1) continue;
        view.strides[split.rank] = dense.strides[axis];
        split.dims[split.rank++] = extent;
    }
    return graph_reshape(graph, graph_view(graph, x, &split, &view), &tiled);
}

bool op_split(Graph *graph, Node *x, int axis, const int64_t *sizes, int count, Node **parts) {
    if (!has_axis(graph, x, axis)) return false;
    int64_t extent = x->shape.dims[axis], start = 0;
    int made = 0;
    for (; made < count; made++) {
        int64_t size = sizes ? sizes[made] : extent / count;
        if (size < 0 || size > extent - start) break;
        parts[made] = op_slice(graph, x, axis, start, size);
        if (!parts[made]) return false;
        start += size;
    }
    return (made == count && start == extent) ||
           graph_fail(graph, FUSEL_INVALID, "cannot split axis %d of %s into %d parts of %s", axis,
                      shape_text(&x->shape).text, count, sizes ? "the sizes given" : "equal size");
}

Node *op_stack(Graph *graph, Node *const *parts, int count, int axis) {
    Node **expanded = NEW_ARRAY(graph->cx, Node *, count);
    if (!expanded || !rank_fits(graph, axis + 1)) return NULL;
    for (int i = 0; i < count; i++) expanded[i] = op_expand(graph, parts[i], AXIS(axis));
    return graph_concat(graph, expanded, count, axis);
}

/* Depth and space. Both directions pass through `deep`, [batch, depth split up, spatial...], and `wide`,
 * [batch, channels, spatial 0, block 0, spatial 1, block 1...]. */

typedef struct Blocking {
    Shape deep, wide;
    int wide_from_deep[MAX_RANK];
} Blocking;

/* `coarse` is [batch, channels, spatial...] with neither the depth nor the space multiplied by blocks. */
static Blocking plan_blocks(const Shape *coarse, int64_t block, bool channels_major) {
    int spatial = coarse->rank - 2;
    Blocking plan = {.deep.rank = 2 + 2 * spatial,
                     .wide = {2 + 2 * spatial, {coarse->dims[0], coarse->dims[1]}}};
    plan.wide_from_deep[1] = channels_major ? 1 : 1 + spatial;
    for (int axis = 0; axis < spatial; axis++) {
        plan.wide.dims[2 + 2 * axis] = coarse->dims[2 + axis];
        plan.wide.dims[3 + 2 * axis] = block;
        plan.wide_from_deep[2 + 2 * axis] = 2 + spatial + axis;
        plan.wide_from_deep[3 + 2 * axis] = 1 + channels_major + axis;
    }
    for (int axis = 0; axis < plan.wide.rank; axis++)
        plan.deep.dims[plan.wide_from_deep[axis]] = plan.wide.dims[axis];
    return plan;
}

static bool divide_by_block(Graph *graph, const Node *x, int axis, int64_t block, Shape *coarse) {
    if (block < 1 || coarse->dims[axis] % block)
        return graph_fail(graph, FUSEL_INVALID, "axis %d of %s does not divide into blocks of %" PRId64, axis,
                          shape_text(&x->shape).text, block);
    coarse->dims[axis] /= block;
    return true;
}

Node *op_depth_to_space(Graph *graph, Node *x, int64_t block, bool channels_major) {
    if (!has_rank(graph, x, 3) || !rank_fits(graph, 2 * x->shape.rank - 2)) return NULL;
    Shape shape = x->shape;
    for (int axis = 2; axis < shape.rank; axis++)
        if (!divide_by_block(graph, x, 1, block, &shape)) return NULL;
    Blocking plan = plan_blocks(&shape, block, channels_major);
    for (int axis = 2; axis < shape.rank; axis++) shape.dims[axis] = extent_product(shape.dims[axis], block);
    return graph_reshape(
        graph, graph_transpose(graph, graph_reshape(graph, x, &plan.deep), plan.wide_from_deep), &shape);
}

Node *op_space_to_depth(Graph *graph, Node *x, int64_t block, bool channels_major) {
    if (!has_rank(graph, x, 3) || !rank_fits(graph, 2 * x->shape.rank - 2)) return NULL;
    Shape shape = x->shape;
    for (int axis = 2; axis < shape.rank; axis++)
        if (!divide_by_block(graph, x, axis, block, &shape)) return NULL;
    Blocking plan = plan_blocks(&shape, block, channels_major);
    for (int axis = 2; axis < shape.rank; axis++) shape.dims[1] = extent_product(shape.dims[1], block);
    int deep_from_wide[MAX_RANK];
    for (int axis = 0; axis < plan.wide.rank; axis++) deep_from_wide[plan.wide_from_deep[axis]] = axis;
    return graph_reshape(graph, graph_transpose(graph, graph_reshape(graph, x, &plan.wide), deep_from_wide),
                         &shape);
}

Node *op_stored(Node *x) {
    Node *stored = x;
    while (stored && without_reshapes(stored) != stored) stored = stored->inputs[0];
    if (stored) stored->is_unfused = true;
    return x;
}
