/* Horizontal fusion. A kernel joins the last batch that has its text, if all that it must follow comes before
 * that batch. So the updates of an optimiser's many parameters take a few launches. */
#ifndef FUSEL_ENGINES_CUDA_BATCHES_H
#define FUSEL_ENGINES_CUDA_BATCHES_H

#include "base/map.h"
#include "engines/cuda/plan.h"

/* The last batches that use some memory, counted from 1. */
typedef struct LastUse {
    int read, written;
} LastUse;

typedef struct Batcher {
    Context *cx, *brief; /* for the batches, and for the rest */
    Batches *batches;
    Map last_with_text;
    LastUse *by_buffer, *by_slot;
    LIST(const Buffer *) in_workspace; /* that have been used, and are not wholly overwritten */
    int last_in_scratch, last_faulting;
} Batcher;

bool batcher_start(Batcher *batcher, const Schedule *schedule);
/* Kernels come in the order of their launches, and must last as long as the batches. `alone` is NULL, or the
 * vendor's part of a batch that no other may join. */
bool batcher_add(Batcher *batcher, const GpuKernel *kernel, const Launch *launch, const Batch *alone);
/* Sets the members and numbers. */
bool batcher_finish(Batcher *batcher);

#endif
