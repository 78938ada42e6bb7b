/* Convolutions of bytes at stride 1 on AMX, which would wait for copies of every patch. The lines that a
 * block meets are copied once instead, end to end, with their padding between them. Then each tap is one
 * offset from any place, and the sums of the places that lie between two lines are dropped. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_LINES_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_LINES_H

#include "kernels/products/byte_amx.h"

#if HAS_AMX_INSTRUCTIONS

/* For rows of one image. All but the pitch count pixels. */
typedef struct PaddedLines {
    int64_t width;         /* of a line and the padding that it shares with the next */
    int64_t first, places; /* from the block's first row to its last */
    int64_t span, apart;   /* of what one line of the filter reads; and from that to the next line's */
    int64_t pitch;
} PaddedLines;

static inline int64_t rows_of_an_image(const Product *product) {
    return product->spatial[CODE_Y].places * product->spatial[CODE_X].places;
}

static inline PaddedLines padded_lines(const Product *product, int64_t row, int64_t rows) {
    int64_t places = product->spatial[CODE_X].places, pad = product->spatial[CODE_X].pad;
    int64_t reach = (product->depth_axes[CODE_X].extent - 1) * product->spatial[CODE_X].dilation;
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent, last = row + rows - 1;
    PaddedLines lines = {.width = places + (reach > pad ? reach - pad : 0)};
    if (lines.width < pad + product->spatial[CODE_X].extent)
        lines.width = pad + product->spatial[CODE_X].extent;
    lines.first = row / places * lines.width + row % places;
    lines.places = last / places * lines.width + last % places + 1 - lines.first;
    lines.span = product_round_up(lines.places, AMX_ROWS) + reach;
    lines.apart = product_least(product->spatial[CODE_Y].dilation * lines.width, lines.span);
    lines.pitch = channels | AMX_TERMS; /* keeps pixels out of each other's cache sets */
    return lines;
}

/* Rows that start with the last of a line meet the most padding. */
static inline bool amx_suits_lines(const ProductBlock *block) {
    const Product *product = block->product;
    if (product->method != PRODUCT_OF_PATCHES || product->a_depth_stride != 1 ||
        product->depth_axes[PRODUCT_SPATIAL_RANK].extent % AMX_TERMS || product->depth_axes[0].extent > 1 ||
        product->spatial[0].places > 1 || product->spatial[0].pad || product->spatial[CODE_Y].step > 1 ||
        product->spatial[CODE_X].step > 1 || rows_of_an_image(product) < AMX_SIDE)
        return false;
    int64_t places = product->spatial[CODE_X].places;
    PaddedLines most =
        padded_lines(product, places - 1, product_least(block->rows, rows_of_an_image(product)));
    int64_t pixels = (product->depth_axes[CODE_Y].extent - 1) * most.apart + most.span;
    return most.width <= places + places / 4 &&
           pixels <= (block->rooms.changed_a - block->rooms.a) / most.pitch && !has_quad_zeros(block) &&
           whole_quads(block);
}

static inline void copy_padded_lines(const ProductBlock *block, const PaddedLines *lines, uint8_t padding) {
    const Product *product = block->product;
    const char *image = block->a + block->row / rows_of_an_image(product) * product->a_row_stride;
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent, pitch = lines->pitch;
    int64_t pad = product->spatial[CODE_X].pad, extent = product->spatial[CODE_X].extent;
    int64_t move = product->spatial[CODE_X].a_stride;
    vfloat zeros = vector_splat_bits(padding * 0x01010101U);
    char *to = block->scratch + block->rooms.a;
    for (int64_t line = 0; line < product->depth_axes[CODE_Y].extent; line++) {
        int64_t left = line ? lines->apart : lines->span, at = lines->first + lines->span - left;
        int64_t y =
            at / lines->width + line * product->spatial[CODE_Y].dilation - product->spatial[CODE_Y].pad;
        for (int64_t x = at % lines->width - pad; left > 0; x = -pad, y++) {
            uint64_t inside = (uint64_t)y < (uint64_t)product->spatial[CODE_Y].extent ? (uint64_t)extent : 0;
            int64_t count = product_least(left, lines->width - pad - x),
                    offset = y * product->spatial[CODE_Y].a_stride;
            left -= count;
            for (int64_t end = x + count; x < end; x++, to += pitch)
                for (int64_t k = 0; k < channels; k += VECTOR_BYTES)
                    vector_store(to + k,
                                 (uint64_t)x < inside ? vector_load(image + (offset + x * move + k)) : zeros);
        }
    }
}

