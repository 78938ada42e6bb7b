#include "import/tensorflow/schema.h"

enum { REFERENCE_OFFSET = 100 };

/* By number. */
static const char *const dtypes[] = {"DT_INVALID",
                                     "DT_FLOAT",
                                     "DT_DOUBLE",
                                     "DT_INT32",
                                     "DT_UINT8",
                                     "DT_INT16",
                                     "DT_INT8",
                                     "DT_STRING",
                                     "DT_COMPLEX64",
                                     "DT_INT64",
                                     "DT_BOOL",
                                     "DT_QINT8",
                                     "DT_QUINT8",
                                     "DT_QINT32",
                                     "DT_BFLOAT16",
                                     "DT_QINT16",
                                     "DT_QUINT16",
                                     "DT_UINT16",
                                     "DT_COMPLEX128",
                                     "DT_HALF",
                                     "DT_RESOURCE",
                                     "DT_VARIANT",
                                     "DT_UINT32",
                                     "DT_UINT64",
                                     "DT_FLOAT8_E5M2",
                                     "DT_FLOAT8_E4M3FN",
                                     "DT_FLOAT8_E4M3FNUZ",
                                     "DT_FLOAT8_E4M3B11FNUZ",
                                     "DT_FLOAT8_E5M2FNUZ",
                                     "DT_INT4",
                                     "DT_UINT4",
                                     "DT_INT2",
                                     "DT_UINT2",
                                     "DT_FLOAT4_E2M1FN"};

TfDType tf_dtype(int64_t number) {
    if (number > REFERENCE_OFFSET) number -= REFERENCE_OFFSET;
    bool known = number >= 0 && number < COUNT_OF(dtypes);
    return (TfDType){known ? dtypes[number] : "an unknown dtype",
                     dtype_numbered(NUMBERING_TENSORFLOW, number)};
}

bool tf_dtype_by_name(Bytes name, int64_t *number) {
    if (name.size > 4 && memcmp(name.data + name.size - 4, "_REF", 4) == 0) name.size -= 4;
    for (*number = 0; *number < COUNT_OF(dtypes); ++*number)
        if (bytes_are(name, dtypes[*number])) return true;
    return false;
}

static const ProtoSchema TfAttr_schema;

// clang-format off
PROTO_CLOSED_SCHEMA(TfDim, "name", PROTO_FIELD(TfDim, size, 1));
PROTO_SHARED_SCHEMA(TfShape, "",
    PROTO_MESSAGES(TfShape, dim, 2, TfDim),
    PROTO_FIELD(TfShape, unknown_rank, 3));
PROTO_SHARED_SCHEMA(TfTensor,
    "version_number scomplex_val dcomplex_val resource_handle_val variant_val float8_val",
    PROTO_ENUM(TfTensor, dtype, 1, tf_dtype_by_name),
    PROTO_ONE_MESSAGE(TfTensor, tensor_shape, 2, TfShape),
    PROTO_FIELD(TfTensor, tensor_content, 4),
    PROTO_FIELD(TfTensor, float_val, 5),
    PROTO_FIELD(TfTensor, double_val, 6),
    PROTO_RANGED(TfTensor, int_val, 7, PROTO_INT32),
    PROTO_FIELD(TfTensor, string_val, 8),
    PROTO_FIELD(TfTensor, int64_val, 10),
    PROTO_FIELD(TfTensor, bool_val, 11),
    PROTO_RANGED(TfTensor, half_val, 13, PROTO_INT32),
    PROTO_RANGED(TfTensor, uint32_val, 16, PROTO_UINT32),
    PROTO_RANGED(TfTensor, uint64_val, 17, PROTO_UINT64));
static const ProtoSchema TfCallee_schema;
PROTO_CLOSED_SCHEMA(TfList, "tensor",
    PROTO_FIELD(TfList, s, TF_S),
    PROTO_FIELD(TfList, i, TF_I),
    PROTO_FIELD(TfList, f, TF_F),
    PROTO_FIELD(TfList, b, TF_B),
    PROTO_ENUM(TfList, type, TF_TYPE, tf_dtype_by_name),
    PROTO_MESSAGES(TfList, shape, TF_SHAPE, TfShape),
    PROTO_MESSAGES(TfList, func, 9, TfCallee));
