/* Graphs that are a chain of kernels. An instance has its own copy of each node. */
#include <string.h>

#include "parts.h"

typedef struct NodeChain {
    Grid *grids;
    size_t count;
    const struct NodeChain *source; /* of an instance */
} NodeChain;

/* A node's handle is its number, from 1. */
int cuGraphAddKernelNode_v2(void **node, void *graph, void *const *after, size_t after_count,
                            void *kernel_node) {
    NodeChain *chain = graph;
    REQUIRE(chain->count ? after_count == 1 && (uintptr_t)*after == chain->count : !after_count,
            "a node does not follow the one before it");
    REQUIRE((chain->grids = realloc(chain->grids, ++chain->count * sizeof(Grid))), "out of memory");
    grid_set(&chain->grids[chain->count - 1], kernel_node);
    *node = (void *)chain->count; /* NOLINT(performance-no-int-to-ptr) */
    return 0;
}

int cuGraphCreate(void **graph, unsigned flags) {
    REQUIRE(!flags && (*graph = calloc(1, sizeof(NodeChain))), "out of memory");
    stand_in.graphs_held++;
    return 0;
}

int cuGraphInstantiateWithFlags(void **instance, void *graph, unsigned long long flags) {
    const NodeChain *source = graph;
    check_capture_mode();
    cuGraphCreate(instance, (unsigned)flags);
    NodeChain *chain = *instance;
    *chain = (NodeChain){malloc(source->count * sizeof(Grid)), source->count, source};
    REQUIRE(chain->grids, "out of memory");
    memcpy(chain->grids, source->grids, source->count * sizeof(Grid));
    return 0;
}

int cuGraphExecKernelNodeSetParams_v2(void *instance, void *node, void *kernel_node) {
    NodeChain *chain = instance;
    REQUIRE(chain->source && (uintptr_t)node - 1 < chain->source->count,
            "a node is not of the instance's graph");
    grid_set(&chain->grids[(uintptr_t)node - 1], kernel_node);
    stand_in.node_changes++;
    return 0;
}

int cuGraphLaunch(void *instance, void *stream) {
    const NodeChain *chain = instance;
    REQUIRE(chain->source && chain->grids->device == current_device(), "a graph belongs to another context");
    REQUIRE(!stream || stream != stand_in.capturing, "a graph was launched into a capture");
    for (size_t i = 0; i < chain->count; i++) grid_queue(&chain->grids[i], stream);
    stand_in.graph_launches++;
    return 0;
}

int cuGraphDestroy(void *graph) {
    free(((NodeChain *)graph)->grids);
    free(graph);
    stand_in.graphs_held--;
    return 0;
}

int cuGraphExecDestroy(void *instance) {
    return cuGraphDestroy(instance);
}
