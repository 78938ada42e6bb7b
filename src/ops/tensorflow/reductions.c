/* Reductions, scans, softmax and top-k. */
#include <inttypes.h>
#include <math.h>

#include "ops/tensorflow/tensorflow.h"

static bool listed_axes(Lowering *lowering, AxisSet *axes) {
    return read_axes(lowering, lowering->inputs[1], lowering->inputs[0]->shape.rank, axes);
}

static bool keeps_axes(Lowering *lowering) {
    return attribute_int(lowering, "keep_dims", false);
}

Node *tf_reduce(Lowering *lowering) {
    Prim combine = (Prim)variant_of(lowering);
    Node *x = lowering->inputs[0];
    AxisSet axes;
    if (!listed_axes(lowering, &axes)) return NULL;
    if ((combine == PRIM_AND || combine == PRIM_OR) != (x->dtype == FUSEL_BOOL))
        return graph_fail(lowering->graph, FUSEL_INVALID, "does not take %s", dtype_name(x->dtype));
    return graph_reduce(lowering->graph, combine, x, axes, keeps_axes(lowering));
}

Node *tf_mean(Lowering *lowering) {
    AxisSet axes;
    if (!listed_axes(lowering, &axes)) return NULL;
    return op_mean(lowering->graph, lowering->inputs[0], axes, keeps_axes(lowering));
}

Node *tf_euclidean_norm(Lowering *lowering) {
    AxisSet axes;
    if (!listed_axes(lowering, &axes)) return NULL;
    return op_norm(lowering->graph, lowering->inputs[0], axes, keeps_axes(lowering), 2);
}

bool tf_check_reduce(Checking *checking) {
    const PartialType *x = input_type(checking, 0);
    bool keep_axes = attribute_int(checking, "keep_dims", false);
    checking->node->types[0] =
        (PartialType){x->dtype, .shape = reduced_partial(&x->shape, known_ints(checking, 1), keep_axes)};
    return true;
}

Node *tf_arg_extreme(Lowering *lowering) {
    Graph *graph = lowering->graph;
    int axis;
    if (!read_axis(lowering, lowering->inputs[1], lowering->inputs[0]->shape.rank, &axis)) return NULL;
    Node *places = op_arg_extreme(graph, (Prim)variant_of(lowering), lowering->inputs[0], axis, false, false);
    return graph_cast(graph, places, attribute_dtype(lowering, "output_type", FUSEL_INT64));
}

bool tf_check_arg_extreme(Checking *checking) {
    Shape shape = reduced_partial(&input_type(checking, 0)->shape, known_ints(checking, 1), false);
    checking->node->types[0] =
        (PartialType){attribute_dtype(checking, "output_type", FUSEL_INT64), .shape = shape};
    return true;
}

Node *tf_cumulate(Lowering *lowering) {
    int axis;
    if (!read_axis(lowering, lowering->inputs[1], lowering->inputs[0]->shape.rank, &axis)) return NULL;
    return op_cumulate(lowering->graph, (Prim)variant_of(lowering), lowering->inputs[0], axis,
                       attribute_int(lowering, "exclusive", false),
                       attribute_int(lowering, "reverse", false));
}

Node *tf_log_cumulative_sum_exp(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    int axis;
    if (!read_axis(lowering, lowering->inputs[1], x->shape.rank, &axis)) return NULL;
    AxisSet reversed = attribute_int(lowering, "reverse", false) ? AXIS(axis) : 0;
    Node *sums = op_log_cumulative_sum_exp(graph, op_reverse(graph, x, reversed), axis);
    if (attribute_int(lowering, "exclusive", false) && x->count)
        sums = op_pad_axis(graph, sums, axis, 1, -1, PAD_CONSTANT, op_constant_like(graph, x, -INFINITY));
    return op_reverse(graph, sums, reversed);
}

/* Fewer than k classes beat the target. It is false if the target is out of range, or a score is not finite.
 */
