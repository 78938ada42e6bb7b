/* Random graphs. Each move takes earlier values and adds one, or NULL where it does not apply. */
#include "base/numbers.h"
#include "support/graph_case.h"

enum { MAX_VALUES = 96, MAX_TEST_RANK = 5 };

typedef struct Generator {
    GraphCase *test;
    Graph *graph;
    Random *random;
    int64_t max_elements;
    int count;
    Node *values[MAX_VALUES];
} Generator;

static int64_t between(Generator *g, int64_t low, int64_t high) {
    return random_between(g->random, low, high);
}

static int any_axis(Generator *g, const Node *x) {
    return (int)between(g, 0, x->shape.rank - 1);
}

/* Mostly a recent one, so that graphs are deep as well as wide. */
static Node *any_value(Generator *g) {
    return g->values[between(g, random_one_in(g->random, 3) ? 0 : MAX(g->count - 3, 0), g->count - 1)];
}

static DType any_dtype(Generator *g) {
    DType last = g->test->no_float64 ? FUSEL_FLOAT32 : FUSEL_FLOAT64;
    return random_one_in(g->random, 2) ? FUSEL_FLOAT32 : (DType)between(g, FUSEL_BOOL, last);
}

static Shape any_shape(Generator *g) {
    static const int64_t dims[] = {1,  1,  2,  3,  3,  4,  5,  6,   7,   8,    9,
                                   12, 15, 16, 17, 31, 33, 64, 100, 257, 1025, 4100};
    Shape shape = {.rank = random_one_in(g->random, 20) ? 0 : (int)between(g, 1, 4)};
    do
        for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = RANDOM_CHOICE(g->random, dims);
    while (shape_count(&shape) > g->max_elements);
    return shape;
}

static bool broadcasts_to(const Shape *from, const Shape *to) {
    for (int i = 1; i <= from->rank; i++)
        if (i > to->rank ||
            (from->dims[from->rank - i] != 1 && from->dims[from->rank - i] != to->dims[to->rank - i]))
            return false;
    return true;
}

/* A value that broadcasts to `shape`: an earlier one, a constant, or a new input. */
static Node *partner(Generator *g, DType dtype, const Shape *shape) {
    for (int tries = 0; tries < 4; tries++) {
        Node *other = any_value(g);
        if (broadcasts_to(&other->shape, shape)) return graph_cast(g->graph, other, dtype);
    }
    if (g->test->slot_count > MAX_CASE_SLOTS / 2 || random_one_in(g->random, 3))
        return graph_int(g->graph, dtype, between(g, -3, 3));
    Shape smaller = *shape;
    for (int axis = 0; axis < smaller.rank; axis++)
        if (random_one_in(g->random, 3)) smaller.dims[axis] = 1;
    return case_input(g->test, dtype, smaller);
}

static Node *filling(Generator *g, DType dtype, const Shape *shape) {
    return graph_broadcast(g->graph, partner(g, dtype, shape), shape);
}

/* Either zero may win a minimum or maximum, so their sign is taken away. */
static Node *without_negative_zero(Generator *g, Node *x) {
    return dtype_is(x->dtype, KIND_FLOAT)
               ? graph_binary(g->graph, PRIM_ADD, x, graph_int(g->graph, x->dtype, 0))
               : x;
}

/* Whole numbers in [-limit, limit], or NaN. */
static Node *tamed(Generator *g, Node *x, int limit) {
    const Node *source = x->prim == PRIM_VIEW ? x->inputs[0] : x;
    if (!dtype_is(x->dtype, KIND_FLOAT) || (source->prim == PRIM_INPUT && limit >= 8)) return x;
    Node *whole = graph_unary(g->graph, PRIM_FLOOR, x);
    Node *above = graph_binary(g->graph, PRIM_MAX, whole, graph_int(g->graph, x->dtype, -limit));
    return graph_binary(g->graph, PRIM_MIN, above, graph_int(g->graph, x->dtype, limit));
}

static Node *move_unary(Generator *g, Node *x) {
    static const Prim prims[] = {PRIM_NEG, PRIM_ABS, PRIM_NOT, PRIM_SQRT, PRIM_ROUND, PRIM_CEIL};
    Prim prim = RANDOM_CHOICE(g->random, prims);
    return dtype_is(x->dtype, prim_info[prim].kinds) ? graph_unary(g->graph, prim, x) : NULL;
}

