/* Matrix products. */
#include "ops/onnx/onnx.h"

static Node *gemm_operand(Lowering *lowering, int input, const char *transposed) {
    Node *x = lowering->inputs[input];
    int rank = x->shape.rank;
    return attribute_int(lowering, transposed, 0) && rank > 1
               ? op_swap_axes(lowering->graph, x, rank - 2, rank - 1)
               : x;
}

static Node *scaled(Graph *graph, Node *x, double factor) {
    return factor == 1 ? x : op_with_scalar(graph, PRIM_MUL, x, factor);
}

static bool is_whole(double value) {
    return value >= INT32_MIN && value <= INT32_MAX && value == (int32_t)value;
}

Node *onnx_gemm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *a = lowering->inputs[0];
    double alpha = attribute_float(lowering, "alpha", 1), beta = attribute_float(lowering, "beta", 1);
    Node *c = optional_input(lowering, 2);
    if (beta == 0) c = NULL;
    if (lowering->node->version < 7) ignore_attribute(lowering, "broadcast"); /* it only gives leave */
    if ((lowering->node->version < 29 && !onnx_require_rank(lowering, 0, 2, 2)) ||
        !onnx_require_rank(lowering, 1, 2, 2) || !onnx_require_same_dtype(lowering, a, lowering->inputs[1]) ||
        !onnx_require_same_dtype(lowering, a, c))
        return NULL;
    Node *left = gemm_operand(lowering, 0, "transA"), *right = gemm_operand(lowering, 1, "transB");
    if (!c && alpha == 1) return op_matmul(graph, left, right);

    Node *y = op_matmul(graph, op_widen(graph, left), op_widen(graph, right));
    if (!is_whole(alpha) || !is_whole(beta)) y = onnx_real(graph, y);
    if (!y || !onnx_require_fits(lowering, c, &y->shape)) return NULL;
    if (!c) return op_cast_like(graph, scaled(graph, y, alpha), a);
    return op_cast_like(
        graph, op_add(graph, scaled(graph, y, alpha), scaled(graph, op_cast_like(graph, c, y), beta)), a);
}

/* Each row times the matrices of the groups that it chose: [rows, choices, columns]. */
static Node *chosen_products(Graph *graph, Node *x, Node *weights, Node *choices) {
    enum { PRODUCT_GAIN = 16 }; /* how much quicker a matrix product is than plain arithmetic */
    if (!x || !weights) return NULL;
    if (weights->shape.dims[0] <= PRODUCT_GAIN * choices->shape.dims[1] && x->shape.dims[0] >= PRODUCT_GAIN)
        return op_gather(graph, op_swap_axes(graph, graph_matmul(graph, x, weights), 0, 1), choices, 1, 1,
                         false);
    Node *terms = op_mul(graph, op_expand(graph, x, AXIS(1) | AXIS(3)),
                         op_gather(graph, weights, choices, 0, 0, false));
    return graph_reduce(graph, PRIM_ADD, terms, AXIS(2), false);
}

Node *onnx_grouped_matmul(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *choices = lowering->inputs[2], *bias = optional_input(lowering, 3);
    if (!onnx_require_rank(lowering, 0, 2, 2) || !onnx_require_rank(lowering, 1, 3, 3) ||
        !onnx_require_rank(lowering, 2, 2, 2))
        return NULL;
    Node *weights = gemm_operand(lowering, 1, "transB");
    if (!weights || !onnx_require_same_dtype(lowering, x, weights) ||
        !onnx_require_same_dtype(lowering, x, bias) ||
        !onnx_require_shape(lowering, 0, &(Shape){2, {choices->shape.dims[0], weights->shape.dims[1]}}) ||
        (bias &&
         !onnx_require_shape(lowering, 3, &(Shape){2, {weights->shape.dims[0], weights->shape.dims[2]}})))
        return NULL;
    Node *y = chosen_products(graph, op_widen(graph, x), op_widen(graph, weights), choices);
    if (bias) y = op_add(graph, y, op_gather(graph, op_widen(graph, bias), choices, 0, 0, false));
    return op_cast_like(graph, y, x);
}

Node *onnx_einsum(Lowering *lowering) {
    if (!onnx_require_attribute(lowering, "equation")) return NULL;
    return op_einsum(lowering->graph, attribute_string(lowering, "equation", ""), lowering->inputs,
                     lowering->input_count);
}
