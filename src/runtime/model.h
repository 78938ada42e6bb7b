/* A loaded model: its checked nodes, its options, and the values of its variables. */
#ifndef FUSEL_RUNTIME_MODEL_H
#define FUSEL_RUNTIME_MODEL_H

#include <pthread.h>

#include "import/model.h"
#include "import/tensorflow/checkpoint/checkpoint.h"
#include "runtime/options.h"
#include "runtime/region.h"

typedef struct Variable {
    pthread_mutex_t lock; /* whoever needs several takes them by rising index */
    Region value;         /* with no dtype until it has one */
    bool bound;           /* the memory is the caller's */
    bool restored;        /* it is part of the block that a checkpoint was read into */
    bool stored;          /* a checkpoint has a place for it */
    bool steady;          /* see steady.h, whose lock guards this */
} Variable;

typedef struct Steadiness Steadiness;

struct fusel_model {
    Context cx;
    Error error; /* the context's, while the model is being made */
    fusel_options options;
    Model *source;
    Variable *variables; /* as in source->variables */
    WeightCache *weights;
    fusel_model *signatures; /* for each of the source's, a copy of this model that has adopted it */
    bool is_copy;
    /* Of a SavedModel: */
    Steadiness *steadiness;
    LIST(const struct StoredVariable *) stored; /* what was read from its checkpoint */
    RawEntries unread_entries;                  /* and the rest, to be saved with it */
};

/* An empty model, whose context is ready to take the source. NULL when memory runs out. */
fusel_model *model_begin(void);
/* Checks the source and hands the model over. If that fails, or the model has an error, it is freed. */
fusel_status model_finish(fusel_model *model, const fusel_options *options, fusel_model **finished);

/* Takes over `value`, whose memory is the caller's if `bound` and else from storage_allocate_region. */
void variable_replace(Variable *variable, const Region *value, bool bound);
/* Gives a variable a dtype and shape but no data, which is enough to plan with but not to run. */
fusel_status variable_assume(fusel_model *model, const char *name, const fusel_tensor *type);

static inline const PartialType *port_type(Port port) {
    return &port.node->types[port.index];
}

#endif
