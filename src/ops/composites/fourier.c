/* The discrete Fourier transform. Cooley and Tukey's splitting leads to short transforms, which are products
 * with small matrices; a long prime length becomes a convolution of a power of two, as Bluestein showed. */
#include <math.h>

#include "ops/composites/checks.h"

enum { LONGEST_DIRECT = 64, LONGEST_TRANSFORM = 1 << 26 };

/* A table of exp(sign * 2 pi i * turns / period), for a rule that gives the turns. */
typedef struct Rotations {
    DType dtype;
    int sign;
    int64_t period;
} Rotations;

/* Exact on the axes, where sin and cos of a rounded angle are not. */
static double cosine_of_turns(int64_t quarter_turns, int64_t period) {
    quarter_turns %= 4 * period;
    if (quarter_turns % period == 0) return (double[]){1, 0, -1, 0}[quarter_turns / period];
    return cos(M_PI_2 * (double)quarter_turns / (double)period);
}

/* With `rows`, element (r, c) has r * c turns. With 0 it is a list, whose element c has c * c. */
static ComplexPair rotation_table(Graph *graph, Rotations rotations, int64_t rows, int64_t columns) {
    Shape shape = rows ? (Shape){2, {rows, columns}} : (Shape){1, {columns}};
    int64_t count = MAX(rows, 1) * columns, period = rotations.period;
    DType dtype = rotations.dtype;
    void *real = context_alloc(graph->cx, (size_t)count, (size_t)dtype_size(dtype));
    void *imaginary = context_alloc(graph->cx, (size_t)count, (size_t)dtype_size(dtype));
    if (!real || !imaginary) return (ComplexPair){0};
    for (int64_t i = 0; i < count; i++) {
        int64_t quarters = 4 * ((rows ? i / columns : i) * (i % columns) % period);
        scalar_store(dtype, real, i, scalar_from_double(dtype, cosine_of_turns(quarters, period)));
        scalar_store(
            dtype, imaginary, i,
            scalar_from_double(dtype, rotations.sign * cosine_of_turns(quarters + 3 * period, period)));
    }
    return (ComplexPair){graph_constant_at(graph, dtype, &shape, real, false),
                         graph_constant_at(graph, dtype, &shape, imaginary, false)};
}

static ComplexPair product(Graph *graph, Node *(*times)(Graph *, Node *, Node *), ComplexPair a,
                           ComplexPair b) {
    ComplexPair y = {times(graph, a.real, b.real), times(graph, a.real, b.imaginary)};
    if (!a.imaginary) return y;
    return (ComplexPair){op_sub(graph, y.real, times(graph, a.imaginary, b.imaginary)),
                         op_add(graph, y.imaginary, times(graph, a.imaginary, b.real))};
}

/* Applies a composite to both parts. A missing imaginary part stays missing. */
#define ON_BOTH(function, graph, x, ...) \
    ((ComplexPair){function(graph, (x).real, __VA_ARGS__), function(graph, (x).imaginary, __VA_ARGS__)})

static ComplexPair rows_transformed(Graph *graph, ComplexPair x, int sign);

/* [rows * a, b] becomes [rows * b, a]. */
static ComplexPair turned(Graph *graph, ComplexPair x, int64_t rows, int64_t a, int64_t b) {
    x = ON_BOTH(graph_reshape, graph, x, &(Shape){3, {rows, a, b}});
    x = ON_BOTH(op_swap_axes, graph, x, 1, 2);
    return ON_BOTH(op_flatten, graph, x, 0, 2);
}

static ComplexPair by_factors(Graph *graph, ComplexPair x, int sign, int64_t a) { // NOLINT(misc-no-recursion)
    int64_t rows = x.real->shape.dims[0], length = x.real->shape.dims[1], b = length / a;
    ComplexPair twiddles = rotation_table(graph, (Rotations){x.real->dtype, sign, length}, b, a);
    x = rows_transformed(graph, turned(graph, x, rows, a, b), sign);
    x = product(graph, op_mul, ON_BOTH(graph_reshape, graph, x, &(Shape){3, {rows, b, a}}), twiddles);
    x = rows_transformed(graph, turned(graph, x, rows, b, a), sign);
    x = turned(graph, x, rows, a, b);
    return ON_BOTH(graph_reshape, graph, x, &(Shape){2, {rows, length}});
}

/* The list at the places from 1 - length to length - 1 of a circle, where it is even. */
static Node *around_circle(Graph *graph, Node *list, int64_t circle) {
    if (!list) return NULL;
    Node *parts[] = {op_pad_axis(graph, list, 0, 0, circle + 1 - 2 * list->count, PAD_CONSTANT, NULL),
                     op_slice_step(graph, list, 0, list->count - 1, -1, list->count - 1)};
    return op_expand(graph, graph_concat(graph, parts, 2, 0), AXIS(0));
}

static ComplexPair by_chirp(Graph *graph, ComplexPair x, int sign) { // NOLINT(misc-no-recursion)
    int64_t length = x.real->shape.dims[1], circle = 1;
    while (circle < 2 * length - 1) circle *= 2;
    ComplexPair chirp = rotation_table(graph, (Rotations){x.real->dtype, sign, 2 * length}, 0, length);
    ComplexPair filter = {chirp.real, graph_unary(graph, PRIM_NEG, chirp.imaginary)};
    filter = rows_transformed(graph, ON_BOTH(around_circle, graph, filter, circle), -1);
    x = product(graph, op_mul, x, chirp);
    x = rows_transformed(graph, ON_BOTH(op_pad_axis, graph, x, 1, 0, circle - length, PAD_CONSTANT, NULL),
                         -1);
    x = rows_transformed(graph, product(graph, op_mul, x, filter), 1);
    x = product(graph, op_mul, ON_BOTH(op_slice, graph, x, 1, 0, length), chirp);
    return ON_BOTH(op_div, graph, x, op_constant_like(graph, x.real, (double)circle));
}

static ComplexPair rows_transformed(Graph *graph, ComplexPair x, int sign) { // NOLINT(misc-no-recursion)
    if (!x.real || !context_ok(graph->cx)) return (ComplexPair){0};
    int64_t length = x.real->shape.dims[1], factor = (int64_t)sqrt((double)length);
    if (length <= LONGEST_DIRECT)
        return product(graph, graph_matmul, x,
                       rotation_table(graph, (Rotations){x.real->dtype, sign, length}, length, length));
    while (length % factor != 0) factor--;
    return factor > 1 ? by_factors(graph, x, sign, factor) : by_chirp(graph, x, sign);
}

ComplexPair op_fourier(Graph *graph, ComplexPair x, bool inverse) {
    const Node *like = x.real;
    if (!has_rank(graph, like, 1) || !is_float(graph, like)) return (ComplexPair){0};
    if (like->count == 0) return (ComplexPair){x.real, x.real};
    int last = like->shape.rank - 1;
    if (like->shape.dims[last] > LONGEST_TRANSFORM)
        return (ComplexPair){.real = graph_fail(graph, FUSEL_UNSUPPORTED,
                                                "a transform has at most %d elements", LONGEST_TRANSFORM)};
    x = (ComplexPair){op_widen(graph, x.real), op_widen(graph, x.imaginary)};
    x = rows_transformed(graph, ON_BOTH(op_flatten, graph, x, 0, last), inverse ? 1 : -1);
    x = ON_BOTH(graph_reshape, graph, x, &like->shape);
    return ON_BOTH(op_cast_like, graph, x, like);
}
