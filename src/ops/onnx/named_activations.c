/* The activations that recurrent layers and fused operators name in an attribute. */
#include <math.h>
#include <strings.h>

#include "ops/onnx/onnx.h"

enum {
    NAMED_TANH = -1,
    NAMED_SIGMOID = -2,
    NAMED_AFFINE = -3,
    NAMED_SCALED_TANH = -4,
    NAMED_CLIP = -5,
    NAMED_SCALED_SOFTPLUS = -6
};

static const struct NamedActivation {
    const char *name;
    int which; /* an Activation, or one of those above */
    int parameter_count;
    float alpha, beta;
} activations[] = {
    {"Tanh", .which = NAMED_TANH},
    {"Sigmoid", .which = NAMED_SIGMOID},
    {"Relu", .which = ACTIVATION_RELU},
    {"Softsign", .which = ACTIVATION_SOFTSIGN},
    {"Softplus", .which = ACTIVATION_SOFTPLUS},
    {"HardSwish", .which = ACTIVATION_HARD_SWISH},
    {"LeakyRelu", ACTIVATION_LEAKY_RELU, 1, 0.01F, 0},
    {"ThresholdedRelu", ACTIVATION_THRESHOLDED_RELU, 1, 1, 0},
    {"Elu", ACTIVATION_ELU, 1, 1, 0},
    {"Selu", ACTIVATION_SELU, 2, (float)SELU_ALPHA, (float)SELU_SCALE},
    {"HardSigmoid", ACTIVATION_HARD_SIGMOID, 2, 0.2F, 0.5F},
    {"Affine", NAMED_AFFINE, 2, 1, 0},
    {"ScaledTanh", NAMED_SCALED_TANH, 2, 1, 1},
    {"ParametricSoftplus", NAMED_SCALED_SOFTPLUS, 2, 1, 1},
    {"Clip", NAMED_CLIP, 2, -INFINITY, INFINITY},
};

Parameters onnx_parameters(Lowering *lowering, const char *attribute) {
    const Attribute *list = attribute_of_kind(lowering, attribute, ATTRIBUTE_FLOATS);
    return list ? (Parameters){list->floats, list->count} : (Parameters){0};
}

static double take(Parameters *parameters, double fallback) {
    if (parameters->count == 0) return fallback;
    parameters->count--;
    return *parameters->items++;
}

static Node *activate(Graph *graph, int which, Node *x, double alpha, double beta) {
    switch (which) {
    case NAMED_TANH: return graph_unary(graph, PRIM_TANH, x);
    case NAMED_SIGMOID: return graph_unary(graph, PRIM_SIGMOID, x);
    case NAMED_AFFINE:
        return op_with_scalar(graph, PRIM_ADD, op_with_scalar(graph, PRIM_MUL, x, alpha), beta);
    case NAMED_SCALED_TANH:
        return op_with_scalar(graph, PRIM_MUL,
                              graph_unary(graph, PRIM_TANH, op_with_scalar(graph, PRIM_MUL, x, beta)), alpha);
    case NAMED_SCALED_SOFTPLUS:
        return op_with_scalar(
            graph, PRIM_MUL,
            op_activate(graph, ACTIVATION_SOFTPLUS, op_with_scalar(graph, PRIM_MUL, x, beta), 0, 0), alpha);
    case NAMED_CLIP:
        return op_clip(graph, x, op_constant_like(graph, x, alpha), op_constant_like(graph, x, beta));
    default: return op_activate(graph, (Activation)which, x, alpha, beta);
    }
}

Node *onnx_activate_by_name(Lowering *lowering, const char *name, Node *x, Parameters *alphas,
                            Parameters *betas) {
    for (const struct NamedActivation *row = activations; row < activations + COUNT_OF(activations); row++) {
        if (strcasecmp(name, row->name) != 0) continue;
        double alpha = row->parameter_count > 0 ? take(alphas, row->alpha) : 0;
        double beta = row->parameter_count > 1 ? take(betas, row->beta) : 0;
        return activate(lowering->graph, row->which, x, alpha, beta);
    }
    return graph_fail(lowering->graph, FUSEL_UNSUPPORTED, "the activation '%.100s' is not supported", name);
}
