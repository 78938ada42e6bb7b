/* Products of every method, format and layout, held to the plain evaluator on each instruction set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "engines/weight_cache.h"
#include "kernels/vectors/isa.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

static const Engine *engine_named(const char *name) {
    const Engine *const *engine = engines;
    while (strcmp((*engine)->name, name) != 0) engine++;
    return *engine;
}

/* Small whole numbers, whose sums are exact in any order, stored with their axes in any order. */
static Node *random_operand(GraphCase *test, DType dtype, Shape shape, bool second) {
    Random *random = &test->random;
    int last = shape.rank - 1, moved = (int)random_between(random, 0, last);
    int64_t extent = shape.dims[moved];
    memmove(&shape.dims[moved], &shape.dims[moved + 1], (size_t)(last - moved) * sizeof extent);
    shape.dims[last] = extent + random_one_in(random, 3);
    const DType formats[] = {dtype, dtype, FUSEL_FLOAT16, FUSEL_BFLOAT16};
    DType stored = second && dtype == FUSEL_FLOAT32 ? RANDOM_CHOICE(random, formats) : dtype;
    Node *x = (second && random_one_in(random, 2) ? case_weight : case_input)(test, stored, shape);
    x = op_move_axis(test->graph, op_slice(test->graph, x, last, 0, extent), last, moved);
    if (random_one_in(random, 5)) x = op_reverse(test->graph, x, AXIS(random_between(random, 0, last)));
    return graph_cast(test->graph, x, dtype);
}

static void check_products(int count, Node *(*make)(GraphCase *test)) {
    for (int seed = 0; seed < count; seed++) {
        GraphCase test;
        case_start(&test, (uint64_t)seed, 0);
        Node *node = make(&test);
        int slot = case_output(&test, node);
        const void *expected = values_of(&test, node);
        /* The simulators leave products to the host, as library calls. */
        const Engine *engine = engine_named(seed % 8 || node->count > 5000 ? "vm" : "sim-ascend950");
        Target target = *engine->target();
        if (seed % 2) target.product_work = 0, target.core_elements = 1;
        test.graph->threads = seed % 4 == 1 ? 64 : 2;
        const Schedule *schedule = schedule_graph(test.graph, &target);
        assert_no_error(&test.error);
        for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
            setenv("FUSEL_ISA", isa_name(isa), true);
            void *results[MAX_CASE_SLOTS];
            if (!case_run(&test, schedule, engine, 1 + seed % 3, results))
                fail_msg("seed %d: %s", seed, test.error.message);
            if (memcmp(results[slot], expected, (size_t)node_bytes(node)) != 0)
                fail_msg("seed %d on %s: %s", seed, isa_name(isa), case_difference(&test, results));
        }
        case_end(&test);
    }
}

static Node *random_matmul(GraphCase *test) {
    static const DType dtypes[] = {FUSEL_FLOAT32, FUSEL_FLOAT32, FUSEL_FLOAT32, FUSEL_FLOAT32,
                                   FUSEL_FLOAT64, FUSEL_INT32,   FUSEL_INT64,   FUSEL_UINT64};
    static const int64_t sizes[] = {1, 1, 2, 3, 7, 16, 33, 70, 125, 250, 401};
    Random *random = &test->random;
    DType dtype = RANDOM_CHOICE(random, dtypes);
    int64_t m = RANDOM_CHOICE(random, sizes), k = RANDOM_CHOICE(random, sizes),
            n = RANDOM_CHOICE(random, sizes);
    while (m * k * n > 200000) *(random_one_in(random, 2) && m > 1 ? &m : n > 1 ? &n : &m) /= 2;
    int64_t batches[4];
    for (int i = 0; i < 4; i++) batches[i] = random_one_in(random, 3) ? 2 : 1;
    Node *a = random_operand(test, dtype, SHAPE(batches[0], batches[1], m, k), false);
    return graph_matmul(test->graph, a,
                        random_operand(test, dtype, SHAPE(batches[2], batches[3], k, n), true));
}

/* A transposed matrix by another, over many terms. */
static Node *random_weight_gradient(GraphCase *test) {
    Random *random = &test->random;
    int64_t k = random_between(random, 300, 800), m = random_between(random, 12, 31);
    Node *a = op_swap_axes(test->graph, case_input(test, FUSEL_FLOAT32, SHAPE(k, m)), 0, 1);
    Shape b = SHAPE(k, random_between(random, 1, random_one_in(random, 3) ? 130 : 50));
    return graph_matmul(test->graph, a, random_operand(test, FUSEL_FLOAT32, b, true));
}

