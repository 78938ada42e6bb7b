#include "base/lock.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>

#include "base/memory.h"
#include "base/thread_state.h"

enum { TALLIES = 64, NAP_NS = 50000, PATIENCE_NS = 10000000, SECOND_NS = 1000000000 };

/* Counts threads that hold a lock or wait for one. There are several, so that threads seldom share one. */
typedef struct Tally {
    alignas(CACHE_LINE) atomic_int holders;
} Tally;

static Tally tallies[TALLIES];
static atomic_int forks_waiting;
static _Thread_local int locks_held;

static Tally *own_tally(void) {
    static atomic_uint threads_seen;
    static _Thread_local Tally *own;
    if (!own) own = &tallies[threads_seen++ % TALLIES];
    return own;
}

static void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

bool lock_any_held(void) {
    return locks_held > 0;
}

void lock_join_holder(void) {
    if (locks_held++ == 0) own_tally()->holders++;
}

void lock_leave_holder(void) {
    if (--locks_held == 0) own_tally()->holders--;
}

static void hold_off_forks(void) {
    for (lock_join_holder(); locks_held == 1 && forks_waiting; lock_join_holder()) {
        lock_leave_holder();
        while (forks_waiting) nap();
    }
}

/* A fork from a callback cannot wait, since others may be waiting for its own locks. */
static void before_fork(void) {
    forks_waiting++;
    for (int i = 0; !locks_held && i < TALLIES; i++)
        while (tallies[i].holders) nap();
}

static void after_fork_in_parent(void) {
    forks_waiting--;
}

static void after_fork_in_child(void) {
    forks_waiting = 0;
    for (int i = 0; i < TALLIES; i++) tallies[i].holders = 0;
    own_tally()->holders = locks_held > 0;
}

__attribute__((constructor)) static void wait_at_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void lock_take(pthread_mutex_t *lock) {
    hold_off_forks();
    pthread_mutex_lock(lock);
}

bool lock_take_unless_interrupted(pthread_mutex_t *lock) {
    hold_off_forks();
    bool held = (interrupt_flag() ? pthread_mutex_trylock(lock) : pthread_mutex_lock(lock)) == 0;
    while (!held && !interrupt_pending()) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += PATIENCE_NS;
        until = (struct timespec){until.tv_sec + until.tv_nsec / SECOND_NS, until.tv_nsec % SECOND_NS};
        held = pthread_mutex_timedlock(lock, &until) == 0;
    }
    if (!held) lock_leave_holder();
    return held;
}

void lock_give(pthread_mutex_t *lock) {
    pthread_mutex_unlock(lock);
    lock_leave_holder();
}

void rwlock_take_to_read(pthread_rwlock_t *lock) {
    hold_off_forks();
    pthread_rwlock_rdlock(lock);
}

void rwlock_take_to_write(pthread_rwlock_t *lock) {
    hold_off_forks();
    pthread_rwlock_wrlock(lock);
}

void rwlock_give(pthread_rwlock_t *lock) {
    pthread_rwlock_unlock(lock);
    lock_leave_holder();
}
