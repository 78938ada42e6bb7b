/* What the loops for all element types share: a tile as blocks of one matrix, the rows and terms of a block
 * as lists of addresses, and packing. Strides are in elements, and `size` is the bytes of one. */
#ifndef FUSEL_KERNELS_PRODUCTS_BLOCKS_H
#define FUSEL_KERNELS_PRODUCTS_BLOCKS_H

#include "kernels/products/tile.h"
#include "kernels/vectors/vector_memory.h"

/* The totals that registers hold: so many rows by so many vectors. */
enum {
    HELD_ROWS = LANES == 16 ? 8 : 6,
    HELD_VECTORS = LANES == 4 && VECTOR_REGISTERS == 32 ? 4 : 2,
};

/* Some rows and columns of one product. */
typedef struct ProductBlock {
    const Product *product;
    const char *a; /* the first of the rows, or the whole image */
    int64_t a_row_stride, a_depth_stride;
    const char *b;
    const void *const *operands; /* of the tile */
    char *c;                     /* the first of the rows and columns */
    int64_t c_stride;
    int64_t row, rows, column, columns;
    int64_t depth;       /* the terms that `a` has */
    int64_t term, terms; /* in hand */
    char *scratch;
    ProductScratch rooms;
} ProductBlock;

typedef void BlockFunction(ProductBlock block);

/* One tile of a great depth may take minutes, so the loops ask now and then whether to give up. */
#ifndef PRODUCT_INTERRUPTED
#define PRODUCT_INTERRUPTED() false
#endif
enum { LONG_DEPTH = 64 * BLOCK_DEPTH };

static inline bool product_gives_up(int64_t term) {
    return term % LONG_DEPTH == LONG_DEPTH - BLOCK_DEPTH && PRODUCT_INTERRUPTED();
}

/* A vector of `b`, in a format that is widened to float32. */
VECTOR_FUNCTION vfloat product_load_floats(const char *b, int format) {
    if (format == PRODUCT_FORMAT_FLOAT16) return vector_widen_FLOAT16(*(const vhalves *)b);
    if (format == PRODUCT_FORMAT_BFLOAT16) return vector_widen_BFLOAT16(*(const vhalves *)b);
    return vector_load(b);
}

/* `count` of the block's rows, from its row `first` on. */
static inline ProductBlock product_some_rows(ProductBlock block, int64_t first, int64_t count, int size) {
    if (!product_reads_image(block.product))
        block.a += first * block.a_row_stride * product_format_size(block.product->a_format, size);
    block.c += first * block.c_stride * size;
    block.row += first;
    block.rows = count;
    return block;
}

/* What the block has of the product's columns [first, end). */
static inline ProductBlock product_some_columns(ProductBlock block, int64_t first, int64_t end, int size) {
    int64_t skipped = first > block.column ? first - block.column : 0;
    block.columns = product_least(block.columns, end - block.column) - skipped;
    block.column += skipped;
    block.c += skipped * size;
    return block;
}

/* A tile's blocks */

/* Takes out of `*rest` the axes that continue a run of rows or columns, and returns that run. */
static inline ProductAxis product_take_run(const ProductTile *tile, unsigned *rest, int64_t stride,
                                           int64_t limit, bool are_rows) {
    ProductAxis run = {1, stride, 1, 0};
    for (int i = tile->rank - 1; i >= 0; i--) {
        const ProductAxis *axis = &tile->axes[i];
        if (!(*rest >> i & 1) || axis->stride != run.extent * stride || axis->stride >= limit) continue;
        if (run.extent == 1 && are_rows) run.to_stride = axis->to_stride, run.a_stride = axis->a_stride;
        if (axis->to_stride != run.extent * run.to_stride || axis->a_stride != run.extent * run.a_stride)
            continue;
        run.extent *= axis->extent;
        *rest &= ~(1U << i);
    }
    return run;
}

static inline void product_enter_matrix(ProductBlock *block, int64_t matrix, int size) {
    const Product *product = block->product;
    for (int64_t axis = product->batch_rank - 1; axis >= 0; matrix /= product->batch[axis--].extent) {
        int64_t index = matrix % product->batch[axis].extent;
        if (!product->a_is_tile)
            block->a += index * product->batch[axis].a_stride * product_format_size(product->a_format, size);
        block->b += index * product->batch[axis].b_stride * product_format_size(product->b_format, size);
    }
}

