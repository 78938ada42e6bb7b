/* Nothing about the host changes a result, and it can always stop the work. */
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/model.h"
#include "support/calls.h"
#include "support/scratch_folder.h"
#include "support/text_model.h"

static int leave(void **state) {
    fesetenv(FE_DFL_ENV);
    return text_model_release(state) || scratch_leave(state);
}

#define HOST_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, leave)

static void flush_and_round_up(void) {
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
}

static void on_odd_threads(void *calls, int wanted, fusel_work *work, void *argument) {
    for (int worker = 0; worker < wanted; worker++, ++*(int *)calls) {
        flush_and_round_up();
        work(argument, worker, wanted);
        assert_int_equal(fegetround(), FE_UPWARD);
    }
}

TEST(every_thread_rounds_to_nearest_and_keeps_subnormals) {
    enum { COUNT = 1 << 19 };
    static float x[COUNT], expected[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = i % 2 ? 0x1p-70F : 0x1.000002p0F;
        expected[i] = i % 2 ? 0x1p-140F : 0x1.000004p0F;
    }
    int calls = 0;
    for (int lent = 0; lent < 2; lent++) {
        flush_and_round_up();
        fusel_options options = options_default();
        options.threads = (Threads){3, lent ? on_odd_threads : NULL, &calls};
        fusel_model *model = text_model("x = input float32[?]; y = mul(x, x)", &options);
        fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
        assert_ok(fusel_run(call, &TENSOR(x, FLOAT32, COUNT), &TENSOR(y, FLOAT32, COUNT), NULL));
        fusel_call_free(call);
        assert_int_equal(fegetround(), FE_UPWARD);
        assert_true(memcmp((void *)y, (void *)expected, sizeof y) == 0);
    }
    assert_true(calls > 1);
}

static const char squares[] =
    "node { name: 'k' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_FLOAT"
    "  tensor_shape { dim { size: 2 } } float_val: [0.7, 1e-20] } } } }"
    "node { name: 'y' op: 'Mul' input: ['k', 'k'] }";

static void assert_squares_are_parsed_and_folded(void) {
    static const float expected[] = {0.7F * 0.7F, 1e-20F * 1e-20F};
    fusel_model *model = NULL;
    float y[2];
    assert_ok(fusel_load_bytes(squares, strlen(squares), NULL, &model));
    fusel_call *call = prepare_call(model, NO_NAMES, NAMES("y"), NULL);
    assert_ok(fusel_run(call, NULL, &TENSOR(y, FLOAT32, 2), NULL));
    fusel_call_free(call);
    fusel_model_free(model);
    assert_memory_equal(y, expected, sizeof y);
}

TEST(so_do_parsing_and_folding) {
    flush_and_round_up();
    assert_squares_are_parsed_and_folded();
}

static void *print_a_number(void *text, int output __attribute__((unused)),
                            const fusel_tensor *type __attribute__((unused)), size_t bytes) {
    snprintf(text, sizeof "1.25", "%g", 1.25);
    return context_alloc(scratch, bytes, 1);
}

