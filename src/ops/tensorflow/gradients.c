/* The operators that training adds: gradients of activations, and losses that come with theirs. */
#include "ops/tensorflow/tensorflow.h"

static Node *is_positive(Graph *graph, Node *x) {
    return op_scalar_with(graph, PRIM_LESS, 0, x);
}

/* A product, not a select: a gradient that is not finite stays visible, as in TensorFlow. */
static Node *masked(Graph *graph, Node *gradient, Node *mask) {
    return op_mul(graph, gradient, op_cast_like(graph, mask, gradient));
}

static Node *exponential_unit_gradient(Graph *graph, Node *gradient, Node *y, double alpha, double scale) {
    Node *below = op_mul(graph, gradient, op_with_scalar(graph, PRIM_ADD, y, alpha * scale));
    Node *above = scale == 1 ? gradient : op_with_scalar(graph, PRIM_MUL, gradient, scale);
    return graph_select(graph, op_with_scalar(graph, PRIM_LESS, y, 0), below, above);
}

/* These functions have a pole at 0, where a gradient of 0 must not become a NaN. */
static Node *unless_zero(Graph *graph, Node *gradient, Node *result) {
    return graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, gradient, 0),
                        op_constant_like(graph, gradient, 0), result);
}

/* `at` is the activation's input or its output, whichever TensorFlow keeps for it. */
static Node *chain_rule(Lowering *lowering, Node *gradient, Node *at) {
    Graph *graph = lowering->graph;
    switch ((Gradient)variant_of(lowering)) {
    case GRADIENT_RELU: return masked(graph, gradient, is_positive(graph, at));
    case GRADIENT_RELU6:
        return masked(
            graph, gradient,
            graph_binary(graph, PRIM_AND, is_positive(graph, at), op_with_scalar(graph, PRIM_LESS, at, 6)));
    case GRADIENT_LEAKY_RELU:
        return graph_select(
            graph, is_positive(graph, at), gradient,
            op_with_scalar(graph, PRIM_MUL, gradient, attribute_float(lowering, "alpha", 0.2F)));
    case GRADIENT_ELU: return exponential_unit_gradient(graph, gradient, at, 1, 1);
    case GRADIENT_SELU: return exponential_unit_gradient(graph, gradient, at, SELU_ALPHA, SELU_SCALE);
    case GRADIENT_SOFTPLUS: return op_mul(graph, gradient, graph_unary(graph, PRIM_SIGMOID, at));
    case GRADIENT_SIGMOID:
        return op_mul(graph, op_mul(graph, gradient, at), op_scalar_with(graph, PRIM_SUB, 1, at));
    case GRADIENT_TANH:
        return op_mul(graph, gradient, op_scalar_with(graph, PRIM_SUB, 1, op_mul(graph, at, at)));
    case GRADIENT_SQRT:
        return unless_zero(graph, gradient,
                           op_div(graph, op_with_scalar(graph, PRIM_MUL, gradient, 0.5), at));
    case GRADIENT_RSQRT:
        return unless_zero(graph, gradient,
                           op_mul(graph, op_with_scalar(graph, PRIM_MUL, op_mul(graph, gradient, at), -0.5),
                                  op_mul(graph, at, at)));
    case GRADIENT_RECIPROCAL: break;
    }
    return unless_zero(graph, gradient,
                       op_mul(graph, graph_unary(graph, PRIM_NEG, gradient), op_mul(graph, at, at)));
}

Node *tf_gradient(Lowering *lowering) {
    Graph *graph = lowering->graph;
    bool gradient_second = variant_of(lowering) >= GRADIENT_SIGMOID;
    Node *gradient = lowering->inputs[gradient_second], *at = lowering->inputs[!gradient_second];
    if (!tf_expect_like(lowering, gradient, at, "the gradient")) return NULL;
    return op_cast_like(graph, chain_rule(lowering, op_widen(graph, gradient), op_widen(graph, at)), at);
}

Node *tf_bias_add_grad(Lowering *lowering) {
    Node *gradient = lowering->inputs[0];
    int axis;
    if (!tf_channel_axis(lowering, gradient, &axis)) return NULL;
    return graph_reduce(lowering->graph, PRIM_ADD, gradient, ALL_AXES(gradient->shape.rank) & ~AXIS(axis),
                        false);
}

/* Sets the second output, the loss's gradient, and returns the wide negative log-probabilities. */
static Node *surprisal(Lowering *lowering, Node *logits, Node *wide_labels) {
    Graph *graph = lowering->graph;
    Node *wide = op_widen(graph, logits);
    Node *gradient = op_sub(graph, op_softmax(graph, wide, AXIS(1)), wide_labels);
    lowering->outputs[1] = op_cast_like(graph, gradient, logits);
    return op_scalar_with(graph, PRIM_SUB, 0, op_log_softmax(graph, wide, AXIS(1)));
}

Node *tf_cross_entropy(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Shape shape;
    if (!graph_common_shape(graph, &lowering->inputs[0]->shape, &lowering->inputs[1]->shape, &shape))
        return NULL;
    Node *logits = graph_broadcast(graph, lowering->inputs[0], &shape);
    Node *labels = graph_broadcast(graph, lowering->inputs[1], &shape);
    if (!logits || !labels || !tf_expect_rank(lowering, logits, 2, "the logits") ||
        !tf_expect_like(lowering, labels, logits, "the labels"))
        return NULL;
    labels = op_widen(graph, labels);
    Node *terms = op_mul(graph, labels, surprisal(lowering, logits, labels));
    return op_cast_like(graph, graph_reduce(graph, PRIM_ADD, terms, AXIS(1), false), logits);
}

/* The label's term is picked inside the row's reduction, so that the whole loss is one kernel. */
Node *tf_sparse_cross_entropy(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *logits = lowering->inputs[0], *labels = lowering->inputs[1];
    if (!tf_expect_rank(lowering, logits, 2, "the logits") ||
        !tf_expect_rank(lowering, labels, 1, "the labels"))
        return NULL;
    if (labels->count != logits->shape.dims[0] || !dtype_is(labels->dtype, KIND_INTEGER))
        return graph_fail(graph, FUSEL_INVALID, "needs an integer label for each row of %s, and has %s%s",
                          shape_text(&logits->shape).text, dtype_name(labels->dtype),
                          shape_text(&labels->shape).text);
    Node *checked = graph_check_indices(graph, labels, logits->shape.dims[1], false);
    Node *is_label = graph_binary(graph, PRIM_EQUAL, op_expand(graph, checked, AXIS(1)),
                                  op_indices(graph, FUSEL_INT64, &logits->shape, 1));
    Node *terms =
        surprisal(lowering, logits, graph_cast(graph, is_label, dtype_info[logits->dtype].computed_as));
    terms = graph_select(graph, is_label, terms, op_constant_like(graph, terms, 0));
    return op_cast_like(graph, graph_reduce(graph, PRIM_ADD, terms, AXIS(1), false), logits);
}

bool tf_check_cross_entropy(Checking *checking) {
    DType dtype = input_type(checking, 0)->dtype;
    checking->node->types[0] = (PartialType){dtype, .shape = unknown_dims(1)};
    checking->node->types[1] = (PartialType){dtype, .shape = unknown_dims(2)};
    return true;
}
