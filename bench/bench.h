/* What the benchmarks share. */
#ifndef FUSEL_BENCH_H
#define FUSEL_BENCH_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/threads.h"
#include "fusel.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline void check(fusel_status status) {
    if (status == FUSEL_OK) return;
    fprintf(stderr, "%s\n", fusel_error());
    exit(1);
}

/* The yardstick of memory-bound work. */
typedef struct Copy {
    char *to, *from;
    int64_t bytes;
} Copy;

static inline void copy_share(void *argument, int worker, int workers) {
    const Copy *copy = argument;
    int64_t first = copy->bytes * worker / workers, end = copy->bytes * (worker + 1) / workers;
    memcpy(copy->to + first, copy->from + first, (size_t)(end - first));
}

static inline void copy_in_parallel(const Threads *threads, Copy *copy) {
    parallel_for(threads, threads->count, copy_share, copy);
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Seconds for one `step(argument, i)`: the median of the batches that fit in half a second, and of at least
 * three, after one to warm up. `i` counts on from batch to batch. */
static inline double time_steps(void (*step)(void *, int), void *argument, int batch) {
    enum { FEWEST = 3, MOST = 200 };
    double times[1 + MOST], begun = seconds();
    int rounds = 0;
    for (; rounds <= FEWEST || (rounds <= MOST && seconds() - begun < 0.5); rounds++) {
        double start = seconds();
        for (int i = 0; i < batch; i++) step(argument, rounds * batch + i);
        times[rounds] = (seconds() - start) / batch;
    }
    qsort(times + 1, (size_t)rounds - 1, sizeof *times, compare_doubles);
    return times[1 + (rounds - 1) / 2];
}

#endif
