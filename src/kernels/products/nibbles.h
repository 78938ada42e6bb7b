/* A float32 `b` that is held as codes of 4 bits, with a scale and a zero for each block of a column. A
 * column's codes follow each other, the lower half of a byte first. They are read where they lie, so nothing
 * is packed.
 */
#ifndef FUSEL_KERNELS_PRODUCTS_NIBBLES_H
#define FUSEL_KERNELS_PRODUCTS_NIBBLES_H

#include "kernels/products/registers.h"

/* A lane holds one word of codes, and a vector one chunk. */
enum {
    WORD_TERMS = 8,
    CHUNK_TERMS = WORD_TERMS * LANES,
    CHUNK_FLOATS = CHUNK_TERMS + LANES,
    HELD_COLUMNS = 4
};

typedef struct NibbleColumn {
    const char *codes;
    const float *scales, *zeros;
} NibbleColumn;

/* Columns past the last repeat it. */
VECTOR_FUNCTION NibbleColumn nibble_column(const ProductBlock *block, int64_t column) {
    const Product *product = block->product;
    column = product_least(column, product->columns - 1);
    return (NibbleColumn){
        block->b + column * product->b_column_stride,
        (const float *)block->operands[product->b_scale.operand] + column * product->b_scale.column_stride,
        (const float *)block->operands[product->b_zero.operand] + column * product->b_zero.column_stride};
}

/* Many rows: some terms and columns are decoded into panels, for the usual loops. */

static inline void decode_columns(const ProductBlock *block, int64_t first, float *to) {
    const Product *product = block->product;
    int shift = __builtin_ctzll((uint64_t)product->block_terms);
    NibbleColumn columns[LANES];
    for (int j = 0; j < LANES; j++) columns[j] = nibble_column(block, first + j);
    vfloat scales = {0}, zeros = {0};
    for (int64_t term = block->term; term < block->term + block->terms; term += WORD_TERMS) {
        if (term == block->term || !(term & (product->block_terms - 1))) {
#define SCALE_OF_COLUMN(j) columns[j].scales[term >> shift]
#define ZERO_OF_COLUMN(j) columns[j].zeros[product->b_zero.column_stride ? term >> shift : 0]
            scales = (vfloat){EACH_LANE(SCALE_OF_COLUMN)};
            zeros = (vfloat){EACH_LANE(ZERO_OF_COLUMN)};
        }
        typedef uint32_t Word __attribute__((aligned(1), may_alias));
#define WORD_OF_COLUMN(j) *(const Word *)(columns[j].codes + term / 2)
        vbits words = {EACH_LANE(WORD_OF_COLUMN)};
        UNROLLED for (int k = 0; k < WORD_TERMS; k++, to += PANEL_COLUMNS)
            vector_store(to, (__builtin_convertvector((vint)(words >> 4 * k & 15), vfloat) - zeros) * scales);
    }
}

/* Like product_find_panels. */
static __attribute__((noinline, unused)) Panels product_decode_panels(ProductBlock *block) {
    int64_t first = block->column - block->column % PANEL_COLUMNS, panel = block->terms * PANEL_COLUMNS;
    int64_t count = product_least(block->column + block->columns - first, PACKED_COLUMNS);
    float *to = (float *)(block->scratch + block->rooms.b);
    for (int64_t j = 0; j < count; j += LANES)
        decode_columns(block, first + j, to + j / PANEL_COLUMNS * panel + j % PANEL_COLUMNS);
    block->columns = first + count - block->column;
    return (Panels){(const char *)to, first, PANEL_COLUMNS * sizeof *to, panel * (int64_t)sizeof *to, 0};
}

/* One row: each column is a dot product.
 *
 * A code is only masked where it lies in half a word, so it comes out 16^k times too large. The row is laid
 * out to match, and divided by as much; after each chunk come the sums by which the zeros are multiplied. */

/* False if the row is so large, or not finite, that taking the zeros off afterwards might overflow. */
static inline bool lay_out_row(const ProductBlock *block, float *to) {
    const float *a = (const float *)block->a;
    int64_t depth = block->product->depth, stride = block->a_depth_stride;
    float terms[CHUNK_TERMS + LANES] = {0};
    vint moderate = ~(vint){0};
    for (int64_t first = 0; first < depth; first += CHUNK_TERMS, to += CHUNK_FLOATS) {
        if (stride == 1 && depth - first >= CHUNK_TERMS)
            UNROLLED for (int k = 0; k < CHUNK_TERMS; k += LANES)
                vector_store(terms + k, vector_load(a + first + k));
        else
            for (int k = 0; k < CHUNK_TERMS; k++) terms[k] = first + k < depth ? a[(first + k) * stride] : 0;
        vfloat sums = {0}, square[LANES];
        UNROLLED for (int k = 0; k < WORD_TERMS; k++) {
            if (k % LANES == 0) {
                UNROLLED for (int j = 0; j < LANES; j++) square[j] = vector_load(&terms[j * WORD_TERMS + k]);
                vector_transpose(square);
            }
            sums += square[k % LANES];
            moderate &= vector_ABS(square[k % LANES]) < 0x1p100F;
            vector_store(&to[k * LANES], square[k % LANES] * (1.0F / (float)(1 << 4 * (k % 4))));
        }
        vector_store(to + CHUNK_TERMS, -sums);
    }
    return !vector_any(~moderate);
}

