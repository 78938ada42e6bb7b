#include "codegen/cache/background.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread_state.h"

static _Atomic(LoadJob *) jobs;
static _Atomic pid_t serving; /* the process in which the thread runs, so a fork has none; or 0 */
static volatile int exiting;

LoadJob *load_job_new(Error *error) {
    LoadJob *job = memory_allocate(sizeof *job);
    if (job)
        *job = (LoadJob){.cx.error = error};
    else
        error_set(error, FUSEL_NO_MEMORY, "out of memory for the text of kernels");
    return job;
}

void load_job_free(LoadJob *job) {
    context_release(&job->cx);
    memory_free(job);
}

/* A job that comes just as the thread retires is taken either by it or by a new one. */
static bool goes_on(void) {
    if (jobs) return true;
    serving = 0;
    return jobs && atomic_exchange(&serving, getpid()) != getpid();
}

static void *serve(void *argument __attribute__((unused))) {
    OWN_THREAD_STATE(&exiting);
    do {
        for (LoadJob *job = atomic_exchange(&jobs, NULL), *next; job; job = next) {
            next = job->next;
            loader_finish(job->loader);
            load_job_free(job);
        }
    } while (goes_on());
    return NULL;
}

void wait_for_background_loads(void) {
    while (serving == getpid()) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void stop(void) {
    exiting = 1;
    wait_for_background_loads();
}

static void stop_at_exit(void) {
    atexit(stop);
}

/* The thread blocks all signals, which belong to the host's own threads. If it cannot start, the jobs wait
 * for the next attempt. */
static void start_serving(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, stop_at_exit);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, NULL) == 0)
        pthread_detach(thread);
    else
        serving = 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void load_in_background(LoadJob *job) {
    if (!loader_promise(job->loader)) {
        load_job_free(job);
        return;
    }
    job->cx.error = &job->own_error;
    job->next = jobs;
    while (!atomic_compare_exchange_weak(&jobs, &job->next, job)) continue;
    if (atomic_exchange(&serving, getpid()) != getpid()) start_serving();
}
