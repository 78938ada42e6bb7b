/* Functions that are computed in float64 lanes: exp, log, sigmoid, tanh and erf of float64, and sin, cos and
 * pow of float32. docs/numerics.md has the error bounds. */
#ifndef FUSEL_KERNELS_VECTORS_VECTOR_MATH_WIDE_H
#define FUSEL_KERNELS_VECTORS_VECTOR_MATH_WIDE_H

#include "kernels/vectors/vector.h"

#ifndef LIBC
#define LIBC(name) __builtin_##name
#endif

typedef double vdouble __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vwide_bits __attribute__((vector_size(VECTOR_BYTES)));

#define WIDE_SIGN (UINT64_C(1) << 63)
/* ln 2 and pi in two parts. The first are short, so their products with small whole numbers are exact. */
#define WIDE_LN2_HEAD 0x1.62e42feep-1
#define WIDE_LN2_REST 0x1.a39ef35793c76p-33
#define PI_HEAD 0x1.921fb544p+1
#define PI_REST 0x1.0b4611a626331p-33
/* Adding this rounds a small double to a whole number, which then stands in the sum's low bits. */
#define WIDE_ROUNDING_SHIFT 0x1.8p52

VECTOR_FUNCTION vdouble wide_splat(double x) {
    return x - (vdouble){0};
}

#define WIDE_SELECT(mask, if_true, if_false) \
    ((vdouble)vector_select((vint)(mask), (vfloat)(if_true), (vfloat)(if_false)))

VECTOR_FUNCTION vdouble wide_abs(vdouble x) {
    return (vdouble)((vwide_bits)x & ~WIDE_SIGN);
}

VECTOR_FUNCTION vdouble wide_add_sign(vdouble size, vdouble x) {
    return (vdouble)((vwide_bits)size | ((vwide_bits)x & WIDE_SIGN));
}

/* A NaN stays. */
VECTOR_FUNCTION vdouble wide_at_most(vdouble x, double limit) {
    return WIDE_SELECT(x > limit, wide_splat(limit), x);
}

VECTOR_FUNCTION vdouble wide_multiply_add(vdouble a, vdouble b, vdouble c) {
#if VECTOR_AVX
    __asm__("vfmadd213pd %2, %1, %0" : "+v"(a) : "v"(b), "vm"(c));
    return a;
#else
    return a * b + c;
#endif
}

/* Coefficients go from the constant term up. The even and the odd ones each have a chain, to halve the wait.
 */
#define WIDE_POLYNOMIAL(x, ...) \
    wide_polynomial(x, (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double))

VECTOR_FUNCTION vdouble wide_polynomial(vdouble x, const double *coefficients, int terms) {
    vdouble square = x * x, sums[2];
    UNROLLED for (int i = terms - 1; i > 0; i--) sums[i % 2] =
        i >= terms - 2 ? wide_splat(coefficients[i])
                       : wide_multiply_add(sums[i % 2], square, wide_splat(coefficients[i]));
    return wide_multiply_add(wide_multiply_add(sums[0], x, sums[1]), x, wide_splat(coefficients[0]));
}

