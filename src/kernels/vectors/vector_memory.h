/* Moving vectors to and from memory: whole, in part, past the cache, and as narrower types. Only streaming
 * needs any alignment, and nothing touches a byte outside what it is given. */
#ifndef FUSEL_KERNELS_VECTORS_VECTOR_MEMORY_H
#define FUSEL_KERNELS_VECTORS_VECTOR_MEMORY_H

#include "kernels/vectors/vector.h"

typedef float vfloat_anywhere __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint32_t word_anywhere __attribute__((aligned(1), may_alias));
typedef uint16_t vhalves __attribute__((vector_size(2 * LANES), aligned(1), may_alias));
typedef uint8_t vbytes __attribute__((vector_size(LANES), aligned(1), may_alias));

VECTOR_FUNCTION vfloat vector_load(const void *from) {
    return *(const vfloat_anywhere *)from;
}

VECTOR_FUNCTION void vector_store(void *to, vfloat x) {
    *(vfloat_anywhere *)to = x;
}

VECTOR_FUNCTION vfloat vector_load_splat(const void *from) {
    uint32_t bits;
    __builtin_memcpy(&bits, from, sizeof bits);
    return vector_splat_bits(bits);
}

/* The first element of each of LANES adjacent rows of 2, 3 or 4 floats. It reads the rows whole. */
VECTOR_FUNCTION vfloat vector_load_column(const char *from, int width) {
#define EVERY_OTHER_LANE(i) (2 * (i))
/* Every third element lies in a lane of its own, so two blends collect them. */
#define THIRD_OF_SECOND(i) (((i) + LANES) % 3 ? (i) : (i) + LANES)
#define THIRD_OF_THIRD(i) (((i) + 2 * LANES) % 3 ? (i) : (i) + LANES)
#define EVERY_THIRD_LANE(i) (3 * (i) % LANES)
    vfloat a = vector_load(from), b = vector_load(from + VECTOR_BYTES);
    if (width == 2) return VECTOR_SHUFFLE(a, b, EVERY_OTHER_LANE);
    vfloat c = vector_load(from + 2 * VECTOR_BYTES);
    if (width == 4) {
        vfloat high = vector_evens(c, vector_load(from + 3 * VECTOR_BYTES), 0);
        return vector_rows_in_order(vector_evens(vector_evens(a, b, 0), high, 1));
    }
    a = VECTOR_SHUFFLE(a, b, THIRD_OF_SECOND);
    a = VECTOR_SHUFFLE(a, c, THIRD_OF_THIRD);
    return VECTOR_SHUFFLE(a, a, EVERY_THIRD_LANE);
}

/* Copies between `width` and twice as many bytes, as two moves that may overlap. */
VECTOR_FUNCTION void copy_ends(char *to, const char *from, int64_t bytes, int width) {
    __builtin_memcpy(to, from, width);
    __builtin_memcpy(to + bytes - width, from + bytes - width, width);
}

VECTOR_FUNCTION void copy_bytes(char *to, const char *from, int64_t bytes) {
    if (bytes >= VECTOR_BYTES) {
        int64_t done = 0, last = bytes - VECTOR_BYTES;
        for (; done + 4 * VECTOR_BYTES <= bytes; done += 4 * VECTOR_BYTES) {
            UNROLLED for (int i = 0; i < 4 * VECTOR_BYTES; i += VECTOR_BYTES)
                vector_store(to + done + i, vector_load(from + done + i));
        }
        for (; done < last; done += VECTOR_BYTES) vector_store(to + done, vector_load(from + done));
        if (done < bytes) vector_store(to + last, vector_load(from + last));
    } else if (LANES > 8 && bytes >= 32) {
        copy_ends(to, from, bytes, 32);
    } else if (LANES > 4 && bytes >= 16) {
        copy_ends(to, from, bytes, 16);
    } else if (bytes >= 8) {
        copy_ends(to, from, bytes, 8);
    } else if (bytes >= 4) {
        copy_ends(to, from, bytes, 4);
    } else if (bytes >= 2) {
        copy_ends(to, from, bytes, 2);
    } else if (bytes) {
        *to = *from;
    }
}

