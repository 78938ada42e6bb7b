/* The logarithm of the gamma function and its derivative, in float64. Stirling's series gives them for large
 * arguments; a small one is first raised by the recurrence, and a negative one is reflected. */
#include <math.h>

#include "ops/tensorflow/tensorflow.h"

enum { LEAST_ARGUMENT = 8 }; /* from which the series is as exact as a float64 */

/* The Bernoulli numbers of the orders 2, 4, 6... */
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

typedef struct Argument {
    Node *x, *is_negative;
    Node *positive; /* x, or 1 - x */
    Node *is_small, *large;
    Node *angle; /* pi times the distance of x from the nearest integer */
} Argument;

static Argument prepare(Graph *graph, Node *input) {
    Argument a = {.x = graph_cast(graph, input, FUSEL_FLOAT64)};
    a.is_negative = op_with_scalar(graph, PRIM_LESS, a.x, 0);
    a.positive = graph_select(graph, a.is_negative, op_scalar_with(graph, PRIM_SUB, 1, a.x),
                              graph_unary(graph, PRIM_ABS, a.x));
    a.is_small = op_with_scalar(graph, PRIM_LESS, a.positive, LEAST_ARGUMENT);
    a.large = graph_select(graph, a.is_small, op_with_scalar(graph, PRIM_ADD, a.positive, LEAST_ARGUMENT),
                           a.positive);
    a.angle = op_with_scalar(graph, PRIM_MUL, op_sub(graph, a.x, graph_unary(graph, PRIM_ROUND, a.x)), M_PI);
    return a;
}

/* The sum over even n of B(n) / (n z^n), or for the logarithm of B(n) / (n (n - 1) z^(n - 1)). */
static Node *stirling_tail(Graph *graph, Node *z, bool of_logarithm) {
    Node *inverse = op_scalar_with(graph, PRIM_DIV, 1, z), *square = op_mul(graph, inverse, inverse);
    Node *sum = op_constant_like(graph, z, 0);
    for (int i = COUNT_OF(bernoulli) - 1; i >= 0; i--) {
        int n = 2 * i + 2;
        sum = op_with_scalar(graph, PRIM_ADD, op_mul(graph, sum, square),
                             bernoulli[i] / (of_logarithm ? n * (n - 1) : n));
    }
    return op_mul(graph, sum, of_logarithm ? inverse : square);
}

static Node *log_of(Graph *graph, Node *x) {
    return graph_unary(graph, PRIM_LOG, x);
}

static Node *unless(Graph *graph, Node *x, double equals, double instead, Node *value) {
    return graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, x, equals),
                        op_constant_like(graph, value, instead), value);
}

static Node *log_gamma(Graph *graph, Argument a) {
    Node *rising = a.positive;
    for (int i = 1; i < LEAST_ARGUMENT; i++)
        rising = op_mul(graph, rising, op_with_scalar(graph, PRIM_ADD, a.positive, i));
    Node *y = op_mul(graph, op_with_scalar(graph, PRIM_SUB, a.large, 0.5),
                     op_with_scalar(graph, PRIM_SUB, log_of(graph, a.large), 1));
    y = op_add(graph, y,
               op_with_scalar(graph, PRIM_ADD, stirling_tail(graph, a.large, true), (log(2 * M_PI) - 1) / 2));
    y = graph_select(graph, a.is_small, op_sub(graph, y, log_of(graph, rising)), y);
    Node *sine = log_of(graph, graph_unary(graph, PRIM_ABS, graph_unary(graph, PRIM_SIN, a.angle)));
    y = graph_select(graph, a.is_negative, op_sub(graph, op_scalar_with(graph, PRIM_SUB, log(M_PI), sine), y),
                     y);
    return unless(graph, a.x, -INFINITY, INFINITY, unless(graph, a.x, 1, 0, unless(graph, a.x, 2, 0, y)));
}

/* As in TensorFlow, it is NaN at the negative integers. */
static Node *digamma(Graph *graph, Argument a) {
    Node *steps = op_scalar_with(graph, PRIM_DIV, 1, a.positive);
    for (int i = 1; i < LEAST_ARGUMENT; i++)
        steps = op_add(graph, steps,
                       op_scalar_with(graph, PRIM_DIV, 1, op_with_scalar(graph, PRIM_ADD, a.positive, i)));
    Node *y =
        op_sub(graph, op_sub(graph, log_of(graph, a.large), op_scalar_with(graph, PRIM_DIV, 0.5, a.large)),
               stirling_tail(graph, a.large, false));
    y = graph_select(graph, a.is_small, op_sub(graph, y, steps), y);
    Node *cotangent = op_scalar_with(graph, PRIM_DIV, M_PI, graph_unary(graph, PRIM_TAN, a.angle));
    return graph_select(graph, a.is_negative, unless(graph, a.angle, 0, NAN, op_sub(graph, y, cotangent)), y);
}

Node *tf_gamma(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    if (!dtype_is(x->dtype, KIND_FLOAT))
        return graph_fail(graph, FUSEL_INVALID, "does not take %s", dtype_name(x->dtype));
    return op_cast_like(graph, (variant_of(lowering) ? digamma : log_gamma)(graph, prepare(graph, x)), x);
}
