/* The instructions that products of bytes are made of, for each machine. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_ARITHMETIC_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_ARITHMETIC_H

#include "kernels/vectors/vector.h"

typedef uint8_t SixteenBytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef int16_t EightShorts __attribute__((vector_size(16)));
typedef int16_t SixteenShorts __attribute__((vector_size(32), aligned(1), may_alias));

/* Whether add_quad_products is one instruction that this machine has. The library asks the machine. */
#if defined(PRODUCT_HAS_BYTE_DOTS)
#elif VECTOR_AVX == 512 && defined(__AVX512VNNI__) || VECTOR_AVX == 256 && defined(__AVXVNNI__) || \
    VECTOR_NEON && defined(__ARM_FEATURE_DOTPROD)
#define PRODUCT_HAS_BYTE_DOTS() true
#else
#define PRODUCT_HAS_BYTE_DOTS() false
#endif

/* What turns an unsigned code into the kind that add_quad_products takes in `a`. Those of `b` are signed. */
#ifndef DOT_ROW_FLIP
#if VECTOR_NEON
#define DOT_ROW_FLIP 0x80
#else
#define DOT_ROW_FLIP 0
#endif
#endif

/* Field number `index` of each lane, as a signed number. */
VECTOR_FUNCTION vbits signed_field(vbits x, int index, int bits) {
    return (vbits)((vint)(x << (32 - bits - index * bits)) >> (32 - bits));
}

/* Each lane of a and b is two int16, and their two products are added to the lane of `total`. */
VECTOR_FUNCTION vbits add_pair_products(vbits total, vbits a, vbits b) {
#if VECTOR_AVX
    vbits both;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(total), "=&v"(both) : "v"(a), "v"(b));
    return total;
#elif VECTOR_SSE
    return total + (vbits)__builtin_ia32_pmaddwd128((EightShorts)a, (EightShorts)b);
#else
    return total + signed_field(a, 0, 16) * signed_field(b, 0, 16) +
           signed_field(a, 1, 16) * signed_field(b, 1, 16);
#endif
}

/* The same for four bytes. */
VECTOR_FUNCTION vbits add_quad_products(vbits total, vbits a, vbits b) {
#if VECTOR_AVX == 512
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
#elif VECTOR_AVX
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
#elif VECTOR_NEON
    /* sdot, by its number: an assembler knows the name only if the whole build may use it. */
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
            ".set .Lnumber_v\\n, \\n\n.endr\n"
            ".inst 0x4e809400 + .Lnumber_%0 + 32 * .Lnumber_%1 + 65536 * .Lnumber_%2"
            : "+w"(total)
            : "w"(a), "w"(b));
#else
    UNROLLED for (int i = 0; i < 4; i++) total +=
        (DOT_ROW_FLIP ? signed_field(a, i, 8) : a >> 8 * i & 0xff) * signed_field(b, i, 8);
#endif
    return total;
}

VECTOR_FUNCTION void store_centred(void *to, SixteenBytes codes, const SixteenShorts *zeros) {
    SixteenShorts wide;
#if VECTOR_AVX
    __asm__("vpmovzxbw %1, %0" : "=v"(wide) : "v"(codes));
#else
    wide = __builtin_convertvector(codes, SixteenShorts);
#endif
    *(SixteenShorts *)to = wide - *zeros;
}

/* These take from a and b in turn, a byte or two at a time. */

#define ZIP_FOUR(first, count) (first), (first) + (count), (first) + 1, (first) + 1 + (count)
#define ZIP_EIGHT(first, count) ZIP_FOUR(first, count), ZIP_FOUR((first) + 2, count)

VECTOR_FUNCTION void zip_bytes(SixteenBytes a, SixteenBytes b, SixteenBytes both[2]) {
    both[0] = SHUFFLE(SixteenBytes, a, b, ZIP_EIGHT(0, 16), ZIP_EIGHT(4, 16));
    both[1] = SHUFFLE(SixteenBytes, a, b, ZIP_EIGHT(8, 16), ZIP_EIGHT(12, 16));
}

VECTOR_FUNCTION void zip_pairs(SixteenBytes a, SixteenBytes b, SixteenBytes both[2]) {
    both[0] = (SixteenBytes)SHUFFLE(EightShorts, (EightShorts)a, (EightShorts)b, ZIP_EIGHT(0, 8));
    both[1] = (SixteenBytes)SHUFFLE(EightShorts, (EightShorts)a, (EightShorts)b, ZIP_EIGHT(4, 8));
}

#endif
