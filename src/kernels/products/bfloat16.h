/* Products in bfloat16 with float32 sums, for vectors of 16 lanes.
 *
 * Both factors are rounded into the scratch, as pairs of adjacent terms, a block of terms at a time. So a
 * weight has one packed form whatever the precision, and either unit multiplies the same copies. */
#ifndef FUSEL_KERNELS_PRODUCTS_BFLOAT16_H
#define FUSEL_KERNELS_PRODUCTS_BFLOAT16_H

#include "kernels/products/bfloat16_units.h"
#include "kernels/products/registers.h"

#if HAS_BFLOAT16_INSTRUCTIONS

enum {
    PAIRED_STEP = 2 * LANES, /* terms, in a vector of pairs */
    WATCHED_COLUMNS = 64 * PANEL_COLUMNS,
};

/* Two bfloat16s of at least 2^-56 have a product that is a multiple of 2^-126, and so is any sum of such: no
 * subnormal can arise. Other numbers but zero are tiny. */
VECTOR_FUNCTION vint bfloat16_is_tiny(vfloat x) {
    return (vint)(((vbits)x - 1) & 0x7fffffff) < ((127 - 56) << 23) - 1;
}

/* Pairs */

/* Those past `end` are zeros. */
VECTOR_FUNCTION vfloat bfloat16_load_terms(const float *row, const int64_t *offsets, int64_t first,
                                           int64_t end, uint32_t adjacent) {
    if (adjacent >> first / LANES & 1) return vector_load(row + offsets[first]);
    float terms[LANES] = {0};
    for (int64_t k = first; k < product_least(end, first + LANES); k++) terms[k - first] = row[offsets[k]];
    return vector_load(terms);
}

/* A bit for each whole vector of terms that lie side by side. */
static inline uint32_t bfloat16_find_adjacent(const int64_t *offsets, int64_t terms) {
    uint32_t adjacent = (1U << terms / LANES) - 1;
    for (int64_t k = 1; k < terms; k++)
        if (k % LANES && offsets[k] != offsets[k - 1] + 1) adjacent &= ~(1U << k / LANES);
    return adjacent;
}

/* These two fill up with zeros to whole steps, and return whether any element is tiny. */

static inline bool bfloat16_pair_row(uint32_t *to, const float *row, const int64_t *offsets, int64_t terms,
                                     uint32_t adjacent) {
    vint tiny = {0};
    for (int64_t k = 0; k < terms; k += PAIRED_STEP) {
        vfloat first = bfloat16_load_terms(row, offsets, k, terms, adjacent);
        vfloat second = bfloat16_load_terms(row, offsets, k + LANES, terms, adjacent);
        tiny |= bfloat16_is_tiny(first) | bfloat16_is_tiny(second);
        vector_store(to + k / 2, (vfloat)bfloat16_narrow(first, second));
    }
    return vector_any(tiny);
}

VECTOR_FUNCTION bool bfloat16_pair_panel_of(uint32_t *to, const char *b, int64_t term_stride, int64_t terms,
                                            int format) {
    typedef uint16_t Halves __attribute__((vector_size(VECTOR_BYTES)));
#define ONE_OF_EACH(lane) (lane), (lane) + LANES
    vint tiny = {0};
    for (int64_t k = 0; k < product_round_up(terms, PAIRED_STEP); k += 2) {
        vfloat first = k < terms ? product_load_floats(b + k * term_stride, format) : (vfloat){0};
        vfloat second = k + 1 < terms ? product_load_floats(b + (k + 1) * term_stride, format) : (vfloat){0};
        if (format == PRODUCT_FORMAT_BFLOAT16) {
            tiny |= bfloat16_is_tiny(first) | bfloat16_is_tiny(second);
            vector_store(to + k / 2 * LANES, (vfloat)((vbits)first >> 16 | (vbits)second));
            continue;
        }
        Halves both = (Halves)bfloat16_narrow(first, second);
        vector_store(to + k / 2 * LANES, (vfloat)SHUFFLE(Halves, both, both, EACH_LANE(ONE_OF_EACH)));
    }
    return vector_any(tiny);
}

