/* Batch, instance, group, layer and RMS norm, and the other normalisations. */
#include <inttypes.h>

#include "graph/draft.h"
#include "ops/onnx/onnx.h"

static double epsilon(Lowering *lowering) {
    return attribute_float(lowering, "epsilon", 1e-5F);
}

static bool has_length(Lowering *lowering, int input, int64_t length) {
    return onnx_require_rank(lowering, input, 1, 1) &&
           REQUIRE(lowering, lowering->inputs[input]->count == length,
                   "input %d has %" PRId64 " values, but needs %" PRId64, input,
                   lowering->inputs[input]->count, length);
}

/* An input with a value for each channel, shaped to broadcast. Data of rank 1 has one channel. */
static Node *per_channel(Lowering *lowering, int input) {
    const Shape *shape = &lowering->inputs[0]->shape;
    if (!has_length(lowering, input, shape->rank > 1 ? shape->dims[1] : 1)) return NULL;
    return op_along(lowering->graph, lowering->inputs[input], shape->rank > 1, shape->rank);
}

/* Up to opset 8, `spatial = 0` gives every element of a sample its own statistics. */
static Node *batch_parameter(Lowering *lowering, int input) {
    if (attribute_int(lowering, "spatial", 1)) return per_channel(lowering, input);
    Shape sample = lowering->inputs[0]->shape;
    sample.dims[0] = 1;
    return graph_reshape(lowering->graph, lowering->inputs[input], &sample);
}

/* Outputs 1 and 2 are the running mean and variance; before opset 14, 3 and 4 are those of the batch. */
static void output_statistic(Lowering *lowering, int output, Node *current, double momentum) {
    Graph *graph = lowering->graph;
    Node *running = lowering->inputs[output + 2];
    current = graph_reshape(graph, current, &running->shape);
    if (!current) return;
    Node *kept = op_with_scalar(graph, PRIM_MUL, op_cast_like(graph, running, current), momentum);
    Node *updated = op_add(graph, kept, op_with_scalar(graph, PRIM_MUL, current, 1 - momentum));
    lowering->outputs[output] = op_cast_like(graph, updated, running);
    lowering->outputs[output + 2] = op_cast_like(graph, current, running);
}

Node *onnx_batch_norm(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 1, MAX_RANK)) return NULL;
    Normalization norm = {.axes = attribute_int(lowering, "spatial", 1) ? ALL_AXES(x->shape.rank) & ~AXIS(1)
                                                                        : AXIS(0),
                          .epsilon = epsilon(lowering),
                          .scale = batch_parameter(lowering, 1),
                          .bias = batch_parameter(lowering, 2),
                          .mean = batch_parameter(lowering, 3),
                          .variance = batch_parameter(lowering, 4)};
    bool training = lowering->node->version >= 14
                        ? attribute_int(lowering, "training_mode", 0) != 0
                        : !attribute_int(lowering, "is_test", 0) && lowering->output_count > 1;
    double momentum = attribute_float(lowering, "momentum", 0.9F);
    if (!context_ok(lowering->cx)) return NULL;
    if (!training) return op_normalize(lowering->graph, x, &norm);
    norm.mean = norm.variance = NULL;
    Node *y = op_normalize(lowering->graph, x, &norm);
    output_statistic(lowering, 1, norm.mean, momentum);
    output_statistic(lowering, 2, norm.variance, momentum);
    return y;
}

/* For each channel, its group's value. `values` ends in the axes of `grouped` or broadcasts to them. */
static Node *by_channel(Graph *graph, Node *values, const Shape *grouped, int rank) {
    Shape channels = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) channels.dims[axis] = 1;
    channels.dims[0] = grouped->dims[0];
    channels.dims[rank - 1] = grouped->dims[1] * grouped->dims[2];
    return graph_reshape(graph, graph_broadcast(graph, values, grouped), &channels);
}

