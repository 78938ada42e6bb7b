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

bool shapes_compatible(const Shape *a, const Shape *b) {
    if (a->rank == FUSEL_UNKNOWN || b->rank == FUSEL_UNKNOWN) return true;
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis] && a->dims[axis] != FUSEL_UNKNOWN &&
            b->dims[axis] != FUSEL_UNKNOWN)
            return false;
    return true;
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

bool check_same(Checking *checking) {
    checking->node->types[0] = *input_type(checking, 0);
    return true;
}

bool check_same_rank(Checking *checking) {
    const PartialType *x = input_type(checking, 0);
    checking->node->types[0] = (PartialType){x->dtype, unknown_dims(x->shape.rank)};
    return true;
}

bool check_same_dtype(Checking *checking) {
    checking->node->types[0].dtype = input_type(checking, 0)->dtype;
    return true;
}

bool check_predicate(Checking *checking) {
    checking->node->types[0] = (PartialType){FUSEL_BOOL, input_type(checking, 0)->shape};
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
    checking->node->types[0] = (PartialType){dtype, shape};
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
