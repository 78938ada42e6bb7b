/* From the text of kernels to functions: found in this process, or in the disk cache, or else built. */
#ifndef FUSEL_ENGINES_NATIVE_LOADER_H
#define FUSEL_ENGINES_NATIVE_LOADER_H

#include "codegen/c/cpu.h"
#include "codegen/c/routines.h"
#include "kernels/vectors/isa.h"

typedef struct NativeKernel {
    CpuKernel source;
    KernelFunction *function; /* valid for as long as the process lives */
} NativeKernel;

/* Sets each kernel's function. It runs the compiler once at most. */
bool native_load(Context *cx, Isa isa, NativeKernel *const *kernels, int count);

#endif
