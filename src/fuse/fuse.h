/* Fusion: from a Graph to the kernels that compute its outputs. */
#ifndef FUSEL_FUSE_FUSE_H
#define FUSEL_FUSE_FUSE_H

#include "fuse/kernel.h"

/* What a target asks of its kernels. */
typedef struct FusionLimits {
    bool multiplies_halves; /* a library matmul takes two float16s or two bfloat16s, and gives float32s */
    int max_steps;
    int64_t max_concat_elements; /* the axes that concats join are never cut, so they must fit a tile */
    bool products_are_steps;     /* else they are library calls */
    bool plain_updates;          /* an update_slice only moves data, with nothing fused into it */
} FusionLimits;

/* The kernels live in the graph's context. Dead nodes are left out. */
bool fuse_graph(Graph *graph, const FusionLimits *limits, KernelList *list);

#endif
