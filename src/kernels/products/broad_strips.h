/* The float32 loops for many rows, where there are 32 registers of 16 lanes: a strip is up to four whole
 * panels of a packed `b`, the last of which may be stored in part. Each element has the bits that the loops
 * of multiply.h give it.
 *
 * A core that is shared with another thread is short of instructions, not of multipliers. So these loops keep
 * every address in a register, and use no index where the terms of `a` lie side by side. */
#ifndef FUSEL_KERNELS_PRODUCTS_BROAD_STRIPS_H
#define FUSEL_KERNELS_PRODUCTS_BROAD_STRIPS_H

#include "kernels/products/registers.h"

#if VECTOR_AVX == 512
enum {
    BROAD_VECTORS = 4,
    BROAD_ROWS = 6,
    BROAD_TERMS = 8, /* in each turn of the loop, which asks for a line or two of each panel that follows */
    FEWEST_BROAD_ROWS = (BROAD_TERMS / 2 - 1) * BROAD_ROWS + 1, /* whose passes thus ask for every line */
};

/* Constants in each loop, so that arrays are registers. */
typedef struct BroadShape {
    int rows, vectors, format;
    bool adjacent; /* are the terms of each turn */
} BroadShape;

/* Hides an address from the compiler, which would add an index to it, or hold each of its offsets apart. */
#define KEEP_WHOLE(address) __asm__("" : "+r"(address))

VECTOR_FUNCTION void broad_add_term(vfloat *totals, const float *const *a, int64_t offset,
                                    const char *const *b, int64_t at, BroadShape shape) {
    vfloat terms[BROAD_VECTORS];
    UNROLLED for (int j = 0; j < shape.vectors; j++) terms[j] = product_load_floats(b[j] + at, shape.format);
    UNROLLED for (int i = 0; i < shape.rows; i++) {
        vfloat factor = vector_splat(a[i][offset]);
        UNROLLED for (int j = 0; j < shape.vectors; j++) {
            vfloat total = totals[i * BROAD_VECTORS + j];
            if (shape.vectors == 1)
                __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(total) : "v"(terms[j]), "m"(a[i][offset]));
            else
                __asm__("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(factor), "v"(terms[j]));
            totals[i * BROAD_VECTORS + j] = total;
        }
    }
}

VECTOR_FUNCTION void broad_store(const Strip *strip, char *const *c, vfloat *totals, BroadShape shape) {
    int64_t column = strip->column;
    int last = shape.vectors - 1, lanes = strip->end_lane;
    bool adds = strip->adds;
    UNROLLED for (int i = 0; i < shape.rows; i++, totals += BROAD_VECTORS) {
        float *to = (float *)c[i] + column;
        KEEP_WHOLE(to);
        if (adds) {
            UNROLLED for (int j = 0; j < last; j++) totals[j] += vector_load(to + j * LANES);
            totals[last] += vector_load_first(to + last * LANES, lanes);
        }
        UNROLLED for (int j = 0; j < last; j++) vector_store(to + j * LANES, totals[j]);
        vector_store_first(to + last * LANES, totals[last], lanes);
    }
}

/* The whole turns. It leaves `b` after them. */
VECTOR_FUNCTION void broad_add_turns(vfloat *totals, Strip *strip, const RowList *list, int64_t row,
                                     const char **b, BroadShape shape) {
    const int64_t term_stride = (int64_t)PANEL_COLUMNS * product_format_size(shape.format, sizeof(float));
    const int64_t *offset = list->offsets, *last = offset + (strip->terms & -BROAD_TERMS) - BROAD_TERMS;
    const float *a[HELD_ROWS];
    UNROLLED for (int i = 0; i < shape.rows; i++) a[i] =
        (const float *)list->a[row + i] + (shape.adjacent ? *offset : 0);
    uintptr_t lead = strip->ahead - (uintptr_t)b[0], lag = BROAD_TERMS * term_stride - strip->ahead_step;
    bool asks_twice = strip->ahead_step > VECTOR_BYTES;
    for (;; offset += BROAD_TERMS) {
        UNROLLED for (int k = 0; k < BROAD_TERMS; k++) {
            if (k < shape.vectors) product_prefetch((uintptr_t)b[k] + lead);
            if (k == BROAD_VECTORS && asks_twice) {
                UNROLLED for (int j = 0; j < shape.vectors; j++)
                    product_prefetch((uintptr_t)b[j] + lead + VECTOR_BYTES);
            }
            broad_add_term(totals, a, shape.adjacent ? k : offset[k], b, k * term_stride, shape);
        }
        lead -= lag;
        UNROLLED for (int j = 0; j < shape.vectors; j++) {
            b[j] += BROAD_TERMS * term_stride;
            KEEP_WHOLE(b[j]);
        }
        if (offset == last) break;
        if (!shape.adjacent) continue;
        int64_t move = offset[BROAD_TERMS] - *offset;
        UNROLLED for (int i = 0; i < shape.rows; i++) {
            a[i] += move;
            KEEP_WHOLE(a[i]);
        }
    }
    strip->ahead = (uintptr_t)b[0] + lead;
}

