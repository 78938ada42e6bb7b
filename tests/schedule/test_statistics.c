/* Statistics that are merged from blocks take one pass, and are as exact as those of two. */
#include <math.h>

#include "base/numbers.h"
#include "graph/evaluate.h"
#include "ops/composites.h"
#include "support/graph_case.h"

/* With no cache, so that small tensors are not worth two passes. */
static const Schedule *schedule_in_blocks(GraphCase *test, const Engine *engine) {
    Target *target = context_copy(&test->cx, engine->target(), 1, sizeof *target);
    target->cache_bytes = 0;
    target->target_for = NULL; /* or short rows would go to the vm's target, with its cache */
    const Schedule *schedule = schedule_graph(test->graph, target);
    assert_no_error(&test->error);
    return schedule;
}

/* How many times the launches read all of slot 0. */
static double passes_over_input(const GraphCase *test, const Schedule *schedule) {
    int64_t elements = 0;
    for (int i = 0; i < schedule->launches.count; i++)
        for (BufferAccess access = {0}; launch_next_access(&schedule->launches.items[i], &access);)
            if ((*access.buffer)->kind == BUFFER_SLOT && (*access.buffer)->slot == 0)
                elements += step_count(access.step, schedule->launches.items[i].program->nest.axis_count);
    return (double)elements / (double)test->inputs[0]->count;
}

/* Holds the one output to the evaluator's result for the same graph in float64. */
static void check_against_float64(GraphCase *test, const Engine *engine,
                                  Node *(*build)(Graph *, Node *, AxisSet), AxisSet axes, double passes) {
    Node *x = test->inputs[0], *exact = build(test->graph, graph_cast(test->graph, x, FUSEL_FLOAT64), axes);
    int slot = case_output(test, build(test->graph, x, axes));
    const Schedule *schedule = schedule_in_blocks(test, engine);
    assert_float_equal(passes_over_input(test, schedule), passes, 0);
    void *results[MAX_CASE_SLOTS], *again[MAX_CASE_SLOTS];
    const void *wanted;
    assert_true(case_run(test, schedule, engine, 1, results) && case_run(test, schedule, engine, 3, again));
    assert_memory_equal(results[slot], again[slot], (size_t)exact->count * sizeof(float));
    assert_true(graph_evaluate(&test->cx, &exact, 1, &(Feeds){test->data, test->positions}, &wanted));
    for (int64_t i = 0; i < exact->count; i++) {
        double got = ((const float *)results[slot])[i], expected = ((const double *)wanted)[i];
        if (!(fabs(got - expected) <= 3e-6 * expected) && !(isnan(got) && isnan(expected)))
            fail_msg("on %s, element %d is %.9g, not %.9g", engine->name, (int)i, got, expected);
    }
    case_end(test);
}

static Node *variance(Graph *graph, Node *x, AxisSet axes) {
    return op_variance(graph, x, axes, true, 0);
}

static const struct {
    Shape shape;
    AxisSet axes;
} reductions[] = {
    {{2, {3001, 30}}, AXIS(0)},
    {{2, {2, 9 * 8192}}, AXIS(1)},
    {{2, {2, 8 * 8192 + 1}}, AXIS(1)},
    {{2, {321, 300}}, AXIS(0)},
    {{3, {1400, 2, 50}}, AXIS(0) | AXIS(2)},
    {{3, {14, 2, 5000}}, AXIS(0) | AXIS(2)},
    {{3, {4, 2, 17000}}, AXIS(0) | AXIS(2)},
};

/* The vm takes every shape, and the other engine, which builds code for each, the first. */
#define FOR_EACH_REDUCTION(engine, i)                                                                 \
    for (const Engine *const *engine = engines; *engine && (*engine)->target()->loop_rules; engine++) \
        for (int i = 0; i < (engine == engines ? COUNT_OF(reductions) : 1); i++)

/* Far from zero, and drifting, so that the means of the blocks differ by as much as their terms. */
TEST(a_mean_and_a_variance_share_one_pass) {
    FOR_EACH_REDUCTION (engine, i) {
        GraphCase test;
        case_start(&test, i + 1, 0);
        Node *x = case_input(&test, FUSEL_FLOAT32, reductions[i].shape);
        for (int64_t k = 0; k < x->count; k++)
            ((float *)test.data[0])[k] =
                1000 + (float)random_between(&test.random, 0, 999) / 999 + 3 * (float)k / (float)x->count;
        if (i == 3) ((float *)test.data[0])[7] = INFINITY;
        check_against_float64(&test, *engine, variance, reductions[i].axes, 1);
    }
}