/* For each lane of a chunk that has `parts` blocks, or lies within one. None is read past `last`. */
VECTOR_FUNCTION vfloat spread_over_blocks(const float *values, int parts, int64_t last) {
    vfloat spread = vector_load_splat(values);
    UNROLLED for (int i = 1; i < parts; i++) spread =
        vector_select(vector_lane_numbers() >= i * LANES / parts,
                      vector_load_splat(values + product_least(i, last)), spread);
    return spread;
}

/* `words` is LANES but in a last chunk. `parts` and `many_zeros` are constants. */
VECTOR_FUNCTION void add_chunk(vfloat totals[HELD_COLUMNS], const NibbleColumn columns[HELD_COLUMNS],
                               const float *row, int64_t term, int64_t block, int words, int parts,
                               bool many_zeros) {
    int64_t last = words == LANES ? parts : (words * parts - 1) / LANES;
    vbits codes[HELD_COLUMNS];
    vfloat sums[HELD_COLUMNS];
    UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) {
        const char *at = columns[j].codes + (term >> 1);
        codes[j] = (vbits)(words == LANES ? vector_load(at) : vector_load_first(at, words));
        sums[j] = vector_load(row + CHUNK_TERMS) *
                  (many_zeros ? spread_over_blocks(columns[j].zeros + block, parts, last)
                              : vector_load_splat(columns[0].zeros));
    }
    UNROLLED for (int k = 0; k < WORD_TERMS; k++) UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) {
        if (k == WORD_TERMS / 2) codes[j] >>= 16;
        vfloat code = __builtin_convertvector((vint)(codes[j] & 15U << 4 * (k % 4)), vfloat);
        sums[j] = vector_multiply_add(code, vector_load(&row[k * LANES]), sums[j]);
    }
    UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) totals[j] =
        vector_multiply_add(sums[j], spread_over_blocks(columns[j].scales + block, parts, last), totals[j]);
}

VECTOR_FUNCTION void dot_nibbles(const ProductBlock *block, const float *laid_out, int parts,
                                 bool many_zeros) {
    int64_t depth = block->product->depth, whole = depth - depth % CHUNK_TERMS;
    int shift = __builtin_ctzll((uint64_t)block->product->block_terms);
    for (int64_t first = 0; first < block->columns; first += HELD_COLUMNS) {
        NibbleColumn columns[HELD_COLUMNS];
        vfloat totals[HELD_COLUMNS] = {{0}};
        UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) columns[j] =
            nibble_column(block, block->column + first + j);
        uintptr_t codes_ahead = (uintptr_t)columns[0].codes + HELD_COLUMNS * depth / 2 + STREAM_DISTANCE;
        uintptr_t scales_ahead =
            (uintptr_t)(columns[0].scales) + 4 * HELD_COLUMNS * (depth >> shift) + STREAM_DISTANCE;
        const float *row = laid_out;
        for (int64_t term = 0; term < whole; term += CHUNK_TERMS, row += CHUNK_FLOATS) {
            UNROLLED for (int line = 0; line < HELD_COLUMNS * VECTOR_BYTES; line += 64)
                product_prefetch(codes_ahead + HELD_COLUMNS / 2 * term + line);
            product_prefetch(scales_ahead + 4 * HELD_COLUMNS * (term >> shift));
            add_chunk(totals, columns, row, term, term >> shift, LANES, parts, many_zeros);
        }
        if (whole < depth)
            add_chunk(totals, columns, row, whole, whole >> shift, (int)(depth - whole) / WORD_TERMS, parts,
                      many_zeros);
        vfloat sums = vector_evens(totals[0], totals[1], 0) + vector_odds(totals[0], totals[1], 0);
        vfloat others = vector_evens(totals[2], totals[3], 0) + vector_odds(totals[2], totals[3], 0);
        sums = vector_evens(sums, others, 1) + vector_odds(sums, others, 1);
        UNROLLED for (int level = 2; level < VECTOR_LEVELS; level++) sums =
            vector_evens(sums, sums, level) + vector_odds(sums, sums, level);
        vector_store_first((float *)block->c + first, sums,
                           (int)product_least(block->columns - first, HELD_COLUMNS));
    }
}

/* The block's first row. False if that is left for the usual loops. */
static __attribute__((noinline, unused)) bool product_dot_nibbles(const ProductBlock *block) {
    float *row = (float *)(block->scratch + block->rooms.a);
    if (!lay_out_row(block, row)) return false;
    int64_t parts = (CHUNK_TERMS + block->product->block_terms - 1) / block->product->block_terms;
#define PARTS_CASE(count)                           \
    if ((count) <= LANES / 2 && parts == (count)) { \
        if (block->product->b_zero.column_stride)   \
            dot_nibbles(block, row, count, true);   \
        else                                        \
            dot_nibbles(block, row, count, false);  \
    }
    PARTS_CASE(1)
    PARTS_CASE(2)
    PARTS_CASE(4)
    PARTS_CASE(8)
#undef PARTS_CASE
    return true;
}

#endif
