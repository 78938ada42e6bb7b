/* Reductions of float32 or int32 along the rows or down the columns of a plane. The order of the terms
 * depends on the extents alone. Strides are in bytes, and `how` is meant to be a constant. */
#ifndef FUSEL_KERNELS_VECTORS_VECTOR_REDUCE_H
#define FUSEL_KERNELS_VECTORS_VECTOR_REDUCE_H

#include "kernels/vectors/vector_memory.h"

typedef enum Combine {
    COMBINE_ADD,
    COMBINE_MUL,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_ADD_INT32,
    COMBINE_MIN_INT32,
    COMBINE_MAX_INT32
} Combine;

/* An accumulator takes in this many terms before it is added to a total: that bounds a sum's error. */
enum { TERMS_IN_A_RUN = 32 };

VECTOR_FUNCTION vfloat vector_identity(Combine how) {
    if (how >= COMBINE_ADD_INT32)
        return vector_splat_bits(how == COMBINE_ADD_INT32   ? 0
                                 : how == COMBINE_MIN_INT32 ? 0x7fffffffU
                                                            : 0x80000000U);
    float infinity = __builtin_inff();
    return vector_splat(how == COMBINE_ADD   ? 0
                        : how == COMBINE_MUL ? 1
                        : how == COMBINE_MIN ? infinity
                                             : -infinity);
}

VECTOR_FUNCTION vfloat vector_combine(Combine how, vfloat total, vfloat term) {
    if (how == COMBINE_ADD) return total + term;
    if (how == COMBINE_MUL) return total * term;
    if (how == COMBINE_ADD_INT32) return vector_ADD_INT32(total, term);
    if (how == COMBINE_MIN_INT32) return vector_MIN_INT32(total, term);
    if (how == COMBINE_MAX_INT32) return vector_MAX_INT32(total, term);
    return how == COMBINE_MIN ? vector_MIN(total, term) : vector_MAX(total, term);
}

/* Combines an even count of vectors in their order. A minimum or maximum looks for NaN once for two vectors:
 * a lane of all ones is a NaN too. */
VECTOR_FUNCTION vfloat vectors_combine(Combine how, const vfloat *x, int count) {
    bool extreme = how == COMBINE_MIN || how == COMBINE_MAX;
    vfloat total = x[0];
    UNROLLED for (int i = 1; i < count; i++) total = !extreme             ? vector_combine(how, total, x[i])
                                                     : how == COMBINE_MIN ? vector_lesser(total, x[i])
                                                                          : vector_greater(total, x[i]);
    return extreme ? (vfloat)((vint)total | vectors_nan_lanes(x, count)) : total;
}

/* The first `count` lanes; the others change no total. */
VECTOR_FUNCTION vfloat vector_load_terms(Combine how, const char *from, int count) {
    if (__builtin_constant_p(count) && count == LANES) return vector_load(from);
#if VECTOR_AVX == 512
    return __builtin_ia32_loadups512_mask((const float *)from, vector_identity(how), (1U << count) - 1);
#else
    vfloat terms = vector_load_first(from, count);
    return how == COMBINE_ADD || how == COMBINE_ADD_INT32
               ? terms
               : vector_select(vector_first_lanes(count), terms, vector_identity(how));
#endif
}

VECTOR_FUNCTION vfloat vector_combine_halves(Combine how, vfloat a, vfloat b, int level) {
    return vector_combine(how, vector_evens(a, b, level), vector_odds(a, b, level));
}

VECTOR_FUNCTION float vector_total(Combine how, vfloat x) {
    UNROLLED for (int level = 0; level < VECTOR_LEVELS; level++) x = vector_combine_halves(how, x, x, level);
    return x[0];
}

/* Lane i is the vector_total of rows[i], for a fraction of the work. It overwrites `rows`. */
VECTOR_FUNCTION vfloat vector_totals(Combine how, vfloat rows[LANES]) {
    UNROLLED for (int level = 0; level < VECTOR_LEVELS; level++) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            if (i < LANES >> (level + 1))
                rows[i] = vector_combine_halves(how, rows[2 * i], rows[2 * i + 1], level);
        }
    }
    return rows[0];
}

