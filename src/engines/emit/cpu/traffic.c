/* Prefetches and streaming stores. Whether they apply is a number of the launch, so size changes no text. */
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/emit/cpu/writer.h"

enum {

    SMALLEST_PREFETCHED = 1 << 20,
    SHORTEST_STREAMED_RUN = 4 * CACHE_LINE,
    SHORTEST_RAGGED_ROW = 16 * CACHE_LINE,
    PREFETCHED_RUN_BYTES = 8 * CACHE_LINE, /* the processor finds the rest of a longer run by itself */
};

/* How many adjacent bytes a tile of the store writes at a time. */
static int64_t run_bytes(const Program *program, const Step *store) {
    int64_t run = 1;
    for (int axis = program->nest.axis_count - 1; axis >= 0; axis--) {
        if (!(store->span & AXIS(axis))) continue;
        if (store->address.view.strides[axis] != run) break;
        run *= MIN(store->extents[axis], program->launch.tile[axis]);
    }
    return run * dtype_size(store->dtype);
}

/* Each row of a loop over rows has ends of its own, which are slow unless they are whole vectors. */
static bool has_ragged_rows(const Program *program, const Step *store) {
    int axis = last_axis(store->span);
    int64_t bytes = MIN(store->extents[axis], program->launch.tile[axis]) * dtype_size(store->dtype);
    return bytes % CACHE_LINE && bytes < SHORTEST_RAGGED_ROW;
}

const char *store_streams(Writer *w, const Step *store, LoopForm form) {
    const Nest *nest = &w->program->nest;
    bool never = store->span != ALL_AXES(nest->axis_count) || !store->span || dtype_size(store->dtype) == 1;
    if (never || nest_accesses(nest, STEP_LOAD, store->address.buffer)) return NULL;
    /* A smaller result may still be in the cache when it is read. */
    bool streams =
        step_count(store, nest->axis_count) * dtype_size(store->dtype) >= target_cpu()->cache_bytes / 2 &&
        run_bytes(w->program, store) >= SHORTEST_STREAMED_RUN &&
        !(form == LOOP_ROWS && has_ragged_rows(w->program, store));
    w->streams = true;
    return emit_number(w->e, streams, "%s_streams", emit_name(w->e, store));
}

/* From one tile to the next, most of the time; 0 if there is no need to ask. */
static int64_t bytes_to_next_tile(const Program *program, const Step *load) {
    AxisSet cut = 0;
    for (int axis = 0; axis < program->nest.axis_count; axis++)
        if (program->launch.tiles[axis] > 1) cut |= AXIS(axis);
    int axis = last_axis(cut & program->swept ? cut & program->swept : cut);
    bool is_cached =
        step_count(load, program->nest.axis_count) * dtype_size(load->dtype) < SMALLEST_PREFETCHED;
    return axis < 0 || is_cached
               ? 0
               : program->launch.tile[axis] * load->address.view.strides[axis] * dtype_size(load->dtype);
}

static bool can_prefetch(const Writer *w, const Loop *loop, const Step *load) {
    size_t extent_bytes = (size_t)w->program->nest.axis_count * sizeof(int64_t);
    bool reads_it = false;
    for (int i = 0; i < loop->inputs.count; i++) reads_it |= loop->inputs.items[i] == load;
    return (loop->form == LOOP_ROWS || loop->form == LOOP_FLAT) && (reads_it || loop_fills_tile(w, loop)) &&
           memcmp(loop->domain->extents, load->extents, extent_bytes) == 0;
}

/* The loop that takes longest has the most time in which to hide the wait. */
void choose_prefetchers(Writer *w, const LoopList *loops) {
    const Nest *nest = &w->program->nest;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *load = nest->steps.items[i];
        if (load->kind != STEP_LOAD || !load->span || load->span != ALL_AXES(nest->axis_count)) continue;
        for (int k = 0; k < loops->count; k++) {
            const Loop *loop = &loops->items[k], *best = w->prefetchers[i];
            if (can_prefetch(w, loop, load) && (!best || loop_cost(loop) >= loop_cost(best)))
                w->prefetchers[i] = loop;
        }
    }
}

static void write_prefetch(Writer *w, const Step *load, AxisSet outer) {
    const Place *place = &w->tensors[load->index];
    const char *row = place_address(w, place, outer), *stride = place->strides[last_axis(load->span)];
    const char *ahead =
        emit_number(w->e, bytes_to_next_tile(w->program, load), "%s_ahead", emit_name(w->e, load));
    FOR_EACH_AXIS (axis, outer) {
        if (load->address.view.strides[axis] != 1) continue;
        /* Each lane of a transposed load is on a line of its own, so the rows take the lanes in turn. */
        emit_line(w->e, "if (%s) PREFETCH(%s + (i + i%d %% WIDTH) * %s, %s);", ahead, row, axis, stride,
                  ahead);
        return;
    }
    emit_line(w->e, "PREFETCH(%s + %s, %s);", row, emit_product(w->e, "i", stride), ahead);
}

void write_prefetches(Writer *w, const Loop *loop, AxisSet outer) {
    const Nest *nest = &w->program->nest;
    for (int i = 0; i < nest->steps.count; i++)
        if (w->prefetchers[i] == loop) write_prefetch(w, nest->steps.items[i], outer);
}

/* Asks for all of a tile's runs before the first is needed, so that their misses overlap. */
void write_gather_prefetch(Writer *w, const Step *gather) {
    if (!gather_reads_runs(gather)) return;
    int axis = last_axis(gather->span);
    AxisSet outer = gather->span & ~AXIS(axis);
    if (!outer) return;
    int loops = open_loops(w, gather, outer);
    emit_line(w->e, "for (int64_t byte = 0; byte < LESSER(%s * %d, %d); byte += %d) PREFETCH(%s, byte);",
              tile_extent(w, gather, axis), dtype_size(gather->dtype), PREFETCHED_RUN_BYTES, CACHE_LINE,
              gathered_run(w, gather, outer));
    emit_close(w->e, loops);
}
