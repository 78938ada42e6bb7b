/* Random models on changing sizes. A call that has seen many must give the bits of a new one, and about the
 * values of plans for exact shapes; and it must touch nothing past the end of a tensor. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/call.h"
#include "schedule/verify.h"
#include "support/calls.h"
#include "support/text_model.h"

enum { ROWS = 4, COLUMNS = 6, GUARD_BYTES = 64 << 10, MOVES = 4, SIZES = 8, CHANNELS = 16 };

#define OPERANDS "w = variable float32[6,6]; i0 = const int32[] 0; i1 = const int32[] 1; i2 = const int32[] 2"
static const char prelude[] = "a = input float32[?,4,6]; whole = const int32[3] -1 4 6;" OPERANDS;
static const char prelude_of_sequences[] = "a = input float32[?,?,6]; whole = Shape(a);" OPERANDS;

/* Each makes @ from # and $, of one shape; % starts a name of its own. The last few mix the rows, or use
 * their number. */
static const char *const moves[] = {
    "@ = Tanh(#)",
    "@ = Mul(#, $)",
    "@ = Softmax(#)",
    "%s = Sum(#, i1) keep_dims=1; @ = AddV2($, %s)",
    "%s = Sum(#, i2) keep_dims=1; @ = AddV2($, %s)",
    "%k = const int32[1] 2; %r = ReverseV2(#, %k); %b = GatherV2(w, i1, i0); @ = Mul(%r, %b)",
    "%k = const int32[3] 1 0 2; %t = Transpose(#, %k); @ = Reshape(%t, whole)",
    "%k = const int32[2] 1 2; %s = Mean(#, %k) keep_dims=1; @ = Sub($, %s)",
    "@ = BatchMatMulV2(#, w)",
    "%s = BatchMatMulV2(#, $) adj_y=1; %p = Softmax(%s); @ = BatchMatMulV2(%p, $)",
    "%k = const int32[2] -1 6; %r = Reshape(#, %k); %m = MatMul(%r, w); @ = Reshape(%m, whole)",
    "%k = const int32[3] 0 2 1; %t = Transpose(#, %k); @ = Reshape(%t, whole)",
    "%c = ConcatV2(#, $, i2); %k = const int32[6] 11 0 3 3 7 1; @ = GatherV2(%c, %k, i2)",
    "%i = ArgMax(#, i2); %g = GatherV2(w, %i, i0); @ = AddV2(%g, $)",
    "%s = Shape(#); %t = Tanh($); @ = Reshape(%t, %s)",
    "%s = Shape(#); %v = const float32[] 2; @ = Fill(%s, %v)",
    ("%s = Shape(#); %n = GatherV2(%s, i0, i0); %r = Range(i0, %n, i1); %f = Cast(%r) DstT=float32;"
     "%k = const int32[3] -1 1 1; %c = Reshape(%f, %k); %x = Sin(%c); @ = AddV2($, %x)"),
    "%k = const int32[2] -1 48; %r = Reshape(#, %k); %p = Softmax(%r); @ = Reshape(%p, whole)",
    "%s = Mean(#, i0) keep_dims=1; @ = Sub($, %s)",
    "%k = const int32[1] 0; @ = ReverseV2(#, %k)",
    "%s = Size(#); %f = Cast(%s) DstT=float32; %l = Log(%f); @ = Mul($, %l)",
    "%c = Cumsum(#, i0); @ = Tanh(%c)",
    "%r = GatherV2(#, i1, i0); @ = AddV2($, %r)",
};
enum { ROW_MIXING_MOVES = 6 };

static char text[8192];

static void add_move(const char *move, int made, int first, int second) {
    char *end = text + strlen(text);
    for (*end++ = ';'; *move; move++) {
        int value = *move == '#' ? first : *move == '$' ? second : made;
        *end++ = strchr("@#$%", *move) ? (char)('a' + value) : *move;
        if (*move == '%') *end++ = '_';
    }
    *end = '\0';
}

