/* The loops that multiply bytes in vector registers. In these functions `form` and `rows` are constants. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_STRIPS_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_STRIPS_H

#include "kernels/products/byte_rows.h"
#include "kernels/products/registers.h"

enum {
    CODE_COLUMNS = HELD_VECTORS * LANES,
    CODE_STRIP_BYTES = 4 * CODE_COLUMNS,
    STRIP_HAS_TWO_PANELS = CODE_COLUMNS == 2 * PANEL_COLUMNS,
};
_Static_assert((int)CODE_COLUMNS <= WIDEST_CODE_STRIP, "the scratch has room for a strip");

/* Some rows of `a` and CODE_COLUMNS columns of `b`. A group is the terms that fill a lane. */
typedef struct CodeStrip {
    vbits start[HELD_VECTORS]; /* of each row's totals */
    const char *a, *b;
    int64_t pitch, rows, groups;
    int64_t group_stride, vector_stride; /* of `b`, in bytes */
    uintptr_t ahead, ahead_step;         /* what comes from memory meanwhile, so many bytes for each group */
    char *c;
    int64_t c_pitch;
    int64_t column;           /* of its first lane, in the rows of the result */
    int first_lane, end_lane; /* that count */
    bool adds;                /* to what the result holds from earlier terms */
} CodeStrip;

/* For the strip that starts with `column`. */
static inline void place_code_strip(CodeStrip *strip, const ProductBlock *block, int64_t column) {
    strip->column = column - block->column;
    strip->first_lane = column < block->column ? (int)(block->column - column) : 0;
    strip->end_lane = (int)product_least(block->column + block->columns - column, CODE_COLUMNS);
}

/* Storing */

static __attribute__((noinline, unused)) void store_some_sums(const CodeStrip *strip, char *row, int lane,
                                                              vbits sums, bool adds) {
    for (int j = lane > strip->first_lane ? lane : strip->first_lane; j < strip->end_lane && j < lane + LANES;
         j++) {
        uint32_t *to = (uint32_t *)row + (strip->column + j);
        *to = sums[j - lane] + (adds ? *to : 0);
    }
}

VECTOR_FUNCTION void store_sums(const CodeStrip *strip, char *row, int lane, vbits sums, bool adds) {
    int count = strip->end_lane - lane;
    if (count <= 0) return;
    if (lane < strip->first_lane || (count < LANES && LANES < 16)) {
        store_some_sums(strip, row, lane, sums, adds);
        return;
    }
    int32_t *to = (int32_t *)row + (strip->column + lane);
    if (count >= LANES)
        vector_store(to, (vfloat)(adds ? sums + (vbits)vector_load(to) : sums));
    else
        vector_store_first(to, (vfloat)(adds ? sums + (vbits)vector_load_first(to, count) : sums), count);
}

static __attribute__((noinline, unused)) void store_part_of_strip(const CodeStrip *strip, char *c,
                                                                  const vbits *totals, int count) {
    for (int i = 0; i < count; i++)
        UNROLLED for (int j = 0; j < HELD_VECTORS; j++)
            store_sums(strip, c + i * strip->c_pitch, j * LANES, totals[i * HELD_VECTORS + j], strip->adds);
}

/* Multiplying */

VECTOR_FUNCTION vbits add_code_products(vbits total, vbits a, vbits b, CodeForm form) {
#define ONES_OF_LANE(lane) 0x10001
    static const vbits ones = {EACH_LANE(ONES_OF_LANE)};
    if (form == CODES_CLIPPED) return add_clipped_products(total, a, b, &ones);
    return form == CODES_FOR_DOTS ? add_quad_products(total, a, b) : add_pair_products(total, a, b);
}

