/* Fourier transforms, windows and mel filters. A complex tensor has a last axis of 2, and a real one of 1. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/onnx.h"

static bool split_parts(Lowering *lowering, Node *x, ComplexPair *parts) {
    if (!x) return false;
    int last = x->shape.rank - 1;
    int64_t count = x->shape.dims[last];
    if (!REQUIRE(lowering, count == 1 || count == 2, "the last axis of %s is neither 1 nor 2",
                 shape_text(&x->shape).text))
        return false;
    *parts = (ComplexPair){op_index(lowering->graph, x, last, 0),
                           count == 2 ? op_index(lowering->graph, x, last, 1) : NULL};
    return context_ok(lowering->cx);
}

static Node *join_parts(Graph *graph, ComplexPair x) {
    return x.real ? op_stack(graph, (Node *[]){x.real, x.imaginary}, 2, x.real->shape.rank) : NULL;
}

static Node *with_length(Graph *graph, Node *x, int axis, int64_t length) {
    return x ? op_pad_axis(graph, x, axis, 0, length - x->shape.dims[axis], PAD_CONSTANT, NULL) : NULL;
}

/* The half of a real signal's spectrum that is left out mirrors the other, so for the real part of the
 * inverse it is enough to count the inner frequencies twice. */
static Node *doubled_inner_half(Graph *graph, Node *x, int axis, int64_t length) {
    x = with_length(graph, x, axis, length / 2 + 1);
    if (!x) return NULL;
    Node *doubled = op_with_scalar(graph, PRIM_MUL, graph_iota(graph, FUSEL_INT64, length / 2 + 1), 2);
    Node *own_mirror =
        op_with_scalar(graph, PRIM_EQUAL, op_with_scalar(graph, PRIM_REM, doubled, (double)length), 0);
    return graph_select(graph, op_along(graph, own_mirror, axis, x->shape.rank), x, op_add(graph, x, x));
}

static bool read_signal_axis(Lowering *lowering, int rank, int *axis) {
    bool by_input = lowering->node->version >= 20;
    int64_t listed = by_input ? -2 : attribute_int(lowering, "axis", 1);
    if (by_input && optional_input(lowering, 2) && !read_int(lowering, lowering->inputs[2], &listed))
        return false;
    return resolve_axis(lowering, listed, rank, axis) &&
           REQUIRE(lowering, *axis < rank - 1, "the last axis holds no signal");
}

Node *onnx_dft(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    bool inverse = attribute_int(lowering, "inverse", 0), one_sided = attribute_int(lowering, "onesided", 0);
    int axis, last = x->shape.rank - 2;
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK) || !read_signal_axis(lowering, x->shape.rank, &axis))
        return NULL;
    int64_t length = inverse && one_sided ? 2 * (x->shape.dims[axis] - 1) : x->shape.dims[axis];
    if (optional_input(lowering, 1) && !read_int(lowering, lowering->inputs[1], &length)) return NULL;
    if (!REQUIRE(lowering, length > 0 && length <= MAX_ELEMENTS, "its length is %" PRId64, length))
        return NULL;
    Node *signal = op_move_axis(graph, op_widen(graph, x), axis, last);
    if (inverse && one_sided) signal = doubled_inner_half(graph, signal, last, length);
    ComplexPair parts;
    if (!split_parts(lowering, with_length(graph, signal, last, length), &parts)) return NULL;
    parts = op_fourier(graph, parts, inverse);
    Node *y = inverse && one_sided ? op_expand(graph, parts.real, AXIS(last + 1)) : join_parts(graph, parts);
    if (inverse) y = op_with_scalar(graph, PRIM_DIV, y, (double)length);
    if (one_sided && !inverse) y = op_slice(graph, y, last, 0, length / 2 + 1);
    return op_cast_like(graph, op_move_axis(graph, y, last, axis), x);
}

/* The signal is [batch, samples, parts], and the result [batch, frames, frequencies, 2]. */
Node *onnx_stft(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *window = optional_input(lowering, 2), *signal = op_widen(graph, x);
    bool one_sided = attribute_int(lowering, "onesided", 1);
    if (!onnx_require_rank(lowering, 0, 2, 3) || !signal) return NULL;
    int64_t samples = x->shape.dims[1], width = x->shape.rank == 3 ? x->shape.dims[2] : 1;
    int64_t step, length = window ? window->count : samples;
    if (!read_int(lowering, lowering->inputs[1], &step) ||
        (optional_input(lowering, 3) && !read_int(lowering, lowering->inputs[3], &length)) ||
        !REQUIRE(lowering, step > 0 && length > 0 && length <= samples,
                 "%" PRId64 " samples have no frames of %" PRId64 " that are %" PRId64 " apart", samples,
                 length, step) ||
        (window && !onnx_require_shape(lowering, 2, &(Shape){1, {length}})))
        return NULL;
    Shape shape = {4, {x->shape.dims[0], (samples - length) / step + 1, length, width}};
    Node *frames = graph_view(graph, signal, &shape,
                              &(View){.strides = {samples * width, MIN(step, samples) * width, width, 1}});
    if (window) frames = op_mul(graph, frames, op_along(graph, op_widen(graph, window), 2, 4));
    ComplexPair parts;
    if (!split_parts(lowering, frames, &parts)) return NULL;
    Node *y = join_parts(graph, op_fourier(graph, parts, false));
    return op_cast_like(graph, one_sided ? op_slice(graph, y, 2, 0, length / 2 + 1) : y, x);
}

