/* Which keys attention may pass over, since a mask hides them. */
#ifndef FUSEL_GRAPH_MASKED_KEYS_H
#define FUSEL_GRAPH_MASKED_KEYS_H

#include "graph/graph.h"

/* If the matmul is softmax(masked scores) times values, and large enough to gain, the same with a reach: see
 * matmul_reach. Otherwise the node itself. */
Node *with_reach(Graph *graph, Node *matmul);

#endif
