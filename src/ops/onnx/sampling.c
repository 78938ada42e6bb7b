/* Operators that read an image at places that are data: grids and deformed filters. */
#include "ops/onnx/onnx.h"

/* A grid runs from -1 to 1: between the centres of the corner elements, or else between their outer edges. */
static Node *from_grid(Graph *graph, Node *coordinates, int64_t extent, bool align_corners) {
    Node *places = op_with_scalar(graph, PRIM_MUL, op_with_scalar(graph, PRIM_ADD, coordinates, 1),
                                  (double)(extent - align_corners));
    return op_with_scalar(graph, PRIM_MUL, op_with_scalar(graph, PRIM_SUB, places, !align_corners), 0.5);
}

static bool read_grid_sampling(Lowering *lowering, bool align_corners, Sampling *sampling) {
    static const Interpolation modes[] = {INTERPOLATE_LINEAR, INTERPOLATE_NEAREST, INTERPOLATE_CUBIC,
                                          INTERPOLATE_LINEAR, INTERPOLATE_CUBIC};
    const PadMode paddings[] = {PAD_CONSTANT, PAD_EDGE, align_corners ? PAD_REFLECT : PAD_SYMMETRIC};
    int mode = ONNX_CHOICE(lowering, "mode", "linear", "nearest", "cubic", "bilinear", "bicubic");
    int padding = ONNX_CHOICE(lowering, "padding_mode", "zeros", "border", "reflection");
    if (mode < 0 || padding < 0) return false;
    *sampling = (Sampling){modes[mode], .cubic_slope = -0.75, .outside = paddings[padding]};
    return true;
}

/* The grid is [batch, result's spatial axes..., coordinates], and its first coordinate is for the last axis.
 */
Node *onnx_grid_sample(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *grid = lowering->inputs[1], *places[MAX_RANK];
    int rank = x->shape.rank, spatial = rank - 2;
    bool align_corners = attribute_int(lowering, "align_corners", 0);
    Sampling sampling;
    if (!read_grid_sampling(lowering, align_corners, &sampling) ||
        !onnx_require_rank(lowering, 0, 3, MAX_RANK) || !onnx_require_rank(lowering, 1, rank, rank) ||
        !REQUIRE(lowering, grid->shape.dims[0] == x->shape.dims[0] && grid->shape.dims[rank - 1] == spatial,
                 "a grid of %s does not fit %s", shape_text(&grid->shape).text, shape_text(&x->shape).text))
        return NULL;
    Node *points = op_flatten(graph, op_widen(graph, grid), 1, rank - 1);
    Shape shape = x->shape;
    for (int i = 0; i < spatial; i++) {
        places[i] = from_grid(graph, op_index(graph, points, 2, spatial - 1 - i), x->shape.dims[2 + i],
                              align_corners);
        shape.dims[2 + i] = grid->shape.dims[1 + i];
    }
    Node *values = sampling.interpolation == INTERPOLATE_NEAREST ? x : onnx_real(graph, x);
    return graph_reshape(graph, op_cast_like(graph, op_sample_points(graph, values, places, &sampling), x),
                         &shape);
}

Node *onnx_affine_grid(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *theta = op_widen(graph, lowering->inputs[0]);
    bool align_corners = attribute_int(lowering, "align_corners", 0);
    Shape size;
    if (!theta || !read_shape(lowering, lowering->inputs[1], &size)) return NULL;
    int spatial = size.rank - 2;
    if (!REQUIRE(lowering,
                 spatial > 0 && shape_equal(&theta->shape, &(Shape){3, {size.dims[0], spatial, spatial + 1}}),
                 "matrices of %s do not fit a size of %s", shape_text(&theta->shape).text,
                 shape_text(&size).text))
        return NULL;
    AxisSet new_axes = axes_between(1, spatial + 1);
    Node *grid = op_expand(graph, op_index(graph, theta, 2, spatial), new_axes);
    for (int i = 0; i < spatial; i++) {
        int64_t extent = size.dims[2 + i];
        Node *doubled = op_with_scalar(graph, PRIM_MUL, graph_iota(graph, theta->dtype, extent), 2);
        Node *line = op_with_scalar(graph, PRIM_DIV, op_with_scalar(graph, PRIM_ADD, doubled, !align_corners),
                                    (double)MAX(extent - align_corners, 1));
        Node *column = op_expand(graph, op_index(graph, theta, 2, spatial - 1 - i), new_axes);
        grid = op_add(graph, grid,
                      op_mul(graph, column,
                             op_along(graph, op_with_scalar(graph, PRIM_SUB, line, 1), 1 + i, spatial + 2)));
    }
    return op_cast_like(graph, grid, lowering->inputs[0]);
}

