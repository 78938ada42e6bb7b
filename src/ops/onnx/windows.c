/* Convolution and pooling. The data is [batch, channels, spatial...]. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

bool onnx_per_axis(Lowering *lowering, const char *name, int count, int64_t lowest, int64_t *values) {
    Ints list = attribute_ints(lowering, name);
    if (!REQUIRE(lowering, list.count == 0 || list.count == count, "'%s' has %d entries, but needs %d", name,
                 list.count, count))
        return false;
    for (int i = 0; i < count; i++) {
        values[i] = list.count ? list.items[i] : lowest;
        if (!REQUIRE(lowering, values[i] >= lowest && values[i] <= INT32_MAX, "'%s' holds %" PRId64, name,
                     values[i]))
            return false;
    }
    return true;
}

static bool has_spatial_axes(Lowering *lowering, const Node *x, int most) {
    int rank = x->shape.rank - 2;
    return REQUIRE(lowering, rank > 0, "its input is %s, but must have at least 3 axes",
                   shape_text(&x->shape).text) &&
           (rank <= most || graph_fail(lowering->graph, FUSEL_UNSUPPORTED,
                                       "has %d spatial axes, and at most %d are supported", rank, most));
}

int onnx_auto_pad(Lowering *lowering) {
    if (!attribute_string(lowering, "auto_pad", "")[0]) return EXPLICIT_PADS;
    return ONNX_CHOICE(lowering, "auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID");
}

/* Some exporters write both, with zeros or with what `auto_pad` comes to. */
bool onnx_require_pads_agree(Lowering *lowering, int64_t stated_before, int64_t stated_after, int64_t before,
                             int64_t after) {
    bool agree = (!stated_before && !stated_after) || (stated_before == before && stated_after == after);
    return REQUIRE(lowering, agree, "'pads' and 'auto_pad' contradict each other");
}

/* Completes a window that has its rank and sizes. */
static bool read_sliding(Lowering *lowering, const Node *x, Window *window) {
    int64_t pads[2 * MAX_WINDOW_RANK];
    int padding = onnx_auto_pad(lowering);
    if (padding < 0 || !onnx_per_axis(lowering, "strides", window->rank, 1, window->strides) ||
        !onnx_per_axis(lowering, "dilations", window->rank, 1, window->dilations) ||
        !onnx_per_axis(lowering, "pads", 2 * window->rank, 0, pads))
        return false;
    window->ceil_mode &= padding == EXPLICIT_PADS;
    for (int i = 0; i < window->rank; i++) {
        int64_t before = pads[i], after = pads[window->rank + i];
        window->pad_before[i] = padding == EXPLICIT_PADS ? before : 0;
        window->pad_after[i] = padding == EXPLICIT_PADS ? after : 0;
        if (padding == SAME_UPPER || padding == SAME_LOWER)
            op_same_padding(x->shape.dims[2 + i], window->sizes[i], window->strides[i], window->dilations[i],
                            padding == SAME_LOWER, &window->pad_before[i], &window->pad_after[i]);
        if (!onnx_require_pads_agree(lowering, before, after, window->pad_before[i], window->pad_after[i]))
            return false;
    }
    return true;
}

bool onnx_require_filter(Lowering *lowering, const Node *x, const Node *filter) {
    int spatial = x->shape.rank - 2;
    if (!has_spatial_axes(lowering, x, MAX_SPATIAL_RANK) ||
        !REQUIRE(lowering, filter->shape.rank == x->shape.rank, "its weights are %s, but must have %d axes",
                 shape_text(&filter->shape).text, x->shape.rank))
        return false;
    Ints stated = attribute_ints(lowering, "kernel_shape");
    bool agrees = stated.count == 0 || stated.count == spatial;
    for (int i = 0; agrees && i < stated.count; i++) agrees = stated.items[i] == filter->shape.dims[2 + i];
    return REQUIRE(lowering, agrees, "'kernel_shape' is not that of the weights");
}

bool onnx_read_convolution(Lowering *lowering, const Node *x, const Node *filter, Convolution *convolution) {
    if (!onnx_require_filter(lowering, x, filter)) return false;
    Window window = {.rank = x->shape.rank - 2};
    for (int i = 0; i < window.rank; i++) window.sizes[i] = filter->shape.dims[2 + i];
    if (!read_sliding(lowering, x, &window)) return false;
    *convolution = (Convolution){0};
    convolution->groups = attribute_int(lowering, "group", 1);
    for (int i = 0; i < window.rank; i++) {
        convolution->strides[i] = window.strides[i];
        convolution->dilations[i] = window.dilations[i];
        convolution->pad_before[i] = window.pad_before[i];
        convolution->pad_after[i] = window.pad_after[i];
    }
    return true;
}

Node *onnx_add_bias(Lowering *lowering, Node *y, int input) {
    Graph *graph = lowering->graph;
    Node *bias = optional_input(lowering, input);
    if (!bias || !y) return y;
    if (!onnx_require_same_dtype(lowering, lowering->inputs[0], bias) ||
        !REQUIRE(lowering, bias->shape.rank == 1 && bias->count == y->shape.dims[1],
                 "its bias must have a value for each of the %" PRId64 " filters", y->shape.dims[1]))
        return NULL;
    return op_add(graph, y, op_along(graph, op_widen(graph, bias), 1, y->shape.rank));
}

