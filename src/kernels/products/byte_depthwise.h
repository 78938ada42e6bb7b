/* Depthwise convolutions of bytes. With dots, a lane holds the codes of three lines of the filter. Otherwise
 * the codes less their zeros are multiplied as float32, which holds the sums of the terms in hand exactly. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_DEPTHWISE_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_DEPTHWISE_H

#include "kernels/products/byte_strips.h"
#include "kernels/products/depthwise.h"

_Static_assert(DEPTHWISE_TERMS * 255 * 255 < 1 << 24 && (int)DEPTHWISE_TERMS <= WIDENED_TAPS,
               "the sums are exact, and the scratch has room for the taps");

/* A code in the lowest bits of 2^23 is that much more. */
enum { TWO_TO_23_BITS = 0x4b000000, LINES_IN_A_LANE = 3 };

typedef struct CodeTaps {
    bool by_dots;
    /* Rows of all the columns: one for each term in hand; or for dots, what the sums start from, and then one
     * for each tap of each three lines. */
    uint32_t *weights;
    int64_t pitch;
    vbits flips, zeros; /* that bring the codes of `a` into their form, and its zero in that form */
} CodeTaps;

/* The last vector reaches back, so that it ends with the last column. */
static inline int64_t first_tap_column(const ProductBlock *block, int64_t column) {
    return product_least(column, block->product->columns - LANES);
}

VECTOR_FUNCTION vbits tap_of_quads(const char *quads, int64_t term) {
    return signed_field((vbits)vector_load(quads + (term >> 2) * QUAD_LINE), (int)(term & 3), 8);
}

static inline void stack_code_taps(const char *quads, const CodeTaps *taps, const PixelList *pixels,
                                   uint32_t *to) {
    uint32_t *row = to + taps->pitch;
    vbits of_zeros = {0};
    for (int64_t line = 0; line < pixels->lines; line += LINES_IN_A_LANE)
        for (int k = 0; k < pixels->taps; k++, row += taps->pitch) {
            vbits stacked = {0};
            UNROLLED for (int i = 0; i < LINES_IN_A_LANE; i++) if (line + i < pixels->lines) stacked |=
                (tap_of_quads(quads, (line + i) * pixels->taps + k) & 0xff) << 8 * i;
            of_zeros = add_quad_products(of_zeros, taps->zeros, stacked);
            vector_store(row, (vfloat)stacked);
        }
    vector_store(to, (vfloat)-of_zeros);
}

static inline void form_code_taps(ProductBlock block, const CodeTaps *taps, const PixelList *pixels) {
    int64_t end =
        product_least(product_round_up(block.column + block.columns, PANEL_COLUMNS), block.product->columns);
    block.column = first_tap_column(&block, block.column) & -PANEL_COLUMNS;
    for (; block.column < end; block.column += block.columns) {
        block.columns = end - block.column;
        QuadPanels panels = find_quads(&block);
        for (int64_t column = block.column; column < block.column + block.columns; column += LANES) {
            const char *quads = quads_of_column(&panels, column);
            if (taps->by_dots) {
                stack_code_taps(quads, taps, pixels, taps->weights + column);
                continue;
            }
            vint zeros = quad_zeros(&block, column);
            for (int64_t k = 0; k < block.terms; k++)
                vector_store(taps->weights + k * taps->pitch + column,
                             __builtin_convertvector((vint)tap_of_quads(quads, k) - zeros, vfloat));
        }
    }
}

/* The taps of a packed filter that is in hand whole are formed once, for all of a thread's tiles. */
static inline void find_code_taps(ProductBlock block, const CodeTaps *taps, const PixelList *pixels) {
    const Product *product = block.product;
    if (product->b_is_packed && block.terms == product->depth) {
        const char **kept = (const char **)block.scratch;
        if (*kept == block.b) return;
        *kept = block.b;
        block.column = 0, block.columns = product->columns;
    }
    form_code_taps(block, taps, pixels);
}

/* In these functions `width`, `step` and `by_dots` are constants. */

/* Lines past the last repeat it, and have weights of zero. */
VECTOR_FUNCTION vbits load_code_pixel(const CodeTaps *taps, const char *const *const lines[LINES_IN_A_LANE],
                                      int at, int64_t channel, bool by_dots) {
    vbits codes = taps->flips;
    const int count = by_dots ? LINES_IN_A_LANE : 1;
    UNROLLED for (int i = 0; i < count; i++) codes ^=
        (vbits)vector_widen_UINT8(*(const vbytes *)(lines[i][at] + channel)) << 8 * i;
    return by_dots ? codes : (vbits)((vfloat)codes - (vfloat)taps->zeros);
}

