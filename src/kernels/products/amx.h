/* AMX's registers, and the question whether this process may use them. It asks the processor and the system
 * itself, since a compiled model has no library to do that. */
#ifndef FUSEL_KERNELS_PRODUCTS_AMX_H
#define FUSEL_KERNELS_PRODUCTS_AMX_H

#include "kernels/vectors/vector.h"

/* What `ldtilecfg` reads: the shape of each of AMX's registers. */
typedef struct AmxShapes {
    uint8_t palette, first_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} AmxShapes;

/* Older compilers come with assemblers that lack the names. The tests define all of this in plain C. */
#if VECTOR_AVX == 512 && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define HAS_AMX_INSTRUCTIONS 1

/* Registers go by number, and strides are in bytes. */
#define AMX_START(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(shapes))
#define AMX_END() __asm__ volatile("tilerelease")
#define AMX_ZERO(to) __asm__ volatile("tilezero %tmm" #to)
#define AMX_LOAD(to, from, stride) \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #to : : "r"(from), "r"((int64_t)(stride)) : "memory")
/* Leaves the first-level cache to what will be read again. */
#define AMX_LOAD_ONCE(to, from, stride) \
    __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #to : : "r"(from), "r"((int64_t)(stride)) : "memory")
#define AMX_STORE(to, stride, from) \
    __asm__ volatile("tilestored %%tmm" #from ", (%0,%1,1)" : : "r"(to), "r"((int64_t)(stride)) : "memory")
/* Those of `b` are signed. */
#define AMX_ADD_SIGNED_BYTES(total, a, b) __asm__ volatile("tdpbssd %tmm" #b ", %tmm" #a ", %tmm" #total)
#define AMX_ADD_UNSIGNED_BYTES(total, a, b) __asm__ volatile("tdpbusd %tmm" #b ", %tmm" #a ", %tmm" #total)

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

/* The machine is first asked when a product could use it. */
static inline bool amx_multiplies_bytes(void) {
    enum { FEATURES = 7, AMX_TILE_AND_INT8 = 1 << 24 | 1 << 25 };
    static int known = -1;
    int answer = __atomic_load_n(&known, __ATOMIC_ACQUIRE);
    if (answer >= 0) return answer;
    answer = (ask_cpu(FEATURES, 0).edx & AMX_TILE_AND_INT8) == AMX_TILE_AND_INT8 && amx_is_granted();
    __atomic_store_n(&known, answer, __ATOMIC_RELEASE);
    return answer;
}
#endif

#endif
