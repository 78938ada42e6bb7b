/* Turns a GraphDef into a Model. */
#ifndef FUSEL_IMPORT_TF_GRAPH_H
#define FUSEL_IMPORT_TF_GRAPH_H

#include "import/tf_schema.h"

/* `graph` was read from `file`. NULL on failure. */
Model *import_tf_graph(Context *cx, const File *file, const TfGraph *graph);

#endif
