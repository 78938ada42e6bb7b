/* The vocabulary of generated kernels. It is mostly macros, because a compiler expands one faster than it
 * inlines a function, and because some of these vectors are too wide to be passed to a function. */
#ifndef FUSEL_CODEGEN_C_SUPPORT_H
#define FUSEL_CODEGEN_C_SUPPORT_H

#include "base/dtype_table.h"
#include "codegen/c/routines.h"
#include "kernels/vectors/vector_math.h"
#include "kernels/vectors/vector_math_wide.h"
#include "kernels/vectors/vector_reduce.h"

// clang-format off

/* vT is WIDTH elements in registers, and mT the same in memory. uT is vT with unsigned lanes. */
#define VECTOR_TYPES(T, Lane, Stored, Unsigned)                                                              \
    typedef Lane v##T __attribute__((vector_size(WIDTH * sizeof(Lane)), unused));                            \
    typedef Stored m##T __attribute__((vector_size(WIDTH * sizeof(Stored)), aligned(1), may_alias, unused)); \
    typedef Unsigned u##T __attribute__((vector_size(WIDTH * sizeof(Unsigned)), unused));                    \
    typedef union { Lane value; Unsigned bits; } lane##T __attribute__((unused));
#define LARGER_VECTOR_TYPES                            \
    VECTOR_TYPES(FLOAT32, float, float, uint32_t)      \
    VECTOR_TYPES(FLOAT64, double, double, uint64_t)    \
    VECTOR_TYPES(INT32, int32_t, int32_t, uint32_t)    \
    VECTOR_TYPES(INT64, int64_t, int64_t, uint64_t)    \
    VECTOR_TYPES(UINT32, uint32_t, uint32_t, uint32_t) \
    VECTOR_TYPES(UINT64, uint64_t, uint64_t, uint64_t)

enum { WIDTH = LANES };
VECTOR_TYPES(BOOL, int32_t, uint8_t, uint32_t)       /* a lane is 0 or -1 */
VECTOR_TYPES(BFLOAT16, uint32_t, uint16_t, uint32_t) /* a lane has the bits of the same number as a float32 */
VECTOR_TYPES(FLOAT16, uint16_t, uint16_t, uint16_t)
VECTOR_TYPES(INT8, int8_t, int8_t, uint8_t)
VECTOR_TYPES(INT16, int16_t, int16_t, uint16_t)
VECTOR_TYPES(UINT8, uint8_t, uint8_t, uint8_t)
VECTOR_TYPES(UINT16, uint16_t, uint16_t, uint16_t)
#define TINY_VECTOR_TYPES(context, T, ...) VECTOR_TYPES(T, uint8_t, uint8_t, uint8_t)
TINY_DTYPE_ROWS(TINY_VECTOR_TYPES, )
LARGER_VECTOR_TYPES

/* Begins a block that computes in 64 bits, so that there too a vector is one register. */
#define USE_HALF_VECTORS \
    enum { WIDTH = LANES / 2 }; VECTOR_TYPES(BOOL, int64_t, uint8_t, uint64_t) LARGER_VECTOR_TYPES

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define FROM_BITS(Type, pattern) (((union { int64_t bits; Type value; }){pattern}).value)

/* Loops. Their statements see the index `i` and the number of `lanes` in use. `whole` is a constant that says
 * whether that is known to be all of them. */

#define WITH_ALL_LANES(...) { enum { whole = 1, lanes = WIDTH }; __VA_ARGS__ }
#define WITH_LANES(count, ...) \
    { enum { whole = 0 }; MAYBE_UNUSED const int lanes = (int)(count); __VA_ARGS__ }

/* Whole vectors begin `head` elements after `first`. */
#define FOR_VECTORS(first, head, end, ...)                                     \
    for (int64_t i = (first), part = (head); i < (end); i += part, part = 0) { \
        if (!part) {                                                           \
            for (; i <= (end) - WIDTH; i += WIDTH) WITH_ALL_LANES(__VA_ARGS__) \
            if (i == (end)) break;                                             \
        }                                                                      \
        if (!part || part > (end) - i) part = (end) - i;                       \
        WITH_LANES(part, __VA_ARGS__)                                          \
        if (!(head)) break;                                                    \
    }

/* The same in half the code, for loops that do little of the work. */
#define FOR_FEW_VECTORS(first, end, ...) \
    for (int64_t i = (first); i < (end); i += WIDTH) WITH_LANES(LESSER((end) - i, WIDTH), __VA_ARGS__)

/* The same for long chains of arithmetic, which stall the processor unless several are interleaved. It
 * computes vector `j` of a batch for each `j`, and only then stores them. */
enum { BATCH = 4 };
#define EACH_OF_BATCH(...)                             \
    UNROLLED for (int j = 0; j < BATCH; j++) {         \
        MAYBE_UNUSED const int64_t i = at + j * WIDTH; \
        WITH_ALL_LANES(__VA_ARGS__)                    \
    }
#define FOR_BATCHES(first, head, end, compute, store)                             \
    for (int64_t at = (first), part = (head); at < (end); at += part, part = 0) { \
        if (!part) {                                                              \
            for (; at <= (end) - BATCH * WIDTH; at += BATCH * WIDTH) {            \
                EACH_OF_BATCH(compute)                                            \
                EACH_OF_BATCH(store)                                              \
            }                                                                     \
            if (at == (end)) break;                                               \
        }                                                                         \
        part = LESSER(part ? part : WIDTH, (end) - at);                           \
        MAYBE_UNUSED const int64_t i = at, j = 0;                                 \
        WITH_LANES(part, compute store)                                           \
    }

