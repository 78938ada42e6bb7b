/* What the runtime asks of the operators: check a model, select a call's nodes, lower them to a Graph. */
#ifndef FUSEL_LOWER_LOWER_H
#define FUSEL_LOWER_LOWER_H

#include "graph/graph.h"
#include "import/model.h"

/* Finds each node's operator, checks what partial shapes allow, folds what depends on no input, and
 * completes the lists of inputs, outputs and variables. A node that is unsupported or invalid is held
 * against only the calls that need it. */
bool model_check(Model *model, PassSet disabled);

/* Folds the model again, into `cx`, with these values of its variables taken for constants. Those that have
 * no dtype stay variables. A call that was selected earlier must not be lowered again. */
bool model_fold_variables(Context *cx, const Model *model, const Tensor *values, PassSet disabled);

/* Every unsupported operator in the model, one kind to a line; "" if there is none, NULL on failure. */
const char *model_list_unsupported(Context *cx, const Model *model);
/* The same for the nodes that their checks found invalid, one node to a line. */
const char *model_list_invalid(Context *cx, const Model *model);

/* Where in Model.variables the variable is that this node stands for, or -1. Several may stand for one. */
int model_variable_index(const ModelNode *node);

typedef struct SelectedVariable {
    int index; /* in Model.variables */
    bool written;
} SelectedVariable;

/* The part of a model that one call runs. */
typedef struct Selection {
    const Model *model;
    NamedPorts feeds, fetches;
    LIST(const ModelNode *) nodes;    /* in an order that depends on the graph, not on the file */
    LIST(SelectedVariable) variables; /* by rising index */
    struct Wiring *wiring;            /* private to src/lower */
    int segment;                      /* 0 for a whole call; else its number among the call's segments */
    const struct Selection *like;     /* a segment that lowers to the same graph, and whose plans it shares */
    const struct Division *division;  /* or NULL */
} Selection;

/* The lists are those of fusel_prepare; their names are copied. A variable that is fed stands for that
 * value during the run, and neither it nor the feed is changed. Refuses unknown names and missing feeds, and
 * lists all the unsupported operators that the call needs at once. NULL on failure. */
Selection *select_call(Context *cx, const Model *model, const char *const *feeds, const char *const *fetches,
                       const char *const *targets);

/* Refuses a value that is not what the model declares. */
bool check_feed(const NamedPort *feed, DType dtype, const Shape *shape, Error *error);
/* Refuses a host operator that has an attribute which neither its check nor, by `attributes`, its run has
 * read. */
bool require_read_on_host(Context *cx, const ModelNode *node, uint64_t attributes);

/* The values that cross a call's edge, in the order of the selection's lists. */
typedef struct CallValues {
    Node **feeds;     /* given; replaced where the model updates an input in place */
    Node **variables; /* given, or NULL for one with no value; replaced by the last version */
    Node **fetches;   /* set */
} CallValues;

/* Checks the feeds against what the model declares, and lowers the nodes. The caller has started bind,
 * and makes the graph's outputs from `values` afterwards. `hook` is the target's, or NULL. */
struct ModelHook;
bool lower_call(Graph *graph, const Selection *selection, const struct ModelHook *hook, CallValues *values);

#endif
