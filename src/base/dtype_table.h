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

/* A tiny type is cast only to and from the one that it is computed as, and a float also from float64. So each
 * adds three casts at most, where a row above adds two for every other. A file packs it into its `bits`. */
#define TINY_DTYPE_ROWS(X, context)                                                           \
    /*         id               name               kind              computed ONNX DLPack bits */ \
    X(context, FLOAT8_E4M3FN,   "float8_e4m3fn",   KIND_CODED_FLOAT, FLOAT32, 17,  10,    8)  \
    X(context, FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", KIND_CODED_FLOAT, FLOAT32, 18,  11,    8)  \
    X(context, FLOAT8_E5M2,     "float8_e5m2",     KIND_CODED_FLOAT, FLOAT32, 19,  12,    8)  \
    X(context, FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", KIND_CODED_FLOAT, FLOAT32, 20,  13,    8)  \
    X(context, FLOAT8_E8M0FNU,  "float8_e8m0fnu",  KIND_CODED_FLOAT, FLOAT32, 24,  14,    8)  \
    X(context, FLOAT6_E2M3FN,   "float6_e2m3fn",   KIND_CODED_FLOAT, FLOAT32, 27,  -1,    6)  \
    X(context, FLOAT6_E3M2FN,   "float6_e3m2fn",   KIND_CODED_FLOAT, FLOAT32, 28,  -1,    6)  \
    X(context, FLOAT4_E2M1FN,   "float4_e2m1fn",   KIND_CODED_FLOAT, FLOAT32, 23,  -1,    4)  \
    X(context, INT4,            "int4",            KIND_SIGNED,      INT32,   22,  -1,    4)  \
    X(context, UINT4,           "uint4",           KIND_UNSIGNED,    INT32,   21,  -1,    4)  \
    X(context, INT2,            "int2",            KIND_SIGNED,      INT32,   26,  -1,    2)  \
    X(context, UINT2,           "uint2",           KIND_UNSIGNED,    INT32,   25,  -1,    2)

/* X(id, name, stored, kind, computed, onnx, tensorflow, dlpack) for each type. */
#define DTYPES(X) DTYPE_ROWS(DTYPE_APPLY, X) TINY_DTYPE_ROWS(TINY_DTYPE_APPLY, X)
#define TINY_DTYPE_APPLY(X, id, name, kind, computed, onnx, dlpack, bits) \
    X(id, name, uint8_t, kind, computed, onnx, -1, dlpack)
#define DTYPE_APPLY(X, ...) X(__VA_ARGS__)

/* X(From, To, ...) for each cast that is one step. */
#define DTYPE_CASTS(X) DTYPE_PAIRS(X) TINY_DTYPE_ROWS(TINY_CASTS, X)
#define TINY_CASTS(X, id, name, kind, computed, ...) X(id, computed, ) X(computed, id, ) TINY_CASTS_##computed(X, id)
#define TINY_CASTS_FLOAT32(X, id) X(FLOAT64, id, )
#define TINY_CASTS_INT32(X, id)

/* X(From, To, the kind of each) for each pair of the first table. A macro cannot expand within itself, so the
 * inner use of the table waits for the rescan that DTYPE_RESCAN forces. */
#define DTYPE_PAIRS(X) DTYPE_RESCAN(DTYPE_ROWS(DTYPE_PAIRS_FROM, X))
#define DTYPE_PAIRS_FROM(X, id, name, stored, kind, ...) \
    DTYPE_ROWS_LATER DTYPE_NOTHING()()(DTYPE_PAIR, (X, id, kind))
#define DTYPE_PAIR(from, id, name, stored, kind, ...) DTYPE_APPLY(DTYPE_APPLY_PAIR, DTYPE_UNPACK from, id, kind)
#define DTYPE_APPLY_PAIR(X, From, from_kind, To, to_kind) X(From, To, from_kind, to_kind)
#define DTYPE_ROWS_LATER() DTYPE_ROWS
#define DTYPE_NOTHING()
#define DTYPE_RESCAN(...) __VA_ARGS__
#define DTYPE_UNPACK(...) __VA_ARGS__
// clang-format on

#endif
