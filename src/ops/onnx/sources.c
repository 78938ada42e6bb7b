/* Tensors that are made from shapes and a few values. */
#include <math.h>

#include "ops/onnx/onnx.h"

/* The importer makes a constant of every Constant with one attribute, so this meets only the others. */
Node *onnx_constant(Lowering *lowering) {
    return graph_fail(lowering->graph, FUSEL_INVALID, "must have exactly one attribute, its value");
}

Node *onnx_constant_of_shape(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Shape shape;
    if (!read_shape(lowering, lowering->inputs[0], &shape)) return NULL;
    if (!model_attribute(lowering->node, "value")) return op_fill(graph, FUSEL_FLOAT32, &shape, 0);
    return graph_broadcast(graph, onnx_scalar(graph, attribute_tensor(lowering, "value")), &shape);
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)CLAMP(axis < 0 ? axis + rank : axis, 0, rank);
}

Node *onnx_shape(Lowering *lowering) {
    const Shape *shape = &lowering->inputs[0]->shape;
    int start = clamped_axis(attribute_int(lowering, "start", 0), shape->rank);
    int end = clamped_axis(attribute_int(lowering, "end", shape->rank), shape->rank);
    return graph_ints(lowering->graph, FUSEL_INT64, shape->dims + start, MAX(end - start, 0));
}

Node *onnx_size(Lowering *lowering) {
    return graph_int(lowering->graph, FUSEL_INT64, lowering->inputs[0]->count);
}

static bool count_floats(Lowering *lowering, Node *start, Node *limit, Node *delta, double *count) {
    double from, to, step;
    if (!read_float(lowering, start, &from) || !read_float(lowering, limit, &to) ||
        !read_float(lowering, delta, &step))
        return false;
    *count = ceil((to - from) / step);
    return REQUIRE(lowering, step != 0, "its delta is 0");
}

Node *onnx_range(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *start = onnx_scalar(graph, lowering->inputs[0]), *limit = onnx_scalar(graph, lowering->inputs[1]);
    Node *delta = onnx_scalar(graph, lowering->inputs[2]);
    if (!start || !limit || !delta || !onnx_require_same_dtype(lowering, start, limit)) return NULL;
    start = onnx_stashed(lowering, start);
    delta = onnx_stashed(lowering, delta);
    if (!start || !delta) return NULL;
    double count;
    bool counted = dtype_is(start->dtype, KIND_FLOAT)
                       ? count_floats(lowering, start, limit, delta, &count)
                       : read_range_length(lowering, start, limit, delta, &count);
    if (!counted || !REQUIRE(lowering, count <= (double)MAX_ELEMENTS, "would have %g elements", count))
        return NULL;
    return op_cast_like(graph, op_range(graph, start, delta, (int64_t)MAX(count, 0)), limit);
}

Node *onnx_eye_like(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 2, 2)) return NULL;
    int64_t diagonal = attribute_int(lowering, "k", 0);
    Node *mask = op_band_mask(lowering->graph, x->shape.dims[0], x->shape.dims[1], diagonal, diagonal);
    return graph_cast(lowering->graph, mask, attribute_dtype(lowering, "dtype", x->dtype));
}

Node *onnx_one_hot(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *indices = lowering->inputs[0], *values = lowering->inputs[2];
    int64_t depth;
    int axis;
    if (!read_int(lowering, graph_cast(graph, lowering->inputs[1], FUSEL_INT64), &depth) ||
        !REQUIRE(lowering, values->shape.rank == 1 && values->count == 2, "its values must be [off, on]") ||
        !onnx_axis(lowering, -1, indices->shape.rank + 1, &axis))
        return NULL;
    return op_one_hot(graph, graph_cast(graph, indices, FUSEL_INT64), depth, axis,
                      lowering->node->version >= 11, op_index(graph, values, 0, 1),
                      op_index(graph, values, 0, 0));
}