/* The tensor ends where memory that may not be touched begins. */
static fusel_tensor guarded(fusel_tensor tensor, Random *random) {
    size_t bytes = (size_t)tensor_count(&tensor) * sizeof(float),
           size = (size_t)round_up((int64_t)bytes, GUARD_BYTES);
    char *memory = mmap(NULL, size + GUARD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED && mprotect(memory + size, GUARD_BYTES, PROT_NONE) == 0);
    float *values = tensor.data = memory + size - bytes;
    for (int64_t i = 0; i < tensor_count(&tensor); i++)
        values[i] = (float)random_between(random, -999, 999) / 1000;
    return tensor;
}

static void unguard(fusel_tensor tensor) {
    size_t bytes = (size_t)tensor_count(&tensor) * sizeof(float),
           size = (size_t)round_up((int64_t)bytes, GUARD_BYTES);
    munmap((char *)tensor.data + bytes - size, size + GUARD_BYTES);
}

static fusel_model *model_of(const char *engine, bool is_live, fusel_tensor weight) {
    fusel_options *options;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, "engine", engine));
    if (!is_live) assert_ok(fusel_options_set(options, "disable-pass", "live-extents"));
    fusel_model *model = text_model(text, options);
    fusel_options_free(options);
    weight = guarded(weight, &(Random){1});
    assert_ok(fusel_variable_set(model, "w", &weight));
    unguard(weight);
    return model;
}

/* Returns the bucket whose plan ran. */
static Bucket compare(fusel_call *used, fusel_call *exact, fusel_tensor type, Random *random) {
    fusel_call *fresh =
        prepare_call(used->model, NAMES("a"), NAMES(fusel_call_name(used, FUSEL_OUTPUTS, 0)), NULL);
    fusel_tensor x = guarded(type, random), got = guarded(type, random), again = {0}, wanted = {0};
    fusel_status status = fusel_run(exact, &x, &wanted, NULL);
    assert_int_equal(fusel_run(used, &x, &got, NULL), status);
    assert_int_equal(fusel_run(fresh, &x, &again, NULL), status);
    if (!status) assert_memory_equal(again.shape, wanted.shape, (size_t)type.rank * sizeof *type.shape);
    if (!status) assert_memory_equal(got.data, again.data, (size_t)tensor_count(&type) * sizeof(float));
    for (int64_t i = 0; !status && i < tensor_count(&type); i++) {
        float a = ((float *)got.data)[i], b = ((float *)wanted.data)[i];
        if (!(fabsf(a - b) <= 1e-3F * (1 + fabsf(b))))
            fail_msg("%s\nat %d rows, element %d is %g, not %g", text, (int)type.shape[0], (int)i, a, b);
    }
    Bucket bucket = status ? (Bucket){0} : fresh->idle->current->plan.bucket;
    fusel_call_free(fresh);
    fusel_free(again.data), fusel_free(wanted.data), unguard(x), unguard(got);
    return bucket;
}

static int compare_on_sizes(const char *engine, const char *output, fusel_tensor weight, fusel_tensor type,
                            int64_t about, Random *random) {
    fusel_call *used = prepare_call(model_of(engine, true, weight), NAMES("a"), NAMES(output), NULL);
    fusel_call *exact = prepare_call(model_of("vm", false, weight), NAMES("a"), NAMES(output), NULL);
    int live_runs = 0;
    for (int i = 0; i < SIZES; i++) {
        type.shape[0] = random_between(random, about, about + about / 3);
        live_runs += compare(used, exact, type, random).live.extent > 0;
    }
    fusel_call_free(used);
    fusel_call_free(exact);
    text_model_release(NULL);
    return live_runs;
}

static void draw_moves(Random *random, bool mixes_rows) {
    for (int made = 1; made <= MOVES; made++) {
        int choices = COUNT_OF(moves) - (mixes_rows ? 0 : ROW_MIXING_MOVES);
        add_move(moves[random_between(random, 0, choices - 1)], made, made - 1,
                 (int)random_between(random, 0, made - 1));
    }
}

static int compare_random_models(const char *engine, int count) {
    static const int64_t sizes[] = {14, 20, 50, 170, 700, 1500};
    int live_runs = 0;
    for (int seed = 1; seed <= count; seed++) {
        Random random = {(uint64_t)seed};
        strcpy(text, prelude);
        draw_moves(&random, seed % 3 == 0);
        live_runs +=
            compare_on_sizes(engine, "e", TENSOR(NULL, FLOAT32, COLUMNS, COLUMNS),
                             TENSOR(NULL, FLOAT32, 0, ROWS, COLUMNS), RANDOM_CHOICE(&random, sizes), &random);
    }
    return live_runs;
}

