/* Turns a GraphDef into a Model. */
#ifndef FUSEL_IMPORT_TENSORFLOW_GRAPH_H
#define FUSEL_IMPORT_TENSORFLOW_GRAPH_H

#include "import/tensorflow/schema.h"

/* `graph` was read from `file`. NULL on failure. */
Model *import_tf_graph(Context *cx, const File *file, const TfGraph *graph);

#endif