/* Only bfloat16s are watched. */
static bool bfloat16_pair_panel(uint32_t *to, const char *b, int64_t term_stride, int64_t terms,
                                int64_t format) {
#define PAIR_CASE(id)                  \
    if (format == PRODUCT_FORMAT_##id) \
        return bfloat16_pair_panel_of(to, b, term_stride, terms, PRODUCT_FORMAT_##id);
    PRODUCT_FORMATS(PAIR_CASE)
#undef PAIR_CASE
    return false;
}

/* Patches of the result */

/* PAIRED_SIDE rows of `a` and two panels of `b`. Rows past `rows` may hold anything, and so may their sums.
 */
typedef struct PairedFactors {
    const uint32_t *a, *b[2];
    int64_t a_stride, rows, pairs;
    uintptr_t ahead;                   /* the panels that are rounded next, and come from memory meanwhile */
    int64_t ahead_stride, ahead_bytes; /* between the two; and of each, for a vector of pairs */
} PairedFactors;

VECTOR_FUNCTION void bfloat16_fetch_ahead(PairedFactors *factors) {
    for (uintptr_t end = factors->ahead + factors->ahead_bytes; factors->ahead < end;
         factors->ahead += VECTOR_BYTES) {
        product_prefetch(factors->ahead);
        product_prefetch(factors->ahead + factors->ahead_stride);
    }
}

typedef vfloat PairedSums[PAIRED_SIDE][2];

static void bfloat16_sum_by_dots(PairedFactors *factors, PairedSums sums) {
    for (int64_t row = 0; row < factors->rows; row += HELD_ROWS) {
        const uint32_t *a = factors->a + row * factors->a_stride;
        vfloat totals[HELD_ROWS * 2];
        UNROLLED for (int i = 0; i < HELD_ROWS * 2; i++) totals[i] = (vfloat){0};
        for (int64_t k = 0; k < factors->pairs; k++) {
            if (!row && k % LANES == 0) bfloat16_fetch_ahead(factors);
            vbits left = (vbits)vector_load(factors->b[0] + k * LANES);
            vbits right = (vbits)vector_load(factors->b[1] + k * LANES);
            UNROLLED for (int i = 0; i < HELD_ROWS; i++) {
                vbits pair = (vbits)vector_load_splat(a + i * factors->a_stride + k);
                totals[2 * i] = bfloat16_add_pairs(totals[2 * i], pair, left);
                totals[2 * i + 1] = bfloat16_add_pairs(totals[2 * i + 1], pair, right);
            }
        }
        UNROLLED for (int i = 0; i < HELD_ROWS * 2; i++) sums[row + i / 2][i % 2] = totals[i];
    }
}

/* Each register is 16 rows of 64 bytes. 0 to 3 hold the sums, 4 and 5 hold `a`, and 6 and 7 hold `b`. */
static const AmxShapes amx_shapes = {
    .palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

static void bfloat16_sum_by_amx(PairedFactors *factors, PairedSums sums) {
    const uint32_t *upper = factors->a, *lower = upper + LANES * factors->a_stride;
    int64_t a_bytes = factors->a_stride * (int64_t)sizeof *upper;
    AMX_ZERO(0);
    AMX_ZERO(1);
    AMX_ZERO(2);
    AMX_ZERO(3);
    for (int64_t k = 0; k < factors->pairs; k += LANES) {
        AMX_LOAD(4, upper + k, a_bytes);
        AMX_LOAD(6, factors->b[0] + k * LANES, VECTOR_BYTES);
        AMX_ADD_PRODUCT(0, 4, 6);
        AMX_LOAD(7, factors->b[1] + k * LANES, VECTOR_BYTES);
        AMX_ADD_PRODUCT(1, 4, 7);
        bfloat16_fetch_ahead(factors);
        if (factors->rows <= LANES) continue;
        AMX_LOAD(5, lower + k, a_bytes);
        AMX_ADD_PRODUCT(2, 5, 6);
        AMX_ADD_PRODUCT(3, 5, 7);
    }
    AMX_STORE(&sums[0][0], sizeof *sums, 0);
    AMX_STORE(&sums[0][1], sizeof *sums, 1);
    AMX_STORE(&sums[LANES][0], sizeof *sums, 2);
    AMX_STORE(&sums[LANES][1], sizeof *sums, 3);
}

/* Blocks */

/* A block on its way through a unit. */
typedef struct PairedBlock {
    Bfloat16Unit unit;
    int64_t origin; /* the block's first column */
    int64_t rows, pairs;
    char *c[BLOCK_ROWS];
    uint32_t *a, *b;
    bool tiny_rows[BLOCK_ROWS]; /* in the order of the block */
    uint64_t tiny_panels;       /* from that of `origin` on */
} PairedBlock;

static inline int64_t bfloat16_row_stride(const PairedBlock *paired) {
    return paired->pairs + PACKED_ROW_PAD;
}

static void bfloat16_pair_rows(const ProductBlock *block, const RowList *list, PairedBlock *paired) {
    uint32_t adjacent = list->count ? bfloat16_find_adjacent(list->offsets, block->terms) : 0;
    for (int64_t i = 0; i < list->count; i++) {
        uint32_t *to = paired->a + paired->rows * bfloat16_row_stride(paired);
        paired->c[paired->rows++] = list->c[i];
        if (bfloat16_pair_row(to, (const float *)list->a[i], list->offsets, block->terms, adjacent))
            paired->tiny_rows[((float *)list->c[i] - (float *)block->c) / block->c_stride] = true;
    }
}

/* Takes the sums of one panel, which starts at `column`, to the rows from `row` on. */
static void bfloat16_deliver(const ProductBlock *part, const PairedBlock *paired, int64_t row, int64_t column,
                             const vfloat *sums) {
    int64_t first = column < part->column ? part->column - column : 0, at = column - paired->origin;
    int64_t end = product_least(part->column + part->columns - column, LANES);
    int64_t last = product_least(paired->rows, row + PAIRED_SIDE);
    bool adds = part->term > 0;
    for (int64_t i = row; !first && i < last; i++, sums += 2) {
        float *c = (float *)paired->c[i] + at;
        vector_store_first(c, adds ? *sums + vector_load_first(c, (int)end) : *sums, (int)end);
    }
    for (int64_t i = row; first && i < last; i++, sums += 2) {
        float *c = (float *)paired->c[i];
        for (int64_t lane = first; lane < end; lane++)
            c[at + lane] = adds ? (*sums)[lane] + c[at + lane] : (*sums)[lane];
    }
}

/* Each patch of rows asks for its share of the two panels that follow those at `column`. */
static inline void bfloat16_aim_ahead(const ProductBlock *part, const Panels *panels, int64_t rows,
                                      int64_t column, PairedFactors *factors) {
    bool ends = column + PAIRED_SIDE >= part->column + part->columns;
    const char *next = ends ? panels->next : product_column_in(panels, column + PAIRED_SIDE, 0);
    factors->ahead = (uintptr_t)next;
    factors->ahead_stride = panels->panel_stride;
    if (next && part->product->b_is_packed)
        factors->ahead_bytes = PAIRED_STEP * panels->term_stride / ((rows - 1) / PAIRED_SIDE + 1);
}

static void bfloat16_multiply_panels(const ProductBlock *part, const Panels *panels, PairedBlock *paired) {
    int64_t format = part->product->b_format, end = part->column + part->columns;
    for (int64_t column = part->column - part->column % LANES; column < end; column += PAIRED_SIDE) {
        int count = end - column > LANES ? 2 : 1;
        PairedFactors factors = {.b = {paired->b, paired->b + (count - 1) * paired->pairs * LANES},
                                 .a_stride = bfloat16_row_stride(paired),
                                 .pairs = paired->pairs};
        bfloat16_aim_ahead(part, panels, paired->rows, column, &factors);
        for (int64_t j = 0; j < count; j++) {
            const char *b = product_column_in(panels, column + j * LANES, product_format_size(format, 4));
            uint64_t tiny = bfloat16_pair_panel(paired->b + j * paired->pairs * LANES, b, panels->term_stride,
                                                part->terms, format);
            paired->tiny_panels |= tiny << (column / LANES + j - paired->origin / LANES);
        }
        for (int64_t row = 0; row < paired->rows; row += PAIRED_SIDE) {
            PairedSums sums;
            factors.a = paired->a + row * factors.a_stride;
            factors.rows = product_least(paired->rows - row, PAIRED_SIDE);
            (paired->unit == BFLOAT16_AMX ? bfloat16_sum_by_amx : bfloat16_sum_by_dots)(&factors, sums);
            for (int64_t j = 0; j < count; j++)
                bfloat16_deliver(part, paired, row, column + j * LANES, &sums[0][j]);
        }
    }
}

static void bfloat16_multiply_listed(ProductBlock block, PairedBlock *paired) {
    const Product *product = block.product;
    int64_t end = block.column + block.columns;
    PatchList lists;
    product_start_lists(&block, sizeof(float), &lists);
    for (block.term = 0; block.term < block.depth; block.term += block.terms) {
        if (product_gives_up(block.term)) return;
        block.terms = product_least(block.depth - block.term, BLOCK_DEPTH);
        product_continue_lists(&block, sizeof(float), &lists);
        paired->rows = 0;
        paired->pairs = product_round_up(block.terms, PAIRED_STEP) / 2;
        bfloat16_pair_rows(&block, &lists.inner, paired);
        bfloat16_pair_rows(&block, &lists.outer, paired);
        for (ProductBlock part = block; part.column < end; part.column += part.columns) {
            part.columns = end - part.column;
            Panels panels = product_find_panels(&part, product_format_size(product->b_format, sizeof(float)));
            bfloat16_multiply_panels(&part, &panels, paired);
        }
    }
}

/* Computes again each row and panel that has a tiny factor. Which elements those are depends on no tile. */
static void bfloat16_mend(const ProductBlock *block, const PairedBlock *paired, BlockFunction *in_float32) {
    for (int64_t row = 0, count; row < block->rows; row += count + 1) {
        for (count = 0; row + count < block->rows && paired->tiny_rows[row + count];) count++;
        if (count) in_float32(product_some_rows(*block, row, count, sizeof(float)));
    }
    for (uint64_t panels = paired->tiny_panels; panels; panels &= panels - 1) {
        int64_t first = (block->column / LANES + __builtin_ctzll(panels)) * LANES;
        in_float32(product_some_columns(*block, first, first + LANES, sizeof(float)));
    }
}

/* `in_float32` is given at most BLOCK_ROWS rows. */
static inline void bfloat16_multiply(const ProductBlock *block, Bfloat16Unit unit,
                                     BlockFunction *in_float32) {
    if (unit == BFLOAT16_AMX) AMX_START(amx_shapes);
    for (int64_t row = 0; row < block->rows; row += BLOCK_ROWS) {
        ProductBlock rows =
            product_some_rows(*block, row, product_least(block->rows - row, BLOCK_ROWS), sizeof(float));
        for (int64_t first = block->column - block->column % LANES; first < block->column + block->columns;
             first += WATCHED_COLUMNS) {
            ProductBlock part = product_some_columns(rows, first, first + WATCHED_COLUMNS, sizeof(float));
            PairedBlock paired = {unit, part.column,
                                  .a = (uint32_t *)(block->scratch + block->rooms.changed_a),
                                  .b = (uint32_t *)(block->scratch + block->rooms.changed_b)};
            bfloat16_multiply_listed(part, &paired);
            if (block->product->precision == PRODUCT_OF_BFLOAT16S) bfloat16_mend(&part, &paired, in_float32);
        }
    }
    if (unit == BFLOAT16_AMX) AMX_END();
}

/* The choice of a unit */

/* Whole numbers of up to nine bits: many need rounding, some are ties, and their sums are exact. */
static inline float bfloat16_sample(int line, int term) {
    return (float)((line * 131 + term * 197 + line * term * 29) % 601 - 300);
}

/* Whether a small product by the unit's real instructions is that of plain arithmetic. */
static bool bfloat16_unit_works(Bfloat16Unit unit) {
    enum { TERMS = 2 * PAIRED_STEP - 3, PAIRS = PAIRED_STEP };
    float a[PAIRED_SIDE][TERMS], b[TERMS][PAIRED_SIDE];
    uint32_t a_pairs[PAIRED_SIDE][PAIRS], b_pairs[2][PAIRS * LANES];
    int64_t offsets[TERMS + 3];
    product_list_evenly(offsets, TERMS, 0, 1);
    for (int i = 0; i < PAIRED_SIDE; i++) {
        for (int k = 0; k < TERMS; k++) a[i][k] = bfloat16_sample(i, k), b[k][i] = bfloat16_sample(k + 40, i);
        bfloat16_pair_row(a_pairs[i], a[i], offsets, TERMS, bfloat16_find_adjacent(offsets, TERMS));
    }
    for (int64_t j = 0; j < 2; j++)
        bfloat16_pair_panel(b_pairs[j], (const char *)b + j * VECTOR_BYTES, sizeof *b, TERMS,
                            PRODUCT_FORMAT_PLAIN);
    PairedSums sums = {{{0}}};
    PairedFactors factors = {
        (const uint32_t *)a_pairs, {b_pairs[0], b_pairs[1]}, PAIRS, PAIRED_SIDE, .pairs = PAIRS};
    if (unit == BFLOAT16_AMX) AMX_START(amx_shapes);
    (unit == BFLOAT16_AMX ? bfloat16_sum_by_amx : bfloat16_sum_by_dots)(&factors, sums);
    if (unit == BFLOAT16_AMX) AMX_END();
    for (int64_t i = 0; i < PAIRED_SIDE * 2; i++) {
        vfloat total = {0};
        for (int k = 0; k < TERMS; k++)
            total += vector_round_BFLOAT16(vector_splat(a[i / 2][k])) *
                     vector_round_BFLOAT16(vector_load(&b[k][i % 2 * LANES]));
        if (vector_any(total != sums[i / 2][i % 2])) return false;
    }
    return true;
}

static Bfloat16Unit bfloat16_working_unit(void) {
    Bfloat16Unit unit = bfloat16_find_unit(BFLOAT16_AMX);
    if (unit == BFLOAT16_AMX) {
        if (bfloat16_unit_works(unit)) return unit;
        unit = bfloat16_find_unit(BFLOAT16_DOTS);
    }
    return unit && bfloat16_unit_works(unit) ? unit : BFLOAT16_NONE;
}

/* Dots only double the rate, which must pay for pairing the factors, and is less than Winograd saves. */
static inline bool bfloat16_dots_pay(const Product *product) {
    enum { LEAST_SIDE = 48 };
    return product->rows >= LEAST_SIDE && product->depth >= LEAST_SIDE &&
           product->method != PRODUCT_BY_WINOGRAD;
}

/* The machine is first asked when a product could use it. Of threads that ask together, the first to have an
 * answer decides for all. */
static inline Bfloat16Unit bfloat16_unit_for(const Product *product) {
    static int known = -1;
    if (product->precision == PRODUCT_IN_FULL) return BFLOAT16_NONE;
    int unit = __atomic_load_n(&known, __ATOMIC_ACQUIRE);
    if (unit < 0) {
        int found = (int)bfloat16_working_unit();
        if (__atomic_compare_exchange_n(&known, &unit, found, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            unit = found;
    }
    return unit == BFLOAT16_DOTS && !bfloat16_dots_pay(product) ? BFLOAT16_NONE : (Bfloat16Unit)unit;
}

#endif
#endif