/* `first` is the number of the block's first element. Its columns may cross from one group into the next. */
static inline void product_run_block(ProductBlock block, int64_t first, int size, BlockFunction *multiply) {
    const Product *product = block.product;
    int64_t row = first / product->c_row_stride, column = first % product->c_row_stride;
    int64_t matrix = row / product->rows + column / product->columns;
    block.row = row % product->rows;
    block.column = column % product->columns;
    if (!product->a_is_tile && !product_reads_image(product))
        block.a += block.row * block.a_row_stride * product_format_size(product->a_format, size);
    for (; block.columns > 0; block.column = 0) {
        ProductBlock part = block;
        part.columns = product_least(block.columns, product->columns - block.column);
        product_enter_matrix(&part, matrix++, size);
        multiply(part);
        block.c += part.columns * size;
        block.columns -= part.columns;
    }
}

static inline void product_run_tile(const Product *product, const ProductTile *tile, int size,
                                    BlockFunction *multiply) {
    if (tile->scratch_is_new) *(const void **)tile->scratch = 0;
    unsigned rest = 0;
    for (int i = 0; i < tile->rank; i++) rest |= (unsigned)(tile->axes[i].extent > 1) << i;
    int64_t width = product->c_row_stride, count = 1;
    ProductAxis columns = product_take_run(tile, &rest, 1, width, false);
    ProductAxis rows = product_take_run(tile, &rest, width, width * product->rows, true);
    for (int i = 0; i < tile->rank; i++) count *= rest >> i & 1 ? tile->axes[i].extent : 1;
    for (int64_t number = 0; number < count; number++) {
        int64_t first = tile->first, to = 0, a = 0;
        for (int64_t i = tile->rank - 1, left = number; left; i--) {
            if (!(rest >> i & 1)) continue;
            int64_t index = left % tile->axes[i].extent;
            left /= tile->axes[i].extent;
            first += index * tile->axes[i].stride;
            to += index * tile->axes[i].to_stride;
            a += index * tile->axes[i].a_stride;
        }
        ProductBlock block = {.product = product,
                              .a = (const char *)tile->operands[0] + a * size,
                              .a_row_stride = product->a_is_tile ? rows.a_stride : product->a_row_stride,
                              .a_depth_stride =
                                  product->a_is_tile ? tile->a_depth_stride : product->a_depth_stride,
                              .b = tile->operands[1],
                              .operands = tile->operands,
                              .c = (char *)tile->to + to * size,
                              .c_stride = rows.to_stride,
                              .rows = rows.extent,
                              .columns = columns.extent,
                              .depth = tile->terms_held ? tile->terms_held : product->depth,
                              .scratch = tile->scratch,
                              .rooms = product_scratch(product, size)};
        product_run_block(block, first, size, multiply);
    }
}

/* Terms */

/* The terms that lie at one place of the filter: some of its channels. A matrix has one place. */
typedef struct TermRun {
    int64_t index[PRODUCT_DEPTH_RANK]; /* of its first term */
    int64_t start, count, end;         /* among the terms in hand, and the number of those */
} TermRun;

static inline TermRun product_first_run(const Product *product, int64_t term, int64_t terms) {
    TermRun run = {.end = terms};
    if (term) product_split_term(product, term, run.index);
    run.count = product_least(terms, product->depth_axes[PRODUCT_SPATIAL_RANK].extent -
                                         run.index[PRODUCT_SPATIAL_RANK]);
    return run;
}

static inline void product_next_run(const Product *product, TermRun *run) {
    run->start += run->count;
    run->count = product_least(run->end - run->start, product->depth_axes[PRODUCT_SPATIAL_RANK].extent);
    run->index[PRODUCT_SPATIAL_RANK] = product->depth_axes[PRODUCT_SPATIAL_RANK].extent - 1;
    product_next_term(product, run->index);
}

#define FOR_EACH_TERM_RUN(run, product, term, terms) \
    for (TermRun run = product_first_run(product, term, terms); run.count; product_next_run(product, &run))

