/* Matmuls of floats through cuBLAS, in its default mode, which never uses TF32 for them. */
#ifndef FUSEL_ENGINES_CUDA_BLAS_H
#define FUSEL_ENGINES_CUDA_BLAS_H

#include "fuse/kernel.h"

/* With memory of ours to work in, cuBLAS allocates nothing, and gives the same bits on any stream. */
enum { BLAS_WORKSPACE_BYTES = 4 << 20 };

typedef struct Gemm Gemm;

/* NULL, with no error, for a call whose dtype or strides cuBLAS does not take. */
const Gemm *gemm_describe(Context *cx, const LibraryCall *call);

/* The rest need the library, and the thread to have entered the device. */
bool blas_start(int device, Error *error);

typedef struct GemmRun {
    int device;
    void *stream, *workspace;
    const char *a, *b;
    char *result;
} GemmRun;

bool gemm_queue(const Gemm *gemm, const GemmRun *run, Error *error);

#endif
