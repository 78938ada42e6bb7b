#include "schedule/bundles.h"

#include <stdlib.h>

#include "base/numbers.h"

enum {
    FEWEST_UPDATES = 8,
    MOST_HELD_BYTES = 1 << 20, /* of workspace, which the phases of a bundle cannot share */
};

/* A phase's level is one more than that of the last phase that it must wait for. */
typedef struct LevelledLaunch {
    Launch launch;
    int level, place;
} LevelledLaunch;

typedef struct BufferLevels {
    int written, touched;
} BufferLevels;

bool may_be_bundled(const Launch *launch) {
    const Program *program = launch->program;
    if (!program || program->live.step || nest_has_product(&program->nest)) return false;
    for (int i = 0; i < program->nest.steps.count; i++)
        if (program->nest.steps.items[i]->faults) return false;
    return true;
}

/* The end of the stretch of launches from `first` on that may be put in another order. */
static int end_of_stretch(const Schedule *schedule, int first, int *updates) {
    int64_t held = 0;
    int end = first;
    for (; end < schedule->launches.count && may_be_bundled(&schedule->launches.items[end]); end++) {
        bool updating = false;
        for (BufferAccess access = {0}; launch_next_access(&schedule->launches.items[end], &access);) {
            const Buffer *buffer = *access.buffer;
            if (!access.writes) continue;
            updating |= buffer->updated;
            if (buffer->kind == BUFFER_WORKSPACE) held += MIN(buffer_size(buffer), MOST_HELD_BYTES);
        }
        if (held >= MOST_HELD_BYTES) break;
        *updates += updating;
    }
    return end;
}

static int assign_level(const Launch *launch, BufferLevels *buffers, int least) {
    int level = least;
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        const BufferLevels *buffer = &buffers[(*access.buffer)->index];
        level = MAX(level, 1 + (access.writes ? buffer->touched : buffer->written));
    }
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        BufferLevels *buffer = &buffers[(*access.buffer)->index];
        buffer->touched = MAX(buffer->touched, level);
        if (access.writes) buffer->written = level;
    }
    return level;
}

static int compare_levels(const void *a, const void *b) {
    const LevelledLaunch *first = a, *second = b;
    return first->level != second->level ? first->level - second->level : first->place - second->place;
}

/* Levels start above `first`, and so above all those of earlier stretches. */
static bool sort_by_level(Context *cx, Launch *launches, int first, int end, BufferLevels *buffers) {
    LevelledLaunch *sorted = NEW_ARRAY(cx, LevelledLaunch, end - first);
    if (!sorted) return false;
    for (int i = first; i < end; i++)
        sorted[i - first] = (LevelledLaunch){launches[i], assign_level(&launches[i], buffers, first + 1), i};
    qsort(sorted, (size_t)(end - first), sizeof *sorted, compare_levels);
    for (int i = 0; i < end - first; i++) {
        launches[first + i] = sorted[i].launch;
        launches[first + i].joins_previous = i && sorted[i].level == sorted[i - 1].level;
    }
    return true;
}

bool bundle_updates(Context *cx, Schedule *schedule) {
    if (schedule->launches.count < FEWEST_UPDATES) return true;
    Context brief = {.error = cx->error};
    BufferLevels *buffers = NULL;
    for (int first = 0; first < schedule->launches.count && context_ok(cx);) {
        int updates = 0, end = end_of_stretch(schedule, first, &updates);
        if (updates >= FEWEST_UPDATES &&
            (buffers || (buffers = NEW_ARRAY(&brief, BufferLevels, schedule->list.buffers.count))))
            sort_by_level(&brief, schedule->launches.items, first, end, buffers);
        first = MAX(end, first + 1);
    }
    context_release(&brief);
    return context_ok(cx);
}
