/* The gradients of a convolution's filter and of a max pool. Both work channels last. */
#include "ops/composites/checks.h"

/* The filter's gradient sums, over every place of the filter, the patch there times the result's gradient. */

typedef struct FilterGradient {
    const Convolution *convolution;
    const int64_t *sizes;
    int spatial;
    Node *image, *gradient; /* channels last; the image is padded */
} FilterGradient;

static void add_axis(Shape *shape, View *view, int64_t extent, int64_t stride) {
    view->strides[shape->rank] = stride;
    shape->dims[shape->rank++] = extent;
}

static void add_taps(const FilterGradient *work, Shape *shape, View *view) {
    View dense = view_dense(&work->image->shape);
    for (int i = 0; i < work->spatial; i++)
        add_axis(shape, view, work->sizes[i], dense.strides[1 + i] * work->convolution->dilations[i]);
}

/* `places` are the extents of the batch and the spatial axes. */
static void add_places(const FilterGradient *work, const int64_t *places, Shape *shape, View *view) {
    View dense = view_dense(&work->image->shape);
    for (int i = 0; i <= work->spatial; i++)
        add_axis(shape, view, places[i], dense.strides[i] * (i ? work->convolution->strides[i - 1] : 1));
}

/* With one channel in each group no element is used twice, so plain arithmetic is as quick as a product. */
static Node *depthwise_gradient(Graph *graph, const FilterGradient *work) {
    int last = work->spatial + 1;
    int64_t channels = work->image->shape.dims[last];
    Shape shape = {0};
    View view = {0};
    add_places(work, work->gradient->shape.dims, &shape, &view);
    add_taps(work, &shape, &view);
    add_axis(&shape, &view, channels, 1);
    add_axis(&shape, &view, 1, 0);
    int64_t by_channel[] = {channels, work->gradient->shape.dims[last] / channels};
    Node *weights = op_expand(graph, op_unflatten(graph, work->gradient, last, by_channel, 2),
                              axes_between(last, last + work->spatial));
    Node *terms = op_mul(graph, graph_view(graph, work->image, &shape, &view), weights);
    Node *sums = graph_reduce(graph, PRIM_ADD, terms, ALL_AXES(last), false);
    return op_move_axis(graph, op_flatten(graph, sums, work->spatial, last + 1), work->spatial, 0);
}

static int64_t largest_divisor(int64_t number, int64_t most) {
    int64_t divisor = CLAMP(most, 1, number);
    while (number % divisor) divisor--;
    return divisor;
}

/* A small filter alone gives too few tasks, so its sum is taken in parts: of the batch, and then of the first
 * spatial axis. */
static void choose_parts(const FilterGradient *work, int64_t filter_elements, int64_t parts[2]) {
    enum { ENOUGH_TASKS = 64, TASK_ELEMENTS = 2048, LEAST_TERMS = 1024 };
    const int64_t *places = work->gradient->shape.dims;
    int64_t wanted = MIN(ENOUGH_TASKS / ceil_div(filter_elements, TASK_ELEMENTS),
                         axes_volume(places, ALL_AXES(work->spatial + 1)) / LEAST_TERMS);
    parts[0] = largest_divisor(places[0], wanted);
    parts[1] = parts[0] == places[0] ? largest_divisor(places[1], wanted / parts[0]) : 1;
}

/* [parts, parts, groups, taps..., channels of a group, terms]. No patch is copied: see fuse/formats.c. */
static Node *patches_by_terms(Graph *graph, const FilterGradient *work, const int64_t parts[2]) {
    int last = work->spatial + 1;
    int64_t groups = work->convolution->groups, channels = work->image->shape.dims[last] / groups;
    Shape places = work->gradient->shape, shape = {0};
    View dense = view_dense(&work->image->shape), view = {0};
    for (int i = 0; i < 2; i++) {
        places.dims[i] /= parts[i];
        add_axis(&shape, &view, parts[i],
                 places.dims[i] * dense.strides[i] * (i ? work->convolution->strides[0] : 1));
    }
    add_axis(&shape, &view, groups, channels);
    add_taps(work, &shape, &view);
    /* Neighbouring taps continue each other's channels. */
    if (view.strides[shape.rank - 1] == channels) channels *= shape.dims[--shape.rank];
    add_axis(&shape, &view, channels, 1);
    int first_term = shape.rank;
    add_places(work, places.dims, &shape, &view);
    return op_flatten(graph, graph_view(graph, work->image, &shape, &view), first_term, shape.rank);
}

