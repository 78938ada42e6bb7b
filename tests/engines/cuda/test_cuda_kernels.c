/* Each way in which the cuda engine lays work on a block, at sizes that reach it, against the evaluator. */
#include <string.h>

#include "base/text.h"
#include "codegen/cuda/cuda.h"
#include "engines/cuda/cuda.h"
#include "engines/cuda/plan.h"
#include "support/gpu_case.h"
#include "targets/targets.h"

#define SHAPE(...) ((Shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define INPUT(dtype, ...) case_input(test, FUSEL_##dtype, SHAPE(__VA_ARGS__))
#define OUTPUT(node) case_output(test, node)
#define BINARY(prim, a, b) graph_binary(graph, PRIM_##prim, a, b)
#define REDUCE(prim, x, axes) graph_reduce(graph, PRIM_##prim, x, axes, true)
#define ORDER(...) ((const int[]){__VA_ARGS__})

/* What a case's plan is made of. */
typedef struct Written {
    int launches, batches;
    const char *text; /* of all of its fused kernels */
} Written;

static Written written(GraphCase *test, const Schedule *schedule) {
    GpuKernels kernels = {0};
    Text text = {.cx = &test->cx};
    text_put(&text, "");
    for (int i = 0; i < schedule->launches.count; i++)
        if (schedule->launches.items[i].program)
            assert_true(cuda_emit_program(&test->cx, schedule->launches.items[i].program, schedule->target,
                                          &kernels));
    for (int i = 0; i < kernels.count; i++) text_put(&text, kernels.items[i].text);
    Executable executable = {.schedule = schedule};
    assert_true(cuda_prepare(&test->cx, &executable, NULL));
    return (Written){kernels.count, ((GpuPlan *)executable.state)->batches.count, text.data};
}

static Written planned(GraphCase *test) {
    const Schedule *schedule = schedule_graph(test->graph, target_cuda());
    assert_no_error(&test->error);
    return written(test, schedule);
}

static Written checked(GraphCase *test) {
    if (!has_gpu()) skip();
    return written(test, case_check(test, &cuda_engine, cuda_engine.target(), 1));
}

static GraphCase current;

static int end_case(void **state __attribute__((unused))) {
    case_end(&current);
    return 0;
}

#define CASE(name)                                          \
    static void name##_body(GraphCase *test, Graph *graph); \
    TEST(name) {                                            \
        case_start(&current, 1, 0);                         \
        name##_body(&current, current.graph);               \
    }                                                       \
    static void name##_body(GraphCase *test, Graph *graph)

static Node *centred(Graph *graph, Node *x, AxisSet axes) {
    Node *lowered = BINARY(SUB, x, REDUCE(MAX, x, axes));
    return BINARY(SUB, lowered, REDUCE(ADD, lowered, axes));
}

CASE(packs_are_as_wide_as_the_alignment_allows) {
    OUTPUT(BINARY(ADD, INPUT(FLOAT32, 9, 1000), INPUT(FLOAT32, 1000)));
    OUTPUT(BINARY(MUL, INPUT(BFLOAT16, 5000), INPUT(BFLOAT16, 5000)));
    OUTPUT(BINARY(SUB, INPUT(INT32, 4098), INPUT(INT32, 4098)));
    OUTPUT(BINARY(MAX, INPUT(FLOAT64, 2051), INPUT(FLOAT64, 2051)));
    const char *text = checked(test).text;
    assert_contains(text, "STORE_PACK(float, 4,");
    assert_contains(text, "STORE_PACK(uint16_t, 8,");
    assert_contains(text, "STORE_PACK(int32_t, 2,");
    assert_null(strstr(text, "PACK(double"));
}

CASE(cheap_work_on_a_broadcast_takes_no_launch_of_its_own) {
    OUTPUT(BINARY(MUL, INPUT(BFLOAT16, 20, 1024), INPUT(BFLOAT16, 1024)));
    assert_int_equal(checked(test).launches, 1);
}

