/* The loops of a Product, for one element type. Include it after product.h, once for each type, having
 * defined
 *
 *   ELEMENT       float, double, uint32_t or uint64_t (signed integers wrap in the same way)
 *   TYPED(name)   that name for this type: the entry points are TYPED(product_run) and TYPED(product_pack)
 *   MULTIPLY_ADD  one of the three in product.h
 *
 * `b` is packed into panels, each two vectors wide and the whole depth long. One panel passes over a block
 * of rows of `a`, which is read where it lies. An element's terms are added in an order that depends on the
 * shape alone, so any split of the tasks gives the same bits. */

typedef ELEMENT TYPED(Vector) __attribute__((vector_size(PRODUCT_VECTOR_BYTES)));
typedef TYPED(Vector) TYPED(Unaligned) __attribute__((aligned(sizeof(ELEMENT)), may_alias));
#define Vector TYPED(Vector)
#define Unaligned TYPED(Unaligned)
#define PanelPass TYPED(PanelPass)
#define WIDTH ((int64_t)(PRODUCT_VECTOR_BYTES / sizeof(ELEMENT)))
#define PANEL (2 * WIDTH)

/* For a transposed matrix. Reading down four columns at once keeps few cache lines in use. */
static void TYPED(pack_columns)(const ELEMENT *from, int64_t stride, int64_t terms, ELEMENT *panel) {
    for (int64_t j = 0; j < PANEL; j += 4, from += 4 * stride) {
        ELEMENT *to = panel + j;
        for (int64_t k = 0; k < terms; k++, to += PANEL) {
            ELEMENT four[] = {from[k], from[stride + k], from[2 * stride + k], from[3 * stride + k]};
            __builtin_memcpy(to, four, sizeof four);
        }
    }
}

/* Packs the block's terms and columns of `b`. Columns past the end are zeros. */
static void TYPED(product_pack)(const Product *product, const ProductBlock *block, const void *b,
                                void *packed) {
    int64_t term[PRODUCT_DEPTH_RANK], stride = product->b_column_stride, done = 0;
    bool transposed =
        product->method == PRODUCT_BY_TILES && product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride == 1;
    for (; transposed && done + PANEL <= block->columns; done += PANEL) {
        const ELEMENT *from = (const ELEMENT *)b + (block->column + done) * stride + block->term;
        TYPED(pack_columns)(from, stride, block->terms, (ELEMENT *)packed + done * block->terms);
    }
    product_split_term(product, block->term, term);
    for (int64_t k = 0; done < block->columns && k < block->terms; k++, product_next_term(product, term)) {
        const ELEMENT *from = (const ELEMENT *)b + block->column * stride;
        for (int axis = 0; axis < PRODUCT_DEPTH_RANK; axis++)
            from += term[axis] * product->depth_axes[axis].b_stride;
        ELEMENT *to = (ELEMENT *)packed + done * block->terms + k * PANEL;
        for (int64_t j = done; j < block->columns; j += PANEL, to += block->terms * PANEL) {
            int64_t count = product_least(PANEL, block->columns - j);
            if (count == PANEL && stride == 1) {
                ((Unaligned *)to)[0] = ((const Unaligned *)(from + j))[0];
                ((Unaligned *)to)[1] = ((const Unaligned *)(from + j))[1];
                continue;
            }
            if (count < PANEL) ((Unaligned *)to)[0] = ((Unaligned *)to)[1] = (Vector){0};
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++) to[i] = from[(j + i) * stride];
        }
    }
}

static void TYPED(pack_rows)(const Product *product, const ProductBlock *block, const ELEMENT *a, ELEMENT *to,
                             int64_t to_stride) {
    int64_t row_stride = product->a_row_stride;
    for (int64_t k = 0; k < block->terms; k++) {
        const ELEMENT *from = a + block->row * row_stride + (block->term + k) * product->a_depth_stride;
#pragma GCC unroll 4
        for (int64_t i = 0; i < block->rows; i++) to[i * to_stride + k] = from[i * row_stride];
    }
}

