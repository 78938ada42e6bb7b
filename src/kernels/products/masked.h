/* In attention, keys that a mask hides have weights of zero. Such terms add nothing, unless they meet an
 * infinity or a NaN in `b`. For float32. */
#ifndef FUSEL_KERNELS_PRODUCTS_MASKED_H
#define FUSEL_KERNELS_PRODUCTS_MASKED_H

#include "kernels/products/blocks.h"

/* How many of the terms in hand are left when those at the end that are zero in all rows are dropped, by
 * whole vectors. The last row comes first, since a causal mask hides least from it. */
static inline int64_t product_terms_before_zeros(const ProductBlock *block) {
    int64_t left = 0;
    for (int64_t i = block->rows - 1; i >= 0 && left < block->terms; i--) {
        const float *a = (const float *)block->a + i * block->a_row_stride + block->term;
        int64_t end = block->terms;
        while (end > left && end >= LANES && !vector_any((vint)vector_load(a + end - LANES) != 0))
            end -= LANES;
        left = end > left ? end : left;
    }
    return left;
}

/* From term `first` on. Whole panels are read, as the loops may. */
static inline bool product_panels_are_finite(const ProductBlock *block, const Panels *panels, int64_t first) {
    vint finite = ~(vint){0};
    for (int64_t column = block->column - block->column % PANEL_COLUMNS;
         column < block->column + block->columns; column += PANEL_COLUMNS) {
        const char *b = product_column_in(panels, column, sizeof(float)) + first * panels->term_stride;
        for (int64_t k = first; k < block->terms; k++, b += panels->term_stride) {
            UNROLLED for (int j = 0; j < PANEL_COLUMNS; j += LANES) finite &=
                vector_ABS(vector_load(b + j * sizeof(float))) < __builtin_inff();
        }
    }
    return !vector_any(~finite);
}

/* The terms in hand that count. One term of zero stays, which writes a block that has no others. */
static inline int64_t product_unmasked_terms(const ProductBlock *block, const Panels *panels) {
    const Product *product = block->product;
    if (!product->a_is_tile || product->b_is_packed || product->b_format != PRODUCT_FORMAT_PLAIN ||
        block->a_depth_stride != 1 || block->rows <= HELD_ROWS)
        return block->terms;
    int64_t left = product_terms_before_zeros(block);
    return left < block->terms && product_panels_are_finite(block, panels, left) ? left + 1 : block->terms;
}

#endif
