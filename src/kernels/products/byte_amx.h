/* The loops that multiply bytes on AMX. A panel of quads is laid out as its registers want `b`.
 *
 * Registers 0 to 3 hold the sums of up to two bands of rows by two panels, 4 and 5 hold `a`, and 6 and 7 `b`.
 */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_AMX_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_AMX_H

#include "kernels/products/amx.h"
#include "kernels/products/byte_strips.h"

enum { AMX_ROWS = 16, AMX_SIDE = 2 * AMX_ROWS, AMX_TERMS = 64 };

#if HAS_AMX_INSTRUCTIONS

/* With less, dots are done before AMX has started. */
static inline bool amx_suits_codes(const ProductBlock *block) {
    enum { LEAST_ROWS = 4, LEAST_TERMS = 33, LEAST_PRODUCTS = 16 << 10 };
    int64_t terms = product_least(block->product->depth, CODE_DEPTH);
    return block->rows >= LEAST_ROWS && terms >= LEAST_TERMS &&
           block->rows * block->columns * terms >= LEAST_PRODUCTS && amx_multiplies_bytes();
}

static inline void amx_end_codes(void) {
    AMX_END();
}

/* Up to AMX_SIDE rows of the terms in hand. If those are no whole steps, the last step reaches back, and
 * takes copies of the rows that are zero where they overlap. */
typedef struct AmxBand {
    const char *a;
    int64_t pitch, rows, terms, step;
    bool is_signed;
    char ends[AMX_SIDE][AMX_TERMS] __attribute__((aligned(64)));
} AmxBand;

static inline void amx_shape_registers(int64_t height, int64_t terms, CodeRows *rows) {
    int64_t key = terms * (AMX_SIDE + 1) + height;
    if (rows->amx_shape == key || (height == AMX_ROWS && rows->amx_shape == key + AMX_ROWS)) return;
    rows->amx_shape = key;
    uint8_t upper = (uint8_t)product_least(height, AMX_ROWS), quads = (uint8_t)(terms / 4);
    uint8_t lower = height > AMX_ROWS ? (uint8_t)(height - AMX_ROWS) : upper;
    uint16_t step = (uint16_t)terms;
    AmxShapes shapes = {
        .palette = 1,
        .row_bytes = {QUAD_LINE, QUAD_LINE, QUAD_LINE, QUAD_LINE, step, step, QUAD_LINE, QUAD_LINE},
        .rows = {upper, upper, lower, lower, upper, lower, quads, quads}};
    AMX_START(shapes);
}

static inline void amx_copy_ends(AmxBand *band) {
#define FIRST_TERM(lane) 4 * (lane)
    vint is_new = (vint){EACH_LANE(FIRST_TERM)} >= (int)(AMX_TERMS - band->terms % AMX_TERMS);
    for (int64_t i = 0; i < band->rows; i++)
        vector_store(
            band->ends[i],
            (vfloat)((vint)vector_load(band->a + i * band->pitch + band->terms - AMX_TERMS) & is_new));
}

/* In these functions `is_signed`, `tall` and `wide` are constants. */

#define AMX_BY_SHAPE(call, is_signed, tall, wide)      \
    switch ((is_signed) << 2 | (tall) << 1 | (wide)) { \
    case 0: call(false, false, false); break;          \
    case 1: call(false, false, true); break;           \
    case 2: call(false, true, false); break;           \
    case 3: call(false, true, true); break;            \
    case 4: call(true, false, false); break;           \
    case 5: call(true, false, true); break;            \
    case 6: call(true, true, false); break;            \
    default: call(true, true, true);                   \
    }

#define AMX_ADD_CODES(total, a, b)               \
    do {                                         \
        if (is_signed)                           \
            AMX_ADD_SIGNED_BYTES(total, a, b);   \
        else                                     \
            AMX_ADD_UNSIGNED_BYTES(total, a, b); \
    } while (false)

VECTOR_FUNCTION void amx_add_step(const char *a, int64_t pitch, const char *b, int64_t panel_stride,
                                  bool is_signed, bool tall, bool wide) {
    AMX_LOAD(4, a, pitch);
    AMX_LOAD_ONCE(6, b, QUAD_LINE);
    AMX_ADD_CODES(0, 4, 6);
    if (wide) AMX_LOAD_ONCE(7, b + panel_stride, QUAD_LINE);
    if (wide) AMX_ADD_CODES(1, 4, 7);
    if (tall) AMX_LOAD(5, a + AMX_ROWS * pitch, pitch);
    if (tall) AMX_ADD_CODES(2, 5, 6);
    if (tall && wide) AMX_ADD_CODES(3, 5, 7);
}

/* Rows of two vectors of sums, or NULL for zeros. */
typedef struct AmxSums {
    char *at;
    int64_t pitch;
} AmxSums;

VECTOR_FUNCTION void amx_clear_sums(void) {
    AMX_ZERO(0);
    AMX_ZERO(1);
    AMX_ZERO(2);
    AMX_ZERO(3);
}

