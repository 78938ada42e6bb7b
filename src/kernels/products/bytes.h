/* Products of 8-bit codes, each less its zero. The sums are exact in int32: nothing saturates.
 *
 * Both operands are copied, some terms at a time, into groups that fill a lane of 32 bits. Where the machine
 * has a dot product of bytes, a group is four codes, and the zeros are made up for afterwards. Elsewhere it
 * is two int16, from which the zeros have been taken. In these functions `group` is a constant. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTES_H
#define FUSEL_KERNELS_PRODUCTS_BYTES_H

#include "kernels/products/byte_arithmetic.h"
#include "kernels/products/registers.h"

enum {
    PAIRS = 2,
    QUADS = 4,
    CODE_PANELS = LANES == 16 ? 2 : 1, /* of a strip */
    CODE_COLUMNS = CODE_PANELS * PANEL_COLUMNS,
};

/* How the codes of one operand are read: after `flip` they are unsigned, as their zeros are here. */
typedef struct CodeReader {
    uint8_t flip;
    const ProductExtra *zero;
    const void *zeros;
} CodeReader;

static inline CodeReader code_reader(const ProductBlock *block, int64_t format, const ProductExtra *zero) {
    return (CodeReader){format == PRODUCT_FORMAT_INT8 ? 0x80 : 0, zero, block->operands[zero->operand]};
}

static inline int16_t code_zero(const CodeReader *reader, int64_t column) {
    int64_t at = column * reader->zero->column_stride;
    if (!reader->zero->operand) return reader->flip;
    return (uint8_t)((reader->zero->size == 1 ? ((const uint8_t *)reader->zeros)[at]
                                              : ((const int32_t *)reader->zeros)[at]) ^
                     reader->flip);
}

/* The rows of `a` */

typedef struct CodeRows {
    PatchList lists;
    char *copies; /* of the inner rows, and then of the outer ones */
    int64_t count, pitch;
    uint8_t flip;
    int16_t zero;
    int32_t sums[BLOCK_ROWS]; /* of quads, less their zeros */
} CodeRows;

VECTOR_FUNCTION void put_code(char *to, int64_t term, uint8_t code, int16_t zero, int group) {
    int16_t centred = (int16_t)(code - zero);
    if (group == PAIRS)
        __builtin_memcpy(to + 2 * term, &centred, sizeof centred);
    else
        to[term] = (char)(code ^ DOT_ROW_FLIP);
}

VECTOR_FUNCTION void put_codes(char *to, int64_t term, SixteenBytes codes, int16_t zero, int group) {
    SixteenShorts zeros = (SixteenShorts){0} + zero;
    if (group == PAIRS)
        store_centred(to + 2 * term, codes, &zeros);
    else
        *(SixteenBytes *)(to + term) = codes ^ DOT_ROW_FLIP;
}

/* Some terms of a row, whose codes lie `stride` apart. */
typedef struct CodeRun {
    int64_t start, count, offset, stride;
} CodeRun;

VECTOR_FUNCTION void copy_codes(char *to, const char *from, CodeRun run, uint8_t flip, int16_t zero,
                                int group) {
    from += run.offset;
    if (run.stride != 1 || run.count < 16) {
        for (int64_t k = 0; k < run.count; k++)
            put_code(to, run.start + k, (uint8_t)from[k * run.stride] ^ flip, zero, group);
        return;
    }
    int64_t last = run.count - 16;
    for (int64_t k = 0; k < last; k += 16)
        put_codes(to, run.start + k, *(const SixteenBytes *)(from + k) ^ flip, zero, group);
    put_codes(to, run.start + last, *(const SixteenBytes *)(from + last) ^ flip, zero, group);
}

/* What goes past the run is written again, or is in the pad. */
VECTOR_FUNCTION void pad_codes(char *to, int64_t start, int64_t count, int16_t zero, int group) {
    for (int64_t k = 0; k < count; k += 16)
        put_codes(to, start + k, (SixteenBytes){0} + (uint8_t)zero, zero, group);
}

