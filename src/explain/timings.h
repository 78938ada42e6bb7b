/* Shows where the time of some runs went. */
#ifndef FUSEL_EXPLAIN_TIMINGS_H
#define FUSEL_EXPLAIN_TIMINGS_H

#include "schedule/schedule.h"

typedef struct TimedPlan {
    const Graph *graph;
    const Schedule *schedule;
    const Origin *host_operator; /* in their place: it counts as a plan of one kernel */
} TimedPlan;

/* One kernel of one run. Times are in seconds, from the start of the profile. */
typedef struct KernelTime {
    int plan, kernel, thread;
    double start, duration;
} KernelTime;

typedef struct Timings {
    LIST(TimedPlan) plans;
    LIST(KernelTime) times;
} Timings;

/* Sorts the durations, of which there is at least one. */
double median_seconds(double *durations, int count);

/* `format` is "text", "trace" for Chrome's trace viewer, or "html" for the plan that took longest. NULL on
 * failure. */
const char *explain_timings(Context *cx, const Timings *timings, const char *format);

#endif