/* A few rows by a transposed matrix, as in the attention for one token. */
static Node *random_scores(GraphCase *test) {
    static const DType formats[] = {FUSEL_FLOAT32, FUSEL_FLOAT32, FUSEL_FLOAT16, FUSEL_BFLOAT16};
    Random *random = &test->random;
    int64_t depth = 16 * random_between(random, 2, 8);
    Node *keys =
        case_input(test, RANDOM_CHOICE(random, formats), SHAPE(2, random_between(random, 1, 70), depth));
    return graph_matmul(test->graph, INPUT(2, random_between(random, 1, 9), depth),
                        op_move_axis(test->graph, graph_cast(test->graph, keys, FUSEL_FLOAT32), 2, 1));
}

static Node *random_convolution(GraphCase *test) {
    static const int64_t channels[][3] = {{1, 3, 5},  {1, 50, 20}, {3, 2, 1}, {2, 20, 17},
                                          {35, 1, 1}, {56, 1, 1},  {9, 1, 2}, {1, 1, 1}};
    Random *random = &test->random;
    const int64_t *choice =
        RANDOM_CHOICE(random, channels); /* groups, and the channels and filters of each */
    int spatial = (int)random_between(random, 1, 3);
    Convolution convolution = {.groups = choice[0]};
    Shape image = {spatial + 2, {random_between(random, 1, 2), choice[0] * choice[1]}},
          filter = {spatial + 2, {choice[0] * choice[2], choice[1]}};
    bool is_long = spatial == 1 && choice[1] < 4 && random_one_in(random, 3);
    for (int axis = 0; axis < spatial; axis++) {
        filter.dims[axis + 2] = is_long ? 140 : random_between(random, 1, 3);
        convolution.strides[axis] = random_between(random, 1, 2);
        convolution.dilations[axis] = random_between(random, 1, 2);
        convolution.pad_before[axis] = random_between(random, 0, 2);
        convolution.pad_after[axis] = random_between(random, 0, 1);
        image.dims[axis + 2] = (filter.dims[axis + 2] - 1) * convolution.dilations[axis] +
                               random_between(random, 1, axis ? 3 : 19);
    }
    DType dtype = random_one_in(random, 4) ? FUSEL_FLOAT64 : FUSEL_FLOAT32;
    Node *x = random_operand(test, dtype, image, false);
    return graph_convolve(test->graph, x, random_operand(test, dtype, filter, true), &convolution);
}

/* Channels last, as a depthwise convolution is at its fastest. */
static Node *random_depthwise(GraphCase *test) {
    static const int64_t channels[] = {8, 19, 40, 72}, widths[] = {3, 3, 4, 5, 7};
    Random *random = &test->random;
    int64_t count = RANDOM_CHOICE(random, channels), width = RANDOM_CHOICE(random, widths);
    Convolution convolution = {count,
                               {random_between(random, 1, 2), random_between(random, 1, 2)},
                               {1, 1},
                               {1, random_between(random, 0, 3)},
                               {1, random_between(random, 0, 3)}};
    Node *x = INPUT(random_between(random, 1, 2), 4, width + random_between(random, 0, 25), count);
    Node *filter =
        (random_one_in(random, 3) ? case_input : case_weight)(test, FUSEL_FLOAT32, SHAPE(count, 1, 3, width));
    return graph_convolve(test->graph, op_move_axis(test->graph, x, 3, 1), filter, &convolution);
}

/* Channels last again. Each choice is the groups, and the channels and filters of each. */
static Node *random_groups(GraphCase *test) {
    static const int64_t choices[][3] = {{9, 4, 4},  {11, 1, 2}, {5, 3, 4},  {3, 8, 8},  {3, 16, 16},
                                         {2, 5, 32}, {1, 8, 70}, {1, 3, 64}, {2, 24, 40}};
    Random *random = &test->random;
    const int64_t *choice = RANDOM_CHOICE(random, choices);
    int64_t width = random_one_in(random, 3) ? random_between(random, 1, 4) : 3;
    Convolution convolution = {choice[0],
                               {random_between(random, 1, 2), random_between(random, 1, 2)},
                               {1, 1 + random_one_in(random, 4)},
                               {1, random_between(random, 0, 2)},
                               {0, random_between(random, 0, 2)}};
    Node *x = INPUT(random_between(random, 1, 2), 3, random_between(random, 7, 25), choice[0] * choice[1]);
    Node *filter = (random_one_in(random, 3) ? case_input : case_weight)(
        test, FUSEL_FLOAT32, SHAPE(choice[0] * choice[2], choice[1], 2, width));
    return graph_convolve(test->graph, op_move_axis(test->graph, x, 3, 1), filter, &convolution);
}

