#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/threads.h"
#include "support/testing.h"

enum { WORKERS = 5, CALLERS = 4 };

/* The counts are plain integers, so that TSan checks the pool's ordering too. */
typedef struct Tally {
    int calls[WORKERS], workers_seen[WORKERS];
} Tally;

static void count_call(void *argument, int worker, int workers) {
    Tally *tally = argument;
    tally->calls[worker]++;
    tally->workers_seen[worker] = workers;
}

static bool each_worker_runs_once(int wanted) {
    Tally tally = {{0}, {0}};
    parallel_for(&(Threads){.count = WORKERS}, wanted, count_call, &tally);
    int workers = tally.workers_seen[0];
    for (int i = 0; i < WORKERS; i++)
        if (tally.calls[i] != (i < workers) || (i < workers && tally.workers_seen[i] != workers))
            return false;
    return workers >= 1 && workers <= wanted;
}

static void *call_many_times(void *failures) {
    for (int i = 0; i < 2000; i++) *(int *)failures += !each_worker_runs_once(1 + i % (WORKERS + 2));
    return NULL;
}

TEST(concurrent_callers_each_get_every_share_once) {
    pthread_t callers[CALLERS];
    int failures[CALLERS] = {0};
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_many_times, &failures[i]), 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    for (int i = 0; i < CALLERS; i++) assert_int_equal(failures[i], 0);
}

/* Returns only if both shares run at once, or after ten seconds. */
static void meet(void *argument, int worker, int workers) {
    atomic_int *arrivals = argument;
    if (worker > 0) ++*arrivals;
    for (time_t start = time(NULL); workers > 1 && !*arrivals && time(NULL) - start < 10;) sched_yield();
    if (worker == 0 && *arrivals) ++*arrivals;
}

static bool runs_in_parallel(void) {
    atomic_int arrivals = 0;
    parallel_for(&(Threads){.count = 2}, 2, meet, &arrivals);
    return arrivals == 2;
}

TEST(idle_helpers_sleep_and_can_be_woken) {
    assert_true(runs_in_parallel());
    usleep(50000);
    clock_t before = clock();
    usleep(200000);
    assert_true(clock() - before < CLOCKS_PER_SEC / 20);
    assert_true(runs_in_parallel());
}

TEST(a_forked_child_has_a_pool_of_its_own) {
    assert_true(runs_in_parallel());
    pid_t child = fork();
    if (child == 0) _exit(runs_in_parallel() && each_worker_runs_once(WORKERS) ? 0 : 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void nest(void *successes, int worker, int workers) {
    ((int *)successes)[worker] = each_worker_runs_once(WORKERS) ? workers : 0;
}

TEST(work_may_start_more_work) {
    int successes[WORKERS] = {0};
    parallel_for(&(Threads){.count = WORKERS}, WORKERS, nest, successes);
    for (int i = 0; i < WORKERS; i++) assert_int_equal(successes[i], WORKERS);
}

TEST(only_processors_in_the_affinity_mask_are_available) {
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(threads_available(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_callers_each_get_every_share_once),
        cmocka_unit_test(idle_helpers_sleep_and_can_be_woken),
        cmocka_unit_test(a_forked_child_has_a_pool_of_its_own),
        cmocka_unit_test(work_may_start_more_work),
        cmocka_unit_test(only_processors_in_the_affinity_mask_are_available),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
