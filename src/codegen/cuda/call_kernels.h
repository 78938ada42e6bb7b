/* The bodies of the kernels for library calls; pasted, like support.h. Each finds its operands and its result
 * in pointers 2 to 4, and after the guard two numbers of its own and then the call's description. */
#ifndef FUSEL_CODEGEN_CUDA_CALL_KERNELS_H
#define FUSEL_CODEGEN_CUDA_CALL_KERNELS_H

#include "codegen/cuda/call_sizes.h"
#include "codegen/cuda/support.h"
#include "kernels/lines/lines.h"
#include "kernels/products/product.h"

#define CALL_OPERANDS(A, B, C, Description, name)                    \
    STOP_AFTER_A_FAULT();                                            \
    const A *const a = (const A *)pointers[2];                       \
    const B *const b = (const B *)pointers[3];                       \
    C *const c = (C *)pointers[4];                                   \
    const Description *const name = (const Description *)&launch[3]; \
    const int thread = threadIdx.x;                                  \
    const int64_t worker = (int64_t)blockIdx.x * CALL_THREADS + thread

/* Products */

SCALAR_FUNCTION int64_t term_offset_in_b(const Product *product, const int64_t *term) {
    int64_t offset = 0;
    EACH(axis, PRODUCT_DEPTH_RANK) offset += term[axis] * product->depth_axes[axis].b_stride;
    return offset;
}

/* False for padding. A matrix is an image with one place in each row. */
SCALAR_FUNCTION bool locate_in_a(const Product *product, const Patch *patch, const int64_t *term,
                                 int64_t *offset) {
    bool inside = true;
    *offset = patch->offset + term[PRODUCT_SPATIAL_RANK] * product->a_depth_stride;
    EACH(axis, PRODUCT_SPATIAL_RANK) {
        int64_t place = term[axis] * product->spatial[axis].dilation;
        inside &= (uint64_t)(patch->corner[axis] + place) < (uint64_t)product->spatial[axis].extent;
        *offset += place * product->spatial[axis].a_stride;
    }
    return inside;
}

SCALAR_FUNCTION LineOffsets matrix_offsets(const Product *product, int64_t matrix) {
    LineOffsets at = {0, 0, matrix * product->c_batch_stride};
    for (int64_t axis = product->batch_rank - 1; axis >= 0; matrix /= product->batch[axis--].extent) {
        at.a += matrix % product->batch[axis].extent * product->batch[axis].a_stride;
        at.b += matrix % product->batch[axis].extent * product->batch[axis].b_stride;
    }
    return at;
}

/* The macros below are laid out as the functions that they become. */
// clang-format off
#define MULTIPLY_ADD(T, total, x, y) ADD_##T(total, MUL_##T(x, y))

