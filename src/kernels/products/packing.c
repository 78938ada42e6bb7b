#include "kernels/products/packing.h"

#include <string.h>

#include "kernels/products/quads.h"

/* Three taps in a line, as the four points that Winograd's method multiplies by. */
VECTOR_FUNCTION void spread_taps(vfloat first, vfloat middle, vfloat last, vfloat points[4]) {
    points[0] = first;
    points[1] = (first + last + middle) * 0.5F;
    points[2] = (first + last - middle) * 0.5F;
    points[3] = last;
}

/* One panel, for PANEL_COLUMNS of the channels. `b` and `packed` are at the first of those. */
static void transform_filters(const Product *product, const float *b, float *packed) {
    enum { COUNT = PANEL_COLUMNS * PANEL_COLUMNS, Y = PRODUCT_SPATIAL_RANK - 2, X, CHANNELS };
    float taps[3][3][COUNT];
    for (int y = 0; y < 3; y++)
        for (int x = 0; x < 3; x++) {
            const float *tap = b + y * product->depth_axes[Y].b_stride + x * product->depth_axes[X].b_stride;
            Unpacked from = {(const char *)tap, PANEL_COLUMNS, product->depth_axes[CHANNELS].b_stride,
                             PANEL_COLUMNS, product->b_column_stride};
            product_pack_matrix((char *)taps[y][x], 0, from, sizeof *b);
        }
    int64_t point_stride = product->depth_axes[CHANNELS].extent * PANEL_COLUMNS;
    for (int i = 0; i < COUNT; i += LANES) {
        vfloat across[3][4], down[4];
        UNROLLED for (int y = 0; y < 3; y++) spread_taps(
            vector_load(&taps[y][0][i]), vector_load(&taps[y][1][i]), vector_load(&taps[y][2][i]), across[y]);
        UNROLLED for (int x = 0; x < 4; x++) {
            spread_taps(across[0][x], across[1][x], across[2][x], down);
            UNROLLED for (int y = 0; y < 4; y++)
                vector_store(packed + (4 * y + x) * point_stride + i, down[y]);
        }
    }
}

void product_pack(const Product *product, int size, const char *b, char *packed) {
    if (product->method != PRODUCT_BY_WINOGRAD) {
        ProductBlock whole = {product, .b = b, .terms = product->depth, .columns = product->columns};
        if (product->a_format)
            product_pack_quads(&whole, packed);
        else
            product_pack_b(&whole, size, packed);
        return;
    }
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    for (int64_t column = 0; column < product->columns; column += PANEL_COLUMNS)
        for (int64_t channel = 0; channel < channels; channel += PANEL_COLUMNS)
            transform_filters(product,
                              (const float *)b + column * product->b_column_stride +
                                  channel * product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride,
                              (float *)packed + column * WINOGRAD_POINTS * channels +
                                  channel * PANEL_COLUMNS);
}

void product_unpack(const Product *product, int size, const char *packed, char *b) {
    int64_t terms = product->a_format ? product_quad_terms(product->depth) : product->depth;
    for (int64_t first = 0; first < product->columns; first += PANEL_COLUMNS)
        for (int64_t term = 0; term < product->depth; term++) {
            int64_t index[PRODUCT_DEPTH_RANK], offset = first * product->b_column_stride;
            product_split_term(product, term, index);
            for (int axis = 0; axis < PRODUCT_DEPTH_RANK; axis++)
                offset += index[axis] * product->depth_axes[axis].b_stride;
            const char *panel = packed + first * terms * size;
            for (int64_t j = 0; j < product_least(product->columns - first, PANEL_COLUMNS); j++) {
                char *to = b + (offset + j * product->b_column_stride) * size;
                if (product->a_format)
                    *to = (char)(panel[term / 4 * QUAD_LINE + 4 * j + term % 4] ^ quad_flip(product));
                else
                    memcpy(to, panel + (term * PANEL_COLUMNS + j) * size, (size_t)size);
            }
        }
}
