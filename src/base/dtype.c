#include "base/dtype.h"

#include <string.h>

#define AS_INFO(id, name, stored, kind, computed, onnx, tensorflow, dlpack) \
    [FUSEL_##id] = {name, #stored, sizeof(stored), kind, FUSEL_##computed, {onnx, tensorflow}},
const DTypeInfo dtype_info[DTYPE_COUNT] = {
    [FUSEL_NO_DTYPE] = {.name = "unknown"},
    [FUSEL_STRING] = {"string", NULL, sizeof(uint64_t), KIND_STRING, FUSEL_STRING, {8, 7}},
    DTYPES(AS_INFO)};

DType dtype_numbered(Numbering numbering, int64_t number) {
    for (int dtype = FUSEL_BOOL; number > 0 && dtype < DTYPE_COUNT; dtype++)
        if (dtype_info[dtype].numbers[numbering] == number) return (DType)dtype;
    return FUSEL_NO_DTYPE;
}

int dtype_bits(DType dtype) {
#define AS_BITS(context, id, name, kind, computed, onnx, dlpack, bits) [FUSEL_##id] = (bits),
    static const int tiny_bits[DTYPE_COUNT] = {TINY_DTYPE_ROWS(AS_BITS, )};
    return dtype_is_tiny(dtype) ? tiny_bits[dtype] : 8 * dtype_size(dtype);
}

DType dtype_between(DType from, DType to) {
    if (!dtype_is_tiny(from) && !dtype_is_tiny(to)) return FUSEL_NO_DTYPE;
    DType between = dtype_info[dtype_is_tiny(from) ? from : to].computed_as;
    /* A float32 would round a wider number before the tiny float does. */
    if (between == FUSEL_FLOAT32 && from != FUSEL_FLOAT32 && dtype_size(from) >= 4) between = FUSEL_FLOAT64;
    return between == from || between == to ? FUSEL_NO_DTYPE : between;
}

static DType known_or_none(DType dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtype : FUSEL_NO_DTYPE;
}

const char *fusel_dtype_name(fusel_dtype dtype) {
    if (dtype == FUSEL_SEQUENCE || dtype == FUSEL_NOTHING)
        return dtype == FUSEL_SEQUENCE ? "sequence" : "nothing";
    return dtype_name(known_or_none(dtype));
}

size_t fusel_dtype_size(fusel_dtype dtype) {
    return dtype == FUSEL_STRING ? sizeof(fusel_string) : (size_t)dtype_size(known_or_none(dtype));
}

/* Each size is a constant, so that the copy is one move. */
static void copy_element(DType dtype, void *to, const void *from) {
    switch (dtype_size(dtype)) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8); break;
    }
}

Scalar scalar_load(DType dtype, const void *elements, int64_t index) {
    Scalar value = {0};
    copy_element(dtype, &value, (const char *)elements + index * dtype_size(dtype));
    return value;
}

void scalar_store(DType dtype, void *elements, int64_t index, Scalar value) {
    copy_element(dtype, (char *)elements + index * dtype_size(dtype), &value);
}
