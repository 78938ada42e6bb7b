/* The loops of a Product for one element type. Include it once for each type, having defined
 *
 *   ELEMENT       float, double, uint32_t or uint64_t (signed integers wrap in the same way)
 *   TYPED(name)   that name for this type: the entry point is TYPED(product_tile), a ProductRoutine
 *   MULTIPLY_ADD  one of the three in registers.h
 *   IS_FLOAT32    1 or 0: only float32 has formats, and Winograd's method
 *
 * A strip of `b`, a few vectors wide, stays in the first-level cache while it passes over a list of rows of
 * `a`. Those are read where they lie, through a list of offsets, so an image needs no copy. */
#include "kernels/products/bfloat16.h"
#include "kernels/products/bytes.h"
#include "kernels/products/coded_rows.h"
#include "kernels/products/depthwise.h"
#include "kernels/products/masked.h"
#include "kernels/products/registers.h"
#include "kernels/vectors/vector_reduce.h"
#if IS_FLOAT32
#include "kernels/products/broad_strips.h"
#endif
#if IS_FLOAT32 /* once more, since only the line after a condition is pasted again */
#include "kernels/products/grouped.h"
#endif

typedef ELEMENT TYPED(Vector) __attribute__((vector_size(VECTOR_BYTES)));
typedef TYPED(Vector) TYPED(Unaligned) __attribute__((aligned(1), may_alias));
#define Vector TYPED(Vector)
#define Unaligned TYPED(Unaligned)
#define SIZE ((int)sizeof(ELEMENT))
#define VECTOR_LENGTH (VECTOR_BYTES / SIZE)
#define PANEL_VECTORS (PANEL_COLUMNS / VECTOR_LENGTH)
#if IS_FLOAT32
#define FOR_EACH_FORMAT(X) PRODUCT_FORMATS(X)
#else
#define FOR_EACH_FORMAT(X) X(PLAIN)
#endif

/* Formats. In these functions `format`, `rows` and `vectors` are constants, so that arrays are registers. */

VECTOR_FUNCTION Vector TYPED(load_b)(const char *b, int format) {
#if IS_FLOAT32
    return product_load_floats(b, format);
#else
    (void)format;
    return *(const Unaligned *)b;
#endif
}

/* Where vector j of a strip lies. */
VECTOR_FUNCTION int64_t TYPED(strip_offset)(int64_t panel_stride, int j, int format) {
    return j / PANEL_VECTORS * panel_stride +
           (int64_t)(j % PANEL_VECTORS) * VECTOR_LENGTH * product_format_size(format, SIZE);
}

/* Strips */

/* The first lanes of a vector; the others are zeros. */
VECTOR_FUNCTION Vector TYPED(load_first)(const ELEMENT *from, int count) {
    if (__builtin_constant_p(count) && count == VECTOR_LENGTH) return *(const Unaligned *)from;
#if IS_FLOAT32
    return vector_load_first(from, count);
#else
    Vector x = {0};
    __builtin_memcpy(&x, from, (uint64_t)count * SIZE);
    return x;
#endif
}

/* Part of one vector, for each of some rows. */
static __attribute__((noinline)) void TYPED(store_lanes)(const Strip *strip, char *const *c,
                                                         const Vector *totals, int rows) {
    for (int i = 0; i < rows; i++) {
        ELEMENT *to = (ELEMENT *)c[i] + (strip->column + strip->first_lane);
        if (IS_FLOAT32 && !strip->first_lane) {
            Vector total = strip->adds ? totals[i] + TYPED(load_first)(to, strip->end_lane) : totals[i];
            vector_store_first(to, (vfloat)total, strip->end_lane);
            continue;
        }
        for (int lane = strip->first_lane; lane < strip->end_lane; lane++, to++)
            *to = strip->adds ? totals[i][lane] + *to : totals[i][lane];
    }
}

VECTOR_FUNCTION void TYPED(store_totals)(const Strip *strip, char *const *c, Vector *totals, int rows,
                                         int vectors) {
    int64_t column = strip->column;
    if (vectors == 1 && strip->end_lane - strip->first_lane < VECTOR_LENGTH) {
        Vector copies[HELD_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) copies[i] = totals[i];
        TYPED(store_lanes)(strip, c, copies, rows);
        return;
    }
    Unaligned *to[HELD_ROWS];
    UNROLLED for (int i = 0; i < rows; i++) to[i] = (Unaligned *)((ELEMENT *)c[i] + column);
    if (strip->adds) {
        _Pragma("GCC unroll 32") for (int i = 0; i < rows * vectors; i++) totals[i] +=
            to[i / vectors][i % vectors];
    }
    _Pragma("GCC unroll 32") for (int i = 0; i < rows * vectors; i++) to[i / vectors][i % vectors] =
        totals[i];
}

