/* How an engine asks for one tile of a product, and the scratch that it must lend.
 *
 * The loops are fusel's own because a BLAS packs a constant weight again in every call, which with few rows
 * costs a good part of the product: bench/matmul.c shows both. */
#ifndef FUSEL_KERNELS_PRODUCTS_TILE_H
#define FUSEL_KERNELS_PRODUCTS_TILE_H

#include "kernels/products/product.h"

/* One axis of a tile. `stride` counts elements of the product's whole result. */
typedef struct ProductAxis {
    int64_t extent, stride, to_stride;
    int64_t a_stride; /* if `a` is a tile */
} ProductAxis;

typedef struct ProductTile {
    const void *operands[MOST_PRODUCT_OPERANDS];
    void *to;
    int64_t first; /* the number of its first element in the result */
    const ProductAxis *axes;
    int rank;
    int64_t a_depth_stride; /* if `a` is a tile */
    char *scratch;          /* on a cache line, and this product's alone from one tile to the next */
    bool scratch_is_new;
    int64_t terms_held; /* by an `a` that is a tile and may end early; else 0 */
} ProductTile;

/* An element's terms are added in an order that depends on no tile, so any cut gives the same bits. */
typedef void ProductRoutine(const Product *product, const ProductTile *tile);

enum {
    BLOCK_ROWS = 240,    /* that are listed at a time */
    PACKED_COLUMNS = 64, /* of `b`, packed at a time when it is not packed already */
    PACKED_ROW_PAD = 16, /* keeps copied rows out of each other's cache sets */
};

/* Winograd's method sums over the channels at so many points of each square of the result. It takes at most
 * so many channels and columns at a time. */
enum { WINOGRAD_POINTS = 36, WINOGRAD_CHANNELS = 64, WINOGRAD_COLUMNS = 32 };
/* A product in bfloat16 takes so many rows and columns at a time. */
enum { PAIRED_SIDE = 32 };

/* Products of bytes take so many terms at a time, and one in so many of those of `a` may have an excess.
 * Their Winograd's method takes so many 4 by 4 squares, channels and columns. */
enum { CODE_DEPTH = 768, TERMS_FOR_AN_EXCESS = 32, SPARE_EXCESSES = 64, EXCESS_BYTES = 8 };
enum { CODE_POINTS = 36, CODE_SQUARES = 24, CODE_CHANNELS = 112, WIDEST_CODE_STRIP = 32 };
/* A depthwise convolution of bytes holds so many taps of its filter as float32. */
enum { WIDENED_TAPS = 128 };

static inline int64_t product_round_up(int64_t x, int64_t step) {
    return (x + step - 1) / step * step;
}

/* Of one element of an operand in memory. `size` is that of an element of the result. */
static inline int product_format_size(int64_t format, int size) {
    return format == PRODUCT_FORMAT_PLAIN ? size : format < PRODUCT_FORMAT_INT8 ? 2 : 1;
}

/* In bytes from the start of the scratch, where the address of the `b` that is kept lies. */
typedef struct ProductScratch {
    int64_t b, a;
    int64_t changed_a, changed_b, sums; /* for Winograd's method, or in bfloat16 */
    int64_t codes, scales, zeros;       /* of a `b` in blocks */
    int64_t bytes;
} ProductScratch;

/* A row of `a` is copied, then brought into a form of up to twice the size, and then come the excesses. */
static inline ProductScratch product_scratch_for_bytes(const Product *product) {
    enum { LINE = 64 };
    int64_t terms = product_round_up(product_least(product->depth, CODE_DEPTH), LINE);
    int64_t rows = product_round_up(product_least(product->rows, BLOCK_ROWS), 16);
    int64_t points = product_suits_byte_winograd(product) ? CODE_POINTS : 0;
    ProductScratch at = {.b = LINE};
    at.a = at.b + (product->keeps_b ? product_round_up(product->columns, PANEL_COLUMNS) *
                                          product_quad_terms(product->depth)
                                    : PACKED_COLUMNS * product_quad_terms(terms));
    if (product->method == PRODUCT_DEPTHWISE) {
        int64_t columns = product_round_up(product->columns, LINE);
        at.changed_a = at.a + columns;
        at.bytes = at.changed_a + 4 * columns * (product_least(product->depth, WIDENED_TAPS) + 1);
        return at;
    }
    at.changed_a = at.a + rows * 3 * (terms + LINE) +
                   (rows * terms / TERMS_FOR_AN_EXCESS + 2 * SPARE_EXCESSES) * EXCESS_BYTES;
    at.sums = at.changed_a + points * (2 * CODE_CHANNELS * (CODE_SQUARES + WIDEST_CODE_STRIP) + 2 * LINE);
    at.bytes = at.sums + points * (4 * CODE_SQUARES * WIDEST_CODE_STRIP + LINE);
    return at;
}

