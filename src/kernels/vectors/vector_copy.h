/* Copies between strided planes: rows of any width, broadcasts and transposes. Every bit is kept. */
#ifndef FUSEL_KERNELS_VECTORS_VECTOR_COPY_H
#define FUSEL_KERNELS_VECTORS_VECTOR_COPY_H

#include "kernels/vectors/vector_memory.h"

/* Strides are in bytes. The two sides do not overlap. */
typedef struct PlaneCopy {
    char *to;
    const char *from;
    int64_t to_row, to_column, from_row, from_column;
    int64_t rows, columns;
    int size; /* of an element: 1, 2, 4 or 8 */
} PlaneCopy;

#define FOR_EACH_ROW(copy) \
    for (; (copy).rows > 0; (copy).rows--, (copy).to += (copy).to_row, (copy).from += (copy).from_row)

VECTOR_FUNCTION void copy_sized_elements(PlaneCopy copy, int size) {
    FOR_EACH_ROW (copy) {
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < copy.columns; i++)
            __builtin_memcpy(copy.to + i * copy.to_column, copy.from + i * copy.from_column, size);
    }
}

static inline void copy_elements(PlaneCopy copy) {
    if (copy.columns < 8 && copy.rows > copy.columns) /* the longer loop goes inside */
        copy = (PlaneCopy){copy.to,       copy.from,    copy.to_column, copy.to_row, copy.from_column,
                           copy.from_row, copy.columns, copy.rows,      copy.size};
    switch (copy.size) {
    case 1: copy_sized_elements(copy, 1); break;
    case 2: copy_sized_elements(copy, 2); break;
    case 4: copy_sized_elements(copy, 4); break;
    default: copy_sized_elements(copy, 8);
    }
}

/* The width is chosen outside the loop, so that a narrow row costs two moves and no branch. */
static inline void copy_rows(PlaneCopy copy) {
    int64_t bytes = copy.columns * copy.size;
    if (bytes >= 8 * VECTOR_BYTES) { /* long enough to be worth aligned stores */
        FOR_EACH_ROW (copy) {
            int64_t head = (int64_t)(-(uintptr_t)copy.to % VECTOR_BYTES);
            vector_store(copy.to, vector_load(copy.from));
            copy_bytes(copy.to + head, copy.from + head, bytes - head);
        }
    } else if (bytes < 8 || bytes > 2 * VECTOR_BYTES) {
        FOR_EACH_ROW (copy) copy_bytes(copy.to, copy.from, bytes);
    } else if (bytes <= 16) {
        FOR_EACH_ROW (copy) copy_ends(copy.to, copy.from, bytes, 8);
    } else if (bytes <= 32) {
        FOR_EACH_ROW (copy) copy_ends(copy.to, copy.from, bytes, 16);
    } else if (LANES > 8 && bytes <= 64) {
        FOR_EACH_ROW (copy) copy_ends(copy.to, copy.from, bytes, 32);
    } else {
        FOR_EACH_ROW (copy) {
            vector_store(copy.to, vector_load(copy.from));
            vector_store(copy.to + bytes - VECTOR_BYTES, vector_load(copy.from + bytes - VECTOR_BYTES));
        }
    }
}

/* One narrow row, many times over with no gaps: after the first few, what is done is copied whole. */
static inline void repeat_row(PlaneCopy copy) {
    int64_t bytes = copy.rows * copy.to_row;
    copy.rows = 2 * LANES;
    copy_rows(copy);
    for (int64_t done = copy.rows * copy.to_row; done < bytes; done *= 2)
        copy_bytes(copy.to + done, copy.to, done < bytes - done ? done : bytes - done);
}

/* A vector full of one element. */
VECTOR_FUNCTION vfloat vector_repeat(const char *element, int size) {
    typedef uint64_t vlong __attribute__((vector_size(VECTOR_BYTES)));
    if (size == 4) return vector_load_splat(element);
    if (size == 1) return vector_splat_bits(*(const uint8_t *)element * 0x01010101U);
    uint16_t half;
    uint64_t whole;
    __builtin_memcpy(&half, element, sizeof half);
    if (size == 2) return vector_splat_bits(half * 0x00010001U);
    __builtin_memcpy(&whole, element, sizeof whole);
    return (vfloat)((vlong){0} + whole);
}

#if VECTOR_AVX
/* Adjacent short rows of 4-byte elements, in groups of LANES rows. Vector `i` of each group is the same
 * permutation of a few rows' values: of at most four with AVX2, whose permutations across halves are slow.
 * Leaves the remaining rows in `copy`. */