/* Where the run starts from the corner of any patch. */
static inline int64_t product_run_offset(const Product *product, const TermRun *run) {
    int64_t offset = run->index[PRODUCT_SPATIAL_RANK] * product->a_depth_stride;
    for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++)
        offset += run->index[axis] * product->spatial[axis].dilation * product->spatial[axis].a_stride;
    return offset;
}

static inline void product_list_evenly(int64_t *offsets, int64_t count, int64_t first, int64_t step) {
    typedef int64_t Four __attribute__((vector_size(4 * sizeof(int64_t)), aligned(1), may_alias));
    Four four = {first, first + step, first + 2 * step, first + 3 * step};
    for (int64_t k = 0; k < count; k += 4, four += 4 * step) *(Four *)&offsets[k] = four;
}

/* Rows */

/* Rows of `a` and of the result, wherever they lie. Term k of a row is `offsets[k]` elements into it. */
typedef struct RowList {
    int64_t count;
    const char *a[BLOCK_ROWS];
    char *c[BLOCK_ROWS];
    int64_t offsets[BLOCK_DEPTH + 3]; /* they are written four at a time */
} RowList;

static inline void product_list_rows(RowList *list, int64_t count, const char *a, int64_t a_bytes, char *c,
                                     int64_t c_bytes) {
    for (int64_t i = 0; i < count; i++) {
        list->a[list->count + i] = a + i * a_bytes;
        list->c[list->count + i] = c + i * c_bytes;
    }
    list->count += count;
}

/* The rows of a convolution. Most are read from the image; those that reach into the padding are apart. */
typedef struct PatchList {
    RowList inner, outer;
    Patch patches[BLOCK_ROWS]; /* of the outer rows */
} PatchList;

static inline bool product_fits_on_axis(const Product *product, const Patch *patch, int axis) {
    int64_t reach = (product->depth_axes[axis].extent - 1) * product->spatial[axis].dilation;
    return patch->corner[axis] >= 0 && patch->corner[axis] + reach < product->spatial[axis].extent;
}

static inline void product_list_patches(const ProductBlock *block, int size, PatchList *list) {
    enum { X = PRODUCT_SPATIAL_RANK - 1 };
    const Product *product = block->product;
    int64_t places = product->spatial[X].places, step = product->spatial[X].step;
    int64_t move = step * product->spatial[X].a_stride, c_bytes = block->c_stride * size;
    int64_t last_corner =
        product->spatial[X].extent - 1 - (product->depth_axes[X].extent - 1) * product->spatial[X].dilation;
    list->inner.count = list->outer.count = 0;
    for (int64_t i = 0; i < block->rows;) {
        Patch patch = product_patch(product, block->row + i);
        bool line_fits = product_fits_on_axis(product, &patch, 0) && product_fits_on_axis(product, &patch, 1);
        int64_t end = product_least(block->rows, i + places - (block->row + i) % places);
        for (int64_t count; i < end;
             i += count, patch.corner[X] += count * step, patch.offset += count * move) {
            char *c = block->c + i * c_bytes;
            if (line_fits && product_fits_on_axis(product, &patch, X)) {
                count = product_least(end - i, (last_corner - patch.corner[X]) / step + 1);
                product_list_rows(&list->inner, count, block->a + patch.offset * size, move * size, c,
                                  c_bytes);
                continue;
            }
            count = 1;
            list->patches[list->outer.count] = patch;
            list->outer.c[list->outer.count++] = c;
        }
    }
}

/* Packing */

/* A matrix as the loops read it. Strides are in bytes. */
typedef struct Panels {
    const char *start; /* of the panel that has `column`, at the first term in hand */
    int64_t column;    /* a multiple of PANEL_COLUMNS */
    int64_t term_stride, panel_stride;
    const char *next; /* what is likely to be read after it, or NULL */
} Panels;

/* Some terms and columns of a strided matrix. */
typedef struct Unpacked {
    const char *start;
    int64_t terms, term_stride, columns, column_stride;
} Unpacked;

