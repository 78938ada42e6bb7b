/* Products, convolutions, pools and normalisations. */
#include <inttypes.h>
#include <string.h>

#include "ops/tensorflow/tensorflow.h"

bool tf_channel_axis(Lowering *lowering, const Node *x, int *axis) {
    const char *format = attribute_string(lowering, "data_format", "NHWC");
    bool first = strcmp(format, "NCHW") == 0 || strcmp(format, "NCDHW") == 0;
    *axis = first ? 1 : x->shape.rank - 1;
    if (!first && strcmp(format, "NHWC") != 0 && strcmp(format, "NDHWC") != 0)
        return error_at(lowering->cx->error, strstr(format, "_VECT_") ? FUSEL_UNSUPPORTED : FUSEL_INVALID,
                        &lowering->node->origin, "data_format '%s' is not one of NHWC, NCHW, NDHWC, NCDHW",
                        format);
    return x->shape.rank >= 2 || lower_fail(lowering, "shape %s has no channels", shape_text(&x->shape).text);
}

/* Products */

static Node *matrices(Lowering *lowering, int input, const char *transposed) {
    Node *x = lowering->inputs[input];
    int rank = x->shape.rank;
    if (rank < 2)
        return graph_fail(lowering->graph, FUSEL_INVALID, "shape %s is no matrix",
                          shape_text(&x->shape).text);
    x = graph_cast(lowering->graph, x, attribute_dtype(lowering, "Tout", x->dtype));
    return attribute_int(lowering, transposed, false) ? op_swap_axes(lowering->graph, x, rank - 2, rank - 1)
                                                      : x;
}

Node *tf_matmul(Lowering *lowering) {
    if (!tf_expect_rank(lowering, lowering->inputs[0], 2, "a") ||
        !tf_expect_rank(lowering, lowering->inputs[1], 2, "b"))
        return NULL;
    Node *a = matrices(lowering, 0, "transpose_a");
    return graph_matmul(lowering->graph, a, matrices(lowering, 1, "transpose_b"));
}

Node *tf_batch_matmul(Lowering *lowering) {
    Node *a = matrices(lowering, 0, "adj_x");
    return graph_matmul(lowering->graph, a, matrices(lowering, 1, "adj_y"));
}

bool tf_check_matmul(Checking *checking) {
    PartialType *type = &checking->node->types[0];
    Shape a = input_type(checking, 0)->shape, b = input_type(checking, 1)->shape;
    type->dtype = attribute_dtype(checking, "Tout", input_type(checking, 0)->dtype);
    if (a.rank < 2 || b.rank < 2) return true;
    bool swap_a = attribute_int(checking, "transpose_a", false) || attribute_int(checking, "adj_x", false);
    bool swap_b = attribute_int(checking, "transpose_b", false) || attribute_int(checking, "adj_y", false);
    a.rank -= 2;
    b.rank -= 2;
    int64_t rows = a.dims[a.rank + swap_a], columns = b.dims[b.rank + !swap_b];
    if (!broadcast_partial(&a, &b)) return true;
    a.dims[a.rank++] = rows;
    a.dims[a.rank++] = columns;
    type->shape = a;
    return true;
}

Node *tf_einsum(Lowering *lowering) {
    const char *equation = attribute_string(lowering, "equation", NULL);
    if (!equation) return graph_fail(lowering->graph, FUSEL_INVALID, "attribute 'equation' is missing");
    return op_einsum(lowering->graph, equation, lowering->inputs, lowering->input_count);
}

/* Windows. TensorFlow's lists have an entry for every axis, the batch and the channels too. */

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

