/* The loops of matmul and convolution in float32, built once for each instruction set. */
#include "base/thread_state.h"
#include "kernels/products/product_routines.h"

#define PRODUCT_INTERRUPTED() interrupt_pending()
#define PRODUCT_HAS_BYTE_DOTS() isa_has_byte_dots(ISA_SUFFIXED(ISA, ISA_NAME))

#define ELEMENT float
#define TYPED(name) name##_float32
#define MULTIPLY_ADD MULTIPLY_ADD_FLOAT32
#define IS_FLOAT32 1
#include "kernels/products/multiply.h"

ProductRoutine *const PER_ISA(float32_product) = product_tile_float32;
