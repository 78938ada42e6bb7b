/* Inputs, constants, and tensors made from a few numbers. */
#include <math.h>
#include <string.h>

#include "ops/tensorflow/tensorflow.h"

Node *tf_constant(Lowering *lowering) {
    return attribute_tensor(lowering, "value");
}

bool tf_check_constant(Checking *checking) {
    const Attribute *value = attribute_of_kind(checking, "value", ATTRIBUTE_TENSOR);
    if (!value) return check_fail(checking, "attribute 'value' is missing");
    checking->node->types[0] = (PartialType){value->tensor->dtype, .shape = value->tensor->shape};
    return true;
}

bool tf_check_declared(Checking *checking) {
    PartialType *type = &checking->node->types[0];
    const Attribute *shape = attribute_of_kind(checking, "shape", ATTRIBUTE_SHAPES);
    type->dtype = attribute_dtype(checking, "dtype", input_type(checking, 0)->dtype);
    type->is_sequence = attribute_int(checking, "sequence", false);
    type->is_optional = attribute_int(checking, "optional", false);
    if (type->dtype == FUSEL_STRING && checking->node->op->flags & OP_VARIABLE)
        return error_at(checking->cx->error, FUSEL_UNSUPPORTED, &checking->node->origin,
                        "a variable cannot hold strings");
    if (shape && shape->count == 1) type->shape = shape->shapes[0];
    /* The first variable operator could not tell a scalar from an unknown shape. */
    if (type->shape.rank == 0 && strcmp(checking->node->origin.op, "Variable") == 0)
        type->shape.rank = FUSEL_UNKNOWN;
    return true;
}

Node *tf_nothing(Lowering *lowering) {
    (void)lowering;
    return NULL;
}

Node *tf_fill(Lowering *lowering) {
    Shape shape;
    Node *value = graph_reshape(lowering->graph, lowering->inputs[1], &(Shape){0});
    if (!read_shape(lowering, lowering->inputs[0], &shape)) return NULL;
    return graph_broadcast(lowering->graph, value, &shape);
}

bool tf_check_fill(Checking *checking) {
    checking->node->types[0] =
        (PartialType){input_type(checking, 1)->dtype, .shape = tf_listed_shape(checking, 0)};
    return true;
}

Node *tf_fill_like(Lowering *lowering) {
    return op_fill_like(lowering->graph, lowering->inputs[0], variant_of(lowering));
}

Node *tf_range(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *start = graph_reshape(graph, lowering->inputs[0], &(Shape){0});
    Node *limit = graph_reshape(graph, lowering->inputs[1], &(Shape){0});
    Node *delta = graph_reshape(graph, lowering->inputs[2], &(Shape){0});
    double step, count;
    int64_t ordered;
    if (!read_float(lowering, delta, &step)) return NULL;
    if (step == 0) return graph_fail(graph, FUSEL_INVALID, "the step is 0");
    Node *low = step > 0 ? start : limit, *high = step > 0 ? limit : start;
    if (!read_int(lowering, graph_binary(graph, PRIM_LESS_EQUAL, low, high), &ordered)) return NULL;
    if (!ordered) return graph_fail(graph, FUSEL_INVALID, "a step of %g leads away from the limit", step);
    bool counted = dtype_is(start->dtype, KIND_FLOAT)
                       ? read_float(lowering, op_div(graph, op_sub(graph, limit, start), delta), &count)
                       : read_range_length(lowering, start, limit, delta, &count);
    if (!counted) return NULL;
    if (!(count <= (double)MAX_ELEMENTS)) return graph_fail(graph, FUSEL_INVALID, "the range is too long");
    return op_range(graph, start, delta, (int64_t)ceil(count));
}

bool tf_check_range(Checking *checking) {
    checking->node->types[0] = (PartialType){input_type(checking, 0)->dtype, .shape = unknown_dims(1)};
    return true;
}

Node *tf_one_hot(Lowering *lowering) {
    Node *indices = lowering->inputs[0], *on = lowering->inputs[2], *off = lowering->inputs[3];
    int64_t depth;
    int axis;
    if (!read_int(lowering, lowering->inputs[1], &depth) || !tf_expect_rank(lowering, on, 0, "on_value") ||
        !tf_expect_like(lowering, off, on, "off_value") ||
        !resolve_axis(lowering, attribute_int(lowering, "axis", -1), indices->shape.rank + 1, &axis))
        return NULL;
    return op_one_hot(lowering->graph, indices, depth, axis, false, on, off);
}

bool tf_check_one_hot(Checking *checking) {
    PartialType *type = &checking->node->types[0];
    Ints depth = known_ints(checking, 1);
    *type = (PartialType){input_type(checking, 2)->dtype, .shape = input_type(checking, 0)->shape};
    tf_insert_dim(&type->shape, attribute_int(checking, "axis", -1),
                  depth.count == 1 && depth.items[0] >= 0 ? depth.items[0] : FUSEL_UNKNOWN);
    return true;
}