static Node *grouped_gradient(Graph *graph, const FilterGradient *work, const Shape *filter) {
    int spatial = work->spatial;
    int64_t parts[2], groups = work->convolution->groups, filters = filter->dims[0] / groups;
    choose_parts(work, shape_count(filter), parts);
    Node *patches = patches_by_terms(graph, work, parts);
    if (!patches) return NULL;
    Node *terms = op_reshape(graph, work->gradient, (int64_t[]){parts[0], parts[1], -1, groups, filters}, 5);
    terms = op_expand(graph, op_swap_axes(graph, terms, 2, 3), axes_between(3, patches->shape.rank - 2));
    Node *sums = graph_matmul(graph, patches, terms);
    if (parts[0] * parts[1] > 1) sums = op_stored(sums);
    sums = graph_reduce(graph, PRIM_ADD, op_flatten(graph, sums, 0, 2), AXIS(0), false);
    Shape by_taps = {spatial + 3, {groups}};
    for (int i = 0; i < spatial; i++) by_taps.dims[1 + i] = work->sizes[i];
    by_taps.dims[spatial + 1] = filter->dims[1];
    by_taps.dims[spatial + 2] = filters;
    /* What is left is then to transpose one matrix for each group. */
    sums = op_stored(op_move_axis(graph, graph_reshape(graph, sums, &by_taps), spatial + 1, 1));
    return op_move_axis(graph, sums, spatial + 2, 1);
}

/* `image` and `gradient` are channels last. */
static Node *sum_patches(Graph *graph, Node *image, Node *gradient, const Shape *filter,
                         const Convolution *convolution) {
    int spatial = filter->rank - 2;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < spatial; i++) {
        before[1 + i] = convolution->pad_before[i];
        after[1 + i] = convolution->pad_after[i];
    }
    FilterGradient work = {convolution, filter->dims + 2, spatial,
                           op_pad(graph, image, before, after, PAD_CONSTANT, NULL), gradient};
    if (!work.image || !work.gradient) return NULL;
    bool depthwise = convolution->groups > 1 && filter->dims[1] == 1;
    return graph_reshape(
        graph, depthwise ? depthwise_gradient(graph, &work) : grouped_gradient(graph, &work, filter), filter);
}

/* At stride 1 the filter may as well slide over the gradient. With fewer filters than channels, that gives
 * the product more columns, and pads the smaller tensor. */
static bool slides_over_gradient(const Shape *filter, const Convolution *convolution, Convolution *mirrored) {
    *mirrored = *convolution;
    bool suits = convolution->groups == 1 && filter->dims[0] < filter->dims[1];
    for (int i = 0; i < filter->rank - 2; i++) {
        int64_t reach = (filter->dims[2 + i] - 1) * convolution->dilations[i];
        mirrored->pad_before[i] = reach - convolution->pad_before[i];
        mirrored->pad_after[i] = reach - convolution->pad_after[i];
        suits &= convolution->strides[i] == 1 && mirrored->pad_before[i] + mirrored->pad_after[i] == reach &&
                 MIN(mirrored->pad_before[i], mirrored->pad_after[i]) >= 0;
    }
    return suits;
}

Node *op_filter_gradient(Graph *graph, Node *x, Node *gradient, const Shape *filter,
                         const Convolution *convolution) {
    if (!is_float(graph, x) || !gradient) return NULL;
    const Node *result = graph_convolve(graph, x, op_fill(graph, x->dtype, filter, 0), convolution);
    if (!result || !graph_check_same_dtype(graph, "a gradient", x, gradient)) return NULL;
    if (!shape_equal(&result->shape, &gradient->shape))
        return graph_fail(graph, FUSEL_INVALID, "the convolution gives %s, but the gradient is %s",
                          shape_text(&result->shape).text, shape_text(&gradient->shape).text);
    if (!x->count || !gradient->count) return op_fill(graph, x->dtype, filter, 0);
    int last = x->shape.rank - 1;
    Node *image = op_move_axis(graph, op_widen(graph, x), 1, last);
    gradient = op_move_axis(graph, op_widen(graph, gradient), 1, last);
    Convolution mirrored;
    if (!slides_over_gradient(filter, convolution, &mirrored))
        return op_cast_like(graph, sum_patches(graph, image, gradient, filter, convolution), x);
    Shape turned = *filter;
    turned.dims[0] = filter->dims[1];
    turned.dims[1] = filter->dims[0];
    Node *sums = op_swap_axes(graph, sum_patches(graph, gradient, image, &turned, &mirrored), 0, 1);
    return op_cast_like(graph, op_reverse(graph, sums, axes_between(2, last + 1)), x);
}

/* A max pool's gradient. Each element asks the few windows that may cover it whether it was their maximum. */

typedef struct Unpooling {
    const Window *window;
    int64_t steps[MAX_WINDOW_RANK];    /* of the window, to cross the input */
    int64_t overlaps[MAX_WINDOW_RANK]; /* how many windows may cover an element */
} Unpooling;

/* For each element of the padded input, the value of one window: `choice` counts through the overlaps. */
static Node *spread(Graph *graph, const Unpooling *work, Node *by_window, double missing, int64_t choice) {
    const Window *window = work->window;
    if (!by_window) return NULL;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0, axis = window->first_axis; i < window->rank; i++, axis++) {
        before[axis] = work->overlaps[i] - 1;
        after[axis] = work->steps[i] - by_window->shape.dims[axis];
    }
    Node *x =
        op_pad(graph, by_window, before, after, PAD_CONSTANT, op_constant_like(graph, by_window, missing));
    if (!x) return NULL;
    Shape shape = {0}, whole = x->shape;
    View dense = view_dense(&x->shape), view = {0};
    for (int axis = 0, i = -window->first_axis; axis < x->shape.rank; axis++, i++) {
        bool slides = i >= 0 && i < window->rank;
        add_axis(&shape, &view, slides ? work->steps[i] : whole.dims[axis], dense.strides[axis]);
        if (!slides) continue;
        add_axis(&shape, &view, window->strides[i], 0);
        whole.dims[axis] = work->steps[i] * window->strides[i];
        view.offset += choice % work->overlaps[i] * dense.strides[axis];
        choice /= work->overlaps[i];
    }
    return graph_reshape(graph, graph_view(graph, x, &shape, &view), &whole);
}

