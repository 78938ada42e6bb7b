/* Kernels for both Ascend chips, judged by Huawei's compiler, and run as it converts them for the CPU.
 * check_ascend_kernels VENDOR_COMMAND a2|950 ONE_IN [PATTERN] takes about one case in so many, of the tests
 * that match. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ascend/batch.h"
#include "base/numbers.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/ascend/operations.h"
#include "targets/targets.h"

enum { RANDOM_GRAPHS = 500, ASSIGNMENTS = 240, EDGE_COUNT = 40 };

static const Target *chip;
static int one_in;

/* A prime `one_in` takes some of each kind. */
static bool is_taken(int *number) {
    return (*number)++ % one_in == 0;
}

static const DType chip_dtypes[] = {FUSEL_BOOL,   FUSEL_INT8,    FUSEL_INT16,    FUSEL_INT32,
                                    FUSEL_INT64,  FUSEL_UINT8,   FUSEL_UINT16,   FUSEL_UINT32,
                                    FUSEL_UINT64, FUSEL_FLOAT16, FUSEL_BFLOAT16, FUSEL_FLOAT32};

/* The reduction is fetched, and meets a broadcast: another input's, or its own back over x. */
static void build_reduction(GraphCase *test, DType dtype, Shape shape, AxisSet axes, Prim combine,
                            bool back) {
    Node *x = case_input(test, dtype, shape);
    if (combine == PRIM_MUL) /* so that it is exact */
        x = graph_select(test->graph, graph_cast(test->graph, x, FUSEL_BOOL),
                         graph_int(test->graph, dtype, 1), graph_int(test->graph, dtype, -1));
    Node *total = graph_reduce(test->graph, combine, x, axes, back);
    Node *other = back ? x
                       : graph_broadcast(test->graph, case_input(test, dtype, SHAPE(1)),
                                         total->shape.rank ? &total->shape : &SHAPE(1));
    case_output(test, graph_binary(test->graph, dtype == FUSEL_BOOL ? PRIM_XOR : PRIM_ADD, other, total));
    case_output(test, total);
}

TEST(reductions_meet_broadcasts) {
    static const int64_t tails[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 255, 1025};
    static const Prim combines[] = {PRIM_ADD, PRIM_MAX, PRIM_MUL, PRIM_MIN};
    const Shape larger[] = {SHAPE(2, 100003), SHAPE(33334, 3), SHAPE(3333, 3, 5), SHAPE(70, 5000),
                            SHAPE(3, 5, 2, 7)};
    int n = 0;
    for (int i = 0; i < 4 * COUNT_OF(tails); i++)
        if (is_taken(&n))
            build_reduction(&batch_add(0, "tail%d", i)->test, FUSEL_FLOAT32,
                            i & 2 ? SHAPE(4, tails[i / 4], 5) : SHAPE(2, 3, tails[i / 4]), AXIS(2),
                            combines[i / 4 % 4], i & 1);
    for (int i = 0; i < COUNT_OF(larger); i++)
        for (AxisSet both = 2; both < AXIS(larger[i].rank + 1); both++)
            if (is_taken(&n))
                build_reduction(&batch_add(0, "axes%d_%u", i, both)->test, FUSEL_FLOAT32, larger[i], both / 2,
                                combines[both / 2 % 2], both & 1);
    for (int i = 0; i < 4 * COUNT_OF(chip_dtypes); i++) {
        DType dtype = chip_dtypes[i / 4];
        Prim combine = dtype != FUSEL_BOOL ? combines[i % 4] : i & 2 ? PRIM_AND : PRIM_OR;
        if (is_taken(&n))
            build_reduction(&batch_add(0, "dtype%d", i)->test, dtype, SHAPE(5, 3, 9),
                            i % 3 ? AXIS(2) : AXIS(1), combine, i & 1);
    }
    batch_finish();
}

TEST(without_the_pad_pass_the_kernels_are_wrong) {
    const Shape shapes[] = {SHAPE(4, 3, 5), SHAPE(6, 9), SHAPE(3333, 3, 5)};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        Trial *trial = batch_add(1 << PASS_COMPACT_REDUCE_PAD, "no_pad%d", i);
        Graph *graph = trial->test.graph;
        Node *x = case_input(&trial->test, FUSEL_FLOAT32, shapes[i]);
        Node *sum = graph_reduce(graph, PRIM_ADD, x, AXIS(shapes[i].rank - 1), i == 1);
        case_output(&trial->test, op_with_scalar(graph, PRIM_ADD, sum, 1));
        trial->must_be_wrong = true;
    }
    batch_finish();
}

