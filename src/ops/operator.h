/* What an operator is, and what its `lower` and `check` work with. */
#ifndef FUSEL_OPS_OPERATOR_H
#define FUSEL_OPS_OPERATOR_H

#include "bind/bind.h"
#include "import/model.h"

/* What has been read of a node: bit i stands for attribute i, and for input i. */
typedef struct NodeReads {
    uint64_t attributes, inputs;
} NodeReads;

/* One source node being turned into primitives. Errors name it, through the graph's origin.
 *
 * Nothing that a node has is dropped: it is refused unless `lower` has read every attribute, taken every
 * optional input with optional_input, and set every output. So read them on every path, used or not. */
typedef struct Lowering {
    Context *cx; /* the graph's */
    Graph *graph;
    const ModelNode *node;
    int input_count, output_count;
    Node **inputs;  /* NULL for an optional input that is absent, up to the operator's max_inputs */
    Node **outputs; /* `lower` returns the first and sets the others */
    Node **updates; /* see Operator.writes */
    NodeReads *reads;
} Lowering;

/* One source node being checked at load. Its own types start unknown. A check only tells what is known
 * early: `lower` must refuse whatever is invalid all the same. */
typedef struct Checking {
    Context *cx;
    ModelNode *node;
    NodeReads *reads; /* optional */
} Checking;

typedef struct Hosting Hosting; /* see host/hosting.h */

typedef Node *Lower(Lowering *lowering);
typedef bool HostRun(Hosting *hosting);
typedef bool Check(Checking *checking);

enum { ANY_NUMBER = -1, NO_OUTPUTS = -1, OUTPUT_PER_INPUT = -2 };

enum {
    OP_FORWARDS = 1,        /* output i is input i, even if that is a variable */
    OP_RETURNS_TARGET = 2,  /* the output is the variable in input 0 */
    OP_ACCEPTS_UNSET = 4,   /* input 0 may be a variable with no value, and is then NULL */
    OP_VARIABLE = 8,        /* the node is a variable, and has no `lower` */
    OP_HOUSEKEEPING = 16,   /* never among a graph's default outputs */
    OP_TRAINS = 32,         /* an optimiser's step: what comes after it is no default output either */
    OP_FED = 64,            /* the node is an input of the model; its operand, if any, is a default */
    OP_OPTIONAL_LIST = 128, /* it takes ANY_NUMBER of inputs, and yet some may be absent */
    /* These tell where a call is cut; see lower/levels.c. */
    OP_BULK = 1 << 16,     /* a result takes many elements to work out, as in a product or a reduction */
    OP_MEASURES = 1 << 17, /* it needs only the shapes of its inputs */
    OP_TAKES_CONTAINERS = 1 << 18, /* its `run` may be given sequences and empty optionals */
    OP_BRANCHES = 1 << 19,         /* these three have no `lower`; see control.h */
    OP_LOOPS = 1 << 20,
    OP_PARAMETER = 1 << 21,
    OP_EXTENDS = 1 << 22, /* an output may be an input and then more, as a decoder's cache is */
    OP_FOLLOWS_HOST =
        1 << 24, /* with a host operator's result it runs on the host, whatever its other operands */
    OP_RUNS_STRINGS = 1 << 26,     /* its `run` is only for strings */
    OP_HOSTED_IF_NARROW = 1 << 27, /* its `run` is slow, and only for a few elements in each row */
    OP_HOSTED_IF_WHOLE = 1 << 29,  /* or only for integers, such as indices */
    OP_FILLS_TABLE = 1 << 25,      /* it runs when the model is loaded */
    OP_CHANGES_TABLE = 1 << 28,    /* its effect shows in later lookups */
};

