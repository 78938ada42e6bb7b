/* Interpolation: each result is a weighted sum of a few gathered elements, its taps. */
#include <math.h>

#include "ops/composites/checks.h"

/* Both have an axis for the taps before the axes of the places. */
typedef struct Taps {
    Node *indices, *weights;
} Taps;

static Node *polynomial(Graph *graph, Node *x, const double coefficients[4]) {
    Node *y = op_constant_like(graph, x, coefficients[0]);
    for (int i = 1; i < 4; i++) y = op_with_scalar(graph, PRIM_ADD, op_mul(graph, y, x), coefficients[i]);
    return y;
}

/* The cubic kernel is Keys's. */
static Node *kernel_at(Graph *graph, Node *distance, const Sampling *sampling) {
    if (sampling->interpolation == INTERPOLATE_NEAREST) return op_fill_like(graph, distance, 1);
    if (sampling->interpolation == INTERPOLATE_LINEAR)
        return op_with_scalar(graph, PRIM_MAX, op_scalar_with(graph, PRIM_SUB, 1, distance), 0);
    double a = sampling->cubic_slope;
    Node *near = polynomial(graph, distance, (double[]){a + 2, -a - 3, 0, 1});
    Node *far =
        polynomial(graph, op_with_scalar(graph, PRIM_MIN, distance, 2), (double[]){a, -5 * a, 8 * a, -4 * a});
    return graph_select(graph, op_with_scalar(graph, PRIM_LESS_EQUAL, distance, 1), near, far);
}

/* 0 if the outside does not repeat. */
static double period_of(int64_t extent, PadMode outside) {
    return (double)(outside == PAD_SYMMETRIC ? 2 * extent
                    : outside == PAD_REFLECT ? MAX(2 * extent - 2, 1)
                                             : 0);
}

/* Places with the same samples, and so near that their taps differ as floats. */
static Node *brought_near(Graph *graph, Node *places, int64_t extent, PadMode outside) {
    enum { PAST_ANY_TAP = 3 };
    double period = period_of(extent, outside);
    if (period) return op_with_scalar(graph, PRIM_REM, places, period);
    return op_clip(graph, places, op_constant_like(graph, places, -PAST_ANY_TAP),
                   op_constant_like(graph, places, (double)(extent - 1 + PAST_ANY_TAP)));
}

/* Whole places, as floats, brought inside the extent. */
static Node *folded_inside(Graph *graph, Node *places, int64_t extent, PadMode outside) {
    double period = period_of(extent, outside);
    if (period) {
        places = op_with_scalar(graph, PRIM_MOD, places, period);
        places = graph_binary(graph, PRIM_MIN, places,
                              op_scalar_with(graph, PRIM_SUB, period - (outside == PAD_SYMMETRIC), places));
    }
    return op_clip(graph, places, op_constant_like(graph, places, 0),
                   op_constant_like(graph, places, (double)(extent - 1)));
}

static Node *tap_places(Graph *graph, Node *places, const Sampling *sampling) {
    if (sampling->interpolation == INTERPOLATE_NEAREST)
        return op_expand(graph, graph_unary(graph, PRIM_ROUND, places), AXIS(0));
    double radius = sampling->interpolation == INTERPOLATE_CUBIC ? 2 : 1;
    double reach = fmin(ceil(radius * fmax(sampling->stretch, 1)), (double)MAX_ELEMENTS);
    Node *offsets =
        op_with_scalar(graph, PRIM_ADD, graph_iota(graph, places->dtype, 2 * (int64_t)reach), 1 - reach);
    return op_add(graph, op_along(graph, offsets, 0, places->shape.rank + 1),
                  graph_unary(graph, PRIM_FLOOR, places));
}

