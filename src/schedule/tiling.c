#include "schedule/tiling.h"

#include "base/numbers.h"
#include "schedule/axes.h"
#include "schedule/products.h"

enum {
    SHORTEST_RUN = 64,   /* of elements along the innermost axis that is still walked well */
    WIDEST_BLOCK = 128,  /* that any processor computes at once; a shorter run is padded to it */
    LONG_RUN = 256,      /* that a cache reads as well as a whole row */
    TRANSPOSED_RUN = 32, /* along the axis on which a transposed access is contiguous */
    TILE_MULTIPLE = 16,  /* so that a tile is whole vectors, however short its rows */
    FEWEST_SLABS = 16,
    PART_ELEMENTS = 384,   /* of a tile, for each part of a concat */
    TERMS_FOR_A_COPY = 32, /* that a product takes in while a plain copy moves an element */
    FEWEST_TASKS = 8,      /* that tiles and chunks leave of a small nest, when they grow to save work */
    WANTED_TASKS = 256,    /* enough to divide evenly over many cores */
};

AxisSet axes_read_again(const Nest *nest) {
    AxisSet repeated = 0;
    AxisSet reduced[nest->steps.count]; /* by step: what the reductions before it have removed */
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        reduced[i] = step->kind == STEP_REDUCE ? step->axes : 0;
        for (int k = 0; k < step->operand_count; k++) reduced[i] |= reduced[step->operands[k]->index];
        repeated |= reduced[i] & step->span;
    }
    return repeated;
}

/* How much a tile needs of the innermost axis that is not whole, so that its runs are not short. */
static int64_t run_beyond(const Nest *nest, AxisSet whole) {
    int axis = last_axis(ALL_AXES(nest->axis_count) & ~whole);
    int64_t inside = axes_volume(nest->extents, whole & ~ALL_AXES(axis + 1));
    return axis < 0 || inside >= TILE_MULTIPLE ? 1 : MIN(nest->extents[axis], SHORTEST_RUN / inside);
}

static AxisSet keep_reductions_whole(const Nest *nest, AxisSet whole, AxisSet needed, int64_t limit) {
    int innermost = nest->axis_count - 1;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->kind != STEP_REDUCE || !(step->axes & needed)) continue;
        AxisSet wanted = whole | step->axes;
        int64_t run = wanted == AXIS(innermost) ? 1 : run_beyond(nest, wanted);
        if (axes_volume(nest->extents, wanted) <= limit / run) whole = wanted;
    }
    return whole;
}

/* A slab that could be cut is kept whole only while it is small, or if its tiles would read short runs. One
 * that must be read from an outer cache is better than such runs, or another pass, if there are many. */
static int64_t largest_whole_slab(const Nest *nest, const Target *target, AxisSet again, AxisSet whole,
                                  AxisSet outside) {
    if (!target->buffer_is_cache)
        return again & ~whole ? target->row_elements : MIN(target->row_elements, 4 * target->tile_elements);
    int cut = last_axis(ALL_AXES(nest->axis_count) & ~whole);
    int64_t runs = axes_volume(nest->extents, whole & ALL_AXES(MAX(cut, 0)));
    if (!(again & ~whole) && runs * LONG_RUN <= target->row_elements / 4) return target->row_elements / 2;
    bool many = axes_volume(nest->extents, outside) >= 4 * FEWEST_SLABS;
    return many ? 4 * target->row_elements : target->row_elements;
}

/* Rows come first, and may grow a tile most: they are contiguous, and so cheap to hold. So is a reduced axis
 * together with all that lie inside it, if enough such slabs are left to share out. A transposed access needs
 * room on a second axis, so beside one only the reductions that are read again stay whole. */
static AxisSet whole_axes(const Nest *nest, const Target *target, bool transposes) {
    AxisSet again = axes_read_again(nest), innermost = AXIS(nest->axis_count - 1);
    AxisSet whole = keep_reductions_whole(nest, joined_axes(nest), again & innermost, target->row_elements);
    whole = keep_reductions_whole(nest, whole, again, target->row_elements / 4);
    AxisSet outside = ALL_AXES(MAX(first_axis(again), 0)), slab = ALL_AXES(nest->axis_count) & ~outside;
    int64_t largest_slab = largest_whole_slab(nest, target, again, whole, outside);
    int64_t slab_elements = axes_volume(nest->extents, whole | slab);
    bool small = target->buffer_is_cache && slab_elements <= target->row_elements / 2;
    if (again && slab_elements <= largest_slab &&
        axes_volume(nest->extents, outside) >= (small ? 2 : FEWEST_SLABS))
        whole |= slab;
    if (transposes) return keep_reductions_whole(nest, whole, ALL_AXES(nest->axis_count), 2 * SHORTEST_RUN);
    whole = keep_reductions_whole(nest, whole, innermost, 2 * target->tile_elements);
    return keep_reductions_whole(nest, whole, ALL_AXES(nest->axis_count), target->tile_elements);
}

