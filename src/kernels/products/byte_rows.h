/* The rows of an `a` of bytes, brought some terms at a time into the form that the machine multiplies. Each
 * form holds the unsigned codes less one `base`. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_ROWS_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_ROWS_H

#include "kernels/products/quads.h"

typedef enum CodeForm {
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
    PatchList lists; /* `inner.c` goes on with the outer rows */
    int64_t count;
    CodeForm form;
    uint8_t flip, zero, base;
    char *copies, *formed;
    int64_t pitch; /* of the copies */
    Excess *excesses;
    int64_t excess_count;
    uint32_t sums[BLOCK_ROWS]; /* of the codes so far, less their zero */
} CodeRows;

static inline void list_code_rows(ProductBlock block, bool has_dots, CodeRows *rows) {
    const Product *product = block.product;
    RowList *inner = &rows->lists.inner, *outer = &rows->lists.outer;
    block.c_stride *= (int64_t)sizeof(int32_t);
    inner->count = outer->count = 0;
    if (product_reads_image(product))
        product_list_patches(&block, 1, &rows->lists);
    else
        product_list_rows(inner, block.rows, block.a, block.a_row_stride, block.c, block.c_stride);
    for (int64_t i = 0; i < outer->count; i++) inner->c[inner->count + i] = outer->c[i];
    rows->count = block.rows;
    rows->form = has_dots ? CODES_FOR_DOTS : PRODUCT_CLIPS_BYTES ? CODES_CLIPPED : CODES_IN_PAIRS;
    rows->flip = product->a_format == PRODUCT_FORMAT_INT8 ? 0x80 : 0;
    rows->zero = (uint8_t)code_zero(&block, product->a_format, &product->a_zero, 0);
    int lowest = rows->zero - LARGEST_CLIPPED / 2;
    rows->base = has_dots ? DOT_ROW_FLIP : lowest < 0 ? 0 : product_least(lowest, 0xff - LARGEST_CLIPPED);
    rows->pitch = product_round_up(product_least(product->depth, CODE_DEPTH), 64) + 64;
    rows->copies = block.scratch + block.rooms.a;
    rows->formed = rows->copies + rows->count * rows->pitch;
    rows->excesses = (Excess *)(rows->formed + 2 * rows->count * rows->pitch);
    rows->excess_count = 0;
}

/* Copying */

/* Some terms of a row, whose codes lie `stride` apart. */
typedef struct CodeRun {
    int64_t start, count, offset, stride;
} CodeRun;

VECTOR_FUNCTION void copy_codes(char *to, const char *from, CodeRun run, uint8_t flip) {
    to += run.start, from += run.offset;
    if (run.stride == 1 && run.count >= VECTOR_BYTES) {
        int64_t last = run.count - VECTOR_BYTES;
        for (int64_t k = 0; k < last; k += VECTOR_BYTES)
            *(vcodes *)(to + k) = *(const vcodes *)(from + k) ^ flip;
        *(vcodes *)(to + last) = *(const vcodes *)(from + last) ^ flip;
    } else if (run.stride == 1 && run.count >= 8) {
        typedef uint64_t Eight __attribute__((aligned(1), may_alias));
        uint64_t flips = flip * 0x0101010101010101U;
        int64_t last = run.count - 8;
        for (int64_t k = 0; k < last; k += 8) *(Eight *)(to + k) = *(const Eight *)(from + k) ^ flips;
        *(Eight *)(to + last) = *(const Eight *)(from + last) ^ flips;
    } else {
        for (int64_t k = 0; k < run.count; k++) to[k] = (char)(from[k * run.stride] ^ flip);
    }
}

/* What goes past the run is written again, or is in the pad. */
VECTOR_FUNCTION void fill_codes(char *to, int64_t count, uint8_t code) {
    for (int64_t k = 0; k < count; k += VECTOR_BYTES) *(vcodes *)(to + k) = (vcodes){0} + code;
}

static inline void copy_inner_codes(const CodeRows *rows, CodeRun run, uint8_t flip) {
    char *to = rows->copies;
    for (int64_t i = 0, count = rows->lists.inner.count, pitch = rows->pitch; i < count; i++, to += pitch)
        copy_codes(to, rows->lists.inner.a[i], run, flip);
}

/* As unsigned codes, or for dots as those want them. The zero stands for the padding, and fills the last
 * vector. Within the image, neighbouring places of the filter are often one run. */
