/* Both factors in blocks: `a` as bytes about 128, and `b` as 4 bits with whole zeros. Each part of a block is
 * summed exactly as integers, and then scaled. In these functions `rows`, `quads` and `has_dots` are
 * constants. */
#ifndef FUSEL_KERNELS_PRODUCTS_CODED_ROWS_H
#define FUSEL_KERNELS_PRODUCTS_CODED_ROWS_H

#include "kernels/products/coded_dots.h"

/* Two int16 hold the sum of a part: 16 * 128 * 15 fits each. */
enum { PART_QUADS = 8, STRIP_COLUMNS = HELD_VECTORS * LANES };

/* The terms in hand of STRIP_COLUMNS columns. A part is a block, or 32 terms of one. */
typedef struct PartStrip {
    vbits quads[BLOCK_DEPTH / 4][HELD_VECTORS];   /* less their zeros */
    vbits starts[BLOCK_DEPTH / 16][HELD_VECTORS]; /* of each part's sums, for the 128 */
    vfloat scales[BLOCK_DEPTH / 16][HELD_VECTORS];
    int64_t column;
} PartStrip;

/* Without dots, the total is two int16. */
VECTOR_FUNCTION vbits add_part_products(vbits total, vbits a, vbits b, bool has_dots) {
    return has_dots ? add_quad_products(total, a ^ DOT_ROW_FLIP * 0x01010101U, b)
                    : add_small_products(total, a, b);
}

/* The lower four nibbles of each lane, as bytes. */
VECTOR_FUNCTION vcodes spread_nibbles(vbits x) {
    x = (x & 0xff) | (x << 8 & 0xff0000);
    return (vcodes)((x | x << 4) & 0x0f0f0f0f);
}

VECTOR_FUNCTION void decode_parts(const ProductBlock *block, PartStrip *strip, int j, int quads,
                                  bool has_dots) {
    CodedColumns columns = coded_columns(block, strip->column + (int64_t)j * LANES, LANES);
    vfloat words[LANES];
    for (int64_t part = 0, word = 0; word < block->terms / 8; part++) {
        int64_t own = ((block->term + 8 * word) >> columns.shift) - (block->term >> columns.shift);
        vint zero = __builtin_convertvector(values_of_block(columns.zeros, own, columns.count), vint);
        vcodes zeros = (vcodes)(zero * 0x01010101);
        vcodes sums = {0};
        for (int k = 0; k < quads; k += 2, word++) {
            if (word % LANES == 0) load_words(&columns, word, block->terms / 8 - word, words);
            vcodes low = spread_nibbles((vbits)words[word % LANES]) - zeros;
            vcodes high = spread_nibbles((vbits)words[word % LANES] >> 16) - zeros;
            strip->quads[2 * word][j] = (vbits)low, strip->quads[2 * word + 1][j] = (vbits)high;
            sums += low + high;
        }
        vbits start = add_part_products((vbits){0}, (vbits){0} + 0x80808080U, (vbits)sums, has_dots);
        strip->starts[part][j] = has_dots ? -start : (vbits) - (vushorts)start;
        strip->scales[part][j] = values_of_block(columns.scales, own, columns.count);
    }
}

static __attribute__((noinline, unused)) void store_part_totals(const ProductBlock *block, int64_t column,
                                                                int64_t row, const float *totals, int rows) {
    for (int i = 0; i < rows; i++, totals += STRIP_COLUMNS) {
        float *to = (float *)block->c + (row + i) * block->c_stride + (column - block->column);
        int64_t count = product_least(block->column + block->columns - column, STRIP_COLUMNS), j = 0;
        for (; j + LANES <= count; j += LANES)
            vector_store(to + j, block->term ? vector_load(totals + j) + vector_load(to + j)
                                             : vector_load(totals + j));
        for (; j < count; j++) to[j] = block->term ? totals[j] + to[j] : totals[j];
    }
}

