/* Goes before the emitted source in a build for the host, in place of what NVRTC has built in. */
#include "block.h"

const Block *running_block;

#define threadIdx (running_block->thread)
#define blockIdx (running_block->block)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() running_block->barrier()
#define __threadfence_system()
#define UNROLLED

#define __shfl_xor_sync(members, value, lane_mask)                    \
    ({                                                                \
        union {                                                       \
            uint64_t bits;                                            \
            __typeof__(+(value)) as_given;                            \
        } passed = {0};                                               \
        passed.as_given = (value);                                    \
        passed.bits = running_block->shuffle(passed.bits, lane_mask); \
        passed.as_given;                                              \
    })

static inline unsigned long long atomicMin(unsigned long long *word, unsigned long long value) {
    unsigned long long old = *word;
    if (value < old) *word = value;
    return old;
}

#define KERNEL(name, threads, pointer_count, number_count)                        \
    static void name##_entry(void *const *pointers, const int64_t *launch);       \
    const HostKernel name = {name##_entry, threads, pointer_count, number_count}; \
    static void name##_entry(void *const *pointers, const int64_t *launch)
