/* The little that fusel uses of NVIDIA's driver, NVRTC, cuBLAS and cuDNN, declared by hand so that the build
 * needs no toolkit. tests/engines/cuda/declarations.cpp holds these tables to the real headers. */
#ifndef FUSEL_ENGINES_CUDA_API_H
#define FUSEL_ENGINES_CUDA_API_H

#include <stddef.h>

typedef unsigned long long DeviceAddress;

#define CUDA_CONSTANTS(X) /* our name, value, their name */               \
    X(DRIVER_OUT_OF_MEMORY, 2, CUDA_ERROR_OUT_OF_MEMORY)                  \
    X(MULTIPROCESSOR_COUNT, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) \
    X(CAPABILITY_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) \
    X(CAPABILITY_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) \
    X(HOST_MEMORY_PORTABLE, 1, CU_MEMHOSTALLOC_PORTABLE)                  \
    X(HOST_MEMORY_MAPPED, 2, CU_MEMHOSTALLOC_DEVICEMAP)                   \
    X(STREAM_NON_BLOCKING, 1, CU_STREAM_NON_BLOCKING)                     \
    X(CAPTURE_RELAXED, 2, CU_STREAM_CAPTURE_MODE_RELAXED)                 \
    X(COMPILER_OUT_OF_MEMORY, 1, NVRTC_ERROR_OUT_OF_MEMORY)               \
    X(BLAS_OUT_OF_MEMORY, 3, CUBLAS_STATUS_ALLOC_FAILED)                  \
    X(BLAS_AS_IS, 0, CUBLAS_OP_N)                                         \
    X(BLAS_TRANSPOSED, 1, CUBLAS_OP_T)                                    \
    X(BLAS_FLOAT32, 0, CUDA_R_32F)                                        \
    X(BLAS_FLOAT64, 1, CUDA_R_64F)                                        \
    X(BLAS_FLOAT16, 2, CUDA_R_16F)                                        \
    X(BLAS_BFLOAT16, 14, CUDA_R_16BF)                                     \
    X(BLAS_SUMS_FLOAT32, 68, CUBLAS_COMPUTE_32F)                          \
    X(BLAS_SUMS_FLOAT64, 70, CUBLAS_COMPUTE_64F)                          \
    X(BLAS_ANY_ALGORITHM, -1, CUBLAS_GEMM_DEFAULT)                        \
    X(DNN_FLOAT32, 0, CUDNN_DATA_FLOAT)                                   \
    X(DNN_FLOAT64, 1, CUDNN_DATA_DOUBLE)                                  \
    X(DNN_CHANNELS_FIRST, 0, CUDNN_TENSOR_NCHW)                           \
    X(DNN_CHANNELS_LAST, 1, CUDNN_TENSOR_NHWC)                            \
    X(DNN_CROSS_CORRELATION, 1, CUDNN_CROSS_CORRELATION)                  \
    X(DNN_WITHOUT_TF32, 3, CUDNN_FMA_MATH)                                \
    X(DNN_IMPLICIT_GEMM, 0, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM)     \
    X(DNN_PRECOMPUTED_GEMM, 1, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM)

/* Stream handles that nobody has to make. */
enum { STREAM_LEGACY = 1, STREAM_PER_THREAD = 2 };

#define AS_CONSTANT(name, value, theirs) name = value,
enum { CUDA_CONSTANTS(AS_CONSTANT) };
#undef AS_CONSTANT

/* CUDA_KERNEL_NODE_PARAMS */
typedef struct KernelNode {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra, *kernel, *context;
} KernelNode;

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
    X(cuThreadExchangeStreamCaptureMode, int *mode)                                                        \
    X(cuStreamCreate, void **stream, unsigned flags)                                                       \
    X(cuStreamDestroy_v2, void *stream)                                                                    \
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
      void **extra)                                                                                        \
    X(cuGraphCreate, void **graph, unsigned flags)                                                         \
    X(cuGraphAddKernelNode_v2, void **node, void *graph, void *const *after, size_t after_count,           \
      void *kernel_node)                                                                                   \
    X(cuGraphInstantiateWithFlags, void **instance, void *graph, unsigned long long flags)                 \
    X(cuGraphExecKernelNodeSetParams_v2, void *instance, void *node, void *kernel_node)                    \
    X(cuGraphLaunch, void *instance, void *stream)                                                         \
    X(cuGraphExecDestroy, void *instance)                                                                  \
    X(cuGraphDestroy, void *graph)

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

/* From CUDA 12.8 on. */
#define NVRTC_LATER_FUNCTIONS(X) \
    X(nvrtcSetFlowCallback, void *program, int (*cancels)(void *, void *), void *argument)

#define GEMM_PARAMETERS                                                                                      \
    void *handle, int a_form, int b_form, int m, int n, int k, const void *alpha, const void *a, int a_type, \
        int a_pitch, long long a_stride, const void *b, int b_type, int b_pitch, long long b_stride,         \
        const void *beta, void *c, int c_type, int c_pitch, long long c_stride, int batch, int sums,         \
        int algorithm

#define CUBLAS_FUNCTIONS(X)                                            \
    X(cublasCreate_v2, void **handle)                                  \
    X(cublasSetStream_v2, void *handle, void *stream)                  \
    X(cublasSetWorkspace_v2, void *handle, void *memory, size_t bytes) \
    X(cublasGemmStridedBatchedEx, GEMM_PARAMETERS)

#define CUDNN_FUNCTIONS(X)                                                                                   \
    X(cudnnCreate, void **handle)                                                                            \
    X(cudnnSetStream, void *handle, void *stream)                                                            \
    X(cudnnCreateTensorDescriptor, void **tensor)                                                            \
    X(cudnnCreateFilterDescriptor, void **filter)                                                            \
    X(cudnnCreateConvolutionDescriptor, void **convolution)                                                  \
    X(cudnnDestroyTensorDescriptor, void *tensor)                                                            \
    X(cudnnDestroyFilterDescriptor, void *filter)                                                            \
    X(cudnnDestroyConvolutionDescriptor, void *convolution)                                                  \
    X(cudnnSetTensorNdDescriptor, void *tensor, int type, int rank, const int *extents, const int *strides)  \
    X(cudnnSetFilterNdDescriptor, void *filter, int type, int layout, int rank, const int *extents)          \
    X(cudnnSetConvolutionNdDescriptor, void *convolution, int rank, const int *pads, const int *steps,       \
      const int *dilations, int mode, int type)                                                              \
    X(cudnnSetConvolutionGroupCount, void *convolution, int groups)                                          \
    X(cudnnSetConvolutionMathType, void *convolution, int math)                                              \
    X(cudnnGetConvolutionForwardWorkspaceSize, void *handle, void *x_tensor, void *filter,                   \
      void *convolution, void *y_tensor, int algorithm, size_t *bytes)                                       \
    X(cudnnConvolutionForward, void *handle, const void *alpha, void *x_tensor, const void *x, void *filter, \
      const void *weights, void *convolution, int algorithm, void *workspace, size_t workspace_bytes,        \
      const void *beta, void *y_tensor, void *y)

#endif
