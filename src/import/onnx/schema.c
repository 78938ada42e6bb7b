#include "import/onnx/schema.h"

static const ProtoSchema OnnxGraph_schema, OnnxType_schema;

PROTO_SCHEMA(OnnxEntry, PROTO_FIELD(OnnxEntry, key, 1), PROTO_FIELD(OnnxEntry, value, 2));

PROTO_SCHEMA(OnnxTensor, PROTO_FIELD(OnnxTensor, dims, 1), PROTO_FIELD(OnnxTensor, data_type, 2),
             PROTO_FIELD(OnnxTensor, segment, ONNX_SEGMENT_FIELD), PROTO_FIELD(OnnxTensor, float_data, 4),
             PROTO_FIELD(OnnxTensor, int32_data, 5), PROTO_FIELD(OnnxTensor, string_data, 6),
             PROTO_FIELD(OnnxTensor, int64_data, 7), PROTO_FIELD(OnnxTensor, name, 8),
             PROTO_FIELD(OnnxTensor, raw_data, ONNX_RAW_DATA_FIELD), PROTO_FIELD(OnnxTensor, double_data, 10),
             PROTO_FIELD(OnnxTensor, uint64_data, 11),
             PROTO_MESSAGES(OnnxTensor, external_data, 13, OnnxEntry),
             PROTO_FIELD(OnnxTensor, data_location, 14));

PROTO_SCHEMA(OnnxSparseTensor, PROTO_ONE_MESSAGE(OnnxSparseTensor, values, 1, OnnxTensor));

PROTO_SCHEMA(OnnxAttribute, PROTO_FIELD(OnnxAttribute, name, 1), PROTO_FIELD(OnnxAttribute, f, 2),
             PROTO_FIELD(OnnxAttribute, i, 3), PROTO_FIELD(OnnxAttribute, s, 4),
             PROTO_ONE_MESSAGE(OnnxAttribute, t, 5, OnnxTensor),
             PROTO_ONE_MESSAGE(OnnxAttribute, g, 6, OnnxGraph), PROTO_FIELD(OnnxAttribute, floats, 7),
             PROTO_FIELD(OnnxAttribute, ints, 8), PROTO_FIELD(OnnxAttribute, strings, 9),
             PROTO_FIELD(OnnxAttribute, type, 20), PROTO_FIELD(OnnxAttribute, ref_attr_name, 21));

PROTO_SCHEMA(OnnxNode, PROTO_FIELD(OnnxNode, input, 1), PROTO_FIELD(OnnxNode, output, 2),
             PROTO_FIELD(OnnxNode, name, 3), PROTO_FIELD(OnnxNode, op_type, 4),
             PROTO_MESSAGES(OnnxNode, attribute, 5, OnnxAttribute), PROTO_FIELD(OnnxNode, domain, 7),
             PROTO_FIELD(OnnxNode, overload, 8));

PROTO_SCHEMA(OnnxDimension, PROTO_FIELD(OnnxDimension, dim_value, ONNX_DIM_VALUE_FIELD),
             PROTO_FIELD(OnnxDimension, dim_param, 2));

PROTO_SCHEMA(OnnxShape, PROTO_MESSAGES(OnnxShape, dim, 1, OnnxDimension));

PROTO_SCHEMA(OnnxTensorType, PROTO_FIELD(OnnxTensorType, elem_type, 1),
             PROTO_ONE_MESSAGE(OnnxTensorType, shape, 2, OnnxShape));

PROTO_SCHEMA(OnnxContainerType, PROTO_ONE_MESSAGE(OnnxContainerType, elem_type, 1, OnnxType));

PROTO_SCHEMA(OnnxMapType, PROTO_FIELD(OnnxMapType, key_type, 1),
             PROTO_ONE_MESSAGE(OnnxMapType, value_type, 2, OnnxType));

PROTO_SCHEMA(OnnxType, PROTO_ONE_MESSAGE(OnnxType, tensor_type, 1, OnnxTensorType),
             PROTO_ONE_MESSAGE(OnnxType, sequence_type, 4, OnnxContainerType),
             PROTO_ONE_MESSAGE(OnnxType, map_type, 5, OnnxMapType),
             PROTO_ONE_MESSAGE(OnnxType, optional_type, 9, OnnxContainerType));

PROTO_SCHEMA(OnnxValueInfo, PROTO_FIELD(OnnxValueInfo, name, 1),
             PROTO_ONE_MESSAGE(OnnxValueInfo, type, 2, OnnxType));

PROTO_SCHEMA(OnnxGraph, PROTO_MESSAGES(OnnxGraph, node, 1, OnnxNode), PROTO_FIELD(OnnxGraph, name, 2),
             PROTO_MESSAGES(OnnxGraph, initializer, 5, OnnxTensor), PROTO_FIELD(OnnxGraph, doc_string, 10),
             PROTO_MESSAGES(OnnxGraph, input, 11, OnnxValueInfo),
             PROTO_MESSAGES(OnnxGraph, output, 12, OnnxValueInfo),
             PROTO_MESSAGES(OnnxGraph, sparse_initializer, 15, OnnxSparseTensor));

PROTO_SCHEMA(OnnxOpset, PROTO_FIELD(OnnxOpset, domain, 1), PROTO_FIELD(OnnxOpset, version, 2));

PROTO_SCHEMA(OnnxFunction, PROTO_FIELD(OnnxFunction, name, 1), PROTO_FIELD(OnnxFunction, input, 4),
             PROTO_FIELD(OnnxFunction, output, 5), PROTO_FIELD(OnnxFunction, attribute, 6),
             PROTO_MESSAGES(OnnxFunction, node, 7, OnnxNode),
             PROTO_MESSAGES(OnnxFunction, opset_import, 9, OnnxOpset), PROTO_FIELD(OnnxFunction, domain, 10),
             PROTO_MESSAGES(OnnxFunction, attribute_proto, 11, OnnxAttribute),
             PROTO_FIELD(OnnxFunction, overload, 13));

PROTO_SCHEMA(OnnxProperty, PROTO_FIELD(OnnxProperty, key, 1), PROTO_FIELD(OnnxProperty, value, 2));

PROTO_SCHEMA(OnnxModel, PROTO_FIELD(OnnxModel, ir_version, 1), PROTO_FIELD(OnnxModel, producer_name, 2),
             PROTO_FIELD(OnnxModel, producer_version, 3), PROTO_FIELD(OnnxModel, domain, 4),
             PROTO_FIELD(OnnxModel, model_version, ONNX_MODEL_VERSION_FIELD),
             PROTO_FIELD(OnnxModel, doc_string, 6), PROTO_ONE_MESSAGE(OnnxModel, graph, 7, OnnxGraph),
             PROTO_MESSAGES(OnnxModel, opset_import, 8, OnnxOpset),
             PROTO_MESSAGES(OnnxModel, metadata_props, 14, OnnxProperty),
             PROTO_MESSAGES(OnnxModel, functions, 25, OnnxFunction));

OnnxModel *onnx_decode(Context *cx, Bytes source) {
    return proto_decode(cx, &OnnxModel_schema, source);
}
