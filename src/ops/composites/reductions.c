/* Composites built on reductions, scans and sorts. */
#include <math.h>

#include "ops/composites/checks.h"

int64_t op_reduced_count(const Node *x, AxisSet axes) {
    return axes_volume(x->shape.dims, axes & ALL_AXES(x->shape.rank));
}

static Node *sum(Graph *graph, Node *x, AxisSet axes, bool keep_axes) {
    return graph_reduce(graph, PRIM_ADD, x, axes, keep_axes);
}

static Node *as_wide_float(Graph *graph, Node *x) {
    return x && !dtype_is(x->dtype, KIND_FLOAT) ? graph_cast(graph, x, FUSEL_FLOAT64) : op_widen(graph, x);
}

Node *op_mean(Graph *graph, Node *x, AxisSet axes, bool keep_axes) {
    if (!x) return NULL;
    int64_t count = op_reduced_count(x, axes);
    Node *wide = op_widen(graph, x);
    if (dtype_is(x->dtype, KIND_INTEGER)) {
        wide = graph_cast(graph, x, x->dtype == FUSEL_UINT64 ? FUSEL_UINT64 : FUSEL_INT64);
        count = MAX(count, 1);
    }
    return op_cast_like(graph,
                        op_with_scalar(graph, PRIM_DIV, sum(graph, wide, axes, keep_axes), (double)count), x);
}

Node *op_variance(Graph *graph, Node *x, AxisSet axes, bool keep_axes, double correction) {
    if (!is_float(graph, x)) return NULL;
    Node *wide = op_widen(graph, x), *centred = op_sub(graph, wide, op_mean(graph, wide, axes, true));
    Node *squares = sum(graph, op_mul(graph, centred, centred), axes, keep_axes);
    double freedom = fmax((double)op_reduced_count(x, axes) - correction, 0);
    return op_cast_like(graph, op_with_scalar(graph, PRIM_DIV, squares, freedom), x);
}

Node *op_norm(Graph *graph, Node *x, AxisSet axes, bool keep_axes, double p) {
    if (!(p > 0)) return graph_fail(graph, FUSEL_INVALID, "a norm needs p above 0, but has %g", p);
    Node *wide = p == 1 ? op_widen(graph, x) : as_wide_float(graph, x), *norm;
    Node *size = p == 2 ? wide : graph_unary(graph, PRIM_ABS, wide);
    if (p == 1) {
        norm = sum(graph, size, axes, keep_axes);
    } else if (isinf(p)) {
        norm = op_with_scalar(graph, PRIM_MAX, graph_reduce(graph, PRIM_MAX, size, axes, keep_axes), 0);
    } else if (p == 2) {
        norm = graph_unary(graph, PRIM_SQRT, sum(graph, op_mul(graph, size, size), axes, keep_axes));
    } else {
        Node *total = sum(graph, op_with_scalar(graph, PRIM_POW, size, p), axes, keep_axes);
        norm = op_with_scalar(graph, PRIM_POW, total, 1 / p);
    }
    return op_cast_like(graph, norm, x);
}

/* Nothing above 0 is left, so no exponential overflows. */
static Node *less_its_maximum(Graph *graph, Node *x, AxisSet axes) {
    Node *wide = is_float(graph, x) ? op_widen(graph, x) : NULL;
    return op_sub(graph, wide, graph_reduce(graph, PRIM_MAX, wide, axes, true));
}

static Node *log_of_exponentials(Graph *graph, Node *x, AxisSet axes) {
    return graph_unary(graph, PRIM_LOG, sum(graph, graph_unary(graph, PRIM_EXP, x), axes, true));
}

Node *op_softmax(Graph *graph, Node *x, AxisSet axes) {
    Node *weights = graph_unary(graph, PRIM_EXP, less_its_maximum(graph, x, axes));
    return op_cast_like(graph, op_div(graph, weights, sum(graph, weights, axes, true)), x);
}

/* log(1 + x) for x >= 0, from operations that have a vector form: the quotient puts back what the sum lost.
 */
static Node *log_of_one_plus(Graph *graph, Node *x) {
    Node *rounded = op_with_scalar(graph, PRIM_ADD, x, 1);
    Node *lost = op_sub(graph, x, op_with_scalar(graph, PRIM_SUB, rounded, 1));
    return op_add(graph, graph_unary(graph, PRIM_LOG, rounded), op_div(graph, lost, rounded));
}

/* The maxima, whose terms are 1, are summed apart from the others, which they would swamp. */
Node *op_log_softmax(Graph *graph, Node *x, AxisSet axes) {
    Node *shifted = less_its_maximum(graph, x, axes), *terms = graph_unary(graph, PRIM_EXP, shifted);
    Node *ones = graph_unary(graph, PRIM_FLOOR, terms);
    Node *further_ones = op_with_scalar(graph, PRIM_SUB, sum(graph, ones, axes, true), 1);
    Node *rest = op_add(graph, sum(graph, op_sub(graph, terms, ones), axes, true), further_ones);
    return op_cast_like(graph, op_sub(graph, shifted, log_of_one_plus(graph, rest)), x);
}

