/* The part of support.h that only NVRTC can build; pasted. The tests have the same names for the host. */
#ifndef FUSEL_CODEGEN_CUDA_DEVICE_SUPPORT_H
#define FUSEL_CODEGEN_CUDA_DEVICE_SUPPORT_H

#define SCALAR_FUNCTION static __device__ inline
#define LIBC(name) name
#define __builtin_memcpy memcpy
#define UNROLLED _Pragma("unroll")

#define SHARED_MEMORY(bytes) __shared__ __align__(8) char shared[bytes]
#define IN_BLOCK(rank, address) __cluster_map_shared_rank(address, rank)
#define CLUSTER_BARRIER() (__cluster_barrier_arrive(), __cluster_barrier_wait())
#define CLUSTER_OF_1
#define CLUSTER_OF_2 __cluster_dims__(2, 1, 1)
#define CLUSTER_OF_4 __cluster_dims__(4, 1, 1)
#define CLUSTER_OF_8 __cluster_dims__(8, 1, 1)

#define KERNEL_BODY(name)                                                                     \
    static __device__ __forceinline__ void name(void *const *pointers, const int64_t *launch, \
                                                const unsigned task)

#define KERNEL(name, threads, cluster, members, pointer_count, number_count)                                \
    struct name##_pointers {                                                                                \
        void *at[members * pointer_count];                                                                  \
    };                                                                                                      \
    struct name##_numbers {                                                                                 \
        int64_t at[members * (number_count + 1)];                                                           \
    };                                                                                                      \
    KERNEL_BODY(name##_body);                                                                               \
    extern "C" __global__ void CLUSTER_OF_##cluster __launch_bounds__(threads) name(                        \
        const __grid_constant__ name##_pointers pointers, const __grid_constant__ name##_numbers numbers) { \
        RUN_MEMBER(name##_body, members, pointer_count, number_count, pointers.at, numbers.at,              \
                   blockIdx.x / cluster);                                                                   \
    }                                                                                                       \
    KERNEL_BODY(name##_body)

/* Else the compiler splits a word of narrow elements on both sides of the load's condition. */
SCALAR_FUNCTION void keep_whole(uint32_t &word) {
    asm("" : "+r"(word));
}

template <class Word> SCALAR_FUNCTION void keep_whole(Word &) {}

/* The conversions of scalar_meaning.h, as instructions. They differ only in the bits of a NaN. */

#define FLOAT16_IS_NATIVE
SCALAR_FUNCTION float widen_FLOAT16(uint16_t half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

SCALAR_FUNCTION uint16_t narrow_FLOAT16(float value) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

#if __CUDA_ARCH__ >= 800
#define BFLOAT16_IS_NATIVE
SCALAR_FUNCTION uint16_t narrow_BFLOAT16(float value) {
    uint16_t half;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

#define narrow_pair(T, low, high) narrow_pair_##T(low, high)
#define DEFINE_NARROW_PAIR(T, type)                                                \
    SCALAR_FUNCTION uint32_t narrow_pair_##T(float low, float high) {              \
        uint32_t pair;                                                             \
        asm("cvt.rn." type ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)); \
        return pair;                                                               \
    }
DEFINE_NARROW_PAIR(FLOAT16, "f16x2")
DEFINE_NARROW_PAIR(BFLOAT16, "bf16x2")
#endif

#endif