CASE(short_rows_share_a_warp) {
    OUTPUT(centred(graph, INPUT(FLOAT32, 1100, 7), AXIS(1)));
    Written plan = checked(test);
    assert_int_equal(plan.launches, 1);
    assert_contains(plan.text, "REDUCE_IN_WARP");
    assert_null(strstr(plan.text, "REDUCE_ACROSS_WARPS"));
}

CASE(rows_stay_in_registers_up_to_the_limit) {
    OUTPUT(centred(graph, INPUT(FLOAT32, 9, 771), AXIS(1)));
    OUTPUT(centred(graph, INPUT(INT64, 5, 2048), AXIS(1)));
    OUTPUT(centred(graph, INPUT(FLOAT32, 2, 16384), AXIS(1)));
    Written plan = checked(test);
    assert_int_equal(plan.launches, 3);
    assert_contains(plan.text, "REDUCE_ACROSS_WARPS");
}

CASE(longer_rows_stay_in_a_cluster_of_blocks) {
    OUTPUT(centred(graph, INPUT(FLOAT32, 3, 20001), AXIS(1)));
    OUTPUT(centred(graph, INPUT(INT64, 2, 3, 13000), AXIS(1) | AXIS(2)));
    OUTPUT(centred(graph, INPUT(INT32, 140000), AXIS(0)));
    Written plan = planned(test);
    assert_int_equal(plan.launches, 3);
    assert_contains(plan.text, "REDUCE_ACROSS_BLOCKS");
    checked(test);
}

CASE(without_clusters_they_are_swept) {
    OUTPUT(centred(graph, INPUT(FLOAT32, 2, 20001), AXIS(1)));
    OUTPUT(centred(graph, INPUT(FLOAT32, 2, 33000), AXIS(1)));
    if (!has_gpu()) skip();
    Written plan = written(test, case_check(test, &cuda_engine, target_cuda_without_clusters(), 1));
    assert_in_range(plan.launches, 1 + 3, 1 + 5);
    assert_null(strstr(plan.text, "REDUCE_ACROSS_BLOCKS"));
}

/* Each update reads a count of its own, which it advances first, as Adam does. */
CASE(like_kernels_are_one_launch) {
    for (int i = 0; i < 20; i++) {
        Node *weights = INPUT(FLOAT32, 3000 + 700 * 4 * (i % 5)), *count = INPUT(FLOAT32, 1);
        Node *next = BINARY(ADD, count, graph_float(graph, FUSEL_FLOAT32, 1));
        graph_output(graph, next, count->slot);
        graph_output(graph, BINARY(SUB, weights, BINARY(MUL, weights, next)), weights->slot);
    }
    Written plan = checked(test);
    assert_true(plan.launches >= 40);
    assert_in_range(plan.batches, 1, 3);
}

/* The sums of one pair take the workspace of the pair before. */
CASE(a_batch_waits_for_the_memory_that_it_reuses) {
    for (int i = 0; i < 4; i++)
        OUTPUT(graph_unary(graph, PRIM_NEG, graph_scan(graph, PRIM_ADD, INPUT(INT32, 40, 64), 1, false)));
    checked(test);
}

CASE(columns_and_whole_tensors_take_two_stages) {
    OUTPUT(REDUCE(ADD, INPUT(FLOAT32, 3000, 136), AXIS(0)));
    OUTPUT(REDUCE(MIN, INPUT(FLOAT64, 20000, 5), AXIS(0)));
    OUTPUT(REDUCE(ADD, INPUT(INT32, 100003), AXIS(0)));
    assert_int_equal(checked(test).launches, 6);
}

CASE(huge_reductions_take_two_stages_too) {
    Node *x = graph_input(graph, 0, FUSEL_FLOAT32, &SHAPE(1 << 30)),
         *y = graph_input(graph, 1, FUSEL_FLOAT32, &SHAPE(1 << 20, 256));
    graph_output(graph, REDUCE(ADD, x, AXIS(0)), 2);
    graph_output(graph, REDUCE(ADD, y, AXIS(0)), 3);
    assert_int_equal(planned(test).launches, 4);
}

