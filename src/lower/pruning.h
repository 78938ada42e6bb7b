/* TensorFlow runs only as much of a version 1 loop or branch as the fetches need. fusel runs all of it. */
#ifndef FUSEL_LOWER_PRUNING_H
#define FUSEL_LOWER_PRUNING_H

#include "import/model.h"

typedef LIST(const ModelNode *) ModelNodes;

/* Fails if one of the selected nodes is a write that TensorFlow would leave out on its way to the roots. */
bool refuse_pruned_writes(Context *cx, const Model *model, ModelNodes roots, const ModelNode *const *selected,
                          int count);

#endif