TEST(depthwise_and_grouped_convolutions_agree) {
    check_products(30, random_depthwise);
    check_products(50, random_groups);
}

TEST(matmuls_agree) {
    check_products(160, random_matmul);
    check_products(40, random_scores);
    check_products(16, random_weight_gradient);
}

TEST(convolutions_agree) {
    check_products(80, random_convolution);
}

static const Step *first_product(const Schedule *schedule) {
    for (int k = 0; k < schedule->launches.count; k++) {
        const Nest *nest = &schedule->launches.items[k].program->nest;
        for (int i = 0; i < nest->steps.count; i++)
            if (nest->steps.items[i]->kind == STEP_PRODUCT) return nest->steps.items[i];
    }
    return NULL;
}

/* Sines, as a weight, since the evaluator's differ from an engine's. */
static Node *waves(GraphCase *test, Shape shape) {
    Node *x = graph_unary(test->graph, PRIM_SIN, values_input(test, FUSEL_FLOAT32, shape, NULL, 0));
    return graph_weight(test->graph, &(Tensor){FUSEL_FLOAT32, shape, values_of(test, x)});
}

/* Holds each element to a part of the sum of its own terms' magnitudes, on every instruction set, and to the
 * same bits however it is cut. NaN and infinity must be where the direct sum has them. */
static void check_winograd(GraphCase *test, Graph *graph, Node *x, Node *filter, int64_t pad, double bound) {
    Convolution convolution = {1, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}};
    Node *wide_x = graph_cast(graph, x, FUSEL_FLOAT64),
         *wide_filter = graph_cast(graph, filter, FUSEL_FLOAT64);
    const double *exact = values_of(test, graph_convolve(graph, wide_x, wide_filter, &convolution));
    const double *size =
        values_of(test, graph_convolve(graph, graph_unary(graph, PRIM_ABS, wide_x),
                                       graph_unary(graph, PRIM_ABS, wide_filter), &convolution));
    Node *y = graph_convolve(graph, x, filter, &convolution);
    int slot = case_output(test, y);
    Target finest = *target_vm();
    finest.product_work = 0;
    for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
        setenv("FUSEL_ISA", isa_name(isa), true);
        void *results[MAX_CASE_SLOTS], *cut[MAX_CASE_SLOTS];
        graph->threads = 1;
        const Schedule *schedule = schedule_graph(graph, target_vm());
        assert_true(case_run(test, schedule, engines[0], 1, results));
        assert_int_equal(first_product(schedule)->product->method, PRODUCT_BY_WINOGRAD);
        for (int64_t i = 0; i < y->count; i++) {
            double got = ((float *)results[slot])[i];
            assert_true(isfinite(exact[i]) ? fabs(got - exact[i]) <= bound * size[i]
                                           : got == exact[i] || (isnan(got) && isnan(exact[i])));
        }
        graph->threads = 64;
        assert_true(case_run(test, schedule_graph(graph, &finest), engines[0], 2, cut));
        assert_memory_equal(cut[slot], results[slot], (size_t)node_bytes(y));
    }
}

/* The bound that docs/numerics.md states. */
TEST(winograds_method_keeps_to_its_bound) {
    static const int64_t sizes[][6] = {{2, 16, 9, 14, 24, 1},
                                       {1, 80, 7, 7, 19, 1},
                                       {3, 16, 6, 7, 40, 0},
                                       {1, 16, 5, 141, 16, 1},
                                       {1, 16, 27, 23, 16, 2}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t *size = sizes[i];
        GraphCase test;
        case_start(&test, (uint64_t)i, 0);
        Node *filter = waves(&test, SHAPE(size[4], size[1], 3, 3));
        if (i % 2)
            filter = graph_constant(test.graph, FUSEL_FLOAT32, &filter->shape, values_of(&test, filter));
        check_winograd(&test, test.graph, waves(&test, SHAPE(size[0], size[1], size[2], size[3])), filter,
                       size[5], 2e-6);
        case_end(&test);
    }
}

GRAPH_TEST(winograds_method_puts_infinities_and_nans_where_the_direct_sum_does) {
    Node *x = INPUT(1, 16, 11, 11);
    float *data = test->data[x->slot];
    data[0] = INFINITY, data[121 * 3 + 60] = -INFINITY, data[121 * 5 + 61] = INFINITY, data[120] = NAN;
    check_winograd(test, graph, x, waves(test, SHAPE(16, 16, 3, 3)), 1, 2e-6);
}

