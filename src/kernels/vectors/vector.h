/* Vectors of 32-bit lanes, as wide as the compiler's flags allow, and IEEE arithmetic on them.
 *
 * The vector*.h files are also pasted into generated C, so they need only stdint.h and stdbool.h. Where GNU
 * vector types cannot name an instruction they use one line of assembly, since immintrin.h takes longer to
 * compile than a kernel does. Defining LANES beforehand gives plain C of that width. */
#ifndef FUSEL_KERNELS_VECTORS_VECTOR_H
#define FUSEL_KERNELS_VECTORS_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#if defined(LANES)
#elif defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define LANES 16
#define VECTOR_AVX 512
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define LANES 8
#define VECTOR_AVX 256
#elif defined(__x86_64__)
#define LANES 4
#define VECTOR_SSE 1
#elif defined(__aarch64__)
#define LANES 4
#define VECTOR_NEON 1
#else
#define LANES 4
#endif

#if VECTOR_AVX == 512 || VECTOR_NEON
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define VECTOR_BYTES (4 * LANES)
#define VECTOR_FUNCTION static inline __attribute__((always_inline, unused))
#define UNROLLED _Pragma("GCC unroll 16")

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES))); /* as a mask, each lane is 0 or -1 */
typedef uint32_t vbits __attribute__((vector_size(VECTOR_BYTES)));

/* F(0), F(1), ... for each lane. */
#define EACH_OF_FOUR(F, first) F(first), F(first + 1), F(first + 2), F(first + 3)
#if LANES == 4
#define EACH_LANE(F) EACH_OF_FOUR(F, 0)
#elif LANES == 8
#define EACH_LANE(F) EACH_OF_FOUR(F, 0), EACH_OF_FOUR(F, 4)
#else
#define EACH_LANE(F) EACH_OF_FOUR(F, 0), EACH_OF_FOUR(F, 4), EACH_OF_FOUR(F, 8), EACH_OF_FOUR(F, 12)
#endif

/* Picks lanes of a and b laid end to end. `Picks` is a vector of integers as wide as those lanes. */
#if defined(__clang__)
#define SHUFFLE(Picks, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Picks, a, b, ...) __builtin_shuffle(a, b, (Picks){__VA_ARGS__})
#endif
/* Lane i is lane F(i). */
#define VECTOR_SHUFFLE(a, b, F) SHUFFLE(vint, a, b, EACH_LANE(F))

VECTOR_FUNCTION vint vector_lane_numbers(void) {
    return (vint){EACH_LANE()};
}

/* For a value that will not be used: it takes no instruction. */
VECTOR_FUNCTION vfloat vector_anything(void) {
    vfloat x = {0};
#if VECTOR_AVX || VECTOR_SSE
    __asm__ volatile("" : "=v"(x));
#endif
    return x;
}

VECTOR_FUNCTION vfloat vector_splat_bits(uint32_t bits) {
    return (vfloat)((vbits){0} + bits);
}

VECTOR_FUNCTION vfloat vector_splat(float x) {
#define LANE_OF_SPLAT(lane) x
    return (vfloat){EACH_LANE(LANE_OF_SPLAT)};
}

VECTOR_FUNCTION vfloat vector_select(vint mask, vfloat if_true, vfloat if_false) {
#if VECTOR_AVX == 256
    __asm__("vblendvps %3, %2, %1, %0" : "=x"(if_false) : "x"(if_false), "x"(if_true), "x"(mask));
    return if_false;
#else
    return (vfloat)((mask & (vint)if_true) | (~mask & (vint)if_false));
#endif
}

/* a * b + c, rounded once where the machine can. Only for use inside one operator. */
VECTOR_FUNCTION vfloat vector_multiply_add(vfloat a, vfloat b, vfloat c) {
#if VECTOR_AVX == 512
    return __builtin_ia32_vfmaddps512_mask(a, b, c, 0xffff, 4);
#elif VECTOR_AVX
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif VECTOR_NEON
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    return a * b + c;
#endif
}

/* `b` where either is NaN. */
VECTOR_FUNCTION vfloat vector_lesser(vfloat a, vfloat b) {
#if VECTOR_AVX
    __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#elif VECTOR_SSE
    return __builtin_ia32_minps(a, b);
#else
    return vector_select(a < b, a, b);
#endif
}

