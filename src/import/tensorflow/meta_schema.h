/* The messages around a TensorFlow graph: a MetaGraphDef, and a SavedModel of several. */
#ifndef FUSEL_IMPORT_TENSORFLOW_META_SCHEMA_H
#define FUSEL_IMPORT_TENSORFLOW_META_SCHEMA_H

#include "import/tensorflow/schema.h"

typedef struct TfSparseInfo {
    ProtoSeen seen;
    const char *values_tensor_name, *indices_tensor_name, *dense_shape_tensor_name;
} TfSparseInfo;

typedef struct TfCompositeInfo {
    ProtoSeen seen;
    LIST(struct TfTensorInfo *) components;
} TfCompositeInfo;

typedef struct TfTensorInfo {
    ProtoSeen seen;
    const char *name;
    int64_t dtype;
    TfShape *tensor_shape;
    TfSparseInfo *coo_sparse;
    TfCompositeInfo *composite_tensor;
} TfTensorInfo;

/* An entry of a protobuf map. */
#define TF_MAP_ENTRY(Name, Value) \
    typedef struct Name {         \
        ProtoSeen seen;           \
        const char *key;          \
        Value *value;             \
    } Name

TF_MAP_ENTRY(TfKey, TfTensorInfo);
TF_MAP_ENTRY(TfDefault, TfTensor);
typedef LIST(TfKey *) TfKeys;

typedef struct TfSignatureDef {
    ProtoSeen seen;
    TfKeys inputs, outputs;
    LIST(TfDefault *) defaults;
} TfSignatureDef;

TF_MAP_ENTRY(TfNamedSignature, TfSignatureDef);

typedef struct TfAsset {
    ProtoSeen seen;
    TfTensorInfo *tensor_info;
    const char *filename;
} TfAsset;

typedef struct TfAny {
    ProtoSeen seen;
    Bytes value;
} TfAny;

typedef struct TfAnyList {
    ProtoSeen seen;
    LIST(TfAny *) value;
} TfAnyList;

typedef struct TfNodeList {
    ProtoSeen seen;
    ProtoStrings value;
} TfNodeList;

typedef struct TfCollection {
    ProtoSeen seen;
    TfNodeList *node_list;
    TfAnyList *any_list;
} TfCollection;

TF_MAP_ENTRY(TfNamedCollection, TfCollection);

typedef struct TfMetaInfo {
    ProtoSeen seen;
    ProtoStrings tags;
} TfMetaInfo;

typedef struct TfSaver {
    ProtoSeen seen;
    const char *restore_op_name;
} TfSaver;

/* Only whether it is there matters: it is in models that version 2 saved. */
typedef struct TfObjectGraph {
    ProtoSeen seen;
    int64_t unused;
} TfObjectGraph;

typedef struct TfMetaGraph {
    ProtoSeen seen;
    TfMetaInfo *meta_info_def;
    TfGraph *graph_def;
    TfSaver *saver_def;
    LIST(TfNamedCollection *) collection_def;
    LIST(TfNamedSignature *) signature_def;
    LIST(TfAsset *) asset_file_def;
    TfObjectGraph *object_graph_def;
} TfMetaGraph;

/* Whatever the container, as a MetaGraphDef that has a graph. NULL on failure. */
const TfMetaGraph *tf_read_meta_graph(Context *cx, ProtoReader *read, TfContainer container, Bytes source);
const TfAsset *tf_decode_asset(Context *cx, Bytes message);

#endif
