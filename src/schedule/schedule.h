/* Scheduling: from kernels to a list of launches for one target. */
#ifndef FUSEL_SCHEDULE_SCHEDULE_H
#define FUSEL_SCHEDULE_SCHEDULE_H

#include "fuse/accesses.h"
#include "schedule/program.h"

/* The unit that an engine runs: one phase of a kernel, or a library call. A bundle is a run of phases that
 * need nothing of each other, which an engine may launch as one. */
typedef struct Launch {
    int kernel, phase;    /* its kernel's index in the list, and its own among that kernel's launches */
    Program *program;     /* NULL for a library call */
    LibraryCall *library; /* NULL for a phase */
    bool joins_previous;  /* in a bundle */
} Launch;

typedef struct Schedule {
    const Target *target;
    KernelList list; /* with the buffers that phases pass values through */
    int kernel_count;
    LIST(Launch) launches;   /* in the order in which they run, one after another */
    int64_t workspace_bytes; /* workspace buffers share it by lifetime, each on a cache line */
    int64_t live_capacity;   /* or 0 */
} Schedule;

/* Use as `for (BufferAccess access = {0}; launch_next_access(launch, &access);)`. */
static inline bool launch_next_access(const Launch *launch, BufferAccess *access) {
    return next_access(launch->program ? &launch->program->nest : NULL, launch->library, access);
}

/* The launch after the bundle that starts at `first`, which is most often that one alone. */
static inline int bundle_end(const Schedule *schedule, int first) {
    int end = first + 1;
    while (end < schedule->launches.count && schedule->launches.items[end].joins_previous) end++;
    return end;
}

/* Fuses, schedules and lays out the workspace, all in the graph's context. The thread count has
 * no part in it, so it cannot change a result. NULL on failure. */
Schedule *schedule_graph(Graph *graph, const Target *target);

#endif
