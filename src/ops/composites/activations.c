/* Elementwise composites. */
#include <math.h>

#include "ops/composites/checks.h"

Node *op_widen(Graph *graph, Node *x) {
    return x && dtype_is(x->dtype, KIND_FLOAT) ? graph_computable(graph, x) : x;
}

Node *op_cast_like(Graph *graph, Node *x, const Node *like) {
    return like ? graph_cast(graph, x, like->dtype) : NULL;
}

Node *op_constant_like(Graph *graph, const Node *like, double value) {
    return like ? graph_float(graph, like->dtype, value) : NULL;
}

Node *op_with_scalar(Graph *graph, Prim prim, Node *x, double value) {
    return graph_binary(graph, prim, x, op_constant_like(graph, x, value));
}

Node *op_scalar_with(Graph *graph, Prim prim, double value, Node *x) {
    return graph_binary(graph, prim, op_constant_like(graph, x, value), x);
}

Node *op_clip(Graph *graph, Node *x, Node *low, Node *high) {
    if (low) x = graph_binary(graph, PRIM_MAX, x, low);
    return high ? graph_binary(graph, PRIM_MIN, x, high) : x;
}

static Node *times(Graph *graph, Node *x, double factor) {
    return op_with_scalar(graph, PRIM_MUL, x, factor);
}

static Node *plus(Graph *graph, Node *x, double term) {
    return op_with_scalar(graph, PRIM_ADD, x, term);
}

static Node *below(Graph *graph, Node *x, double bound) {
    return op_with_scalar(graph, PRIM_LESS, x, bound);
}

static Node *above(Graph *graph, Node *x, double bound) {
    return op_scalar_with(graph, PRIM_LESS, bound, x);
}

static Node *is_zero(Graph *graph, Node *x) {
    return op_with_scalar(graph, PRIM_EQUAL, x, 0);
}

/* floor(a / b) is one too high where the quotient rounds up to a whole number, so the
 * remainder goes first. */
static Node *float_floor_div(Graph *graph, Node *a, Node *b) {
    Node *quotient = op_div(graph, a, b), *rest = graph_binary(graph, PRIM_REM, a, b);
    Node *whole = graph_unary(graph, PRIM_ROUND, op_div(graph, op_sub(graph, a, rest), b));
    Node *opposed = graph_select(graph, below(graph, b, 0), above(graph, rest, 0), below(graph, rest, 0));
    whole = graph_select(graph, opposed, plus(graph, whole, -1), whole);
    whole = graph_select(graph, is_zero(graph, whole), times(graph, quotient, 0), whole);
    return graph_select(graph, is_zero(graph, b), quotient, whole);
}

Node *op_floor_div(Graph *graph, Node *a, Node *b) {
    if (!a || !b || !graph_check_same_dtype(graph, "floor_div", a, b)) return NULL;
    if (!dtype_is(a->dtype, KIND_FLOAT)) return graph_binary(graph, PRIM_FLOOR_DIV, a, b);
    return op_cast_like(graph, float_floor_div(graph, op_widen(graph, a), op_widen(graph, b)), a);
}

static Node *clip_between(Graph *graph, Node *x, double low, double high) {
    return op_with_scalar(graph, PRIM_MIN, op_with_scalar(graph, PRIM_MAX, x, low), high);
}

static Node *where_negative(Graph *graph, Node *x, Node *instead) {
    return graph_select(graph, below(graph, x, 0), instead, x);
}

static Node *elu(Graph *graph, Node *x, double alpha, Node *exponent) {
    return where_negative(graph, x, times(graph, graph_unary(graph, PRIM_EXPM1, exponent), alpha));
}

static Node *gelu(Graph *graph, Node *x) {
    return op_mul(graph, times(graph, x, 0.5),
                  plus(graph, graph_unary(graph, PRIM_ERF, times(graph, x, M_SQRT1_2)), 1));
}

