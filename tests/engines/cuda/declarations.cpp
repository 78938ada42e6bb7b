// Compiles only if engines/cuda/api.h agrees with the toolkit's headers, as far as a call can tell.
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>
#include <type_traits>

#include "engines/cuda/api.h"

// Their type as we declare it: an enum is an int, and a handle a void *.
template <class T, class = void> struct Plain {
    using Type = T;
};
template <class T> struct Plain<T, std::enable_if_t<std::is_enum_v<T> && sizeof(T) == sizeof(int)>> {
    using Type = int;
};
template <class T> struct Plain<T *> {
    using Type = std::conditional_t<std::is_class_v<T>, void, typename Plain<T>::Type> *;
};
template <class Result, class... Parameters> struct Plain<Result(Parameters...)> {
    using Type = typename Plain<Result>::Type(typename Plain<Parameters>::Type...);
};

// A symbol that their header renames is an old version of the function.
#define SPELLING(symbol) #symbol
#define CHECK_FUNCTION(symbol, ...)                                                          \
    static_assert(std::is_same_v<Plain<decltype(symbol)>::Type, int(__VA_ARGS__)>, #symbol); \
    static_assert(sizeof #symbol == sizeof SPELLING(symbol), #symbol);
#define CHECK_CONSTANT(name, value, theirs) static_assert(int{name} == int{theirs}, #theirs);

DRIVER_FUNCTIONS(CHECK_FUNCTION)
NVRTC_FUNCTIONS(CHECK_FUNCTION)
CUBLAS_FUNCTIONS(CHECK_FUNCTION)
CUDA_CONSTANTS(CHECK_CONSTANT)
