#include "schedule/traffic.h"

static int64_t bytes_of(const Program *program, const Step *step) {
    return step_count(step, program->nest.axis_count) * dtype_size(step->dtype);
}

/* How many adjacent bytes a tile of the store writes at a time. */
static int64_t stretch_bytes(const Program *program, const Step *store) {
    int64_t run = 1;
    for (int axis = program->nest.axis_count - 1; axis >= 0; axis--) {
        int64_t repeats = program->values[store->index].repeats[axis];
        if (repeats > 1 && store->address.view.strides[axis] != run) break;
        run *= repeats;
    }
    return run * dtype_size(store->dtype);
}

/* A smaller result may still be in the cache when it is read. */
static bool worth_streaming(const Program *program, const Target *target, const Step *store) {
    return bytes_of(program, store) >= target->cache_bytes / 2 &&
           stretch_bytes(program, store) >= SHORTEST_STREAM;
}

void plan_traffic(Program *program, const Target *target) {
    const Nest *nest = &program->nest;
    int64_t traffic = 0;
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->address.buffer) traffic += bytes_of(program, nest->steps.items[i]);
    /* A product waits on its arithmetic, and prefetches for itself. */
    if (traffic < target->cache_bytes / 2 || program->tiling.product_work) return;
    AxisSet cut = program_cut_axes(program);
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        TileValue *value = &program->values[i];
        bool writes_anew = step->kind == STEP_STORE && !nest_loads(nest, step->address.buffer);
        value->streams = writes_anew && worth_streaming(program, target, step);
        /* A small tensor stays in the cache from one tile that needs it to the next. */
        value->prefetched = (step->kind == STEP_LOAD || (writes_anew && !value->streams)) &&
                            (step->span & cut) && traffic >= target->cache_bytes &&
                            bytes_of(program, step) >= target->cache_bytes / 256;
        program->prefetches |= value->prefetched;
    }
}

int64_t prefetch_distance(const Program *program, const Step *step) {
    AxisSet cut = program_cut_axes(program);
    int axis = last_axis(cut & program->swept ? cut & program->swept : cut);
    if (axis < 0 || !(step->span & AXIS(axis))) return 0;
    return program->tiling.tile[axis] * step->address.view.strides[axis];
}