CASE(rows_and_columns_are_reduced_in_one_pass) {
    Node *x = INPUT(FLOAT32, 70, 1024);
    OUTPUT(BINARY(SUB, x, REDUCE(ADD, x, AXIS(1))));
    OUTPUT(REDUCE(ADD, x, AXIS(0)));
    assert_int_equal(checked(test).launches, 2);
}

CASE(reductions_nest_within_a_tile) {
    Node *sums = REDUCE(ADD, INPUT(FLOAT32, 50, 39, 10), AXIS(1));
    OUTPUT(REDUCE(ADD, BINARY(MUL, sums, sums), AXIS(2)));
    assert_int_equal(checked(test).launches, 1);
}

CASE(transposes_go_through_shared_memory) {
    OUTPUT(
        BINARY(ADD, INPUT(FLOAT32, 100, 132), graph_transpose(graph, INPUT(FLOAT32, 132, 100), ORDER(1, 0))));
    OUTPUT(graph_transpose(graph, INPUT(INT8, 3, 77, 45), ORDER(0, 2, 1)));
    OUTPUT(graph_transpose(graph, INPUT(FLOAT64, 9, 40, 50), ORDER(2, 0, 1)));
    assert_contains(checked(test).text, "SHARED_MEMORY");
}

CASE(a_concat_of_unlike_parts_is_fused) {
    Node *x = INPUT(FLOAT32, 90, 64);
    Node *parts[] = {centred(graph, INPUT(FLOAT32, 90, 13), AXIS(1)), x, REDUCE(ADD, x, AXIS(1))};
    OUTPUT(graph_unary(graph, PRIM_NEG, graph_concat(graph, parts, 3, 1)));
    assert_contains(checked(test).text, "concat");
}

CASE(threads_look_up_their_part_of_a_concat_of_many) {
    Node *narrow[13], *packed[3];
    for (int i = 0; i < 13; i++) narrow[i] = INPUT(FLOAT32, 70, 4 + 3 * i);
    for (int i = 0; i < 3; i++) packed[i] = BINARY(MUL, INPUT(INT32, 50, 8 + 4 * i), INPUT(INT32, 8 + 4 * i));
    OUTPUT(graph_concat(graph, narrow, 13, 1));
    OUTPUT(graph_concat(graph, packed, 3, 1));
    Written plan = checked(test);
    assert_int_equal(plan.launches, 2);
    assert_contains(plan.text, "EACH(p, 12)");
}

static Node *indices_below(GraphCase *test, Shape shape, int64_t limit) {
    Node *indices = case_input(test, FUSEL_INT64, shape);
    int64_t *data = test->data[indices->slot];
    for (int64_t i = 0; i < indices->count; i++) data[i] = random_between(&test->random, 0, limit - 1);
    return indices;
}

CASE(a_gather_is_fused_with_its_reduction) {
    Node *table = INPUT(FLOAT32, 1, 500, 64), *ids = indices_below(test, SHAPE(33, 20, 1), 500);
    OUTPUT(REDUCE(ADD, graph_gather(graph, table, ids, 1, false), AXIS(1)));
    Written plan = checked(test);
    assert_int_equal(plan.launches, 1);
    assert_contains(plan.text, "LOAD_PACK(float, 4,");
}

CASE(indices_are_wide_only_where_they_must_be) {
    Node *x = graph_input(graph, 0, FUSEL_INT8, &SHAPE(INT64_C(1) << 32));
    graph_output(graph, graph_cast(graph, x, FUSEL_INT16), 1);
    assert_contains(planned(test).text, "typedef int64_t Index");
    graph->outputs.count = 0;
    graph_output(graph, graph_cast(graph, graph_input(graph, 2, FUSEL_INT8, &SHAPE(1 << 30)), FUSEL_INT16),
                 1);
    assert_contains(planned(test).text, "typedef int32_t Index");
}

