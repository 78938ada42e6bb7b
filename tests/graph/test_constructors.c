/* What the constructors fold, share, simplify and refuse. */
#include <math.h>
#include <sys/mman.h>

#include "ops/composites.h"
#include "support/values.h"

GRAPH_TEST(equal_nodes_are_one_but_the_two_zeros_are_not) {
    Node *x = FLOATS(-0.0, 2);
    assert_ptr_equal(op_with_scalar(graph, PRIM_MUL, x, 3), op_with_scalar(graph, PRIM_MUL, x, 3));
    assert_values(op_with_scalar(graph, PRIM_ADD, x, 0.0), SHAPE(2), 0.0, 2);
    assert_ptr_equal(op_with_scalar(graph, PRIM_ADD, x, -0.0), x);
    assert_values(op_with_scalar(graph, PRIM_SUB, x, -0.0), SHAPE(2), 0.0, 2);
    assert_values(op_with_scalar(graph, PRIM_MUL, FLOATS(INFINITY, -1), 0), SHAPE(2), NAN, -0.0);
}

GRAPH_TEST(passes_can_be_left_out) {
    graph->disabled = 1U << PASS_FOLD | 1U << PASS_CSE;
    Node *two = graph_float(graph, FUSEL_FLOAT32, 2), *sum = op_add(graph, two, two);
    assert_int_equal(sum->prim, PRIM_ADD);
    assert_ptr_not_equal(sum, op_add(graph, two, two));
    assert_values(sum, SCALAR_SHAPE, 4);
}

GRAPH_TEST(small_constants_fold_and_broadcasts_stay_small) {
    Node *list = graph_ints(graph, FUSEL_INT32, INTS(2, 3, 4), 3);
    Node *product = graph_reduce(graph, PRIM_MUL, list, AXIS(0), false);
    assert_int_equal(product->prim, PRIM_CONSTANT);
    assert_values(product, SCALAR_SHAPE, 24);

    Node *huge = op_fill(graph, FUSEL_FLOAT16, &SHAPE(1 << 20, 1 << 20), 3),
         *squared = op_mul(graph, huge, huge);
    Scalar value;
    assert_true(graph_splat(squared, &value));
    assert_true(scalar_to_double(FUSEL_FLOAT16, value) == 9);
    assert_int_equal(squared->inputs[0]->shape.rank, 0);
}

GRAPH_TEST(a_weight_is_neither_read_nor_copied) {
    const size_t bytes = sizeof(float[1000][1000]);
    float *unreadable = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Node *weight = graph_weight(graph, &(Tensor){FUSEL_FLOAT32, SHAPE(1000, 1000), unreadable});
    Node *rows = op_slice(graph, weight, 0, 10, 20);
    assert_ptr_equal(rows->constant.data, unreadable + 10000);
    assert_true(rows->constant.lasting);
    assert_int_equal(op_add(graph, weight, op_swap_axes(graph, weight, 0, 1))->prim, PRIM_ADD);
    assert_no_error(&test->error);
    munmap(unreadable, bytes);
}

GRAPH_TEST(a_fault_waits_for_the_run_and_names_the_node) {
    case_name(test, "quotient");
    Node *quotient = op_div(graph, graph_int(graph, FUSEL_INT32, 1), graph_int(graph, FUSEL_INT32, 0));
    assert_true(graph_can_fault(quotient));
    assert_node_refused(quotient, "'quotient'");
    assert_false(graph_can_fault(op_with_scalar(graph, PRIM_DIV, VALUES(FUSEL_INT32, SHAPE(2), 1, 2), 7)));
    assert_node_refused(graph_gather(graph, COUNTING(3), VALUES(FUSEL_INT8, SHAPE(1), -1), 0, false),
                        "out of range");
    assert_node_refused(graph_gather(graph, COUNTING(3), VALUES(FUSEL_UINT64, SHAPE(1), 1e20), 0, true),
                        "out of range");
}

