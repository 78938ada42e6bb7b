/* Winograd's F(2x2, 3x3), as part of multiply.h for float32: 16 multiplications in place of 36.
 *
 * Unlike the larger forms, it has only the factors 1 and 1/2, and an element depends on nothing outside its
 * own patch. It subtracts, so an infinity may become a NaN; any element that is not finite is therefore
 * computed again as the direct sum. Channels and columns are whole panels. */
#ifndef FUSEL_KERNELS_PRODUCTS_WINOGRAD_H
#define FUSEL_KERNELS_PRODUCTS_WINOGRAD_H

enum { WINOGRAD_Y = PRODUCT_SPATIAL_RANK - 2, WINOGRAD_X };

/* Two by two rows of the result. `to` is NULL for those outside the block. */
typedef struct Square {
    Patch patch; /* of the first */
    float *to[4];
} Square;

/* What is in hand. A point's values are a matrix with a row for each square. */
typedef struct Squares {
    int64_t count;
    Square squares[WINOGRAD_SQUARES];
    float *inputs, *sums;
    int64_t input_stride, sum_stride; /* from one point to the next */
} Squares;

static void winograd_transform_input(const ProductBlock *block, const Squares *squares, int64_t number) {
    static const float zeros[WINOGRAD_CHANNELS];
    const Product *product = block->product;
    const Patch *patch = &squares->squares[number].patch;
    const float *from[WINOGRAD_POINTS];
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 4; x++) {
            bool inside =
                (uint64_t)(patch->corner[WINOGRAD_Y] + y) < (uint64_t)product->spatial[WINOGRAD_Y].extent &&
                (uint64_t)(patch->corner[WINOGRAD_X] + x) < (uint64_t)product->spatial[WINOGRAD_X].extent;
            int64_t offset = patch->offset + y * product->spatial[WINOGRAD_Y].a_stride +
                             x * product->spatial[WINOGRAD_X].a_stride + block->term;
            from[4 * y + x] = inside ? (const float *)block->a + offset : zeros;
        }
    float *to = squares->inputs + number * block->terms;
    int64_t stride = squares->input_stride;
    for (int64_t k = 0, terms = block->terms; k < terms; k += LANES) {
        vfloat across[4][4];
        UNROLLED for (int y = 0; y < 4; y++) {
            vfloat d[4];
            UNROLLED for (int x = 0; x < 4; x++) d[x] = vector_load(from[4 * y + x] + k);
            across[y][0] = d[0] - d[2], across[y][1] = d[1] + d[2];
            across[y][2] = d[2] - d[1], across[y][3] = d[1] - d[3];
        }
        UNROLLED for (int x = 0; x < 4; x++) {
            vector_store(to + x * stride + k, across[0][x] - across[2][x]);
            vector_store(to + (4 + x) * stride + k, across[1][x] + across[2][x]);
            vector_store(to + (8 + x) * stride + k, across[2][x] - across[1][x]);
            vector_store(to + (12 + x) * stride + k, across[1][x] - across[3][x]);
        }
    }
}

/* The sums start at column `first`, which may lie before the block's. Returns whether all is finite. */
static bool winograd_transform_output(const ProductBlock *block, const Squares *squares, int64_t number,
                                      const ProductBlock *part) {
    const Square *square = &squares->squares[number];
    const float *sums = squares->sums + number * part->columns;
    int64_t stride = squares->sum_stride;
    vfloat all = {0};
    for (int64_t j = 0; j < part->columns; j += LANES) {
        vfloat down[2][4];
        UNROLLED for (int x = 0; x < 4; x++) {
            vfloat m[4];
            UNROLLED for (int y = 0; y < 4; y++) m[y] = vector_load(sums + (4 * y + x) * stride + j);
            down[0][x] = m[0] + m[1] + m[2], down[1][x] = m[1] - m[2] - m[3];
        }
        int64_t at = part->column + j - block->column;
        UNROLLED for (int i = 0; i < 4; i++) {
            const vfloat *m = down[i / 2];
            vfloat result = i % 2 ? m[1] - m[2] - m[3] : m[0] + m[1] + m[2];
            if (!square->to[i]) continue;
            all = vector_multiply_add(result, (vfloat){0}, all);
            if (at >= 0 && at + LANES <= block->columns) {
                vector_store(square->to[i] + at, result);
                continue;
            }
            for (int64_t lane = at < 0 ? -at : 0; lane < LANES && at + lane < block->columns; lane++)
                square->to[i][at + lane] = result[lane];
        }
    }
    return !vector_any(vector_is_nan(all));
}

