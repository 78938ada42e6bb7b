/* The loops of matmul and convolution for the other dtypes, built once for each instruction set. */
#include "base/thread_state.h"
#include "kernels/products/product_routines.h"

#define PRODUCT_INTERRUPTED() interrupt_pending()
#define PRODUCT_HAS_BYTE_DOTS() isa_has_byte_dots(ISA_SUFFIXED(ISA, ISA_NAME))

#define ELEMENT double
#define TYPED(name) name##_float64
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT64
#define IS_FLOAT32 0
#include "kernels/products/multiply.h"

#define ELEMENT uint32_t
#define TYPED(name) name##_uint32
#define MULTIPLY_ADD MULTIPLY_ADD_INTEGERS
#define IS_FLOAT32 0
#include "kernels/products/multiply.h"

#define ELEMENT uint64_t
#define TYPED(name) name##_uint64
#define MULTIPLY_ADD MULTIPLY_ADD_INTEGERS
#define IS_FLOAT32 0
#include "kernels/products/multiply.h"

ProductRoutine *const PER_ISA(other_products)[DTYPE_COUNT] = {[FUSEL_FLOAT64] = product_tile_float64,
                                                              [FUSEL_INT32] = product_tile_uint32,
                                                              [FUSEL_INT64] = product_tile_uint64,
                                                              [FUSEL_UINT64] = product_tile_uint64};