VECTOR_FUNCTION vfloat vector_greater(vfloat a, vfloat b) {
#if VECTOR_AVX
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#elif VECTOR_SSE
    return __builtin_ia32_maxps(a, b);
#else
    return vector_select(a > b, a, b);
#endif
}

/* The primitives on float32, each named after its row of the table. Comparisons give masks. */

#define VECTOR_OPERATOR(Result, id, symbol)                  \
    VECTOR_FUNCTION Result vector_##id(vfloat a, vfloat b) { \
        return a symbol b;                                   \
    }
VECTOR_OPERATOR(vfloat, ADD, +)
VECTOR_OPERATOR(vfloat, SUB, -)
VECTOR_OPERATOR(vfloat, MUL, *)
VECTOR_OPERATOR(vfloat, DIV, /)
VECTOR_OPERATOR(vint, EQUAL, ==)
VECTOR_OPERATOR(vint, NOT_EQUAL, !=)
VECTOR_OPERATOR(vint, LESS, <)
VECTOR_OPERATOR(vint, LESS_EQUAL, <=)

VECTOR_FUNCTION vint vector_is_nan(vfloat x) {
    return vector_NOT_EQUAL(x, x);
}

/* The lanes in which any of an even count of vectors is NaN. */
VECTOR_FUNCTION vint vectors_nan_lanes(const vfloat *x, int count) {
    vint found = {0};
#if VECTOR_AVX == 256
    UNROLLED for (int i = 0; i < count; i += 2) found |=
        (vint)__builtin_ia32_cmpps256(x[i], x[i + 1], 3 /* unordered */);
#else
    UNROLLED for (int i = 0; i < count; i++) found |= vector_is_nan(x[i]);
#endif
    return found;
}

VECTOR_FUNCTION bool vector_any(vint mask) {
#if VECTOR_AVX == 512
    uint16_t lanes;
    __asm__("vptestmd %1, %1, %0" : "=k"(lanes) : "v"(mask));
    return lanes;
#elif VECTOR_AVX
    return __builtin_ia32_movmskps256((vfloat)mask);
#elif VECTOR_SSE
    return __builtin_ia32_movmskps((vfloat)mask);
#else
    int32_t any = 0;
    for (int lane = 0; lane < LANES; lane++) any |= mask[lane];
    return any;
#endif
}

#if VECTOR_AVX == 512
#define RETURN_UNLESS_NAN(instruction, a, b)                                                              \
    uint16_t numbers;                                                                                     \
    __asm__("vcmpordps %0, %0, %1; " instruction " %2, %0, %0%{%1%}" : "+v"(a), "=Yk"(numbers) : "v"(b)); \
    return a
#endif

VECTOR_FUNCTION vfloat vector_MIN(vfloat a, vfloat b) {
#if VECTOR_AVX == 512
    RETURN_UNLESS_NAN("vminps", a, b);
#else
    return vector_select(vector_is_nan(a), a, vector_lesser(a, b));
#endif
}

VECTOR_FUNCTION vfloat vector_MAX(vfloat a, vfloat b) {
#if VECTOR_AVX == 512
    RETURN_UNLESS_NAN("vmaxps", a, b);
#else
    return vector_select(vector_is_nan(a), a, vector_greater(a, b));
#endif
}

VECTOR_FUNCTION vfloat vector_NEG(vfloat x) {
    return -x;
}

VECTOR_FUNCTION vfloat vector_ABS(vfloat x) {
    return (vfloat)((vbits)x & 0x7fffffff);
}

/* Makes `size` negative where `x` is. */
VECTOR_FUNCTION vfloat vector_add_sign(vfloat size, vfloat x) {
    return (vfloat)((vbits)size | ((vbits)x & 0x80000000));
}

VECTOR_FUNCTION vfloat vector_SQRT(vfloat x) {
#if VECTOR_AVX
    __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x));
#elif VECTOR_SSE
    x = __builtin_ia32_sqrtps(x);
#elif VECTOR_NEON
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
#endif
    return x;
}

/* From 2^23 on every float is whole, so adding that rounds a smaller one. */
VECTOR_FUNCTION vfloat vector_ROUND(vfloat x) {
    vfloat size = vector_ABS(x);
    return vector_select(size < 0x1p23F, vector_add_sign(size + 0x1p23F - 0x1p23F, x), x);
}

