/* The loops of a Product for one element type. Include it once for each type, having defined
 *
 *   ELEMENT       float, double, uint32_t or uint64_t (signed integers wrap in the same way)
 *   TYPED(name)   that name for this type: the entry point is TYPED(product_tile), a ProductRoutine
 *   MULTIPLY_ADD  one of the three in registers.h
 *   IS_FLOAT32    1 or 0: only float32 has formats, and Winograd's method
 *
 * A strip of `b`, a few vectors wide, stays in the first-level cache while it passes over a list of rows of
 * `a`. Those are read where they lie, through a list of offsets, so an image needs no copy. */
#include "kernels/products/byte_winograd.h"
#include "kernels/products/masked.h"
#include "kernels/products/nibbles.h"
#include "kernels/products/registers.h"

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
    if (format == PRODUCT_FORMAT_FLOAT16) return vector_widen_FLOAT16(*(const vhalves *)b);
    if (format == PRODUCT_FORMAT_BFLOAT16) return vector_widen_BFLOAT16(*(const vhalves *)b);
#endif
    (void)format;
    return *(const Unaligned *)b;
}

/* Where vector j of a strip lies. */
VECTOR_FUNCTION int64_t TYPED(strip_offset)(int64_t panel_stride, int j, int format) {
    return j / PANEL_VECTORS * panel_stride +
           (int64_t)(j % PANEL_VECTORS) * VECTOR_LENGTH * product_format_size(format, SIZE);
}

/* Strips */

static __attribute__((noinline)) void TYPED(store_lanes)(const Strip *strip, ELEMENT *row, Vector total) {
    for (int lane = strip->first_lane; lane < strip->end_lane; lane++) {
        ELEMENT *to = row + (strip->column + lane);
        *to = strip->adds ? total[lane] + *to : total[lane];
    }
}

