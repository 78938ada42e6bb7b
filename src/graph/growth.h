/* Growing tensors. Where an input has unused memory after it, concat(input, more) is a slice assignment
 * there, and its result a longer view of the same memory. */
#ifndef FUSEL_GRAPH_GROWTH_H
#define FUSEL_GRAPH_GROWTH_H

#include "graph/graph.h"

typedef struct Room {
    Node *memory; /* a flat input */
    Shape shape;  /* at its capacity */
    View view;
    int axis;
    Node *tensor; /* the part that is in use */
    /* Once a concat has taken the room: */
    Node *written, *longer; /* the memory, and the concat's result */
    struct Room *next;
} Room;

/* For a room whose first four members are set, and which lives as long as the graph. Gives its tensor. */
Node *graph_add_room(Graph *graph, Room *room, int64_t length);
/* The result of a draft of a concat, if a room takes it. Else NULL, with or without an error. */
Node *graph_concat_in_room(Graph *graph, const Node *draft);

/* An output that is all of an input, and then more along an axis. */
typedef struct Growth {
    int input, output; /* slots */
    int axis;
    bool in_place;
    Node *node;
} Growth;

/* Whether the node is such an output; if so, all but `output` is set. `inputs` are by slot. */
bool graph_find_growth(const Graph *graph, Node *const *inputs, int input_count, Node *node, Growth *growth);
/* Sees to it that no result's bits depend on whether these grow in place, nor on the gaps that the inputs in
 * `has_grown` may have. Sets `*is_safe` to false if they still might. `has_grown` is by slot. */
bool graph_make_growth_unseen(Graph *graph, const Growth *growths, int count, const bool *has_grown,
                              bool *is_safe);

#endif