VECTOR_FUNCTION void TYPED(add_term)(Strip *at, Vector *totals, const ELEMENT *const *a, int64_t offset,
                                     int rows, int vectors, int format) {
    Vector b[WIDEST_STRIP];
    UNROLLED for (int j = 0; j < vectors; j++) {
        b[j] = TYPED(load_b)(at->b + TYPED(strip_offset)(at->panel_stride, j, format), format);
        if (j % PANEL_VECTORS == 0)
            product_prefetch_for(rows, at->ahead + j / PANEL_VECTORS * at->panel_stride);
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        Vector factor = a[i][offset] - (Vector){0};
        UNROLLED for (int j = 0; j < vectors; j++) {
            Vector total = totals[i * vectors + j];
            MULTIPLY_ADD(total, factor, b[j]);
            totals[i * vectors + j] = total;
        }
    }
    at->b += at->term_stride;
    at->ahead += at->ahead_step;
}

VECTOR_FUNCTION void TYPED(multiply_held)(Strip *strip, const RowList *list, int64_t row, int rows,
                                          int vectors, int format) {
    const ELEMENT *a[HELD_ROWS];
    Vector totals[HELD_ROWS * HELD_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = (const ELEMENT *)list->a[row + i];
        product_prefetch_near((uintptr_t)list->c[row + i] + strip->column * SIZE);
        UNROLLED for (int j = 0; j < vectors; j++) totals[i * vectors + j] = (Vector){0};
    }
    Strip at = *strip;
    const int64_t *offset = list->offsets, *end = offset + at.terms;
    if (IS_FLOAT32 && format == PRODUCT_FORMAT_PLAIN && rows > HELD_ROWS / 2 && vectors == HELD_VECTORS)
        for (const int64_t *even_end = end - at.terms % 2; offset != even_end; offset += 2) {
            TYPED(add_term)(&at, totals, a, offset[0], rows, vectors, format);
            TYPED(add_term)(&at, totals, a, offset[1], rows, vectors, format);
        }
    for (; offset != end; offset++) TYPED(add_term)(&at, totals, a, *offset, rows, vectors, format);
    strip->ahead = at.ahead;
    TYPED(store_totals)(strip, &list->c[row], totals, rows, vectors);
}

/* Rows [row, end), `rows` at a time. */
VECTOR_FUNCTION void TYPED(multiply_rows)(Strip *strip, const RowList *list, int64_t row, int64_t end,
                                          int rows, int format) {
    if (rows == 1 && strip->vectors == WIDEST_STRIP)
        TYPED(multiply_held)(strip, list, row, 1, WIDEST_STRIP, format);
    else if (rows <= 2 && strip->vectors > HELD_VECTORS)
        TYPED(multiply_held)(strip, list, row, rows, WIDEST_STRIP / 2, format);
    else if (strip->vectors == 1)
        for (; row < end; row += rows) TYPED(multiply_held)(strip, list, row, rows, 1, format);
    else
        for (; row < end; row += rows) TYPED(multiply_held)(strip, list, row, rows, HELD_VECTORS, format);
}

