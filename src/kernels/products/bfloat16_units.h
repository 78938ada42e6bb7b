/* The instructions that multiply bfloat16s, AVX512-BF16's and AMX's, and the question whether this machine
 * has them. They round sums to even, and take any subnormal, given or made, for zero. */
#ifndef FUSEL_KERNELS_PRODUCTS_BFLOAT16_UNITS_H
#define FUSEL_KERNELS_PRODUCTS_BFLOAT16_UNITS_H

#include "kernels/products/amx.h"

typedef enum Bfloat16Unit {
    BFLOAT16_NONE,
    BFLOAT16_DOTS,
    BFLOAT16_AMX,
} Bfloat16Unit;

#if HAS_AMX_INSTRUCTIONS
#define HAS_BFLOAT16_INSTRUCTIONS 1

/* The lanes of `first` and then those of `second`, each rounded to even. */
VECTOR_FUNCTION vbits bfloat16_narrow(vfloat first, vfloat second) {
    vbits both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first), "v"(second));
    return both;
}

/* Each lane of a and b is two bfloat16s, and their two products are added to the lane of `total`. */
VECTOR_FUNCTION vfloat bfloat16_add_pairs(vfloat total, vbits a, vbits b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}

#define AMX_ADD_PRODUCT(total, a, b) __asm__ volatile("tdpbf16ps %tmm" #b ", %tmm" #a ", %tmm" #total)

/* The best that the machine claims, up to `most`. Intel's dots are slower than its float32 instructions. */
static inline Bfloat16Unit bfloat16_find_unit(Bfloat16Unit most) {
    enum { FEATURES = 7, AVX512_BF16 = 1 << 5, AMX_BF16_AND_TILE = 1 << 22 | 1 << 24, INTEL = 0x756e6547 };
    CpuAnswer features = ask_cpu(FEATURES, 0);
    if (features.eax < 1 || !(ask_cpu(FEATURES, 1).eax & AVX512_BF16)) return BFLOAT16_NONE;
    if (most == BFLOAT16_AMX && (features.edx & AMX_BF16_AND_TILE) == AMX_BF16_AND_TILE && amx_is_granted())
        return BFLOAT16_AMX;
    return ask_cpu(0, 0).ebx == INTEL ? BFLOAT16_NONE : BFLOAT16_DOTS;
}
#endif

#endif
