/* Caches that grow and ragged features: what is planned again, what is copied, and the bits that come out. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/call.h"
#include "support/calls.h"
#include "support/text_model.h"

enum { LAYERS = 4, HEADS = 2, WIDTH = 8, TOKENS = 20, CAPACITY = 16, ROW = HEADS * WIDTH };

static char text[4096];

#define APPEND(...) snprintf(text + strlen(text), sizeof text - strlen(text), __VA_ARGS__)

static fusel_model *model_with(const char *key, const char *value) {
    fusel_options *options;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, key, value));
    fusel_model *model = text_model(text, options);
    fusel_options_free(options);
    return model;
}

static void fill(float *values, int count, int seed) {
    for (int i = 0; i < count; i++) values[i] = sinf((float)(i * 7 + seed * 13));
}

static fusel_call *decoder(const char *key, const char *value) {
    strcpy(text, "h0 = input float32[2,?,8]; w = variable float32[8,8]; axis = const int32[] 1");
    APPEND("; size = Size(past0); wide = Cast(size) DstT=float32; scale = Rsqrt(wide)");
    for (int i = 0; i < LAYERS; i++) {
        APPEND("; past%d = input float32[2,?,8]; q%d = BatchMatMulV2(h%d, w)", i, i, i);
        APPEND("; present%d = ConcatV2(past%d, q%d, axis)", i, i, i);
        APPEND("; s%d = BatchMatMulV2(q%d, present%d) adj_y=1; t%d = Mul(s%d, scale)", i, i, i, i, i);
        APPEND("; p%d = Softmax(t%d)", i, i);
        APPEND("; a%d = BatchMatMulV2(p%d, present%d); o%d = BatchMatMulV2(a%d, w)", i, i, i, i, i);
        APPEND("; h%d = AddV2(h%d, o%d)", i + 1, i, i);
    }
    fusel_model *model = model_with(key, value);
    float weights[WIDTH * WIDTH];
    fill(weights, WIDTH * WIDTH, 1);
    assert_ok(fusel_variable_set(model, "w", &TENSOR(weights, FLOAT32, WIDTH, WIDTH)));
    return prepare_call(model, NAMES("past0", "past1", "past2", "past3", "h0"),
                        NAMES("present0", "present1", "present2", "present3", "h4"), NULL);
}

/* Starts from one token in each cache, and keeps each token's result. */
static void decode(fusel_call *call, int64_t capacity, float results[TOKENS][ROW]) {
    float caches[LAYERS][HEADS * CAPACITY * WIDTH], token[ROW];
    fusel_tensor inputs[LAYERS + 1];
    for (int i = 0; i < LAYERS; i++) {
        inputs[i] = TENSOR(caches[i], FLOAT32, HEADS, 1, WIDTH);
        inputs[i].strided = true;
        memcpy(inputs[i].strides, (int64_t[]){CAPACITY * WIDTH, WIDTH, 1}, 3 * sizeof(int64_t));
        fill(caches[i], HEADS * CAPACITY * WIDTH, i);
    }
    for (int step = 0; step < TOKENS; step++) {
        fusel_tensor outputs[LAYERS + 1] = {0};
        fusel_growth growth[LAYERS + 1] = {0};
        for (int i = 0; i < LAYERS; i++)
            growth[i] = (fusel_growth){inputs[i].strided ? capacity : 0, .axis = 1};
        fill(token, ROW, step);
        inputs[LAYERS] = TENSOR(token, FLOAT32, HEADS, 1, WIDTH);
        assert_ok(fusel_run(call, inputs, outputs, &(fusel_host){sizeof(fusel_host), .growth = growth}));
        memcpy(results[step], outputs[LAYERS].data, sizeof results[step]);
        fusel_free(outputs[LAYERS].data);
        assert_false(growth[LAYERS].continued);
        for (int i = 0; i < LAYERS; i++) {
            assert_true(growth[i].continued && growth[i].output == i && growth[i].axis == 1);
            assert_int_equal(outputs[i].shape[1], step + 2);
            assert_int_equal(outputs[i].data == caches[i], step + 2 <= capacity);
            if (!inputs[i].strided) fusel_free(inputs[i].data);
            inputs[i] = outputs[i];
        }
    }
    for (int i = 0; i < LAYERS; i++) fusel_free(inputs[i].data);
}

