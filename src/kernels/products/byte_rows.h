/* The rows of an `a` of bytes, brought some terms at a time into the form that the machine multiplies. Each
 * form holds the unsigned codes less one `base`. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_ROWS_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_ROWS_H

#include "kernels/products/quads.h"

typedef enum CodeForm {
    CODES_FOR_AMX,  /* as they are stored, signed or not */
    CODES_FOR_DOTS, /* bytes, for add_quad_products */
    /* Bytes for add_clipped_products. A tensor's range is set by its outliers, so nearly all of its codes are
     * close to its zero. What the others lose is listed, and multiplied apart. */
    CODES_CLIPPED,
    CODES_IN_PAIRS, /* int16, for add_pair_products: the even terms, and then the odd ones */
} CodeForm;

typedef struct Excess {
    uint16_t row, term;
    int16_t amount[2]; /* twice, as a lane of pairs */
} Excess;
_Static_assert(sizeof(Excess) == EXCESS_BYTES, "the scratch has room for them");

/* Rows of the terms in hand. Once flipped, the codes are unsigned. */
typedef struct CodeMatrix {
    const char *start;
    int64_t pitch;
    uint8_t flip;
} CodeMatrix;

typedef struct CodeRows {
    CodeForm form;
    uint8_t flip, zero, base;
    char *copies, *formed;
    int64_t pitch; /* of the copies */
    Excess *excesses;
    int64_t excess_count;
    int64_t amx_shape; /* that its registers were last given, or 0 */
} CodeRows;

static inline CodeRows code_rows_for(const ProductBlock *block, CodeForm form) {
    const Product *product = block->product;
    CodeRows rows = {form, .flip = product->a_format == PRODUCT_FORMAT_INT8 ? 0x80 : 0,
                     .zero = (uint8_t)code_zero(block, product->a_format, &product->a_zero, 0)};
    int lowest = rows.zero - LARGEST_CLIPPED / 2;
    rows.base = lowest < 0 ? 0 : (uint8_t)product_least(lowest, 0xff - LARGEST_CLIPPED);
    if (form == CODES_FOR_DOTS) rows.base = DOT_ROW_FLIP;
    if (form == CODES_FOR_AMX) rows.base = rows.flip;
    rows.pitch = product_round_up(product_least(product->depth, CODE_DEPTH), 64) + 64;
    rows.copies = block->scratch + block->rooms.a;
    rows.formed = rows.copies + block->rows * rows.pitch;
    rows.excesses = (Excess *)(rows.formed + 2 * block->rows * rows.pitch);
    return rows;
}

/* Copying */

enum { CODE_Y = PRODUCT_SPATIAL_RANK - 2, CODE_X };

/* Adjacent places of one line of the result; or the rows of a matrix. */
typedef struct PlaceRun {
    Patch patch; /* of the first */
    int64_t count, move;
    char *to;
} PlaceRun;

/* Terms that are evenly spaced in `a`: those of a line of the filter, or else of one tap. */
typedef struct CodeRun {
    int64_t index[PRODUCT_DEPTH_RANK]; /* of its first tap */
    int64_t taps, skipped;             /* terms that come before those in hand */
    int64_t start, count;              /* among the terms in hand */
} CodeRun;

static inline int64_t list_place_runs(const ProductBlock *block, const CodeRows *rows, PlaceRun *runs) {
    const Product *product = block->product;
    if (!product_reads_image(product)) {
        *runs = (PlaceRun){.count = block->rows, .move = block->a_row_stride, .to = rows->copies};
        return 1;
    }
    int64_t places = product->spatial[CODE_X].places, count = 0;
    int64_t move = product->spatial[CODE_X].step * product->spatial[CODE_X].a_stride;
    for (int64_t i = 0, left = places - block->row % places; i < block->rows; i += left, left = places)
        runs[count++] =
            (PlaceRun){product_patch(product, block->row + i), product_least(left, block->rows - i), move,
                       rows->copies + i * rows->pitch};
    return count;
}

/* The same terms of some rows. */
typedef struct CodeCopy {
    char *to;
    const char *from;
    int64_t rows, pitch, move, count;
} CodeCopy;

/* By pieces of `width` bytes, of which the last may overlap. False if the runs are shorter. */
VECTOR_FUNCTION bool copy_code_pieces(CodeCopy copy, int width) {
    int64_t last = copy.count - width;
    if (last < 0) return false;
    for (int64_t i = 0; i < copy.rows; i++, copy.to += copy.pitch, copy.from += copy.move) {
        __builtin_memcpy(copy.to, copy.from, width);
        for (int64_t k = width; width == VECTOR_BYTES && k < last; k += width)
            __builtin_memcpy(copy.to + k, copy.from + k, width);
        __builtin_memcpy(copy.to + last, copy.from + last, width);
    }
    return true;
}

