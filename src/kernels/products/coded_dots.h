/* One row times coded columns: each column is a dot product. A lane holds one word of codes, and a vector one
 * chunk.
 *
 * A code is only masked where it lies in half a word, so it comes out too large by a power of two. The row is
 * laid out to match, and divided by as much; after each chunk come the sums by which the zeros are
 * multiplied. A row that is in blocks of bytes itself is multiplied as integers. In these
 * functions `bits`, `parts`, `many_zeros` and `of_bytes` are constants. */
#ifndef FUSEL_KERNELS_PRODUCTS_CODED_DOTS_H
#define FUSEL_KERNELS_PRODUCTS_CODED_DOTS_H

#include "kernels/products/coded_columns.h"

enum { HELD_COLUMNS = 4, ANY_PARTS = 0, ADJACENT_PARTS = -1 };

/* False if the row is so large, or not finite, that taking the zeros off afterwards might overflow. */
VECTOR_FUNCTION bool lay_out_row(const ProductBlock *block, float *to, int bits) {
    const float *a = (const float *)block->a;
    int64_t depth = block->product->depth, stride = block->a_depth_stride;
    int fields = 32 / bits, chunk = fields * LANES;
    float terms[17 * LANES] = {0};
    vint moderate = ~(vint){0};
    for (int64_t first = 0; first < depth; first += chunk, to += chunk + LANES) {
        if (stride == 1 && depth - first >= chunk)
            UNROLLED for (int k = 0; k < chunk; k += LANES)
                vector_store(terms + k, vector_load(a + first + k));
        else
            for (int k = 0; k < chunk; k++) terms[k] = first + k < depth ? a[(first + k) * stride] : 0;
        vfloat sums = {0}, square[LANES];
        UNROLLED for (int k = 0; k < fields; k++) {
            if (k % LANES == 0) {
                UNROLLED for (int j = 0; j < LANES; j++) square[j] = vector_load(&terms[j * fields + k]);
                vector_transpose(square);
            }
            sums += square[k % LANES];
            moderate &= vector_ABS(square[k % LANES]) < 0x1p100F;
            vector_store(&to[k * LANES], square[k % LANES] * (1.0F / (float)(1 << bits * k % 16)));
        }
        vector_store(to + chunk, -sums);
    }
    return !vector_any(~moderate);
}

/* What such a row has for each chunk of 4-bit codes: a vector of each of these. */
enum { EVEN_TERMS, ODD_TERMS, SUMS_OF_TERMS, SCALES_OF_TERMS, BYTE_CHUNK_VECTORS };

VECTOR_FUNCTION vbits even_bytes_of(vbits low, vbits high) {
    return (low & 0xff) | (low >> 8 & 0xff00) | (high << 16 & 0xff0000) | (high << 8 & 0xff000000);
}

/* Of unsigned codes up to 15 and signed bytes, eight for each lane. */
VECTOR_FUNCTION vfloat dot_nibbles(vbits codes, const float *row, bool has_dots) {
    vbits low = codes & 0x0f0f0f0f, high = codes >> 4 & 0x0f0f0f0f, none = {0};
    vbits evens = (vbits)vector_load(row + EVEN_TERMS * LANES),
          odds = (vbits)vector_load(row + ODD_TERMS * LANES);
    vbits sums = has_dots ? add_quad_products(add_quad_products(none, low, evens), high, odds)
                          : sum_pairs(add_small_products(add_small_products(none, low, evens), high, odds));
    return __builtin_convertvector((vint)sums, vfloat);
}

/* The blocks that the lanes of a chunk lie in, counted from its first. */
typedef struct ChunkBlocks {
    vint of_lanes;
    int count;
} ChunkBlocks;

VECTOR_FUNCTION ChunkBlocks chunk_blocks(int words, int fields, int shift) {
    if (shift > 31) shift = 31;
    return (ChunkBlocks){(vector_lane_numbers() & vector_first_lanes(words)) * fields >> shift,
                         ((words * fields - 1) >> shift) + 1};
}

/* For each lane of a chunk that has `parts` blocks, or lies within one. */
VECTOR_FUNCTION vfloat spread_over_blocks(const float *values, int64_t stride, int parts,
                                          ChunkBlocks blocks) {
#define VALUE_OF_PICK(lane) values[blocks.of_lanes[lane] * stride]
    if (parts == ANY_PARTS) return (vfloat){EACH_LANE(VALUE_OF_PICK)};
    if (parts == ADJACENT_PARTS)
        return vector_permute(vector_load_first(values, blocks.count), blocks.of_lanes);
    vfloat spread = vector_load_splat(values);
    UNROLLED for (int i = 1; i < parts; i++) spread = vector_select(
        vector_lane_numbers() >= i * LANES / parts, vector_load_splat(values + i * stride), spread);
    return spread;
}

