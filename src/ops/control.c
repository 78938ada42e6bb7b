#include "ops/control.h"

#include "base/numbers.h"
#include "import/onnx/onnx.h"
#include "import/tensorflow/bags.h"
#include "import/tensorflow/hoisting.h"
#include "ops/composites.h"
#include "ops/host/value.h"
#include "ops/onnx/ml/ml.h"
#include "ops/onnx/quantised/quantised.h"
#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/tensorflow.h"

bool choose_branch(const ModelNode *node, const Tensor *selector, int *which, Error *error) {
    BranchRule rule = (BranchRule)node->op->variant;
    const Value value = {.tensor.dtype = selector->dtype};
    if (!value_is_tensor(&value))
        return error_at(error, FUSEL_INVALID, &node->origin, "its condition is %s", value_kind_name(&value));
    if (rule == BRANCH_ON_TENSOR && selector->shape.rank > 0) {
        *which = tensor_count(selector) == 0;
        return true;
    }
    if (tensor_count(selector) != 1 ||
        !dtype_is(selector->dtype, rule == BRANCH_ON_TENSOR ? KIND_ANY : KIND_BITS))
        return error_at(error, FUSEL_INVALID, &node->origin,
                        "its condition is %s%s, where one integer or truth value is needed",
                        dtype_name(selector->dtype), shape_text(&selector->shape).text);
    Scalar element = scalar_load(selector->dtype, selector->data, 0);
    int64_t index = scalar_to_int(selector->dtype, element), last = node->subgraph_count - 1;
    if (rule == BRANCH_ON_INDEX)
        *which = (int)(index >= 0 && index < last ? index : last);
    else
        *which = !scalar_cast(element, selector->dtype, FUSEL_BOOL).as_BOOL;
    return true;
}

/* Types */

static PartialType inferred_type(const Subgraph *subgraph, int result) {
    return *input_type(&(Checking){.node = subgraph->owner}, subgraph->first_result + result);
}

PartialType subgraph_result_type(const Subgraph *subgraph, int result) {
    PartialType type = inferred_type(subgraph, result);
    const PartialType *declared = subgraph->declared ? &subgraph->declared[result] : NULL;
    if (declared && !type.dtype) type.dtype = declared->dtype;
    if (declared && declared->shape.rank != FUSEL_UNKNOWN && shape_count(&type.shape) < 0)
        type.shape = declared->shape;
    return type;
}

/* What holds of a value that has one of two types. */
static PartialType either_type(PartialType a, PartialType b) {
    if (a.dtype != b.dtype) a.dtype = FUSEL_NO_DTYPE;
    if (a.shape.rank != b.shape.rank) a.shape.rank = FUSEL_UNKNOWN;
    for (int axis = 0; axis < a.shape.rank; axis++)
        if (a.shape.dims[axis] != b.shape.dims[axis]) a.shape.dims[axis] = FUSEL_UNKNOWN;
    a.is_sequence |= b.is_sequence;
    a.is_optional |= b.is_optional;
    return a;
}

/* Only an importer can give a node subgraphs, and it has read the node's attributes. */
static bool require_subgraphs(Checking *checking) {
    return checking->node->subgraphs || check_fail(checking, "has no body");
}

static bool require_inputs(Checking *checking, int first, int count) {
    for (int i = first; i < first + count; i++)
        if (!checking->node->inputs[i].node) return check_fail(checking, "lacks a value that it passes on");
    return true;
}

bool check_branch(Checking *checking) {
    ModelNode *node = checking->node;
    if (!require_subgraphs(checking) || !require_inputs(checking, 0, node->input_count)) return false;
    for (const Subgraph *branch = node->subgraphs; branch < node->subgraphs + node->subgraph_count; branch++)
        for (int i = 0; i < branch->result_count; i++)
            node->types[i] = branch == node->subgraphs
                                 ? inferred_type(branch, i)
                                 : either_type(node->types[i], inferred_type(branch, i));
    return true;
}

bool check_loop(Checking *checking) {
    ModelNode *node = checking->node;
    const Subgraph *body = node->subgraphs;
    if (!require_subgraphs(checking) ||
        !require_inputs(checking, LOOP_STATE, body->first_result - LOOP_STATE) ||
        !require_inputs(checking, body->first_result + RESULT_STATE, body->result_count - RESULT_STATE))
        return false;
    for (int i = 0; i < body->result_count - RESULT_STATE; i++) {
        PartialType result = inferred_type(body, RESULT_STATE + i);
        if (i < body->carried_count) {
            node->types[i] = either_type(*input_type(checking, LOOP_STATE + i), result);
            continue;
        }
        bool maps = node->op->variant == LOOP_OVER_SEQUENCES;
        bool has_rank = !maps && result.shape.rank != FUSEL_UNKNOWN;
        node->types[i] =
            (PartialType){result.dtype, unknown_dims(has_rank ? result.shape.rank + 1 : FUSEL_UNKNOWN),
                          .is_sequence = maps};
    }
    return true;
}

/* A state may change its shape from round to round, and an optional one may come to hold something. */
static bool check_parameter(Checking *checking) {
    ModelNode *node = checking->node;
    const PartialType *first = input_type(checking, 0);
    int at = node->parameter - 1;
    if (at < LOOP_STATE) {
        node->types[0] = (PartialType){.dtype = at == LOOP_ROUND ? FUSEL_INT64 : FUSEL_BOOL};
        return true;
    }
    node->types[0].dtype = first->dtype;
    if (at >= LOOP_STATE + node->within->carried_count) return true;
    node->types[0].is_sequence = first->is_sequence;
    node->types[0].is_optional = first->is_optional;
    return true;
}

const Operator parameter_operator = {"parameter", 0, 1, .check = check_parameter, .flags = OP_PARAMETER};

/* The axis that a loop goes along comes first, and runs in the loop's direction. The variant undoes that. */
static Node *lower_loop_order(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    AxisSet reversed = attribute_int(lowering, "backward", false) ? AXIS(0) : 0;
    int axis;
    if (!resolve_axis(lowering, attribute_int(lowering, "axis", 0), x->shape.rank, &axis)) return NULL;
    return variant_of(lowering) ? op_move_axis(graph, op_reverse(graph, x, reversed), 0, axis)
                                : op_reverse(graph, op_move_axis(graph, x, axis, 0), reversed);
}

static const Operator rows[] = {
    {OP_INTO_LOOP_ORDER, 1, 1, lower_loop_order, check_same_rank, .variant = false},
    {OP_FROM_LOOP_ORDER, 1, 1, lower_loop_order, check_same_rank, .variant = true},
    {OP_ATTENTION_SCORES, 2, 2, onnx_flex_scores, .flags = OP_BULK},
    {OP_COUPLE_PAIRS, 1, 1, .check = ml_check_regressor, .run = ml_couple_pairs},
    {OP_UNPACK, 1, 1, onnx_unpack_initialiser, .check = tf_check_declared},
    {OP_EMBEDDING_BAGS, 5, 5, .check = tf_gives_like_rows, .run = tf_embedding_bags},
    {OP_COUNT_IDS, 3, 3, .check = tf_gives_counts, .run = tf_count_ids},
    {OP_PRODUCT_OF_STEPS, 2, 2, tf_product_of_steps, check_same_rank, .flags = OP_BULK},
    LOOP_ROW(OP_LOOP, LOOP_OVER_ROWS),
    BRANCH_ROW(OP_BRANCH, BRANCH_ON_ELEMENT),
};

const OperatorTable inner_operators = {.rows = rows, .count = COUNT_OF(rows)};