VECTOR_FUNCTION void convolve_held_codes(const CodeTaps *taps, const PixelList *pixels, int64_t channel,
                                         int width, int step, bool by_dots, vbits totals[DEPTHWISE_PLACES]) {
    const uint32_t *b = taps->weights + channel;
    vbits start = by_dots ? (vbits)vector_load(b) : (vbits){0}, weights[DEPTHWISE_PLACES];
    UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) totals[i] = start;
    if (by_dots) b += taps->pitch;
    const int count = depthwise_pixels_in_line(width, step);
    for (int64_t line = 0, last = pixels->lines - 1; line <= last; line += by_dots ? LINES_IN_A_LANE : 1) {
        const char *const *lines[LINES_IN_A_LANE];
        UNROLLED for (int i = 0; i < LINES_IN_A_LANE; i++) lines[i] =
            pixels->a + product_least(line + i, last) * count;
        UNROLLED for (int k = 0; k < width; k++, b += taps->pitch) weights[k] = (vbits)vector_load(b);
        _Pragma("GCC unroll 32") for (int at = 0; at < count; at++) {
            vbits x = load_code_pixel(taps, lines, at, channel, by_dots);
            UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) {
                if (at < i * step || at >= i * step + width) continue;
                vbits weight = weights[at - i * step];
                totals[i] = by_dots
                                ? add_quad_products(totals[i], x, weight)
                                : (vbits)vector_multiply_add((vfloat)weight, (vfloat)x, (vfloat)totals[i]);
            }
        }
    }
    UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) if (!by_dots) totals[i] =
        (vbits) __builtin_convertvector((vfloat)totals[i], vint);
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
                                          int width, int step, bool by_dots) {
    int64_t origin = block->column, end = origin + block->columns, c_bytes = pixels->c_bytes;
    bool plain = !block->term && pixels->count == DEPTHWISE_PLACES;
    for (int64_t column = origin; column < end; column += LANES) {
        int64_t channel = first_tap_column(block, column);
        vbits totals[DEPTHWISE_PLACES];
        convolve_held_codes(&taps, pixels, channel, width, step, by_dots, totals);
        if (plain && channel >= origin && channel + LANES <= end) {
            char *c = pixels->c + (channel - origin) * (int64_t)sizeof(int32_t);
            UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++)
                vector_store(c + i * c_bytes, (vfloat)totals[i]);
            continue;
        }
        vbits sums[DEPTHWISE_PLACES];
        UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) sums[i] = totals[i];
        store_some_places(block, pixels, channel, column, sums);
    }
}

typedef void CodePlacesFunction(const ProductBlock *block, const CodeTaps *taps, const PixelList *pixels);

#define DEFINE_PLACES(width, step)                                                  \
    static __attribute__((noinline, unused)) void convolve_codes_##width##_##step(  \
        const ProductBlock *block, const CodeTaps *taps, const PixelList *pixels) { \
        if (taps->by_dots)                                                          \
            convolve_code_places(block, *taps, pixels, width, step, true);          \
        else                                                                        \
            convolve_code_places(block, *taps, pixels, width, step, false);         \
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
    ProductBlock whole = block; /* every tile must choose alike, since they share the taps */
    whole.column = 0, whole.columns = product->columns;
    CodeTaps taps = {.weights = (uint32_t *)(block.scratch + block.rooms.changed_a),
                     .pitch = product_round_up(product->columns, PANEL_COLUMNS),
                     .by_dots = PRODUCT_HAS_BYTE_DOTS() && !has_quad_zeros(&whole)};
    taps.flips += taps.by_dots ? (flip ^ DOT_ROW_FLIP) * 0x01010101U : TWO_TO_23_BITS | flip;
    taps.zeros += taps.by_dots ? (zero ^ DOT_ROW_FLIP) * 0x01010101U : TWO_TO_23_BITS | zero;
    PixelList pixels;
    for (block.term = 0; block.term < product->depth && !product_gives_up(block.term);
         block.term += block.terms) {
        block.terms = product_least(product->depth - block.term, DEPTHWISE_TERMS);
        depthwise_list_lines(&block, depthwise_slides(product), 1, &pixels);
        find_code_taps(block, &taps, &pixels);
        pixels.c_bytes = block.c_stride * (int64_t)sizeof(int32_t);
        __builtin_memset(block.scratch + block.rooms.a, (int)(zero ^ flip), (uint64_t)product->columns);
        convolve_code_rows(&block, &taps, &pixels);
    }
}

#endif
