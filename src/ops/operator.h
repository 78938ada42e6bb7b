/* What an operator is, and what its `lower` and `check` work with. */
#ifndef FUSEL_OPS_OPERATOR_H
#define FUSEL_OPS_OPERATOR_H

#include "graph/bind.h"
#include "import/model.h"

/* One source node being turned into primitives. Errors name it, through the graph's origin. */
typedef struct Lowering {
    Graph *graph;
    const ModelNode *node;
    int input_count, output_count;
    Node **inputs;  /* NULL for an optional input that is absent, up to the operator's max_inputs */
    Node **outputs; /* `lower` returns the first and sets the others */
    struct CallState *call;
} Lowering;

/* One source node being checked at load, with no values. Its inputs' types are set; its own start unknown. */
typedef struct Checking {
    Context *cx;
    ModelNode *node;
} Checking;

enum { ANY_NUMBER = -1 };

typedef struct Operator {
    const char *name;
    int min_inputs, max_inputs;
    Node *(*lower)(Lowering *lowering); /* NULL on failure, with the error set */
    bool (*check)(Checking *checking);  /* optional */
    int variant; /* tells apart operators that share a `lower`: often a Prim or an Activation */
    unsigned flags;
} Operator;

typedef struct OperatorTable {
    const Operator *rows;
    int count;
} OperatorTable;

extern const OperatorTable tensorflow_operators, onnx_operators, fusel_operators;

/* Attributes. One that is absent gives the default. One of the wrong kind also sets the error, which makes
 * the node fail whatever `lower` returns. */
int64_t attribute_int(Lowering *lowering, const char *name, int64_t fallback);
double attribute_float(Lowering *lowering, const char *name, double fallback);
const char *attribute_string(Lowering *lowering, const char *name, const char *fallback);
DType attribute_dtype(Lowering *lowering, const char *name, DType fallback);

typedef struct Ints {
    const int64_t *items;
    int count;
    bool present; /* tells an empty list from none */
} Ints;

Ints attribute_ints(Lowering *lowering, const char *name);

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

#endif
