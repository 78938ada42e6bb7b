/* The steps that pass values between a block's threads through shared memory: reductions across warps, and
 * transposed loads. A barrier ends each such step, so they all use the same bytes. */
#ifndef FUSEL_TARGETS_CUDA_SHARED_MEMORY_H
#define FUSEL_TARGETS_CUDA_SHARED_MEMORY_H

#include "targets/cuda/spread.h"

/* A load's tile in shared memory, with the axis on which the load is contiguous innermost. The pitch of that
 * axis is odd, so that reading across it meets every bank. */
typedef struct TransposedTile {
    int count, order[MAX_AXES]; /* from the innermost outwards */
    int64_t extents[MAX_AXES], strides[MAX_AXES], volume, room;
} TransposedTile;

/* False for a step that is not such a load. */
bool transposed_tile(const Program *program, const Spread *spread, const Step *step, TransposedTile *tile);
/* How many of its values a thread puts in shared memory between two barriers; 0 within a warp. */
int exchanged_at_once(const Program *program, const Spread *spread, const Step *reduction);
/* A Target's `shared_bytes`. */
void cuda_shared_bytes(const Program *program, const Target *target, int64_t *by_step);

#endif