Node *onnx_conv(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *weights = lowering->inputs[1];
    Convolution convolution;
    if (!onnx_read_convolution(lowering, x, weights, &convolution) ||
        !onnx_require_same_dtype(lowering, x, weights))
        return NULL;
    if (!optional_input(lowering, 2)) return graph_convolve(graph, x, weights, &convolution);
    Node *y = graph_convolve(graph, op_widen(graph, x), op_widen(graph, weights), &convolution);
    return op_cast_like(graph, onnx_add_bias(lowering, y, 2), x);
}

static bool read_pool(Lowering *lowering, Window *window) {
    *window = (Window){.first_axis = 2,
                       .rank = lowering->inputs[0]->shape.rank - 2,
                       .ceil_mode = attribute_int(lowering, "ceil_mode", 0)};
    return has_spatial_axes(lowering, lowering->inputs[0], MAX_WINDOW_RANK) &&
           onnx_require_attribute(lowering, "kernel_shape") &&
           onnx_per_axis(lowering, "kernel_shape", window->rank, 1, window->sizes) &&
           read_sliding(lowering, lowering->inputs[0], window);
}

static Node *with_int(Graph *graph, Prim prim, Node *x, int64_t value) {
    return graph_binary(graph, prim, x, graph_int(graph, FUSEL_INT64, value));
}

/* Renumbers row-major places in the spatial axes, so that the first of these axes counts fastest. */
static Node *column_major(Graph *graph, Node *places, const Shape *shape) {
    Node *renumbered = graph_int(graph, FUSEL_INT64, 0);
    for (int axis = shape->rank - 1; axis >= 2; axis--) {
        int64_t extent = MAX(shape->dims[axis], 1);
        renumbered = op_add(graph, with_int(graph, PRIM_MUL, renumbered, extent),
                            with_int(graph, PRIM_REM, places, extent));
        places = with_int(graph, PRIM_DIV, places, extent);
    }
    return renumbered;
}

/* The indices count through the whole input, not through one channel. */
Node *onnx_max_pool(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *places = NULL;
    Window window;
    if (!read_pool(lowering, &window)) return NULL;
    bool by_columns = attribute_int(lowering, "storage_order", 0);
    if (lowering->output_count < 2) return op_max_pool(graph, x, &window, NULL);
    Node *maxima = op_max_pool(graph, x, &window, &places);
    if (by_columns) places = column_major(graph, places, &x->shape);
    Shape channels = x->shape;
    for (int axis = 2; axis < channels.rank; axis++) channels.dims[axis] = 1;
    Node *channel = graph_reshape(graph, graph_iota(graph, FUSEL_INT64, shape_count(&channels)), &channels);
    int64_t channel_size = op_reduced_count(x, axes_between(2, x->shape.rank));
    lowering->outputs[1] = op_add(graph, with_int(graph, PRIM_MUL, channel, channel_size), places);
    return maxima;
}

Node *onnx_average_pool(Lowering *lowering) {
    Window window;
    if (!read_pool(lowering, &window)) return NULL;
    return op_average_pool(lowering->graph, lowering->inputs[0], &window,
                           attribute_int(lowering, "count_include_pad", 0));
}

static double norm_order(Lowering *lowering) {
    return lowering->node->version < 2 ? attribute_float(lowering, "p", 2)
                                       : (double)attribute_int(lowering, "p", 2);
}

Node *onnx_global_lp_pool(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK)) return NULL;
    return op_norm(lowering->graph, x, axes_between(2, x->shape.rank), true, norm_order(lowering));
}

Node *onnx_lp_pool(Lowering *lowering) {
    double p = norm_order(lowering);
    Window window;
    if (!REQUIRE(lowering, p > 0, "p is %g, but must be above 0", p) || !read_pool(lowering, &window))
        return NULL;
    return op_norm_pool(lowering->graph, lowering->inputs[0], &window, p);
}

/* A depthwise filter over the history that came before, and then the input. */
Node *onnx_causal_conv(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *filter = lowering->inputs[1], *past = optional_input(lowering, 3);
    int64_t dilation = attribute_int(lowering, "dilation", 1);
    bool gated = ONNX_CHOICE(lowering, "activation", "none", "silu", "swish") > 0;
    if (!onnx_require_rank(lowering, 0, 3, 3) || !onnx_require_rank(lowering, 1, 3, 3)) return NULL;
    int64_t channels = x->shape.dims[1], length = x->shape.dims[2], size = filter->shape.dims[2];
    if (size == 1 && dilation > 0) dilation = 1;
    if (!onnx_require_shape(lowering, 1, &(Shape){3, {channels, 1, size}}) ||
        !onnx_require_same_dtype(lowering, x, filter) ||
        !REQUIRE(lowering, MIN(size, dilation) > 0 && MAX(size, dilation) <= INT32_MAX,
                 "its size or dilation is out of range"))
        return NULL;
    Shape history = {3, {x->shape.dims[0], channels, (size - 1) * dilation}};
    if (past && !onnx_require_shape(lowering, 3, &history)) return NULL;
    Node *whole =
        graph_concat(graph, (Node *[]){past ? past : op_fill(graph, x->dtype, &history, 0), x}, 2, 2);
    lowering->outputs[1] = op_slice(graph, whole, 2, length, history.dims[2]);
    Convolution convolution = {.groups = MAX(channels, 1), .strides = {1}, .dilations = {dilation}};
    Node *y = channels ? graph_convolve(graph, op_widen(graph, whole), op_widen(graph, filter), &convolution)
                       : op_widen(graph, x);
    y = onnx_add_bias(lowering, y, 2);
    return op_cast_like(graph, gated ? op_activate(graph, ACTIVATION_SILU, y, 0, 0) : y, x);
}
