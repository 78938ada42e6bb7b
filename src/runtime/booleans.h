/* Any byte but 0 is true to the libraries that give us tensors, and kernels know only 0 and 1. */
#ifndef FUSEL_RUNTIME_BOOLEANS_H
#define FUSEL_RUNTIME_BOOLEANS_H

#include "base/threads.h"
#include "runtime/region.h"

/* Whether it is bool, in host memory, and has an element that is neither. */
bool booleans_need_mending(const Region *region, const Threads *threads);
/* Writes each element as 0 or 1, to the same place in the span at `to`, which may be its own. */
void booleans_mend(const Region *region, char *to);

/* For memory that is ours. */
static inline void booleans_mend_in_place(const Region *region) {
    if (booleans_need_mending(region, &(Threads){.count = 1})) booleans_mend(region, region->start);
}

#endif
