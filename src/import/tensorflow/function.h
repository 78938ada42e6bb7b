/* A GraphDef's library of functions, indexed for inlining. */
#ifndef FUSEL_IMPORT_TENSORFLOW_FUNCTION_H
#define FUSEL_IMPORT_TENSORFLOW_FUNCTION_H

#include "import/tensorflow/schema.h"

typedef struct Function {
    const TfFunction *source;
    const TfSignature *signature;
    /* From a name to its place in a list of the source, so that its index follows: */
    Map nodes, arguments, results;
    Map returned;         /* a result's name -> the name of its tensor in the body */
    Map defaults;         /* an attribute's name -> its TfValue, or NULL */
    ProtoStrings effects; /* nodes that run whether or not a result needs them */
    bool takes_lists;     /* an argument or result stands for several tensors; such calls are not inlined */
} Function;

/* Maps each function's name to its Function. */
bool functions_index(Context *cx, const TfLibrary *library, Map *functions);

/* What a name in a function's body stands for: "argument", "^node" or "node:result:index". */
typedef struct BodyTensor {
    int node; /* in the body, or -1 for an argument */
    int index;
} BodyTensor;

/* False if there is no such tensor. */
bool function_find(const Function *function, const Map *functions, const char *name, BodyTensor *tensor);

#endif
