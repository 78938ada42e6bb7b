/* exp, log, sigmoid, tanh and erf on float32 vectors. Each reduces its argument to a short interval and uses
 * a minimax polynomial there. docs/numerics.md has the error bounds. */
#ifndef FUSEL_ENGINES_SIMD_VECTOR_MATH_H
#define FUSEL_ENGINES_SIMD_VECTOR_MATH_H

#include "engines/simd/vector.h"

/* Coefficients go from the constant term up. */
#define VECTOR_POLYNOMIAL(x, ...) \
    vector_horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

VECTOR_FUNCTION vfloat vector_horner(vfloat x, const float *coefficients, int count) {
    vfloat sum = vector_splat(coefficients[count - 1]);
    UNROLLED for (int i = count - 2; i >= 0; i--) sum =
        vector_multiply_add(sum, x, vector_splat(coefficients[i]));
    return sum;
}

/* ln 2 in two parts. The first is short, so its products with exponents are exact. */
#define LN2_HEAD 0x1.62e4p-1F
#define LN2_REST 0x1.7f7d1cp-20F

/* Adding this rounds a small float to a whole number, which then stands in the sum's low bits. */
#define ROUNDING_SHIFT 0x1.8p23F

/* 2^n, where the low bits of `biased` hold n + 127. */
VECTOR_FUNCTION vfloat vector_power_of_two(vfloat biased) {
    return (vfloat)((vbits)biased << 23);
}

/* Splits e^x into 2^n * (1 + result). The low bits of `*biased` get n + bias. */
VECTOR_FUNCTION vfloat vector_split_exp(vfloat x, float bias, vfloat *biased) {
    *biased = vector_multiply_add(x, vector_splat(0x1.715476p0F), vector_splat(ROUNDING_SHIFT + bias));
    vfloat n = *biased - (ROUNDING_SHIFT + bias);
    vfloat r =
        vector_multiply_add(n, vector_splat(-LN2_REST), vector_multiply_add(n, vector_splat(-LN2_HEAD), x));
    vfloat curve = VECTOR_POLYNOMIAL(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366272F, 0.0013870696F);
    return vector_multiply_add(r * r, curve, r);
}

/* For x <= 89, or NaN. Lanes whose result is 0 skip the arithmetic: underflow is slow on some processors. */
VECTOR_FUNCTION vfloat vector_bounded_exp(vfloat x) {
    vbits vanishes = (vbits)(x < -104.0F);
    vfloat biased, rest = vector_split_exp((vfloat)((vbits)x & ~vanishes), 2 * 127, &biased);
    /* 2^n may be out of range when the result is not, so it is applied in two halves. */
    vbits half = (vbits)biased >> 1;
    vfloat first = vector_power_of_two((vfloat)half),
           second = vector_power_of_two((vfloat)((vbits)biased - half));
    return (vfloat)((vbits)(vector_multiply_add(rest, first, first) * second) & ~vanishes);
}

VECTOR_FUNCTION vfloat vector_EXP(vfloat x) {
    return vector_bounded_exp(vector_lesser(vector_splat(89.0F), x));
}

VECTOR_FUNCTION vfloat vector_SIGMOID(vfloat x) {
    vfloat decay = vector_bounded_exp((vfloat)((vbits)x | 0x80000000));
    return vector_select(x < 0.0F, decay, vector_splat(1.0F)) / (1.0F + decay);
}

/* With g = e^2|x| - 1, it is g / (g + 2), which cancels nowhere. From 10 on it rounds to 1. */
VECTOR_FUNCTION vfloat vector_TANH(vfloat x) {
    vfloat size = vector_lesser(vector_splat(10.0F), vector_ABS(x));
    vfloat biased, rest = vector_split_exp(size + size, 127, &biased);
    vfloat power = vector_power_of_two(biased);
    vfloat growth = vector_multiply_add(power, rest, power - 1.0F);
    return vector_add_sign(growth / (growth + 2.0F), x);
}

/* 1 - 2^-t, where t = -log2(erfc |x|) is nearly a parabola. From 4 on it rounds to 1. */
VECTOR_FUNCTION vfloat vector_ERF(vfloat x) {
    vfloat size = vector_lesser(vector_splat(4.0F), vector_ABS(x));
    vfloat t = size * VECTOR_POLYNOMIAL(size, 1.627907F, 0.9184447F, 0.14832157F, -0.02785221F, 0.0002651112F,
                                        0.0018281672F, -0.00055735384F, 5.9753846e-05F);
    vfloat biased = (ROUNDING_SHIFT + 127) - t;
    vfloat r = t + (biased - (ROUNDING_SHIFT + 127));
    vfloat fall = r * VECTOR_POLYNOMIAL(r, 0.6931472F, -0.24022649F, 0.055503674F, -0.009618307F,
                                        0.001338739F, -0.00015383655F); /* 1 - 2^-r */
    vfloat power = vector_power_of_two(biased);
    return vector_add_sign(vector_multiply_add(power, fall, 1.0F - power), x);
}

/* n ln 2 + log(1 + f), where x = 2^n * (1 + f) and 1 + f is between the roots of 1/2 and 2. */
VECTOR_FUNCTION vfloat vector_LOG(vfloat x) {
    const uint32_t root_of_half = 0x3f3504f3;
    vint subnormal = x < 0x1p-126F;
    vbits offset = (vbits)vector_select(subnormal, x * 0x1p23F, x) - root_of_half;
    vfloat n = __builtin_convertvector(((vint)offset >> 23) - (subnormal & 23), vfloat);
    vfloat f = (vfloat)((offset & 0x7fffff) + root_of_half) - 1.0F;
    vfloat curve = VECTOR_POLYNOMIAL(f, -0.4999999F, 0.33333948F, -0.25001785F, 0.19962157F, -0.1657003F,
                                     0.14916763F, -0.14309868F, 0.087405376F);
    vfloat small = vector_multiply_add(f * f, curve, n * LN2_REST) + f;
    vfloat result = vector_multiply_add(n, vector_splat(LN2_HEAD), small);
    result = vector_select(x < __builtin_inff(), result, x);
    result = vector_select(x < 0.0F, vector_splat(__builtin_nanf("")), result);
    return vector_select(x == 0.0F, vector_splat(-__builtin_inff()), result);
}

#endif