static Node *move_binary(Generator *g, Node *x) {
    static const Prim prims[] = {PRIM_ADD, PRIM_ADD,  PRIM_SUB,   PRIM_MUL,      PRIM_MUL,
                                 PRIM_DIV, PRIM_MOD,  PRIM_MIN,   PRIM_MAX,      PRIM_AND,
                                 PRIM_XOR, PRIM_LESS, PRIM_EQUAL, PRIM_FLOOR_DIV};
    Prim prim = RANDOM_CHOICE(g->random, prims);
    if (!dtype_is(x->dtype, prim_info[prim].kinds)) return NULL;
    Node *other = partner(g, x->dtype, &x->shape);
    bool swap = random_one_in(g->random, 2);
    Node *a = swap ? other : x, *b = swap ? x : other;
    if (prim_can_fault(prim, x->dtype))
        b = graph_binary(g->graph, PRIM_OR, b, graph_int(g->graph, x->dtype, 1));
    Node *result = graph_binary(g->graph, prim, a, b);
    return prim == PRIM_MIN || prim == PRIM_MAX ? without_negative_zero(g, result) : result;
}

static Node *move_select(Generator *g, Node *x) {
    Node *condition = partner(g, FUSEL_BOOL, &x->shape);
    return graph_select(g->graph, condition, x, partner(g, x->dtype, &x->shape));
}

static Node *move_cast(Generator *g, Node *x) {
    return graph_cast(g->graph, x, any_dtype(g));
}

static Node *reduced(Generator *g, Node *x, bool keep) {
    static const Prim numeric[] = {PRIM_ADD, PRIM_ADD, PRIM_ADD, PRIM_MAX, PRIM_MIN, PRIM_MUL},
                      logical[] = {PRIM_AND, PRIM_OR};
    if (!x->shape.rank) return x;
    Prim combine =
        x->dtype == FUSEL_BOOL ? RANDOM_CHOICE(g->random, logical) : RANDOM_CHOICE(g->random, numeric);
    AxisSet axes = random_one_in(g->random, 2) ? AXIS(x->shape.rank - 1)
                                               : (AxisSet)between(g, 1, ALL_AXES(x->shape.rank));
    if (combine == PRIM_ADD || combine == PRIM_MUL) x = tamed(g, x, combine == PRIM_ADD ? 8 : 1);
    Node *result = graph_reduce(g->graph, combine, x, axes, keep);
    return combine == PRIM_ADD ? result : without_negative_zero(g, result);
}

static Node *move_reduce(Generator *g, Node *x) {
    return reduced(g, x, random_one_in(g->random, 2));
}

/* A reduction that meets a broadcast, and then its own input. */
static Node *move_normalize(Generator *g, Node *x) {
    Prim prim = x->dtype == FUSEL_BOOL ? PRIM_XOR : PRIM_SUB;
    Node *total = reduced(g, x, true);
    if (random_one_in(g->random, 2))
        total = graph_binary(g->graph, prim, total, partner(g, x->dtype, &total->shape));
    return graph_binary(g->graph, prim, x, total);
}

