/* The quantised operators: ONNX's own, and those of com.microsoft that ONNX Runtime's quantiser writes. */
#ifndef FUSEL_OPS_ONNX_QUANTISED_H
#define FUSEL_OPS_ONNX_QUANTISED_H

#include "ops/onnx/onnx.h"
#include "ops/quantisation.h"

/* conversions.c */
Lower onnx_quantise, onnx_dequantise, onnx_quantise_by_range, onnx_unpack_initialiser;
Check onnx_check_quantise, onnx_check_dequantise, onnx_check_quantise_by_range;

/* products.c */
Lower onnx_matmul_integer, onnx_conv_integer, onnx_linear_matmul, onnx_linear_conv, microsoft_linear_gemm,
    microsoft_matmul_to_float, microsoft_dynamic_matmul;
/* The float32 product of two matrices of codes. A list of scales or zeros has one for each row of `a`, or
 * for each column of `b`. */
Node *onnx_scaled_matmul(Lowering *lowering, Node *a, Quantisation a_by, Node *b, Quantisation b_by);

/* blocks.c */
Lower microsoft_matmul_blocks, microsoft_gather_blocks;

/* linear.c */
typedef enum LinearUnary {
    LINEAR_SIGMOID,
    LINEAR_LEAKY_RELU,
    LINEAR_SOFTMAX,
    LINEAR_AVERAGE_POOL,
    LINEAR_GLOBAL_POOL,
} LinearUnary;
Lower microsoft_linear_unary, microsoft_linear_binary, microsoft_linear_concat, microsoft_linear_where;

/* An input that is a scale, and the optional zero after it. */
static inline Quantisation onnx_quantisation(Lowering *lowering, int scale) {
    return (Quantisation){optional_input(lowering, scale), optional_input(lowering, scale + 1)};
}

#endif
