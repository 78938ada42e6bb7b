/* The random operators, and dropout. */
#include <string.h>

#include "ops/host/draws.h"
#include "ops/onnx/onnx.h"

/* The seed is a float, but Dropout's an integer. */
static bool check_draw(Checking *checking) {
    const Attribute *given = model_attribute(checking->node, "seed");
    double value = given && given->kind == ATTRIBUTE_INTS ? (double)attribute_int(checking, "seed", 0)
                                                          : attribute_float(checking, "seed", 0);
    uint64_t seed;
    memcpy(&seed, &value, sizeof seed);
    return prepare_draws(checking, given ? &seed : NULL);
}

static bool may_train(const ModelNode *node) {
    if (node->version < 7) {
        const Attribute *is_test = model_attribute(node, "is_test");
        return !is_test || is_test->kind != ATTRIBUTE_INTS || is_test->count != 1 || !is_test->ints[0];
    }
    const ModelNode *mode = node->input_count > 2 ? node->inputs[2].node : NULL;
    const Attribute *value =
        mode && strcmp(mode->origin.op, OP_CONSTANT) == 0 ? model_attribute(mode, "value") : NULL;
    if (!value || value->kind != ATTRIBUTE_TENSOR || shape_count(&value->tensor->shape) != 1)
        return mode != NULL;
    return scalar_load(value->tensor->dtype, value->tensor->data, 0).bits != 0;
}

#define DRAW \
    { "draw", 0, 0, .check = check_draw, .run = host_draw }
const Prelude onnx_draw = {DRAW, NULL}, onnx_draw_in_training = {DRAW, may_train};

/* From the input if there is one, and else from the attributes. */
static bool drawn_type(Lowering *lowering, DType *dtype, Shape *shape) {
    const Node *like = lowering->node->op->max_inputs ? lowering->inputs[0] : NULL;
    *dtype = attribute_dtype(lowering, "dtype", like ? like->dtype : FUSEL_FLOAT32);
    if (like) *shape = like->shape;
    return like || (onnx_require_attribute(lowering, "shape") &&
                    read_shape(lowering, attribute_list(lowering, "shape"), shape));
}

static Node *scaled_and_shifted(Graph *graph, Node *x, double scale, double shift, DType dtype) {
    return graph_cast(
        graph,
        op_with_scalar(graph, PRIM_ADD, op_with_scalar(graph, PRIM_MUL, op_widen(graph, x), scale), shift),
        dtype);
}

Node *onnx_random_uniform(Lowering *lowering) {
    double low = attribute_float(lowering, "low", 0), high = attribute_float(lowering, "high", 1);
    DType dtype;
    Shape shape;
    if (!drawn_type(lowering, &dtype, &shape)) return NULL;
    return scaled_and_shifted(lowering->graph,
                              op_random_uniform(lowering->graph, random_stream(lowering), dtype, &shape),
                              high - low, low, dtype);
}

Node *onnx_random_normal(Lowering *lowering) {
    double mean = attribute_float(lowering, "mean", 0), scale = attribute_float(lowering, "scale", 1);
    DType dtype;
    Shape shape;
    if (!drawn_type(lowering, &dtype, &shape)) return NULL;
    return scaled_and_shifted(lowering->graph,
                              op_random_normal(lowering->graph, random_stream(lowering), dtype, &shape),
                              scale, mean, dtype);
}

/* True with this probability, which is wide. */
static Node *chance(Lowering *lowering, Node *probability, const Shape *shape) {
    if (!probability) return NULL;
    return graph_binary(
        lowering->graph, PRIM_LESS,
        op_random_uniform(lowering->graph, random_stream(lowering), probability->dtype, shape), probability);
}

Node *onnx_bernoulli(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    return graph_cast(lowering->graph, chance(lowering, op_widen(lowering->graph, x), &x->shape),
                      attribute_dtype(lowering, "dtype", x->dtype));
}

/* A sample's class is the number of cumulative weights that its draw has passed. */
Node *onnx_multinomial(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 2, 2) ||
        !REQUIRE(lowering, x->shape.dims[1] > 0, "it has no classes"))
        return NULL;
    int64_t last = x->shape.dims[1] - 1;
    Node *totals = graph_scan(
        graph, PRIM_ADD, graph_cast(graph, op_softmax(graph, op_widen(graph, x), AXIS(1)), FUSEL_FLOAT64), 1,
        false);
    Shape samples = {2, {x->shape.dims[0], attribute_int(lowering, "sample_size", 1)}};
    Node *draws = op_mul(graph, op_random_uniform(graph, random_stream(lowering), FUSEL_FLOAT64, &samples),
                         op_slice(graph, totals, 1, last, 1));
    Node *passed =
        graph_binary(graph, PRIM_LESS_EQUAL, op_expand(graph, op_slice(graph, totals, 1, 0, last), AXIS(1)),
                     op_expand(graph, draws, AXIS(2)));
    return graph_reduce(graph, PRIM_ADD,
                        graph_cast(graph, passed, attribute_dtype(lowering, "dtype", FUSEL_INT32)), AXIS(2),
                        false);
}

Node *onnx_dropout(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *given_ratio = optional_input(lowering, 1),
         *mode = optional_input(lowering, 2);
    int version = lowering->node->version;
    int64_t training = version < 7 && !attribute_int(lowering, "is_test", 0);
    double ratio = given_ratio ? 0.5 : attribute_float(lowering, "ratio", 0.5);
    ignore_attribute(lowering, "seed"); /* it is the prelude's, if there is one */
    if (mode && !read_int(lowering, graph_cast(graph, mode, FUSEL_INT64), &training)) return NULL;
    if (training && given_ratio && !read_float(lowering, given_ratio, &ratio)) return NULL;
    Node *kept = op_fill(graph, FUSEL_BOOL, &x->shape, true), *y = x;
    if (training && ratio != 0) {
        if (!prelude_result(lowering))
            return graph_fail(graph, FUSEL_UNSUPPORTED,
                              "its training mode is a constant, and cannot be switched on by a feed");
        if (!REQUIRE(lowering, ratio > 0 && ratio < 1, "its ratio is %g", ratio)) return NULL;
        Node *wide = op_widen(graph, x);
        kept = chance(lowering, op_constant_like(graph, wide, 1 - ratio), &x->shape);
        y = op_cast_like(graph,
                         op_mul(graph, op_with_scalar(graph, PRIM_MUL, wide, 1 / (1 - ratio)),
                                op_cast_like(graph, kept, wide)),
                         x);
    }
    lowering->outputs[1] = version < 10 ? op_cast_like(graph, kept, x) : kept;
    return y;
}
