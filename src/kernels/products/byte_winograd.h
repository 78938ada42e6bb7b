/* Winograd's F(4x4, 3x3) for bytes, on machines that have no dot product of them: 36 multiplications in place
 * of 144, and exact.
 *
 * The fractions of the method are cleared, so that both transforms are whole numbers that fit an int16. The
 * sums wrap, and come out as the result times 9 and up to 64. The 9 has an inverse modulo 2^32. The 64 leaves
 * the result 26 bits, which is why only so many channels are taken at a time. The filter is transformed as it
 * is needed, so that it stays at its own width. */
#ifndef FUSEL_KERNELS_PRODUCTS_BYTE_WINOGRAD_H
#define FUSEL_KERNELS_PRODUCTS_BYTE_WINOGRAD_H

#include "kernels/products/byte_strips.h"

enum { SQUARE_SIDE = 4, CHANNEL_STEP = 16 };
/* With fewer rows, transforming the filter takes what the method saves. */
enum { LEAST_SQUARED_ROWS = 36 };
enum { CHANNELS_WITH_ZEROS = 48 }; /* by which a weight may have nine bits */
_Static_assert(9 * CODE_CHANNELS * 255 * 128 < 1 << 25 && 9 * CHANNELS_WITH_ZEROS * 255 * 255 < 1 << 25,
               "the sum over those channels has 26 bits");

/* `to` is NULL for the rows of the result that are outside the block. */
typedef struct CodeSquare {
    Patch patch; /* of the first */
    char *to[SQUARE_SIDE][SQUARE_SIDE];
} CodeSquare;

/* What is in hand. At each point, the inputs and the sums have a row for each square. */
typedef struct CodeSquares {
    int64_t count;
    CodeSquare squares[CODE_SQUARES];
    const char *quads;
    char *inputs, *filters, *sums;
    int64_t input_stride, filter_stride, sum_stride; /* from one point to the next */
    uint8_t padding[CODE_CHANNELS];
} CodeSquares;

/* Transforms. Those of a line are applied across, and then down. */

VECTOR_FUNCTION void spread_inputs(SixteenShorts d[6]) {
    SixteenShorts p = d[4] - 4 * d[2], q = d[3] - 4 * d[1], r = d[4] - d[2], s = 2 * (d[3] - d[1]);
    d[0] = 4 * (d[0] - d[2]) + r, d[5] = d[5] - d[3] - 2 * s;
    d[1] = p + q, d[2] = p - q, d[3] = r + s, d[4] = r - s;
}

VECTOR_FUNCTION void spread_weights(vshorts first, vshorts middle, vshorts last, vshorts points[6]) {
    vshorts near = first + last, far = first + 4 * last, twice = middle + middle;
    points[0] = first, points[1] = near + middle, points[2] = near - middle;
    points[3] = far + twice, points[4] = far - twice, points[5] = last;
}

/* Gives the results times 24, 12, 6 and 6. */
VECTOR_FUNCTION void gather_sums(const vbits m[6], vbits y[SQUARE_SIDE]) {
    vbits a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], d = m[3] - m[4];
    y[0] = 6 * m[0] - 4 * a + c, y[1] = d - 2 * b, y[2] = c - a, y[3] = 2 * d - b + 6 * m[5];
}

/* Of a constant, only the point (1, 1) is not zero; so only that needs the zero of `a` taken off. */
static inline void transform_code_input(const ProductBlock *block, const CodeSquares *squares,
                                        int64_t number) {
    const Product *product = block->product;
    const Patch *patch = &squares->squares[number].patch;
    const char *from[6][6];
    for (int y = 0; y < 6; y++) {
        bool has_line = (uint64_t)(patch->corner[CODE_Y] + y) < (uint64_t)product->spatial[CODE_Y].extent;
        int64_t offset = patch->offset + y * product->spatial[CODE_Y].a_stride + block->term;
        UNROLLED for (int x = 0; x < 6; x++) from[y][x] =
            has_line && (uint64_t)(patch->corner[CODE_X] + x) < (uint64_t)product->spatial[CODE_X].extent
                ? block->a + (offset + x * product->spatial[CODE_X].a_stride)
                : (const char *)squares->padding;
    }
    uint8_t flip = product->a_format == PRODUCT_FORMAT_INT8 ? 0x80 : 0;
    int16_t zeros = (int16_t)(36 * (squares->padding[0] ^ flip));
    int64_t stride = squares->input_stride, terms = block->terms;
    char *to = squares->inputs + 2 * number * terms;
    for (int64_t k = 0; k < terms; k += CHANNEL_STEP) {
        SixteenShorts across[6][6], line[6];
        for (int y = 0; y < 6; y++) {
            UNROLLED for (int x = 0; x < 6; x++)
                deal_codes(*(const SixteenBytes *)(from[y][x] + k) ^ flip, &line[x]);
            spread_inputs(line);
            UNROLLED for (int x = 0; x < 6; x++) across[x][y] = line[x];
        }
        for (int x = 0; x < 6; x++) {
            UNROLLED for (int y = 0; y < 6; y++) line[y] = across[x][y];
            spread_inputs(line);
            if (x == 1) line[1] -= zeros;
            UNROLLED for (int y = 0; y < 6; y++) * (SixteenShorts *)(to + (6 * y + x) * stride + 2 * k) =
                line[y];
        }
    }
}