TEST(a_cache_grows_in_place_with_the_bits_of_a_copy) {
    static const char *const options[][2] = {{"engine", "vm"},
                                             {"engine", "sim-ascend950"},
                                             {"engine", "sim-ascend-a2"},
                                             {"disable-pass", "divide"}};
    float first[TOKENS][ROW], copied[TOKENS][ROW], grown[TOKENS][ROW];
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        fusel_call *call = decoder(options[i][0], options[i][1]);
        decode(call, CAPACITY, grown);
        decode(call, 0, copied);
        fusel_call_free(call);
        assert_memory_equal(grown, copied, sizeof grown);
        if (i == 0) memcpy(first, grown, sizeof first);
        for (int k = 0; k < TOKENS * ROW; k++)
            assert_float_equal(grown[k / ROW][k % ROW], first[k / ROW][k % ROW],
                               1e-2 + 1e-4 * fabsf(first[k / ROW][k % ROW]));
    }
}

TEST(a_token_plans_the_attention_of_one_layer) {
    float results[TOKENS][ROW];
    fusel_call *call = decoder("engine", "vm");
    decode(call, CAPACITY, results);
    /* And before, between and after the layers; once more where the room runs out; and a few tokens ahead. */
    assert_in_range(call_plans_made(call), TOKENS + 4, TOKENS + 4 + 7);
    fusel_call_free(call);
}

TEST(lengths_that_rise_evenly_are_planned_ahead) {
    strcpy(text, "x = input float32[2,?]; one = const int32[] 1; y = Sum(x, one)");
    fusel_call *call = prepare_call(model_with("threads", "3"), NAMES("x"), NAMES("y"), NULL);
    float ones[2 * 3 * 100], sums[2];
    for (int i = 0; i < 2 * 3 * 100; i++) ones[i] = 1;
    int64_t plans = 0, runs_that_planned = 0;
    double seconds = 0;
    for (int length = 3; length <= 3 * 100; length += 3) {
        int64_t before = plans;
        assert_ok(fusel_run(call, &TENSOR(ones, FLOAT32, 2, length), &TENSOR(sums, FLOAT32, 2), NULL));
        assert_true(sums[0] == (float)length && sums[1] == (float)length);
        assert_ok(fusel_call_planning(call, &plans, &seconds));
        runs_that_planned += plans > before;
    }
    assert_in_range(plans, 100, 107);
    assert_in_range(runs_that_planned, 1, 20);
    assert_true(seconds > 0);
    fusel_call_free(call);
}

/* The target's last element is its only 2, so no plan for it can be made without its data. */
TEST(a_run_ahead_reads_no_data_that_is_not_there) {
    strcpy(text, "x = input float32[?]; dims = input int32[?]; y = Reshape(x, dims)");
    fusel_call *call = prepare_call(model_with("threads", "2"), NAMES("x", "dims"), NAMES("y"), NULL);
    float x[2] = {1, 2};
    for (int pass = 0; pass < 2; pass++)
        for (int rank = 1; rank <= 12; rank += 1 + (pass == 0 && rank > 5)) {
            int32_t *dims = test_malloc((size_t)rank * sizeof *dims);
            for (int i = 0; i < rank; i++) dims[i] = 1 + (i == rank - 1);
            fusel_tensor y = {0};
            assert_ok(fusel_run(call, (fusel_tensor[]){TENSOR(x, FLOAT32, 2), TENSOR(dims, INT32, rank)}, &y,
                                NULL));
            assert_true(y.rank == rank && y.shape[rank - 1] == 2);
            fusel_free(y.data);
            test_free(dims);
        }
    fusel_call_free(call);
}

TEST(a_scaled_cache_is_not_copied) {
    strcpy(text, "q = input float32[1,2]; k = input float32[?,2]; half = const float32[] 0.5; turn = const "
                 "int32[2] 1 0;"
                 "turned = Transpose(k, turn); scaled = Mul(turned, half); y = MatMul(q, scaled)");
    fusel_model *model = model_with("engine", "vm");
    assert_runs(model, "q = float32[1,2] 2 4; k = float32[4,2] 1 2 3 4 5 6 7 8",
                "y = float32[1,4] 5 11 17 23");
    fusel_call *call = prepare_call(model, NAMES("q", "k"), NAMES("y"), NULL);
    Plan plan;
    assert_ok(call_plan(call, (fusel_tensor[]){TENSOR(NULL, FLOAT32, 1, 2), TENSOR(NULL, FLOAT32, 4096, 2)},
                        &plan));
    assert_in_range(plan.schedule->workspace_bytes, 0, 1024);
    plan_release(&plan);
    fusel_call_free(call);
}