GRAPH_TEST(winograds_method_keeps_an_outlier_from_its_neighbours_and_zeros_exact) {
    Node *x = INPUT(1, 16, 12, 12);
    float *data = test->data[x->slot];
    for (int i = 0; i < x->count; i++) data[i] *= (float)(i % 12 < 6);
    data[144 * 2 + 13] = 1e12F, data[144 * 5 + 62] = 1e5F, data[144 * 7 + 110] = -1e35F;
    check_winograd(test, graph, x, waves(test, SHAPE(16, 16, 3, 3)), 1, 1e-3);
}

/* No tap is small, so an element is weak only if its patch misses the outlier. */
GRAPH_TEST(winograds_method_is_accurate_in_a_patch_that_is_weaker_than_its_neighbours) {
    Node *x = INPUT(1, 16, 12, 12),
         *filter = op_with_scalar(graph, PRIM_ADD, waves(test, SHAPE(16, 16, 3, 3)), 2);
    for (int i = 0; i < 144; i += 29) ((float *)test->data[x->slot])[i] = 3e4F;
    check_winograd(test, graph, graph_unary(graph, PRIM_ABS, x), filter, 1, 1e-5);
}

GRAPH_TEST(a_product_has_the_same_bits_for_any_threads_and_tiles_packed_or_not) {
    Node *a = waves(test, SHAPE(131, 500)), *packed = waves(test, SHAPE(500, 170));
    Node *unpacked = graph_constant(graph, FUSEL_FLOAT32, &packed->shape, values_of(test, packed));
    int slot = case_output(test, graph_matmul(graph, a, packed));
    case_output(test, graph_matmul(graph, a, unpacked));
    case_output(test, graph_matmul(graph, op_slice(graph, a, 0, 0, 1), packed));
    void *alone[MAX_CASE_SLOTS], *results[MAX_CASE_SLOTS];
    assert_true(case_run(test, schedule_graph(graph, target_vm()), engines[0], 1, alone));
    Target target = *target_vm();
    for (int threads = 2; threads <= 7; threads++, target.product_work /= 4) {
        graph->threads = 1 << threads;
        assert_true(case_run(test, schedule_graph(graph, &target), engines[0], threads, results));
        for (int i = 0; i < 3; i++)
            assert_memory_equal(results[slot + i], alone[slot], (i < 2 ? 131 : 1) * 170 * sizeof(float));
    }
}

GRAPH_TEST(terms_of_zero_in_a_chain_still_meet_an_infinity) {
    enum { ROWS = 12, KEYS = 1000, WIDTH = 20 };
    Node *a = INPUT(ROWS, KEYS), *b = INPUT(KEYS, WIDTH);
    for (int i = 0; i < ROWS * KEYS; i++)
        if (i % KEYS < 384 || i % KEYS >= 500 + i / KEYS) ((float *)test->data[0])[i] = 0;
    ((float *)test->data[1])[900 * WIDTH + 17] = INFINITY;
    ((float *)test->data[1])[700 * WIDTH + 2] = NAN;
    Node *y = graph_matmul(graph, graph_unary(graph, PRIM_ABS, a), b);
    case_output(test, op_with_scalar(graph, PRIM_ADD, y, 0));
    assert_true(first_product(case_check(test, engines[0], target_vm(), 1))->product->a_is_tile);
    assert_true(isnan(((const float *)values_of(test, y))[17]));
}

GRAPH_TEST(only_the_weights_of_attention_drop_what_is_nearly_subnormal) {
    const double scores[] = {0, -79, -100, 0, -INFINITY, 0, NAN, -100, 0, 0};
    const float picks[] = {0, 0, 0, 1, 1, 0, 0, 0, 0, 0};
    Node *x = values_input(test, FUSEL_FLOAT32, SHAPE(2, 5), scores, COUNT_OF(scores));
    Node *weights = op_softmax(graph, x, AXIS(1));
    Node *y = graph_matmul(graph, weights, graph_constant(graph, FUSEL_FLOAT32, &SHAPE(5, 2), picks));
    const float *alone = values_of(test, weights), *mixed = values_of(test, y);
    assert_int_equal(fpclassify(alone[2]), FP_SUBNORMAL);
    assert_true(mixed[0] == 0 && alone[1] > 0 && mixed[1] == alone[1] && isnan(mixed[2]));
}