VECTOR_FUNCTION void multiply_held_codes(CodeStrip *strip, int64_t row, int rows, CodeForm form) {
    vbits totals[HELD_ROWS][HELD_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++) totals[i][j] =
        strip->start[j];
    int64_t pitch = strip->pitch, group_stride = strip->group_stride;
    int64_t vector_stride = STRIP_HAS_TWO_PANELS ? strip->vector_stride : VECTOR_BYTES;
    uintptr_t ahead = strip->ahead, ahead_step = strip->ahead_step;
    const char *a = strip->a + row * pitch, *end = a + 4 * strip->groups;
    _Pragma("GCC unroll 2") for (const char *b = strip->b; a != end; a += 4, b += group_stride) {
        vbits terms[HELD_VECTORS];
        UNROLLED for (int j = 0; j < HELD_VECTORS; j++) {
            terms[j] = (vbits)vector_load(b + j * vector_stride);
            if (j * LANES % PANEL_COLUMNS == 0) product_prefetch_for(rows, ahead + j * vector_stride);
        }
        ahead += ahead_step;
        UNROLLED for (int i = 0; i < rows; i++) {
            vbits factor = (vbits)vector_load_splat(a + i * pitch);
            UNROLLED for (int j = 0; j < HELD_VECTORS; j++) totals[i][j] =
                add_code_products(totals[i][j], factor, terms[j], form);
        }
    }
    strip->ahead = ahead;
    if (strip->end_lane - strip->first_lane < CODE_COLUMNS) {
        vbits spilt[HELD_ROWS * HELD_VECTORS];
        UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++)
            spilt[i * HELD_VECTORS + j] = totals[i][j];
        store_part_of_strip(strip, strip->c + row * strip->c_pitch, spilt, rows);
        return;
    }
    int32_t *to[HELD_ROWS];
    UNROLLED for (int i = 0; i < rows; i++) to[i] =
        (int32_t *)(strip->c + (row + i) * strip->c_pitch) + strip->column;
    if (strip->adds) {
        UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++)
            totals[i][j] += (vbits)vector_load(to[i] + j * LANES);
    }
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++)
        vector_store(to[i] + j * LANES, (vfloat)totals[i][j]);
}

VECTOR_FUNCTION void multiply_code_strip(CodeStrip *strip, CodeForm form) {
    int64_t row = 0, count = strip->rows;
    for (; count - row >= HELD_ROWS; row += HELD_ROWS) multiply_held_codes(strip, row, HELD_ROWS, form);
    UNROLLED for (int rows = 4; rows > 0; rows /= 2) {
        if (count - row < rows) continue;
        multiply_held_codes(strip, row, rows, form);
        row += rows;
    }
}

static __attribute__((noinline, unused)) void multiply_by_byte_dots(CodeStrip *strip) {
    multiply_code_strip(strip, CODES_FOR_DOTS);
}

static __attribute__((noinline, unused)) void multiply_clipped(CodeStrip *strip) {
    multiply_code_strip(strip, CODES_CLIPPED);
}

static __attribute__((noinline, unused)) void multiply_pairs(CodeStrip *strip) {
    multiply_code_strip(strip, CODES_IN_PAIRS);
}

/* The strip's quads become pairs, in the order that the rows have them. */
static __attribute__((noinline, unused)) void multiply_quads_as_pairs(CodeStrip strip) {
    vshorts pairs[CODE_DEPTH / 2][HELD_VECTORS] __attribute__((aligned(64)));
    for (int64_t k = 0; k < strip.groups; k++) UNROLLED for (int j = 0; j < HELD_VECTORS; j++) {
            vbits quads = (vbits)vector_load(strip.b + k * QUAD_LINE + j * strip.vector_stride);
            pairs[k][j] = signed_bytes(quads, false);
            pairs[strip.groups + k][j] = signed_bytes(quads, true);
        }
    strip.b = (const char *)pairs;
    strip.groups *= 2, strip.ahead_step /= 2;
    strip.group_stride = CODE_STRIP_BYTES, strip.vector_stride = VECTOR_BYTES;
    multiply_pairs(&strip);
}

VECTOR_FUNCTION void store_row_of_strip(const CodeStrip *strip, char *row, const vbits totals[HELD_VECTORS],
                                        bool adds) {
    UNROLLED for (int j = 0; j < HELD_VECTORS; j++) store_sums(strip, row, j * LANES, totals[j], adds);
}

/* For one row, which would not repay keeping the pairs. */
static __attribute__((noinline, unused)) void multiply_row_by_quads(const CodeStrip *strip) {
    const char *evens = strip->a, *odds = evens + 4 * strip->groups;
    vbits totals[HELD_VECTORS];
    UNROLLED for (int j = 0; j < HELD_VECTORS; j++) totals[j] = strip->start[j];
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < strip->groups; k++) {
        product_prefetch(strip->ahead + k * QUAD_LINE);
        UNROLLED for (int j = 0; j < HELD_VECTORS; j++) {
            vbits quads = (vbits)vector_load(strip->b + k * QUAD_LINE + j * strip->vector_stride);
            totals[j] = add_pair_products(totals[j], (vbits)vector_load_splat(evens + 4 * k),
                                          (vbits)signed_bytes(quads, false));
            totals[j] = add_pair_products(totals[j], (vbits)vector_load_splat(odds + 4 * k),
                                          (vbits)signed_bytes(quads, true));
        }
    }
    store_row_of_strip(strip, strip->c, totals, strip->adds);
}

