#include "import/tensorflow/attribute.h"

#include <inttypes.h>

#include "import/proto/wire.h"

#define INVALID(converter, ...) \
    error_at((converter)->cx->error, FUSEL_INVALID, (converter)->origin, __VA_ARGS__)

static bool mark_unsupported(TfConverter *converter, Attribute *attribute, const char *what) {
    *attribute = (Attribute){.kind = ATTRIBUTE_UNSUPPORTED, .count = 1};
    attribute->strings = context_copy(converter->cx, &what, 1, sizeof what);
    return attribute->strings != NULL;
}

static bool rank_fits(const TfShape *shape) {
    return !shape || shape->dim.count <= MAX_RANK;
}

static bool mark_rank_unsupported(TfConverter *converter, Attribute *attribute) {
    const char *what = context_format(converter->cx, "a rank above %d", MAX_RANK);
    return what && mark_unsupported(converter, attribute, what);
}

static bool convert_shape(TfConverter *converter, const TfShape *source, Shape *shape) {
    shape->rank = !source ? 0 : source->unknown_rank ? FUSEL_UNKNOWN : source->dim.count;
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = source->dim.items[axis]->size;
        if (shape->dims[axis] < FUSEL_UNKNOWN)
            return INVALID(converter, "a shape has the dimension %" PRId64, shape->dims[axis]);
    }
    return true;
}

/* Tensors */

/* A tensor's elements as it lists them, each in the low bytes of `size` bytes. */
typedef struct Listed {
    const void *items;
    int64_t count;
    size_t size;
} Listed;

#define LISTED(list)                                     \
    (Listed) {                                           \
        (list).items, (list).count, sizeof *(list).items \
    }

static Listed listed_values(const TfTensor *tensor, DType dtype) {
    if (dtype == FUSEL_BOOL) return LISTED(tensor->bool_val);
    if (dtype == FUSEL_INT64) return LISTED(tensor->int64_val);
    if (dtype == FUSEL_UINT32) return LISTED(tensor->uint32_val);
    if (dtype == FUSEL_UINT64) return LISTED(tensor->uint64_val);
    if (dtype == FUSEL_FLOAT32) return LISTED(tensor->float_val);
    if (dtype == FUSEL_FLOAT64) return LISTED(tensor->double_val);
    return dtype_is(dtype, KIND_FLOAT) ? LISTED(tensor->half_val) : LISTED(tensor->int_val);
}

/* By copies that double, since a few bytes of a file can ask for millions of elements. */
static void repeat_first(char *data, size_t size, size_t total) {
    for (size_t done = size; done < total; done *= 2) memcpy(data + done, data, MIN(done, total - done));
}

/* The last value that is listed repeats to the end; with none, all are zero. */
static const void *gather_values(Context *cx, Listed listed, DType dtype, int64_t count) {
    size_t size = (size_t)dtype_size(dtype);
    if (listed.count >= count && listed.size == size && dtype != FUSEL_BOOL && count) return listed.items;
    char *data = context_alloc(cx, (size_t)count, size);
    int64_t given = MIN(listed.count, count);
    if (!data || !given) return data;
    for (int64_t i = 0; i < given; i++) {
        Scalar value = {0};
        memcpy(&value, (const char *)listed.items + (size_t)i * listed.size, listed.size);
        scalar_store(dtype, data, i, dtype == FUSEL_BOOL ? (Scalar){value.bits != 0} : value);
    }
    repeat_first(data + (size_t)(given - 1) * size, size, (size_t)(count - given + 1) * size);
    return data;
}

static const void *read_content(TfConverter *converter, Bytes content, const Tensor *tensor) {
    int64_t count = shape_count(&tensor->shape), bytes = count * dtype_size(tensor->dtype);
    if (content.size != (size_t)bytes) {
        INVALID(converter, "a tensor of %s %s needs %" PRId64 " bytes, but has %zu",
                dtype_name(tensor->dtype), shape_text(&tensor->shape).text, bytes, content.size);
        return NULL;
    }
    if (tensor->dtype == FUSEL_BOOL)
        return gather_values(converter->cx, (Listed){content.data, count, 1}, FUSEL_BOOL, count);
    return file_aligned_part(converter->cx, converter->file, content, (size_t)dtype_size(tensor->dtype));
}

static const void *read_listed(TfConverter *converter, Listed listed, const Tensor *tensor, bool *splat) {
    int64_t count = shape_count(&tensor->shape);
    *splat = listed.count <= 1 && count > 1;
    if (*splat) count = 1;
    converter->filled_bytes += MAX(count - listed.count, 0) * dtype_size(tensor->dtype);
    if (converter->filled_bytes <= MAX_FILLED_BYTES)
        return gather_values(converter->cx, listed, tensor->dtype, count);
    INVALID(converter,
            "a tensor of shape %s lists only %" PRId64 " values; repeating the last would pass the limit of "
            "%" PRId64 " MiB",
            shape_text(&tensor->shape).text, listed.count, MAX_FILLED_BYTES >> 20);
    return NULL;
}

const StringHandle *tf_unpack_strings(Context *cx, Bytes packed, int64_t count, size_t gap) {
    Bytes rest = packed;
    uint64_t length = 0;
    for (int64_t i = 0; i < count; i++)
        if (!wire_take_varint(&rest, &length)) return NULL;
    StringHandle *handles = NEW_ARRAY(cx, StringHandle, count);
    for (int64_t i = 0; handles && i < count; i++, gap += length) {
        wire_take_varint(&packed, &length);
        if (gap > rest.size || length > rest.size - gap ||
            !(handles[i] = string_copy(cx, (Bytes){rest.data + gap, length})))
            return NULL;
    }
    return handles;
}