VECTOR_FUNCTION void broad_multiply_held(Strip *strip, const RowList *list, int64_t row, BroadShape shape) {
    vfloat totals[HELD_ROWS * BROAD_VECTORS];
    const char *b[BROAD_VECTORS];
    UNROLLED for (int i = 0; i < shape.rows; i++) {
        uintptr_t c = (uintptr_t)list->c[row + i] + strip->column * sizeof(float);
        KEEP_WHOLE(c);
        UNROLLED for (int j = 0; j < shape.vectors; j++) {
            totals[i * BROAD_VECTORS + j] = (vfloat){0};
            product_prefetch_near(c + j * VECTOR_BYTES);
        }
    }
    UNROLLED for (int j = 0; j < shape.vectors; j++) b[j] = strip->b + j * strip->panel_stride;
    if (strip->terms >= BROAD_TERMS) broad_add_turns(totals, strip, list, row, b, shape);
    for (int64_t k = strip->terms & -BROAD_TERMS, at = 0; k < strip->terms; k++, at += strip->term_stride)
        broad_add_term(totals, (const float *const *)&list->a[row], list->offsets[k], b, at, shape);
    broad_store(strip, &list->c[row], totals, shape);
}

/* Only the widest strip has loops for every format, and for terms that lie apart. */
#define UP_TO_SIX_ROWS(X, ...) \
    X(__VA_ARGS__, 1)          \
    X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4) X(__VA_ARGS__, 5) X(__VA_ARGS__, 6)
#define UP_TO_EIGHT_ROWS(X, ...) UP_TO_SIX_ROWS(X, __VA_ARGS__) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define DEFINE_HEIGHT(name, format, adjacent, vectors, rows)                                         \
    static void broad_##name##_##rows(Strip *strip, const RowList *list, int64_t row, int64_t end) { \
        for (; row < end; row += (rows))                                                             \
            broad_multiply_held(strip, list, row,                                                    \
                                (BroadShape){rows, vectors, PRODUCT_FORMAT_##format, adjacent});     \
    }
#define NAME_HEIGHT(name, rows) broad_##name##_##rows,
#define DEFINE_LOOPS(heights, name, ...) \
    heights(DEFINE_HEIGHT, name,         \
            __VA_ARGS__) static RowsFunction *const broad_##name[] = {heights(NAME_HEIGHT, name)};
#define DEFINE_WIDEST(id) DEFINE_LOOPS(UP_TO_SIX_ROWS, of_##id, id, true, BROAD_VECTORS)
PRODUCT_FORMATS(DEFINE_WIDEST)
DEFINE_LOOPS(UP_TO_SIX_ROWS, apart, PLAIN, false, BROAD_VECTORS)
DEFINE_LOOPS(UP_TO_SIX_ROWS, three, PLAIN, true, 3)
DEFINE_LOOPS(UP_TO_EIGHT_ROWS, two, PLAIN, true, 2)
DEFINE_LOOPS(UP_TO_EIGHT_ROWS, one, PLAIN, true, 1)

/* By height; or NULL. */
static inline RowsFunction *const *broad_loops(int64_t format, bool adjacent, int vectors) {
#define NAME_WIDEST(id) broad_of_##id,
    static RowsFunction *const *const widest[] = {PRODUCT_FORMATS(NAME_WIDEST)};
    static RowsFunction *const *const narrower[] = {0, broad_one, broad_two, broad_three};
    if (adjacent && vectors == BROAD_VECTORS) return widest[format];
    if (format != PRODUCT_FORMAT_PLAIN) return 0;
    return vectors == BROAD_VECTORS ? broad_apart : adjacent ? narrower[vectors] : 0;
}

static inline uint32_t broad_height(int vectors) {
    return vectors > HELD_VECTORS ? BROAD_ROWS : HELD_ROWS;
}

/* Takes strips of about one width from the block's columns, and returns the first column that it leaves. */
static inline int64_t broad_multiply_panels(const ProductBlock *block, const Panels *panels, int64_t origin,
                                            int64_t format, const PatchList *lists) {
    const Product *product = block->product;
    int64_t column = block->column, end = column + block->columns;
    uint32_t rows = (uint32_t)(lists->inner.count + lists->outer.count);
    if (rows < (product_b_is_small(product) ? HELD_ROWS + 1 : FEWEST_BROAD_ROWS) || column % LANES)
        return column;
    bool adjacent =
        block->a_depth_stride == 1 && (!product_reads_image(product) ||
                                       product->depth_axes[PRODUCT_SPATIAL_RANK].extent % BROAD_TERMS == 0);
    for (const char *b = product_column_in(panels, column, 0); column < end;) {
        int64_t left = (end - column + LANES - 1) / LANES;
        bool in_threes = (left == 5 || left == 6) && broad_loops(format, adjacent, 3);
        int vectors = in_threes ? 3 : (int)product_least(left, BROAD_VECTORS);
        RowsFunction *const *loops = broad_loops(format, adjacent, vectors);
        if (!loops) break;
        const char *next = vectors < left ? b + vectors * panels->panel_stride : panels->next;
        uint32_t height = broad_height(vectors), step = BROAD_TERMS * (uint32_t)panels->term_stride * height;
        Strip strip = {.b = b,
                       .term_stride = panels->term_stride,
                       .panel_stride = panels->panel_stride,
                       .terms = block->terms,
                       .column = column - origin,
                       .end_lane = (int)product_least(end - column - (vectors - 1) * LANES, LANES),
                       .adds = block->term > 0,
                       .ahead = (uintptr_t)(next ? next : b),
                       .ahead_step = next ? (step + rows - 1) / rows : 0};
        product_share_rows(&strip, &lists->inner, loops, height);
        product_share_rows(&strip, &lists->outer, loops, height);
        column += (int64_t)vectors * LANES;
        b = next;
    }
    return column;
}
#endif

#endif