/* Each height has a function of its own: in one for all, the compiler keeps pointers in memory. */
#define DEFINE_ROWS(id, rows)                                                                            \
    static void TYPED(multiply_##id##_##rows)(Strip * strip, const RowList *list, int64_t row,           \
                                              int64_t end) {                                             \
        if ((rows) <= HELD_ROWS) TYPED(multiply_rows)(strip, list, row, end, rows, PRODUCT_FORMAT_##id); \
    }
#define DEFINE_FORMAT(id) EACH_HEIGHT(DEFINE_ROWS, id)
FOR_EACH_FORMAT(DEFINE_FORMAT)
#undef DEFINE_FORMAT
#undef DEFINE_ROWS

VECTOR_FUNCTION void TYPED(multiply_strip)(Strip *strip, const RowList *list, int64_t format) {
#define AS_FUNCTION(id, rows) TYPED(multiply_##id##_##rows),
#define AS_FUNCTIONS(id) {EACH_HEIGHT(AS_FUNCTION, id)},
    static RowsFunction *const by_height[][MOST_HELD_ROWS] = {FOR_EACH_FORMAT(AS_FUNCTIONS)};
#undef AS_FUNCTIONS
#undef AS_FUNCTION
    product_share_rows(strip, list, by_height[format], HELD_ROWS);
}

/* The block's terms and columns, for the listed rows. */
static void TYPED(multiply_panels)(const ProductBlock *block, const Panels *panels, int64_t origin,
                                   const PatchList *lists) {
    int64_t format = block->product->b_format, column = block->column, end = column + block->columns;
    if (format == PRODUCT_FORMAT_BLOCKS) format = PRODUCT_FORMAT_PLAIN; /* by now */
#if IS_FLOAT32 && VECTOR_AVX == 512
    column = broad_multiply_panels(block, panels, origin, format, lists);
#endif
    while (column < end) {
        Strip strip = product_strip(block, panels, column, lists->inner.count + lists->outer.count,
                                    VECTOR_LENGTH, product_format_size(format, SIZE));
        column = strip.column + (strip.vectors - 1) * VECTOR_LENGTH + strip.end_lane;
        strip.column -= origin;
        TYPED(multiply_strip)(&strip, &lists->inner, format);
        TYPED(multiply_strip)(&strip, &lists->outer, format);
    }
}

/* Depthwise */

/* The channels from `channel` on: a vector of them if `whole`, and else `strip->end_lane`. */
VECTOR_FUNCTION void TYPED(convolve_held)(const Strip *strip, const PixelList *pixels, int64_t channel,
                                          int taps, int step, bool whole) {
    Vector totals[DEPTHWISE_PLACES], weights[DEPTHWISE_PLACES];
    UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) totals[i] = (Vector){0};
    const char *b = strip->b, *const *a = pixels->a;
    const int count = depthwise_pixels_in_line(taps, step);
    int64_t start = pixels->shift + channel * SIZE;
    for (int64_t line = 0; line < pixels->lines; line++, a += count) {
        UNROLLED for (int k = 0; k < taps; k++, b += strip->term_stride) weights[k] = *(const Unaligned *)b;
        _Pragma("GCC unroll 32") for (int at = 0; at < count; at++) {
            const ELEMENT *from = (const ELEMENT *)(a[at] + start);
            Vector x = TYPED(load_first)(from, whole ? VECTOR_LENGTH : strip->end_lane);
            UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++) {
                if (at < i * step || at >= i * step + taps) continue;
                Vector total = totals[i];
                MULTIPLY_ADD(total, weights[at - i * step], x);
                totals[i] = total;
            }
        }
    }
    char *c = pixels->c;
    UNROLLED for (int i = 0; i < DEPTHWISE_PLACES; i++, c += pixels->c_bytes) {
        if (i && i >= pixels->count) break;
        Unaligned *to = (Unaligned *)((ELEMENT *)c + strip->column);
        if (whole)
            *to = taps == 1 && strip->adds ? (Vector)(totals[i] + *to) : totals[i];
        else if (IS_FLOAT32 && LANES == 16 && taps > 1)
            vector_store_first(to, (vfloat)totals[i], strip->end_lane);
        else
            TYPED(store_lanes)(strip, (char *[]){c}, (Vector[]){totals[i]}, 1);
    }
}

/* For channels that are not adjacent and one for each column, or that start within a vector. */
static void TYPED(convolve_lanes)(const Product *product, const Strip *strip, const PixelList *pixels,
                                  int64_t column) {
    int64_t offsets[VECTOR_LENGTH];
    for (int lane = strip->first_lane; lane < strip->end_lane; lane++)
        offsets[lane] = (column + lane) / product->columns_per_channel * product->a_depth_stride;
    for (int i = 0; i < pixels->count; i++) {
        Vector total = {0};
        for (int64_t k = 0; k < strip->terms; k++) {
            const char *pixel = pixels->a[k * DEPTHWISE_PLACES + i];
            Vector x = {0};
            for (int lane = strip->first_lane; pixel != pixels->zeros && lane < strip->end_lane; lane++)
                x[lane] = ((const ELEMENT *)(pixel + pixels->shift))[offsets[lane]];
            MULTIPLY_ADD(total, *(const Unaligned *)(strip->b + k * strip->term_stride), x);
        }
        TYPED(store_lanes)(strip, (char *[]){pixels->c + i * pixels->c_bytes}, (Vector[]){total}, 1);
    }
}

