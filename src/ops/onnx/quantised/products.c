/* Products of codes. Their sums are exact, and the scales are applied to those. */
#include "ops/onnx/quantised/quantised.h"

/* A list as one value for each index on an axis of a tensor of this rank; one element as a scalar. */
static Node *along(Graph *graph, Node *values, int axis, int rank) {
    if (!values || values->count == 1) return onnx_scalar(graph, values);
    return values->shape.rank == 1 ? op_along(graph, values, 0, rank - axis) : values;
}

static Node *centred(Lowering *lowering, Node *codes, Node *zero, int axis) {
    if (!codes || !onnx_require_same_dtype(lowering, codes, zero) ||
        !REQUIRE(lowering, dtype_size(codes->dtype) == 1 && codes->dtype != FUSEL_BOOL,
                 "an operand is %s, but must be of 8 bits", dtype_name(codes->dtype)))
        return NULL;
    zero = along(lowering->graph, zero, axis, codes->shape.rank);
    return context_ok(lowering->cx) && onnx_require_fits(lowering, zero, &codes->shape)
               ? op_centre(lowering->graph, codes, zero)
               : NULL;
}

static Node *matmul_codes(Lowering *lowering, Node *a, Node *a_zero, Node *b, Node *b_zero) {
    Graph *graph = lowering->graph;
    if (!a || !b) return NULL;
    a = centred(lowering, a, a_zero, a->shape.rank - 2);
    b = centred(lowering, b, b_zero, b->shape.rank - 1);
    if (a && b && a->dtype != b->dtype) {
        a = graph_cast(graph, a, FUSEL_FLOAT32);
        b = graph_cast(graph, b, FUSEL_FLOAT32);
    }
    return op_matmul(graph, a, b);
}

static Node *wide(Graph *graph, Node *x) {
    return graph_cast(graph, x, FUSEL_FLOAT32);
}

/* For each row of `a` and column of `b`. */
static Node *joint_scale(Graph *graph, Node *a_scale, Node *b_scale) {
    return op_mul(graph, wide(graph, along(graph, a_scale, 0, 2)), wide(graph, along(graph, b_scale, 1, 2)));
}

static Node *scaled(Lowering *lowering, Node *sums, Node *scale) {
    if (!sums || !scale || !onnx_require_fits(lowering, scale, &sums->shape)) return NULL;
    return op_mul(lowering->graph, wide(lowering->graph, sums), scale);
}

static Node *requantised(Lowering *lowering, Node *sums, Node *scale, Quantisation to) {
    Graph *graph = lowering->graph;
    if (!REQUIRE(lowering, to.zero && to.zero->count == 1 && to.scale->count == 1,
                 "its result needs one scale and one zero point"))
        return NULL;
    Node *y = scaled(lowering, sums, op_div(graph, scale, wide(graph, onnx_scalar(graph, to.scale))));
    return op_encode(graph, y, onnx_scalar(graph, to.zero), to.zero->dtype, true);
}

Node *onnx_scaled_matmul(Lowering *lowering, Node *a, Quantisation a_by, Node *b, Quantisation b_by) {
    return scaled(lowering, matmul_codes(lowering, a, a_by.zero, b, b_by.zero),
                  joint_scale(lowering->graph, a_by.scale, b_by.scale));
}

Node *onnx_matmul_integer(Lowering *lowering) {
    return matmul_codes(lowering, lowering->inputs[0], optional_input(lowering, 2), lowering->inputs[1],
                        optional_input(lowering, 3));
}

Node *onnx_linear_matmul(Lowering *lowering) {
    Node **in = lowering->inputs;
    return requantised(lowering, matmul_codes(lowering, in[0], in[2], in[3], in[5]),
                       joint_scale(lowering->graph, in[1], in[4]), onnx_quantisation(lowering, 6));
}

static Node *with_bias(Lowering *lowering, Node *y, Node *bias) {
    if (!y || !bias) return y;
    return onnx_require_fits(lowering, bias, &y->shape)
               ? op_add(lowering->graph, y, op_widen(lowering->graph, bias))
               : NULL;
}

static Node *transposed_if(Lowering *lowering, int input, const char *attribute) {
    if (!onnx_require_rank(lowering, input, 2, 2)) return NULL;
    Node *x = lowering->inputs[input];
    return attribute_int(lowering, attribute, 0) ? op_swap_axes(lowering->graph, x, 0, 1) : x;
}

/* Without a scale for the result, that is float32. */
Node *microsoft_linear_gemm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node **in = lowering->inputs;
    Node *a = transposed_if(lowering, 0, "transA"), *b = transposed_if(lowering, 3, "transB");
    Node *sums = with_bias(lowering, matmul_codes(lowering, a, in[2], b, in[5]), optional_input(lowering, 6));
    Node *scale = op_with_scalar(graph, PRIM_MUL, joint_scale(graph, in[1], in[4]),
                                 attribute_float(lowering, "alpha", 1));
    Quantisation to = onnx_quantisation(lowering, 7);
    return to.scale ? requantised(lowering, sums, scale, to) : scaled(lowering, sums, scale);
}

Node *microsoft_matmul_to_float(Lowering *lowering) {
    Node **in = lowering->inputs;
    Node *y = onnx_scaled_matmul(lowering, in[0], (Quantisation){in[2], optional_input(lowering, 4)}, in[1],
                                 (Quantisation){in[3], optional_input(lowering, 5)});
    return op_cast_like(lowering->graph, with_bias(lowering, y, optional_input(lowering, 6)), in[2]);
}

Node *microsoft_dynamic_matmul(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Quantisation by = {0};
    Node *a = op_quantise_by_range(graph, wide(graph, lowering->inputs[0]), &by);
    Node *y = onnx_scaled_matmul(lowering, a, by, lowering->inputs[1], onnx_quantisation(lowering, 2));
    return op_cast_like(graph, with_bias(lowering, y, optional_input(lowering, 4)), lowering->inputs[0]);
}

/* The zero of `x` is subtracted first, so the padding stands for it. */
static Node *convolve_codes(Lowering *lowering, Node *x, Node *x_zero, Node *filter, Node *filter_zero) {
    Convolution convolution;
    if (!x || !onnx_read_convolution(lowering, x, filter, &convolution) ||
        !REQUIRE(lowering, !x_zero || x_zero->count == 1, "its input has more than one zero point"))
        return NULL;
    return graph_convolve(lowering->graph, centred(lowering, x, x_zero, 0),
                          centred(lowering, filter, filter_zero, 0), &convolution);
}

Node *onnx_conv_integer(Lowering *lowering) {
    return convolve_codes(lowering, lowering->inputs[0], optional_input(lowering, 2), lowering->inputs[1],
                          optional_input(lowering, 3));
}

Node *onnx_linear_conv(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node **in = lowering->inputs;
    if (!onnx_require_rank(lowering, 0, 3, MAX_RANK) ||
        !REQUIRE(lowering, in[1]->count == 1, "its input has more than one scale"))
        return NULL;
    int rank = in[0]->shape.rank, channels = attribute_int(lowering, "channels_last", 0) ? rank - 1 : 1;
    Node *sums = convolve_codes(lowering, op_move_axis(graph, in[0], channels, 1), in[2], in[3], in[5]);
    sums = with_bias(lowering, sums, along(graph, optional_input(lowering, 8), 1, rank));
    Node *scale = op_mul(graph, onnx_scalar(graph, in[1]), along(graph, in[4], 1, rank));
    Node *y = requantised(lowering, sums, wide(graph, scale), onnx_quantisation(lowering, 6));
    return op_move_axis(graph, y, 1, channels);
}
