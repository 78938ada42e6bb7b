/* The primitives that have a form on vectors of 32-bit lanes. kernels/vectors defines each as `vector_ID` for
 * float32 and `vector_ID_INT32` for int32; from these lists the vm makes its micro-ops, and generated C knows
 * what it may call. */
#ifndef FUSEL_GRAPH_VECTOR_FORMS_H
#define FUSEL_GRAPH_VECTOR_FORMS_H

#include "graph/primitives.h"

/* A few instructions each. */
#define VECTOR_UNARIES(X) X(NEG) X(ABS) X(FLOOR) X(CEIL) X(TRUNC) X(ROUND)
/* The order of the operands shows in the result of the first, if only in the sign of a zero. */
#define VECTOR_ORDERED(X) X(SUB) X(MIN) X(MAX) X(LESS) X(LESS_EQUAL)
#define VECTOR_BINARIES(X) VECTOR_ORDERED(X) X(ADD) X(MUL) X(EQUAL) X(NOT_EQUAL)
/* Polynomials, which are also `vectors_ID` for several vectors abreast. */
#define VECTOR_POLYNOMIALS(X) X(EXP) X(EXPM1) X(LOG) X(LOG1P) X(SIGMOID) X(TANH) X(ERF) X(ERFC)

#define VECTOR_FORMS(X) VECTOR_UNARIES(X) VECTOR_BINARIES(X) X(SQRT) X(DIV) VECTOR_POLYNOMIALS(X)

/* On int32 there are the binaries too. These and `not` also serve bools, as masks. */
#define VECTOR_BITWISE(X) X(AND) X(OR) X(XOR)

/* What reductions combine by. */
#define VECTOR_INT32_COMBINING(X) X(ADD) X(MIN) X(MAX)
#define VECTOR_COMBINING(X) VECTOR_INT32_COMBINING(X) X(MUL)

/* Long functions, which are `vector_ID_DTYPE` and work in lanes of 64 bits. */
// clang-format off
#define VECTOR_WIDE_FUNCTIONS(X) /* id, dtype, arity */                                                 \
    X(EXP, FLOAT64, 1) X(LOG, FLOAT64, 1) X(SIGMOID, FLOAT64, 1) X(TANH, FLOAT64, 1) X(ERF, FLOAT64, 1) \
    X(SIN, FLOAT32, 1) X(COS, FLOAT32, 1) X(POW, FLOAT32, 2)
// clang-format on

#define OR_FUNCTION_IS(id, T, arity) || (prim == PRIM_##id && dtype == FUSEL_##T)
static inline bool prim_is_wide_function(Prim prim, DType dtype) {
    return false VECTOR_WIDE_FUNCTIONS(OR_FUNCTION_IS);
}
#undef OR_FUNCTION_IS

#define OR_PRIM_IS(id) || prim == PRIM_##id

static inline bool prim_has_vector_form(Prim prim, DType dtype) {
    bool bitwise = prim == PRIM_NOT VECTOR_BITWISE(OR_PRIM_IS);
    if (dtype == FUSEL_FLOAT32) return false VECTOR_FORMS(OR_PRIM_IS);
    return dtype == FUSEL_INT32 ? bitwise VECTOR_BINARIES(OR_PRIM_IS) : dtype == FUSEL_BOOL && bitwise;
}

static inline bool reduction_has_vector_form(Prim prim, DType dtype) {
    if (dtype == FUSEL_FLOAT32) return false VECTOR_COMBINING(OR_PRIM_IS);
    return dtype == FUSEL_INT32 && (false VECTOR_INT32_COMBINING(OR_PRIM_IS));
}

static inline bool prim_is_polynomial(Prim prim) {
    return false VECTOR_POLYNOMIALS(OR_PRIM_IS);
}

#undef OR_PRIM_IS

#endif
