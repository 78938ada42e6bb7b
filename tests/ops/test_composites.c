/* The composites, against values worked out by hand. */
#include <math.h>

#include "ops/composites.h"
#include "support/values.h"

#define INDICES(shape, ...) VALUES(FUSEL_INT32, shape, __VA_ARGS__)

GRAPH_TEST(axes_move_repeat_and_split) {
    Node *x = COUNTING(2, 3), *parts[2];
    assert_values(op_move_axis(graph, COUNTING(2, 1, 2), 2, 0), SHAPE(2, 2, 1), 0, 2, 1, 3);
    assert_values(op_reverse(graph, x, AXIS(1)), SHAPE(2, 3), 2, 1, 0, 5, 4, 3);
    assert_values(op_tile(graph, COUNTING(2, 1), INTS(2, 2)), SHAPE(4, 2), 0, 0, 1, 1, 0, 0, 1, 1);
    assert_values(op_reshape(graph, x, INTS(-1, 1), 2), SHAPE(6, 1), 0, 1, 2, 3, 4, 5);
    assert_true(op_split(graph, x, 0, NULL, 2, parts));
    assert_values(op_stack(graph, parts, 2, 2), SHAPE(1, 3, 2), 0, 3, 1, 4, 2, 5);
    assert_node_refused(op_split(graph, x, 1, NULL, 2, parts) ? x : NULL, "equal size");
    assert_node_refused(op_reshape(graph, x, INTS(-1, 4), 2), "[2,3] to [?,4]");
    assert_node_refused(op_permute(graph, x, INTS(0, -2), 2), "twice");
}

GRAPH_TEST(depth_and_space_trade_places) {
    Node *x = COUNTING(1, 8, 1, 1), *shuffled = op_depth_to_space(graph, x, 2, false);
    assert_values(shuffled, SHAPE(1, 2, 2, 2), 0, 2, 4, 6, 1, 3, 5, 7);
    assert_values(op_depth_to_space(graph, COUNTING(1, 4, 1, 2), 2, true), SHAPE(1, 1, 2, 4), 0, 2, 1, 3, 4,
                  6, 5, 7);
    assert_ptr_equal(op_space_to_depth(graph, shuffled, 2, false), x);
}

GRAPH_TEST(pads_of_each_mode_and_any_length) {
    Node *x = FLOATS(1, 2, 3);
    assert_values(op_pad(graph, x, INTS(-1), INTS(2), PAD_CONSTANT, FLOATS(9)), SHAPE(4), 2, 3, 9, 9);
    assert_values(op_pad(graph, x, INTS(2), INTS(1), PAD_EDGE, NULL), SHAPE(6), 1, 1, 1, 2, 3, 3);
    assert_values(op_pad(graph, x, INTS(2), INTS(1), PAD_REFLECT, NULL), SHAPE(6), 3, 2, 1, 2, 3, 2);
    assert_values(op_pad(graph, x, INTS(2), INTS(1), PAD_SYMMETRIC, NULL), SHAPE(6), 2, 1, 1, 2, 3, 3);
    assert_values(op_pad(graph, x, INTS(2), INTS(1), PAD_WRAP, NULL), SHAPE(6), 2, 3, 1, 2, 3, 1);
    assert_values(op_pad(graph, x, INTS(4), INTS(1), PAD_REFLECT, NULL), SHAPE(8), 1, 2, 3, 2, 1, 2, 3, 2);
    assert_values(op_pad(graph, x, INTS(4), INTS(1), PAD_SYMMETRIC, NULL), SHAPE(8), 3, 3, 2, 1, 1, 2, 3, 3);
    assert_values(op_pad(graph, x, INTS(4), INTS(1), PAD_WRAP, NULL), SHAPE(8), 3, 1, 2, 3, 1, 2, 3, 1);
    assert_node_refused(op_pad(graph, x, INTS(-2), INTS(-2), PAD_CONSTANT, NULL), "cannot pad");
}

GRAPH_TEST(patterns_follow_their_indices) {
    Node *on = graph_int(graph, FUSEL_INT8, 5), *off = graph_int(graph, FUSEL_INT8, -1),
         *hot = INDICES(SHAPE(3), 0, -1, 2);
    assert_values(op_range(graph, on, off, 3), SHAPE(3), 5, 4, 3);
    assert_values(op_band(graph, COUNTING(3, 3), -1, 0), SHAPE(3, 3), 0, 0, 0, 3, 4, 0, 0, 7, 8);
    assert_values(op_band_mask(graph, 2, 2, 1, INT64_MAX), SHAPE(2, 2), 0, 1, 0, 0);
    assert_values(op_band_mask(graph, 1, 2, INT64_MIN, INT64_MIN), SHAPE(1, 2), 0, 0);
    assert_values(op_one_hot(graph, hot, 2, 0, true, on, off), SHAPE(2, 3), 5, -1, -1, -1, 5, -1);
    assert_values(op_one_hot(graph, hot, 2, 1, false, on, off), SHAPE(3, 2), 5, -1, -1, -1, -1, -1);
}

