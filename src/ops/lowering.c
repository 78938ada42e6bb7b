/* Helpers for an operator's `lower`: the values that shapes depend on, axes, and the commonest rows. */
#include <inttypes.h>

#include "ops/composites.h"
#include "ops/operator.h"

bool lower_fail(Lowering *lowering, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_at_list(lowering->cx->error, FUSEL_INVALID, &lowering->node->origin, format, args);
    va_end(args);
    return false;
}

bool require_rank_fits(Lowering *lowering, int rank) {
    return rank <= MAX_RANK || error_at(lowering->cx->error, FUSEL_UNSUPPORTED, &lowering->node->origin,
                                        "rank %d is above the limit of %d", rank, MAX_RANK);
}

Node *lower_unary(Lowering *lowering) {
    return graph_unary(lowering->graph, (Prim)variant_of(lowering), lowering->inputs[0]);
}

Node *lower_binary(Lowering *lowering) {
    Prim prim = (Prim)variant_of(lowering);
    return graph_binary(lowering->graph, prim, lowering->inputs[0], lowering->inputs[1]);
}

Node *lower_select(Lowering *lowering) {
    return graph_select(lowering->graph, lowering->inputs[0], lowering->inputs[1], lowering->inputs[2]);
}

Node *lower_matmul(Lowering *lowering) {
    return op_matmul(lowering->graph, lowering->inputs[0], lowering->inputs[1]);
}

Node *lower_identity(Lowering *lowering) {
    for (int i = 0; i < lowering->input_count && i < lowering->output_count; i++)
        lowering->outputs[i] = lowering->inputs[i];
    return lowering->inputs[0];
}

bool read_ints(Lowering *lowering, Node *node, Ints *ints) {
    *ints = (Ints){0};
    if (!node) return context_ok(lowering->cx);
    if (!dtype_is(node->dtype, KIND_BITS))
        return lower_fail(lowering, "an operand is %s where integers are needed", dtype_name(node->dtype));
    if (node->count > MAX_READ_ELEMENTS)
        return lower_fail(lowering, "an operand is %s where a short list is needed, of %d at most",
                          shape_text(&node->shape).text, MAX_READ_ELEMENTS);
    int64_t *items = NEW_ARRAY(lowering->cx, int64_t, node->count);
    if (!items) return false;
    const void *data = node->count ? bind_read(lowering->graph, node) : items;
    if (!data) return false;
    for (int64_t i = 0; i < node->count; i++)
        items[i] = scalar_to_int(node->dtype, scalar_load(node->dtype, data, i));
    *ints = (Ints){items, (int)node->count, true};
    return true;
}

static bool has_one_element(Lowering *lowering, const Node *node) {
    if (!node) return lower_fail(lowering, "an operand is missing");
    return node->count == 1 ||
           lower_fail(lowering, "an operand is %s where one number is needed", shape_text(&node->shape).text);
}

bool read_int(Lowering *lowering, Node *node, int64_t *value) {
    Ints ints;
    if (!has_one_element(lowering, node) || !read_ints(lowering, node, &ints)) return false;
    *value = ints.items[0];
    return true;
}

bool read_float(Lowering *lowering, Node *node, double *value) {
    const void *data = has_one_element(lowering, node) ? bind_read(lowering->graph, node) : NULL;
    if (data) *value = scalar_to_double(node->dtype, scalar_load(node->dtype, data, 0));
    return data != NULL;
}

bool read_shape(Lowering *lowering, Node *node, Shape *shape) {
    Ints dims;
    if (!read_ints(lowering, node, &dims)) return false;
    if (!require_rank_fits(lowering, dims.count)) return false;
    *shape = (Shape){.rank = dims.count};
    for (int axis = 0; axis < dims.count; axis++) {
        if (dims.items[axis] < 0)
            return lower_fail(lowering, "dimension %d of the shape is %" PRId64, axis, dims.items[axis]);
        shape->dims[axis] = dims.items[axis];
    }
    return shape_count(shape) >= 0 || lower_fail(lowering, "shape %s is too large", shape_text(shape).text);
}

bool resolve_axis(Lowering *lowering, int64_t axis, int rank, int *resolved) {
    if (axis < -rank || axis >= rank)
        return lower_fail(lowering, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

bool resolve_axes(Lowering *lowering, Ints axes, int rank, AxisSet *resolved) {
    *resolved = 0;
    if (!require_rank_fits(lowering, rank)) return false;
    for (int i = 0, axis = 0; i < axes.count; i++) {
        if (!resolve_axis(lowering, axes.items[i], rank, &axis)) return false;
        if (*resolved & AXIS(axis)) return lower_fail(lowering, "axis %d is named twice", axis);
        *resolved |= AXIS(axis);
    }
    return true;
}

bool read_axis(Lowering *lowering, Node *node, int rank, int *axis) {
    int64_t listed;
    return read_int(lowering, node, &listed) && resolve_axis(lowering, listed, rank, axis);
}

bool read_axes(Lowering *lowering, Node *node, int rank, AxisSet *axes) {
    Ints listed;
    return read_ints(lowering, node, &listed) && resolve_axes(lowering, listed, rank, axes);
}

/* Reads the distance and not the ends, so that a range which only moves keeps its plan. */
bool read_range_length(Lowering *lowering, Node *start, Node *limit, Node *delta, double *length) {
    Graph *graph = lowering->graph;
    int64_t step, distance;
    if (!read_int(lowering, delta, &step)) return false;
    if (step == 0) return lower_fail(lowering, "its delta is 0");
    Node *low = graph_cast(graph, step > 0 ? start : limit, FUSEL_INT64);
    Node *high = graph_cast(graph, step > 0 ? limit : start, FUSEL_INT64);
    if (!read_int(lowering, op_sub(graph, graph_binary(graph, PRIM_MAX, low, high), low), &distance))
        return false;
    uint64_t span = (uint64_t)distance, stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t steps = span / stride + (span % stride != 0);
    *length = (double)steps;
    return true;
}
