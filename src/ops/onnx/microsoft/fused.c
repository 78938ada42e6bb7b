/* A product or a bias together with what follows it. They come apart here, and fusion joins them again. */
#include "ops/onnx/microsoft/microsoft.h"

Node *microsoft_biased_activation(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *bias = optional_input(lowering, 1), *wide = op_widen(graph, x);
    if (!onnx_require_fits(lowering, bias, &x->shape) || !onnx_require_same_dtype(lowering, x, bias))
        return NULL;
    if (bias) wide = op_add(graph, wide, op_widen(graph, bias));
    return op_cast_like(graph, op_activate(graph, variant_of(lowering), wide, 0, 0), x);
}

Node *microsoft_quick_gelu(Lowering *lowering) {
    return op_activate(lowering->graph, ACTIVATION_SWISH, lowering->inputs[0],
                       attribute_float(lowering, "alpha", 1.702F), 0);
}

/* A transposed batch has the matrices' rows as its first axis. */
static Node *factor(Lowering *lowering, int input, const char *transposed, const char *batch_transposed) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[input];
    int rank = x->shape.rank;
    if (attribute_int(lowering, batch_transposed, 0) && onnx_require_rank(lowering, input, 3, MAX_RANK))
        x = op_move_axis(graph, x, 0, rank - 2);
    return attribute_int(lowering, transposed, 0) && rank > 1 ? op_swap_axes(graph, x, rank - 2, rank - 1)
                                                              : x;
}

Node *microsoft_fused_matmul(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *a = factor(lowering, 0, "transA", "transBatchA"), *b = factor(lowering, 1, "transB", "transBatchB");
    double alpha = attribute_float(lowering, "alpha", 1);
    if (!a || !b || !onnx_require_same_dtype(lowering, a, b)) return NULL;
    if (alpha == 1) return op_matmul(graph, a, b);
    return op_cast_like(
        graph,
        op_with_scalar(graph, PRIM_MUL, op_matmul(graph, op_widen(graph, a), op_widen(graph, b)), alpha), a);
}

static Node *activated(Lowering *lowering, Node *y, Parameters *alphas, Parameters *betas) {
    const char *name = attribute_string(lowering, "activation", "");
    return name[0] ? onnx_activate_by_name(lowering, name, y, alphas, betas) : y;
}

Node *microsoft_fused_gemm(Lowering *lowering) {
    Parameters alpha = onnx_parameters(lowering, "activation_alpha"),
               beta = onnx_parameters(lowering, "activation_beta");
    if (beta.count == 0) beta = onnx_parameters(lowering, "activation_gamma");
    return activated(lowering, onnx_gemm(lowering), &alpha, &beta);
}

/* The fourth input is added before the activation. */
Node *microsoft_fused_conv(Lowering *lowering) {
    Node *y = onnx_conv(lowering), *residual = optional_input(lowering, 3);
    Parameters parameters = onnx_parameters(lowering, "activation_params");
    if (!y || !onnx_require_fits(lowering, residual, &y->shape)) return NULL;
    return activated(lowering, residual ? op_add(lowering->graph, y, residual) : y, &parameters, &parameters);
}