/* Whole blocks are masked out, and in one case all of a row. */
TEST(a_maximum_and_a_sum_of_exponentials_share_one_pass) {
    FOR_EACH_REDUCTION (engine, i) {
        GraphCase test;
        case_start(&test, i + 1, 0);
        Node *x = case_input(&test, FUSEL_FLOAT32, reductions[i].shape);
        for (int64_t k = 0; k < x->count; k++)
            ((float *)test.data[0])[k] = k < x->count * (i == 2 ? 0.5 : 0.4)
                                             ? -INFINITY
                                             : 500 + (float)random_between(&test.random, 0, 9 * 64) / 64;
        check_against_float64(&test, *engine, op_softmax, reductions[i].axes, 2);
    }
}

static int reductions_beside_products(const Schedule *schedule) {
    int count = 0;
    for (int i = 0; i < schedule->launches.count; i++) {
        const Program *program = schedule->launches.items[i].program;
        for (int k = 0; program && nest_has_product(&program->nest) && k < program->nest.steps.count; k++)
            count += program->nest.steps.items[k]->kind == STEP_REDUCE;
    }
    return count;
}

/* As in dynamic quantisation. Half of what is rounded is a tie, and the greatest codes saturate. */
TEST(the_range_of_an_epilogue_is_found_in_the_tiles_of_its_product) {
    for (const Engine *const *engine = engines; *engine; engine++) {
        if (!(*engine)->target()->loop_rules) continue;
        GraphCase test;
        case_start(&test, 1, 0);
        Graph *graph = test.graph;
        Node *x = case_input(&test, FUSEL_FLOAT32, (Shape){2, {270, 4}});
        Node *y = graph_matmul(graph, x, case_weight(&test, FUSEL_FLOAT32, (Shape){2, {4, 1000}}));
        y = op_with_scalar(graph, PRIM_MUL, y, 1.5);
        Node *low = graph_reduce(graph, PRIM_MIN, y, ALL_AXES(2), false);
        Node *high = graph_reduce(graph, PRIM_MAX, y, ALL_AXES(2), false);
        Node *steps =
            graph_unary(graph, PRIM_ROUND,
                        op_add(graph, y, op_sub(graph, op_with_scalar(graph, PRIM_ADD, low, 250), high)));
        case_output(&test, graph_cast(graph, steps, FUSEL_UINT8));
        case_output(&test, graph_cast(graph, steps, FUSEL_INT8));
        assert_int_equal(reductions_beside_products(case_check(&test, *engine, (*engine)->target(), 3)), 2);
        case_end(&test);
    }
}

/* Its sum is taken in a later phase, which has no need of the product itself. */
TEST(a_quantised_epilogue_is_handed_over_as_bytes) {
    GraphCase test;
    case_start(&test, 1, 0);
    Graph *graph = test.graph;
    Node *x = case_input(&test, FUSEL_FLOAT32, (Shape){2, {4200, 2}});
    Node *y = graph_matmul(graph, x, case_weight(&test, FUSEL_FLOAT32, (Shape){2, {2, 64}}));
    y = graph_cast(graph, graph_cast(graph, op_with_scalar(graph, PRIM_MUL, y, 0.25), FUSEL_INT8),
                   FUSEL_FLOAT32);
    case_output(&test, op_sub(graph, y, graph_reduce(graph, PRIM_ADD, y, ALL_AXES(2), true)));
    const Schedule *schedule = case_check(&test, engines[0], engines[0]->target(), 2);
    const Nest *first = &schedule->launches.items[0].program->nest;
    assert_true(nest_has_product(first));
    assert_int_equal(first->steps.items[first->steps.count - 1]->dtype, FUSEL_INT8);
    case_end(&test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mean_and_a_variance_share_one_pass),
        cmocka_unit_test(a_maximum_and_a_sum_of_exponentials_share_one_pass),
        cmocka_unit_test(the_range_of_an_epilogue_is_found_in_the_tiles_of_its_product),
        cmocka_unit_test(a_quantised_epilogue_is_handed_over_as_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
