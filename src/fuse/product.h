/* Matmul and convolution as one kind of work: a batch of products c = a b. In a convolution a row of `a` is
 * the patch of the image under the filter at one place, and the batch is the groups.
 *
 * This file stands alone, so that it can be pasted into generated code. */
#ifndef FUSEL_FUSE_PRODUCT_H
#define FUSEL_FUSE_PRODUCT_H

#include <stdbool.h>
#include <stdint.h>

enum { PRODUCT_BATCH_RANK = 14, PRODUCT_SPATIAL_RANK = 3, PRODUCT_DEPTH_RANK = PRODUCT_SPATIAL_RANK + 1 };

enum {
    PRODUCT_BY_TILES,    /* `a` is a matrix */
    PRODUCT_BY_DOTS,     /* so few rows or columns that packing would cost more than multiplying */
    PRODUCT_OF_PATCHES,  /* `a` is an image */
    PRODUCT_DEPTHWISE,   /* each column has its own channel of the image */
    PRODUCT_BY_WINOGRAD, /* 3 by 3 patches, sixteen at a time */
    PRODUCT_BY_GROUPS,   /* narrow ones, side by side as in a depthwise convolution */
};

/* How the elements of `b` are stored. Any of these but the first is widened to float32 as it is multiplied.
 */
#define PRODUCT_FORMATS(X) X(PLAIN) X(FLOAT16) X(BFLOAT16)

#define AS_PRODUCT_FORMAT(id) PRODUCT_FORMAT_##id,
enum {
    PRODUCT_FORMATS(AS_PRODUCT_FORMAT)
    /* Codes, less a zero, for an int32 result. Then `a` has one of these too. */
    PRODUCT_FORMAT_INT8,
    PRODUCT_FORMAT_UINT8,
    /* Codes of 2, 4 or 8 bits, less a zero and times a scale for each block of terms. Strides count codes.
     * The packed form has one column after another. `a` may be in blocks too, as bytes about 128. */
    PRODUCT_FORMAT_BLOCKS,
    PRODUCT_FORMAT_COUNT
};

/* Whether a float32 product may use instructions for bfloat16, on a machine that has them. */
enum {
    PRODUCT_IN_FULL,
    PRODUCT_OF_BFLOAT16S, /* both factors are such already, and subnormals must still count */
    PRODUCT_MAY_ROUND,    /* its factors, since the user has asked for that */
};

/* After `a` and `b` come the zeros and scales of their formats. */
enum { MOST_PRODUCT_OPERANDS = 5 };

enum { PRODUCT_UNSIGNED, PRODUCT_SIGNED, PRODUCT_FLOATS, PRODUCT_BFLOATS };

/* Zeros or scales. Strides count them, also where several share a byte. */
typedef struct ProductExtra {
    int64_t operand;                     /* 0 if there is none */
    int64_t column_stride, block_stride; /* those of `a` go by rows */
    int64_t bits, kind;
} ProductExtra;

/* A packed `b` is cut into panels of so many columns, each the whole depth long. */
enum { PANEL_COLUMNS = 16 };
/* Of a line, that a depthwise convolution takes at a time: 16 registers hold them, 7 taps and a pixel. */
enum { DEPTHWISE_PLACES = 7 };
enum { MOST_GROUPED_TAPS = 128, MOST_GROUPED_DEPTH = 384, SMALL_B_ELEMENTS = 48 << 10 };
enum { MOST_WINOGRAD_CHANNELS = 2048, WINOGRAD_SQUARES = 32 };

