/* Matmul and convolution as one kind of work: a batch of products c = a b. In a convolution a row of `a` is
 * the patch of the image under the filter at one place, and the batch is the groups.
 *
 * The loops are fusel's own because a BLAS packs a constant weight again in every call, which with few rows
 * costs a good part of the product: bench/matmul.c shows both.
 *
 * This file and product_core.h stand alone, so that they can be pasted into generated C. */
#ifndef FUSEL_KERNELS_PRODUCTS_PRODUCT_H
#define FUSEL_KERNELS_PRODUCTS_PRODUCT_H

#include <stdbool.h>
#include <stdint.h>

enum { PRODUCT_BATCH_RANK = 14, PRODUCT_SPATIAL_RANK = 3, PRODUCT_DEPTH_RANK = PRODUCT_SPATIAL_RANK + 1 };

enum {
    PRODUCT_BY_TILES,   /* `a` is a matrix */
    PRODUCT_BY_DOTS,    /* so few rows or columns that packing would cost more than multiplying */
    PRODUCT_OF_PATCHES, /* `a` is an image */
    PRODUCT_DEPTHWISE,  /* each column has its own channel of the image */
};

enum {
    BLOCK_ROWS = 120,    /* times BLOCK_DEPTH: what of `a` stays in the second-level cache */
    BLOCK_DEPTH = 384,   /* terms that are summed before they join the total */
    TASK_COLUMNS = 32,   /* a whole number of panels for any vector width */
    PACKED_COLUMNS = 64, /* of `b`, packed at a time when it is not packed already */
    PACKED_ROW_PAD = 16, /* keeps packed rows of `a` out of each other's cache sets */
};

/* Strides count elements. All members are int64_t, so that a description can be written out as a list. */
typedef struct Product {
    int64_t method, rows, depth, columns;
    int64_t row_blocks, column_tasks; /* a task is one of each, in one matrix of the batch */
    int64_t batch_rank;
    struct {
        int64_t extent, a_stride, b_stride;
    } batch[PRODUCT_BATCH_RANK];
    int64_t a_row_stride, a_depth_stride; /* of an image: between its batch entries, and its channels */
    int64_t b_column_stride;
    struct {
        int64_t extent, b_stride;
    } depth_axes[PRODUCT_DEPTH_RANK]; /* a filter's spatial axes and its channels; a matrix has only the last
                                       */
    int64_t b_is_packed;              /* then only the batch strides of `b` apply */
    int64_t c_row_stride, c_batch_stride;
    struct {
        int64_t extent, a_stride;            /* of the image */
        int64_t places, step, dilation, pad; /* of the filter on it */
    } spatial[PRODUCT_SPATIAL_RANK];
    int64_t columns_per_channel; /* depthwise */
} Product;

static inline int64_t product_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Where share number `index` starts, when `total` is dealt out evenly in `shares`. */
static inline int64_t product_share(int64_t total, int64_t index, int64_t shares) {
    return total / shares * index + total % shares * index / shares;
}

/* The blocks of the depth are about equal, and depend on nothing but its length. */
static inline int64_t product_block_depth(const Product *product) {
    int64_t blocks = (product->depth + BLOCK_DEPTH - 1) / BLOCK_DEPTH;
    return (product->depth + blocks - 1) / blocks;
}

/* Where a packed block of `a` starts in the scratch, in elements; the packed part of `b` comes first. */
static inline int64_t product_scratch_for_b(const Product *product) {
    return product_block_depth(product) * PACKED_COLUMNS;
}

static inline bool product_packs_a(const Product *product) {
    return product->method == PRODUCT_OF_PATCHES ||
           (product->method == PRODUCT_BY_TILES && product->a_depth_stride != 1);
}

/* Term number `term` of the depth, as an index on each of its axes. */
static inline void product_split_term(const Product *product, int64_t term,
                                      int64_t index[PRODUCT_DEPTH_RANK]) {
    for (int axis = PRODUCT_DEPTH_RANK - 1; axis >= 0; axis--) {
        index[axis] = term % product->depth_axes[axis].extent;
        term /= product->depth_axes[axis].extent;
    }
}

static inline void product_next_term(const Product *product, int64_t index[PRODUCT_DEPTH_RANK]) {
    index[PRODUCT_DEPTH_RANK - 1]++;
    for (int axis = PRODUCT_DEPTH_RANK - 1; axis > 0 && index[axis] == product->depth_axes[axis].extent;
         axis--) {
        index[axis] = 0;
        index[axis - 1]++;
    }
}

