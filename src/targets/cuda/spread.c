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
static void deal_threads(Spread *spread, const int64_t *packs, AxisSet axes, int most, int *left) {
    for (int axis = last_axis(axes); axis >= 0; axis = last_axis(axes & ALL_AXES(axis))) {
        int factor = (int)MIN(power_of_two_from(packs[axis]) / spread->threads[axis], MIN(most, *left));
        spread->threads[axis] *= factor;
        *left /= factor;
    }
}

/* Twice the usual fits if only one tensor of float32s or less is as large as the nest. */
int64_t row_in_a_block(const Nest *nest) {
    int bytes = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->span != ALL_AXES(nest->axis_count)) continue;
        if (dtype_size(step->dtype) > 4) return BLOCK_ELEMENTS;
        if (step->kind == STEP_LOAD || step->kind == STEP_GATHER) bytes += 4;
    }
    return bytes <= 4 ? 2 * BLOCK_ELEMENTS : BLOCK_ELEMENTS;
}

Spread spread_for(const Program *program, const Target *target) {
    const Nest *nest = &program->nest;
    if (!nest->axis_count) return (Spread){.block = WARP, .cluster = 1, .pack = 1};
    int innermost = nest->axis_count - 1;
    Spread spread = {.cluster = 1, .pack = choose_pack(program)};
    int64_t packs[MAX_AXES], volume = 1;
    AxisSet all = ALL_AXES(nest->axis_count), reduced = 0;
    FOR_EACH_AXIS (axis, all) {
        packs[axis] = program->tiling.tile[axis] / (axis == innermost ? spread.pack : 1);
        volume *= size_class(program->tiling.tile[axis]);
        spread.threads[axis] = 1;
    }
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_REDUCE) reduced |= nest->steps.items[i]->axes;

    spread.block = volume > USUAL_BLOCK * MOST_HELD ? 2 * USUAL_BLOCK : USUAL_BLOCK;
    if ((reduced & AXIS(innermost)) && volume > BLOCK_ELEMENTS)
        spread.cluster =
            (int)MIN(power_of_two_from(volume) / BLOCK_ELEMENTS, target->row_elements / (2 * BLOCK_ELEMENTS));

    /* First a warp along memory; then the axes on which threads need nothing from each other. */
    int left = spread.block * spread.cluster;
    bool joined = joined_axes(nest) & AXIS(innermost);
    deal_threads(&spread, packs, AXIS(innermost), joined ? JOINED_THREADS : WARP, &left);
    deal_threads(&spread, packs, all & ~reduced, left, &left);
    deal_threads(&spread, packs, reduced, left, &left);
    spread.threads[0] *= left;
    FOR_EACH_AXIS (axis, all)
        spread.repeats[axis] = (int)size_class(ceil_div(packs[axis], spread.threads[axis]));
    return spread;
}

int spread_held(const Spread *spread, int axis_count, AxisSet span) {
    int count = span && last_axis(span) == axis_count - 1 ? spread->pack : 1;
    FOR_EACH_AXIS (axis, span) count *= spread->repeats[axis];
    return count;
}

int spread_team(const Spread *spread, int axis_count, AxisSet axes) {
    int team = 0;
    for (int axis = axis_count - 1, lowest = 1; axis >= 0; lowest *= spread->threads[axis--])
        if (axes & AXIS(axis)) team |= (spread->threads[axis] - 1) * lowest;
    return team;
}
