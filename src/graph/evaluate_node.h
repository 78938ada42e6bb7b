/* The definition of each primitive on whole tensors, for the evaluator and for folding. */
#ifndef FUSEL_GRAPH_EVALUATE_NODE_H
#define FUSEL_GRAPH_EVALUATE_NODE_H

#include "graph/graph.h"

/* The node whose dense data stands for input `index`. Views are read in place, so for a view it is the
 * view's base, unless the reader is itself a view. */
static inline const Node *node_source(const Node *node, int index) {
    const Node *input = node->inputs[index];
    return input->prim == PRIM_VIEW && node->prim != PRIM_VIEW ? input->inputs[0] : input;
}

/* Writes the dense result of any node but an input or a constant. `sources` has the data of each input's
 * node_source. False if an element faults. */
bool evaluate_node(const Node *node, const void *const *sources, const int64_t *positions, void *result);

#endif
