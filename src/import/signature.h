/* A signature gives a model's inputs and outputs names of their own, its keys. They have nothing to do with
 * the names of nodes, and one key may be an input's and also an output's. */
#ifndef FUSEL_IMPORT_SIGNATURE_H
#define FUSEL_IMPORT_SIGNATURE_H

#include "import/model.h"

typedef struct SignatureKey {
    const char *name;
    Port port;
    PartialType type; /* as it is declared */
} SignatureKey;

typedef struct SignatureKeys {
    NamedPorts list;
    Map by_name; /* of SignatureKey */
} SignatureKeys;

typedef struct Signature {
    const char *name;
    SignatureKeys inputs, outputs;
    LIST(ModelNode *) effects; /* what a signature with no outputs runs */
} Signature;

/* Refuses a key that is taken. */
bool signature_add_key(Context *cx, SignatureKeys *keys, SignatureKey key);
/* The one of that name, or with "" the default. NULL if there is none, with the error set unless the model
 * can do without. */
const Signature *signature_choose(const Model *model, const char *name, Error *error);
/* Makes it the one whose keys are the inputs and outputs of a checked model. */
void signature_adopt(Model *model, const Signature *signature);

/* NULL unless the name is a key in this role, of the signature that the model has adopted. */
const SignatureKey *signature_key(const Model *model, fusel_role role, const char *name);
/* What a user's name for an input, an output or a variable means: a key in that role before anything else. */
Port model_find_as(const Model *model, fusel_role role, const char *name);
/* A copy that lists only the nodes that its signature needs, if it has one. NULL on failure. */
const Model *model_narrowed(Context *cx, const Model *model);

#endif
