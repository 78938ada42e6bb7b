#include "schedule/live.h"

#include "base/numbers.h"

bool nest_is_live(const Nest *nest) {
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->address.buffer && nest->steps.items[i]->address.buffer->is_live)
            return nest->axis_count > 0;
    return false;
}

void mark_staged_live(const Nest *nest, int first) {
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->kind == STEP_STORE && step->address.buffer->index >= first)
            step->address.buffer->is_live = step->span & AXIS(0);
    }
}

void set_live_scale(Program *program, int64_t capacity) {
    int64_t common = common_divisor(program->nest.extents[0], capacity);
    program->live = (LiveScale){capacity / common, program->nest.extents[0] / common};
}

int64_t schedule_live_step(const Schedule *schedule) {
    int64_t step = 1;
    for (int i = 0; i < schedule->launches.count; i++) {
        const Program *program = schedule->launches.items[i].program;
        if (program && program->live.step)
            step *= program->live.step / common_divisor(step, program->live.step);
    }
    return step;
}

/* Whether index i of the outermost axis reaches only the i-th of as many equal parts of `count` elements. */
static bool keeps_to_its_part(const Program *program, const Step *step, int64_t count) {
    const View *view = &step->address.view;
    int64_t part = view->strides[0], low = view->offset, high = low;
    FOR_EACH_AXIS (axis, step->span & ~AXIS(0)) {
        int64_t reach = view->strides[axis] * (step->extents[axis] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    if (step->kind == STEP_STORE) high += step->index_stride * (program->tiling.chunk_count - 1);
    return (step->span & AXIS(0)) && !view->term_count && part * program->nest.extents[0] == count &&
           low >= 0 && high < part;
}

/* A product makes the first rows of its result from the first of its factors, as the graph has shown. */
static bool step_may_be_cut_short(const Program *program, const Step *step) {
    const Buffer *buffer = step->address.buffer;
    if (step->axes & AXIS(0)) return false;
    if (step->kind == STEP_PRODUCT) return keeps_to_its_part(program, step, step_count(step, MAX_AXES));
    if (!buffer || !buffer->is_live || step->kind == STEP_FACTOR) return step->kind != STEP_STORE;
    return keeps_to_its_part(program, step, buffer->count);
}

const Buffer *live_breach(const Schedule *schedule) {
    for (int i = 0; i < schedule->launches.count; i++) {
        const Program *program = schedule->launches.items[i].program;
        bool holds = program && program->live.step > 0 &&
                     (__int128_t)program->live.extent * schedule->live_capacity ==
                         (__int128_t)program->live.step * program->nest.extents[0];
        for (int k = 0; holds && k < program->nest.steps.count; k++)
            holds = step_may_be_cut_short(program, program->nest.steps.items[k]);
        for (BufferAccess access = {0}; !holds && launch_next_access(&schedule->launches.items[i], &access);)
            if ((*access.buffer)->is_live) return *access.buffer;
    }
    return NULL;
}
