#include "schedule/traffic.h"

#include <string.h>

#include "base/numbers.h"

static int64_t bytes_of(const Program *program, const Step *step) {
    return step_count(step, program->nest.axis_count) * dtype_size(step->dtype);
}

/* From one tile to the next, most of the time; or -1. */
static int advancing_axis(const Program *program) {
    AxisSet cut = program_cut_axes(program);
    return last_axis(cut & program->swept ? cut & program->swept : cut);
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

/* Whether another load reads the same lines first: one a few elements aside, or a few steps on along the axis
 * that tiles advance on, as in an image filter or in interleaved fields. */
static bool follows_another_load(const Program *program, const Step *load) {
    enum { MOST_STEPS = 8, MOST_BYTES_ASIDE = 16 };
    const View *own = &load->address.view;
    int axis = advancing_axis(program);
    int64_t stride = axis < 0 ? 0 : own->strides[axis];
    for (int i = 0; stride > 0 && load->kind == STEP_LOAD && i < program->nest.steps.count; i++) {
        const Step *other = program->nest.steps.items[i];
        const View *view = &other->address.view;
        if (other->kind != STEP_LOAD || other->address.buffer != load->address.buffer ||
            view->offset <= own->offset || !view_terms_equal(view, own) ||
            memcmp(view->strides, own->strides, sizeof own->strides) != 0 ||
            memcmp(other->extents, load->extents, sizeof load->extents) != 0)
            continue;
        int64_t lead = view->offset - own->offset, steps = (lead + stride / 2) / stride;
        if (steps <= MOST_STEPS &&
            magnitude(lead - steps * stride) * dtype_size(load->dtype) <= MOST_BYTES_ASIDE)
            return true;
    }
    return false;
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
                            bytes_of(program, step) >= target->cache_bytes / 256 &&
                            !follows_another_load(program, step);
        program->prefetches |= value->prefetched;
    }
}

int64_t prefetch_distance(const Program *program, const Step *step) {
    int axis = advancing_axis(program);
    if (axis < 0 || !(step->span & AXIS(axis))) return 0;
    return program->tiling.tile[axis] * step->address.view.strides[axis];
}
