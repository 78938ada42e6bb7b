/* A float32 convolution in narrow groups. It walks the image as a depthwise one does, with its vectors along
 * the filters of all groups, so no lane is idle and no patch is copied. Each lane needs the channels of its
 * own group in turn: they are picked from one load, or are the same in all lanes if a group fills the vector.
 */
#ifndef FUSEL_KERNELS_PRODUCTS_GROUPED_H
#define FUSEL_KERNELS_PRODUCTS_GROUPED_H

#include "kernels/products/depthwise.h"

enum { GROUPED_PIXELS = 2 * (DEPTHWISE_PLACES - 1) + 3 }; /* the most in a line */

/* One vector of columns. */
typedef struct GroupedVector {
    int64_t column, start; /* of its first lane; and the bytes from a listed pixel to that lane's channels */
    int channels, loaded;  /* of a group, and of all of its groups */
    vint picks;            /* each lane's first channel, among those */
} GroupedVector;

/* `taps`, `step` and `picked` are constants, so that arrays are registers. */
VECTOR_FUNCTION void grouped_add_line(vfloat *totals, const GroupedVector *vector, const char *const *pixels,
                                      const char *b, int taps, int step, bool picked) {
    enum { TERM_BYTES = PANEL_COLUMNS * sizeof(float) };
    const int count = depthwise_pixels_in_line(taps, step);
    const float *from[GROUPED_PIXELS];
    vfloat loaded[GROUPED_PIXELS], weights[3];
    UNROLLED for (int at = 0; at < count; at++) {
        from[at] = (const float *)(pixels[at] + vector->start);
        loaded[at] = picked ? vector_load_first(from[at], vector->loaded) : (vfloat){0};
    }
    vint picks = vector->picks;
    for (int64_t k = 0, channels = vector->channels; k < channels; k++, b += TERM_BYTES, picks += 1) {
        UNROLLED for (int tap = 0; tap < taps; tap++) weights[tap] =
            vector_load(b + tap * channels * TERM_BYTES);
        UNROLLED for (int at = 0; at < count; at++) {
            vfloat x = picked ? vector_permute(loaded[at], picks) : vector_splat(from[at][k]);
            UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) {
                if (at >= i * step && at < i * step + taps)
                    totals[i] = vector_multiply_add(weights[at - i * step], x, totals[i]);
            }
        }
    }
}

VECTOR_FUNCTION void grouped_store(const ProductBlock *block, const PixelList *pixels, int64_t column,
                                   const vfloat *totals) {
    int64_t at = column - block->column, lanes = product_least(block->columns - at, LANES);
    UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) {
        if (i && i >= pixels->count) break;
        float *c = (float *)(pixels->c + i * pixels->c_bytes);
        vfloat total = totals[i];
        if (at >= 0 && lanes == LANES)
            vector_store(c + at, total);
        else if (at >= 0)
            vector_store_first(c + at, total, (int)lanes);
        else
            vector_store_first(c, vector_permute(total, (vector_lane_numbers() - (int)at) & (LANES - 1)),
                               (int)(lanes + at));
    }
}

VECTOR_FUNCTION void grouped_convolve(const ProductBlock *block, const Panels *panels,
                                      const PixelList *pixels, int taps, int step, bool picked) {
    const Product *product = block->product;
    int shift = __builtin_ctzll((uint64_t)product->columns_per_channel);
    GroupedVector vector = {.channels = (int)product->depth_axes[PRODUCT_SPATIAL_RANK].extent};
    vector.picks = (vector_lane_numbers() >> shift) * vector.channels;
    for (vector.column = block->column - block->column % LANES;
         vector.column < block->column + block->columns; vector.column += LANES) {
        vector.start = pixels->shift + (vector.column >> shift) * vector.channels * (int64_t)sizeof(float);
        vector.loaded =
            (int)(product_least(product->columns - vector.column, LANES) >> shift) * vector.channels;
        vfloat totals[DEPTHWISE_PLACES];
        UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) totals[i] = (vfloat){0};
        const char *b = product_column_in(panels, vector.column, sizeof(float));
        for (int64_t line = 0; line < pixels->lines;
             line++, b += panels->term_stride * taps * vector.channels)
            grouped_add_line(totals, &vector, pixels->a + line * depthwise_pixels_in_line(taps, step), b,
                             taps, step, picked);
        grouped_store(block, pixels, vector.column, totals);
    }
}

#define DEFINE_GROUPED(taps, step)                                                       \
    static void grouped_##taps##_##step(const ProductBlock *block, const Panels *panels, \
                                        const PixelList *pixels) {                       \
        if (block->product->columns_per_channel < LANES)                                 \
            grouped_convolve(block, panels, pixels, taps, step, true);                   \
        else                                                                             \
            grouped_convolve(block, panels, pixels, taps, step, false);                  \
    }
DEFINE_GROUPED(1, 1)
DEFINE_GROUPED(3, 1)
DEFINE_GROUPED(3, 2)
#undef DEFINE_GROUPED

static inline void grouped_multiply(ProductBlock block) {
    const Product *product = block.product;
    block.term = 0;
    block.terms = product->depth;
    PixelList pixels;
    depthwise_list_lines(&block, product_slides_by_three(product), sizeof(float), &pixels);
    __builtin_memset(block.scratch + block.rooms.a, 0, (uint64_t)product_channels(product) * sizeof(float));
    PlacesFunction *convolve = pixels.taps == 1 ? grouped_1_1 : pixels.step == 1 ? grouped_3_1 : grouped_3_2;
    for (int64_t column = block.column, end = column + block.columns; column < end;) {
        ProductBlock part = product_some_columns(block, column, end, sizeof(float));
        Panels panels = product_find_panels(&part, sizeof(float));
        depthwise_walk(&part, &panels, &pixels, sizeof(float), convolve);
        column += part.columns;
    }
}

#endif
