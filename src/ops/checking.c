/* Helpers for an operator's `check`: arithmetic on shapes that are partly unknown. */
#include <string.h>

#include "base/numbers.h"
#include "ops/operator.h"

enum { LONGEST_KNOWN_LIST = 64 };

const PartialType *input_type(const Checking *checking, int input) {
    static const PartialType unknown = {.shape.rank = FUSEL_UNKNOWN};
    const ModelNode *node = checking->node;
    if (input >= node->input_count || !node->inputs[input].node) return &unknown;
    return &node->inputs[input].node->types[node->inputs[input].index];
}

Ints known_ints(Checking *checking, int input) {
    const ModelNode *source = input < checking->node->input_count ? checking->node->inputs[input].node : NULL;
    if (!source || strcmp(source->origin.op, OP_CONSTANT) != 0) return (Ints){0};
    const Attribute *value = model_attribute(source, "value");
    if (!value || value->kind != ATTRIBUTE_TENSOR) return (Ints){0};
    DType dtype = value->tensor->dtype;
    int64_t count = shape_count(&value->tensor->shape);
    if (!dtype_is(dtype, KIND_INTEGER) || count < 0 || count > LONGEST_KNOWN_LIST) return (Ints){0};
    int64_t *items = NEW_ARRAY(checking->cx, int64_t, count);
    if (!items) return (Ints){0};
    for (int64_t i = 0; i < count; i++)
        items[i] = scalar_to_int(dtype, scalar_load(dtype, value->tensor->data, value->splat ? 0 : i));
    return (Ints){items, (int)count, true};
}

bool check_fail(Checking *checking, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_at_list(checking->cx->error, FUSEL_INVALID, &checking->node->origin, format, args);
    va_end(args);
    return false;
}

bool broadcast_partial(Shape *shape, const Shape *other) {
    Shape result = {.rank = MAX(shape->rank, other->rank)};
    if (shape->rank == FUSEL_UNKNOWN || other->rank == FUSEL_UNKNOWN) result.rank = FUSEL_UNKNOWN;
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        bool a_yields = a == 1 || (a == FUSEL_UNKNOWN && b != 1);
        if (!a_yields && a != b && b != 1 && b != FUSEL_UNKNOWN) return false;
        result.dims[result.rank - back] = a_yields ? b : a;
    }
    *shape = result;
    return true;
}

Shape unknown_dims(int64_t rank) {
    Shape shape = {.rank = rank >= 0 && rank <= MAX_RANK ? (int)rank : FUSEL_UNKNOWN};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = FUSEL_UNKNOWN;
    return shape;
}

Shape reduced_partial(const Shape *shape, Ints axes, bool keep_axes) {
    if (!axes.present || shape->rank == FUSEL_UNKNOWN)
        return unknown_dims(keep_axes ? shape->rank : FUSEL_UNKNOWN);
    AxisSet reduced = 0;
    for (int i = 0; i < axes.count; i++) {
        if (axes.items[i] < -shape->rank || axes.items[i] >= shape->rank) return unknown_dims(FUSEL_UNKNOWN);
        reduced |= AXIS(axes.items[i] + (axes.items[i] < 0 ? shape->rank : 0));
    }
    Shape result = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(reduced & AXIS(axis)))
            result.dims[result.rank++] = shape->dims[axis];
        else if (keep_axes)
            result.dims[result.rank++] = 1;
    }
    return result;
}

int known_axis(Ints axis, int rank) {
    if (axis.count != 1 || axis.items[0] < -rank || axis.items[0] >= rank) return -1;
    return (int)axis.items[0] + (axis.items[0] < 0 ? rank : 0);
}

bool infer_concat(Checking *checking, int first, int count, Ints listed_axis) {
    PartialType *type = &checking->node->types[0];
    *type = *input_type(checking, first);
    int axis = known_axis(listed_axis, type->shape.rank);
    if (axis < 0) type->shape = unknown_dims(type->shape.rank);
    for (int i = 1; axis >= 0 && i < count; i++) {
        const Shape *part = &input_type(checking, first + i)->shape;
        int64_t *total = &type->shape.dims[axis];
        int64_t more = part->rank == type->shape.rank ? part->dims[axis] : FUSEL_UNKNOWN;
        *total = *total >= 0 && more >= 0 && more <= MAX_ELEMENTS - *total ? *total + more : FUSEL_UNKNOWN;
    }
    return true;
}

bool infer_gather(Checking *checking, Ints listed_axis, int64_t batch_rank) {
    const Shape *table = &input_type(checking, 0)->shape, *indices = &input_type(checking, 1)->shape;
    int axis = known_axis(listed_axis, table->rank);
    if (axis < 0 || batch_rank < 0 || batch_rank > indices->rank) return check_same_dtype(checking);
    int own = indices->rank - (int)batch_rank;
    Shape *shape = &checking->node->types[0].shape;
    *shape = unknown_dims(table->rank - 1 + own);
    for (int i = 0; i < shape->rank; i++) {
        bool indexed = i >= axis && i < axis + own;
        shape->dims[i] =
            indexed ? indices->dims[batch_rank + i - axis] : table->dims[i < axis ? i : i - own + 1];
    }
    return check_same_dtype(checking);
}

bool infer_transpose(Checking *checking, Ints order) {
    const Shape *from = &input_type(checking, 0)->shape;
    check_same_rank(checking);
    for (int axis = 0; order.count == from->rank && axis < order.count; axis++)
        if (order.items[axis] >= 0 && order.items[axis] < from->rank)
            checking->node->types[0].shape.dims[axis] = from->dims[order.items[axis]];
    return true;
}

bool check_same(Checking *checking) {
    checking->node->types[0] = *input_type(checking, 0);
    return true;
}

bool check_same_rank(Checking *checking) {
    const PartialType *x = input_type(checking, 0);
    checking->node->types[0] = (PartialType){x->dtype, .shape = unknown_dims(x->shape.rank)};
    return true;
}

bool check_same_dtype(Checking *checking) {
    checking->node->types[0].dtype = input_type(checking, 0)->dtype;
    return true;
}

bool check_predicate(Checking *checking) {
    checking->node->types[0] = (PartialType){FUSEL_BOOL, .shape = input_type(checking, 0)->shape};
    return true;
}

static bool broadcast_inputs(Checking *checking, DType dtype) {
    Shape shape = {0};
    for (int i = 0; i < checking->node->input_count; i++) {
        const Shape *next = &input_type(checking, i)->shape;
        if (checking->node->inputs[i].node && !broadcast_partial(&shape, next))
            return check_fail(checking, "shapes %s and %s do not broadcast", shape_text(&shape).text,
                              shape_text(next).text);
    }
    checking->node->types[0] = (PartialType){dtype, .shape = shape};
    return true;
}

bool check_broadcast(Checking *checking) {
    return broadcast_inputs(checking, input_type(checking, 0)->dtype);
}

bool check_comparison(Checking *checking) {
    return broadcast_inputs(checking, FUSEL_BOOL);
}

bool check_select(Checking *checking) {
    return broadcast_inputs(checking, input_type(checking, 1)->dtype);
}

bool check_identity(Checking *checking) {
    for (int i = 0; i < checking->node->output_count; i++)
        checking->node->types[i] = *input_type(checking, i);
    return true;
}
