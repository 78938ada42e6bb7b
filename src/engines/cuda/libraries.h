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
    NVRTC_LATER_FUNCTIONS(AS_MEMBER) /* or NULL */
} Nvrtc;

typedef struct Cublas {
    CUBLAS_FUNCTIONS(AS_MEMBER)
} Cublas;

typedef struct Cudnn {
    CUDNN_FUNCTIONS(AS_MEMBER)
} Cudnn;
#undef AS_MEMBER

/* Each is looked for once, and stays open. NULL if it cannot be used; `cause` may be NULL, or is told why. */
const Driver *driver_library(const char **cause);
const Nvrtc *nvrtc_13_library(const char **cause);
const Nvrtc *nvrtc_12_library(const char **cause);
const Cublas *cublas_library(const char **cause);
const Cudnn *cudnn_library(const char **cause);

#endif
