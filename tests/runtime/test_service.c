/* What a service that runs for months needs: many threads, forks, and memory that does not grow. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/call.h"
#include "support/calls.h"
#include "support/text_model.h"

enum { THREADS = 4, LONGEST = 1 << 19 };

static int32_t ones[LONGEST];
static fusel_model *model;
static fusel_call *total, *transfer, *transfer_back;

/* "total" sums x[:length]. The transfers move one unit between two variables, and fetch their sum. */
static int set_up(void **state __attribute__((unused))) {
    for (int i = 0; i < LONGEST; i++) ones[i] = 1;
    fusel_builder *builder = new_builder();
    fusel_build_input(builder, "x", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "length", &SCALAR(NULL, INT32));
    fusel_build_node(builder, "head", "slice", NAMES("x", "", "length"));
    fusel_build_node(builder, "total", "reduce_sum", NAMES("head"));
    fusel_build_node(builder, "sum", "reduce_sum", NAMES("x"));
    fusel_build_constant(builder, "one", &SCALAR(ones, INT32));
    fusel_build_variable(builder, "left", &SCALAR(NULL, INT32));
    fusel_build_variable(builder, "right", &SCALAR(NULL, INT32));
    fusel_build_node(builder, "take_left", "AssignSub", NAMES("left", "one"));
    fusel_build_node(builder, "give_right", "AssignAdd", NAMES("right", "one"));
    fusel_build_node(builder, "transfer", "add", NAMES("take_left", "give_right"));
    fusel_build_node(builder, "take_right", "AssignSub", NAMES("right", "one"));
    fusel_build_node(builder, "give_left", "AssignAdd", NAMES("left", "one"));
    fusel_build_node(builder, "transfer_back", "add", NAMES("take_right", "give_left"));
    model = finish_model(builder, "threads", "3");
    assert_ok(fusel_variable_set(model, "left", &SCALAR(ones, INT32)));
    assert_ok(fusel_variable_set(model, "right", &SCALAR(ones, INT32)));
    total = prepare_call(model, NAMES("x", "length"), NAMES("total"), NULL);
    transfer = prepare_call(model, NO_NAMES, NAMES("transfer"), NULL);
    transfer_back = prepare_call(model, NO_NAMES, NAMES("transfer_back"), NULL);
    return 0;
}

static int tear_down(void **state __attribute__((unused))) {
    fusel_call_free(total);
    fusel_call_free(transfer);
    fusel_call_free(transfer_back);
    fusel_model_free(model);
    return 0;
}

static bool gives(fusel_call *call, const fusel_tensor *inputs, int32_t expected) {
    int32_t result = -1;
    return fusel_run(call, inputs, &SCALAR(&result, INT32), NULL) == FUSEL_OK && result == expected;
}

static bool totals(int32_t size, int32_t length) {
    return gives(total, (fusel_tensor[]){TENSOR(ones, INT32, size), SCALAR(&length, INT32)}, length);
}

typedef struct Client {
    pthread_t thread;
    Random random;
    int failures;
} Client;

/* There are more shapes than the cache holds, so plans are evicted while others run them. */
static void *be_a_client(void *argument) {
    Client *client = argument;
    for (int i = 0; i < 600; i++) {
        int32_t size = i % 50 ? (int32_t)random_between(&client->random, 8, 80) : LONGEST;
        client->failures += !totals(size, size - (int32_t)random_between(&client->random, 0, 7));
        client->failures += !gives(i % 3 ? transfer : transfer_back, NULL, 2);
    }
    return NULL;
}