/* Each panel of `b` has all the channels at one point, then at the next. */
static void winograd_sum(ProductBlock part, Squares *squares) {
    int64_t channels = part.product->depth_axes[PRODUCT_SPATIAL_RANK].extent, term_bytes = 4 * PANEL_COLUMNS;
    int64_t panel_stride = WINOGRAD_POINTS * channels * term_bytes;
    RowList list;
    product_list_evenly(list.offsets, WINOGRAD_CHANNELS, 0, 1);
    squares->sum_stride = squares->count * part.columns + PACKED_ROW_PAD;
    for (part.term = 0; part.term < channels; part.term += part.terms) {
        part.terms = product_least(channels - part.term, WINOGRAD_CHANNELS);
        squares->input_stride = squares->count * part.terms + PACKED_ROW_PAD;
        for (int64_t i = 0; i < squares->count; i++) winograd_transform_input(&part, squares, i);
        for (int64_t point = 0; point < WINOGRAD_POINTS; point++) {
            Panels panels = {part.b + (point * channels + part.term) * term_bytes, 0, term_bytes,
                             panel_stride, 0};
            if (point + 1 < WINOGRAD_POINTS)
                panels.next = product_column_in(&panels, part.column, 4) + channels * term_bytes;
            list.count = 0;
            product_list_rows(&list, squares->count,
                              (const char *)(squares->inputs + point * squares->input_stride), 4 * part.terms,
                              (char *)(squares->sums + point * squares->sum_stride), 4 * part.columns);
            TYPED(multiply_panels)(&part, &panels, part.column, &list, 0);
        }
    }
}

static bool winograd_squares(const ProductBlock *block, Squares *squares) {
    bool finite = true;
    int64_t end = product_round_up(block->column + block->columns, PANEL_COLUMNS);
    ProductBlock part = *block;
    for (part.column -= part.column % PANEL_COLUMNS; part.column < end; part.column += part.columns) {
        part.columns = product_least(end - part.column, WINOGRAD_COLUMNS);
        winograd_sum(part, squares);
        for (int64_t i = 0; i < squares->count; i++)
            finite &= winograd_transform_output(block, squares, i, &part);
    }
    squares->count = 0;
    return finite;
}

/* Replaces each element that is not finite with the direct sum. */
static void winograd_mend(const ProductBlock *block) {
    Product product = *block->product;
    product.method = PRODUCT_OF_PATCHES;
    product.b_is_packed = false;
    ProductBlock part = *block;
    part.product = &product;
    part.b = block->operands[2];
    part.c = block->scratch + block->rooms.sums;
    part.c_stride = WINOGRAD_COLUMNS;
    for (int64_t i = 0; i < block->rows; i += BLOCK_ROWS)
        for (int64_t j = 0; j < block->columns; j += WINOGRAD_COLUMNS) {
            part.row = block->row + i, part.rows = product_least(block->rows - i, BLOCK_ROWS);
            part.column = block->column + j,
            part.columns = product_least(block->columns - j, WINOGRAD_COLUMNS);
            TYPED(multiply_listed)(part);
            for (int64_t row = 0; row < part.rows; row++) {
                float *to = (float *)block->c + (i + row) * block->c_stride + j;
                for (int64_t column = 0; column < part.columns; column++)
                    if (!__builtin_isfinite(to[column]))
                        to[column] = ((const float *)part.c)[row * WINOGRAD_COLUMNS + column];
            }
        }
}

/* Adds the square whose first row is `row`, if the block has any of it. */
static void winograd_add_square(const ProductBlock *block, Squares *squares, int64_t row, Patch patch) {
    const Product *product = block->product;
    Square *square = &squares->squares[squares->count];
    bool wanted = false;
    for (int i = 0; i < 4; i++) {
        int64_t y = patch.corner[WINOGRAD_Y] + product->spatial[WINOGRAD_Y].pad + i / 2;
        int64_t x = patch.corner[WINOGRAD_X] + product->spatial[WINOGRAD_X].pad + i % 2;
        int64_t own = row + i / 2 * product->spatial[WINOGRAD_X].places + i % 2 - block->row;
        bool inside = y < product->spatial[WINOGRAD_Y].places && x < product->spatial[WINOGRAD_X].places &&
                      own >= 0 && own < block->rows;
        square->to[i] = inside ? (float *)block->c + own * block->c_stride : 0;
        wanted |= inside;
    }
    square->patch = patch;
    squares->count += wanted;
}

/* Squares start on even lines and places of each image, wherever the block does. */
static void winograd_block(const ProductBlock *block) {
    const Product *product = block->product;
    int64_t height = product->spatial[WINOGRAD_Y].places, width = product->spatial[WINOGRAD_X].places;
    int64_t line = block->row / width, about = (block->rows + 3) / 4;
    int64_t rounds = (about + WINOGRAD_SQUARES - 1) / WINOGRAD_SQUARES;
    int64_t most = rounds == 1 ? WINOGRAD_SQUARES : (about + rounds - 1) / rounds;
    Squares squares;
    squares.count = 0;
    squares.inputs = (float *)(block->scratch + block->rooms.squares);
    squares.sums = (float *)(block->scratch + block->rooms.sums);
    bool finite = true;
    for (line -= line % height % 2; line * width < block->row + block->rows;
         line += product_least(2, height - line % height)) {
        Patch patch = product_patch(product, line * width);
        for (int64_t x = 0; x < width; x += 2) {
            winograd_add_square(block, &squares, line * width + x, patch);
            if (squares.count == most) finite &= winograd_squares(block, &squares);
            patch.corner[WINOGRAD_X] += 2;
            patch.offset += 2 * product->spatial[WINOGRAD_X].a_stride;
        }
    }
    if (squares.count) finite &= winograd_squares(block, &squares);
    if (!finite) winograd_mend(block);
}

#endif
