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
    bool rests_on_types;  /* the refusal falls if a feed replaces a tensor above the node */
    int output_room;      /* the outputs that its `lower` may set */
    int variable;         /* in Model.variables, or -1 */
    const Tensor *folded; /* its only output, worked out once from constants, or NULL */
} NodeFacts;

static inline bool node_has_flag(const ModelNode *node, unsigned flags) {
    return node->op && (node->op->flags & flags);
}

static inline bool node_is_unsupported(const ModelNode *node) {
    return !node->op || node->facts->status == FUSEL_UNSUPPORTED;
}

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
enum { NO_VALUE = -1, NO_CELL = -1 };

typedef struct Wire {
    Port port;
    int cell;      /* what writing to this value writes to, or NO_CELL */
    bool is_alias; /* a reader gets what the cell holds when the reader runs */
} Wire;

typedef struct NodeStep {
    const ModelNode *node;
    const Tensor *folded; /* stands in for the node and its inputs */
    int *operands;        /* a value for each input, or NO_VALUE */
    int first_output;
    bool only_awaited; /* no fetch or write reads it, so it runs for its faults alone */
    int after_count;
    int *after; /* the steps that must come first, by their number before any reordering */
} NodeStep;

typedef struct Wiring {
    LIST(NodeStep) steps;
    LIST(Wire) wires; /* by value */
    int *fetches;     /* a value for each */
    int operand_room; /* of all steps together */
} Wiring;

/* Moves the steps so that a variable is read before it is written, wherever no edge says otherwise. */
bool order_reads_first(Context *cx, Wiring *wiring);

static inline bool operator_writes(const Operator *op, int input) {
    return input < 32 && (op->writes >> input & 1);
}

#endif