static void TYPED(pack_patches)(const Product *product, const ProductBlock *block, const Patches *patches,
                                const ELEMENT *image, ELEMENT *to, int64_t to_stride) {
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent, terms = block->terms;
    int64_t first_run = channels - block->term % channels;
    bool has_runs = product->a_depth_stride == 1 && channels >= WIDTH;
    const Tap *taps = patches->taps;
    for (const Patch *patch = patches->rows; patch < patches->rows + block->rows; patch++, to += to_stride) {
        int64_t offset = patch->offset, k = 0;
        if (patch->is_whole && !has_runs) {
#pragma GCC unroll 4
            for (; k < terms; k++) to[k] = image[offset + taps[k].offset];
        }
        for (int64_t run_end = first_run; k < terms; run_end += channels) {
            int64_t end = product_least(run_end, terms);
            if (!product_in_image(product, patch, &taps[k])) {
                __builtin_memset(to + k, 0, (uint64_t)(end - k) * sizeof *to);
                k = end;
                continue;
            }
            const ELEMENT *from = image + (offset + taps[k].offset);
            for (; has_runs && k + WIDTH <= end; k += WIDTH, from += WIDTH)
                *(Unaligned *)(to + k) = *(const Unaligned *)from;
            for (; k < end; k++) to[k] = image[offset + taps[k].offset];
        }
    }
}

/* One panel's pass over a block of rows. */
typedef struct PanelPass {
    const ELEMENT *a, *panel;
    ELEMENT *c;
    int64_t a_stride, c_stride, terms, columns;
    bool adds; /* to what c holds from earlier terms */
    /* The next panel comes from memory while this one is in use, so many bytes for each term. */
    uintptr_t ahead, ahead_step;
} PanelPass;

static inline void TYPED(store_row)(const PanelPass *pass, ELEMENT *c, Vector left, Vector right) {
    if (pass->columns == PANEL) {
        Unaligned *to = (Unaligned *)c;
        if (pass->adds) {
            left += to[0];
            right += to[1];
        }
        to[0] = left;
        to[1] = right;
        return;
    }
    Vector both[2] = {left, right};
    for (int64_t j = 0; j < pass->columns; j++) c[j] = (pass->adds ? c[j] : 0) + both[j / WIDTH][j % WIDTH];
}

/* `rows` is a constant in each use, so that the totals are registers. */
static inline __attribute__((always_inline)) void TYPED(multiply_tile)(PanelPass *pass, int64_t row,
                                                                       int rows) {
    const ELEMENT *a = pass->a + row * pass->a_stride;
    const Unaligned *panel = (const Unaligned *)pass->panel;
    ELEMENT *c = pass->c + row * pass->c_stride;
    uintptr_t ahead = pass->ahead;
    Vector left[8], right[8];
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
        left[i] = right[i] = (Vector){0};
        __builtin_prefetch(c + i * pass->c_stride, 1);
    }
    for (const ELEMENT *end = a + pass->terms; a < end; a++, panel += 2, ahead += pass->ahead_step) {
        Vector b_left = panel[0], b_right = panel[1];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past the end
        __builtin_prefetch((const void *)ahead, 0, 2);
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            Vector factor = a[i * pass->a_stride] - (Vector){0}, total_left = left[i], total_right = right[i];
            MULTIPLY_ADD(total_left, factor, b_left);
            MULTIPLY_ADD(total_right, factor, b_right);
            left[i] = total_left;
            right[i] = total_right;
        }
    }
    pass->ahead = ahead;
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) TYPED(store_row)(pass, c + i * pass->c_stride, left[i], right[i]);
}

/* The rows are shared evenly among the tiles: one of few rows would wait on its own additions. */
static __attribute__((noinline)) void TYPED(multiply_panel)(PanelPass pass, int64_t rows) {
    int64_t tiles = (rows + TILE_ROWS - 1) / TILE_ROWS;
    pass.ahead_step =
        pass.ahead == (uintptr_t)pass.panel ? 0 : (uintptr_t)((PANEL * sizeof(ELEMENT) + tiles - 1) / tiles);
    for (int64_t row = 0, height; row < rows; row += height, tiles--) {
        height = (rows - row + tiles - 1) / tiles;
        switch (height) {
        case 1: TYPED(multiply_tile)(&pass, row, 1); break;
        case 2: TYPED(multiply_tile)(&pass, row, 2); break;
        case 3: TYPED(multiply_tile)(&pass, row, 3); break;
        case 4: TYPED(multiply_tile)(&pass, row, 4); break;
        case 5: TYPED(multiply_tile)(&pass, row, 5); break;
        case 6: TYPED(multiply_tile)(&pass, row, 6); break;
        case 7: TYPED(multiply_tile)(&pass, row, TILE_ROWS > 6 ? 7 : 0); break;
        default: TYPED(multiply_tile)(&pass, row, TILE_ROWS > 6 ? 8 : 0); break;
        }
    }
}

