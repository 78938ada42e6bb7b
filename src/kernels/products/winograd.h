/* Winograd's F(4x4, 3x3), as part of multiply.h for float32: 36 multiplications in place of 144.
 *
 * The filter is transformed as it is used, a few channels at a time, so it is held once, in the usual panels,
 * and is a quarter as much to read. The channels are whole vectors.
 *
 * The method cancels what lies outside an element's own patch, and the rounding of that stays behind. So an
 * element that is tiny beside the sums that it is made of is computed again as the direct sum. So is a whole
 * square that has met an infinity or a NaN. */
#ifndef FUSEL_KERNELS_PRODUCTS_WINOGRAD_H
#define FUSEL_KERNELS_PRODUCTS_WINOGRAD_H

enum { WINOGRAD_Y = PRODUCT_SPATIAL_RANK - 2, WINOGRAD_X, WINOGRAD_STRIP = HELD_VECTORS * LANES };
/* A strip of the transformed filter, at one point, is in panels like any `b`. */
enum {
    WINOGRAD_TERM = (int)WINOGRAD_STRIP < PANEL_COLUMNS ? WINOGRAD_STRIP : PANEL_COLUMNS,
    WINOGRAD_PANELS = WINOGRAD_STRIP / WINOGRAD_TERM,
    WINOGRAD_PANEL = (WINOGRAD_CHANNELS + 1) * WINOGRAD_TERM,
};

/* The terms in a turn of the loop that sums them. */
#if VECTOR_AVX == 512
enum { WINOGRAD_TURN = BROAD_TERMS };
#else
enum { WINOGRAD_TURN = 1 };
#endif

/* The points are 0, plus and minus these two, and infinity. The textbook's 1 and 2 give five times the error.
 */
#define NEAR 0.6875F
#define FAR 1.5F
#define SMALL_BESIDE_SUMS 0x1p-6F
#define TINY_BESIDE_SUMS 0x1p-14F
#define SAFE_SUM 0x1p100F

static const float winograd_zeros[MOST_WINOGRAD_CHANNELS];

/* Four by four rows of the result. */
typedef struct Square {
    Patch patch;     /* of the first */
    int64_t row;     /* of the first, counted from the block's */
    unsigned wanted; /* a bit for each that the block has */
} Square;

typedef struct Squares {
    int64_t count;
    Square squares[WINOGRAD_SQUARES];
    int64_t channels, width;
    float *inputs;         /* by run of channels, point, square and channel */
    int64_t input_stride;  /* from one point to the next */
    float *sums;           /* of one strip: by square, point and column */
    const float *filter;   /* packed */
    int64_t filter_column; /* with which that starts */
} Squares;

/* The three transforms, along one axis */

VECTOR_FUNCTION vfloat winograd_add(vfloat x, float factor, vfloat y) {
    return vector_multiply_add(vector_splat(factor), y, x);
}

VECTOR_FUNCTION void winograd_spread_pixels(const vfloat d[6], vfloat *points, int64_t step) {
    vfloat even = winograd_add(d[4], -FAR * FAR, d[2]), odd = winograd_add(d[3], -FAR * FAR, d[1]);
    points[0] = winograd_add(even, -NEAR * NEAR, winograd_add(d[2], -FAR * FAR, d[0]));
    points[5 * step] = winograd_add(winograd_add(d[5], -FAR * FAR, d[3]), -NEAR * NEAR, odd);
    points[step] = winograd_add(even, NEAR, odd);
    points[2 * step] = winograd_add(even, -NEAR, odd);
    even = winograd_add(d[4], -NEAR * NEAR, d[2]), odd = winograd_add(d[3], -NEAR * NEAR, d[1]);
    points[3 * step] = winograd_add(even, FAR, odd);
    points[4 * step] = winograd_add(even, -FAR, odd);
}

/* Three taps as a polynomial, at one point. Its divisor is left to winograd_gather_sums. */
VECTOR_FUNCTION vfloat winograd_taps_at(vfloat first, vfloat middle, vfloat last, int point) {
    if (point == 0 || point == 5) return point ? last : first;
    float place = point < 3 ? NEAR : FAR;
    return winograd_add(winograd_add(first, place * place, last), point % 2 ? place : -place, middle);
}