VECTOR_FUNCTION void TYPED(store_totals)(const Strip *strip, char *const *c, Vector *totals, int rows,
                                         int vectors) {
    int64_t column = strip->column;
    if (vectors == 1 && strip->end_lane - strip->first_lane < VECTOR_LENGTH) {
        UNROLLED for (int i = 0; i < rows; i++) TYPED(store_lanes)(strip, (ELEMENT *)c[i], totals[i]);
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
        if (j % PANEL_VECTORS == 0) product_prefetch(at->ahead + j / PANEL_VECTORS * at->panel_stride);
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
    if (IS_FLOAT32 && rows == HELD_ROWS && vectors == HELD_VECTORS)
        for (const int64_t *even_end = end - at.terms % 2; offset != even_end; offset += 2) {
            TYPED(add_term)(&at, totals, a, offset[0], rows, vectors, format);
            TYPED(add_term)(&at, totals, a, offset[1], rows, vectors, format);
        }
    for (; offset != end; offset++) TYPED(add_term)(&at, totals, a, *offset, rows, vectors, format);
    strip->ahead = at.ahead;
    TYPED(store_totals)(strip, &list->c[row], totals, rows, vectors);
}

/* The rows are shared out evenly: a few by themselves would wait on their own additions. */
VECTOR_FUNCTION void TYPED(multiply_rows)(Strip *strip, const RowList *list, int vectors, int format) {
    int64_t row = 0, count = list->count, lacking = (HELD_ROWS - count % HELD_ROWS) % HELD_ROWS;
    for (; count - row >= HELD_ROWS + lacking * (HELD_ROWS - 1); row += HELD_ROWS)
        TYPED(multiply_held)(strip, list, row, HELD_ROWS, vectors, format);
    for (int64_t left = (count - row + HELD_ROWS - 1) / HELD_ROWS, height; left; row += height, left--) {
        height = (count - row + left - 1) / left;
#define ROWS_CASE(rows) \
    if ((rows) < HELD_ROWS && height == (rows)) TYPED(multiply_held)(strip, list, row, rows, vectors, format);
        ROWS_CASE(1) ROWS_CASE(2) ROWS_CASE(3) ROWS_CASE(4) ROWS_CASE(5) ROWS_CASE(6) ROWS_CASE(7)
#undef ROWS_CASE
    }
}

#define DEFINE_STRIP(id)                                                                             \
    static __attribute__((noinline)) void TYPED(multiply_##id)(Strip * strip, const RowList *list) { \
        if (strip->vectors == 1)                                                                     \
            TYPED(multiply_rows)(strip, list, 1, PRODUCT_FORMAT_##id);                               \
        else if (strip->vectors == HELD_VECTORS)                                                     \
            TYPED(multiply_rows)(strip, list, HELD_VECTORS, PRODUCT_FORMAT_##id);                    \
        else if (list->count == 2)                                                                   \
            TYPED(multiply_held)(strip, list, 0, 2, WIDEST_STRIP / 2, PRODUCT_FORMAT_##id);          \
        else if (strip->vectors == WIDEST_STRIP)                                                     \
            TYPED(multiply_held)(strip, list, 0, 1, WIDEST_STRIP, PRODUCT_FORMAT_##id);              \
        else                                                                                         \
            TYPED(multiply_held)(strip, list, 0, 1, WIDEST_STRIP / 2, PRODUCT_FORMAT_##id);          \
    }
FOR_EACH_FORMAT(DEFINE_STRIP)
#undef DEFINE_STRIP

/* The block's terms and columns, for the rows of one or two lists. */
static void TYPED(multiply_panels)(const ProductBlock *block, const Panels *panels, int64_t origin,
                                   const RowList *first, const RowList *second) {
#define AS_FUNCTION(id) [PRODUCT_FORMAT_##id] = TYPED(multiply_##id),
    static void (*const by_format[])(Strip *, const RowList *) = {FOR_EACH_FORMAT(AS_FUNCTION)};
#undef AS_FUNCTION
    int64_t format = block->product->b_format, end = block->column + block->columns;
    if (format == PRODUCT_FORMAT_NIBBLES) format = PRODUCT_FORMAT_PLAIN; /* by now */
    int64_t rows = first->count + (second ? second->count : 0);
    for (int64_t column = block->column; column < end;) {
        Strip strip =
            product_strip(block, panels, column, rows, VECTOR_LENGTH, product_format_size(format, SIZE));
        column = strip.column + (strip.vectors - 1) * VECTOR_LENGTH + strip.end_lane;
        strip.column -= origin;
        if (first->count) by_format[format](&strip, first);
        if (second && second->count) by_format[format](&strip, second);
    }
}

/* Depthwise. Each term is a place of the filter, and `pixels` has its row of channels for each row held. */

VECTOR_FUNCTION void TYPED(convolve_held)(const Strip *strip, const PixelList *pixels, int64_t channel,
                                          int vectors) {
    Vector totals[DEPTHWISE_ROWS * 2];
    UNROLLED for (int i = 0; i < DEPTHWISE_ROWS * vectors; i++) totals[i] = (Vector){0};
    const char *b = strip->b;
    for (int64_t k = 0; k < strip->terms; k++, b += strip->term_stride) {
        Vector weights[2];
        UNROLLED for (int j = 0; j < vectors; j++) weights[j] =
            *(const Unaligned *)(b + TYPED(strip_offset)(strip->panel_stride, j, PRODUCT_FORMAT_PLAIN));
        UNROLLED for (int i = 0; i < DEPTHWISE_ROWS; i++) {
            const Unaligned *x = (const Unaligned *)((const ELEMENT *)pixels->a[k][i] + channel);
            UNROLLED for (int j = 0; j < vectors; j++) {
                Vector total = totals[i * vectors + j];
                MULTIPLY_ADD(total, weights[j], x[j]);
                totals[i * vectors + j] = total;
            }
        }
    }
    TYPED(store_totals)(strip, pixels->c, totals, DEPTHWISE_ROWS, vectors);
}

/* For part of a vector, or channels that are not adjacent and one for each column. */
static void TYPED(convolve_lanes)(const Product *product, const Strip *strip, const PixelList *pixels,
                                  int64_t column) {
    int64_t offsets[VECTOR_LENGTH];
    for (int lane = strip->first_lane; lane < strip->end_lane; lane++)
        offsets[lane] = (column + lane) / product->columns_per_channel * product->a_depth_stride;
    for (int i = 0; i < pixels->count; i++) {
        Vector total = {0};
        for (int64_t k = 0; k < strip->terms; k++) {
            const ELEMENT *pixel = (const ELEMENT *)pixels->a[k][i];
            Vector x = {0};
            for (int lane = strip->first_lane; pixels->a[k][i] != pixels->zeros && lane < strip->end_lane;
                 lane++)
                x[lane] = pixel[offsets[lane]];
            MULTIPLY_ADD(total, *(const Unaligned *)(strip->b + k * strip->term_stride), x);
        }
        TYPED(store_lanes)(strip, (ELEMENT *)pixels->c[i], total);
    }
}

static void TYPED(convolve_pixels)(const ProductBlock *block, const Panels *panels, int64_t origin,
                                   const PixelList *pixels) {
    const Product *product = block->product;
    bool adjacent = product->columns_per_channel == 1 && product->a_depth_stride == 1;
    Strip strip = {.term_stride = panels->term_stride,
                   .panel_stride = panels->panel_stride,
                   .terms = block->terms,
                   .adds = block->term > 0};
    for (int64_t column = block->column, end = column + block->columns, taken; column < end;
         column += taken) {
        strip.first_lane = (int)(column % VECTOR_LENGTH);
        int64_t start = column - strip.first_lane;
        strip.end_lane = (int)product_least(end - start, VECTOR_LENGTH);
        strip.b = product_column_in(panels, start, SIZE);
        strip.column = start - origin;
        taken = strip.end_lane - strip.first_lane;
        if (!adjacent || taken < VECTOR_LENGTH) {
            TYPED(convolve_lanes)(product, &strip, pixels, start);
        } else if (end - column >= 2 * VECTOR_LENGTH &&
                   (PANEL_VECTORS == 1 || column % (2 * VECTOR_LENGTH) == 0)) {
            TYPED(convolve_held)(&strip, pixels, column, 2);
            taken *= 2;
        } else {
            TYPED(convolve_held)(&strip, pixels, column, 1);
        }
    }
}

static void TYPED(convolve_channels)(const ProductBlock *block, const Panels *panels, int64_t origin,
                                     const PatchList *patches) {
    PixelList pixels;
    pixels.zeros = block->scratch + block->rooms.a;
    if (patches->outer.count)
        __builtin_memset(block->scratch + block->rooms.a + block->column * SIZE, 0, block->columns * SIZE);
    for (int64_t row = 0; row < patches->inner.count; row += DEPTHWISE_ROWS) {
        product_list_inner_pixels(block, &patches->inner, row, SIZE, &pixels);
        TYPED(convolve_pixels)(block, panels, origin, &pixels);
    }
    for (int64_t row = 0; row < patches->outer.count; row += DEPTHWISE_ROWS) {
        product_list_outer_pixels(block, patches, row, SIZE, &pixels);
        TYPED(convolve_pixels)(block, panels, origin, &pixels);
    }
}

/* Dots */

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
        Vector last_a = {0}, last_b = {0};
        __builtin_memcpy(&last_a, a + k, (uint64_t)(count - k) * SIZE);
        __builtin_memcpy(&last_b, b + k * size, (uint64_t)((count - k) * size));
        MULTIPLY_ADD(total, TYPED(load_b)((const char *)&last_b, format), last_a);
    }
    ELEMENT lanes[VECTOR_LENGTH];
    *(Unaligned *)lanes = total;
    UNROLLED for (int half = VECTOR_LENGTH / 2; half > 0; half /= 2) {
        UNROLLED for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    }
    return lanes[0];
}

static void TYPED(multiply_by_dots)(const ProductBlock *block) {
    const Product *product = block->product;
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
    bool is_image = product_reads_image(product), depthwise = product->method == PRODUCT_DEPTHWISE;
    PatchList lists;
    if (is_image) product_list_patches(&block, SIZE, &lists);
    for (block.term = 0; block.term < product->depth; block.term += block.terms) {
        if (block.term % LONG_DEPTH == LONG_DEPTH - BLOCK_DEPTH && PRODUCT_INTERRUPTED()) return;
        block.terms = product_least(product->depth - block.term, depthwise ? DEPTHWISE_TERMS : BLOCK_DEPTH);
        if (is_image)
            product_list_terms(&block, SIZE, &lists);
        else
            product_list_matrix(&block, SIZE, &lists.inner);
        for (ProductBlock part = block; part.column < end; part.column += part.columns) {
            part.columns = end - part.column;
            part.terms = block.terms;
            Panels panels = IS_FLOAT32 && product->b_format == PRODUCT_FORMAT_NIBBLES
                                ? product_decode_panels(&part)
                                : product_find_panels(&part, product_format_size(product->b_format, SIZE));
            /* One such term gives the same bits as all of them. */
            if (IS_FLOAT32 && product_terms_are_zero(&part) && product_panels_are_finite(&part, &panels))
                part.terms = 1;
            if (depthwise)
                TYPED(convolve_channels)(&part, &panels, origin, &lists);
            else
                TYPED(multiply_panels)(&part, &panels, origin, &lists.inner, is_image ? &lists.outer : 0);
        }
    }
}

#if IS_FLOAT32
#include "kernels/products/winograd.h"
#endif

static void TYPED(multiply_block)(ProductBlock block) {
    const Product *product = block.product;
#if IS_FLOAT32
    if (product->method == PRODUCT_BY_WINOGRAD && product->b_is_packed) {
        winograd_block(&block);
        return;
    }
    if (product->method == PRODUCT_BY_DOTS && product->b_format == PRODUCT_FORMAT_NIBBLES) {
        for (int64_t i = 0; i < block.rows; i++) {
            ProductBlock row = block;
            row.rows = 1;
            row.a += i * block.a_row_stride * SIZE;
            row.c += i * block.c_stride * SIZE;
            if (!product_dot_nibbles(&row)) TYPED(multiply_listed)(row);
        }
        return;
    }
#endif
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
