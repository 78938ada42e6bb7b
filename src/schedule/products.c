#include "schedule/products.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "schedule/axes.h"

enum {
    ROW_MULTIPLE = 6,      /* that registers hold */
    AMX_ROW_MULTIPLE = 32, /* that AMX holds */
    FEW_TASKS = 8,
    TASKS_FOR_A_THREAD = 8,
    UNKNOWN_THREADS = 8,      /* that a plan is cut for if its graph does not say */
    WIDE_COLUMNS = 64,        /* whole blocks for the steps that follow */
    NARROW_COLUMNS = 32,      /* whole strips for any vectors */
    ROWS_FOR_A_WEIGHT = 108,  /* so that `b` is read from far away seldom, and the rows of `a` stay near */
    ROWS_FOR_PACKING = 216,   /* where each tile packs its own part of `b` */
    NEAR_ELEMENTS = 5 << 10,  /* of a tile that the first-level cache holds for its epilogue */
    LARGEST_TILE = 256 << 10, /* in elements, that is worth keeping a reduction or a concat in */
    WINOGRAD_TILE = 32 << 10, /* in elements */
    TASKS_IN_SMALL_WORK = 16, /* that do nothing, and take as long */
    MOST_KEPT_ELEMENTS = 4 << 20, /* of `b`, by each thread */
};

static const Step *last_product(const Nest *nest) {
    int i = nest->steps.count - 1;
    while (nest->steps.items[i]->kind != STEP_PRODUCT) i--;
    return nest->steps.items[i];
}

static int append_by_stride(const Step *step, AxisSet axes, int *order, int count) {
    while (axes) {
        int outer = first_axis(axes);
        FOR_EACH_AXIS (axis, axes)
            if (step->address.view.strides[axis] > step->address.view.strides[outer]) outer = axis;
        order[count++] = outer;
        axes &= ~AXIS(outer);
    }
    return count;
}

int product_axis_order(const Nest *nest, int order[MAX_AXES]) {
    const Step *lead = last_product(nest);
    AxisSet columns = product_column_axes(lead), spanned = 0;
    for (int i = 0; i < nest->steps.count; i++) spanned |= nest->steps.items[i]->span;
    int count = append_by_stride(lead, lead->span & ~columns, order, 0);
    FOR_EACH_AXIS (axis, spanned & ~lead->span) order[count++] = axis;
    return append_by_stride(lead, columns, order, count);
}

double nest_product_work(const Nest *nest, const int64_t *tile) {
    double work = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->kind != STEP_PRODUCT) continue;
        AxisSet columns = product_column_axes(step);
        work +=
            product_work(step->product, axes_volume(tile, step->span & ~columns), axes_volume(tile, columns));
    }
    return work;
}

typedef struct ProductTiler {
    const Nest *nest;
    AxisSet rows, columns; /* of the last product; the rows include its batch */
    AxisSet held;          /* whole, for the sake of a chain */
    AxisSet whole;         /* those, and what the other steps need whole */
    bool in_order;         /* each product has its columns innermost, and together they span every axis */
    bool b_is_small, packs_a, packs_b, forms_a;
    bool narrows; /* both factors to bfloat16, in each tile again */
    bool reduces;
    const Product *winograd; /* or NULL */
    int64_t least_rows, row_multiple;
    double small_work, enough_tasks;
    int64_t *tile;
} ProductTiler;

bool step_is_computed(const Step *step) {
    while (step->kind == STEP_BROADCAST) step = step->operands[0];
    return step->operand_count > 0;
}

bool step_finds_range(const Step *step) {
    return step->kind == STEP_REDUCE && (step->prim == PRIM_MIN || step->prim == PRIM_MAX) && !step->span &&
           step_count(step->operands[0], MAX_AXES) >= LARGEST_TILE / 2;
}

bool step_is_only_stored(const Nest *nest, const Step *step) {
    for (int i = step->index + 1; i < nest->steps.count; i++) {
        const Step *reader = nest->steps.items[i];
        for (int k = 0; reader->kind != STEP_STORE && k < reader->operand_count; k++)
            if (reader->operands[k] == step) return false;
    }
    return true;
}

