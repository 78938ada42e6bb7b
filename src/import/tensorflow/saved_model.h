/* What a SavedModel has beside its graph and signatures. */
#ifndef FUSEL_IMPORT_TENSORFLOW_SAVED_MODEL_H
#define FUSEL_IMPORT_TENSORFLOW_SAVED_MODEL_H

#include "import/tensorflow/checkpoint/checkpoint.h"
#include "import/tensorflow/meta_schema.h"

typedef struct StoredVariable {
    const ModelNode *node;
    StoredAs stored;
} StoredVariable;

typedef struct StoredTable {
    const ModelNode *node; /* that would fill it */
    const char *names[2];  /* of its keys and its values */
} StoredTable;

typedef struct SavedModel {
    const char *checkpoint; /* its prefix; NULL if the model needs none */
    LIST(StoredVariable) variables, strings;
    LIST(StoredTable) tables;
    ModelNode *initialiser; /* runs once the variables are read; or NULL */
} SavedModel;

/* Sets Model.saved. The checkpoint is not opened yet. */
bool tf_import_saved_model(Model *model, const TfMetaGraph *meta);

/* The graph's file, if the path is a SavedModel's folder; else NULL, which is no error. */
const char *saved_model_graph_path(Context *cx, const char *path);
/* The prefix of the checkpoint that belongs to the graph in this file. */
const char *saved_model_checkpoint(Context *cx, const char *graph_path);

#endif