static Node *as_output_type(Lowering *lowering, Node *x) {
    return graph_cast(lowering->graph, x, attribute_dtype(lowering, "output_datatype", FUSEL_FLOAT32));
}

/* Each window is a - b cos(angle) + c cos(2 angle). */
Node *onnx_cosine_window(Lowering *lowering) {
    static const double terms[][3] = {[WINDOW_HANN] = {0.5, 0.5, 0},
                                      [WINDOW_HAMMING] = {25.0 / 46, 21.0 / 46, 0},
                                      [WINDOW_BLACKMAN] = {0.42, 0.5, 0.08}};
    Graph *graph = lowering->graph;
    const double *term = terms[variant_of(lowering)];
    bool adjustable = variant_of(lowering) == WINDOW_HAMMING && lowering->node->version >= 29;
    double a = adjustable ? attribute_float(lowering, "alpha", 0.54F) : term[0];
    double b = adjustable ? attribute_float(lowering, "beta", 0.46F) : term[1];
    int64_t size;
    if (!read_int(lowering, lowering->inputs[0], &size)) return NULL;
    double period = (double)size - !attribute_int(lowering, "periodic", 1);
    Node *angles = op_with_scalar(graph, PRIM_MUL, graph_iota(graph, FUSEL_FLOAT64, size), 2 * M_PI / period);
    Node *first = op_with_scalar(graph, PRIM_MUL, graph_unary(graph, PRIM_COS, angles), b);
    Node *second =
        op_with_scalar(graph, PRIM_MUL, graph_unary(graph, PRIM_COS, op_add(graph, angles, angles)), term[2]);
    return as_output_type(lowering, op_add(graph, op_scalar_with(graph, PRIM_SUB, a, first), second));
}

/* The frequency bins in which the triangles start, peak and end, evenly spaced in mels. */
static Node *mel_corners(Lowering *lowering, int64_t bands, int64_t length) {
    const double knee = 700; /* in hertz */
    Graph *graph = lowering->graph;
    double rate, lowest, highest;
    if (!read_float(lowering, lowering->inputs[2], &rate) ||
        !read_float(lowering, lowering->inputs[3], &lowest) ||
        !read_float(lowering, lowering->inputs[4], &highest) ||
        !REQUIRE(lowering, lowest >= 0 && lowest <= highest && rate > 0,
                 "its edges are %g and %g hertz, at a rate of %g", lowest, highest, rate))
        return NULL;
    double first = log1p(lowest / knee), step = (log1p(highest / knee) - first) / (double)(bands + 2);
    Node *mels = op_range(graph, graph_float(graph, FUSEL_FLOAT64, first),
                          graph_float(graph, FUSEL_FLOAT64, step), bands + 2);
    return graph_unary(graph, PRIM_FLOOR,
                       op_with_scalar(graph, PRIM_MUL, graph_unary(graph, PRIM_EXPM1, mels),
                                      knee * (double)(length + 1) / rate));
}

Node *onnx_mel_weights(Lowering *lowering) {
    Graph *graph = lowering->graph;
    int64_t bands, length;
    if (!read_int(lowering, lowering->inputs[0], &bands) ||
        !read_int(lowering, lowering->inputs[1], &length) ||
        !REQUIRE(lowering, MIN(bands, length) >= 0 && MAX(bands, length) <= MAX_ELEMENTS,
                 "a size is out of range"))
        return NULL;
    Node *corners = mel_corners(lowering, bands, length),
         *bins = op_expand(graph, graph_iota(graph, FUSEL_FLOAT64, length / 2 + 1), AXIS(1));
    Node *start = op_slice(graph, corners, 0, 0, bands), *peak = op_slice(graph, corners, 0, 1, bands),
         *end = op_slice(graph, corners, 0, 2, bands);
    Node *foot = graph_select(graph, graph_binary(graph, PRIM_LESS, bins, peak), start, end);
    Node *distance = graph_unary(graph, PRIM_ABS, op_sub(graph, bins, peak));
    Node *width = op_with_scalar(graph, PRIM_MAX, graph_unary(graph, PRIM_ABS, op_sub(graph, foot, peak)), 1);
    return as_output_type(
        lowering, op_with_scalar(graph, PRIM_MAX,
                                 op_scalar_with(graph, PRIM_SUB, 1, op_div(graph, distance, width)), 0));
}
