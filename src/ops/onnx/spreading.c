/* The transposes of windows: each element is spread over a block of the result. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

/* The pads that leave this many elements. An odd one goes to the end only with SAME_UPPER. */
static void crop_to(int64_t whole, int64_t wanted, bool odd_after, int64_t *before, int64_t *after) {
    int64_t total = MAX(whole - wanted, 0);
    *before = odd_after ? total / 2 : total - total / 2;
    *after = whole - wanted - *before;
}

static bool read_transposed(Lowering *lowering, Convolution *convolution) {
    const Node *x = lowering->inputs[0], *filter = lowering->inputs[1];
    int spatial = x->shape.rank - 2, padding = onnx_auto_pad(lowering);
    int64_t pads[2 * MAX_SPATIAL_RANK], extra[MAX_SPATIAL_RANK];
    Ints stated = attribute_ints(lowering, "output_shape");
    if (padding < 0 || !onnx_require_filter(lowering, x, filter) ||
        !onnx_per_axis(lowering, "strides", spatial, 1, convolution->strides) ||
        !onnx_per_axis(lowering, "dilations", spatial, 1, convolution->dilations) ||
        !onnx_per_axis(lowering, "pads", 2 * spatial, 0, pads) ||
        !onnx_per_axis(lowering, "output_padding", spatial, 0, extra) ||
        !REQUIRE(lowering, stated.count == 0 || stated.count == spatial || stated.count == spatial + 2,
                 "'output_shape' has %d entries for %d axes", stated.count, spatial))
        return false;
    convolution->groups = attribute_int(lowering, "group", 1);
    for (int i = 0; i < spatial; i++) {
        int64_t *before = &convolution->pad_before[i], *after = &convolution->pad_after[i];
        int64_t extent = x->shape.dims[2 + i], size = filter->shape.dims[2 + i];
        int64_t wanted = stated.count ? stated.items[stated.count - spatial + i]
                                      : MIN(extent, INT32_MAX) * convolution->strides[i];
        if (!REQUIRE(lowering, MAX(extent, size) <= INT32_MAX && wanted >= 0 && wanted <= MAX_ELEMENTS,
                     "spatial axis %d is out of range", i))
            return false;
        int64_t whole =
            (extent - 1) * convolution->strides[i] + (size - 1) * convolution->dilations[i] + 1 + extra[i];
        *before = padding == EXPLICIT_PADS ? pads[i] : 0;
        *after = padding == EXPLICIT_PADS ? pads[spatial + i] : 0;
        if (stated.count || padding == SAME_UPPER || padding == SAME_LOWER)
            crop_to(whole, wanted, padding == SAME_UPPER, before, after);
        if (!stated.count && !onnx_require_pads_agree(lowering, pads[i], pads[spatial + i], *before, *after))
            return false;
        *after -= extra[i];
    }
    return true;
}

Node *onnx_conv_transpose(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *filter = lowering->inputs[1];
    Convolution convolution = {0};
    if (!read_transposed(lowering, &convolution) || !onnx_require_same_dtype(lowering, x, filter))
        return NULL;
    Node *y = op_convolve_transposed(graph, op_widen(graph, x), op_widen(graph, filter), &convolution);
    return op_cast_like(graph, onnx_add_bias(lowering, y, 2), x);
}

/* The input is [batch, channels * elements of a block, blocks]. */
Node *onnx_col_to_image(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    Shape image, block;
    int64_t strides[MAX_RANK], dilations[MAX_RANK], pads[2 * MAX_RANK];
    if (!onnx_require_rank(lowering, 0, 3, 3) || !read_shape(lowering, lowering->inputs[1], &image) ||
        !read_shape(lowering, lowering->inputs[2], &block))
        return NULL;
    int spatial = image.rank;
    if (!REQUIRE(
            lowering, block.rank == spatial && shape_count(&block) > 0 && shape_count(&block) <= INT32_MAX,
            "blocks of %s do not fit an image of %s", shape_text(&block).text, shape_text(&image).text) ||
        !require_rank_fits(lowering, 2 + 2 * spatial) ||
        !onnx_per_axis(lowering, "strides", spatial, 1, strides) ||
        !onnx_per_axis(lowering, "dilations", spatial, 1, dilations) ||
        !onnx_per_axis(lowering, "pads", 2 * spatial, 0, pads))
        return NULL;
    Shape shape = {2 + 2 * spatial, {x->shape.dims[0], x->shape.dims[1] / shape_count(&block)}};
    for (int i = 0; i < spatial; i++) {
        int64_t room = image.dims[i] + pads[i] + pads[spatial + i] - (block.dims[i] - 1) * dilations[i] - 1;
        shape.dims[2 + i] = block.dims[i];
        shape.dims[2 + spatial + i] = room < 0 ? 0 : room / strides[i] + 1;
    }
    Node *y = graph_reshape(graph, op_widen(graph, x), &shape);
    for (int i = 0; i < spatial; i++)
        y = op_overlap_add(graph, op_move_axis(graph, y, 2 + spatial, 3 + i), 2 + i, strides[i], dilations[i],
                           pads[i], image.dims[i]);
    return op_cast_like(graph, y, x);
}

/* The indices count through the whole result. */
Node *onnx_max_unpool(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *stated = optional_input(lowering, 2);
    Shape shape = x->shape;
    int spatial = shape.rank - 2;
    int64_t sizes[MAX_RANK], strides[MAX_RANK], pads[2 * MAX_RANK];
    if (!onnx_require_rank(lowering, 0, 3, MAX_RANK) || !onnx_require_shape(lowering, 1, &shape) ||
        !onnx_require_attribute(lowering, "kernel_shape") ||
        !onnx_per_axis(lowering, "kernel_shape", spatial, 1, sizes) ||
        !onnx_per_axis(lowering, "strides", spatial, 1, strides) ||
        !onnx_per_axis(lowering, "pads", 2 * spatial, 0, pads))
        return NULL;
    for (int i = 0; i < spatial; i++)
        shape.dims[2 + i] =
            (MIN(shape.dims[2 + i], INT32_MAX) - 1) * strides[i] + sizes[i] - pads[i] - pads[spatial + i];
    if (stated && !read_shape(lowering, stated, &shape)) return NULL;
    Node *zeros = op_flatten(graph, op_fill(graph, x->dtype, &shape, 0), 0, shape.rank);
    return graph_reshape(graph, op_scatter(graph, zeros, lowering->inputs[1], x, 0, false, PRIM_NONE),
                         &shape);
}
