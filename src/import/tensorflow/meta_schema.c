#include "import/tensorflow/meta_schema.h"

typedef struct TfSavedModel {
    ProtoSeen seen;
    LIST(TfMetaGraph *) meta_graphs;
} TfSavedModel;

static const ProtoSchema TfTensorInfo_schema;

// clang-format off
#define MAP_ENTRY_SCHEMA(Name, Value) \
    PROTO_SCHEMA(Name, PROTO_FIELD(Name, key, 1), PROTO_ONE_MESSAGE(Name, value, 2, Value))

PROTO_SCHEMA(TfSparseInfo,
    PROTO_FIELD(TfSparseInfo, values_tensor_name, 1),
    PROTO_FIELD(TfSparseInfo, indices_tensor_name, 2),
    PROTO_FIELD(TfSparseInfo, dense_shape_tensor_name, 3));
PROTO_SCHEMA(TfCompositeInfo, PROTO_MESSAGES(TfCompositeInfo, components, 2, TfTensorInfo));
PROTO_SCHEMA(TfTensorInfo,
    PROTO_FIELD(TfTensorInfo, name, 1),
    PROTO_ENUM(TfTensorInfo, dtype, 2, tf_dtype_by_name),
    PROTO_ONE_MESSAGE(TfTensorInfo, tensor_shape, 3, TfShape),
    PROTO_ONE_MESSAGE(TfTensorInfo, coo_sparse, 4, TfSparseInfo),
    PROTO_ONE_MESSAGE(TfTensorInfo, composite_tensor, 5, TfCompositeInfo));
MAP_ENTRY_SCHEMA(TfKey, TfTensorInfo);
MAP_ENTRY_SCHEMA(TfDefault, TfTensor);
PROTO_SCHEMA(TfSignatureDef,
    PROTO_MESSAGES(TfSignatureDef, inputs, 1, TfKey),
    PROTO_MESSAGES(TfSignatureDef, outputs, 2, TfKey),
    PROTO_MESSAGES(TfSignatureDef, defaults, 4, TfDefault));
MAP_ENTRY_SCHEMA(TfNamedSignature, TfSignatureDef);
PROTO_SCHEMA(TfAsset,
    PROTO_ONE_MESSAGE(TfAsset, tensor_info, 1, TfTensorInfo),
    PROTO_FIELD(TfAsset, filename, 2));
PROTO_SCHEMA(TfAny, PROTO_FIELD(TfAny, value, 2));
PROTO_SCHEMA(TfAnyList, PROTO_MESSAGES(TfAnyList, value, 1, TfAny));
PROTO_SCHEMA(TfNodeList, PROTO_FIELD(TfNodeList, value, 1));
PROTO_SCHEMA(TfCollection,
    PROTO_ONE_MESSAGE(TfCollection, node_list, 1, TfNodeList),
    PROTO_ONE_MESSAGE(TfCollection, any_list, 5, TfAnyList));
MAP_ENTRY_SCHEMA(TfNamedCollection, TfCollection);
PROTO_SCHEMA(TfMetaInfo, PROTO_FIELD(TfMetaInfo, tags, 4));
PROTO_SCHEMA(TfSaver, PROTO_FIELD(TfSaver, restore_op_name, 3));
PROTO_SCHEMA(TfObjectGraph, PROTO_FIELD(TfObjectGraph, unused, 63));
PROTO_SCHEMA(TfMetaGraph,
    PROTO_ONE_MESSAGE(TfMetaGraph, meta_info_def, 1, TfMetaInfo),
    PROTO_ONE_MESSAGE(TfMetaGraph, graph_def, 2, TfGraph),
    PROTO_ONE_MESSAGE(TfMetaGraph, saver_def, 3, TfSaver),
    PROTO_MESSAGES(TfMetaGraph, collection_def, 4, TfNamedCollection),
    PROTO_MESSAGES(TfMetaGraph, signature_def, 5, TfNamedSignature),
    PROTO_MESSAGES(TfMetaGraph, asset_file_def, 6, TfAsset),
    PROTO_ONE_MESSAGE(TfMetaGraph, object_graph_def, 7, TfObjectGraph));
PROTO_SCHEMA(TfSavedModel, PROTO_MESSAGES(TfSavedModel, meta_graphs, 2, TfMetaGraph));
// clang-format on

/* Of several graphs, the one tagged for serving, and for no particular hardware if there is a choice. */
static TfMetaGraph *choose_graph(Context *cx, const TfSavedModel *saved) {
    TfMetaGraph *best = saved->meta_graphs.count == 1 ? saved->meta_graphs.items[0] : NULL;
    for (int i = 0; i < saved->meta_graphs.count; i++) {
        const TfMetaInfo *info = saved->meta_graphs.items[i]->meta_info_def;
        for (int k = 0; info && k < info->tags.count; k++)
            if (strcmp(info->tags.items[k], "serve") == 0 &&
                (!best || info->tags.count < best->meta_info_def->tags.count))
                best = saved->meta_graphs.items[i];
    }
    if (!best) error_set(cx->error, FUSEL_INVALID, "no graph of this SavedModel has the tag 'serve'");
    return best;
}

const TfMetaGraph *tf_read_meta_graph(Context *cx, ProtoReader *read, TfContainer container, Bytes source) {
    TfMetaGraph *meta = NULL;
    switch (container) {
    case TF_GRAPH_DEF:
        meta = NEW(cx, TfMetaGraph);
        if (meta) meta->graph_def = read(cx, &TfGraph_schema, source);
        break;
    case TF_META_GRAPH_DEF: meta = read(cx, &TfMetaGraph_schema, source); break;
    case TF_SAVED_MODEL: {
        const TfSavedModel *saved = read(cx, &TfSavedModel_schema, source);
        meta = saved ? choose_graph(cx, saved) : NULL;
        break;
    }
    }
    if (meta && !meta->graph_def) meta->graph_def = NEW(cx, TfGraph);
    return context_ok(cx) ? meta : NULL;
}

const TfAsset *tf_decode_asset(Context *cx, Bytes message) {
    return proto_decode(cx, &TfAsset_schema, message);
}
