/* Constructors of views, and of updates through them. */
#include <inttypes.h>

#include "graph/compose.h"
#include "graph/draft.h"

/* These keep the search for a simpler form from making planning quadratic. */
enum { MOST_PARTS_SEARCHED = 64, MOST_UPDATES_LIFTED = 32 };

/* A run of a constant's elements is a constant in the same memory. */
static Node *constant_part(Graph *graph, const Node *constant, int64_t offset, const Shape *shape) {
    int64_t size = dtype_size(constant->dtype);
    /* A small part has no keeper of its own to recall it later. */
    const char *whole = shape_count(shape) * size < LEAST_RECALLED_BYTES ? node_constant_elements(constant)
                                                                         : constant->constant.data;
    return graph_constant_at(graph, constant->dtype, shape, whole + offset * size,
                             constant->constant.lasting);
}

static bool reads_one_element(const View *view, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (view->strides[axis]) return false;
    return view->term_count == 0;
}

/* What the view reads, if it can skip x; else NULL. */
static Node *look_through(const Node *x, const Shape *shape, const View *view, HeldView *deeper) {
    if (x->prim == PRIM_VIEW && !x->is_unfused)
        return view_compose(view, shape, x->view, &x->shape, deeper) ? x->inputs[0] : NULL;
    if (x->prim == PRIM_CONCAT && x->input_count <= MOST_PARTS_SEARCHED)
        return view_into_part(view, shape, x, deeper);
    return NULL;
}

/* The view is inside x, is not empty, and has stride 0 on its axes of extent 1. */
static Node *make_view(Graph *graph, Node *x, const Shape *shape, const View *view) {
    HeldView held[2];
    for (int turn = 0;; turn ^= 1) {
        if (shape_equal(shape, &x->shape) && view_is_dense(view, shape)) return x;
        Node *deeper = look_through(x, shape, view, &held[turn]);
        if (!deeper) break;
        x = deeper;
        view = &held[turn].view;
    }
    if (x->prim == PRIM_CONSTANT && graph_folds(graph) && view_is_dense(view, shape))
        return constant_part(graph, x, view->offset, shape);
    if (x->prim == PRIM_CONSTANT && x->shape.rank > 0 && reads_one_element(view, shape->rank)) {
        static const View splat;
        x = constant_part(graph, x, view->offset, &(Shape){0});
        if (!x || shape->rank == 0) return x;
        view = &splat;
    }
    Node draft = {.prim = PRIM_VIEW, .dtype = x->dtype, .input_count = 1, .inputs = &x, .shape = *shape};
    draft.view = view;
    return graph_finish(graph, &draft);
}

/* Makes a caller's view fit for make_view. */
static bool admit_view(Graph *graph, const Node *x, const Shape *shape, View *view) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axis >= shape->rank || shape->dims[axis] == 1) view->strides[axis] = 0;
    return view_is_inside(view, shape, x->count) ||
           graph_fail(graph, FUSEL_INVALID, "a view of shape %s reaches outside its tensor of shape %s",
                      shape_text(shape).text, shape_text(&x->shape).text);
}

Node *graph_view(Graph *graph, Node *x, const Shape *shape, const View *view) {
    int64_t count = x ? graph_count(graph, shape) : -1;
    if (count <= 0) return count < 0 ? NULL : graph_constant(graph, x->dtype, shape, NULL);
    View admitted = *view;
    return admit_view(graph, x, shape, &admitted) ? make_view(graph, x, shape, &admitted) : NULL;
}

Node *graph_reshape(Graph *graph, Node *x, const Shape *shape) {
    int64_t count = x ? graph_count(graph, shape) : -1;
    if (count < 0) return NULL;
    if (count != x->count)
        return graph_fail(graph, FUSEL_INVALID, "cannot reshape %s to %s: the numbers of elements differ",
                          shape_text(&x->shape).text, shape_text(shape).text);
    if (count == 0) return graph_constant(graph, x->dtype, shape, NULL);
    View view = view_dense(shape);
    return make_view(graph, x, shape, &view);
}

Node *graph_transpose(Graph *graph, Node *x, const int *order) {
    if (!x) return NULL;
    View dense = view_dense(&x->shape), view = {0};
    Shape shape = {.rank = x->shape.rank};
    AxisSet seen = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!graph_check_axis(graph, x, order[axis])) return NULL;
        if (seen & AXIS(order[axis]))
            return graph_fail(graph, FUSEL_INVALID, "the permutation names axis %d twice", order[axis]);
        seen |= AXIS(order[axis]);
        shape.dims[axis] = x->shape.dims[order[axis]];
        view.strides[axis] = dense.strides[order[axis]];
    }
    return graph_view(graph, x, &shape, &view);
}