VECTOR_FUNCTION void spread_rows(PlaneCopy *copy) {
    int columns = (int)copy->columns;
    int64_t groups = copy->rows / LANES, group_bytes = columns * VECTOR_BYTES;
    vfloat lanes = __builtin_convertvector(vector_lane_numbers(), vfloat) + 0.5F;
    for (int i = 0; i < columns; i++, lanes += LANES) {
        vint rows = __builtin_convertvector(lanes * (1.0F / (float)columns), vint);
        int first = LANES > 8 ? 0 : rows[0] < 4 ? rows[0] : 4;
        vint picks = LANES > 8 ? rows : (rows - first) * 0x04040404 + 0x03020100;
        char *to = copy->to + i * VECTOR_BYTES;
        const char *from = copy->from + 4 * first;
        _Pragma("GCC unroll 4") for (int64_t group = 0; group < groups; group++) {
            vfloat spread;
#if VECTOR_AVX == 512
            __asm__("vpermps %2, %1, %0"
                    : "=v"(spread)
                    : "v"(picks), "v"(vector_load(from + group * VECTOR_BYTES)));
#else
            __asm__("vbroadcastf128 %2, %0; vpshufb %1, %0, %0"
                    : "=&x"(spread)
                    : "x"(picks), "m"(*(const vhalves *)(from + group * VECTOR_BYTES)));
#endif
            vector_store(to + group * group_bytes, spread);
        }
    }
    copy->rows -= groups * LANES, copy->from += groups * VECTOR_BYTES, copy->to += groups * group_bytes;
}
#endif

/* Each row repeats one element. */
static inline void fill_rows(PlaneCopy copy) {
    int64_t bytes = copy.columns * copy.size;
#if VECTOR_AVX
    bool adjacent = copy.size == 4 && copy.from_row == 4 && copy.to_row == bytes;
    if (adjacent && copy.columns > 1 && copy.columns < 2 * LANES && copy.rows >= LANES) spread_rows(&copy);
#endif
#if VECTOR_AVX == 512
    if (copy.size == 4 && bytes < VECTOR_BYTES) {
        FOR_EACH_ROW (copy) vector_store_first(copy.to, vector_load_splat(copy.from), (int)copy.columns);
    }
#endif
    FOR_EACH_ROW (copy) {
        vfloat repeated = vector_repeat(copy.from, copy.size);
        if (bytes < VECTOR_BYTES) {
            vfloat in_memory = repeated;
            copy_bytes(copy.to, (const char *)&in_memory, bytes);
            continue;
        }
        for (int64_t i = 0; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES) vector_store(copy.to + i, repeated);
        vector_store(copy.to + bytes - VECTOR_BYTES, repeated);
    }
}

VECTOR_FUNCTION void transpose_square(char *to, int64_t to_row, const char *from, int64_t from_column) {
    vfloat square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = vector_load(from + i * from_column);
    vector_transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) vector_store(to + i * to_row, square[i]);
}

/* Narrow elements go in squares of 16 bytes a side. Each round zips the upper rows with the lower. */
typedef uint8_t sixteen_bytes __attribute__((vector_size(16), aligned(1), may_alias));

#define ZIPPED(i, size, half) ((i) / (size) % 2 * 16 + (half)*8 + (i) / (2 * (size)) * (size) + (i) % (size))
#define ZIPPED_FOUR(i, ...) \
    ZIPPED(i, __VA_ARGS__), ZIPPED(i + 1, __VA_ARGS__), ZIPPED(i + 2, __VA_ARGS__), ZIPPED(i + 3, __VA_ARGS__)
#define ZIPPED_ALL(...)                                                                    \
    ZIPPED_FOUR(0, __VA_ARGS__), ZIPPED_FOUR(4, __VA_ARGS__), ZIPPED_FOUR(8, __VA_ARGS__), \
        ZIPPED_FOUR(12, __VA_ARGS__)
#define ZIP(a, b, size, half) SHUFFLE(sixteen_bytes, a, b, ZIPPED_ALL(size, half))