/* The mask of the first `count` lanes. */
VECTOR_FUNCTION vint vector_first_lanes(int count) {
    return vector_lane_numbers() < count;
}

/* For 0 <= count <= LANES. The other lanes are zero. */
VECTOR_FUNCTION vfloat vector_load_first(const void *from, int count) {
#if VECTOR_AVX == 512
    return __builtin_ia32_loadups512_mask(from, (vfloat){0}, (1U << count) - 1);
#elif VECTOR_AVX
    return __builtin_ia32_maskloadps256(from, vector_first_lanes(count));
#else
    const word_anywhere *lanes = from;
#define LANE_OF_FIRST(lane) (lane) < count ? lanes[lane] : 0
    return (vfloat)(vbits){EACH_LANE(LANE_OF_FIRST)};
#endif
}

VECTOR_FUNCTION void vector_store_first(void *to, vfloat x, int count) {
#if VECTOR_AVX == 512
    __builtin_ia32_storeups512_mask(to, x, (1U << count) - 1);
#else
    int done = 0; /* piece by piece, since AVX2's masked store is slow on AMD */
    UNROLLED for (int level = VECTOR_LEVELS; level >= 0; level--) {
        if (!(count >> level & 1)) continue;
        __builtin_memcpy((float *)to + done, (const float *)&x + done % LANES, sizeof(float) << level);
        done += 1 << level;
    }
#endif
}

/* Streaming stores do not read a line before they replace it, and leave it out of the cache. The thread
 * must call stream_fence before another reads what it wrote. */

#if VECTOR_AVX
#define X86_MOVNTPS "vmovntps"
#else
#define X86_MOVNTPS "movntps"
#endif

/* `to` is a multiple of VECTOR_BYTES. */
VECTOR_FUNCTION void vector_stream(void *to, vfloat x) {
#if VECTOR_AVX || VECTOR_SSE
    __asm__(X86_MOVNTPS " %1, %0" : "=m"(*(vfloat_anywhere *)to) : "v"(x));
#else
    vector_store(to, x);
#endif
}

VECTOR_FUNCTION void stream_fence(void) {
#if VECTOR_AVX || VECTOR_SSE
    __asm__ volatile("sfence" ::: "memory");
#endif
}

/* For where whole vectors do not fit: a plain store there would bring the line into the cache. */
VECTOR_FUNCTION void stream_pieces(char *to, const char *from, int64_t bytes) {
#if VECTOR_AVX || VECTOR_SSE
    typedef float quad __attribute__((vector_size(16), aligned(1), may_alias));
    while (bytes >= 4) {
        for (; bytes >= 16 && (uintptr_t)to % 16 == 0; to += 16, from += 16, bytes -= 16)
            __asm__(X86_MOVNTPS " %1, %0" : "=m"(*(quad *)to) : "x"(*(const quad *)from));
        if (bytes < 4) break;
        __asm__("movnti %1, %0" : "=m"(*(word_anywhere *)to) : "r"(*(const word_anywhere *)from));
        to += 4, from += 4, bytes -= 4;
    }
#endif
    copy_bytes(to, from, bytes);
}

VECTOR_FUNCTION void stream_bytes(char *to, const char *from, int64_t bytes) {
    int64_t done = (int64_t)(-(uintptr_t)to % VECTOR_BYTES);
    if (done > bytes) done = bytes;
    stream_pieces(to, from, done);
    for (; done + VECTOR_BYTES <= bytes; done += VECTOR_BYTES)
        vector_stream(to + done, vector_load(from + done));
    stream_pieces(to + done, from + done, bytes - done);
}

/* Narrow types. `vector_widen_T` takes LANES elements as they lie in memory, and `vector_narrow_T` gives them
 * back; it rounds to even. A bool widens to a mask. */

VECTOR_FUNCTION vbits vector_widen_halves(vhalves halves) {
#if VECTOR_AVX && !defined(__clang__)
    vbits wide;
    __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "vm"(halves));
    return wide;
