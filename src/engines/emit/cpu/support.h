/* The vocabulary of generated kernels. These are macros because a compiler expands one faster than it inlines
 * a function, and because 64-bit vectors are too wide to be passed to functions. */
#ifndef FUSEL_ENGINES_EMIT_CPU_SUPPORT_H
#define FUSEL_ENGINES_EMIT_CPU_SUPPORT_H

#include "engines/emit/cpu/routines.h"
#include "engines/simd/vector_math.h"
#include "engines/simd/vector_reduce.h"

/* vT is LANES elements in registers, mT the same in memory, and uT has unsigned lanes of the same width. */
#define VECTOR_TYPES(T, Lane, Stored, Unsigned)                                                      \
    typedef Lane v##T __attribute__((vector_size(LANES * sizeof(Lane))));                            \
    typedef Stored m##T __attribute__((vector_size(LANES * sizeof(Stored)), aligned(1), may_alias)); \
    typedef Unsigned u##T __attribute__((vector_size(LANES * sizeof(Unsigned))));
VECTOR_TYPES(BOOL, int32_t, uint8_t, uint32_t)       /* a lane is 0 or -1 */
VECTOR_TYPES(BFLOAT16, uint32_t, uint16_t, uint32_t) /* a lane has the bits of the same number as a float32 */
VECTOR_TYPES(FLOAT16, uint16_t, uint16_t, uint16_t)
VECTOR_TYPES(FLOAT32, float, float, uint32_t)
VECTOR_TYPES(FLOAT64, double, double, uint64_t)
VECTOR_TYPES(INT8, int8_t, int8_t, uint8_t)
VECTOR_TYPES(INT16, int16_t, int16_t, uint16_t)
VECTOR_TYPES(INT32, int32_t, int32_t, uint32_t)
VECTOR_TYPES(INT64, int64_t, int64_t, uint64_t)
VECTOR_TYPES(UINT8, uint8_t, uint8_t, uint8_t)
VECTOR_TYPES(UINT16, uint16_t, uint16_t, uint16_t)
VECTOR_TYPES(UINT32, uint32_t, uint32_t, uint32_t)
VECTOR_TYPES(UINT64, uint64_t, uint64_t, uint64_t)

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define FROM_BITS(Type, pattern) \
    (((union {                   \
         int64_t bits;           \
         Type value;             \
     }){pattern})                \
         .value)

/* Takes one axis's digit off a tile's number, and gives the index at which the tile starts on that axis. */
VECTOR_FUNCTION int64_t take_start(int64_t *number, int64_t tiles, int64_t tile) {
    int64_t digit = 0;
    if (tiles > 1) digit = *number % tiles, *number /= tiles;
    return digit * tile;
}

/* Whether a copy would leave everything as far from the start as it was. */
VECTOR_FUNCTION bool strides_agree(const CopyAxis *axes, int rank) {
    bool agree = true;
    UNROLLED for (int i = 0; i < rank; i++) agree &= axes[i].to_stride == axes[i].from_stride;
    return agree;
}

/* Loops. The statements see the index `i` and the number of `lanes` in use, and `whole` is a constant that
 * says whether that is known to be all of them. */

#define WITH_ALL_LANES(...)                \
    {                                      \
        enum { whole = 1, lanes = LANES }; \
        __VA_ARGS__                        \
    }
#define WITH_LANES(count, ...)                       \
    {                                                \
        enum { whole = 0 };                          \
        MAYBE_UNUSED const int lanes = (int)(count); \
        __VA_ARGS__                                  \
    }

#define FOR_VECTORS(first, end, ...)                                     \
    do {                                                                 \
        int64_t i = (first);                                             \
        for (; i <= (end)-LANES; i += LANES) WITH_ALL_LANES(__VA_ARGS__) \
        if (i < (end)) WITH_LANES((end)-i, __VA_ARGS__)                  \
    } while (0)

/* The same in half the code, for loops that do little of the work. */
#define FOR_FEW_VECTORS(first, end, ...) \
    for (int64_t i = (first); i < (end); i += LANES) WITH_LANES(LESSER((end)-i, LANES), __VA_ARGS__)

/* Whole vectors begin at index `head`, which is below LANES. */
#define FOR_ALIGNED_VECTORS(head, end, ...)                                  \
    for (int64_t i = 0, part = (head); i < (end); i += part, part = 0) {     \
        if (!part) {                                                         \
            for (; i <= (end)-LANES; i += LANES) WITH_ALL_LANES(__VA_ARGS__) \
            if (i == (end)) break;                                           \
        }                                                                    \
        if (!part || part > (end)) part = (end)-i;                           \
        WITH_LANES(part, __VA_ARGS__)                                        \
    }

/* How many elements lie between an address and the next one that a vector can be streamed to. */
#define UNALIGNED_LANES(to) ((int64_t)(-((uintptr_t)(to) / sizeof *(to)) % LANES))

