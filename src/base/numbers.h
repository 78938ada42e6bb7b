/* Small integer helpers. */
#ifndef FUSEL_BASE_NUMBERS_H
#define FUSEL_BASE_NUMBERS_H

#include <stdint.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* For x >= 0 and step > 0. */
static inline int64_t ceil_div(int64_t x, int64_t step) {
    return x / step + (x % step != 0);
}

static inline int64_t round_up(int64_t x, int64_t step) {
    return ceil_div(x, step) * step;
}

static inline int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static inline int64_t magnitude(int64_t x) {
    return x < 0 ? -x : x;
}

#endif
