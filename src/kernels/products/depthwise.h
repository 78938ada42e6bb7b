/* Where a depthwise convolution finds its pixels, whatever the element type. Its vectors run along the
 * channels, for a few adjacent places of one line of the result. */
#ifndef FUSEL_KERNELS_PRODUCTS_DEPTHWISE_H
#define FUSEL_KERNELS_PRODUCTS_DEPTHWISE_H

#include "kernels/products/blocks.h"

enum { DEPTHWISE_TERMS = MOST_GROUPED_TAPS, DEPTHWISE_X = PRODUCT_SPATIAL_RANK - 1 };

/* Filters of these widths and steps slide: a pixel is loaded once for all the taps of a line that meet it. */
#define SLIDING_FILTERS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

/* The terms in hand, as lines of the filter. In one that does not slide, each tap is a line. */
typedef struct PixelList {
    int taps, step; /* in a line; and from one place to the next, among its pixels */
    int64_t lines;
    struct {
        int64_t offset, at[PRODUCT_SPATIAL_RANK]; /* from a patch's corner */
    } starts[DEPTHWISE_TERMS];
    const char *zeros; /* stands for the padding */

    int count; /* of the places in hand */
    char *c;
    int64_t c_bytes;
    int64_t shift; /* in bytes, from the listed pixels to those of the places in hand */
    const char
        *a[DEPTHWISE_TERMS * DEPTHWISE_PLACES + 3]; /* the pixels of each line; written four at a time */
} PixelList;

static inline int depthwise_pixels_in_line(int taps, int step) {
    return (DEPTHWISE_PLACES - 1) * step + taps;
}

static inline bool depthwise_slides(const Product *product) {
    int64_t width = product->depth_axes[DEPTHWISE_X].extent, move = product->spatial[DEPTHWISE_X].step;
#define OR_IS(taps, step) || (width == (taps) && move == (step))
    return (false SLIDING_FILTERS(OR_IS)) && product->spatial[DEPTHWISE_X].dilation == 1 &&
           product->depth <= DEPTHWISE_TERMS;
#undef OR_IS
}

static inline void depthwise_list_lines(const ProductBlock *block, bool slides, int size, PixelList *list) {
    const Product *product = block->product;
    list->taps = slides ? (int)product->depth_axes[DEPTHWISE_X].extent : 1;
    list->step = slides ? (int)product->spatial[DEPTHWISE_X].step : 1;
    list->lines = 0;
    FOR_EACH_TERM_RUN(run, product, block->term, block->terms) {
        if (slides && run.index[DEPTHWISE_X]) continue;
        for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++)
            list->starts[list->lines].at[axis] = run.index[axis] * product->spatial[axis].dilation;
        list->starts[list->lines++].offset = product_run_offset(product, &run);
    }
    list->zeros = block->scratch + block->rooms.a;
    list->c_bytes = block->c_stride * size;
    __builtin_memset(block->scratch + block->rooms.a + block->column * size, 0, block->columns * size);
}

/* For the places from this patch on. */
VECTOR_FUNCTION void depthwise_list_pixels(const ProductBlock *block, const Patch *patch, int size,
                                           PixelList *list) {
    typedef int64_t Four __attribute__((vector_size(4 * sizeof(int64_t)), aligned(1), may_alias));
    const Product *product = block->product;
    int64_t move = list->taps == 1 ? product->spatial[DEPTHWISE_X].step : 1;
    int64_t bytes = move * product->spatial[DEPTHWISE_X].a_stride * size;
    int64_t count = depthwise_pixels_in_line(list->taps, list->step), zeros = (int64_t)(uintptr_t)list->zeros;
    Four moves = {0, move, 2 * move, 3 * move}, jumps = {0, bytes, 2 * bytes, 3 * bytes};
    for (int64_t line = 0; line < list->lines; line++) {
        const int64_t *at = list->starts[line].at;
        bool in_image = (uint64_t)(patch->corner[0] + at[0]) < (uint64_t)product->spatial[0].extent &&
                        (uint64_t)(patch->corner[1] + at[1]) < (uint64_t)product->spatial[1].extent;
        int64_t width = in_image ? product->spatial[DEPTHWISE_X].extent : 0;
        Four x = moves + (patch->corner[DEPTHWISE_X] + at[DEPTHWISE_X]);
        Four address =
            jumps + ((int64_t)(uintptr_t)block->a + (patch->offset + list->starts[line].offset) * size);
        for (int64_t i = 0; i < count; i += 4, x += 4 * move, address += 4 * bytes) {
            Four inside = (x >= 0) & (x < width);
            *(Four *)&list->a[line * count + i] = (address & inside) | (zeros & ~inside);
        }
    }
}

/* All of the block's columns, at the places in hand. */
typedef void PlacesFunction(const ProductBlock *block, const Panels *panels, const PixelList *pixels);

/* Pixels that are clear of the padding lie alike, so one list serves for as long as they are. */
VECTOR_FUNCTION void depthwise_walk(const ProductBlock *block, const Panels *panels, PixelList *pixels,
                                    int size, PlacesFunction *convolve) {
    const Product *product = block->product;
    int64_t places = product->spatial[DEPTHWISE_X].places, step = product->spatial[DEPTHWISE_X].step;
    int64_t last_corner =
        product->spatial[DEPTHWISE_X].extent - 1 - (DEPTHWISE_PLACES - 1) * step -
        (product->depth_axes[DEPTHWISE_X].extent - 1) * product->spatial[DEPTHWISE_X].dilation;
    int64_t listed = 0;
    bool was_clear = false;
    for (int64_t i = 0; i < block->rows;) {
        Patch patch = product_patch(product, block->row + i);
        bool line_fits = product_fits_on_axis(product, &patch, 0) && product_fits_on_axis(product, &patch, 1);
        for (int64_t end = product_least(block->rows, i + places - (block->row + i) % places); i < end;
             i += pixels->count) {
            bool is_clear =
                line_fits && patch.corner[DEPTHWISE_X] >= 0 && patch.corner[DEPTHWISE_X] <= last_corner;
            if (!is_clear || !was_clear) {
                depthwise_list_pixels(block, &patch, size, pixels);
                listed = patch.offset;
            }
            was_clear = is_clear;
            pixels->shift = (patch.offset - listed) * size;
            pixels->count = (int)product_least(end - i, DEPTHWISE_PLACES);
            pixels->c = block->c + i * pixels->c_bytes;
            convolve(block, panels, pixels);
            patch.corner[DEPTHWISE_X] += DEPTHWISE_PLACES * step;
            patch.offset += DEPTHWISE_PLACES * step * product->spatial[DEPTHWISE_X].a_stride;
        }
    }
}

#endif
