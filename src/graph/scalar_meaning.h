/* What each elementwise primitive makes of one element: `ADD_FLOAT32(a, b)`, `CAST_INT8_FLOAT64(a)`.
 * One that can fault also has `DIV_FAULTS_INT32(a, b)`, and yields 0 where that is true.
 *
 * This file is pasted into generated C and CUDA, so it stands alone, and no operand is undefined behaviour.
 */
#ifndef FUSEL_GRAPH_SCALAR_MEANING_H
#define FUSEL_GRAPH_SCALAR_MEANING_H

#include <stdint.h>

#include "base/dtype_table.h"

#ifndef SCALAR_FUNCTION
#define SCALAR_FUNCTION static inline __attribute__((unused))
#endif
/* A function of the C library. Its headers would add to the time of every build of generated code. */
#ifndef LIBC
#define LIBC(name) __builtin_##name
#endif

#define DEFINE_TYPE(id, name, stored, ...) typedef stored TYPE_##id;
DTYPES(DEFINE_TYPE)

/* The macros below are tables, one meaning to a line. */
// clang-format off
#define MEANS_1(id, T, R, meaning) \
    SCALAR_FUNCTION TYPE_##R id##_##T(TYPE_##T a) { return (TYPE_##R)(meaning); }
#define MEANS_2(id, T, R, meaning) \
    SCALAR_FUNCTION TYPE_##R id##_##T(TYPE_##T a, TYPE_##T b) { return (TYPE_##R)(meaning); }

#define COMPARISON_MEANINGS(T)           \
    MEANS_2(EQUAL, T, BOOL, a == b)      \
    MEANS_2(NOT_EQUAL, T, BOOL, a != b)  \
    MEANS_2(LESS, T, BOOL, a < b)        \
    MEANS_2(LESS_EQUAL, T, BOOL, a <= b)

#define BITWISE_MEANINGS(T)   \
    MEANS_2(AND, T, T, a & b) \
    MEANS_2(OR, T, T, a | b)  \
    MEANS_2(XOR, T, T, a ^ b)