static void note_product(ProductTiler *tiler, const Step *step) {
    const Product *product = step->product;
    AxisSet columns = product_column_axes(step);
    tiler->held |= step->axes | (step_is_computed(step->operands[0]) ? columns : 0);
    tiler->whole |= ALL_AXES(tiler->nest->axis_count) & ~step->span;
    tiler->in_order &= !columns || (first_axis(columns) > last_axis(step->span & ~columns) &&
                                    step->address.view.strides[last_axis(columns)] == 1);
    tiler->b_is_small &= product_b_is_small(product);
    tiler->packs_b |=
        !step->operands[1]->address.buffer->lasting || product->b_format == PRODUCT_FORMAT_BLOCKS;
    tiler->packs_a |=
        product->method == PRODUCT_BY_TILES && !product->a_is_tile && product->a_depth_stride != 1;
    tiler->least_rows = MAX(tiler->least_rows, product_least_tile_rows(product));
    if (product->precision != PRODUCT_IN_FULL && product->method != PRODUCT_BY_WINOGRAD) {
        tiler->packs_a = tiler->packs_b = tiler->narrows = true;
        tiler->row_multiple = AMX_ROW_MULTIPLE;
    }
    if (product->method == PRODUCT_BY_WINOGRAD) tiler->winograd = product;
    if (product_has_groups_in_columns(product)) tiler->row_multiple = DEPTHWISE_PLACES;
    if (product->a_format && product->method != PRODUCT_DEPTHWISE) {
        tiler->forms_a = true;
        tiler->row_multiple = AMX_ROW_MULTIPLE;
        tiler->least_rows = MAX(tiler->least_rows, AMX_ROW_MULTIPLE);
    }
    if (product_suits_byte_winograd(product)) {
        tiler->row_multiple = product_rows_in_a_line_of_squares(product);
        tiler->least_rows = MAX(ROWS_FOR_PACKING, tiler->row_multiple);
        tiler->packs_b = true;
    }
}

static ProductTiler tiler_for(const Nest *nest, int64_t *tile) {
    const Step *lead = last_product(nest);
    ProductTiler tiler = {nest, .columns = product_column_axes(lead), .in_order = true, .b_is_small = true,
                          .row_multiple = ROW_MULTIPLE};
    tiler.tile = tile;
    tiler.rows = lead->span & ~tiler.columns;
    AxisSet spanned = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (!step_finds_range(step) || !step_is_only_stored(nest, step)) tiler.whole |= step->axes;
        tiler.reduces |= step->kind == STEP_REDUCE;
        if (step->kind != STEP_PRODUCT) continue;
        note_product(&tiler, step);
        spanned |= step->span | step->axes;
    }
    tiler.whole |= tiler.held;
    tiler.in_order &= spanned == ALL_AXES(nest->axis_count);
    return tiler;
}

/* Gives the tile about so many elements on these axes, from the innermost on, in parts that are about equal.
 */
static void fill(const ProductTiler *tiler, AxisSet axes, int64_t wanted, int64_t multiple) {
    int64_t *tile = tiler->tile;
    FOR_EACH_AXIS (axis, axes & ~tiler->whole) tile[axis] = 1;
    for (AxisSet rest = axes & ~tiler->whole; rest; rest &= ~AXIS(last_axis(rest))) {
        int axis = last_axis(rest);
        int64_t extent = tiler->nest->extents[axis], inside = axes_volume(tile, axes);
        int64_t step = multiple / common_divisor(multiple, inside), room = MAX(wanted, multiple) / inside;
        if (room < step) step = 1;
        int64_t parts = MAX((extent + (tiler->winograd ? room - 1 : room / 2)) / MAX(room, 1), 1);
        tile[axis] = room ? MIN(round_up(ceil_div(extent, parts), step), extent) : 1;
        if (tile[axis] < extent) return;
    }
}