/* Memory. Scratch has room for whole vectors; a tensor is touched only in the lanes that are in use. */

#define LOAD_SCRATCH(T, from) (*(const m##T *)(from))
#define STORE_SCRATCH(T, to, x) (*(m##T *)(to) = (x))

#define LOAD(T, from) (whole ? LOAD_SCRATCH(T, from) : LOAD_FIRST(T, from))
#define LOAD_FIRST(T, from)                                                             \
    ({                                                                                  \
        union {                                                                         \
            m##T all;                                                                   \
            vfloat words;                                                               \
        } first = {{0}};                                                                \
        if (sizeof *(from) == 4)                                                        \
            first.words = vector_load_first(from, lanes);                               \
        else                                                                            \
            routines->store_bytes(&first, from, lanes *(int64_t)sizeof *(from), false); \
        first.all;                                                                      \
    })

#if VECTOR_AVX
#define STREAM(T, to, x)                                                                                \
    do {                                                                                                \
        union {                                                                                         \
            m##T all;                                                                                   \
            vfloat words[2];                                                                            \
            vhalves halves;                                                                             \
        } parts = {x};                                                                                  \
        if (sizeof *(to) == 2) __asm__("vmovntps %1, %0" : "=m"(*(vhalves *)(to)) : "v"(parts.halves)); \
        if (sizeof *(to) >= 4) vector_stream(to, parts.words[0]);                                       \
        if (sizeof *(to) == 8) vector_stream((to) + LANES / 2, parts.words[1]);                         \
    } while (0)
#else
#define STREAM(T, to, x)                                     \
    (sizeof *(to) == 4 ? vector_stream(to, ((union {         \
                                               m##T all;     \
                                               vfloat words; \
                                           }){x})            \
                                               .words)       \
                       : (void)STORE_SCRATCH(T, to, x))
#endif

#define STORE(T, to, x, stream)                                                     \
    do {                                                                            \
        if (!whole) {                                                               \
            m##T last = (x);                                                        \
            routines->store_bytes(to, &last, lanes *(int64_t)sizeof *(to), stream); \
        } else if (stream) {                                                        \
            STREAM(T, to, x);                                                       \
        } else {                                                                    \
            STORE_SCRATCH(T, to, x);                                                \
        }                                                                           \
    } while (0)

/* The address may lie outside the tensor: nothing is read from it. */
#define PREFETCH(from, distance) __builtin_prefetch((const void *)((uintptr_t)(from) + (uintptr_t)(distance)))

/* Values */

#define CONVERT(T, x) __builtin_convertvector(x, v##T)
#define SPLAT_LANE(lane) splatted
#define SPLAT(T, x)                                \
    ({                                             \
        __typeof__(((v##T){0})[0]) splatted = (x); \
        (v##T){EACH_LANE(SPLAT_LANE)};             \
    })
#define IOTA(T, first, stride) \
    ((v##T)((u##T)SPLAT(T, first) + (u##T)SPLAT(T, stride) * (u##T)CONVERT(T, vector_lane_numbers())))
/* Integers wrap. */
#define WRAPPING(T, a, operator, b) ((v##T)((u##T)(a) operator(u##T)(b)))
#define SELECT(T, mask, a, b) \
    ((v##T)((u##T)(b) ^ (((u##T)(a) ^ (u##T)(b)) & __builtin_convertvector(mask, u##T))))
/* Lanes that are not in use get a value that leaves a reduction as it is. */
#define TERMS(T, x, identity) (whole ? (x) : SELECT(T, vector_first_lanes(lanes), x, identity))

/* Truncates to an integer in [lowest, highest]; NaN gives 0. */
VECTOR_FUNCTION vint vector_saturate(vfloat x, int32_t lowest, int32_t highest) {
    vint too_high = x >= (float)highest;
    vfloat inside =
        vector_greater((vfloat)((vint)x & ~(too_high | vector_is_nan(x))), vector_splat((float)lowest));
    return __builtin_convertvector(inside, vint) | (too_high & highest);
}

/* Reductions. Four accumulators take the vectors in turn, so that no step waits for the one before it. */

#define TAKE_TURNS(turns, next)                                                                  \
    do {                                                                                         \
        __typeof__(turns##_a) newest = (next);                                                   \
        turns##_a = turns##_b, turns##_b = turns##_c, turns##_c = turns##_d, turns##_d = newest; \
    } while (0)

/* The accumulators are emptied after this many elements, which bounds the error of a sum. */
enum { RUN_LENGTH = 4 * 2 * TERMS_IN_A_RUN * LANES };

VECTOR_FUNCTION void combine_total(Combine how, float *total, vfloat terms) {
    *total = vector_combine(how, vector_splat(*total), vector_splat(vector_total(how, terms)))[0];
}

#endif
