/* The state that the parts of fusion share. In their order:
 *
 *   survey.c   finds the live nodes, what they cost, and which memory each would have
 *   fuse.c     visits them from the last to the first, and decides which group computes each
 *   settle.c   turns a demand into the step that computes it, with demands on its inputs
 *   products.c does the same for matmul and convolution, and merges siblings
 *   kernels.c  orders the groups and makes kernels of them
 *   storage.c  copies whatever an in-place write would otherwise destroy too early */
#ifndef FUSEL_FUSE_FUSION_H
#define FUSEL_FUSE_FUSION_H

#include "fuse/group.h"
#include "graph/compose.h"

/* One of the contents that a buffer has during a run. Until storage.c is done, addresses point at these. */
typedef struct Version {
    Buffer buffer;             /* the dtype, count, origin and reason; first, so that the two convert */
    Buffer *storage;           /* NULL until it is known to be needed */
    struct Version *base;      /* what an update or scatter starts from */
    struct Version *successor; /* the next contents of the same storage */
    int first_write;           /* the index of a kernel */
    bool after_write;          /* it is, or is computed from, the new contents of a variable */
    struct Hazard *hazards;    /* the reads of its predecessor that come too late */
} Version;

/* Bad indices and divisors must be found before a variable is written, so no group mixes epochs. A graph
 * that lacks either checks or writes is all in the last one. */
typedef enum Epoch { EPOCH_CHECKS, EPOCH_CHECKS_AFTER_WRITES, EPOCH_REST, EPOCH_COUNT } Epoch;

/* What fusion knows of one node. */
typedef struct NodeFusion {
    bool live;
    /* A reduction between which and it lie only arithmetic and views: the one with the most results. */
    const Node *after_reduction;
    bool after_product; /* and so for a product, of whose elements it has as many */
    bool stores_parts;  /* a concat whose parts go straight to their places, as such a part must */
    int readers;
    Epoch epoch;
    int turn;
    int updated_at;     /* the turn of the first update that starts from it, or 0 */
    int work;           /* to compute one element again from memory */
    int full_work;      /* the part of that which no broadcast lies after */
    int64_t bytes_read; /* to compute all of it again */

    Demand *demands;
    Demand *products; /* whose `a` it is, in memory */
    Version *version;
    bool needs_memory;
    int needed_at; /* the turn of the first group that reads that memory */
} NodeFusion;

/* An output whose node cannot be computed in its slot. */
typedef struct OutputCopy {
    const Node *node;
    Version *version;
} OutputCopy;

typedef struct Fusion {
    Graph *graph;
    const FusionLimits *limits;
    KernelList *list;
    Context *cx;              /* for what is dropped when fusion ends */
    NodeFusion *values;       /* by node id */
    LIST(const Node *) order; /* the live nodes, by turn */
    LIST(OutputCopy) copies;
    LIST(Group *) groups;
} Fusion;

static inline NodeFusion *value_of(const Fusion *fusion, const Node *node) {
    return &fusion->values[node->id];
}

static inline Version *address_version(const Address *address) {
    return (Version *)address->buffer;
}

static inline bool node_has_base(const Node *node) {
    return node->prim == PRIM_UPDATE_SLICE || node->prim == PRIM_SCATTER;
}

/* A library call has no use for a reach. */
static inline int inputs_read(const Fusion *fusion, const Node *node) {
    return fusion->limits->products_are_steps ? node->input_count : node_operand_count(node);
}

bool survey_graph(Fusion *fusion);
bool cheap_to_repeat(const Fusion *fusion, const Node *node);
/* The turn of the next update of a factor, or INT_MAX. After it the product would need a copy of that
 * factor's whole buffer. */
int factors_updated_at(const Fusion *fusion, const Node *product);
/* Made on first use. NULL when memory runs out. */
Version *version_of(Fusion *fusion, const Node *node);

void demand_location(Fusion *fusion, Demand *demand, const Node *node);
/* Makes the demand compute its node. False if its map does not allow that, or with the error set. */
bool settle_by_computing(Fusion *fusion, Demand *demand, const Node *node);
bool settle_by_loading(Fusion *fusion, Demand *demand, const Node *node);
/* Gives the demand's step its kind, and room for its operands. */
bool demand_become(Fusion *fusion, Demand *demand, StepKind kind, const Node *node, int operand_count);
bool settle_product(Fusion *fusion, Demand *demand, const Node *node);
/* Makes one group of those that multiply the node by matrices of one shape. */
void merge_siblings(Fusion *fusion, const Node *node);
/* Asks for the node in memory by `turn`. A view is not computed: it becomes the address. */
bool require_operand(Fusion *fusion, const Node *node, int turn, const char *reason, Address *address);
Version *require_memory(Fusion *fusion, const Node *node, int turn, const char *reason);

/* Whether it has given the call its operands. Lack of memory shows in the context. */
bool take_half_operands(Fusion *fusion, LibraryCall *call, int turn);

bool build_kernels(Fusion *fusion);
bool assign_storage(Fusion *fusion);

#endif