/* The axis along which a large access is contiguous when the innermost one is not, or -1. */
static int transposed_axis(const Nest *nest) {
    int innermost = nest->axis_count - 1;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        const int64_t *strides = step->address.view.strides;
        if (!step->address.buffer || magnitude(strides[innermost]) <= 1) continue;
        FOR_EACH_AXIS (axis, step->span)
            if (magnitude(strides[axis]) == 1) return axis;
    }
    return -1;
}

/* The most bytes that are live at once, for each element of the largest value. */
static int64_t live_bytes_per_element(const Nest *nest) {
    int last_reader[nest->steps.count];
    int64_t largest = 1;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        last_reader[i] = -1;
        for (int k = 0; k < step->operand_count; k++) last_reader[step->operands[k]->index] = i;
        largest = MAX(largest, step_count(step, nest->axis_count));
    }
    double freed[nest->steps.count], live = 0, peak = 1;
    for (int i = 0; i < nest->steps.count; i++) freed[i] = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        live -= freed[i];
        if (last_reader[i] < 0 || step->kind == STEP_BROADCAST) continue;
        double bytes = (double)step_count(step, nest->axis_count) / (double)largest * dtype_size(step->dtype);
        freed[last_reader[i]] += bytes;
        peak = MAX(peak, live += bytes);
    }
    return (int64_t)peak;
}

/* The mean size of what the steps work on, as a part of the largest. */
static double mean_step_size(const Nest *nest) {
    double total = 0, largest = 1;
    int count = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        for (int k = 0; k < step->operand_count && step->kind != STEP_BROADCAST; k++, count++) {
            double size = (double)step_count(step->operands[k], nest->axis_count);
            total += size;
            largest = MAX(largest, size);
        }
    }
    return total / largest / MAX(count, 1);
}

/* Each part of a concat is moved by itself, and so needs some elements of its own. */
static int64_t elements_for_parts(const Nest *nest) {
    int most_parts = 0;
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_CONCAT)
            most_parts = MAX(most_parts, nest->steps.items[i]->operand_count);
    return (int64_t)most_parts * PART_ELEMENTS;
}

static int64_t tile_budget(const Nest *nest, const Target *target) {
    int64_t elements = target->tile_elements, bytes = live_bytes_per_element(nest);
    double wanted_growth = target->most_growth ? MIN(0.5 / mean_step_size(nest), target->most_growth) : 1;
    int64_t share = axes_volume(nest->extents, ALL_AXES(nest->axis_count)) / FEWEST_TASKS;
    for (int growth = 1; growth < wanted_growth && 2 * elements <= share; growth *= 2) elements *= 2;
    while (elements * bytes > target->buffer_bytes && elements > target->tile_elements / 4) elements /= 2;
    if (target->buffer_is_cache)
        elements = MAX(elements, MIN(elements_for_parts(nest), 4 * target->tile_elements));
    return MAX(elements, 1);
}

/* Each run of a large transposed tile is on a page of its own, and finding the page takes longer than reading
 * a short run. */
static bool transposes_pages(const Nest *nest, const Target *target, int across) {
    return target->buffer_is_cache && nest->extents[across] >= TRANSPOSED_RUN &&
           nest->extents[nest->axis_count - 1] >= SHORTEST_RUN &&
           axes_volume(nest->extents, ALL_AXES(nest->axis_count)) >= target->cache_bytes / 4;
}

/* For an axis that is cut, with `inside` elements within each of its own. Long runs are made about equal, and
 * of whole short ones, so that none ends in a sliver. */
static int64_t length_of_part(int64_t extent, int64_t room, int64_t inside) {
    if (inside > 1 || room <= LONG_RUN) return room < TILE_MULTIPLE ? room : room - room % TILE_MULTIPLE;
    return round_up(ceil_div(extent, ceil_div(extent, room - room % SHORTEST_RUN)), SHORTEST_RUN);
}

