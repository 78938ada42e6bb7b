#include "graph/attention_weights.h"

#include <math.h>

#include "graph/draft.h"

/* A mask of -100 would make subnormal weights, and each multiplication by one takes an Intel processor over a
 * hundred cycles. */
static const double LOWEST_SCORE = -87.33; /* the logarithm of the least normal float32 */

/* Enough for a reshape of a select that tests for NaN. */
enum { MOST_NODES_BETWEEN = 3 };

static Node *unviewed(Node *node) {
    return node->prim == PRIM_VIEW ? node->inputs[0] : node;
}

/* Whether the node is x, `prim` the reduction of x's rows. Like nodes are one, so it is enough to ask again.
 */
static bool is_by_rows(Graph *graph, const Node *node, Prim prim, Prim combine) {
    if (node->prim != prim || !node->shape.rank || unviewed(node->inputs[1])->prim != PRIM_REDUCE)
        return false;
    Node *x = node->inputs[0];
    return node ==
           graph_binary(graph, prim, x, graph_reduce(graph, combine, x, AXIS(x->shape.rank - 1), true));
}

static Node *weights_of(Graph *graph, Node *scores) {
    Node *is_low = graph_binary(graph, PRIM_LESS, scores, graph_float(graph, FUSEL_FLOAT32, LOWEST_SCORE));
    Node *terms = graph_unary(
        graph, PRIM_EXP, graph_select(graph, is_low, graph_float(graph, FUSEL_FLOAT32, -INFINITY), scores));
    Node *sum = graph_reduce(graph, PRIM_ADD, terms, AXIS(scores->shape.rank - 1), true);
    return graph_binary(graph, PRIM_DIV, terms, sum);
}

bool find_softmax(Graph *graph, const Node *node, Softmax *softmax) {
    if (node->prim != PRIM_DIV || node->dtype != FUSEL_FLOAT32 || node->inputs[0]->prim != PRIM_EXP ||
        !is_by_rows(graph, node, PRIM_DIV, PRIM_ADD))
        return false;
    Node *shifted = node->inputs[0]->inputs[0];
    if (shifted->prim == PRIM_SELECT && node == weights_of(graph, shifted->inputs[2]))
        shifted = shifted->inputs[2];
    if (!is_by_rows(graph, shifted, PRIM_SUB, PRIM_MAX)) return false;
    *softmax = (Softmax){shifted->inputs[0], unviewed(shifted->inputs[1]), unviewed(node->inputs[1])};
    return true;
}

/* It looks through views, and through the selects that give zeros to a row with no key. */
static Node *rewritten(Graph *graph, Node *node, int depth) {
    graph->origin = node->origin;
    Softmax softmax;
    if (find_softmax(graph, node, &softmax) && node->inputs[0]->inputs[0]->prim == PRIM_SUB)
        return weights_of(graph, node->inputs[0]->inputs[0]);
    bool is_between = node->prim == PRIM_VIEW || node->prim == PRIM_SELECT || node->prim == PRIM_NOT_EQUAL;
    if (!is_between || depth == MOST_NODES_BETWEEN) return node;
    Node *inputs[3] = {0};
    bool is_same = true;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = rewritten(graph, node->inputs[i], depth + 1);
        is_same &= inputs[i] == node->inputs[i];
    }
    if (is_same) return node;
    graph->origin = node->origin;
    if (node->prim == PRIM_VIEW) return graph_view(graph, inputs[0], &node->shape, node->view);
    if (node->prim == PRIM_SELECT) return graph_select(graph, inputs[0], inputs[1], inputs[2]);
    return graph_binary(graph, node->prim, inputs[0], inputs[1]);
}

Node *as_attention_weights(Graph *graph, Node *a) {
    if (!a || !graph_folds(graph)) return a;
    const Origin *origin = graph->origin;
    a = rewritten(graph, a, 0);
    graph->origin = origin;
    return a;
}
