/* The one table of primitives. It gives the enum, the names and the scalar meaning to the evaluator,
 * the simulator, the vm's plain loops and the emitter. */
#ifndef FUSEL_GRAPH_PRIMITIVES_H
#define FUSEL_GRAPH_PRIMITIVES_H

#include "base/dtype.h"
#include "base/error.h"

enum {
    TRAIT_COMMUTES = 1,
    TRAIT_YIELDS_BOOL = 2,
    TRAIT_COSTLY = 4, /* not worth computing twice */
    TRAIT_FAULTS = 8, /* on some operands it is an error that names the node, and yields 0 */
};

/* Elementwise arithmetic. Operands have one shape and one dtype, which is among the six that have
 * arithmetic. scalar_meaning.h defines each as `ID_dtype(a, b)`.
 *
 *   div, rem      on integers truncate, and fault on a zero divisor; the minimum over -1 wraps
 *   floor_div, mod  round down, so that mod has the divisor's sign
 *   min, max      propagate NaN
 *   pow           on integers wraps; a negative exponent gives the truncated quotient, or 0 for base 0
 *   shifts        by a count outside the width give 0, or -1 for a negative number shifted right
 *   round         takes halves to even
 *   check_index   is `a` if 0 <= a < b; else it faults. int64 only
 *   check_finite  is `a`; it faults on a NaN or an infinity */