VECTOR_FUNCTION void winograd_gather_sums(const vfloat m[6], vfloat *results, int64_t step) {
    const float near = 1 / (2 * NEAR * NEAR * (NEAR * NEAR - FAR * FAR));
    const float far = 1 / (2 * FAR * FAR * (FAR * FAR - NEAR * NEAR));
    vfloat near_even = (m[1] + m[2]) * near, far_even = (m[3] + m[4]) * far;
    vfloat near_odd = (m[1] - m[2]) * (near * NEAR), far_odd = (m[3] - m[4]) * (far * FAR);
    results[0] = winograd_add(near_even + far_even, 1 / (NEAR * NEAR * FAR * FAR), m[0]);
    results[step] = near_odd + far_odd;
    results[2 * step] = winograd_add(near_even * (NEAR * NEAR), FAR * FAR, far_even);
    results[3 * step] = winograd_add(winograd_add(m[5], NEAR * NEAR, near_odd), FAR * FAR, far_odd);
}

/* Inputs */

/* The channels of a pixel, counted from the square's corner. */
VECTOR_FUNCTION const float *winograd_pixel(const ProductBlock *block, const Patch *patch, int y, int x) {
    const Product *product = block->product;
    bool inside = (uint64_t)(patch->corner[WINOGRAD_Y] + y) < (uint64_t)product->spatial[WINOGRAD_Y].extent &&
                  (uint64_t)(patch->corner[WINOGRAD_X] + x) < (uint64_t)product->spatial[WINOGRAD_X].extent;
    int64_t offset =
        patch->offset + y * product->spatial[WINOGRAD_Y].a_stride + x * product->spatial[WINOGRAD_X].a_stride;
    return inside ? (const float *)block->a + offset : winograd_zeros;
}

/* Where the first square's channels are at the first point, for the run that has this channel. */
static inline float *winograd_inputs(const Squares *squares, int64_t channel) {
    return squares->inputs + channel / WINOGRAD_CHANNELS * WINOGRAD_POINTS * squares->input_stride;
}

static void winograd_transform_input(const ProductBlock *block, const Squares *squares, int64_t number) {
    const float *from[6][6];
    for (int y = 0; y < 6; y++) {
        UNROLLED for (int x = 0; x < 6; x++) from[y][x] =
            winograd_pixel(block, &squares->squares[number].patch, y, x);
    }
    int64_t channels = squares->channels, step = squares->input_stride / LANES;
    int64_t start = number * product_least(channels, WINOGRAD_CHANNELS);
    for (int64_t k = 0; k < channels; k += LANES) {
        vfloat across[6][6], *to = (vfloat *)(winograd_inputs(squares, k) + start + k % WINOGRAD_CHANNELS);
        for (int y = 0; y < 6; y++) {
            vfloat d[6];
            UNROLLED for (int x = 0; x < 6; x++) d[x] = vector_load(from[y][x] + k);
            winograd_spread_pixels(d, &across[0][y], 6);
        }
        for (int x = 0; x < 6; x++) winograd_spread_pixels(across[x], to + x * step, 6 * step);
    }
}

/* Sums */

/* The packed filter at its first tap. Each further tap is all the channels on. */
static inline const float *winograd_filter(const Squares *squares, int64_t column, int64_t channel) {
    int64_t panel = (column - squares->filter_column) / PANEL_COLUMNS;
    return squares->filter + (panel * 9 * squares->channels + channel) * PANEL_COLUMNS +
           column % PANEL_COLUMNS;
}

/* One that is no weight is packed a strip at a time. */
static void winograd_find_filter(ProductBlock part, Squares *squares) {
    const Product *product = part.product;
    squares->filter = (const float *)(product->b_is_packed ? part.b : part.scratch + part.rooms.b);
    squares->filter_column = product->b_is_packed ? 0 : part.column - part.column % PANEL_COLUMNS;
    if (product->b_is_packed) return;
    part.columns =
        product_least(product_round_up(part.column + part.columns, PANEL_COLUMNS), product->columns) -
        squares->filter_column;
    part.column = squares->filter_column;
    part.term = 0;
    part.terms = product->depth;
    product_pack_b(&part, sizeof(float), part.scratch + part.rooms.b);
}