VECTOR_FUNCTION void copy_inner_codes(const CodeRows *rows, CodeRun run, int group) {
    char *to = rows->copies;
    uint8_t flip = rows->flip;
    int16_t zero = rows->zero;
    for (int64_t i = 0, count = rows->lists.inner.count, pitch = rows->pitch; i < count; i++, to += pitch)
        copy_codes(to, rows->lists.inner.a[i], run, flip, zero, group);
}

/* Within the image, neighbouring places of the filter are often one run. */
VECTOR_FUNCTION void copy_code_rows(const ProductBlock *block, CodeRows *rows, int group) {
    const Product *product = block->product;
    CodeRun joined = {.stride = product->a_depth_stride};
    FOR_EACH_TERM_RUN(place, product, block->term, block->terms) {
        CodeRun run = {place.start, place.count, product_run_offset(product, &place), joined.stride};
        if (run.offset != joined.offset + joined.count * joined.stride) {
            if (joined.count) copy_inner_codes(rows, joined, group);
            joined = (CodeRun){run.start, 0, run.offset, run.stride};
        }
        joined.count += run.count;
        for (int64_t i = 0; i < rows->lists.outer.count; i++) {
            char *to = rows->copies + (rows->lists.inner.count + i) * rows->pitch;
            const Patch *patch = &rows->lists.patches[i];
            CodeRun moved = {run.start, run.count, patch->offset + run.offset, run.stride};
            if (product_in_image(product, patch, &place))
                copy_codes(to, block->a, moved, rows->flip, rows->zero, group);
            else
                pad_codes(to, run.start, run.count, rows->zero, group);
        }
    }
    copy_inner_codes(rows, joined, group);
    for (int64_t i = 0; block->terms % group && i < rows->count; i++)
        pad_codes(rows->copies + i * rows->pitch, block->terms, 1, rows->zero, group);
    for (int64_t i = 0; group == QUADS && i < rows->count; i++) {
        const uint8_t *row = (const uint8_t *)rows->copies + i * rows->pitch;
        int32_t sum = 0;
        if (product->b_zero.operand || product->b_format != PRODUCT_FORMAT_INT8)
            for (int64_t k = 0; k < block->terms; k++) sum += (row[k] ^ DOT_ROW_FLIP) - rows->zero;
        rows->sums[i] = sum;
    }
}

static inline void list_code_rows(ProductBlock block, CodeRows *rows) {
    CodeReader reader = code_reader(&block, block.product->a_format, &block.product->a_zero);
    RowList *inner = &rows->lists.inner, *outer = &rows->lists.outer;
    block.c_stride *= (int64_t)sizeof(int32_t);
    inner->count = outer->count = 0;
    if (product_reads_image(block.product))
        product_list_patches(&block, 1, &rows->lists);
    else
        product_list_rows(inner, block.rows, block.a, block.a_row_stride, block.c, block.c_stride);
    for (int64_t i = 0; i < outer->count; i++) inner->c[inner->count + i] = outer->c[i];
    rows->copies = block.scratch + block.rooms.a;
    rows->count = block.rows;
    rows->pitch = 2 * product_round_up(product_least(block.product->depth, BLOCK_DEPTH) + PACKED_ROW_PAD, 16);
    rows->flip = reader.flip;
    rows->zero = code_zero(&reader, 0);
}

/* A strip of `b` */

typedef struct CodeStrip {
    int32_t groups[BLOCK_DEPTH / PAIRS][CODE_COLUMNS] __attribute__((aligned(64)));
    int32_t zeros[CODE_COLUMNS]; /* of quads, which are signed */
    int64_t count;               /* of groups */
    int64_t column;              /* of its first lane, in the rows of the result */
    int first_lane, end_lane;    /* that count */
    bool adds;                   /* to what the result holds from earlier terms */
} CodeStrip;

