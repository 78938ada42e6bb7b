/* Walking the tiles of a Program. */
#include "schedule/program.h"

#include "base/numbers.h"

AxisSet program_cut_axes(const Program *program) {
    AxisSet cut = program->live.step ? AXIS(0) : 0;
    for (int axis = 0; axis < program->nest.axis_count; axis++)
        if (program->tiling.tiles[axis] > 1) cut |= AXIS(axis);
    return cut;
}

int64_t program_task_count(const Program *program, int64_t live_extent) {
    const Tiling *tiling = &program->tiling;
    if (!program->live.step) return tiling->task_count;
    return tiling->task_count / tiling->tiles[0] *
           ceil_div(program_outer_extent(program, live_extent), tiling->tile[0]);
}

int64_t program_task_length(const Program *program, int64_t task) {
    const Tiling *tiling = &program->tiling;
    return MIN(tiling->chunk_tiles, tiling->swept_tiles - task % tiling->chunk_count * tiling->chunk_tiles);
}

int64_t program_task_elements(const Program *program) {
    return program->tiling.chunk_tiles *
           axes_volume(program->tiling.tile, ALL_AXES(program->nest.axis_count));
}

void program_tile(const Program *program, int64_t task, int64_t index, Tile *tile) {
    const Tiling *tiling = &program->tiling;
    int64_t across = task / tiling->chunk_count;
    int64_t along = task % tiling->chunk_count * tiling->chunk_tiles + index;
    for (int axis = MAX_AXES - 1; axis >= program->nest.axis_count; axis--) {
        tile->start[axis] = 0;
        tile->extents[axis] = 1;
    }
    for (int axis = program->nest.axis_count - 1; axis >= 0; axis--) {
        int64_t *rest = program->swept & AXIS(axis) ? &along : &across;
        tile->start[axis] = *rest % tiling->tiles[axis] * tiling->tile[axis];
        tile->extents[axis] = MIN(tiling->tile[axis], program->nest.extents[axis] - tile->start[axis]);
        *rest /= tiling->tiles[axis];
    }
}