/* A strip's columns, at the six points of line `y`. */
VECTOR_FUNCTION void winograd_transform_taps(const ProductBlock *part, const Squares *squares, int vectors,
                                             int y, float *to) {
    int64_t tap_stride = squares->channels * PANEL_COLUMNS;
    const float *first[HELD_VECTORS];
    UNROLLED for (int64_t j = 0; j < vectors; j++) first[j] =
        winograd_filter(squares, part->column + j * LANES, part->term);
    for (int64_t k = 0, end = part->terms * PANEL_COLUMNS; k < end; k += PANEL_COLUMNS, to += WINOGRAD_TERM) {
        vfloat line[HELD_VECTORS][3];
        UNROLLED for (int64_t x = 0; x < 3; x++) {
            UNROLLED for (int j = 0; j < vectors; j++) {
                const float *tap = first[j] + k + x * tap_stride;
                line[j][x] = winograd_taps_at(vector_load(tap), vector_load(tap + 3 * tap_stride),
                                              vector_load(tap + 6 * tap_stride), y);
            }
        }
        UNROLLED for (int64_t x = 0; x < 6; x++) {
            UNROLLED for (int64_t j = 0; j < vectors; j++)
                vector_store(to + (x * WINOGRAD_PANELS + j * LANES / WINOGRAD_TERM) * WINOGRAD_PANEL +
                                 j * LANES % WINOGRAD_TERM,
                             winograd_taps_at(line[j][0], line[j][1], line[j][2], (int)x));
        }
    }
}

static __attribute__((noinline)) void
winograd_transform_filter(const ProductBlock *part, const Squares *squares, int vectors, int y, float *to) {
    if (vectors == 1) {
        winograd_transform_taps(part, squares, 1, y, to);
        return;
    }
#define LINE_CASE(line) \
    if (y == (line)) winograd_transform_taps(part, squares, HELD_VECTORS, line, to);
    LINE_CASE(0) LINE_CASE(1) LINE_CASE(2) LINE_CASE(3) LINE_CASE(4) LINE_CASE(5)
#undef LINE_CASE
}

/* The first tap that follows those in hand: of more channels, or of the strip that is so many columns on. */
static inline uintptr_t winograd_next_taps(const ProductBlock *part, const Squares *squares,
                                           int64_t columns) {
    int64_t channels = squares->channels;
    bool ends = part->term + part->terms == channels;
    int64_t panel = (part->column - squares->filter_column + (ends ? columns : 0)) / PANEL_COLUMNS;
    int64_t term = ends ? 0 : part->term + part->terms;
    return (uintptr_t)squares->filter + (panel * 9 * channels + term) * PANEL_COLUMNS * sizeof(float);
}

/* While it is summed, each point asks for its 36th of the taps that follow. */
static inline void winograd_aim_ahead(const ProductBlock *part, const Squares *squares, int64_t point,
                                      Strip *strip) {
    enum { PARTS = 4 / WINOGRAD_PANELS, TERM_BYTES = PANEL_COLUMNS * sizeof(float) };
    uint32_t passes = (uint32_t)(squares->count + HELD_ROWS - 1) / HELD_ROWS;
    uint32_t turn = WINOGRAD_TURN * TERM_BYTES / PARTS;
    strip->ahead = winograd_next_taps(part, squares, WINOGRAD_STRIP) +
                   (point / PARTS * squares->channels + point % PARTS * part->terms / PARTS) * TERM_BYTES;
    strip->ahead_step = (turn + passes - 1) / passes;
}

#if VECTOR_AVX == 512
enum { FEW_SQUARES = 4 };

/* Line `y` of the points, for FEW_SQUARES squares from `first` on and one vector of columns. So few would
 * not repay the storing of the transformed filter, and their sums fit in registers. */
