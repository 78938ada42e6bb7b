/* Goes before the emitted source in a build for the host, in place of device_support.h and what NVRTC has
 * built in. */
#include "block.h"

const Block *running_block;

#define threadIdx (running_block->thread)
#define blockIdx (running_block->block)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() running_block->barrier()
#define __threadfence_system()
#define __trap() running_block->trap()
#define keep_whole(word) (void)0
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

#define SHARED_MEMORY(bytes)                                                                \
    static __align__(8) char shared_by_rank[MOST_BLOCKS_IN_A_CLUSTER][(bytes + 7) / 8 * 8]; \
    char *const shared = shared_by_rank[blockIdx.x % CLUSTER]
#define IN_BLOCK(rank, address) (shared_by_rank[rank] + ((char *)(address)-shared))
#define CLUSTER_BARRIER() running_block->cluster_barrier()

#define KERNEL_BODY(name) static void name(void *const *pointers, const int64_t *launch, const unsigned task)
#define KERNEL(name, threads, cluster, members, pointer_count, number_count)             \
    KERNEL_BODY(name##_body);                                                            \
    static void name##_entry(void *const *pointers, const int64_t *numbers) {            \
        RUN_MEMBER(name##_body, members, pointer_count, number_count, pointers, numbers, \
                   blockIdx.x / cluster);                                                \
    }                                                                                    \
    const HostKernel name = {name##_entry, threads, cluster, members * pointer_count,    \
                             members * (number_count + 1)};                              \
    KERNEL_BODY(name##_body)