#define ARITHMETIC_PRIMITIVES(X) /* id, name, arity, kinds, traits */          \
    X(NEG, "neg", 1, KIND_NUMBER, 0)                                           \
    X(ABS, "abs", 1, KIND_NUMBER, 0)                                           \
    X(NOT, "not", 1, KIND_BITS, 0)                                             \
    X(FLOOR, "floor", 1, KIND_FLOAT, 0)                                        \
    X(CEIL, "ceil", 1, KIND_FLOAT, 0)                                          \
    X(TRUNC, "trunc", 1, KIND_FLOAT, 0)                                        \
    X(ROUND, "round", 1, KIND_FLOAT, 0)                                        \
    X(SQRT, "sqrt", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(EXP, "exp", 1, KIND_FLOAT, TRAIT_COSTLY)                                 \
    X(EXPM1, "expm1", 1, KIND_FLOAT, TRAIT_COSTLY)                             \
    X(LOG, "log", 1, KIND_FLOAT, TRAIT_COSTLY)                                 \
    X(LOG1P, "log1p", 1, KIND_FLOAT, TRAIT_COSTLY)                             \
    X(SIGMOID, "sigmoid", 1, KIND_FLOAT, TRAIT_COSTLY)                         \
    X(TANH, "tanh", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(ERF, "erf", 1, KIND_FLOAT, TRAIT_COSTLY)                                 \
    X(ERFC, "erfc", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(SIN, "sin", 1, KIND_FLOAT, TRAIT_COSTLY)                                 \
    X(COS, "cos", 1, KIND_FLOAT, TRAIT_COSTLY)                                 \
    X(TAN, "tan", 1, KIND_FLOAT, TRAIT_COSTLY)                                 \
    X(ASIN, "asin", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(ACOS, "acos", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(ATAN, "atan", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(SINH, "sinh", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(COSH, "cosh", 1, KIND_FLOAT, TRAIT_COSTLY)                               \
    X(ASINH, "asinh", 1, KIND_FLOAT, TRAIT_COSTLY)                             \
    X(ACOSH, "acosh", 1, KIND_FLOAT, TRAIT_COSTLY)                             \
    X(ATANH, "atanh", 1, KIND_FLOAT, TRAIT_COSTLY)                             \
    X(CHECK_FINITE, "check_finite", 1, KIND_FLOAT, TRAIT_FAULTS)               \
    X(ADD, "add", 2, KIND_NUMBER, TRAIT_COMMUTES)                              \
    X(SUB, "sub", 2, KIND_NUMBER, 0)                                           \
    X(MUL, "mul", 2, KIND_NUMBER, TRAIT_COMMUTES)                              \
    X(DIV, "div", 2, KIND_NUMBER, TRAIT_COSTLY | TRAIT_FAULTS)                 \
    X(REM, "rem", 2, KIND_NUMBER, TRAIT_COSTLY | TRAIT_FAULTS)                 \
    X(FLOOR_DIV, "floor_div", 2, KIND_INTEGER, TRAIT_COSTLY | TRAIT_FAULTS)    \
    X(MOD, "mod", 2, KIND_NUMBER, TRAIT_COSTLY | TRAIT_FAULTS)                 \
    X(POW, "pow", 2, KIND_NUMBER, TRAIT_COSTLY)                                \
    X(MIN, "min", 2, KIND_NUMBER, TRAIT_COMMUTES)                              \
    X(MAX, "max", 2, KIND_NUMBER, TRAIT_COMMUTES)                              \
    X(AND, "and", 2, KIND_BITS, TRAIT_COMMUTES)                                \
    X(OR, "or", 2, KIND_BITS, TRAIT_COMMUTES)                                  \
    X(XOR, "xor", 2, KIND_BITS, TRAIT_COMMUTES)                                \
    X(SHIFT_LEFT, "shift_left", 2, KIND_INTEGER, 0)                            \
    X(SHIFT_RIGHT, "shift_right", 2, KIND_INTEGER, 0)                          \
    X(EQUAL, "equal", 2, KIND_ANY, TRAIT_COMMUTES | TRAIT_YIELDS_BOOL)         \
    X(NOT_EQUAL, "not_equal", 2, KIND_ANY, TRAIT_COMMUTES | TRAIT_YIELDS_BOOL) \
    X(LESS, "less", 2, KIND_ANY, TRAIT_YIELDS_BOOL)                            \
    X(LESS_EQUAL, "less_equal", 2, KIND_ANY, TRAIT_YIELDS_BOOL)                \
    X(CHECK_INDEX, "check_index", 2, KIND_SIGNED, TRAIT_FAULTS)

/* Elementwise, for every dtype. `select` is (condition, if true, if false) and keeps bits. */
#define MOVING_PRIMITIVES(X)        \
    X(CAST, "cast", 1, KIND_ANY, 0) \
    X(SELECT, "select", 3, KIND_ANY, 0)

/* graph.h describes these. An arity of -1 is any number. */
#define STRUCTURAL_PRIMITIVES(X)            \
    X(INPUT, "input", 0, KIND_ANY, 0)       \
    X(CONSTANT, "constant", 0, KIND_ANY, 0) \
    X(IOTA, "iota", 0, KIND_SIGNED, 0)      \
    X(VIEW, "view", 1, KIND_ANY, 0)         \
    X(REDUCE, "reduce", 1, KIND_ANY, 0)     \
    X(CONCAT, "concat", -1, KIND_ANY, 0)    \
    X(GATHER, "gather", 2, KIND_ANY, 0)     \
    X(UPDATE_SLICE, "update_slice", 2, KIND_ANY, 0)

/* Calls are not fused: a library routine reads strided operands and writes one dense result. Their dtype
 * is one that has arithmetic, except in a scatter that overwrites. The first two, the products, are calls
 * only on a target that cannot make them steps. */
#define LIBRARY_PRIMITIVES(X)                  \
    X(MATMUL, "matmul", 2, KIND_NUMBER, 0)     \
    X(CONVOLVE, "convolve", 2, KIND_NUMBER, 0) \
    X(SCAN, "scan", 1, KIND_ANY, 0)            \
    X(ARGSORT, "argsort", 1, KIND_ANY, 0)      \
    X(SCATTER, "scatter", 3, KIND_ANY, 0)

#define PRIMITIVES(X) \
    ARITHMETIC_PRIMITIVES(X) MOVING_PRIMITIVES(X) STRUCTURAL_PRIMITIVES(X) LIBRARY_PRIMITIVES(X)

/* `FOR_##kinds(X, ...)` is X(DTYPE, ...) for each dtype of those kinds that has arithmetic. */
#define FOR_KIND_SIGNED(X, ...) X(INT32, __VA_ARGS__) X(INT64, __VA_ARGS__)
#define FOR_KIND_INTEGER(X, ...) FOR_KIND_SIGNED(X, __VA_ARGS__) X(UINT64, __VA_ARGS__)
#define FOR_KIND_FLOAT(X, ...) X(FLOAT32, __VA_ARGS__) X(FLOAT64, __VA_ARGS__)
#define FOR_KIND_NUMBER(X, ...) FOR_KIND_INTEGER(X, __VA_ARGS__) FOR_KIND_FLOAT(X, __VA_ARGS__)
#define FOR_KIND_BITS(X, ...) FOR_KIND_INTEGER(X, __VA_ARGS__) X(BOOL, __VA_ARGS__)
#define FOR_KIND_ANY(X, ...) FOR_KIND_NUMBER(X, __VA_ARGS__) X(BOOL, __VA_ARGS__)

#define AS_ENUM(id, name, arity, kinds, traits) PRIM_##id,
typedef enum Prim { PRIM_NONE, PRIMITIVES(AS_ENUM) PRIM_COUNT } Prim;
#undef AS_ENUM

/* Labels for a switch over primitives, which has no default: `case ELEMENTWISE_CASES:`. */
// clang-format off
#define AS_LABEL(id, name, arity, kinds, traits) PRIM_##id: case
#define ELEMENTWISE_CASES ARITHMETIC_PRIMITIVES(AS_LABEL) PRIM_CAST: case PRIM_SELECT
#define NO_PRIMITIVE_CASES PRIM_NONE: case PRIM_COUNT
// clang-format on
#define UNFUSED_CASES LIBRARY_PRIMITIVES(AS_LABEL) NO_PRIMITIVE_CASES
#define FUSED_CASES STRUCTURAL_PRIMITIVES(AS_LABEL) ELEMENTWISE_CASES

typedef struct PrimInfo {
    const char *name;
    int arity;
    unsigned kinds, traits;
} PrimInfo;

extern const PrimInfo prim_info[PRIM_COUNT];

static inline bool prim_is_elementwise(Prim prim) {
    return prim > PRIM_NONE && prim < PRIM_INPUT;
}

static inline bool prim_is_library(Prim prim) {
    return prim >= PRIM_MATMUL;
}

static inline bool prim_is_product(Prim prim) {
    return prim == PRIM_MATMUL || prim == PRIM_CONVOLVE;
}

/* Whether some operands of this dtype fault. Division of floats never does. */
bool prim_can_fault(Prim prim, DType operand_dtype);
/* What a fault means to the user, such as "integer division by zero". */
const char *prim_fault_text(Prim prim, const Origin *origin);
/* "sum" for add, "any" for or, and so on. */
const char *prim_reduction_name(Prim combine);

/* One element of an elementwise primitive. `from` is the dtype of the last operand and `to` that of the
 * result. A fault sets `*faulted` and leaves it alone otherwise. */
Scalar prim_apply(Prim prim, DType from, DType to, const Scalar *operands, bool *faulted);
/* What a reduction by add, mul, min, max, and, or starts from. For a float sum it is +0. */
Scalar prim_identity(Prim combine, DType dtype);
/* The dtype of a total that takes its terms one after another, as in a scan. */
static inline DType prim_total_dtype(Prim combine, DType dtype) {
    return combine == PRIM_ADD && dtype == FUSEL_FLOAT32 ? FUSEL_FLOAT64 : dtype;
}

/* As `cast` does it: floats round to even, integers wrap, a float too large for an integer saturates,
 * NaN becomes the integer 0, and anything but zero is true. A tiny integer is reached by way of int32. */
Scalar scalar_cast(Scalar value, DType from, DType to);
/* The highest (1) or lowest (-1) value of an integer type, or finite value of a tiny one. */
double dtype_extreme(DType dtype, int sign);
Scalar scalar_from_double(DType dtype, double value);
Scalar scalar_from_int(DType dtype, int64_t value);
double scalar_to_double(DType dtype, Scalar value);
int64_t scalar_to_int(DType dtype, Scalar value);

#endif
