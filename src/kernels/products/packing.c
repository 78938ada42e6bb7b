#include "kernels/products/packing.h"

#include <string.h>

#include "kernels/products/coded_columns.h"
#include "kernels/products/quads.h"

/* Lines of codes. The stride counts codes. */
typedef struct CodeLines {
    char *start;
    int64_t count, stride;
} CodeLines;

/* A square with a word on each side, by swapping ever smaller quarters. */
VECTOR_FUNCTION void transpose_square(char *to, int64_t to_bytes, const char *from, int64_t from_bytes,
                                      int bits) {
    static const uint32_t masks[] = {[2] = 0x33333333, [4] = 0x0f0f0f0f, [8] = 0x00ff00ff, [16] = 0xffff};
    uint32_t words[16];
    int side = 32 / bits;
    UNROLLED for (int i = 0; i < side; i++) memcpy(&words[i], from + i * from_bytes, 4);
    UNROLLED for (int level = 0; level < 4; level++) {
        int shift = 16 >> level, apart = shift / bits;
        UNROLLED for (int i = 0; i < side; i++) {
            if (!apart || (i & apart)) continue;
            uint32_t swapped = (words[i] >> shift ^ words[i + apart]) & masks[shift];
            words[i] ^= swapped << shift, words[i + apart] ^= swapped;
        }
    }
    UNROLLED for (int i = 0; i < side; i++) memcpy(to + i * to_bytes, &words[i], 4);
}

/* So many lines are read side by side that whole cache lines are written. */
VECTOR_FUNCTION void transpose_sized(CodeLines to, CodeLines from, int bits) {
    int64_t side = 32 / bits, to_bytes = to.stride * bits / 8, from_bytes = from.stride * bits / 8;
    int64_t lines = (to.stride | from.stride) * bits % 8 ? 0 : from.count - from.count % side;
    int64_t width = to.count - to.count % side;
    for (int64_t first = 0; first < lines; first += 16 * side)
        for (int64_t j = 0; j < width; j += side)
            for (int64_t i = first; i < product_least(lines, first + 16 * side); i += side)
                transpose_square(to.start + j * to_bytes + i / side * 4, to_bytes,
                                 from.start + i * from_bytes + j / side * 4, from_bytes, bits);
    for (int64_t i = 0; i < from.count; i++)
        for (int64_t j = i < lines ? width : 0; j < to.count; j++)
            set_field(to.start, j * to.stride + i, bits, field_at(from.start, i * from.stride + j, bits));
}

static void transpose_codes(const Product *product, const char *b, const char *packed, int64_t count,
                            bool packs) {
    CodeLines terms = {(char *)b, product->depth, product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride};
    CodeLines columns = {(char *)packed, count, product->depth};
    CodeLines to = packs ? columns : terms, from = packs ? terms : columns;
    if (product->b_bits == 2) transpose_sized(to, from, 2);
    if (product->b_bits == 4) transpose_sized(to, from, 4);
    if (product->b_bits == 8) transpose_sized(to, from, 8);
}

void product_pack(const Product *product, int size, const char *b, int64_t column, int64_t columns,
                  char *packed) {
    if (product->b_format == PRODUCT_FORMAT_BLOCKS) {
        transpose_codes(product, b + column * product->b_bits / 8, packed, columns, true);
        return;
    }
    ProductBlock whole = {product, .b = b, .terms = product->depth, .column = column, .columns = columns};
    if (product_is_of_bytes(product))
        product_pack_quads(&whole, packed);
    else
        product_pack_b(&whole, size, packed);
}

void product_unpack(const Product *product, int size, const char *packed, char *b) {
    if (product->b_format == PRODUCT_FORMAT_BLOCKS) {
        transpose_codes(product, b, packed, product->columns, false);
        return;
    }
    int64_t terms = product_is_of_bytes(product) ? product_quad_terms(product->depth) : product->depth;
    for (int64_t first = 0; first < product->columns; first += PANEL_COLUMNS)
        for (int64_t term = 0; term < product->depth; term++) {
            int64_t index[PRODUCT_DEPTH_RANK], offset = first * product->b_column_stride;
            product_split_term(product, term, index);
            for (int axis = 0; axis < PRODUCT_DEPTH_RANK; axis++)
                offset += index[axis] * product->depth_axes[axis].b_stride;
            const char *panel = packed + first * terms * size;
            for (int64_t j = 0; j < product_least(product->columns - first, PANEL_COLUMNS); j++) {
                char *to = b + (offset + j * product->b_column_stride) * size;
                if (product_is_of_bytes(product))
                    *to = (char)(panel[term / 4 * QUAD_LINE + 4 * j + term % 4] ^ quad_flip(product));
                else
                    memcpy(to, panel + (term * PANEL_COLUMNS + j) * size, (size_t)size);
            }
        }
}
