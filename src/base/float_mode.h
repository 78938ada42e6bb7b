/* A thread's floating-point mode. A host may flush subnormals, round another way or trap, and none of that
 * may reach a result.
 *
 * This file stands alone, so that it can be pasted into generated C. */
#ifndef FUSEL_BASE_FLOAT_MODE_H
#define FUSEL_BASE_FLOAT_MODE_H

#include <stdint.h>

/* float_mode_reset sets IEEE's default, and gives what float_mode_restore takes. Where the registers are
 * known they are written only if they differ, since fesetenv would take longer than a small run. */
#if defined(__x86_64__)

typedef struct FloatMode {
    uint32_t sse;
    uint16_t x87; /* from which the C library takes its rounding */
} FloatMode;

enum { SSE_RAISED_FLAGS = 0x3f, SSE_DEFAULT_MODE = 0x1f80, X87_DEFAULT_MODE = 0x37f };

static inline int float_mode_is_default(FloatMode mode) {
    return (mode.sse & ~(uint32_t)SSE_RAISED_FLAGS) == SSE_DEFAULT_MODE && mode.x87 == X87_DEFAULT_MODE;
}

static inline void float_mode_set(FloatMode mode) {
    __asm__ volatile("fnclex; ldmxcsr %0; fldcw %1" : : "m"(mode.sse), "m"(mode.x87) : "memory");
}

static inline FloatMode float_mode_reset(void) {
    FloatMode found, plain = {SSE_DEFAULT_MODE, X87_DEFAULT_MODE};
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(found.sse), "=m"(found.x87));
    if (!float_mode_is_default(found)) float_mode_set(plain);
    return found;
}

static inline void float_mode_restore(FloatMode mode) {
    if (!float_mode_is_default(mode)) float_mode_set(mode);
}

#elif defined(__aarch64__)

typedef uint64_t FloatMode;

static inline FloatMode float_mode_reset(void) {
    FloatMode found;
    __asm__ volatile("mrs %0, fpcr" : "=r"(found));
    if (found) __asm__ volatile("msr fpcr, xzr" : : : "memory");
    return found;
}

static inline void float_mode_restore(FloatMode mode) {
    if (mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#elif defined(__arm__) && defined(__ARM_FP)

typedef uint32_t FloatMode;

enum { FPSCR_MODE = 0x07c09f00 }; /* halves, NaNs, flushing, rounding and traps */

static inline FloatMode float_mode_reset(void) {
    FloatMode found;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(found));
    if (found & FPSCR_MODE) __asm__ volatile("vmsr fpscr, %0" : : "r"(found & ~FPSCR_MODE) : "memory", "cc");
    return found;
}

static inline void float_mode_restore(FloatMode mode) {
    if (mode & FPSCR_MODE) __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory", "cc");
}

#elif defined(__wasm__) || defined(__arm__) || (defined(__riscv) && !defined(__riscv_flen))

typedef int FloatMode; /* there is only one */

static inline FloatMode float_mode_reset(void) {
    return 0;
}

static inline void float_mode_restore(FloatMode mode) {
    (void)mode;
}

#else

#include <fenv.h>

#define FloatMode fenv_t

static inline FloatMode float_mode_reset(void) {
    FloatMode found;
    fegetenv(&found);
    fesetenv(FE_DFL_ENV);
    return found;
}

static inline void float_mode_restore(FloatMode mode) {
    fesetenv(&mode);
}

#endif
#endif
