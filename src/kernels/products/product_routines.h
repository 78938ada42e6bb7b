/* The products that are built into the library, for each instruction set. */
#ifndef FUSEL_KERNELS_PRODUCTS_PRODUCT_ROUTINES_H
#define FUSEL_KERNELS_PRODUCTS_PRODUCT_ROUTINES_H

#include "base/dtype.h"
#include "kernels/products/tile.h"
#include "kernels/vectors/isa.h"

typedef ProductRoutine *const ProductsByDType[DTYPE_COUNT];

DECLARE_PER_ISA(ProductRoutine *const, float32_product)
DECLARE_PER_ISA(ProductsByDType, other_products)

/* For a dtype of numbers that has arithmetic. */
static inline ProductRoutine *product_routine(Isa isa, DType dtype) {
    static ProductRoutine *const *const float32[ISA_COUNT] = {EACH_ISA(float32_product)};
    static ProductsByDType *const others[ISA_COUNT] = {EACH_ISA(other_products)};
    return dtype == FUSEL_FLOAT32 ? *float32[isa] : (*others[isa])[dtype];
}

#endif