static inline CodeMatrix copy_code_rows(const ProductBlock *block, const CodeRows *rows) {
    const Product *product = block->product;
    uint8_t held_flip = rows->form == CODES_FOR_DOTS ? DOT_ROW_FLIP : 0;
    uint8_t flip = rows->flip ^ held_flip, zero = rows->zero ^ held_flip;
    CodeRun joined = {.stride = product->a_depth_stride};
    FOR_EACH_TERM_RUN(place, product, block->term, block->terms) {
        CodeRun run = {place.start, place.count, product_run_offset(product, &place), joined.stride};
        if (run.offset != joined.offset + joined.count * joined.stride) {
            if (joined.count) copy_inner_codes(rows, joined, flip);
            joined = (CodeRun){run.start, 0, run.offset, run.stride};
        }
        joined.count += run.count;
        for (int64_t i = 0; i < rows->lists.outer.count; i++) {
            char *to = rows->copies + (rows->lists.inner.count + i) * rows->pitch;
            const Patch *patch = &rows->lists.patches[i];
            CodeRun moved = {run.start, run.count, patch->offset + run.offset, run.stride};
            if (product_in_image(product, patch, &place))
                copy_codes(to, block->a, moved, flip);
            else
                fill_codes(to + run.start, run.count, zero);
        }
    }
    copy_inner_codes(rows, joined, flip);
    for (int64_t i = 0; block->terms % VECTOR_BYTES && i < rows->count; i++)
        fill_codes(rows->copies + i * rows->pitch + block->terms, 1, zero);
    return (CodeMatrix){rows->copies, rows->pitch, held_flip};
}

/* Forms. These read whole vectors. */

VECTOR_FUNCTION vcodes load_codes(CodeMatrix from, int64_t row, int64_t term) {
    return *(const vcodes *)(from.start + row * from.pitch + term) ^ from.flip;
}

static inline void sum_code_rows(const ProductBlock *block, CodeMatrix from, CodeRows *rows) {
    int64_t terms = product_round_up(block->terms, VECTOR_BYTES);
    _Static_assert(CODE_DEPTH / 8 * 0xff <= INT16_MAX, "an int16 holds its part of a row");
    for (int64_t i = 0; i < rows->count; i++) {
        vshorts parts = {0};
        for (int64_t k = 0; k < terms; k += VECTOR_BYTES) {
            vbits codes = (vbits)load_codes(from, i, k);
            parts += unsigned_bytes(codes, false) + unsigned_bytes(codes, true);
        }
        vbits lanes = sum_pairs((vbits)parts);
        uint32_t sum = (block->term ? rows->sums[i] : 0) - (uint32_t)terms * rows->zero;
        UNROLLED for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
        rows->sums[i] = sum;
    }
}

/* False if so many have an excess that pairs are faster. */
static inline bool clip_code_rows(int64_t terms, CodeMatrix from, CodeRows *rows) {
    vcodes base = (vcodes){0} + rows->base;
    int64_t spare = product_least(4 * rows->count, SPARE_EXCESSES);
    Excess *next = rows->excesses;
    for (int64_t i = 0, count = rows->count; i < count; i++) {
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
static inline void pair_code_rows(int64_t terms, CodeMatrix from, const CodeRows *rows) {
    int64_t half = product_round_up(terms, 4);
    int16_t base = rows->base;
    for (int64_t i = 0; i < rows->count; i++) {
        char *to = rows->formed + 2 * i * rows->pitch;
        for (int64_t k = 0; k < half; k += VECTOR_BYTES)
            *(vshorts *)(to + k) = unsigned_bytes((vbits)load_codes(from, i, k), false) - base;
        for (int64_t k = 0; k < half; k += VECTOR_BYTES)
            *(vshorts *)(to + half + k) = unsigned_bytes((vbits)load_codes(from, i, k), true) - base;
    }
}

static inline bool codes_need_no_copy(const ProductBlock *block, const CodeRows *rows, bool needs_sums) {
    if (product_reads_image(block->product) || block->a_depth_stride != 1) return false;
    if (rows->form != CODES_FOR_DOTS) return block->terms % VECTOR_BYTES == 0;
    return rows->flip == DOT_ROW_FLIP && block->terms % (needs_sums ? VECTOR_BYTES : 4) == 0;
}

/* The block's terms in the rows' form, which may turn out to be pairs. */
static __attribute__((noinline, unused)) CodeMatrix form_code_rows(const ProductBlock *block, CodeRows *rows,
                                                                   bool needs_sums) {
    CodeMatrix codes = codes_need_no_copy(block, rows, needs_sums)
                           ? (CodeMatrix){block->a + block->term, block->a_row_stride, rows->flip}
                           : copy_code_rows(block, rows);
    if (needs_sums) sum_code_rows(block, codes, rows);
    if (rows->form == CODES_FOR_DOTS) return codes;
    if (PRODUCT_CLIPS_BYTES && rows->form == CODES_CLIPPED && clip_code_rows(block->terms, codes, rows))
        return (CodeMatrix){rows->formed, rows->pitch, 0};
    rows->form = CODES_IN_PAIRS;
    rows->excess_count = 0;
    pair_code_rows(block->terms, codes, rows);
    return (CodeMatrix){rows->formed, 2 * rows->pitch, 0};
}

#endif