/* Each width is spelled out: a compiler that does not know it copies by a slow string instruction. */
VECTOR_FUNCTION void copy_codes(CodeCopy copy, int64_t stride) {
    if (stride == 1 &&
        (copy_code_pieces(copy, VECTOR_BYTES) || copy_code_pieces(copy, VECTOR_BYTES / 2) ||
         copy_code_pieces(copy, VECTOR_BYTES / 4) || copy_code_pieces(copy, VECTOR_BYTES / 8) ||
         copy_code_pieces(copy, VECTOR_BYTES / 16)))
        return;
    for (int64_t i = 0; i < copy.rows; i++)
        for (int64_t k = 0; k < copy.count; k++)
            copy.to[i * copy.pitch + k] = copy.from[i * copy.move + k * stride];
}

/* What goes past the run is written again, or is in the pad. */
VECTOR_FUNCTION void fill_codes(char *to, int64_t count, uint8_t code) {
    for (int64_t k = 0; k < count; k += VECTOR_BYTES) *(vcodes *)(to + k) = (vcodes){0} + code;
}

static inline void copy_code_run(const ProductBlock *block, const CodeRows *rows, const CodeRun *run,
                                 const PlaceRun *places) {
    const Product *product = block->product;
    int64_t at[PRODUCT_SPATIAL_RANK], stride = product->a_depth_stride;
    int64_t offset = places->patch.offset + run->skipped * stride;
    UNROLLED for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++) {
        int64_t into = run->index[axis] * product->spatial[axis].dilation;
        at[axis] = places->patch.corner[axis] + into;
        offset += into * product->spatial[axis].a_stride;
    }
    bool has_line = (uint64_t)at[0] < (uint64_t)product->spatial[0].extent &&
                    (uint64_t)at[CODE_Y] < (uint64_t)product->spatial[CODE_Y].extent;
    int64_t width = product->spatial[CODE_X].extent, step = product->spatial[CODE_X].step;
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    for (int64_t i = 0; i < places->count;) {
        int64_t x = at[CODE_X] + i * step, first = 0;
        CodeCopy copy = {places->to + i * rows->pitch + run->start, .rows = 1, rows->pitch, places->move,
                         run->count};
        if (has_line && x >= 0 && x + run->taps <= width) {
            copy.rows = places->count - i;
            while (x + (copy.rows - 1) * step + run->taps > width) copy.rows--;
        } else {
            fill_codes(copy.to, run->count, rows->zero ^ rows->flip);
            first = -product_least(x * channels + run->skipped, 0);
            copy.count =
                has_line ? product_least((width - x) * channels - run->skipped, run->count) - first : 0;
        }
        if (copy.count > 0) {
            copy.to += first, copy.from = block->a + (offset + i * copy.move + first * stride);
            copy_codes(copy, stride);
        }
        i += copy.rows;
    }
}

/* The zero stands for the padding, and fills the last vector. */
static inline CodeMatrix copy_code_rows(const ProductBlock *block, const CodeRows *rows) {
    const Product *product = block->product;
    PlaceRun places[BLOCK_ROWS];
    int64_t lines = list_place_runs(block, rows, places);
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    bool joins = product->spatial[CODE_X].dilation == 1 &&
                 product->spatial[CODE_X].a_stride == channels * product->a_depth_stride;
    CodeRun run = {.taps = joins ? product->depth_axes[CODE_X].extent : 1};
    if (block->term) {
        run.skipped = block->term % (run.taps * channels);
        product_split_term(product, block->term - run.skipped, run.index);
    }
    for (; run.start < block->terms; run.start += run.count, run.skipped = 0) {
        run.count = product_least(run.taps * channels - run.skipped, block->terms - run.start);
        for (int64_t i = 0; i < lines; i++) copy_code_run(block, rows, &run, &places[i]);
        run.index[CODE_X] += run.taps - 1, run.index[PRODUCT_SPATIAL_RANK] = channels - 1;
        product_next_term(product, run.index);
    }
    for (int64_t i = 0; block->terms % VECTOR_BYTES && i < block->rows; i++)
        fill_codes(rows->copies + i * rows->pitch + block->terms, 1, rows->zero ^ rows->flip);
    return (CodeMatrix){rows->copies, rows->pitch, rows->flip};
}

/* Forms. These read whole vectors. */

VECTOR_FUNCTION vcodes load_codes(CodeMatrix from, int64_t row, int64_t term) {
    return *(const vcodes *)(from.start + row * from.pitch + term) ^ from.flip;
}

