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

#endif