/* One band of places, for all of the terms. */
VECTOR_FUNCTION void amx_add_taps(const Product *product, const PaddedLines *lines, const char *a,
                                  CodeStrip *strip, bool is_signed, bool tall, bool wide) {
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent, pitch = lines->pitch;
    int64_t panel_stride = strip->vector_stride;
    const char *b = strip->b;
    amx_clear_sums();
    for (int64_t line = 0; line < product->depth_axes[CODE_Y].extent; line++)
        for (int64_t tap = 0; tap < product->depth_axes[CODE_X].extent; tap++) {
            const char *pixel = a + (line * lines->apart + tap * product->spatial[CODE_X].dilation) * pitch;
            for (int64_t k = 0; k < channels; k += AMX_TERMS, b += AMX_TERMS * PANEL_COLUMNS) {
                amx_add_step(pixel + k, pitch, b, panel_stride, is_signed, tall, wide);
                amx_look_ahead(strip);
            }
        }
}

/* The sums of `count` places, of which the first is number `*x` of its line. */
static inline void store_band_of_lines(CodeStrip *strip, const vbits *sums, int64_t count, int64_t *x,
                                       int64_t places, int64_t width) {
    const CodeStrip own = *strip;
    bool whole = own.end_lane - own.first_lane == CODE_COLUMNS;
    char *c = own.c;
    int64_t at = *x;
    for (int64_t i = 0; i < count; i++, sums += HELD_VECTORS, at = at + 1 < width ? at + 1 : 0) {
        if (at >= places) continue;
        UNROLLED for (int j = 0; j < HELD_VECTORS; j++) {
            if (whole)
                vector_store((int32_t *)c + (own.column + j * LANES), (vfloat)(sums[j] + own.start[j]));
            else
                store_sums(strip, c, j * LANES, sums[j] + own.start[j], false);
        }
        c += own.c_pitch;
    }
    strip->c = c, *x = at;
}

/* Each band is stored while AMX finishes the next. */
static inline void amx_convolve_strip(const ProductBlock *block, const PaddedLines *lines, CodeStrip *strip,
                                      bool is_signed) {
    const Product *product = block->product;
    vbits sums[AMX_SIDE * HELD_VECTORS];
    int64_t x = lines->first % lines->width, held = 0;
    for (int64_t place = 0;; place += AMX_SIDE) {
        const char *a = block->scratch + block->rooms.a + place * lines->pitch;
        int64_t count = product_least(lines->places - place, AMX_SIDE);
#define ADD_TAPS(...) amx_add_taps(product, lines, a, strip, __VA_ARGS__)
        if (count > 0) AMX_BY_SHAPE(ADD_TAPS, is_signed, count > AMX_ROWS, strip->end_lane > LANES)
#undef ADD_TAPS
        store_band_of_lines(strip, sums, held, &x, product->spatial[CODE_X].places, lines->width);
        if (count <= 0) return;
        amx_store_sums((AmxSums){(char *)sums, CODE_STRIP_BYTES}, true, true);
        held = count;
    }
}

static __attribute__((noinline, unused)) void amx_convolve_lines(const ProductBlock *whole) {
    const Product *product = whole->product;
    CodeRows rows = code_rows_for(whole, CODES_FOR_AMX);
    amx_shape_registers(AMX_SIDE, AMX_TERMS, &rows);
    for (int64_t done = 0, count; done < whole->rows; done += count) {
        int64_t row = (whole->row + done) % rows_of_an_image(product);
        count = product_least(whole->rows - done, rows_of_an_image(product) - row);
        ProductBlock block = product_some_rows(*whole, done, count, sizeof(int32_t));
        block.term = 0, block.terms = product->depth;
        PaddedLines lines = padded_lines(product, row, count);
        QuadPanels panels = find_quads(&block);
        copy_padded_lines(&block, &lines, rows.zero ^ rows.flip);
        CodeStrip strip = {.c_pitch = block.c_stride * (int64_t)sizeof(int32_t),
                           .ahead_step = amx_ahead_step(lines.places)};
        for (int64_t column = first_code_strip(&block); column < block.column + block.columns;
             column += CODE_COLUMNS) {
            start_code_strip(&strip, &block, &panels, &rows, column);
            strip.c = block.c;
            amx_convolve_strip(&block, &lines, &strip, rows.flip);
        }
    }
    amx_end_codes();
}

#else
#define amx_suits_lines(block) false
#define amx_convolve_lines(block) (void)0
#endif
#endif