TEST(random_models_hold_on_the_vm) {
    int count = getenv("FUSEL_TEST_LARGE") ? 3000 : 60;
    assert_true(compare_random_models("vm", count) > count * SIZES / 3);
}

TEST(random_models_hold_on_other_engines) {
    assert_true(compare_random_models("native", getenv("FUSEL_TEST_LARGE") ? 60 : 2) > 0);
    assert_int_equal(compare_random_models("sim-ascend950", 2), 0);
}

/* Batches and lengths are often equal to each other, to 1 or to the width, where axes are easily confused. */
TEST(random_models_hold_on_sequences_of_any_length) {
    int count = getenv("FUSEL_TEST_LARGE") ? 3000 : 60, joined_runs = 0;
    for (int seed = 1; seed <= count; seed++) {
        Random random = {(uint64_t)seed};
        strcpy(text, prelude_of_sequences);
        draw_moves(&random, seed % 3 == 0);
        const char *output = RANDOM_CHOICE(&random, ((const char *[]){"b", "c", "e"}));
        fusel_call *calls[2];
        for (int i = 0; i < 2; i++)
            calls[i] = prepare_call(model_of("vm", i, TENSOR(NULL, FLOAT32, COLUMNS, COLUMNS)), NAMES("a"),
                                    NAMES(output), NULL);
        for (int i = 0; i < 2 * SIZES; i++) {
            int64_t batch = random_between(&random, 1, 7),
                    length = random_between(&random, 1, seed % 2 ? 7 : 40);
            joined_runs += compare(calls[1], calls[0], TENSOR(NULL, FLOAT32, batch, length, COLUMNS), &random)
                               .rows.batch > 0;
        }
        for (int i = 0; i < 2; i++) fusel_call_free(calls[i]);
        text_model_release(NULL);
    }
    assert_true(joined_runs > count * SIZES / 3);
}

TEST(a_convolution_takes_a_live_batch) {
    strcpy(text, "a = input float32[?,5,7,16]; w = variable float32[3,3,16,16];"
                 "c = Conv2D(a, w) strides=[1,1,1,1] padding='SAME'; y = Relu(c)");
    assert_true(compare_on_sizes("vm", "y", TENSOR(NULL, FLOAT32, 3, 3, CHANNELS, CHANNELS),
                                 TENSOR(NULL, FLOAT32, 0, 5, 7, CHANNELS), 33, &(Random){1}) > 0);
}

/* So many tasks are handed out in batches, which must end with the live ones. */
TEST(a_large_run_stops_at_its_extent) {
    strcpy(text, "a = input float32[?,100]; w = variable float32[6,6]; y = Softmax(a)");
    fusel_call *calls[2];
    for (int i = 0; i < 2; i++)
        calls[i] = prepare_call(model_of("vm", i, TENSOR(NULL, FLOAT32, COLUMNS, COLUMNS)), NAMES("a"),
                                NAMES("y"), NULL);
    assert_true(compare(calls[1], calls[0], TENSOR(NULL, FLOAT32, 33001, 100), &(Random){1}).live.extent);
    for (int i = 0; i < 2; i++) fusel_call_free(calls[i]);
    text_model_release(NULL);
}

TEST(a_thousand_sizes_take_few_plans) {
    strcpy(text, prelude);
    add_move("%m = BatchMatMulV2(#, w); @ = Softmax(%m)", 1, 0, 0);
    fusel_call *call = prepare_call(model_of("vm", true, TENSOR(NULL, FLOAT32, COLUMNS, COLUMNS)), NAMES("a"),
                                    NAMES("b"), NULL);
    static float x[1000][ROWS][COLUMNS], y[1000][ROWS][COLUMNS];
    for (int64_t size = 1; size <= 1000; size++)
        assert_ok(fusel_run(call, &TENSOR(x, FLOAT32, size, ROWS, COLUMNS),
                            &TENSOR(y, FLOAT32, size, ROWS, COLUMNS), NULL));
    assert_in_range(call_plans_made(call), 1, 70);
    char *report;
    assert_ok(fusel_explain(call, &TENSOR(NULL, FLOAT32, 100, ROWS, COLUMNS), "text", &report));
    assert_contains(report, "live extent a (Placeholder): axis 0 has a capacity of 112");
    fusel_free(report);
    fusel_call_free(call);
}