VECTOR_FUNCTION void product_pack_elements(char *to, Unpacked from, int size) {
    for (int64_t k = 0; k < from.terms;
         k++, to += PANEL_COLUMNS * size, from.start += from.term_stride * size) {
        if (from.columns < PANEL_COLUMNS) __builtin_memset(to, 0, (uint64_t)PANEL_COLUMNS * size);
        _Pragma("GCC unroll 4") for (int64_t j = 0; j < from.columns; j++)
            __builtin_memcpy(to + j * size, from.start + j * from.column_stride * size, size);
    }
}

/* A whole panel of 4-byte elements whose terms are adjacent. Returns how many of them it took. */
static inline int64_t product_pack_transposed(char *to, Unpacked from) {
    int64_t terms = from.terms - from.terms % LANES;
    for (int64_t k = 0; k < terms; k += LANES)
        for (int64_t j = 0; j < PANEL_COLUMNS; j += LANES) {
            vfloat square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] =
                vector_load(from.start + ((j + i) * from.column_stride + k) * 4);
            vector_transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++)
                vector_store(to + ((k + i) * PANEL_COLUMNS + j) * 4, square[i]);
        }
    return terms;
}

VECTOR_FUNCTION void product_pack_sized(char *to, int64_t panel_stride, Unpacked from, int size) {
    int64_t done = from.column_stride == 1 ? from.columns - from.columns % PANEL_COLUMNS : 0;
    for (int64_t k = 0; done && k < from.terms; k++)
        for (int64_t j = 0; j < done / PANEL_COLUMNS; j++)
            copy_bytes(to + j * panel_stride + k * PANEL_COLUMNS * size,
                       from.start + (k * from.term_stride + j * PANEL_COLUMNS) * size,
                       (int64_t)PANEL_COLUMNS * size);
    for (; done < from.columns; done += PANEL_COLUMNS) {
        char *panel = to + done / PANEL_COLUMNS * panel_stride;
        Unpacked part = from;
        part.start += done * from.column_stride * size;
        part.columns = product_least(from.columns - done, PANEL_COLUMNS);
        bool turns = size == 4 && from.term_stride == 1 && part.columns == PANEL_COLUMNS;
        int64_t turned = turns ? product_pack_transposed(panel, part) : 0;
        part.start += turned * size;
        part.terms -= turned;
        product_pack_elements(panel + turned * PANEL_COLUMNS * size, part, size);
    }
}

/* Columns past the end of the last panel are zeros. */
static __attribute__((noinline, unused)) void product_pack_matrix(char *to, int64_t panel_stride,
                                                                  Unpacked from, int size) {
    if (size == 1)
        product_pack_sized(to, panel_stride, from, 1);
    else if (size == 2)
        product_pack_sized(to, panel_stride, from, 2);
    else if (size == 4)
        product_pack_sized(to, panel_stride, from, 4);
    else
        product_pack_sized(to, panel_stride, from, 8);
}

/* The number of a filter's taps, if each channel has them side by side, as PyTorch and ONNX store them; or 1.
 */
static inline int64_t product_taps_in_a_run(const Product *product) {
    int64_t taps = 1;
    for (int axis = PRODUCT_SPATIAL_RANK - 1; axis >= 0; taps *= product->depth_axes[axis--].extent)
        if (product->depth_axes[axis].extent > 1 && product->depth_axes[axis].b_stride != taps) return 1;
    return product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride == taps ? taps : 1;
}

/* All the terms of such a filter, of 4-byte elements. They are turned in the order of memory, and then
 * sorted. */
static __attribute__((noinline, unused)) void product_pack_filter(const ProductBlock *block, int64_t taps,
                                                                  char *to) {
    enum { TERMS = 64, LINE = 4 * PANEL_COLUMNS };
    int64_t depth = block->terms, channels = depth / taps, stride = block->product->b_column_stride;
    char turned[TERMS][LINE];
    for (int64_t j = 0; j < block->columns; j += PANEL_COLUMNS, to += depth * LINE)
        for (int64_t first = 0, tap = 0, channel = 0; first < depth; first += TERMS) {
            Unpacked from = {block->b + 4 * ((block->column + j) * stride + first),
                             product_least(depth - first, TERMS), 1,
                             product_least(block->columns - j, PANEL_COLUMNS), stride};
            product_pack_matrix((char *)turned, 0, from, 4);
            for (int64_t k = 0; k < from.terms; k++) {
                __builtin_memcpy(to + (tap * channels + channel) * LINE, turned[k], LINE);
                if (++tap == taps) tap = 0, channel++;
            }
        }
}

