/* Tiles, and how work divides over cores. */
#include "base/numbers.h"
#include "engines/sim/sim.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

static Tiling first_tiling(GraphCase *test, const Target *target) {
    const Schedule *schedule = schedule_graph(test->graph, target);
    assert_no_error(&test->error);
    Tiling tiling = schedule->launches.items[0].program->tiling;
    case_end(test);
    return tiling;
}

static Tiling centring_tiling(Shape shape, AxisSet axes, const Target *target) {
    GraphCase test;
    case_start(&test, 1, 0);
    Node *x = graph_input(test.graph, test.slot_count++, FUSEL_FLOAT32, &shape);
    case_output(&test, op_sub(test.graph, x, graph_reduce(test.graph, PRIM_ADD, x, axes, true)));
    return first_tiling(&test, target);
}

TEST(work_that_fits_one_tile_stays_on_one_core) {
    const Target *targets[] = {target_cpu(), sim_ascend950_engine.target(), sim_ascend_a2_engine.target()};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        Tiling tiling = centring_tiling(SHAPE(20, 33), AXIS(1), targets[i]);
        assert_int_equal(tiling.task_count, 1);
        assert_int_equal(tiling.cores, 1);
    }
}

TEST(large_work_divides_evenly_over_many_threads_however_few_the_rows) {
    const struct {
        Shape shape;
        AxisSet axes;
    } cases[] = {{SHAPE(16384, 1024), AXIS(1)}, {SHAPE(2400000, 7), AXIS(1)}, {SHAPE(2, 8000000), AXIS(1)},
                 {SHAPE(1, 16000001), AXIS(1)}, {SHAPE(65536, 256), AXIS(0)}, {SHAPE(4000000, 3), AXIS(0)},
                 {SHAPE(5, 3000000), AXIS(0)},  {SHAPE(4100, 4100), 3},       {SHAPE(63, 250000), AXIS(1)}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        for (int threads = 16; threads <= 64; threads *= 4) {
            Tiling tiling = centring_tiling(cases[i].shape, cases[i].axes, target_cpu());
            assert_true(tiling.cores >= threads);
            /* The busiest thread has at most a quarter more than its share. */
            assert_true(4 * ceil_div(tiling.task_count, threads) * threads <= 5 * tiling.task_count);
        }
}

static Tiling summing_tiling(Shape shape, AxisSet axes, const Target *target) {
    GraphCase test;
    case_start(&test, 1, 0);
    Node *x = graph_input(test.graph, test.slot_count++, FUSEL_FLOAT32, &shape);
    case_output(&test, graph_reduce(test.graph, PRIM_ADD, x, axes, true));
    return first_tiling(&test, target);
}

TEST(a_reduced_middle_axis_does_not_cut_rows_into_short_runs) {
    const Target *targets[] = {target_cpu(), target_vm()};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        assert_int_equal(summing_tiling(SHAPE(100, 30, 312), AXIS(1), targets[i]).tile[2], 312);
        assert_int_equal(centring_tiling(SHAPE(100, 96, 196), AXIS(1), targets[i]).tile[2], 196);
    }
    /* Four parts of about one length, and not three and a sliver. */
    assert_int_equal(summing_tiling(SHAPE(100, 12, 1000), AXIS(1), target_vm()).tile[2], 256);
}

static Tiling simt_for(int64_t rows, int64_t row_length) {
    GraphCase test;
    case_start(&test, 1, 0);
    Node *variable = graph_input(test.graph, 0, FUSEL_FLOAT32, &SHAPE(rows + 1, row_length));
    Slice slice = slice_whole(&variable->shape);
    slice.axes[0].count = rows;
    Node *value = graph_input(test.graph, 1, FUSEL_FLOAT32, &SHAPE(rows, row_length));
    graph_output(test.graph, graph_update_slice(test.graph, variable, &slice, value), 0);
    return first_tiling(&test, sim_ascend950_engine.target());
}

TEST(simt_takes_the_split_that_leaves_the_busiest_core_less) {
    static const struct {
        int64_t rows, row_length;
        int cores, threads;
        bool by_rows;
    } cases[] = {
        {4, 8, 1, 32, true},            /* too little for either */
        {63, 4, 1, 252, true},          /* not yet 32 rows for a second core */
        {640, 4, 20, 128, true},        /* by elements: 2 cores */
        {2, 5000, 9, 1112, false},      /* by rows: 1 core */
        {100000, 128, 64, 2048, false}, /* both fill the chip, and rows do not divide evenly */
        {6400, 128, 64, 2048, true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Tiling tiling = simt_for(cases[i].rows, cases[i].row_length);
        assert_int_equal(tiling.cores, cases[i].cores);
        assert_int_equal(tiling.simt.threads, cases[i].threads);
        assert_int_equal(tiling.simt.by_rows, cases[i].by_rows);
        assert_int_equal(tiling.simt.cache_bytes, 32 << 10);
    }
}

static int prefetched_loads(GraphCase *test, Node *a, Node *b) {
    test->graph->outputs.count = 0;
    graph_output(test->graph, op_add(test->graph, a, b), 1);
    const Program *program = schedule_graph(test->graph, target_vm())->launches.items[0].program;
    int count = 0;
    for (int i = 0; i < program->nest.steps.count; i++)
        count += program->nest.steps.items[i]->kind == STEP_LOAD && program->values[i].prefetched;
    return count;
}

GRAPH_TEST(loads_of_the_same_lines_are_prefetched_once) {
    Node *x = graph_input(graph, 0, FUSEL_FLOAT32, &SHAPE(20000, 1000));
    Node *left = op_slice(graph, x, 1, 0, 500), *upper = op_slice(graph, left, 0, 0, 19998);
    Node *lower = op_slice(graph, op_slice(graph, x, 1, 1, 500), 0, 2, 19998);
    assert_int_equal(prefetched_loads(test, upper, lower), 1);
    assert_int_equal(prefetched_loads(test, left, op_slice(graph, x, 1, 500, 500)), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loads_of_the_same_lines_are_prefetched_once),
        cmocka_unit_test(work_that_fits_one_tile_stays_on_one_core),
        cmocka_unit_test(large_work_divides_evenly_over_many_threads_however_few_the_rows),
        cmocka_unit_test(a_reduced_middle_axis_does_not_cut_rows_into_short_runs),
        cmocka_unit_test(simt_takes_the_split_that_leaves_the_busiest_core_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
