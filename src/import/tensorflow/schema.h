/* The messages of a TensorFlow graph, cut down to the fields in use. */
#ifndef FUSEL_IMPORT_TENSORFLOW_SCHEMA_H
#define FUSEL_IMPORT_TENSORFLOW_SCHEMA_H

#include "import/model.h"
#include "import/proto/proto.h"

typedef struct TfDim {
    ProtoSeen seen;
    int64_t size;
} TfDim;

typedef struct TfShape {
    ProtoSeen seen;
    LIST(TfDim *) dim;
    int64_t unknown_rank;
} TfShape;

typedef struct TfTensor {
    ProtoSeen seen;
    int64_t dtype;
    TfShape *tensor_shape;
    Bytes tensor_content;
    ProtoFloats float_val;
    ProtoDoubles double_val;
    ProtoBytesList string_val;
    ProtoInts int_val, int64_val, bool_val, half_val, uint32_val, uint64_val;
} TfTensor;

typedef struct TfList {
    ProtoSeen seen;
    ProtoBytesList s;
    ProtoInts i, b, type;
    ProtoFloats f;
    LIST(TfShape *) shape;
    LIST(struct TfCallee *) func;
} TfList;

typedef LIST(struct TfAttr *) TfAttrs;

/* A function's name, and the values of its attributes. */
typedef struct TfCallee {
    ProtoSeen seen;
    const char *name;
    TfAttrs attr;
} TfCallee;

/* The field numbers of TfValue, of which one is present. TfList numbers its fields alike. */
enum { TF_LIST = 1, TF_S, TF_I, TF_F, TF_B, TF_TYPE, TF_SHAPE, TF_TENSOR, TF_PLACEHOLDER, TF_FUNC };

typedef struct TfValue {
    ProtoSeen seen;
    TfList *list;
    Bytes s;
    int64_t i, b, type;
    float f;
    TfShape *shape;
    TfTensor *tensor;
    const char *placeholder; /* in a function's body: the name of one of the function's attributes */
    TfCallee *func;
    const Attribute *converted; /* not a field: kept so that a function's weights are read once */
} TfValue;

typedef struct TfAttr {
    ProtoSeen seen;
    const char *key;
    TfValue *value;
} TfAttr;

typedef struct TfNode {
    ProtoSeen seen;
    const char *name, *op;
    ProtoStrings input;
    TfAttrs attr;
} TfNode;

typedef LIST(TfNode *) TfNodes;

typedef struct TfArgument {
    ProtoSeen seen;
    const char *name, *number_attr, *type_list_attr;
} TfArgument;

typedef LIST(TfArgument *) TfArguments;

typedef struct TfAttrDefinition {
    ProtoSeen seen;
    const char *name;
    TfValue *default_value;
} TfAttrDefinition;

typedef struct TfSignature {
    ProtoSeen seen;
    const char *name;
    TfArguments input_arg, output_arg;
    LIST(TfAttrDefinition *) attr;
    int64_t is_stateful;
} TfSignature;

typedef struct TfPair {
    ProtoSeen seen;
    const char *key, *value;
} TfPair;

typedef struct TfFunction {
    ProtoSeen seen;
    TfSignature *signature;
    TfNodes node_def;
    LIST(TfPair *) ret, control_ret;
} TfFunction;

typedef struct TfLibrary {
    ProtoSeen seen;
    LIST(TfFunction *) function;
} TfLibrary;

typedef struct TfVersions {
    ProtoSeen seen;
    int64_t producer;
} TfVersions;

typedef struct TfGraph {
    ProtoSeen seen;
    TfNodes node;
    TfLibrary *library;
    TfVersions *versions;
} TfGraph;

typedef enum TfContainer { TF_GRAPH_DEF, TF_META_GRAPH_DEF, TF_SAVED_MODEL } TfContainer;
typedef void *ProtoReader(Context *cx, const ProtoSchema *schema, Bytes source);

extern const ProtoSchema TfShape_schema, TfTensor_schema, TfGraph_schema;

enum { TF_STRING = 7, TF_VARIANT = 21 };

typedef struct TfDType {
    const char *name; /* as in the text form */
    DType dtype;      /* FUSEL_NO_DTYPE if it is out of scope */
} TfDType;

/* A reference type gives the type that it refers to. */
TfDType tf_dtype(int64_t number);
bool tf_dtype_by_name(Bytes name, int64_t *number);

#endif