/* For a kernel with such a loop: gcc interleaves only on request. */
#if defined(__clang__)
#define INTERLEAVED
#else
#define INTERLEAVED \
    __attribute__((optimize("schedule-insns", "sched-pressure", "no-tree-ter", "fp-contract=off")))
#endif

/* How many elements lie between an address and the next one that a vector can be streamed to. */
#define UNALIGNED_LANES(to) ((int64_t)(-((uintptr_t)(to) / sizeof *(to)) % WIDTH))

/* Memory. Scratch has room for whole vectors; a tensor is touched only in the lanes that are in use. */

#define LOAD_SCRATCH(T, from) (*(const m##T *)(from))
#define STORE_SCRATCH(T, to, x) (*(m##T *)(to) = (x))

#define LOAD(T, from) (whole ? LOAD_SCRATCH(T, from) : LOAD_FIRST(T, from))
#define LOAD_FIRST(T, from) ({                                                     \
    union { m##T all; vfloat words; } first = {{0}};                               \
    if (sizeof *(from) >= 4 && sizeof(m##T) <= VECTOR_BYTES)                       \
        first.words = vector_load_first(from, lanes * (int)(sizeof *(from) / 4));  \
    else                                                                           \
        routines->copy_part(&first, from, lanes * (int64_t)sizeof *(from), false); \
    first.all;                                                                     \
})

#define STORE(T, to, x, stream) do {                                                       \
    union { m##T all; vfloat words[2]; vhalves halves; } stored;                           \
    if (!whole && lanes < (int)WIDTH) {                                                    \
        m##T last = (x);                                                                   \
        routines->copy_part(to, &last, lanes * (int64_t)sizeof *(to), stream);             \
    } else if (__builtin_expect(stream, 0)) {                                              \
        stored.all = (x);                                                                  \
        if (sizeof(m##T) < VECTOR_BYTES) stream_half_vector(to, stored.halves);            \
        if (sizeof(m##T) >= VECTOR_BYTES) vector_stream(to, stored.words[0]);              \
        if (sizeof(m##T) > VECTOR_BYTES) vector_stream((to) + WIDTH / 2, stored.words[1]); \
    } else {                                                                               \
        STORE_SCRATCH(T, to, x);                                                           \
    }                                                                                      \
} while (0)

/* The address may lie outside the tensor: nothing is read from it. */
#define PREFETCH(from, distance) \
    __builtin_prefetch((const void *)((uintptr_t)(from) + (uintptr_t)(distance)), 0, 2)

/* Row `row` of a transposed tile asks for whole columns, which are what is contiguous. */
#define PREFETCH_COLUMNS(from, distance, stride, row, rows, columns)                 \
    for (int64_t column = (row); (distance) && column < (columns); column += (rows)) \
        for (int64_t k = 0; k < (rows); k += LINE_BYTES / (int64_t)sizeof *(from))   \
            PREFETCH((from) + column * (stride) + k, distance)

/* Values */

#define CONVERT(T, x) __builtin_convertvector(x, v##T)
#define SPLAT(T, x) ((v##T)((u##T){0} + (lane##T){x}.bits))
#define LANE_NUMBERS(T) CONVERT(T, ((union { vint all; vINT32 used; }){vector_lane_numbers()}).used)
#define IOTA(T, first, stride) \
    ((v##T)((u##T)SPLAT(T, first) + (u##T)SPLAT(T, stride) * (u##T)LANE_NUMBERS(T)))
#define WRAPPING(T, a, operator, b) ((v##T)((u##T)(a) operator (u##T)(b)))
#define SELECT(T, mask, a, b) \
    ((v##T)((u##T)(b) ^ (((u##T)(a) ^ (u##T)(b)) & __builtin_convertvector(mask, u##T))))

/* A function of one register's worth of float64, for each that `x` fills. */
#define ON_DOUBLES(function, x) ({                                                                   \
    union { vFLOAT64 all; vdouble parts[sizeof(vFLOAT64) / VECTOR_BYTES]; } doubles = {x};           \
    UNROLLED for (unsigned part = 0; part < sizeof(vFLOAT64) / VECTOR_BYTES; part++)                 \
        doubles.parts[part] = function(doubles.parts[part]);                                         \
    doubles.all;                                                                                     \
})

/* Reductions */

/* Lanes that are not in use get a value that leaves the result as it is. */
#define TERMS(T, x, identity) (whole ? (x) : SELECT(T, LANE_NUMBERS(BOOL) < lanes, x, identity))

/* Two accumulators take the vectors in turn, so that no step waits for the one before it. */
#define TAKE_TURNS(name, next) do {         \
    __typeof__(name##_a) newest = (next);   \
    name##_a = name##_b, name##_b = newest; \
} while (0)

// clang-format on

/* The accumulators are emptied after this many elements, which bounds the error of a sum. */
enum { RUN_LENGTH = 2 * 2 * TERMS_IN_A_RUN * LANES };

VECTOR_FUNCTION void combine_total(Combine how, float *total, vfloat terms) {
    *total = vector_combine(how, vector_splat(*total), vector_splat(vector_total(how, terms)))[0];
}

/* Truncates to an integer in [lowest, highest]; NaN gives 0. */
VECTOR_FUNCTION vint vector_saturate(vfloat x, int32_t lowest, int32_t highest) {
    vint too_high = x >= (float)highest;
    vfloat inside =
        vector_greater((vfloat)((vint)x & ~(too_high | vector_is_nan(x))), vector_splat((float)lowest));
    return __builtin_convertvector(inside, vint) | (too_high & highest);
}

VECTOR_FUNCTION void stream_half_vector(void *to, vhalves x) {
#if VECTOR_AVX
    __asm__("vmovntps %1, %0" : "=m"(*(vhalves *)to) : "v"(x));
#else
    *(vhalves *)to = x;
#endif
}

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

#endif
