/* Convolutions and pools. TensorFlow's lists have an entry for every axis, the batch and channels too. */
#include <inttypes.h>
#include <string.h>

#include "ops/tensorflow/tensorflow.h"

static bool copy_steps(Lowering *lowering, const char *name, Ints list, int rank, int64_t *steps) {
    if (list.count != rank)
        return lower_fail(lowering, "'%s' must have %d entries, and has %d", name, rank, list.count);
    for (int axis = 0; axis < rank; axis++) {
        steps[axis] = list.items[axis];
        if (steps[axis] < 1 || steps[axis] > INT32_MAX)
            return lower_fail(lowering, "entry %d of '%s' is %" PRId64, axis, name, steps[axis]);
    }
    return true;
}

static bool find_padding(Lowering *lowering, const Shape *shape, Window *window) {
    const char *padding = attribute_string(lowering, "padding", "");
    Ints listed = attribute_ints(lowering, "explicit_paddings");
    bool same = strcmp(padding, "SAME") == 0;
    if (listed.count > 0 && strcmp(padding, "EXPLICIT") != 0)
        return lower_fail(lowering, "has 'explicit_paddings', but its padding is '%s'", padding);
    if (strcmp(padding, "VALID") == 0) return true;
    if (!same && strcmp(padding, "EXPLICIT") != 0)
        return lower_fail(lowering, "padding '%s' is not one of SAME, VALID, EXPLICIT", padding);
    if (!same && listed.count != 2 * shape->rank)
        return lower_fail(lowering, "'explicit_paddings' must have %d entries, and has %d", 2 * shape->rank,
                          listed.count);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t *before = &window->pad_before[axis], *after = &window->pad_after[axis];
        if (same) {
            op_same_padding(shape->dims[axis], window->sizes[axis], window->strides[axis],
                            window->dilations[axis], false, before, after);
            continue;
        }
        *before = listed.items[2 * axis];
        *after = listed.items[2 * axis + 1];
        if (*before < 0 || *after < 0)
            return lower_fail(lowering, "the padding of axis %d is negative", axis);
    }
    return true;
}

/* Completes a window over all axes, whose sizes are set. */
static bool read_window(Lowering *lowering, Ints strides, Window *window) {
    static const int64_t ones[MAX_WINDOW_RANK] = {1, 1, 1, 1, 1};
    const Shape *shape = &lowering->inputs[0]->shape;
    Ints dilations = attribute_ints(lowering, "dilations");
    if (dilations.count == 0) dilations = (Ints){ones, shape->rank, true};
    window->rank = shape->rank;
    return copy_steps(lowering, "strides", strides, shape->rank, window->strides) &&
           copy_steps(lowering, "dilations", dilations, shape->rank, window->dilations) &&
           find_padding(lowering, shape, window);
}

static bool slides_along(const Window *window, int axis) {
    return window->sizes[axis] != 1 || window->strides[axis] != 1 || window->dilations[axis] != 1 ||
           window->pad_before[axis] || window->pad_after[axis];
}

/* The filter is [spatial..., channels / groups, filters], and the variant the number of spatial axes. */
static Node *convolve(Lowering *lowering, Node *filter) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    int spatial = variant_of(lowering), channels;
    if (!filter || !tf_channel_axis(lowering, x, &channels)) return NULL;
    int first = channels == 1 ? 2 : 1;
    Window window = {.sizes = {1, 1, 1, 1, 1}};
    for (int i = 0; i < spatial; i++) window.sizes[first + i] = filter->shape.dims[i];
    if (!read_window(lowering, attribute_ints(lowering, "strides"), &window)) return NULL;
    if (slides_along(&window, 0) || slides_along(&window, channels))
        return graph_fail(graph, FUSEL_INVALID, "cannot stride, dilate or pad the batch or the channels");
    int64_t depth = filter->shape.dims[spatial];
    if (depth == 0 || x->shape.dims[channels] % depth != 0)
        return graph_fail(graph, FUSEL_INVALID, "a filter of shape %s does not fit the channels of %s",
                          shape_text(&filter->shape).text, shape_text(&x->shape).text);
    Convolution convolution = {.groups = x->shape.dims[channels] / depth};
    for (int i = 0; i < spatial; i++) {
        convolution.strides[i] = window.strides[first + i];
        convolution.dilations[i] = window.dilations[first + i];
        convolution.pad_before[i] = window.pad_before[first + i];
        convolution.pad_after[i] = window.pad_after[first + i];
    }
    filter = graph_transpose(graph, filter, (int[]){spatial + 1, spatial, 0, 1, 2});
    Node *result = graph_convolve(graph, op_move_axis(graph, x, channels, 1), filter, &convolution);
    return op_move_axis(graph, result, 1, channels);
}

static bool has_spatial_rank(Lowering *lowering, int input, const char *what) {
    return tf_expect_rank(lowering, lowering->inputs[input], variant_of(lowering) + 2, what);
}

Node *tf_convolve(Lowering *lowering) {
    if (!has_spatial_rank(lowering, 0, "the input") || !has_spatial_rank(lowering, 1, "the filter"))
        return NULL;
    return convolve(lowering, lowering->inputs[1]);
}

/* The filter is [height, width, channels, multiplier]: a group for each channel. */
Node *tf_depthwise_convolve(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *filter = lowering->inputs[1];
    int channels;
    if (!has_spatial_rank(lowering, 0, "the input") || !has_spatial_rank(lowering, 1, "the filter") ||
        !tf_channel_axis(lowering, x, &channels))
        return NULL;
    if (filter->shape.dims[2] != x->shape.dims[channels])
        return graph_fail(graph, FUSEL_INVALID, "a filter of shape %s does not fit the channels of %s",
                          shape_text(&filter->shape).text, shape_text(&x->shape).text);
    return convolve(lowering, op_expand(graph, op_flatten(graph, filter, 2, 4), AXIS(2)));
}

/* The sizes and strides are attributes, or else inputs. They follow the data format, axis by axis. */
static bool read_pool_window(Lowering *lowering, Window *window) {
    Ints sizes, strides;
    int channels;
    if (!tf_channel_axis(lowering, lowering->inputs[0], &channels) ||
        !has_spatial_rank(lowering, 0, "the input"))
        return false;
    if (lowering->input_count == 1) {
        sizes = attribute_ints(lowering, "ksize");
        strides = attribute_ints(lowering, "strides");
    } else if (!read_ints(lowering, lowering->inputs[1], &sizes) ||
               !read_ints(lowering, lowering->inputs[2], &strides)) {
        return false;
    }
    *window = (Window){0};
    return copy_steps(lowering, "ksize", sizes, lowering->inputs[0]->shape.rank, window->sizes) &&
           read_window(lowering, strides, window);
}

Node *tf_max_pool(Lowering *lowering) {
    Window window;
    return read_pool_window(lowering, &window)
               ? op_max_pool(lowering->graph, lowering->inputs[0], &window, NULL)
               : NULL;
}

Node *tf_average_pool(Lowering *lowering) {
    Window window;
    if (!read_pool_window(lowering, &window)) return NULL;
    return op_average_pool(lowering->graph, lowering->inputs[0], &window, false);
}
