/* A library call that one of NVIDIA's libraries may run in place of our kernel. */
#ifndef FUSEL_ENGINES_CUDA_VENDOR_H
#define FUSEL_ENGINES_CUDA_VENDOR_H

#include "fuse/kernel.h"

/* What NVIDIA advises for cuBLAS from Hopper on. With memory of ours to work in a library allocates nothing,
 * and gives the same bits on any stream. */
enum { VENDOR_WORKSPACE_BYTES = 32 << 20 };

typedef struct VendorRun {
    void *stream, *workspace;
    const char *a, *b;
    char *result;
} VendorRun;

/* Its functions need the thread to have entered the device. */
typedef struct VendorCall VendorCall;

struct VendorCall {
    /* What `queue` needs on this device, for as long as `cx` lasts. NULL, with no error, if the library is
     * not installed or declines. */
    void *(*start)(const VendorCall *call, Context *cx, int device);
    bool (*queue)(const VendorCall *call, void *started, const VendorRun *run, Error *error);
    const int *b_order; /* if not NULL, `b` must be a dense copy with its axes in this order */
};

/* NULL, with no error, for a call whose kind, dtype or strides the library does not take. Neither uses TF32.
 */
const VendorCall *cublas_call(Context *cx, const LibraryCall *call);
const VendorCall *cudnn_call(Context *cx, const LibraryCall *library);

#endif
