/* What is known of results before a run, where the shared checks do not say it. */
#include "ops/onnx/onnx.h"

static bool set_type(Checking *checking, DType dtype, Shape shape) {
    checking->node->types[0] = (PartialType){dtype, .shape = shape};
    return true;
}

static bool set_shape(Checking *checking, Shape shape) {
    return set_type(checking, input_type(checking, 0)->dtype, shape);
}

static Ints known_list(Checking *checking, const char *attribute, int input) {
    return input < checking->node->input_count ? known_ints(checking, input)
                                               : attribute_ints(checking, attribute);
}

/* Only the second operand broadcasts under the attribute of the early opsets. */
static bool broadcasts_one_way(Checking *checking) {
    return checking->node->version < 7 && attribute_int(checking, "broadcast", 0);
}

bool onnx_check_binary(Checking *checking) {
    return broadcasts_one_way(checking) ? check_same_dtype(checking) : check_broadcast(checking);
}

bool onnx_check_comparison(Checking *checking) {
    return broadcasts_one_way(checking) ? set_type(checking, FUSEL_BOOL, unknown_dims(FUSEL_UNKNOWN))
                                        : check_comparison(checking);
}

bool onnx_check_cast(Checking *checking) {
    return set_type(checking, attribute_dtype(checking, "to", FUSEL_NO_DTYPE),
                    input_type(checking, 0)->shape);
}

bool onnx_check_cast_like(Checking *checking) {
    return set_type(checking, input_type(checking, 1)->dtype, input_type(checking, 0)->shape);
}

bool onnx_check_shape(Checking *checking) {
    bool whole = checking->node->attribute_count == 0;
    return set_type(checking, FUSEL_INT64,
                    (Shape){1, {whole ? input_type(checking, 0)->shape.rank : FUSEL_UNKNOWN}});
}

bool onnx_check_reshape(Checking *checking) {
    const Shape *list = &input_type(checking, 1)->shape;
    Ints wanted = known_list(checking, "shape", 1);
    Shape shape = unknown_dims(list->rank == 1 ? list->dims[0] : FUSEL_UNKNOWN);
    for (int axis = 0; axis < MIN(shape.rank, wanted.count); axis++)
        if (wanted.items[axis] > 0) shape.dims[axis] = wanted.items[axis];
    return set_shape(checking, shape);
}

bool onnx_check_unsqueeze(Checking *checking) {
    const Shape *from = &input_type(checking, 0)->shape;
    Ints axes = known_list(checking, "axes", 1);
    Shape shape =
        unknown_dims(from->rank >= 0 && axes.present ? (int64_t)from->rank + axes.count : FUSEL_UNKNOWN);
    AxisSet added = 0;
    for (int i = 0; i < axes.count; i++)
        if (axes.items[i] >= -shape.rank && axes.items[i] < shape.rank)
            added |= AXIS((axes.items[i] + shape.rank) % shape.rank);
    for (int axis = 0, next = 0; __builtin_popcount(added) == axes.count && axis < shape.rank; axis++)
        shape.dims[axis] = added & AXIS(axis) ? 1 : from->dims[next++];
    return set_shape(checking, shape);
}

bool onnx_check_transpose(Checking *checking) {
    return infer_transpose(checking, attribute_ints(checking, "perm"));
}

bool onnx_check_concat(Checking *checking) {
    int64_t axis = attribute_int(checking, "axis", 1);
    return infer_concat(checking, 0, checking->node->input_count, (Ints){&axis, 1, true});
}

bool onnx_check_gather(Checking *checking) {
    int64_t axis = attribute_int(checking, "axis", 0);
    return infer_gather(checking, (Ints){&axis, 1, true}, 0);
}

bool onnx_check_reduce(Checking *checking) {
    const Shape *from = &input_type(checking, 0)->shape;
    Ints axes = known_list(checking, "axes", 1);
    bool keep_axes = attribute_int(checking, "keepdims", 1);
    if (axes.count > 0) return set_shape(checking, reduced_partial(from, axes, keep_axes));
    return keep_axes ? check_same_rank(checking) : check_same_dtype(checking);
}

bool onnx_check_arg_extreme(Checking *checking) {
    int64_t axis = attribute_int(checking, "axis", 0);
    bool keep_axis = attribute_int(checking, "keepdims", 1);
    return set_type(checking, FUSEL_INT64,
                    reduced_partial(&input_type(checking, 0)->shape, (Ints){&axis, 1, true}, keep_axis));
}

bool onnx_check_matmul(Checking *checking) {
    Shape a = input_type(checking, 0)->shape, b = input_type(checking, 1)->shape;
    if (a.rank < 2 || b.rank < 2) return check_same_dtype(checking);
    a.dims[a.rank - 1] = b.dims[b.rank - 2] = 1;
    return broadcast_partial(&a, &b) ? set_shape(checking, a) : check_same_dtype(checking);
}
