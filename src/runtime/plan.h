/* A plan is a call made ready for one set of shapes: lowered, scheduled, and prepared by the engine.
 *
 * A run's buffers are numbered: the feeds, the variables, the outputs, and then one more for each variable,
 * which takes its new value when that does not fit the old one's memory. */
#ifndef FUSEL_RUNTIME_PLAN_H
#define FUSEL_RUNTIME_PLAN_H

#include "bind/bind.h"
#include "graph/growth.h"
#include "graph/rows.h"
#include "lower/lower.h"
#include "runtime/model.h"

/* Where each group of slots begins. The feeds begin at 0. */
typedef struct SlotNumbers {
    int variables, outputs, replacements, count;
} SlotNumbers;

/* How much is in use of a feed whose region has room to grow. */
typedef struct RoomUse {
    int axis;
    int64_t length; /* 0 for any other feed */
} RoomUse;

/* What a plan is made for. The arrays are by slot. */
typedef struct Arguments {
    const fusel_model *model;
    const Selection *selection;
    SlotNumbers first;
    Region *regions; /* with no dtype for a variable that has no value, or an output that the run allocates */
    void **slots;    /* the regions' starts; while planning, NULL for a device's memory until it is fetched */
    int *homes;      /* the slot that an output is written to: its own, or that of an identical input */
    BindFetch *fetch;
    void *source;             /* for `fetch` */
    bool is_urgent;           /* see Executable */
    const RoomUse *room_uses; /* by feed, or NULL if none has room */
} Arguments;

SlotNumbers slot_numbers(const Selection *selection);
Subject slot_subject(const Arguments *arguments, int slot);
/* For the slot of a variable or of its replacement. */
Variable *slot_variable(const Arguments *arguments, int slot);

/* How a run's shapes fit a plan that was made for others. All is 0 for a plan of their own. */
typedef struct Bucket {
    LiveExtent live; /* whose capacity is the extent itself if the plan only joins rows */
    Rows rows;       /* that the plan has as one axis, which is then the live one */
} Bucket;

typedef struct Plan {
    Context cx;
    const Selection *selection; /* whose nodes its origins are */
    Graph *graph;               /* with its bind program */
    const Schedule *schedule;
    Executable executable;
    const Node **results; /* by slot: what the run leaves there, or NULL if it only reads it */
    bool *accessed;       /* by slot: whether a kernel does */
    int first_update;     /* the first launch that writes a variable or an input, or INT_MAX */
    LIST(Growth)
    growths;           /* at most one for each feed. An output that grows in place is not among the results */
    int64_t live_step; /* that an extent must be a multiple of; 0 unless it was made for a bucket */
    Bucket bucket;     /* of a plan that is borrowed, and whose context is empty */
} Plan;

/* The plan holds memory even if this fails. */
bool plan_make(Plan *plan, const Arguments *arguments, Error *error);
/* Its two halves. */
bool plan_lower(Plan *plan, const Arguments *arguments, Error *error);
bool plan_finish(Plan *plan, const Arguments *arguments);
/* In place of the first, for one whose graph and results come from elsewhere. */
void plan_start(Plan *plan, const Arguments *arguments, Error *error);
void plan_release(Plan *plan);

#endif