/* Strides count elements. All members are int64_t, so that a description can be written out as a list. */
typedef struct Product {
    int64_t method, precision, rows, depth, columns;
    int64_t c_row_stride, c_batch_stride; /* the groups of a convolution lie side by side in each row */
    int64_t a_is_tile;                    /* a step of the nest makes it, and no stride of `a` here applies */
    int64_t a_row_stride, a_depth_stride; /* of an image: between its batch entries, and its channels */
    int64_t b_format, b_column_stride;
    int64_t b_is_packed; /* then only the batch strides of `b` apply */
    int64_t keeps_b;     /* a thread packs a whole matrix of it, for all of its tiles that follow */
    /* A filter's spatial axes and its channels; a matrix has only the last. */
    struct {
        int64_t extent, b_stride;
    } depth_axes[PRODUCT_DEPTH_RANK];
    struct {
        int64_t extent, a_stride;            /* of the image */
        int64_t places, step, dilation, pad; /* of the filter on it */
    } spatial[PRODUCT_SPATIAL_RANK];
    int64_t columns_per_channel; /* or per group of channels, if the groups are not the batch */
    int64_t a_format, block_terms, b_bits, b_kind;
    ProductExtra a_zero, a_scale, b_zero, b_scale;
    int64_t batch_rank;
    struct {
        int64_t extent, a_stride, b_stride;
    } batch[PRODUCT_BATCH_RANK];
} Product;

static inline bool product_reads_image(const Product *product) {
    return product->method != PRODUCT_BY_TILES && product->method != PRODUCT_BY_DOTS;
}

/* Whether each of its columns reads only some channels. */
static inline bool product_has_groups_in_columns(const Product *product) {
    return product->method == PRODUCT_DEPTHWISE || product->method == PRODUCT_BY_GROUPS;
}

/* Of `a`, that one product of the batch reads. */
static inline int64_t product_channels(const Product *product) {
    int64_t groups =
        product_has_groups_in_columns(product) ? product->columns / product->columns_per_channel : 1;
    return groups * product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
}

static inline bool product_slides_by_three(const Product *product) {
    enum { X = PRODUCT_SPATIAL_RANK - 1 };
    return product->depth_axes[X].extent == 3 && product->spatial[X].step <= 2 &&
           product->spatial[X].dilation == 1;
}

/* Whether `b` stays in a core's own cache from one tile to the next. */
static inline bool product_b_is_small(const Product *product) {
    return (double)product->depth * (double)product->c_row_stride <= SMALL_B_ELEMENTS;
}

static inline bool product_is_of_bytes(const Product *product) {
    return product->b_format == PRODUCT_FORMAT_INT8 || product->b_format == PRODUCT_FORMAT_UINT8;
}

/* A packed panel of bytes has four terms of a column side by side, and ends with each column's sum as an
 * int32. It is as long as so many terms. */
static inline int64_t product_quad_terms(int64_t terms) {
    return (terms + 3) / 4 * 4 + 4;
}

/* Sums of bytes are exact by any method, so the loops may choose this one as they see fit. */
static inline bool product_suits_byte_winograd(const Product *product) {
    bool suits = product_is_of_bytes(product) && product->method == PRODUCT_OF_PATCHES &&
                 product->a_depth_stride == 1 && product->depth_axes[PRODUCT_SPATIAL_RANK].extent % 16 == 0 &&
                 product->columns >= PANEL_COLUMNS && product->depth_axes[0].extent == 1 &&
                 product->spatial[0].extent == 1 && product->spatial[0].places == 1 &&
                 !product->spatial[0].pad;
    for (int axis = 1; axis < PRODUCT_SPATIAL_RANK; axis++)
        suits &= product->depth_axes[axis].extent == 3 && product->spatial[axis].step == 1 &&
                 product->spatial[axis].dilation == 1 && product->spatial[axis].places >= 6;
    return suits;
}

/* The squares of 4 by 4 rows that Winograd's method takes at a time, with all of their channels. */
static inline int64_t product_most_squares(const Product *product) {
    int64_t most = (int64_t)4 * MOST_WINOGRAD_CHANNELS / product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    return most < WINOGRAD_SQUARES ? most : WINOGRAD_SQUARES;
}

/* The rows in one line of such squares, which a tile holds whole. */
static inline int64_t product_rows_in_a_line_of_squares(const Product *product) {
    return 4 * product->spatial[PRODUCT_SPATIAL_RANK - 1].places;
}

static inline int product_factor_count(const Product *product) {
    return 2 + !!product->a_scale.operand + !!product->a_zero.operand + !!product->b_zero.operand +
           !!product->b_scale.operand;
}

static inline int64_t product_batch_count(const Product *product) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < product->batch_rank; axis++) count *= product->batch[axis].extent;
    return count;
}

#endif