GRAPH_TEST(narrow_types_round_at_each_node) {
    Node *half = VALUES(FUSEL_FLOAT16, SHAPE(1), 2048), *byte = VALUES(FUSEL_UINT8, SHAPE(1), 200);
    assert_values(op_with_scalar(graph, PRIM_ADD, op_with_scalar(graph, PRIM_ADD, half, 1), 1), SHAPE(1),
                  2048);
    assert_values(op_with_scalar(graph, PRIM_DIV, op_add(graph, byte, byte), 2), SHAPE(1), 72);
    assert_values(graph_cast(graph, graph_cast(graph, FLOATS(2049), FUSEL_FLOAT16), FUSEL_FLOAT32), SHAPE(1),
                  2048);
}

GRAPH_TEST(small_powers_agree_with_pow_at_the_edges) {
    Node *x = FLOATS(-INFINITY, -4, -0.0, 4, INFINITY, NAN);
    assert_values(op_with_scalar(graph, PRIM_POW, x, 3), SHAPE(6), -INFINITY, -64, -0.0, 64, INFINITY, NAN);
    assert_values(op_with_scalar(graph, PRIM_POW, x, -1), SHAPE(6), -0.0, -0.25, -INFINITY, 0.25, 0, NAN);
    assert_values(op_with_scalar(graph, PRIM_POW, x, 0.5), SHAPE(6), INFINITY, NAN, 0, 2, INFINITY, NAN);
    assert_values(op_with_scalar(graph, PRIM_POW, x, -0.5), SHAPE(6), 0, NAN, INFINITY, 0.5, 0, NAN);
}

GRAPH_TEST(reductions_over_one_element_or_none) {
    assert_values(graph_reduce(graph, PRIM_ADD, FLOATS(-0.0), AXIS(0), false), SCALAR_SHAPE, 0.0);
    assert_values(graph_reduce(graph, PRIM_MAX, COUNTING(2, 0), AXIS(1), true), SHAPE(2, 1), -INFINITY,
                  -INFINITY);
    assert_values(graph_reduce(graph, PRIM_MIN, case_input(test, FUSEL_INT8, SHAPE(0)), AXIS(0), false),
                  SCALAR_SHAPE, 127);
    assert_values(graph_reduce(graph, PRIM_ADD, COUNTING(2, 1, 3), AXIS(0) | AXIS(1), false), SHAPE(3), 3, 5,
                  7);
    assert_values(graph_matmul(graph, COUNTING(1, 0), COUNTING(0, 2)), SHAPE(1, 2), 0, 0);
}

GRAPH_TEST(evenly_spaced_constant_indices_make_a_view) {
    Node *x = COUNTING(5, 2),
         *rows = op_gather(graph, x, graph_ints(graph, FUSEL_INT32, INTS(-1, 2, 0), 3), 0, 0, true);
    assert_int_equal(rows->prim, PRIM_VIEW);
    assert_values(rows, SHAPE(3, 2), 8, 9, 4, 5, 0, 1);
    assert_values(op_gather(graph, x, graph_ints(graph, FUSEL_INT32, INTS(0, 1, 3), 3), 0, 0, true),
                  SHAPE(3, 2), 0, 1, 2, 3, 6, 7);
}

GRAPH_TEST(a_convolution_pads_strides_and_groups) {
    Convolution convolution = {.groups = 2, .strides = {2}, .dilations = {2}, .pad_before = {1}};
    Node *filter = VALUES(FUSEL_FLOAT32, SHAPE(2, 1, 2), 1, 10, 100, 1000);
    assert_values(graph_convolve(graph, COUNTING(1, 2, 4), filter, &convolution), SHAPE(1, 2, 2), 10, 31,
                  5000, 7500);
    assert_node_refused(graph_convolve(graph, COUNTING(1, 3, 4), filter, &convolution), "2 groups");
}

GRAPH_TEST(arithmetic_after_a_convolution_stays_channels_last) {
    Convolution convolution = {.groups = 1, .strides = {1}, .dilations = {1}};
    Node *x = COUNTING(1, 2, 3), *filter = COUNTING(2, 2, 1);
    Node *biased = op_add(graph, graph_convolve(graph, x, filter, &convolution),
                          op_along(graph, FLOATS(100, 200), 1, 3));
    Node *residual = op_sub(graph, biased, x);
    assert_int_equal(op_move_axis(graph, residual, 1, 2)->prim, PRIM_SUB);
    assert_values(residual, SHAPE(1, 2, 3), 103, 103, 103, 206, 210, 214);
}