static Node *group_mean(Graph *graph, Node *image, const Shape *grouped) {
    if (!image) return NULL;
    int rank = image->shape.rank;
    Node *channels = graph_reshape(graph, op_mean(graph, image, axes_between(1, rank - 1), false), grouped);
    return by_channel(graph, op_mean(graph, channels, AXIS(2), true), grouped, rank);
}

/* After a convolution the channels lie last, so a group is no run of elements. Averaging each channel and
 * then each group's few leaves the image as it lies. The scale and bias are [groups, 1 or channels each]. */
static Node *normalize_after_convolution(Graph *graph, Node *x, int64_t groups, Normalization *norm) {
    int rank = x->shape.rank;
    Shape grouped = {3, {x->shape.dims[0], groups, x->shape.dims[1] / groups}}, once = grouped;
    once.dims[0] = 1;
    Node *image = op_move_axis(graph, x, 1, rank - 1), *wide = op_widen(graph, image);
    norm->scale = by_channel(graph, norm->scale, &once, rank);
    norm->bias = by_channel(graph, norm->bias, &once, rank);
    norm->mean = group_mean(graph, wide, &grouped);
    Node *deviation = op_sub(graph, wide, norm->mean);
    norm->variance = group_mean(graph, op_mul(graph, deviation, deviation), &grouped);
    if (!norm->scale || !norm->bias || !norm->variance) return NULL;
    return op_move_axis(graph, op_normalize(graph, image, norm), rank - 1, 1);
}

/* Exporters write a group norm as an instance norm of the image reshaped to [batch, groups, rest]. Returns
 * that image, if it comes from a convolution. */
static Node *convolved_groups(Node *x) {
    Node *image = without_reshapes(x) == x ? x : x->inputs[0];
    bool grouped = turns_channels_first(image, image->shape.rank) &&
                   image->shape.dims[0] == x->shape.dims[0] && image->shape.dims[1] % x->shape.dims[1] == 0;
    return grouped ? image : NULL;
}

Node *onnx_instance_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK)) return NULL;
    Normalization norm = {.axes = axes_between(2, x->shape.rank),
                          .epsilon = epsilon(lowering),
                          .scale = per_channel(lowering, 1),
                          .bias = per_channel(lowering, 2)};
    Node *image = x->count ? convolved_groups(x) : NULL;
    if (!image) return op_normalize(graph, x, &norm);
    Shape column = {2, {x->shape.dims[1], 1}};
    norm.scale = graph_reshape(graph, norm.scale, &column);
    norm.bias = graph_reshape(graph, norm.bias, &column);
    return graph_reshape(graph, normalize_after_convolution(graph, image, column.dims[0], &norm), &x->shape);
}

/* Opset 18 has a value for each group, and opset 21 one for each channel. */
static Node *group_parameter(Lowering *lowering, int input, const Shape *grouped) {
    Shape shape = {3, {grouped->dims[1], lowering->node->version >= 21 ? grouped->dims[2] : 1, 1}};
    if (!has_length(lowering, input, shape_count(&shape))) return NULL;
    return graph_reshape(lowering->graph, lowering->inputs[input], &shape);
}

Node *onnx_group_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    int64_t groups = attribute_int(lowering, "num_groups", 0);
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK) ||
        !REQUIRE(lowering, groups > 0 && x->shape.dims[1] % groups == 0,
                 "%" PRId64 " groups do not divide %" PRId64 " channels", groups, x->shape.dims[1]))
        return NULL;
    Shape grouped = {4,
                     {x->shape.dims[0], groups, x->shape.dims[1] / groups,
                      op_reduced_count(x, axes_between(2, x->shape.rank))}};
    Normalization norm = {.axes = AXIS(2) | AXIS(3),
                          .epsilon = epsilon(lowering),
                          .scale = group_parameter(lowering, 1, &grouped),
                          .bias = group_parameter(lowering, 2, &grouped)};
    Node *stashed = onnx_stashed(lowering, x), *y;
    if (stashed && norm.scale && norm.bias && turns_channels_first(stashed, x->shape.rank)) {
        Shape each = {2, {groups, norm.scale->shape.dims[1]}};
        norm.scale = graph_reshape(graph, norm.scale, &each);
        norm.bias = graph_reshape(graph, norm.bias, &each);
        y = normalize_after_convolution(graph, stashed, groups, &norm);
    } else {
        y = op_normalize(graph, graph_reshape(graph, stashed, &grouped), &norm);
    }
    return graph_reshape(graph, op_cast_like(graph, y, x), &x->shape);
}

