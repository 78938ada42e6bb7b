/* Reductions, softmax and its kin, and what ranks or accumulates along an axis. */
#include "ops/onnx/onnx.h"

static Node *sum_of_squares(Graph *graph, Node *x, AxisSet axes, bool keep_axes) {
    Node *wide = op_widen(graph, x);
    return graph_reduce(graph, PRIM_ADD, op_mul(graph, wide, wide), axes, keep_axes);
}

/* The result may be wider than x. */
static Node *reduce(Graph *graph, OnnxReduction reduction, Node *x, AxisSet axes, bool keep_axes) {
    bool boolean = x->dtype == FUSEL_BOOL;
    switch (reduction) {
    case REDUCE_SUM: return graph_reduce(graph, PRIM_ADD, x, axes, keep_axes);
    case REDUCE_PRODUCT: return graph_reduce(graph, PRIM_MUL, x, axes, keep_axes);
    case REDUCE_MIN: return graph_reduce(graph, boolean ? PRIM_AND : PRIM_MIN, x, axes, keep_axes);
    case REDUCE_MAX: return graph_reduce(graph, boolean ? PRIM_OR : PRIM_MAX, x, axes, keep_axes);
    case REDUCE_MEAN: return op_mean(graph, x, axes, keep_axes);
    case REDUCE_L1: return op_norm(graph, x, axes, keep_axes, 1);
    case REDUCE_L2: return op_norm(graph, x, axes, keep_axes, 2);
    case REDUCE_SUM_SQUARE: return sum_of_squares(graph, x, axes, keep_axes);
    case REDUCE_LOG_SUM:
        return graph_unary(graph, PRIM_LOG,
                           graph_reduce(graph, PRIM_ADD, onnx_real(graph, x), axes, keep_axes));
    case REDUCE_LOG_SUM_EXP: break;
    }
    return op_log_sum_exp(graph, onnx_real(graph, x), axes, keep_axes);
}

Node *onnx_reduce(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints listed;
    AxisSet axes;
    if (!onnx_list(lowering, "axes", 1, &listed) || !resolve_axes(lowering, listed, x->shape.rank, &axes))
        return NULL;
    if (!attribute_int(lowering, "noop_with_empty_axes", 0) && listed.count == 0)
        axes = ALL_AXES(x->shape.rank);
    bool keep_axes = attribute_int(lowering, "keepdims", 1);
    return op_cast_like(lowering->graph, reduce(lowering->graph, variant_of(lowering), x, axes, keep_axes),
                        x);
}

Node *onnx_global_pool(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK)) return NULL;
    return reduce(lowering->graph, variant_of(lowering), x, axes_between(2, x->shape.rank), true);
}

Node *onnx_arg_extreme(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int axis;
    if (!onnx_axis(lowering, 0, x->shape.rank, &axis)) return NULL;
    return op_arg_extreme(lowering->graph, variant_of(lowering), x, axis,
                          attribute_int(lowering, "keepdims", 1),
                          attribute_int(lowering, "select_last_index", 0));
}

/* Before opset 13 the axis and all that follow it count as one. Empty on failure. */
static AxisSet softmax_axes(Lowering *lowering) {
    bool flattens = lowering->node->version < 13;
    int rank = lowering->inputs[0]->shape.rank, axis;
    if (!onnx_axis(lowering, flattens ? 1 : -1, rank, &axis)) return 0;
    return flattens ? axes_between(axis, rank) : AXIS(axis);
}

Node *onnx_softmax(Lowering *lowering) {
    AxisSet axes = softmax_axes(lowering);
    return axes ? op_softmax(lowering->graph, lowering->inputs[0], axes) : NULL;
}

Node *onnx_log_softmax(Lowering *lowering) {
    AxisSet axes = softmax_axes(lowering);
    return axes ? op_log_softmax(lowering->graph, lowering->inputs[0], axes) : NULL;
}

Node *onnx_hardmax(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    AxisSet axes = softmax_axes(lowering);
    if (!axes) return NULL;
    if (x->count == 0) return x;
    int axis = first_axis(axes);
    Node *winners =
        op_arg_extreme(graph, PRIM_MAX, op_flatten(graph, x, axis, last_axis(axes) + 1), axis, false, false);
    Node *marked = op_one_hot(graph, winners, op_reduced_count(x, axes), axis, false,
                              op_constant_like(graph, x, 1), op_constant_like(graph, x, 0));
    return graph_reshape(graph, marked, &x->shape);
}

/* The result is always sorted, which `sorted = 0` allows. */
Node *onnx_top_k(Lowering *lowering) {
    Node *x = lowering->inputs[0], *given_k = optional_input(lowering, 1);
    int64_t k = given_k ? 0 : attribute_int(lowering, "k", 0);
    ignore_attribute(lowering, "sorted");
    int axis;
    bool has_k = given_k ? read_int(lowering, given_k, &k) : onnx_require_attribute(lowering, "k");
    if (!has_k || !onnx_axis(lowering, -1, x->shape.rank, &axis)) return NULL;
    return op_top_k(lowering->graph, x, axis, k, attribute_int(lowering, "largest", 1),
                    &lowering->outputs[1]);
}

Node *onnx_cumulate(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int axis;
    if (!read_axis(lowering, lowering->inputs[1], x->shape.rank, &axis)) return NULL;
    return op_cumulate(lowering->graph, variant_of(lowering), x, axis,
                       attribute_int(lowering, "exclusive", 0), attribute_int(lowering, "reverse", 0));
}

Node *onnx_log_cum_sum_exp(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int axis;
    return onnx_axis(lowering, 0, x->shape.rank, &axis) ? op_log_cumulative_sum_exp(lowering->graph, x, axis)
                                                        : NULL;
}
