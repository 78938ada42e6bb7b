/* A softmax that a matmul reads, without the subnormals that would slow the matmul down. */
#ifndef FUSEL_GRAPH_ATTENTION_WEIGHTS_H
#define FUSEL_GRAPH_ATTENTION_WEIGHTS_H

#include "graph/graph.h"

/* `a` itself if it is no float32 softmax along its rows. docs/numerics.md says what may change. */
Node *as_attention_weights(Graph *graph, Node *a);

typedef struct Softmax {
    Node *scores, *peak, *sum; /* its operand, and its two reductions */
} Softmax;

/* Whether the node is such a softmax, in either form. */
bool find_softmax(Graph *graph, const Node *node, Softmax *softmax);

#endif
