#include "schedule/statistics.h"

#include <float.h>
#include <string.h>

#include "base/numbers.h"

/* A block with all that lies inside it should fit the nearest cache, and be much larger than its statistics.
 * Of wide rows it has no more than a loop can add up in registers. */
enum { BLOCK_ELEMENTS = 8192, FEWEST_TERMS = 64, WIDE_ROW = 16 };

/* `second` sums (x - centre)^2 or exp(x - centre), where `centre` is the mean or the maximum of x. */
typedef struct StatisticsPair {
    const Step *x, *first, *centre, *second;
} StatisticsPair;

/* A block is `length` along `axis`, by all of the reduced axes inside that. The last may be shorter. */
typedef struct StatisticBlocks {
    int axis;
    AxisSet inside;
    int64_t length, count;
} StatisticBlocks;

/* What each block leaves. `residue` is the sum of its terms about their rounded mean, which keeps the merged
 * squares as exact as those of two passes. A maximum has none. */
enum { BLOCK_FIRST, BLOCK_SECOND, BLOCK_RESIDUE, BLOCK_RESULTS };

typedef struct NestBuilder {
    Context *cx;
    KernelList *list;
    const Nest *original;
    StatisticsPair pair;
    StatisticBlocks blocks;
    Address partials[BLOCK_RESULTS], totals[2];
    Nest nest; /* in hand */
} NestBuilder;

/* Finding */

static bool computes(const Step *step, Prim prim) {
    return step->kind == STEP_COMPUTE && step->prim == prim;
}

static bool reduces(const Step *step, Prim prim, const Step *x, AxisSet axes) {
    return step->kind == STEP_REDUCE && step->prim == prim && step->operands[0] == x && step->axes == axes;
}

static bool match_pair(const Step *second, StatisticsPair *pair) {
    if (second->kind != STEP_REDUCE || second->prim != PRIM_ADD || !dtype_is(second->dtype, KIND_FLOAT))
        return false;
    const Step *term = second->operands[0];
    bool squares = computes(term, PRIM_MUL) && term->operands[0] == term->operands[1];
    if (!(squares || computes(term, PRIM_EXP)) || !computes(term->operands[0], PRIM_SUB)) return false;
    const Step *x = term->operands[0]->operands[0], *centre = step_source(term->operands[0]->operands[1]);
    *pair = (StatisticsPair){x, centre, centre, second};
    if (!squares) return reduces(centre, PRIM_MAX, x, second->axes);
    if (!computes(centre, PRIM_DIV) || step_source(centre->operands[1])->kind != STEP_SCALAR) return false;
    pair->first = centre->operands[0];
    return reduces(pair->first, PRIM_ADD, x, second->axes);
}

/* Sets `needed` for the steps that those already marked are made from; but not through `a` or `b`. */
static void mark_operands(const Nest *nest, bool *needed, const Step *a, const Step *b) {
    for (int i = nest->steps.count - 1; i >= 0; i--) {
        const Step *step = nest->steps.items[i];
        for (int k = 0; needed[i] && step != a && step != b && k < step->operand_count; k++)
            needed[step->operands[k]->index] = true;
    }
}

static void mark_sources(const Nest *nest, const Step *step, bool *needed) {
    memset(needed, 0, (size_t)nest->steps.count * sizeof *needed);
    needed[step->index] = true;
    mark_operands(nest, needed, NULL, NULL);
}

/* Whether any block of it can be computed by itself. */
static bool is_elementwise(const Nest *nest, const Step *x) {
    bool needed[nest->steps.count];
    mark_sources(nest, x, needed);
    for (int i = 0; i < nest->steps.count; i++) {
        StepKind kind = nest->steps.items[i]->kind;
        if (needed[i] && kind != STEP_LOAD && kind != STEP_SCALAR && kind != STEP_IOTA &&
            kind != STEP_GATHER && kind != STEP_COMPUTE && kind != STEP_BROADCAST)
            return false;
    }
    return !step_is_partial(x, nest->extents);
}

