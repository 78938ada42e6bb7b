/* The instructions that multiply bfloat16s, AVX512-BF16's and AMX's, and the question whether this machine
 * has them. They round sums to even, and take any subnormal, given or made, for zero.
 *
 * It asks the processor and the system itself, since a compiled model has no library to do that. */
#ifndef FUSEL_KERNELS_PRODUCTS_BFLOAT16_UNITS_H
#define FUSEL_KERNELS_PRODUCTS_BFLOAT16_UNITS_H

#include "kernels/vectors/vector.h"

typedef enum Bfloat16Unit {
    BFLOAT16_NONE,
    BFLOAT16_SLOW_DOTS, /* Intel's, which do no more in a cycle than its float32 instructions */
    BFLOAT16_DOTS,
    BFLOAT16_AMX,
} Bfloat16Unit;

/* What `ldtilecfg` reads: the shape of each of AMX's registers. */
typedef struct AmxShapes {
    uint8_t palette, first_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} AmxShapes;

/* Older compilers come with assemblers that lack the names. A test defines all of this in plain C. */
#if VECTOR_AVX == 512 && (__GNUC__ >= 11 || __clang_major__ >= 12)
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

/* Registers go by number, and strides are in bytes. */
#define AMX_START(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(shapes))
#define AMX_END() __asm__ volatile("tilerelease")
#define AMX_ZERO(to) __asm__ volatile("tilezero %tmm" #to)
#define AMX_LOAD(to, from, stride) \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #to : : "r"(from), "r"((int64_t)(stride)) : "memory")
#define AMX_STORE(to, stride, from) \
    __asm__ volatile("tilestored %%tmm" #from ", (%0,%1,1)" : : "r"(to), "r"((int64_t)(stride)) : "memory")
#define AMX_ADD_PRODUCT(total, a, b) __asm__ volatile("tdpbf16ps %tmm" #b ", %tmm" #a ", %tmm" #total)

typedef struct CpuAnswer {
    uint32_t eax, ebx, ecx, edx;
} CpuAnswer;

static inline CpuAnswer ask_cpu(uint32_t leaf, uint32_t part) {
    CpuAnswer is;
    __asm__ volatile("cpuid" : "=a"(is.eax), "=b"(is.ebx), "=c"(is.ecx), "=d"(is.edx) : "a"(leaf), "c"(part));
    return is;
}

/* Linux lends AMX's registers only to a process that has asked. It refuses if it does not know them, or if
 * some thread's stack for signals is too small for them. */
static inline bool amx_is_granted(void) {
    enum { ARCH_PRCTL = 158, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    int64_t result = ARCH_PRCTL;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"((int64_t)REQUEST_PERMISSION), "S"((int64_t)TILE_DATA)
                     : "rcx", "r11", "memory");
    return result == 0;
}

/* The best that the machine claims, up to `most`. */
static inline Bfloat16Unit bfloat16_find_unit(Bfloat16Unit most) {
    enum { FEATURES = 7, AVX512_BF16 = 1 << 5, AMX_BF16_AND_TILE = 1 << 22 | 1 << 24, INTEL = 0x756e6547 };
    CpuAnswer features = ask_cpu(FEATURES, 0);
    if (features.eax < 1 || !(ask_cpu(FEATURES, 1).eax & AVX512_BF16)) return BFLOAT16_NONE;
    if (most == BFLOAT16_AMX && (features.edx & AMX_BF16_AND_TILE) == AMX_BF16_AND_TILE && amx_is_granted())
        return BFLOAT16_AMX;
    return ask_cpu(0, 0).ebx == INTEL ? BFLOAT16_SLOW_DOTS : BFLOAT16_DOTS;
}
#endif

#endif
