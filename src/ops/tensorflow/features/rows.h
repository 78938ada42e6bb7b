/* Arithmetic on the short rows of an embedding table. */
#ifndef FUSEL_OPS_TENSORFLOW_FEATURES_ROWS_H
#define FUSEL_OPS_TENSORFLOW_FEATURES_ROWS_H

#include "base/memory.h"

/* A table's rows are seldom in the cache, so this many are asked for early. */
enum { ROWS_AHEAD = 12 };

typedef float FourFloats __attribute__((vector_size(16), aligned(4), may_alias));

/* The processor finds the rest of a longer row by itself. */
static inline void prefetch_row(const float *row, int64_t width) {
    for (int64_t i = 0; i < width && i < 64; i += CACHE_LINE / sizeof *row) prefetch(row + i);
}

static inline void add_row(float *sum, const float *row, float weight, int64_t width) {
    int64_t i = 0;
    for (; i + 4 <= width; i += 4) *(FourFloats *)(sum + i) += *(const FourFloats *)(row + i) * weight;
    for (; i < width; i++) sum[i] += row[i] * weight;
}

static inline void divide_row(float *row, float divisor, int64_t width) {
    int64_t i = 0;
    for (; i + 4 <= width; i += 4) *(FourFloats *)(row + i) /= divisor;
    for (; i < width; i++) row[i] /= divisor;
}

#endif