/* A block makes a square of the result, from slabs of the depth in shared memory. Sums are blocked. */
#define PRODUCT_KERNEL(T)                                                                                  \
    CALL_OPERANDS(TYPE_##T, TYPE_##T, TYPE_##T, Product, product);                                         \
    __shared__ TYPE_##T a_slab[SLAB][SQUARE + 1], b_slab[SLAB][SQUARE + 1];                                \
    const int64_t across = launch[1], down = launch[2];                                                    \
    const int64_t row = blockIdx.x / across % down * SQUARE + thread / SLAB;                               \
    const int64_t column = blockIdx.x % across * SQUARE + thread % SLAB;                                   \
    const LineOffsets at = matrix_offsets(product, blockIdx.x / across / down);                            \
    Patch patches[HELD];                                                                                   \
    EACH(i, HELD) patches[i] = product_patch(product, row + i * SLAB);                                     \
    TYPE_##T totals[HELD][HELD] = {{0}};                                                                   \
    for (int64_t block = 0; block < product->depth; block += BLOCK_DEPTH) {                                \
        TYPE_##T sums[HELD][HELD] = {{0}};                                                                 \
        for (int64_t first = block; first < product_least(block + BLOCK_DEPTH, product->depth); first += SLAB) { \
            int64_t term[PRODUCT_DEPTH_RANK], offset;                                                      \
            product_split_term(product, first + thread % SLAB, term);                                      \
            EACH(i, HELD) {                                                                                \
                bool inside = first + thread % SLAB < product->depth && row + i * SLAB < product->rows &&  \
                              locate_in_a(product, &patches[i], term, &offset);                         \
                a_slab[thread % SLAB][thread / SLAB + i * SLAB] = inside ? a[at.a + offset] : 0;           \
            }                                                                                              \
            product_split_term(product, first + thread / SLAB, term);                                      \
            offset = at.b + term_offset_in_b(product, term);                                               \
            EACH(j, HELD) {                                                                                \
                bool inside = first + thread / SLAB < product->depth && column + j * SLAB < product->columns; \
                b_slab[thread / SLAB][thread % SLAB + j * SLAB] =                                          \
                    inside ? b[offset + (column + j * SLAB) * product->b_column_stride] : 0;               \
            }                                                                                              \
            __syncthreads();                                                                               \
            EACH(k, SLAB) EACH(i, HELD) EACH(j, HELD) sums[i][j] = MULTIPLY_ADD(                           \
                T, sums[i][j], a_slab[k][thread / SLAB + i * SLAB], b_slab[k][thread % SLAB + j * SLAB]);  \
            __syncthreads();                                                                               \
        }                                                                                                  \
        EACH(i, HELD) EACH(j, HELD) totals[i][j] = ADD_##T(totals[i][j], sums[i][j]);                      \
    }                                                                                                      \
    EACH(i, HELD) EACH(j, HELD) if (row + i * SLAB < product->rows && column + j * SLAB < product->columns) \
        c[at.c + (row + i * SLAB) * product->c_row_stride + column + j * SLAB] = totals[i][j]

/* A thread makes one element. */
#define DEPTHWISE_KERNEL(T)                                                                                  \
    CALL_OPERANDS(TYPE_##T, TYPE_##T, TYPE_##T, Product, product);                                           \
    if (worker >= product->rows * product->columns) return;                                                  \
    const int64_t column = worker % product->columns;                                                        \
    const int64_t channel = column / product->columns_per_channel * product->a_depth_stride;                 \
    const Patch patch = product_patch(product, worker / product->columns);                                   \
    TYPE_##T total = 0;                                                                                      \
    int64_t term[PRODUCT_DEPTH_RANK] = {0}, offset;                                                          \
    for (int64_t k = 0; k < product->depth; k++, product_next_term(product, term))                        \
        total = MULTIPLY_ADD(T, total, locate_in_a(product, &patch, term, &offset) ? a[channel + offset] : 0, \
                             b[term_offset_in_b(product, term) + column * product->b_column_stride]);        \
    c[worker] = total

/* Lines. launch[1] is how many there are. */

SCALAR_FUNCTION LineOffsets line_start(const Lines *lines, int64_t line) {
    LineOffsets at = {0, 0, 0};
    at = lines_move(at, &lines->lanes, line % lines->lanes.extent);
    line /= lines->lanes.extent;
    for (int64_t axis = lines->outer_rank - 1; axis >= 0; line /= lines->outer[axis--].extent)
        at = lines_move(at, &lines->outer[axis], line % lines->outer[axis].extent);
    return at;
}

/* launch[2] threads share a line. Each totals its run, and then scans it from the totals before it. */
#define SCAN_KERNEL(T, Total, combine)                                                                      \
    CALL_OPERANDS(TYPE_##T, TYPE_##T, TYPE_##T, Lines, lines);                                              \
    __shared__ TYPE_##Total totals[CALL_THREADS];                                                           \
    const int64_t length = lines->along.extent, run_length = (length + launch[2] - 1) / launch[2];          \
    const int run = (int)(worker % launch[2]);                                                              \
    const int64_t first = run * run_length;                                                                 \
    const int64_t end = worker / launch[2] < launch[1] ? product_least(first + run_length, length) : 0;     \
    const LineOffsets start = line_start(lines, worker / launch[2]);                                        \
    TYPE_##Total total = 0;                                                                                 \
    for (int64_t i = first; i < end && end < length; i++) {                                                 \
        TYPE_##Total term = a[lines_move(start, &lines->along, lines->backward ? length - 1 - i : i).a];    \
        total = i > first ? combine(total, term) : term;                                                    \
    }                                                                                                       \
    totals[thread] = total;                                                                                 \
    __syncthreads();                                                                                        \
    for (int i = 0; i < run; i++) total = i ? combine(total, totals[thread - run + i]) : totals[thread - run]; \
    for (int64_t i = first; i < end; i++) {                                                                 \
        LineOffsets at = lines_move(start, &lines->along, lines->backward ? length - 1 - i : i);            \
        total = i ? combine(total, a[at.a]) : a[at.a];                                                      \
        c[at.c] = (TYPE_##T)total;                                                                          \
    }

/* launch[2] threads, a power of two, share a line. Each goes through all of its updates in order, and applies
 * those to the elements that it owns. */
#define SCATTER_KERNEL(T, combine)                                                                   \
    CALL_OPERANDS(int64_t, TYPE_##T, TYPE_##T, Lines, lines);                                        \
    const int64_t owner = worker / launch[1];                                                        \
    const LineOffsets start = line_start(lines, worker % launch[1]);                                 \
    for (int64_t i = 0; owner < launch[2] && i < lines->along.extent; i++) {                         \
        const LineOffsets at = lines_move(start, &lines->along, i);                                  \
        TYPE_##T *const target = &c[start.c + a[at.a] * lines->along.strides.c];                     \
        if ((a[at.a] & (launch[2] - 1)) == owner) *target = combine(*target, b[at.b]);               \
    }

/* One pass of a merge sort. `b` has each line's indices in sorted runs of launch[2], except in the first pass.
 * A thread finds how many of the neighbouring run go before its own index. The last pass writes the result. */
#define MERGE_KERNEL(T, key)                                                                            \
    CALL_OPERANDS(TYPE_##T, int64_t, int64_t, Lines, lines);                                            \
    const int64_t length = lines->along.extent, width = launch[2], place = worker % length;             \
    if (worker / length >= launch[1]) return;                                                           \
    const LineOffsets start = line_start(lines, worker / length);                                       \
    const uint64_t flip = lines->backward ? ~(uint64_t)0 : 0;                                           \
    const int64_t index = width > 1 ? b[worker] : place, other_run = (place & -width) ^ width;          \
    const SortEntry own = {key(a[start.a + index * lines->along.strides.a]) ^ flip, index};             \
    int64_t low = other_run, high = product_least(other_run + width, length);                           \
    while (low < high) {                                                                                \
        const int64_t middle = (low + high) / 2, at = width > 1 ? b[worker - place + middle] : middle;  \
        const SortEntry other = {key(a[start.a + at * lines->along.strides.a]) ^ flip, at};             \
        if (sorts_after(own, other))                                                                    \
            low = middle + 1;                                                                           \
        else                                                                                            \
            high = middle;                                                                              \
    }                                                                                                   \
    const int64_t rank = (place & ~width) + low - other_run;                                            \
    if (2 * width < length)                                                                             \
        c[worker - place + rank] = index;                                                               \
    else if (rank < lines->kept)                                                                        \
        c[start.c + rank * lines->along.strides.c] = index
// clang-format on

#endif
