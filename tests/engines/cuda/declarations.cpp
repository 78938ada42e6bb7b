// Compiles only if engines/cuda/api.h agrees with the toolkit's headers, as far as a call can tell.
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>
#include <type_traits>

#include "engines/cuda/api.h"

// Their type as we declare it: an enum is an int, and a handle a void *.
template <class T, class = void> struct Plain { using Type = T; };
template <class T> struct Plain<T, std::enable_if_t<std::is_enum_v<T> && sizeof(T) == sizeof(int)>> {
    using Type = int;
};
template <class T> struct Plain<T *> {
    using Type = std::conditional_t<std::is_class_v<T>, void, typename Plain<T>::Type> *;
};
template <class T> struct Plain<T *const> { using Type = typename Plain<T *>::Type const; };
template <class Result, class... Parameters> struct Plain<Result(Parameters...)> {
    using Type = typename Plain<Result>::Type(typename Plain<Parameters>::Type...);
};

// In C++ cuBLAS adds an inline overload, which takes a data type where C has a compute type.
template <class... Before> struct GemmEx {
    static auto pick(cublasStatus_t (*)(Before..., cublasComputeType_t, cublasGemmAlgo_t))
        -> cublasStatus_t (&)(Before..., cublasComputeType_t, cublasGemmAlgo_t);
};
using Gemm = std::remove_reference_t<
    decltype(GemmEx<cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *,
                    const void *, cudaDataType, int, long long, const void *, cudaDataType, int, long long,
                    const void *, void *, cudaDataType, int, long long,
                    int>::pick(cublasGemmStridedBatchedEx))>;
namespace checked {
Gemm cublasGemmStridedBatchedEx;

// A symbol that their header renames is an old version of the function.
#define SPELLING(symbol) #symbol
#define CHECK_FUNCTION(symbol, ...)                                                          \
    static_assert(std::is_same_v<Plain<decltype(symbol)>::Type, int(__VA_ARGS__)>, #symbol); \
    static_assert(sizeof #symbol == sizeof SPELLING(symbol), #symbol);
#define CHECK_CONSTANT(name, value, theirs) static_assert(int{name} == int{theirs}, #theirs);

DRIVER_FUNCTIONS(CHECK_FUNCTION)
NVRTC_FUNCTIONS(CHECK_FUNCTION)
#if CUDA_VERSION >= 12080
NVRTC_LATER_FUNCTIONS(CHECK_FUNCTION)
#endif
CUBLAS_FUNCTIONS(CHECK_FUNCTION)
CUDNN_FUNCTIONS(CHECK_FUNCTION)
CUDA_CONSTANTS(CHECK_CONSTANT)

#define CHECK_MEMBER(ours, theirs) \
    static_assert(offsetof(KernelNode, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS, theirs));
static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS));
CHECK_MEMBER(grid, gridDimX)
CHECK_MEMBER(block, blockDimX)
CHECK_MEMBER(shared_bytes, sharedMemBytes)
CHECK_MEMBER(parameters, kernelParams)
CHECK_MEMBER(context, ctx)
} // namespace checked
