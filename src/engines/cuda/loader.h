/* From kernels' text to functions of the driver: out of this process's table, the disk cache, or one build.
 */
#ifndef FUSEL_ENGINES_CUDA_LOADER_H
#define FUSEL_ENGINES_CUDA_LOADER_H

#include "codegen/cuda/cuda.h"

/* Which build of a kernel. */
typedef struct Variant {
    int device;   /* which the thread has entered */
    bool aligned; /* every buffer starts on a multiple of PACK_BYTES */
} Variant;

/* Sets `functions[i]` for each of `kernels` that is not NULL. They stay loaded until the process ends. */
bool gpu_load(Context *cx, Variant variant, const GpuKernel *const *kernels, int count, void **functions);

#endif
