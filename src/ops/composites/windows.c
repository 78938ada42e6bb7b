/* Pooling: pad, take a view with an axis for each of the window's, and reduce over those. */
#include "graph/quantised.h"
#include "ops/composites/checks.h"
#include "ops/quantisation.h"

void op_same_padding(int64_t extent, int64_t size, int64_t stride, int64_t dilation, bool odd_before,
                     int64_t *before, int64_t *after) {
    /* What is out of range is refused when the window is used. */
    bool usable = window_number_fits(size, 1) && window_number_fits(stride, 1) &&
                  window_number_fits(dilation, 1) && extent > 0;
    int64_t total =
        usable ? MAX((ceil_div(extent, stride) - 1) * stride + (size - 1) * dilation + 1 - extent, 0) : 0;
    *before = (total + odd_before) / 2;
    *after = total - *before;
}

/* How many places the window takes along its axis i; -1 with the error set if it does not fit. */
static int64_t window_count(Graph *graph, const Window *window, int i, int64_t extent) {
    int64_t stride = window->strides[i], before = window->pad_before[i];
    if (!window_number_fits(window->sizes[i], 1) || !window_number_fits(stride, 1) ||
        !window_number_fits(window->dilations[i], 1) || !window_number_fits(before, 0) ||
        !window_number_fits(window->pad_after[i], 0)) {
        graph_fail(graph, FUSEL_INVALID,
                   "a size, stride, dilation or pad of the window's axis %d is out of range", i);
        return -1;
    }
    int64_t room =
        before + extent + window->pad_after[i] - ((window->sizes[i] - 1) * window->dilations[i] + 1);
    room += window->ceil_mode ? 2 * stride - 1 : stride;
    if (room < 0) {
        graph_fail(graph, FUSEL_INVALID, "the window is larger than the padded input on its axis %d", i);
        return -1;
    }
    int64_t count = room / stride;
    return count - (window->ceil_mode && count > 0 && (count - 1) * stride >= before + extent);
}

/* x with the window's places along its own axes, and the elements under the window along new last axes. */
static Node *slide(Graph *graph, Node *x, const Window *window, Scalar padding) {
    if (!has_rank(graph, x, window->first_axis + window->rank) ||
        !rank_fits(graph, x->shape.rank + window->rank))
        return NULL;
    Shape shape = x->shape;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0, axis = window->first_axis; i < window->rank; i++, axis++) {
        int64_t count = window_count(graph, window, i, x->shape.dims[axis]);
        if (count < 0) return NULL;
        int64_t reach = (count - 1) * window->strides[i] + (window->sizes[i] - 1) * window->dilations[i] + 1;
        before[axis] = window->pad_before[i];
        after[axis] = MAX(reach - before[axis] - x->shape.dims[axis], 0);
        shape.dims[axis] = count;
        shape.dims[shape.rank++] = window->sizes[i];
    }
    Node *padded = op_pad(graph, x, before, after, PAD_CONSTANT, graph_scalar(graph, x->dtype, padding));
    if (!padded) return NULL;
    View view = view_dense(&padded->shape);
    for (int i = 0, axis = window->first_axis; i < window->rank; i++, axis++) {
        view.strides[x->shape.rank + i] = extent_product(view.strides[axis], window->dilations[i]);
        view.strides[axis] = extent_product(view.strides[axis], window->strides[i]);
    }
    return graph_view(graph, padded, &shape, &view);
}

static AxisSet window_axes(const Node *x, const Window *window) {
    return ALL_AXES(window->rank) << x->shape.rank;
}

static Node *pool(Graph *graph, Prim combine, Node *x, const Window *window) {
    Node *windows = x ? slide(graph, x, window, prim_identity(combine, x->dtype)) : NULL;
    return windows ? graph_reduce(graph, combine, windows, window_axes(x, window), false) : NULL;
}

static Node *places_of_maxima(Graph *graph, Node *x, const Window *window, Node *maxima) {
    Shape plane = x->shape;
    for (int axis = 0; axis < plane.rank; axis++)
        if (axis < window->first_axis || axis >= window->first_axis + window->rank) plane.dims[axis] = 1;
    DType dtype = index_dtype(shape_count(&plane));
    Scalar nowhere = prim_identity(PRIM_MIN, dtype);
    Node *places = graph_reshape(graph, graph_iota(graph, dtype, shape_count(&plane)), &plane);
    Node *values = slide(graph, x, window, prim_identity(PRIM_MAX, x->dtype));
    Node *found = graph_binary(graph, PRIM_EQUAL, values, op_expand(graph, maxima, window_axes(x, window)));
    found = graph_binary(graph, PRIM_OR, found, op_activate(graph, ACTIVATION_IS_NAN, values, 0, 0));
    places = graph_select(graph, found, slide(graph, places, window, nowhere),
                          graph_scalar(graph, dtype, nowhere));
    return graph_cast(graph, graph_reduce(graph, PRIM_MIN, places, window_axes(x, window), false),
                      FUSEL_INT64);
}