typedef struct Operator {
    const char *name;
    int min_inputs, max_inputs; /* the first min_inputs are never absent, nor any of ANY_NUMBER */
    /* NULL on failure, with the error set. With NO_OUTPUTS, only the error tells. */
    Lower *lower;
    Check *check; /* optional */
    int variant;  /* tells apart operators that share a `lower`: often a Prim or an Activation */
    unsigned flags;
    /* The number of outputs where the source does not say it: a count (0 stands for 1), NO_OUTPUTS or
     * OUTPUT_PER_INPUT; or else the name of the attribute that holds it. Lowering.outputs has room for
     * this many even if the source asks for fewer. */
    int outputs;
    const char *outputs_attribute;
    /* Bit i: input i is a variable, or a fed input that is updated in place. `lower` finds the latest
     * version in inputs[i] and puts the next in updates[i]; a fed input must keep its dtype and shape.
     * Other readers of a fed input see the value that was fed. */
    unsigned writes;
    /* Bit i: the value of input i decides a shape or where a slice starts. If bulk work gives that value, the
     * call is cut there. */
    unsigned reads;
    /* Makes it a host operator. With a `lower` too, it runs on the host only beside host operators (see
     * lower/hosted.c), and may decline a case by giving false with no error. */
    HostRun *run;
    const struct Recurrence *recurrence; /* makes it a loop; see control.h */
    const struct Prelude *prelude;
} Operator;

/* For an operator of which only a part needs the host. At load its node gets another before it, with its
 * attributes and its first inputs. What the check of that one reads counts as read. */
typedef struct Prelude {
    Operator op;
    bool (*is_needed)(const ModelNode *node); /* optional */
} Prelude;

static inline bool operator_reads(const Operator *op, int input) {
    return input < 32 && (op->reads >> input & 1);
}

static inline bool operator_writes(const Operator *op, int input) {
    return input < 32 && (op->writes >> input & 1);
}

typedef struct OperatorTable {
    const Operator *rows;
    int count;
    /* Optional: whether an attribute that was not read cannot change the result, in any of these rows. */
    bool (*is_hint)(const Lowering *lowering, const Attribute *attribute);
} OperatorTable;

extern const OperatorTable tensorflow_operators, onnx_operators, fusel_operators;

typedef struct Ints {
    const int64_t *items;
    int count;
    bool present; /* tells an empty list from none */
} Ints;

/* Attributes, for `at` a Lowering or a Checking. One that is absent gives the default. One of the wrong
 * kind also sets the error, which makes the node fail whatever `lower` or `check` returns. */
#define attribute_int(at, name, fallback) node_int(READER(at), name, fallback)
#define attribute_float(at, name, fallback) node_float(READER(at), name, fallback)
#define attribute_string(at, name, fallback) node_string(READER(at), name, fallback)
#define attribute_dtype(at, name, fallback) node_dtype(READER(at), name, fallback)
#define attribute_ints(at, name) node_ints(READER(at), name)
/* The whole attribute if it is of this kind, else NULL. It may be an empty list. */
#define attribute_of_kind(at, name, kind) node_attribute(READER(at), name, kind)
/* For one that cannot change this node's result, whatever its value. */
#define ignore_attribute(at, name) ((void)node_take_attribute(READER(at), name))

typedef struct NodeReader {
    Context *cx;
    const ModelNode *node;
    NodeReads *reads; /* optional */
} NodeReader;
#define READER(at) ((NodeReader){(at)->cx, (at)->node, (at)->reads})

int64_t node_int(NodeReader reader, const char *name, int64_t fallback);
double node_float(NodeReader reader, const char *name, double fallback);
const char *node_string(NodeReader reader, const char *name, const char *fallback);
DType node_dtype(NodeReader reader, const char *name, DType fallback);
Ints node_ints(NodeReader reader, const char *name);
const Attribute *node_attribute(NodeReader reader, const char *name, AttributeKind kind);
/* Of any kind. */
const Attribute *node_take_attribute(NodeReader reader, const char *name);

/* Whether the word is among these, which end with NULL. */
bool is_listed(const char *word, const char *const *list);

/* Helpers for `lower` */

static inline int variant_of(const Lowering *lowering) {
    return lowering->node->op->variant;
}

/* An input from min_inputs on, or NULL if it is absent. */
static inline Node *optional_input(Lowering *lowering, int input) {
    if (input >= lowering->input_count) return NULL;
    if (lowering->reads && input < 64) lowering->reads->inputs |= UINT64_C(1) << input;
    return lowering->inputs[input];
}

/* The one output of the node's prelude, or NULL if it needed none. */
static inline Node *prelude_result(const Lowering *lowering) {
    int own = lowering->node->op->max_inputs;
    return lowering->input_count > own ? lowering->inputs[own] : NULL;
}

