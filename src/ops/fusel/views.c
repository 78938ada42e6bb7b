/* The builder's operators that deal in shapes, axes and slices. */
#include "ops/fusel/views.h"

#include "ops/composites.h"

bool axes_or_all(Lowering *lowering, AxisSet *axes) {
    int rank = lowering->inputs[0]->shape.rank;
    Ints listed = attribute_ints(lowering, "axes");
    *axes = ALL_AXES(rank);
    return !listed.present || resolve_axes(lowering, listed, rank, axes);
}

bool axis_or_first(Lowering *lowering, int *axis) {
    return resolve_axis(lowering, attribute_int(lowering, "axis", 0), lowering->inputs[0]->shape.rank, axis);
}

/* Shapes */

static bool append_dims(Lowering *lowering, Ints dims, Shape *shape) {
    if (!require_rank_fits(lowering, dims.count) || !require_rank_fits(lowering, shape->rank + dims.count))
        return false;
    for (int i = 0; i < dims.count; i++) shape->dims[shape->rank++] = dims.items[i];
    return true;
}

/* The attribute "shape", followed by the integers in the inputs from `first` on. */
static bool given_shape(Lowering *lowering, int first, Shape *shape) {
    shape->rank = 0;
    if (!append_dims(lowering, attribute_ints(lowering, "shape"), shape)) return false;
    for (int i = first; i < lowering->input_count; i++) {
        Ints dims;
        if (!read_ints(lowering, lowering->inputs[i], &dims) || !append_dims(lowering, dims, shape))
            return false;
    }
    return true;
}

bool given_whole_shape(Lowering *lowering, int first, Shape *shape) {
    if (!given_shape(lowering, first, shape)) return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0)
            return graph_fail(lowering->graph, FUSEL_INVALID, "axis %d of the shape is negative", axis);
    return true;
}

Node *builder_shape(Lowering *lowering) {
    const Shape *shape = &lowering->inputs[0]->shape;
    if (!model_attribute(lowering->node, "axis"))
        return graph_ints(lowering->graph, FUSEL_INT64, shape->dims, shape->rank);
    int axis;
    return axis_or_first(lowering, &axis) ? graph_int(lowering->graph, FUSEL_INT64, shape->dims[axis]) : NULL;
}

Node *builder_iota(Lowering *lowering) {
    Shape shape;
    int axis;
    if (!given_whole_shape(lowering, 0, &shape) ||
        !resolve_axis(lowering, attribute_int(lowering, "axis", 0), shape.rank, &axis))
        return NULL;
    return op_indices(lowering->graph, attribute_dtype(lowering, "dtype", FUSEL_INT64), &shape, axis);
}

Node *builder_reshape(Lowering *lowering) {
    Shape shape;
    if (!given_shape(lowering, 1, &shape)) return NULL;
    return op_reshape(lowering->graph, lowering->inputs[0], shape.dims, shape.rank);
}

Node *builder_broadcast(Lowering *lowering) {
    Shape shape;
    if (!given_whole_shape(lowering, 1, &shape)) return NULL;
    return graph_broadcast(lowering->graph, lowering->inputs[0], &shape);
}

Node *builder_transpose(Lowering *lowering) {
    Ints order = attribute_ints(lowering, "axes");
    return op_permute(lowering->graph, lowering->inputs[0], order.items, order.count);
}

Node *builder_reverse(Lowering *lowering) {
    AxisSet axes;
    return axes_or_all(lowering, &axes) ? op_reverse(lowering->graph, lowering->inputs[0], axes) : NULL;
}

Node *builder_concat(Lowering *lowering) {
    int axis;
    if (!axis_or_first(lowering, &axis)) return NULL;
    return graph_concat(lowering->graph, lowering->inputs, lowering->input_count, axis);
}

/* Slices */

/* The input as a list if it is given, else the attribute; NULL for neither. */
static Node *list_operand(Lowering *lowering, Node *input, const char *attribute) {
    if (input && input->shape.rank == 0) return graph_reshape(lowering->graph, input, &(Shape){1, {1}});
    return input ? input : attribute_list(lowering, attribute);
}

typedef struct ChosenPart {
    Slice slice;
    Shape shape;      /* as the model sees it */
    Shape full_shape; /* with dropped axes as 1 */
} ChosenPart;

/* The part of input 0 that the inputs from `first` on, or the attributes, select. */
static bool choose_part(Lowering *lowering, int first, ChosenPart *part) {
    Node *begin = list_operand(lowering, optional_input(lowering, first), "begin");
    Node *end = list_operand(lowering, optional_input(lowering, first + 1), "end");
    SliceOperands operands = {
        .begin = begin ? begin : end,
        .end = end ? end : begin,
        .strides = attribute_list(lowering, "steps"),
        .axes = attribute_list(lowering, "axes"),
    };
    if (!context_ok(lowering->cx)) return false;
    if (!operands.begin) return graph_fail(lowering->graph, FUSEL_INVALID, "needs 'begin' or 'end'");
    int64_t length = operands.begin->count;
    uint32_t every_entry = length <= MAX_RANK ? ALL_AXES(length) : 0;
    if (!begin) operands.masks.begin = every_entry;
    if (attribute_int(lowering, "drop_axes", 0))
        operands.masks.shrink_axis = every_entry;
    else if (!end)
        operands.masks.end = every_entry;

    ResolvedSlice resolved;
    if (!bind_slice(lowering->graph, &operands, &lowering->inputs[0]->shape, &resolved)) return false;
    *part = (ChosenPart){resolved.dense, {.rank = resolved.rank}, {.rank = resolved.dense.rank}};
    for (int axis = 0; axis < resolved.rank; axis++) part->shape.dims[axis] = resolved.dims[axis];
    for (int axis = 0; axis < resolved.dense.rank; axis++)
        part->full_shape.dims[axis] = resolved.dense.axes[axis].count;
    return true;
}

Node *builder_slice(Lowering *lowering) {
    ChosenPart part;
    if (!choose_part(lowering, 1, &part)) return NULL;
    Graph *graph = lowering->graph;
    return graph_reshape(graph, graph_slice(graph, lowering->inputs[0], &part.slice), &part.shape);
}

Node *builder_update_slice(Lowering *lowering) {
    ChosenPart part;
    if (!choose_part(lowering, 2, &part)) return NULL;
    Graph *graph = lowering->graph;
    Node *value =
        graph_reshape(graph, graph_broadcast(graph, lowering->inputs[1], &part.shape), &part.full_shape);
    return graph_update_slice(graph, lowering->inputs[0], &part.slice, value);
}
