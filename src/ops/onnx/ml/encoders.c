/* LabelEncoder, CategoryMapper and OneHotEncoder: lookups in a table that is built at load. */
#include <inttypes.h>
#include <string.h>

#include "base/string_tensor.h"
#include "ops/onnx/ml/ml.h"

typedef struct Encoding {
    KeyIndex keys;
    Tensor values; /* with the default after the last; of a one-hot encoder, only the count */
} Encoding;

/* An encoder that goes both ways has one for strings and one for numbers. */
typedef struct Encoder {
    bool goes_both_ways;
    Encoding encodings[2];
} Encoder;

static Tensor default_for(Checking *checking, DType dtype) {
    static const Bytes unused = {"_Unused", sizeof "_Unused" - 1};
    static const Bytes *const unused_handle = &unused;
    static const int64_t minus_one = -1;
    static const double minus_zero = -0.0;
    /* Writers set the defaults of the other types too. */
    Tensor text = ML_LIST(checking, "default_string"), integer = ML_LIST(checking, "default_int64");
    Tensor real = ML_LIST(checking, "default_float"), any = ML_LIST(checking, "default_tensor");
    if (any.dtype) return any;
    if (dtype == FUSEL_STRING) return text.dtype ? text : (Tensor){dtype, .data = &unused_handle};
    if (dtype_is(dtype, KIND_FLOAT)) return real.dtype ? real : (Tensor){FUSEL_FLOAT64, .data = &minus_zero};
    return integer.dtype ? integer : (Tensor){FUSEL_INT64, .data = &minus_one};
}

static bool make_encoding(Checking *checking, Tensor keys, Tensor values, DType dtype, Encoding *encoding) {
    Tensor fallback = default_for(checking, dtype);
    int64_t count = ml_length(&keys);
    if (!context_ok(checking->cx)) return false;
    if (count == 0 || ml_length(&values) != count ||
        (fallback.dtype == FUSEL_STRING) != (dtype == FUSEL_STRING))
        return check_fail(checking,
                          "it has %" PRId64 " keys and %" PRId64 " values, and needs a default like them",
                          count, ml_length(&values));
    void *elements = context_alloc(checking->cx, (size_t)count + 1, (size_t)dtype_size(dtype));
    for (int64_t i = 0; elements && i <= count; i++) {
        const Tensor *from = i < count ? &values : &fallback;
        Scalar value = scalar_load(from->dtype, from->data, i < count ? i : 0);
        scalar_store(dtype, elements, i,
                     from->dtype == dtype ? value : scalar_cast(value, from->dtype, dtype));
    }
    encoding->values = (Tensor){dtype, {1, {count + 1}}, elements};
    return elements && ml_index_keys(checking->cx, &keys, &encoding->keys);
}

static const Encoding *encoding_for(const Encoder *encoder, DType input) {
    return &encoder->encodings[encoder->goes_both_ways && input != FUSEL_STRING];
}

static bool finish_encoder(Checking *checking, const Encoder *encoder) {
    const PartialType *x = input_type(checking, 0);
    bool known = x->dtype || !encoder->goes_both_ways;
    checking->node->types[0] = (PartialType){
        .dtype = known ? encoding_for(encoder, x->dtype)->values.dtype : FUSEL_NO_DTYPE, .shape = x->shape};
    checking->node->prepared = context_copy(checking->cx, encoder, 1, sizeof *encoder);
    return context_ok(checking->cx);
}

static bool map_both_ways(Checking *checking, Tensor strings, Tensor numbers) {
    Encoder encoder = {.goes_both_ways = true};
    if (strings.dtype != FUSEL_STRING || numbers.dtype != FUSEL_INT64)
        return check_fail(checking, "it needs strings and integers to map");
    return make_encoding(checking, strings, numbers, FUSEL_INT64, &encoder.encodings[0]) &&
           make_encoding(checking, numbers, strings, FUSEL_STRING, &encoder.encodings[1]) &&
           finish_encoder(checking, &encoder);
}

bool ml_check_category_mapper(Checking *checking) {
    Tensor strings = ML_LIST(checking, "cats_strings");
    return map_both_ways(checking, strings, ML_LIST(checking, "cats_int64s"));
}

/* The first version maps its classes to their places, and back. */
bool ml_check_label_encoder(Checking *checking) {
    Tensor classes = ML_LIST(checking, "classes_strings");
    if (classes.dtype) {
        int64_t *places = NEW_ARRAY(checking->cx, int64_t, ml_length(&classes));
        for (int64_t i = 0; places && i < ml_length(&classes); i++) places[i] = i;
        return places && map_both_ways(checking, classes, (Tensor){FUSEL_INT64, classes.shape, places});
    }
    Encoder encoder = {0};
    Tensor keys = ML_LIST(checking, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats");
    Tensor values = ML_LIST(checking, "values_tensor", "values_strings", "values_int64s", "values_floats");
    DType dtype = values.dtype == FUSEL_FLOAT64 && !model_attribute(checking->node, "values_tensor")
                      ? FUSEL_FLOAT32
                      : values.dtype;
    return make_encoding(checking, keys, values, dtype, encoder.encodings) &&
           finish_encoder(checking, &encoder);
}

bool ml_encode(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    const Encoding *encoding = encoding_for(hosting->node->prepared, x->dtype);
    const Tensor *values = &encoding->values;
    const int64_t *places = ml_find_keys(hosting, &encoding->keys, 0);
    void *result = places ? host_output(hosting, 0, values->dtype, &x->shape) : NULL;
    for (int64_t i = 0, count = tensor_count(x); result && i < count; i++)
        scalar_store(
            values->dtype, result, i,
            scalar_load(values->dtype, values->data, places[i] < 0 ? ml_length(values) - 1 : places[i]));
    return result != NULL;
}

bool ml_check_one_hot(Checking *checking) {
    Encoding *encoding = NEW(checking->cx, Encoding);
    if (!encoding) return false;
    checking->node->prepared = encoding;
    checking->node->types[0].dtype = FUSEL_FLOAT32;
    encoding->values = ML_LIST(checking, "cats_int64s", "cats_strings");
    return ml_index_keys(checking->cx, &encoding->values, &encoding->keys);
}

bool ml_one_hot(Hosting *hosting) {
    const Encoding *encoding = hosting->node->prepared;
    bool allows_unknown = attribute_int(hosting, "zeros", 1);
    int64_t count = tensor_count(hosting->inputs[0]), depth = ml_length(&encoding->values);
    Shape shape = hosting->inputs[0]->shape;
    if (shape.rank == MAX_RANK) return host_fail(hosting, "its input has too many axes");
    shape.dims[shape.rank++] = depth;
    const int64_t *places = ml_find_keys(hosting, &encoding->keys, 0);
    float *result = places ? host_output(hosting, 0, FUSEL_FLOAT32, &shape) : NULL;
    if (!result) return false;
    memset(result, 0, (size_t)(count * depth) * sizeof *result);
    for (int64_t i = 0; i < count; i++) {
        if (places[i] >= 0) result[i * depth + places[i]] = 1;
        if (places[i] < 0 && !allows_unknown)
            return host_fail(hosting, "element %" PRId64 " is of no known category", i);
    }
    return true;
}
