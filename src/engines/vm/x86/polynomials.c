/* The functions of kernels/vectors/vector_math.h as operations, step for step and with the same bits. That
 * file has the reasons for each step. */
#include "kernels/vectors/polynomials.h"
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

static int add_exp(X86Body *body, int x) {
    int biased, vanishes = compare(body, COMPARE_LESS, x, number(body, EXP_LOWEST));
    x = of_number(body, VMINPS, EXP_HIGHEST, blend(body, vanishes, number(body, EXP_OF_ZERO), x));
    int rest = split_exp(body, x, 2 * 127, true, &biased), half = shift(body, biased, -1);
    int other_half = binary(body, VPSUBD, biased, half), first = shift(body, half, 23);
    int scaled = multiply_add(body, rest, first, first);
    int result = binary(body, VMULPS, scaled, shift(body, other_half, 23));
    body->section++;
    return result;
}

static int add_sigmoid(X86Body *body, int x) {
    int biased, below = of_number(body, VMAXPS, SIGMOID_LOWEST, with_constant(body, VORPS, x, SIGN));
    int rest = split_exp(body, below, 127 + 64, false, &biased), power = shift(body, biased, 23);
    int decay = multiply_add(body, rest, power, power);
    body->section++;
    int negative = compare(body, COMPARE_LESS, x, number(body, 0));
    int numerator = blend(body, negative, decay, number(body, 0x1p64F));
    return binary(body, VDIVPS, numerator, with_number(body, VADDPS, decay, 0x1p64F));
}

static int add_tanh(X86Body *body, int x) {
    int biased, twice = with_constant(body, VANDPS, binary(body, VADDPS, x, x), ~SIGN);
    int rest = split_exp(body, of_number(body, VMINPS, 2 * TANH_HIGHEST, twice), 127, false, &biased);
    int power = shift(body, biased, 23);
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
    int power = shift(body, biased, 23);
    int size = multiply_add(body, t, power, of_number(body, VSUBPS, 1, power));
    body->section++;
    return add_sign(body, size, x);
}

/* log and erfc are left to the micro-ops, which go round their special cases by a branch. */
static int (*const polynomials[PRIM_COUNT])(X86Body *, int) = {
    [PRIM_EXP] = add_exp, [PRIM_SIGMOID] = add_sigmoid, [PRIM_TANH] = add_tanh, [PRIM_ERF] = add_erf};

bool polynomial_has_machine_code(Prim prim) {
    return polynomials[prim];
}

int add_polynomial(X86Body *body, Prim prim, int x) {
    return polynomials[prim](body, x);
}
