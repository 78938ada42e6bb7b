/* A course is all that one run of a Procedure works in: the values that the host holds, and a frame for each
 * segment. It stays with the call's frame, so a warm run or round allocates nothing. */
#ifndef FUSEL_RUNTIME_PROCEDURE_COURSE_H
#define FUSEL_RUNTIME_PROCEDURE_COURSE_H

#include "lower/procedure.h"
#include "ops/host/hosting.h"
#include "runtime/frame.h"

typedef struct ColumnWorker ColumnWorker;

/* A segment puts its other operands after its first on this axis, if they have this rank. */
typedef struct KnownAppend {
    int rank, axis;
} KnownAppend;

typedef struct Course {
    Frame *frame; /* the call's, which has the error and has locked the variables */
    const Procedure *procedure;
    PlanCache *cache;
    Pool pool;
    Value *values;  /* by held number */
    Frame **frames; /* by segment; NULL until it first runs */
    bool *proven;   /* by held number: the operator with this first output has read all of its attributes */
    int *fetch_of;  /* by held number: the first of the call's outputs that it is, plus one; or 0 */
    int *bases;     /* by held number: the operand that it was last seen to be an update of, plus one; or 0 */
    KnownAppend *appends; /* by segment */
    const Plan **studied; /* by segment: the plan that `bases` were taken from */
    double *wave_seconds; /* by wave: the work that it last was */
    LIST(ColumnWorker *) workers;

    /* Room for the action at hand. */
    const Action *action;
    fusel_tensor *tensors;
    const Tensor **inputs;
    Value **operands, **outputs;
    Value workspace;
    fusel_growth *growths;

    /* For the run at hand. */
    Context cx;
    Threads threads;
    fusel_host caller, lender; /* what the caller lends the run, and what the run lends its segments */
    const fusel_tensor *feeds;
    int64_t *used_rooms;   /* by feed: the length of the longest value there */
    fusel_tensor *results; /* the caller's outputs */
    void **delivered;      /* by output: the memory that it has been given so far, or NULL */
    Value *copies;         /* by output: of a result that another output could overwrite */
    bool has_lineages;     /* a value may have one */
    bool changed;          /* a variable has been written */
} Course;

/* course.c */

/* The frame's course, ready for a run. NULL on failure. */
Course *course_begin(Frame *frame, const Procedure *procedure, PlanCache *cache, const fusel_host *host);
/* Drops all that the run held. One that is `complete` has dropped all but its results. */
void course_end(Course *course, bool complete);
void course_trim(Course *course);
void course_free(Course *course);
/* One that can run host operators on another thread, with the same values. NULL on failure. */
Course *course_new_helper(const Course *course, Error *error);
/* Runs the procedure, as fusel_run describes. */
bool course_run(Course *course, const fusel_tensor *inputs, fusel_tensor *outputs);

/* actions.c */

bool run_action(Course *course, const Action *action);
/* Runs its actions, and makes its results ready to be taken. */
bool run_body(Course *course, const Body *body);
/* Reads the variables among them. With `to_keep`, later writes do not show. */
bool load_operands(Course *course, const Operands *operands, bool to_keep);
void drop_values(Course *course, HeldList list);
/* The segment's frame, with the action's operands in `course->tensors`. NULL on failure. */
Frame *load_segment(Course *course, const Action *action);
void *lend_to_segment(void *user, int output, const fusel_tensor *type, size_t bytes);

static inline bool writes_variables(const Selection *segment) {
    for (int i = 0; i < segment->variables.count; i++)
        if (segment->variables.items[i].written) return true;
    return false;
}

/* NULL if it is absent. */
static inline Value *operand_value(const Course *course, const Operands *operands, int at) {
    return operands->held[at] == NOT_HELD ? NULL : &course->values[operands->held[at]];
}

static inline void take_operand(const Course *course, const Operands *operands, int at, Value *value) {
    if (operands->last_use[at])
        value_move(value, operand_value(course, operands, at));
    else
        value_share(value, operand_value(course, operands, at));
}

/* columns.c */

/* Runs the actions of the fan that starts at this one. If it is false, they are yet to be run. */
bool try_fan(Course *course, const Action *first);
/* NULL past the last. */
Course *course_helper(const Course *course, int number);

/* in_place.c */

/* Gives outputs the memory of the operands that they update, where it can. False on failure. */
bool offer_in_place(Course *course, const Action *action, Frame *frame, fusel_tensor *outputs);
/* After the segment's run: those outputs take their operands over. */
void settle_in_place(Course *course, const Action *action, const Frame *frame, const fusel_tensor *outputs);

/* loops.c */

bool run_loop(Course *course, const Action *action);

/* growth.c */

/* As hold_region, but a feed that has room stays where it is. */
bool hold_growing_feed(Course *course, int feed, const Region *region, Value *value);
void describe_strides(const Course *course, const Value *value, fusel_tensor *tensor);
fusel_tensor describe_value(const Course *course, const Value *value);
bool find_region(const Course *course, const Value *value, Region *region);
/* Dense, and with no lineage. The second is for a host operator, or for the fan that starts there. */
bool make_plain(Course *course, Value *value);
bool make_operands_plain(Course *course, const Action *first);
/* Before a round: moves a state that keeps growing to where it has room. */
bool make_room_for_state(Course *course, Value *value);
/* Before and after the run of a segment that extends. */
void offer_rooms(Course *course, const Action *action);
bool take_growths(Course *course, const Action *action, const fusel_tensor *outputs);
/* After the run of one that only appends; and in its place, which says whether it has dealt with it. The
 * error tells a failure. */
void study_append(Course *course, const Action *action, const Frame *frame);
bool try_append(Course *course, const Action *action);
/* Tells the caller if this output is the first to continue a feed. */
void report_growth(Course *course, int output, const Value *value);
/* After that: whether it is handed out where it lies. */
bool stays_in_place(const Course *course, int output, const Value *value);

/* edge.c */

/* Holds a region's elements: where they are if that is dense host memory, and else in a copy. */
bool hold_region(Course *course, const Region *region, Value *value);
bool take_feeds(Course *course, const fusel_tensor *inputs, DataNeed need);
/* Refuses outputs that no result could be written to. */
bool check_outputs(Course *course);
/* Memory of the caller's for a value that is one of its outputs, or NULL. The error tells a failure. */
void *output_memory(Course *course, int held, const fusel_tensor *type);
bool deliver_results(Course *course);
/* After a failure. */
void withdraw_results(Course *course);

#endif