/* Any bits, so NaNs of every kind too. */
static Node *noise(GraphCase *test, DType dtype, Shape shape) {
    Node *input = case_input(test, dtype, shape);
    for (int64_t i = 0; dtype != FUSEL_BOOL && i < node_bytes(input); i++)
        ((uint8_t *)test->data[input->slot])[i] = (uint8_t)random_between(&test->random, 0, 255);
    return input;
}

static void build_assignment(GraphCase *test, int number) {
    static const int64_t most[] = {0, 200000, 500, 60, 17, 9, 6, 5, 4};
    Random *random = &test->random;
    Shape shape = {.rank = number % 8 + 1}, part = shape;
    Slice slice = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t dim = shape.dims[axis] =
            random_between(random, 1, random_one_in(random, 2) ? MIN(9, most[shape.rank]) : most[shape.rank]);
        int64_t step = axis < shape.rank - 1 && random_one_in(random, 3) ? random_between(random, 2, 3) : 1;
        int64_t count = part.dims[axis] =
            random_one_in(random, 3) ? ceil_div(dim, step) : random_between(random, 1, ceil_div(dim, step));
        int64_t start = random_between(random, 0, dim - 1 - (count - 1) * step);
        slice.axes[axis] = (struct SliceAxis){start, step, count, NO_POSITION};
        if (!random_one_in(random, 4)) continue;
        slice.axes[axis].start = 0;
        test->positions[slice.axes[axis].position = test->position_count++] = start;
    }
    DType dtype = (DType)random_between(random, FUSEL_BOOL, FUSEL_FLOAT64);
    test->graph->keeps_updates = test->keeps_nan_bits = true;
    Node *variable = noise(test, dtype, shape);
    graph_output(test->graph, graph_update_slice(test->graph, variable, &slice, noise(test, dtype, part)),
                 variable->slot);
}

TEST(slice_assignments_keep_every_bit) {
    for (int i = 0, n = 0; i < ASSIGNMENTS; i++)
        if (is_taken(&n)) build_assignment(&batch_add(0, "assign%d", i)->test, i);
    batch_finish();
}

/* A row of the values at which functions change their ways, or a column of them. */
static Node *edges(GraphCase *test, DType dtype, bool column) {
    static const double values[EDGE_COUNT] = {
        0,     1,        -1,     2,       -2,     3,     -7,    0.5,      -0.5,      1.5,
        2.5,   1e-5,     -1e-20, 0.24,    0.33,   0.49,  -0.56, 0.999,    1.01,      4.25,
        -8.75, 31,       32,     63,      64,     -85.5, 127,   255,      1000.3,    -32768,
        65519, 16842753, 0x1p31, -0x1p31, 0x1p63, -3e38, 3e38,  INFINITY, -INFINITY, NAN};
    Node *input = case_input(test, dtype, column ? SHAPE(EDGE_COUNT, 1) : SHAPE(EDGE_COUNT));
    for (int i = 0; i < EDGE_COUNT; i++)
        scalar_store(dtype, test->data[input->slot], i, scalar_from_double(dtype, values[i]));
    return input;
}

static void build_operation(GraphCase *test, Prim prim, DType dtype) {
    Graph *graph = test->graph;
    Node *a = edges(test, dtype, false), *b = prim_info[prim].arity == 2 ? edges(test, dtype, true) : NULL;
    if (b && prim_can_fault(prim, dtype))
        b = graph_select(graph, graph_cast(graph, b, FUSEL_BOOL), b, graph_int(graph, dtype, 5));
    if (prim == PRIM_SIN || prim == PRIM_COS || prim == PRIM_TAN)
        a = op_with_scalar(graph, PRIM_MAX, op_with_scalar(graph, PRIM_MIN, a, 99999), -99999);
    int slot = case_output(test, b ? graph_binary(graph, prim, a, b) : graph_unary(graph, prim, a));
    test->approximate[slot] =
        dtype == FUSEL_FLOAT32 && prim > PRIM_SQRT && (prim < PRIM_ADD || prim == PRIM_POW);
    /* The error of the logarithm grows by the exponent. */
    if (prim == PRIM_POW) test->tolerance = 2e-5;
}

