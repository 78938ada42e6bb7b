/* Arithmetic, comparisons, activations and casts. */
#include <float.h>
#include <math.h>

#include "ops/onnx/onnx.h"
#include "ops/quantisation.h"

/* Before opset 7, the attribute "axis" could line the second operand up with any axis of the first. */
static Node *second_operand(Lowering *lowering) {
    Node *b = lowering->inputs[1];
    int rank = lowering->inputs[0]->shape.rank, axis;
    if (lowering->node->version >= 7) return b;
    bool broadcasts = attribute_int(lowering, "broadcast", 0);
    if (!attribute_of_kind(lowering, "axis", ATTRIBUTE_INTS) || !broadcasts || b->count == 1) return b;
    if (!onnx_axis(lowering, 0, rank, &axis) ||
        !REQUIRE(lowering, axis + b->shape.rank <= rank, "its second input does not fit at axis %d", axis))
        return NULL;
    return op_expand(lowering->graph, b, axes_between(b->shape.rank, rank - axis));
}

Node *onnx_binary(Lowering *lowering) {
    Prim prim = variant_of(lowering);
    return graph_binary(lowering->graph, prim, lowering->inputs[0], second_operand(lowering));
}

/* The variant is the comparison that gives the same with the operands swapped. */
Node *onnx_greater(Lowering *lowering) {
    Prim prim = variant_of(lowering);
    return graph_binary(lowering->graph, prim, second_operand(lowering), lowering->inputs[0]);
}

/* The primitives would take integers bit by bit. */
Node *onnx_logical(Lowering *lowering) {
    DType dtype = lowering->inputs[0]->dtype;
    if (!REQUIRE(lowering, dtype == FUSEL_BOOL, "takes bool, not %s", dtype_name(dtype))) return NULL;
    return lowering->input_count == 1 ? lower_unary(lowering) : onnx_binary(lowering);
}

/* A type in which both operands keep their values. A constant exponent seldom needs a wider one. */
static DType power_dtype(const Node *base, const Node *exponent) {
    if (base->dtype == exponent->dtype) return base->dtype;
    if (dtype_is(base->dtype, KIND_INTEGER))
        return dtype_is(exponent->dtype, KIND_INTEGER) ? FUSEL_INT64 : FUSEL_FLOAT64;
    bool fits_float32 = dtype_size(exponent->dtype) <= 2 || exponent->dtype == FUSEL_FLOAT32;
    Scalar constant;
    if (graph_splat(exponent, &constant)) {
        double value = scalar_to_double(exponent->dtype, constant);
        fits_float32 = fabs(value) <= FLT_MAX && (float)value == value;
    }
    return fits_float32 ? dtype_info[base->dtype].computed_as : FUSEL_FLOAT64;
}

Node *onnx_pow(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *base = lowering->inputs[0], *exponent = second_operand(lowering);
    if (!exponent) return NULL;
    DType dtype = power_dtype(base, exponent);
    Node *power =
        graph_binary(graph, PRIM_POW, graph_cast(graph, base, dtype), graph_cast(graph, exponent, dtype));
    return op_cast_like(graph, power, base);
}

Node *onnx_mod(Lowering *lowering) {
    Prim prim = attribute_int(lowering, "fmod", 0) ? PRIM_REM : PRIM_MOD;
    return graph_binary(lowering->graph, prim, lowering->inputs[0], lowering->inputs[1]);
}

Node *onnx_bit_shift(Lowering *lowering) {
    if (!onnx_require_attribute(lowering, "direction")) return NULL;
    Prim prim = ONNX_CHOICE(lowering, "direction", "LEFT", "RIGHT") ? PRIM_SHIFT_RIGHT : PRIM_SHIFT_LEFT;
    return graph_binary(lowering->graph, prim, lowering->inputs[0], lowering->inputs[1]);
}

static Node *combine_wide(Lowering *lowering, Prim combine) {
    Graph *graph = lowering->graph;
    Node *result = op_widen(graph, lowering->inputs[0]);
    for (int i = 1; i < lowering->input_count; i++) {
        if (!onnx_require_same_dtype(lowering, lowering->inputs[0], lowering->inputs[i])) return NULL;
        result = graph_binary(graph, combine, result, op_widen(graph, lowering->inputs[i]));
    }
    return result;
}

Node *onnx_variadic(Lowering *lowering) {
    return op_cast_like(lowering->graph, combine_wide(lowering, variant_of(lowering)), lowering->inputs[0]);
}

Node *onnx_mean(Lowering *lowering) {
    Node *mean =
        op_with_scalar(lowering->graph, PRIM_DIV, combine_wide(lowering, PRIM_ADD), lowering->input_count);
    return op_cast_like(lowering->graph, mean, lowering->inputs[0]);
}

Node *onnx_erf(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    return op_cast_like(graph, graph_unary(graph, PRIM_ERF, onnx_real(graph, x)), x);
}

typedef struct FloatAttribute {
    const char *attribute;
    float fallback;
} FloatAttribute;