GRAPH_TEST(threads_share_the_packing_of_weights) {
    Node *a = INPUT(3, 1, 300), *b = case_weight(test, FUSEL_FLOAT32, SHAPE(3, 300, 250));
    case_output(test, graph_matmul(graph, graph_matmul(graph, a, b),
                                   case_weight(test, FUSEL_FLOAT32, SHAPE(1, 250, 90))));
    const Schedule *schedule = schedule_graph(graph, target_vm());
    WeightCache *weights = weight_cache_new(&test->error);
    weight_cache_use_threads(weights, &(Threads){.count = 3});
    assert_true(weight_cache_pack(&test->cx, weights, schedule) &&
                first_product(schedule)->product->b_is_packed);
    void *results[MAX_CASE_SLOTS];
    assert_true(case_run(test, schedule, engines[0], 1, results));
    assert_null(case_difference(test, results));
    weight_cache_free(weights);
}

/* The packed copy that a product with the first `columns` of the weight reads, or NULL. */
static const void *packed_columns(GraphCase *test, WeightCache *weights, const Tensor *weight,
                                  int64_t columns) {
    Graph *graph = graph_new(&test->cx, 0);
    Node *b = op_slice(graph, graph_weight(graph, weight), 1, 0, columns);
    graph_output(graph, graph_matmul(graph, graph_input(graph, 0, FUSEL_FLOAT32, &SHAPE(8, 128)), b), 1);
    const Schedule *schedule = schedule_graph(graph, target_vm());
    assert_true(weight_cache_pack(&test->cx, weights, schedule));
    const Step *step = first_product(schedule);
    return step->product->b_is_packed ? step->operands[1]->address.buffer->data : NULL;
}

GRAPH_TEST(a_weight_is_packed_once_and_its_slices_do_not_pile_up) {
    Tensor weight = {FUSEL_FLOAT32, SHAPE(128, 128),
                     values_of(test, op_reverse(graph, COUNTING(128, 128), AXIS(0)))};
    WeightCache *weights = weight_cache_new(&test->error);
    const void *whole = packed_columns(test, weights, &weight, 128);
    assert_non_null(whole);
    int slices = 0;
    for (int64_t columns = 127; columns > 110; columns--)
        slices += packed_columns(test, weights, &weight, columns) != NULL;
    assert_int_equal(slices, 2);
    assert_ptr_equal(packed_columns(test, weights, &weight, 128), whole);
    weight_cache_free(weights);
}

GRAPH_TEST(a_packed_weight_gives_its_memory_back_until_it_is_needed_as_it_was) {
    enum { COUNT = 128 * 100, MIDDLE = COUNT / 2 };
    const float *original = values_of(test, op_reverse(graph, COUNTING(128, 100), AXIS(0)));
    const float *data = context_copy(&test->cx, original, COUNT, sizeof(float));
    Tensor weight = {FUSEL_FLOAT32, SHAPE(128, 100), data};
    WeightCache *weights = weight_cache_new(&test->error);
    assert_true(
        weight_cache_adopt(weights, &(Bytes){(const void *)data, COUNT * sizeof(float)}, 1, &test->error));
    assert_non_null(packed_columns(test, weights, &weight, 100));
    assert_true(original[MIDDLE] != 0 && data[MIDDLE] == 0);
    graph->keeper = weight_cache_keeper(weights);
    assert_memory_equal(values_of(test, graph_weight(graph, &weight)), original, COUNT * sizeof(float));
    weight_cache_free(weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(depthwise_and_grouped_convolutions_agree),
        cmocka_unit_test(matmuls_agree),
        cmocka_unit_test(convolutions_agree),
        cmocka_unit_test(winograds_method_keeps_to_its_bound),
        cmocka_unit_test(winograds_method_is_accurate_in_a_patch_that_is_weaker_than_its_neighbours),
        cmocka_unit_test(winograds_method_puts_infinities_and_nans_where_the_direct_sum_does),
        cmocka_unit_test(winograds_method_keeps_an_outlier_from_its_neighbours_and_zeros_exact),
        cmocka_unit_test(a_product_has_the_same_bits_for_any_threads_and_tiles_packed_or_not),
        cmocka_unit_test(terms_of_zero_in_a_chain_still_meet_an_infinity),
        cmocka_unit_test(only_the_weights_of_attention_drop_what_is_nearly_subnormal),
        cmocka_unit_test(threads_share_the_packing_of_weights),
        cmocka_unit_test(a_weight_is_packed_once_and_its_slices_do_not_pile_up),
        cmocka_unit_test(a_packed_weight_gives_its_memory_back_until_it_is_needed_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