/* Terms past the last are 0 as signed codes. In pairs they meet the zeros that pad a row. */
VECTOR_FUNCTION void group_terms(int32_t *to, const char *from, int64_t stride, int64_t terms, uint8_t flip,
                                 const SixteenShorts zeros[2], int group) {
    SixteenBytes codes[QUADS], pairs[QUADS];
    UNROLLED for (int k = 0; k < group; k++) {
        codes[k] = (SixteenBytes){0};
        if (k < terms) codes[k] = *(const SixteenBytes *)(from + k * stride) ^ flip;
    }
    UNROLLED for (int k = 0; k < group; k += 2) zip_bytes(codes[k], codes[k + 1], &pairs[k]);
    UNROLLED for (int half = 0; half < 2; half++) {
        if (group == PAIRS)
            store_centred(to + 8 * half, pairs[half], &zeros[half]);
        else
            zip_pairs(pairs[half], pairs[2 + half], (SixteenBytes *)(to + 8 * half));
    }
}

VECTOR_FUNCTION void group_panel(const ProductBlock *block, const Panels *panels, int64_t column,
                                 CodeStrip *strip, int lane, int group) {
    const Product *product = block->product;
    CodeReader reader = code_reader(block, product->b_format, &product->b_zero);
    int16_t twice[2 * PANEL_COLUMNS];
    for (int64_t j = 0; j < PANEL_COLUMNS; j++) {
        twice[2 * j] = twice[2 * j + 1] = code_zero(&reader, product_least(column + j, product->columns - 1));
        strip->zeros[lane + j] = twice[2 * j] - 0x80;
    }
    SixteenShorts zeros[2];
    __builtin_memcpy(zeros, twice, sizeof zeros);
    uint8_t flip = group == PAIRS ? reader.flip : reader.flip ^ 0x80;
    const char *from = product_column_in(panels, column, 1);
    int64_t stride = panels->term_stride, whole = block->terms / group;
    for (int64_t i = 0; i < whole; i++) {
        product_prefetch((uintptr_t)from + i * group * stride + CODE_PANELS * panels->panel_stride);
        group_terms(&strip->groups[i][lane], from + i * group * stride, stride, group, flip, zeros, group);
    }
    if (block->terms % group)
        group_terms(&strip->groups[whole][lane], from + whole * group * stride, stride, block->terms % group,
                    flip, zeros, group);
}

/* Multiplying */

static __attribute__((noinline, unused)) void store_some_sums(const CodeStrip *strip, char *row, int lane,
                                                              vbits sums) {
    for (int j = lane > strip->first_lane ? lane : strip->first_lane; j < strip->end_lane && j < lane + LANES;
         j++) {
        uint32_t *to = (uint32_t *)row + (strip->column + j);
        *to = sums[j - lane] + (strip->adds ? *to : 0);
    }
}

/* For two vectors of the strip from `lane` on. `start` is what the sums of quads lack for the zero of `a`. */
VECTOR_FUNCTION void multiply_held_codes(const CodeStrip *strip, int lane, const vbits start[2],
                                         const CodeRows *list, int64_t row, int rows, int group) {
    vbits totals[HELD_ROWS][2];
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < 2; j++) {
        vbits zeros = (vbits)vector_load(&strip->zeros[lane + j * LANES]);
        totals[i][j] = group == PAIRS ? (vbits){0} : start[j] - zeros * (uint32_t)list->sums[row + i];
    }
    int64_t pitch = list->pitch;
    const char *a = list->copies + row * pitch, *end = a + 4 * strip->count;
    _Pragma("GCC unroll 2") for (const int32_t *b = &strip->groups[0][lane]; a != end;
                                 a += 4, b += CODE_COLUMNS) {
        vbits terms[2] = {(vbits)vector_load(b), (vbits)vector_load(b + LANES)};
        UNROLLED for (int i = 0; i < rows; i++) {
            vbits factor = (vbits)vector_load_splat(a + i * pitch);
            UNROLLED for (int j = 0; j < 2; j++) totals[i][j] =
                group == PAIRS ? add_pair_products(totals[i][j], factor, terms[j])
                               : add_quad_products(totals[i][j], factor, terms[j]);
        }
    }
    bool whole = strip->first_lane <= lane && lane + 2 * LANES <= strip->end_lane, adds = strip->adds;
    int64_t column = strip->column + lane;
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < 2; j++) {
        char *c = list->lists.inner.c[row + i];
        if (!whole) {
            store_some_sums(strip, c, lane + j * LANES, totals[i][j]);
            continue;
        }
        int32_t *to = (int32_t *)c + (column + j * LANES);
        vector_store(to, (vfloat)(adds ? totals[i][j] + (vbits)vector_load(to) : totals[i][j]));
    }
}

