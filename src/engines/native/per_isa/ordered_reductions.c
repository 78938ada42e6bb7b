/* Reductions of floats in the order of generated code. Each part names what it follows in codegen/c. */
#include <string.h>

#include "base/numbers.h"
#include "codegen/c/cpu.h"
#include "codegen/c/support.h"
#include "engines/native/native.h"
#include "engines/native/understudy.h"
#include "graph/scalar_meaning.h"

typedef struct Reducing {
    const OrderedReduction *reduction;
    Combine how;
    bool wide; /* float64 */
    int64_t size;
    int64_t extents[MAX_AXES];
    const char *terms;
    char *totals, *takers; /* those that take the terms: the recent ones of a blocked sum */
    int64_t *unsettled, limit;
} Reducing;

static Reducing start(const Instruction *instruction, char *const *at, const Tile *tile) {
    const OrderedReduction *reduction = instruction->description;
    const Step *step = reduction->step;
    Reducing reducing = {reduction,
                         step->prim == PRIM_ADD   ? COMBINE_ADD
                         : step->prim == PRIM_MUL ? COMBINE_MUL
                         : step->prim == PRIM_MIN ? COMBINE_MIN
                                                  : COMBINE_MAX,
                         step->dtype == FUSEL_FLOAT64,
                         dtype_size(step->dtype),
                         .terms = at[0],
                         .totals = at[1],
                         .takers = at[1] + (reduction->blocked ? reduction->room : 0),
                         .unsettled = (int64_t *)(at[1] + 2 * reduction->room),
                         .limit = TERMS_IN_A_RUN};
    FOR_EACH_AXIS (axis, step->operands[0]->span) {
        reducing.extents[axis] = reduction->cut & AXIS(axis) ? tile->extents[axis] : reduction->extents[axis];
        if (step->span & AXIS(axis)) reducing.limit *= reducing.extents[axis];
    }
    return reducing;
}

static double combine_doubles(Combine how, double a, double b) {
    return how == COMBINE_ADD   ? a + b
           : how == COMBINE_MUL ? a * b
           : how == COMBINE_MIN ? MIN_FLOAT64(a, b)
                                : MAX_FLOAT64(a, b);
}

/* write_reduction_start */
static void clear(const Reducing *r) {
    float identity = vector_identity(r->how)[0];
    int64_t count = (1 + r->reduction->blocked) * r->reduction->room / r->size;
    for (int64_t i = 0; r->wide && i < count; i++) ((double *)r->totals)[i] = identity;
    for (int64_t i = 0; !r->wide && i < count; i += LANES)
        vector_store(r->totals + 4 * i, vector_splat(identity));
    *r->unsettled = 0;
}

/* write_reduction_end */
static void settle(const Reducing *r) {
    if (!r->reduction->blocked) return;
    const Routines *routines = &PER_ISA(native_routines);
    if (r->wide)
        routines->settle_FLOAT64((double *)r->totals, (double *)r->takers, r->reduction->room / r->size);
    else
        routines->settle_FLOAT32((float *)r->totals, (float *)r->takers, r->reduction->room / r->size);
    *r->unsettled = 0;
}

/* write_settling */
static void count_terms(const Reducing *r, int64_t count) {
    if ((*r->unsettled += count) >= r->limit) settle(r);
}

/* write_terms and write_run_end, for terms that lie along the vectors */

VECTOR_FUNCTION void total_floats(Combine how, float *total, const char *from, int64_t count) {
    vfloat a = vector_identity(how), b = a;
    for (; count >= 2 * LANES; count -= 2 * LANES, from += 2 * VECTOR_BYTES) {
        a = vector_combine(how, a, vector_load(from));
        b = vector_combine(how, b, vector_load(from + VECTOR_BYTES));
    }
    for (; count > 0; count -= LANES, from += VECTOR_BYTES) {
        vfloat terms = count >= LANES ? vector_load(from) : vector_load_terms(how, from, (int)count);
        vfloat newest = vector_combine(how, a, terms);
        a = b, b = newest;
    }
    combine_total(how, total, vector_combine(how, a, b));
}

static void total_doubles(Combine how, double *total, const double *from, int64_t count, int width) {
    double identity = vector_identity(how)[0];
    for (int lane = 0; lane < width; lane++) {
        double a = identity, b = identity;
        for (int64_t i = 0; i < count; i += width) {
            double newest = combine_doubles(how, a, i + lane < count ? from[i + lane] : identity);
            a = b, b = newest;
        }
        *total = combine_doubles(how, *total, combine_doubles(how, a, b));
    }
}

