/* Encodes the x86-64 instructions that the vm's machine code is made of. */
#ifndef FUSEL_ENGINES_VM_X86_ASSEMBLER_H
#define FUSEL_ENGINES_VM_X86_ASSEMBLER_H

#include <stdint.h>

#include "base/context.h"

enum { AVX2_LANES = 8, AVX512_LANES = 16 };

/* Starts with no bytes. When memory runs out it stops growing, with the context's error set. */
typedef struct Assembler {
    Context *cx;
    int lanes; /* of a vector, which decides how its instructions are encoded */
    LIST(uint8_t) bytes;
} Assembler;

typedef enum Gpr { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 } Gpr;

typedef enum X86OperandKind { IN_REGISTER, IN_MEMORY, IN_CODE } X86OperandKind;

typedef struct X86Operand {
    X86OperandKind kind;
    int base;         /* the register itself, or that of the address */
    int index, scale; /* of the address; a scale of 0 for none */
    int32_t offset;   /* from the address, or from the start of the code */
} X86Operand;

static inline X86Operand x86_register(int number) {
    return (X86Operand){.kind = IN_REGISTER, .base = number};
}

static inline X86Operand x86_memory(Gpr base, int64_t offset) {
    return (X86Operand){.kind = IN_MEMORY, .base = (int)base, .offset = (int32_t)offset};
}

static inline X86Operand x86_moved(X86Operand address, int64_t bytes) {
    address.offset += (int32_t)bytes;
    return address;
}

static inline X86Operand x86_code(int offset) {
    return (X86Operand){.kind = IN_CODE, .offset = offset};
}

/* An opcode, with its prefix and map as the VEX prefix numbers them. */
#define VEX(prefix, map, opcode) ((prefix) << 12 | (map) << 8 | (opcode))
enum { VEX_HALF = 1 << 16, VEX_WIDE = 1 << 17, VEX_IMMEDIATE = 1 << 18 };
/* With AVX-512, the lanes outside a mask register are left as they are, or zeroed. */
#define MERGING(mask) ((unsigned)(mask) << 20)
#define ZEROING(mask) (MERGING(mask) | 1U << 27)
/* Also with AVX-512: the operand in memory is one element, for all lanes. */
enum { EVEX_BROADCAST = 1 << 24 };

typedef enum VectorOpcode {
    VMOVUPS = VEX(0, 1, 0x10),
    VMOVUPS_STORE = VEX(0, 1, 0x11),
    VMOVAPS = VEX(0, 1, 0x28),
    VMOVNTPS = VEX(0, 1, 0x2b),
    VMOVSS_STORE = VEX(2, 1, 0x11) | VEX_HALF,
    VMOVQ_STORE = VEX(1, 1, 0xd6) | VEX_HALF,
    VPEXTRB = VEX(1, 3, 0x14) | VEX_HALF | VEX_IMMEDIATE,
    VPEXTRW = VEX(1, 3, 0x15) | VEX_HALF | VEX_IMMEDIATE,
    VBROADCASTSS = VEX(1, 2, 0x18),
    VBROADCASTF128 = VEX(1, 2, 0x1a),
    VPBROADCASTB = VEX(1, 2, 0x78) | VEX_HALF,
    VPBROADCASTW = VEX(1, 2, 0x79) | VEX_HALF,
    VPMOVZXBD = VEX(1, 2, 0x31),
    VPSHUFB = VEX(1, 2, 0x00),
    VCVTPH2PS = VEX(1, 2, 0x13),
    VCVTPS2PH = VEX(1, 3, 0x1d) | VEX_IMMEDIATE,
    VCVTDQ2PS = VEX(0, 1, 0x5b),
    VCVTPS2DQ = VEX(1, 1, 0x5b),
    VCVTTPS2DQ = VEX(2, 1, 0x5b),
    VSQRTPS = VEX(0, 1, 0x51),
    VANDPS = VEX(0, 1, 0x54),
    VORPS = VEX(0, 1, 0x56),
    VXORPS = VEX(0, 1, 0x57),
    VADDPS = VEX(0, 1, 0x58),
    VMULPS = VEX(0, 1, 0x59),
    VSUBPS = VEX(0, 1, 0x5c),
    VMINPS = VEX(0, 1, 0x5d),
    VDIVPS = VEX(0, 1, 0x5e),
    VDIVSS = VEX(2, 1, 0x5e) | VEX_HALF,
    VMAXPS = VEX(0, 1, 0x5f),
    VCMPPS = VEX(0, 1, 0xc2) | VEX_IMMEDIATE,
    VSHUFPS = VEX(0, 1, 0xc6) | VEX_IMMEDIATE,
    VROUNDPS = VEX(1, 3, 0x08) | VEX_IMMEDIATE,
    VBLENDPS = VEX(1, 3, 0x0c) | VEX_IMMEDIATE,
    VBLENDVPS = VEX(1, 3, 0x4a) | VEX_IMMEDIATE, /* the mask's register is in the upper half of it */
    VINSERTF128 = VEX(1, 3, 0x18) | VEX_IMMEDIATE,
    VEXTRACTF128 = VEX(1, 3, 0x19) | VEX_IMMEDIATE,
    VPERMQ = VEX(1, 3, 0x00) | VEX_WIDE | VEX_IMMEDIATE,
    VFMADD213PS = VEX(1, 2, 0xa8),  /* result * first + second */
    VFMADD231PS = VEX(1, 2, 0xb8),  /* first * second + result */
    VFMSUB213PS = VEX(1, 2, 0xaa),  /* result * first - second */
    VFNMADD231PS = VEX(1, 2, 0xbc), /* result - first * second */
    VPADDD = VEX(1, 1, 0xfe),
    VPSUBD = VEX(1, 1, 0xfa),
    VPMULLD = VEX(1, 2, 0x40),
    VPMINSD = VEX(1, 2, 0x39),
    VPMAXSD = VEX(1, 2, 0x3d),
    VPCMPEQD = VEX(1, 1, 0x76),
    VPCMPGTD = VEX(1, 1, 0x66),
    VPACKUSDW = VEX(1, 2, 0x2b),
    VPACKUSWB = VEX(1, 1, 0x67),
    VPSHIFTD = VEX(1, 1, 0x72) | VEX_IMMEDIATE, /* see x86_shift_lanes */
    VPMOVZXWD = VEX(1, 2, 0x33),
    /* Only AVX-512 has these. There a comparison sets a mask register. */
    VPTESTMD = VEX(1, 2, 0x27),
    VPTESTNMD = VEX(2, 2, 0x27),
    VPMOVM2D = VEX(2, 2, 0x38),
    VBLENDMPS = VEX(1, 2, 0x65),
    VPERMT2PS = VEX(1, 2, 0x7f),
    VGATHERDPS = VEX(1, 2, 0x92), /* its index is one of the first 16 vector registers */
    VPMOVDB = VEX(2, 2, 0x31),
    VPERMW = VEX(1, 2, 0x8d) | VEX_WIDE,
    VMOVDQU16 = VEX(3, 1, 0x6f) | VEX_WIDE,
    VMOVDQU16_STORE = VEX(3, 1, 0x7f) | VEX_WIDE,
    VPTERNLOGD = VEX(1, 3, 0x25) | VEX_IMMEDIATE,
    VSCALEFPS = VEX(1, 2, 0x2c),
    VGETEXPPS = VEX(1, 2, 0x42),
    VGETMANTPS = VEX(1, 3, 0x26) | VEX_IMMEDIATE,
} VectorOpcode;

