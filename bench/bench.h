/* What the benchmarks share. */
#ifndef FUSEL_BENCH_H
#define FUSEL_BENCH_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fusel.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline void check(fusel_status status) {
    if (status == FUSEL_OK) return;
    fprintf(stderr, "%s\n", fusel_error());
    exit(1);
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Seconds for one `step(argument, i)`: the median of nine batches, after one to warm up. `i` counts on. */
static inline double time_steps(void (*step)(void *, int), void *argument, int batch) {
    double times[10];
    for (int round = 0; round < 10; round++) {
        double start = seconds();
        for (int i = 0; i < batch; i++) step(argument, round * batch + i);
        times[round] = (seconds() - start) / batch;
    }
    qsort(times + 1, 9, sizeof *times, compare_doubles);
    return times[5];
}

#endif
