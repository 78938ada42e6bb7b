/* Kernels in CUDA, as modules of the driver for the loader. */
#ifndef FUSEL_ENGINES_CUDA_TOOLCHAIN_H
#define FUSEL_ENGINES_CUDA_TOOLCHAIN_H

#include "codegen/cuda/cuda.h"

/* Sets `functions[i]` for each variant that has a kernel. They stay loaded until the process ends. The thread
 * must have entered the device. */
bool gpu_load(Context *cx, int device, const GpuVariant *variants, int count, void **functions);

#endif
