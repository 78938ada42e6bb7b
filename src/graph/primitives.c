#include "graph/primitives.h"

#include <math.h>
#include <string.h>

#include "graph/scalar_meaning.h"

#define AS_INFO(id, name, arity, kinds, traits) [PRIM_##id] = {name, arity, kinds, traits},
const PrimInfo prim_info[PRIM_COUNT] = {[PRIM_NONE] = {.name = "none"}, PRIMITIVES(AS_INFO)};

bool prim_can_fault(Prim prim, DType operand_dtype) {
    if (!(prim_info[prim].traits & TRAIT_FAULTS)) return false;
    return prim == PRIM_CHECK_FINITE || !dtype_is(operand_dtype, KIND_FLOAT);
}

const char *prim_fault_text(Prim prim, const Origin *origin) {
    if (origin && origin->fault) return origin->fault;
    if (prim == PRIM_CHECK_INDEX) return "an index is out of range";
    return prim == PRIM_CHECK_FINITE ? "the tensor has a NaN or an infinity" : "integer division by zero";
}

const char *prim_reduction_name(Prim combine) {
    static const char *const own_names[PRIM_COUNT] = {
        [PRIM_ADD] = "sum", [PRIM_MUL] = "prod", [PRIM_AND] = "all", [PRIM_OR] = "any"};
    return own_names[combine] ? own_names[combine] : prim_info[combine].name;
}

/* One switch over every pair of a primitive, or a cast's result, and a dtype. */
#define PAIR(first, dtype) ((int)(first)*DTYPE_COUNT + (int)(dtype))
#define OPERANDS_1(T) operands[0].as_##T
#define OPERANDS_2(T) operands[0].as_##T, operands[1].as_##T

static bool faults(Prim prim, DType dtype, const Scalar *operands) {
#define AS_CASE(T, id, arity) \
    case PAIR(PRIM_##id, FUSEL_##T): return id##_FAULTS_##T(OPERANDS_##arity(T));
    switch (PAIR(prim, dtype)) {
        FOR_KIND_INTEGER(AS_CASE, DIV, 2)
        FOR_KIND_INTEGER(AS_CASE, REM, 2)
        FOR_KIND_INTEGER(AS_CASE, FLOOR_DIV, 2)
        FOR_KIND_INTEGER(AS_CASE, MOD, 2)
        FOR_KIND_SIGNED(AS_CASE, CHECK_INDEX, 2)
        FOR_KIND_FLOAT(AS_CASE, CHECK_FINITE, 1)
    default: return false;
    }
#undef AS_CASE
}

static Scalar scalar_of_bytes(const void *bytes, size_t size) {
    Scalar scalar = {0};
    memcpy(&scalar, bytes, size);
    return scalar;
}

#define AS_SCALAR(value) scalar_of_bytes(&(__typeof__(value)){value}, sizeof(value))

Scalar prim_apply(Prim prim, DType from, DType to, const Scalar *operands, bool *faulted) {
    if (prim == PRIM_CAST) return scalar_cast(operands[0], from, to);
    if (prim == PRIM_SELECT) return operands[operands[0].as_BOOL ? 1 : 2];
    if (faults(prim, from, operands)) *faulted = true;
#define AS_CASE(T, id, arity)        \
    case PAIR(PRIM_##id, FUSEL_##T): \
        return AS_SCALAR(id##_##T(OPERANDS_##arity(T)));
#define AS_CASES(id, name, arity, kinds, traits) FOR_##kinds(AS_CASE, id, arity)
    switch (PAIR(prim, from)) {
        ARITHMETIC_PRIMITIVES(AS_CASES)
    default: return (Scalar){0};
    }
#undef AS_CASES
#undef AS_CASE
}

Scalar scalar_cast(Scalar value, DType from, DType to) {
    if (from == to) return value;
    DType between = dtype_between(from, to);
    if (between) return scalar_cast(scalar_cast(value, from, between), between, to);
#define AS_CASE(From, To, ...) \
    case PAIR(FUSEL_##To, FUSEL_##From): return AS_SCALAR(CAST_##From##_##To(value.as_##From));
    switch (PAIR(to, from)) {
        DTYPE_CASTS(AS_CASE)
    default: return (Scalar){0};
    }
#undef AS_CASE
}

Scalar prim_identity(Prim combine, DType dtype) {
    if (combine == PRIM_MUL) return scalar_from_int(dtype, 1);
    if (dtype_is_tiny(dtype) && (combine == PRIM_MIN || combine == PRIM_MAX))
        return scalar_from_double(dtype, dtype_extreme(dtype, combine == PRIM_MIN ? 1 : -1));
    if (combine == PRIM_AND) return scalar_from_int(dtype, -1);
    if (combine == PRIM_MIN) return scalar_from_double(dtype, INFINITY);
    if (combine == PRIM_MAX) return scalar_from_double(dtype, dtype == FUSEL_BOOL ? 0 : -INFINITY);
    return (Scalar){0};
}

double dtype_extreme(DType dtype, int sign) {
    if (!dtype_is_tiny(dtype)) return scalar_to_double(dtype, scalar_from_double(dtype, sign * INFINITY));
    double most = -INFINITY;
    for (uint64_t code = 0; code < 1U << dtype_bits(dtype); code++) {
        double value = sign * scalar_to_double(dtype, (Scalar){code});
        if (value > most && value < INFINITY) most = value;
    }
    return sign * most;
}

Scalar scalar_from_double(DType dtype, double value) {
    return scalar_cast((Scalar){.as_FLOAT64 = value}, FUSEL_FLOAT64, dtype);
}

Scalar scalar_from_int(DType dtype, int64_t value) {
    return scalar_cast((Scalar){.as_INT64 = value}, FUSEL_INT64, dtype);
}

double scalar_to_double(DType dtype, Scalar value) {
    return scalar_cast(value, dtype, FUSEL_FLOAT64).as_FLOAT64;
}

int64_t scalar_to_int(DType dtype, Scalar value) {
    return scalar_cast(value, dtype, FUSEL_INT64).as_INT64;
}
