/* Elementwise operators that are more than one primitive. Half types stay wide inside each. */
#include <float.h>
#include <math.h>

#include "ops/tensorflow/tensorflow.h"

Node *tf_activation(Lowering *lowering) {
    Activation activation = (Activation)variant_of(lowering);
    double alpha = activation == ACTIVATION_SELU ? SELU_ALPHA : 1;
    return op_activate(lowering->graph, activation, lowering->inputs[0], alpha, SELU_SCALE);
}

Node *tf_leaky_relu(Lowering *lowering) {
    double alpha = attribute_float(lowering, "alpha", 0.2F);
    return op_activate(lowering->graph, ACTIVATION_LEAKY_RELU, lowering->inputs[0], alpha, 0);
}

Node *tf_round(Lowering *lowering) {
    return dtype_is(lowering->inputs[0]->dtype, KIND_INTEGER) ? lowering->inputs[0] : lower_unary(lowering);
}

/* The same primitives serve bools and integers, but no operator takes both. */
static Node *lower_bits(Lowering *lowering, unsigned kinds) {
    DType dtype = lowering->inputs[0]->dtype;
    if (!dtype_is(dtype, kinds))
        return graph_fail(lowering->graph, FUSEL_INVALID, "does not take %s", dtype_name(dtype));
    return lowering->input_count == 1 ? lower_unary(lowering) : lower_binary(lowering);
}

Node *tf_logical(Lowering *lowering) {
    return lower_bits(lowering, KIND_BOOL);
}

Node *tf_bitwise(Lowering *lowering) {
    return lower_bits(lowering, KIND_INTEGER);
}

Node *tf_swapped(Lowering *lowering) {
    return graph_binary(lowering->graph, (Prim)variant_of(lowering), lowering->inputs[1],
                        lowering->inputs[0]);
}

Node *tf_equality(Lowering *lowering) {
    Shape shape = lowering->inputs[0]->shape;
    if (!attribute_int(lowering, "incompatible_shape_error", true) &&
        !broadcast_partial(&shape, &lowering->inputs[1]->shape))
        return graph_int(lowering->graph, FUSEL_BOOL, variant_of(lowering) == PRIM_NOT_EQUAL);
    return lower_binary(lowering);
}

bool tf_check_equality(Checking *checking) {
    checking->node->types[0].dtype = FUSEL_BOOL;
    return !attribute_int(checking, "incompatible_shape_error", true) || check_comparison(checking);
}

Node *tf_add_n(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *first = lowering->inputs[0], *sum = op_widen(graph, first);
    if (!tf_expect_list_length(lowering, lowering->input_count)) return NULL;
    for (int i = 1; i < lowering->input_count; i++) {
        if (!tf_expect_like(lowering, lowering->inputs[i], first, "each input")) return NULL;
        sum = op_add(graph, sum, op_widen(graph, lowering->inputs[i]));
    }
    return op_cast_like(graph, sum, first);
}

Node *tf_bias_add(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *bias = lowering->inputs[1];
    int axis;
    if (!tf_channel_axis(lowering, x, &axis) || !tf_expect_rank(lowering, bias, 1, "the bias")) return NULL;
    if (bias->count != x->shape.dims[axis])
        return graph_fail(graph, FUSEL_INVALID, "a bias of shape %s does not fit axis %d of %s",
                          shape_text(&bias->shape).text, axis, shape_text(&x->shape).text);
    return op_add(graph, x, op_along(graph, bias, axis, x->shape.rank));
}

/* Widening would hide operands of different dtypes from the constructors. */
static bool widen_pair(Lowering *lowering, Node **a, Node **b) {
    DType first = lowering->inputs[0]->dtype, second = lowering->inputs[1]->dtype;
    *a = op_widen(lowering->graph, lowering->inputs[0]);
    *b = op_widen(lowering->graph, lowering->inputs[1]);
    return first == second ||
           lower_fail(lowering, "the operands are %s and %s", dtype_name(first), dtype_name(second));
}

/* The variant is PRIM_FLOOR or PRIM_TRUNC. */
Node *tf_divide_rounding(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Prim rounding = (Prim)variant_of(lowering);
    Node *a = lowering->inputs[0], *b = lowering->inputs[1];
    if (dtype_is(a->dtype, KIND_FLOAT)) return graph_unary(graph, rounding, op_div(graph, a, b));
    return graph_binary(graph, rounding == PRIM_FLOOR ? PRIM_FLOOR_DIV : PRIM_DIV, a, b);
}

/* The variant's result, but 0 where the second operand is 0. */
Node *tf_no_nan(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *b = lowering->inputs[1];
    return graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, b, 0), op_constant_like(graph, b, 0),
                        lower_binary(lowering));
}

