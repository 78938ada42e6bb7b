/* The lists in attributes, whatever their element type, and looking elements up in them. */
#include <math.h>
#include <string.h>

#include "base/string_tensor.h"
#include "ops/onnx/ml/ml.h"

static Tensor string_list(Context *cx, const Attribute *attribute) {
    StringHandle *handles = NEW_ARRAY(cx, StringHandle, attribute->count);
    for (int i = 0; handles && i < attribute->count; i++)
        handles[i] = string_copy(cx, (Bytes){attribute->strings[i], strlen(attribute->strings[i])});
    return context_ok(cx) ? (Tensor){FUSEL_STRING, {1, {attribute->count}}, handles}
                          : (Tensor){.shape.rank = 1};
}

Tensor ml_list(NodeReader reader, const char *const *names) {
    for (; *names; names++) {
        const Attribute *attribute = model_attribute(reader.node, *names);
        if (!attribute) continue;
        node_take_attribute(reader, *names);
        Shape shape = {1, {attribute->count}};
        if (attribute->count == 0) continue;
        if (attribute->kind == ATTRIBUTE_INTS) return (Tensor){FUSEL_INT64, shape, attribute->ints};
        if (attribute->kind == ATTRIBUTE_FLOATS) return (Tensor){FUSEL_FLOAT64, shape, attribute->floats};
        if (attribute->kind == ATTRIBUTE_STRINGS) return string_list(reader.cx, attribute);
        if (node_attribute(reader, *names, ATTRIBUTE_TENSOR) && shape_count(&attribute->tensor->shape) > 0)
            return (Tensor){attribute->tensor->dtype,
                            {1, {shape_count(&attribute->tensor->shape)}},
                            attribute->tensor->data};
    }
    return (Tensor){.shape.rank = 1};
}

static unsigned kind_of(DType dtype) {
    return dtype_is(dtype, KIND_BITS) ? KIND_BITS : dtype_info[dtype].kind & (KIND_FLOAT | KIND_STRING);
}

/* A number's bytes are kept in `room`. */
static Bytes key_of(const Tensor *list, int64_t index, unsigned kind, Scalar *room) {
    if (kind == KIND_STRING) return string_at(list->data, index);
    Scalar element = scalar_load(list->dtype, list->data, index);
    *room = scalar_cast(element, list->dtype, kind == KIND_FLOAT ? FUSEL_FLOAT64 : FUSEL_INT64);
    if (kind == KIND_FLOAT)
        room->as_FLOAT64 = isnan(room->as_FLOAT64) ? NAN : room->as_FLOAT64 + 0; /* one zero, one NaN */
    return (Bytes){(const char *)room, sizeof *room};
}

bool ml_index_keys(Context *cx, const Tensor *keys, KeyIndex *index) {
    struct Entry {
        int64_t place;
        Scalar number;
    } *entries = NEW_ARRAY(cx, struct Entry, ml_length(keys));
    *index = (KeyIndex){.kind = kind_of(keys->dtype)};
    for (int64_t i = 0; entries && i < ml_length(keys); i++) {
        Bytes key = key_of(keys, i, index->kind, &entries[i].number);
        entries[i].place = i;
        if (!map_put(cx, &index->places, key.data, key.size, &entries[i].place)) return false;
    }
    return entries != NULL;
}

int64_t ml_find_key(const KeyIndex *index, const Tensor *x, int64_t element) {
    Scalar room;
    Bytes key = key_of(x, element, index->kind ? index->kind : kind_of(x->dtype), &room);
    const int64_t *place = map_get(&index->places, key.data, key.size);
    return place ? *place : -1;
}

int64_t *ml_find_keys(Hosting *hosting, const KeyIndex *index, int input) {
    const Tensor *x = hosting->inputs[input];
    if (index->kind && (index->kind == KIND_STRING) != (x->dtype == FUSEL_STRING)) {
        host_fail(hosting, "its input is %s, and its keys are not", dtype_name(x->dtype));
        return NULL;
    }
    int64_t count = tensor_count(x), *places = HOST_SCRATCH(hosting, int64_t, count);
    for (int64_t i = 0; places && i < count; i++) places[i] = ml_find_key(index, x, i);
    return places;
}