CASE(wide_indices_give_the_same_results) {
    if (!has_gpu()) skip();
    View far_apart = {.strides = {INT64_C(1) << 31, 1}};
    OUTPUT(graph_view(graph, graph_iota(graph, FUSEL_INT64, INT64_C(1) << 34), &SHAPE(5, 700), &far_apart));
    const Schedule *schedule = schedule_graph(graph, target_cuda());
    void *results[MAX_CASE_SLOTS];
    assert_true(schedule && case_run(test, schedule, &cuda_engine, 1, results));
    assert_contains(written(test, schedule).text, "typedef int64_t Index");
    for (int64_t i = 0; i < 5 * 700; i++)
        assert_int_equal(((int64_t *)results[0])[i], (i / 700 << 31) + i % 700);
}

CASE(matmuls_of_every_layout_and_type) {
    Slice reversed = slice_whole(&SHAPE(70, 400));
    reversed.axes[1] = (struct SliceAxis){399, -1, 400, -1};
    Node *a = INPUT(FLOAT32, 70, 400), *b = INPUT(FLOAT32, 400, 66), *heads = INPUT(FLOAT64, 2, 9, 3, 8);
    OUTPUT(graph_matmul(graph, a, b));
    OUTPUT(
        graph_matmul(graph, graph_transpose(graph, b, ORDER(1, 0)), graph_transpose(graph, a, ORDER(1, 0))));
    OUTPUT(graph_matmul(graph, graph_transpose(graph, heads, ORDER(0, 2, 1, 3)),
                        graph_transpose(graph, heads, ORDER(0, 2, 3, 1))));
    OUTPUT(graph_matmul(graph, graph_slice(graph, a, &reversed), b));
    OUTPUT(graph_matmul(graph, INPUT(INT32, 3, 1, 5, 17), INPUT(INT32, 2, 17, 70)));
    int64_t before = gpu_stand_in() ? gpu_stand_in()->gemms : 0;
    checked(test);
    if (gpu_stand_in()) assert_int_equal(gpu_stand_in()->gemms - before, 1 + 1 + 2);
}

CASE(halves_are_multiplied_as_they_are) {
    Slice reversed = slice_whole(&SHAPE(9, 24));
    reversed.axes[1] = (struct SliceAxis){23, -1, 24, -1};
    Node *a = INPUT(FLOAT16, 9, 24), *b = INPUT(FLOAT16, 24, 70);
    OUTPUT(graph_matmul(graph, a, b));
    OUTPUT(graph_matmul(graph, INPUT(BFLOAT16, 3, 5, 16),
                        graph_transpose(graph, INPUT(BFLOAT16, 8, 16), ORDER(1, 0))));
    OUTPUT(graph_matmul(graph, graph_slice(graph, a, &reversed), b)); /* cuBLAS takes no such strides */
    int64_t before = gpu_stand_in() ? gpu_stand_in()->half_gemms : 0;
    assert_int_equal(checked(test).launches, 3); /* that round the results */
    if (gpu_stand_in()) assert_int_equal(gpu_stand_in()->half_gemms - before, 2);
}

CASE(convolutions_plain_grouped_and_depthwise) {
    Node *x = INPUT(FLOAT32, 2, 6, 9, 11);
    Convolution shape = {1, {2, 1}, {1, 2}, {1, 2}, {0, 1}};
    OUTPUT(graph_convolve(graph, x, INPUT(FLOAT32, 5, 6, 3, 3), &shape));
    shape.groups = 2;
    OUTPUT(graph_convolve(graph, x, INPUT(FLOAT32, 8, 3, 2, 3), &shape));
    shape.groups = 6;
    OUTPUT(graph_convolve(graph, x, INPUT(FLOAT32, 12, 1, 3, 2), &shape));
    checked(test);
}

