/* The prefetches and streaming stores that the plan asks for. Whether they apply is a number of the launch,
 * so size changes no text. */
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/c/writer.h"
#include "schedule/traffic.h"

enum { SHORTEST_RAGGED_ROW = 16 * CACHE_LINE };

/* Each row of a loop over rows has ends of its own, which are slow unless they are whole vectors. */
static bool has_ragged_rows(const Program *program, const Step *store) {
    int axis = last_axis(store->span);
    int64_t bytes = MIN(store->extents[axis], program->tiling.tile[axis]) * dtype_size(store->dtype);
    return bytes % CACHE_LINE && bytes < SHORTEST_RAGGED_ROW;
}

const char *store_streams(CWriter *w, const Step *store, LoopForm form) {
    const Nest *nest = &w->program->nest;
    bool never = store->span != ALL_AXES(nest->axis_count) || !store->span || dtype_size(store->dtype) == 1;
    if (never || nest_loads(nest, store->address.buffer)) return NULL;
    bool streams = w->program->values[store->index].streams &&
                   !(form == LOOP_ROWS && has_ragged_rows(w->program, store));
    w->streams = true;
    return emit_number(w->e, streams, "%s_streams", emit_name(w->e, store));
}

/* In bytes; 0 for a tensor that is not prefetched. */
static const char *distance_ahead(CWriter *w, const Step *load) {
    bool prefetched = w->program->values[load->index].prefetched;
    return emit_number(w->e, prefetched ? prefetch_distance(w->program, load) * dtype_size(load->dtype) : 0,
                       "%s_distance", emit_name(w->e, load));
}

/* The load that a gather's indices come from, if nothing but checks and casts lies between; else NULL. */
static const Step *load_of_indices(const Step *gather) {
    if (gather->kind != STEP_GATHER || !gather_reads_runs(gather)) return NULL;
    const Step *step = step_source(gather->operands[0]);
    while (step->kind == STEP_COMPUTE &&
           (step->prim == PRIM_CHECK_INDEX || step->prim == PRIM_CAST || step->prim == PRIM_SELECT))
        step = step->operands[step->prim == PRIM_SELECT ? 2 : 0];
    return step->kind == STEP_LOAD && step->span && dtype_is(step->dtype, KIND_INTEGER) ? step : NULL;
}

/* The next tile's index is not checked, and may be anything; but it is read from within its tensor. */
static void write_gather_prefetch(CWriter *w, const Step *gather, AxisSet outer) {
    const Step *indices = load_of_indices(gather);
    if (!indices) return;
    int64_t distance = prefetch_distance(w->program, indices), last = 0;
    FOR_EACH_AXIS (axis, indices->span)
        last += (indices->extents[axis] - 1) * MAX(indices->address.view.strides[axis], 0);
    const char *name = emit_name(w->e, gather), *base = emit_address(w->e, indices);
    const char *place =
        emit_format(w->e, "%s - %s + %s", place_address(w, &w->tensors[indices->index], outer), base,
                    emit_number(w->e, MAX(distance, 0), "%s_distance", name));
    emit_line(w->e, "const uint64_t %s_next = (uint64_t)%s[LESSER(%s, %s)] * (uint64_t)%s;", name, base,
              place, emit_number(w->e, last, "%s_last_index", name),
              emit_number(w->e, gather->index_stride * dtype_size(gather->dtype), "%s_index_bytes", name));
}

/* The outer axis along which a transposed load is contiguous, or -1. */
static int transposed_axis(const Step *load) {
    FOR_EACH_AXIS (axis, load->span & ~AXIS(last_axis(load->span)))
        if (load->address.view.strides[axis] == 1) return axis;
    return -1;
}

static bool can_prefetch(const CWriter *w, const Loop *loop, const Step *load) {
    size_t extent_bytes = (size_t)w->program->nest.axis_count * sizeof(int64_t);
    bool reads_it = false;
    for (int i = 0; i < loop->inputs.count; i++) reads_it |= loop->inputs.items[i] == load;
    bool adjacent = load->address.view.strides[last_axis(load->span)] == 1;
    return (loop->form == LOOP_ROWS || (loop->form == LOOP_FLAT && adjacent && transposed_axis(load) < 0)) &&
           (reads_it || loop_fills_tile(w, loop)) &&
           memcmp(loop->domain->extents, load->extents, extent_bytes) == 0;
}

/* The loop that takes longest has the most time in which to hide the wait. */
void choose_prefetchers(CWriter *w) {
    const LoopList *loops = &w->program->loops;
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

void write_row_prefetches(CWriter *w, const Loop *loop, AxisSet outer) {
    for (int i = 0; i < w->program->nest.steps.count; i++) {
        const Step *load = w->program->nest.steps.items[i];
        int across = w->prefetchers[i] == loop ? transposed_axis(load) : -1, along = last_axis(load->span);
        if (across < 0) continue;
        emit_line(w->e, "PREFETCH_COLUMNS(%s, %s, %s, i%d, %s, %s);",
                  place_address(w, &w->tensors[i], outer & ~AXIS(across)), distance_ahead(w, load),
                  w->tensors[i].strides[along], across, tile_extent(w, load, across),
                  tile_extent(w, load, along));
    }
    for (int i = 0; i < loop->computed.count; i++) write_gather_prefetch(w, loop->computed.items[i], outer);
}

void write_prefetches(CWriter *w, const Loop *loop, AxisSet outer) {
    for (int i = 0; i < w->program->nest.steps.count; i++) {
        const Step *load = w->program->nest.steps.items[i];
        if (w->prefetchers[i] != loop || transposed_axis(load) >= 0) continue;
        emit_line(w->e, "PREFETCH(%s + %s, %s);", place_address(w, &w->tensors[i], outer),
                  emit_product(w->e, "i", w->tensors[i].strides[last_axis(load->span)]),
                  distance_ahead(w, load));
    }
    for (int i = 0; i < loop->computed.count; i++) {
        const Step *step = loop->computed.items[i];
        if (load_of_indices(step))
            emit_line(w->e, "PREFETCH(%s + i, %s_next);", place_address(w, &w->tensors[step->index], outer),
                      emit_name(w->e, step));
    }
}

void write_copy_prefetch(CWriter *w, const Step *value, const char *axes) {
    if (value->kind != STEP_LOAD || w->prefetchers[value->index]) return;
    const char *ahead = distance_ahead(w, value);
    emit_line(w->e, "if (%s) routines->prefetch(%s, %s, %d, %s);", ahead, w->tensors[value->index].start,
              ahead, dtype_size(value->dtype), axes);
}