/* Combines `count` vectors that lie `stride` apart, in their first `lanes` lanes. */
VECTOR_FUNCTION vfloat combine_vectors(Combine how, const char *from, int64_t stride, int64_t count,
                                       int lanes) {
    vfloat identity = vector_identity(how), total = identity;
    for (; count % 4; count--, from += stride)
        total = vector_combine(how, total, vector_load_terms(how, from, lanes));
    for (int64_t left = count / 4; left > 0; left -= TERMS_IN_A_RUN) {
        vfloat runs[4] = {identity, identity, identity, identity};
        for (int64_t terms = left < TERMS_IN_A_RUN ? left : TERMS_IN_A_RUN; terms > 0;
             terms--, from += 4 * stride) {
            UNROLLED for (int i = 0; i < 4; i++) runs[i] =
                vector_combine(how, runs[i], vector_load_terms(how, from + i * stride, lanes));
        }
        vfloat low = vector_combine(how, runs[0], runs[1]), high = vector_combine(how, runs[2], runs[3]);
        total = vector_combine(how, total, vector_combine(how, low, high));
    }
    return total;
}

VECTOR_FUNCTION vfloat combine_row(Combine how, const char *row, int64_t length) {
    int64_t whole = (int64_t)((uint64_t)length / LANES);
    int rest = (int)(length - whole * LANES);
    const int64_t stretch = 4 * TERMS_IN_A_RUN * TERMS_IN_A_RUN;
    vfloat total = vector_identity(how);
    for (int64_t done = 0; done < whole; done += stretch) {
        int64_t count = whole - done < stretch ? whole - done : stretch;
        total = vector_combine(how, total,
                               combine_vectors(how, row + done * VECTOR_BYTES, VECTOR_BYTES, count, LANES));
    }
    return rest ? vector_combine(how, total, vector_load_terms(how, row + whole * VECTOR_BYTES, rest))
                : total;
}

/* Writes `count` results to adjacent floats; unless `fresh`, it combines them with what is there. */
VECTOR_FUNCTION void deliver_totals(Combine how, char *to, vfloat totals, int count, bool fresh) {
    bool whole = count == LANES;
    vfloat before = fresh ? vector_identity(how) : whole ? vector_load(to) : vector_load_first(to, count);
    if (whole)
        vector_store(to, vector_combine(how, before, totals));
    else
        vector_store_first(to, vector_combine(how, before, totals), count);
}

/* The totals of LANES rows that each have more than `whole` vectors, and no more than one more. */
VECTOR_FUNCTION vfloat total_short_rows(Combine how, const char *from, int64_t stride, int whole, int rest) {
    vfloat rows[LANES];
#define EACH_SHORT_ROW(first, value)                                         \
    const char *row = (first);                                               \
    UNROLLED for (int i = 0; i < LANES; i++, row += stride) {                \
        __asm__("" : "+r"(row)); /* or each row's offset takes a register */ \
        rows[i] = (value);                                                   \
    }
    if (rest == LANES) {
        EACH_SHORT_ROW(from + whole * VECTOR_BYTES, vector_load(row))
    } else {
        EACH_SHORT_ROW(from + whole * VECTOR_BYTES, vector_load_terms(how, row, rest))
    }
    for (; whole > 0; whole--, from += VECTOR_BYTES) {
        EACH_SHORT_ROW(from, vector_combine(how, rows[i], vector_load(row)))
    }
    return vector_totals(how, rows);
}

/* The totals of LANES adjacent rows of 2, 3 or 4 terms, by the tree of vector_total. With three, it reads two
 * floats past them. */
VECTOR_FUNCTION vfloat total_tiny_rows(Combine how, const char *from, int length) {
    if (length == 3) {
        vfloat pair = vector_combine(how, vector_load_column(from, 3), vector_load_column(from + 4, 3));
        return vector_combine(how, pair, vector_load_column(from + 8, 3));
    }
    vfloat a = vector_load(from), b = vector_load(from + VECTOR_BYTES),
           low = vector_combine_halves(how, a, b, 0);
#define PAIR_OF_ROW(i) ((i) % (LANES / 2) / 2 * 4 + (i) / (LANES / 2) * 2 + (i) % 2)
    if (length == 2) return VECTOR_SHUFFLE(low, low, PAIR_OF_ROW);
    a = vector_load(from + 2 * VECTOR_BYTES), b = vector_load(from + 3 * VECTOR_BYTES);
    return vector_rows_in_order(vector_combine_halves(how, low, vector_combine_halves(how, a, b, 0), 1));
}