/* A small window is taken tap by tap, so that its codes are widened in registers. */
static Node *greatest_codes(Graph *graph, Node *codes, const Window *window) {
    enum { MOST_TAPS = 9 };
    Node *windows = slide(graph, codes, window, prim_identity(PRIM_MAX, codes->dtype)), *greatest = NULL;
    if (!windows || !windows->count) return pool(graph, PRIM_MAX, codes, window);
    int64_t taps = 1;
    for (int i = 0; i < window->rank; i++) taps *= window->sizes[i];
    if (taps > MOST_TAPS) return pool(graph, PRIM_MAX, codes, window);
    for (int64_t tap = 0; tap < taps; tap++) {
        Node *under = graph_cast(graph, windows, FUSEL_INT32);
        for (int64_t i = 0, rest = tap; i < window->rank; rest /= window->sizes[i++])
            under = op_index(graph, under, codes->shape.rank, rest % window->sizes[i]);
        greatest = tap ? graph_binary(graph, PRIM_MAX, greatest, under) : under;
    }
    return graph_cast(graph, graph_cast(graph, greatest, FUSEL_FLOAT32), codes->dtype);
}

/* Codes are a quarter of the size. They serve unless a window may have nothing but padding. */
static Node *pool_maxima(Graph *graph, Node *x, const Window *window) {
    bool touches = true;
    for (int i = 0; i < window->rank; i++)
        touches &=
            window->dilations[i] == 1 && MAX(window->pad_before[i], window->pad_after[i]) < window->sizes[i];
    Quantisation by;
    Node *codes = touches ? graph_rising_codes(graph, x, &by.zero, &by.scale) : NULL;
    return codes ? op_dequantise(graph, greatest_codes(graph, codes, window), by)
                 : pool(graph, PRIM_MAX, x, window);
}

Node *op_max_pool(Graph *graph, Node *x, const Window *window, Node **indices) {
    Node *maxima = pool_maxima(graph, x, window);
    if (!maxima || !indices) return maxima;
    *indices = places_of_maxima(graph, x, window, maxima);
    return *indices ? maxima : NULL;
}

/* For each of the window's `count` places along its axis i, how many of its elements lie in [low, high). */
static Node *taps_between(Graph *graph, const Window *window, int i, int64_t count, int64_t low,
                          int64_t high) {
    int64_t size = window->sizes[i], dilation = window->dilations[i], first = -window->pad_before[i];
    if (first >= low && first + (count - 1) * window->strides[i] + (size - 1) * dilation < high)
        return graph_ints(graph, FUSEL_INT64, &size, 1);
    Node *starts = op_range(graph, graph_int(graph, FUSEL_INT64, first),
                            graph_int(graph, FUSEL_INT64, window->strides[i]), count);
    Node *taps_below[2];
    for (int end = 0; end < 2; end++) {
        Node *distance = op_scalar_with(graph, PRIM_SUB, (double)((end ? high : low) + dilation - 1), starts);
        taps_below[end] = op_clip(graph, op_with_scalar(graph, PRIM_DIV, distance, (double)dilation),
                                  graph_int(graph, FUSEL_INT64, 0), graph_int(graph, FUSEL_INT64, size));
    }
    return op_sub(graph, taps_below[1], taps_below[0]);
}

Node *op_average_pool(Graph *graph, Node *x, const Window *window, bool count_padding) {
    Node *sums = is_float(graph, x) ? pool(graph, PRIM_ADD, op_widen(graph, x), window) : NULL;
    if (!sums) return NULL;
    Node *divisor = op_constant_like(graph, sums, 1);
    for (int i = 0, axis = window->first_axis; i < window->rank; i++, axis++) {
        int64_t low = count_padding ? -window->pad_before[i] : 0;
        int64_t high = x->shape.dims[axis] + (count_padding ? window->pad_after[i] : 0);
        Node *taps =
            op_cast_like(graph, taps_between(graph, window, i, sums->shape.dims[axis], low, high), sums);
        divisor = op_mul(graph, divisor, op_along(graph, taps, axis, x->shape.rank));
    }
    return op_cast_like(graph, op_div(graph, sums, divisor), x);
}

Node *op_norm_pool(Graph *graph, Node *x, const Window *window, double p) {
    Node *windows = slide(graph, x, window, (Scalar){0});
    return windows ? op_norm(graph, windows, window_axes(x, window), false, p) : NULL;
}

Node *op_local_response_norm(Graph *graph, Node *x, int axis, int64_t before, int64_t after, double bias,
                             double alpha, double beta) {
    if (!has_axis(graph, x, axis) || !is_float(graph, x)) return NULL;
    if (before < 0 || after < 0) return graph_fail(graph, FUSEL_INVALID, "the window's size is not positive");
    before = MIN(before, x->shape.dims[axis]);
    after = MIN(after, x->shape.dims[axis]);
    Window window = {axis,
                     1,
                     .sizes = {before + 1 + after},
                     .strides = {1},
                     .dilations = {1},
                     .pad_before = {before},
                     .pad_after = {after}};
    Node *wide = op_widen(graph, x), *squares = pool(graph, PRIM_ADD, op_mul(graph, wide, wide), &window);
    Node *base = op_with_scalar(graph, PRIM_ADD, op_with_scalar(graph, PRIM_MUL, squares, alpha), bias);
    return op_cast_like(graph, op_div(graph, wide, op_with_scalar(graph, PRIM_POW, base, beta)), x);
}
