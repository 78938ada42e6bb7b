#include "codegen/loops.h"

#include <string.h>

#include "base/numbers.h"

/* A value that a second loop needs is kept if computing it again would take more than
 * this many operations. */
enum { CHEAP = 4 };

typedef struct StepFacts {
    int level, cost;
    bool dense;      /* all that it reads is kept densely, with its own extents, or is one element */
    bool has_loop;   /* a loop has been set up to keep it */
    int computed_in; /* the last loop so far that computes it, or -1 */
    bool kept;       /* by a loop that has run by now */
    bool needed;     /* by the loop in hand */
} StepFacts;

typedef struct Planner {
    Context *cx;
    const Program *program;
    int64_t short_row;
    StepFacts *facts;
    LoopList *loops;
} Planner;

const Step *step_source(const Step *step) {
    while (step->kind == STEP_BROADCAST) step = step->operands[0];
    return step;
}

bool gather_reads_runs(const Step *gather) {
    int axis = last_axis(gather->span);
    return axis >= 0 && gather->address.view.strides[axis] == 1 &&
           !(step_source(gather->operands[0])->span & AXIS(axis));
}

static bool has_short_rows(const Planner *planner, const Step *step) {
    return __builtin_popcount(step->span) > 1 && step->extents[last_axis(step->span)] < planner->short_row;
}

/* A flat loop has no indices to compute these from. */
static bool needs_rows(const Planner *planner, const Step *step) {
    return (step->kind == STEP_GATHER || step->kind == STEP_IOTA) && has_short_rows(planner, step);
}

/* Whether a loop that reads it can compute it on the way. */
static bool can_be_inlined(const Planner *planner, const Step *step) {
    return (step->kind == STEP_COMPUTE || step->kind == STEP_GATHER || step->kind == STEP_IOTA) &&
           !needs_rows(planner, step);
}

static bool reduces_planes(const Planner *planner, const Step *step) {
    if (step->kind != STEP_REDUCE || step->dtype != FUSEL_FLOAT32) return false;
    const Step *operand = step->operands[0];
    return has_short_rows(planner, operand) && step->span && step->span != operand->span;
}

/* Whether an earlier loop must have finished the operand. */
static bool must_be_complete(const Planner *planner, const Step *reader, const Step *operand) {
    if (!can_be_inlined(planner, operand))
        return operand->kind == STEP_REDUCE || operand->kind == STEP_CONCAT || needs_rows(planner, operand);
    return reader->kind == STEP_BROADCAST || reduces_planes(planner, reader);
}

static int level_of_operand(const Planner *planner, const Step *reader, const Step *operand) {
    return planner->facts[operand->index].level + must_be_complete(planner, reader, operand);
}

static void measure(Planner *planner, const Step *step) {
    StepFacts *facts = &planner->facts[step->index];
    bool costly = step->kind == STEP_GATHER ||
                  (step->kind == STEP_COMPUTE && (prim_info[step->prim].traits & TRAIT_COSTLY));
    facts->computed_in = -1;
    facts->dense = step->kind == STEP_CONCAT || step->kind == STEP_COMPUTE || !step_source(step)->span;
    facts->cost = costly ? CHEAP + 1 : step->kind != STEP_BROADCAST;
    for (int i = 0; i < step->operand_count; i++) {
        facts->level = MAX(facts->level, level_of_operand(planner, step, step->operands[i]));
        if (step->kind == STEP_COMPUTE) facts->dense &= planner->facts[step->operands[i]->index].dense;
        if (can_be_inlined(planner, step))
            facts->cost = MIN(facts->cost + planner->facts[step->operands[i]->index].cost, CHEAP + 1);
    }
}

static bool takes_a_part(const LoopResult *result) {
    return result->taker && result->taker->kind == STEP_CONCAT;
}

