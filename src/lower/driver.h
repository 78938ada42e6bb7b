/* What the files behind lower.h share: what checking learns of a node, and how a call is wired. */
#ifndef FUSEL_LOWER_DRIVER_H
#define FUSEL_LOWER_DRIVER_H

#include "lower/lower.h"
#include "ops/operator.h"

typedef struct NodeFacts {
    const OperatorTable *table; /* that has its operator */
    /* Why a call that needs the node is refused, or FUSEL_OK. */
    fusel_status status;
    const char *message;
    bool rests_on_types;      /* the refusal falls if a feed replaces a tensor above the node */
    bool is_later_part;       /* of a recurrence, whose first part has read all that the node has */
    bool is_prelude;          /* its node answers for what the two leave unread */
    const ModelNode *prelude; /* or NULL */
    uint64_t checked;         /* the attributes that its check has read */
    WeightKeeper *keeper;     /* of a constant whose memory may have been given back, or NULL */
    int output_room;          /* the outputs that its `lower` may set */
    int variable;             /* in Model.variables, or -1 */
    const Tensor *folded;     /* its only output, worked out once from constants, or NULL */
} NodeFacts;

static inline bool node_has_flag(const ModelNode *node, unsigned flags) {
    return node->op && (node->op->flags & flags);
}

static inline bool node_is_unsupported(const ModelNode *node) {
    return !node->op || node->facts->status == FUSEL_UNSUPPORTED;
}

/* Whether its results follow from its operands alone, and it has no other effect. */
static inline bool node_is_pure(const ModelNode *node) {
    return node->op && node->op->lower && !node->op->writes;
}

/* For a node that is unsupported or invalid: sets the error, and returns false. */
static inline bool refuse_node(const ModelNode *node, Error *error) {
    return node->op ? error_set(error, node->facts->status, "%s", node->facts->message)
                    : error_at(error, FUSEL_UNSUPPORTED, &node->origin, "the operator is not supported");
}

/* For a model whose nodes have their operators. */
bool expand_nodes(Model *model);
/* Completes the lists of inputs, outputs and variables. */
bool model_find_roles(Model *model);
/* Sets NodeFacts.folded where arithmetic on weights can be done once for all plans. */
bool model_fold(Model *model, PassSet disabled);

/* Whether this operator, which is not supported, saves or restores a checkpoint. */
bool is_saver_operator(const char *name);
/* A line for each kind of unsupported node among these, then the tensors that could be fed instead.
 * Each node comes after its inputs. "" if there is none; NULL on failure. */
const char *list_unsupported(Context *cx, const Model *model, const ModelNode *const *nodes, int count);

/* Calls the node's `lower`, with the graph's origin set to it. `inputs` has room for operand_room(node). */
bool lower_node(Graph *graph, const ModelNode *node, Node **inputs, Node **outputs);
int operand_room(const ModelNode *node);
/* After `lower`: these refuse the node if something that it has was not read. */
bool require_all_read(const Lowering *lowering);
bool require_attributes_read(const Lowering *lowering);

/* A call numbers its values: the feeds first, then the outputs of each step. It also numbers its cells,
 * which are what an operator can write: the feeds first, then the selection's variables. */
enum { NO_VALUE = -1, NO_CELL = -1, NO_STEP = -1 };

typedef struct Wire {
    Port port;
    int cell;      /* what writing to this value writes to, or NO_CELL */
    bool is_alias; /* a reader gets what the cell holds when the reader runs */
} Wire;

static inline const PartialType *wire_type(const Wire *wire) {
    return &wire->port.node->types[wire->port.index];
}

typedef struct NodeStep {
    const ModelNode *node;
    const Tensor *folded; /* stands in for the node and its inputs */
    bool is_refused;      /* it has no operands, and lowering it fails */
    int operand_count;
    int *operands; /* a value for each input, or NO_VALUE */
    int first_output;
    bool only_awaited; /* no fetch or write reads it, so it runs for its faults alone */
    int after_count;
    int *after;         /* the steps that must come first */
    bool reads, writes; /* a variable, itself or in its subgraphs */
    /* The steps of each subgraph are a chain: */
    int owner, next; /* or NO_STEP */
    int *firsts;     /* for each of its own subgraphs */
} NodeStep;

typedef struct Wiring {
    LIST(NodeStep) steps;
    int first_step;   /* of the chain of those with no owner */
    LIST(Wire) wires; /* by value */
    int *fetches;     /* a value for each */
    int operand_room; /* of all steps together */
} Wiring;

/* Moves the steps so that a variable is read before it is written, wherever no edge says otherwise. */
bool order_reads_first(Context *cx, Wiring *wiring);

/* Sets the chains. A step has an owner only if that is among the steps. */
bool chain_steps(Context *cx, Wiring *wiring);

#endif