VECTOR_FUNCTION void transpose_narrow_square(char *to, int64_t to_row, const char *from, int64_t from_column,
                                             int size) {
    const int side = 16 / size, rounds = size == 1 ? 4 : 3;
    sixteen_bytes rows[16], zipped[16];
    UNROLLED for (int i = 0; i < side; i++) rows[i] = *(const sixteen_bytes *)(from + i * from_column);
    UNROLLED for (int round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < side / 2; i++) {
            sixteen_bytes a = rows[i], b = rows[i + side / 2];
            zipped[2 * i] = size == 1 ? ZIP(a, b, 1, 0) : ZIP(a, b, 2, 0);
            zipped[2 * i + 1] = size == 1 ? ZIP(a, b, 1, 1) : ZIP(a, b, 2, 1);
        }
        UNROLLED for (int i = 0; i < side; i++) rows[i] = zipped[i];
    }
    UNROLLED for (int i = 0; i < side; i++) * (sixteen_bytes *)(to + i * to_row) = rows[i];
}

static inline int side_of_square(int size) {
    return size == 4 ? LANES : 16 / size;
}

/* For at least one whole square. Squares at an edge overlap their neighbours. */
VECTOR_FUNCTION void transpose_sized_plane(PlaneCopy copy, int size) {
    const int side = side_of_square(size);
    for (int64_t column = 0; column < copy.columns; column += side) {
        if (column > copy.columns - side) column = copy.columns - side;
        for (int64_t row = 0; row < copy.rows; row += side) {
            if (row > copy.rows - side) row = copy.rows - side;
            char *to = copy.to + row * copy.to_row + size * column;
            const char *from = copy.from + column * copy.from_column + size * row;
            if (size == 4)
                transpose_square(to, copy.to_row, from, copy.from_column);
            else
                transpose_narrow_square(to, copy.to_row, from, copy.from_column, size);
        }
    }
}

static inline bool has_whole_square(PlaneCopy copy) {
    return copy.size < 8 && copy.rows >= side_of_square(copy.size) &&
           copy.columns >= side_of_square(copy.size);
}

static inline void transpose_plane(PlaneCopy copy) {
    if (copy.size == 4)
        transpose_sized_plane(copy, 4);
    else if (copy.size == 2)
        transpose_sized_plane(copy, 2);
    else
        transpose_sized_plane(copy, 1);
}

/* Of 4-byte elements, where one side of the plane is short of a square. */
static inline bool has_most_of_square(PlaneCopy copy) {
    return LANES > 8 && copy.size == 4 && copy.rows >= LANES / 2 && copy.columns >= LANES / 2;
}

static inline void transpose_part_squares(PlaneCopy copy) {
    for (int64_t column = 0; column < copy.columns; column += LANES)
        for (int64_t row = 0; row < copy.rows; row += LANES) {
            int rows = copy.rows - row < LANES ? (int)(copy.rows - row) : LANES;
            int columns = copy.columns - column < LANES ? (int)(copy.columns - column) : LANES;
            char *to = copy.to + row * copy.to_row + 4 * column;
            const char *from = copy.from + column * copy.from_column + 4 * row;
            vfloat square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] =
                i < columns ? vector_load_first(from + i * copy.from_column, rows) : (vfloat){0};
            vector_transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) {
                if (i < rows) vector_store_first(to + i * copy.to_row, square[i], columns);
            }
        }
}

/* A row of up to this many 4-byte elements is put together in registers. */
enum { MOST_INTERLEAVED = 8 };

/* Gives the first lanes of `count` vectors, `apart` apart, then their second lanes, and so on. With an odd
 * count each element has a lane of its own in the result, so one permutation of each vector is enough. */
VECTOR_FUNCTION void interleave_odd_count(vfloat *out, const vfloat *in, int count, int apart) {
    UNROLLED for (int k = 0; k < count; k++) {
        vint picks, targets;
        UNROLLED for (int i = 0; i < LANES; i++) picks[(i * count + k) % LANES] = i,
                                                                         targets[(i * count + k) % LANES] =
                                                                             (i * count + k) / LANES;
        vfloat spread = count == 1 ? in[0] : vector_permute(in[k * apart], picks);
        UNROLLED for (int j = 0; j < count; j++) out[j] =
            k ? vector_select(targets == j, spread, out[j]) : spread;
    }
}

