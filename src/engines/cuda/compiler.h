/* Builds CUDA source with NVRTC, which needs no GPU. */
#ifndef FUSEL_ENGINES_CUDA_COMPILER_H
#define FUSEL_ENGINES_CUDA_COMPILER_H

#include "base/file.h"
#include "engines/cuda/libraries.h"

typedef struct GpuCompiler {
    const Nvrtc *nvrtc;
    const char
        *architecture;    /* "sm_90"; or "compute_90" for a newer GPU, whose driver then finishes the job */
    const char *identity; /* all that decides the code, other than the source */
} GpuCompiler;

/* Takes the newest release that can build for the architecture. */
bool gpu_compiler_find(Context *cx, int architecture, GpuCompiler *compiler);
/* The image is for the driver to load. An interrupt stops NVRTC 12.8 or later. */
bool gpu_compile(Context *cx, const GpuCompiler *compiler, const char *source, Bytes *image);

#endif
