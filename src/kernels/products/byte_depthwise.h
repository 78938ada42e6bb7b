/* Depthwise convolutions of bytes. Codes less their zeros are multiplied as float32, which any machine does
 * fast, and which holds the sums of the terms in hand exactly. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_DEPTHWISE_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_DEPTHWISE_H

#include "kernels/products/byte_strips.h"
#include "kernels/products/depthwise.h"

_Static_assert(DEPTHWISE_TERMS * 255 * 255 < 1 << 24 && (int)DEPTHWISE_TERMS <= WIDENED_TAPS,
               "the sums are exact, and the scratch has room for the taps");

/* A code in the lowest bits of 2^23 is that much more. */
enum { TWO_TO_23_BITS = 0x4b000000 };

typedef struct CodeTaps {
    float *weights; /* a row of all the columns for each term in hand */
    int64_t pitch;
    vbits to_float;
    vfloat zero; /* of `a`, as such a float */
} CodeTaps;

/* The last vector reaches back, so that it ends with the last column. */
static inline int64_t first_tap_column(const ProductBlock *block, int64_t column) {
    return product_least(column, block->product->columns - LANES);
}

static inline void widen_code_taps(ProductBlock block, const CodeTaps *taps) {
    int64_t end =
        product_least(product_round_up(block.column + block.columns, PANEL_COLUMNS), block.product->columns);
    block.column = first_tap_column(&block, block.column) & -PANEL_COLUMNS;
    for (; block.column < end; block.column += block.columns) {
        block.columns = end - block.column;
        QuadPanels panels = find_quads(&block);
        for (int64_t column = block.column; column < block.column + block.columns; column += LANES) {
            const char *quads = quads_of_column(&panels, column);
            vint zeros = quad_zeros(&block, column);
            for (int64_t k = 0; k < block.terms; k++) {
                vbits codes = signed_field((vbits)vector_load(quads + k / 4 * QUAD_LINE), (int)(k % 4), 8);
                vector_store(taps->weights + k * taps->pitch + column,
                             __builtin_convertvector((vint)codes - zeros, vfloat));
            }
        }
    }
}

/* In these functions `width` and `step` are constants. */

VECTOR_FUNCTION void convolve_held_codes(const CodeTaps *taps, const PixelList *pixels, int64_t channel,
                                         int width, int step, vfloat totals[DEPTHWISE_PLACES]) {
    UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) totals[i] = (vfloat){0};
    const float *b = taps->weights + channel;
    const char *const *a = pixels->a;
    const int count = depthwise_pixels_in_line(width, step);
    vfloat weights[DEPTHWISE_PLACES];
    for (int64_t line = 0; line < pixels->lines; line++, a += count) {
        UNROLLED for (int k = 0; k < width; k++, b += taps->pitch) weights[k] = vector_load(b);
        _Pragma("GCC unroll 32") for (int at = 0; at < count; at++) {
            vbits codes = (vbits)vector_widen_UINT8(*(const vbytes *)(a[at] + channel));
            vfloat x = (vfloat)(codes ^ taps->to_float) - taps->zero;
            UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) if (at >= i * step && at < i * step + width)
                totals[i] = vector_multiply_add(weights[at - i * step], x, totals[i]);
        }
    }
}

static __attribute__((noinline, unused)) void store_some_places(const ProductBlock *block,
                                                                const PixelList *pixels, int64_t channel,
                                                                int64_t first, const vbits *sums) {
    CodeStrip strip;
    place_code_strip(&strip, block, channel);
    strip.first_lane = (int)(first - channel);
    for (int i = 0; i < pixels->count; i++)
        store_sums(&strip, pixels->c + i * pixels->c_bytes, 0, sums[i], block->term > 0);
}