VECTOR_FUNCTION vfloat vector_FLOOR(vfloat x) {
    vfloat nearest = vector_ROUND(x);
    return vector_select(nearest > x, nearest - 1.0F, nearest);
}

VECTOR_FUNCTION vfloat vector_CEIL(vfloat x) {
    return -vector_FLOOR(-x);
}

VECTOR_FUNCTION vfloat vector_TRUNC(vfloat x) {
    return vector_add_sign(vector_FLOOR(vector_ABS(x)), x);
}

/* The primitives on int32, which wrap. Their operands travel as vfloat, with the same bits. */

#define VECTOR_INT32_OPERATOR(id, Lanes, symbol)                     \
    VECTOR_FUNCTION vfloat vector_##id##_INT32(vfloat a, vfloat b) { \
        return (vfloat)((Lanes)a symbol(Lanes) b);                   \
    }
VECTOR_INT32_OPERATOR(ADD, vbits, +)
VECTOR_INT32_OPERATOR(SUB, vbits, -)
VECTOR_INT32_OPERATOR(MUL, vbits, *)
VECTOR_INT32_OPERATOR(AND, vbits, &)
VECTOR_INT32_OPERATOR(OR, vbits, |)
VECTOR_INT32_OPERATOR(XOR, vbits, ^)
VECTOR_INT32_OPERATOR(EQUAL, vint, ==)
VECTOR_INT32_OPERATOR(NOT_EQUAL, vint, !=)
VECTOR_INT32_OPERATOR(LESS, vint, <)
VECTOR_INT32_OPERATOR(LESS_EQUAL, vint, <=)

VECTOR_FUNCTION vfloat vector_MIN_INT32(vfloat a, vfloat b) {
#if VECTOR_AVX
    __asm__("vpminsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return vector_select((vint)a < (vint)b, a, b);
#endif
}

VECTOR_FUNCTION vfloat vector_MAX_INT32(vfloat a, vfloat b) {
#if VECTOR_AVX
    __asm__("vpmaxsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return vector_select((vint)a > (vint)b, a, b);
#endif
}

/* A tree of shuffles that each take one instruction. At each level the even and the odd parts of two vectors
 * are drawn together: lanes within groups of four at levels 0 and 1, and whole groups above. */
enum { VECTOR_LEVELS = LANES == 4 ? 2 : LANES == 8 ? 3 : 4 };

#define EVEN_LANE(i) (((i) & ~3) + ((i)&1) * 2 + ((i)&2) / 2 * LANES)
#define ODD_LANE(i) (EVEN_LANE(i) + 1)
#define EVEN_GROUP(i) ((((i) & ~3) * 2 + ((i)&3)) % (2 * LANES))
#define ODD_GROUP(i) (EVEN_GROUP(i) + 4)

VECTOR_FUNCTION vfloat vector_evens(vfloat a, vfloat b, int level) {
    return level < 2 ? VECTOR_SHUFFLE(a, b, EVEN_LANE) : VECTOR_SHUFFLE(a, b, EVEN_GROUP);
}

VECTOR_FUNCTION vfloat vector_odds(vfloat a, vfloat b, int level) {
    return level < 2 ? VECTOR_SHUFFLE(a, b, ODD_LANE) : VECTOR_SHUFFLE(a, b, ODD_GROUP);
}

/* Puts in order what two levels leave of four vectors that each held whole rows of four lanes. */
VECTOR_FUNCTION vfloat vector_rows_in_order(vfloat x) {
#define LANE_OF_ROW(i) ((i) % (LANES / 4) * 4 + (i) / (LANES / 4))
    return VECTOR_SHUFFLE(x, x, LANE_OF_ROW);
}

/* Lane i is lane picks[i]. */
VECTOR_FUNCTION vfloat vector_permute(vfloat x, vint picks) {
    vfloat result;
#if VECTOR_AVX
    __asm__("vpermps %2, %1, %0" : "=v"(result) : "v"(picks), "v"(x));
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) result[lane] = x[picks[lane]];
#endif
    return result;
}

VECTOR_FUNCTION void vector_transpose(vfloat rows[LANES]) {
    UNROLLED for (int level = 0; level < VECTOR_LEVELS; level++) {
        vfloat before[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) before[i] = rows[i];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            rows[i] = vector_evens(before[2 * i], before[2 * i + 1], level);
            rows[i + LANES / 2] = vector_odds(before[2 * i], before[2 * i + 1], level);
        }
    }
}

#endif