static Node *gated(Graph *graph, Node *x, Node *gate) {
    return op_mul(graph, x, graph_unary(graph, PRIM_SIGMOID, gate));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u. */
static Node *gelu_tanh(Graph *graph, Node *x) {
    const double linear = 2 * sqrt(2 / M_PI), cubic = 0.044715 * linear;
    return gated(graph, x, op_mul(graph, x, plus(graph, times(graph, op_mul(graph, x, x), cubic), linear)));
}

/* log(1 + exp(-|x|)): what softplus adds to relu. It cannot overflow. */
static Node *softening(Graph *graph, Node *x) {
    Node *decay = graph_unary(graph, PRIM_EXP, graph_unary(graph, PRIM_NEG, graph_unary(graph, PRIM_ABS, x)));
    return graph_unary(graph, PRIM_LOG1P, decay);
}

static Node *softplus(Graph *graph, Node *x) {
    return op_add(graph, op_with_scalar(graph, PRIM_MAX, x, 0), softening(graph, x));
}

static Node *hard_sigmoid(Graph *graph, Node *x, double alpha, double beta) {
    return clip_between(graph, plus(graph, times(graph, x, alpha), beta), 0, 1);
}

static Node *shrink(Graph *graph, Node *x, double threshold, double bias) {
    if (!dtype_is(x->dtype, KIND_FLOAT)) x = graph_cast(graph, x, FUSEL_FLOAT64);
    Node *upper =
        graph_select(graph, above(graph, x, threshold), plus(graph, x, -bias), op_constant_like(graph, x, 0));
    return graph_select(graph, below(graph, x, -threshold), plus(graph, x, bias), upper);
}

static Node *sign(Graph *graph, Node *x) {
    return graph_select(graph, above(graph, x, 0), op_constant_like(graph, x, 1),
                        where_negative(graph, x, op_constant_like(graph, x, -1)));
}

static Node *classify(Graph *graph, Activation test, Node *x) {
    if (!dtype_is(x->dtype, KIND_FLOAT))
        return op_fill(graph, FUSEL_BOOL, &x->shape, test == ACTIVATION_IS_FINITE);
    if (test == ACTIVATION_IS_NAN) return graph_binary(graph, PRIM_NOT_EQUAL, x, x);
    return op_with_scalar(graph, test == ACTIVATION_IS_INF ? PRIM_EQUAL : PRIM_LESS,
                          graph_unary(graph, PRIM_ABS, x), INFINITY);
}

static bool classifies(Activation activation) {
    return activation == ACTIVATION_IS_NAN || activation == ACTIVATION_IS_INF ||
           activation == ACTIVATION_IS_FINITE;
}

static bool takes_integers(Activation activation) {
    return classifies(activation) || activation == ACTIVATION_RELU || activation == ACTIVATION_RELU6 ||
           activation == ACTIVATION_SHRINK || activation == ACTIVATION_SIGN ||
           activation == ACTIVATION_RECIPROCAL || activation == ACTIVATION_SQUARE;
}

static Node *activate(Graph *graph, Activation activation, Node *x, double alpha, double beta) {
    if (!takes_integers(activation) && !is_float(graph, x)) return NULL;
    switch (activation) {
    case ACTIVATION_LEAKY_RELU: return where_negative(graph, x, times(graph, x, alpha));
    case ACTIVATION_THRESHOLDED_RELU:
        return graph_select(graph, above(graph, x, alpha), x, op_constant_like(graph, x, 0));
    case ACTIVATION_ELU: return elu(graph, x, alpha, x);
    case ACTIVATION_SELU: return times(graph, elu(graph, x, alpha, x), beta);
    case ACTIVATION_CELU: return elu(graph, x, alpha, op_with_scalar(graph, PRIM_DIV, x, alpha));
    case ACTIVATION_GELU: return gelu(graph, x);
    case ACTIVATION_GELU_TANH: return gelu_tanh(graph, x);
    case ACTIVATION_SOFTPLUS: return softplus(graph, x);
    case ACTIVATION_LOG_SIGMOID:
        return op_sub(graph, op_with_scalar(graph, PRIM_MIN, x, 0), softening(graph, x));
    case ACTIVATION_SOFTSIGN: return op_div(graph, x, plus(graph, graph_unary(graph, PRIM_ABS, x), 1));
    case ACTIVATION_SILU: return gated(graph, x, x);
    case ACTIVATION_SWISH: return gated(graph, x, times(graph, x, alpha));
    case ACTIVATION_MISH: return op_mul(graph, x, graph_unary(graph, PRIM_TANH, softplus(graph, x)));
    case ACTIVATION_HARD_SIGMOID: return hard_sigmoid(graph, x, alpha, beta);
    case ACTIVATION_HARD_SWISH: return op_mul(graph, x, hard_sigmoid(graph, x, 1.0 / 6, 0.5));
    case ACTIVATION_RSQRT: return op_scalar_with(graph, PRIM_DIV, 1, graph_unary(graph, PRIM_SQRT, x));
    case ACTIVATION_RELU: return op_with_scalar(graph, PRIM_MAX, x, 0);
    case ACTIVATION_RELU6: return clip_between(graph, x, 0, 6);
    case ACTIVATION_SHRINK: return shrink(graph, x, alpha, beta);
    case ACTIVATION_SIGN: return sign(graph, x);
    case ACTIVATION_RECIPROCAL: return op_scalar_with(graph, PRIM_DIV, 1, x);
    case ACTIVATION_SQUARE: return op_mul(graph, x, x);
    case ACTIVATION_IS_NAN:
    case ACTIVATION_IS_INF:
    case ACTIVATION_IS_FINITE: return classify(graph, activation, x);
    }
    return graph_fail(graph, FUSEL_INTERNAL, "there is no activation %d", activation);
}

Node *op_activate(Graph *graph, Activation activation, Node *x, double alpha, double beta) {
    Node *wide = op_widen(graph, x);
    Node *result = wide ? activate(graph, activation, wide, alpha, beta) : NULL;
    return classifies(activation) ? result : op_cast_like(graph, result, x);
}
