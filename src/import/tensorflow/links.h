/* The ties between a TensorFlow graph's nodes that no edge shows. */
#ifndef FUSEL_IMPORT_TENSORFLOW_LINKS_H
#define FUSEL_IMPORT_TENSORFLOW_LINKS_H

#include <string.h>

#include "import/model.h"

/* Given to the nodes that read files: the folder of the SavedModel's assets, with its last slash. */
#define ASSETS_ATTRIBUTE "_assets"

static inline bool tf_is_op(const ModelNode *node, const char *op) {
    return node && strcmp(node->origin.op, op) == 0;
}

/* The tensor that an input is, past the nodes that only pass it on. For a sorted model. */
Port tf_origin_of(const ModelNode *node, int input);
/* Tables with one shared name are one table, so the later nodes are made to pass on the first. */
bool tf_link_tables(Model *model);

#endif