/* Splits e^x into 2^n * (1 + rest). Returns the rest; the low bits of `biased` get n + bias. */
VECTOR_FUNCTION vdouble wide_split_exp(vdouble x, double bias, vwide_bits *biased) {
    vdouble shifted =
        wide_multiply_add(x, wide_splat(0x1.71547652b82fep0), wide_splat(WIDE_ROUNDING_SHIFT + bias));
    vdouble n = shifted - (WIDE_ROUNDING_SHIFT + bias);
    *biased = (vwide_bits)shifted;
    x = wide_multiply_add(n, wide_splat(-WIDE_LN2_REST), wide_multiply_add(n, wide_splat(-WIDE_LN2_HEAD), x));
    vdouble curve =
        WIDE_POLYNOMIAL(x, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
                        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
    return wide_multiply_add(x * x, curve, x);
}

/* The power may be out of range when the result is not, so it is applied in two halves. */
VECTOR_FUNCTION vdouble vector_EXP_FLOAT64(vdouble x) {
    vwide_bits biased;
    vdouble rest = wide_split_exp(-wide_at_most(-wide_at_most(x, 710), 750), 2 * 1023, &biased);
    vwide_bits half = biased >> 1;
    vdouble first = (vdouble)(half << 52);
    return wide_multiply_add(rest, first, first) * (vdouble)((biased - half) << 52);
}

VECTOR_FUNCTION vdouble vector_SIGMOID_FLOAT64(vdouble x) {
    vdouble decay = vector_EXP_FLOAT64(-wide_abs(x));
    return WIDE_SELECT(x < 0, decay, wide_splat(1)) / (decay + 1);
}

/* With g = e^2|x| - 1, it is g / (g + 2), which cancels nowhere. From 20 on it rounds to 1. */
VECTOR_FUNCTION vdouble vector_TANH_FLOAT64(vdouble x) {
    vwide_bits biased;
    vdouble rest = wide_split_exp(wide_at_most(wide_abs(x + x), 40), 1023, &biased);
    vdouble power = (vdouble)(biased << 52), growth = wide_multiply_add(rest, power, power - 1);
    return wide_add_sign(growth / (growth + 2), x);
}

/* Below 1 a polynomial. Above, 1 - e^-x^2 q(u) / (x + 2.5), where u = (x - 2.5) / (x + 2.5) and q is nearly
 * straight. From 6 on it rounds to 1. */
VECTOR_FUNCTION vdouble vector_ERF_FLOAT64(vdouble x) {
    vdouble size = wide_at_most(wide_abs(x), 6), square = size * size, inverse = 1 / (size + 2.5);
    vdouble near = WIDE_POLYNOMIAL(square, 0.12837916709551256, -0.37612638903183543, 0.11283791670945006,
                                   -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
                                   0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
                                   -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10);
    vdouble far = WIDE_POLYNOMIAL((size - 2.5) * inverse, 1.054031820305718, -0.8046518494391489,
                                  0.453914116648098, -0.1712511452460422, 0.02836155013183444,
                                  0.008393044301743346, -0.0048187855171371394, -0.00043920822942802824,
                                  0.0007026935958964847, 5.830690389649127e-05, -0.00011260330757776582,
                                  -1.952081674900892e-05, 1.823460411294998e-05, 6.675055123533425e-06,
                                  -2.305051630319e-06, -1.6733450280595905e-06);
    vwide_bits biased;
    vdouble rest = wide_split_exp(-square, 1023, &biased), power = (vdouble)(biased << 52);
    far = 1 - wide_multiply_add(rest, power, power) * (far * inverse);
    return wide_add_sign(WIDE_SELECT(size < 1, wide_multiply_add(near, size, size), far), x);
}

/* For a normal, positive x: n ln 2 + log(1 + f), where x = 2^(n - scale) * (1 + f) and 1 + f is between the
 * roots of 1/2 and 2. With s = f / (2 + f), that logarithm is 2 atanh s, and 2 s = f - s f. */
VECTOR_FUNCTION vdouble wide_ordinary_log(vdouble x, vdouble scale) {
    const uint64_t root_of_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
    vwide_bits bits = (vwide_bits)x + (one - root_of_half);
    vdouble n = (vdouble)((bits >> 52) | (vwide_bits)wide_splat(0x1p52)) - (0x1p52 + 1023) - scale;
    vdouble f = (vdouble)((bits & ((UINT64_C(1) << 52) - 1)) + root_of_half) - 1;
    vdouble s = f / (f + 2), square = s * s, half_square = 0.5 * f * f;
    vdouble series = square * WIDE_POLYNOMIAL(square, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13,
                                              2. / 15, 2. / 17, 2. / 19, 2. / 21);
    vdouble small = wide_multiply_add(s, half_square + series, n * WIDE_LN2_REST) - half_square;
    return wide_multiply_add(n, wide_splat(WIDE_LN2_HEAD), f + small);
}

VECTOR_FUNCTION vdouble vector_LOG_FLOAT64(vdouble x) {
    vwide_bits tiny = (vwide_bits)(x < 0x1p-1022);
    vdouble result =
        wide_ordinary_log(WIDE_SELECT(tiny, x * 0x1p54, x), (vdouble)(tiny & (vwide_bits)wide_splat(54)));
    result = WIDE_SELECT(x < __builtin_inf(), result, x);
    result = WIDE_SELECT(x < 0, wide_splat(__builtin_nan("")), result);
    return WIDE_SELECT(x == 0, wide_splat(-__builtin_inf()), result);
}

/* float32, in two vectors of float64. A lane that is out of the ordinary goes to the C library. */

typedef float vfloat_half __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef union FloatHalves {
    vfloat whole;
    vfloat_half halves[2];
} FloatHalves;

VECTOR_FUNCTION vdouble wide_half(vfloat x, int half) {
    return __builtin_convertvector(((FloatHalves){x}).halves[half], vdouble);
}

VECTOR_FUNCTION vfloat wide_join(vdouble low, vdouble high) {
#if VECTOR_AVX
    vfloat joined;
#if VECTOR_AVX == 512
    __asm__("vcvtpd2ps %1, %t0; vinsertf64x4 $1, %2, %0, %0"
#else
    __asm__("vcvtpd2ps %1, %x0; vinsertf128 $1, %2, %0, %0"
#endif
            : "=&v"(joined)
            : "v"(low), "v"(__builtin_convertvector(high, vfloat_half)));
    return joined;
#else
    FloatHalves both = {
        .halves = {__builtin_convertvector(low, vfloat_half), __builtin_convertvector(high, vfloat_half)}};
    return both.whole;
#endif
}

/* sin(x + turn pi), for a turn of 0 or 1/2: x is n - turn half turns and a rest of at most a quarter. */
VECTOR_FUNCTION vdouble wide_sine(vdouble x, double turn) {
    vdouble shifted =
        wide_multiply_add(x, wide_splat(0x1.45f306dc9c883p-2), wide_splat(turn)) + WIDE_ROUNDING_SHIFT;
    vdouble n = shifted - WIDE_ROUNDING_SHIFT - turn;
    vdouble rest = x - n * PI_HEAD - n * PI_REST, square = rest * rest;
    vdouble curve = WIDE_POLYNOMIAL(square, 1, -0.1666666666380982, 0.008333332757219366,
                                    -0.00019841083766055644, 2.7536252737798872e-06, -2.4075322404893047e-08);
    return (vdouble)((vwide_bits)(rest * curve) ^ (vwide_bits)shifted << 63);
}

#define DEFINE_SINE(id, turn, name)                                                                    \
    VECTOR_FUNCTION vfloat vector_##id##_FLOAT32(vfloat x) {                                           \
        vfloat result = wide_join(wide_sine(wide_half(x, 0), turn), wide_sine(wide_half(x, 1), turn)); \
        vint unusual = ~(vector_ABS(x) < 0x1p20F);                                                     \
        for (int lane = vector_any(unusual) ? 0 : LANES; lane < LANES; lane++)                         \
            if (unusual[lane]) result[lane] = LIBC(name)(x[lane]);                                     \
        return result;                                                                                 \
    }
DEFINE_SINE(SIN, 0, sinf)
DEFINE_SINE(COS, 0.5, cosf)

/* For a base that is positive and finite. Past these limits a float32 is 0 or infinite. */
VECTOR_FUNCTION vdouble wide_power(vdouble x, vdouble y) {
    vwide_bits biased;
    vdouble exponent = y * wide_ordinary_log(x, wide_splat(0));
    vdouble rest = wide_split_exp(-wide_at_most(-wide_at_most(exponent, 90), 110), 1023, &biased);
    return wide_multiply_add(rest, (vdouble)(biased << 52), (vdouble)(biased << 52));
}

VECTOR_FUNCTION vfloat vector_POW_FLOAT32(vfloat x, vfloat y) {
    vfloat size = vector_ABS(x), half = y * 0.5F;
    vfloat result = wide_join(wide_power(wide_half(size, 0), wide_half(y, 0)),
                              wide_power(wide_half(size, 1), wide_half(y, 1)));
    vint whole = vector_ROUND(y) == y, vanishes = (size == 0) & (y > 0);
    result = (vfloat)((vint)result & ~vanishes);
    result = vector_add_sign(result, (vfloat)((vint)x & whole & (vector_ROUND(half) != half)));
    vint usual = ((x > 0) | ((x < 0) & whole) | vanishes) & (size + vector_ABS(y) < __builtin_inff());
    for (int lane = vector_any(~usual) ? 0 : LANES; lane < LANES; lane++)
        if (!usual[lane]) result[lane] = LIBC(powf)(x[lane], y[lane]);
    return result;
}

#endif