/* One vector of pairs. From one tap to the next, `from` moves by `tap_stride`. */
VECTOR_FUNCTION void transform_code_pairs(const char *from, int64_t tap_stride, bool odd, vshorts zeros,
                                          char *to, int64_t stride) {
    vshorts across[3][6], down[6], taps[3];
    UNROLLED for (int y = 0; y < 3; y++) {
        UNROLLED for (int x = 0; x < 3; x++) taps[x] =
            signed_bytes((vbits)vector_load(from + (3 * y + x) * tap_stride), odd) - zeros;
        spread_weights(taps[0], taps[1], taps[2], across[y]);
    }
    UNROLLED for (int x = 0; x < 6; x++) {
        spread_weights(across[0][x], across[1][x], across[2][x], down);
        UNROLLED for (int y = 0; y < 6; y++) * (vshorts *)(to + (6 * y + x) * stride) = down[y];
    }
}

/* The pairs are in the order that deal_codes gives. */
static inline void transform_code_filter(const ProductBlock *block, const CodeSquares *squares,
                                         int64_t column, int lanes) {
    const Product *product = block->product;
    int64_t tap_stride = product->depth_axes[PRODUCT_SPATIAL_RANK].extent * PANEL_COLUMNS;
    QuadPanels panels = {squares->quads + block->term * PANEL_COLUMNS,
                         .panel_stride = product_quad_terms(product->depth) * PANEL_COLUMNS};
    for (int lane = 0; lane < lanes; lane += LANES) {
        vshorts zeros = (vshorts)(((vbits)quad_zeros(block, column + lane) & 0xffff) * 0x10001U);
        const char *from = quads_of_column(&panels, column + lane);
        for (int64_t k = 0; k < block->terms / 4; k++, from += QUAD_LINE) {
            char *to = squares->filters + (k + k / 4 * 4) * CODE_STRIP_BYTES + 4 * lane;
            UNROLLED for (int odd = 0; odd < 2; odd++) transform_code_pairs(
                from, tap_stride, odd, zeros, to + odd * 4 * CODE_STRIP_BYTES, squares->filter_stride);
        }
    }
}

static inline void transform_code_output(const CodeStrip *result, const CodeSquares *squares,
                                         int64_t number) {
    static const int twos[SQUARE_SIDE] = {3, 2, 1, 1};
    const uint32_t ninth = 0x38e38e39;
    const CodeSquare *square = &squares->squares[number];
    int64_t stride = squares->sum_stride;
    CodeStrip place = *result;
    for (int lane = 0; lane < place.end_lane; lane += LANES) {
        const char *sums = squares->sums + number * CODE_STRIP_BYTES + 4 * lane;
        bool whole = lane >= place.first_lane && lane + LANES <= place.end_lane;
        vbits down[6][SQUARE_SIDE], line[6], y[SQUARE_SIDE];
        for (int x = 0; x < 6; x++) {
            UNROLLED for (int i = 0; i < 6; i++) line[i] = (vbits)vector_load(sums + (6 * i + x) * stride);
            gather_sums(line, down[x]);
        }
        for (int i = 0; i < SQUARE_SIDE; i++) {
            UNROLLED for (int x = 0; x < 6; x++) line[x] = down[x][i];
            gather_sums(line, y);
            UNROLLED for (int x = 0; x < SQUARE_SIDE; x++) {
                char *row = square->to[i][x];
                vbits total = (vbits)((vint)(y[x] * ninth) >> (twos[i] + twos[x]));
                if (row && !whole) store_some_sums(result, row, lane, total, place.adds);
                if (!row || !whole) continue;
                int32_t *to = (int32_t *)row + (place.column + lane);
                vector_store(to, (vfloat)(place.adds ? total + (vbits)vector_load(to) : total));
            }
        }
    }
}

/* Squares */

