/* The float32 loops for an `a` whose rows lie side by side and whose terms are far apart, as in the gradient
 * of a weight or a filter. Each element has the bits that the loops of multiply.h give it.
 *
 * Both factors are then activations, which come from far away. So while it multiplies, each pass over a strip
 * asks for one cache line of every term of what will be read next. */
#ifndef FUSEL_KERNELS_PRODUCTS_OUTER_H
#define FUSEL_KERNELS_PRODUCTS_OUTER_H

#include "kernels/products/registers.h"

enum {
    OUTER_ROWS = 6,
    OUTER_VECTORS = VECTOR_REGISTERS == 32 ? 4 : 2,
    OUTER_TOTALS = OUTER_ROWS * OUTER_VECTORS,
    TALL_OUTER_ROWS = 2 * OUTER_ROWS, /* for strips of half the width */
    LINE_FLOATS = 16,
};

/* Term k is `offsets[k]` floats on. */
typedef struct SpreadTerms {
    uintptr_t start;
    const int64_t *offsets;
} SpreadTerms;

typedef struct OuterPass {
    const float *a;
    const int64_t *offsets;
    SpreadTerms ahead;
    float *c;
    int64_t c_stride;
    int done_rows; /* at the start, which the pass before it has stored */
} OuterPass;

/* `rows` and `vectors` are constants, so that arrays are registers. */
VECTOR_FUNCTION void outer_multiply_held(const Strip *strip, const OuterPass *pass, int rows, int vectors) {
    vfloat totals[OUTER_TOTALS], b[OUTER_VECTORS];
    _Pragma("GCC unroll 32") for (int i = 0; i < rows * vectors; i++) totals[i] = (vfloat){0};
    const char *panel = strip->b;
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < strip->terms; k++, panel += strip->term_stride) {
        const float *a = pass->a + pass->offsets[k];
        __asm__("" : "+r"(a)); /* or each row is indexed, which costs a further instruction */
        product_prefetch(pass->ahead.start + pass->ahead.offsets[k] * sizeof(float));
        UNROLLED for (int64_t j = 0; j < vectors; j++) b[j] =
            vector_load(panel + j * LANES / PANEL_COLUMNS * strip->panel_stride +
                        j * LANES % PANEL_COLUMNS * sizeof(float));
        UNROLLED for (int i = 0; i < rows; i++) {
            vfloat factor = vector_splat(a[i]);
            UNROLLED for (int j = 0; j < vectors; j++) totals[i * vectors + j] =
                vector_multiply_add(factor, b[j], totals[i * vectors + j]);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        if (i < pass->done_rows) continue;
        UNROLLED for (int64_t j = 0; j < vectors; j++) {
            float *to = pass->c + i * pass->c_stride + j * LANES;
            vfloat total = totals[i * vectors + j];
            if (j < vectors - 1 || strip->end_lane == LANES)
                vector_store(to, strip->adds ? total + vector_load(to) : total);
            else
                vector_store_first(to, strip->adds ? total + vector_load_first(to, strip->end_lane) : total,
                                   strip->end_lane);
        }
    }
}

static __attribute__((noinline)) void outer_multiply_pass(const Strip *strip, const OuterPass *pass,
                                                          int rows) {
#define SHAPE_CASE(its_rows, its_vectors)                                                                    \
    if ((its_rows) * (its_vectors) <= OUTER_TOTALS && rows == (its_rows) && strip->vectors == (its_vectors)) \
        outer_multiply_held(strip, pass, its_rows, its_vectors);
    SHAPE_CASE(OUTER_ROWS, 1)
    SHAPE_CASE(OUTER_ROWS, 2) SHAPE_CASE(OUTER_ROWS, 3) SHAPE_CASE(OUTER_ROWS, 4)
        SHAPE_CASE(TALL_OUTER_ROWS, 1) SHAPE_CASE(TALL_OUTER_ROWS, 2)
#undef SHAPE_CASE
}

/* Some floats of each term that have yet to be asked for. */
typedef struct WantedTerms {
    SpreadTerms terms;
    int64_t floats;
} WantedTerms;

typedef struct OuterWork {
    const float *a;
    int64_t a_offsets[BLOCK_DEPTH + 3], b_offsets[BLOCK_DEPTH + 3], copy_offsets[BLOCK_DEPTH + 3];
    float *copy; /* of `a`, one pass after another; or NULL */
    int height;
    WantedTerms next_a, next_b;
} OuterWork;

static inline SpreadTerms outer_next_line(OuterWork *work) {
    WantedTerms *wanted = work->next_b.floats > 0 ? &work->next_b : &work->next_a;
    if (wanted->floats <= 0)
        return (SpreadTerms){(uintptr_t)work->a_offsets, work->copy_offsets}; /* near already */
    SpreadTerms line = wanted->terms;
    wanted->terms.start += LINE_FLOATS * sizeof(float);
    wanted->floats -= LINE_FLOATS;
    return line;
}