static Node *move_transpose(Generator *g, Node *x) {
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int other = (int)between(g, 0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
    return graph_transpose(g->graph, x, order);
}

static Node *move_reshape(Generator *g, Node *x) {
    Shape shape = {.rank = (int)between(g, 1, 4)};
    int64_t left = x->count;
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = 1;
    for (int64_t factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor) shape.dims[between(g, 0, shape.rank - 1)] *= factor;
    return graph_reshape(g->graph, x, &shape);
}

static Node *move_broadcast(Generator *g, Node *x) {
    if (x->shape.rank >= MAX_TEST_RANK) return NULL;
    Shape unit = {.rank = x->shape.rank + 1};
    int added = (int)between(g, 0, x->shape.rank);
    for (int axis = 0; axis < unit.rank; axis++)
        unit.dims[axis] = axis == added ? 1 : x->shape.dims[axis - (axis > added)];
    Shape shape = unit;
    shape.dims[added] = between(g, 2, 9);
    return graph_broadcast(g->graph, graph_reshape(g->graph, x, &unit), &shape);
}

static Slice any_slice(Generator *g, const Node *x) {
    Slice slice = slice_whole(&x->shape);
    for (int axis = 0; axis < slice.rank; axis++) {
        if (random_one_in(g->random, 2)) continue;
        struct SliceAxis *part = &slice.axes[axis];
        int64_t dim = x->shape.dims[axis], step = random_one_in(g->random, 3) ? between(g, 1, 3) : 1;
        part->count = between(g, 1, ceil_div(dim, step));
        int64_t reach = (part->count - 1) * step, lowest = between(g, 0, dim - 1 - reach);
        part->step = random_one_in(g->random, 5) ? -step : step;
        part->start = part->step < 0 ? reach : 0;
        if (g->test->position_count < MAX_CASE_POSITIONS && random_one_in(g->random, 4))
            g->test->positions[part->position = g->test->position_count++] = lowest;
        else
            part->start += lowest;
    }
    return slice;
}

static Node *move_slice(Generator *g, Node *x) {
    Slice slice = any_slice(g, x);
    return graph_slice(g->graph, x, &slice);
}

/* Often from another slice of the same tensor, which may overlap. */
static Node *move_update(Generator *g, Node *x) {
    Slice slice = any_slice(g, x), source = slice_whole(&x->shape);
    Shape shape = {.rank = slice.rank};
    for (int axis = 0; axis < slice.rank; axis++) {
        source.axes[axis].count = shape.dims[axis] = slice.axes[axis].count;
        source.axes[axis].start = between(g, 0, x->shape.dims[axis] - shape.dims[axis]);
    }
    Node *value = filling(g, x->dtype, &shape);
    if (random_one_in(g->random, 2)) {
        Node *old = graph_slice(g->graph, x, random_one_in(g->random, 2) ? &slice : &source);
        value = graph_binary(g->graph, x->dtype == FUSEL_BOOL ? PRIM_XOR : PRIM_ADD, old, value);
    }
    return graph_update_slice(g->graph, x, &slice, value);
}

static Node *move_concat(Generator *g, Node *x) {
    if (!x->shape.rank) return NULL;
    Node *parts[4];
    int axis = any_axis(g, x), count = (int)between(g, 2, 4), own = (int)between(g, 0, count - 1);
    for (int i = 0; i < count; i++) {
        Shape shape = x->shape;
        if (random_one_in(g->random, 2)) shape.dims[axis] = between(g, 1, 9);
        parts[i] = i == own ? x : filling(g, x->dtype, &shape);
    }
    return graph_concat(g->graph, parts, count, axis);
}

static Node *any_indices(Generator *g, const Node *x, int axis, Shape *shape) {
    *shape = x->shape;
    shape->dims[axis] = between(g, 1, 20);
    Node *numbers = partner(g, FUSEL_INT64, shape);
    Node *indices =
        graph_binary(g->graph, PRIM_REM, numbers, graph_int(g->graph, FUSEL_INT64, x->shape.dims[axis]));
    return graph_broadcast(g->graph, indices, shape);
}

static Node *move_gather(Generator *g, Node *x) {
    if (!x->shape.rank) return NULL;
    Shape shape;
    int axis = any_axis(g, x);
    return graph_gather(g->graph, x, any_indices(g, x, axis, &shape), axis, true);
}

static Node *move_scatter(Generator *g, Node *x) {
    if (!x->shape.rank) return NULL;
    Shape shape;
    int axis = any_axis(g, x);
    Node *indices = any_indices(g, x, axis, &shape);
    return graph_scatter(g->graph, x, indices, filling(g, x->dtype, &shape), axis, true, PRIM_NONE);
}

static Node *move_iota(Generator *g, Node *x) {
    if (!x->shape.rank || x->dtype == FUSEL_BOOL) return NULL;
    return graph_binary(g->graph, PRIM_ADD, x,
                        graph_iota(g->graph, x->dtype, x->shape.dims[x->shape.rank - 1]));
}

static Node *second_factor(Generator *g, DType dtype, const Shape *shape) {
    if (random_one_in(g->random, 2)) return tamed(g, filling(g, dtype, shape), 8);
    bool narrow = dtype == FUSEL_FLOAT32 && random_one_in(g->random, 3);
    return graph_cast(g->graph, case_weight(g->test, narrow ? FUSEL_FLOAT16 : dtype, *shape), dtype);
}

/* Now and then two siblings, or a second product that may chain. */
static Node *move_matmul(Generator *g, Node *x) {
    static const int64_t widths[] = {1, 2, 3, 5, 8, 17, 40};
    if (x->shape.rank < 2 || x->dtype == FUSEL_BOOL) return NULL;
    int last = x->shape.rank - 1;
    Shape shape = random_one_in(g->random, 3) ? x->shape : (Shape){.rank = 2};
    shape.dims[shape.rank - 2] = x->shape.dims[last];
    shape.dims[shape.rank - 1] = x->count > 4000 ? between(g, 1, 5) : RANDOM_CHOICE(g->random, widths);
    Node *a = tamed(g, x, 8), *product = graph_matmul(g->graph, a, second_factor(g, x->dtype, &shape));
    if (random_one_in(g->random, 5))
        product = graph_binary(g->graph, PRIM_SUB, product,
                               graph_matmul(g->graph, a, second_factor(g, x->dtype, &shape)));
    product = without_negative_zero(g, product);
    if (!random_one_in(g->random, 3) || product->count > 2 * g->max_elements) return product;
    return move_matmul(g, random_one_in(g->random, 2) ? move_normalize(g, product) : product);
}

static Node *move_convolve(Generator *g, Node *x) {
    int spatial = x->shape.rank - 2;
    if (spatial < 1 || spatial > 2 || !dtype_is(x->dtype, KIND_FLOAT) || x->count > 4000) return NULL;
    Convolution convolution = {.groups = random_one_in(g->random, 3) ? x->shape.dims[1] : 1};
    int64_t filters = convolution.groups > 1 ? convolution.groups : between(g, 1, 9);
    Shape filter = {x->shape.rank, {filters, x->shape.dims[1] / convolution.groups}};
    for (int axis = 0; axis < spatial; axis++) {
        filter.dims[axis + 2] = between(g, 1, 3);
        convolution.strides[axis] = between(g, 1, 2);
        convolution.dilations[axis] = 1;
        convolution.pad_before[axis] = convolution.pad_after[axis] = filter.dims[axis + 2] / 2;
    }
    return without_negative_zero(
        g, graph_convolve(g->graph, tamed(g, x, 8), second_factor(g, x->dtype, &filter), &convolution));
}

static void add_value(Generator *g) {
    static Node *(*const moves[])(Generator *, Node *) = {
        move_unary,     move_binary,  move_binary,    move_binary,    move_binary,    move_select,
        move_cast,      move_reduce,  move_reduce,    move_normalize, move_normalize, move_normalize,
        move_transpose, move_reshape, move_broadcast, move_slice,     move_update,    move_concat,
        move_gather,    move_scatter, move_iota,      move_matmul,    move_matmul,    move_convolve};
    case_name(g->test, context_format(g->graph->cx, "v%d", g->count));
    Node *x = any_value(g);
    Node *(*move)(Generator *, Node *) = RANDOM_CHOICE(g->random, moves);
    if (g->test->no_library_calls && (move == move_scatter || move == move_matmul || move == move_convolve))
        return;
    Node *value = move(g, x);
    assert_no_error(&g->test->error);
    if (value && value->count <= 2 * g->max_elements) g->values[g->count++] = value;
}

/* The last value that could take the input's place becomes its new contents. */
static void maybe_overwrite(Generator *g, int slot) {
    const Node *input = g->test->inputs[slot];
    for (int i = g->count - 1; input && i >= 0; i--)
        if (g->values[i]->dtype == input->dtype && shape_equal(&g->values[i]->shape, &input->shape) &&
            !random_one_in(g->random, 3)) {
            graph_output(g->graph, g->values[i], slot);
            return;
        }
}

static void add_output(Generator *g, Node *value) {
    static const Prim functions[] = {PRIM_EXP, PRIM_TANH, PRIM_ERF, PRIM_SIGMOID, PRIM_LOG};
    bool approximate = value->dtype == FUSEL_FLOAT32 && random_one_in(g->random, 6);
    if (approximate) value = graph_unary(g->graph, RANDOM_CHOICE(g->random, functions), value);
    g->test->approximate[case_output(g->test, value)] = approximate;
}

void case_fill_randomly(GraphCase *test, int64_t max_elements) {
    Generator g = {test, test->graph, &test->random, max_elements, 0, {0}};
    for (int64_t inputs = between(&g, 1, 2); inputs > 0; inputs--) {
        DType dtype = any_dtype(&g);
        g.values[g.count++] = case_input(test, dtype, any_shape(&g));
    }
    for (int64_t moves = between(&g, 2, 24); moves > 0; moves--) add_value(&g);
    int input_slots = test->slot_count;
    add_output(&g, g.values[g.count - 1]);
    for (int64_t more = between(&g, 0, 4); more > 0; more--) add_output(&g, any_value(&g));
    bool in_place = random_one_in(g.random, 2);
    for (int slot = 0; in_place && slot < input_slots; slot++)
        if (slot < 2 || random_one_in(g.random, 3)) maybe_overwrite(&g, slot);
    assert_no_error(&test->error);
}

Target with_small_tiles(Target target, Random *random) {
    target.tile_elements = random_between(random, 4, 200);
    target.row_elements = target.tile_elements * random_between(random, 1, 8);
    target.chunk_tiles = random_between(random, 2, 9);
    target.core_elements = 1;
    target.product_work = random_one_in(random, 2) ? 0 : target.product_work;
    target.cache_bytes = random_one_in(random, 2) ? 0 : target.cache_bytes;
    target.fusion.max_concat_elements = random_one_in(random, 2) ? 24 : target.fusion.max_concat_elements;
    if (random_one_in(random, 4)) target.fusion.max_steps = 12;
    return target;
}
