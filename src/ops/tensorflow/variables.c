/* Assignments. Each yields new versions; the memory planner makes them in place. */
#include "ops/tensorflow/tensorflow.h"

Node *tf_is_initialized(Lowering *lowering) {
    return graph_int(lowering->graph, FUSEL_BOOL, lowering->inputs[0] != NULL);
}

bool tf_check_is_initialized(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_BOOL};
    return true;
}

/* The variant is the default of "validate_shape". */
Node *tf_assign(Lowering *lowering) {
    Node *old = lowering->inputs[0], *value = lowering->inputs[1];
    Port target = lowering->node->inputs[0];
    PartialType type =
        old ? (PartialType){old->dtype, .shape = old->shape} : target.node->types[target.index];
    if (!attribute_int(lowering, "validate_shape", variant_of(lowering))) type.shape.rank = FUSEL_UNKNOWN;
    if (type.dtype == FUSEL_NO_DTYPE) type.dtype = value->dtype;
    if (type.dtype != value->dtype || !shapes_compatible(&type.shape, &value->shape))
        return graph_fail(lowering->graph, FUSEL_INVALID, "cannot assign %s%s to a variable of %s%s",
                          dtype_name(value->dtype), shape_text(&value->shape).text, dtype_name(type.dtype),
                          shape_text(&type.shape).text);
    return lowering->updates[0] = value;
}

bool tf_check_assign(Checking *checking) {
    checking->node->types[0] = *input_type(checking, attribute_int(checking, "validate_shape", true) ? 0 : 1);
    return true;
}

Node *tf_assign_combined(Lowering *lowering) {
    if (!tf_expect_like(lowering, lowering->inputs[1], lowering->inputs[0], "the value")) return NULL;
    return lowering->updates[0] = lower_binary(lowering);
}