/* x * (x + addend) of each of four columns; the last may have another addend, or a factor of its own. */
static Node *joined_columns(GraphCase *test, double last_addend, Node *last_factor) {
    Graph *graph = test->graph;
    Node *x = graph_reshape(graph, FLOATS(1, 2, 3, 4, 5, 6, 7, 8), &SHAPE(2, 4)), *parts[4];
    for (int i = 0; i < 4; i++) {
        Node *column = op_slice(graph, x, 1, 3 - i, 1);
        parts[i] = op_mul(graph, i == 3 && last_factor ? last_factor : column,
                          op_with_scalar(graph, PRIM_ADD, column, i == 3 ? last_addend : 1));
    }
    return graph_concat(graph, parts, 4, 1);
}

GRAPH_TEST(arithmetic_that_narrow_parts_share_moves_after_their_concat) {
    Node *alike = joined_columns(test, 1, NULL), *other_constant = joined_columns(test, 2, NULL);
    assert_int_equal(alike->prim, PRIM_MUL);
    assert_values(alike, SHAPE(2, 4), 20, 12, 6, 2, 72, 56, 42, 30);
    assert_int_equal(other_constant->prim, PRIM_CONCAT);
    assert_values(other_constant, SHAPE(2, 4), 20, 12, 6, 3, 72, 56, 42, 35);
    Node *two_arguments = joined_columns(test, 1, graph_reshape(graph, FLOATS(0, 1), &SHAPE(2, 1)));
    assert_int_equal(two_arguments->prim, PRIM_CONCAT);
    assert_values(two_arguments, SHAPE(2, 4), 20, 12, 6, 0, 72, 56, 42, 6);
}

GRAPH_TEST(misfits_are_refused) {
    Node *x = COUNTING(2, 3);
    assert_node_refused(op_add(graph, x, COUNTING(2)), "[2,3] and [2] do not broadcast");
    assert_node_refused(op_add(graph, x, graph_int(graph, FUSEL_INT32, 1)), "float32 and int32");
    assert_node_refused(graph_unary(graph, PRIM_NOT, x), "not defined for float32");
    assert_node_refused(graph_broadcast(graph, x, &SHAPE(INT64_MAX, 2, 3)), "too large");
    assert_node_refused(op_slice_step(graph, x, 1, 1, INT64_MAX, 3), "does not fit axis 1");
    assert_node_refused(graph_view(graph, x, &SHAPE(3), &(View){.strides = {3}}), "reaches outside");
    assert_node_refused(graph_concat(graph, (Node *[]){x, COUNTING(3, 2)}, 2, 0), "cannot concatenate");
    assert_node_refused(graph_matmul(graph, x, x), "cannot multiply");
}

GRAPH_TEST(a_long_chain_needs_no_recursion) {
    Node *x = FLOATS(0);
    for (int i = 0; i < 100000; i++) x = op_with_scalar(graph, PRIM_ADD, x, 1);
    assert_values(x, SHAPE(1), 100000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_nodes_are_one_but_the_two_zeros_are_not),
        cmocka_unit_test(passes_can_be_left_out),
        cmocka_unit_test(small_constants_fold_and_broadcasts_stay_small),
        cmocka_unit_test(a_weight_is_neither_read_nor_copied),
        cmocka_unit_test(a_fault_waits_for_the_run_and_names_the_node),
        cmocka_unit_test(narrow_types_round_at_each_node),
        cmocka_unit_test(small_powers_agree_with_pow_at_the_edges),
        cmocka_unit_test(reductions_over_one_element_or_none),
        cmocka_unit_test(evenly_spaced_constant_indices_make_a_view),
        cmocka_unit_test(a_convolution_pads_strides_and_groups),
        cmocka_unit_test(arithmetic_after_a_convolution_stays_channels_last),
        cmocka_unit_test(arithmetic_that_narrow_parts_share_moves_after_their_concat),
        cmocka_unit_test(misfits_are_refused),
        cmocka_unit_test(a_long_chain_needs_no_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
