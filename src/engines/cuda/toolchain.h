/* Kernels in CUDA, as modules of the driver for the loader. */
#ifndef FUSEL_ENGINES_CUDA_TOOLCHAIN_H
#define FUSEL_ENGINES_CUDA_TOOLCHAIN_H

#include "codegen/cuda/cuda.h"

/* Which build of a kernel. */
typedef struct Variant {
    int device;   /* which the thread has entered */
    bool aligned; /* every buffer starts on a multiple of PACK_BYTES */
} Variant;

/* Sets `functions[i]` for each of `kernels` that is not NULL. They stay loaded until the process ends. */
bool gpu_load(Context *cx, Variant variant, const GpuKernel *const *kernels, int count, void **functions);

#endif