/* Parts of a concat stay apart, or the text would change whenever two of them had the same length. */
static bool can_join(const Planner *planner, const Loop *loop, const Loop *wanted) {
    size_t extent_bytes = (size_t)planner->program->nest.axis_count * sizeof(int64_t);
    return loop->form == wanted->form && (loop->form == LOOP_ROWS || loop->form == LOOP_FLAT) &&
           loop->level == wanted->level && !takes_a_part(&loop->results.items[0]) &&
           memcmp(loop->domain->extents, wanted->domain->extents, extent_bytes) == 0;
}

static bool add_result(Planner *planner, Loop wanted, LoopResult result) {
    LoopList *loops = planner->loops;
    wanted.domain = result.value;
    int index = takes_a_part(&result) ? loops->count : 0;
    while (index < loops->count && !can_join(planner, &loops->items[index], &wanted)) index++;
    if (index == loops->count && !LIST_PUSH(planner->cx, *loops, wanted)) return false;
    loops->items[index].stores |= wanted.stores;
    return LIST_PUSH(planner->cx, loops->items[index].results, result);
}

static LoopForm computing_form(const Planner *planner, const Step *value) {
    return has_short_rows(planner, value) ? LOOP_FLAT : LOOP_ROWS;
}

static bool add_kept(Planner *planner, const Step *value) {
    StepFacts *facts = &planner->facts[value->index];
    if (facts->has_loop || value->kind == STEP_REDUCE || value->kind == STEP_CONCAT) return true;
    facts->has_loop = true;
    LoopForm form = needs_rows(planner, value) ? LOOP_ROWS : computing_form(planner, value);
    return add_result(planner, (Loop){.form = form, .level = facts->level}, (LoopResult){.value = value});
}

static bool add_reduction(Planner *planner, const Step *step) {
    const Step *value = step->operands[0];
    LoopForm form = step->span ? LOOP_ROWS : computing_form(planner, value);
    Loop wanted = {.form = reduces_planes(planner, step) ? LOOP_PLANES : form,
                   .level = planner->facts[step->index].level};
    return add_result(planner, wanted, (LoopResult){value, step, 0});
}

static bool add_parts(Planner *planner, const Step *concat) {
    for (int i = 0; i < concat->operand_count; i++) {
        const Step *part = concat->operands[i];
        Loop wanted = {.form = can_be_inlined(planner, part) ? computing_form(planner, part) : LOOP_COPY,
                       .level = level_of_operand(planner, concat, part)};
        if (!add_result(planner, wanted, (LoopResult){part, concat, i})) return false;
    }
    return true;
}

static bool add_inner_results(Planner *planner, const Step *step) {
    for (int i = 0; i < step->operand_count; i++)
        if (must_be_complete(planner, step, step->operands[i]) && !add_kept(planner, step->operands[i]))
            return false;
    if (step->kind == STEP_REDUCE) return add_reduction(planner, step);
    return step->kind != STEP_CONCAT || add_parts(planner, step);
}

static bool is_overwritten(const Nest *nest, const Step *step) {
    return step->kind == STEP_LOAD && nest_stores(nest, step->address.buffer);
}

/* Long rows need no ends of their own either, if there is no gap between them anywhere. */
static bool stores_without_gaps(const Planner *planner, const Step *store) {
    int64_t stride = 1;
    for (AxisSet rest = store->span; rest; rest &= ~AXIS(last_axis(rest))) {
        if (store->address.view.strides[last_axis(rest)] != stride) return false;
        stride *= store->extents[last_axis(rest)];
    }
    return planner->short_row && __builtin_popcount(store->span) > 1 &&
           planner->facts[store->operands[0]->index].dense &&
           !nest_loads(&planner->program->nest, store->address.buffer);
}

