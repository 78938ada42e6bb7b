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
static bool read_window(Lowering *lowering, const Shape *shape, Ints strides, Window *window) {
    static const int64_t ones[MAX_WINDOW_RANK] = {1, 1, 1, 1, 1};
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
static bool read_convolution(Lowering *lowering, const Shape *x, const Shape *filter, int channels,
                             Convolution *convolution) {
    int spatial = variant_of(lowering), first = channels == 1 ? 2 : 1;
    Window window = {.sizes = {1, 1, 1, 1, 1}};
    for (int i = 0; i < spatial; i++) window.sizes[first + i] = filter->dims[i];
    if (!read_window(lowering, x, attribute_ints(lowering, "strides"), &window)) return false;
    if (slides_along(&window, 0) || slides_along(&window, channels))
        return lower_fail(lowering, "cannot stride, dilate or pad the batch or the channels");
    int64_t depth = filter->dims[spatial];
    if (depth == 0 || x->dims[channels] % depth != 0)
        return lower_fail(lowering, "a filter of shape %s does not fit the channels of %s",
                          shape_text(filter).text, shape_text(x).text);
    *convolution = (Convolution){.groups = x->dims[channels] / depth};
    for (int i = 0; i < spatial; i++) {
        convolution->strides[i] = window.strides[first + i];
        convolution->dilations[i] = window.dilations[first + i];
        convolution->pad_before[i] = window.pad_before[first + i];
        convolution->pad_after[i] = window.pad_after[first + i];
    }
    return true;
}

static Node *filters_first(Lowering *lowering, Node *filter) {
    return graph_transpose(lowering->graph, filter,
                           (int[]){variant_of(lowering) + 1, variant_of(lowering), 0, 1, 2});
}

static Node *convolve(Lowering *lowering, Node *filter) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    int channels;
    Convolution convolution;
    if (!filter || !tf_channel_axis(lowering, x, &channels) ||
        !read_convolution(lowering, &x->shape, &filter->shape, channels, &convolution))
        return NULL;
    Node *result = graph_convolve(graph, op_move_axis(graph, x, channels, 1), filters_first(lowering, filter),
                                  &convolution);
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

/* The gradient is input 2, and of the two others one is only a shape. Gives the gradient, channels first. The
 * pads after become those that the last window reaches, and are negative if it stops short. */
static Node *read_backward(Lowering *lowering, int listed, Shape *shapes, int *channels,
                           Convolution *convolution) {
    Node *gradient = lowering->inputs[2];
    shapes[!listed] = lowering->inputs[!listed]->shape;
    if (!has_spatial_rank(lowering, !listed, "an operand") ||
        !has_spatial_rank(lowering, 2, "the gradient") ||
        !read_shape(lowering, lowering->inputs[listed], &shapes[listed]) ||
        !tf_channel_axis(lowering, gradient, channels))
        return NULL;
    int spatial = variant_of(lowering), first = *channels == 1 ? 2 : 1;
    bool fits = shapes[listed].rank == spatial + 2 && shape_count(&shapes[1]) > 0 &&
                shape_count(&shapes[0]) >= (gradient->shape.dims[0] > 0);
    if (fits && !read_convolution(lowering, &shapes[0], &shapes[1], *channels, convolution)) return NULL;
    for (int i = 0; fits && i < spatial; i++) {
        int64_t reach = MIN(shapes[1].dims[i] - 1, INT32_MAX) * convolution->dilations[i];
        fits = shapes[1].dims[i] <= INT32_MAX && convolution->pad_before[i] <= INT32_MAX &&
               convolution->pad_after[i] <= INT32_MAX;
        if (!fits) break;
        int64_t room =
            convolution->pad_before[i] + shapes[0].dims[first + i] + convolution->pad_after[i] - reach - 1;
        fits = room >= 0 && room / convolution->strides[i] + 1 == gradient->shape.dims[first + i];
        convolution->pad_after[i] -= room % convolution->strides[i];
    }
    if (!fits || gradient->shape.dims[0] != shapes[0].dims[0] ||
        gradient->shape.dims[*channels] != shapes[1].dims[spatial + 1])
        return graph_fail(lowering->graph, FUSEL_INVALID,
                          "a gradient of %s does not suit an input of %s and a filter of %s",
                          shape_text(&gradient->shape).text, shape_text(&shapes[0]).text,
                          shape_text(&shapes[1]).text);
    return op_move_axis(lowering->graph, gradient, *channels, 1);
}

Node *tf_convolve_transposed(Lowering *lowering) {
    Shape shapes[2];
    int channels = 1;
    Convolution convolution;
    Node *gradient = read_backward(lowering, 0, shapes, &channels, &convolution);
    if (!gradient) return NULL;
    if (!gradient->count) return op_fill(lowering->graph, gradient->dtype, &shapes[0], 0);
    Node *result = op_convolve_transposed(lowering->graph, gradient,
                                          filters_first(lowering, lowering->inputs[1]), &convolution);
    return op_move_axis(lowering->graph, result, 1, channels);
}

/* The gradient slides over the input as a filter, with the batch for its channels. */
Node *tf_filter_gradient(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Shape shapes[2];
    int channels = 1;
    Convolution forward;
    Node *gradient = read_backward(lowering, 1, shapes, &channels, &forward);
    if (!gradient) return NULL;
    if (!gradient->count) return op_fill(graph, gradient->dtype, &shapes[1], 0);
    if (forward.groups != 1) return graph_fail(graph, FUSEL_UNSUPPORTED, "groups are not supported");
    Convolution backward = forward;
    Node *x = op_swap_axes(graph, op_move_axis(graph, lowering->inputs[0], channels, 1), 0, 1);
    for (int i = 0; i < variant_of(lowering); i++) {
        backward.strides[i] = forward.dilations[i];
        backward.dilations[i] = forward.strides[i];
        backward.pad_after[i] = MAX(forward.pad_after[i], 0);
        x = op_pad_axis(graph, x, 2 + i, 0, MIN(forward.pad_after[i], 0), PAD_CONSTANT, NULL);
    }
    return graph_transpose(graph, graph_convolve(graph, x, op_swap_axes(graph, gradient, 0, 1), &backward),
                           (int[]){2, 3, 0, 1});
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
    if (!(lowering->node->op->reads & 0x2)) {
        sizes = attribute_ints(lowering, "ksize");
        strides = attribute_ints(lowering, "strides");
    } else if (!read_ints(lowering, lowering->inputs[1], &sizes) ||
               !read_ints(lowering, lowering->inputs[2], &strides)) {
        return false;
    }
    *window = (Window){0};
    return copy_steps(lowering, "ksize", sizes, lowering->inputs[0]->shape.rank, window->sizes) &&
           read_window(lowering, &lowering->inputs[0]->shape, strides, window);
}

Node *tf_max_pool(Lowering *lowering) {
    Window window;
    return read_pool_window(lowering, &window)
               ? op_max_pool(lowering->graph, lowering->inputs[0], &window, NULL)
               : NULL;
}

/* Each window's gradient goes to the first of its maxima. */
Node *tf_max_pool_gradient(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *places = NULL;
    Window window;
    Node *maxima = read_pool_window(lowering, &window) ? op_max_pool(graph, x, &window, &places) : NULL;
    if (!maxima || !tf_expect_like(lowering, lowering->inputs[2], maxima, "the gradient")) return NULL;
    Node *zeros = op_fill(graph, x->dtype, &(Shape){1, {x->count}}, 0);
    return graph_reshape(graph, op_scatter(graph, zeros, places, lowering->inputs[2], 0, false, PRIM_ADD),
                         &x->shape);
}

Node *tf_average_pool(Lowering *lowering) {
    Window window;
    if (!read_pool_window(lowering, &window)) return NULL;
    return op_average_pool(lowering->graph, lowering->inputs[0], &window, false);
}
