/* Kernels in C, as shared libraries for the loader. */
#ifndef FUSEL_ENGINES_NATIVE_TOOLCHAIN_H
#define FUSEL_ENGINES_NATIVE_TOOLCHAIN_H

#include "codegen/c/cpu.h"
#include "codegen/c/routines.h"
#include "kernels/vectors/isa.h"

typedef struct NativeKernel {
    CpuKernel source;
    KernelFunction *function; /* valid for as long as the process lives */
} NativeKernel;

/* Sets each kernel's function. */
bool native_load(Context *cx, Isa isa, NativeKernel *const *kernels, int count);

#endif