/* Rows past the live extent would index past the table. */
TEST(only_live_rows_can_fault) {
    strcpy(text,
           "a = input int32[?]; w = variable float32[1000]; i0 = const int32[] 0; y = GatherV2(w, a, i0)");
    fusel_call *call =
        prepare_call(model_of("vm", true, TENSOR(NULL, FLOAT32, 1000)), NAMES("a"), NAMES("y"), NULL);
    int32_t ids[1024] = {[999] = 1000};
    float y[1024];
    assert_ok(fusel_run(call, &TENSOR(ids, INT32, 999), &TENSOR(y, FLOAT32, 999), NULL));
    assert_refused(fusel_run(call, &TENSOR(ids, INT32, 1000), &TENSOR(y, FLOAT32, 1000), NULL), FUSEL_INVALID,
                   "node 'y'");
    assert_int_equal(call_plans_made(call), 1);
    fusel_call_free(call);
}

static void assert_verified(const Plan *plan, bool holds) {
    Error error = {0};
    assert_int_equal(verify_schedule(plan->schedule, &error), holds);
    if (!holds) assert_contains(error.message, "cannot be cut short");
}

/* Each of these would be sound at the capacity, and wrong at a shorter extent. */
TEST(the_verifier_refuses_a_corrupt_live_plan) {
    strcpy(text, prelude);
    add_move("@ = Softmax(#)", 1, 0, 0);
    fusel_call *call = prepare_call(model_of("vm", true, TENSOR(NULL, FLOAT32, COLUMNS, COLUMNS)), NAMES("a"),
                                    NAMES("b"), NULL);
    static float x[100][ROWS][COLUMNS], y[100][ROWS][COLUMNS];
    assert_ok(fusel_run(call, &TENSOR(x, FLOAT32, 100, ROWS, COLUMNS),
                        &TENSOR(y, FLOAT32, 100, ROWS, COLUMNS), NULL));
    const Plan *plan = &call->idle->current->plan;
    Program *program = plan->schedule->launches.items[0].program;
    Step *load = program->nest.steps.items[0],
         *store = program->nest.steps.items[program->nest.steps.count - 1];
    assert_true(plan->live_step && load->kind == STEP_LOAD && store->kind == STEP_STORE);
    assert_verified(plan, true);

    Step *accesses[] = {load, store};
    for (int i = 0; i < 2; i++) { /* the rows in reverse */
        View *view = &accesses[i]->address.view, original = *view;
        view->offset += view->strides[0] * (program->nest.extents[0] - 1);
        view->strides[0] *= -1;
        assert_verified(plan, false);
        *view = original;
    }
    store->address.buffer->is_live = false; /* its last rows would not be written */
    assert_verified(plan, false);
    store->address.buffer->is_live = true;
    LiveScale scale = program->live;
    program->live = (LiveScale){0}; /* it would run to the capacity */
    assert_verified(plan, false);
    program->live = (LiveScale){scale.step, 2 * scale.extent}; /* it would run twice as far as the extent */
    assert_verified(plan, false);
    program->live = scale;
    assert_verified(plan, true);
    fusel_call_free(call);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_models_hold_on_the_vm),
        cmocka_unit_test(random_models_hold_on_other_engines),
        cmocka_unit_test(random_models_hold_on_sequences_of_any_length),
        cmocka_unit_test(a_convolution_takes_a_live_batch),
        cmocka_unit_test(a_large_run_stops_at_its_extent),
        cmocka_unit_test_teardown(a_thousand_sizes_take_few_plans, text_model_release),
        cmocka_unit_test_teardown(the_verifier_refuses_a_corrupt_live_plan, text_model_release),
        cmocka_unit_test_teardown(only_live_rows_can_fault, text_model_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
