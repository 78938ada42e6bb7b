/* Element types, and one element of any of them. */
#ifndef FUSEL_BASE_DTYPE_H
#define FUSEL_BASE_DTYPE_H

#include "fusel.h"

typedef fusel_dtype DType;

/* Kinds are bits, so that a table can name a set of them. */
enum {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KIND_NUMBER = KIND_INTEGER | KIND_FLOAT,
    KIND_BITS = KIND_INTEGER | KIND_BOOL,
    KIND_ANY = KIND_NUMBER | KIND_BOOL,
};

/* Arithmetic exists only in the six types of the last column; the others are cast there and back. */
#define DTYPES(X) /* id, name, stored as, kind, computed as */ \
    X(BOOL, "bool", uint8_t, KIND_BOOL, BOOL)                  \
    X(INT8, "int8", int8_t, KIND_SIGNED, INT32)                \
    X(INT16, "int16", int16_t, KIND_SIGNED, INT32)             \
    X(INT32, "int32", int32_t, KIND_SIGNED, INT32)             \
    X(INT64, "int64", int64_t, KIND_SIGNED, INT64)             \
    X(UINT8, "uint8", uint8_t, KIND_UNSIGNED, INT32)           \
    X(UINT16, "uint16", uint16_t, KIND_UNSIGNED, INT32)        \
    X(UINT32, "uint32", uint32_t, KIND_UNSIGNED, INT64)        \
    X(UINT64, "uint64", uint64_t, KIND_UNSIGNED, UINT64)       \
    X(FLOAT16, "float16", uint16_t, KIND_FLOAT, FLOAT32)       \
    X(BFLOAT16, "bfloat16", uint16_t, KIND_FLOAT, FLOAT32)     \
    X(FLOAT32, "float32", float, KIND_FLOAT, FLOAT32)          \
    X(FLOAT64, "float64", double, KIND_FLOAT, FLOAT64)

enum { DTYPE_COUNT = FUSEL_FLOAT64 + 1 };

typedef struct DTypeInfo {
    const char *name;
    const char *c_type;
    int size;
    unsigned kind;
    DType computed_as;
} DTypeInfo;

extern const DTypeInfo dtype_info[DTYPE_COUNT];

static inline const char *dtype_name(DType dtype) {
    return dtype_info[dtype].name;
}

static inline int dtype_size(DType dtype) {
    return dtype_info[dtype].size;
}

static inline bool dtype_is(DType dtype, unsigned kinds) {
    return (dtype_info[dtype].kind & kinds) != 0;
}

/* One element, as its own bytes followed by zeros. Its dtype is kept beside it. */
typedef union Scalar {
    uint64_t bits;
#define AS_MEMBER(id, name, stored, kind, computed) stored as_##id;
    DTYPES(AS_MEMBER)
#undef AS_MEMBER
} Scalar;

Scalar scalar_load(DType dtype, const void *elements, int64_t index);
void scalar_store(DType dtype, void *elements, int64_t index, Scalar value);

#endif
