#include "engines/vm/x86/assembler.h"

#include <string.h>

#include "base/numbers.h"

static void put(Assembler *as, unsigned byte) {
    (void)LIST_PUSH(as->cx, as->bytes, (uint8_t)byte);
}

int x86_word(Assembler *as, uint32_t word) {
    int start = x86_here(as);
    for (int shift = 0; shift < 32; shift += 8) put(as, word >> shift);
    return start;
}

/* `trailing` bytes of the instruction follow. An offset of one byte counts in `unit`s; with 0, none is used.
 */
static void put_operands(Assembler *as, int reg, X86Operand other, int trailing, int unit) {
    unsigned fields = (unsigned)(reg & 7) << 3, base = other.base & 7;
    if (other.kind == IN_REGISTER) {
        put(as, 0xc0 | fields | base);
    } else if (other.kind == IN_CODE) {
        put(as, fields | 5);
        x86_word(as, (uint32_t)(other.offset - (x86_here(as) + 4 + trailing)));
    } else {
        int units = unit ? (int8_t)(other.offset / unit) : 0;
        unsigned mode = other.offset == 0 && base != RBP ? 0 : other.offset == units * unit ? 1 : 2;
        put(as, mode << 6 | fields | (other.scale ? RSP : base));
        if (other.scale)
            put(as, (unsigned)(__builtin_ctz((unsigned)other.scale) << 6 | (other.index & 7) << 3) | base);
        else if (base == RSP)
            put(as, RSP << 3 | base);
        if (mode == 1) put(as, (unsigned)units);
        if (mode == 2) x86_word(as, (uint32_t)other.offset);
    }
}

/* The fourth bits of the three registers, as the REX prefix has them. */
static unsigned extensions(int reg, X86Operand other) {
    return (unsigned)(reg >> 3 << 2 | other.index >> 3 << 1 | other.base >> 3);
}

static void put_vex(Assembler *as, unsigned opcode, int reg, int first, X86Operand second) {
    unsigned map = opcode >> 8 & 3, inverted = ~extensions(reg, second) & 7;
    unsigned last = (~(unsigned)first & 15) << 3 | (opcode & VEX_HALF ? 0 : 4) | (opcode >> 12 & 3);
    if (map == 1 && (inverted & 3) == 3 && !(opcode & VEX_WIDE)) {
        put(as, 0xc5);
        put(as, inverted >> 2 << 7 | last);
    } else {
        put(as, 0xc4);
        put(as, inverted << 5 | map);
        put(as, (opcode & VEX_WIDE ? 0x80 : 0) | last);
    }
}

/* The fifth bit of a second register takes the place of the fourth of an index. */
static void put_evex(Assembler *as, unsigned opcode, int reg, int first, X86Operand second) {
    unsigned high = extensions(reg & 15, second) << 1 | (unsigned)reg >> 4;
    put(as, 0x62);
    put(as, (~high & 15) << 4 | (opcode >> 8 & 3));
    put(as, (opcode & VEX_WIDE ? 0x80 : 0) | (~(unsigned)first & 15) << 3 | 4 | (opcode >> 12 & 3));
    put(as, opcode >> 20 | (opcode & VEX_HALF ? 0x20 : 0x40) | (first & 16 ? 0 : 8));
}

static bool moves_whole_vector(unsigned opcode) {
    opcode &= MERGING(1) - 1;
    return opcode == VMOVUPS || opcode == VMOVUPS_STORE || opcode == VMOVNTPS || opcode == VPERMT2PS;
}

void x86_vector(Assembler *as, unsigned opcode, int reg, int first, X86Operand second, int immediate) {
    bool evex = as->lanes == AVX512_LANES;
    (evex ? put_evex : put_vex)(as, opcode, reg, first, second);
    put(as, opcode);
    put_operands(as, reg, second, opcode & VEX_IMMEDIATE ? 1 : 0,
                 !evex                        ? 1
                 : moves_whole_vector(opcode) ? 4 * AVX512_LANES
                                              : 0);
    if (opcode & VEX_IMMEDIATE) put(as, (unsigned)immediate);
}

