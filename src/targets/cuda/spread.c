#include "targets/cuda/spread.h"

#include "base/numbers.h"
#include "schedule/axes.h"

enum {
    USUAL_BLOCK = 256,
    MOST_HELD = 32,       /* elements of one value in a thread, before the block is doubled */
    JOINED_THREADS = 128, /* so that a thread's elements lie in few parts of a concat */
};

static bool is_contiguous(const Step *step, int innermost) {
    return step->address.buffer && (step->span & AXIS(innermost)) &&
           step->address.view.strides[innermost] == 1;
}

bool access_packs(const Step *step, int innermost, int pack) {
    const View *view = &step->address.view;
    if (pack == 1 || !is_contiguous(step, innermost)) return false;
    int64_t terms = view->offset | step->index_stride;
    FOR_EACH_AXIS (axis, step->span & ~AXIS(innermost)) terms |= view->strides[axis];
    for (int i = 0; i < view->term_count; i++) terms |= view->terms[i].scale;
    return terms % pack == 0;
}

int transposed_along(const Step *step, int innermost) {
    const int64_t *strides = step->address.view.strides;
    if (step->kind != STEP_LOAD || !(step->span & AXIS(innermost)) || magnitude(strides[innermost]) <= 1)
        return -1;
    FOR_EACH_AXIS (axis, step->span)
        if (magnitude(strides[axis]) == 1) return axis;
    return -1;
}

/* No pack may straddle an edge, of the tile or of a part. A store that could not use it would be scattered.
 */
static bool pack_fits(const Program *program, int pack) {
    int innermost = program->nest.axis_count - 1;
    bool used = false;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        bool packs = access_packs(step, innermost, pack);
        if ((step->span & AXIS(innermost)) && step->extents[innermost] % pack) return false;
        if (step->kind == STEP_STORE && is_contiguous(step, innermost) && !packs) return false;
        for (int k = 0; step->kind == STEP_CONCAT && step->axes == AXIS(innermost) && k < step->operand_count;
             k++)
            if (step->operands[k]->extents[innermost] % pack) return false;
        used |= packs;
    }
    return used && program->tiling.tile[innermost] % pack == 0;
}

static int choose_pack(const Program *program) {
    int widest = 1;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        if (is_contiguous(step, program->nest.axis_count - 1)) widest = MAX(widest, dtype_size(step->dtype));
    }
    int pack = PACK_BYTES / widest;
    while (pack > 1 && !pack_fits(program, pack)) pack /= 2;
    return pack;
}

/* Takes up to `most` times as many threads for each of the axes, from the innermost outwards. */
static void deal_threads(Spread *spread, const int64_t *places, AxisSet axes, int most, int *left) {
    for (int axis = last_axis(axes); axis >= 0; axis = last_axis(axes & ALL_AXES(axis))) {
        int factor = (int)MIN(power_of_two_from(places[axis]) / spread->threads[axis], MIN(most, *left));
        spread->threads[axis] *= factor;
        *left /= factor;
    }
}

Spread spread_for(const Program *program) {
    const Nest *nest = &program->nest;
    if (!nest->axis_count) return (Spread){.block = WARP, .pack = 1};
    int innermost = nest->axis_count - 1;
    Spread spread = {.pack = choose_pack(program)};
    int64_t places[MAX_AXES], volume = 1;
    AxisSet all = ALL_AXES(nest->axis_count), reduced = 0;
    FOR_EACH_AXIS (axis, all) {
        places[axis] = program->tiling.tile[axis] / (axis == innermost ? spread.pack : 1);
        volume *= size_class(program->tiling.tile[axis]);
        spread.threads[axis] = 1;
    }
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_REDUCE) reduced |= nest->steps.items[i]->axes;

    /* First a warp along memory; then the axes on which threads need nothing from each other. */
    int left = spread.block = volume > USUAL_BLOCK * MOST_HELD ? 2 * USUAL_BLOCK : USUAL_BLOCK;
    bool joined = joined_axes(nest) & AXIS(innermost);
    deal_threads(&spread, places, AXIS(innermost), joined ? JOINED_THREADS : WARP, &left);
    deal_threads(&spread, places, all & ~reduced, left, &left);
    deal_threads(&spread, places, reduced, left, &left);
    spread.threads[0] *= left;
    FOR_EACH_AXIS (axis, all)
        spread.repeats[axis] = (int)size_class(ceil_div(places[axis], spread.threads[axis]));
    return spread;
}

int spread_team(const Spread *spread, int axis_count, AxisSet axes) {
    int team = 0;
    for (int axis = axis_count - 1, lowest = 1; axis >= 0; lowest *= spread->threads[axis--])
        if (axes & AXIS(axis)) team |= (spread->threads[axis] - 1) * lowest;
    return team;
}