/* Any other count is an odd one, doubled by zipping. */
VECTOR_FUNCTION void vectors_interleave(vfloat *out, const vfloat *in, int count) {
#define ZIPPED_LOW(i) ((i) / 2 + (i) % 2 * LANES)
#define ZIPPED_HIGH(i) (ZIPPED_LOW(i) + LANES / 2)
    const int runs = count & -count;
    UNROLLED for (int run = 0; run < runs; run++)
        interleave_odd_count(out + run * (count / runs), in + run, count / runs, runs);
    UNROLLED for (int round = 0; round < 3; round++) {
        if (1 << round >= runs) break;
        vfloat before[MOST_INTERLEAVED];
        UNROLLED for (int i = 0; i < count; i++) before[i] = out[i];
        UNROLLED for (int i = 0; i < count / 2; i++) {
            out[2 * i] = VECTOR_SHUFFLE(before[i], before[i + count / 2], ZIPPED_LOW);
            out[2 * i + 1] = VECTOR_SHUFFLE(before[i], before[i + count / 2], ZIPPED_HIGH);
        }
    }
}

static inline bool copy_interleaves(PlaneCopy copy) {
    return copy.size == 4 && copy.from_row == 4 && copy.to_column == 4 && copy.to_row == 4 * copy.columns &&
           copy.columns > 1 && copy.columns <= MOST_INTERLEAVED && copy.rows >= LANES;
}

/* The last group of rows overlaps the one before. */
VECTOR_FUNCTION void interleave_columns(PlaneCopy copy, int columns) {
    for (int64_t row = 0; row < copy.rows; row += LANES) {
        if (row > copy.rows - LANES) row = copy.rows - LANES;
        vfloat in[MOST_INTERLEAVED], out[MOST_INTERLEAVED];
        UNROLLED for (int i = 0; i < columns; i++) in[i] =
            vector_load(copy.from + i * copy.from_column + 4 * row);
        vectors_interleave(out, in, columns);
        UNROLLED for (int i = 0; i < columns; i++)
            vector_store(copy.to + 4 * columns * row + i * VECTOR_BYTES, out[i]);
    }
}

static inline void interleave_plane(PlaneCopy copy) {
    switch (copy.columns) {
    case 2: interleave_columns(copy, 2); break;
    case 3: interleave_columns(copy, 3); break;
    case 4: interleave_columns(copy, 4); break;
    case 5: interleave_columns(copy, 5); break;
    case 6: interleave_columns(copy, 6); break;
    case 7: interleave_columns(copy, 7); break;
    default: interleave_columns(copy, 8);
    }
}

/* Rows of 4-byte elements that lie -1, 2, 3 or 4 apart. A vector reads past its last element, so a row's own
 * last is copied alone. */
VECTOR_FUNCTION void copy_rows_in_steps(PlaneCopy copy, int step) {
#define LANE_BACKWARDS(i) (LANES - 1 - (i))
    int64_t last = copy.columns - 1;
    FOR_EACH_ROW (copy) {
        for (int64_t i = 0; i < last; i += LANES) {
            if (i > last - LANES) i = last - LANES;
            vfloat x = step < 0 ? vector_load(copy.from - 4 * (i + LANES - 1))
                                : vector_load_column(copy.from + 4 * i * step, step);
            vector_store(copy.to + 4 * i, step < 0 ? VECTOR_SHUFFLE(x, x, LANE_BACKWARDS) : x);
        }
        __builtin_memcpy(copy.to + 4 * last, copy.from + 4 * last * step, 4);
    }
}

static inline void copy_strided_rows(PlaneCopy copy) {
    switch (copy.size == 4 && copy.columns > LANES ? copy.from_column : 0) {
    case -4: copy_rows_in_steps(copy, -1); break;
    case 8: copy_rows_in_steps(copy, 2); break;
    case 12: copy_rows_in_steps(copy, 3); break;
    case 16: copy_rows_in_steps(copy, 4); break;
    default: copy_elements(copy);
    }
}

static inline void copy_plane(PlaneCopy copy) {
    bool to_rows = copy.to_column == copy.size;
    bool repeats = copy.from_row == 0 && copy.to_row == copy.columns * copy.size && copy.rows > 4 * LANES;
    if (to_rows && copy.from_column == copy.size && repeats && copy.to_row < VECTOR_BYTES)
        repeat_row(copy);
    else if (to_rows && copy.from_column == copy.size)
        copy_rows(copy);
    else if (to_rows && copy.from_column == 0)
        fill_rows(copy);
    else if (copy_interleaves(copy))
        interleave_plane(copy);
    else if (to_rows && copy.from_row == copy.size && has_whole_square(copy))
        transpose_plane(copy);
    else if (to_rows && copy.from_row == copy.size && has_most_of_square(copy))
        transpose_part_squares(copy);
    else if (to_rows)
        copy_strided_rows(copy);
    else
        copy_elements(copy);
}

#endif