/* Packs the block's terms and columns of `b`, whose elements have this size. */
static inline void product_pack_b(const ProductBlock *block, int size, char *to) {
    const Product *product = block->product;
    int64_t taps = size == 4 && block->terms == product->depth ? product_taps_in_a_run(product) : 1;
    if (taps > 1) {
        product_pack_filter(block, taps, to);
        return;
    }
    int64_t panel_stride = block->terms * PANEL_COLUMNS * size;
    for (int64_t done = 0; done < block->columns; done += PACKED_COLUMNS)
        FOR_EACH_TERM_RUN(run, product, block->term, block->terms) {
            int64_t offset = (block->column + done) * product->b_column_stride;
            for (int axis = 0; axis < PRODUCT_DEPTH_RANK; axis++)
                offset += run.index[axis] * product->depth_axes[axis].b_stride;
            Unpacked from = {block->b + offset * size, run.count,
                             product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride,
                             product_least(block->columns - done, PACKED_COLUMNS), product->b_column_stride};
            product_pack_matrix(to + done / PANEL_COLUMNS * panel_stride + run.start * PANEL_COLUMNS * size,
                                panel_stride, from, size);
        }
}

static inline const char *product_kept_b(const ProductBlock *block, int size) {
    const char **kept = (const char **)block->scratch;
    if (*kept != block->b) {
        ProductBlock whole = {.product = block->product, .b = block->b};
        whole.terms = block->product->depth;
        whole.columns = block->product->columns;
        product_pack_b(&whole, size, block->scratch + block->rooms.b);
        *kept = block->b;
    }
    return block->scratch + block->rooms.b;
}

/* The block's terms of a `b` that is packed whole. */
static inline Panels product_whole_panels(const ProductBlock *block, const char *b, int64_t depth, int size) {
    int64_t term_stride = (int64_t)PANEL_COLUMNS * size, panel_stride = depth * term_stride;
    int64_t next_term = block->term + block->terms;
    int64_t next = next_term < depth ? block->column / PANEL_COLUMNS * panel_stride + next_term * term_stride
                                     : (block->column + block->columns) / PANEL_COLUMNS * panel_stride;
    bool ends = next_term == depth && block->column + block->columns == block->product->columns;
    return (Panels){b + block->term * term_stride, 0, term_stride, panel_stride, ends ? 0 : b + next};
}

/* Finds, or makes, the panels for the block's terms, and leaves in it only the columns that they cover. */
static inline Panels product_find_panels(ProductBlock *block, int size) {
    const Product *product = block->product;
    if (product->b_is_packed || product->keeps_b)
        return product_whole_panels(block, product->b_is_packed ? block->b : product_kept_b(block, size),
                                    product->depth, size);
    int64_t end = block->column + block->columns, whole = product->columns - product->columns % PANEL_COLUMNS;
    /* With one pass over it, packing would gain nothing. */
    if (block->rows <= HELD_ROWS && product->b_column_stride == 1 && !product_reads_image(product) &&
        block->column < whole) {
        int64_t term_stride = product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride * size;
        block->columns = product_least(end, whole) - block->column;
        return (Panels){block->b + block->term * term_stride, 0, term_stride, (int64_t)PANEL_COLUMNS * size,
                        0};
    }
    ProductBlock packed = *block;
    packed.column -= block->column % PANEL_COLUMNS;
    packed.columns = product_least(end - packed.column, PACKED_COLUMNS);
    block->columns = packed.column + packed.columns - block->column;
    product_pack_b(&packed, size, block->scratch + block->rooms.b);
    return (Panels){block->scratch + block->rooms.b, packed.column, (int64_t)PANEL_COLUMNS * size,
                    block->terms * PANEL_COLUMNS * size, 0};
}

static inline const char *product_column_in(const Panels *panels, int64_t column, int size) {
    return panels->start + (column - panels->column) / PANEL_COLUMNS * panels->panel_stride +
           column % PANEL_COLUMNS * size;
}

