/* Live extents. A graph that was lowered for a capacity also serves a shorter extent, if the graph for that
 * extent is the same with each value cut short on its outermost axis. Every value of the shorter is then the
 * first elements of the longer's. The two graphs are compared, so no operator has to know of this. */
#ifndef FUSEL_GRAPH_LIVE_H
#define FUSEL_GRAPH_LIVE_H

#include "graph/graph.h"

typedef struct LiveExtent {
    int64_t extent, capacity; /* both 0 where there is none */
} LiveExtent;

/* A function of the extent alone, so that no result depends on what ran before. At most a quarter more. */
int64_t live_capacity(int64_t extent);
/* The least extent with this capacity. */
int64_t live_least_extent(int64_t capacity);

/* The outermost axis whose extent is not 1, or -1. */
static inline int live_axis(const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1) return axis;
    return -1;
}

/* Of a node at the live extent. */
Shape live_shape(const Node *node, LiveExtent live);

/* A graph, with the nodes that count besides its outputs. Some may be NULL. */
typedef struct RootedGraph {
    const Graph *graph;
    const Node *const *roots;
    int root_count;
} RootedGraph;

/* By id: whether an output or a root follows from the node. NULL on failure. */
const bool *graph_find_needed(Context *cx, RootedGraph graph);

/* False if what follows from the live inputs plainly cannot be cut short, which saves lowering a graph to
 * compare it with. `is_live` is by slot. False too if `scratch` runs out of memory. */
bool graph_may_be_live(Context *scratch, RootedGraph graph, const bool *is_live, LiveExtent live);

/* Whether `shorter` is `longer` cut short to the live extent. The first comparison of a longer graph sets
 * `is_live` in its nodes; the later ones change nothing. False too if `scratch` runs out of memory. */
bool graph_is_cut_short(Context *scratch, RootedGraph shorter, RootedGraph longer, LiveExtent live,
                        bool is_first);

#endif