static inline void lay_out_bytes(const ProductBlock *block, float *to) {
    const Product *product = block->product;
    const float *scales = (const float *)block->operands[product->a_scale.operand] +
                          block->row * product->a_scale.column_stride;
    int shift = __builtin_ctzll((uint64_t)product->block_terms);
    for (int64_t term = 0; term < product->depth; term += 8 * LANES, to += BYTE_CHUNK_VECTORS * LANES) {
        int words = (int)product_least((product->depth - term) / 8, LANES);
        vfloat halves[2] = {{0}, {0}};
        for (int i = 0; i < 2 && 2 * words > i * LANES; i++) {
            const char *from = block->a + term + i * VECTOR_BYTES;
            int count = 2 * words - i * LANES;
            halves[i] = count >= LANES ? vector_load(from) : vector_load_first(from, count);
        }
#define LOW_WORD(lane) (2 * (lane))
#define HIGH_WORD(lane) (2 * (lane) + 1)
        vbits flips = (vbits)vector_first_lanes(words) & 0x80808080U;
        vbits low = (vbits)VECTOR_SHUFFLE(halves[0], halves[1], LOW_WORD) ^ flips;
        vbits high = (vbits)VECTOR_SHUFFLE(halves[0], halves[1], HIGH_WORD) ^ flips;
        vector_store(to + EVEN_TERMS * LANES, (vfloat)even_bytes_of(low, high));
        vector_store(to + ODD_TERMS * LANES, (vfloat)even_bytes_of(low >> 8, high >> 8));
        vector_store(to + SUMS_OF_TERMS * LANES, -dot_nibbles((vbits){0} + 0x11111111, to, false));
        vector_store(
            to + SCALES_OF_TERMS * LANES,
            spread_over_blocks(scales + (term >> shift), 1, ADJACENT_PARTS, chunk_blocks(words, 8, shift)));
    }
}

typedef struct HeldColumns {
    const char *codes[HELD_COLUMNS];
    const float *scales[HELD_COLUMNS], *zeros[HELD_COLUMNS];
    vfloat totals[HELD_COLUMNS];
    bool has_dots;
} HeldColumns;

/* `words` is LANES but in a last chunk. */
VECTOR_FUNCTION void add_chunk(HeldColumns *held, const CodedColumns *columns, const float *row, int64_t term,
                               int words, int bits, int parts, bool many_zeros, bool of_bytes) {
    int fields = 32 / bits;
    int64_t block = term >> columns->shift, scale_stride = columns->scales.block_stride,
            zero_stride = columns->zeros.block_stride;
    ChunkBlocks picks = chunk_blocks(words, fields, columns->shift);
    vbits codes[HELD_COLUMNS];
    vfloat sums[HELD_COLUMNS];
    UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) {
        const char *at = held->codes[j] + (term * bits >> 3);
        codes[j] = (vbits)(words == LANES ? vector_load(at) : vector_load_first(at, words)) ^
                   (of_bytes ? 0 : columns->flip);
        sums[j] =
            vector_load(row + (of_bytes ? SUMS_OF_TERMS : fields) * LANES) *
            (many_zeros ? spread_over_blocks(held->zeros[j] + block * zero_stride, zero_stride, parts, picks)
                        : vector_load_splat(columns->zeros.at));
    }
    UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) {
        if (of_bytes)
            sums[j] = (sums[j] + dot_nibbles(codes[j], row, held->has_dots)) *
                      vector_load(row + SCALES_OF_TERMS * LANES);
    }
    UNROLLED for (int k = 0; k < fields; k++) UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) {
        if (of_bytes) break;
        if (k == fields / 2) codes[j] >>= 16;
        vfloat code = __builtin_convertvector((vint)(codes[j] & ((1U << bits) - 1) << bits * k % 16), vfloat);
        sums[j] = vector_multiply_add(code, vector_load(&row[k * LANES]), sums[j]);
    }
    UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) held->totals[j] = vector_multiply_add(
        sums[j], spread_over_blocks(held->scales[j] + block * scale_stride, scale_stride, parts, picks),
        held->totals[j]);
}