/* A matrix whose terms are far apart is packed as if its rows were columns. */
static inline void product_list_matrix(const ProductBlock *block, int size, RowList *list) {
    const char *a = block->a + block->term * block->a_depth_stride * size;
    list->count = 0;
    product_list_rows(list, block->rows, a, block->a_row_stride * size, block->c, block->c_stride * size);
    bool packs = block->a_depth_stride != 1 && block->columns > PANEL_COLUMNS && block->rows > 2;
    product_list_evenly(list->offsets, block->terms, 0, packs ? PANEL_COLUMNS : block->a_depth_stride);
    if (!packs) return;
    char *packed = block->scratch + block->rooms.a;
    int64_t panel_stride = block->terms * PANEL_COLUMNS * size;
    product_pack_matrix(packed, panel_stride,
                        (Unpacked){a, block->terms, block->a_depth_stride, block->rows, block->a_row_stride},
                        size);
    for (int64_t i = 0; i < block->rows; i++)
        list->a[i] = packed + i / PANEL_COLUMNS * panel_stride + i % PANEL_COLUMNS * size;
}

/* For each of the outer rows. Everything is read first, since the compiler fears that a copy may change it.
 */
VECTOR_FUNCTION void product_copy_run(const ProductBlock *block, const PatchList *list, const TermRun *run,
                                      int64_t offset, int64_t pitch, int size) {
    const Product *product = block->product;
    int64_t at[PRODUCT_SPATIAL_RANK], extents[PRODUCT_SPATIAL_RANK];
    UNROLLED for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++) {
        at[axis] = run->index[axis] * product->spatial[axis].dilation;
        extents[axis] = product->spatial[axis].extent;
    }
    int64_t bytes = run->count * size, stride = product->a_depth_stride * size;
    const char *image = block->a;
    char *to = block->scratch + block->rooms.a + run->start * size;
    for (const Patch *patch = list->patches, *end = patch + list->outer.count; patch < end;
         patch++, to += pitch) {
        bool inside = true;
        UNROLLED for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++) inside &=
            (uint64_t)(patch->corner[axis] + at[axis]) < (uint64_t)extents[axis];
        if (!inside) {
            /* What goes past the run is written again, or is in the pad. */
            vector_store(to, (vfloat){0});
            if (bytes > VECTOR_BYTES) __builtin_memset(to, 0, (uint64_t)bytes);
            continue;
        }
        const char *from = image + (patch->offset + offset) * size;
        if (stride == size) copy_bytes(to, from, bytes);
        for (int64_t k = 0; stride != size && k < bytes; k += size)
            __builtin_memcpy(to + k, from + k / size * stride, size);
    }
}

/* Lists the terms in hand, and copies those of the outer rows, with zeros for the padding. */
VECTOR_FUNCTION void product_list_terms(const ProductBlock *block, int size, PatchList *list) {
    const Product *product = block->product;
    char *copies = block->scratch + block->rooms.a;
    int64_t pitch = (block->terms + PACKED_ROW_PAD) * size;
    for (int64_t i = 0; i < list->outer.count; i++) list->outer.a[i] = copies + i * pitch;
    if (list->outer.count) product_list_evenly(list->outer.offsets, block->terms, 0, 1);
    FOR_EACH_TERM_RUN(run, product, block->term, block->terms) {
        int64_t offset = product_run_offset(product, &run);
        product_list_evenly(list->inner.offsets + run.start, run.count, offset, product->a_depth_stride);
        if (list->outer.count) product_copy_run(block, list, &run, offset, pitch, size);
    }
}

/* The rows of a matrix or an image, for each block of terms in turn. A matrix has only inner ones. */

static inline void product_start_lists(const ProductBlock *block, int size, PatchList *lists) {
    lists->outer.count = 0;
    if (product_reads_image(block->product)) product_list_patches(block, size, lists);
}

VECTOR_FUNCTION void product_continue_lists(const ProductBlock *block, int size, PatchList *lists) {
    if (product_reads_image(block->product))
        product_list_terms(block, size, lists);
    else
        product_list_matrix(block, size, &lists->inner);
}

#endif
