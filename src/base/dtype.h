/* Element types, and one element of any of them. */
#ifndef FUSEL_BASE_DTYPE_H
#define FUSEL_BASE_DTYPE_H

#include "base/dtype_table.h"
#include "fusel.h"

typedef fusel_dtype DType;

/* Kinds are bits, so that a table can name a set of them. */
enum {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_CODED_FLOAT = KIND_FLOAT,
    KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KIND_NUMBER = KIND_INTEGER | KIND_FLOAT,
    KIND_BITS = KIND_INTEGER | KIND_BOOL,
    KIND_ANY = KIND_NUMBER | KIND_BOOL, /* that a kernel computes with */
    KIND_STRING = 16,                   /* no row of the table: see string_tensor.h */
};

#define AS_COUNTED(id, ...) COUNTED_##id,
enum { COUNTED_NO_DTYPE, DTYPES(AS_COUNTED) COUNTED_STRING, DTYPE_COUNT };
#undef AS_COUNTED

/* The formats that number their element types. */
typedef enum Numbering { NUMBERING_ONNX, NUMBERING_TENSORFLOW, NUMBERING_COUNT } Numbering;

typedef struct DTypeInfo {
    const char *name;
    const char *c_type;
    int size;
    unsigned kind;
    DType computed_as;
    int numbers[NUMBERING_COUNT];
} DTypeInfo;

extern const DTypeInfo dtype_info[DTYPE_COUNT];

/* FUSEL_NO_DTYPE for a type that fusel lacks. */
DType dtype_numbered(Numbering numbering, int64_t number);

static inline const char *dtype_name(DType dtype) {
    return dtype_info[dtype].name;
}

static inline int dtype_size(DType dtype) {
    return dtype_info[dtype].size;
}

static inline bool dtype_is_byte(DType dtype) {
    return dtype == FUSEL_INT8 || dtype == FUSEL_UINT8;
}

/* See dtype_table.h. */
static inline bool dtype_is_tiny(DType dtype) {
    return dtype > FUSEL_STRING;
}

/* That an element takes in a file. */
int dtype_bits(DType dtype);
/* The dtype by way of which a cast goes, or FUSEL_NO_DTYPE if it is one step. */
DType dtype_between(DType from, DType to);

static inline bool dtype_is(DType dtype, unsigned kinds) {
    return (dtype_info[dtype].kind & kinds) != 0;
}

/* One element, as its own bytes followed by zeros. Its dtype is kept beside it. */
typedef union Scalar {
    uint64_t bits;
#define AS_MEMBER(id, name, stored, ...) stored as_##id;
    DTYPES(AS_MEMBER)
#undef AS_MEMBER
} Scalar;

Scalar scalar_load(DType dtype, const void *elements, int64_t index);
void scalar_store(DType dtype, void *elements, int64_t index, Scalar value);

#endif
