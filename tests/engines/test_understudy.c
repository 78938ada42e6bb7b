/* The vm must give the bits of the generated code that it stands in for. Only a NaN's may differ.
 * For a longer hunt: test_understudy FIRST_SEED COUNT. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "engines/host_run.h"
#include "engines/native/native.h"
#include "engines/native/understudy.h"
#include "explain/explain.h"
#include "ops/composites.h"
#include "support/graph_case.h"
#include "targets/targets.h"

static uint64_t first_seed = 1, seed_count = 3;

static const Engine understudy_engine = {
    .name = "understudy", .prepare = understudy_prepare, .run = host_run};

/* So that every order of a sum rounds differently, and a product neither overflows nor vanishes. */
static Node *fractions(GraphCase *test, DType dtype, Shape shape, Prim combine) {
    Node *input = case_input(test, dtype, shape);
    bool zeros = (combine == PRIM_MIN || combine == PRIM_MAX) && random_one_in(&test->random, 2);
    for (int64_t i = 0; i < input->count; i++) {
        double value =
            (double)random_between(&test->random, -(INT64_C(1) << 50), INT64_C(1) << 50) / 0x1.3p50;
        value = zeros ? value * 0 : combine == PRIM_MUL ? 1 + value / 300 : value;
        scalar_store(dtype, test->data[input->slot], i, scalar_from_double(dtype, value));
    }
    return input;
}

static Shape random_shape(Random *random) {
    static const int64_t longest[] = {4, 4, 20, 40, 150, 700, 9000, 80000};
    Shape shape = {.rank = (int)random_between(random, 1, 4)};
    int64_t room = 200000;
    for (int i = 0, axis = (int)random_between(random, 0, 3); i < shape.rank; i++, axis++) {
        int64_t most = RANDOM_CHOICE(random, longest), wanted = random_between(random, 2, most);
        room /= shape.dims[axis % shape.rank] = MIN(wanted, room);
    }
    return shape;
}

static void add_reduction(GraphCase *test) {
    static const Prim combines[] = {PRIM_ADD, PRIM_ADD, PRIM_ADD, PRIM_ADD, PRIM_MUL, PRIM_MIN, PRIM_MAX};
    Random *random = &test->random;
    Graph *graph = test->graph;
    Prim combine = RANDOM_CHOICE(random, combines);
    DType dtype = random_one_in(random, 4) ? FUSEL_FLOAT64 : FUSEL_FLOAT32;
    Shape shape = random_shape(random), smaller = shape;
    Node *x = fractions(test, dtype, shape, combine);
    smaller.dims[random_between(random, 0, shape.rank - 1)] = 1;
    if (random_one_in(random, 3))
        x = graph_binary(graph, PRIM_MUL, x, fractions(test, dtype, smaller, combine));
    if (combine == PRIM_ADD && random_one_in(random, 3)) x = graph_unary(graph, PRIM_EXP, x);
    if (random_one_in(random, 8)) x = graph_cast(graph, x, FUSEL_FLOAT64);
    if (shape.rank == 2 && random_one_in(random, 4))
        x = graph_binary(
            graph, PRIM_MUL, x,
            graph_transpose(graph,
                            fractions(test, x->dtype, (Shape){2, {shape.dims[1], shape.dims[0]}}, combine),
                            (int[]){1, 0}));
    AxisSet axes = (AxisSet)random_between(random, 1, ALL_AXES(shape.rank));
    Node *total = graph_reduce(graph, combine, x, axes, true);
    if (random_one_in(random, 2)) total = graph_binary(graph, PRIM_SUB, x, total);
    if (random_one_in(random, 4))
        total = graph_reduce(graph, PRIM_ADD, total, (AxisSet)random_between(random, 1, ALL_AXES(shape.rank)),
                             true);
    case_output(test, total);
}

static void assert_same_bits(GraphCase *test, const Target *target, uint64_t seed) {
    const Schedule *schedule = schedule_graph(test->graph, target);
    void *built[MAX_CASE_SLOTS], *interpreted[MAX_CASE_SLOTS];
    if (!schedule || !case_run(test, schedule, &native_engine, 1, built) ||
        !case_run(test, schedule, &understudy_engine, 1, interpreted))
        fail_msg("seed %" PRIu64 ": %s", seed, test->error.message);
    for (int k = 0; k < test->graph->outputs.count; k++) {
        const GraphOutput *output = &test->graph->outputs.items[k];
        DType dtype = output->node->dtype;
        for (int64_t i = 0; i < output->node->count; i++) {
            Scalar a = scalar_load(dtype, built[output->slot], i),
                   b = scalar_load(dtype, interpreted[output->slot], i);
            double first = scalar_to_double(dtype, a), second = scalar_to_double(dtype, b);
            if (a.bits == b.bits || (isnan(first) && isnan(second))) continue;
            fail_msg("seed %" PRIu64 ", output %d, %s%s: element %" PRId64 " is %a, not %a\n%s", seed, k,
                     dtype_name(dtype), shape_text(&output->node->shape).text, i, second, first,
                     explain_schedule(&test->cx, test->graph, schedule, "text"));
        }
    }
}

TEST(reductions_take_their_terms_in_the_same_order) {
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        GraphCase test;
        case_start(&test, seed, seed % 3 ? 0 : 1 << PASS_MERGE_AXES);
        for (int i = 0; i < 10; i++) add_reduction(&test);
        assert_same_bits(&test, target_cpu(), seed);
        case_end(&test);
    }
}

TEST(so_do_all_other_steps) {
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        GraphCase test;
        case_start(&test, seed, 0);
        case_fill_randomly(&test, 9000);
        for (int slot = 0; slot < test.slot_count; slot++) {
            const Node *input = test.inputs[slot];
            for (int64_t i = 0; input && dtype_is(input->dtype, KIND_FLOAT) && i < input->count; i++)
                scalar_store(input->dtype, test.data[slot], i,
                             scalar_from_double(input->dtype,
                                                (double)random_between(&test.random, -9999, 9999) / 1237));
        }
        assert_same_bits(&test, target_cpu(), seed);
        case_end(&test);
    }
}

TEST(so_does_attention_that_skips_masked_keys) {
    enum { QUERIES = 300, KEYS = 333 };
    GraphCase test;
    case_start(&test, 1, 0);
    Graph *graph = test.graph;
    Node *q = fractions(&test, FUSEL_FLOAT32, (Shape){3, {2, QUERIES, 8}}, PRIM_ADD);
    Node *k = fractions(&test, FUSEL_FLOAT32, (Shape){3, {2, 8, KEYS}}, PRIM_ADD);
    Node *mask = case_input(&test, FUSEL_FLOAT32, (Shape){2, {QUERIES, KEYS}});
    for (int i = 0; i < QUERIES * KEYS; i++)
        ((float *)test.data[mask->slot])[i] = i % KEYS > i / KEYS ? -INFINITY : 0;
    Node *weights = op_softmax(graph, op_add(graph, graph_matmul(graph, q, k), mask), AXIS(2));
    Node *y = graph_matmul(graph, weights, op_swap_axes(graph, k, 1, 2));
    assert_non_null(matmul_reach(y));
    case_output(&test, y);
    assert_same_bits(&test, target_cpu(), 1);
    case_end(&test);
}

int main(int argc, char **argv) {
    if (argc == 3) first_seed = strtoull(argv[1], NULL, 10), seed_count = strtoull(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(reductions_take_their_terms_in_the_same_order),
                                       cmocka_unit_test(so_do_all_other_steps),
                                       cmocka_unit_test(so_does_attention_that_skips_masked_keys)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