TEST(room_that_cannot_be_is_refused) {
    strcpy(text, "x = input float32[2,?]; axis = const int32[] 1; y = ConcatV2(x, x, axis)");
    fusel_call *call = prepare_call(model_with("engine", "vm"), NAMES("x"), NAMES("y"), NULL);
    float values[16] = {0};
    fusel_tensor x = TENSOR(values, FLOAT32, 2, 2), y = {0};
    fusel_host host = {sizeof host, .growth = &(fusel_growth){8, .axis = 2}};
    assert_refused(fusel_run(call, &x, &y, &host), FUSEL_MISUSE, "an axis that it lacks");
    host.growth->axis = 1;
    assert_refused(fusel_run(call, &x, &y, &host), FUSEL_INVALID, "input 'x'");
    fusel_call_free(call);
}

enum { FEATURES = 5, LONGEST = 12, TABLE_ROWS = 70 };

/* Row r of table t holds r + t. */
static fusel_call *pooled_features(void) {
    strcpy(text, "zero = const int32[] 0; one = const int32[] 1");
    for (int i = 0; i < FEATURES; i++) {
        APPEND("; ids%d = input int32[2,?]; table%d = const int32[%d,1]", i, i, TABLE_ROWS);
        for (int row = 0; row < TABLE_ROWS; row++) APPEND(" %d", row + i);
        APPEND("; rows%d = GatherV2(table%d, ids%d, zero); sum%d = Sum(rows%d, one)", i, i, i, i, i);
    }
    APPEND("; all = ConcatV2(sum0, sum1, sum2, sum3, sum4, one); y = Neg(all)");
    return prepare_call(model_with("engine", "vm"), NAMES("ids0", "ids1", "ids2", "ids3", "ids4"), NAMES("y"),
                        NULL);
}

TEST(features_of_independent_lengths_share_a_plan_for_each_length) {
    fusel_call *call = pooled_features();
    Random random = {1};
    int32_t ids[FEATURES][2 * LONGEST], got[2][FEATURES];
    fusel_tensor inputs[FEATURES], y = TENSOR(got, INT32, 2, FEATURES);
    for (int request = 0; request < 500; request++) {
        int32_t wanted[2][FEATURES] = {0};
        for (int i = 0; i < FEATURES; i++) {
            int64_t length = random_between(&random, 0, LONGEST);
            inputs[i] = TENSOR(ids[i], INT32, 2, length);
            for (int k = 0; k < 2 * length; k++) {
                ids[i][k] = (int32_t)random_between(&random, 0, TABLE_ROWS - 1);
                wanted[k / length][i] -= ids[i][k] + i;
            }
        }
        assert_ok(fusel_run(call, inputs, &y, NULL));
        assert_memory_equal(got, wanted, sizeof got);
    }
    assert_in_range(call_plans_made(call), LONGEST + 2, LONGEST + 4);
    for (int i = 0; i < FEATURES; i++) {
        for (int k = 0; k < FEATURES; k++) {
            inputs[k] = TENSOR(ids[k], INT32, 2, 1 + k);
            for (int at = 0; at < 2 * LONGEST; at++) ids[k][at] = k == i ? TABLE_ROWS : 0;
        }
        assert_int_equal(fusel_run(call, inputs, &y, NULL), FUSEL_INVALID);
        snprintf(text, sizeof text, "node 'rows%d' (GatherV2)", i);
        assert_contains(fusel_error(), text);
    }
    fusel_call_free(call);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_cache_grows_in_place_with_the_bits_of_a_copy, text_model_release),
        cmocka_unit_test_teardown(a_token_plans_the_attention_of_one_layer, text_model_release),
        cmocka_unit_test_teardown(lengths_that_rise_evenly_are_planned_ahead, text_model_release),
        cmocka_unit_test_teardown(a_run_ahead_reads_no_data_that_is_not_there, text_model_release),
        cmocka_unit_test_teardown(a_scaled_cache_is_not_copied, text_model_release),
        cmocka_unit_test_teardown(room_that_cannot_be_is_refused, text_model_release),
        cmocka_unit_test_teardown(features_of_independent_lengths_share_a_plan_for_each_length,
                                  text_model_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