/* False if one block would hold it all. */
static bool choose_blocks(const StatisticsPair *pair, StatisticBlocks *blocks) {
    const Step *x = pair->x;
    *blocks = (StatisticBlocks){0};
    for (AxisSet left = pair->second->axes; left; left &= ~AXIS(blocks->axis)) {
        int axis = blocks->axis = last_axis(left);
        int64_t extent = x->extents[axis], terms = axes_volume(x->extents, blocks->inside);
        int64_t slab = axes_volume(x->extents, x->span & ~ALL_AXES(axis + 1));
        blocks->length =
            MAX(slab >= terms * WIDE_ROW ? 0 : BLOCK_ELEMENTS / slab, ceil_div(FEWEST_TERMS, terms));
        /* A last block of one element would have no axis to reduce. */
        while (blocks->length > 1 && extent % blocks->length == 1 && extent > blocks->length)
            blocks->length--;
        blocks->count = ceil_div(extent, blocks->length);
        if (blocks->count > 1) return blocks->length > 1 || blocks->inside;
        blocks->inside |= AXIS(axis);
    }
    return false;
}

/* Building. Given a NULL, each of these returns one. */

static Step *append(NestBuilder *b, Step *step) {
    return nest_append(b->cx, &b->nest, step);
}

static Step *compute(NestBuilder *b, Prim prim, Step *x, Step *y) {
    int arity = prim_info[prim].arity;
    Step *step = x && (y || arity == 1)
                     ? step_new(b->cx, STEP_COMPUTE, x->dtype, arity, b->pair.second->origin)
                     : NULL;
    if (!step) return NULL;
    step->prim = prim;
    step->operands[0] = x;
    if (arity == 2) step->operands[1] = y;
    FOR_EACH_AXIS (axis, x->span) step_set_extent(step, axis, x->extents[axis]);
    return append(b, step);
}

static Step *broadcast(NestBuilder *b, Step *value, Step *like) {
    if (!value || !like || value->span == like->span) return like ? value : NULL;
    Step *step = step_reading(b->cx, STEP_BROADCAST, like);
    if (step) step->operands[0] = value;
    return append(b, step);
}

static Step *with_scalar(NestBuilder *b, Prim prim, Step *x, Scalar value) {
    Step *scalar = x ? step_new(b->cx, STEP_SCALAR, x->dtype, 0, x->origin) : NULL;
    if (scalar) scalar->scalar = value;
    return compute(b, prim, x, broadcast(b, append(b, scalar), x));
}

static Step *reduce(NestBuilder *b, const Step *like, Step *terms, AxisSet axes) {
    Step *step = step_reading(b->cx, STEP_REDUCE, terms);
    if (!step) return NULL;
    step->prim = like->prim, step->origin = like->origin, step->axes = axes & terms->span;
    FOR_EACH_AXIS (axis, axes) step_set_extent(step, axis, 1);
    return append(b, step);
}

static Step *store(NestBuilder *b, Step *value, Address address) {
    Step *step = step_reading(b->cx, STEP_STORE, value);
    if (!step) return NULL;
    step->address = address;
    FOR_EACH_AXIS (axis, ~step->span & ALL_AXES(b->nest.axis_count)) address.view.strides[axis] = 0;
    step->address.view = address.view;
    return append(b, step);
}

static Step *load(NestBuilder *b, const Step *like, const Address *address) {
    Step *step = step_new(b->cx, STEP_LOAD, like->dtype, 0, like->origin);
    if (!step) return NULL;
    FOR_EACH_AXIS (axis, like->span) step_set_extent(step, axis, like->extents[axis]);
    step->address = *address;
    return append(b, step);
}

static Step *clone(NestBuilder *b, const Step *step, Step *const *clones) {
    Step *copy = step_clone(b->cx, step);
    for (int k = 0; copy && k < step->operand_count; k++)
        copy->operands[k] = clones[step->operands[k]->index];
    return append(b, copy);
}

static bool takes_maximum(const NestBuilder *b) {
    return b->pair.first->prim == PRIM_MAX;
}

static int64_t terms_in(const NestBuilder *b, int64_t length) {
    return length * axes_volume(b->pair.x->extents, b->blocks.inside);
}

/* Computes x for `count` blocks from the `first` on. They lie along the old axis, and each along a new one.
 */