GRAPH_TEST(activations_at_minus_one_and_two) {
    static const struct {
        Activation activation;
        double alpha, beta, low, high;
    } rows[] = {
        {ACTIVATION_RELU6, 0, 0, 0, 2},
        {ACTIVATION_LEAKY_RELU, 0.25, 0, -0.25, 2},
        {ACTIVATION_THRESHOLDED_RELU, 2, 0, 0, 0},
        {ACTIVATION_SELU, SELU_ALPHA, SELU_SCALE, -1.11133074, 2.10140197},
        {ACTIVATION_CELU, 2, 0, -0.78693868, 2},
        {ACTIVATION_GELU, 0, 0, -0.15865525, 1.95449974},
        {ACTIVATION_GELU_TANH, 0, 0, -0.15880801, 1.95459769},
        {ACTIVATION_SOFTPLUS, 0, 0, 0.31326169, 2.12692801},
        {ACTIVATION_LOG_SIGMOID, 0, 0, -1.31326169, -0.12692801},
        {ACTIVATION_SOFTSIGN, 0, 0, -0.5, 2.0 / 3},
        {ACTIVATION_SILU, 0, 0, -0.26894142, 1.76159416},
        {ACTIVATION_SWISH, 2, 0, -0.11920292, 1.96402758},
        {ACTIVATION_MISH, 0, 0, -0.30340146, 1.94395896},
        {ACTIVATION_HARD_SIGMOID, 0.4, 0.5, 0.1, 1},
        {ACTIVATION_HARD_SWISH, 0, 0, -1.0 / 3, 5.0 / 3},
        {ACTIVATION_SHRINK, 0.5, 0.25, -0.75, 1.75},
        {ACTIVATION_RSQRT, 0, 0, NAN, M_SQRT1_2},
    };
    Node *x = FLOATS(-1, 2);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        assert_values(op_activate(graph, rows[i].activation, x, rows[i].alpha, rows[i].beta), SHAPE(2),
                      rows[i].low, rows[i].high);
}

GRAPH_TEST(elementwise_composites_at_the_edges) {
    Node *x = FLOATS(-INFINITY, -0.0, 1000, NAN);
    assert_values(op_activate(graph, ACTIVATION_SOFTPLUS, x, 0, 0), SHAPE(4), 0, M_LN2, 1000, NAN);
    assert_values(op_activate(graph, ACTIVATION_SIGN, x, 0, 0), SHAPE(4), -1, -0.0, 1, NAN);
    assert_values(op_activate(graph, ACTIVATION_IS_FINITE, x, 0, 0), SHAPE(4), 0, 1, 1, 0);
    assert_values(op_floor_div(graph, FLOATS(1, -7, 0, 1, -1), FLOATS(0.1, 2, -2, 0, INFINITY)), SHAPE(5), 9,
                  -4, -0.0, INFINITY, -1);
    assert_node_refused(op_activate(graph, ACTIVATION_ELU, INDICES(SHAPE(1), 1), 1, 0), "needs a float");
}

GRAPH_TEST(reductions_stay_wide_and_never_overflow) {
    assert_values(op_mean(graph, VALUES(FUSEL_FLOAT16, SHAPE(2), 60000, 60000), AXIS(0), false), SCALAR_SHAPE,
                  60000);
    assert_values(op_mean(graph, INDICES(SHAPE(2), 2e9, 1e9), AXIS(0), false), SCALAR_SHAPE, 1.5e9);
    assert_values(op_variance(graph, FLOATS(1e6, 1e6 + 1, 1e6 + 2), AXIS(0), false, 1), SCALAR_SHAPE, 1);
    assert_values(op_norm(graph, FLOATS(3, -4, 5), AXIS(0), true, 3), SHAPE(1), 6);
    assert_values(op_softmax(graph, FLOATS(1000, 1000, -INFINITY), AXIS(0)), SHAPE(3), 0.5, 0.5, 0);
    assert_values(op_log_softmax(graph, FLOATS(1000, 1000, 0), AXIS(0)), SHAPE(3), -M_LN2, -M_LN2,
                  -1000 - M_LN2);
    Node *rows = VALUES(FUSEL_FLOAT32, SHAPE(3, 2), 1000, 1000, -INFINITY, -INFINITY, INFINITY, 0);
    assert_values(op_log_sum_exp(graph, rows, AXIS(1), false), SHAPE(3), 1000 + M_LN2, -INFINITY, INFINITY);
}