VECTOR_FUNCTION void winograd_sum_line(const ProductBlock *part, const Squares *squares, int64_t first,
                                       float *sums, int y) {
    int64_t tap_stride = squares->channels * PANEL_COLUMNS;
    const float *taps = winograd_filter(squares, part->column, part->term), *inputs[6];
    uintptr_t ahead = winograd_next_taps(part, squares, LANES) + 3 * y / 2 * tap_stride * sizeof(float);
    vfloat totals[6][FEW_SQUARES];
    UNROLLED for (int x = 0; x < 6; x++) {
        inputs[x] = winograd_inputs(squares, part->term) + (6 * y + x) * squares->input_stride +
                    first * WINOGRAD_CHANNELS;
        UNROLLED for (int i = 0; i < FEW_SQUARES; i++) totals[x][i] = (vfloat){0};
    }
    for (const float *end = taps + part->terms * PANEL_COLUMNS; taps < end; taps += PANEL_COLUMNS) {
        vfloat line[3];
        product_prefetch(ahead);
        if (y % 2) product_prefetch(ahead + tap_stride * sizeof(float));
        ahead += VECTOR_BYTES;
        UNROLLED for (int64_t x = 0; x < 3; x++) line[x] =
            winograd_taps_at(vector_load(taps + x * tap_stride), vector_load(taps + (x + 3) * tap_stride),
                             vector_load(taps + (x + 6) * tap_stride), y);
        UNROLLED for (int x = 0; x < 6; x++) {
            vfloat point = winograd_taps_at(line[0], line[1], line[2], x);
            UNROLLED for (int64_t i = 0; i < FEW_SQUARES; i++) totals[x][i] =
                winograd_add(totals[x][i], inputs[x][i * WINOGRAD_CHANNELS], point);
            inputs[x]++;
            KEEP_WHOLE(inputs[x]);
        }
    }
    UNROLLED for (int64_t i = 0; i < FEW_SQUARES; i++) {
        if (i && first + i >= squares->count) break;
        UNROLLED for (int x = 0; x < 6; x++) {
            float *to = sums + ((first + i) * WINOGRAD_POINTS + 6 * y + x) * WINOGRAD_STRIP;
            vector_store(to, part->term ? totals[x][i] + vector_load(to) : totals[x][i]);
        }
    }
}

/* It gives the same bits as winograd_sum. */
static void winograd_sum_few(ProductBlock part, const Squares *squares, int vectors) {
    for (int64_t j = 0; j < vectors; j++, part.column += LANES)
        for (part.term = 0; part.term < squares->channels; part.term += part.terms) {
            part.terms = product_least(squares->channels - part.term, WINOGRAD_CHANNELS);
            for (int64_t first = 0; first < squares->count; first += FEW_SQUARES) {
                UNROLLED for (int y = 0; y < 6; y++)
                    winograd_sum_line(&part, squares, first, squares->sums + j * LANES, y);
            }
        }
}
#endif

/* For one strip, which starts at the part's column. */
static void winograd_sum(ProductBlock part, const Squares *squares, int vectors, RowList *list) {
    float *filter = (float *)(part.scratch + part.rooms.changed_b);
    int64_t pitch = product_least(squares->channels, WINOGRAD_CHANNELS);
#if VECTOR_AVX == 512
    if (squares->count <= 2 * FEW_SQUARES && pitch == WINOGRAD_CHANNELS) {
        winograd_sum_few(part, squares, vectors);
        return;
    }
#endif
    for (part.term = 0; part.term < squares->channels; part.term += part.terms) {
        part.terms = product_least(squares->channels - part.term, WINOGRAD_CHANNELS);
        for (int64_t point = 0; point < WINOGRAD_POINTS; point++) {
            if (point % 6 == 0) winograd_transform_filter(&part, squares, vectors, (int)point / 6, filter);
            const float *inputs = winograd_inputs(squares, part.term) + point * squares->input_stride;
            for (int64_t i = 0; i < squares->count; i++) list->a[i] = (const char *)(inputs + i * pitch);
            Strip strip = {.b = (const char *)(filter + point % 6 * WINOGRAD_PANELS * WINOGRAD_PANEL),
                           .term_stride = WINOGRAD_TERM * sizeof(float),
                           .panel_stride = WINOGRAD_PANEL * sizeof(float),
                           .terms = part.terms,
                           .column = point * WINOGRAD_STRIP,
                           .vectors = vectors,
                           .end_lane = LANES,
                           .adds = part.term > 0};
            winograd_aim_ahead(&part, squares, point, &strip);
#if VECTOR_AVX == 512
            product_share_rows(&strip, list, broad_loops(PRODUCT_FORMAT_PLAIN, true, vectors), HELD_ROWS);
#else
            TYPED(multiply_strip)(&strip, list, PRODUCT_FORMAT_PLAIN);
#endif
        }
    }
}