Node *tf_in_top_k(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *scores = lowering->inputs[0], *targets = lowering->inputs[1];
    Node *k = lowering->input_count > 2 ? graph_cast(graph, lowering->inputs[2], FUSEL_INT64)
                                        : graph_int(graph, FUSEL_INT64, attribute_int(lowering, "k", 0));
    if (!k || !tf_expect_rank(lowering, scores, 2, "predictions") ||
        !tf_expect_rank(lowering, targets, 1, "targets") || !tf_expect_rank(lowering, k, 0, "k"))
        return NULL;
    if (targets->count != scores->shape.dims[0])
        return graph_fail(graph, FUSEL_INVALID, "it needs a target for each row");
    Node *is_target = graph_binary(graph, PRIM_EQUAL, op_expand(graph, targets, AXIS(1)),
                                   graph_iota(graph, targets->dtype, scores->shape.dims[1]));
    Node *own = graph_reduce(graph, PRIM_ADD,
                             graph_select(graph, is_target, scores, op_constant_like(graph, scores, 0)),
                             AXIS(1), true);
    Node *better = graph_reduce(graph, PRIM_ADD,
                                graph_cast(graph, graph_binary(graph, PRIM_LESS, own, scores), FUSEL_INT64),
                                AXIS(1), false);
    Node *is_valid =
        graph_binary(graph, PRIM_AND, graph_reduce(graph, PRIM_OR, is_target, AXIS(1), false),
                     graph_reduce(graph, PRIM_AND, op_activate(graph, ACTIVATION_IS_FINITE, scores, 0, 0),
                                  AXIS(1), false));
    return graph_binary(graph, PRIM_AND, is_valid, graph_binary(graph, PRIM_LESS, better, k));
}

bool tf_check_in_top_k(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_BOOL, .shape = input_type(checking, 1)->shape};
    return true;
}

Node *tf_l2_loss(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *wide = op_widen(graph, x);
    Node *sum = graph_reduce(graph, PRIM_ADD, op_mul(graph, wide, wide), ALL_AXES(x->shape.rank), false);
    return op_cast_like(graph, op_with_scalar(graph, PRIM_DIV, sum, 2), x);
}

bool tf_check_l2_loss(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = input_type(checking, 0)->dtype};
    return true;
}

static bool find_last_axis(Lowering *lowering, int *axis) {
    return resolve_axis(lowering, -1, lowering->inputs[0]->shape.rank, axis);
}

Node *tf_softmax(Lowering *lowering) {
    int axis;
    return find_last_axis(lowering, &axis) ? op_softmax(lowering->graph, lowering->inputs[0], AXIS(axis))
                                           : NULL;
}

Node *tf_log_softmax(Lowering *lowering) {
    int axis;
    if (!find_last_axis(lowering, &axis)) return NULL;
    return op_log_softmax(lowering->graph, lowering->inputs[0], AXIS(axis));
}

Node *tf_top_k(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *places = NULL;
    int64_t k = lowering->input_count > 1 ? -1 : attribute_int(lowering, "k", -1);
    ignore_attribute(lowering, "sorted"); /* any order will do where it is false */
    int axis;
    if (!find_last_axis(lowering, &axis)) return NULL;
    if (lowering->input_count > 1 && !read_int(lowering, lowering->inputs[1], &k)) return NULL;
    if (k < 0 || k > x->shape.dims[axis])
        return graph_fail(graph, FUSEL_INVALID, "cannot take the top %" PRId64 " of each row of %s", k,
                          shape_text(&x->shape).text);
    Node *values = op_top_k(graph, x, axis, k, true, &places);
    lowering->outputs[1] = graph_cast(graph, places, attribute_dtype(lowering, "index_type", FUSEL_INT32));
    return values;
}

bool tf_check_top_k(Checking *checking) {
    PartialType *types = checking->node->types;
    Ints k = known_ints(checking, 1);
    types[0] = *input_type(checking, 0);
    tf_remove_dim(&types[0].shape, -1);
    tf_insert_dim(&types[0].shape, -1, k.count == 1 && k.items[0] >= 0 ? k.items[0] : FUSEL_UNKNOWN);
    types[1] = (PartialType){attribute_dtype(checking, "index_type", FUSEL_INT32), .shape = types[0].shape};
    return true;
}
