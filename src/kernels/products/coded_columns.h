/* A float32 `b` that is held as codes of 2, 4 or 8 bits, with a scale and a zero for each block of a column.
 * The loops want a column's codes to follow each other, the lowest bits of a byte first, and read them where
 * they lie. Scales and zeros are widened for a few columns at a time. */
#ifndef FUSEL_KERNELS_PRODUCTS_CODED_COLUMNS_H
#define FUSEL_KERNELS_PRODUCTS_CODED_COLUMNS_H

#include "kernels/products/byte_arithmetic.h"
#include "kernels/products/registers.h"

static inline uint32_t field_at(const char *bytes, int64_t index, int64_t bits) {
    int64_t at = index * bits;
    return (uint8_t)bytes[at >> 3] >> (at & 7) & ((1U << bits) - 1);
}

static inline void set_field(char *bytes, int64_t index, int64_t bits, uint32_t field) {
    int64_t at = index * bits;
    bytes[at >> 3] = (char)((bytes[at >> 3] & ~(((1U << bits) - 1) << (at & 7))) | field << (at & 7));
}

/* Scales and zeros */

/* LANES values that start on a byte. */
VECTOR_FUNCTION vfloat widen_values(const char *from, int64_t bits, int64_t kind) {
    if (kind == PRODUCT_FLOATS)
        return bits == 32 ? vector_load(from) : vector_widen_FLOAT16(*(const vhalves *)from);
    if (kind == PRODUCT_BFLOATS) return vector_widen_BFLOAT16(*(const vhalves *)from);
    if (bits == 32) return __builtin_convertvector((vint)vector_load(from), vfloat);
    vbits fields;
    if (bits == 8) {
        fields = (vbits)vector_widen_UINT8(*(const vbytes *)from);
    } else {
        uint64_t all = 0;
        if (bits == 4) __builtin_memcpy(&all, from, LANES / 2);
        if (bits == 2) __builtin_memcpy(&all, from, LANES / 4);
        vint at = vector_lane_numbers() * (int)bits;
        fields =
            (vbits)vector_select(at < 32, vector_splat_bits((uint32_t)all), vector_splat_bits(all >> 32));
        fields >>= (vbits)at & 31;
    }
    fields <<= 32 - bits;
    return __builtin_convertvector(
        kind == PRODUCT_SIGNED ? (vint)fields >> (32 - bits) : (vint)(fields >> (32 - bits)), vfloat);
}

/* Of values from number `first` on. Up to LANES more are written. */
static inline void widen_run(const ProductExtra *extra, const char *values, int64_t first, int64_t count,
                             float bias, float *to) {
    int64_t bits = extra->bits, kind = extra->kind;
    for (int64_t done = 0; done < count; done += LANES) {
        const char *from = values + ((first + done) * bits >> 3);
        int64_t part = product_least(count - done, LANES);
        char copy[VECTOR_BYTES];
        if (part < LANES || first * bits % 8) {
            vector_store(copy, (vfloat){0});
            if (bits >= 8) __builtin_memcpy(copy, from, (uint64_t)(part * bits >> 3));
            for (int64_t i = 0; bits < 8 && i < part; i++)
                set_field(copy, i, bits, field_at(values, first + done + i, bits));
            from = copy;
        }
        vector_store(to + done, widen_values(from, bits, kind) + bias);
    }
}

/* For some columns and blocks, counted from the first of each. */
typedef struct BlockValues {
    const float *at;
    int64_t column_stride, block_stride;
} BlockValues;

typedef struct BlockRange {
    int64_t column, columns, block, blocks;
} BlockRange;

/* Plus `bias`. One of the two strides is 0 or 1. */
static __attribute__((noinline, unused)) BlockValues block_values(const ProductBlock *block,
                                                                  const ProductExtra *extra, BlockRange range,
                                                                  float bias, float *room) {
    *room = bias;
    if (!extra->operand) return (BlockValues){room, 0, 0};
    const char *values = block->operands[extra->operand];
    int64_t across = extra->column_stride, along = extra->block_stride;
    int64_t first = range.column * across + range.block * along;
    if (extra->kind == PRODUCT_FLOATS && extra->bits == 32 && bias == 0 && along <= 1)
        return (BlockValues){(const float *)values + first, across, along};
    int64_t span = (range.columns - 1) * across + (range.blocks - 1) * along + 1;
    if (span <= range.columns * (range.blocks + 4)) {
        widen_run(extra, values, first, span, bias, room);
        return (BlockValues){room, across, along};
    }
    bool by_blocks = along > 1;
    int64_t length = by_blocks ? (across ? range.columns : 1) : (along ? range.blocks : 1);
    for (int64_t i = 0; i < (by_blocks ? range.blocks : range.columns); i++)
        widen_run(extra, values, first + i * (by_blocks ? along : across), length, bias, room + i * length);
    return by_blocks ? (BlockValues){room, across, length} : (BlockValues){room, length, along};
}

/* Up to PANEL_COLUMNS columns, for the terms in hand. */
typedef struct CodedColumns {
    const char *codes;
    int64_t stride, count;
    uint32_t flip; /* makes a word of codes unsigned, as the zeros are here */
    int shift;     /* from a term to its block */
    BlockValues scales, zeros;
} CodedColumns;

static inline bool codes_follow_each_other(const Product *product) {
    return product->b_is_packed || product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride == 1;
}