static void total_runs(const Reducing *r, char *to, const char *from, int64_t length) {
    for (; length > 0; length -= RUN_LENGTH, from += RUN_LENGTH * r->size) {
        if (r->wide)
            total_doubles(r->how, (double *)to, (const double *)from, MIN(length, RUN_LENGTH),
                          r->reduction->half_width ? LANES / 2 : LANES);
        else if (r->how == COMBINE_ADD) /* the usual two get loops of their own */
            total_floats(COMBINE_ADD, (float *)to, from, MIN(length, RUN_LENGTH));
        else if (r->how == COMBINE_MAX)
            total_floats(COMBINE_MAX, (float *)to, from, MIN(length, RUN_LENGTH));
        else
            total_floats(r->how, (float *)to, from, MIN(length, RUN_LENGTH));
        count_terms(r, 1);
    }
}

/* The same for terms that each have a total of their own. */
static void combine_each(const Reducing *r, char *to, const char *from, int64_t length) {
    for (int64_t i = 0; r->wide && i < length; i++)
        ((double *)to)[i] = combine_doubles(r->how, ((double *)to)[i], ((const double *)from)[i]);
    for (int64_t i = 0; !r->wide && i < length; i += LANES) {
        int count = (int)MIN(length - i, LANES);
        deliver_totals(r->how, to + 4 * i, vector_load_first(from + 4 * i, count), count, false);
    }
    count_terms(r, length);
}

/* Counts through some axes in row-major order. Starts with no more than `axes` set. */
typedef struct Odometer {
    AxisSet axes;
    int64_t index[MAX_AXES], from, to; /* the offsets are in bytes */
} Odometer;

static bool advance(const Reducing *r, Odometer *at) {
    for (int axis = last_axis(at->axes); axis >= 0; axis = last_axis(at->axes & ALL_AXES(axis))) {
        int64_t steps = at->index[axis] + 1 < r->extents[axis] ? 1 : -at->index[axis];
        at->index[axis] += steps;
        at->from += steps * r->reduction->from_strides[axis] * r->size;
        at->to += steps * r->reduction->to_strides[axis] * r->size;
        if (steps == 1) return true;
    }
    return false;
}

/* write_nest. A flat loop takes the rows as one. */
static void reduce_by_vectors(const Reducing *r) {
    const Step *step = r->reduction->step;
    AxisSet span = step->operands[0]->span;
    int column = last_axis(span);
    int64_t length = r->extents[column], filled = 0;
    double run[RUN_LENGTH];
    Odometer at = {.axes = span & ~AXIS(column)};
    do {
        if (r->reduction->form != LOOP_FLAT)
            (step->span & AXIS(column) ? combine_each : total_runs)(r, r->takers + at.to, r->terms + at.from,
                                                                    length);
        for (int64_t done = 0, part; r->reduction->form == LOOP_FLAT && done < length; done += part) {
            part = MIN(length - done, RUN_LENGTH - filled);
            memcpy((char *)run + filled * r->size, r->terms + at.from + done * r->size,
                   (size_t)(part * r->size));
            if ((filled += part) == RUN_LENGTH) total_runs(r, r->takers, (char *)run, filled), filled = 0;
        }
    } while (advance(r, &at));
    total_runs(r, r->takers, (char *)run, filled);
}

/* write_plane_reduction */
static void reduce_by_planes(const Reducing *r) {
    const OrderedReduction *reduction = r->reduction;
    const Routines *routines = &PER_ISA(native_routines);
    ReducedPlane plane = plane_to_reduce(reduction->step);
    int64_t rows = r->extents[plane.row], columns = r->extents[plane.column],
            stride = reduction->from_strides[plane.row];
    CopyAxis layers = {1, 0, 0};
    if (plane.layer >= 0)
        layers = (CopyAxis){r->extents[plane.layer], reduction->to_strides[plane.layer],
                            reduction->from_strides[plane.layer]};
    Odometer at = {.axes = plane.outer};
    do {
        float *to = (float *)(r->takers + at.to);
        const float *from = (const float *)(r->terms + at.from);
        if (plane.keeps_columns)
            routines->total_columns(r->how, to, from, stride, rows, columns, &layers, false);
        else
            routines->total_rows(r->how, to, from, stride, rows, columns);
        count_terms(r, plane.keeps_columns ? layers.extent * columns : rows);
    } while (advance(r, &at));
}

static void reduce_tile(const Instruction *instruction, char *const *at, const Tile *tile, bool first_tile) {
    Reducing reducing = start(instruction, at, tile);
    bool accumulates = reducing.reduction->accumulates;
    if (first_tile || !accumulates) clear(&reducing);
    (reducing.reduction->form == LOOP_PLANES ? reduce_by_planes : reduce_by_vectors)(&reducing);
    if (!accumulates) settle(&reducing);
}

static void settle_task(const Instruction *instruction, char *const *at, const Tile *tile,
                        bool first_tile __attribute__((unused))) {
    Reducing reducing = start(instruction, at, tile);
    settle(&reducing);
}

const OrderedLoops PER_ISA(ordered_loops) = {reduce_tile, settle_task};