GRAPH_TEST(normalisations) {
    Node *x = FLOATS(1, 7);
    Normalization layer = {AXIS(0), .epsilon = 7, .scale = FLOATS(4, 8), .bias = FLOATS(10)};
    assert_values(op_normalize(graph, x, &layer), SHAPE(2), 7, 16);
    assert_values(layer.inverse_deviation, SHAPE(1), 0.25);
    assert_values(op_normalize(graph, x, &(Normalization){AXIS(0), .about_zero = true}), SHAPE(2), 0.2, 1.4);
    assert_values(
        op_normalize(graph, x,
                     &(Normalization){.mean = FLOATS(3), .variance = FLOATS(4), .scale = FLOATS(3)}),
        SHAPE(2), -3, 6);
    assert_values(op_local_response_norm(graph, FLOATS(1, 2, 3), 0, 0, 1, 1, 2, 1), SHAPE(3), 1.0 / 11,
                  2.0 / 27, 3.0 / 19);
}

GRAPH_TEST(extremes_sorts_and_scans) {
    Node *x = FLOATS(2, 5, 5, 1), *nans = FLOATS(1, NAN, -3, NAN), *indices;
    assert_values(op_arg_extreme(graph, PRIM_MAX, x, 0, false, false), SCALAR_SHAPE, 1);
    assert_values(op_arg_extreme(graph, PRIM_MAX, x, 0, true, true), SHAPE(1), 2);
    assert_values(op_arg_extreme(graph, PRIM_MIN, nans, 0, false, false), SCALAR_SHAPE, 1);
    assert_node_refused(op_arg_extreme(graph, PRIM_MIN, COUNTING(0), 0, false, false), "no minimum");
    assert_values(op_top_k(graph, x, 0, 3, true, &indices), SHAPE(3), 5, 5, 2);
    assert_values(indices, SHAPE(3), 1, 2, 0);
    assert_values(op_top_k(graph, nans, 0, 3, false, &indices), SHAPE(3), -3, 1, NAN);
    assert_values(op_cumulate(graph, PRIM_ADD, x, 0, true, true), SHAPE(4), 11, 6, 1, 0);
    assert_values(op_cumulate(graph, PRIM_MUL, x, 0, true, false), SHAPE(4), 1, 2, 10, 50);
}

GRAPH_TEST(gathers) {
    Node *x = COUNTING(2, 3), *pairs = INDICES(SHAPE(2, 2), 1, 0, 0, -1);
    assert_values(op_gather(graph, x, pairs, 1, 0, true), SHAPE(2, 2, 2), 1, 0, 0, 2, 4, 3, 3, 5);
    assert_values(op_gather(graph, x, pairs, 1, 1, true), SHAPE(2, 2), 1, 0, 3, 5);
    assert_values(op_gather(graph, x, INDICES(SCALAR_SHAPE, 1), 0, 0, false), SHAPE(3), 3, 4, 5);
    assert_values(op_gather_elements(graph, x, pairs, 0, true), SHAPE(2, 2), 3, 1, 0, 4);
    assert_values(op_gather_nd(graph, x, pairs, 0, true), SHAPE(2), 3, 2);
    assert_values(op_gather_nd(graph, x, INDICES(SHAPE(2, 1), 2, 0), 1, false), SHAPE(2), 2, 3);
    assert_node_refused(op_gather_nd(graph, x, INDICES(SHAPE(2), 0, 3), 0, false), "out of range");
}

GRAPH_TEST(scatters) {
    Node *x = COUNTING(2, 3), *updates = FLOATS(10, 20);
    assert_values(op_scatter_nd(graph, x, INDICES(SHAPE(2, 2), 1, 0, 1, 0), updates, false, PRIM_ADD),
                  SHAPE(2, 3), 0, 1, 2, 33, 4, 5);
    assert_values(op_scatter(graph, x, INDICES(SCALAR_SHAPE, -1), updates, 1, true, PRIM_MUL), SHAPE(2, 3), 0,
                  1, 20, 3, 4, 100);
    assert_values(op_scatter_elements(graph, x, INDICES(SHAPE(1, 2), 2, 2),
                                      op_expand(graph, updates, AXIS(0)), 1, false, PRIM_NONE),
                  SHAPE(2, 3), 0, 1, 20, 3, 4, 5);
    assert_node_refused(op_scatter(graph, x, INDICES(SHAPE(1), 0), updates, 0, false, PRIM_ADD),
                        "need [1,3]");
}

