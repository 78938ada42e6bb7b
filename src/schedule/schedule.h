/* Scheduling: from kernels to verified Programs for one target. */
#ifndef FUSEL_SCHEDULE_SCHEDULE_H
#define FUSEL_SCHEDULE_SCHEDULE_H

#include "schedule/program.h"

typedef struct ScheduledKernel {
    const Kernel *kernel;
    LIST(Program *) phases; /* run one after another; none for a library call */
} ScheduledKernel;

typedef struct Schedule {
    const Target *target;
    KernelList list; /* with the buffers that phases pass values through */
    int kernel_count;
    ScheduledKernel *kernels;
    int64_t workspace_bytes; /* workspace buffers share it by lifetime, each on a cache line */
} Schedule;

/* Fuses, schedules, verifies and lays out the workspace, all in the graph's context. The thread count has
 * no part in it, so it cannot change a result. NULL on failure. */
Schedule *schedule_graph(Graph *graph, const Target *target);

#endif