PROTO_CLOSED_SCHEMA(TfCallee, "",
    PROTO_FIELD(TfCallee, name, 1),
    PROTO_MESSAGES(TfCallee, attr, 2, TfAttr));
PROTO_CLOSED_SCHEMA(TfValue, "",
    PROTO_ONE_MESSAGE(TfValue, list, TF_LIST, TfList),
    PROTO_FIELD(TfValue, s, TF_S),
    PROTO_FIELD(TfValue, i, TF_I),
    PROTO_FIELD(TfValue, f, TF_F),
    PROTO_FIELD(TfValue, b, TF_B),
    PROTO_ENUM(TfValue, type, TF_TYPE, tf_dtype_by_name),
    PROTO_ONE_MESSAGE(TfValue, shape, TF_SHAPE, TfShape),
    PROTO_ONE_MESSAGE(TfValue, tensor, TF_TENSOR, TfTensor),
    PROTO_FIELD(TfValue, placeholder, TF_PLACEHOLDER),
    PROTO_ONE_MESSAGE(TfValue, func, TF_FUNC, TfCallee));
PROTO_CLOSED_SCHEMA(TfAttr, "",
    PROTO_FIELD(TfAttr, key, 1),
    PROTO_ONE_MESSAGE(TfAttr, value, 2, TfValue));
PROTO_CLOSED_SCHEMA(TfNode, "device experimental_debug_info experimental_type",
    PROTO_FIELD(TfNode, name, 1),
    PROTO_FIELD(TfNode, op, 2),
    PROTO_FIELD(TfNode, input, 3),
    PROTO_MESSAGES(TfNode, attr, 5, TfAttr));
PROTO_CLOSED_SCHEMA(TfArgument, "description type type_attr handle_data is_ref experimental_full_type",
    PROTO_FIELD(TfArgument, name, 1),
    PROTO_FIELD(TfArgument, number_attr, 5),
    PROTO_FIELD(TfArgument, type_list_attr, 6));
PROTO_CLOSED_SCHEMA(TfAttrDefinition, "type description has_minimum minimum allowed_values",
    PROTO_FIELD(TfAttrDefinition, name, 1),
    PROTO_ONE_MESSAGE(TfAttrDefinition, default_value, 3, TfValue));
PROTO_CLOSED_SCHEMA(TfSignature, "control_output deprecation summary description is_commutative is_aggregate "
    "allows_uninitialized_input is_distributed_communication",
    PROTO_FIELD(TfSignature, name, 1),
    PROTO_MESSAGES(TfSignature, input_arg, 2, TfArgument),
    PROTO_MESSAGES(TfSignature, output_arg, 3, TfArgument),
    PROTO_MESSAGES(TfSignature, attr, 4, TfAttrDefinition),
    PROTO_FIELD(TfSignature, is_stateful, 17));
PROTO_CLOSED_SCHEMA(TfPair, "",
    PROTO_FIELD(TfPair, key, 1),
    PROTO_FIELD(TfPair, value, 2));
PROTO_CLOSED_SCHEMA(TfFunction, "attr arg_attr resource_arg_unique_id",
    PROTO_ONE_MESSAGE(TfFunction, signature, 1, TfSignature),
    PROTO_MESSAGES(TfFunction, node_def, 3, TfNode),
    PROTO_MESSAGES(TfFunction, ret, 4, TfPair),
    PROTO_MESSAGES(TfFunction, control_ret, 6, TfPair));
PROTO_CLOSED_SCHEMA(TfLibrary, "gradient registered_gradients", PROTO_MESSAGES(TfLibrary, function, 1, TfFunction));
PROTO_CLOSED_SCHEMA(TfVersions, "min_consumer bad_consumers", PROTO_FIELD(TfVersions, producer, 1));
PROTO_SHARED_SCHEMA(TfGraph, "version debug_info",
    PROTO_MESSAGES(TfGraph, node, 1, TfNode),
    PROTO_ONE_MESSAGE(TfGraph, library, 2, TfLibrary),
    PROTO_ONE_MESSAGE(TfGraph, versions, 4, TfVersions));
// clang-format on
