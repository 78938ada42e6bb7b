/* Arithmetic on the short rows of an embedding table. */
#ifndef FUSEL_OPS_TENSORFLOW_FEATURES_ROWS_H
#define FUSEL_OPS_TENSORFLOW_FEATURES_ROWS_H

#include "ops/tensorflow/features/features.h"

typedef float FourFloats __attribute__((vector_size(16), aligned(4), may_alias));

static inline void add_row(float *sum, const float *row, float weight, int64_t width) {
    int64_t i = 0;
    for (; i + 4 <= width; i += 4) *(FourFloats *)(sum + i) += *(const FourFloats *)(row + i) * weight;
    for (; i < width; i++) sum[i] += row[i] * weight;
}

/* What the sum of a segment of this size is divided by. `how` is a variant of segments.c. */
double divisor_for(int how, int64_t size);

/* Row i of `sums` is made of the table's rows that `sources` lists from starts[i] to before starts[i + 1]. */
typedef struct RowSums {
    const float *table;
    int64_t width;
    const int64_t *sources, *starts;
    int64_t count;
    const double *divisors; /* of each of the table's rows, or NULL */
    int how;
    float *sums;
} RowSums;

void sum_rows(const Hosting *hosting, const RowSums *job);

#endif
