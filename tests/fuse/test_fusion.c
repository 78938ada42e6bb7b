/* What fuses, and what updates in place cost. */
#include "explain/report.h"
#include "ops/composites.h"
#include "schedule/verify.h"
#include "support/values.h"
#include "targets/targets.h"

static Node *sum(Graph *graph, Node *x, int axis) {
    return graph_reduce(graph, PRIM_ADD, x, AXIS(axis), true);
}

static const Schedule *checked(GraphCase *test) {
    return case_check(test, engines[0], target_vm(), 2);
}

static const Schedule *scheduled(GraphCase *test) {
    const Schedule *schedule = schedule_graph(test->graph, target_vm());
    assert_no_error(&test->error);
    return schedule;
}

static int64_t bytes_moved(GraphCase *test, const Schedule *schedule) {
    Report report;
    assert_true(report_gather(&test->cx, test->graph, schedule, &report));
    return report.bytes_fused;
}

static Node *normalised(Graph *graph, Node *x) {
    return op_div(graph, x, op_with_scalar(graph, PRIM_ADD, sum(graph, x, 1), 1e-20));
}

static void build_normalisation(GraphCase *test, Node *x) {
    case_output(test, normalised(test->graph, x));
}

static void build_gradient(GraphCase *test, Node *x) {
    Graph *graph = test->graph;
    Node *dy = case_input(test, x->dtype, x->shape),
         *total = op_with_scalar(graph, PRIM_ADD, sum(graph, x, 1), 1e-20);
    Node *slope = op_div(graph, op_div(graph, graph_unary(graph, PRIM_NEG, x), total), total);
    case_output(test, op_div(graph, x, total));
    case_output(test, op_add(graph, op_div(graph, dy, total), sum(graph, op_mul(graph, dy, slope), 1)));
}

static void build_softmax(GraphCase *test, Node *x) {
    Graph *graph = test->graph;
    Node *e = graph_unary(graph, PRIM_EXP, op_sub(graph, x, graph_reduce(graph, PRIM_MAX, x, AXIS(1), true)));
    case_output(test, op_div(graph, e, sum(graph, e, 1)));
}

static void build_layer_norm(GraphCase *test, Node *x) {
    Graph *graph = test->graph;
    Node *mean = op_mean(graph, x, AXIS(1), true), *centred = op_sub(graph, x, mean);
    Node *spread =
        graph_unary(graph, PRIM_SQRT, op_mean(graph, op_mul(graph, centred, centred), AXIS(1), true));
    case_output(test, op_mul(graph, op_div(graph, centred, spread), INPUT(x->shape.dims[1])));
    case_output(test, mean);
    case_output(test, spread);
}

TEST(normalisations_are_one_kernel_for_rows_of_any_length) {
    void (*const builders[])(GraphCase *, Node *) = {build_normalisation, build_gradient, build_softmax,
                                                     build_layer_norm};
    const Shape shapes[] = {SHAPE(1, 9), SHAPE(5, 2), SHAPE(3000, 7), SHAPE(64, 1024), SHAPE(2, 70001)};
    for (size_t b = 0; b < sizeof builders / sizeof *builders; b++)
        for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++) {
            GraphCase test;
            case_start(&test, 1, 0);
            builders[b](&test, case_input(&test, FUSEL_FLOAT32, shapes[s]));
            const Schedule *schedule = scheduled(&test);
            assert_int_equal(schedule->kernel_count, 1);
            assert_int_equal(schedule->launches.count > 1, shapes[s].dims[1] > target_vm()->row_elements);
            case_end(&test);
        }
}

TEST(a_weighted_sum_and_the_sum_of_its_weights_are_one_kernel) {
    for (int weights_first = 0; weights_first < 2; weights_first++) {
        GraphCase test;
        case_start(&test, 1, 0);
        Graph *graph = test.graph;
        Node *keys = case_input(&test, FUSEL_FLOAT32, SHAPE(40, 30, 17));
        Node *weights = op_with_scalar(graph, PRIM_MAX, sum(graph, keys, 2), 1);
        Node *total = weights_first ? sum(graph, weights, 1) : NULL;
        Node *weighted = sum(graph, op_mul(graph, keys, weights), 1);
        case_output(&test, op_div(graph, weighted, total ? total : sum(graph, weights, 1)));
        assert_int_equal(checked(&test)->launches.count, 1);
        case_end(&test);
    }
}

