/* A `b` of bytes as the loops read it: signed, and in quads of four terms that fill a lane. */
#ifndef FUSEL_KERNELS_PRODUCTS_QUADS_H
#define FUSEL_KERNELS_PRODUCTS_QUADS_H

#include "kernels/products/blocks.h"
#include "kernels/products/byte_arithmetic.h"

/* The bytes of one quad of each column of a panel. */
enum { QUAD_LINE = 4 * PANEL_COLUMNS };

static inline uint8_t quad_flip(const Product *product) {
    return product->b_format == PRODUCT_FORMAT_UINT8 ? 0x80 : 0;
}

/* As an unsigned code. */
static inline int code_zero(const ProductBlock *block, int64_t format, const ProductExtra *zero,
                            int64_t column) {
    uint8_t flip = format == PRODUCT_FORMAT_INT8 ? 0x80 : 0;
    if (!zero->operand) return flip;
    const void *zeros = block->operands[zero->operand];
    int64_t at = column * zero->column_stride;
    return (uint8_t)((zero->bits == 8 ? ((const uint8_t *)zeros)[at] : ((const int32_t *)zeros)[at]) ^ flip);
}

/* As a signed one. Columns past the last repeat it. */
static inline int quad_zero(const ProductBlock *block, int64_t column) {
    const Product *product = block->product;
    return code_zero(block, product->b_format, &product->b_zero,
                     product_least(column, product->columns - 1)) -
           0x80;
}

/* Of LANES columns. */
VECTOR_FUNCTION vint quad_zeros(const ProductBlock *block, int64_t column) {
    const Product *product = block->product;
    const ProductExtra *zero = &product->b_zero;
    if (!zero->column_stride) return (vint){0} + quad_zero(block, column);
    if (zero->column_stride == 1 && column + LANES <= product->columns) {
        const char *from = (const char *)block->operands[zero->operand] + column * (zero->bits >> 3);
        vint codes = zero->bits == 8 ? vector_widen_UINT8(*(const vbytes *)from) : (vint)vector_load(from);
        return (vint)signed_field((vbits)codes ^ quad_flip(product), 0, 8);
    }
#define ZERO_OF_LANE(lane) quad_zero(block, column + (lane))
    return (vint){EACH_LANE(ZERO_OF_LANE)};
}

static inline bool has_quad_zeros(const ProductBlock *block) {
    if (!block->product->b_zero.column_stride) return quad_zero(block, 0);
    vint any = {0};
    for (int64_t j = 0; j < block->columns; j += LANES) any |= quad_zeros(block, block->column + j);
    return vector_any(any != 0);
}

/* Regroups a panel that product_pack_b has made. Terms past the last are 0. */
static inline void make_quads(char *panel, int64_t terms, uint8_t flip) {
    int64_t quads = (terms + 3) / 4;
    __builtin_memset(panel + terms * PANEL_COLUMNS, flip, (uint64_t)(4 * quads - terms) * PANEL_COLUMNS);
    for (SixteenBytes *line = (SixteenBytes *)panel, *end = line + 4 * quads; line < end; line += 4) {
        SixteenBytes pairs[4];
        UNROLLED for (int k = 0; k < 4; k += 2) zip_bytes(line[k] ^ flip, line[k + 1] ^ flip, &pairs[k]);
        UNROLLED for (int half = 0; half < 2; half++)
            zip_pairs(pairs[half], pairs[2 + half], line + 2 * half);
    }
    for (int at = 0; at < QUAD_LINE; at += VECTOR_BYTES) {
        vbits sums = {0};
        for (int64_t i = 0; i < quads; i++) {
            vbits quad = (vbits)vector_load(panel + i * QUAD_LINE + at);
            sums += sum_pairs((vbits)(signed_bytes(quad, false) + signed_bytes(quad, true)));
        }
        vector_store(panel + quads * QUAD_LINE + at, (vfloat)sums);
    }
}

/* Packs the block's terms and columns, of which the first starts a panel. */
static __attribute__((noinline, unused)) void product_pack_quads(const ProductBlock *block, char *to) {
    ProductBlock part = *block;
    for (int64_t end = block->column + block->columns; part.column < end; part.column += PANEL_COLUMNS) {
        part.columns = product_least(end - part.column, PANEL_COLUMNS);
        product_pack_b(&part, 1, to);
        make_quads(to, block->terms, quad_flip(block->product));
        to += product_quad_terms(block->terms) * PANEL_COLUMNS;
    }
}

typedef struct QuadPanels {
    const char *start; /* of the panel that has `column`, at the first term in hand */
    int64_t column, panel_stride;
    /* From there to the sums, which count once however many blocks of terms share them; or 0. */
    int64_t to_sums;
    const char *next; /* what is likely to be read after it, or NULL */
} QuadPanels;

/* NULL if it is packed piece by piece. */
static inline const char *whole_quads(const ProductBlock *block) {
    const Product *product = block->product;
    if (product->b_is_packed || !product->keeps_b) return product->b_is_packed ? block->b : 0;
    const char **kept = (const char **)block->scratch;
    ProductBlock whole = {product, .b = block->b, .terms = product->depth, .columns = product->columns};
    if (*kept != block->b) product_pack_quads(&whole, block->scratch + block->rooms.b);
    *kept = block->b;
    return block->scratch + block->rooms.b;
}

/* Like product_find_panels. The block's first term starts a quad. */
static inline QuadPanels find_quads(ProductBlock *block) {
    const Product *product = block->product;
    const char *whole = whole_quads(block);
    int64_t stride = product_quad_terms(whole ? product->depth : block->terms) * PANEL_COLUMNS;
    int64_t first = block->column - block->column % PANEL_COLUMNS, end = block->column + block->columns;
    if (whole) {
        bool goes_on = block->term + block->terms < product->depth;
        const char *start = whole + first / PANEL_COLUMNS * stride + block->term * PANEL_COLUMNS;
        const char *next = goes_on                  ? start + block->terms * PANEL_COLUMNS
                           : end < product->columns ? whole + end / PANEL_COLUMNS * stride
                                                    : 0;
        return (QuadPanels){start, first, stride, block->term ? 0 : stride - QUAD_LINE, next};
    }
    ProductBlock packed = *block;
    packed.column = first;
    packed.columns = product_least(end - first, PACKED_COLUMNS);
    block->columns = first + packed.columns - block->column;
    product_pack_quads(&packed, block->scratch + block->rooms.b);
    return (QuadPanels){block->scratch + block->rooms.b, first, stride, stride - QUAD_LINE, 0};
}

static inline const char *quads_of_column(const QuadPanels *panels, int64_t column) {
    return panels->start + (column - panels->column) / PANEL_COLUMNS * panels->panel_stride +
           column % PANEL_COLUMNS * 4;
}

#endif
