/* Prefetches and streaming stores. Whether they apply is a number of the launch, so size changes no text. */
#include "base/memory.h"
#include "base/numbers.h"
#include "engines/emit/cpu/writer.h"

enum {
    STREAMED_BYTES = 16 << 20, /* a smaller result may still be in the cache when it is read */
    SHORTEST_STREAMED_RUN = 4 * CACHE_LINE,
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

const char *store_streams(Writer *w, const Step *store) {
    const Nest *nest = &w->program->nest;
    bool never = store->span != ALL_AXES(nest->axis_count) || !store->span || dtype_size(store->dtype) == 1;
    if (never || nest_accesses(nest, STEP_LOAD, store->address.buffer)) return NULL;
    bool streams = step_count(store, nest->axis_count) * dtype_size(store->dtype) >= STREAMED_BYTES &&
                   run_bytes(w->program, store) >= SHORTEST_STREAMED_RUN;
    w->streams = true;
    return emit_number(w->e, streams, "%s_streams", emit_name(w->e, store));
}

/* From one tile to the next, most of the time. */
static int64_t bytes_to_next_tile(const Program *program, const Step *load) {
    AxisSet cut = 0;
    for (int axis = 0; axis < program->nest.axis_count; axis++)
        if (program->launch.tiles[axis] > 1) cut |= AXIS(axis);
    int axis = last_axis(cut & program->swept ? cut & program->swept : cut);
    return axis < 0 ? 0
                    : program->launch.tile[axis] * load->address.view.strides[axis] * dtype_size(load->dtype);
}

void write_prefetches(Writer *w, const Loop *loop, AxisSet outer) {
    const Nest *nest = &w->program->nest;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *load = nest->steps.items[i];
        const Place *place = &w->tensors[i];
        if (load->kind != STEP_LOAD || load->span != loop->domain->span ||
            step_count(load, nest->axis_count) != step_count(loop->domain, nest->axis_count) ||
            !stride_is(place, last_axis(load->span), "1"))
            continue;
        emit_line(w->e, "PREFETCH(%s + i, %s);", place_address(w, place, outer),
                  emit_number(w->e, bytes_to_next_tile(w->program, load), "%s_ahead", emit_name(w->e, load)));
    }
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