/* A depthwise convolution multiplies a panel by the same columns of the image, lane by lane. */
static void TYPED(multiply_channels)(const Product *product, const ProductBlock *block,
                                     const Patches *patches, PanelPass pass, int64_t column) {
    int64_t lane_offsets[PANEL];
    bool in_a_run =
        pass.columns == PANEL && product->columns_per_channel == 1 && product->a_depth_stride == 1;
    for (int64_t j = 0; !in_a_run && j < pass.columns; j++)
        lane_offsets[j] = (column + j) / product->columns_per_channel * product->a_depth_stride;
    for (const Patch *patch = patches->rows; patch < patches->rows + block->rows;
         patch++, pass.c += pass.c_stride) {
        const Unaligned *weights = (const Unaligned *)pass.panel;
        const Tap *tap = patches->taps, *end = tap + pass.terms;
        Vector left = {0}, right = {0};
        for (; in_a_run && patch->is_whole && tap < end; tap++, weights += 2) {
            const Unaligned *x = (const Unaligned *)(pass.a + (patch->offset + column + tap->offset));
            MULTIPLY_ADD(left, x[0], weights[0]);
            MULTIPLY_ADD(right, x[1], weights[1]);
        }
        for (; tap < end; tap++, weights += 2) {
            ELEMENT gathered[PANEL] = {0};
            const Unaligned *x = (const Unaligned *)gathered;
            if (product_in_image(product, patch, tap)) {
                const ELEMENT *pixel = pass.a + (patch->offset + tap->offset);
                if (in_a_run) x = (const Unaligned *)(pixel + column);
                for (int64_t j = 0; !in_a_run && j < pass.columns; j++) gathered[j] = pixel[lane_offsets[j]];
            }
            MULTIPLY_ADD(left, x[0], weights[0]);
            MULTIPLY_ADD(right, x[1], weights[1]);
        }
        TYPED(store_row)(&pass, pass.c, left, right);
    }
}

/* One block of the depth. */
static void TYPED(multiply_block)(const Product *product, const ProductBlock *block, const ELEMENT *a,
                                  const ELEMENT *b, ELEMENT *c, ELEMENT *scratch) {
    PanelPass pass = {.a = a,
                      .a_stride = product->a_row_stride,
                      .c_stride = product->c_row_stride,
                      .terms = block->terms,
                      .adds = block->term > 0};
    Patches patches;
    if (product->method != PRODUCT_BY_TILES) product_list_patches(product, block, &patches);
    if (product_packs_a(product)) {
        ELEMENT *packed = scratch + product_scratch_for_b(product);
        pass.a = packed;
        pass.a_stride = block->terms + PACKED_ROW_PAD;
        if (product->method == PRODUCT_OF_PATCHES)
            TYPED(pack_patches)(product, block, &patches, a, packed, pass.a_stride);
        else
            TYPED(pack_rows)(product, block, a, packed, pass.a_stride);
    } else if (product->method == PRODUCT_BY_TILES) {
        pass.a += block->row * product->a_row_stride + block->term;
    }
    for (int64_t j = 0; j < block->columns; j += PANEL) {
        int64_t column = block->column + j;
        if (!product->b_is_packed && j % PACKED_COLUMNS == 0) {
            ProductBlock part = {.term = block->term,
                                 .terms = block->terms,
                                 .column = column,
                                 .columns = product_least(PACKED_COLUMNS, block->columns - j)};
            TYPED(product_pack)(product, &part, b, scratch);
        }
        pass.panel = product->b_is_packed ? b + column * product->depth + block->term * PANEL
                                          : scratch + j % PACKED_COLUMNS * block->terms;
        pass.ahead = (uintptr_t)pass.panel + (product->b_is_packed ? PANEL * product->depth * sizeof *b : 0);
        pass.c = c + block->row * pass.c_stride + column;
        pass.columns = product_least(PANEL, block->columns - j);
        if (product->method == PRODUCT_DEPTHWISE)
            TYPED(multiply_channels)(product, block, &patches, pass, column);
        else
            TYPED(multiply_panel)(pass, block->rows);
    }
}