TEST(the_decimal_point_is_never_a_comma) {
    write_text("comma", "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
    /* Its status is not 0, since the other categories are missing. */
    assert_int_not_equal(system("localedef -c -i ./comma ./odd 2>/dev/null"), -1);
    setenv("LOCPATH", ".", true);
    if (!setlocale(LC_NUMERIC, "odd")) skip();
    assert_squares_are_parsed_and_folded();
    fusel_call *call =
        prepare_call(text_model("k = const int8[] 1; y = Neg(k)", NULL), NO_NAMES, NAMES("y"), NULL);
    char inside[8], outside[8];
    assert_ok(fusel_run(call, NULL, &(fusel_tensor){0},
                        &(fusel_host){sizeof(fusel_host), inside, .allocate = print_a_number}));
    print_a_number(outside, 0, NULL, 0);
    setlocale(LC_NUMERIC, "C");
    fusel_call_free(call);
    assert_string_equal(inside, "1.25");
    assert_string_equal(outside, "1,25");
}

TEST(any_byte_but_zero_is_true) {
    enum { COUNT = 200 };
    fusel_model *model = text_model("x = input bool[?]; v = variable bool[?]; same = Equal(x, v);"
                                    "y = Cast(same) DstT=int8; copy = Assign(v, x)",
                                    NULL);
    fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
    uint8_t x[2 * COUNT], v[COUNT], y[COUNT];
    for (int64_t odd = 0; odd < COUNT; odd++) {
        memset(x, 1, sizeof x);
        memset(v, 1, sizeof v);
        fusel_tensor feed = TENSOR(x, BOOL, COUNT);
        feed.strided = true;
        feed.strides[0] = odd % 3;
        x[odd * feed.strides[0]] = 2;
        v[COUNT - 1 - odd] = 128;
        assert_ok((odd % 2 ? fusel_variable_set : fusel_variable_bind)(model, "v", &TENSOR(v, BOOL, COUNT)));
        assert_ok(fusel_run(call, &feed, &TENSOR(y, INT8, COUNT), NULL));
        for (int i = 0; i < COUNT; i++) assert_int_equal(y[i], 1);
        assert_int_equal(x[odd * feed.strides[0]] + v[COUNT - 1 - odd], 130);
    }
    fusel_call_free(call);
    /* A write still reaches bound memory that held such bytes. */
    call = prepare_call(model, NAMES("x"), NO_NAMES, NAMES("copy"));
    assert_ok(fusel_variable_bind(model, "v", &TENSOR(memset(v, 7, 2), BOOL, 2)));
    assert_ok(fusel_run(call, &TENSOR(((uint8_t[]){0, 9}), BOOL, 2), NULL, NULL));
    assert_memory_equal(v, "\0\1", 2);
    fusel_call_free(call);
}

enum { TICK_MICROSECONDS = 200000, PATIENCE_TICKS = 100 };

static volatile int interrupt;

static void raise_flag(int number __attribute__((unused))) {
    if (++interrupt > PATIENCE_TICKS) abort();
}

/* Each of these would take minutes or more, so a run that ends before patience does has heard the flag. */
static void assert_stops(fusel_model *model, const char *const *feeds, const fusel_tensor *inputs) {
    fusel_call *call = prepare_call(model, feeds, NAMES("y"), NULL);
    interrupt = 0;
    signal(SIGALRM, raise_flag);
    ualarm(TICK_MICROSECONDS, TICK_MICROSECONDS);
    fusel_host host = {.size = sizeof host, .interrupt = &interrupt, .threads = 1};
    fusel_status status = fusel_run(call, inputs, &(fusel_tensor){0}, &host);
    ualarm(0, 0);
    assert_refused(status, FUSEL_INTERRUPTED, "interrupted");
    fusel_call_free(call);
}

static fusel_tensor repeated(fusel_tensor tensor) {
    static int64_t zero;
    tensor.data = &zero;
    tensor.strided = true;
    return tensor;
}

#define ENDLESS (INT64_C(1) << 44)

TEST(an_interrupt_stops_one_long_line) {
    assert_stops(text_model("x = input float32[?]; k = const int32[] 2; y = TopKV2(x, k)", NULL), NAMES("x"),
                 (fusel_tensor[]){repeated(TENSOR(NULL, FLOAT32, ENDLESS))});
    assert_stops(text_model("x = input float32[1,?]; y = MatMul(x, x) transpose_b=1", NULL), NAMES("x"),
                 (fusel_tensor[]){repeated(TENSOR(NULL, FLOAT32, 1, ENDLESS))});
}

TEST(an_interrupt_stops_the_work_that_finds_a_shape) {
    assert_stops(
        text_model("x = input int64[?,?]; zero = const int32[] 0; square = MatMul(x, x);"
                   "rows = Max(square, zero); size = Max(rows, zero) keep_dims=1; y = Fill(size, zero)",
                   NULL),
        NAMES("x"), (fusel_tensor[]){repeated(TENSOR(NULL, INT64, 2000, 2000))});
}

TEST(an_interrupt_stops_the_wait_for_a_variable) {
    fusel_model *model = text_model("v = variable int8[1]; y = Neg(v)", NULL);
    pthread_mutex_lock(&model->variables[0].lock);
    assert_stops(model, NO_NAMES, NULL);
    pthread_mutex_unlock(&model->variables[0].lock);
}

TEST(an_interrupt_stops_loading) {
    fusel_options options = options_default();
    fusel_model *model = NULL;
    write_text("m", squares);
    interrupt = 1;
    assert_ok(fusel_options_set_interrupt(&options, &interrupt));
    assert_refused(fusel_load("m", &options, &model), FUSEL_INTERRUPTED, "interrupted");
    assert_refused(fusel_load_bytes(squares, strlen(squares), &options, &model), FUSEL_INTERRUPTED,
                   "interrupted");
}

TEST(an_unknown_option_lists_the_known_ones) {
    fusel_options options = options_default();
    assert_refused(fusel_options_set(&options, "thread", "1"), FUSEL_MISUSE, "are engine, threads, ");
    assert_refused(fusel_options_set(&options, "weights", "mmap"), FUSEL_MISUSE, "copy or map");
}

TEST(each_thread_looks_through_its_part_of_a_large_bool) {
    enum { BYTES = (1 << 19) + 1 };
    static uint8_t x[BYTES], y[BYTES];
    fusel_model *model = text_model("x = input bool[?]; y = LogicalNot(x)", NULL);
    fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
    static const int places[] = {0, BYTES / 3, BYTES / 3 + 1, BYTES - 1};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        x[places[i]] = 2;
        assert_ok(fusel_run(call, &TENSOR(x, BOOL, BYTES), &TENSOR(y, BOOL, BYTES),
                            &(fusel_host){sizeof(fusel_host), .threads = 3}));
        assert_int_equal(y[places[i]], 0);
        x[places[i]] = 0;
    }
    fusel_call_free(call);
}

TEST(an_interrupt_stops_explaining) {
    fusel_model *model = text_model("x = input float32[?]; y = Neg(x)", NULL);
    fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
    interrupt = 1;
    char *text;
    assert_int_equal(fusel_explain_until(call, &TENSOR(NULL, FLOAT32, 5), "text", &interrupt, &text),
                     FUSEL_INTERRUPTED);
    interrupt = 0;
    assert_ok(fusel_explain_until(call, &TENSOR(NULL, FLOAT32, 5), "text", &interrupt, &text));
    fusel_free(text);
    fusel_call_free(call);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOST_TEST(each_thread_looks_through_its_part_of_a_large_bool),
        HOST_TEST(an_interrupt_stops_explaining),
        HOST_TEST(every_thread_rounds_to_nearest_and_keeps_subnormals),
        HOST_TEST(so_do_parsing_and_folding),
        HOST_TEST(the_decimal_point_is_never_a_comma),
        HOST_TEST(any_byte_but_zero_is_true),
        HOST_TEST(an_interrupt_stops_one_long_line),
        HOST_TEST(an_interrupt_stops_the_work_that_finds_a_shape),
        HOST_TEST(an_interrupt_stops_the_wait_for_a_variable),
        HOST_TEST(an_interrupt_stops_loading),
        HOST_TEST(an_unknown_option_lists_the_known_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