/* A tensor attribute, splat or not, as a node. Refuses one that is absent. */
Node *attribute_tensor(Lowering *lowering, const char *name);
/* A list of integers as a node; NULL, with no error, if it is absent. */
Node *attribute_list(Lowering *lowering, const char *name);

/* Refuses the node as invalid, and returns false. */
PRINTF_LIKE(2) bool lower_fail(Lowering *lowering, const char *format, ...);

/* Refuses, as unsupported, a rank that no Shape holds. */
bool require_rank_fits(Lowering *lowering, int rank);

/* For rows whose variant is a Prim. */
Node *lower_unary(Lowering *lowering);
Node *lower_binary(Lowering *lowering);
/* graph_select and op_matmul, of the inputs in their order. */
Node *lower_select(Lowering *lowering);
Node *lower_matmul(Lowering *lowering);
/* Output i is input i. */
Node *lower_identity(Lowering *lowering);

/* Values that shapes depend on, whether constant, fed or computed. Each reads through bind_read, and is
 * false with the error set on failure. A NULL node gives a list that is not present. */
bool read_ints(Lowering *lowering, Node *node, Ints *ints);
bool read_int(Lowering *lowering, Node *node, int64_t *value);
bool read_float(Lowering *lowering, Node *node, double *value);
/* Refuses negative dimensions. */
bool read_shape(Lowering *lowering, Node *node, Shape *shape);

/* Counts a negative axis from the end, and refuses one out of range. */
bool resolve_axis(Lowering *lowering, int64_t axis, int rank, int *resolved);
bool resolve_axes(Lowering *lowering, Ints axes, int rank, AxisSet *resolved);
/* The same for an operand that holds the axis or the axes. */
bool read_axis(Lowering *lowering, Node *node, int rank, int *axis);
bool read_axes(Lowering *lowering, Node *node, int rank, AxisSet *axes);
/* How many integers lie from `start` to before `limit`, `delta` apart. It may be past what an int64 holds. */
bool read_range_length(Lowering *lowering, Node *start, Node *limit, Node *delta, double *length);

/* Helpers for `check` */

/* Wholly unknown for an input that is absent. */
const PartialType *input_type(const Checking *checking, int input);
/* The elements of an input that is a short integer constant; otherwise not present. */
Ints known_ints(Checking *checking, int input);
/* Refuses the node as invalid, and returns false. */
PRINTF_LIKE(2) bool check_fail(Checking *checking, const char *format, ...);
/* Broadcasts `shape` with `other`, as far as they are known. False if they cannot agree. */
bool broadcast_partial(Shape *shape, const Shape *other);
/* `rank` unknown dimensions; a rank that no Shape holds is itself unknown. */
Shape unknown_dims(int64_t rank);
/* The shape that reducing these axes leaves. Unknown where the axes are not present or out of range. */
Shape reduced_partial(const Shape *shape, Ints axes, bool keep_axes);
/* A list of one axis, counted from the start; -1 if it, or the rank, is unknown or out of range. */
int known_axis(Ints axis, int rank);

/* These give the first output its type. A concat joins `count` inputs from `first`; a gather has the table
 * and the indices as its first two. */
bool infer_concat(Checking *checking, int first, int count, Ints listed_axis);
bool infer_gather(Checking *checking, Ints listed_axis, int64_t batch_rank);
bool infer_transpose(Checking *checking, Ints order);

/* Whole checks, for a row. Each gives the first output... */
bool check_same(Checking *checking);       /* the dtype and shape of input 0 */
bool check_same_rank(Checking *checking);  /* the dtype and rank of input 0 */
bool check_same_dtype(Checking *checking); /* the dtype of input 0 */
bool check_predicate(Checking *checking);  /* bool, in the shape of input 0 */
bool check_broadcast(Checking *checking);  /* the dtype of input 0, in the broadcast shape of all inputs */
bool check_comparison(Checking *checking); /* bool, in that shape */
bool check_select(Checking *checking);     /* the dtype of input 1, in that shape */
bool check_identity(Checking *checking);   /* ...or, here, output i the type of input i */

#endif