#if VECTOR_AVX == 512
/* The totals of LANES adjacent rows of up to half a vector, by the same tree. Each vector takes two rows. */
VECTOR_FUNCTION vfloat total_half_rows(Combine how, const char *from, int length) {
#define HALF_ROW(i) ((i) / 8 * 8 + (i) % 2 * 4 + (i) % 8 / 2)
    vint lanes = vector_lane_numbers(), picks = (lanes & 7) + ((lanes > 7) & length);
    picks = (vint)vector_select((lanes & 7) < length, (vfloat)picks, vector_splat_bits(LANES - 1));
    vfloat pairs[LANES / 2];
    UNROLLED for (int i = 0; i < LANES / 2; i++) pairs[i] =
        vector_permute(vector_load_terms(how, from + i * 8 * length, 2 * length), picks);
    UNROLLED for (int level = 0; level < 3; level++) {
        UNROLLED for (int i = 0; i < 4; i++) {
            if (i < 4 >> level) pairs[i] = vector_combine_halves(how, pairs[2 * i], pairs[2 * i + 1], level);
        }
    }
    return VECTOR_SHUFFLE(pairs[0], pairs[0], HALF_ROW);
}
#endif

/* to[r] = the total of row r. */
VECTOR_FUNCTION void reduce_rows(Combine how, char *to, const char *from, int64_t stride, int64_t rows,
                                 int64_t length, bool fresh) {
#define TOTAL_TINY_ROWS(width, spare_rows)                                             \
    for (; stride == 4 * (width) && length == (width) && rows >= LANES + (spare_rows); \
         rows -= LANES, from += (width)*VECTOR_BYTES, to += VECTOR_BYTES)              \
    deliver_totals(how, to, total_tiny_rows(how, from, width), LANES, fresh)
    TOTAL_TINY_ROWS(2, 0);
    TOTAL_TINY_ROWS(3, 1);
    TOTAL_TINY_ROWS(4, 0);
#if VECTOR_AVX == 512
    for (; stride == 4 * length && length <= LANES / 2 && rows >= LANES;
         rows -= LANES, from += LANES * stride, to += VECTOR_BYTES)
        deliver_totals(how, to, total_half_rows(how, from, (int)length), LANES, fresh);
#endif
    if (length <= 16 * LANES) {
        int whole = (int)(length - 1) / LANES, rest = (int)length - whole * LANES;
        for (; rows >= LANES; rows -= LANES, from += LANES * stride, to += VECTOR_BYTES)
            deliver_totals(how, to, total_short_rows(how, from, stride, whole, rest), LANES, fresh);
    }
    for (; rows > 0; rows--, from += stride, to += 4) {
        vfloat before = fresh ? vector_identity(how) : vector_load_splat(to);
        float total = vector_total(how, combine_row(how, from, length));
        *(word_anywhere *)to = ((vbits)vector_combine(how, before, vector_splat(total)))[0];
    }
}

enum { STRIP_VECTORS = 4 };

/* A strip of `vectors` vectors that is `columns` wide, so its last vector may overlap the one before. Even
 * and odd rows have their own accumulators, to hide the latency of a step. */
