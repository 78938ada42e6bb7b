#include "engines/pages.h"

#include "base/memory.h"
#include "base/numbers.h"

/* More than this many from one tensor would push those of the others out again. */
enum { MOST_PAGES = 512 };

static void prefetch_pages_of(const Step *step, const Run *run, const Tile *first, const Tile *last,
                              int64_t most_elements) {
    int64_t low = 0, high = 0, size = dtype_size(step->dtype);
    FOR_EACH_AXIS (axis, step->span) {
        int64_t stride = step->address.view.strides[axis];
        low += first->start[axis] * stride;
        high += (last->start[axis] + step_tile_extent(step, last, axis) - 1) * stride;
    }
    if (high - low > MIN(most_elements, MOST_PAGES * SMALL_PAGE / size)) return;
    const char *start = run_address(run, &step->address);
    for (int64_t at = low * size; at <= high * size; at += SMALL_PAGE) prefetch(start + at);
}

void prefetch_pages(const Program *program, const Run *run, int64_t first, int64_t end) {
    Tile first_tile, last_tile;
    program_tile(program, first, 0, &first_tile);
    program_tile(program, end - 1, program_task_length(program, end - 1) - 1, &last_tile);
    /* In a much longer stretch, the tasks leave most pages alone. */
    int64_t most_elements = 4 * (end - first) * program_task_elements(program);
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        if (step->kind == STEP_LOAD || step->kind == STEP_STORE)
            prefetch_pages_of(step, run, &first_tile, &last_tile, most_elements);
    }
}
