/* What the files that add an ONNX graph's nodes share. */
#ifndef FUSEL_IMPORT_ONNX_SCOPE_H
#define FUSEL_IMPORT_ONNX_SCOPE_H

#include "import/onnx/storage.h"

typedef struct OnnxImporter {
    Model *model;
    OnnxStorage *storage;
    Map functions;    /* "domain.name:overload" -> OnnxFunction * */
    int64_t expanded; /* by inlining, towards MAX_EXPANSION */
} OnnxImporter;

/* The main graph, one call of a function, or a subgraph of either. */
typedef struct OnnxScope {
    OnnxImporter *importer;
    Context *cx;    /* for the maps */
    Map *names;     /* tensor name -> Port * */
    Map *arguments; /* attribute name -> OnnxAttribute * */
    const char *call_name;
    int opset, depth;              /* of calls */
    const struct OnnxScope *outer; /* whose names a subgraph sees too */
    Subgraph *within;
} OnnxScope;

/* nodes.c */

bool scope_define(OnnxScope *scope, const char *name, Port port);
bool scope_resolve(const OnnxScope *scope, const char *name, const Origin *reader, Port *port);
OnnxAttribute *scope_dereference(const OnnxScope *scope, OnnxAttribute *attribute);
bool scope_add_nodes(OnnxScope *scope, OnnxNodes nodes);
/* Counts these nodes, and `cost` more, towards the limit on inlining. */
bool charge_nodes(OnnxImporter *importer, OnnxNodes nodes, const char *call_name, int64_t cost);

/* subgraphs.c. These leave alone a node that has no subgraphs. */

/* Replaces an output that a Scan stacks along another axis, or backward, with one that is so. */
bool onnx_order_output(const OnnxScope *scope, Port *output);
/* For a node that has its inputs: makes it a branch or a loop, as model.h describes them. */
bool onnx_add_subgraphs(const OnnxScope *scope, const OnnxNode *source, ModelNode *node);

#endif
