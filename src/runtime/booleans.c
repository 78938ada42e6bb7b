#include "runtime/booleans.h"

#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { LEAST_BYTES_FOR_A_THREAD = 128 << 10 };

/* Every run with a mask pays for this, so it goes at the speed of memory. */
static bool has_other_bytes(const uint8_t *bytes, int64_t count) {
    typedef uint64_t Words __attribute__((vector_size(16)));
    Words low = {0}, high = {0};
    int64_t i = 0;
    for (Words line[4]; i + CACHE_LINE <= count; i += CACHE_LINE) {
        for (int j = 0; j < 4; j++) memcpy(&line[j], bytes + i + j * sizeof(Words), sizeof(Words));
        low |= line[0] | line[1];
        high |= line[2] | line[3];
    }
    uint64_t all = low[0] | low[1] | high[0] | high[1];
    for (; i < count; i++) all |= bytes[i];
    return (all & ~UINT64_C(0x0101010101010101)) != 0;
}

/* Says whether any element from this axis on is neither 0 nor 1, and mends them all unless `to` is NULL. */
static bool visit(const Region *region, int axis, int64_t at, char *to) {
    const uint8_t *bytes = (const uint8_t *)region->start;
    if (axis == region->shape.rank) {
        bool other = bytes[at] > 1;
        if (to) to[at] = (char)(bytes[at] != 0);
        return other;
    }
    int64_t stride = region->strides[axis], count = stride ? region->shape.dims[axis] : 1;
    if (!to && stride == 1 && axis == region->shape.rank - 1) return has_other_bytes(bytes + at, count);
    bool found = false;
    for (int64_t i = 0; i < count; i++) found |= visit(region, axis + 1, at + i * stride, to);
    return found;
}

typedef struct ByteScan {
    const Region *region;
    atomic_bool found;
} ByteScan;

static void search_share(void *argument, int worker, int workers) {
    ByteScan *search = argument;
    int64_t span = search->region->span, share = ceil_div(span, workers), first = MIN(worker * share, span);
    if (has_other_bytes((const uint8_t *)search->region->start + first, MIN(share, span - first)))
        search->found = true;
}

bool booleans_need_mending(const Region *region, const Threads *threads) {
    if (region->dtype != FUSEL_BOOL || !region->start || !region->count || !region_on_host(region))
        return false;
    if (region->span > region->count) return visit(region, 0, region->offset, NULL);
    ByteScan search = {region, false};
    parallel_for(threads, (int)MIN(region->span / LEAST_BYTES_FOR_A_THREAD, MAX_THREADS), search_share,
                 &search);
    return search.found;
}

void booleans_mend(const Region *region, char *to) {
    visit(region, 0, region->offset, to);
}
