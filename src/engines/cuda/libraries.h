/* Opens NVIDIA's libraries when they are first needed, so that one build serves with and without a GPU. */
#ifndef FUSEL_ENGINES_CUDA_LIBRARIES_H
#define FUSEL_ENGINES_CUDA_LIBRARIES_H

#include "base/error.h"
#include "engines/cuda/api.h"

#define AS_MEMBER(symbol, ...) int (*symbol)(__VA_ARGS__);
typedef struct Driver {
    DRIVER_FUNCTIONS(AS_MEMBER)
} Driver;

typedef struct Nvrtc {
    NVRTC_FUNCTIONS(AS_MEMBER)
} Nvrtc;

typedef struct Cublas {
    CUBLAS_FUNCTIONS(AS_MEMBER)
} Cublas;
#undef AS_MEMBER

/* NULL if the library is not installed. Each is looked for once, and stays open. */
const Driver *driver_library(void);
const Nvrtc *nvrtc_library(void);
const Cublas *cublas_library(void);

#endif
