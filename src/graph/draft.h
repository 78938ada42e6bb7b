/* What the constructors share. Each describes its node in a draft on the stack, and graph_finish gives the
 * node that stands for it: a constant, one that exists already, or a new one. */
#ifndef FUSEL_GRAPH_DRAFT_H
#define FUSEL_GRAPH_DRAFT_H

#include "graph/graph.h"

/* Larger constants are not folded: that would cost planning time, and memory in every plan. */
enum { FOLD_LIMIT = 256 };

/* The draft needs no id, origin or count, and what it points to is copied. */
Node *graph_finish(Graph *graph, Node *draft);
/* The same for a concat, whose parts may have arithmetic in common. */
Node *graph_finish_concat(Graph *graph, Node *draft);
/* The product of operands that suit each other, as a sum of smaller ones; NULL with no error if none is. */
Node *graph_split_matmul(Graph *graph, Node *a, Node *b);
/* The number of elements, or -1 with the error set if no tensor can have this shape. */
int64_t graph_count(Graph *graph, const Shape *shape);
Node *graph_filled(Graph *graph, DType dtype, const Shape *shape, Scalar value);
/* Both axes are in range. */
Node *graph_move_axis(Graph *graph, Node *x, int from, int to);
/* Whether x shows on its axis 1 the channels of a node of this rank, or of a strided feed, that has them
 * last, and has several places. What is computed from it is then better kept in that order. */
bool turns_channels_first(const Node *x, int rank);
/* A constant whose data already lives as long as the graph. */
Node *graph_constant_at(Graph *graph, DType dtype, const Shape *shape, const void *data, bool lasting);

/* These set the error when they are false. */
bool graph_check_axis(Graph *graph, const Node *x, int axis);
bool graph_check_same_dtype(Graph *graph, const char *what, const Node *a, const Node *b);
bool graph_check_kind(Graph *graph, Prim prim, DType dtype);
/* Whether `*combine` can reduce this dtype. On bools, min and max become `and` and `or`. */
bool graph_check_combine(Graph *graph, Prim *combine, DType dtype);

/* For two nodes of one primitive, and of one rank. */
bool node_parameters_equal(const Node *a, const Node *b);
/* Whether two nodes apply one primitive, with the same parameters, to the same inputs. */
bool nodes_alike(const Node *a, const Node *b);
/* The constant that the node is, or is a view of at a fixed place; else NULL. */
const Node *node_constant_source(const Node *node);
/* For reading now: a weight that is held only in its packed form is recalled. */
const void *node_constant_elements(const Node *constant);

/* For a window's size, stride, dilation or pad: no product of two of them overflows. */
static inline bool window_number_fits(int64_t value, int64_t lowest) {
    return value >= lowest && value <= INT32_MAX;
}

static inline bool graph_folds(const Graph *graph) {
    return pass_enabled(graph->disabled, PASS_FOLD);
}

/* x in the dtype that has its arithmetic. */
static inline Node *graph_computable(Graph *graph, Node *x) {
    return x ? graph_cast(graph, x, dtype_info[x->dtype].computed_as) : NULL;
}

#endif