VECTOR_FUNCTION void dot_codes(CodedColumns columns, const float *laid_out, int64_t depth, float *c, int bits,
                               int parts, bool many_zeros, bool of_bytes) {
    int64_t fields = 32 / bits, chunk = fields * LANES, whole = depth - depth % chunk;
    int64_t row_step = of_bytes ? BYTE_CHUNK_VECTORS * LANES : chunk + LANES;
    bool has_dots = of_bytes && PRODUCT_HAS_BYTE_DOTS();
    for (int64_t first = 0; first < columns.count; first += HELD_COLUMNS) {
        HeldColumns held;
        held.has_dots = has_dots;
        UNROLLED for (int j = 0; j < HELD_COLUMNS; j++) {
            int64_t column = product_least(first + j, columns.count - 1);
            held.codes[j] = columns.codes + column * columns.stride;
            held.scales[j] = columns.scales.at + column * columns.scales.column_stride;
            held.zeros[j] = columns.zeros.at + column * columns.zeros.column_stride;
            held.totals[j] = (vfloat){0};
        }
        uintptr_t codes_ahead = (uintptr_t)held.codes[0] + HELD_COLUMNS * columns.stride + STREAM_DISTANCE;
        uintptr_t scales_ahead =
            (uintptr_t)held.scales[0] + 4 * HELD_COLUMNS * columns.scales.column_stride + STREAM_DISTANCE;
        const float *row = laid_out;
        for (int64_t term = 0; term < whole; term += chunk, row += row_step) {
            UNROLLED for (int line = 0; line < HELD_COLUMNS * VECTOR_BYTES; line += 64, codes_ahead += 64)
                product_prefetch(codes_ahead);
            product_prefetch(scales_ahead + 4 * HELD_COLUMNS * (term >> columns.shift));
            add_chunk(&held, &columns, row, term, LANES, bits, parts, many_zeros, of_bytes);
        }
        if (whole < depth)
            add_chunk(&held, &columns, row, whole, (int)((depth - whole) / fields), bits,
                      parts > 1 ? ANY_PARTS : parts, many_zeros, of_bytes);
        const vfloat *totals = held.totals;
        vfloat sums = vector_evens(totals[0], totals[1], 0) + vector_odds(totals[0], totals[1], 0);
        vfloat others = vector_evens(totals[2], totals[3], 0) + vector_odds(totals[2], totals[3], 0);
        sums = vector_evens(sums, others, 1) + vector_odds(sums, others, 1);
        UNROLLED for (int level = 2; level < VECTOR_LEVELS; level++) sums =
            vector_evens(sums, sums, level) + vector_odds(sums, sums, level);
        vector_store_first(c + first, sums, (int)product_least(columns.count - first, HELD_COLUMNS));
    }
}

VECTOR_FUNCTION bool dot_coded_columns(ProductBlock block, int bits, bool of_bytes) {
    const Product *product = block.product;
    float *row = (float *)(block.scratch + block.rooms.a);
    if (of_bytes)
        lay_out_bytes(&block, row);
    else if (!lay_out_row(&block, row, bits))
        return false;
    int64_t parts = (32 / bits * LANES + product->block_terms - 1) / product->block_terms;
    bool many_zeros = bits != 4 || product->b_zero.column_stride || product->b_zero.block_stride;
    if (LANES > 4 && parts > 1 && product->b_scale.block_stride == 1 &&
        (!many_zeros || product->b_zero.block_stride == 1))
        parts = ADJACENT_PARTS;
    if (parts > (of_bytes ? 1 : 4)) parts = ANY_PARTS;
    block.term = 0, block.terms = product->depth;
    for (int64_t j = 0; j < block.columns; j += PANEL_COLUMNS) {
        CodedColumns columns =
            coded_columns(&block, block.column + j, product_least(block.columns - j, PANEL_COLUMNS));
#define PARTS_CASE(count)                                                                                \
    if (((count) || of_bytes ? (count) : 8) * 16 <= 32 / bits * LANES && parts == (count)) {             \
        if (many_zeros)                                                                                  \
            dot_codes(columns, row, product->depth, (float *)block.c + j, bits, count, true, of_bytes);  \
        else                                                                                             \
            dot_codes(columns, row, product->depth, (float *)block.c + j, bits, count, false, of_bytes); \
    }
        PARTS_CASE(ANY_PARTS)
        PARTS_CASE(ADJACENT_PARTS)
        PARTS_CASE(1)
        PARTS_CASE(2)
        PARTS_CASE(4)
#undef PARTS_CASE
    }
    return true;
}

/* The block's first row. False if that is left for the usual loops. */
static __attribute__((noinline, unused)) bool product_dot_codes(const ProductBlock *block) {
    if (!codes_follow_each_other(block->product)) return false;
    int64_t bits = block->product->b_bits;
    return bits == 4   ? dot_coded_columns(*block, 4, false)
           : bits == 8 ? dot_coded_columns(*block, 8, false)
                       : dot_coded_columns(*block, 2, false);
}

#endif