Node *op_log_sum_exp(Graph *graph, Node *x, AxisSet axes, bool keep_axes) {
    Node *wide = as_wide_float(graph, x), *peak = graph_reduce(graph, PRIM_MAX, wide, axes, true);
    /* An infinite maximum is the answer, and taking it from itself would give NaN. */
    peak = graph_select(graph, op_activate(graph, ACTIVATION_IS_INF, peak, 0, 0),
                        op_constant_like(graph, peak, 0), peak);
    Node *result = op_add(graph, log_of_exponentials(graph, op_sub(graph, wide, peak), axes), peak);
    return op_squeeze(graph, op_cast_like(graph, result, x), keep_axes ? 0 : axes);
}

Node *op_normalize(Graph *graph, Node *x, Normalization *normalization) {
    Node *wide = is_float(graph, x) ? op_widen(graph, x) : NULL, *y = wide;
    if (!wide) return NULL;
    Normalization *n = normalization;
    bool given = n->variance != NULL;
    if (!n->about_zero) {
        if (!n->mean) n->mean = op_mean(graph, wide, n->axes, true);
        y = op_sub(graph, y, op_cast_like(graph, n->mean, wide));
    }
    if (!given) n->variance = op_mean(graph, op_mul(graph, y, y), n->axes, true);
    Node *spread = op_with_scalar(graph, PRIM_ADD, op_cast_like(graph, n->variance, wide), n->epsilon);
    n->inverse_deviation = op_activate(graph, ACTIVATION_RSQRT, spread, 0, 0);

    /* Given statistics vary as the scale does, so the two make one small factor. */
    Node *scale = op_cast_like(graph, n->scale, wide), *factor = n->inverse_deviation;
    y = op_mul(graph, y, n->scale && given ? op_mul(graph, factor, scale) : factor);
    if (n->scale && !given) y = op_mul(graph, y, scale);
    if (n->bias) y = op_add(graph, y, op_cast_like(graph, n->bias, wide));
    if (y && !shape_equal(&y->shape, &x->shape))
        return graph_fail(graph, FUSEL_INVALID,
                          "the scale, bias or statistics do not broadcast to the shape %s",
                          shape_text(&x->shape).text);
    return op_cast_like(graph, y, x);
}

/* Two reductions, which fuse: the extreme, then the best place that holds it. */
Node *op_arg_extreme(Graph *graph, Prim combine, Node *x, int axis, bool keep_axis, bool last) {
    x = graph_computable(graph, x);
    if (!has_axis(graph, x, axis)) return NULL;
    int64_t extent = x->shape.dims[axis];
    if (extent == 0)
        return graph_fail(graph, FUSEL_INVALID, "axis %d of %s is empty, so it has no %s", axis,
                          shape_text(&x->shape).text, combine == PRIM_MAX ? "maximum" : "minimum");
    Node *found = graph_binary(graph, PRIM_EQUAL, x, graph_reduce(graph, combine, x, AXIS(axis), true));
    found = graph_binary(graph, PRIM_OR, found, op_activate(graph, ACTIVATION_IS_NAN, x, 0, 0));
    DType dtype = index_dtype(extent);
    Node *places = graph_select(graph, found, op_indices(graph, dtype, &x->shape, axis),
                                graph_int(graph, dtype, last ? 0 : extent));
    return graph_cast(graph, graph_reduce(graph, last ? PRIM_MAX : PRIM_MIN, places, AXIS(axis), keep_axis),
                      FUSEL_INT64);
}

Node *op_top_k(Graph *graph, Node *x, int axis, int64_t k, bool largest, Node **indices) {
    *indices = graph_argsort(graph, x, axis, largest, k);
    return graph_gather(graph, x, *indices, axis, false);
}

Node *op_cumulate(Graph *graph, Prim combine, Node *x, int axis, bool exclusive, bool backward) {
    Node *totals = graph_scan(graph, combine, x, axis, backward);
    if (!totals || !exclusive || totals->count == 0) return totals;
    return op_pad_axis(graph, totals, axis, backward ? -1 : 1, backward ? 1 : -1, PAD_CONSTANT,
                       graph_scalar(graph, x->dtype, prim_identity(combine, x->dtype)));
}

static Node *log_add_exp(Graph *graph, Node *a, Node *b) {
    Node *high = graph_binary(graph, PRIM_MAX, a, b), *low = graph_binary(graph, PRIM_MIN, a, b);
    Node *total =
        op_add(graph, high, log_of_one_plus(graph, graph_unary(graph, PRIM_EXP, op_sub(graph, low, high))));
    return graph_select(graph, op_activate(graph, ACTIVATION_IS_INF, high, 0, 0), high, total);
}

/* Each round doubles the number of terms that an element holds. */
Node *op_log_cumulative_sum_exp(Graph *graph, Node *x, int axis) {
    if (!has_axis(graph, x, axis) || !is_float(graph, x)) return NULL;
    Node *totals = op_widen(graph, x), *nothing = op_constant_like(graph, totals, -INFINITY);
    for (int64_t held = 1; held < x->shape.dims[axis]; held *= 2)
        totals =
            log_add_exp(graph, totals, op_pad_axis(graph, totals, axis, held, -held, PAD_CONSTANT, nothing));
    return op_cast_like(graph, totals, x);
}