GRAPH_TEST(a_result_that_a_later_phase_reads_is_stored_once) {
    Node *x = INPUT(300, 100), *weights = graph_unary(graph, PRIM_ABS, INPUT(100));
    case_output(test, weights);
    case_output(test, op_mul(graph, x, weights));
    const Schedule *schedule = checked(test);
    assert_int_equal(schedule->kernel_count, 1);
    assert_int_equal(schedule->launches.count, 2);
    assert_int_equal(schedule->workspace_bytes, 0);
}

GRAPH_TEST(row_and_column_sums_share_one_pass) {
    Node *x = INPUT(512, 256);
    case_output(test, normalised(graph, x));
    case_output(test, sum(graph, x, 0));
    case_output(test, sum(graph, op_mul(graph, x, x), 0));
    const Schedule *schedule = checked(test);
    assert_int_equal(schedule->kernel_count, 1);
    assert_in_range(bytes_moved(test, schedule), 2 * 512 * 256 * 4, 2.2 * 512 * 256 * 4);
}

GRAPH_TEST(views_concats_and_gathers_are_addressing) {
    Node *table = INPUT(9, 16), *x = INPUT(16, 300);
    Node *rows = op_gather(graph, table, case_input(test, FUSEL_INT32, SHAPE(300, 5)), 0, 0, true);
    Node *bag = graph_reduce(graph, PRIM_ADD, rows, AXIS(1), false), *turned = op_swap_axes(graph, x, 0, 1);
    Node *halves[] = {graph_unary(graph, PRIM_NEG, op_slice(graph, turned, 1, 8, 8)),
                      op_slice(graph, turned, 1, 0, 8)};
    case_output(test, op_add(graph, bag, graph_concat(graph, halves, 2, 1)));
    const Schedule *schedule = checked(test);
    assert_int_equal(schedule->kernel_count, 1);
    assert_int_equal(schedule->workspace_bytes, 0);
}

GRAPH_TEST(a_reshape_splits_the_axes_of_its_reader) {
    Node *centred = op_sub(graph, INPUT(6, 4, 10), INPUT(4, 1));
    case_output(test, op_add(graph, graph_reshape(graph, centred, &SHAPE(240)), INPUT(240)));
    assert_int_equal(checked(test)->kernel_count, 1);
}

GRAPH_TEST(costly_work_is_not_repeated_and_no_cycle_is_made) {
    Node *root =
        graph_unary(graph, PRIM_SQRT, op_mul(graph, INPUT(8, 8), graph_float(graph, FUSEL_FLOAT32, 0)));
    case_output(
        test,
        op_add(graph, graph_matmul(graph, op_with_scalar(graph, PRIM_ADD, root, 1), INPUT(8, 8)), root));
    const Schedule *schedule = checked(test);
    int roots = 0;
    for (int k = 0; k < schedule->kernel_count; k++)
        for (int i = 0; i < schedule->list.kernels.items[k]->nest.steps.count; i++)
            roots += schedule->list.kernels.items[k]->nest.steps.items[i]->prim == PRIM_SQRT;
    assert_int_equal(schedule->kernel_count, 2);
    assert_int_equal(roots, 1);
}

TEST(without_fusion_each_operator_is_a_kernel) {
    GraphCase test;
    case_start(&test, 1, 1 << PASS_FUSE);
    build_normalisation(&test, case_input(&test, FUSEL_FLOAT32, SHAPE(6, 9)));
    assert_int_equal(checked(&test)->kernel_count, 3);
    case_end(&test);
}

GRAPH_TEST(intermediates_share_the_workspace_by_lifetime) {
    Node *x = INPUT(16, 16), *weights = INPUT(16, 16);
    for (int layer = 0; layer < 20; layer++)
        x = graph_unary(graph, PRIM_TANH, graph_matmul(graph, weights, x));
    case_output(test, x);
    assert_int_equal(scheduled(test)->workspace_bytes, 2 * 16 * 16 * 4);
}

static Slice rows_of(const Node *x, int64_t start, int64_t count) {
    Slice slice = slice_whole(&x->shape);
    slice.axes[0].start = start;
    slice.axes[0].count = count;
    return slice;
}

