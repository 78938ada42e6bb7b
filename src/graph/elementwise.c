/* Constructors of elementwise nodes. No rewrite here changes a NaN, an infinity or the sign of a zero. */
#include <math.h>

#include "graph/draft.h"

bool graph_common_shape(Graph *graph, const Shape *a, const Shape *b, Shape *common) {
    const Shape *longer = a->rank >= b->rank ? a : b, *shorter = longer == a ? b : a;
    Shape result = *longer;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t dim = shorter->dims[axis], *other = &result.dims[axis + longer->rank - shorter->rank];
        if (*other == 1) *other = dim;
        if (dim != 1 && dim != *other)
            return graph_fail(graph, FUSEL_INVALID, "the shapes %s and %s do not broadcast",
                              shape_text(a).text, shape_text(b).text);
    }
    *common = result;
    return true;
}

/* Whether x, broadcast to this rank, is known to be the same all along the axis. */
static bool constant_along(const Node *x, int rank, int axis) {
    axis -= rank - x->shape.rank;
    return axis < 0 || x->shape.dims[axis] == 1 || (x->prim == PRIM_VIEW && x->view->strides[axis] == 0);
}

/* x with the shape `varying`, which has 1 on axes along which x only repeats. */
static Node *fit(Graph *graph, Node *x, const Shape *varying) {
    Slice slice = slice_whole(&x->shape);
    bool cut = false;
    for (int axis = 0; axis < slice.rank; axis++) {
        if (slice.axes[axis].count <= varying->dims[axis + varying->rank - slice.rank]) continue;
        slice.axes[axis].count = 1;
        cut = true;
    }
    return graph_broadcast(graph, cut ? graph_slice(graph, x, &slice) : x, varying);
}

static Node *finish_in_order(Graph *graph, Node *draft) {
    for (int i = 0; i < draft->input_count; i++) {
        if (!draft->inputs[i]) return NULL;
        draft->channels_last |= draft->inputs[i]->channels_last;
    }
    return graph_finish(graph, draft);
}

/* op(transpose(convolution)) = transpose(op(convolution)), so that a network written channels first stays
 * channels last from one convolution to the next. */
static Node *finish(Graph *graph, Node *draft) {
    int rank = draft->shape.rank;
    for (int i = 0; i < draft->input_count; i++) {
        Node *x = draft->inputs[i];
        if (!x || !turns_channels_first(x, rank)) continue;
        for (int j = 0; j < draft->input_count; j++)
            draft->inputs[j] = graph_move_axis(graph, draft->inputs[j], 1, rank - 1);
        if (!draft->inputs[i]) return NULL;
        draft->shape = draft->inputs[i]->shape;
        draft->channels_last = true;
        return graph_move_axis(graph, finish_in_order(graph, draft), rank - 1, 1);
    }
    return finish_in_order(graph, draft);
}

/* op(broadcast(a), broadcast(b)) = broadcast(op(a, b)), so that nothing is computed or folded repeatedly. */
static Node *elementwise(Graph *graph, Prim prim, DType dtype, Node **operands) {
    int arity = prim_info[prim].arity;
    Shape shape = {0};
    for (int i = 0; i < arity; i++)
        if (!operands[i] || !graph_common_shape(graph, &shape, &operands[i]->shape, &shape)) return NULL;
    int64_t count = graph_count(graph, &shape);
    if (count <= 0) return count < 0 ? NULL : graph_constant(graph, dtype, &shape, NULL);

    Node draft = {.prim = prim, .dtype = dtype, .input_count = arity, .inputs = operands, .shape = shape};
    for (int axis = 0; axis < shape.rank; axis++) {
        bool varies = false;
        for (int i = 0; i < arity; i++) varies |= !constant_along(operands[i], shape.rank, axis);
        if (!varies) draft.shape.dims[axis] = 1;
    }
    for (int i = 0; i < arity; i++)
        if (!shape_equal(&operands[i]->shape, &draft.shape))
            operands[i] = fit(graph, operands[i], &draft.shape);
    return graph_broadcast(graph, finish(graph, &draft), &shape);
}

Node *graph_cast(Graph *graph, Node *x, DType dtype) {
    if (!x || x->dtype == dtype) return x;
    if (x->dtype == FUSEL_STRING || dtype == FUSEL_STRING)
        return graph_fail(graph, FUSEL_UNSUPPORTED, "cannot convert %s to %s", dtype_name(x->dtype),
                          dtype_name(dtype));
    bool widened =
        x->dtype == dtype_info[dtype].computed_as || (x->dtype == FUSEL_INT64 && dtype == FUSEL_INT32);
    if (x->prim == PRIM_CAST && x->inputs[0]->dtype == dtype && widened) return x->inputs[0];
    DType between = dtype_between(x->dtype, dtype);
    if (between) return graph_cast(graph, graph_cast(graph, x, between), dtype);
    return elementwise(graph, PRIM_CAST, dtype, &x);
}

Node *graph_unary(Graph *graph, Prim prim, Node *x) {
    if (!x || !graph_check_kind(graph, prim, x->dtype)) return NULL;
    Node *operand = graph_computable(graph, x);
    return graph_cast(graph, elementwise(graph, prim, dtype_info[x->dtype].computed_as, &operand), x->dtype);
}

