#include "targets/cuda/shared_memory.h"

#include "base/numbers.h"

enum {
    SHORTEST_TRANSPOSED_RUN = 8, /* below this, the cache turns a tile round as well as shared memory does */
    MOST_EXCHANGED = 4,
};

bool transposed_tile(const Program *program, const Spread *spread, const Step *step, TransposedTile *tile) {
    int innermost = program->nest.axis_count - 1, along = step->span ? transposed_along(step, innermost) : -1;
    const int64_t *extents = program->tiling.tile;
    if (along < 0 || spread->cluster > 1 ||
        MIN(extents[along], extents[innermost]) < SHORTEST_TRANSPOSED_RUN ||
        step_is_partial(step, program->nest.extents))
        return false;
    *tile = (TransposedTile){.count = 1, .order = {along}, .volume = 1, .room = 1};
    for (int axis = innermost; axis >= 0; axis--)
        if (axis != along && (step->span & AXIS(axis))) tile->order[tile->count++] = axis;
    for (int i = 0; i < tile->count; i++) {
        int axis = tile->order[i];
        tile->extents[axis] = spread->threads[axis] * spread_held(spread, innermost + 1, AXIS(axis));
        tile->strides[axis] = tile->room;
        tile->volume *= tile->extents[axis];
        tile->room *= tile->extents[axis] | (axis == along);
    }
    return tile->room * dtype_size(step->dtype) <= MOST_SHARED_BYTES;
}

int exchanged_at_once(const Program *program, const Spread *spread, const Step *reduction) {
    int axis_count = program->nest.axis_count;
    if (spread_team(spread, axis_count, reduction->axes) < WARP) return 0;
    return MIN(spread_held(spread, axis_count, reduction->span), MOST_EXCHANGED);
}

static int64_t step_shared_bytes(const Program *program, const Spread *spread, const Step *step) {
    TransposedTile tile;
    if (transposed_tile(program, spread, step, &tile)) return tile.room * dtype_size(step->dtype);
    if (step->kind != STEP_REDUCE) return 0;
    return exchanged_at_once(program, spread, step) * spread->block * dtype_size(step->dtype);
}

void cuda_shared_bytes(const Program *program, const Target *target, int64_t *by_step) {
    Spread spread = spread_for(program, target);
    for (int i = 0; i < program->nest.steps.count; i++)
        by_step[i] = step_shared_bytes(program, &spread, program->nest.steps.items[i]);
}