/* A range of each dimension of one product. */
typedef struct ProductBlock {
    int64_t row, rows, term, terms, column, columns;
} ProductBlock;

/* Where the filter lies for one row. Its corner may be in the padding. */
typedef struct Patch {
    int64_t offset, corner[PRODUCT_SPATIAL_RANK];
    bool is_whole; /* none of it is padding */
} Patch;

static inline Patch product_patch(const Product *product, int64_t row) {
    Patch patch = {.is_whole = true};
    for (int axis = PRODUCT_SPATIAL_RANK - 1; axis >= 0; row /= product->spatial[axis--].places) {
        int64_t corner =
            row % product->spatial[axis].places * product->spatial[axis].step - product->spatial[axis].pad;
        int64_t reach = (product->depth_axes[axis].extent - 1) * product->spatial[axis].dilation;
        patch.corner[axis] = corner;
        patch.offset += corner * product->spatial[axis].a_stride;
        patch.is_whole &= corner >= 0 && corner + reach < product->spatial[axis].extent;
    }
    patch.offset += row * product->a_row_stride;
    return patch;
}

/* Where one term lies from the corner of any patch. */
typedef struct Tap {
    int64_t offset, place[PRODUCT_SPATIAL_RANK];
} Tap;

static inline void product_list_taps(const Product *product, const ProductBlock *block,
                                     Tap taps[BLOCK_DEPTH]) {
    int64_t term[PRODUCT_DEPTH_RANK];
    product_split_term(product, block->term, term);
    for (Tap *tap = taps; tap < taps + block->terms; tap++, product_next_term(product, term)) {
        tap->offset = term[PRODUCT_SPATIAL_RANK] * product->a_depth_stride;
        for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++) {
            tap->place[axis] = term[axis] * product->spatial[axis].dilation;
            tap->offset += tap->place[axis] * product->spatial[axis].a_stride;
        }
    }
}

static inline bool product_in_image(const Product *product, const Patch *patch, const Tap *tap) {
    for (int axis = 0; !patch->is_whole && axis < PRODUCT_SPATIAL_RANK; axis++)
        if ((uint64_t)(patch->corner[axis] + tap->place[axis]) >= (uint64_t)product->spatial[axis].extent)
            return false;
    return true;
}

/* What a block of a convolution reads. */
typedef struct Patches {
    Patch rows[BLOCK_ROWS];
    Tap taps[BLOCK_DEPTH];
} Patches;

static inline void product_list_patches(const Product *product, const ProductBlock *block, Patches *patches) {
    for (int64_t i = 0; i < block->rows; i++) patches->rows[i] = product_patch(product, block->row + i);
    product_list_taps(product, block, patches->taps);
}

/* A tile of the result is held in registers: TILE_ROWS by two vectors. */
#if defined(__AVX512F__)
enum { PRODUCT_VECTOR_BYTES = 64, TILE_ROWS = 8 };
#elif defined(__AVX2__)
enum { PRODUCT_VECTOR_BYTES = 32, TILE_ROWS = 6 };
#elif defined(__aarch64__)
enum { PRODUCT_VECTOR_BYTES = 16, TILE_ROWS = 8 };
#else
enum { PRODUCT_VECTOR_BYTES = 16, TILE_ROWS = 6 };
#endif

/* total += a * b on vectors. The build forbids the compiler to fuse these, so here they are spelled out. */
#define MULTIPLY_ADD_INTEGERS(total, a, b) ((total) += (a) * (b))
#if defined(__x86_64__) && defined(__FMA__)
#define MULTIPLY_ADD_FLOAT32(total, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b))
#define MULTIPLY_ADD_FLOAT64(total, a, b) __asm__("vfmadd231pd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b))
#elif defined(__aarch64__)
#define MULTIPLY_ADD_FLOAT32(total, a, b) __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(total) : "w"(a), "w"(b))
#define MULTIPLY_ADD_FLOAT64(total, a, b) __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(total) : "w"(a), "w"(b))
#else
#define MULTIPLY_ADD_FLOAT32 MULTIPLY_ADD_INTEGERS
#define MULTIPLY_ADD_FLOAT64 MULTIPLY_ADD_INTEGERS
#endif

#endif
