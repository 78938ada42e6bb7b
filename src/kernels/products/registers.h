/* What the innermost loops of multiply.h work on, whatever the element type. */
#ifndef FUSEL_KERNELS_PRODUCTS_REGISTERS_H
#define FUSEL_KERNELS_PRODUCTS_REGISTERS_H

#include "kernels/products/blocks.h"

/* total += a * b on vectors. The build forbids the compiler to fuse these, so here they are spelled out. */
#define MULTIPLY_ADD_INTEGERS(total, a, b) ((total) += (a) * (b))
#define MULTIPLY_ADD_FLOAT32(total, a, b) ((total) = vector_multiply_add(a, b, total))
#if VECTOR_AVX
#define MULTIPLY_ADD_FLOAT64(total, a, b) __asm__("vfmadd231pd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b))
#elif VECTOR_NEON
#define MULTIPLY_ADD_FLOAT64(total, a, b) __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(total) : "w"(a), "w"(b))
#else
#define MULTIPLY_ADD_FLOAT64 MULTIPLY_ADD_INTEGERS
#endif

enum {
    WIDEST_STRIP = 8,       /* in vectors: one row needs as many totals, not to wait on its own additions */
    STREAM_DISTANCE = 1024, /* in bytes, at which a `b` that is read once is asked for */
};

/* The address may be past the end of anything. */
VECTOR_FUNCTION void product_prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* For a `b` that so many rows pass over. Few would wait for the second-level cache, which on Intel's cores is
 * as busy with a request for a line that it has, as of a recurrent layer's weights, as with handing it over.
 */
VECTOR_FUNCTION void product_prefetch_for(int rows, uintptr_t address) {
    if (rows > 2)
        product_prefetch(address);
    else
        __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}

VECTOR_FUNCTION void product_prefetch_near(uintptr_t address) {
    __builtin_prefetch((const void *)address, 1); /* NOLINT(performance-no-int-to-ptr) */
}

/* Some vectors of each term in hand of `b`. Strides are in bytes. */
typedef struct Strip {
    const char *b;
    int64_t term_stride, panel_stride, terms;
    int64_t column; /* of its first lane, in the rows of the result */
    int vectors;
    int first_lane, end_lane; /* that count, if it is one vector */
    bool adds;                /* to what the result holds from earlier terms */
    /* What comes from memory while it is in use, so many bytes for each term. */
    uintptr_t ahead, ahead_step;
} Strip;

/* Multiplies rows [row, end) of the list by the strip, a fixed number at a time. */
typedef void RowsFunction(Strip *strip, const RowList *list, int64_t row, int64_t end);
#define EACH_HEIGHT(X, id) X(id, 1) X(id, 2) X(id, 3) X(id, 4) X(id, 5) X(id, 6) X(id, 7) X(id, 8)
enum { MOST_HELD_ROWS = 8 };

/* The rows are shared out evenly: a few by themselves would wait on their own additions. */
VECTOR_FUNCTION void product_share_rows(Strip *strip, const RowList *list, RowsFunction *const *by_height,
                                        uint32_t most) {
    uint32_t count = (uint32_t)list->count, passes = (count + most - 1) / most;
    if (!passes) return;
    uint32_t height = count / passes, tall_rows = count % passes * (height + 1);
    if (tall_rows) by_height[height](strip, list, 0, tall_rows);
    by_height[height - 1](strip, list, tall_rows, count);
}

/* The widest strip that starts with `column`, for vectors of `length` elements of `size` bytes. */
VECTOR_FUNCTION Strip product_strip(const ProductBlock *block, const Panels *panels, int64_t column,
                                    int64_t rows, int length, int size) {
    int64_t start = column - column % length, room = block->column + block->columns - start;
    int vectors = rows == 1 ? WIDEST_STRIP : HELD_VECTORS;
    if (rows == 2 && !product_reads_image(block->product)) vectors = WIDEST_STRIP / 2;
    while (vectors > 1 &&
           (vectors * length > room || column % product_least(vectors * length, PANEL_COLUMNS)))
        vectors = vectors > HELD_VECTORS ? vectors / 2 : 1;
    Strip strip = {.b = product_column_in(panels, start, size),
                   .term_stride = panels->term_stride,
                   .panel_stride = panels->panel_stride,
                   .terms = block->terms,
                   .column = start,
                   .vectors = vectors,
                   .first_lane = (int)(column - start),
                   .end_lane = (int)product_least(room, length),
                   .adds = block->term > 0};
    if (rows <= HELD_ROWS) {
        strip.ahead = (uintptr_t)strip.b + strip.term_stride * (STREAM_DISTANCE / PANEL_COLUMNS / size);
        strip.ahead_step = strip.term_stride;
        return strip;
    }
    const char *next =
        vectors * length < room ? product_column_in(panels, start + vectors * length, size) : panels->next;
    strip.ahead = (uintptr_t)(next ? next : strip.b);
    strip.ahead_step = next ? (uint32_t)(strip.term_stride * HELD_ROWS + rows - 1) / (uint32_t)rows : 0;
    return strip;
}

#endif