GRAPH_TEST(an_update_costs_its_slice_with_the_arithmetic_fused_in) {
    Node *variable = INPUT(1000, 8);
    Slice row = rows_of(variable, 17, 1);
    Node *value = op_add(graph, graph_slice(graph, variable, &row), INPUT(1, 8));
    graph_output(graph, graph_update_slice(graph, variable, &row, value), variable->slot);
    const Schedule *schedule = checked(test);
    assert_int_equal(schedule->kernel_count, 1);
    assert_int_equal(bytes_moved(test, schedule), 3 * 8 * 4);
}

GRAPH_TEST(an_overlapping_or_late_reader_gets_a_snapshot_of_what_it_reads) {
    Node *variable = INPUT(1000, 8);
    Slice from = rows_of(variable, 0, 4), to = rows_of(variable, 2, 4);
    Node *updated = graph_update_slice(graph, variable, &to, graph_slice(graph, variable, &from));
    graph_output(graph, updated, variable->slot);
    case_output(test, op_sub(graph, graph_slice(graph, updated, &from), graph_slice(graph, variable, &to)));
    assert_int_equal(checked(test)->workspace_bytes, 2 * 4 * 8 * 4);
}

GRAPH_TEST(an_optimiser_step_is_one_kernel_in_place) {
    Node *weights = INPUT(5000), *momentum = INPUT(5000);
    Node *next = op_add(graph, op_with_scalar(graph, PRIM_MUL, momentum, 0.5), INPUT(5000));
    graph_output(graph, next, momentum->slot);
    graph_output(graph, op_sub(graph, weights, next), weights->slot);
    const Schedule *schedule = checked(test);
    assert_int_equal(schedule->kernel_count, 1);
    assert_int_equal(schedule->workspace_bytes, 0);
}

static int launches_when_bundled(const Schedule *schedule) {
    int count = 0;
    for (int i = 0; i < schedule->launches.count; i = bundle_end(schedule, i)) count++;
    return count;
}

GRAPH_TEST(the_updates_of_many_variables_are_a_few_launches) {
    for (int i = 0; i < 20; i++) {
        Node *weights = INPUT(2 + i * i * 53), *steps = INPUT(1);
        Node *count = op_with_scalar(graph, PRIM_ADD, steps, 1);
        Node *rate = graph_unary(graph, PRIM_SQRT, op_mul(graph, count, count));
        graph_output(graph, count, steps->slot);
        graph_output(graph, op_sub(graph, weights, op_mul(graph, rate, INPUT(weights->count))),
                     weights->slot);
    }
    const Schedule *schedule = checked(test);
    assert_true(schedule->launches.count >= 40);
    assert_in_range(launches_when_bundled(schedule), 2, 3);
}

GRAPH_TEST(a_bundle_keeps_updates_that_need_each_other_in_order) {
    Node *carried = INPUT(1);
    for (int i = 0; i < 24; i++) {
        Node *variable = INPUT(9000 + i), *next = op_add(graph, variable, carried);
        graph_output(graph, next, variable->slot);
        if (i % 3 == 2) carried = graph_reduce(graph, PRIM_MAX, variable, AXIS(0), true);
    }
    Schedule *schedule = (Schedule *)checked(test);
    assert_true(launches_when_bundled(schedule) < schedule->launches.count);
    for (int i = 1; i < schedule->launches.count; i++) schedule->launches.items[i].joins_previous = true;
    Error error = {0};
    assert_false(verify_schedule(schedule, &error));
}

GRAPH_TEST(two_variables_can_swap) {
    Node *a = INPUT(3000), *b = INPUT(3000);
    graph_output(graph, a, b->slot);
    graph_output(graph, b, a->slot);
    assert_non_null(checked(test));
}

/* The division comes last in the graph, and shares arithmetic with the write. */
GRAPH_TEST(a_bad_divisor_is_found_before_a_variable_is_written) {
    Node *variable = VALUES(FUSEL_INT32, SHAPE(3), 1, 2, 3), *step = VALUES(FUSEL_INT32, SHAPE(3), 4, -2, 6);
    Node *next = op_add(graph, variable, step);
    graph_output(graph, op_mul(graph, next, step), variable->slot);
    case_name(test, "quotient");
    case_output(test, op_div(graph, step, next));
    void *results[MAX_CASE_SLOTS];
    assert_false(case_run(test, scheduled(test), engines[0], 1, results));
    assert_contains(test->error.message, "'quotient'");
    assert_memory_equal(results[variable->slot], ((int32_t[]){1, 2, 3}), 3 * sizeof(int32_t));
}

