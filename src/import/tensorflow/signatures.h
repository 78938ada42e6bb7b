/* Turns a MetaGraphDef's signatures into those of its Model. */
#ifndef FUSEL_IMPORT_TENSORFLOW_SIGNATURES_H
#define FUSEL_IMPORT_TENSORFLOW_SIGNATURES_H

#include "import/tensorflow/meta_schema.h"

/* The signature that says what to run at load. It is left out. */
#define TF_INIT_SIGNATURE "__saved_model_init_op"

bool tf_import_signatures(Model *model, const File *file, const TfMetaGraph *meta);

#endif
