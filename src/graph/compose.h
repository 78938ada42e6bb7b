/* Arithmetic on views, apart from any graph. */
#ifndef FUSEL_GRAPH_COMPOSE_H
#define FUSEL_GRAPH_COMPOSE_H

#include "graph/graph.h"

/* A view with room for its terms. One that would need more stays a view of a view. */
enum { MAX_POSITION_TERMS = 2 * MAX_RANK };
typedef struct HeldView {
    View view;
    PositionTerm terms[MAX_POSITION_TERMS];
} HeldView;

/* All of a tensor of this shape. Like every view in a graph, it has stride 0 on axes of extent 1. */
View view_dense(const Shape *shape);
/* Whether it reads consecutive elements in order, from a fixed place. */
bool view_is_dense(const View *view, const Shape *shape);
/* Whether it stays within `count` elements for every position. The shape is not empty. */
bool view_is_inside(const View *view, const Shape *shape, int64_t count);
/* The slice, which is inside `shape` and not empty, as a view. */
void view_of_slice(const Slice *slice, const Shape *shape, HeldView *result);

/* `outer` counts the elements of `inner`; the result reads inner's base directly. False if no view can. */
bool view_compose(const View *outer, const Shape *outer_shape, const View *inner, const Shape *inner_shape,
                  HeldView *result);
/* For a view of the concat that stays within one part: that part, and the same elements of it. Else NULL. */
Node *view_into_part(const View *view, const Shape *shape, const Node *concat, HeldView *result);

#endif