static Taps find_taps(Graph *graph, Node *places, int64_t extent, const Sampling *sampling) {
    if (!is_float(graph, places)) return (Taps){0};
    Node *taps = tap_places(graph, places, sampling),
         *distance = graph_unary(graph, PRIM_ABS, op_sub(graph, taps, places));
    if (sampling->stretch > 1) distance = op_with_scalar(graph, PRIM_DIV, distance, sampling->stretch);
    Node *weights = kernel_at(graph, distance, sampling),
         *inside = folded_inside(graph, taps, extent, sampling->outside);
    Node *zero = op_constant_like(graph, places, 0);
    if (sampling->only_inside || sampling->outside == PAD_CONSTANT)
        weights = graph_select(graph, graph_binary(graph, PRIM_EQUAL, taps, inside), weights, zero);
    if (sampling->only_inside || sampling->stretch > 1) {
        Node *total = graph_reduce(graph, PRIM_ADD, weights, AXIS(0), true);
        weights = graph_select(graph, graph_binary(graph, PRIM_EQUAL, total, zero), zero,
                               op_div(graph, weights, total));
    }
    return (Taps){graph_cast(graph, inside, FUSEL_INT64), weights};
}

Node *op_resample(Graph *graph, Node *x, int axis, Node *places, const Sampling *sampling) {
    enum { FEW_TAPS = 4 };
    if (!has_axis(graph, x, axis)) return NULL;
    Taps taps = find_taps(graph, places, x->shape.dims[axis], sampling);
    if (!taps.indices || !taps.weights) return NULL;
    if (sampling->interpolation == INTERPOLATE_NEAREST)
        return op_gather(graph, x, op_index(graph, taps.indices, 0, 0), axis, 0, false);
    Node *wide = op_widen(graph, x), *weights = op_cast_like(graph, taps.weights, wide), *total = NULL;
    int64_t count = taps.indices->shape.dims[0];
    int rank = x->shape.rank;
    if (count > FEW_TAPS) {
        Node *terms = op_mul(graph, op_gather(graph, wide, taps.indices, axis, 0, false),
                             op_expand(graph, weights, axes_between(2, rank + 1 - axis)));
        return op_cast_like(graph, graph_reduce(graph, PRIM_ADD, terms, AXIS(axis), false), x);
    }
    for (int tap = 0; tap < count; tap++) {
        Node *term =
            op_mul(graph, op_gather(graph, wide, op_index(graph, taps.indices, 0, tap), axis, 0, false),
                   op_along(graph, op_index(graph, weights, 0, tap), axis, rank));
        total = tap ? op_add(graph, total, term) : term;
    }
    return op_cast_like(graph, total, x);
}

/* [taps, batch, points] as [batch, 1, an axis for the taps of each spatial axis, points]. */
static Node *among_taps(Graph *graph, Node *x, int which, int spatial) {
    return op_expand(graph, op_swap_axes(graph, x, 0, 1), axes_between(1, spatial + 2) & ~AXIS(which + 2));
}

Node *op_sample_points(Graph *graph, Node *x, Node *const *places, const Sampling *sampling) {
    if (!has_rank(graph, x, 3) || !rank_fits(graph, x->shape.rank + 1)) return NULL;
    int spatial = x->shape.rank - 2;
    Node *indices = graph_int(graph, FUSEL_INT64, 0), *weights = op_constant_like(graph, places[0], 1);
    for (int i = 0; i < spatial; i++) {
        int64_t extent = x->shape.dims[2 + i];
        Taps taps =
            find_taps(graph, brought_near(graph, places[i], extent, sampling->outside), extent, sampling);
        indices = op_add(graph, op_with_scalar(graph, PRIM_MUL, indices, (double)extent),
                         among_taps(graph, taps.indices, i, spatial));
        weights = op_mul(graph, weights, among_taps(graph, taps.weights, i, spatial));
    }
    AxisSet tap_axes = axes_between(2, spatial + 2);
    Node *table = op_expand(graph, op_flatten(graph, x, 2, spatial + 2), tap_axes);
    Node *values = op_widen(graph, graph_gather(graph, table, indices, spatial + 2, false));
    /* A tap that does not count brings no infinity or NaN either. */
    Node *terms = sampling->interpolation == INTERPOLATE_NEAREST
                      ? values
                      : op_mul(graph, values, op_cast_like(graph, weights, values));
    terms = graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, weights, 0),
                         op_constant_like(graph, terms, 0), terms);
    if (sampling->interpolation == INTERPOLATE_NEAREST)
        return op_cast_like(graph, op_squeeze(graph, terms, tap_axes), x);
    return op_cast_like(graph, graph_reduce(graph, PRIM_ADD, terms, tap_axes, false), x);
}