/* x / y or x log(y), as the variant says; but 0 where x is. */
Node *tf_unless_x_is_zero(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Prim prim = (Prim)variant_of(lowering);
    Node *x = op_widen(graph, lowering->inputs[0]), *y = op_widen(graph, lowering->inputs[1]);
    Node *result = prim == PRIM_DIV ? op_div(graph, x, y) : op_mul(graph, x, graph_unary(graph, prim, y));
    return op_cast_like(
        graph,
        graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, x, 0), op_constant_like(graph, x, 0), result),
        lowering->inputs[0]);
}

/* -0 is too. */
static Node *is_negative(Graph *graph, Node *x) {
    return op_with_scalar(graph, PRIM_LESS, op_add(graph, x, op_scalar_with(graph, PRIM_DIV, 1, x)), 0);
}

/* The angle within the first eighth of the circle, mirrored into place. */
Node *tf_atan2(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *y = op_widen(graph, lowering->inputs[0]), *x = op_widen(graph, lowering->inputs[1]);
    Node *rise = graph_unary(graph, PRIM_ABS, y), *run = graph_unary(graph, PRIM_ABS, x);
    Node *slope = graph_select(
        graph, graph_binary(graph, PRIM_EQUAL, rise, run),
        op_cast_like(graph, op_with_scalar(graph, PRIM_NOT_EQUAL, run, 0), run),
        op_div(graph, graph_binary(graph, PRIM_MIN, rise, run), graph_binary(graph, PRIM_MAX, rise, run)));
    Node *angle = graph_unary(graph, PRIM_ATAN, slope);
    angle = graph_select(graph, graph_binary(graph, PRIM_LESS, run, rise),
                         op_scalar_with(graph, PRIM_SUB, M_PI_2, angle), angle);
    angle = graph_select(graph, is_negative(graph, x), op_scalar_with(graph, PRIM_SUB, M_PI, angle), angle);
    return op_cast_like(
        graph, graph_select(graph, is_negative(graph, y), graph_unary(graph, PRIM_NEG, angle), angle),
        lowering->inputs[0]);
}

/* An integer's exponent may not be negative: its negative part is checked as an index into one element. */
Node *tf_pow(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *exponent = lowering->inputs[1];
    if (!dtype_is(exponent->dtype, KIND_SIGNED)) return lower_binary(lowering);
    Origin *origin = context_copy(graph->cx, graph->origin, 1, sizeof *origin);
    if (!origin) return NULL;
    origin->fault = "an integer's exponent is negative";
    graph->origin = origin;
    Node *negative_part = graph_cast(graph, op_with_scalar(graph, PRIM_MIN, exponent, 0), FUSEL_INT64);
    Node *zero = op_cast_like(graph, op_with_scalar(graph, PRIM_CHECK_INDEX, negative_part, 1), exponent);
    return graph_binary(graph, PRIM_POW, lowering->inputs[0], op_add(graph, exponent, zero));
}

Node *tf_squared_difference(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *a, *b;
    if (!widen_pair(lowering, &a, &b)) return NULL;
    Node *difference = op_sub(graph, a, b);
    return op_cast_like(graph, op_mul(graph, difference, difference), lowering->inputs[0]);
}

/* TensorFlow clamps the count to the width. */
Node *tf_shift(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *count = lowering->inputs[1];
    count = op_clip(graph, count, op_constant_like(graph, count, 0),
                    op_constant_like(graph, count, 8 * dtype_size(count->dtype) - 1));
    return graph_binary(graph, (Prim)variant_of(lowering), x, count);
}

/* The condition is a scalar, has the values' shape, or is a list that picks along their first axis. */
Node *tf_select(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *condition = lowering->inputs[0], *if_true = lowering->inputs[1], *if_false = lowering->inputs[2];
    const Shape *shape = &if_true->shape;
    if (!tf_expect_like(lowering, if_false, if_true, "the value if false")) return NULL;
    if (condition->shape.rank == 1 && shape->rank > 1 && condition->count == shape->dims[0])
        condition = op_along(graph, condition, 0, shape->rank);
    else if (condition->shape.rank > 0 && !shape_equal(&condition->shape, shape))
        return graph_fail(graph, FUSEL_INVALID, "a condition of shape %s does not fit values of shape %s",
                          shape_text(&condition->shape).text, shape_text(shape).text);
    return graph_select(graph, condition, if_true, if_false);
}

bool tf_check_select(Checking *checking) {
    checking->node->types[0] = *input_type(checking, 1);
    return true;
}

Node *tf_clip(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *capped = graph_binary(graph, PRIM_MIN, lowering->inputs[0], lowering->inputs[2]);
    return graph_binary(graph, PRIM_MAX, capped, lowering->inputs[1]);
}

/* How many of a sorted list are not above x. */
static Node *binary_search(Graph *graph, Node *list, Node *x) {
    Node *row = graph_reshape(graph, x, &(Shape){1, {x->count}});
    Node *passed = op_fill(graph, FUSEL_INT32, &(Shape){1, {x->count}}, 0);
    for (int64_t left = list->count, half; left; left = half) {
        half = left / 2;
        Node *middle =
            graph_gather(graph, list, op_with_scalar(graph, PRIM_ADD, passed, (double)half), 0, false);
        passed = graph_select(graph, graph_binary(graph, PRIM_LESS, row, middle), passed,
                              op_with_scalar(graph, PRIM_ADD, passed, (double)(left - half)));
    }
    return graph_reshape(graph, passed, &x->shape);
}

