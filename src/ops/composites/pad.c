/* Padding: a concat of the tensor with its margins, one axis at a time. */
#include "ops/composites/checks.h"

static Node *repeat_along(Graph *graph, Node *element, const Node *x, int axis, int64_t count) {
    Shape shape = x->shape;
    shape.dims[axis] = count;
    return graph_broadcast(graph, element, &shape);
}

/* A margin that is no longer than the tensor can mirror or wrap. */
static Node *margin(Graph *graph, Node *x, int axis, PadMode mode, Node *value, int64_t count, bool at_end) {
    int64_t extent = x->shape.dims[axis], skipped = mode == PAD_REFLECT;
    switch (mode) {
    case PAD_CONSTANT: return repeat_along(graph, value, x, axis, count);
    case PAD_EDGE:
        return repeat_along(graph, op_slice(graph, x, axis, at_end ? extent - 1 : 0, 1), x, axis, count);
    case PAD_WRAP: return op_slice(graph, x, axis, at_end ? 0 : extent - count, count);
    case PAD_REFLECT:
    case PAD_SYMMETRIC: break;
    }
    return op_slice_step(graph, x, axis, at_end ? extent - 1 - skipped : count - 1 + skipped, -1, count);
}

/* For margins that go through the tensor more than once. */
static Node *pad_periodically(Graph *graph, Node *x, int axis, PadMode mode, int64_t before, int64_t after) {
    int64_t extent = x->shape.dims[axis];
    int64_t period = mode == PAD_WRAP ? extent : mode == PAD_SYMMETRIC ? 2 * extent : MAX(2 * extent - 2, 1);
    Node *places = op_with_scalar(graph, PRIM_SUB, graph_iota(graph, FUSEL_INT64, before + extent + after),
                                  (double)before);
    places = op_with_scalar(graph, PRIM_MOD, places, (double)period);
    if (mode != PAD_WRAP) {
        Node *mirrored = op_scalar_with(graph, PRIM_SUB, (double)(period - (mode == PAD_SYMMETRIC)), places);
        places = graph_binary(graph, PRIM_MIN, places, mirrored);
    }
    return op_gather(graph, x, places, axis, 0, false);
}

static Node *pad_axis(Graph *graph, Node *x, int axis, PadMode mode, Node *value, int64_t before,
                      int64_t after) {
    int64_t extent = x->shape.dims[axis];
    if (CLAMP(before, -MAX_ELEMENTS, MAX_ELEMENTS) != before ||
        CLAMP(after, -MAX_ELEMENTS, MAX_ELEMENTS) != after || before + extent + after < 0)
        return graph_fail(graph, FUSEL_INVALID, "cannot pad axis %d of %s by %" PRId64 " and %" PRId64, axis,
                          shape_text(&x->shape).text, before, after);
    int64_t kept = extent + MIN(before, 0) + MIN(after, 0), total = before + extent + after;
    if (kept <= 0 && total > 0 && mode != PAD_CONSTANT)
        return graph_fail(graph, FUSEL_INVALID, "axis %d has no elements to pad with", axis);
    if (kept <= 0) return repeat_along(graph, value, x, axis, total);

    x = op_slice(graph, x, axis, MAX(-before, 0), kept);
    if (!x || total == kept) return x;
    before = MAX(before, 0);
    after = MAX(after, 0);
    if (mode != PAD_CONSTANT && mode != PAD_EDGE && MAX(before, after) > kept - (mode == PAD_REFLECT))
        return pad_periodically(graph, x, axis, mode, before, after);
    Node *parts[] = {margin(graph, x, axis, mode, value, before, false), x,
                     margin(graph, x, axis, mode, value, after, true)};
    return graph_concat(graph, parts, COUNT_OF(parts), axis);
}

Node *op_pad(Graph *graph, Node *x, const int64_t *before, const int64_t *after, PadMode mode, Node *value) {
    if (!x) return NULL;
    value = value ? graph_reshape(graph, op_cast_like(graph, value, x), &(Shape){0})
                  : op_constant_like(graph, x, 0);
    if (!value) return NULL;
    for (int axis = x->shape.rank - 1; x && axis >= 0; axis--)
        if (before[axis] || after[axis]) x = pad_axis(graph, x, axis, mode, value, before[axis], after[axis]);
    return x;
}

Node *op_pad_axis(Graph *graph, Node *x, int axis, int64_t before, int64_t after, PadMode mode, Node *value) {
    int64_t befores[MAX_RANK] = {0}, afters[MAX_RANK] = {0};
    befores[axis] = before;
    afters[axis] = after;
    return op_pad(graph, x, befores, afters, mode, value);
}