#else
    return __builtin_convertvector(halves, vbits);
#endif
}

/* The bytes of `low`, then those of `high`. */
VECTOR_FUNCTION vfloat vector_join_halves(vhalves low, vhalves high) {
    vfloat joined;
#if VECTOR_AVX == 512
    __asm__("vinserti64x4 $1, %2, %g1, %0" : "=v"(joined) : "v"(low), "v"(high));
#elif VECTOR_AVX
    __asm__("vinserti128 $1, %2, %t1, %0" : "=x"(joined) : "x"(low), "x"(high));
#elif LANES == 4
    typedef uint64_t pair __attribute__((vector_size(16)));
    joined = (vfloat)(pair){(uint64_t)low, (uint64_t)high};
#else
    joined = vector_load((const vhalves[]){low, high});
#endif
    return joined;
}

VECTOR_FUNCTION vint vector_widen_UINT8(vbytes bytes) {
#if VECTOR_AVX == 512 && !defined(__clang__)
    vint wide;
    __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "vm"(bytes));
    return wide;
#elif VECTOR_AVX == 256
    typedef uint64_t pair __attribute__((vector_size(16)));
    vint wide;
    __asm__("vpmovzxbd %1, %0" : "=x"(wide) : "x"((pair){(uint64_t)bytes, 0}));
    return wide;
#else
    return __builtin_convertvector(__builtin_convertvector(bytes, vhalves), vint);
#endif
}

VECTOR_FUNCTION vint vector_widen_BOOL(vbytes bools) {
    return vector_widen_UINT8(bools) > 0;
}

/* As a cast does, for bounds that a float holds exactly. */
VECTOR_FUNCTION vint vector_clamp_to_integer(vfloat x, float lowest, float highest) {
    x = vector_greater((vfloat)((vint)x & ~vector_is_nan(x)), vector_splat(lowest));
    return __builtin_convertvector(vector_lesser(x, vector_splat(highest)), vint);
}

VECTOR_FUNCTION vbytes vector_lowest_bytes(vbits x) {
#if VECTOR_AVX == 512
    vbytes bytes;
    __asm__("vpmovdb %1, %0" : "=v"(bytes) : "v"(x));
    return bytes;
#else
    return __builtin_convertvector(__builtin_convertvector(x, vhalves), vbytes);
#endif
}

/* The lowest byte of each lane of four vectors. */
VECTOR_FUNCTION void vector_store_bytes(void *to, const vfloat lanes[4]) {
#if VECTOR_AVX == 256
    vint low, high, in_order = {0, 4, 1, 5, 2, 6, 3, 7};
    __asm__("vpackusdw %2, %1, %0" : "=x"(low) : "x"((vint)lanes[0] & 0xff), "x"((vint)lanes[1] & 0xff));
    __asm__("vpackusdw %2, %1, %0" : "=x"(high) : "x"((vint)lanes[2] & 0xff), "x"((vint)lanes[3] & 0xff));
    __asm__("vpackuswb %1, %0, %0; vpermd %0, %2, %0" : "+&x"(low) : "x"(high), "x"(in_order));
    vector_store(to, (vfloat)low);
#else
    UNROLLED for (int i = 0; i < 4; i++)((vbytes *)to)[i] = vector_lowest_bytes((vbits)lanes[i]);
#endif
}

VECTOR_FUNCTION vbytes vector_narrow_BOOL(vint mask) {
    return vector_lowest_bytes((vbits)mask >> 31);
}

/* Four masks make one vector of bools. */
VECTOR_FUNCTION void vector_store_bools(void *to, const vfloat masks[4]) {
#if VECTOR_AVX == 256
    vint low, high, in_order = {0, 4, 1, 5, 2, 6, 3, 7};
    __asm__("vpackssdw %2, %1, %0" : "=x"(low) : "x"(masks[0]), "x"(masks[1]));
    __asm__("vpackssdw %2, %1, %0" : "=x"(high) : "x"(masks[2]), "x"(masks[3]));
    __asm__("vpacksswb %1, %0, %0; vpermd %0, %2, %0" : "+&x"(low) : "x"(high), "x"(in_order));
    vector_store(to, (vfloat)(low & 0x01010101));
#else
    UNROLLED for (int i = 0; i < 4; i++)((vbytes *)to)[i] = vector_narrow_BOOL((vint)masks[i]);
#endif
}