VECTOR_FUNCTION void multiply_code_strip(const CodeStrip *strip, int lane, const CodeRows *list, int group) {
    vbits start[2] = {{0}}, zeros = (vbits){0} + (list->zero ^ DOT_ROW_FLIP) * 0x01010101U;
    for (int64_t k = 0; group == QUADS && k < strip->count; k++)
        UNROLLED for (int j = 0; j < 2; j++) start[j] =
            add_quad_products(start[j], zeros, (vbits)vector_load(&strip->groups[k][lane + j * LANES]));
    UNROLLED for (int j = 0; j < 2; j++) start[j] = -start[j];
    int64_t row = 0;
    for (; list->count - row >= HELD_ROWS; row += HELD_ROWS)
        multiply_held_codes(strip, lane, start, list, row, HELD_ROWS, group);
    for (; list->count - row >= 3; row += 3) multiply_held_codes(strip, lane, start, list, row, 3, group);
    for (; row < list->count; row++) multiply_held_codes(strip, lane, start, list, row, 1, group);
}

/* The block's terms and columns. Column `origin` is the first in the rows of the result. */
VECTOR_FUNCTION void multiply_code_panels(const ProductBlock *block, const Panels *panels, int64_t origin,
                                          const CodeRows *rows, CodeStrip *strip, int group) {
    int64_t end = block->column + block->columns;
    strip->count = (block->terms + group - 1) / group;
    strip->adds = block->term > 0;
    for (int64_t first = block->column - block->column % PANEL_COLUMNS; first < end; first += CODE_COLUMNS) {
        strip->column = first - origin;
        strip->first_lane = first < block->column ? (int)(block->column - first) : 0;
        strip->end_lane = (int)product_least(end - first, CODE_COLUMNS);
        for (int lane = 0; lane < strip->end_lane; lane += PANEL_COLUMNS)
            group_panel(block, panels, first + lane, strip, lane, group);
        for (int lane = 0; lane < strip->end_lane; lane += 2 * LANES)
            multiply_code_strip(strip, lane, rows, group);
    }
}

/* For at most BLOCK_ROWS rows. */
VECTOR_FUNCTION void multiply_codes(ProductBlock block, int group) {
    int64_t origin = block.column, end = origin + block.columns, depth = block.product->depth;
    CodeRows rows;
    CodeStrip strip;
    list_code_rows(block, &rows);
    for (block.term = 0; block.term < depth; block.term += block.terms) {
        if (block.term % LONG_DEPTH == LONG_DEPTH - BLOCK_DEPTH && PRODUCT_INTERRUPTED()) return;
        block.terms = product_least(depth - block.term, BLOCK_DEPTH);
        copy_code_rows(&block, &rows, group);
        for (ProductBlock part = block; part.column < end; part.column += part.columns) {
            part.columns = end - part.column;
            Panels panels = product_find_panels(&part, 1);
            multiply_code_panels(&part, &panels, origin, &rows, &strip, group);
        }
    }
}

static __attribute__((noinline, unused)) void product_multiply_pairs(ProductBlock block) {
    multiply_codes(block, PAIRS);
}

static __attribute__((noinline, unused)) void product_multiply_quads(ProductBlock block) {
    multiply_codes(block, QUADS);
}

#endif
