/* Batch norm and local response norm. */
#include <inttypes.h>

#include "ops/tensorflow/tensorflow.h"

enum { NORM_SCALE = 1, NORM_OFFSET, NORM_MEAN, NORM_VARIANCE };

static Node *per_channel(Lowering *lowering, int input, int channels) {
    Node *list = lowering->inputs[input];
    const Shape *shape = &lowering->inputs[0]->shape;
    if (shape_equal(&list->shape, &(Shape){1, {shape->dims[channels]}}))
        return op_along(lowering->graph, list, channels, shape->rank);
    return graph_fail(lowering->graph, FUSEL_INVALID, "input %d of shape %s does not fit the channels of %s",
                      input, shape_text(&list->shape).text, shape_text(shape).text);
}

static Node *running_average(Lowering *lowering, int input, Node *sample, double factor) {
    Graph *graph = lowering->graph;
    if (factor == 1) return sample;
    return op_add(graph, op_with_scalar(graph, PRIM_MUL, lowering->inputs[input], 1 - factor),
                  op_with_scalar(graph, PRIM_MUL, sample, factor));
}

/* After y come the running mean and variance, the batch's own for the gradient, and an unused scalar. */
Node *tf_batch_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], **outputs = lowering->outputs;
    bool training = attribute_int(lowering, "is_training", true);
    double factor = attribute_float(lowering, "exponential_avg_factor", 1);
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
    outputs[1] = running_average(lowering, NORM_MEAN, outputs[1], factor);
    outputs[2] =
        running_average(lowering, NORM_VARIANCE,
                        op_with_scalar(graph, PRIM_MUL, outputs[2], count / MAX(count - 1, 1)), factor);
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