VECTOR_FUNCTION void reduce_strip(Combine how, int vectors, char *to, const char *from, int64_t stride,
                                  int64_t rows, int64_t columns, bool fresh) {
#define EACH_OF_STRIP UNROLLED for (int i = 0; i < vectors; i++)
#define STRIP_VECTOR(start) \
    vector_load((start) + (i < vectors - 1 ? i * VECTOR_BYTES : 4 * (columns - LANES)))
    vfloat totals[STRIP_VECTORS], even[STRIP_VECTORS], odd[STRIP_VECTORS];
    EACH_OF_STRIP totals[i] = fresh ? vector_identity(how) : STRIP_VECTOR(to);
    if (rows % 2) {
        EACH_OF_STRIP totals[i] = vector_combine(how, totals[i], STRIP_VECTOR(from));
        from += stride;
    }
    for (int64_t left = rows / 2; left > 0; left -= TERMS_IN_A_RUN) {
        EACH_OF_STRIP even[i] = STRIP_VECTOR(from), odd[i] = STRIP_VECTOR(from + stride);
        for (int64_t terms = left < TERMS_IN_A_RUN ? left : TERMS_IN_A_RUN; from += 2 * stride, --terms;) {
            EACH_OF_STRIP even[i] = vector_combine(how, even[i], STRIP_VECTOR(from));
            EACH_OF_STRIP odd[i] = vector_combine(how, odd[i], STRIP_VECTOR(from + stride));
        }
        EACH_OF_STRIP totals[i] = vector_combine(how, totals[i], vector_combine(how, even[i], odd[i]));
    }
    EACH_OF_STRIP vector_store(to + (i < vectors - 1 ? i * VECTOR_BYTES : 4 * (columns - LANES)), totals[i]);
}

/* to[c] = the total of column c, of which there are at least LANES. No strip leaves less than a vector, so
 * all columns take their terms in one order, and equal ones have equal totals. */
VECTOR_FUNCTION void reduce_columns(Combine how, char *to, const char *from, int64_t stride, int64_t rows,
                                    int64_t columns, bool fresh) {
    const int64_t wide = STRIP_VECTORS * LANES;
    for (; columns == wide || columns >= wide + LANES; columns -= wide, to += 4 * wide, from += 4 * wide)
        reduce_strip(how, STRIP_VECTORS, to, from, stride, rows, wide, fresh);
    for (int64_t width; columns > 0; columns -= width, to += 4 * width, from += 4 * width) {
        width = columns <= 2 * LANES ? columns : columns < 3 * LANES ? columns - LANES : 2 * LANES;
        reduce_strip(how, 2, to, from, stride, rows, width, fresh);
    }
}

/* The totals of up to LANES columns. Where many rows are adjacent, each vector takes in as many as it holds.
 */
VECTOR_FUNCTION vfloat total_narrow_columns(Combine how, const char *from, int64_t stride, int64_t rows,
                                            int columns) {
    if (2 * columns > LANES || stride != 4 * columns || rows < 4 * LANES)
        return combine_vectors(how, from, stride, rows, columns);
    int together = LANES / columns, left = (int)(rows % together);
    vfloat wide = combine_vectors(how, from, together * stride, rows / together, together * columns);
    wide = vector_combine(how, wide, vector_load_terms(how, from + (rows - left) * stride, left * columns));
    vfloat totals = wide;
    for (int i = 1; i < together; i++)
        totals = vector_combine(how, totals,
                                vector_permute(wide, (vector_lane_numbers() + i * columns) & (LANES - 1)));
    return totals;
}

/* Planes that follow each other at these distances. */
typedef struct Layers {
    int64_t count, to_stride, from_stride;
} Layers;

/* The same for each layer. Narrow planes have loops of their own, since they may be tiny. */
VECTOR_FUNCTION void reduce_layers(Combine how, char *to, const char *from, int64_t stride, int64_t rows,
                                   int64_t columns, Layers layers, bool fresh) {
#define FOR_EACH_LAYER \
    for (; layers.count > 0; layers.count--, to += layers.to_stride, from += layers.from_stride)
    if (columns > 2 * LANES) {
        FOR_EACH_LAYER reduce_columns(how, to, from, stride, rows, columns, fresh);
    } else if (columns > LANES) {
        FOR_EACH_LAYER reduce_strip(how, 2, to, from, stride, rows, columns, fresh);
    } else {
        FOR_EACH_LAYER {
            vfloat totals = total_narrow_columns(how, from, stride, rows, (int)columns);
            /* Where the results are adjacent, spare lanes may fall on those that are still to come. */
            bool may_overrun = fresh && layers.to_stride == 4 * columns && layers.count * columns >= LANES;
            deliver_totals(how, to, totals, may_overrun ? LANES : (int)columns, fresh);
        }
    }
}

#endif