static ELEMENT TYPED(dot)(const ELEMENT *a, const ELEMENT *b, int64_t count) {
    Vector total = {0};
    int64_t k = 0;
    while (count - k >= 4 * WIDTH) {
        Vector first = {0}, second = {0}, third = {0}, fourth = {0};
        for (int64_t end = product_least(count, k + BLOCK_DEPTH * 4 * WIDTH); end - k >= 4 * WIDTH;
             k += 4 * WIDTH) {
            const Unaligned *x = (const Unaligned *)(a + k), *y = (const Unaligned *)(b + k);
            MULTIPLY_ADD(first, x[0], y[0]);
            MULTIPLY_ADD(second, x[1], y[1]);
            MULTIPLY_ADD(third, x[2], y[2]);
            MULTIPLY_ADD(fourth, x[3], y[3]);
        }
        total += (first + second) + (third + fourth);
    }
    for (; count - k >= WIDTH; k += WIDTH)
        MULTIPLY_ADD(total, *(const Unaligned *)(a + k), *(const Unaligned *)(b + k));
    ELEMENT sum = 0;
    for (; k < count; k++) sum += a[k] * b[k];
    for (int lane = 0; lane < WIDTH; lane++) sum += total[lane];
    return sum;
}

static void TYPED(multiply_by_dots)(const Product *product, const ProductBlock *block, const ELEMENT *a,
                                    const ELEMENT *b, ELEMENT *c) {
    for (int64_t j = block->column; j < block->column + block->columns; j++)
        for (int64_t i = block->row; i < block->row + block->rows; i++)
            c[i * product->c_row_stride + j] =
                TYPED(dot)(a + i * product->a_row_stride, b + j * product->b_column_stride, product->depth);
}

/* Runs tasks [first, end). Neighbours in one block of rows are done together. */
static void TYPED(product_run)(const void *description, const void *a, const void *b, void *c, void *scratch,
                               int64_t first, int64_t end) {
    const Product *product = description;
    int64_t tiles = (product->rows + TILE_ROWS - 1) / TILE_ROWS, block_depth = product_block_depth(product);
    for (int64_t task = first, taken; task < end; task += taken) {
        int64_t column_task = task % product->column_tasks,
                row_block = task / product->column_tasks % product->row_blocks;
        int64_t matrix = task / product->column_tasks / product->row_blocks;
        taken = product_least(product->column_tasks - column_task, end - task);
        ProductBlock block = {.row = product_share(tiles, row_block, product->row_blocks) * TILE_ROWS,
                              .column = column_task * TASK_COLUMNS};
        block.rows = product_least(product_share(tiles, row_block + 1, product->row_blocks) * TILE_ROWS,
                                   product->rows) -
                     block.row;
        block.columns = product_least(taken * TASK_COLUMNS, product->columns - block.column);

        const ELEMENT *left = a, *right = b;
        ELEMENT *result = (ELEMENT *)c + matrix * product->c_batch_stride;
        for (int64_t axis = product->batch_rank - 1; axis >= 0; matrix /= product->batch[axis--].extent) {
            left += matrix % product->batch[axis].extent * product->batch[axis].a_stride;
            right += matrix % product->batch[axis].extent * product->batch[axis].b_stride;
        }
        if (product->method == PRODUCT_BY_DOTS) {
            TYPED(multiply_by_dots)(product, &block, left, right, result);
            continue;
        }
        for (; block.term < product->depth; block.term += block_depth) {
            block.terms = product_least(block_depth, product->depth - block.term);
            TYPED(multiply_block)(product, &block, left, right, result, scratch);
        }
    }
}

#undef Vector
#undef Unaligned
#undef PanelPass
#undef WIDTH
#undef PANEL
#undef ELEMENT
#undef TYPED
#undef MULTIPLY_ADD
