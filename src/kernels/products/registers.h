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

/* One tile of a great depth may take minutes, so the loops ask now and then whether to give up. */
#ifndef PRODUCT_INTERRUPTED
#define PRODUCT_INTERRUPTED() false
#endif
enum { LONG_DEPTH = 64 * BLOCK_DEPTH };

enum {
    WIDEST_STRIP = 8,       /* in vectors: one row needs as many totals, not to wait on its own additions */
    STREAM_DISTANCE = 1024, /* in bytes, at which a `b` that is read once is asked for */
};

/* The address may be past the end of anything. */
VECTOR_FUNCTION void product_prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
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

/* A depthwise convolution takes so many rows and terms at a time. */
enum { DEPTHWISE_ROWS = 6, DEPTHWISE_TERMS = 128 };

/* For each term, where the channels are for some rows. Rows past `count` repeat the last, and get the same
 * result. */
typedef struct PixelList {
    int count;
    char *c[DEPTHWISE_ROWS];
    const char *zeros; /* stands for the padding */
    const char *a[DEPTHWISE_TERMS][DEPTHWISE_ROWS];
} PixelList;

VECTOR_FUNCTION void product_list_inner_pixels(const ProductBlock *block, const RowList *rows, int64_t row,
                                               int size, PixelList *pixels) {
    const char *corners[DEPTHWISE_ROWS];
    pixels->count = (int)product_least(rows->count - row, DEPTHWISE_ROWS);
    UNROLLED for (int i = 0; i < DEPTHWISE_ROWS; i++) {
        corners[i] = rows->a[row + product_least(i, pixels->count - 1)];
        pixels->c[i] = rows->c[row + product_least(i, pixels->count - 1)];
    }
    for (int64_t k = 0; k < block->terms; k++) {
        int64_t offset = rows->offsets[k] * size;
        UNROLLED for (int i = 0; i < DEPTHWISE_ROWS; i++) pixels->a[k][i] = corners[i] + offset;
    }
}

static inline void product_list_outer_pixels(const ProductBlock *block, const PatchList *list, int64_t row,
                                             int size, PixelList *pixels) {
    pixels->count = (int)product_least(list->outer.count - row, DEPTHWISE_ROWS);
    for (int i = 0; i < DEPTHWISE_ROWS; i++)
        pixels->c[i] = list->outer.c[row + product_least(i, pixels->count - 1)];
    FOR_EACH_TERM_RUN(run, block->product, block->term, block->terms)
    for (int i = 0; i < DEPTHWISE_ROWS; i++) {
        const Patch *patch = &list->patches[row + product_least(i, pixels->count - 1)];
        pixels->a[run.start][i] = product_in_image(block->product, patch, &run)
                                      ? block->a + (patch->offset + list->inner.offsets[run.start]) * size
                                      : pixels->zeros;
    }
}

#endif
