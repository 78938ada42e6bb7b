/* A Model is a graph as its source has it: named nodes with attributes, and shapes that may be partly
 * unknown. Functions are already inlined. It does not change once it is loaded and checked. */
#ifndef FUSEL_IMPORT_MODEL_H
#define FUSEL_IMPORT_MODEL_H

#include "base/map.h"
#include "base/shape.h"

/* Whose operator names a model uses. */
typedef enum Dialect { DIALECT_TENSORFLOW, DIALECT_ONNX, DIALECT_FUSEL } Dialect;

/* Every importer gives its inputs and constants these operators. Attributes: "dtype" and "shape" of an
 * input, "value" of a constant. An input with an operand falls back on it when it is not fed. */
#define OP_INPUT "Placeholder"
#define OP_CONSTANT "Const"
/* For control flow that the source has no one node for. */
#define OP_BRANCH "branch"
#define OP_LOOP "loop"
/* These move "axis" to the front and, if "backward", reverse it; and undo that. */
#define OP_INTO_LOOP_ORDER "into loop order"
#define OP_FROM_LOOP_ORDER "from loop order"
/* The scaled products of queries and keys, for a graph that changes them. */
#define OP_ATTENTION_SCORES "attention scores"

typedef enum AttributeKind {
    ATTRIBUTE_INTS, /* booleans too */
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_DTYPES,
    ATTRIBUTE_SHAPES,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_UNSUPPORTED, /* valid but out of scope, such as a string tensor; strings[0] says what it is */
} AttributeKind;

/* A single value is a list of one. An empty list matches any kind. */
typedef struct Attribute {
    const char *name;
    AttributeKind kind;
    int count;
    bool splat; /* the tensor's data is one element, which fills its shape */
    union {
        const int64_t *ints;
        const double *floats;
        const char *const *strings;
        const DType *dtypes;
        const Shape *shapes;
        const Tensor *tensor;
    };
} Attribute;

/* What is known of a tensor before a run. */
typedef struct PartialType {
    DType dtype; /* or FUSEL_NO_DTYPE */
    Shape shape;
    bool is_sequence, is_optional; /* the dtype and shape are then those of what it holds */
} PartialType;

static inline bool type_is_container(const PartialType *type) {
    return type->is_sequence || type->is_optional;
}

typedef struct ModelNode ModelNode;

/* One result of a node. `node` is NULL for an optional input that was left out. */
typedef struct Port {
    ModelNode *node;
    int index;
} Port;

/* The nodes of a branch or of a loop's body are among the model's own, and read those around them directly.
 * Their results are the last inputs of the node that owns them, and their effects are among its controls.
 *
 *   a branch   inputs       the selector
 *              results      one for each output
 *   a loop     inputs       a limit on the rounds, a condition (either may be absent), states, tensors to
 * slice parameters   the round's number, a condition (true), the states, a slice of each tensor results
 * whether to go on (absent for yes), the next states, rows to stack outputs      the last states, the stacks
 */
enum { LOOP_LIMIT, LOOP_CONDITION, LOOP_STATE, LOOP_ROUND = LOOP_LIMIT };
enum { RESULT_CONDITION, RESULT_STATE };

typedef struct Subgraph {
    ModelNode *owner;
    int depth;                      /* 1 for one whose owner is in the graph itself */
    int first_result, result_count; /* among the owner's inputs */
    PartialType *declared;          /* for each result, or NULL */
    bool is_prunable;               /* see lower/pruning.h */
    /* Of a loop: */
    LIST(ModelNode *) parameters;
    int carried_count, sliced_count;
    bool stacks_states; /* its rows are like its first state */
} Subgraph;

/* A quicker way to a node's first result, which holds unless a call feeds a tensor above that node. */
typedef struct Shortcut {
    const ModelNode *from;
    ModelNode *to;
    const ModelNode *constant;           /* if not NULL, a variable that the call must not write */
    bool (*pays)(const ModelNode *from); /* if not NULL, is asked once the model has been checked */
} Shortcut;

