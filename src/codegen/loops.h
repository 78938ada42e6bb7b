/* Groups a Program's steps into the loops that one tile needs. Within a loop values stay in registers. A loop
 * ends where a value must be complete before it is read: at a reduction, a concat, or a broadcast of
 * something computed. Such a value is kept, in storage of the dialect's choosing; cheap ones are computed
 * again. */
#ifndef FUSEL_CODEGEN_LOOPS_H
#define FUSEL_CODEGEN_LOOPS_H

#include "schedule/program.h"

typedef enum LoopForm {
    LOOP_ROWS,   /* vectors run along the last axis of the domain */
    LOOP_FLAT,   /* vectors run across the ends of rows, above all of short ones */
    LOOP_PLANES, /* a reduction of short rows of float32 that are there already, a plane at a time */
    LOOP_COPY,   /* nothing is computed */
} LoopForm;

/* A value that leaves a loop. */
typedef struct LoopResult {
    const Step *value;
    const Step *taker; /* the store, reduction or concat that takes it; NULL if it is only kept */
    int operand;       /* which of the taker's it is */
} LoopResult;

typedef LIST(const Step *) StepList;

typedef struct Loop {
    LoopForm form;
    const Step *domain; /* the loop runs over this step's span and extents */
    StepList inputs;    /* loads, scalars, broadcasts, and values that an earlier loop kept */
    StepList computed;  /* each after its operands */
    LIST(LoopResult) results;
    int level; /* how many loops must run before it, one after another */
    bool stores;
} Loop;

/* In the order in which they run. Stores come last, so a load always sees the contents from before the nest.
 * The stores of reductions that accumulate are left out. */
typedef LIST(Loop) LoopList;

/* Rows of fewer than `short_row` elements are short; with 0, every loop is LOOP_ROWS or LOOP_COPY. */
bool loops_plan(Context *cx, const Program *program, int64_t short_row, LoopList *loops);

/* What a chain of broadcasts repeats; any other step itself. */
const Step *step_source(const Step *step);
/* Whether a gather reads unbroken runs along its last axis, with one index for each. The loop that computes
 * it does not list that index among its inputs. */
bool gather_reads_runs(const Step *gather);

#endif