enum { COMPARE_EQUAL, COMPARE_LESS, COMPARE_LESS_EQUAL, COMPARE_UNORDERED, COMPARE_NOT_EQUAL };
enum { COMPARE_NOT_LESS = 5, COMPARE_ORDERED = 7 };
/* These raise no exception for an inexact result. */
enum { ROUND_TO_EVEN = 8, ROUND_DOWN, ROUND_UP, ROUND_TO_ZERO };

/* `opcode` is a VectorOpcode, with VEX_HALF for half the width. `reg` is the result, or what a store stores.
 * `first` is 0 for an instruction with one operand, and `immediate` is ignored by one that has none. */
void x86_vector(Assembler *as, unsigned opcode, int reg, int first, X86Operand second, int immediate);

typedef enum Shift { SHIFT_RIGHT = 2, SHIFT_RIGHT_SIGNED = 4, SHIFT_LEFT = 6 } Shift;
void x86_shift_lanes(Assembler *as, Shift how, int result, int source, int count);
/* From memory or another mask register. */
void x86_load_mask(Assembler *as, int mask, X86Operand from);
/* For JUMP_IF_EQUAL, where neither has a lane set. */
void x86_test_masks(Assembler *as, int first, int second);

/* On 64 bits. The register is the result, but for a store. */
typedef enum IntegerOpcode {
    X86_ADD = 0x03,
    X86_SUB = 0x2b,
    X86_CMP = 0x3b,
    X86_LOAD_INT32 = 0x63,
    X86_STORE = 0x89,
    X86_LOAD = 0x8b,
    X86_LEA = 0x8d,
    X86_LOAD_UINT16 = 0x0fb7,
} IntegerOpcode;

typedef enum ImmediateOpcode {
    X86_ADD_NUMBER = 0,
    X86_AND_NUMBER = 4,
    X86_SUB_NUMBER = 5,
    X86_CMP_NUMBER = 7
} ImmediateOpcode;

void x86_integer(Assembler *as, IntegerOpcode opcode, Gpr reg, X86Operand other);
/* Numbers fit 32 bits. */
void x86_immediate(Assembler *as, ImmediateOpcode opcode, X86Operand operand, int64_t number);
void x86_set(Assembler *as, Gpr result, int64_t number);
void x86_multiply(Assembler *as, Gpr result, X86Operand factor, int64_t number);
void x86_prefetch(Assembler *as, X86Operand address);
void x86_push(Assembler *as, Gpr reg);
void x86_pop(Assembler *as, Gpr reg);
void x86_return(Assembler *as);
/* What a function that is called through a pointer begins with, and what one that used vectors ends with. */
void x86_entry(Assembler *as);
void x86_leave_vectors(Assembler *as);

/* The opcodes of transfers with a 32-bit distance. Comparisons are signed. */
typedef enum Jump {
    CALL = 0xe8,
    JUMP = 0xe9,
    JUMP_IF_EQUAL = 0x0f84,
    JUMP_IF_LESS = 0x0f8c,
    JUMP_IF_AT_LEAST = 0x0f8d,
    JUMP_IF_AT_MOST = 0x0f8e,
    JUMP_IF_GREATER = 0x0f8f,
} Jump;

static inline int x86_here(const Assembler *as) {
    return as->bytes.count;
}

void x86_jump_back(Assembler *as, Jump jump, int target);
/* Returns what x86_land takes, where the jump is to arrive. */
int x86_jump_forward(Assembler *as, Jump jump);
void x86_land(Assembler *as, int jump);

/* Returns where it lies. */
int x86_word(Assembler *as, uint32_t word);
/* Pads with instructions that do nothing. */
void x86_align(Assembler *as, int boundary);

#endif