VECTOR_FUNCTION void amx_store_sums(AmxSums to, bool tall, bool wide) {
    AMX_STORE(to.at, to.pitch, 0);
    if (tall) AMX_STORE(to.at + AMX_ROWS * to.pitch, to.pitch, 2);
    if (wide) AMX_STORE(to.at + VECTOR_BYTES, to.pitch, 1);
    if (tall && wide) AMX_STORE(to.at + AMX_ROWS * to.pitch + VECTOR_BYTES, to.pitch, 3);
}

/* The bands of so many rows each ask for their share of a panel's step of the next strip. */
static inline uintptr_t amx_ahead_step(int64_t rows) {
    int64_t bands = (rows + AMX_SIDE - 1) / AMX_SIDE;
    return (uintptr_t)((AMX_TERMS / 4 + bands - 1) / bands * QUAD_LINE);
}

VECTOR_FUNCTION void amx_look_ahead(CodeStrip *strip) {
    uintptr_t at = strip->ahead, end = at + strip->ahead_step, apart = (uintptr_t)strip->vector_stride;
    for (; at < end; at += QUAD_LINE) product_prefetch(at), product_prefetch(at + apart);
    strip->ahead = end;
}

VECTOR_FUNCTION void amx_multiply_shaped(const AmxBand *band, CodeStrip *strip, AmxSums from, AmxSums to,
                                         bool is_signed, bool tall, bool wide) {
    if (from.at) {
        AMX_LOAD(0, from.at, from.pitch);
        if (wide) AMX_LOAD(1, from.at + VECTOR_BYTES, from.pitch);
        if (tall) AMX_LOAD(2, from.at + AMX_ROWS * from.pitch, from.pitch);
        if (tall && wide) AMX_LOAD(3, from.at + AMX_ROWS * from.pitch + VECTOR_BYTES, from.pitch);
    } else {
        amx_clear_sums();
    }
    const char *a = band->a, *b = strip->b;
    int64_t pitch = band->pitch, step = band->step, panel_stride = strip->vector_stride, left = band->terms;
    for (; left >= step; left -= step, a += step, b += step * PANEL_COLUMNS) {
        amx_add_step(a, pitch, b, panel_stride, is_signed, tall, wide);
        amx_look_ahead(strip);
    }
    if (left)
        amx_add_step((const char *)band->ends, AMX_TERMS, b - (step - left) * PANEL_COLUMNS, panel_stride,
                     is_signed, tall, wide);
    amx_store_sums(to, tall, wide);
}

/* A strip that ends within a panel goes by way of the stack. So does one that both starts and adds. */
static __attribute__((noinline, unused)) void amx_multiply_strip(const AmxBand *band, CodeStrip *strip,
                                                                 bool has_sums) {
    vbits spilt[AMX_SIDE * HELD_VECTORS];
    bool in_place = !strip->first_lane && strip->end_lane % LANES == 0 && !(strip->adds && has_sums);
    AmxSums from = {has_sums ? (char *)strip->start : 0, 0}, to = {(char *)spilt, CODE_STRIP_BYTES};
    if (in_place) to = (AmxSums){strip->c + strip->column * (int64_t)sizeof(int32_t), strip->c_pitch};
    if (in_place && strip->adds) from = to;
#define MULTIPLY(...) amx_multiply_shaped(band, strip, from, to, __VA_ARGS__)
    AMX_BY_SHAPE(MULTIPLY, band->is_signed, band->rows > AMX_ROWS, strip->end_lane > LANES)
#undef MULTIPLY
    if (!in_place) store_part_of_strip(strip, strip->c, spilt, (int)band->rows);
}

static inline void amx_multiply_code_panels(const ProductBlock *block, const QuadPanels *panels,
                                            CodeRows *rows, CodeMatrix a) {
    AmxBand band;
    band.pitch = a.pitch, band.is_signed = rows->flip;
    band.terms = product_round_up(block->terms, 4), band.step = product_least(band.terms, AMX_TERMS);
    CodeStrip strip = {.c_pitch = block->c_stride * (int64_t)sizeof(int32_t), .adds = block->term > 0};
    for (int64_t row = 0; row < block->rows; row += AMX_SIDE) {
        band.a = a.start + row * a.pitch, band.rows = product_least(block->rows - row, AMX_SIDE);
        strip.c = block->c + row * strip.c_pitch;
        amx_shape_registers(band.rows, band.step, rows);
        if (band.terms % band.step) amx_copy_ends(&band);
        for (int64_t column = first_code_strip(block); column < block->column + block->columns;
             column += CODE_COLUMNS) {
            start_code_strip(&strip, block, panels, rows, column);
            strip.ahead_step = row ? 0 : amx_ahead_step(AMX_SIDE);
            amx_multiply_strip(&band, &strip, panels->to_sums && rows->base != rows->zero);
        }
    }
}

#else
#define amx_suits_codes(block) false
#define amx_end_codes() (void)0
#define amx_multiply_code_panels(block, panels, rows, a) (void)0
#endif
#endif
