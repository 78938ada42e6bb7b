/* The QLinear operators that are no products: a float operator between dequantising and quantising. */
#include "ops/onnx/quantised/quantised.h"

static bool read_whole(Lowering *lowering, int scale, Quantisation *by) {
    *by = onnx_quantisation(lowering, scale);
    if (!REQUIRE(lowering, by->scale && by->scale->count == 1 && (!by->zero || by->zero->count == 1),
                 "input %d must be one scale, and the next at most one zero point", scale))
        return false;
    *by = (Quantisation){onnx_scalar(lowering->graph, by->scale), onnx_scalar(lowering->graph, by->zero)};
    return context_ok(lowering->cx);
}

/* An input that its scale and zero follow. */
static Node *dequantised(Lowering *lowering, int input) {
    Node *codes = optional_input(lowering, input);
    Quantisation by;
    if (!REQUIRE(lowering, codes, "lacks input %d", input) || !read_whole(lowering, input + 1, &by) ||
        !onnx_require_same_dtype(lowering, codes, by.zero))
        return NULL;
    return op_dequantise(lowering->graph, codes, by);
}

static Node *quantised(Lowering *lowering, Node *y, int scale, const Node *like) {
    Quantisation by;
    if (!y || !read_whole(lowering, scale, &by) || !onnx_require_same_dtype(lowering, like, by.zero))
        return NULL;
    return op_quantise(lowering->graph, y, by, like->dtype);
}

/* Before opset 13 the axis and all that follow it count as one. */
static Node *softmax(Lowering *lowering, Node *x) {
    int axis;
    if (!onnx_axis(lowering, -1, x->shape.rank, &axis)) return NULL;
    bool flattens = attribute_int(lowering, "opset", 13) < 13;
    return op_softmax(lowering->graph, x, flattens ? axes_between(axis, x->shape.rank) : AXIS(axis));
}

static Node *pooled(Lowering *lowering, Node *x, bool global) {
    Graph *graph = lowering->graph;
    if (!onnx_require_rank(lowering, 0, 3, MAX_RANK)) return NULL;
    int rank = x->shape.rank, channels = attribute_int(lowering, "channels_last", 0) ? rank - 1 : 1;
    if (!(x = op_move_axis(graph, x, channels, 1))) return NULL;
    Lowering floats = *lowering;
    floats.inputs = &x;
    floats.input_count = 1;
    Node *y = global ? op_mean(graph, x, axes_between(2, rank), true) : onnx_average_pool(&floats);
    return op_move_axis(graph, y, 1, channels);
}

static Node *applied(Lowering *lowering, Node *x) {
    switch ((LinearUnary)variant_of(lowering)) {
    case LINEAR_SIGMOID: return graph_unary(lowering->graph, PRIM_SIGMOID, x);
    case LINEAR_LEAKY_RELU:
        return op_activate(lowering->graph, ACTIVATION_LEAKY_RELU, x,
                           attribute_float(lowering, "alpha", 0.01F), 0);
    case LINEAR_SOFTMAX: return softmax(lowering, x);
    case LINEAR_AVERAGE_POOL: return pooled(lowering, x, false);
    case LINEAR_GLOBAL_POOL: return pooled(lowering, x, true);
    }
    return NULL;
}

Node *microsoft_linear_unary(Lowering *lowering) {
    Node *x = dequantised(lowering, 0);
    return x ? quantised(lowering, applied(lowering, x), 3, lowering->inputs[0]) : NULL;
}

Node *microsoft_linear_binary(Lowering *lowering) {
    Node *a = dequantised(lowering, 0), *b = dequantised(lowering, 3);
    return quantised(lowering, graph_binary(lowering->graph, variant_of(lowering), a, b), 6,
                     lowering->inputs[0]);
}

Node *microsoft_linear_where(Lowering *lowering) {
    Node *a = dequantised(lowering, 1), *b = dequantised(lowering, 4);
    return quantised(lowering, graph_select(lowering->graph, lowering->inputs[0], a, b), 7,
                     lowering->inputs[1]);
}

/* The result's scale and zero come first. */
Node *microsoft_linear_concat(Lowering *lowering) {
    int count = lowering->input_count / 3, axis;
    Node **parts = NEW_ARRAY(lowering->cx, Node *, count);
    if (!parts ||
        !REQUIRE(lowering, lowering->input_count % 3 == 2, "each part needs a scale and a zero point") ||
        !onnx_require_attribute(lowering, "axis") ||
        !onnx_axis(lowering, 0, lowering->inputs[2]->shape.rank, &axis))
        return NULL;
    for (int i = 0; i < count; i++)
        if (!(parts[i] = quantised(lowering, dequantised(lowering, 2 + 3 * i), 0, lowering->inputs[1])))
            return NULL;
    return graph_concat(lowering->graph, parts, count, axis);
}