enum { IMAGE, FILTER, OFFSETS, BIAS, MODULATION };

/* Where each tap of each window lies along spatial axis i, before it is moved: [taps, windows]. */
static Node *plain_places(Graph *graph, const Convolution *convolution, const Shape *filter,
                          const Shape *result, int i, DType dtype) {
    Node *taps = op_flatten(
        graph, op_index(graph, op_index(graph, op_indices(graph, dtype, filter, 2 + i), 0, 0), 0, 0), 0,
        filter->rank - 2);
    Shape windows = *result;
    windows.dims[0] = windows.dims[1] = 1;
    Node *starts = op_flatten(graph, op_indices(graph, dtype, &windows, 2 + i), 0, windows.rank);
    starts = op_with_scalar(graph, PRIM_SUB,
                            op_with_scalar(graph, PRIM_MUL, starts, (double)convolution->strides[i]),
                            (double)convolution->pad_before[i]);
    return op_add(
        graph,
        op_expand(graph, op_with_scalar(graph, PRIM_MUL, taps, (double)convolution->dilations[i]), AXIS(1)),
        starts);
}

/* What the moved taps read: [batch * offset groups, channels of a group, taps * windows]. */
static Node *deformed_columns(Lowering *lowering, const Convolution *convolution, const Shape *result) {
    Graph *graph = lowering->graph;
    Node *x = op_widen(graph, lowering->inputs[IMAGE]), *modulation = optional_input(lowering, MODULATION),
         *places[MAX_SPATIAL_RANK];
    const Node *filter = lowering->inputs[FILTER];
    int spatial = result->rank - 2;
    int64_t groups = attribute_int(lowering, "offset_group", 1),
            taps = op_reduced_count(filter, axes_between(2, result->rank));
    if (!x || !REQUIRE(lowering, groups > 0 && groups <= x->shape.dims[1] && x->shape.dims[1] % groups == 0,
                       "'offset_group' does not divide the channels"))
        return NULL;
    int64_t rows = result->dims[0] * groups,
            windows = axes_volume(result->dims, axes_between(2, result->rank));
    Shape expected = *result, images = x->shape;
    expected.dims[1] = groups * taps * spatial;
    if (!onnx_require_shape(lowering, OFFSETS, &expected)) return NULL;
    expected.dims[1] = groups * taps;
    if (modulation && !onnx_require_shape(lowering, MODULATION, &expected)) return NULL;
    Node *offsets = graph_reshape(graph, op_cast_like(graph, lowering->inputs[OFFSETS], x),
                                  &(Shape){4, {rows, taps, spatial, windows}});
    for (int i = 0; i < spatial; i++)
        places[i] = op_flatten(graph,
                               op_add(graph, op_index(graph, offsets, 2, i),
                                      plain_places(graph, convolution, &filter->shape, result, i, x->dtype)),
                               1, 3);
    images.dims[0] = rows;
    images.dims[1] /= groups;
    Node *columns = op_sample_points(graph, graph_reshape(graph, x, &images), places,
                                     &(Sampling){INTERPOLATE_LINEAR, .outside = PAD_CONSTANT});
    if (!modulation || !columns) return columns;
    return op_mul(
        graph, columns,
        graph_reshape(graph, op_cast_like(graph, modulation, x), &(Shape){3, {rows, 1, taps * windows}}));
}

Node *onnx_deform_conv(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[IMAGE], *filter = lowering->inputs[FILTER];
    Convolution convolution;
    if (!onnx_read_convolution(lowering, x, filter, &convolution)) return NULL;
    const Node *plain = graph_convolve(graph, x, filter, &convolution); /* for its checks and its shape */
    if (!plain || !REQUIRE(lowering, filter->count > 0, "its filter is empty")) return NULL;
    const Shape *shape = &plain->shape;
    int64_t groups = convolution.groups, depth = filter->count / shape->dims[1];
    int64_t windows = axes_volume(shape->dims, axes_between(2, shape->rank));
    Node *columns = graph_reshape(graph, deformed_columns(lowering, &convolution, shape),
                                  &(Shape){4, {shape->dims[0], groups, depth, windows}});
    Node *weights =
        graph_reshape(graph, op_widen(graph, filter), &(Shape){3, {groups, shape->dims[1] / groups, depth}});
    Node *y = graph_reshape(graph, graph_matmul(graph, weights, columns), shape);
    return op_cast_like(graph, onnx_add_bias(lowering, y, BIAS), x);
}