GRAPH_TEST(pools) {
    Node *x = FLOATS(-1, -4, -2, -8, -3), *indices;
    Window window = {
        0, 1, .sizes = {3}, .strides = {2}, .dilations = {1}, .pad_before = {1}, .ceil_mode = true};
    assert_values(op_max_pool(graph, x, &window, &indices), SHAPE(3), -1, -2, -3);
    assert_values(indices, SHAPE(3), 0, 2, 4);
    assert_values(op_average_pool(graph, x, &window, false), SHAPE(3), -2.5, -14.0 / 3, -5.5);
    assert_values(op_average_pool(graph, x, &window, true), SHAPE(3), -5.0 / 3, -14.0 / 3, -5.5);
    Window dilated = {0, 2, .sizes = {2, 2}, .strides = {1, 1}, .dilations = {1, 2}, .pad_after = {0, 1}};
    assert_values(op_average_pool(graph, COUNTING(2, 3), &dilated, false), SHAPE(1, 2), 2.5, 2.5);
    assert_values(op_norm_pool(graph, COUNTING(2, 3), &dilated, 2), SHAPE(1, 2), sqrt(38), sqrt(17));
    int64_t before, after;
    op_same_padding(6, 3, 2, 1, false, &before, &after);
    assert_true(before == 0 && after == 1);
}

GRAPH_TEST(products) {
    Node *a = COUNTING(2, 3), *square = COUNTING(2, 2), *v = FLOATS(1, 10, 100);
    assert_values(op_matmul(graph, a, v), SHAPE(2), 210, 543);
    assert_values(op_matmul(graph, v, v), SCALAR_SHAPE, 10101);
    assert_values(op_einsum(graph, "ii", &square, 1), SCALAR_SHAPE, 3);
    assert_values(op_einsum(graph, "ba", &a, 1), SHAPE(3, 2), 0, 3, 1, 4, 2, 5);
    assert_values(op_einsum(graph, "ij, kj, kl -> li", (Node *[]){a, a, square}, 3), SHAPE(2, 2), 28, 100, 47,
                  164);
    assert_values(op_einsum(graph, "...j,...j->...", (Node *[]){a, op_expand(graph, v, AXIS(0))}, 2),
                  SHAPE(2), 210, 543);
    assert_values(op_einsum(graph, "ij,ij->", (Node *[]){a, COUNTING(2, 1)}, 2), SCALAR_SHAPE, 12);
    assert_node_refused(op_einsum(graph, "ij,jk", (Node *[]){a, a}, 2), "differ in extent");
    assert_node_refused(op_einsum(graph, "ij->ik", &a, 1), "no operand has");
    assert_node_refused(op_einsum(graph, "i..j", &a, 1), "rank");
}

/* The authors' known answer for a key and a counter of all ones; the next block's counter wraps to zeros. */
GRAPH_TEST(philox_gives_its_published_words) {
    RandomStream stream = {VALUES(FUSEL_INT32, SHAPE(2), -1, -1),
                           VALUES(FUSEL_INT32, SHAPE(4), -1, -1, -1, -1)};
    const uint32_t *words = values_of(test, op_random_words(graph, stream, 4));
    assert_memory_equal(words, ((uint32_t[]){0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}),
                        4 * sizeof *words);
    stream.key = VALUES(FUSEL_INT32, SHAPE(2), 0, 0);
    words = values_of(test, op_random_words(graph, stream, 6));
    assert_memory_equal(words + 4, ((uint32_t[]){0x6627e8d5, 0xe169c58d}), 2 * sizeof *words);
}

/* A lone 1 at place 1 has the transform exp(-2 pi i k / n). One length splits, and the other is prime. */
GRAPH_TEST(long_fourier_transforms) {
    for (int64_t length = 130; length <= 131; length++) {
        Node *pulse =
            graph_cast(graph, op_with_scalar(graph, PRIM_EQUAL, COUNTING(length), 1), FUSEL_FLOAT32);
        ComplexPair spectrum = op_fourier(graph, (ComplexPair){.real = pulse}, false);
        const float *real = values_of(test, spectrum.real), *imaginary = values_of(test, spectrum.imaginary);
        for (int k = 0; k < length; k++) {
            assert_float_equal(real[k], cos(2 * M_PI * k / (double)length), 2e-6);
            assert_float_equal(imaginary[k], -sin(2 * M_PI * k / (double)length), 2e-6);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_its_published_words),
        cmocka_unit_test(long_fourier_transforms),
        cmocka_unit_test(axes_move_repeat_and_split),
        cmocka_unit_test(depth_and_space_trade_places),
        cmocka_unit_test(pads_of_each_mode_and_any_length),
        cmocka_unit_test(patterns_follow_their_indices),
        cmocka_unit_test(activations_at_minus_one_and_two),
        cmocka_unit_test(elementwise_composites_at_the_edges),
        cmocka_unit_test(reductions_stay_wide_and_never_overflow),
        cmocka_unit_test(normalisations),
        cmocka_unit_test(extremes_sorts_and_scans),
        cmocka_unit_test(gathers),
        cmocka_unit_test(scatters),
        cmocka_unit_test(pools),
        cmocka_unit_test(products),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
