/* Bind is the small host program that starts each run. It is recorded while a graph is lowered, from the
 * values that lowering reads, and replayed to learn whether a plan still fits and where its slices start. */
#ifndef FUSEL_BIND_BIND_H
#define FUSEL_BIND_BIND_H

#include "bind/slice_rule.h"

typedef struct Bind Bind;

/* Recording */

/* Lets lowering read this run's inputs. `slots` has each input's host data, or NULL where there is none. */
bool bind_start(Graph *graph, void *const *slots);
/* For inputs that are not in host memory: sets the slot, if there is data for it. False on failure. */
typedef bool BindFetch(void *source, int slot);
void bind_fetch_with(Graph *graph, BindFetch *fetch, void *source);
/* Refuses a later read for which the evaluator would need more bytes than this. */
void bind_limit_memory(Graph *graph, int64_t bytes);
/* The node's elements in this run, dense, in the graph's context. Unless the node is a constant, the plan
 * then holds only for runs in which they are the same. NULL on failure. */
const void *bind_read(Graph *graph, Node *node);

/* Integer lists of one length. `strides` and `axes` may be NULL. */
typedef struct SliceOperands {
    Node *begin, *end, *strides, *axes;
    SliceMasks masks;
} SliceOperands;

/* Applies the slice rule, now and on each later run. A start that is not constant becomes a position, so
 * the plan holds for as long as the counts and steps are the same. A position is the lowest index that the
 * slice takes on its axis, so the slice is also a valid one with all positions at 0. */
bool bind_slice(Graph *graph, const SliceOperands *operands, const Shape *shape, ResolvedSlice *slice);

/* Whether two programs accept the same inputs, and find no positions. */
bool bind_programs_alike(const Bind *a, const Bind *b);

/* Replaying */

/* The slots that a replay reads. */
const int *bind_slots_read(const Bind *bind, int *count);
/* What a replay needs room for. */
int bind_register_count(const Bind *bind);
int bind_position_count(const Bind *bind);

typedef struct Replay {
    void *const *slots;
    Scalar *registers;
    int64_t *positions; /* set */
    Error *error;
} Replay;

/* Whether the plan holds for these inputs. If lowering would refuse them, the error is set too. */
bool bind_replay(const Bind *bind, const Replay *replay);

#endif
