/* What the engines that run on the host share: the loop over launches, the split of tasks over
 * threads, interrupts and faults. An engine supplies the code for one Program. */
#ifndef FUSEL_ENGINES_HOST_RUN_H
#define FUSEL_ENGINES_HOST_RUN_H

#include "engines/engine.h"

enum { NO_FAULT = INT32_MAX };

/* Runs tasks [first, end) of a Program on one thread, with `scratch` on a cache line. Returns the lowest
 * index of a step that faulted, or NO_FAULT. */
typedef int HostTasks(const void *code, const Run *run, char *scratch, int64_t first, int64_t end);

typedef struct HostPhase {
    const Program *program;
    int64_t batch; /* of tasks, that a thread takes at a time */
    HostTasks *run_tasks;
    const void *code;
    int64_t scratch_bytes;
} HostPhase;

/* Fills in the rest of a phase, given its program and batch. */
typedef bool HostCompile(Context *cx, void *compiler, HostPhase *phase);

/* An engine's `prepare`: compiles each Program in order, and prepares the library calls. */
bool host_prepare(Context *cx, Executable *executable, WeightCache *weights, HostCompile *compile,
                  void *compiler);
/* Makes `executable`, a copy of one that is prepared, run other code. `compile` finds each phase as it was.
 */
bool host_recompile(Context *cx, Executable *executable, HostCompile *compile, void *compiler);
/* Roughly how many elements one run's loops go over. The products' own work does not count. */
double host_loop_elements(const Schedule *schedule);
/* An engine's `run`. */
bool host_run(const Executable *executable, Run *run);

#endif
