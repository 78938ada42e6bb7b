/* Experimental operators that ONNX has withdrawn. Early published models have them, and ONNX Runtime runs
 * them. */
#include "ops/onnx/onnx.h"

Node *onnx_named_activation(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Parameters alpha = onnx_parameters(lowering, "alpha"), beta = onnx_parameters(lowering, "beta");
    return op_cast_like(lowering->graph,
                        onnx_activate_by_name(lowering, lowering->node->op->name,
                                              op_widen(lowering->graph, x), &alpha, &beta),
                        x);
}

Node *onnx_scale(Lowering *lowering) {
    return op_with_scalar(lowering->graph, PRIM_MUL, lowering->inputs[0],
                          attribute_float(lowering, "scale", 1));
}

/* The bias has a value for each channel. */
Node *onnx_image_scaler(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0],
         *bias = op_along(graph, op_cast_like(graph, onnx_float_list(lowering, "bias"), x), 1, 4);
    if (!onnx_require_rank(lowering, 0, 4, 4) || !onnx_require_fits(lowering, bias, &x->shape)) return NULL;
    return bias ? op_add(graph, onnx_scale(lowering), bias) : onnx_scale(lowering);
}

/* The border is (left, top, right, bottom). A "scale" is the height and width, and overrules the last two. */
Node *onnx_crop(Lowering *lowering) {
    Node *y = lowering->inputs[0];
    int64_t border[4], sizes[2];
    if (!onnx_require_rank(lowering, 0, 4, 4) || !onnx_per_axis(lowering, "border", 4, 0, border) ||
        !onnx_per_axis(lowering, "scale", 2, 0, sizes))
        return NULL;
    bool sized = attribute_ints(lowering, "scale").count > 0;
    for (int i = 0; y && i < 2; i++)
        y = op_slice(lowering->graph, y, 2 + i, border[1 - i],
                     sized ? sizes[i] : y->shape.dims[2 + i] - border[1 - i] - border[3 - i]);
    return y;
}