/* Where op_activate's alpha and beta come from. */
static const FloatAttribute activation_parameters[][2] = {
    [ACTIVATION_LEAKY_RELU] = {{"alpha", 0.01F}},
    [ACTIVATION_THRESHOLDED_RELU] = {{"alpha", 1}},
    [ACTIVATION_ELU] = {{"alpha", 1}},
    [ACTIVATION_SELU] = {{"alpha", (float)SELU_ALPHA}, {"gamma", (float)SELU_SCALE}},
    [ACTIVATION_CELU] = {{"alpha", 1}},
    [ACTIVATION_SWISH] = {{"alpha", 1}},
    [ACTIVATION_HARD_SIGMOID] = {{"alpha", 0.2F}, {"beta", 0.5F}},
    [ACTIVATION_SHRINK] = {{"lambd", 0.5F}, {"bias", 0}},
};

static double activation_parameter(Lowering *lowering, int activation, int which) {
    if (activation >= COUNT_OF(activation_parameters)) return 0;
    const FloatAttribute *parameter = &activation_parameters[activation][which];
    return parameter->attribute ? attribute_float(lowering, parameter->attribute, parameter->fallback) : 0;
}

Node *onnx_activation(Lowering *lowering) {
    int activation = variant_of(lowering);
    return op_activate(lowering->graph, activation, lowering->inputs[0],
                       activation_parameter(lowering, activation, 0),
                       activation_parameter(lowering, activation, 1));
}

static Activation chosen_gelu(Lowering *lowering) {
    return ONNX_CHOICE(lowering, "approximate", "none", "tanh") ? ACTIVATION_GELU_TANH : ACTIVATION_GELU;
}

Node *onnx_gelu(Lowering *lowering) {
    return op_activate(lowering->graph, chosen_gelu(lowering), lowering->inputs[0], 0, 0);
}

/* The second input, times the activation of the first. */
static Node *gate(Lowering *lowering, Activation activation, double alpha) {
    Graph *graph = lowering->graph;
    Node *a = lowering->inputs[0], *b = lowering->inputs[1];
    if (!onnx_require_shape(lowering, 1, &a->shape) || !onnx_require_same_dtype(lowering, a, b)) return NULL;
    return op_cast_like(
        graph,
        op_mul(graph, op_activate(graph, activation, op_widen(graph, a), alpha, 0), op_widen(graph, b)), a);
}

Node *onnx_gelu_gate(Lowering *lowering) {
    return gate(lowering, chosen_gelu(lowering), 0);
}

Node *onnx_swish_gate(Lowering *lowering) {
    return gate(lowering, ACTIVATION_SWISH, attribute_float(lowering, "alpha", 1));
}

Node *onnx_prelu(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *slope = lowering->inputs[1];
    bool per_channel = lowering->node->version < 7 && slope->shape.rank == 1 && x->shape.rank > 2;
    if (per_channel) slope = op_along(graph, slope, 1, x->shape.rank);
    if (!onnx_require_fits(lowering, slope, &x->shape)) return NULL;
    return graph_select(graph, op_with_scalar(graph, PRIM_LESS, x, 0), op_mul(graph, x, slope), x);
}

Node *onnx_is_inf(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    bool negative = attribute_int(lowering, "detect_negative", 1);
    bool positive = attribute_int(lowering, "detect_positive", 1);
    if (negative && positive) return op_activate(graph, ACTIVATION_IS_INF, x, 0, 0);
    if (!negative && !positive) return op_fill(graph, FUSEL_BOOL, &x->shape, false);
    return op_with_scalar(graph, PRIM_EQUAL, x, positive ? INFINITY : -INFINITY);
}

Node *onnx_clip(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    if (lowering->node->version >= 11)
        return op_clip(graph, x, onnx_scalar(graph, optional_input(lowering, 1)),
                       onnx_scalar(graph, optional_input(lowering, 2)));
    return op_clip(graph, x, op_constant_like(graph, x, attribute_float(lowering, "min", -FLT_MAX)),
                   op_constant_like(graph, x, attribute_float(lowering, "max", FLT_MAX)));
}

/* The attributes say how to reach the 8-bit floats, and apply to no other type. */
static Node *cast_to(Lowering *lowering, DType dtype) {
    Node *x = lowering->inputs[0];
    bool saturate = attribute_int(lowering, "saturate", 1);
    int rounding = ONNX_CHOICE(lowering, "round_mode", "up", "down", "nearest");
    if (rounding < 0) return NULL;
    if (dtype == FUSEL_FLOAT8_E8M0FNU) return op_power_of_two(lowering->graph, x, rounding, saturate);
    return op_cast_within(lowering->graph, x, dtype, saturate);
}

Node *onnx_cast(Lowering *lowering) {
    DType dtype = attribute_dtype(lowering, "to", FUSEL_NO_DTYPE);
    return REQUIRE(lowering, dtype, "needs the attribute 'to'") ? cast_to(lowering, dtype) : NULL;
}

Node *onnx_cast_like(Lowering *lowering) {
    return cast_to(lowering, lowering->inputs[1]->dtype);
}
