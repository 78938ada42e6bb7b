#include "cli/values.h"

#include <inttypes.h>
#include <math.h>

#include "base/map.h"
#include "graph/primitives.h"

static bool is_negative(DType dtype, Scalar value) {
    return dtype_is(dtype, KIND_SIGNED) && scalar_to_int(dtype, value) < 0;
}

/* A float may be rounded, but not to infinity. A type that has none would give its `largest` or a NaN. */
static bool float_fits(double value, double converted, double largest) {
    if (isfinite(value)) return isfinite(converted) && fabs(value) <= largest;
    return isnan(value) ? isnan(converted) : converted == value;
}

static bool fits(DType from, Scalar value, DType to, Scalar converted, double largest) {
    if (dtype_is(from, KIND_FLOAT))
        return float_fits(scalar_to_double(from, value), scalar_to_double(to, converted), largest);
    return scalar_cast(converted, to, from).bits == value.bits &&
           is_negative(from, value) == is_negative(to, converted);
}

bool convert_values(Context *cx, Tensor *tensor, DType wanted) {
    DType given = tensor->dtype;
    if (!wanted || wanted == given) return true;
    bool integers = dtype_is(given, KIND_INTEGER) && dtype_is(wanted, KIND_INTEGER);
    if (!integers && !(dtype_is(given, KIND_FLOAT) && dtype_is(wanted, KIND_FLOAT)))
        return error_set(cx->error, FUSEL_INVALID,
                         "the file holds %s, but the model wants %s; convert it with astype",
                         dtype_name(given), dtype_name(wanted));
    int64_t count = shape_count(&tensor->shape);
    void *data = context_alloc(cx, (size_t)count, (size_t)dtype_size(wanted));
    double largest = dtype_extreme(wanted, 1);
    for (int64_t i = 0; data && i < count; i++) {
        Scalar value = scalar_load(given, tensor->data, i), converted = scalar_cast(value, given, wanted);
        if (!fits(given, value, wanted, converted, largest))
            return error_set(cx->error, FUSEL_INVALID,
                             "the model wants %s, and element %" PRId64 " of this %s does not fit",
                             dtype_name(wanted), i, dtype_name(given));
        scalar_store(wanted, data, i, converted);
    }
    tensor->dtype = wanted;
    tensor->data = data;
    return data != NULL;
}

bool make_up_values(Context *cx, Tensor *tensor) {
    DType dtype = tensor->dtype;
    int64_t count = shape_count(&tensor->shape);
    void *data = context_alloc(cx, (size_t)count, (size_t)dtype_size(dtype));
    for (int64_t i = 0; data && i < count; i++) {
        double fraction = (double)(hash_word(0, (uint64_t)i) >> 11) * 0x1p-53;
        scalar_store(dtype, data, i,
                     scalar_from_double(dtype, dtype_is(dtype, KIND_FLOAT) ? 0.5 + fraction : 1));
    }
    tensor->data = data;
    return data != NULL;
}
