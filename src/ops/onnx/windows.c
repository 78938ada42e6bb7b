/* Convolution and pooling. The data is [batch, channels, spatial...]. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

enum { EXPLICIT_PADS, SAME_UPPER, SAME_LOWER, VALID };

/* An absent list is `lowest` throughout. The upper bound keeps products of these from overflowing. */
static bool read_per_axis(Lowering *lowering, const char *name, int count, int64_t lowest, int64_t *values) {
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

static bool has_spatial_axes(Lowering *lowering, int most) {
    int rank = lowering->inputs[0]->shape.rank - 2;
    return onnx_require_rank(lowering, 0, 3, MAX_RANK) &&
           (rank <= most || graph_fail(lowering->graph, FUSEL_UNSUPPORTED,
                                       "has %d spatial axes, and at most %d are supported", rank, most));
}

/* Completes a window that has its rank and sizes. */
static bool read_sliding(Lowering *lowering, Window *window) {
    int64_t pads[2 * MAX_WINDOW_RANK];
    bool blank = !attribute_string(lowering, "auto_pad", "")[0];
    int padding = blank ? EXPLICIT_PADS
                        : ONNX_CHOICE(lowering, "auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID");
    if (padding < 0 || !read_per_axis(lowering, "strides", window->rank, 1, window->strides) ||
        !read_per_axis(lowering, "dilations", window->rank, 1, window->dilations) ||
        !read_per_axis(lowering, "pads", 2 * window->rank, 0, pads))
        return false;
    window->ceil_mode &= padding == EXPLICIT_PADS;
    for (int i = 0; i < window->rank; i++) {
        int64_t before = pads[i], after = pads[window->rank + i];
        window->pad_before[i] = padding == EXPLICIT_PADS ? before : 0;
        window->pad_after[i] = padding == EXPLICIT_PADS ? after : 0;
        if (padding == SAME_UPPER || padding == SAME_LOWER)
            op_same_padding(lowering->inputs[0]->shape.dims[2 + i], window->sizes[i], window->strides[i],
                            window->dilations[i], padding == SAME_LOWER, &window->pad_before[i],
                            &window->pad_after[i]);
        /* Some exporters write both, with zeros or with what `auto_pad` comes to. */
        bool agree =
            (!before && !after) || (before == window->pad_before[i] && after == window->pad_after[i]);
        if (!REQUIRE(lowering, agree, "'pads' and 'auto_pad' contradict each other")) return false;
    }
    return true;
}

static bool read_convolution(Lowering *lowering, Convolution *convolution) {
    int rank = lowering->inputs[0]->shape.rank;
    if (!has_spatial_axes(lowering, MAX_SPATIAL_RANK) || !onnx_require_rank(lowering, 1, rank, rank))
        return false;
    Window window = {.rank = rank - 2};
    Ints stated = attribute_ints(lowering, "kernel_shape");
    for (int i = 0; i < window.rank; i++) {
        window.sizes[i] = lowering->inputs[1]->shape.dims[2 + i];
        bool agrees =
            stated.count == 0 || (stated.count == window.rank && stated.items[i] == window.sizes[i]);
        if (!REQUIRE(lowering, agrees, "'kernel_shape' is not that of the weights")) return false;
    }
    if (!read_sliding(lowering, &window)) return false;
    convolution->groups = attribute_int(lowering, "group", 1);
    for (int i = 0; i < window.rank; i++) {
        convolution->strides[i] = window.strides[i];
        convolution->dilations[i] = window.dilations[i];
        convolution->pad_before[i] = window.pad_before[i];
        convolution->pad_after[i] = window.pad_after[i];
    }
    return true;
}

Node *onnx_conv(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *weights = lowering->inputs[1], *bias = optional_input(lowering, 2);
    Convolution convolution = {0};
    if (!read_convolution(lowering, &convolution) || !onnx_require_same_dtype(lowering, x, weights) ||
        !onnx_require_same_dtype(lowering, x, bias))
        return NULL;
    if (!bias) return graph_convolve(graph, x, weights, &convolution);
    if (!REQUIRE(lowering, bias->shape.rank == 1 && bias->count == weights->shape.dims[0],
                 "its bias must have a value for each of the %" PRId64 " filters", weights->shape.dims[0]))
        return NULL;
    Node *y = graph_convolve(graph, op_widen(graph, x), op_widen(graph, weights), &convolution);
    return op_cast_like(graph, op_add(graph, y, op_along(graph, op_widen(graph, bias), 1, x->shape.rank)), x);
}

static bool read_pool(Lowering *lowering, Window *window) {
    *window = (Window){.first_axis = 2,
                       .rank = lowering->inputs[0]->shape.rank - 2,
                       .ceil_mode = attribute_int(lowering, "ceil_mode", 0)};
    return has_spatial_axes(lowering, MAX_WINDOW_RANK) && onnx_require_attribute(lowering, "kernel_shape") &&
           read_per_axis(lowering, "kernel_shape", window->rank, 1, window->sizes) &&
           read_sliding(lowering, window);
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

Node *onnx_lp_pool(Lowering *lowering) {
    double p = lowering->node->version < 2 ? attribute_float(lowering, "p", 2)
                                           : (double)attribute_int(lowering, "p", 2);
    Window window;
    if (!REQUIRE(lowering, p > 0, "p is %g, but must be above 0", p) || !read_pool(lowering, &window))
        return NULL;
    return op_norm_pool(lowering->graph, lowering->inputs[0], &window, p);
}
