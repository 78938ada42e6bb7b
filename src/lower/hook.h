/* A target's say in how a Model is lowered: its rewrites and its limits. */
#ifndef FUSEL_LOWER_HOOK_H
#define FUSEL_LOWER_HOOK_H

#include "ops/operator.h"

typedef struct ModelHook {
    /* Stands in for every operator's `lower`. A limit that the node passes goes to `limit`, which is
     * reported only once the whole call has proved valid. */
    Node *(*lower)(Lowering *lowering, Error *limit);
    /* Judges a node by what is known before any run, and sets `limit` if it could never run. */
    void (*judge)(Context *cx, const ModelNode *node, Error *limit);
} ModelHook;

/* A line for each node of the model that the hook's target could never run; NULL on failure. */
const char *model_list_limits(Context *cx, const Model *model, const ModelHook *hook);

#endif