static inline bool TYPED(has_vectors_of_channels)(const ProductBlock *block) {
    return block->product->columns_per_channel == 1 && block->product->a_depth_stride == 1 &&
           block->column % VECTOR_LENGTH == 0;
}

VECTOR_FUNCTION void TYPED(convolve_places)(const ProductBlock *block, const Panels *panels,
                                            const PixelList *pixels, int taps, int step) {
    const Panels own = *panels;
    int64_t origin = block->column, end = origin + block->columns, column = origin - origin % VECTOR_LENGTH;
    bool by_vectors = taps > 1 || TYPED(has_vectors_of_channels)(block), adds = block->term > 0;
    for (; by_vectors && end - column >= VECTOR_LENGTH; column += VECTOR_LENGTH) {
        Strip strip = {product_column_in(&own, column, SIZE), own.term_stride, .column = column - origin,
                       .adds = adds};
        TYPED(convolve_held)(&strip, pixels, column, taps, step, true);
    }
    for (; column < end; column += VECTOR_LENGTH) {
        Strip strip = {product_column_in(&own, column, SIZE),
                       own.term_stride,
                       .terms = block->terms,
                       .column = column - origin,
                       .first_lane = column < origin ? (int)(origin - column) : 0,
                       .end_lane = (int)product_least(end - column, VECTOR_LENGTH),
                       .adds = adds};
        if (by_vectors)
            TYPED(convolve_held)(&strip, pixels, column, taps, step, false);
        else
            TYPED(convolve_lanes)(block->product, &strip, pixels, column);
    }
}

#define DEFINE_PLACES(taps, step)                                                                 \
    static __attribute__((noinline)) void TYPED(convolve_##taps##_##step)(                        \
        const ProductBlock *block, const Panels *panels, const PixelList *pixels) {               \
        if (IS_FLOAT32 || (taps) == 1) TYPED(convolve_places)(block, panels, pixels, taps, step); \
    }
DEFINE_PLACES(1, 1)
SLIDING_FILTERS(DEFINE_PLACES)
#undef DEFINE_PLACES

