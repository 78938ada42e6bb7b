#include "ops/fusel/windows.h"

#include "base/numbers.h"
#include "ops/composites.h"
#include "ops/fusel/views.h"

/* An attribute with an entry for each axis of the window, or else `least` for each. */
static bool read_per_axis(Lowering *lowering, const char *name, int rank, int64_t least, int64_t *values) {
    Ints given = attribute_ints(lowering, name);
    if (given.present && given.count != rank)
        return lower_fail(lowering, "'%s' has %d entries, for %d axes", name, given.count, rank);
    for (int i = 0; i < rank; i++) {
        values[i] = given.present ? given.items[i] : least;
        if (values[i] < least || values[i] > INT32_MAX)
            return lower_fail(lowering, "'%s' is out of range", name);
    }
    return true;
}

static bool read_convolution(Lowering *lowering, Convolution *convolution) {
    int rank = lowering->inputs[0]->shape.rank - 2;
    if (rank < 1 || rank > MAX_SPATIAL_RANK)
        return lower_fail(lowering, "needs a batch, channels and 1 to %d spatial axes", MAX_SPATIAL_RANK);
    *convolution = (Convolution){.groups = attribute_int(lowering, "groups", 1)};
    return read_per_axis(lowering, "strides", rank, 1, convolution->strides) &&
           read_per_axis(lowering, "dilations", rank, 1, convolution->dilations) &&
           read_per_axis(lowering, "padding", rank, 0, convolution->pad_before) &&
           read_per_axis(lowering, "padding", rank, 0, convolution->pad_after);
}

static bool read_window(Lowering *lowering, Window *window) {
    int rank = attribute_ints(lowering, "sizes").count;
    *window = (Window){lowering->inputs[0]->shape.rank - rank, rank,
                       .ceil_mode = attribute_int(lowering, "ceil_mode", 0)};
    if (rank < 1 || rank > MAX_WINDOW_RANK || window->first_axis < 0)
        return lower_fail(lowering, "needs 'sizes' for 1 to %d of the last axes", MAX_WINDOW_RANK);
    return read_per_axis(lowering, "sizes", rank, 1, window->sizes) &&
           read_per_axis(lowering, "strides", rank, 1, window->strides) &&
           read_per_axis(lowering, "dilations", rank, 1, window->dilations) &&
           read_per_axis(lowering, "padding", rank, 0, window->pad_before) &&
           read_per_axis(lowering, "padding", rank, 0, window->pad_after);
}

/* For an operator that is told the shape of its result, after its two operands. */
static bool read_result_shape(Lowering *lowering, Shape *shape) {
    int rank = lowering->inputs[0]->shape.rank;
    return given_whole_shape(lowering, 2, shape) &&
           ((shape->rank == rank && lowering->inputs[1]->shape.rank == rank) ||
            lower_fail(lowering, "its operands and its result must have one rank"));
}

/* A product packs a row-major filter one tap at a time, and so would read each cache line once for each tap.
 * A large one that is not packed beforehand is therefore transposed first, as one matrix. */
static Node *quick_to_pack(Graph *graph, Node *filter) {
    enum { LARGE_FILTER = 32 << 10 };
    const Node *source = filter->prim == PRIM_CAST ? filter->inputs[0] : filter;
    const int64_t *dims = filter->shape.dims;
    if (source->prim == PRIM_CONSTANT || source->prim == PRIM_VIEW || filter->shape.rank < 3 ||
        filter->count < LARGE_FILTER || dims[1] == 1 || filter->count == dims[0] * dims[1])
        return filter;
    Node *by_columns = op_stored(op_swap_axes(graph, op_flatten(graph, filter, 1, filter->shape.rank), 0, 1));
    return op_move_axis(graph, op_unflatten(graph, by_columns, 0, dims + 1, filter->shape.rank - 1),
                        filter->shape.rank - 1, 0);
}

Node *builder_convolve(Lowering *lowering) {
    Convolution convolution;
    if (!read_convolution(lowering, &convolution)) return NULL;
    return graph_convolve(lowering->graph, lowering->inputs[0],
                          quick_to_pack(lowering->graph, lowering->inputs[1]), &convolution);
}

Node *builder_convolve_transposed(Lowering *lowering) {
    Node *x = lowering->inputs[0], *filter = lowering->inputs[1];
    Convolution convolution;
    Shape shape;
    if (!read_convolution(lowering, &convolution) || !read_result_shape(lowering, &shape)) return NULL;
    if (!x->count || !filter->count) return op_fill(lowering->graph, x->dtype, &shape, 0);
    for (int i = 0, axis = 2; axis < shape.rank; i++, axis++) {
        if (MAX(MAX(x->shape.dims[axis], filter->shape.dims[axis]), shape.dims[axis]) > INT32_MAX)
            return graph_fail(lowering->graph, FUSEL_UNSUPPORTED, "spatial axis %d is too long", i);
        convolution.pad_after[i] = (x->shape.dims[axis] - 1) * convolution.strides[i] + 1 +
                                   (filter->shape.dims[axis] - 1) * convolution.dilations[i] -
                                   convolution.pad_before[i] - shape.dims[axis];
    }
    Node *y =
        op_convolve_transposed(lowering->graph, x, quick_to_pack(lowering->graph, filter), &convolution);
    if (!y || shape_equal(&y->shape, &shape)) return y;
    return graph_fail(lowering->graph, FUSEL_INVALID, "gives %s, not %s", shape_text(&y->shape).text,
                      shape_text(&shape).text);
}

Node *builder_filter_gradient(Lowering *lowering) {
    Convolution convolution;
    Shape shape;
    if (!read_convolution(lowering, &convolution) || !read_result_shape(lowering, &shape)) return NULL;
    return op_filter_gradient(lowering->graph, lowering->inputs[0], lowering->inputs[1], &shape,
                              &convolution);
}

Node *builder_max_pool(Lowering *lowering) {
    Window window;
    if (!read_window(lowering, &window)) return NULL;
    return op_max_pool(lowering->graph, lowering->inputs[0], &window, &lowering->outputs[1]);
}

Node *builder_average_pool(Lowering *lowering) {
    Window window;
    if (!read_window(lowering, &window)) return NULL;
    return op_average_pool(lowering->graph, lowering->inputs[0], &window,
                           attribute_int(lowering, "count_padding", 0));
}

Node *builder_max_pool_gradient(Lowering *lowering) {
    Window window;
    Shape shape;
    if (!read_window(lowering, &window) || !read_result_shape(lowering, &shape)) return NULL;
    return op_max_pool_gradient(lowering->graph, lowering->inputs[0], lowering->inputs[1], &shape, &window);
}