/* Results */

static __attribute__((noinline)) vfloat winograd_direct_sum(const ProductBlock *block, const Squares *squares,
                                                            const Square *square, int place, int64_t column) {
    enum { WAYS = 4 };
    int64_t channels = squares->channels;
    const float *b = winograd_filter(squares, column, 0);
    vfloat total = {0};
    for (int tap = 0; tap < 9; tap++) {
        const float *a = winograd_pixel(block, &square->patch, place / 4 + tap / 3, place % 4 + tap % 3);
        vfloat ways[WAYS] = {{0}};
        for (int64_t k = 0; k < channels; k += WAYS) {
            UNROLLED for (int i = 0; i < WAYS; i++, b += PANEL_COLUMNS) ways[i] =
                winograd_add(ways[i], a[k + i], vector_load(b));
        }
        total += (ways[0] + ways[1]) + (ways[2] + ways[3]);
    }
    return total;
}

/* Gives the square's elements, and the least that each lane can be trusted with: NaN if nothing. */
VECTOR_FUNCTION vfloat winograd_transform_sums(const float *sums, vfloat results[16]) {
    vfloat down[4][6], largest = {0};
    for (int64_t x = 0; x < 6; x++) {
        vfloat m[6];
        UNROLLED for (int64_t y = 0; y < 6; y++) {
            m[y] = vector_load(sums + (6 * y + x) * WINOGRAD_STRIP);
            largest = vector_MAX_INT32(largest, vector_ABS(m[y]));
        }
        winograd_gather_sums(m, &down[0][x], 6);
    }
    for (int64_t y = 0; y < 4; y++) winograd_gather_sums(down[y], results + 4 * y, 1);
    return vector_select(largest < SAFE_SUM, largest * TINY_BESIDE_SUMS, vector_splat(__builtin_nanf("")));
}

/* For the vector of columns that starts at `column`, which may lie before the block's. */
static void winograd_finish(const ProductBlock *block, const Squares *squares, int64_t number,
                            const float *sums, int64_t column) {
    const Square *square = &squares->squares[number];
    vfloat results[16], least = winograd_transform_sums(sums, results);
    int64_t at = column - block->column;
    bool whole = at >= 0 && at + LANES <= block->columns;
    for (unsigned left = square->wanted; left; left &= left - 1) {
        int place = __builtin_ctz(left);
        vfloat result = results[place];
        vint trusted = vector_ABS(result) >= least;
        /* One lane may be small by chance. If all are, the patch is weaker than its neighbours. */
        if (!vector_any(vector_ABS(result) > least * (SMALL_BESIDE_SUMS / TINY_BESIDE_SUMS)))
            trusted &= least == 0;
        if (vector_any(~trusted))
            result =
                vector_select(trusted, result, winograd_direct_sum(block, squares, square, place, column));
        float *c =
            (float *)block->c + (square->row + place / 4 * squares->width + place % 4) * block->c_stride;
        if (whole) vector_store(c + at, result);
        for (int64_t lane = at < 0 ? -at : 0; !whole && lane < LANES && at + lane < block->columns; lane++)
            c[at + lane] = result[lane];
    }
}

/* Blocks */

