/* The shapes of the kernels for library calls, which they and their launches must agree on. Pasted. */
#ifndef FUSEL_CODEGEN_CUDA_CALL_SIZES_H
#define FUSEL_CODEGEN_CUDA_CALL_SIZES_H

enum {
    SLAB = 16,            /* terms of a product that a block loads at a time */
    HELD = 4,             /* a thread makes this many rows by as many columns */
    SQUARE = SLAB * HELD, /* and a block this many */
    CALL_THREADS = SLAB * SLAB,
};

#endif