TEST(many_threads_share_one_model_and_its_calls) {
    Client clients[THREADS];
    for (int i = 0; i < THREADS; i++) {
        clients[i] = (Client){.random = {(uint64_t)i}};
        assert_int_equal(pthread_create(&clients[i].thread, NULL, be_a_client, &clients[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(clients[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) assert_int_equal(clients[i].failures, 0);
    int32_t right = 0;
    assert_ok(fusel_variable_get(model, "right", &SCALAR(&right, INT32)));
    assert_int_equal(right, 1 + THREADS * 200);
}

TEST(a_forked_child_runs_old_plans_and_makes_new_ones) {
    assert_true(totals(LONGEST, LONGEST));
    pid_t child = fork();
    if (child == 0) _exit(totals(LONGEST, LONGEST) && totals(LONGEST, LONGEST - 1) ? 0 : 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static atomic_bool forks_are_over;

static void *run_until_forks_are_over(void *argument) {
    Client *client = argument;
    while (!forks_are_over)
        client->failures += !totals(9, 9) + !gives(transfer, NULL, 2) + !gives(transfer_back, NULL, 2);
    return NULL;
}

/* The child neither waits for a thread that it does not have, nor sees half of a transfer. */
TEST(a_fork_may_come_while_other_threads_run) {
    Client clients[THREADS] = {0};
    assert_true(totals(9, 9) && gives(transfer, NULL, 2) && gives(transfer_back, NULL, 2));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&clients[i].thread, NULL, run_until_forks_are_over, &clients[i]), 0);
    int status = 0;
    for (int i = 0; i < 20 && !status; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            _exit(totals(9, 9) && gives(transfer, NULL, 2) && gives(transfer_back, NULL, 2) ? 0 : 1);
        }
        if (waitpid(child, &status, 0) != child) status = -1;
    }
    forks_are_over = true;
    for (int i = 0; i < THREADS; i++) pthread_join(clients[i].thread, NULL);
    assert_int_equal(status, 0);
    for (int i = 0; i < THREADS; i++) assert_int_equal(clients[i].failures, 0);
}

TEST(recent_plans_are_found_again_by_shape_and_by_value) {
    for (int round = 0; round < 3; round++)
        for (int32_t size = 20; size < 30; size++)
            for (int32_t length = 1; length <= 10; length++) assert_true(totals(size, length));
    assert_int_equal(call_plans_made(total), 100);
}

TEST(a_growing_slice_does_not_crowd_out_other_plans) {
    assert_true(totals(7, 7));
    for (int32_t length = 1; length <= 512; length++) assert_true(totals(LONGEST, length));
    assert_int_equal(total->cache.count, 1 + MAX_PLANS_PER_KEY);
}

/* A sanitizer has a heap of its own, of which mallinfo2 sees nothing. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

static size_t heap_in_use(void) {
    if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* `make test-large` is the full-size run. */
TEST(memory_stays_flat_over_many_shapes) {
    int32_t shapes = getenv("FUSEL_TEST_LARGE") ? 100000 : 4000;
    size_t when_full = 0;
    for (int32_t i = 0; i < shapes; i++) {
        assert_true(totals(100 + i, 100));
        if (i == 1000) when_full = heap_in_use();
    }
    assert_in_range(total->cache.bytes, PASSING_BYTES / 2, PASSING_BYTES + PASSING_BYTES / 8);
    assert_in_range(heap_in_use(), 1, when_full + when_full / 50);
}

TEST(the_cache_grows_for_sizes_that_come_in_turn) {
    enum { SIZES = 600, ROUNDS = 5 };
    int64_t made_before_last = 0;
    for (int round = 0; round < ROUNDS; round++) {
        made_before_last = call_plans_made(total);
        for (int32_t size = 100; size < 100 + SIZES; size++) assert_true(totals(size, 100));
    }
    assert_true(total->cache.bytes > 2 * PASSING_BYTES);
    assert_int_equal(call_plans_made(total), made_before_last);
}

static int64_t workspace_after(fusel_call *call, int64_t rows, int runs) {
    int32_t sums[64];
    fusel_tensor x = TENSOR(ones, INT32, rows, 64);
    x.strided = true, x.strides[1] = 1;
    for (int i = 0; i < runs; i++) assert_ok(fusel_run(call, &x, &TENSOR(sums, INT32, 64), NULL));
    return call->idle->workspace.bytes;
}

TEST(the_workspace_of_a_large_run_goes_once_runs_have_long_been_small) {
    fusel_model *scans = text_model(
        "x = input int32[?,64]; s = cumsum(x) axis=0; zero = const int32[] 0; y = Sum(s, zero)", NULL);
    fusel_call *call = prepare_call(scans, NAMES("x"), NAMES("y"), NULL);
    int64_t large = workspace_after(call, 1 << 15, 1);
    assert_true(large >= 8 << 20);
    assert_int_equal(workspace_after(call, 4, RUNS_BETWEEN_TRIMS), large);
    assert_in_range(workspace_after(call, 4, RUNS_BETWEEN_TRIMS), 1, 4096);
    fusel_call_free(call);
}

TEST(many_calls_share_one_budget_for_plans) {
    enum { CALLS = 40, SIZES = 256 };
    fusel_call *calls[CALLS];
    for (int i = 0; i < CALLS; i++) calls[i] = prepare_call(model, NAMES("x"), NAMES("sum"), NULL);
    for (int32_t size = 1; size <= SIZES; size++)
        for (int i = 0; i < CALLS; i++) assert_true(gives(calls[i], &TENSOR(ones, INT32, size), size));
    size_t bytes = 0;
    for (int i = 0; i < CALLS; i++) {
        assert_in_range(calls[i]->cache.count, 5, SIZES - 1);
        bytes += calls[i]->cache.bytes;
        fusel_call_free(calls[i]);
    }
    assert_in_range(bytes, SHARED_CACHED_BYTES / 2, SHARED_CACHED_BYTES + SHARED_CACHED_BYTES / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(many_threads_share_one_model_and_its_calls, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_fork_may_come_while_other_threads_run, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_forked_child_runs_old_plans_and_makes_new_ones, set_up, tear_down),
        cmocka_unit_test_setup_teardown(recent_plans_are_found_again_by_shape_and_by_value, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_growing_slice_does_not_crowd_out_other_plans, set_up, tear_down),
        cmocka_unit_test_setup_teardown(memory_stays_flat_over_many_shapes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_cache_grows_for_sizes_that_come_in_turn, set_up, tear_down),
        cmocka_unit_test_teardown(the_workspace_of_a_large_run_goes_once_runs_have_long_been_small,
                                  text_model_release),
        cmocka_unit_test_setup_teardown(many_calls_share_one_budget_for_plans, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
