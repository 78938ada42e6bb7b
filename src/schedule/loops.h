/* Groups a Program's steps into the loops that one tile needs. Within a loop values stay in registers. A loop
 * ends where a value must be complete before it is read: at a reduction, a concat, or a broadcast of
 * something computed. Such a value is kept at its place; cheap ones are computed again. */
#ifndef FUSEL_SCHEDULE_LOOPS_H
#define FUSEL_SCHEDULE_LOOPS_H

#include "schedule/program.h"

/* Sets the program's `loops`. */
bool group_loops(Context *cx, Program *program, const LoopRules *rules);

/* Whether a gather reads unbroken runs along its last axis, with one index for each. */
bool gather_reads_runs(const Step *gather);

/* Whether a concat makes short rows of one element from each part. Its place holds one part after another, so
 * that loops write them whole, and a copy interleaves them. */
bool concat_interleaves(const Step *step);

/* The step whose place the result is written to, or NULL if it goes to a tensor. */
static inline const Step *result_holder(const LoopResult *result) {
    if (!result->taker) return result->value;
    return result->taker->kind == STEP_STORE ? NULL : result->taker;
}

/* Calls `visit` for each step that the loop finds in memory, perhaps more than once: its inputs, the indices
 * of its gathers, and what these broadcast. */
void loop_visit_reads(const Loop *loop, void (*visit)(void *argument, const Step *step), void *argument);

#endif