static Step *clone_blocks_of_x(NestBuilder *b, int64_t first, int64_t count, int64_t length) {
    const Nest *original = b->original;
    int axis = b->blocks.axis, within = original->axis_count;
    b->nest = nest_like(original);
    b->nest.axis_count++;
    b->nest.extents[axis] = count, b->nest.extents[within] = length;
    bool needed[original->steps.count];
    Step *clones[original->steps.count];
    mark_sources(original, b->pair.x, needed);
    for (int i = 0; i < original->steps.count; i++) {
        Step *copy = clones[i] = needed[i] ? clone(b, original->steps.items[i], clones) : NULL;
        if (needed[i] && !copy) return NULL;
        if (!copy || !(copy->span & AXIS(axis))) continue;
        View *view = &copy->address.view;
        view->offset += first * b->blocks.length * view->strides[axis];
        view->strides[within] = view->strides[axis];
        view->strides[axis] *= length;
        step_set_extent(copy, axis, count);
        step_set_extent(copy, within, length);
    }
    return clones[b->pair.x->index];
}

static bool build_blocks(NestBuilder *b, int64_t first, int64_t count, int64_t length, Nests *phases) {
    Step *x = clone_blocks_of_x(b, first, count, length), *results[BLOCK_RESULTS] = {0};
    AxisSet axes = b->blocks.inside | AXIS(b->original->axis_count);
    DType dtype = b->pair.x->dtype;
    Step *own = results[BLOCK_FIRST] = reduce(b, b->pair.first, x, axes);
    /* A block of nothing but -inf must have a sum of 0. */
    own = takes_maximum(b)
              ? with_scalar(b, PRIM_MAX, own,
                            scalar_from_double(dtype, dtype == FUSEL_FLOAT32 ? -FLT_MAX : -DBL_MAX))
              : with_scalar(b, PRIM_DIV, own, scalar_from_int(dtype, terms_in(b, length)));
    Step *centred = compute(b, PRIM_SUB, x, broadcast(b, own, x));
    Step *terms = compute(b, takes_maximum(b) ? PRIM_EXP : PRIM_MUL, centred, centred);
    results[BLOCK_SECOND] = reduce(b, b->pair.second, terms, axes);
    if (!takes_maximum(b)) results[BLOCK_RESIDUE] = reduce(b, b->pair.second, centred, axes);
    for (int i = 0; i < BLOCK_RESULTS && b->partials[i].buffer; i++) {
        Address address = b->partials[i];
        address.view.offset = first * address.view.strides[b->blocks.axis];
        if (!store(b, results[i], address)) return false;
    }
    return LIST_PUSH(b->cx, *phases, b->nest);
}

/* The number of terms in each block. */
static Step *block_sizes(NestBuilder *b, Step *like) {
    int axis = b->blocks.axis;
    Step *left = step_new(b->cx, STEP_IOTA, FUSEL_INT64, 0, b->pair.second->origin);
    if (!left) return NULL;
    step_set_extent(left, axis, b->blocks.count);
    left->address.view.offset = terms_in(b, b->pair.x->extents[axis]);
    left->address.view.strides[axis] = -terms_in(b, b->blocks.length);
    Scalar full = scalar_from_int(FUSEL_INT64, terms_in(b, b->blocks.length));
    Step *sizes = compute(b, PRIM_CAST, with_scalar(b, PRIM_MIN, append(b, left), full), NULL);
    if (sizes) sizes->dtype = b->pair.x->dtype;
    return broadcast(b, sizes, like);
}

/* Each block's squares about the mean of all: with d the distance of its own mean, squares + d (2 residue + n
 * d). */
static Step *merged_squares(NestBuilder *b, Step *const *partials, Step *total) {
    Step *sums = partials[BLOCK_FIRST], *residues = partials[BLOCK_RESIDUE], *sizes = block_sizes(b, sums);
    Step *mean = with_scalar(b, PRIM_DIV, total, step_source(b->pair.centre->operands[1])->scalar);
    Step *own_means = compute(b, PRIM_DIV, sums, sizes);
    Step *distance = compute(b, PRIM_SUB, own_means, broadcast(b, mean, sums));
    Step *twice = compute(b, PRIM_ADD, residues, residues);
    Step *factor = compute(b, PRIM_ADD, twice, compute(b, PRIM_MUL, sizes, distance));
    return compute(b, PRIM_ADD, partials[BLOCK_SECOND], compute(b, PRIM_MUL, distance, factor));
}