static double task_count(const ProductTiler *tiler) {
    double count = 1;
    for (int axis = 0; axis < tiler->nest->axis_count; axis++)
        count *= (double)ceil_div(tiler->nest->extents[axis], tiler->tile[axis]);
    return count;
}

/* A short launch is cut finer still, so that even two cores end together. */
static bool is_even(const ProductTiler *tiler) {
    double work = nest_product_work(tiler->nest, tiler->tile), tasks = task_count(tiler);
    return tasks >= tiler->enough_tasks || work <= tiler->small_work / (tasks < FEW_TASKS ? FEW_TASKS : 1);
}

static bool is_fine_enough(const ProductTiler *tiler) {
    return task_count(tiler) >= ENOUGH_PRODUCT_TASKS ||
           nest_product_work(tiler->nest, tiler->tile) <= tiler->small_work;
}

/* Of any value of the tile, on these axes. */
static int64_t most_elements(const ProductTiler *tiler, AxisSet axes) {
    int64_t most = 1;
    for (int i = 0; i < tiler->nest->steps.count; i++) {
        const Step *step = tiler->nest->steps.items[i];
        if (step->operand_count) most = MAX(most, axes_volume(tiler->tile, step->span & axes));
    }
    return most;
}

static void shape_tile(const ProductTiler *tiler) {
    int64_t all_rows = axes_volume(tiler->nest->extents, tiler->rows), columns = WIDE_COLUMNS;
    if (tiler->b_is_small)
        columns = NEAR_ELEMENTS / 4;
    else if (all_rows * WIDE_COLUMNS < NEAR_ELEMENTS / 4)
        columns = 4 * WIDE_COLUMNS;
    fill(tiler, tiler->columns, columns, WIDE_COLUMNS);
    int64_t rows = MAX(NEAR_ELEMENTS / most_elements(tiler, ~tiler->rows), tiler->least_rows);
    if (!tiler->b_is_small && (tiler->columns & ~tiler->whole))
        rows = tiler->packs_b ? ROWS_FOR_PACKING : ROWS_FOR_A_WEIGHT;
    fill(tiler, tiler->rows, rows, tiler->row_multiple);
    while (!is_even(tiler)) {
        bool may_narrow =
            columns > (tiler->b_is_small || all_rows < ROW_MULTIPLE ? WIDE_COLUMNS : NARROW_COLUMNS);
        if (rows > tiler->least_rows && (tiler->b_is_small || columns <= WIDE_COLUMNS)) {
            rows = MAX(rows / 2, tiler->least_rows);
            fill(tiler, tiler->rows, rows, tiler->row_multiple);
        } else if (may_narrow) {
            columns /= 2;
            fill(tiler, tiler->columns, columns, columns < WIDE_COLUMNS ? NARROW_COLUMNS : WIDE_COLUMNS);
        } else {
            return;
        }
    }
}

/* Each tile packs its own part of a factor, so it is large, if the threads are few. */
static void shape_packing_tile(const ProductTiler *tiler, int threads) {
    for (int64_t rows = ROWS_FOR_PACKING, columns = 4 * WIDE_COLUMNS;;) {
        fill(tiler, tiler->columns, columns, WIDE_COLUMNS);
        fill(tiler, tiler->rows, rows, tiler->row_multiple);
        if (task_count(tiler) >= (tiler->narrows ? 2 : 4) * threads || is_even(tiler) ||
            rows <= tiler->least_rows)
            return;
        if (columns > WIDE_COLUMNS && (!tiler->packs_a || columns > rows))
            columns /= 2;
        else
            rows = MAX(rows / 2, tiler->least_rows);
    }
}

/* Each tile copies or reforms its own rows of bytes, so it is wide, if the threads are few. */
static void shape_byte_tile(const ProductTiler *tiler, int threads) {
    int64_t rows = MAX(tiler->packs_b ? ROWS_FOR_PACKING : 3 * AMX_ROW_MULTIPLE, tiler->least_rows);
    for (int64_t columns = 2 * WIDE_COLUMNS;;) {
        fill(tiler, tiler->columns, columns, NARROW_COLUMNS);
        fill(tiler, tiler->rows, rows, tiler->row_multiple);
        if (task_count(tiler) >= 2 * threads || is_even(tiler) || columns == NARROW_COLUMNS) return;
        if (rows > tiler->least_rows && columns <= WIDE_COLUMNS)
            rows = MAX(rows / 2, tiler->least_rows);
        else
            columns /= 2;
    }
}

