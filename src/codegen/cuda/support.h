/* What generated CUDA is written in. It is pasted before the kernels, and keeps to what C and C++ share, so
 * that the tests can build the same text for the host. */
#ifndef FUSEL_CODEGEN_CUDA_SUPPORT_H
#define FUSEL_CODEGEN_CUDA_SUPPORT_H

#include <stdint.h>

#ifdef __CUDACC_RTC__
#define SCALAR_FUNCTION static __device__ inline
#define LIBC(name) name
#define __builtin_memcpy memcpy
#define UNROLLED _Pragma("unroll")
#define pointers given_pointers.at
#define launch given_numbers.at
#define KERNEL(name, threads, pointer_count, number_count)           \
    struct name##_pointers {                                         \
        void *at[pointer_count];                                     \
    };                                                               \
    struct name##_numbers {                                          \
        int64_t at[number_count];                                    \
    };                                                               \
    extern "C" __global__ void __launch_bounds__(threads)            \
        name(const __grid_constant__ name##_pointers given_pointers, \
             const __grid_constant__ name##_numbers given_numbers)
#endif

#include "graph/scalar_meaning.h"

/* Unrolled, so that the arrays which it indexes stay in registers. */
#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)

SCALAR_FUNCTION double double_of_bits(int64_t bits) {
    double value;
    LIBC(memcpy)(&value, &bits, sizeof value);
    return value;
}

#define FROM_BITS(Type, bits)                                    \
    ((Type)0.5 == 0      ? (Type)(bits)                          \
     : sizeof(Type) == 4 ? (Type)float_of_bits((uint32_t)(bits)) \
                         : (Type)double_of_bits(bits))

/* A pack is `count` neighbouring elements, moved by one instruction of up to 128 bits. A build for memory
 * that is not aligned sets PACKS_ARE_ALIGNED to 0, which changes nothing else, and so no result. Narrow
 * elements travel as words, since no instruction has more than four parts. */
#define PACK_TYPE(Type, count, Word)                                                  \
    typedef struct __align__(sizeof(Type) * count < 16 ? sizeof(Type) * count : 16) { \
        Word words[sizeof(Type) * count / sizeof(Word)];                              \
    }                                                                                 \
    Pack

#if PACKS_ARE_ALIGNED
#define LOAD_PACK(Type, count, Word, to, inside, from) \
    {                                                  \
        PACK_TYPE(Type, count, Word);                  \
        Pack pack = {{0}};                             \
        if (inside) pack = *(const Pack *)(from);      \
        LIBC(memcpy)(to, &pack, sizeof pack);          \
    }

/* `element` is an expression of `v`. */
#define STORE_PACK(Type, count, Word, to, inside, element) \
    {                                                      \
        PACK_TYPE(Type, count, Word);                      \
        Type elements[count];                              \
        Pack pack;                                         \
        EACH(v, count) elements[v] = element;              \
        LIBC(memcpy)(&pack, elements, sizeof pack);        \
        if (inside) *(Pack *)(to) = pack;                  \
    }
#else
#define LOAD_PACK(Type, count, Word, to, inside, from) EACH(v, count)(to)[v] = inside ? (from)[v] : 0;
#define STORE_PACK(Type, count, Word, to, inside, element) EACH(v, count) if (inside)(to)[v] = element;
#endif

/* Reductions over a team: the threads whose numbers differ only in the bits of `team`. Every member combines
 * the same terms in the same order, so all end with the same bits. All threads of the block must take part.
 */

#define REDUCE_IN_WARP(Type, combine, values, count, team)                                \
    EACH(level, 5) if ((team) >> level & 1) EACH(n, count) {                              \
        const Type own = values[n], other = __shfl_xor_sync(0xffffffff, own, 1 << level); \
        values[n] = thread >> level & 1 ? combine(other, own) : combine(own, other);      \
    }

/* Takes `batch` values at a time through shared memory. `team` has no bit below 32. */
#define REDUCE_ACROSS_WARPS(Type, combine, values, count, team, batch)                              \
    EACH(round, (count + batch - 1) / batch) {                                                      \
        Type(*const terms)[THREADS] = (Type(*)[THREADS])shared;                                     \
        EACH(n, batch) if (round * batch + n < count) terms[n][thread] = values[round * batch + n]; \
        __syncthreads();                                                                            \
        EACH(n, batch) if (round * batch + n < count) {                                             \
            const Type *const first = &terms[n][thread & ~(team)];                                  \
            Type total = first[0];                                                                  \
            EACH(warp, THREADS / 32)                                                                \
            if (warp && !(warp * 32 & ~(team))) total = combine(total, first[warp * 32]);           \
            values[round * batch + n] = total;                                                      \
        }                                                                                           \
        __syncthreads();                                                                            \
    }

/* Faults. Codes rise in the order of running, and the lowest is kept in two words: one on the device, for
 * later kernels, and one in the host's memory. A kernel's guard is 0, or above all codes of earlier ones. */

typedef unsigned long long FaultCode;
#define NO_FAULT (~(FaultCode)0)

#define STOP_AFTER_A_FAULT() \
    if (launch[0] && *(const FaultCode *)pointers[0] < (FaultCode)launch[0]) return

#define NOTE_FAULT(condition, code) \
    if ((condition) && (FaultCode)(code) < fault) fault = (FaultCode)(code)

/* The host's word has no atomic minimum, so whoever writes it looks again in case it has been overtaken. */
SCALAR_FUNCTION void report_fault(FaultCode code, void *device_word, void *host_word) {
    if (code == NO_FAULT || atomicMin((FaultCode *)device_word, code) <= code) return;
    for (FaultCode written = NO_FAULT; code != written; code = *(volatile FaultCode *)device_word) {
        *(volatile FaultCode *)host_word = written = code;
        __threadfence_system();
    }
}

#endif
