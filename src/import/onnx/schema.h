/* The fields of onnx.proto that the importer reads. */
#ifndef FUSEL_IMPORT_ONNX_SCHEMA_H
#define FUSEL_IMPORT_ONNX_SCHEMA_H

#include "import/model.h"
#include "import/proto/proto.h"

typedef struct OnnxEntry {
    ProtoSeen seen;
    const char *key, *value;
} OnnxEntry;

enum { ONNX_SEGMENT_FIELD = 3, ONNX_RAW_DATA_FIELD = 9, ONNX_EXTERNAL = 1 };

typedef struct OnnxTensor {
    ProtoSeen seen;
    const char *name;
    ProtoInts dims;
    int64_t data_type, data_location;
    Bytes raw_data, segment;
    ProtoFloats float_data;
    ProtoBytesList string_data;
    ProtoDoubles double_data;
    ProtoInts int32_data, int64_data, uint64_data;
    LIST(OnnxEntry *) external_data;
} OnnxTensor;

typedef struct OnnxSparseTensor {
    ProtoSeen seen;
    OnnxTensor *values;
} OnnxSparseTensor;

typedef enum OnnxAttributeType {
    ONNX_FLOAT = 1,
    ONNX_INT = 2,
    ONNX_STRING = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_FLOATS = 6,
    ONNX_INTS = 7,
    ONNX_STRINGS = 8,
    ONNX_SPARSE_TENSOR = 11,
} OnnxAttributeType;

typedef struct OnnxGraph OnnxGraph;

typedef struct OnnxAttribute {
    ProtoSeen seen;
    const char *name, *ref_attr_name;
    int64_t type;
    float f;
    int64_t i;
    Bytes s;
    OnnxTensor *t;
    OnnxGraph *g;
    ProtoFloats floats;
    ProtoInts ints;
    ProtoBytesList strings;
    Attribute converted; /* no field: it keeps a function's attributes from being converted for each call */
    bool known;          /* nor this: the function that is given it declares it or refers to it */
} OnnxAttribute;

typedef LIST(OnnxAttribute *) OnnxAttributes;

typedef struct OnnxNode {
    ProtoSeen seen;
    ProtoStrings input, output;
    const char *name, *op_type, *domain, *overload;
    OnnxAttributes attribute;
} OnnxNode;

typedef LIST(OnnxNode *) OnnxNodes;

enum { ONNX_DIM_VALUE_FIELD = 1 };

typedef struct OnnxDimension {
    ProtoSeen seen;
    int64_t dim_value;
    Bytes dim_param;
} OnnxDimension;

typedef struct OnnxShape {
    ProtoSeen seen;
    LIST(OnnxDimension *) dim;
} OnnxShape;

typedef struct OnnxTensorType {
    ProtoSeen seen;
    int64_t elem_type;
    OnnxShape *shape;
} OnnxTensorType;

typedef struct OnnxContainerType {
    ProtoSeen seen;
    struct OnnxType *elem_type;
} OnnxContainerType;

typedef struct OnnxMapType {
    ProtoSeen seen;
    int64_t key_type;
    struct OnnxType *value_type;
} OnnxMapType;

typedef struct OnnxType {
    ProtoSeen seen;
    OnnxTensorType *tensor_type;
    OnnxMapType *map_type;
    OnnxContainerType *sequence_type, *optional_type;
} OnnxType;

typedef struct OnnxValueInfo {
    ProtoSeen seen;
    const char *name;
    OnnxType *type;
} OnnxValueInfo;

struct OnnxGraph {
    ProtoSeen seen;
    Bytes name, doc_string;
    OnnxNodes node;
    LIST(OnnxTensor *) initializer;
    LIST(OnnxSparseTensor *) sparse_initializer;
    LIST(OnnxValueInfo *) input, output;
};

typedef struct OnnxOpset {
    ProtoSeen seen;
    const char *domain;
    int64_t version;
} OnnxOpset;

typedef LIST(OnnxOpset *) OnnxOpsets;

typedef struct OnnxFunction {
    ProtoSeen seen;
    const char *name, *domain, *overload;
    ProtoStrings input, output, attribute;
    OnnxAttributes attribute_proto;
    OnnxNodes node;
    OnnxOpsets opset_import;
} OnnxFunction;

/* As OnnxEntry, but it may hold any bytes. */
typedef struct OnnxProperty {
    ProtoSeen seen;
    Bytes key, value;
} OnnxProperty;

enum { ONNX_MODEL_VERSION_FIELD = 5 };

typedef struct OnnxModel {
    ProtoSeen seen;
    int64_t ir_version, model_version;
    Bytes producer_name, producer_version, domain, doc_string;
    LIST(OnnxProperty *) metadata_props;
    OnnxGraph *graph;
    OnnxOpsets opset_import;
    LIST(OnnxFunction *) functions;
} OnnxModel;

OnnxModel *onnx_decode(Context *cx, Bytes source);

#endif
