#include "ops/tensorflow/features/rows.h"

#include <math.h>

/* A longer segment is summed in pieces, and those in float64, as a kernel would. */
enum { LONGEST_IN_FLOAT32 = 64, WIDEST_STRIP = 16 };

double divisor_for(int how, int64_t size) {
    double entries = (double)MAX(size, 1);
    return how == SEGMENT_MEAN ? entries : how == SEGMENT_SQRT_N ? sqrt(entries) : 1;
}

/* Of `lanes` columns, which is a constant, so that the sums stay in registers. */
static inline __attribute__((always_inline)) void sum_piece(const RowSums *job, int64_t first, int64_t end,
                                                            int64_t column, int lanes, float divisor,
                                                            float *to) {
    FourFloats sums[WIDEST_STRIP / 4] = {0};
    const int64_t *sources = job->sources, last = job->starts[job->count] - 1, width = job->width;
    const float *table = job->table + column;
    for (int64_t i = first; i < end; i++) {
        prefetch(table + sources[MIN(i + ROWS_AHEAD, last)] * width + lanes - 1);
        const float *row = table + sources[i] * width;
        float weight = job->divisors ? (float)(1 / job->divisors[sources[i]]) : 1;
        if (lanes == 1) sums[0][0] += *row * weight;
#pragma GCC unroll 4
        for (int k = 0; k < lanes / 4; k++) sums[k] += ((const FourFloats *)row)[k] * weight;
    }
    if (lanes == 1) *to = sums[0][0] / divisor;
#pragma GCC unroll 4
    for (int k = 0; k < lanes / 4; k++) ((FourFloats *)to)[k] = sums[k] / divisor;
}

static inline __attribute__((always_inline)) void sum_strip(const RowSums *job, int64_t row, int64_t column,
                                                            int lanes) {
    int64_t first = job->starts[row], end = job->starts[row + 1];
    float divisor = (float)divisor_for(job->how, end - first), *to = job->sums + row * job->width + column;
    if (end - first <= LONGEST_IN_FLOAT32) {
        sum_piece(job, first, end, column, lanes, divisor, to);
        return;
    }
    double totals[WIDEST_STRIP] = {0};
    for (; first < end; first += LONGEST_IN_FLOAT32) {
        sum_piece(job, first, MIN(first + LONGEST_IN_FLOAT32, end), column, lanes, 1, to);
        for (int k = 0; k < lanes; k++) totals[k] += to[k];
    }
    for (int k = 0; k < lanes; k++) to[k] = (float)totals[k] / divisor;
}

/* The work is counted in rows and entries together. Gives the first row that starts at or after this much. */
static int64_t row_after(const RowSums *job, int64_t work) {
    int64_t low = 0;
    for (int64_t high = job->count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (middle + job->starts[middle] < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void sum_range(void *argument, int64_t first, int64_t end) {
    const RowSums job = *(const RowSums *)argument;
    first = row_after(&job, first);
    end = row_after(&job, end);
    for (int64_t i = job.starts[first]; i < MIN(job.starts[first] + ROWS_AHEAD, job.starts[end]); i++)
        prefetch_row(job.table + job.sources[i] * job.width, job.width * (int64_t)sizeof(float));
    for (int64_t row = first; row < end; row++) {
        int64_t column = 0;
        for (; column + WIDEST_STRIP <= job.width; column += WIDEST_STRIP)
            sum_strip(&job, row, column, WIDEST_STRIP);
        for (; column + 8 <= job.width; column += 8) sum_strip(&job, row, column, 8);
        for (; column + 4 <= job.width; column += 4) sum_strip(&job, row, column, 4);
        for (; column < job.width; column++) sum_strip(&job, row, column, 1);
    }
}

void sum_rows(const Hosting *hosting, const RowSums *job) {
    int64_t work = job->count + job->starts[job->count];
    host_share(hosting, work, work * (2 + MIN(job->width, INT16_MAX) / 4), sum_range, (void *)job);
}
