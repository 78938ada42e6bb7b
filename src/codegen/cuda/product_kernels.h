/* The bodies of the kernels for the products that cuBLAS and cuDNN do not take; pasted. */
#ifndef FUSEL_CODEGEN_CUDA_PRODUCT_KERNELS_H
#define FUSEL_CODEGEN_CUDA_PRODUCT_KERNELS_H

#include "codegen/cuda/call_support.h"
#include "kernels/products/product.h"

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
#define PRODUCT_KERNEL(Stored, T)                                                                          \
    CALL_OPERANDS(TYPE_##Stored, TYPE_##Stored, TYPE_##T, Product, product);                               \
    __shared__ TYPE_##T a_slab[SLAB][SQUARE + 1], b_slab[SLAB][SQUARE + 1];                                \
    const int64_t across = shares->across, down = shares->down;                                            \
    const int64_t row = task / across % down * SQUARE + thread / SLAB;                                     \
    const int64_t column = task % across * SQUARE + thread % SLAB;                                         \
    const LineOffsets at = matrix_offsets(product, task / across / down);                                  \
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
                a_slab[thread % SLAB][thread / SLAB + i * SLAB] = inside ? CAST_##Stored##_##T(a[at.a + offset]) : 0; \
            }                                                                                              \
            product_split_term(product, first + thread / SLAB, term);                                      \
            offset = at.b + term_offset_in_b(product, term);                                               \
            EACH(j, HELD) {                                                                                \
                bool inside = first + thread / SLAB < product->depth && column + j * SLAB < product->columns; \
                b_slab[thread / SLAB][thread % SLAB + j * SLAB] =                                          \
                    inside ? CAST_##Stored##_##T(b[offset + (column + j * SLAB) * product->b_column_stride]) : 0; \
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
// clang-format on

#endif