/* Whole images, or whole lines of squares, that have at most so many squares if they can. */
static void fill_with_squares(const ProductTiler *tiler, int64_t squares) {
    int64_t height = tiler->winograd->spatial[PRODUCT_SPATIAL_RANK - 2].places;
    int64_t width = tiler->winograd->spatial[PRODUCT_SPATIAL_RANK - 1].places;
    int64_t lines = MAX(squares / ceil_div(width, 4), 1), images = lines / ceil_div(height, 4);
    if (images)
        fill(tiler, tiler->rows, images * height * width, height * width);
    else
        fill(tiler, tiler->rows, lines * 4 * width, 4 * width);
}

/* Each tile transforms its part of the filter and all of its inputs, so it is large, if the threads are few.
 */
static void shape_winograd_tile(const ProductTiler *tiler, int threads) {
    fill_with_squares(tiler, product_most_squares(tiler->winograd));
    for (int64_t columns = 4 * WIDE_COLUMNS; columns >= NARROW_COLUMNS; columns /= 2) {
        fill(tiler, tiler->columns, columns, NARROW_COLUMNS);
        if (most_elements(tiler, ~0U) <= WINOGRAD_TILE && task_count(tiler) >= 2 * threads) return;
    }
}

/* Of the busiest thread, as work. A task has a cost of its own, and one panel fills half of the widest strip.
 */
static double longest_share(const ProductTiler *tiler, int threads) {
    bool is_narrow = axes_volume(tiler->tile, tiler->columns) < NARROW_COLUMNS;
    double work = nest_product_work(tiler->nest, tiler->tile) * (is_narrow ? 1.15 : 1);
    return ceil(task_count(tiler) / threads) * (work + tiler->small_work / TASKS_IN_SMALL_WORK);
}

/* Smaller tiles are slower, so they are cut further only where threads would otherwise wait. The bits of a
 * product and of elementwise steps depend on no tile; those of a reduction might. */
static void cut_for_threads(const ProductTiler *tiler, int threads) {
    double tasks = task_count(tiler), least = longest_share(tiler, threads);
    if (tasks >= 0.85 * ceil(tasks / threads) * threads) return;
    int64_t best[MAX_AXES], rows = axes_volume(tiler->tile, tiler->rows);
    memcpy(best, tiler->tile, sizeof best);
    for (int64_t columns = axes_volume(tiler->tile, tiler->columns);;) {
        for (int parts = 1; parts <= 8 && parts * ROW_MULTIPLE <= MAX(rows, ROW_MULTIPLE);
             parts += 1 + parts / 4) {
            if (tiler->winograd)
                fill_with_squares(tiler, product_most_squares(tiler->winograd) / parts);
            else
                fill(tiler, tiler->rows, rows / parts, tiler->row_multiple);
            double share = longest_share(tiler, threads);
            if (share > 0.93 * least) continue;
            least = share;
            memcpy(best, tiler->tile, sizeof best);
        }
        if (columns <= PANEL_COLUMNS || !(tiler->columns & ~tiler->whole)) break;
        columns = columns > NARROW_COLUMNS ? round_up(columns / 2, NARROW_COLUMNS) : PANEL_COLUMNS;
        fill(tiler, tiler->columns, columns, MIN(columns, NARROW_COLUMNS));
    }
    memcpy(tiler->tile, best, sizeof best);
}

/* Whether the tile is still a good one, with the axes that other steps need whole. */
static bool can_hold_whole(const ProductTiler *tiler) {
    const Step *lead = last_product(tiler->nest);
    int64_t rows = axes_volume(tiler->tile, product_matrix_axes(lead) & tiler->rows);
    return is_fine_enough(tiler) && most_elements(tiler, ~0U) <= LARGEST_TILE &&
           rows >= MIN(lead->product->rows, ROW_MULTIPLE);
}

