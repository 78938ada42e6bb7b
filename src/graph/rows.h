/* A batch of sequences is so many rows to a graph that treats each row alone, as a transformer does between
 * its attentions. Such a graph is the same for all batches and lengths that have one product. */
#ifndef FUSEL_GRAPH_ROWS_H
#define FUSEL_GRAPH_ROWS_H

#include "graph/live.h"

/* The extents of the first two axes, or 0 for none. */
typedef struct Rows {
    int64_t batch, length;
} Rows;

static inline bool shape_has_rows(const Shape *shape, Rows rows) {
    return shape->rank >= 2 && shape->dims[0] == rows.batch && shape->dims[1] == rows.length;
}

/* With one axis of this extent in place of the first `axes`. */
Shape shape_with_rows(const Shape *shape, int axes, int64_t extent);
/* The reverse, for two. */
Shape shape_with_rows_apart(const Shape *shape, Rows rows);

/* A copy in `cx` in which those two axes are one, of this extent, in the inputs that have them and in all
 * that follows from those. `roots` gets the copy's. It has no bind. NULL with no error if the graph mixes
 * rows, tells them apart, or has a root that lacks them. */
Graph *graph_join_rows(Context *cx, RootedGraph graph, Rows rows, int64_t extent, const Node **roots);

#endif
