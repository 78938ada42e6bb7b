/* exp, expm1, log, log1p, sigmoid, tanh, erf and erfc on float32 vectors. Each reduces its argument to a
 * short interval and uses a minimax polynomial there. docs/numerics.md has the error bounds.
 *
 * `vectors_EXP(x, count)` replaces up to VECTORS_ABREAST vectors, taking each step for all of them before the
 * next: one vector alone is a long chain of latencies, more than a processor can overlap by itself. */
#ifndef FUSEL_KERNELS_VECTORS_VECTOR_MATH_H
#define FUSEL_KERNELS_VECTORS_VECTOR_MATH_H

#include "kernels/vectors/polynomials.h"
#include "kernels/vectors/vector.h"

enum { VECTORS_ABREAST = 8 };
typedef vfloat Abreast[VECTORS_ABREAST];

/* Sets `results[i]` for each i below `count`. The empty assembly keeps the compiler to this order. */
#if VECTOR_AVX || VECTOR_SSE
#define KEEP_ORDER(x) __asm__ volatile("" : "+v"(x))
#else
#define KEEP_ORDER(x) (void)0
#endif
#define ABREAST(results, value)                \
    UNROLLED for (int i = 0; i < count; i++) { \
        vfloat result = (vfloat)(value);       \
        if (count > 1) KEEP_ORDER(result);     \
        (results)[i] = result;                 \
    }