AxisSet choose_tile(const Nest *nest, const Target *target, int64_t tile[MAX_AXES]) {
    if (target->tiler) return target->tiler->choose_tile(nest, target, tile);
    for (int axis = 0; axis < MAX_AXES; axis++) tile[axis] = 1;
    if (!nest->axis_count) return 0;
    AxisSet all = ALL_AXES(nest->axis_count), cut = 0;
    int across = transposed_axis(nest);
    FOR_EACH_AXIS (axis, whole_axes(nest, target, across >= 0)) tile[axis] = nest->extents[axis];
    int64_t budget = tile_budget(nest, target);
    if (across >= 0 && transposes_pages(nest, target, across)) budget *= 4;
    int64_t run = target->buffer_is_cache ? MAX(budget / WIDEST_BLOCK, TRANSPOSED_RUN) : TRANSPOSED_RUN;
    if (across >= 0 && budget >= TRANSPOSED_RUN)
        tile[across] = MAX(tile[across], MIN(nest->extents[across], run));
    for (int axis = nest->axis_count - 1; axis >= 0; axis--) {
        int64_t room = budget / axes_volume(tile, all & ~AXIS(axis));
        int64_t inside = axes_volume(tile, all & ~ALL_AXES(axis + 1));
        if (inside < TILE_MULTIPLE) room = MAX(room, MIN(budget, SHORTEST_RUN) / inside);
        /* Whole outer axes must not leave a cache short runs to read. */
        if (axis == nest->axis_count - 1 && room < budget && across < 0 && target->buffer_is_cache)
            room = MAX(room, MIN(4 * room, LONG_RUN));
        /* A little more is better than a sliver left over; but only one axis is partly in a tile. */
        if (!cut && nest->extents[axis] <= room + room / 4)
            tile[axis] = nest->extents[axis];
        else if (!cut)
            tile[axis] = MAX(tile[axis], length_of_part(nest->extents[axis], room, inside));
        if (tile[axis] < nest->extents[axis]) cut |= AXIS(axis);
    }
    return cut;
}

/* In elements of a plain copy. */
static int64_t estimate_work(const Nest *nest) {
    int64_t work = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        bool costly = step->kind == STEP_COMPUTE && (prim_info[step->prim].traits & TRAIT_COSTLY);
        if (step->kind != STEP_BROADCAST) work += step_count(step, nest->axis_count) * (costly ? 4 : 1);
    }
    return work / 2;
}

/* Each chunk leaves a partial result to be stored and combined, so it takes in several tiles. */
static int64_t tiles_in_chunk(int64_t all_tiles, const Target *target) {
    if (target->tiler) return target->tiler->tiles_in_chunk(all_tiles, target);
    int64_t fewest = target->chunk_tiles / 8;
    if (target->buffer_is_cache) fewest = MIN(fewest, ceil_div(all_tiles, FEWEST_TASKS));
    return CLAMP(all_tiles / WANTED_TASKS, MAX(fewest, 2), target->chunk_tiles);
}

void choose_tasks(Program *program, const Target *target) {
    const Nest *nest = &program->nest;
    Tiling *tiling = &program->tiling;
    for (int axis = 0; axis < MAX_AXES; axis++)
        tiling->tiles[axis] = axis < nest->axis_count ? ceil_div(nest->extents[axis], tiling->tile[axis]) : 1;
    AxisSet all = ALL_AXES(nest->axis_count), cut = program_cut_axes(program);
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_REDUCE) program->swept |= nest->steps.items[i]->axes & cut;

    int64_t work = estimate_work(nest), tiles = axes_volume(tiling->tiles, all);
    tiling->swept_tiles = axes_volume(tiling->tiles, program->swept);
    tiling->chunk_count =
        ceil_div(tiling->swept_tiles, nest_has_product(nest) ? 1 : tiles_in_chunk(tiles, target));
    tiling->chunk_tiles = ceil_div(tiling->swept_tiles, tiling->chunk_count);
    tiling->chunk_count = ceil_div(tiling->swept_tiles, tiling->chunk_tiles);
    tiling->task_count = tiles / tiling->swept_tiles * tiling->chunk_count;
    tiling->product_work = nest_product_work(nest, tiling->tile);
    work += (int64_t)MIN(tiling->product_work * (double)tiles / TERMS_FOR_A_COPY, 0x1p60);
    int64_t most = MIN(tiling->task_count, target->cores ? target->cores : INT16_MAX);
    tiling->cores = (int)CLAMP(work / target->core_elements, 1, most);
}
