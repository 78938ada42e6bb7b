/* What a kernel that was built for the host sees of the block that runs it. */
#ifndef FUSEL_TESTS_CUDA_BLOCK_H
#define FUSEL_TESTS_CUDA_BLOCK_H

#include <stdint.h>

enum { MOST_BLOCKS_IN_A_CLUSTER = 8 };

typedef struct Block {
    struct {
        unsigned x;
    } block, thread;
    void (*barrier)(void), (*cluster_barrier)(void), (*trap)(void);
    uint64_t (*shuffle)(uint64_t own, int lane_mask);
} Block;

typedef struct HostKernel {
    void (*entry)(void *const *pointers, const int64_t *numbers);
    int most_threads, cluster, pointer_count, number_count;
} HostKernel;

#endif
