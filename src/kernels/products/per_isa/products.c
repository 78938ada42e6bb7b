/* The loops of matmul and convolution for each dtype, built once for each instruction set. */
#include "kernels/products/product_routines.h"

#define ELEMENT float
#define TYPED(name) name##_float32
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT32
#include "kernels/products/product_core.h"

#define ELEMENT double
#define TYPED(name) name##_float64
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT64
#include "kernels/products/product_core.h"

#define ELEMENT uint32_t
#define TYPED(name) name##_uint32
#define MULTIPLY_ADD MULTIPLY_ADD_INTEGERS
#include "kernels/products/product_core.h"

#define ELEMENT uint64_t
#define TYPED(name) name##_uint64
#define MULTIPLY_ADD MULTIPLY_ADD_INTEGERS
#include "kernels/products/product_core.h"

const ProductRoutines PER_ISA(product_routines) = {
    .panel_bytes = 2 * PRODUCT_VECTOR_BYTES,
    .by_dtype[FUSEL_FLOAT32] = {product_run_float32, product_pack_float32},
    .by_dtype[FUSEL_FLOAT64] = {product_run_float64, product_pack_float64},
    .by_dtype[FUSEL_INT32] = {product_run_uint32, product_pack_uint32},
    .by_dtype[FUSEL_INT64] = {product_run_uint64, product_pack_uint64},
    .by_dtype[FUSEL_UINT64] = {product_run_uint64, product_pack_uint64},
};
