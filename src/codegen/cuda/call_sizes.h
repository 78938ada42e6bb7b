/* The shapes of the kernels for library calls, which they and their launches must agree on. Pasted. */
#ifndef FUSEL_CODEGEN_CUDA_CALL_SIZES_H
#define FUSEL_CODEGEN_CUDA_CALL_SIZES_H

#include <stdint.h>

enum {
    SLAB = 16,            /* terms of a product that a block loads at a time */
    HELD = 4,             /* a thread makes this many rows by as many columns */
    SQUARE = SLAB * HELD, /* and a block this many */
    CALL_THREADS = SLAB * SLAB,
    SORTED_AT_ONCE = 4 * CALL_THREADS, /* entries that a block sorts in shared memory */
};

/* How a launch shares out its call. Among its numbers this follows the guard, and the description this. */
typedef struct CallShares {
    int64_t across, down; /* a product's squares */
    int64_t lines;
    int64_t run; /* the neighbours that a thread scans, or that a sort has in order */
    int64_t threads, chunks, interleaves; /* see SCAN_KERNEL */
} CallShares;

#endif