static Node *layer(GraphCase *test, Node *x, int64_t width) {
    Node *weight = case_weight(test, FUSEL_FLOAT32, SHAPE(x->shape.dims[x->shape.rank - 1], width));
    Node *sum = op_add(test->graph, graph_matmul(test->graph, x, weight),
                       case_weight(test, FUSEL_FLOAT32, SHAPE(width)));
    return op_with_scalar(test->graph, PRIM_MAX, sum, 1);
}

static void assert_one_launch(const Schedule *schedule, int products) {
    assert_int_equal(schedule->launches.count, 1);
    assert_int_equal(schedule->workspace_bytes, 0);
    assert_int_equal(count_steps(schedule, STEP_PRODUCT), products);
}

GRAPH_TEST(a_product_takes_a_residual_a_row_reduction_and_a_transposed_store) {
    Node *x = INPUT(200, 24), *y = op_add(graph, layer(test, x, 24), x);
    case_output(test, op_swap_axes(graph, op_sub(graph, y, sum(graph, y, 1)), 0, 1));
    assert_one_launch(checked(test), 1);
}

GRAPH_TEST(siblings_run_as_one) {
    Node *x = INPUT(30, 20);
    for (int i = 0; i < 3; i++) case_output(test, op_with_scalar(graph, PRIM_SUB, layer(test, x, 40), i));
    assert_one_launch(checked(test), 3);
}

GRAPH_TEST(siblings_of_grouped_heads_run_as_one) {
    Node *x = INPUT(30, 20);
    static const int64_t widths[] = {40, 120, 40};
    for (int i = 0; i < 3; i++)
        case_output(test, op_with_scalar(graph, PRIM_SUB, layer(test, x, widths[i]), i));
    assert_one_launch(checked(test), 3);
}

GRAPH_TEST(a_product_is_cut_for_the_threads_that_will_run_it) {
    case_output(test, op_with_scalar(graph, PRIM_MAX, layer(test, INPUT(32, 1536), 384), 0));
    for (graph->threads = 2; graph->threads <= 64; graph->threads *= 2) {
        int64_t tasks = scheduled(test)->launches.items[0].program->tiling.task_count;
        assert_true(4 * tasks >= 3 * ((tasks + graph->threads - 1) / graph->threads * graph->threads));
    }
}

GRAPH_TEST(the_halves_of_a_gated_product_chain_into_the_next) {
    Node *both = layer(test, INPUT(100, 6), 48);
    Node *gated =
        graph_binary(graph, PRIM_MIN, op_slice(graph, both, 1, 0, 24), op_slice(graph, both, 1, 24, 24));
    case_output(test, layer(test, gated, 10));
    assert_one_launch(checked(test), 3);
}

GRAPH_TEST(attention_with_repeated_heads_holds_no_scores_and_copies_no_keys) {
    Node *keys = graph_broadcast(graph, INPUT(2, 1, 70, 8), &SHAPE(2, 3, 70, 8));
    keys = graph_reshape(graph, keys, &SHAPE(6, 70, 8));
    Node *scores = graph_matmul(graph, INPUT(6, 50, 8), op_swap_axes(graph, keys, 1, 2));
    scores = op_sub(graph, scores, graph_reduce(graph, PRIM_MAX, scores, AXIS(2), true));
    case_output(test, op_with_scalar(graph, PRIM_ADD, graph_matmul(graph, scores, keys), 0));
    assert_one_launch(checked(test), 2);
}

/* Whatever the fuser put after it, it is computed once, in tiles that can be shared out. */
GRAPH_TEST(a_product_at_batch_one_has_tasks_for_many_cores) {
    Node *y = layer(test, INPUT(128, 768), 3072);
    case_output(test, op_sub(graph, y, sum(graph, y, 1)));
    const Schedule *schedule = scheduled(test);
    assert_int_equal(count_steps(schedule, STEP_PRODUCT), 1);
    assert_in_range(schedule->launches.items[0].program->tiling.task_count, 64, 1024);
}

