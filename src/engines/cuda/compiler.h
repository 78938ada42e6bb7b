/* Builds CUDA source with NVRTC, which needs no GPU. */
#ifndef FUSEL_ENGINES_CUDA_COMPILER_H
#define FUSEL_ENGINES_CUDA_COMPILER_H

#include "base/file.h"

typedef struct GpuCompiler {
    const char
        *architecture;    /* "sm_90"; or "compute_90" for a newer GPU, whose driver then finishes the job */
    const char *identity; /* all that decides the code, other than the source */
} GpuCompiler;

bool gpu_compiler_find(Context *cx, int architecture, GpuCompiler *compiler);
/* The image is for the driver to load. */
bool gpu_compile(Context *cx, const GpuCompiler *compiler, const char *source, Bytes *image);

#endif
