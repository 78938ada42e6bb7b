/* A plan for a capacity, which serves the extents a little short of it. It serves each only once the call has
 * been lowered for that extent too, and has given the same graph cut short; see graph/live.h. Whether it does
 * is thus a function of the run's shapes, and never of what ran before. */
#ifndef FUSEL_RUNTIME_LIVE_PLAN_H
#define FUSEL_RUNTIME_LIVE_PLAN_H

#include "graph/live.h"
#include "runtime/plan.h"

/* That of the largest feed whose outermost axis the model leaves open, unless it is a capacity itself. */
LiveExtent choose_live_extent(const Arguments *arguments);
/* The feed's axis that has this extent, or -1. */
int feed_live_axis(const Arguments *arguments, int slot, LiveExtent live);

/* Makes one, if there is one that serves the extent for which `exact` was lowered. False with no error if
 * there is none. The plan holds memory either way. */
bool live_plan_make(Plan *plan, const Plan *exact, const Arguments *arguments, LiveExtent live, Error *error);
/* Whether it serves that extent too. Any thread may ask. */
bool live_plan_prove(const Plan *plan, const Plan *exact, const Arguments *arguments, LiveExtent live,
                     Error *error);

static inline bool live_plan_is_proven(const Plan *plan, int64_t extent) {
    return plan->live.proven[extent % plan->live.room] == extent;
}

#endif
