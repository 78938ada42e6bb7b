/* Division by a value that stays the same along a row, for AVX-512, whose divider is no faster than AVX2's.
 *
 * With r = 1 / d and q = x r, each rounded, q - (q d - x) r in two fused multiply-adds is x / d correctly
 * rounded (Brisebarre, Muller and Raina, 2004), unless something overflows or underflows. Nothing does where
 * d is in [2^-32, 2^32), and x is zero or has a size in [2^-63, 2^65). Any other vector goes to the divider.
 */
#include "base/numbers.h"
#include "engines/vm/x86/body.h"

/* A constant dividend is in the first temporary. */
enum { ESTIMATE = SECOND_TEMPORARY, REMAINDER };

typedef enum QuotientConstant {
    FLOAT_ONE,
    LEAST_DIVISOR,
    BEYOND_DIVISORS, /* one of these is set in a divisor less the least, unless it is in range */
    ALL_BUT_SIGN,
    DIVIDEND_BIAS,
    DIVIDEND_IN_RANGE, /* this is set in a dividend plus the bias */
} QuotientConstant;

void write_quotient_constants(FunctionWriter *w) {
    static const uint32_t constants[] = {
        [FLOAT_ONE] = 127 << 23,     [LEAST_DIVISOR] = (127 - 32) << 23, [BEYOND_DIVISORS] = 0xe0000000,
        [ALL_BUT_SIGN] = 0x7fffffff, [DIVIDEND_BIAS] = 64 << 23,         [DIVIDEND_IN_RANGE] = 128 << 23};
    w->quotients_at = x86_here(w->as);
    for (int i = 0; i < COUNT_OF(constants); i++) x86_word(w->as, constants[i]);
}

static X86Operand constant_in_code(const FunctionWriter *w, QuotientConstant constant) {
    return x86_code(w->quotients_at + 4 * (int)constant);
}

static void write_with_constant(FunctionWriter *w, unsigned opcode, int reg, int first,
                                QuotientConstant second) {
    x86_vector(w->as, opcode | EVEX_BROADCAST, reg, first, constant_in_code(w, second), 0);
}

/* The divisor's mask is set if it is out of range. */
void write_reciprocal(FunctionWriter *w, const Operation *divisor) {
    x86_vector(w->as, VBROADCASTSS, ESTIMATE, 0, constant_in_code(w, FLOAT_ONE), 0);
    x86_vector(w->as, VDIVSS, ESTIMATE, ESTIMATE, x86_register(divisor->reg), 0);
    x86_vector(w->as, VBROADCASTSS, divisor->reg + 1, 0, x86_register(ESTIMATE), 0);
    write_with_constant(w, VPSUBD, ESTIMATE, divisor->reg, LEAST_DIVISOR);
    write_with_constant(w, VPTESTMD, divisor->divisor_mask, ESTIMATE, BEYOND_DIVISORS);
}

void write_quotient(FunctionWriter *w, int reg, int dividend, const Operation *divisor) {
    Assembler *as = w->as;
    X86Operand reciprocal = x86_register(divisor->reg + 1);
    write_with_constant(w, VPTESTMD, TEMPORARY_MASK, dividend, ALL_BUT_SIGN);
    write_with_constant(w, VPADDD, ESTIMATE, dividend, DIVIDEND_BIAS);
    write_with_constant(w, VPTESTNMD | MERGING(TEMPORARY_MASK), TEMPORARY_MASK, ESTIMATE, DIVIDEND_IN_RANGE);
    x86_test_masks(as, TEMPORARY_MASK, divisor->divisor_mask);
    int in_range = x86_jump_forward(as, JUMP_IF_EQUAL);
    x86_vector(as, VDIVPS, ESTIMATE, dividend, x86_register(divisor->reg), 0);
    int divided = x86_jump_forward(as, JUMP);
    x86_land(as, in_range);
    x86_vector(as, VMULPS, ESTIMATE, dividend, reciprocal, 0);
    x86_vector(as, VMOVAPS, REMAINDER, 0, x86_register(ESTIMATE), 0);
    x86_vector(as, VFMSUB213PS, REMAINDER, divisor->reg, x86_register(dividend), 0);
    x86_vector(as, VFNMADD231PS, ESTIMATE, REMAINDER, reciprocal, 0);
    x86_land(as, divided);
    x86_vector(as, VMOVAPS, reg, 0, x86_register(ESTIMATE), 0);
}
