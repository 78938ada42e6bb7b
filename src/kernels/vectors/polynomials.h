/* The numbers of the float32 functions in vector_math.h, which the vm's machine code shares. Coefficients go
 * from the constant term up. */
#ifndef FUSEL_KERNELS_VECTORS_POLYNOMIALS_H
#define FUSEL_KERNELS_VECTORS_POLYNOMIALS_H

#define LOG2_E 0x1.715476p0F
/* ln 2 in two parts. The first is short, so its products with exponents are exact. */
#define LN2_HEAD 0x1.62e4p-1F
#define LN2_REST 0x1.7f7d1cp-20F

/* Adding this rounds a small float to a whole number, which then stands in the sum's low bits. */
#define ROUNDING_SHIFT 0x1.8p23F

/* The bits of the root of 1/2. */
#define ROOT_OF_HALF 0x3f3504f3
#define EXPONENT_AND_SIGN 0xff800000

/* Beyond these arguments the result no longer changes. */
#define EXP_LOWEST (-104.0F)
#define EXP_HIGHEST 89.0F
#define EXPM1_LOWEST (-20.0F)
#define SIGMOID_LOWEST (-105.0F)
#define TANH_HIGHEST 10.0F
#define ERF_HIGHEST 4.0F
#define ERFC_HIGHEST 10.2F
/* Below this size, e^x - 1 rounds to x. */
#define EXPM1_LINEAR 0x1p-24F
/* For this one the power of two is itself 0. */
#define EXP_OF_ZERO (-176.0F)

#define EXP_CURVE 0.49999997F, 0.16666546F, 0.041667435F, 0.008366272F, 0.0013870696F
#define ERF_EXPONENT                                                                                 \
    1.627907F, 0.9184447F, 0.14832157F, -0.02785221F, 0.0002651112F, 0.0018281672F, -0.00055735384F, \
        5.9753846e-05F
#define ERF_DECAY 0.6931472F, -0.24022649F, 0.055503674F, -0.009618307F, 0.001338739F, -0.00015383655F
#define ERFC_FACTOR                                                                                 \
    -1.2567557F, 0.48637748F, 0.21317506F, -0.10904288F, -0.056218803F, -0.083597146F, 0.11197206F, \
        -0.011277426F, -0.012567541F
#define LOG_CURVE \
    -0.4999999F, 0.33333948F, -0.25001785F, 0.19962157F, -0.1657003F, 0.14916763F, -0.14309868F, 0.087405376F

#endif