/* Arithmetic wraps because it is done in U, the unsigned type of the same width. */
#define INTEGER_MEANINGS(T, U)                                     \
    COMPARISON_MEANINGS(T)                                         \
    BITWISE_MEANINGS(T)                                            \
    MEANS_1(NOT, T, T, ~a)                                         \
    MEANS_1(NEG, T, T, 0 - (U)a)                                   \
    MEANS_2(ADD, T, T, (U)a + (U)b)                                \
    MEANS_2(SUB, T, T, (U)a - (U)b)                                \
    MEANS_2(MUL, T, T, (U)a * (U)b)                                \
    MEANS_2(MIN, T, T, a < b ? a : b)                              \
    MEANS_2(MAX, T, T, a > b ? a : b)                              \
    MEANS_2(SHIFT_LEFT, T, T, (U)b < 8 * sizeof a ? (U)a << b : 0) \
    MEANS_2(DIV_FAULTS, T, BOOL, ((void)a, b == 0))                \
    MEANS_2(REM_FAULTS, T, BOOL, DIV_FAULTS_##T(a, b))             \
    MEANS_2(FLOOR_DIV_FAULTS, T, BOOL, DIV_FAULTS_##T(a, b))       \
    MEANS_2(MOD_FAULTS, T, BOOL, DIV_FAULTS_##T(a, b))

#define SIGNED_MEANINGS(T, U)                                                                      \
    INTEGER_MEANINGS(T, U)                                                                         \
    MEANS_1(ABS, T, T, a < 0 ? NEG_##T(a) : a)                                                     \
    MEANS_2(DIV, T, T, b == 0 ? 0 : b == -1 ? NEG_##T(a) : a / b)                                  \
    MEANS_2(REM, T, T, b == 0 || b == -1 ? 0 : a % b)                                              \
    MEANS_2(rounds_up, T, BOOL, REM_##T(a, b) != 0 && (a < 0) != (b < 0))                          \
    MEANS_2(FLOOR_DIV, T, T, DIV_##T(a, b) - rounds_up_##T(a, b))                                  \
    MEANS_2(MOD, T, T, REM_##T(a, b) + (rounds_up_##T(a, b) ? b : 0))                              \
    MEANS_2(POW, T, T, b >= 0 || a == 1 || a == -1 ? wrapping_power((uint64_t)a, (uint64_t)b) : 0) \
    MEANS_2(SHIFT_RIGHT, T, T, a >> ((U)b < 8 * sizeof a ? (U)b : 8 * sizeof a - 1))               \
    MEANS_2(CHECK_INDEX_FAULTS, T, BOOL, a < 0 || a >= b)                                          \
    MEANS_2(CHECK_INDEX, T, T, CHECK_INDEX_FAULTS_##T(a, b) ? 0 : a)

/* `f` is the suffix of the type's functions in libm. */
#define FLOAT_MEANINGS(T, f)                                                                       \
    COMPARISON_MEANINGS(T)                                                                         \
    MEANS_1(NEG, T, T, -a)                                                                         \
    MEANS_1(ABS, T, T, LIBC(fabs##f)(a))                                                           \
    MEANS_1(FLOOR, T, T, LIBC(floor##f)(a))                                                        \
    MEANS_1(CEIL, T, T, LIBC(ceil##f)(a))                                                          \
    MEANS_1(TRUNC, T, T, LIBC(trunc##f)(a))                                                        \
    MEANS_1(ROUND, T, T, LIBC(rint##f)(a))                                                         \
    MEANS_1(SQRT, T, T, LIBC(sqrt##f)(a))                                                          \
    MEANS_1(EXP, T, T, LIBC(exp##f)(a))                                                            \
    MEANS_1(EXPM1, T, T, LIBC(expm1##f)(a))                                                        \
    MEANS_1(LOG, T, T, LIBC(log##f)(a))                                                            \
    MEANS_1(LOG1P, T, T, LIBC(log1p##f)(a))                                                        \
    MEANS_2(sigmoid_given_decay, T, T, (a < 0 ? b : 1) / (1 + b))                                  \
    MEANS_1(SIGMOID, T, T, sigmoid_given_decay_##T(a, EXP_##T(-ABS_##T(a))))                       \
    MEANS_1(TANH, T, T, LIBC(tanh##f)(a))                                                          \
    MEANS_1(ERF, T, T, LIBC(erf##f)(a))                                                            \
    MEANS_1(ERFC, T, T, LIBC(erfc##f)(a))                                                          \
    MEANS_1(SIN, T, T, LIBC(sin##f)(a))                                                            \
    MEANS_1(COS, T, T, LIBC(cos##f)(a))                                                            \
    MEANS_1(TAN, T, T, LIBC(tan##f)(a))                                                            \
    MEANS_1(ASIN, T, T, LIBC(asin##f)(a))                                                          \
    MEANS_1(ACOS, T, T, LIBC(acos##f)(a))                                                          \
    MEANS_1(ATAN, T, T, LIBC(atan##f)(a))                                                          \
    MEANS_1(SINH, T, T, LIBC(sinh##f)(a))                                                          \
    MEANS_1(COSH, T, T, LIBC(cosh##f)(a))                                                          \
    MEANS_1(ASINH, T, T, LIBC(asinh##f)(a))                                                        \
    MEANS_1(ACOSH, T, T, LIBC(acosh##f)(a))                                                        \
    MEANS_1(ATANH, T, T, LIBC(atanh##f)(a))                                                        \
    MEANS_1(CHECK_FINITE_FAULTS, T, BOOL, a * 0 != 0)                                              \
    MEANS_1(CHECK_FINITE, T, T, CHECK_FINITE_FAULTS_##T(a) ? 0 : a)                                \
    MEANS_2(ADD, T, T, a + b)                                                                      \
    MEANS_2(SUB, T, T, a - b)                                                                      \
    MEANS_2(MUL, T, T, a * b)                                                                      \
    MEANS_2(DIV, T, T, a / b)                                                                      \
    MEANS_2(REM, T, T, LIBC(fmod##f)(a, b))                                                        \
    MEANS_2(with_sign_of, T, T, a == 0 ? LIBC(copysign##f)(a, b) : (a < 0) != (b < 0) ? a + b : a) \
    MEANS_2(MOD, T, T, with_sign_of_##T(REM_##T(a, b), b))                                         \
    MEANS_2(POW, T, T, LIBC(pow##f)(a, b))                                                         \
    MEANS_2(MIN, T, T, a < b || a != a ? a : b)                                                    \
    MEANS_2(MAX, T, T, a > b || a != a ? a : b)                                                    \
    MEANS_2(DIV_FAULTS, T, BOOL, ((void)a, (void)b, 0))                                            \
    MEANS_2(REM_FAULTS, T, BOOL, DIV_FAULTS_##T(a, b))                                             \
    MEANS_2(MOD_FAULTS, T, BOOL, DIV_FAULTS_##T(a, b))

SCALAR_FUNCTION uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

COMPARISON_MEANINGS(BOOL)
BITWISE_MEANINGS(BOOL)
MEANS_1(NOT, BOOL, BOOL, a ^ 1)

SIGNED_MEANINGS(INT32, uint32_t)
SIGNED_MEANINGS(INT64, uint64_t)

INTEGER_MEANINGS(UINT64, uint64_t)
MEANS_1(ABS, UINT64, UINT64, a)
MEANS_2(DIV, UINT64, UINT64, b ? a / b : 0)
MEANS_2(REM, UINT64, UINT64, b ? a % b : 0)
MEANS_2(FLOOR_DIV, UINT64, UINT64, DIV_UINT64(a, b))
MEANS_2(MOD, UINT64, UINT64, REM_UINT64(a, b))
MEANS_2(POW, UINT64, UINT64, wrapping_power(a, b))
MEANS_2(SHIFT_RIGHT, UINT64, UINT64, b < 64 ? a >> b : 0)

FLOAT_MEANINGS(FLOAT32, f)
FLOAT_MEANINGS(FLOAT64, )
// clang-format on

/* Coded floats */

SCALAR_FUNCTION uint32_t bits_of_float(float value) {
    uint32_t bits;
    LIBC(memcpy)(&bits, &value, sizeof bits);
    return bits;
}

SCALAR_FUNCTION float float_of_bits(uint32_t bits) {
    float value;
    LIBC(memcpy)(&value, &bits, sizeof value);
    return value;
}

SCALAR_FUNCTION float widen_BFLOAT16(uint16_t half) {
    return float_of_bits((uint32_t)half << 16);
}

#ifndef BFLOAT16_IS_NATIVE
SCALAR_FUNCTION uint16_t narrow_BFLOAT16(float value) {
    uint32_t bits = bits_of_float(value);
    return (uint16_t)(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#endif

#ifndef FLOAT16_IS_NATIVE
SCALAR_FUNCTION float widen_FLOAT16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, size = half & 0x7fffU;
    uint32_t subnormal = bits_of_float((float)(int32_t)size * (1.0F / (1 << 24)));
    uint32_t exponent_change = size >= 0x7c00 ? 255 - 31 : 127 - 15;
    return float_of_bits(sign | (size < 0x400 ? subnormal : (size << 13) + (exponent_change << 23)));
}

SCALAR_FUNCTION uint16_t narrow_FLOAT16(float value) {
    uint32_t sign = bits_of_float(value) >> 16 & 0x8000, size = bits_of_float(value) & 0x7fffffff;
    /* The last place of 0.5 is that of a subnormal half, so the addition does the rounding. */
    uint32_t subnormal = bits_of_float(float_of_bits(size) + 0.5F) - bits_of_float(0.5F);
    uint32_t normal = (size - ((127U - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t not_finite = size > 0x7f800000 ? 0x7e00 | (size >> 13 & 0x3ff) : 0x7c00;
    return (uint16_t)(sign | (size >= 0x47800000 ? not_finite : size < 0x38800000 ? subnormal : normal));
}
#endif

/* These round to odd: an inexact result gets its last bit set, so rounding it again is as good as once. */

SCALAR_FUNCTION float odd_float_of_double(double value) {
    float nearest = (float)value;
    if (nearest == value || value != value) return nearest;
    return float_of_bits((bits_of_float(nearest) - (ABS_FLOAT64(nearest) > ABS_FLOAT64(value))) | 1);
}

SCALAR_FUNCTION float odd_float_of_unsigned(uint64_t value) {
    uint64_t lost = value >> 53 ? value & 0x7ff : 0;
    return odd_float_of_double((double)((value - lost) | (uint64_t)(lost != 0) << 11));
}

SCALAR_FUNCTION float odd_float_of_signed(int64_t value) {
    return value < 0 ? -odd_float_of_unsigned(0 - (uint64_t)value) : odd_float_of_unsigned((uint64_t)value);
}

/* Casts */

// clang-format off
#define DEFINE_ID(id, ...) ID_OF_##id,
enum { DTYPES(DEFINE_ID) };

/* By the kind of `a`: its exact value in C, */
#define EXACT_KIND_BOOL(T) a
#define EXACT_KIND_SIGNED(T) a
#define EXACT_KIND_UNSIGNED(T) a
#define EXACT_KIND_FLOAT(T) a
#define EXACT_KIND_CODED_FLOAT(T) widen_##T(a)
/* a float32 that is exact or rounded to odd, */
#define ODD_KIND_BOOL(T) (float)a
#define ODD_KIND_SIGNED(T) (sizeof a < 4 ? (float)a : sizeof a < 8 ? odd_float_of_double(a) : odd_float_of_signed(a))
#define ODD_KIND_UNSIGNED(T) (sizeof a < 4 ? (float)a : sizeof a < 8 ? odd_float_of_double(a) : odd_float_of_unsigned(a))
#define ODD_KIND_FLOAT(T) (sizeof a < 8 ? (float)a : odd_float_of_double(a))
#define ODD_KIND_CODED_FLOAT(T) widen_##T(a)
/* and an integer. As a float `highest` may round up, which is the first value that does not fit. */
#define WHOLE_KIND_BOOL(From, To, lowest, highest) a
#define WHOLE_KIND_SIGNED(From, To, lowest, highest) a
#define WHOLE_KIND_UNSIGNED(From, To, lowest, highest) a
#define WHOLE_KIND_FLOAT(From, To, lowest, highest) SATURATED(a, TYPE_##From, TYPE_##To, lowest, highest)
#define WHOLE_KIND_CODED_FLOAT(From, To, lowest, highest) SATURATED(widen_##From(a), float, TYPE_##To, lowest, highest)
#define SATURATED(x, Float, Integer, lowest, highest) \
    (x >= (Float)(highest) ? (Integer)(highest) : x <= (Float)(lowest) ? (Integer)(lowest) : x == x ? (Integer)x : (Integer)0)
#define ALL_BITS(T) (0xffffffffffffffff >> (64 - 8 * sizeof(TYPE_##T)))

/* By the kind of the result. */
#define TO_KIND_BOOL(From, kind, To) EXACT_##kind(From) != 0
#define TO_KIND_SIGNED(From, kind, To) WHOLE_##kind(From, To, -(int64_t)(ALL_BITS(To) >> 1) - 1, ALL_BITS(To) >> 1)
#define TO_KIND_UNSIGNED(From, kind, To) WHOLE_##kind(From, To, 0, ALL_BITS(To))
#define TO_KIND_FLOAT(From, kind, To) EXACT_##kind(From)
#define TO_KIND_CODED_FLOAT(From, kind, To) \
    ID_OF_##From == ID_OF_##To ? (TYPE_##To)a : narrow_##To(ODD_##kind(From))

#define DEFINE_CAST_MEANING(From, To, from_kind, to_kind) \
    SCALAR_FUNCTION TYPE_##To CAST_##From##_##To(TYPE_##From a) { return (TYPE_##To)(TO_##to_kind(From, from_kind, To)); }
DTYPE_PAIRS(DEFINE_CAST_MEANING) // NOLINT(misc-redundant-expression)
// clang-format on

/* Tiny types */

/* Which codes of a tiny float are not numbers. What is too large becomes the first of these, if any. */
enum {
    SPECIAL_LAST_EXPONENT, /* infinity and NaNs, as in IEEE 754 */
    SPECIAL_LAST_CODE,     /* NaN */
    SPECIAL_MINUS_ZERO,    /* NaN */
    SPECIAL_NONE,          /* it saturates, and NaN becomes 0 */
};

SCALAR_FUNCTION float widen_tiny(uint32_t code, int bits, int fraction, uint32_t bias, int special) {
    uint32_t last = (1U << (bits - 1)) - 1, size = code & last, sign = (code >> (bits - 1) & 1) << 31;
    uint32_t infinity = last >> fraction << fraction, wide = (size << (23 - fraction)) + ((127 - bias) << 23);
    if (size >> fraction == 0)
        wide = bits_of_float((float)size * float_of_bits((128 - bias - fraction) << 23));
    if (special == SPECIAL_LAST_EXPONENT && size >= infinity)
        wide = size > infinity ? 0x7fc00000 : 0x7f800000;
    if (special == SPECIAL_LAST_CODE ? size == last : special == SPECIAL_MINUS_ZERO && sign && !size)
        wide = 0x7fc00000;
    return float_of_bits(sign | wide);
}

SCALAR_FUNCTION uint32_t narrow_tiny(float value, int bits, int fraction, uint32_t bias, int special) {
    uint32_t last = (1U << (bits - 1)) - 1, sign = bits_of_float(value) >> 31 << (bits - 1);
    uint32_t size = bits_of_float(value) & 0x7fffffff, lost = 23 - fraction;
    float rounder = float_of_bits((128 - bias + lost) << 23); /* its last place is that of a subnormal */
    uint32_t code = size < (128 - bias) << 23
                        ? bits_of_float(float_of_bits(size) + rounder) - bits_of_float(rounder)
                        : (size - ((127 - bias) << 23) + (1U << (lost - 1)) - 1 + (size >> lost & 1)) >> lost;
    if (special == SPECIAL_MINUS_ZERO) return code > last ? last + 1 : code ? sign | code : 0;
    if (value != value)
        return special == SPECIAL_NONE ? 0 : sign | (last - (special == SPECIAL_LAST_EXPONENT));
    uint32_t limit = special == SPECIAL_LAST_EXPONENT ? last >> fraction << fraction : last;
    return sign | (code < limit ? code : limit);
}

/* The nearest power of two, with halves going up. It has no sign and no zero, and its last code is NaN. */
SCALAR_FUNCTION uint32_t narrow_to_power(float value) {
    uint32_t bits = bits_of_float(value), code = bits < 0x600000 ? 0 : (bits + 0x400000) >> 23;
    return value > 0 && code < 0xff ? code : 0xff;
}

// clang-format off
#define TINY_FLOAT_MEANINGS(T, widened, narrowed)                                       \
    SCALAR_FUNCTION float CAST_##T##_FLOAT32(uint8_t a) { return widened; }             \
    SCALAR_FUNCTION uint8_t CAST_FLOAT32_##T(float a) { return (uint8_t)(narrowed); }   \
    SCALAR_FUNCTION uint8_t CAST_FLOAT64_##T(double a) { return CAST_FLOAT32_##T(odd_float_of_double(a)); }
#define TINY_FLOAT(T, ...) TINY_FLOAT_MEANINGS(T, widen_tiny(a, __VA_ARGS__), narrow_tiny(a, __VA_ARGS__))
#define TINY_INTEGER(T, mask, sign)                                                                  \
    SCALAR_FUNCTION int32_t CAST_##T##_INT32(uint8_t a) { return ((a & (mask)) ^ (sign)) - (sign); } \
    SCALAR_FUNCTION uint8_t CAST_INT32_##T(int32_t a) { return (uint8_t)(a & (mask)); }

/*                          bits, of the fraction, bias */
TINY_FLOAT(FLOAT8_E4M3FN,   8,    3,                7, SPECIAL_LAST_CODE)
TINY_FLOAT(FLOAT8_E4M3FNUZ, 8,    3,                8, SPECIAL_MINUS_ZERO)
TINY_FLOAT(FLOAT8_E5M2,     8,    2,               15, SPECIAL_LAST_EXPONENT)
TINY_FLOAT(FLOAT8_E5M2FNUZ, 8,    2,               16, SPECIAL_MINUS_ZERO)
TINY_FLOAT(FLOAT6_E2M3FN,   6,    3,                1, SPECIAL_NONE)
TINY_FLOAT(FLOAT6_E3M2FN,   6,    2,                3, SPECIAL_NONE)
TINY_FLOAT(FLOAT4_E2M1FN,   4,    1,                1, SPECIAL_NONE)
TINY_FLOAT_MEANINGS(FLOAT8_E8M0FNU, float_of_bits((uint32_t)a << 23 | (a == 0 || a == 0xff ? 0x400000U : 0)), narrow_to_power(a))
TINY_INTEGER(INT4, 15, 8)
TINY_INTEGER(UINT4, 15, 0)
TINY_INTEGER(INT2, 3, 2)
TINY_INTEGER(UINT2, 3, 0)
// clang-format on

#endif
