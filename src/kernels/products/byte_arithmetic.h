/* The instructions that products of bytes are made of, for each machine. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_ARITHMETIC_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_ARITHMETIC_H

#include "kernels/vectors/vector.h"

typedef uint8_t vcodes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef int16_t vshorts __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint16_t vushorts __attribute__((vector_size(VECTOR_BYTES)));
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

/* Whether add_clipped_products is faster than add_pair_products. */
#if defined(PRODUCT_CLIPS_BYTES)
#elif VECTOR_AVX
#define PRODUCT_CLIPS_BYTES true
#else
#define PRODUCT_CLIPS_BYTES false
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

/* The even or the odd bytes, each as an int16. */

VECTOR_FUNCTION vshorts signed_bytes(vbits x, bool odd) {
    return (odd ? (vshorts)x : (vshorts)((vushorts)x << 8)) >> 8;
}

VECTOR_FUNCTION vshorts unsigned_bytes(vbits x, bool odd) {
    return (vshorts)(odd ? (vushorts)x >> 8 : (vushorts)x & 0xff);
}

/* Each lane of a and b is two int16, and their two products are added to the lane of `total`. */
VECTOR_FUNCTION vbits add_pair_products(vbits total, vbits a, vbits b) {
#if VECTOR_AVX
    vbits both;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(total), "=&v"(both) : "v"(a), "v"(b));
    return total;
#elif VECTOR_SSE
    return total + (vbits)__builtin_ia32_pmaddwd128((EightShorts)a, (EightShorts)b);
#elif VECTOR_NEON
    vbits low, high;
    __asm__("smull %0.4s, %2.4h, %3.4h\n\tsmull2 %1.4s, %2.8h, %3.8h\n\taddp %0.4s, %0.4s, %1.4s"
            : "=&w"(low), "=w"(high)
            : "w"(a), "w"(b));
    return total + low;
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

VECTOR_FUNCTION vbits sum_pairs(vbits x) {
#if VECTOR_AVX
    __asm__("vpmaddwd %2, %1, %0" : "=v"(x) : "v"(x), "v"((vbits){0} + 0x10001));
    return x;
#else
    return signed_field(x, 0, 16) + signed_field(x, 1, 16);
#endif
}

/* Each two products of unsigned and signed bytes, which must fit an int16, are added to an int16 that wraps.
 */
VECTOR_FUNCTION vbits add_small_products(vbits total, vbits a, vbits b) {
#if VECTOR_AVX
    vbits pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(total), "=&v"(pairs) : "v"(a), "v"(b));
    return total;
#else
    return (vbits)((vushorts)total + (vushorts)unsigned_bytes(a, false) * (vushorts)signed_bytes(b, false) +
                   (vushorts)unsigned_bytes(a, true) * (vushorts)signed_bytes(b, true));
#endif
}

/* No two products of a code up to this and a signed byte overflow an int16. */
enum { LARGEST_CLIPPED = 128 };

/* The same for such codes in `a`. Each two products are multiplied by an int16 of `factors`. */
VECTOR_FUNCTION vbits add_clipped_products(vbits total, vbits a, vbits b, const vbits *factors) {
#if VECTOR_AVX
    vbits pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(total), "=&v"(pairs)
            : "v"(a), "v"(b), "m"(*factors));
    return total;
#else
    return add_pair_products(total, add_small_products((vbits){0}, a, b), *factors);
#endif
}

/* Each code less `base`, but within 0 and LARGEST_CLIPPED. `*moved` has a bit for each that was not. */
VECTOR_FUNCTION vcodes clip_codes(vcodes codes, vcodes base, uint64_t *moved) {
    vcodes clipped = {0}, largest = (vcodes){0} + LARGEST_CLIPPED;
#if VECTOR_AVX
    __asm__("vpsubusb %2, %1, %0\n\tvpminub %3, %0, %0"
            : "=&v"(clipped)
            : "v"(codes), "v"(base), "v"(largest));
#endif
#if VECTOR_AVX == 512
    __asm__("vpcmpneqb %2, %1, %0" : "=k"(*moved) : "v"(clipped + base), "v"(codes));
#elif VECTOR_AVX
    uint32_t same;
    __asm__("vpmovmskb %1, %0" : "=r"(same) : "x"(clipped + base == codes));
    *moved = ~same;
#else
    *moved = 0;
    for (int i = 0; i < VECTOR_BYTES; i++) {
        int code = codes[i] - base[i];
        clipped[i] = code < 0 ? 0 : code > largest[i] ? largest[i] : (uint8_t)code;
        *moved |= (uint64_t)(clipped[i] != code) << i;
    }
#endif
    return clipped;
}

/* The even codes, and then the odd ones. */
VECTOR_FUNCTION void deal_codes(SixteenBytes codes, SixteenShorts *dealt) {
#if VECTOR_AVX
    const SixteenShorts picks =
        (SixteenShorts){0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15} | INT16_MIN;
    __asm__("vinserti128 $1, %1, %t1, %0\n\tvpshufb %2, %0, %0" : "=&x"(*dealt) : "x"(codes), "x"(picks));
#else
    EightShorts halves[] = {(EightShorts)codes & 0xff, (EightShorts)codes >> 8 & 0xff};
    __builtin_memcpy(dealt, halves, sizeof halves);
#endif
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