static void TYPED(convolve_channels)(const ProductBlock *block, const Panels *panels) {
    const Product *product = block->product;
    PixelList pixels;
    depthwise_list_lines(block,
                         IS_FLOAT32 && TYPED(has_vectors_of_channels)(block) && depthwise_slides(product),
                         SIZE, &pixels);
    PlacesFunction *convolve = TYPED(convolve_1_1);
#define CHOOSE(its_taps, its_step)                              \
    if (pixels.taps == (its_taps) && pixels.step == (its_step)) \
        convolve = TYPED(convolve_##its_taps##_##its_step);
    SLIDING_FILTERS(CHOOSE)
#undef CHOOSE
    depthwise_walk(block, panels, &pixels, SIZE, convolve);
}

static void TYPED(multiply_depthwise)(ProductBlock block) {
    int64_t depth = block.product->depth, end = block.column + block.columns;
    for (block.term = 0; block.term < depth && !product_gives_up(block.term); block.term += block.terms) {
        block.terms = product_least(depth - block.term, DEPTHWISE_TERMS);
        for (int64_t column = block.column; column < end;) {
            ProductBlock part = product_some_columns(block, column, end, SIZE);
            Panels panels = product_find_panels(&part, SIZE);
            TYPED(convolve_channels)(&part, &panels);
            column += part.columns;
        }
    }
}

/* Dots */

VECTOR_FUNCTION ELEMENT TYPED(add_lanes)(Vector x) {
#if IS_FLOAT32
#define LANE_ACROSS_8(i) (((i) + 8) % LANES)
#define LANE_ACROSS_4(i) (((i) + 4) % LANES)
#define LANE_ACROSS_2(i) ((i) ^ 2)
#define LANE_ACROSS_1(i) ((i) ^ 1)
    if (LANES > 8) x += VECTOR_SHUFFLE(x, x, LANE_ACROSS_8);
    if (LANES > 4) x += VECTOR_SHUFFLE(x, x, LANE_ACROSS_4);
    x += VECTOR_SHUFFLE(x, x, LANE_ACROSS_2);
    x += VECTOR_SHUFFLE(x, x, LANE_ACROSS_1);
#else
    for (int lane = 1; lane < VECTOR_LENGTH; lane++) x[0] += x[lane];
#endif
    return x[0];
}

VECTOR_FUNCTION ELEMENT TYPED(dot)(const ELEMENT *a, const char *b, int64_t count, int format) {
    enum { WAYS = 4, STEP = WAYS * VECTOR_LENGTH };
    int64_t size = product_format_size(format, SIZE), k = 0;
    Vector total = {0};
    while (count - k >= STEP) {
        Vector ways[WAYS] = {{0}};
        if (k > LONG_DEPTH && PRODUCT_INTERRUPTED()) return 0;
        for (int64_t end = product_least(count, k + (int64_t)BLOCK_DEPTH * STEP); end - k >= STEP;) {
            product_prefetch((uintptr_t)b + k * size + STREAM_DISTANCE);
            UNROLLED for (int j = 0; j < WAYS; j++, k += VECTOR_LENGTH) {
                Vector way = ways[j];
                MULTIPLY_ADD(way, TYPED(load_b)(b + k * size, format), *(const Unaligned *)(a + k));
                ways[j] = way;
            }
        }
        total += (ways[0] + ways[1]) + (ways[2] + ways[3]);
    }
    for (; count - k >= VECTOR_LENGTH; k += VECTOR_LENGTH)
        MULTIPLY_ADD(total, TYPED(load_b)(b + k * size, format), *(const Unaligned *)(a + k));
    if (k < count) {
        Vector last_b = {0};
        if (format == PRODUCT_FORMAT_PLAIN)
            last_b = TYPED(load_first)((const ELEMENT *)b + k, (int)(count - k));
        else
            __builtin_memcpy(&last_b, b + k * size, (uint64_t)((count - k) * size));
        MULTIPLY_ADD(total, TYPED(load_b)((const char *)&last_b, format),
                     TYPED(load_first)(a + k, (int)(count - k)));
    }
    return TYPED(add_lanes)(total);
}

#if IS_FLOAT32
/* One row by `count` columns, which is 1 or LANES. Each has the same bits either way. */
VECTOR_FUNCTION void TYPED(short_dots)(float *c, const float *a, const char *b, int64_t b_stride,
                                       int64_t depth, int count, int format) {
    vfloat totals[LANES];
    UNROLLED for (int j = 0; j < count; j++) totals[j] = (vfloat){0};
    for (int64_t k = 0; k < depth; k += LANES, b += LANES * product_format_size(format, SIZE)) {
        vfloat terms = vector_load(a + k);
        UNROLLED for (int j = 0; j < count; j++) {
            vfloat total = totals[j];
            MULTIPLY_ADD(total, TYPED(load_b)(b + j * b_stride, format), terms);
            totals[j] = total;
        }
    }
    if (count == LANES)
        vector_store(c, vector_totals(COMBINE_ADD, totals));
    else
        *c = vector_total(COMBINE_ADD, totals[0]);
}

/* Adding up its lanes would be half the work of a short dot, so a vector's worth of columns do that together.
 * They stay in the cache for all rows, which each ask for a part of those that follow. */
VECTOR_FUNCTION void TYPED(multiply_by_short_dots)(const ProductBlock *block, int format) {
    const Product *product = block->product;
    int64_t size = product_format_size(format, SIZE), b_stride = product->b_column_stride * size;
    for (int64_t j = 0, count; j < block->columns; j += count) {
        const char *b = block->b + (block->column + j) * b_stride;
        count = block->columns - j >= LANES ? LANES : 1;
        for (int64_t i = 0; i < block->rows; i++) {
            const float *a = (const float *)block->a + i * block->a_row_stride;
            float *c = (float *)block->c + i * block->c_stride + j;
            for (int64_t column = i; column < count; column += block->rows)
                for (int64_t line = 0; line < product->depth * size; line += 64)
                    product_prefetch((uintptr_t)b + (2 * LANES + column) * b_stride + line);
            if (count == LANES)
                TYPED(short_dots)(c, a, b, b_stride, product->depth, LANES, format);
            else
                TYPED(short_dots)(c, a, b, b_stride, product->depth, 1, format);
        }
    }
}
#endif

static void TYPED(multiply_by_dots)(const ProductBlock *block) {
    const Product *product = block->product;
#if IS_FLOAT32
#define SHORT_CASE(id) \
    if (product->b_format == PRODUCT_FORMAT_##id) TYPED(multiply_by_short_dots)(block, PRODUCT_FORMAT_##id);
    if (product->columns >= LANES && product->depth <= BLOCK_DEPTH && product->depth % LANES == 0) {
        FOR_EACH_FORMAT(SHORT_CASE)
        return;
    }
#undef SHORT_CASE
#endif
    int64_t b_stride = product->b_column_stride * product_format_size(product->b_format, SIZE);
    for (int64_t j = 0; j < block->columns; j++)
        for (int64_t i = 0; i < block->rows; i++) {
            const ELEMENT *a = (const ELEMENT *)block->a + i * block->a_row_stride;
            const char *b = block->b + (block->column + j) * b_stride;
            ELEMENT *c = (ELEMENT *)block->c + i * block->c_stride + j;
#define DOT_CASE(id) \
    if (product->b_format == PRODUCT_FORMAT_##id) *c = TYPED(dot)(a, b, product->depth, PRODUCT_FORMAT_##id);
            FOR_EACH_FORMAT(DOT_CASE)
#undef DOT_CASE
        }
}

/* Blocks */

/* For at most BLOCK_ROWS rows. */
static void TYPED(multiply_listed)(ProductBlock block) {
    const Product *product = block.product;
    int64_t origin = block.column, end = origin + block.columns;
    PatchList lists;
    product_start_lists(&block, SIZE, &lists);
    for (block.term = 0; block.term < block.depth; block.term += block.terms) {
        if (product_gives_up(block.term)) return;
        block.terms = product_least(block.depth - block.term, BLOCK_DEPTH);
        product_continue_lists(&block, SIZE, &lists);
        for (ProductBlock part = block; part.column < end; part.column += part.columns) {
            part.columns = end - part.column;
            part.terms = block.terms;
            Panels panels = IS_FLOAT32 && product->b_format == PRODUCT_FORMAT_BLOCKS
                                ? product_decode_panels(&part)
                                : product_find_panels(&part, product_format_size(product->b_format, SIZE));
            if (IS_FLOAT32) part.terms = product_unmasked_terms(&part, &panels);
            TYPED(multiply_panels)(&part, &panels, origin, &lists);
        }
    }
}

#if IS_FLOAT32
#include "kernels/products/winograd.h"
#endif

static void TYPED(multiply_block)(ProductBlock block) {
    const Product *product = block.product;
#if IS_FLOAT32 && HAS_BFLOAT16_INSTRUCTIONS
    Bfloat16Unit unit = bfloat16_unit_for(product);
    if (unit) {
        bfloat16_multiply(&block, unit, TYPED(multiply_listed));
        return;
    }
#endif
#if IS_FLOAT32
    if (product->method == PRODUCT_BY_WINOGRAD) {
        winograd_block(&block);
        return;
    }
    if (product->method == PRODUCT_BY_GROUPS) {
        grouped_multiply(block);
        return;
    }
    if (product->a_format == PRODUCT_FORMAT_BLOCKS) {
        product_multiply_coded_rows(block);
        return;
    }
    if (product->method == PRODUCT_BY_DOTS && product->b_format == PRODUCT_FORMAT_BLOCKS) {
        for (int64_t i = 0; i < block.rows; i++) {
            ProductBlock row = block;
            row.rows = 1;
            row.a += i * block.a_row_stride * SIZE;
            row.c += i * block.c_stride * SIZE;
            if (!product_dot_codes(&row)) TYPED(multiply_listed)(row);
        }
        return;
    }
#endif
    if (product->method == PRODUCT_DEPTHWISE) {
        TYPED(multiply_depthwise)(block);
        return;
    }
    if (product->method == PRODUCT_BY_DOTS && block.a_depth_stride == 1) {
        TYPED(multiply_by_dots)(&block);
        return;
    }
    for (int64_t left = block.rows; left > 0; left -= block.rows) {
        block.rows = product_least(left, BLOCK_ROWS);
        TYPED(multiply_listed)(block);
        if (left == block.rows) break;
        if (!product_reads_image(product)) block.a += block.rows * block.a_row_stride * SIZE;
        block.c += block.rows * block.c_stride * SIZE;
        block.row += block.rows;
    }
}

static void TYPED(product_tile)(const Product *product, const ProductTile *tile) {
    bool of_bytes = !IS_FLOAT32 && SIZE == sizeof(int32_t) && product->a_format;
    product_run_tile(product, tile, SIZE, of_bytes ? product_multiply_bytes : TYPED(multiply_block));
}

#undef Vector
#undef Unaligned
#undef SIZE
#undef VECTOR_LENGTH
#undef PANEL_VECTORS
#undef FOR_EACH_FORMAT
#undef ELEMENT
#undef TYPED
#undef MULTIPLY_ADD
#undef IS_FLOAT32
