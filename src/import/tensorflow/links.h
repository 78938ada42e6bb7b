/* The ties between a TensorFlow graph's nodes that no edge shows. */
#ifndef FUSEL_IMPORT_TENSORFLOW_LINKS_H
#define FUSEL_IMPORT_TENSORFLOW_LINKS_H

#include <string.h>

#include "import/model.h"

/* Given to the nodes that read files: the folder of the SavedModel's assets, with its last slash. */
#define ASSETS_ATTRIBUTE "_assets"

/* A SavedModel's variable of strings, which no call can write. */
#define OP_STORED_STRINGS "VarHandleOp of strings"
/* What these operators become where they work on lists, optionals or ragged tensors. */
#define OF_VARIANTS " of variants"

static inline bool tf_is_op(const ModelNode *node, const char *op) {
    return node && strcmp(node->origin.op, op) == 0;
}

/* Of a dtype attribute, which may be NULL. */
static inline bool tf_is_variant(const Attribute *type) {
    return type && type->kind == ATTRIBUTE_UNSUPPORTED && strcmp(type->strings[0], "DT_VARIANT") == 0;
}

/* Empty if the node has no such string. */
const char *tf_string_attribute(const ModelNode *node, const char *name);
/* The tensor that an input is, past the nodes that only pass it on. For a sorted model. */
Port tf_origin_of(const ModelNode *node, int input);
/* Whether it does no more than its name says: it waits for nothing, and no attribute changes it. */
bool tf_is_plain(const ModelNode *node, const char *op, int input_count);
/* What an input is, past plain identities. The node may be NULL. */
Port tf_operand(const ModelNode *node, int input);
/* The node that an input is this result of, if it is a plain one of this kind; else NULL. */
ModelNode *tf_maker(const ModelNode *node, int input, const char *op, int input_count, int result);
/* Whether those who read the node's result may get what a variable holds when they run. */
bool tf_may_be_variable(const ModelNode *node);
/* Renames the operators OF_VARIANTS, and leaves out those that print, as the library never does. */
void tf_rename_operators(Model *model);
/* Tables with one shared name are one table, so the later nodes are made to pass on the first. */
bool tf_link_tables(Model *model);
/* A version 1 tensor array's contents go with its flow here, and with its handle in TensorFlow. So a second
 * write from one flow is made an operator that no table has. */
bool tf_refuse_forked_arrays(Model *model);

#endif
