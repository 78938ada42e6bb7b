/* How threads share a tile, which they hold in registers. They are one block, or for a long row a cluster of
 * blocks, which are numbered through as if they were one.
 *
 * Each axis gets some bits of the thread's number, the innermost axis the lowest. Along an axis a thread
 * takes `repeats` elements, `threads` apart; on the innermost one it takes as many packs. A value that
 * lacks an axis is the same in all the threads along it. So a broadcast costs nothing, and a reduction is
 * over a thread's own elements and then over some bits of its number. */
#ifndef FUSEL_TARGETS_CUDA_SPREAD_H
#define FUSEL_TARGETS_CUDA_SPREAD_H

#include "schedule/program.h"

enum {
    WARP = 32,
    PACK_BYTES = 16,
    BLOCK_ELEMENTS = 16 << 10, /* of one value, that a block can hold beside some others */
    LARGEST_CLUSTER = 8,
    MOST_SHARED_BYTES = 40 << 10,
};

typedef struct Spread {
    int block, cluster; /* threads in a block, and blocks */
    int pack;
    int threads[MAX_AXES], repeats[MAX_AXES];
} Spread;

Spread spread_for(const Program *program, const Target *target);
/* The longest row of this nest that a block can hold. */
int64_t row_in_a_block(const Nest *nest);
/* The elements that a thread holds of a value with this span. */
int spread_held(const Spread *spread, int axis_count, AxisSet span);
/* The bits of a thread's number that belong to these axes. */
int spread_team(const Spread *spread, int axis_count, AxisSet axes);
/* Whether each `pack` elements along the innermost axis are neighbours, and as aligned as the buffer. */
bool access_packs(const Step *step, int innermost, int pack);

/* The axis along which a load is contiguous if the innermost one is not, or -1. */
int transposed_along(const Step *step, int innermost);

static inline int64_t power_of_two_from(int64_t n) {
    return n <= 1 ? 1 : INT64_C(1) << (64 - __builtin_clzll((uint64_t)n - 1));
}

/* Rounds up to one of 1, 2, 3, 4, 6, 8, 12, 16..., so that few sizes need code of their own. */
static inline int64_t size_class(int64_t n) {
    int64_t above = power_of_two_from(n);
    return n <= above / 4 * 3 ? above / 4 * 3 : above;
}

#endif
