/* What generated CUDA is written in. It is pasted before the kernels, and keeps to what C and C++ share, so
 * that the tests can build the same text for the host. */
#ifndef FUSEL_CODEGEN_CUDA_SUPPORT_H
#define FUSEL_CODEGEN_CUDA_SUPPORT_H

#include <stdint.h>

#ifdef __CUDACC_RTC__
#include "codegen/cuda/device_support.h"
#endif
#include "graph/scalar_meaning.h"

/* A launch is a batch of kernels, its members, each of which has its own arguments and tasks. `numbers` ends
 * with the first task of each. */
#define RUN_MEMBER(body, members, pointer_count, number_count, pointers, numbers, task) \
    const int64_t *const firsts = numbers + members * number_count;                     \
    int member = 0;                                                                     \
    UNROLLED for (int step = members / 2; step; step /= 2) member +=                    \
        task >= firsts[member + step] ? step : 0;                                       \
    body(pointers + member * pointer_count, numbers + member * number_count,            \
         members > 1 ? task - (unsigned)firsts[member] : task)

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

/* A pack is `count` neighbouring elements, moved by one instruction of up to 128 bits. Where its tensor's bit
 * is set in MISALIGNED they move one by one, which changes no result. Narrow elements travel as words, since
 * no instruction has more than four parts. */
#define PACK_TYPE(Type, count, Word)                                                  \
    typedef struct __align__(sizeof(Type) * count < 16 ? sizeof(Type) * count : 16) { \
        Word words[sizeof(Type) * count / sizeof(Word)];                              \
    }                                                                                 \
    Pack

#define LOAD_PACK(Type, count, Word, bit, to, inside, from)                   \
    if (MISALIGNED >> bit & 1) {                                              \
        EACH(v, count)(to)[v] = inside ? (from)[v] : 0;                       \
    } else {                                                                  \
        PACK_TYPE(Type, count, Word);                                         \
        Pack pack = {{0}};                                                    \
        if (inside) pack = *(const Pack *)(from);                             \
        EACH(w, (int)(sizeof pack / sizeof(Word))) keep_whole(pack.words[w]); \
        LIBC(memcpy)(to, &pack, sizeof pack);                                 \
    }

/* `element` is an expression of `v`. */
#define STORE_PACK(Type, count, Word, bit, to, inside, element) \
    if (MISALIGNED >> bit & 1) {                                \
        EACH(v, count) if (inside)(to)[v] = element;            \
    } else {                                                    \
        PACK_TYPE(Type, count, Word);                           \
        Type elements[count];                                   \
        Pack pack;                                              \
        EACH(v, count) elements[v] = element;                   \
        LIBC(memcpy)(&pack, elements, sizeof pack);             \
        if (inside) *(Pack *)(to) = pack;                       \
    }

/* Rounds an even count of float32s to FLOAT16 or BFLOAT16, two at a time where the GPU can. */
#ifndef narrow_pair
#define narrow_pair(T, low, high) (narrow_##T(low) | (uint32_t)narrow_##T(high) << 16)
#endif
#define NARROW_PAIRS(T, to, from, count)                                    \
    EACH(n, count / 2) {                                                    \
        const uint32_t pair = narrow_pair(T, from[2 * n], from[2 * n + 1]); \
        LIBC(memcpy)(&to[2 * n], &pair, sizeof pair);                       \
    }

/* Reductions over a team: the threads whose numbers differ only in the bits of `team`. Every member combines
 * the same terms in the same order, so all end with the same bits. All threads of the block must take part.
 */

#define REDUCE_IN_WARP(Type, combine, values, count, team)                                \
    EACH(level, 5) if ((team) >> level & 1) EACH(n, count) {                              \
        const Type own = values[n], other = __shfl_xor_sync(0xffffffff, own, 1 << level); \
        values[n] = thread >> level & 1 ? combine(other, own) : combine(own, other);      \
    }

/* These take `batch` values at a time through shared memory, and only the part of the team that is theirs. */

#define REDUCE_ACROSS_WARPS(Type, combine, values, count, team, batch, place)                            \
    EACH(round, (count + batch - 1) / batch) {                                                           \
        Type(*const terms)[THREADS] = (Type(*)[THREADS])place;                                           \
        EACH(n, batch) if (round * batch + n < count) terms[n][threadIdx.x] = values[round * batch + n]; \
        __syncthreads();                                                                                 \
        EACH(n, batch) if (round * batch + n < count) {                                                  \
            const Type *const first = &terms[n][threadIdx.x & ~((team) & -32)];                          \
            Type total = first[0];                                                                       \
            EACH(warp, THREADS / 32)                                                                     \
            if (warp && !(warp * 32 & ~(team))) total = combine(total, first[warp * 32]);                \
            values[round * batch + n] = total;                                                           \
        }                                                                                                \
        __syncthreads();                                                                                 \
    }

/* The blocks of a cluster read each other's shared memory. The second barrier also keeps them from ending. */
#define REDUCE_ACROSS_BLOCKS(Type, combine, values, count, team, batch, place)                               \
    EACH(round, (count + batch - 1) / batch) {                                                               \
        Type(*const terms)[THREADS] = (Type(*)[THREADS])place;                                               \
        const int leader = thread & ~(team);                                                                 \
        EACH(n, batch) if (round * batch + n < count) terms[n][threadIdx.x] = values[round * batch + n];     \
        CLUSTER_BARRIER();                                                                                   \
        EACH(n, batch) EACH(rank, CLUSTER) if (round * batch + n < count && !(rank * THREADS & ~(team))) {   \
            const Type term = *(const Type *)IN_BLOCK(leader / THREADS + rank, &terms[n][leader % THREADS]); \
            values[round * batch + n] = rank ? combine(values[round * batch + n], term) : term;              \
        }                                                                                                    \
        CLUSTER_BARRIER();                                                                                   \
    }

/* Faults. Codes rise in the order of running, and the lowest is kept in two words: one on the device, for
 * later kernels, and one in the host's memory. A kernel's guard is 0, or above all codes of earlier ones.
 * If nobody will ask for the host's word there is none on the device, and a fault ends all of its work. */

typedef unsigned long long FaultCode;
#define NO_FAULT (~(FaultCode)0)

#define STOP_AFTER_A_FAULT() \
    if (launch[0] && pointers[0] && *(const FaultCode *)pointers[0] < (FaultCode)launch[0]) return

#define NOTE_FAULT(condition, code) \
    if ((condition) && (FaultCode)(code) < fault) fault = (FaultCode)(code)

/* The host's word has no atomic minimum, so whoever writes it looks again in case it has been overtaken. */
SCALAR_FUNCTION void report_fault(FaultCode code, void *device_word, void *host_word) {
    if (code == NO_FAULT) return;
    if (!device_word) {
        *(volatile FaultCode *)host_word = code;
        __threadfence_system();
        __trap();
    }
    if (atomicMin((FaultCode *)device_word, code) <= code) return;
    for (FaultCode written = NO_FAULT; code != written; code = *(volatile FaultCode *)device_word) {
        *(volatile FaultCode *)host_word = written = code;
        __threadfence_system();
    }
}

#endif