CASE(convolutions_that_are_padded_evenly_go_to_cudnn) {
    Node *x = INPUT(FLOAT32, 2, 6, 9, 11),
         *channels_last = graph_transpose(graph, INPUT(FLOAT32, 2, 9, 11, 6), ORDER(0, 3, 1, 2));
    Convolution shape = {1, {2, 1, 1}, {1, 2, 1}, {1, 2, 0}, {1, 2, 0}};
    OUTPUT(graph_convolve(graph, x, INPUT(FLOAT32, 5, 6, 3, 3), &shape));
    OUTPUT(graph_convolve(graph, channels_last, INPUT(FLOAT32, 5, 6, 3, 2), &shape));
    OUTPUT(graph_convolve(graph, INPUT(FLOAT64, 1, 3, 20), INPUT(FLOAT64, 4, 3, 5), &shape));
    OUTPUT(graph_convolve(graph, INPUT(FLOAT32, 1, 2, 4, 5, 6), INPUT(FLOAT32, 3, 2, 2, 2, 3), &shape));
    OUTPUT(graph_convolve(graph, INPUT(FLOAT64, 1, 2, 4, 5, 6), INPUT(FLOAT64, 3, 2, 2, 2, 3), &shape));
    shape.groups = 6;
    OUTPUT(graph_convolve(graph, channels_last, INPUT(FLOAT32, 12, 1, 3, 2), &shape));
    int64_t before = gpu_stand_in() ? gpu_stand_in()->convolutions : 0;
    checked(test);
    /* The stand-in declines one. */
    if (gpu_stand_in()) assert_int_equal(gpu_stand_in()->convolutions - before, 6 - 1);
}

CASE(very_long_lines_take_many_blocks) {
    OUTPUT(graph_scan(graph, PRIM_ADD, INPUT(FLOAT32, 2, 9001), 1, true));
    OUTPUT(graph_scan(graph, PRIM_ADD, INPUT(FLOAT32, 4200, 33), 0, false));
    OUTPUT(graph_argsort(graph, INPUT(FLOAT32, 2, 4500), 1, true, 4500));
    OUTPUT(graph_argsort(graph, INPUT(FLOAT32, 2500, 2), 0, false, 70));
    Node *rows = graph_broadcast(graph, indices_below(test, SHAPE(2100, 1), 30), &SHAPE(2100, 5));
    OUTPUT(graph_scatter(graph, INPUT(FLOAT32, 30, 5), rows, INPUT(FLOAT32, 2100, 5), 0, false, PRIM_ADD));
    OUTPUT(graph_scatter(graph, INPUT(FLOAT32, 9, 4), indices_below(test, SHAPE(9, 7), 4),
                         INPUT(FLOAT32, 9, 7), 1, false, PRIM_NONE));
    checked(test);
}

CASE(scans_sorts_and_scatters_share_long_lines) {
    Node *x = INPUT(FLOAT32, 3, 1001, 2), *ids = indices_below(test, SHAPE(3, 1001, 2), 40);
    OUTPUT(graph_scan(graph, PRIM_ADD, x, 1, false));
    OUTPUT(graph_scan(graph, PRIM_MAX, INPUT(INT64, 4100), 0, true));
    OUTPUT(graph_argsort(graph, x, 1, false, 1001));
    OUTPUT(graph_argsort(graph, INPUT(INT32, 5, 64), 1, true, 3));
    OUTPUT(graph_scatter(graph, INPUT(FLOAT32, 3, 40, 2), ids, x, 1, false, PRIM_NONE));
    OUTPUT(graph_scatter(graph, INPUT(FLOAT32, 3, 40, 2), ids, x, 1, false, PRIM_ADD));
    checked(test);
}

