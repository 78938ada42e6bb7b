/* What the files that turn a GraphDef's nodes into a Model's share. */
#ifndef FUSEL_IMPORT_TENSORFLOW_IMPORTER_H
#define FUSEL_IMPORT_TENSORFLOW_IMPORTER_H

#include "import/tensorflow/attribute.h"
#include "import/tensorflow/function.h"

typedef struct PendingLoop PendingLoop;

/* One call of a function. The graph itself has no scope. */
typedef struct TfScope {
    int depth;
    const Function *function;
    const ModelNode *call;
    Map bindings;                   /* values for the function's attributes, */
    const struct TfScope *bound_in; /* whose own placeholders belong to this scope */
    Port *arguments;
    ModelNode *start;  /* what the whole body must wait for, or NULL */
    ModelNode **nodes; /* by their index in the body; NULL until needed */
} TfScope;

typedef struct UnwiredNode {
    ModelNode *node;
    const TfNode *source;
    const TfScope *scope;
} UnwiredNode;

typedef struct TfImporter {
    Context *cx;
    Model *model;
    TfConverter converter;
    Map functions, attribute_names;
    int producer;
    size_t most_bytes; /* that the context may hold, which bounds inlining */
    LIST(UnwiredNode) pending;
    LIST(PendingLoop *) loops;
} TfImporter;

#define INVALID(importer, ...) \
    error_at((importer)->cx->error, FUSEL_INVALID, (importer)->converter.origin, __VA_ARGS__)

/* graph.c */

/* Follows placeholders out through the calls, and leaves `scope` at the one that gave the value. */
TfValue *tf_resolve_value(TfImporter *importer, const TfScope **scope, TfValue *value);
/* Makes `call`, which has its arguments, a call from `caller` of a function that was named in `bound_in`. */
bool tf_inline_function(TfImporter *importer, const TfScope *caller, const TfScope *bound_in,
                        const TfCallee *named, ModelNode *call);

/* control.c */

bool tf_has_subgraphs(const ModelNode *node);
/* For such a node, once it is connected. A loop is finished only when all nodes are. */
bool tf_add_subgraphs(TfImporter *importer, UnwiredNode pending);
bool tf_finish_loops(TfImporter *importer);

#endif
