/* A Schedule as the cuda engine runs it: prepared once, and loaded for each GPU and alignment that it meets.
 */
#ifndef FUSEL_ENGINES_CUDA_PLAN_H
#define FUSEL_ENGINES_CUDA_PLAN_H

#include <pthread.h>

#include "codegen/cuda/cuda.h"
#include "engines/cuda/vendor.h"
#include "engines/engine.h"

enum { MOST_PARAMETERS = 32764 / 8 };

/* One launch by the driver: kernels that have the same text, none of which needs another's result. */
typedef struct Batch {
    LIST(const GpuKernel *) kernels;
    int members; /* see GpuVariant */
    int64_t tasks;
    int64_t *numbers;
    /* For a batch of one: */
    const VendorCall *vendor; /* may do its work, or NULL */
    bool serves_vendor;       /* it copies `b` for the next batch's */
} Batch;

typedef LIST(Batch) Batches;

typedef struct GraphReplay GraphReplay;

typedef struct LoadedPlan {
    int device;
    bool *misaligned; /* by buffer */
    /* By batch. One with neither is left out. */
    void **functions, **vendors_started;
    char **constants; /* by buffer */
    _Atomic(GraphReplay *) replays;
    struct LoadedPlan *next;
} LoadedPlan;

typedef struct GpuPlan {
    Batches batches;
    int buffer_count;
    uint64_t weights_serial;
    LIST(const Buffer *) slots, constants; /* that any kernel touches */
    pthread_mutex_t lock;                  /* for what is added later */
    Context cx;                            /* holds that; its error is that of whoever holds the lock */
    _Atomic(LoadedPlan *) loaded;
} GpuPlan;

/* prepare.c: an Engine's `prepare`. */
bool cuda_prepare(Context *cx, Executable *executable, WeightCache *weights);

/* load.c. NULL on failure. */
LoadedPlan *cuda_load(GpuPlan *plan, const Run *run);

/* launch.c */

static inline int batch_pointer_count(const Batch *batch) {
    return batch->members * batch->kernels.items[0]->pointers.count;
}

/* The batch's pointers in this run. */
void batch_resolve(const Batch *batch, const LoadedPlan *loaded, const Run *run, char **pointers);
/* Queues batches [first, end), one by one. */
bool launch_batches(const GpuPlan *plan, const LoadedPlan *loaded, const Run *run, int first, int end);

/* replay.c. Queues all of them; once the plan is warm in this queue, as CUDA graphs. */
bool replay_batches(GpuPlan *plan, LoadedPlan *loaded, const Run *run);

#endif