struct ModelNode {
    Origin origin; /* the node's name and operator; an ONNX operator of another domain is "domain.Op" */
    int index;     /* in Model.nodes */
    int version;   /* the ONNX opset that applies to it, or the GraphDef's producer */
    int input_count, control_count, attribute_count;
    int output_count; /* where the source says it; else 0 until the model is checked */
    Port *inputs;
    ModelNode **controls; /* nodes that must run first */
    Subgraph *within;     /* NULL in the graph itself */
    Subgraph *subgraphs;
    int subgraph_count;
    int parameter;  /* its number among its subgraph's parameters plus one, or 0 */
    bool is_helper; /* it is there for control flow, and is never a default output */
    Attribute *attributes;
    const Shortcut
        *shortcut; /* from it, or one that does its work so that nothing need wait for it; or NULL */
    bool is_gate;  /* it holds back an inlined function, and the call waits for it in any case */
    /* Set when the model is checked: */
    const struct Operator *op; /* NULL if it is not supported */
    PartialType *types;        /* one for each output */
    const void *prepared;      /* whatever its check keeps for its runs */
    struct NodeFacts *facts;   /* private to src/lower */
};

typedef struct NamedPort {
    const char *name;
    Port port;
} NamedPort;

typedef LIST(NamedPort) NamedPorts;

/* What an ONNX file says about itself. No run depends on it. */
typedef struct Preface {
    LIST(fusel_declaration) inputs, outputs;
    LIST(fusel_metadata) metadata;
    LIST(const char *) data_files;
} Preface;

typedef struct Model {
    Context *cx;      /* owns all of it */
    const char *path; /* NULL if it came from memory */
    Dialect dialect;
    LIST(ModelNode *) nodes; /* each after its inputs and controls, once model_sort has run */
    Map names;               /* tensor name -> Port *; a node's own name stands for its first result */
    /* A source that declares its inputs and outputs lists them here. The check completes the lists. */
    NamedPorts inputs, outputs, variables;
    LIST(struct Signature *) signatures; /* by name */
    const struct Signature *signature;   /* whose keys are the inputs and outputs, or NULL */
    const struct SavedModel *saved;      /* NULL unless it is one */
    Preface preface;
    bool unfolded; /* in a copy, whose calls are to ignore what has been folded */
} Model;

/* Building, for the importers. Strings are not copied. */
Model *model_new(Context *cx, Dialect dialect, const char *path);
ModelNode *model_add_node(Model *model, const char *name, const char *op);
/* Refuses a name that is taken. */
bool model_name_port(Model *model, const char *name, Port port);
/* Orders the nodes without recursion. A cycle is left with an edge from a node whose index is not lower,
 * and is refused only by a call that needs it. */
bool model_sort(Model *model);
/* Marks, by index, the root and all that it needs, except through nodes that are marked already. `stack` has
 * room for every node. */
void model_mark_needed(ModelNode *root, bool *needed, ModelNode **stack);

/* subgraph.c */

bool model_add_subgraphs(Model *model, ModelNode *owner, int count);
/* For a loop that has its own inputs. Also adds its subgraph, if it has none. */
bool model_add_parameters(Model *model, ModelNode *loop, int carried_count, int sliced_count);
bool model_set_results(Model *model, Subgraph *subgraph, const Port *results, int count);
bool model_add_controls(Model *model, ModelNode *node, ModelNode *const *controls, int count);
/* A node that no name finds, and that messages call by the name of `like`. */
ModelNode *model_add_helper(Model *model, const ModelNode *like, Subgraph *within, const char *op,
                            const Port *inputs, int input_count);
/* Whether the source is in the reader's subgraph, in one around it, or in one of the reader's own. */
bool model_can_see(const ModelNode *reader, const ModelNode *source);

/* Finds "name" or "name:1"; the port's node is NULL if there is no such tensor. */
Port model_find(const Model *model, const char *name);
/* A name by which model_find finds the tensor, or NULL. It searches all names, so it is for messages. */
const char *model_port_name(Context *cx, const Model *model, Port port);
/* NULL if it is absent. */
const Attribute *model_attribute(const ModelNode *node, const char *name);

#endif
