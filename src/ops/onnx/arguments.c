/* Reading and refusing the arguments of ONNX operators. */
#include <inttypes.h>
#include <string.h>

#include "ops/onnx/onnx.h"

bool onnx_require_attribute(Lowering *lowering, const char *name) {
    return REQUIRE(lowering, model_attribute(lowering->node, name), "needs the attribute '%s'", name);
}

bool onnx_require_default(Lowering *lowering, const char *name, int64_t only) {
    int64_t value = attribute_int(lowering, name, only);
    return value == only || graph_fail(lowering->graph, FUSEL_UNSUPPORTED,
                                       "attribute '%s' is %" PRId64 ", which is not supported", name, value);
}

bool onnx_require_same_dtype(Lowering *lowering, const Node *a, const Node *b) {
    return REQUIRE(lowering, !b || a->dtype == b->dtype, "its inputs are %s and %s, which must agree",
                   dtype_name(a->dtype), dtype_name(b->dtype));
}

bool onnx_require_rank(Lowering *lowering, int input, int lowest, int highest) {
    const Node *x = optional_input(lowering, input);
    if (!x) return lower_fail(lowering, "needs input %d", input);
    int rank = x->shape.rank, nearest = CLAMP(rank, lowest, highest);
    const char *bound = rank < lowest ? "at least " : "at most ";
    return REQUIRE(lowering, rank == nearest, "input %d is %s, but must have %s%d axes", input,
                   shape_text(&x->shape).text, lowest == highest ? "" : bound, nearest);
}

bool onnx_require_fits(Lowering *lowering, const Node *operand, const Shape *shape) {
    if (!operand) return context_ok(lowering->cx);
    int lacking = shape->rank - operand->shape.rank;
    bool fits = lacking >= 0;
    for (int axis = 0; fits && axis < operand->shape.rank; axis++)
        fits = operand->shape.dims[axis] == 1 || operand->shape.dims[axis] == shape->dims[lacking + axis];
    return REQUIRE(lowering, fits, "%s does not broadcast to %s", shape_text(&operand->shape).text,
                   shape_text(shape).text);
}

bool onnx_axis(Lowering *lowering, int64_t fallback, int rank, int *axis) {
    return resolve_axis(lowering, attribute_int(lowering, "axis", fallback), rank, axis);
}

bool onnx_list(Lowering *lowering, const char *attribute, int input, Ints *list) {
    if (optional_input(lowering, input)) return read_ints(lowering, lowering->inputs[input], list);
    *list = attribute_ints(lowering, attribute);
    return context_ok(lowering->cx);
}

int onnx_choice(Lowering *lowering, const char *name, const char *const *choices) {
    const char *value = attribute_string(lowering, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0) return i;
    lower_fail(lowering, "'%.100s' is not a valid %s", value, name);
    return -1;
}

Node *onnx_scalar(Graph *graph, Node *x) {
    return graph_reshape(graph, x, &(Shape){0});
}

Node *onnx_real(Graph *graph, Node *x) {
    return x && dtype_is(x->dtype, KIND_INTEGER) ? graph_cast(graph, x, FUSEL_FLOAT64) : op_widen(graph, x);
}

Node *onnx_stashed(Lowering *lowering, Node *x) {
    bool needs_float64 = attribute_dtype(lowering, "stash_type", FUSEL_FLOAT32) == FUSEL_FLOAT64;
    return needs_float64 && x && dtype_is(x->dtype, KIND_FLOAT)
               ? graph_cast(lowering->graph, x, FUSEL_FLOAT64)
               : x;
}

bool onnx_require_shape(Lowering *lowering, int input, const Shape *shape) {
    const Node *x = optional_input(lowering, input);
    if (!x) return lower_fail(lowering, "needs input %d", input);
    return REQUIRE(lowering, shape_equal(&x->shape, shape), "input %d is %s, but must be %s", input,
                   shape_text(&x->shape).text, shape_text(shape).text);
}

Node *onnx_float_list(Lowering *lowering, const char *name) {
    const Attribute *list = attribute_of_kind(lowering, name, ATTRIBUTE_FLOATS);
    if (!list || list->count == 0) return NULL;
    return graph_weight(lowering->graph, &(Tensor){FUSEL_FLOAT64, {1, {list->count}}, list->floats});
}

bool onnx_read_floats(Lowering *lowering, Node *list, int count, const char *what, double *values) {
    if (!REQUIRE(lowering, list->count == count, "'%s' is %s, but needs %d entries", what,
                 shape_text(&list->shape).text, count))
        return false;
    const void *data = count ? bind_read(lowering->graph, list) : values;
    for (int i = 0; data && i < count; i++)
        values[i] = scalar_to_double(list->dtype, scalar_load(list->dtype, data, i));
    return data != NULL;
}