/* A NaN belongs in the last bucket. A few boundaries are quicker compared all at once than searched. */
Node *tf_bucketize(Lowering *lowering) {
    enum { MOST_COMPARED = 256 };
    Graph *graph = lowering->graph;
    const Attribute *bounds = attribute_of_kind(lowering, "boundaries", ATTRIBUTE_FLOATS);
    if (!bounds) return graph_fail(graph, FUSEL_INVALID, "attribute 'boundaries' is missing");
    for (int i = 1; i < bounds->count; i++)
        if (bounds->floats[i] < bounds->floats[i - 1])
            return graph_fail(graph, FUSEL_INVALID, "the boundaries are not sorted");
    DType dtype = lowering->inputs[0]->dtype == FUSEL_FLOAT64 ? FUSEL_FLOAT64 : FUSEL_FLOAT32;
    Node *x = graph_cast(graph, lowering->inputs[0], dtype);
    Node *list = graph_cast(
        graph, graph_constant(graph, FUSEL_FLOAT64, &(Shape){1, {bounds->count}}, bounds->floats), dtype);
    if (!x || !list) return NULL;
    if (list->count > MOST_COMPARED) return binary_search(graph, list, x);
    int rank = x->shape.rank;
    Node *below = graph_binary(graph, PRIM_LESS, op_expand(graph, x, AXIS(rank)), list);
    Node *count = graph_reduce(graph, PRIM_ADD, graph_cast(graph, below, FUSEL_INT32), AXIS(rank), false);
    return op_scalar_with(graph, PRIM_SUB, bounds->count, count);
}

bool tf_check_bucketize(Checking *checking) {
    checking->node->types[0] = (PartialType){FUSEL_INT32, .shape = input_type(checking, 0)->shape};
    return true;
}

/* Veltkamp's splitting: the nearest float64 that has only this many significant bits. */
static Node *round_to_bits(Graph *graph, Node *x, int bits) {
    Node *spread = op_with_scalar(graph, PRIM_MUL, x, ldexp(1, DBL_MANT_DIG - bits) + 1);
    return op_sub(graph, spread, op_sub(graph, spread, x));
}

/* x as float64, without the low bits of its significand that `dtype` has no room for. */
static Node *drop_low_bits(Graph *graph, Node *x, DType dtype) {
    int bits = dtype == FUSEL_FLOAT32 ? FLT_MANT_DIG : dtype == FUSEL_FLOAT16 ? 11 : 8;
    Node *wide = graph_cast(graph, x, FUSEL_FLOAT64), *size = graph_unary(graph, PRIM_ABS, wide);
    Node *nearest = round_to_bits(graph, wide, bits);
    Node *previous =
        round_to_bits(graph, op_with_scalar(graph, PRIM_MUL, nearest, 1 - ldexp(1, -bits)), bits);
    Node *went_up = graph_binary(graph, PRIM_LESS, size, graph_unary(graph, PRIM_ABS, nearest));
    Node *result = graph_select(graph, went_up, previous, nearest);
    if (x->dtype == FUSEL_FLOAT32) { /* its subnormals lose the same places, not the same number of bits */
        double unit = ldexp(FLT_MIN, 1 - bits);
        Node *units = graph_unary(graph, PRIM_TRUNC, op_with_scalar(graph, PRIM_DIV, wide, unit));
        result = graph_select(graph, op_with_scalar(graph, PRIM_LESS, size, FLT_MIN),
                              op_with_scalar(graph, PRIM_MUL, units, unit), result);
    }
    return graph_select(graph, op_with_scalar(graph, PRIM_LESS, size, 2.0 * FLT_MAX), result, wide);
}

Node *tf_cast(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    DType dtype = attribute_dtype(lowering, "DstT", FUSEL_NO_DTYPE);
    if (dtype == FUSEL_NO_DTYPE) return graph_fail(graph, FUSEL_INVALID, "attribute 'DstT' is missing");
    bool narrows = dtype_is(x->dtype, KIND_FLOAT) && dtype_is(dtype, KIND_FLOAT) &&
                   dtype_size(dtype) < dtype_size(x->dtype);
    if (attribute_int(lowering, "Truncate", false) && narrows) x = drop_low_bits(graph, x, dtype);
    return graph_cast(graph, x, dtype);
}

bool tf_check_cast(Checking *checking) {
    DType dtype = attribute_dtype(checking, "DstT", FUSEL_NO_DTYPE);
    checking->node->types[0] = (PartialType){dtype, .shape = input_type(checking, 0)->shape};
    return true;
}