Node *graph_move_axis(Graph *graph, Node *x, int from, int to) {
    int order[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        int among_others = axis - (axis > to);
        order[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return graph_transpose(graph, x, order);
}

bool turns_channels_first(const Node *x, int rank) {
    if (x->prim != PRIM_VIEW || x->shape.rank < rank || x->view->strides[1] != 1) return false;
    const Node *base = x->inputs[0];
    bool is_strided_feed = base->prim == PRIM_INPUT && base->shape.rank == 1;
    if (!is_strided_feed && !(base->channels_last && base->shape.rank == rank)) return false;
    for (int axis = 2; axis < rank; axis++)
        if (x->view->strides[axis]) return true;
    return false;
}

Node *graph_broadcast(Graph *graph, Node *x, const Shape *shape) {
    if (!x || shape_equal(&x->shape, shape)) return x;
    if (graph_count(graph, shape) < 0) return NULL;
    View dense = view_dense(&x->shape), view = {0};
    int added = shape->rank - x->shape.rank;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (added < 0 || (x->shape.dims[axis] != 1 && x->shape.dims[axis] != shape->dims[axis + added]))
            return graph_fail(graph, FUSEL_INVALID, "cannot broadcast %s to %s", shape_text(&x->shape).text,
                              shape_text(shape).text);
        view.strides[axis + added] = dense.strides[axis];
    }
    return graph_view(graph, x, shape, &view);
}

Slice slice_whole(const Shape *shape) {
    Slice slice = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        slice.axes[axis] = (struct SliceAxis){.step = 1, .count = shape->dims[axis], .position = NO_POSITION};
    return slice;
}

/* A start that moves is bind's to check. */
static bool axis_fits(const struct SliceAxis *part, int64_t extent) {
    int64_t span;
    if (part->count <= 0) return part->count == 0;
    if (__builtin_mul_overflow(part->step, part->count - 1, &span) || span >= extent || span <= -extent)
        return false;
    return part->position >= 0 || (part->start >= 0 && part->start < extent && part->start + span >= 0 &&
                                   part->start + span < extent);
}

static bool check_slice(Graph *graph, const Node *x, const Slice *slice, Shape *shape) {
    if (slice->rank != x->shape.rank)
        return graph_fail(graph, FUSEL_INVALID, "a slice of rank %d does not fit the shape %s", slice->rank,
                          shape_text(&x->shape).text);
    *shape = (Shape){.rank = slice->rank};
    for (int axis = 0; axis < slice->rank; axis++) {
        const struct SliceAxis *part = &slice->axes[axis];
        if (!axis_fits(part, x->shape.dims[axis]))
            return graph_fail(graph, FUSEL_INVALID,
                              "a slice of %" PRId64 " elements from %" PRId64 " does not fit axis %d of %s",
                              part->count, part->start, axis, shape_text(&x->shape).text);
        shape->dims[axis] = part->count;
    }
    return true;
}

Node *graph_slice(Graph *graph, Node *x, const Slice *slice) {
    Shape shape;
    if (!x || !check_slice(graph, x, slice, &shape)) return NULL;
    if (shape_count(&shape) == 0) return graph_constant(graph, x->dtype, &shape, NULL);
    HeldView held;
    view_of_slice(slice, &x->shape, &held);
    return make_view(graph, x, &shape, &held.view);
}

/* Updates */

static Node *plain_update(Graph *graph, Node *base, const View *view, Node *value) {
    if (!base) return NULL;
    if (!graph->keeps_updates && value->count == base->count && view_is_dense(view, &value->shape))
        return graph_reshape(graph, value, &base->shape);
    Node draft = {.prim = PRIM_UPDATE_SLICE, .dtype = base->dtype, .input_count = 2, .shape = base->shape};
    draft.inputs = (Node *[]){base, value};
    draft.view = view;
    return graph_finish(graph, &draft);
}

static bool only_reshapes(const Node *x) {
    return x->prim == PRIM_VIEW && x->count == x->inputs[0]->count && view_is_dense(x->view, &x->shape);
}

const Node *without_reshapes(const Node *node) {
    while (only_reshapes(node)) node = node->inputs[0];
    return node;
}

const Node *without_views_or_casts(const Node *node) {
    while (node->prim == PRIM_VIEW || node->prim == PRIM_CAST) node = node->inputs[0];
    return node;
}

/* A reshape keeps the numbers of the elements, which is all that a view goes by. */
static Node *under_reshape(Node *x) {
    return only_reshapes(x) ? x->inputs[0] : x;
}

/* update(X, v, update(view(X, v), w, y)) = update(X, v∘w, y), and likewise for a chain of updates, so that
 * writing back a changed part of a tensor costs only what changed. */
static Node *make_update(Graph *graph, Node *base, const View *view, Node *value) {
    if (value->prim != PRIM_VIEW && value->prim != PRIM_UPDATE_SLICE && value != base)
        return plain_update(graph, base, view, value);
    Node *old = make_view(graph, base, &value->shape, view), *chain[MOST_UPDATES_LIFTED];
    HeldView lifted;
    int length = 0;
    for (Node *root = value;; root = root->inputs[0]) {
        Node *reshaped = graph_reshape(graph, root, &value->shape);
        if (!old || !reshaped) return NULL;
        if (nodes_alike(reshaped, old)) break;
        root = under_reshape(root);
        if (root->prim != PRIM_UPDATE_SLICE || length == MOST_UPDATES_LIFTED ||
            !view_compose(root->view, &root->inputs[1]->shape, view, &value->shape, &lifted))
            return plain_update(graph, base, view, value);
        chain[length++] = root;
    }
    while (length--) {
        Node *part = chain[length]->inputs[1];
        view_compose(chain[length]->view, &part->shape, view, &value->shape, &lifted);
        base = plain_update(graph, base, &lifted.view, part);
    }
    return base;
}

Node *graph_update_view(Graph *graph, Node *base, const View *view, Node *value) {
    if (!base || !value || !graph_check_same_dtype(graph, "an update", base, value)) return NULL;
    if (value->count == 0) return base;
    View admitted = *view;
    return admit_view(graph, base, &value->shape, &admitted) ? make_update(graph, base, &admitted, value)
                                                             : NULL;
}

Node *graph_update_slice(Graph *graph, Node *base, const Slice *slice, Node *value) {
    Shape shape;
    if (!base || !value || !check_slice(graph, base, slice, &shape)) return NULL;
    if (!shape_equal(&shape, &value->shape))
        return graph_fail(graph, FUSEL_INVALID, "a value of shape %s cannot replace a slice of shape %s",
                          shape_text(&value->shape).text, shape_text(&shape).text);
    HeldView held;
    held.view = (View){0};
    if (value->count) view_of_slice(slice, &base->shape, &held);
    return graph_update_view(graph, base, &held.view, value);
}
