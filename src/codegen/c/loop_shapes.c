/* Which of support.h's ways of looping suits a loop. These choices change the speed, never a result's
 * meaning. */
#include "base/numbers.h"
#include "codegen/c/writer.h"
#include "graph/vector_forms.h"

/* In instructions for each vector. Interleaving gains nothing on few, and takes too long to build on many. */
enum { FEWEST_BATCHED = 18, MOST_BATCHED = 80 };

static int step_cost(const Step *step) {
    if (step->kind == STEP_COMPUTE && step->prim == PRIM_CAST && step->dtype == FUSEL_BFLOAT16) return 8;
    return step->kind == STEP_COMPUTE && prim_is_polynomial(step->prim) ? 20 : 1;
}

int loop_cost(const Loop *loop) {
    int cost = loop->inputs.count + loop->results.count;
    for (int i = 0; i < loop->computed.count; i++) cost += step_cost(loop->computed.items[i]);
    return cost;
}

/* The instructions on the longest path through the loop's arithmetic. */
static int longest_chain(CWriter *w, const Loop *loop) {
    int *chains = NEW_ARRAY(w->e->cx, int, w->program->nest.steps.count), longest = 0;
    for (int i = 0; chains && i < loop->computed.count; i++) {
        const Step *step = loop->computed.items[i];
        int before = 0;
        for (int k = 0; k < step->operand_count; k++) before = MAX(before, chains[step->operands[k]->index]);
        chains[step->index] = before + step_cost(step);
        longest = MAX(longest, chains[step->index]);
    }
    return longest;
}

bool loop_fills_tile(const CWriter *w, const Loop *loop) {
    const Nest *nest = &w->program->nest;
    for (int axis = 0; axis < nest->axis_count; axis++)
        if (loop->domain->extents[axis] != nest->extents[axis]) return false;
    return nest->axis_count > 0;
}

bool loop_is_batched(CWriter *w, const Loop *loop) {
    if (!loop_fills_tile(w, loop) || loop_cost(loop) > MOST_BATCHED ||
        longest_chain(w, loop) < FEWEST_BATCHED)
        return false;
    for (int i = 0; i < loop->computed.count; i++)
        if (goes_by_lanes(w, loop->computed.items[i])) return false;
    return true;
}

static bool is_wide(const Step *step) {
    return dtype_size(step->dtype) == 8;
}

/* At half the width there is arithmetic on 64 bits and on masks, and casts between 32 bits and 64. */
static bool computes_at_half_width(const Step *step) {
    if (step->kind == STEP_COMPUTE && step->prim == PRIM_CAST) {
        const Step *from = step->operands[0], *other = is_wide(step) ? from : step;
        return (is_wide(step) || is_wide(from)) &&
               (dtype_size(other->dtype) >= 4 || other->dtype == FUSEL_BOOL);
    }
    for (int i = 0; i < step->operand_count; i++)
        if (!is_wide(step->operands[i]) && step->operands[i]->dtype != FUSEL_BOOL) return false;
    return is_wide(step) || (step->dtype == FUSEL_BOOL && step->kind == STEP_COMPUTE);
}

bool loop_has_half_width(const Loop *loop) {
    bool has_wide = false;
    for (int i = 0; i < loop->inputs.count; i++) {
        if (dtype_size(loop->inputs.items[i]->dtype) < 4) return false;
        has_wide |= is_wide(loop->inputs.items[i]);
    }
    for (int i = 0; i < loop->computed.count; i++) {
        if (!computes_at_half_width(loop->computed.items[i])) return false;
        has_wide |= is_wide(loop->computed.items[i]);
    }
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        bool reduces = result->taker && result->taker->kind == STEP_REDUCE;
        if (dtype_size(result->value->dtype) < (reduces ? 8 : 4)) return false;
    }
    return has_wide;
}