/* `a` may be a row as lay_out_row makes it. Codes, scales and zeros are those of one panel. */
static inline ProductScratch product_scratch_for_blocks(const Product *product) {
    enum { LINE = 64, WIDEST_CHUNK = 256 };
    int64_t terms = product_least(product->depth, BLOCK_DEPTH), a = 0;
    if (product->a_is_tile || product->a_depth_stride != 1)
        a = product_round_up(product_least(product->rows, BLOCK_ROWS), PANEL_COLUMNS) *
            (terms + PACKED_ROW_PAD);
    if (product->method == PRODUCT_BY_DOTS) a += product_round_up(product->depth, WIDEST_CHUNK) / 4 * 5;
    int64_t values = 4 * PANEL_COLUMNS * (product->depth / product->block_terms + 7);
    ProductScratch at = {.b = LINE};
    at.a = at.b + 4 * terms * PACKED_COLUMNS;
    at.codes = at.a + product_round_up(4 * a, LINE);
    at.scales = at.codes + (int64_t)PANEL_COLUMNS * BLOCK_DEPTH;
    at.zeros = at.scales + values;
    at.bytes = at.zeros + values;
    return at;
}

/* Adds the rooms from `changed_a` on. They count elements of 4 bytes, and are whole cache lines. */
static inline void product_add_changed_rooms(const Product *product, ProductScratch *at) {
    int64_t a = 0, b = 0, sums = 0;
    if (product->precision != PRODUCT_IN_FULL) {
        int64_t pairs = product_round_up(product_least(product->depth, BLOCK_DEPTH), PAIRED_SIDE) / 2;
        a = product_round_up(product_least(product->rows, BLOCK_ROWS), PAIRED_SIDE) *
            (pairs + PACKED_ROW_PAD);
        b = pairs * PAIRED_SIDE;
    }
    if (product->method == PRODUCT_BY_WINOGRAD) {
        int64_t squares = product_most_squares(product),
                runs = (product->depth / 9 - 1) / WINOGRAD_CHANNELS + 1;
        a += runs * WINOGRAD_POINTS * (squares * WINOGRAD_CHANNELS + PACKED_ROW_PAD);
        b += (int64_t)6 * (WINOGRAD_CHANNELS + 1) * WINOGRAD_COLUMNS;
        sums = squares * WINOGRAD_POINTS * WINOGRAD_COLUMNS;
    }
    at->changed_b = at->changed_a + 4 * a;
    at->sums = at->changed_b + 4 * b;
    at->bytes = at->sums + 4 * sums;
}

static inline ProductScratch product_scratch(const Product *product, int size) {
    enum { LINE = 64 };
    if (product_is_of_bytes(product)) return product_scratch_for_bytes(product);
    if (product->b_format == PRODUCT_FORMAT_BLOCKS) return product_scratch_for_blocks(product);
    int64_t terms = product_least(product->depth, BLOCK_DEPTH), b = terms * PACKED_COLUMNS, a = 0;
    if (product->keeps_b) b = product->depth * product_round_up(product->columns, PANEL_COLUMNS);
    if (product->method == PRODUCT_BY_WINOGRAD && !product->b_is_packed)
        b = product->depth * WINOGRAD_COLUMNS + terms * PACKED_COLUMNS;
    if (product_has_groups_in_columns(product))
        a = product->columns;
    else if (product_reads_image(product) || product->a_is_tile || product->a_depth_stride != 1)
        a = product_round_up(product_least(product->rows, BLOCK_ROWS), PANEL_COLUMNS) *
            (terms + PACKED_ROW_PAD);
    ProductScratch at = {.b = LINE};
    at.a = at.b + product_round_up(b * size, LINE);
    at.changed_a = at.a + product_round_up(a * size, LINE);
    product_add_changed_rooms(product, &at);
    return at;
}

#endif