TEST(each_operation_and_cast_means_what_the_evaluator_says) {
    static const DType computed[] = {FUSEL_BOOL, FUSEL_INT32, FUSEL_INT64, FUSEL_UINT64, FUSEL_FLOAT32};
    int n = 0;
    for (Prim prim = PRIM_NEG; prim < PRIM_CHECK_INDEX; prim++)
        for (int i = 0; prim != PRIM_CHECK_FINITE && i < COUNT_OF(computed); i++)
            if (dtype_is(computed[i], prim_info[prim].kinds) && is_taken(&n))
                build_operation(&batch_add(0, "%s_%s", prim_info[prim].name, dtype_name(computed[i]))->test,
                                prim, computed[i]);
    for (int from = 0; from < COUNT_OF(chip_dtypes); from++) {
        if (!is_taken(&n)) continue;
        GraphCase *test = &batch_add(0, "cast_%s", dtype_name(chip_dtypes[from]))->test;
        Node *x = edges(test, chip_dtypes[from], false);
        for (int to = 0; to < COUNT_OF(chip_dtypes); to++)
            case_output(test, graph_cast(test->graph, x, chip_dtypes[to]));
    }
    batch_finish();
}

TEST(the_950_casts_float8) {
    for (int i = 0; is_ascend950(chip) && i < 2; i++) {
        Trial *trial = batch_add(0, "float8_%d", i);
        DType dtype = i ? FUSEL_FLOAT8_E5M2 : FUSEL_FLOAT8_E4M3FN;
        Node *x = case_input(&trial->test, dtype, SHAPE(6, 9)),
             *b = case_input(&trial->test, dtype, SHAPE(6, 1));
        case_output(&trial->test, op_add(trial->test.graph, x, b));
        trial->only_compiled = true;
    }
    batch_finish();
}

TEST(faults_reach_the_host) {
    for (int i = 0; i < 3; i++) {
        Trial *trial = batch_add(0, "fault%d", i);
        GraphCase *test = &trial->test;
        Node *whole = edges(test, FUSEL_INT32, false), *real = edges(test, FUSEL_FLOAT32, false);
        case_output(test, i == 0   ? graph_binary(test->graph, PRIM_FLOOR_DIV,
                                                  graph_int(test->graph, FUSEL_INT32, 7), whole)
                          : i == 1 ? graph_gather(test->graph, real, whole, 0, true)
                                   : graph_unary(test->graph, PRIM_CHECK_FINITE, real));
        trial->fault = prim_fault_text((Prim[]){PRIM_FLOOR_DIV, PRIM_CHECK_INDEX, PRIM_CHECK_FINITE}[i],
                                       test->graph->origin);
    }
    batch_finish();
}

TEST(random_graphs) {
    for (int seed = 1, n = 0; seed <= RANDOM_GRAPHS; seed++) {
        if (!is_taken(&n)) continue;
        Trial *trial = batch_add(0, "graph%d", seed);
        Random random = {~(uint64_t)seed};
        bool large = random_one_in(&random, 4);
        trial->test.random = (Random){(uint64_t)seed};
        trial->test.no_float64 = trial->test.no_library_calls = true;
        case_fill_randomly(&trial->test, large ? 70000 : 1500);
        if (!large && random_one_in(&random, 2)) trial->target = with_small_tiles(trial->target, &random);
    }
    batch_finish();
}

int main(int argc, char **argv) {
    one_in = argc == 4 || argc == 5 ? atoi(argv[3]) : 0;
    if (one_in < 1) {
        print_error("usage: check_ascend_kernels VENDOR_COMMAND a2|950 ONE_IN [PATTERN]\n");
        return 2;
    }
    if (argc == 5) cmocka_set_test_filter(argv[4]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_meet_broadcasts),
        cmocka_unit_test(without_the_pad_pass_the_kernels_are_wrong),
        cmocka_unit_test(slice_assignments_keep_every_bit),
        cmocka_unit_test(each_operation_and_cast_means_what_the_evaluator_says),
        cmocka_unit_test(the_950_casts_float8),
        cmocka_unit_test(faults_reach_the_host),
        cmocka_unit_test(random_graphs),
    };
    chip = strcmp(argv[2], "950") == 0 ? target_ascend950() : target_ascend_a2();
    batch_start(argv[1], chip);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
