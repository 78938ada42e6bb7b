/* Whether strided tensors share memory. Two do if the distance between their ends is a sum of multiples of
 * their strides, which is searched for from the largest stride down. */
#include "base/numbers.h"
#include "runtime/region.h"

enum { SEARCH_BUDGET = 1 << 16 };

/* All sums of each term's stride taken from 0 to `most` times. Strides are in bytes, distinct and falling. */
typedef struct Sums {
    int count;
    struct Term {
        int64_t stride, most;
    } terms[2 * MAX_RANK];
    int64_t largest;
    int budget;
} Sums;

static void add_term(Sums *sums, int64_t stride, int64_t most) {
    if (!stride || !most) return;
    sums->largest += stride * most;
    int at = 0;
    while (at < sums->count && sums->terms[at].stride > stride) at++;
    if (at == sums->count || sums->terms[at].stride != stride) {
        for (int i = sums->count++; i > at; i--) sums->terms[i] = sums->terms[i - 1];
        sums->terms[at] = (struct Term){stride, 0};
    }
    sums->terms[at].most += most;
}

static void add_axes(Sums *sums, const Region *region, int first_axis) {
    for (int axis = first_axis; axis < region->shape.rank; axis++)
        add_term(sums, magnitude(region->strides[axis]) * dtype_size(region->dtype),
                 region->shape.dims[axis] - 1);
}

/* Whether the terms from `first` on, which make at most `largest`, can make a sum in [low, high]. */
static bool can_make(Sums *sums, int first, int64_t largest, int64_t low, int64_t high) {
    if (high < 0 || low > largest) return false;
    if (first == sums->count || --sums->budget < 0) return true;
    struct Term term = sums->terms[first];
    int64_t rest = largest - term.stride * term.most, most = MIN(term.most, high / term.stride);
    for (int64_t times = ceil_div(MAX(low - rest, 0), term.stride); times <= most; times++)
        if (can_make(sums, first + 1, rest, low - times * term.stride, high - times * term.stride))
            return true;
    return false;
}

bool regions_overlap(const Region *a, const Region *b) {
    if (!a->count || !b->count) return false;
    Sums sums = {.budget = SEARCH_BUDGET};
    add_axes(&sums, a, 0);
    add_axes(&sums, b, 0);
    /* Walk up from the first byte of one and down from the last byte of the other. */
    int64_t distance = (intptr_t)b->start + region_bytes(b) - 1 - (intptr_t)a->start;
    int64_t within_elements = dtype_size(a->dtype) - 1 + dtype_size(b->dtype) - 1;
    return can_make(&sums, 0, sums.largest, distance - within_elements, distance);
}

/* Whether two indices that first differ on this axis can name one element. */
static bool repeats_from(const Region *region, int axis) {
    int64_t stride = magnitude(region->strides[axis]) * dtype_size(region->dtype);
    Sums sums = {.budget = SEARCH_BUDGET};
    add_axes(&sums, region, axis + 1);
    int64_t distance = sums.largest - stride;
    add_axes(&sums, region, axis + 1);
    add_term(&sums, stride, region->shape.dims[axis] - 2);
    return can_make(&sums, 0, sums.largest, distance, distance);
}

bool region_check_writable(const Region *region, Subject subject, Error *error) {
    for (int axis = 0; axis < region->shape.rank && !region->dense; axis++)
        if (region->shape.dims[axis] > 1 && repeats_from(region, axis))
            return subject_fail(subject, error, FUSEL_INVALID,
                                "is written, but its strides name an element twice");
    return true;
}
