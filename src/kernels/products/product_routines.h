/* The products that are built into the library, for each instruction set. */
#ifndef FUSEL_KERNELS_PRODUCTS_PRODUCT_ROUTINES_H
#define FUSEL_KERNELS_PRODUCTS_PRODUCT_ROUTINES_H

#include "kernels/describe.h"
#include "kernels/vectors/isa.h"

typedef struct ProductRoutines {
    int panel_bytes; /* of one term of a packed panel */
    struct {
        Routine *run;
        void (*pack)(const Product *product, const ProductBlock *block, const void *b, void *packed);
    } by_dtype[DTYPE_COUNT];
} ProductRoutines;

DECLARE_PER_ISA(const ProductRoutines, product_routines)

#endif