Node *onnx_normalize_last_axes(Lowering *lowering, Node *x, Normalization *norm) {
    int axis;
    if (!x || !onnx_axis(lowering, -1, x->shape.rank, &axis) ||
        !onnx_require_fits(lowering, norm->scale, &x->shape) ||
        !onnx_require_fits(lowering, norm->bias, &x->shape))
        return NULL;
    norm->axes = axes_between(axis, x->shape.rank);
    norm->epsilon = epsilon(lowering);
    return op_normalize(lowering->graph, onnx_stashed(lowering, x), norm);
}

Node *onnx_layer_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Normalization norm = {.scale = lowering->inputs[1], .bias = optional_input(lowering, 2)};
    Node *y = onnx_normalize_last_axes(lowering, lowering->inputs[0], &norm);
    DType stash_type = attribute_dtype(lowering, "stash_type", FUSEL_FLOAT32);
    lowering->outputs[1] = graph_cast(graph, norm.mean, stash_type);
    lowering->outputs[2] = graph_cast(graph, norm.inverse_deviation, stash_type);
    return op_cast_like(graph, y, lowering->inputs[0]);
}

/* The result has the dtype of the scale. */
Node *onnx_rms_norm(Lowering *lowering) {
    Normalization norm = {.about_zero = true, .scale = lowering->inputs[1]};
    Node *y = onnx_normalize_last_axes(lowering, op_widen(lowering->graph, lowering->inputs[0]), &norm);
    return op_cast_like(lowering->graph, y, lowering->inputs[1]);
}

Node *onnx_lp_normalization(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *wide = op_widen(graph, x);
    int64_t p = attribute_int(lowering, "p", 2);
    int axis;
    if (!REQUIRE(lowering, p == 1 || p == 2, "p is %" PRId64 ", but must be 1 or 2", p) ||
        !onnx_axis(lowering, -1, x->shape.rank, &axis))
        return NULL;
    Node *norm = op_norm(graph, wide, AXIS(axis), true, (double)p);
    Node *y = graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, norm, 0),
                           op_constant_like(graph, wide, 0), op_div(graph, wide, norm));
    return op_cast_like(graph, y, x);
}

/* Unlike in the others, epsilon is added after the root. */
Node *onnx_mean_variance_norm(Lowering *lowering) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *wide = op_widen(graph, x);
    Ints listed = attribute_ints(lowering, "axes");
    if (!listed.present) listed = (Ints){all_but_channels, COUNT_OF(all_but_channels), true};
    AxisSet axes;
    if (!resolve_axes(lowering, listed, x->shape.rank, &axes)) return NULL;
    if (!axes) axes = ALL_AXES(x->shape.rank);
    Node *deviation = graph_unary(graph, PRIM_SQRT, op_variance(graph, wide, axes, true, 0));
    Node *divisor = op_with_scalar(graph, PRIM_ADD, deviation, attribute_float(lowering, "epsilon", 1e-9F));
    return op_cast_like(graph, op_div(graph, op_sub(graph, wide, op_mean(graph, wide, axes, true)), divisor),
                        x);
}

Node *onnx_lrn(Lowering *lowering) {
    int64_t size = attribute_int(lowering, "size", 0);
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK) || !REQUIRE(lowering, size > 0, "needs a size above 0"))
        return NULL;
    return op_local_response_norm(lowering->graph, lowering->inputs[0], 1, (size - 1) / 2, size / 2,
                                  attribute_float(lowering, "bias", 1),
                                  attribute_float(lowering, "alpha", 1e-4F) / (double)size,
                                  attribute_float(lowering, "beta", 0.75));
}
