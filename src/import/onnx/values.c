#include "import/onnx/values.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/string_tensor.h"

/* TensorProto.DataType, by number. */
static const char *const data_types[] = {
    "undefined",      "float",      "uint8",          "int8",       "uint16",    "int16",
    "int32",          "int64",      "string",         "bool",       "float16",   "double",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
    "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};

const char *onnx_data_type_name(int64_t number) {
    return data_types[number > 0 && number < COUNT_OF(data_types) ? number : 0];
}

/* An empty list or tensor still has an address. */
static const int64_t no_elements;

static bool set_list(Context *cx, AttributeKind kind, const void *items, int count, size_t size,
                     Attribute *attribute) {
    attribute->kind = kind;
    attribute->count = count;
    attribute->ints = context_copy(cx, items, (size_t)count, size);
    return attribute->ints != NULL;
}

bool onnx_unsupported(Context *cx, const char *what, Attribute *attribute) {
    return what && set_list(cx, ATTRIBUTE_UNSUPPORTED, &what, 1, sizeof what, attribute);
}

static bool unsupported_rank(Context *cx, int rank, Attribute *attribute) {
    return onnx_unsupported(cx, context_format(cx, "a rank of %d, past the limit of %d", rank, MAX_RANK),
                            attribute);
}

static bool convert_dtype(Context *cx, int64_t number, Attribute *attribute) {
    if (number <= 0) return error_set(cx->error, FUSEL_INVALID, "%" PRId64 " is not a data type", number);
    if (number >= COUNT_OF(data_types))
        return onnx_unsupported(cx, context_format(cx, "data type %" PRId64, number), attribute);
    DType dtype = dtype_numbered(NUMBERING_ONNX, number);
    return dtype ? set_list(cx, ATTRIBUTE_DTYPES, &dtype, 1, sizeof dtype, attribute)
                 : onnx_unsupported(cx, data_types[number], attribute);
}

/* Types */

static Shape declared_shape(const OnnxShape *source) {
    Shape shape = {.rank = source->dim.count};
    for (int axis = 0; axis < shape.rank; axis++) {
        const OnnxDimension *dim = source->dim.items[axis];
        bool known = PROTO_HAS(dim, ONNX_DIM_VALUE_FIELD) && dim->dim_value >= 0;
        shape.dims[axis] = known ? dim->dim_value : FUSEL_UNKNOWN;
    }
    return shape;
}

const OnnxTensorType *onnx_tensor_type(const OnnxType *type, PartialType *known) {
    *known = (PartialType){.is_optional = type && type->optional_type, .shape.rank = FUSEL_UNKNOWN};
    if (known->is_optional) type = type->optional_type->elem_type;
    known->is_sequence = type && type->sequence_type;
    if (known->is_sequence) type = type->sequence_type->elem_type;
    const OnnxTensorType *tensor = type ? type->tensor_type : NULL;
    if (!tensor) return NULL;
    known->dtype = dtype_numbered(NUMBERING_ONNX, tensor->elem_type);
    if (tensor->shape && tensor->shape->dim.count <= MAX_RANK) known->shape = declared_shape(tensor->shape);
    return tensor;
}

bool onnx_declared_type(Context *cx, const OnnxType *type, Attribute *dtype, Attribute *shape) {
    if (!type) return error_set(cx->error, FUSEL_INVALID, "has no type");
    PartialType known;
    const OnnxTensorType *tensor = onnx_tensor_type(type, &known);
    if (tensor && tensor->shape && tensor->shape->dim.count > MAX_RANK) {
        if (!unsupported_rank(cx, tensor->shape->dim.count, shape)) return false;
    } else if (!set_list(cx, ATTRIBUTE_SHAPES, &known.shape, 1, sizeof known.shape, shape)) {
        return false;
    }
    return tensor ? convert_dtype(cx, tensor->elem_type, dtype)
                  : onnx_unsupported(cx, "a map, a sparse tensor or a nested sequence", dtype);
}

/* Tensors */

enum { MOST_UNPACKED_ELEMENTS = 4096 };

static bool has_count(Context *cx, int held, int64_t count) {
    return held == count ||
           error_set(cx->error, FUSEL_INVALID, "has %d values, but its shape needs %" PRId64, held, count);
}

/* The integer fields also hold booleans, and the bits of the half types. */
static const void *narrowed(Context *cx, ProtoInts values, DType dtype) {
    if (dtype_size(dtype) == sizeof *values.items) return values.items;
    void *elements = context_alloc(cx, (size_t)values.count, (size_t)dtype_size(dtype));
    for (int i = 0; elements && i < values.count; i++) {
        int64_t value = dtype == FUSEL_BOOL ? values.items[i] != 0 : values.items[i];
        scalar_store(dtype, elements, i, (Scalar){.bits = (uint64_t)value});
    }
    return elements;
}

static const void *typed_elements(Context *cx, const OnnxTensor *source, DType dtype, int64_t count) {
    if (count == 0) return &no_elements;
    if (dtype == FUSEL_STRING)
        return has_count(cx, source->string_data.count, count)
                   ? strings_copy(cx, source->string_data.items, count)
                   : NULL;
    if (dtype == FUSEL_FLOAT32)
        return has_count(cx, source->float_data.count, count) ? source->float_data.items : NULL;
    if (dtype == FUSEL_FLOAT64)
        return has_count(cx, source->double_data.count, count) ? source->double_data.items : NULL;
    ProtoInts values = source->int32_data;
    if (dtype == FUSEL_INT64) values = source->int64_data;
    if (dtype == FUSEL_UINT32 || dtype == FUSEL_UINT64) values = source->uint64_data;
    return has_count(cx, values.count, count) ? narrowed(cx, values, dtype) : NULL;
}

/* The bits of the elements follow each other, the lowest first. */
static const void *unpacked(Context *cx, const uint8_t *bytes, int bits, int64_t count) {
    uint8_t *elements = bytes ? context_alloc(cx, (size_t)count, 1) : NULL;
    for (int64_t i = 0, at = 0; elements && i < count; i++, at += bits) {
        unsigned both = bytes[at / 8] | (unsigned)bytes[(at + bits - 1) / 8] << 8;
        elements[i] = (uint8_t)(both >> at % 8 & ((1U << bits) - 1));
    }
    return elements;
}

static bool is_raw(const OnnxTensor *source) {
    return source->data_location == ONNX_EXTERNAL || source->raw_data.size > 0;
}

/* In a list of integers too the types below a byte are packed, if they divide one. With `stays_packed` the
 * tensor becomes a list of those bytes. */
static const void *elements_of(OnnxStorage *storage, const OnnxTensor *source, Tensor *tensor,
                               bool stays_packed) {
    bool raw = is_raw(source);
    int bits = dtype_bits(tensor->dtype);
    int64_t count = shape_count(&tensor->shape);
    bool packed = bits < 8 && count > 0 && (raw || 8 % bits == 0);
    int64_t held = packed ? count / 8 * bits + (count % 8 * bits + 7) / 8 : count;
    const void *elements = raw ? onnx_raw_elements(storage, source, tensor->dtype, held)
                               : typed_elements(storage->cx, source, tensor->dtype, held);
    if (stays_packed) *tensor = (Tensor){FUSEL_UINT8, {1, {held}}, elements};
    return packed && !stays_packed ? unpacked(storage->cx, elements, bits, count) : elements;
}

bool onnx_tensor(OnnxStorage *storage, const OnnxTensor *source, Attribute *attribute, PartialType *packed) {
    Context *cx = storage->cx;
    if (!convert_dtype(cx, source->data_type, attribute)) return false;
    if (attribute->kind == ATTRIBUTE_UNSUPPORTED) return true;
    if (PROTO_HAS(source, ONNX_SEGMENT_FIELD)) return onnx_unsupported(cx, "a tensor in segments", attribute);
    if (source->dims.count > MAX_RANK) return unsupported_rank(cx, source->dims.count, attribute);

    Tensor tensor = {.dtype = attribute->dtypes[0], .shape.rank = source->dims.count};
    for (int axis = 0; axis < tensor.shape.rank; axis++) tensor.shape.dims[axis] = source->dims.items[axis];
    int64_t count = shape_count(&tensor.shape);
    if (count < 0) return error_set(cx->error, FUSEL_INVALID, "its shape is negative or too large");
    if (is_raw(source) && tensor.dtype == FUSEL_STRING)
        return error_set(cx->error, FUSEL_INVALID, "has strings as raw data");
    bool stays_packed = packed && dtype_bits(tensor.dtype) <= 4 && count > MOST_UNPACKED_ELEMENTS;
    if (stays_packed) *packed = (PartialType){tensor.dtype, .shape = tensor.shape};
    tensor.data = elements_of(storage, source, &tensor, stays_packed);
    return tensor.data && set_list(cx, ATTRIBUTE_TENSOR, &tensor, 1, sizeof tensor, attribute);
}

/* Attributes */

static bool convert_floats(Context *cx, const float *values, int count, Attribute *attribute) {
    double *wide = NEW_ARRAY(cx, double, count);
    for (int i = 0; wide && i < count; i++) wide[i] = values[i];
    *attribute = (Attribute){attribute->name, ATTRIBUTE_FLOATS, count, .floats = wide};
    return wide != NULL;
}

static bool convert_ints(const int64_t *values, int count, Attribute *attribute) {
    *attribute = (Attribute){attribute->name, ATTRIBUTE_INTS, count, .ints = count ? values : &no_elements};
    return true;
}

static bool convert_strings(Context *cx, const Bytes *items, int count, Attribute *attribute) {
    const char **texts = NEW_ARRAY(cx, const char *, count);
    for (int i = 0; texts && i < count; i++) {
        texts[i] = context_string(cx, items[i].data, items[i].size);
        if (texts[i] && strlen(texts[i]) != items[i].size)
            return onnx_unsupported(cx, "binary data", attribute);
    }
    *attribute = (Attribute){attribute->name, ATTRIBUTE_STRINGS, count, .strings = texts};
    return context_ok(cx);
}

/* The first files did not state it. Each of these types is held in the field with the next number. */
static int64_t attribute_type(const OnnxAttribute *source) {
    for (int type = ONNX_FLOAT; !source->type && type <= ONNX_STRINGS; type++)
        if (PROTO_HAS(source, type + 1)) return type;
    return source->type;
}

static bool convert_attribute(OnnxStorage *storage, const OnnxAttribute *source, Attribute *attribute) {
    Context *cx = storage->cx;
    switch (attribute_type(source)) {
    case ONNX_FLOAT: return convert_floats(cx, &source->f, 1, attribute);
    case ONNX_FLOATS: return convert_floats(cx, source->floats.items, source->floats.count, attribute);
    case ONNX_INT: return convert_ints(&source->i, 1, attribute);
    case ONNX_INTS: return convert_ints(source->ints.items, source->ints.count, attribute);
    case ONNX_STRING: return convert_strings(cx, &source->s, 1, attribute);
    case ONNX_TENSOR:
        return source->t ? onnx_tensor(storage, source->t, attribute, NULL)
                         : error_set(cx->error, FUSEL_INVALID, "holds no tensor");
    case ONNX_GRAPH: return onnx_unsupported(cx, "a subgraph", attribute);
    case ONNX_STRINGS: return convert_strings(cx, source->strings.items, source->strings.count, attribute);
    case ONNX_SPARSE_TENSOR: return onnx_unsupported(cx, "a sparse tensor", attribute);
    default: return onnx_unsupported(cx, "a type, or a list of tensors or subgraphs", attribute);
    }
}

/* By number, or in Cast's first version by name; else 0. */
static int64_t named_data_type(const Attribute *attribute) {
    static const char *const keys[] = {
        "to",          "dtype",        "stash_type", "softmax_precision", "output_datatype",
        "output_type", "output_dtype", "precision"};
    bool names_type = false;
    for (int i = 0; i < COUNT_OF(keys); i++) names_type |= strcmp(attribute->name, keys[i]) == 0;
    if (!names_type || attribute->count != 1) return 0;
    if (attribute->kind == ATTRIBUTE_INTS) return attribute->ints[0];
    for (int number = 1; attribute->kind == ATTRIBUTE_STRINGS && number < COUNT_OF(data_types); number++)
        if (strcasecmp(attribute->strings[0], data_types[number]) == 0) return number;
    return 0;
}

bool onnx_attribute(OnnxStorage *storage, OnnxAttribute *source, const char *name, Attribute *attribute) {
    if (!source->converted.name && !convert_attribute(storage, source, &source->converted)) return false;
    source->converted.name = name;
    *attribute = source->converted;
    int64_t number = named_data_type(attribute);
    return number <= 0 || convert_dtype(storage->cx, number, attribute);
}

bool onnx_constant_value(Context *cx, Attribute *attribute) {
    bool list = strcmp(attribute->name, "value_ints") == 0 || strcmp(attribute->name, "value_floats") == 0 ||
                strcmp(attribute->name, "value_strings") == 0;
    Tensor tensor = {FUSEL_INT64, {.rank = list, .dims = {attribute->count}}, attribute->ints};
    attribute->name = "value";
    if (attribute->kind == ATTRIBUTE_TENSOR || attribute->kind == ATTRIBUTE_UNSUPPORTED) return true;
    if (attribute->kind == ATTRIBUTE_DTYPES || (!list && attribute->count != 1))
        return error_set(cx->error, FUSEL_INVALID, "its attribute is not a value");
    if (attribute->kind == ATTRIBUTE_STRINGS) {
        Bytes *strings = NEW_ARRAY(cx, Bytes, attribute->count);
        for (int i = 0; strings && i < attribute->count; i++)
            strings[i] = (Bytes){attribute->strings[i], strlen(attribute->strings[i])};
        tensor = (Tensor){FUSEL_STRING, tensor.shape,
                          strings ? strings_to_handles(cx, strings, attribute->count) : NULL};
    }
    if (attribute->kind == ATTRIBUTE_FLOATS) {
        float *elements = NEW_ARRAY(cx, float, attribute->count);
        for (int i = 0; elements && i < attribute->count; i++) elements[i] = (float)attribute->floats[i];
        tensor = (Tensor){FUSEL_FLOAT32, tensor.shape, elements};
    }
    return tensor.data && set_list(cx, ATTRIBUTE_TENSOR, &tensor, 1, sizeof tensor, attribute);
}