VECTOR_FUNCTION void convolve_code_places(const ProductBlock *block, CodeTaps taps, const PixelList *pixels,
                                          int width, int step) {
    int64_t origin = block->column, end = origin + block->columns, c_bytes = pixels->c_bytes;
    bool plain = !block->term && pixels->count == DEPTHWISE_PLACES;
    for (int64_t column = origin; column < end; column += LANES) {
        int64_t channel = first_tap_column(block, column);
        vfloat totals[DEPTHWISE_PLACES];
        convolve_held_codes(&taps, pixels, channel, width, step, totals);
        if (plain && channel >= origin && channel + LANES <= end) {
            char *c = pixels->c + (channel - origin) * (int64_t)sizeof(int32_t);
            UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++)
                vector_store(c + i * c_bytes, (vfloat) __builtin_convertvector(totals[i], vint));
            continue;
        }
        vbits sums[DEPTHWISE_PLACES];
        UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) sums[i] =
            (vbits) __builtin_convertvector(totals[i], vint);
        store_some_places(block, pixels, channel, column, sums);
    }
}

typedef void CodePlacesFunction(const ProductBlock *block, const CodeTaps *taps, const PixelList *pixels);

#define DEFINE_PLACES(width, step)                                                  \
    static __attribute__((noinline, unused)) void convolve_codes_##width##_##step(  \
        const ProductBlock *block, const CodeTaps *taps, const PixelList *pixels) { \
        convolve_code_places(block, *taps, pixels, width, step);                    \
    }
DEFINE_PLACES(1, 1)
SLIDING_FILTERS(DEFINE_PLACES)
#undef DEFINE_PLACES

static inline void convolve_code_rows(const ProductBlock *block, const CodeTaps *taps, PixelList *pixels) {
    const Product *product = block->product;
    CodePlacesFunction *convolve = convolve_codes_1_1;
#define CHOOSE(width, its_step) \
    if (pixels->taps == (width) && pixels->step == (its_step)) convolve = convolve_codes_##width##_##its_step;
    SLIDING_FILTERS(CHOOSE)
#undef CHOOSE
    int64_t places = product->spatial[CODE_X].places, move = DEPTHWISE_PLACES * product->spatial[CODE_X].step;
    for (int64_t i = 0; i < block->rows;) {
        Patch patch = product_patch(product, block->row + i);
        for (int64_t end = product_least(block->rows, i + places - (block->row + i) % places); i < end;
             i += pixels->count) {
            pixels->count = (int)product_least(end - i, DEPTHWISE_PLACES);
            pixels->c = block->c + i * pixels->c_bytes;
            depthwise_list_pixels(block, &patch, 1, pixels);
            convolve(block, taps, pixels);
            patch.corner[CODE_X] += move;
            patch.offset += move * product->spatial[CODE_X].a_stride;
        }
    }
}

/* The channels are adjacent, one for each column, and at least a panel. */
static __attribute__((noinline, unused)) void multiply_codes_depthwise(ProductBlock block) {
    const Product *product = block.product;
    uint32_t flip = product->a_format == PRODUCT_FORMAT_INT8 ? 0x80 : 0;
    uint32_t zero = (uint32_t)code_zero(&block, product->a_format, &product->a_zero, 0);
    CodeTaps taps = {(float *)(block.scratch + block.rooms.changed_a),
                     product_round_up(product->columns, PANEL_COLUMNS), (vbits){0} + (TWO_TO_23_BITS | flip),
                     vector_splat_bits(TWO_TO_23_BITS | zero)};
    PixelList pixels;
    for (block.term = 0; block.term < product->depth && !product_gives_up(block.term);
         block.term += block.terms) {
        block.terms = product_least(product->depth - block.term, DEPTHWISE_TERMS);
        widen_code_taps(block, &taps);
        depthwise_list_lines(&block, depthwise_slides(product), 1, &pixels);
        pixels.c_bytes = block.c_stride * (int64_t)sizeof(int32_t);
        __builtin_memset(block.scratch + block.rooms.a, (int)(zero ^ flip), (uint64_t)product->columns);
        convolve_code_rows(&block, &taps, &pixels);
    }
}

#endif