/* The host's maths stands in for the device's here, so this mostly shows that NVRTC has each function. */
CASE(every_primitive_builds) {
    static const DType dtypes[] = {FUSEL_FLOAT32, FUSEL_FLOAT64, FUSEL_INT32};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        Node *x = case_input(test, dtypes[i], SHAPE(40)), *three = graph_int(graph, dtypes[i], 3),
             *count = NULL;
        for (Prim prim = PRIM_NEG; prim < PRIM_CHECK_INDEX; prim++) {
            if (!dtype_is(dtypes[i], prim_info[prim].kinds)) continue;
            Node *y = prim_info[prim].arity == 1 ? graph_unary(graph, prim, x)
                                                 : graph_binary(graph, prim, x, three);
            Node *above =
                BINARY(LESS, graph_float(graph, FUSEL_FLOAT32, 0.123), graph_cast(graph, y, FUSEL_FLOAT32));
            above = graph_cast(graph, above, FUSEL_INT32);
            count = count ? BINARY(ADD, count, above) : above;
        }
        OUTPUT(count);
    }
    checked(test);
}

static const char odd_name[] = "odd\" */ odd ?\?/\n#error odd\\\n\xff\xfe %s%n /* odd\\";

CASE(names_stay_out_of_the_source) {
    case_name(test, odd_name);
    Node *x = INPUT(INT32, 6, 40), *ids = indices_below(test, SHAPE(3, 1), 6);
    Node *rows = centred(graph, graph_gather(graph, x, ids, 0, false), AXIS(1));
    OUTPUT(BINARY(DIV, rows, graph_int(graph, FUSEL_INT32, 3)));
    OUTPUT(graph_matmul(graph, x, graph_transpose(graph, x, ORDER(1, 0))));
    OUTPUT(graph_scan(graph, PRIM_ADD, x, 1, false));
    assert_null(strstr(planned(test).text, "odd"));
    checked(test);
}

CASE(a_fault_gives_an_odd_name_as_it_is) {
    if (!has_gpu()) skip();
    case_name(test, odd_name);
    Node *x = INPUT(INT32, 40);
    ((int32_t *)test->data[x->slot])[7] = 0;
    OUTPUT(BINARY(DIV, INPUT(INT32, 40), x));
    void *results[MAX_CASE_SLOTS];
    assert_false(case_run(test, schedule_graph(graph, target_cuda()), &cuda_engine, 1, results));
    assert_contains(test->error.message, odd_name);
    assert_contains(test->error.message, "integer division by zero");
}

#define ROW(name) cmocka_unit_test_teardown(name, end_case)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW(packs_are_as_wide_as_the_alignment_allows),
        ROW(cheap_work_on_a_broadcast_takes_no_launch_of_its_own),
        ROW(short_rows_share_a_warp),
        ROW(rows_stay_in_registers_up_to_the_limit),
        ROW(longer_rows_stay_in_a_cluster_of_blocks),
        ROW(without_clusters_they_are_swept),
        ROW(like_kernels_are_one_launch),
        ROW(a_batch_waits_for_the_memory_that_it_reuses),
        ROW(convolutions_that_are_padded_evenly_go_to_cudnn),
        ROW(very_long_lines_take_many_blocks),
        ROW(columns_and_whole_tensors_take_two_stages),
        ROW(huge_reductions_take_two_stages_too),
        ROW(rows_and_columns_are_reduced_in_one_pass),
        ROW(reductions_nest_within_a_tile),
        ROW(transposes_go_through_shared_memory),
        ROW(a_concat_of_unlike_parts_is_fused),
        ROW(threads_look_up_their_part_of_a_concat_of_many),
        ROW(a_gather_is_fused_with_its_reduction),
        ROW(indices_are_wide_only_where_they_must_be),
        ROW(wide_indices_give_the_same_results),
        ROW(matmuls_of_every_layout_and_type),
        ROW(halves_are_multiplied_as_they_are),
        ROW(convolutions_plain_grouped_and_depthwise),
        ROW(scans_sorts_and_scatters_share_long_lines),
        ROW(every_primitive_builds),
        ROW(names_stay_out_of_the_source),
        ROW(a_fault_gives_an_odd_name_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
