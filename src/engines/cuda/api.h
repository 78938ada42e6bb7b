/* The little that fusel uses of NVIDIA's driver, NVRTC and cuBLAS, declared by hand so that the build needs
 * no toolkit. tests/engines/cuda/declarations.cpp holds these tables to the real headers. */
#ifndef FUSEL_ENGINES_CUDA_API_H
#define FUSEL_ENGINES_CUDA_API_H

#include <stddef.h>

typedef unsigned long long DeviceAddress;

#define CUDA_CONSTANTS(X) /* our name, value, their name */               \
    X(DRIVER_OUT_OF_MEMORY, 2, CUDA_ERROR_OUT_OF_MEMORY)                  \
    X(CAPABILITY_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) \
    X(CAPABILITY_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) \
    X(HOST_MEMORY_PORTABLE, 1, CU_MEMHOSTALLOC_PORTABLE)                  \
    X(HOST_MEMORY_MAPPED, 2, CU_MEMHOSTALLOC_DEVICEMAP)                   \
    X(COMPILER_OUT_OF_MEMORY, 1, NVRTC_ERROR_OUT_OF_MEMORY)               \
    X(BLAS_OUT_OF_MEMORY, 3, CUBLAS_STATUS_ALLOC_FAILED)                  \
    X(BLAS_AS_IS, 0, CUBLAS_OP_N)                                         \
    X(BLAS_TRANSPOSED, 1, CUBLAS_OP_T)

/* Stream handles that nobody has to make. */
enum { STREAM_LEGACY = 1, STREAM_PER_THREAD = 2 };

#define AS_CONSTANT(name, value, theirs) name = value,
enum { CUDA_CONSTANTS(AS_CONSTANT) };
#undef AS_CONSTANT

/* X(symbol, parameters...). Each returns an int that is 0 for success, and every handle is a void *. */

#define DRIVER_FUNCTIONS(X)                                                                                \
    X(cuInit, unsigned flags)                                                                              \
    X(cuDriverGetVersion, int *version)                                                                    \
    X(cuGetErrorString, int status, const char **text)                                                     \
    X(cuDeviceGetCount, int *count)                                                                        \
    X(cuDeviceGet, int *device, int ordinal)                                                               \
    X(cuDeviceGetAttribute, int *value, int attribute, int device)                                         \
    X(cuDevicePrimaryCtxRetain, void **context, int device)                                                \
    X(cuCtxPushCurrent_v2, void *context)                                                                  \
    X(cuCtxPopCurrent_v2, void **context)                                                                  \
    X(cuCtxGetDevice, int *device)                                                                         \
    X(cuCtxSynchronize, void)                                                                              \
    X(cuStreamIsCapturing, void *stream, int *status)                                                      \
    X(cuStreamSynchronize, void *stream)                                                                   \
    X(cuMemAlloc_v2, DeviceAddress *address, size_t bytes)                                                 \
    X(cuMemFree_v2, DeviceAddress address)                                                                 \
    X(cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)                                         \
    X(cuMemFreeHost, void *memory)                                                                         \
    X(cuMemcpyAsync, DeviceAddress to, DeviceAddress from, size_t bytes, void *stream)                     \
    X(cuMemsetD32Async, DeviceAddress to, unsigned word, size_t count, void *stream)                       \
    X(cuModuleLoadData, void **module, const void *image)                                                  \
    X(cuModuleGetFunction, void **function, void *module, const char *name)                                \
    X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,          \
      void **extra)

#define NVRTC_FUNCTIONS(X)                                                                        \
    X(nvrtcVersion, int *major, int *minor)                                                       \
    X(nvrtcGetNumSupportedArchs, int *count)                                                      \
    X(nvrtcGetSupportedArchs, int *architectures)                                                 \
    X(nvrtcCreateProgram, void **program, const char *source, const char *name, int header_count, \
      const char *const *headers, const char *const *header_names)                                \
    X(nvrtcCompileProgram, void *program, int option_count, const char *const *options)           \
    X(nvrtcGetProgramLogSize, void *program, size_t *bytes)                                       \
    X(nvrtcGetProgramLog, void *program, char *log)                                               \
    X(nvrtcGetCUBINSize, void *program, size_t *bytes)                                            \
    X(nvrtcGetCUBIN, void *program, char *image)                                                  \
    X(nvrtcGetPTXSize, void *program, size_t *bytes)                                              \
    X(nvrtcGetPTX, void *program, char *image)                                                    \
    X(nvrtcDestroyProgram, void **program)

#define GEMM_PARAMETERS(Type)                                                                              \
    void *handle, int a_form, int b_form, int m, int n, int k, const Type *alpha, const Type *a,           \
        int a_pitch, long long a_stride, const Type *b, int b_pitch, long long b_stride, const Type *beta, \
        Type *c, int c_pitch, long long c_stride, int batch

#define CUBLAS_FUNCTIONS(X)                                            \
    X(cublasCreate_v2, void **handle)                                  \
    X(cublasSetStream_v2, void *handle, void *stream)                  \
    X(cublasSetWorkspace_v2, void *handle, void *memory, size_t bytes) \
    X(cublasSgemmStridedBatched, GEMM_PARAMETERS(float))               \
    X(cublasDgemmStridedBatched, GEMM_PARAMETERS(double))

#endif
