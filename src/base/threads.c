/* The pool. A caller reserves whichever helpers are free, so callers never wait for each other, and it takes
 * back any share that a helper has not begun, so a helper that gets no processor delays nobody. */
#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread_state.h"

/* A wait spins, then spins but lets other threads have the processor, then sleeps. */
enum { YIELD_AFTER_NS = 20000, SLEEP_AFTER_NS = 200000, SPINS_PER_CLOCK_READ = 32 };

/* A helper moves from OFFERED to WORKING to DONE; the caller makes every other move. */
typedef enum HelperState { FREE, RESERVED, OFFERED, WORKING, DONE } HelperState;

typedef struct Share {
    fusel_work *work;
    void *argument;
    int worker, workers;
} Share;

typedef struct Helper {
    alignas(CACHE_LINE) _Atomic HelperState state;
    atomic_int sleepers;
    Share share;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Helper;

static Helper helpers[MAX_THREADS - 1];
static atomic_int helper_count;
static atomic_bool growing;

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool spin_until(Helper *helper, HelperState state) {
    for (double start = 0;;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (atomic_load_explicit(&helper->state, memory_order_acquire) == state) return true;
            relax();
        }
        double now = clock_seconds() * 1e9;
        if (start == 0) start = now;
        if (now - start > SLEEP_AFTER_NS) return false;
        if (now - start > YIELD_AFTER_NS) sched_yield();
    }
}

/* Returns on any wake-up: a helper that was too late for one offer should be spinning at the next. */
static void sleep_once(Helper *helper, HelperState state) {
    pthread_mutex_lock(&helper->lock);
    helper->sleepers++;
    if (helper->state != state) pthread_cond_wait(&helper->changed, &helper->lock);
    helper->sleepers--;
    pthread_mutex_unlock(&helper->lock);
}

static void await(Helper *helper, HelperState state) {
    while (!spin_until(helper, state)) sleep_once(helper, state);
}

static void announce(Helper *helper, HelperState state) {
    helper->state = state;
    if (!helper->sleepers) return;
    /* Once the lock has been had, the sleeper is either waiting or has seen the state. */
    pthread_mutex_lock(&helper->lock);
    pthread_mutex_unlock(&helper->lock);
    pthread_cond_broadcast(&helper->changed);
}

static bool move(Helper *helper, HelperState from, HelperState to) {
    return atomic_compare_exchange_strong(&helper->state, &from, to);
}

static void do_share(const Share *share) {
    share->work(share->argument, share->worker, share->workers);
}

static void *serve(void *argument) {
    for (Helper *helper = argument;;) {
        await(helper, OFFERED);
        if (!move(helper, OFFERED, WORKING)) continue;
        do_share(&helper->share);
        announce(helper, DONE);
    }
    return NULL;
}

/* The thread blocks all signals, which belong to the host's own threads. It does not inherit the
 * affinity of its maker, which may be bound to one core. */
static bool start_helper(Helper *helper) {
    *helper = (Helper){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, serve, helper) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!started) return false;
    cpu_set_t processors;
    if (machine_affinity(&processors)) pthread_setaffinity_np(thread, sizeof processors, &processors);
    pthread_detach(thread);
    return true;
}

/* A forked child has none of its parent's threads. */
static void forget_helpers(void) {
    helper_count = 0;
    growing = false;
}

static bool forks_are_watched;

static void watch_forks(void) {
    forks_are_watched = pthread_atfork(NULL, NULL, forget_helpers) == 0;
}

static void grow_pool(int count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (!forks_are_watched || atomic_exchange(&growing, true)) return;
    while (helper_count < count && start_helper(&helpers[helper_count])) helper_count++;
    growing = false;
}

static void run_on_pool(int wanted, fusel_work *work, void *argument) {
    if (helper_count < wanted - 1) grow_pool(wanted - 1);
    Helper *team[MAX_THREADS];
    int workers = 1;
    for (int i = 0, count = helper_count; i < count && workers < wanted; i++)
        if (move(&helpers[i], FREE, RESERVED)) team[workers++] = &helpers[i];
    for (int i = 1; i < workers; i++) {
        team[i]->share = (Share){work, argument, i, workers};
        announce(team[i], OFFERED);
    }
    work(argument, 0, workers);
    for (int i = workers - 1; i > 0; i--) {
        if (!move(team[i], OFFERED, RESERVED)) continue;
        do_share(&team[i]->share);
        team[i]->state = DONE;
    }
    for (int i = 1; i < workers; i++) {
        await(team[i], DONE);
        atomic_store_explicit(&team[i]->state, FREE, memory_order_release);
    }
}

typedef struct SharedWork {
    fusel_work *work;
    void *argument;
    const volatile int *interrupt;
    bool caller_holds_lock;
} SharedWork;

static void work_in_own_state(void *argument, int worker, int workers) {
    const SharedWork *shared = argument;
    OWN_THREAD_STATE(shared->interrupt);
    if (shared->caller_holds_lock) lock_join_holder();
    shared->work(shared->argument, worker, workers);
    if (shared->caller_holds_lock) lock_leave_holder();
}

void parallel_for(const Threads *threads, int wanted, fusel_work *work, void *argument) {
    wanted = MIN(wanted, threads->count);
    if (wanted <= 1) {
        work(argument, 0, 1);
        return;
    }
    SharedWork shared = {work, argument, interrupt_flag(), lock_any_held()};
    if (threads->parallel_for)
        threads->parallel_for(threads->host, wanted, work_in_own_state, &shared);
    else
        run_on_pool(MIN(wanted, MAX_THREADS), work_in_own_state, &shared);
}