#define POLYNOMIAL(sum, x, ...)                                 \
    vectors_horner(sum, x, count, (const float[]){__VA_ARGS__}, \
                   sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

VECTOR_FUNCTION void vectors_horner(vfloat *sum, const vfloat *x, int count, const float *coefficients,
                                    int terms) {
    UNROLLED for (int i = 0; i < count; i++) sum[i] = vector_splat(coefficients[terms - 1]);
    UNROLLED for (int term = terms - 2; term >= 0; term--) {
        ABREAST(sum, vector_multiply_add(sum[i], x[i], vector_splat(coefficients[term])))
    }
}

/* 2^n, where the low bits of `biased` hold n + 127. */
VECTOR_FUNCTION vfloat vector_power_of_two(vfloat biased) {
    return (vfloat)((vbits)biased << 23);
}

/* Splits e^x into 2^n * (1 + rest). The rest replaces x, and the low bits of `biased` get n + bias. */
VECTOR_FUNCTION void vectors_split_exp(vfloat *x, int count, float bias, vfloat *biased) {
    Abreast curve;
    ABREAST(biased, vector_multiply_add(x[i], vector_splat(LOG2_E), vector_splat(ROUNDING_SHIFT + bias)))
    ABREAST(curve, biased[i] - (ROUNDING_SHIFT + bias))
    ABREAST(x, vector_multiply_add(curve[i], vector_splat(-LN2_HEAD), x[i]))
    ABREAST(x, vector_multiply_add(curve[i], vector_splat(-LN2_REST), x[i]))
    POLYNOMIAL(curve, x, EXP_CURVE);
    ABREAST(x, vector_multiply_add(x[i] * x[i], curve[i], x[i]))
}

/* 2^n * (1 + rest), where the low bits of `biased` hold n + 2 * 127. The power may be out of range when the
 * result is not, so it is applied in two halves. */
VECTOR_FUNCTION vfloat vector_scale_twice(vfloat rest, vfloat biased) {
    vbits half = (vbits)biased >> 1;
    vfloat first = vector_power_of_two((vfloat)half);
    return vector_multiply_add(rest, first, first) * vector_power_of_two((vfloat)((vbits)biased - half));
}

/* A NaN may pass for either. */
VECTOR_FUNCTION bool vectors_exceed(const vfloat *x, int count, float size) {
    vfloat largest = vector_splat(0);
    UNROLLED for (int i = 0; i < count; i++) largest = vector_greater(vector_ABS(x[i]), largest);
    return vector_any(largest > size);
}

/* Where the result is 0 so is the power, and nothing underflows, which is slow on some processors. */
VECTOR_FUNCTION void vectors_EXP(vfloat *x, int count) {
    Abreast biased;
    if (count > 1 && !vectors_exceed(x, count, 64.0F)) { /* the same bits with less work */
        vectors_split_exp(x, count, 2 * 127, biased);
        ABREAST(biased, vector_power_of_two((vfloat)((vbits)biased[i] - 127)))
        ABREAST(x, vector_multiply_add(x[i], biased[i], biased[i]))
        return;
    }
    ABREAST(x, vector_lesser(vector_splat(EXP_HIGHEST),
                             vector_select(x[i] < EXP_LOWEST, vector_splat(EXP_OF_ZERO), x[i])))
    vectors_split_exp(x, count, 2 * 127, biased);
    ABREAST(x, vector_scale_twice(x[i], biased[i]))
}

/* Half of it comes first, since the whole power may be out of range when the result is not. */
VECTOR_FUNCTION void vectors_EXPM1(vfloat *x, int count) {
    Abreast half, power;
    ABREAST(half, vector_lesser(vector_splat(EXP_HIGHEST), vector_greater(vector_splat(EXPM1_LOWEST), x[i])))
    vectors_split_exp(half, count, 127 - 1, power);
    ABREAST(half,
            vector_multiply_add(half[i], vector_power_of_two(power[i]), vector_power_of_two(power[i]) - 0.5F))
    ABREAST(x, vector_select(vector_ABS(x[i]) < EXPM1_LINEAR, x[i], half[i] + half[i]))
}

/* With d = e^-|x|, it is 1 / (1 + d) or d / (1 + d). Both are scaled by 2^64, so that d is never subnormal.
 */
VECTOR_FUNCTION void vectors_SIGMOID(vfloat *x, int count) {
    Abreast decay, power;
    ABREAST(decay, vector_greater(vector_splat(SIGMOID_LOWEST), (vfloat)((vbits)x[i] | 0x80000000)))
    vectors_split_exp(decay, count, 127 + 64, power);
    ABREAST(decay,
            vector_multiply_add(decay[i], vector_power_of_two(power[i]), vector_power_of_two(power[i])))
    ABREAST(x, vector_select(x[i] < 0.0F, decay[i], vector_splat(0x1p64F)) / (decay[i] + 0x1p64F))
}

/* With g = e^2|x| - 1, it is g / (g + 2), which cancels nowhere. From 10 on it rounds to 1. */
VECTOR_FUNCTION void vectors_TANH(vfloat *x, int count) {
    Abreast growth, power;
    ABREAST(growth, vector_lesser(vector_splat(2 * TANH_HIGHEST), vector_ABS(x[i] + x[i])))
    vectors_split_exp(growth, count, 127, power);
    ABREAST(growth, vector_multiply_add(growth[i], vector_power_of_two(power[i]),
                                        vector_power_of_two(power[i]) - 1.0F))
    ABREAST(x, vector_add_sign(growth[i] / (growth[i] + 2.0F), x[i]))
}

/* 1 - 2^-t, where t = -log2(erfc |x|) is nearly a parabola. From 4 on it rounds to 1. */
VECTOR_FUNCTION void vectors_ERF(vfloat *x, int count) {
    Abreast t, factor, power;
    ABREAST(t, vector_lesser(vector_splat(ERF_HIGHEST), vector_ABS(x[i])))
    POLYNOMIAL(factor, t, ERF_EXPONENT);
    ABREAST(t, t[i] * factor[i])
    ABREAST(power, (ROUNDING_SHIFT + 127) - t[i])
    ABREAST(t, t[i] + (power[i] - (ROUNDING_SHIFT + 127)))
    POLYNOMIAL(factor, t, ERF_DECAY);
    ABREAST(t, t[i] * factor[i]) /* 1 - 2^-t, for the fraction that is left of t */
    ABREAST(t, vector_multiply_add(t[i], vector_power_of_two(power[i]), 1.0F - vector_power_of_two(power[i])))
    ABREAST(x, vector_add_sign(t[i], x[i]))
}

/* What the rounding of x * x has lost. The upper half of x's digits has an exact square. */
VECTOR_FUNCTION vfloat vector_error_of_square(vfloat x) {
    vfloat upper = (vfloat)((vbits)x & 0xfffff000);
    return vector_multiply_add(x - upper, x + upper, upper * upper - x * x);
}

/* With a = |x| and w = a / (a + 2), it is e^-(a a) (1 - w) times a polynomial in w; or 2 less that. */
VECTOR_FUNCTION void vectors_ERFC(vfloat *x, int count) {
    Abreast a, scale, w, factor;
    ABREAST(a, vector_lesser(vector_splat(ERFC_HIGHEST), vector_ABS(x[i])))
    ABREAST(scale, 2.0F / (a[i] + 2.0F))
    ABREAST(w, a[i] * scale[i] * 0.5F)
    POLYNOMIAL(factor, w, ERFC_FACTOR);
    ABREAST(factor, vector_multiply_add(w[i], factor[i], vector_splat(1.0F)) * scale[i])
    ABREAST(factor, vector_multiply_add(-vector_error_of_square(a[i]), factor[i], factor[i]))
    ABREAST(a, -(a[i] * a[i]))
    vectors_EXP(a, count);
    ABREAST(x, vector_select(x[i] < 0.0F, 2.0F - a[i] * factor[i], a[i] * factor[i]))
}

VECTOR_FUNCTION vfloat vector_special_logs(vfloat x, vfloat ordinary) {
    vfloat result = vector_select(x < __builtin_inff(), ordinary, x);
    result = vector_select(x < 0.0F, vector_splat(__builtin_nanf("")), result);
    return vector_select(x == 0.0F, vector_splat(-__builtin_inff()), result);
}

/* Replaces f by n ln 2 + log(1 + f), where 1 + f is between the roots of 1/2 and 2. */
VECTOR_FUNCTION void vectors_split_log(vfloat *f, int count, const vfloat *n) {
    Abreast curve;
    POLYNOMIAL(curve, f, LOG_CURVE);
    ABREAST(f, vector_multiply_add(f[i] * f[i], curve[i], n[i] * LN2_REST) + f[i])
    ABREAST(f, vector_multiply_add(n[i], vector_splat(LN2_HEAD), f[i]))
}

/* The logarithm of x = 2^n * (1 + f) replaces `f`, which comes as the bits of x less those of the root of
 * 1/2. */
VECTOR_FUNCTION void vectors_ordinary_log(vfloat *f, int count) {
    Abreast n;
    ABREAST(n, __builtin_convertvector((vint)f[i] >> 23, vfloat))
    ABREAST(f, (vfloat)(((vbits)f[i] & 0x7fffff) + ROOT_OF_HALF) - 1.0F)
    vectors_split_log(f, count, n);
}

VECTOR_FUNCTION bool vectors_positive_and_normal(const vfloat *x, int count) {
    vfloat least = x[0], most = x[0];
    UNROLLED for (int i = 1; i < count; i++) least = vector_MIN_INT32(least, x[i]),
                                             most = vector_MAX_INT32(most, x[i]);
    return !vector_any(((vint)least < 0x800000) | ((vint)most > 0x7f7fffff));
}

VECTOR_FUNCTION void vectors_LOG(vfloat *x, int count) {
    if (count > 1 && vectors_positive_and_normal(x, count)) { /* the same bits with less work */
        ABREAST(x, (vbits)x[i] - ROOT_OF_HALF)
        vectors_ordinary_log(x, count);
        return;
    }
    Abreast f;
    ABREAST(f, (vbits)vector_select(x[i] < 0x1p-126F, (vfloat)((vbits)(x[i] * 0x1p23F) - (23 << 23)), x[i]) -
                   ROOT_OF_HALF)
    vectors_ordinary_log(f, count);
    ABREAST(x, vector_special_logs(x[i], f[i]))
}

/* The rounded 1 + x gives only the exponent n. Then f = x 2^-n + (2^-n - 1), which keeps the digits of x. */
VECTOR_FUNCTION void vectors_LOG1P(vfloat *x, int count) {
    Abreast n, f;
    ABREAST(n, ((vbits)(x[i] + 1.0F) - ROOT_OF_HALF) & EXPONENT_AND_SIGN)
    ABREAST(f, vector_MAX_INT32(vector_SUB_INT32(vector_splat(1.0F), n[i]), vector_splat(0)) - 1.0F)
    ABREAST(f, vector_SUB_INT32(x[i], n[i]) + f[i])
    ABREAST(n, __builtin_convertvector((vint)n[i] >> 23, vfloat))
    vectors_split_log(f, count, n);
    ABREAST(x, vector_select(x[i] == 0.0F, x[i], vector_special_logs(x[i] + 1.0F, f[i])))
}

/* On one vector: inlined, and as a call. */
#define VECTOR_ALONE(id)                                                    \
    VECTOR_FUNCTION vfloat vector_##id(vfloat x) {                          \
        vectors_##id(&x, 1);                                                \
        return x;                                                           \
    }                                                                       \
    static __attribute__((noinline, unused)) vfloat called_##id(vfloat x) { \
        return vector_##id(x);                                              \
    }
VECTOR_ALONE(EXP)
VECTOR_ALONE(SIGMOID)
VECTOR_ALONE(TANH)
VECTOR_ALONE(ERF)
VECTOR_ALONE(ERFC)
VECTOR_ALONE(LOG)
VECTOR_ALONE(EXPM1)
VECTOR_ALONE(LOG1P)

#endif