/* Of the codes so far, less their zero. */
static inline void sum_code_rows(const ProductBlock *block, CodeMatrix from, uint8_t zero, uint32_t *sums) {
    int64_t terms = product_round_up(block->terms, VECTOR_BYTES);
    _Static_assert(CODE_DEPTH / 8 * 0xff <= INT16_MAX, "an int16 holds its part of a row");
    for (int64_t i = 0; i < block->rows; i++) {
        vshorts parts = {0};
        for (int64_t k = 0; k < terms; k += VECTOR_BYTES) {
            vbits codes = (vbits)load_codes(from, i, k);
            parts += unsigned_bytes(codes, false) + unsigned_bytes(codes, true);
        }
        vbits lanes = sum_pairs((vbits)parts);
        uint32_t sum = (block->term ? sums[i] : 0) - (uint32_t)terms * zero;
        UNROLLED for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
        sums[i] = sum;
    }
}

static inline void flip_code_rows(const ProductBlock *block, CodeMatrix from, const CodeRows *rows) {
    for (int64_t i = 0, count = block->rows, terms = block->terms; i < count; i++) {
        char *to = rows->copies + i * rows->pitch;
        for (int64_t k = 0; k < terms; k += VECTOR_BYTES)
            *(vcodes *)(to + k) = load_codes(from, i, k) ^ (uint8_t)DOT_ROW_FLIP;
    }
}

/* False if so many have an excess that pairs are faster. */
static inline bool clip_code_rows(const ProductBlock *block, CodeMatrix from, CodeRows *rows) {
    vcodes base = (vcodes){0} + rows->base;
    int64_t terms = block->terms, spare = product_least(4 * block->rows, SPARE_EXCESSES);
    Excess *next = rows->excesses;
    for (int64_t i = 0, count = block->rows; i < count; i++) {
        char *to = rows->formed + i * rows->pitch;
        for (int64_t k = 0; k < terms; k += VECTOR_BYTES) {
            uint64_t moved;
            *(vcodes *)(to + k) = clip_codes(load_codes(from, i, k), base, &moved);
            if (moved && next - rows->excesses > (i + 1) * terms / TERMS_FOR_AN_EXCESS + spare) return false;
            for (; moved; moved &= moved - 1) {
                int64_t term = k + __builtin_ctzll(moved);
                int code = (uint8_t)(from.start[i * from.pitch + term] ^ from.flip) - rows->base;
                int16_t amount = (int16_t)(code < 0 ? code : code - LARGEST_CLIPPED);
                *next++ = (Excess){(uint16_t)i, (uint16_t)term, {amount, amount}};
            }
        }
    }
    rows->excess_count = next - rows->excesses;
    return true;
}

/* What the even terms write past their end is written again. */
static inline void pair_code_rows(const ProductBlock *block, CodeMatrix from, const CodeRows *rows) {
    int64_t half = product_round_up(block->terms, 4);
    int16_t base = rows->base;
    for (int64_t i = 0; i < block->rows; i++) {
        char *to = rows->formed + 2 * i * rows->pitch;
        for (int64_t k = 0; k < half; k += VECTOR_BYTES)
            *(vshorts *)(to + k) = unsigned_bytes((vbits)load_codes(from, i, k), false) - base;
        for (int64_t k = 0; k < half; k += VECTOR_BYTES)
            *(vshorts *)(to + half + k) = unsigned_bytes((vbits)load_codes(from, i, k), true) - base;
    }
}

/* The block's terms in the rows' form, which may turn out to be pairs. `sums` may be NULL. */
static __attribute__((noinline, unused)) CodeMatrix form_code_rows(const ProductBlock *block, CodeRows *rows,
                                                                   uint32_t *sums) {
    bool is_bytes = rows->form == CODES_FOR_AMX || rows->form == CODES_FOR_DOTS;
    bool is_formed = is_bytes && rows->flip == rows->base;
    bool needs_copy = product_reads_image(block->product) || block->a_depth_stride != 1 ||
                      block->terms % (is_formed && !sums ? 4 : VECTOR_BYTES);
    CodeMatrix codes = needs_copy ? copy_code_rows(block, rows)
                                  : (CodeMatrix){block->a + block->term, block->a_row_stride, rows->flip};
    if (sums) sum_code_rows(block, codes, rows->zero, sums);
    if (is_formed) return codes;
    if (is_bytes) {
        flip_code_rows(block, codes, rows);
        return (CodeMatrix){rows->copies, rows->pitch, DOT_ROW_FLIP};
    }
    if (PRODUCT_CLIPS_BYTES && rows->form == CODES_CLIPPED && clip_code_rows(block, codes, rows))
        return (CodeMatrix){rows->formed, rows->pitch, 0};
    rows->form = CODES_IN_PAIRS;
    rows->excess_count = 0;
    pair_code_rows(block, codes, rows);
    return (CodeMatrix){rows->formed, 2 * rows->pitch, 0};
}

#endif