/* Each is a product with a 1 in its place in a quad, times the amount. */
static __attribute__((noinline, unused)) void add_excesses(const CodeRows *rows, const CodeStrip *strip) {
    static const uint32_t places[] = {1, 1 << 8, 1 << 16, 1 << 24};
    for (const Excess *at = rows->excesses, *end = at + rows->excess_count; at < end;) {
        vbits totals[HELD_VECTORS] = {{0}};
        int row = at->row;
        for (; at < end && at->row == row; at++) {
            vbits one = (vbits)vector_load_splat(&places[at->term % 4]),
                  amount = (vbits)vector_load_splat(at->amount);
            const char *b = strip->b + at->term / 4 * QUAD_LINE;
            UNROLLED for (int j = 0; j < HELD_VECTORS; j++) totals[j] = add_pair_products(
                totals[j],
                add_small_products((vbits){0}, one, (vbits)vector_load(b + j * strip->vector_stride)),
                amount);
        }
        store_row_of_strip(strip, strip->c + row * strip->c_pitch, totals, true);
    }
}

/* Blocks */

/* A strip starts with a panel, or within one if it is narrower. */
static inline int64_t first_code_strip(const ProductBlock *block) {
    return block->column - block->column % product_least(CODE_COLUMNS, PANEL_COLUMNS);
}

/* Where a second panel is lacking, the first is read again. */
VECTOR_FUNCTION void start_code_strip(CodeStrip *strip, const ProductBlock *block, const QuadPanels *panels,
                                      const CodeRows *rows, int64_t column) {
    place_code_strip(strip, block, column);
    strip->b = quads_of_column(panels, column);
    strip->vector_stride = !STRIP_HAS_TWO_PANELS             ? VECTOR_BYTES
                           : strip->end_lane > PANEL_COLUMNS ? panels->panel_stride
                                                             : 0;
    bool is_last = column + CODE_COLUMNS >= block->column + block->columns;
    const char *next = is_last ? panels->next : quads_of_column(panels, column + CODE_COLUMNS);
    strip->ahead = (uintptr_t)(next ? next : strip->b);
    uint32_t times = panels->to_sums ? (uint32_t)(rows->base - rows->zero) : 0;
    UNROLLED for (int j = 0; j < HELD_VECTORS; j++) strip->start[j] =
        times ? (vbits)vector_load(strip->b + j * strip->vector_stride + panels->to_sums) * times
              : (vbits){0};
}

static inline void multiply_code_panels(const ProductBlock *block, const QuadPanels *panels,
                                        const CodeRows *rows, CodeMatrix a) {
    int64_t passes = (block->rows + HELD_ROWS - 1) / HELD_ROWS, end = block->column + block->columns;
    CodeStrip strip = {.a = a.start,
                       .pitch = a.pitch,
                       .rows = block->rows,
                       .groups = (block->terms + 3) / 4,
                       .group_stride = QUAD_LINE,
                       .ahead_step = (uintptr_t)((QUAD_LINE + passes - 1) / passes),
                       .c = block->c,
                       .c_pitch = block->c_stride * (int64_t)sizeof(int32_t),
                       .adds = block->term > 0};
    for (int64_t column = first_code_strip(block); column < end; column += CODE_COLUMNS) {
        start_code_strip(&strip, block, panels, rows, column);
        if (rows->form == CODES_IN_PAIRS && block->rows == 1)
            multiply_row_by_quads(&strip);
        else if (rows->form == CODES_IN_PAIRS)
            multiply_quads_as_pairs(strip);
        else if (PRODUCT_CLIPS_BYTES && rows->form == CODES_CLIPPED)
            multiply_clipped(&strip);
        else
            multiply_by_byte_dots(&strip);
        if (PRODUCT_CLIPS_BYTES && rows->excess_count) add_excesses(rows, &strip);
    }
}

#endif