VECTOR_FUNCTION void multiply_held_parts(const ProductBlock *block, const PartStrip *strip, int64_t row,
                                         int rows, int quads, bool has_dots) {
    const Product *product = block->product;
    int64_t pitch = product->a_row_stride, scale_pitch = product->a_scale.column_stride;
    int shift = __builtin_ctzll((uint64_t)product->block_terms);
    const char *a = block->a + row * pitch + block->term;
    const float *a_scales =
        (const float *)block->operands[product->a_scale.operand] + (block->row + row) * scale_pitch;
    vfloat totals[HELD_ROWS][HELD_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++) totals[i][j] =
        (vfloat){0};
    for (int64_t part = 0, quad = 0; quad < block->terms / 4; part++) {
        const float *a_scale = a_scales + ((block->term + 4 * quad) >> shift);
        vbits sums[HELD_ROWS][HELD_VECTORS];
        UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++) sums[i][j] =
            strip->starts[part][j];
        _Pragma("GCC unroll 2") for (int64_t end = quad + quads; quad < end; quad++) {
            UNROLLED for (int i = 0; i < rows; i++) {
                vbits factor = (vbits)vector_load_splat(a + i * pitch + 4 * quad);
                UNROLLED for (int j = 0; j < HELD_VECTORS; j++) sums[i][j] =
                    add_part_products(sums[i][j], factor, strip->quads[quad][j], has_dots);
            }
        }
        __asm__("" : "+m"(totals)); /* the registers are for the sums */
        UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++) {
            vbits sum = has_dots ? sums[i][j] : sum_pairs(sums[i][j]);
            vfloat scaled = __builtin_convertvector((vint)sum, vfloat) * strip->scales[part][j];
            totals[i][j] =
                vector_multiply_add(scaled, vector_load_splat(a_scale + i * scale_pitch), totals[i][j]);
        }
    }
    store_part_totals(block, strip->column, row, (const float *)totals, rows);
}

VECTOR_FUNCTION void multiply_parts(ProductBlock block, bool has_dots) {
    int quads = (int)product_least(block.product->block_terms / 4, PART_QUADS);
    int64_t depth = block.product->depth, end = block.column + block.columns;
    PartStrip strip;
    for (block.term = 0; block.term < depth; block.term += block.terms) {
        if (block.term > LONG_DEPTH && PRODUCT_INTERRUPTED()) return;
        block.terms = product_least(depth - block.term, BLOCK_DEPTH);
        for (strip.column = block.column; strip.column < end; strip.column += STRIP_COLUMNS) {
            if (end - strip.column <= STRIP_COLUMNS - LANES)
                __builtin_memset(&strip, 0, __builtin_offsetof(PartStrip, column));
            for (int j = 0; j < HELD_VECTORS && strip.column + (int64_t)j * LANES < end; j++)
                decode_parts(&block, &strip, j, quads, has_dots);
            int64_t row = 0;
            for (; block.rows - row >= HELD_ROWS; row += HELD_ROWS)
                multiply_held_parts(&block, &strip, row, HELD_ROWS, quads, has_dots);
            for (; block.rows - row >= 2; row += 2)
                multiply_held_parts(&block, &strip, row, 2, quads, has_dots);
            if (row < block.rows) multiply_held_parts(&block, &strip, row, 1, quads, has_dots);
        }
    }
}

static __attribute__((noinline, unused)) void dot_coded_rows(const ProductBlock *block) {
    for (int64_t i = 0; i < block->rows; i++)
        dot_coded_columns(product_some_rows(*block, i, 1, sizeof(float)), 4, true);
}

static __attribute__((noinline, unused)) void product_multiply_coded_rows(ProductBlock block) {
    if (block.product->method == PRODUCT_BY_DOTS && codes_follow_each_other(block.product))
        dot_coded_rows(&block);
    else if (PRODUCT_HAS_BYTE_DOTS())
        multiply_parts(block, true);
    else
        multiply_parts(block, false);
}

#endif
