/* How a Product's terms and patches are found. The CPU's loops and the GPU's kernels share this. */
#ifndef FUSEL_KERNELS_PRODUCTS_PRODUCT_H
#define FUSEL_KERNELS_PRODUCTS_PRODUCT_H

#include "fuse/product.h"

/* Terms that are summed before they join the total. Blocks are counted from the first term, so terms of zero
 * at the end change no bit. */
enum { BLOCK_DEPTH = 384 };

static inline int64_t product_least(int64_t a, int64_t b) {
    return a < b ? a : b;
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

/* Where the filter lies for one row. Its corner may be in the padding. */
typedef struct Patch {
    int64_t offset, corner[PRODUCT_SPATIAL_RANK];
} Patch;

static inline Patch product_patch(const Product *product, int64_t row) {
    Patch patch = {.offset = 0};
    for (int axis = PRODUCT_SPATIAL_RANK - 1; axis >= 0; row /= product->spatial[axis--].places) {
        patch.corner[axis] =
            row % product->spatial[axis].places * product->spatial[axis].step - product->spatial[axis].pad;
        patch.offset += patch.corner[axis] * product->spatial[axis].a_stride;
    }
    patch.offset += row * product->a_row_stride;
    return patch;
}

#endif
