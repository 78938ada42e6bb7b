/* Assignments and optimiser steps. Each yields new versions; the memory planner makes them in place. */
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

/* Widens an optimiser's inputs. Those in `scalars` are hyperparameters; the others are like the variable. */
static bool widen_inputs(Lowering *lowering, unsigned scalars, Node **wide) {
    const Node *variable = lowering->inputs[0];
    for (int i = 0; i < lowering->input_count; i++) {
        Node *x = lowering->inputs[i];
        if (scalars >> i & 1 ? !tf_expect_rank(lowering, x, 0, "a hyperparameter")
                             : !tf_expect_like(lowering, x, variable, "a gradient or a moment"))
            return false;
        wide[i] = op_widen(lowering->graph, x);
    }
    return context_ok(lowering->cx);
}

static Node *update(Lowering *lowering, int input, Node *wide) {
    return lowering->updates[input] = op_cast_like(lowering->graph, wide, lowering->inputs[input]);
}

Node *tf_gradient_descent(Lowering *lowering) {
    enum { VARIABLE, RATE, GRADIENT, COUNT };
    Graph *graph = lowering->graph;
    Node *in[COUNT] = {0};
    if (!widen_inputs(lowering, 1U << RATE, in)) return NULL;
    return update(lowering, VARIABLE, op_sub(graph, in[VARIABLE], op_mul(graph, in[GRADIENT], in[RATE])));
}

Node *tf_momentum(Lowering *lowering) {
    enum { VARIABLE, VELOCITY, RATE, GRADIENT, MOMENTUM, COUNT };
    Graph *graph = lowering->graph;
    Node *in[COUNT] = {0};
    if (!widen_inputs(lowering, 1U << RATE | 1U << MOMENTUM, in)) return NULL;
    Node *step = op_add(graph, op_mul(graph, in[VELOCITY], in[MOMENTUM]), in[GRADIENT]);
    update(lowering, VELOCITY, step);
    if (attribute_int(lowering, "use_nesterov", false))
        step = op_add(graph, op_mul(graph, step, in[MOMENTUM]), in[GRADIENT]);
    return update(lowering, VARIABLE, op_sub(graph, in[VARIABLE], op_mul(graph, step, in[RATE])));
}

static Node *complement(Graph *graph, Node *x) {
    return op_scalar_with(graph, PRIM_SUB, 1, x);
}

static Node *decay_towards(Graph *graph, Node *average, Node *sample, Node *beta) {
    return op_add(graph, average, op_mul(graph, op_sub(graph, sample, average), complement(graph, beta)));
}

Node *tf_adam(Lowering *lowering) {
    enum { VARIABLE, MEAN, SQUARE, BETA1_POWER, BETA2_POWER, RATE, BETA1, BETA2, EPSILON, GRADIENT, COUNT };
    Graph *graph = lowering->graph;
    Node *in[COUNT] = {0};
    if (!widen_inputs(lowering, (1U << GRADIENT) - (1U << BETA1_POWER), in)) return NULL;
    Node *mean = decay_towards(graph, in[MEAN], in[GRADIENT], in[BETA1]);
    Node *square = decay_towards(graph, in[SQUARE], op_mul(graph, in[GRADIENT], in[GRADIENT]), in[BETA2]);
    update(lowering, MEAN, mean);
    update(lowering, SQUARE, square);
    if (attribute_int(lowering, "use_nesterov", false))
        mean = op_add(graph, op_mul(graph, in[GRADIENT], complement(graph, in[BETA1])),
                      op_mul(graph, in[BETA1], mean));
    Node *rate = op_mul(graph, in[RATE], graph_unary(graph, PRIM_SQRT, complement(graph, in[BETA2_POWER])));
    rate = op_div(graph, rate, complement(graph, in[BETA1_POWER]));
    Node *deviation = op_add(graph, graph_unary(graph, PRIM_SQRT, square), in[EPSILON]);
    return update(lowering, VARIABLE,
                  op_sub(graph, in[VARIABLE], op_div(graph, op_mul(graph, mean, rate), deviation)));
}