/* For the block's terms, which count channels. */
static inline void multiply_code_squares(const ProductBlock *block, CodeSquares *squares) {
    enum { PAD = 64 }; /* keeps the points out of each other's cache sets */
    squares->input_stride = (2 * squares->count * block->terms) | PAD;
    squares->filter_stride = block->terms / 2 * CODE_STRIP_BYTES + PAD;
    squares->sum_stride = (squares->count * CODE_STRIP_BYTES) | PAD;
    for (int64_t i = 0; i < squares->count; i++) transform_code_input(block, squares, i);
    CodeStrip result = {.adds = block->term > 0};
    CodeStrip strip = {.pitch = 2 * block->terms,
                       .rows = squares->count,
                       .groups = block->terms / 2,
                       .group_stride = CODE_STRIP_BYTES,
                       .vector_stride = VECTOR_BYTES,
                       .c = squares->sums,
                       .c_pitch = CODE_STRIP_BYTES,
                       .end_lane = CODE_COLUMNS};
    strip.ahead_step = (uintptr_t)(QUAD_LINE / ((squares->count + HELD_ROWS - 1) / HELD_ROWS));
    for (int64_t column = first_code_strip(block); column < block->column + block->columns;
         column += CODE_COLUMNS) {
        place_code_strip(&result, block, column);
        transform_code_filter(block, squares, column, result.end_lane);
        for (int64_t point = 0; point < CODE_POINTS; point++) {
            strip.a = squares->inputs + point * squares->input_stride;
            strip.b = squares->filters + point * squares->filter_stride;
            strip.ahead = (uintptr_t)strip.b + (uintptr_t)squares->filter_stride;
            strip.column = point * squares->sum_stride / 4;
            multiply_pairs(&strip);
        }
        for (int64_t i = 0; i < squares->count; i++) transform_code_output(&result, squares, i);
    }
}

static __attribute__((noinline, unused)) void finish_code_squares(ProductBlock block, CodeSquares *squares) {
    int64_t channels = block.product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    int64_t limit = has_quad_zeros(&block) ? CHANNELS_WITH_ZEROS : CODE_CHANNELS;
    int64_t most = product_round_up(channels / ((channels + limit - 1) / limit), CHANNEL_STEP);
    for (block.term = 0; block.term < channels; block.term += block.terms) {
        block.terms = product_least(channels - block.term, most);
        multiply_code_squares(&block, squares);
    }
    squares->count = 0;
}

/* Adds the square whose first row is `row`, if the block has any of it. */
static inline void add_code_square(const ProductBlock *block, CodeSquares *squares, int64_t row,
                                   Patch patch) {
    const Product *product = block->product;
    int64_t width = product->spatial[CODE_X].places;
    int64_t lines = product->spatial[CODE_Y].places - patch.corner[CODE_Y] - product->spatial[CODE_Y].pad;
    int64_t places = width - patch.corner[CODE_X] - product->spatial[CODE_X].pad;
    CodeSquare *square = &squares->squares[squares->count];
    bool wanted = false;
    for (int y = 0; y < SQUARE_SIDE; y++)
        for (int x = 0; x < SQUARE_SIDE; x++) {
            int64_t own = row + y * width + x - block->row;
            bool inside = y < lines && x < places && own >= 0 && own < block->rows;
            square->to[y][x] = inside ? block->c + own * block->c_stride * (int64_t)sizeof(int32_t) : 0;
            wanted |= inside;
        }
    square->patch = patch;
    squares->count += wanted;
}

/* Squares start on every fourth line and place of each image, wherever the block does. */
static __attribute__((noinline, unused)) void multiply_codes_by_winograd(const ProductBlock *block,
                                                                         const char *quads) {
    const Product *product = block->product;
    int64_t height = product->spatial[CODE_Y].places, width = product->spatial[CODE_X].places;
    int64_t bands = (block->rows + SQUARE_SIDE * width - 1) / (SQUARE_SIDE * width);
    int64_t about = bands * ((width + SQUARE_SIDE - 1) / SQUARE_SIDE);
    int64_t rounds = (about + CODE_SQUARES - 1) / CODE_SQUARES;
    int64_t most = rounds == 1 ? CODE_SQUARES : (about + rounds - 1) / rounds;
    CodeSquares squares;
    squares.count = 0;
    squares.quads = quads;
    squares.inputs = block->scratch + block->rooms.changed_a;
    squares.filters = squares.inputs + CODE_POINTS * (2 * CODE_CHANNELS * CODE_SQUARES + 64);
    squares.sums = block->scratch + block->rooms.sums;
    int flip = product->a_format == PRODUCT_FORMAT_INT8 ? 0x80 : 0;
    __builtin_memset(squares.padding, code_zero(block, product->a_format, &product->a_zero, 0) ^ flip,
                     sizeof squares.padding);
    int64_t line = block->row / width;
    for (line -= line % height % SQUARE_SIDE; line * width < block->row + block->rows;
         line += product_least(SQUARE_SIDE, height - line % height)) {
        Patch patch = product_patch(product, line * width);
        for (int64_t x = 0; x < width; x += SQUARE_SIDE) {
            add_code_square(block, &squares, line * width + x, patch);
            if (squares.count == most) finish_code_squares(*block, &squares);
            patch.corner[CODE_X] += SQUARE_SIDE;
            patch.offset += SQUARE_SIDE * product->spatial[CODE_X].a_stride;
        }
    }
    if (squares.count) finish_code_squares(*block, &squares);
}

#endif