/* Copies come after the last loop, so none of them may read what that loop overwrites. */
static bool add_store(Planner *planner, const Step *store, int last_level) {
    const Step *value = store->operands[0];
    if (step_accumulates(planner->program, value)) return true;
    bool copies =
        !can_be_inlined(planner, value) && !is_overwritten(&planner->program->nest, step_source(value));
    LoopForm form = stores_without_gaps(planner, store) ? LOOP_FLAT : computing_form(planner, value);
    Loop wanted = {.form = copies ? LOOP_COPY : form, .level = last_level + copies, .stores = true};
    return add_result(planner, wanted, (LoopResult){value, store, 0});
}

static void sort_loops(LoopList *loops) {
    for (int i = 1; i < loops->count; i++) {
        Loop loop = loops->items[i];
        int at = i;
        for (; at > 0; at--) {
            const Loop *before = &loops->items[at - 1];
            if (2 * before->level + before->stores <= 2 * loop.level + loop.stores) break;
            loops->items[at] = *before;
        }
        loops->items[at] = loop;
    }
}

/* Has the loop that last computed the step keep it, if that is cheaper than computing it again. */
static bool keep_if_costly(Planner *planner, const Step *step) {
    StepFacts *facts = &planner->facts[step->index];
    if (facts->has_loop || facts->computed_in < 0 || facts->cost <= CHEAP) return true;
    facts->has_loop = facts->kept = true;
    return LIST_PUSH(planner->cx, planner->loops->items[facts->computed_in].results,
                     (LoopResult){.value = step});
}

static bool is_computed_here(const Planner *planner, const Step *step) {
    return !planner->facts[step->index].kept && (can_be_inlined(planner, step) || needs_rows(planner, step));
}

static bool list_steps(Planner *planner, int loop_index) {
    Loop *loop = &planner->loops->items[loop_index];
    const Nest *nest = &planner->program->nest;
    StepFacts *facts = planner->facts;
    for (int i = 0; i < loop->results.count; i++) facts[loop->results.items[i].value->index].needed = true;
    for (int i = nest->steps.count - 1; i >= 0; i--) {
        const Step *step = nest->steps.items[i];
        if (!facts[i].needed) continue;
        if (!keep_if_costly(planner, step)) return false;
        if (!is_computed_here(planner, step) || (step->kind == STEP_GATHER && gather_reads_runs(step)))
            continue;
        for (int k = 0; k < step->operand_count; k++) facts[step->operands[k]->index].needed = true;
    }
    for (int i = 0; i < nest->steps.count; i++) {
        if (!facts[i].needed) continue;
        facts[i].needed = false;
        bool computed = is_computed_here(planner, nest->steps.items[i]);
        if (computed) facts[i].computed_in = loop_index;
        StepList *list = computed ? &loop->computed : &loop->inputs;
        if (!LIST_PUSH(planner->cx, *list, nest->steps.items[i])) return false;
    }
    for (int i = 0; i < loop->results.count; i++)
        if (!loop->results.items[i].taker) facts[loop->results.items[i].value->index].kept = true;
    return true;
}

bool loops_plan(Context *cx, const Program *program, int64_t short_row, LoopList *loops) {
    Step *const *steps = program->nest.steps.items;
    int count = program->nest.steps.count, last_level = 0;
    *loops = (LoopList){0};
    Planner planner = {cx, program, short_row, NEW_ARRAY(cx, StepFacts, count), loops};
    if (!planner.facts) return false;
    for (int i = 0; i < count; i++) {
        measure(&planner, steps[i]);
        if (!add_inner_results(&planner, steps[i])) return false;
        bool at_task_end = steps[i]->kind == STEP_STORE && step_accumulates(program, steps[i]->operands[0]);
        if (!at_task_end) last_level = MAX(last_level, planner.facts[i].level);
    }
    for (int i = 0; i < count; i++)
        if (steps[i]->kind == STEP_STORE && !add_store(&planner, steps[i], last_level)) return false;
    sort_loops(loops);
    for (int i = 0; i < loops->count; i++)
        if (!list_steps(&planner, i)) return false;
    return true;
}