/* Whether `x prim operand` is x. Adding +0 is not: it turns -0 into +0. */
static bool is_right_identity(Prim prim, const Node *operand) {
    Scalar value;
    if (!graph_splat(operand, &value)) return false;
    if (prim == PRIM_ADD) return value.bits == scalar_from_double(operand->dtype, -0.0).bits;
    if (prim == PRIM_SUB) return value.bits == 0;
    if (prim == PRIM_MUL || prim == PRIM_DIV || prim == PRIM_POW)
        return value.bits == scalar_from_int(operand->dtype, 1).bits;
    return (prim == PRIM_AND || prim == PRIM_OR) && value.bits == prim_identity(prim, operand->dtype).bits;
}

/* Unlike sqrt, pow gives +0 for -0 and infinity for minus infinity. */
static Node *half_power(Graph *graph, Node *x) {
    Node *root = graph_unary(graph, PRIM_ABS, graph_unary(graph, PRIM_SQRT, x));
    Node *is_lowest = graph_binary(graph, PRIM_EQUAL, x, graph_float(graph, x->dtype, -INFINITY));
    return graph_select(graph, is_lowest, graph_float(graph, x->dtype, INFINITY), root);
}

/* Common powers without the C library's pow, which takes tens of cycles an element. Those that round twice
 * stay within 1.5 ULP. `*power` is left alone for any other exponent. */
static bool small_power(Graph *graph, Node *x, const Node *exponent, Node **power) {
    Scalar splat;
    if (!graph_splat(exponent, &splat)) return false;
    double value = scalar_to_double(exponent->dtype, splat);
    if (value == 2 || value == 3) {
        *power = graph_binary(graph, PRIM_MUL, x, x);
        if (value == 3) *power = graph_binary(graph, PRIM_MUL, *power, x);
        return true;
    }
    if (!dtype_is(x->dtype, KIND_FLOAT) || (value != -1 && fabs(value) != 0.5)) return false;
    *power = value == -1 ? x : half_power(graph, x);
    if (value < 0) *power = graph_binary(graph, PRIM_DIV, graph_float(graph, x->dtype, 1), *power);
    return true;
}

/* Whether `a prim b` has a cheaper form, which may still have to be broadcast. */
static bool simplify(Graph *graph, Prim prim, Node *a, Node *b, Node **simpler) {
    bool keeps_a = is_right_identity(prim, b);
    if (keeps_a || ((prim_info[prim].traits & TRAIT_COMMUTES) && is_right_identity(prim, a))) {
        *simpler = keeps_a ? a : b;
        return true;
    }
    return prim == PRIM_POW && small_power(graph, a, b, simpler);
}

Node *graph_binary(Graph *graph, Prim prim, Node *a, Node *b) {
    if (!a || !b || !graph_check_same_dtype(graph, prim_info[prim].name, a, b) ||
        !graph_check_kind(graph, prim, a->dtype))
        return NULL;
    DType dtype = prim_info[prim].traits & TRAIT_YIELDS_BOOL ? FUSEL_BOOL : a->dtype;
    Node *operands[] = {graph_computable(graph, a), graph_computable(graph, b)}, *simpler;
    if (!operands[0] || !operands[1]) return NULL;
    if (!graph_folds(graph) || !simplify(graph, prim, operands[0], operands[1], &simpler))
        return graph_cast(graph, elementwise(graph, prim, dtype_info[dtype].computed_as, operands), dtype);
    Shape shape;
    if (!graph_common_shape(graph, &a->shape, &b->shape, &shape)) return NULL;
    return graph_broadcast(graph, graph_cast(graph, simpler, dtype), &shape);
}

Node *graph_select(Graph *graph, Node *condition, Node *if_true, Node *if_false) {
    if (!condition || !if_true || !if_false || !graph_check_same_dtype(graph, "select", if_true, if_false))
        return NULL;
    if (condition->dtype != FUSEL_BOOL)
        return graph_fail(graph, FUSEL_INVALID, "the condition is %s, not bool",
                          dtype_name(condition->dtype));
    Scalar known;
    if (!graph_folds(graph) || !graph_splat(condition, &known))
        return elementwise(graph, PRIM_SELECT, if_true->dtype, (Node *[]){condition, if_true, if_false});
    Shape shape;
    if (!graph_common_shape(graph, &if_true->shape, &if_false->shape, &shape) ||
        !graph_common_shape(graph, &condition->shape, &shape, &shape))
        return NULL;
    return graph_broadcast(graph, known.as_BOOL ? if_true : if_false, &shape);
}

bool graph_can_fault(const Node *node) {
    if (!prim_can_fault(node->prim, node->dtype)) return false;
    if (node->prim == PRIM_CHECK_INDEX || node->prim == PRIM_CHECK_FINITE) return true;
    const Node *divisors = node_constant_source(node->inputs[1]);
    if (!divisors || divisors->count > FOLD_LIMIT) return true;
    for (int64_t i = 0; i < divisors->count; i++)
        if (scalar_load(divisors->dtype, divisors->constant.data, i).bits == 0) return true;
    return false;
}
