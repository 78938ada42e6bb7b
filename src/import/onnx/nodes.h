/* Adds the nodes of an ONNX graph to a Model, with each call of a local function replaced by its body. */
#ifndef FUSEL_IMPORT_ONNX_NODES_H
#define FUSEL_IMPORT_ONNX_NODES_H

#include "import/onnx/storage.h"

/* The graph's inputs and initialisers are among the model's names already. */
bool onnx_add_nodes(Model *model, const OnnxModel *source, OnnxStorage *storage);
/* A constant for one of the graph's initialisers, counting the sparse ones last. NULL on failure. */
ModelNode *onnx_add_initialiser(Model *model, OnnxStorage *storage, const OnnxGraph *graph, int number);
/* Puts the node's name before the error, and returns false. */
bool onnx_blame(Error *error, const Origin *origin);

#endif