GRAPH_TEST(winograds_coarse_tiles_do_not_hold_a_chain_to_a_few_cores) {
    Convolution plain = {1, {1, 1}, .dilations = {1, 1}}, padded = {1, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    Node *x = op_move_axis(graph, INPUT(1, 56, 56, 64), 3, 1);
    x = graph_convolve(graph, x, case_weight(test, FUSEL_FLOAT32, SHAPE(64, 64, 3, 3)), &padded);
    x = graph_convolve(graph, op_with_scalar(graph, PRIM_MAX, x, 0),
                       case_weight(test, FUSEL_FLOAT32, SHAPE(256, 64, 1, 1)), &plain);
    case_output(test, op_move_axis(graph, x, 1, 3));
    graph->threads = 64;
    const Schedule *schedule = scheduled(test);
    for (int i = 0; i < schedule->launches.count; i++)
        assert_true(schedule->launches.items[i].program->tiling.cores >= 48);
}

GRAPH_TEST(pools_and_concats_between_convolutions_stay_channels_last) {
    Convolution plain = {1, {1, 1}, .dilations = {1, 1}};
    Node *x = graph_convolve(graph, INPUT(1, 3, 20, 20), case_weight(test, FUSEL_FLOAT32, SHAPE(16, 3, 2, 2)),
                             &plain);
    x = op_with_scalar(graph, PRIM_ADD, x, 0);
    Window window = {2,
                     2,
                     .sizes = {3, 3},
                     .strides = {2, 2},
                     .dilations = {1, 1},
                     .pad_before = {1, 1},
                     .pad_after = {1, 1}};
    x = op_max_pool(graph, x, &window, NULL);
    x = graph_concat(graph, (Node *[]){x, op_with_scalar(graph, PRIM_ADD, x, 1)}, 2, 1);
    assert_true(x->prim == PRIM_VIEW && x->view->strides[1] == 1);
    case_output(test, x);
    checked(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normalisations_are_one_kernel_for_rows_of_any_length),
        cmocka_unit_test(a_weighted_sum_and_the_sum_of_its_weights_are_one_kernel),
        cmocka_unit_test(a_result_that_a_later_phase_reads_is_stored_once),
        cmocka_unit_test(row_and_column_sums_share_one_pass),
        cmocka_unit_test(a_product_takes_a_residual_a_row_reduction_and_a_transposed_store),
        cmocka_unit_test(siblings_run_as_one),
        cmocka_unit_test(siblings_of_grouped_heads_run_as_one),
        cmocka_unit_test(a_product_is_cut_for_the_threads_that_will_run_it),
        cmocka_unit_test(the_halves_of_a_gated_product_chain_into_the_next),
        cmocka_unit_test(attention_with_repeated_heads_holds_no_scores_and_copies_no_keys),
        cmocka_unit_test(a_product_at_batch_one_has_tasks_for_many_cores),
        cmocka_unit_test(winograds_coarse_tiles_do_not_hold_a_chain_to_a_few_cores),
        cmocka_unit_test(pools_and_concats_between_convolutions_stay_channels_last),
        cmocka_unit_test(views_concats_and_gathers_are_addressing),
        cmocka_unit_test(a_reshape_splits_the_axes_of_its_reader),
        cmocka_unit_test(costly_work_is_not_repeated_and_no_cycle_is_made),
        cmocka_unit_test(without_fusion_each_operator_is_a_kernel),
        cmocka_unit_test(intermediates_share_the_workspace_by_lifetime),
        cmocka_unit_test(an_update_costs_its_slice_with_the_arithmetic_fused_in),
        cmocka_unit_test(an_overlapping_or_late_reader_gets_a_snapshot_of_what_it_reads),
        cmocka_unit_test(an_optimiser_step_is_one_kernel_in_place),
        cmocka_unit_test(the_updates_of_many_variables_are_a_few_launches),
        cmocka_unit_test(a_bundle_keeps_updates_that_need_each_other_in_order),
        cmocka_unit_test(two_variables_can_swap),
        cmocka_unit_test(a_bad_divisor_is_found_before_a_variable_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