/* The last pass ends with the last row, and so may overlap the one before it. */
static inline void outer_multiply_strip(const ProductBlock *block, OuterWork *work, const Strip *strip) {
    for (int64_t row = 0; row < block->rows; row += work->height) {
        int64_t first = product_least(row, block->rows - work->height);
        bool copied = work->copy && first == row;
        OuterPass pass = {copied ? work->copy + row * block->terms : work->a + first,
                          copied ? work->copy_offsets : work->a_offsets,
                          outer_next_line(work),
                          (float *)block->c + first * block->c_stride + strip->column,
                          block->c_stride,
                          (int)(row - first)};
        outer_multiply_pass(strip, &pass, work->height);
    }
}

static inline void outer_list_terms(const ProductBlock *block, OuterWork *work) {
    const Product *product = block->product;
    FOR_EACH_TERM_RUN(run, product, block->term, block->terms)
    product_list_evenly(work->a_offsets + run.start, run.count, product_run_offset(product, &run),
                        product->a_depth_stride);
    for (int64_t k = 0; work->copy && k < block->terms; k++) {
        const float *from = work->a + work->a_offsets[k];
        float *to = work->copy + k * OUTER_ROWS;
        for (int64_t row = 0, end = block->rows - OUTER_ROWS, terms = block->terms; row <= end;
             row += OUTER_ROWS)
            __builtin_memcpy(to + row * terms, from + row, OUTER_ROWS * sizeof(float));
    }
    work->next_a.floats = 0;
    if (block->term + block->terms == product->depth) return;
    TermRun next = product_first_run(product, block->term + block->terms, 1);
    int64_t move = product_run_offset(product, &next) - work->a_offsets[0];
    work->next_a =
        (WantedTerms){{(uintptr_t)(work->a + move), work->a_offsets}, block->rows + LINE_FLOATS - 1};
}

/* What will be packed after `part`, which is some of the block's columns. */
static inline WantedTerms outer_next_b(const ProductBlock *block, const ProductBlock *part,
                                       const OuterWork *work) {
    const Product *product = block->product;
    int64_t column = part->column + part->columns, end = block->column + block->columns, term = block->term;
    if (column == end) column = block->column, term += block->terms;
    if (product->b_is_packed || product->keeps_b || product->b_column_stride != 1 || term == product->depth)
        return (WantedTerms){0};
    uintptr_t start = (uintptr_t)block->b + (term * work->b_offsets[1] + column) * sizeof(float);
    return (WantedTerms){{start, work->b_offsets},
                         product_least(end - column, PACKED_COLUMNS) +
                             (int64_t)(start / sizeof(float) % LINE_FLOATS)};
}

static inline bool outer_suits(const ProductBlock *block) {
    const Product *product = block->product;
    bool suits = product->a_row_stride == 1 && product->a_depth_stride != 1 && !product->a_is_tile &&
                 product->b_format == PRODUCT_FORMAT_PLAIN && block->rows >= TALL_OUTER_ROWS &&
                 block->column % PANEL_COLUMNS == 0;
    for (int axis = 0; suits && axis < PRODUCT_SPATIAL_RANK; axis++)
        suits = product->spatial[axis].places == 1 && !product->spatial[axis].pad &&
                product_fits_on_axis(product, &(Patch){0}, axis);
    return suits;
}

/* For at most BLOCK_ROWS rows. `a` is copied only if many strips read it. */
static void outer_multiply(ProductBlock block) {
    const Product *product = block.product;
    OuterWork work;
    work.a = (const float *)block.a + (product_reads_image(product) ? block.row : 0);
    work.copy = block.columns > PACKED_COLUMNS ? (float *)(block.scratch + block.rooms.a) : 0;
    work.height = block.columns <= OUTER_VECTORS / 2 * LANES ? TALL_OUTER_ROWS : OUTER_ROWS;
    int64_t most = product_least(product->depth, BLOCK_DEPTH), end = block.column + block.columns;
    product_list_evenly(work.copy_offsets, most, 0, work.copy ? OUTER_ROWS : 0);
    product_list_evenly(work.b_offsets, most, 0, product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride);
    for (block.term = 0; block.term < product->depth && !product_gives_up(block.term);
         block.term += block.terms) {
        block.terms = product_least(product->depth - block.term, BLOCK_DEPTH);
        outer_list_terms(&block, &work);
        for (ProductBlock part = block; part.column < end; part.column += part.columns) {
            part.columns = end - part.column;
            Panels panels = product_find_panels(&part, sizeof(float));
            work.next_b = outer_next_b(&block, &part, &work);
            for (int64_t done = 0; done < part.columns; done += (int64_t)OUTER_VECTORS * LANES) {
                int columns = (int)product_least(part.columns - done, (int64_t)OUTER_VECTORS * LANES);
                Strip strip = {.b = product_column_in(&panels, part.column + done, sizeof(float)),
                               .term_stride = panels.term_stride,
                               .panel_stride = panels.panel_stride,
                               .terms = block.terms,
                               .column = part.column + done - block.column,
                               .vectors = (columns + LANES - 1) / LANES,
                               .end_lane = (columns - 1) % LANES + 1,
                               .adds = block.term > 0};
                outer_multiply_strip(&block, &work, &strip);
            }
        }
    }
}

#endif