/* The sizes and strides are attributes, or else inputs. */
static bool read_pool_window(Lowering *lowering, Window *window) {
    Ints sizes = attribute_ints(lowering, "ksize"), strides = attribute_ints(lowering, "strides");
    if (!has_spatial_rank(lowering, 0, "the input")) return false;
    if (lowering->input_count > 1 && (!read_ints(lowering, lowering->inputs[1], &sizes) ||
                                      !read_ints(lowering, lowering->inputs[2], &strides)))
        return false;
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

/* Normalisations */

enum { NORM_SCALE = 1, NORM_OFFSET, NORM_MEAN, NORM_VARIANCE };

static Node *per_channel(Lowering *lowering, int input, int channels) {
    Node *list = lowering->inputs[input];
    const Shape *shape = &lowering->inputs[0]->shape;
    if (shape_equal(&list->shape, &(Shape){1, {shape->dims[channels]}}))
        return op_along(lowering->graph, list, channels, shape->rank);
    return graph_fail(lowering->graph, FUSEL_INVALID, "input %d of shape %s does not fit the channels of %s",
                      input, shape_text(&list->shape).text, shape_text(shape).text);
}

static Node *running_average(Lowering *lowering, int input, Node *sample) {
    Graph *graph = lowering->graph;
    double factor = attribute_float(lowering, "exponential_avg_factor", 1);
    if (factor == 1) return sample;
    return op_add(graph, op_with_scalar(graph, PRIM_MUL, lowering->inputs[input], 1 - factor),
                  op_with_scalar(graph, PRIM_MUL, sample, factor));
}

/* After y come the running mean and variance, the batch's own for the gradient, and an unused scalar. */
Node *tf_batch_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], **outputs = lowering->outputs;
    bool training = attribute_int(lowering, "is_training", true);
    int channels, rank = x->shape.rank;
    if ((rank != 5 && !tf_expect_rank(lowering, x, 4, "x")) || !tf_channel_axis(lowering, x, &channels))
        return NULL;
    Normalization norm = {.axes = ALL_AXES(rank) & ~AXIS(channels),
                          .epsilon = attribute_float(lowering, "epsilon", 1e-4F),
                          .scale = per_channel(lowering, NORM_SCALE, channels),
                          .bias = per_channel(lowering, NORM_OFFSET, channels),
                          .mean = training ? NULL : per_channel(lowering, NORM_MEAN, channels),
                          .variance = training ? NULL : per_channel(lowering, NORM_VARIANCE, channels)};
    Node *y = context_ok(lowering->cx) ? op_normalize(graph, x, &norm) : NULL;
    if (!y) return NULL;
    Node *like = lowering->inputs[NORM_SCALE];
    outputs[1] = outputs[3] = op_cast_like(graph, op_flatten(graph, norm.mean, 0, rank), like);
    outputs[2] = outputs[4] = op_cast_like(graph, op_flatten(graph, norm.variance, 0, rank), like);
    if (lowering->output_count > 5) outputs[5] = op_constant_like(graph, like, 0);
    if (!training) return y;
    double count = (double)op_reduced_count(x, norm.axes);
    outputs[1] = running_average(lowering, NORM_MEAN, outputs[1]);
    outputs[2] = running_average(lowering, NORM_VARIANCE,
                                 op_with_scalar(graph, PRIM_MUL, outputs[2], count / MAX(count - 1, 1)));
    return y;
}

bool tf_check_batch_norm(Checking *checking) {
    for (int i = 1; i <= 4; i++) checking->node->types[i] = *input_type(checking, NORM_SCALE);
    return check_same(checking);
}

Node *tf_local_response_norm(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int64_t radius = attribute_int(lowering, "depth_radius", 5);
    if (!tf_expect_rank(lowering, x, 4, "the input")) return NULL;
    if (radius < 0) return graph_fail(lowering->graph, FUSEL_INVALID, "depth_radius is %" PRId64, radius);
    radius = MIN(radius, x->shape.dims[3]);
    return op_local_response_norm(lowering->graph, x, 3, radius, radius, attribute_float(lowering, "bias", 1),
                                  attribute_float(lowering, "alpha", 1),
                                  attribute_float(lowering, "beta", 0.5));
}
