/* In attention, keys that a mask hides have weights of zero. A block of such terms adds nothing, unless it
 * meets an infinity or a NaN in `b`. For float32. */
#ifndef FUSEL_KERNELS_PRODUCTS_MASKED_H
#define FUSEL_KERNELS_PRODUCTS_MASKED_H

#include "kernels/products/blocks.h"

/* The last row comes first, since a causal mask hides least from it. */
static inline bool product_terms_are_zero(const ProductBlock *block) {
    const Product *product = block->product;
    if (!product->a_is_tile || product->b_format != PRODUCT_FORMAT_PLAIN || block->a_depth_stride != 1 ||
        block->terms < LANES || block->rows <= HELD_ROWS)
        return false;
    for (int64_t i = block->rows - 1; i >= 0; i--) {
        const float *a = (const float *)block->a + i * block->a_row_stride + block->term;
        if (a[0] != 0) return false;
        vbits any = (vbits)vector_load(a + block->terms - LANES);
        for (int64_t k = 0; k + LANES < block->terms; k += LANES) any |= (vbits)vector_load(a + k);
        if (vector_any(any != 0)) return false;
    }
    return true;
}

/* Whole panels are read, as the loops may. */
static inline bool product_panels_are_finite(const ProductBlock *block, const Panels *panels) {
    vint finite = ~(vint){0};
    for (int64_t column = block->column - block->column % PANEL_COLUMNS;
         column < block->column + block->columns; column += PANEL_COLUMNS) {
        const char *b = product_column_in(panels, column, sizeof(float));
        for (int64_t k = 0; k < block->terms; k++, b += panels->term_stride) {
            UNROLLED for (int j = 0; j < PANEL_COLUMNS; j += LANES) finite &=
                vector_ABS(vector_load(b + j * sizeof(float))) < __builtin_inff();
        }
    }
    return !vector_any(~finite);
}

#endif