void x86_shift_lanes(Assembler *as, Shift how, int result, int source, int count) {
    x86_vector(as, VPSHIFTD, (int)how, result, x86_register(source), count);
}

static void put_on_masks(Assembler *as, unsigned opcode, int mask, X86Operand other) {
    put_vex(as, VEX(0, 1, opcode) | VEX_HALF, mask, 0, other);
    put(as, opcode);
    put_operands(as, mask, other, 0, 1);
}

void x86_load_mask(Assembler *as, int mask, X86Operand from) {
    put_on_masks(as, 0x90, mask, from); /* kmovw */
}

void x86_test_masks(Assembler *as, int first, int second) {
    put_on_masks(as, 0x98, first, x86_register(second)); /* kortestw */
}

static void put_opcode(Assembler *as, unsigned opcode) {
    if (opcode > 0xff) put(as, opcode >> 8);
    put(as, opcode);
}

static void put_wide(Assembler *as, unsigned opcode, int reg, X86Operand other, int trailing) {
    put(as, 0x48 | extensions(reg, other));
    put_opcode(as, opcode);
    put_operands(as, reg, other, trailing, 1);
}

void x86_integer(Assembler *as, IntegerOpcode opcode, Gpr reg, X86Operand other) {
    put_wide(as, opcode, (int)reg, other, 0);
}

void x86_immediate(Assembler *as, ImmediateOpcode opcode, X86Operand operand, int64_t number) {
    bool small = number == (int8_t)number;
    put_wide(as, small ? 0x83 : 0x81, (int)opcode, operand, small ? 1 : 4);
    if (small)
        put(as, (unsigned)number);
    else
        x86_word(as, (uint32_t)number);
}

void x86_set(Assembler *as, Gpr result, int64_t number) {
    put_wide(as, 0xc7, 0, x86_register((int)result), 4);
    x86_word(as, (uint32_t)number);
}

void x86_multiply(Assembler *as, Gpr result, X86Operand factor, int64_t number) {
    put_wide(as, 0x69, (int)result, factor, 4);
    x86_word(as, (uint32_t)number);
}

void x86_prefetch(Assembler *as, X86Operand address) {
    put_wide(as, 0x0f18, 2, address, 0);
}

static void put_with_register(Assembler *as, unsigned opcode, Gpr reg) {
    if (reg >= R8) put(as, 0x41);
    put(as, opcode | (reg & 7));
}

void x86_push(Assembler *as, Gpr reg) {
    put_with_register(as, 0x50, reg);
}

void x86_pop(Assembler *as, Gpr reg) {
    put_with_register(as, 0x58, reg);
}

void x86_return(Assembler *as) {
    put(as, 0xc3);
}

void x86_entry(Assembler *as) {
    x86_word(as, 0xfa1e0ff3); /* endbr64 */
}

void x86_leave_vectors(Assembler *as) {
    put(as, 0xc5); /* vzeroupper */
    put_opcode(as, 0xf877);
}

void x86_jump_back(Assembler *as, Jump jump, int target) {
    put_opcode(as, jump);
    x86_word(as, (uint32_t)(target - (x86_here(as) + 4)));
}

int x86_jump_forward(Assembler *as, Jump jump) {
    put_opcode(as, jump);
    return x86_word(as, 0);
}

void x86_land(Assembler *as, int jump) {
    int32_t distance = x86_here(as) - (jump + 4);
    if (distance >= 0) memcpy(as->bytes.items + jump, &distance, sizeof distance);
}

void x86_align(Assembler *as, int boundary) {
    for (int left = -x86_here(as) & (boundary - 1), length; left > 0; left -= length) {
        length = MIN(left, 3);
        for (int i = 1; i < length; i++) put(as, 0x66);
        put(as, 0x90);
    }
}
