#include "schedule/simt.h"

#include "base/numbers.h"

enum { FEWEST_ROWS = 32, FEWEST_ELEMENTS = 1024, DATA_CACHE_BYTES = 32 << 10 };

typedef struct Split {
    int64_t unit; /* elements that stay together */
    int cores;
    int64_t busiest;
} Split;

static Split split_by(int64_t elements, int64_t unit, int64_t fewest_units, const Target *target) {
    int cores = (int)CLAMP(elements / unit / fewest_units, 1, target->cores);
    return (Split){unit, cores, ceil_div(elements / unit, cores) * unit};
}

Tiling simt_tiling(const Nest *nest, const Target *target) {
    const Step *store = nest->steps.items[nest->steps.count - 1];
    int64_t elements = step_count(store, nest->axis_count), row = 1;
    FOR_EACH_AXIS (axis, store->tail) row *= store->extents[axis];
    Split by_rows = split_by(elements, row, FEWEST_ROWS, target);
    Split by_elements = split_by(elements, 1, FEWEST_ELEMENTS, target);
    Split split = by_elements.busiest < by_rows.busiest ? by_elements : by_rows;

    Tiling tiling = {
        .swept_tiles = 1, .chunk_tiles = 1, .chunk_count = 1, .task_count = elements, .cores = split.cores};
    for (int axis = 0; axis < MAX_AXES; axis++) {
        tiling.tile[axis] = 1;
        tiling.tiles[axis] = store->extents[axis];
    }
    tiling.simt = (Simt){.threads = (int)MIN(split.busiest, target->simt_threads),
                         .by_rows = split.busiest == by_rows.busiest,
                         .unit = split.unit,
                         .cache_bytes = DATA_CACHE_BYTES};
    return tiling;
}
