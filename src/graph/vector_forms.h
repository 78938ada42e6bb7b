/* The elementwise primitives that have a form on vectors of float32. kernels/vectors defines each as
 * `vector_ID`; from these lists the vm makes its micro-ops, and generated C knows what it may call. */
#ifndef FUSEL_GRAPH_VECTOR_FORMS_H
#define FUSEL_GRAPH_VECTOR_FORMS_H

#include "graph/primitives.h"

/* A few instructions each. */
#define VECTOR_UNARIES(X) X(NEG) X(ABS) X(FLOOR) X(CEIL) X(TRUNC) X(ROUND)
/* The order of the operands matters to the first; the second are those that reductions combine by. */
#define VECTOR_ORDERED(X) X(SUB) X(LESS) X(LESS_EQUAL)
#define VECTOR_COMBINING(X) X(ADD) X(MUL) X(MIN) X(MAX)
#define VECTOR_BINARIES(X) VECTOR_ORDERED(X) VECTOR_COMBINING(X) X(EQUAL) X(NOT_EQUAL)
/* Polynomials, which are also `vectors_ID` for several vectors abreast. */
#define VECTOR_POLYNOMIALS(X) X(EXP) X(LOG) X(SIGMOID) X(TANH) X(ERF)

#define VECTOR_FORMS(X) VECTOR_UNARIES(X) VECTOR_BINARIES(X) X(SQRT) X(DIV) VECTOR_POLYNOMIALS(X)

#define OR_PRIM_IS(id) || prim == PRIM_##id

static inline bool prim_has_vector_form(Prim prim) {
    return false VECTOR_FORMS(OR_PRIM_IS);
}

static inline bool prim_is_polynomial(Prim prim) {
    return false VECTOR_POLYNOMIALS(OR_PRIM_IS);
}

#undef OR_PRIM_IS

#endif