static inline CodedColumns coded_columns(const ProductBlock *block, int64_t first, int64_t count) {
    const Product *product = block->product;
    int64_t bits = product->b_bits, sign = product->b_kind == PRODUCT_SIGNED ? 1 << (bits - 1) : 0;
    CodedColumns columns = {
        .stride = (product->b_is_packed ? product->depth : product->b_column_stride) * bits >> 3,
        .count = product_least(count, product->columns - first),
        .flip = (uint32_t)sign * (bits == 8   ? 0x01010101U
                                  : bits == 4 ? 0x11111111U
                                              : 0x55555555U),
        .shift = __builtin_ctzll((uint64_t)product->block_terms)};
    BlockRange range = {first, columns.count, block->term >> columns.shift, 0};
    range.blocks = ((block->term + block->terms - 1) >> columns.shift) - range.block + 1;
    float *room = (float *)(block->scratch + block->rooms.scales);
    columns.scales = block_values(block, &product->b_scale, range, 0, room);
    columns.zeros = block_values(block, &product->b_zero, range, (float)sign,
                                 (float *)(block->scratch + block->rooms.zeros));
    if (codes_follow_each_other(product)) {
        columns.codes = block->b + first * columns.stride + (block->term * bits >> 3);
        return columns;
    }
    char *copies = block->scratch + block->rooms.codes; /* of a weight that could not be packed */
    for (int64_t j = 0; j < columns.count; j++)
        for (int64_t k = 0; k < block->terms; k++)
            set_field(
                copies + j * BLOCK_DEPTH, k, bits,
                field_at(block->b,
                         (block->term + k) * product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride + first + j,
                         bits));
    columns.codes = copies, columns.stride = BLOCK_DEPTH;
    return columns;
}

/* Many rows: a lane has a column. Those past the last repeat it. */

VECTOR_FUNCTION vfloat values_of_block(BlockValues values, int64_t block, int64_t count) {
    const float *at = values.at + block * values.block_stride;
    if (!values.column_stride) return vector_load_splat(at);
#define VALUE_OF_COLUMN(j) at[product_least(j, count - 1) * values.column_stride]
    return (vfloat){EACH_LANE(VALUE_OF_COLUMN)};
}

/* `count` words of each column from number `first`, unsigned. */
VECTOR_FUNCTION void load_words(const CodedColumns *columns, int64_t first, int64_t count,
                                vfloat words[LANES]) {
    UNROLLED for (int j = 0; j < LANES; j++) {
        const char *at = columns->codes + product_least(j, columns->count - 1) * columns->stride + 4 * first;
        words[j] = (vfloat)((vbits)(count >= LANES ? vector_load(at) : vector_load_first(at, (int)count)) ^
                            columns->flip);
    }
    vector_transpose(words);
}

VECTOR_FUNCTION void decode_columns(const ProductBlock *block, CodedColumns columns, float *to, int bits) {
    int64_t fields = 32 / bits, count = block->terms / fields, first_block = block->term >> columns.shift,
            held = -1;
    vfloat scales = {0}, zeros = {0}, words[LANES];
    for (int64_t i = 0, term = block->term; i < count; i++, term += fields) {
        if (i % LANES == 0) load_words(&columns, i, count - i, words);
        if (term >> columns.shift != held) {
            held = term >> columns.shift;
            scales = values_of_block(columns.scales, held - first_block, columns.count);
            zeros = values_of_block(columns.zeros, held - first_block, columns.count);
        }
        vbits word = (vbits)words[i % LANES];
        UNROLLED for (int k = 0; k < 32; k += bits, to += PANEL_COLUMNS) vector_store(
            to, (__builtin_convertvector((vint)(word >> k & ((1U << bits) - 1)), vfloat) - zeros) * scales);
    }
}

/* Like product_find_panels: some terms and columns are decoded, for the usual loops. */
static __attribute__((noinline, unused)) Panels product_decode_panels(ProductBlock *block) {
    int64_t first = block->column - block->column % PANEL_COLUMNS, panel = block->terms * PANEL_COLUMNS;
    int64_t count = product_least(block->column + block->columns - first, PACKED_COLUMNS);
    float *panels = (float *)(block->scratch + block->rooms.b);
    for (int64_t j = 0; j < count; j += LANES) {
        CodedColumns columns = coded_columns(block, first + j, LANES);
        float *to = panels + j / PANEL_COLUMNS * panel + j % PANEL_COLUMNS;
        if (block->product->b_bits == 2) decode_columns(block, columns, to, 2);
        if (block->product->b_bits == 4) decode_columns(block, columns, to, 4);
        if (block->product->b_bits == 8) decode_columns(block, columns, to, 8);
    }
    block->columns = first + count - block->column;
    return (Panels){(const char *)panels, first, PANEL_COLUMNS * sizeof *panels,
                    panel * (int64_t)sizeof *panels, 0};
}

/* One row: each column is a dot product. A lane holds one word of codes, and a vector one chunk.
 *
 * A code is only masked where it lies in half a word, so it comes out too large by a power of two. The row is
 * laid out to match, and divided by as much; after each chunk come the sums by which the zeros are
 * multiplied. A row that is in blocks of bytes itself is multiplied as integers. In these
 * functions `bits`, `parts`, `many_zeros` and `of_bytes` are constants. */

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
