/* The one table of element types. It is pasted into generated code, so it stands alone.
 *
 * Arithmetic exists only in the types that are computed as themselves; the others are cast there and back.
 * A coded float is one that C lacks: it is stored as its bits, and scalar_meaning.h has its `widen_` and
 * `narrow_`. The last columns are the type's numbers in other formats, or -1 where a format lacks it. */
#ifndef FUSEL_BASE_DTYPE_TABLE_H
#define FUSEL_BASE_DTYPE_TABLE_H

// clang-format off
#define DTYPE_ROWS(X, context)                                                                  \
    /*         id        name        stored as kind              computed ONNX TensorFlow DLPack */ \
    X(context, BOOL,     "bool",     uint8_t,  KIND_BOOL,        BOOL,     9,  10,        6)    \
    X(context, INT8,     "int8",     int8_t,   KIND_SIGNED,      INT32,    3,   6,        0)    \
    X(context, INT16,    "int16",    int16_t,  KIND_SIGNED,      INT32,    5,   5,        0)    \
    X(context, INT32,    "int32",    int32_t,  KIND_SIGNED,      INT32,    6,   3,        0)    \
    X(context, INT64,    "int64",    int64_t,  KIND_SIGNED,      INT64,    7,   9,        0)    \
    X(context, UINT8,    "uint8",    uint8_t,  KIND_UNSIGNED,    INT32,    2,   4,        1)    \
    X(context, UINT16,   "uint16",   uint16_t, KIND_UNSIGNED,    INT32,    4,  17,        1)    \
    X(context, UINT32,   "uint32",   uint32_t, KIND_UNSIGNED,    INT64,   12,  22,        1)    \
    X(context, UINT64,   "uint64",   uint64_t, KIND_UNSIGNED,    UINT64,  13,  23,        1)    \
    X(context, FLOAT16,  "float16",  uint16_t, KIND_CODED_FLOAT, FLOAT32, 10,  19,        2)    \
    X(context, BFLOAT16, "bfloat16", uint16_t, KIND_CODED_FLOAT, FLOAT32, 16,  14,        4)    \
    X(context, FLOAT32,  "float32",  float,    KIND_FLOAT,       FLOAT32,  1,   1,        2)    \
    X(context, FLOAT64,  "float64",  double,   KIND_FLOAT,       FLOAT64, 11,   2,        2)

/* X(id, name, stored, kind, computed, onnx, tensorflow, dlpack) for each type. */
#define DTYPES(X) DTYPE_ROWS(DTYPE_APPLY, X)
#define DTYPE_APPLY(X, ...) X(__VA_ARGS__)

/* X(From, its kind, To, its kind) for each pair. A macro cannot expand within itself, so the inner use of the
 * table waits for the rescan that DTYPE_RESCAN forces. */
#define DTYPE_PAIRS(X) DTYPE_RESCAN(DTYPE_ROWS(DTYPE_PAIRS_FROM, X))
#define DTYPE_PAIRS_FROM(X, id, name, stored, kind, ...) \
    DTYPE_ROWS_LATER DTYPE_NOTHING()()(DTYPE_PAIR, (X, id, kind))
#define DTYPE_PAIR(from, id, name, stored, kind, ...) DTYPE_APPLY(DTYPE_APPLY_PAIR, DTYPE_UNPACK from, id, kind)
#define DTYPE_APPLY_PAIR(X, ...) X(__VA_ARGS__)
#define DTYPE_ROWS_LATER() DTYPE_ROWS
#define DTYPE_NOTHING()
#define DTYPE_RESCAN(...) __VA_ARGS__
#define DTYPE_UNPACK(...) __VA_ARGS__
// clang-format on

#endif