VECTOR_FUNCTION vfloat vector_widen_BFLOAT16(vhalves halves) {
    return (vfloat)(vector_widen_halves(halves) << 16);
}

/* The upper half of each lane is the nearest bfloat16. Not for NaN, which the carry might make a number. */
VECTOR_FUNCTION vfloat vector_carry_BFLOAT16(vfloat x) {
    return (vfloat)((vbits)x + 0x7fff + ((vbits)x >> 16 & 1));
}

VECTOR_FUNCTION vfloat vector_round_number_BFLOAT16(vfloat x) {
    return (vfloat)((vbits)vector_carry_BFLOAT16(x) & 0xffff0000);
}

VECTOR_FUNCTION vfloat vector_round_BFLOAT16(vfloat x) {
    vfloat quiet = (vfloat)((vbits)x | 0x400000);
    return (vfloat)((vbits)vector_select(vector_is_nan(x), quiet, vector_carry_BFLOAT16(x)) & 0xffff0000);
}

/* For lanes that are bfloat16 already. */
VECTOR_FUNCTION vhalves vector_upper_halves(vfloat x) {
#if VECTOR_AVX == 256
    const vbits upper_bytes = {0x07060302, 0x0f0e0b0a, 0, 0, 0x07060302, 0x0f0e0b0a, 0, 0};
    vhalves halves;
    __asm__("vpshufb %2, %1, %t0; vpermq $8, %t0, %t0" : "=x"(halves) : "x"(x), "x"(upper_bytes));
    return halves;
#else
    return __builtin_convertvector((vbits)x >> 16, vhalves);
#endif
}

VECTOR_FUNCTION vfloat vector_join_upper_halves(vfloat low, vfloat high) {
#if VECTOR_AVX == 256
    __asm__("vpackusdw %2, %1, %0; vpermq $0xd8, %0, %0"
            : "=x"(low)
            : "x"((vbits)low >> 16), "x"((vbits)high >> 16));
    return low;
#else
    return vector_join_halves(vector_upper_halves(low), vector_upper_halves(high));
#endif
}

VECTOR_FUNCTION vfloat vector_widen_FLOAT16(vhalves halves) {
    vfloat wide;
#if VECTOR_AVX
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(halves));
#elif VECTOR_NEON
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(wide) : "w"(halves));
#else
    vbits bits = vector_widen_halves(halves);
    vint size = (vint)bits & 0x7fff;
    vint normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23));
    wide = vector_select(size < 0x400, __builtin_convertvector(size, vfloat) * 0x1p-24F, (vfloat)normal);
    wide = vector_add_sign(wide, (vfloat)(bits << 16));
#endif
    return wide;
}

VECTOR_FUNCTION vhalves vector_narrow_FLOAT16(vfloat x) {
    vhalves halves;
#if VECTOR_AVX
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(x));
#elif VECTOR_NEON
    __asm__("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(x));
#else
    vfloat size = vector_ABS(x);
    vbits bits = (vbits)size;
    vbits subnormal = (vbits)(size + 0.5F) - 0x3f000000; /* the last place of 0.5 is that of these halves */
    vbits normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    vbits not_finite = 0x7c00 | ((vbits)vector_is_nan(x) & (0x200 | (bits >> 13 & 0x3ff)));
    vfloat finite = vector_select(size < 0x1p-14F, (vfloat)subnormal, (vfloat)normal);
    bits = (vbits)vector_select(size < 0x1p16F, finite, (vfloat)not_finite);
    halves = __builtin_convertvector(bits | ((vbits)x >> 16 & 0x8000), vhalves);
#endif
    return halves;
}

VECTOR_FUNCTION vfloat vector_round_FLOAT16(vfloat x) {
    return vector_widen_FLOAT16(vector_narrow_FLOAT16(x));
}

#endif