static bool list_strings(TfConverter *converter, const TfTensor *source, int64_t count, Listed *listed) {
    Bytes content = source->tensor_content;
    if (!content.size) count = source->string_val.count;
    *listed = (Listed){content.size ? tf_unpack_strings(converter->cx, content, count, 0)
                                    : strings_copy(converter->cx, source->string_val.items, count),
                       count, sizeof(StringHandle)};
    return listed->items || INVALID(converter, "a tensor of strings is cut short");
}

static bool convert_tensor(TfConverter *converter, const TfTensor *source, Attribute *attribute) {
    TfDType type = tf_dtype(source->dtype);
    if (!source->dtype) return INVALID(converter, "a tensor has no dtype");
    if (!type.dtype) return mark_unsupported(converter, attribute, type.name);
    if (!rank_fits(source->tensor_shape)) return mark_rank_unsupported(converter, attribute);
    Tensor *tensor = NEW(converter->cx, Tensor);
    if (!tensor || !convert_shape(converter, source->tensor_shape, &tensor->shape)) return false;
    if (shape_count(&tensor->shape) < 0)
        return INVALID(converter, "a tensor's shape %s is unknown or too large",
                       shape_text(&tensor->shape).text);
    tensor->dtype = type.dtype;
    *attribute = (Attribute){.kind = ATTRIBUTE_TENSOR, .count = 1, .tensor = tensor};
    Listed listed = listed_values(source, type.dtype);
    bool strings = type.dtype == FUSEL_STRING;
    if (strings && !list_strings(converter, source, shape_count(&tensor->shape), &listed)) return false;
    tensor->data = source->tensor_content.size && !strings
                       ? read_content(converter, source->tensor_content, tensor)
                       : read_listed(converter, listed, tensor, &attribute->splat);
    return tensor->data != NULL;
}

/* Lists */

static bool convert_strings(TfConverter *converter, ProtoBytesList list, Attribute *attribute) {
    const char **strings = NEW_ARRAY(converter->cx, const char *, list.count);
    *attribute = (Attribute){.kind = ATTRIBUTE_STRINGS, .count = list.count, .strings = strings};
    for (int i = 0; strings && i < list.count; i++) {
        strings[i] = context_string(converter->cx, list.items[i].data, list.items[i].size);
        if (strings[i] && strlen(strings[i]) != list.items[i].size)
            return mark_unsupported(converter, attribute, "a string with a NUL character");
    }
    return context_ok(converter->cx);
}

static bool convert_floats(TfConverter *converter, ProtoFloats list, Attribute *attribute) {
    double *floats = NEW_ARRAY(converter->cx, double, list.count);
    *attribute = (Attribute){.kind = ATTRIBUTE_FLOATS, .count = list.count, .floats = floats};
    for (int i = 0; floats && i < list.count; i++) floats[i] = list.items[i];
    return floats != NULL;
}

static bool convert_dtypes(TfConverter *converter, ProtoInts list, Attribute *attribute) {
    DType *dtypes = NEW_ARRAY(converter->cx, DType, list.count);
    *attribute = (Attribute){.kind = ATTRIBUTE_DTYPES, .count = list.count, .dtypes = dtypes};
    for (int i = 0; dtypes && i < list.count; i++) {
        TfDType type = tf_dtype(list.items[i]);
        if (!type.dtype) return mark_unsupported(converter, attribute, type.name);
        dtypes[i] = type.dtype;
    }
    return dtypes != NULL;
}

static bool convert_shapes(TfConverter *converter, TfShape *const *list, int count, Attribute *attribute) {
    Shape *shapes = NEW_ARRAY(converter->cx, Shape, count);
    *attribute = (Attribute){.kind = ATTRIBUTE_SHAPES, .count = count, .shapes = shapes};
    for (int i = 0; shapes && i < count; i++) {
        if (!rank_fits(list[i])) return mark_rank_unsupported(converter, attribute);
        if (!convert_shape(converter, list[i], &shapes[i])) return false;
    }
    return shapes != NULL;
}

static bool convert_list(TfConverter *converter, const TfList *list, Attribute *attribute) {
    if (list->s.count) return convert_strings(converter, list->s, attribute);
    if (list->f.count) return convert_floats(converter, list->f, attribute);
    if (list->type.count) return convert_dtypes(converter, list->type, attribute);
    if (list->shape.count) return convert_shapes(converter, list->shape.items, list->shape.count, attribute);
    ProtoInts ints = list->b.count ? list->b : list->i;
    *attribute = (Attribute){.kind = ATTRIBUTE_INTS, .count = ints.count, .ints = ints.items};
    return true;
}

static bool convert_value(TfConverter *converter, TfValue *value, Attribute *attribute) {
    if (value->tensor) return convert_tensor(converter, value->tensor, attribute);
    if (value->func) return mark_unsupported(converter, attribute, "a function");
    if (value->list) return convert_list(converter, value->list, attribute);
#define LIST_OF_ONE(member, number) .member = {&value->member, PROTO_HAS(value, number), 1}
    TfList single = {LIST_OF_ONE(s, TF_S), LIST_OF_ONE(i, TF_I),       LIST_OF_ONE(f, TF_F),
                     LIST_OF_ONE(b, TF_B), LIST_OF_ONE(type, TF_TYPE), LIST_OF_ONE(shape, TF_SHAPE)};
#undef LIST_OF_ONE
    return convert_list(converter, &single, attribute);
}

bool tf_convert_attribute(TfConverter *converter, TfValue *value, Attribute *attribute) {
    if (value->converted) {
        *attribute = *value->converted;
        return true;
    }
    value->converted = attribute;
    return convert_value(converter, value, attribute);
}