static bool is_bare(const Nest *nest) {
    int products = 0, others = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        products += step->kind == STEP_PRODUCT;
        others += step->operand_count && step->kind != STEP_PRODUCT && step->kind != STEP_BROADCAST &&
                  !(step->kind == STEP_STORE && step->operands[0]->kind == STEP_PRODUCT);
    }
    return products == 1 && !others;
}

/* A `b` that is not packed beforehand is packed once for all the tiles that share it, if those follow each
 * other. */
static void choose_kept(const Nest *nest, AxisSet cut) {
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->kind != STEP_PRODUCT) continue;
        Product *product = step->product;
        product->keeps_b = !(product_column_axes(step) & cut) && (product_matrix_axes(step) & cut) &&
                           product->columns == product->c_row_stride && product->method != PRODUCT_BY_DOTS &&
                           product->method != PRODUCT_BY_WINOGRAD &&
                           product->b_format != PRODUCT_FORMAT_BLOCKS &&
                           product->depth <= MOST_KEPT_ELEMENTS / round_up(product->columns, PANEL_COLUMNS);
    }
}

/* Only the product and its softmax may sum up the keys. A reduction that is there twice is also read for
 * other rows, which reach further. */
static bool may_end_early(const Nest *nest, const Step *product) {
    int peaks = 0, sums = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if ((step->kind == STEP_STORE || step->faults) && (step->span & product->axes)) return false;
        if (step == product || !(step->axes & product->axes)) continue;
        if (step->kind != STEP_REDUCE || step->softmax != product->softmax || step->axes != product->axes)
            return false;
        peaks += step->prim == PRIM_MAX;
        sums += step->prim != PRIM_MAX;
    }
    return peaks <= 1 && sums <= 1;
}

const Step *find_shortener(const Nest *nest) {
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i], *reach = product_reach(step);
        if (reach && reach->kind == STEP_LOAD && may_end_early(nest, step)) return step;
    }
    return NULL;
}

bool choose_product_tile(const Nest *nest, const Target *target, int threads, int64_t tile[MAX_AXES],
                         AxisSet *cut) {
    ProductTiler tiler = tiler_for(nest, tile);
    tiler.small_work = (double)target->product_work;
    for (int axis = 0; axis < MAX_AXES; axis++)
        tile[axis] = tiler.whole & AXIS(axis) ? nest->extents[axis] : 1;
    if (!threads) threads = UNKNOWN_THREADS;
    /* Whether the nest is split must not depend on the threads. */
    int shaped_for = tiler.whole != tiler.held || tiler.reduces ? UNKNOWN_THREADS : threads;
    tiler.enough_tasks = MIN(TASKS_FOR_A_THREAD * shaped_for, ENOUGH_PRODUCT_TASKS);
    bool may_be_large = !tiler.whole && axes_volume(nest->extents, tiler.rows) >= 4 * ROW_MULTIPLE;
    if (tiler.winograd)
        shape_winograd_tile(&tiler, shaped_for);
    else if (tiler.forms_a && may_be_large && (!tiler.b_is_small || tiler.packs_b))
        shape_byte_tile(&tiler, shaped_for);
    else if ((tiler.packs_a || tiler.packs_b) && !tiler.b_is_small && may_be_large)
        shape_packing_tile(&tiler, shaped_for);
    else
        shape_tile(&tiler);
    bool suits = tiler.in_order && (tiler.whole == tiler.held || can_hold_whole(&tiler));
    if (!suits && !is_bare(nest)) return false;
    if (!tiler.reduces) cut_for_threads(&tiler, threads);
    *cut = 0;
    for (int axis = 0; axis < nest->axis_count; axis++)
        *cut |= tile[axis] < nest->extents[axis] ? AXIS(axis) : 0;
    choose_kept(nest, *cut);
    return true;
}
