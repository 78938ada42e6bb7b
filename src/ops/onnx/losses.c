/* Classification losses. The scores are [batch, classes, rest...] and the labels [batch, rest...]. */
#include "ops/onnx/onnx.h"

enum { MEAN_LOSS, SUM_LOSS, EACH_LOSS };

static bool check_operands(Lowering *lowering) {
    const Node *labels = lowering->inputs[1], *weights = optional_input(lowering, 2);
    const Shape *scores = &lowering->inputs[0]->shape;
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK)) return false;
    Shape samples = {.rank = scores->rank - 1};
    for (int axis = 0; axis < samples.rank; axis++) samples.dims[axis] = scores->dims[axis + (axis > 0)];
    return REQUIRE(lowering, shape_equal(&labels->shape, &samples) && dtype_is(labels->dtype, KIND_INTEGER),
                   "its labels must be integers of shape %s", shape_text(&samples).text) &&
           REQUIRE(lowering, !weights || (weights->shape.rank == 1 && weights->count == scores->dims[1]),
                   "its weights must have a value for each class");
}

/* Where the label is not the one to ignore. */
static Node *counted_labels(Lowering *lowering, Node *labels) {
    Graph *graph = lowering->graph;
    if (!model_attribute(lowering->node, "ignore_index")) return graph_int(graph, FUSEL_BOOL, true);
    Node *ignored = graph_int(graph, FUSEL_INT64, attribute_int(lowering, "ignore_index", 0));
    return graph_binary(graph, PRIM_NOT_EQUAL, labels, ignored);
}

static Node *or_zero(Graph *graph, Node *condition, Node *x) {
    return x ? graph_select(graph, condition, x, op_constant_like(graph, x, 0)) : NULL;
}

/* The log-probabilities, and the result, are wide. */
static Node *likelihood_loss(Lowering *lowering, Node *log_probabilities) {
    Graph *graph = lowering->graph;
    Node *labels = graph_cast(graph, lowering->inputs[1], FUSEL_INT64), *class_weights = lowering->inputs[2];
    Node *counted = counted_labels(lowering, labels);
    labels = or_zero(graph, counted, labels);
    Node *picked = op_gather_elements(graph, log_probabilities, op_expand(graph, labels, AXIS(1)), 1, false);
    picked = op_squeeze(graph, picked, AXIS(1));
    if (!picked) return NULL;

    Node *weights = class_weights ? op_gather(graph, op_widen(graph, class_weights), labels, 0, 0, false)
                                  : op_fill_like(graph, picked, 1);
    Node *losses = or_zero(graph, counted, op_mul(graph, graph_unary(graph, PRIM_NEG, picked), weights));
    int reduction = ONNX_CHOICE(lowering, "reduction", "mean", "sum", "none");
    if (reduction == EACH_LOSS) return losses;
    AxisSet all = ALL_AXES(picked->shape.rank);
    Node *sum = graph_reduce(graph, PRIM_ADD, losses, all, false);
    if (reduction == SUM_LOSS) return sum;
    return op_div(graph, sum, graph_reduce(graph, PRIM_ADD, or_zero(graph, counted, weights), all, false));
}

Node *onnx_likelihood_loss(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!check_operands(lowering)) return NULL;
    return op_cast_like(lowering->graph, likelihood_loss(lowering, op_widen(lowering->graph, x)), x);
}

Node *onnx_cross_entropy_loss(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *scores = lowering->inputs[0];
    if (!check_operands(lowering)) return NULL;
    Node *log_probabilities = op_log_softmax(graph, op_widen(graph, scores), AXIS(1));
    lowering->outputs[1] = op_cast_like(graph, log_probabilities, scores);
    return op_cast_like(graph, likelihood_loss(lowering, log_probabilities), scores);
}
