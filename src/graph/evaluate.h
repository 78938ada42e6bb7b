/* The plain evaluator: one node at a time, one element at a time. It folds constants, and is the oracle
 * that tests hold the engines to. */
#ifndef FUSEL_GRAPH_EVALUATE_H
#define FUSEL_GRAPH_EVALUATE_H

#include "graph/graph.h"

/* What a graph reads from outside. */
typedef struct Feeds {
    void *const *slots;       /* the data of each input, by slot */
    const int64_t *positions; /* for terms */
} Feeds;

/* Computes `count` nodes and what they need. Each result is dense, and lives in `cx` or is a feed's or a
 * constant's own memory. A fault is an error that names the node. */
bool graph_evaluate(Context *cx, Node *const *nodes, int count, const Feeds *feeds, const void **results);

#endif
