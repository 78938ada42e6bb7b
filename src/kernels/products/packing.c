#include "kernels/products/packing.h"

#include <string.h>

#include "kernels/products/quads.h"

void product_pack(const Product *product, int size, const char *b, int64_t column, int64_t columns,
                  char *packed) {
    ProductBlock whole = {product, .b = b, .terms = product->depth, .column = column, .columns = columns};
    if (product->a_format)
        product_pack_quads(&whole, packed);
    else
        product_pack_b(&whole, size, packed);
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
