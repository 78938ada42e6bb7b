/* Walking the tiles of a Program. */
#include "schedule/program.h"

#include "base/numbers.h"

AxisSet program_cut_axes(const Program *program) {
    AxisSet cut = 0;
    for (int axis = 0; axis < program->nest.axis_count; axis++)
        if (program->launch.tiles[axis] > 1) cut |= AXIS(axis);
    return cut;
}

int64_t program_task_length(const Program *program, int64_t task) {
    const Launch *launch = &program->launch;
    return MIN(launch->chunk_tiles, launch->swept_tiles - task % launch->chunk_count * launch->chunk_tiles);
}

int64_t program_task_elements(const Program *program) {
    return program->launch.chunk_tiles *
           axes_volume(program->launch.tile, ALL_AXES(program->nest.axis_count));
}

void program_tile(const Program *program, int64_t task, int64_t index, Tile *tile) {
    const Launch *launch = &program->launch;
    int64_t across = task / launch->chunk_count;
    int64_t along = task % launch->chunk_count * launch->chunk_tiles + index;
    for (int axis = MAX_AXES - 1; axis >= program->nest.axis_count; axis--) {
        tile->start[axis] = 0;
        tile->extents[axis] = 1;
    }
    for (int axis = program->nest.axis_count - 1; axis >= 0; axis--) {
        int64_t *rest = program->swept & AXIS(axis) ? &along : &across;
        tile->start[axis] = *rest % launch->tiles[axis] * launch->tile[axis];
        tile->extents[axis] = MIN(launch->tile[axis], program->nest.extents[axis] - tile->start[axis]);
        *rest /= launch->tiles[axis];
    }
}
