/* The functions of kernels/vectors/vector_math.h as operations, step for step and with the same bits. That
 * file has the reasons for each step. */
#include "kernels/vectors/polynomials.h"

#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "engines/vm/x86/builder.h"

#define SIGN 0x80000000U
#define HORNER(body, x, ...) \
    horner(body, x, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

static int horner(X86Body *body, int x, const float *coefficients, int terms) {
    int sum = number(body, coefficients[terms - 1]);
    for (int term = terms - 2; term >= 0; term--)
        sum = multiply_add(body, sum, x, number(body, coefficients[term]));
    return sum;
}

static int with_number(X86Body *body, VectorOpcode opcode, int x, float y) {
    return binary(body, opcode, x, number(body, y));
}

static int of_number(X86Body *body, VectorOpcode opcode, float x, int y) {
    return binary(body, opcode, number(body, x), y);
}

static int add_sign(X86Body *body, int size, int x) {
    return binary(body, VORPS, size, with_constant(body, VANDPS, x, SIGN));
}

static int power_of_two(X86Body *body, int biased) {
    return shift(body, SHIFT_LEFT, biased, 23);
}

/* It `pauses` half way, where the function would otherwise be too long a chain for one section. */
static int split_exp(X86Body *body, int x, float bias, bool pauses, int *biased) {
    int factor = number(body, LOG2_E);
    *biased = multiply_add(body, x, factor, number(body, ROUNDING_SHIFT + bias));
    int n = with_number(body, VSUBPS, *biased, ROUNDING_SHIFT + bias);
    x = multiply_add(body, n, number(body, -LN2_HEAD), x);
    x = multiply_add(body, n, number(body, -LN2_REST), x);
    body->section += pauses;
    int curve = HORNER(body, x, EXP_CURVE);
    return add(body, (Operation){OPERATION_CURVE, .operand_count = 2, .operands = {x, curve}});
}

/* AVX-512 scales by any power of two at once. The lanes that vanish are left out, since underflow is slow. */
static int add_scaled_exp(X86Body *body, int x) {
    int biased, limited = of_number(body, VMINPS, EXP_HIGHEST, x);
    int rest = split_exp(body, limited, 2 * 127, false, &biased);
    int factor = with_number(body, VADDPS, rest, 1),
        n = with_number(body, VSUBPS, biased, ROUNDING_SHIFT + 2 * 127);
    int result = guarded(body, compare(body, COMPARE_NOT_LESS, limited, number(body, EXP_LOWEST)), VSCALEFPS,
                         factor, n);
    body->section++;
    return result;
}

static int add_exp(X86Body *body, int x) {
    if (has_masks(body)) return add_scaled_exp(body, x);
    int biased, vanishes = compare(body, COMPARE_LESS, x, number(body, EXP_LOWEST));
    x = of_number(body, VMINPS, EXP_HIGHEST, blend(body, vanishes, number(body, EXP_OF_ZERO), x));
    int rest = split_exp(body, x, 2 * 127, true, &biased), half = shift(body, SHIFT_RIGHT, biased, 1);
    int other_half = binary(body, VPSUBD, biased, half), first = power_of_two(body, half);
    int scaled = multiply_add(body, rest, first, first);
    int result = binary(body, VMULPS, scaled, power_of_two(body, other_half));
    body->section++;
    return result;
}

static int add_expm1(X86Body *body, int x) {
    int biased, limited = of_number(body, VMINPS, EXP_HIGHEST, of_number(body, VMAXPS, EXPM1_LOWEST, x));
    int rest = split_exp(body, limited, 127 - 1, false, &biased), power = power_of_two(body, biased);
    int half = multiply_add(body, rest, power, with_number(body, VSUBPS, power, 0.5F));
    body->section++;
    int whole = binary(body, VADDPS, half, half), size = with_constant(body, VANDPS, x, ~SIGN);
    return blend(body, compare(body, COMPARE_LESS, size, number(body, EXPM1_LINEAR)), x, whole);
}

static int add_sigmoid(X86Body *body, int x) {
    int biased, below = of_number(body, VMAXPS, SIGMOID_LOWEST, with_constant(body, VORPS, x, SIGN));
    int rest = split_exp(body, below, 127 + 64, false, &biased), power = power_of_two(body, biased);
    int decay = multiply_add(body, rest, power, power);
    body->section++;
    int negative = compare(body, COMPARE_LESS, x, number(body, 0));
    int numerator = blend(body, negative, decay, number(body, 0x1p64F));
    return binary(body, VDIVPS, numerator, with_number(body, VADDPS, decay, 0x1p64F));
}

static int add_tanh(X86Body *body, int x) {
    int biased, twice = with_constant(body, VANDPS, binary(body, VADDPS, x, x), ~SIGN);
    int rest = split_exp(body, of_number(body, VMINPS, 2 * TANH_HIGHEST, twice), 127, false, &biased);
    int power = power_of_two(body, biased);
    int growth = multiply_add(body, rest, power, with_number(body, VSUBPS, power, 1));
    body->section++;
    return add_sign(body, binary(body, VDIVPS, growth, with_number(body, VADDPS, growth, 2)), x);
}

static int add_erf(X86Body *body, int x) {
    int t = of_number(body, VMINPS, ERF_HIGHEST, with_constant(body, VANDPS, x, ~SIGN));
    t = binary(body, VMULPS, t, HORNER(body, t, ERF_EXPONENT));
    body->section++;
    int biased = of_number(body, VSUBPS, ROUNDING_SHIFT + 127, t);
    t = binary(body, VADDPS, t, with_number(body, VSUBPS, biased, ROUNDING_SHIFT + 127));
    t = binary(body, VMULPS, t, HORNER(body, t, ERF_DECAY));
    int power = power_of_two(body, biased);
    int size = multiply_add(body, t, power, of_number(body, VSUBPS, 1, power));
    body->section++;
    return add_sign(body, size, x);
}

static int add_erfc(X86Body *body, int x) {
    int a = of_number(body, VMINPS, ERFC_HIGHEST, with_constant(body, VANDPS, x, ~SIGN));
    int scale = of_number(body, VDIVPS, 2, with_number(body, VADDPS, a, 2));
    int w = with_number(body, VMULPS, binary(body, VMULPS, a, scale), 0.5F),
        factor = HORNER(body, w, ERFC_FACTOR);
    factor = binary(body, VMULPS, multiply_add(body, w, factor, number(body, 1)), scale);
    body->section++;
    int upper = with_constant(body, VANDPS, a, 0xfffff000), square = binary(body, VMULPS, a, a);
    int lost = binary(body, VSUBPS, binary(body, VMULPS, upper, upper), square);
    int lower = binary(body, VSUBPS, a, upper);
    lost = multiply_add(body, lower, binary(body, VADDPS, a, upper), lost);
    factor = multiply_add(body, with_constant(body, VXORPS, lost, SIGN), factor, factor);
    body->section++;
    int size = binary(body, VMULPS, add_exp(body, with_constant(body, VXORPS, square, SIGN)), factor);
    int reflected = of_number(body, VSUBPS, 2, size);
    return blend(body, compare(body, COMPARE_LESS, x, number(body, 0)), reflected, size);
}

/* Of 2^n * (1 + f). */
static int add_split_log(X86Body *body, int n, int f) {
    body->section++;
    int curve = HORNER(body, f, LOG_CURVE), square = binary(body, VMULPS, f, f);
    int rest =
        binary(body, VADDPS, multiply_add(body, square, curve, with_number(body, VMULPS, n, LN2_REST)), f);
    int result = multiply_add(body, n, number(body, LN2_HEAD), rest);
    body->section++;
    return result;
}

/* AVX-512 takes any float apart. For those that are special, the exponent or the fraction is the result. */
static int add_log_by_parts(X86Body *body, int x) {
    enum { NAN_IF_NEGATIVE = 8 };
    int fraction = unary(body, VGETMANTPS, x, NAN_IF_NEGATIVE), n = unary(body, VGETEXPPS, x, 0);
    int small = compare(body, COMPARE_LESS, fraction, constant(body, ROOT_OF_HALF + (1 << 23)));
    int one = number(body, 1), scale = blend(body, small, one, number(body, 0.5F));
    n = binary(body, VSUBPS, n, unary(body, VGETEXPPS, scale, 0));
    return add_split_log(body, n, multiply_add(body, fraction, scale, number(body, -1)));
}

/* The special cases of log x go into its exponent, which then decides the result. */
static int with_special_logs(X86Body *body, int n, int x) {
    n = binary(body, VMAXPS, n, with_number(body, VSUBPS, x, FLT_MAX));
    n = blend(body, compare(body, COMPARE_EQUAL, x, number(body, 0)), number(body, -INFINITY), n);
    return binary(body, VORPS, n, compare(body, COMPARE_LESS, x, number(body, 0)));
}

/* The bits of a subnormal count its multiples of 2^-149. */
static int add_log(X86Body *body, int x) {
    if (has_masks(body)) return add_log_by_parts(body, x);
    int scaled = with_constant(body, VPSUBD, unary(body, VCVTDQ2PS, x, 0), 149 << 23);
    int bits = blend(body, compare(body, COMPARE_LESS, x, number(body, 0x1p-126F)), scaled, x);
    bits = with_constant(body, VPSUBD, bits, ROOT_OF_HALF);
    int n = unary(body, VCVTDQ2PS, shift(body, SHIFT_RIGHT_SIGNED, bits, 23), 0);
    int f = with_constant(body, VPADDD, with_constant(body, VANDPS, bits, 0x7fffff), ROOT_OF_HALF);
    f = with_number(body, VSUBPS, f, 1);
    return add_split_log(body, with_special_logs(body, n, x), f);
}

static int add_log1p(X86Body *body, int x) {
    int sum = with_number(body, VADDPS, x, 1);
    int exponent =
        with_constant(body, VANDPS, with_constant(body, VPSUBD, sum, ROOT_OF_HALF), EXPONENT_AND_SIGN);
    int scale = with_constant(body, VPMAXSD, of_number(body, VPSUBD, 1, exponent), 0);
    int f = with_number(body, VSUBPS, scale, 1);
    f = binary(body, VADDPS, binary(body, VPSUBD, x, exponent), f);
    int n = unary(body, VCVTDQ2PS, shift(body, SHIFT_RIGHT_SIGNED, exponent, 23), 0);
    int result = add_split_log(body, with_special_logs(body, n, sum), f);
    return blend(body, compare(body, COMPARE_EQUAL, x, number(body, 0)), x, result);
}

int add_polynomial(X86Body *body, Prim prim, int x) {
    static int (*const polynomials[PRIM_COUNT])(X86Body *, int) = {
        [PRIM_EXP] = add_exp, [PRIM_EXPM1] = add_expm1,     [PRIM_LOG1P] = add_log1p,
        [PRIM_LOG] = add_log, [PRIM_SIGMOID] = add_sigmoid, [PRIM_TANH] = add_tanh,
        [PRIM_ERF] = add_erf, [PRIM_ERFC] = add_erfc};
    return polynomials[prim](body, x);
}