static Node *unpool_by_asking(Graph *graph, const Unpooling *work, Node *gradient, Node *places,
                              const int64_t *extents, bool channels_last) {
    const Window *window = work->window;
    int64_t padded = 1;
    for (int i = 0; i < window->rank; i++)
        padded = extent_product(padded, work->steps[i] * window->strides[i]);
    DType dtype = index_dtype(padded);
    Node *own = graph_int(graph, dtype, 0), *total = NULL;
    for (int i = 0; i < window->rank; i++) {
        Node *along = op_range(graph, graph_int(graph, dtype, -window->pad_before[i]),
                               graph_int(graph, dtype, 1), work->steps[i] * window->strides[i]);
        own = op_add(graph, op_with_scalar(graph, PRIM_MUL, own, (double)extents[i]),
                     op_along(graph, along, window->first_axis + i, gradient->shape.rank));
    }
    places = graph_cast(graph, places, dtype);
    for (int64_t choice = 0; choice < axes_volume(work->overlaps, ALL_AXES(window->rank)); choice++) {
        Node *chosen = graph_binary(graph, PRIM_EQUAL, spread(graph, work, places, -1, choice), own);
        Node *term = graph_select(graph, chosen, spread(graph, work, gradient, 0, choice),
                                  op_constant_like(graph, gradient, 0));
        total = choice ? op_add(graph, total, term) : term;
    }
    if (total) total->channels_last |= channels_last;
    /* A reader of only some of it could not split its loops by steps. */
    if (padded > axes_volume(extents, ALL_AXES(window->rank))) total = op_stored(total);
    for (int i = 0; i < window->rank; i++)
        total = op_slice(graph, total, window->first_axis + i, window->pad_before[i], extents[i]);
    return total;
}

static Node *unpool_by_scattering(Graph *graph, Node *gradient, Node *places, int first, const Shape *shape) {
    Node *zeros = op_flatten(graph, op_fill(graph, gradient->dtype, shape, 0), first, shape->rank);
    Node *sums = graph_scatter(graph, zeros, op_flatten(graph, places, first, shape->rank),
                               op_flatten(graph, gradient, first, shape->rank), first, false, PRIM_ADD);
    return graph_reshape(graph, sums, shape);
}

Node *op_max_pool_gradient(Graph *graph, Node *gradient, Node *places, const Shape *shape,
                           const Window *window) {
    enum { MOST_OVERLAPS = 9 };
    if (!is_float(graph, gradient) || !places) return NULL;
    const Node *result = op_max_pool(graph, op_fill(graph, gradient->dtype, shape, 0), window, NULL);
    if (!result) return NULL;
    if (!shape_equal(&result->shape, &gradient->shape) || !shape_equal(&result->shape, &places->shape) ||
        !dtype_is(places->dtype, KIND_INTEGER))
        return graph_fail(graph, FUSEL_INVALID, "needs a gradient and integer places of the shape %s",
                          shape_text(&result->shape).text);
    if (!gradient->count) return op_fill(graph, gradient->dtype, shape, 0);
    Window moved = *window;
    Unpooling work = {.window = &moved};
    const int64_t *extents = shape->dims + window->first_axis;
    int64_t overlaps = 1;
    for (int i = 0; i < window->rank; i++) {
        work.steps[i] = ceil_div(window->pad_before[i] + extents[i], window->strides[i]);
        work.overlaps[i] = ceil_div((window->sizes[i] - 1) * window->dilations[i] + 1, window->strides[i]);
        overlaps = extent_product(overlaps, work.overlaps[i]);
    }
    Node *wide = op_widen(graph, gradient), *sums;
    int last = shape->rank - 1;
    if (!wide) return NULL;
    if (overlaps > MOST_OVERLAPS) {
        sums = unpool_by_scattering(graph, wide, places, window->first_axis, shape);
    } else if (window->first_axis == 2 &&
               (turns_channels_first(wide, shape->rank) || turns_channels_first(places, shape->rank))) {
        moved.first_axis = 1;
        wide = op_move_axis(graph, wide, 1, last);
        sums = wide
                   ? unpool_by_asking(graph, &work, wide, op_move_axis(graph, places, 1, last), extents, true)
                   : NULL;
        sums = op_move_axis(graph, sums, last, 1);
    } else {
        sums = unpool_by_asking(graph, &work, wide, places, extents, false);
    }
    return op_cast_like(graph, sums, gradient);
}
