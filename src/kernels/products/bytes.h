/* Products of 8-bit codes, each less its zero. The sums are exact in int32: nothing saturates.
 *
 * The loops multiply a - base by a signed b. The sums of b's columns then make up for the zero of `a`, and
 * those of a's rows for the zeros of `b`. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTES_H
#define FUSEL_KERNELS_PRODUCTS_BYTES_H

#include "kernels/products/byte_depthwise.h"
#include "kernels/products/byte_lines.h"
#include "kernels/products/byte_winograd.h"

static inline void take_off_column_zeros(const ProductBlock *block, const uint32_t *row_sums) {
    CodeStrip strip;
    for (int64_t column = block->column; column < block->column + block->columns; column += LANES) {
        place_code_strip(&strip, block, column);
        vbits zeros = (vbits)-quad_zeros(block, column);
        char *c = block->c;
        for (int64_t i = 0; i < block->rows; i++, c += block->c_stride * (int64_t)sizeof(int32_t))
            store_sums(&strip, c, 0, zeros * row_sums[i], true);
    }
}

static inline ProductBlock some_code_rows(ProductBlock block, int64_t first, int64_t most) {
    return product_some_rows(block, first, product_least(block.rows - first, most), sizeof(int32_t));
}

/* The terms in hand. */
static inline void multiply_code_terms(const ProductBlock *block, CodeRows *rows, uint32_t *row_sums) {
    CodeMatrix a = form_code_rows(block, rows, row_sums);
    for (int64_t column = block->column, end = column + block->columns; column < end;) {
        ProductBlock part = product_some_columns(*block, column, end, sizeof(int32_t));
        QuadPanels panels = find_quads(&part);
        if (rows->form == CODES_FOR_AMX)
            amx_multiply_code_panels(&part, &panels, rows, a);
        else
            multiply_code_panels(&part, &panels, rows, a);
        column += part.columns;
    }
}

/* For at most BLOCK_ROWS rows. The terms are cut evenly, at whole lines. */
static inline void multiply_code_rows(ProductBlock block, CodeForm form) {
    int64_t depth = block.product->depth, rounds = (depth + CODE_DEPTH - 1) / CODE_DEPTH;
    int64_t most = product_round_up((depth - 1) / rounds + 1, 64);
    /* AMX takes rows so fast that their copies must not leave the first-level cache. */
    bool in_bands = form == CODES_FOR_AMX && product_reads_image(block.product) && whole_quads(&block);
    int64_t band = in_bands ? AMX_SIDE : BLOCK_ROWS;
    bool has_zeros = has_quad_zeros(&block);
    uint32_t row_sums[BLOCK_ROWS];
    CodeRows rows = code_rows_for(&block, form);
    for (block.term = 0; block.term < depth; block.term += block.terms) {
        if (block.term > LONG_DEPTH && PRODUCT_INTERRUPTED()) return;
        block.terms = product_least(depth - block.term, most);
        for (int64_t row = 0; row < block.rows; row += band) {
            ProductBlock some = some_code_rows(block, row, band);
            multiply_code_terms(&some, &rows, has_zeros ? row_sums + row : 0);
        }
    }
    if (has_zeros) take_off_column_zeros(&block, row_sums);
}

static __attribute__((noinline, unused)) void multiply_codes(const ProductBlock *block, CodeForm form) {
    int64_t most = form == CODES_FOR_AMX ? BLOCK_ROWS - BLOCK_ROWS % AMX_SIDE : BLOCK_ROWS;
    for (int64_t row = 0; row < block->rows; row += most)
        multiply_code_rows(some_code_rows(*block, row, most), form);
    if (form == CODES_FOR_AMX) amx_end_codes();
}

/* Any product of bytes. In Winograd's method a block of few lines would waste most of its squares. */
static __attribute__((unused)) void product_multiply_bytes(ProductBlock block) {
    const Product *product = block.product;
    if (product->method == PRODUCT_DEPTHWISE) {
        multiply_codes_depthwise(block);
        return;
    }
    CodeForm form = amx_suits_codes(&block)   ? CODES_FOR_AMX
                    : PRODUCT_HAS_BYTE_DOTS() ? CODES_FOR_DOTS
                    : PRODUCT_CLIPS_BYTES     ? CODES_CLIPPED
                                              : CODES_IN_PAIRS;
    bool in_squares = form >= CODES_CLIPPED && product_suits_byte_winograd(product) &&
                      block.rows >= LEAST_SQUARED_ROWS && block.rows >= 3 * product->spatial[CODE_X].places;
    const char *quads = in_squares ? whole_quads(&block) : 0;
    if (form == CODES_FOR_AMX && amx_suits_lines(&block))
        amx_convolve_lines(&block);
    else if (quads)
        multiply_codes_by_winograd(&block, quads);
    else
        multiply_codes(&block, form);
}

#endif