/* Tiles that follow each other often have the same rows, so the inputs may be there already. */
static void winograd_find_inputs(const ProductBlock *block, Squares *squares) {
    struct KeptInputs {
        const char *image; /* first, where a new scratch has NULL */
        int64_t first, last, count;
    } *kept = (struct KeptInputs *)block->scratch;
    struct KeptInputs wanted = {block->a, block->row + squares->squares[0].row,
                                block->row + squares->squares[squares->count - 1].row, squares->count};
    /* Between the first and the last, a block that starts within a line may skip some. */
    bool starts_line = block->row % squares->width == 0 && block->rows % squares->width == 0;
    squares->input_stride =
        squares->count * product_least(squares->channels, WINOGRAD_CHANNELS) + PACKED_ROW_PAD;
    if (starts_line && kept->image && !__builtin_memcmp(kept, &wanted, sizeof wanted)) return;
    for (int64_t i = 0; i < squares->count; i++) winograd_transform_input(block, squares, i);
    *kept = wanted;
    if (!starts_line) kept->image = 0;
}

static void winograd_squares(const ProductBlock *block, Squares *squares) {
    enum { SUMS = WINOGRAD_POINTS * WINOGRAD_STRIP };
    winograd_find_inputs(block, squares);
    RowList list;
    list.count = squares->count;
    for (int64_t i = 0; i < list.count; i++) list.c[i] = (char *)(squares->sums + i * SUMS);
    product_list_evenly(list.offsets, WINOGRAD_CHANNELS, 0, 1);
    ProductBlock part = *block;
    part.column -= part.column % LANES;
    for (int64_t end = block->column + block->columns; part.column < end; part.column += part.columns) {
        int vectors = end - part.column > WINOGRAD_STRIP - LANES ? HELD_VECTORS : 1;
        part.columns = (int64_t)vectors * LANES;
        winograd_find_filter(part, squares);
        winograd_sum(part, squares, vectors, &list);
        for (int64_t i = 0; i < squares->count; i++)
            for (int64_t j = 0; j < part.columns; j += LANES)
                winograd_finish(block, squares, i, squares->sums + i * SUMS + j, part.column + j);
    }
    squares->count = 0;
}

/* Adds the square whose first row is `row`, if the block has any of it. */
static void winograd_add_square(const ProductBlock *block, Squares *squares, int64_t row, Patch patch) {
    const Product *product = block->product;
    Square square = {patch, row - block->row, 0};
    int64_t lines =
        product->spatial[WINOGRAD_Y].places - product->spatial[WINOGRAD_Y].pad - patch.corner[WINOGRAD_Y];
    int64_t places = squares->width - product->spatial[WINOGRAD_X].pad - patch.corner[WINOGRAD_X];
    for (int y = 0; y < product_least(lines, 4); y++)
        for (int x = 0; x < product_least(places, 4); x++)
            square.wanted |=
                (unsigned)((uint64_t)(square.row + y * squares->width + x) < (uint64_t)block->rows)
                << (4 * y + x);
    if (square.wanted) squares->squares[squares->count++] = square;
}

/* Squares start on every fourth line and place of each image, wherever the block does. They are taken in
 * rounds of about one size. */
static void winograd_block(const ProductBlock *block) {
    const Product *product = block->product;
    int64_t height = product->spatial[WINOGRAD_Y].places, width = product->spatial[WINOGRAD_X].places;
    int64_t first = block->row / width, end = (block->row + block->rows - 1) / width + 1, all = 0;
    first -= first % height % 4;
    for (int64_t line = first; line < end; line += product_least(4, height - line % height))
        all += (width + 3) / 4;
    int64_t most = product_most_squares(product), rounds = (all + most - 1) / most;
    Squares squares;
    squares.count = 0;
    squares.channels = product->depth / 9;
    squares.width = width;
    squares.inputs = (float *)(block->scratch + block->rooms.changed_a);
    squares.sums = (float *)(block->scratch + block->rooms.sums);
    for (int64_t line = first; line < end; line += product_least(4, height - line % height)) {
        Patch patch = product_patch(product, line * width);
        for (int64_t x = 0; x < width; x += 4) {
            winograd_add_square(block, &squares, line * width + x, patch);
            if (squares.count * rounds >= all) winograd_squares(block, &squares);
            patch.corner[WINOGRAD_X] += 4;
            patch.offset += 4 * product->spatial[WINOGRAD_X].a_stride;
        }
    }
    if (squares.count) winograd_squares(block, &squares);
}

#undef NEAR
#undef FAR
#undef SMALL_BESIDE_SUMS
#undef TINY_BESIDE_SUMS
#undef SAFE_SUM

#endif