static Step *merged_exponentials(NestBuilder *b, Step *const *partials, Step *maximum) {
    Step *below = compute(b, PRIM_SUB, partials[BLOCK_FIRST], broadcast(b, maximum, partials[BLOCK_FIRST]));
    return compute(b, PRIM_MUL, partials[BLOCK_SECOND], compute(b, PRIM_EXP, below, NULL));
}

static bool build_merge(NestBuilder *b, const Step *by_block, Nests *phases) {
    b->nest = nest_like(b->original);
    b->nest.extents[b->blocks.axis] = b->blocks.count;
    Step *partials[BLOCK_RESULTS] = {0};
    for (int i = 0; i < BLOCK_RESULTS && b->partials[i].buffer; i++)
        if (!(partials[i] = load(b, by_block, &b->partials[i]))) return false;
    AxisSet axes = b->pair.second->axes;
    Step *first = reduce(b, b->pair.first, partials[BLOCK_FIRST], axes);
    Step *terms = (takes_maximum(b) ? merged_exponentials : merged_squares)(b, partials, first);
    return store(b, first, b->totals[0]) && store(b, reduce(b, b->pair.second, terms, axes), b->totals[1]) &&
           LIST_PUSH(b->cx, *phases, b->nest);
}

/* The original nest, which now loads the two results. */
static bool build_rest(NestBuilder *b, Nests *phases) {
    const Nest *original = b->original;
    bool needed[original->steps.count];
    Step *clones[original->steps.count];
    for (int i = 0; i < original->steps.count; i++) needed[i] = original->steps.items[i]->kind == STEP_STORE;
    mark_operands(original, needed, b->pair.first, b->pair.second);
    b->nest = nest_like(original);
    for (int i = 0; i < original->steps.count; i++) {
        const Step *step = original->steps.items[i];
        if (!needed[i]) continue;
        bool merged = step == b->pair.first || step == b->pair.second;
        clones[i] = merged ? load(b, step, &b->totals[step == b->pair.second]) : clone(b, step, clones);
        if (!clones[i]) return false;
    }
    return LIST_PUSH(b->cx, *phases, b->nest);
}

static bool build(NestBuilder *b, Nests *phases) {
    const StatisticBlocks *blocks = &b->blocks;
    int axis_count = b->original->axis_count;
    Step by_block = *b->pair.x;
    FOR_EACH_AXIS (axis, blocks->inside) step_set_extent(&by_block, axis, 1);
    step_set_extent(&by_block, blocks->axis, blocks->count);
    for (int i = 0; i < (takes_maximum(b) ? BLOCK_RESIDUE : BLOCK_RESULTS); i++)
        if (!address_for_step(b->cx, b->list, &by_block, axis_count, &b->partials[i])) return false;
    int64_t extent = b->pair.x->extents[blocks->axis], whole = extent / blocks->length;
    return address_for_step(b->cx, b->list, b->pair.first, axis_count, &b->totals[0]) &&
           address_for_step(b->cx, b->list, b->pair.second, axis_count, &b->totals[1]) &&
           build_blocks(b, 0, whole, blocks->length, phases) &&
           (whole == blocks->count || build_blocks(b, whole, 1, extent % blocks->length, phases)) &&
           build_merge(b, &by_block, phases) && build_rest(b, phases);
}

bool split_statistics(Context *cx, const Nest *nest, const Target *target, AxisSet cut, KernelList *list,
                      Nests *phases) {
    if (!target->loop_rules || nest->axis_count == MAX_AXES) return true;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        StatisticsPair pair;
        StatisticBlocks blocks;
        if ((step->axes & cut) && match_pair(step, &pair) &&
            step_count(pair.x, nest->axis_count) * dtype_size(step->dtype) >= target->cache_bytes / 2 &&
            is_elementwise(nest, pair.x) && choose_blocks(&pair, &blocks))
            return build(&(NestBuilder){cx, list, nest, pair, .blocks = blocks}, phases);
    }
    return true;
}
