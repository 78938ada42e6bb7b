#include "schedule/loops.h"

#include <string.h>

#include "base/numbers.h"

/* A value that a second loop needs is kept if computing it again would take more than
 * this many operations. */
enum { CHEAP = 4 };

typedef struct StepFacts {
    int level, cost;
    bool dense;      /* all that it reads is kept densely, with its own extents, or is one element */
    bool joins;      /* see LoopRules */
    bool has_loop;   /* a loop has been set up to keep it */
    int computed_in; /* the last loop so far that computes it, or -1 */
    bool kept;       /* by a loop that has run by now */
    bool needed;     /* by the loop in hand */
} StepFacts;

typedef struct LoopGrouper {
    Context *cx;
    const Program *program;
    const LoopRules *rules;
    int64_t short_row;
    StepFacts *facts;
    LoopList *loops;
} LoopGrouper;

bool gather_reads_runs(const Step *gather) {
    int axis = last_axis(gather->span);
    return axis >= 0 && gather->address.view.strides[axis] == 1 &&
           !(step_source(gather->operands[0])->span & AXIS(axis));
}

bool concat_interleaves(const Step *step) {
    enum { MOST_PARTS = 8 };
    if (step->kind != STEP_CONCAT || step->operand_count > MOST_PARTS || dtype_size(step->dtype) != 4 ||
        step->axes != AXIS(last_axis(step->span)) || step->axes == step->span)
        return false;
    for (int k = 0; k < step->operand_count; k++)
        if (step->operands[k]->span & step->axes) return false;
    return true;
}

static bool has_short_rows(const LoopGrouper *grouper, const Step *step) {
    return __builtin_popcount(step->span) > 1 && step->extents[last_axis(step->span)] < grouper->short_row;
}

/* A flat loop has no indices to compute these from. */
static bool needs_rows(const LoopGrouper *grouper, const Step *step) {
    return (step->kind == STEP_GATHER || step->kind == STEP_IOTA) && has_short_rows(grouper, step);
}

static bool runs_alone(const LoopGrouper *grouper, const Step *step) {
    return (step->kind == STEP_COMPUTE || step->kind == STEP_GATHER || step->kind == STEP_IOTA ||
            step->kind == STEP_PRODUCT) &&
           !grouper->facts[step->index].joins;
}

static bool has_own_loop(const LoopGrouper *grouper, const Step *step) {
    return runs_alone(grouper, step) || needs_rows(grouper, step);
}

/* Whether a loop that reads it can compute it on the way. */
static bool can_be_inlined(const LoopGrouper *grouper, const Step *step) {
    return grouper->facts[step->index].joins && !needs_rows(grouper, step);
}

static bool reduces_planes(const LoopGrouper *grouper, const Step *step) {
    if (step->kind != STEP_REDUCE || step->dtype != FUSEL_FLOAT32) return false;
    const Step *operand = step->operands[0];
    return has_short_rows(grouper, operand) && step->span && step->span != operand->span;
}

/* Whether an earlier loop must have finished the operand. */
static bool must_be_complete(const LoopGrouper *grouper, const Step *reader, const Step *operand) {
    if (!can_be_inlined(grouper, operand))
        return operand->kind == STEP_REDUCE || operand->kind == STEP_CONCAT || has_own_loop(grouper, operand);
    return reader->kind == STEP_BROADCAST || runs_alone(grouper, reader) || reduces_planes(grouper, reader);
}

static int level_of_operand(const LoopGrouper *grouper, const Step *reader, const Step *operand) {
    return grouper->facts[operand->index].level + must_be_complete(grouper, reader, operand);
}

static void measure(LoopGrouper *grouper, const Step *step) {
    StepFacts *facts = &grouper->facts[step->index];
    bool costly = step->kind == STEP_GATHER ||
                  (step->kind == STEP_COMPUTE && (prim_info[step->prim].traits & TRAIT_COSTLY));
    facts->computed_in = -1;
    facts->joins = grouper->rules->joins_loop(step);
    facts->dense = step->kind == STEP_CONCAT || step->kind == STEP_PRODUCT || step->kind == STEP_COMPUTE ||
                   !step_source(step)->span;
    facts->cost = costly && facts->joins ? CHEAP + 1 : step->kind != STEP_BROADCAST;
    for (int i = 0; i < step->operand_count; i++) {
        facts->level = MAX(facts->level, level_of_operand(grouper, step, step->operands[i]));
        if (step->kind == STEP_COMPUTE) facts->dense &= grouper->facts[step->operands[i]->index].dense;
        if (can_be_inlined(grouper, step))
            facts->cost = MIN(facts->cost + grouper->facts[step->operands[i]->index].cost, CHEAP + 1);
    }
}

static bool takes_a_part(const LoopResult *result) {
    return result->taker && result->taker->kind == STEP_CONCAT && !concat_interleaves(result->taker);
}

/* Parts of a concat stay apart, or the text would change whenever two of them had the same length. */
static bool can_join(const LoopGrouper *grouper, const Loop *loop, const Loop *wanted) {
    size_t extent_bytes = (size_t)grouper->program->nest.axis_count * sizeof(int64_t);
    return loop->form == wanted->form && loop->level == wanted->level &&
           !takes_a_part(&loop->results.items[0]) &&
           memcmp(loop->domain->extents, wanted->domain->extents, extent_bytes) == 0;
}

static bool add_result(LoopGrouper *grouper, Loop wanted, LoopResult result) {
    LoopList *loops = grouper->loops;
    wanted.domain = result.value;
    bool joins = (wanted.form == LOOP_ROWS || wanted.form == LOOP_FLAT) && !takes_a_part(&result);
    int index = joins ? 0 : loops->count;
    while (index < loops->count && !can_join(grouper, &loops->items[index], &wanted)) index++;
    if (index == loops->count && !LIST_PUSH(grouper->cx, *loops, wanted)) return false;
    loops->items[index].stores |= wanted.stores;
    return LIST_PUSH(grouper->cx, loops->items[index].results, result);
}

static LoopForm computing_form(const LoopGrouper *grouper, const Step *value) {
    return has_short_rows(grouper, value) ? LOOP_FLAT : LOOP_ROWS;
}

static bool add_kept(LoopGrouper *grouper, const Step *value) {
    StepFacts *facts = &grouper->facts[value->index];
    if (facts->has_loop || value->kind == STEP_REDUCE || value->kind == STEP_CONCAT) return true;
    facts->has_loop = true;
    LoopForm form = runs_alone(grouper, value)   ? LOOP_ALONE
                    : needs_rows(grouper, value) ? LOOP_ROWS
                                                 : computing_form(grouper, value);
    return add_result(grouper, (Loop){.form = form, .level = facts->level}, (LoopResult){.value = value});
}

static bool add_reduction(LoopGrouper *grouper, const Step *step) {
    const Step *value = step->operands[0];
    LoopForm form = step->span ? LOOP_ROWS : computing_form(grouper, value);
    Loop wanted = {.form = reduces_planes(grouper, step) ? LOOP_PLANES : form,
                   .level = grouper->facts[step->index].level};
    return add_result(grouper, wanted, (LoopResult){value, step, 0});
}

static bool add_parts(LoopGrouper *grouper, const Step *concat) {
    for (int i = 0; i < concat->operand_count; i++) {
        const Step *part = concat->operands[i];
        Loop wanted = {.form = can_be_inlined(grouper, part) ? computing_form(grouper, part) : LOOP_COPY,
                       .level = level_of_operand(grouper, concat, part)};
        if (!add_result(grouper, wanted, (LoopResult){part, concat, i})) return false;
    }
    return true;
}

static bool add_inner_results(LoopGrouper *grouper, const Step *step) {
    for (int i = 0; i < step->operand_count; i++)
        if (must_be_complete(grouper, step, step->operands[i]) && !add_kept(grouper, step->operands[i]))
            return false;
    if (step->kind == STEP_REDUCE) return add_reduction(grouper, step);
    return step->kind != STEP_CONCAT || add_parts(grouper, step);
}

static bool is_overwritten(const Nest *nest, const Step *step) {
    return step->kind == STEP_LOAD && nest_stores(nest, step->address.buffer);
}

/* Long rows need no ends of their own either, if there is no gap between them anywhere. */
static bool stores_without_gaps(const LoopGrouper *grouper, const Step *store) {
    int64_t stride = 1;
    for (AxisSet rest = store->span; rest; rest &= ~AXIS(last_axis(rest))) {
        if (store->address.view.strides[last_axis(rest)] != stride) return false;
        stride *= store->extents[last_axis(rest)];
    }
    return grouper->short_row && __builtin_popcount(store->span) > 1 &&
           grouper->facts[store->operands[0]->index].dense &&
           !nest_loads(&grouper->program->nest, store->address.buffer);
}

/* Copies come after the last loop, so none of them may read what that loop overwrites. */
static bool add_store(LoopGrouper *grouper, const Step *store, int last_level) {
    const Step *value = store->operands[0];
    if (step_accumulates(grouper->program, value)) return true;
    bool copies =
        !can_be_inlined(grouper, value) && !is_overwritten(&grouper->program->nest, step_source(value));
    LoopForm form = stores_without_gaps(grouper, store) ? LOOP_FLAT : computing_form(grouper, value);
    Loop wanted = {.form = copies ? LOOP_COPY : form, .level = last_level + copies, .stores = true};
    return add_result(grouper, wanted, (LoopResult){value, store, 0});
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
static bool keep_if_costly(LoopGrouper *grouper, const Step *step) {
    StepFacts *facts = &grouper->facts[step->index];
    if (facts->has_loop || facts->computed_in < 0 || facts->cost <= CHEAP) return true;
    facts->has_loop = facts->kept = true;
    return LIST_PUSH(grouper->cx, grouper->loops->items[facts->computed_in].results,
                     (LoopResult){.value = step});
}

static bool is_computed_here(const LoopGrouper *grouper, const Step *step) {
    return !grouper->facts[step->index].kept &&
           (can_be_inlined(grouper, step) || has_own_loop(grouper, step));
}

static bool list_lone_step(LoopGrouper *grouper, Loop *loop) {
    const Step *step = loop->domain;
    for (int k = 0; k < step->operand_count; k++)
        if (!LIST_PUSH(grouper->cx, loop->inputs, step->operands[k])) return false;
    grouper->facts[step->index].kept = true;
    return LIST_PUSH(grouper->cx, loop->computed, step);
}

static bool list_steps(LoopGrouper *grouper, int loop_index) {
    Loop *loop = &grouper->loops->items[loop_index];
    const Nest *nest = &grouper->program->nest;
    StepFacts *facts = grouper->facts;
    if (loop->form == LOOP_ALONE) return list_lone_step(grouper, loop);
    for (int i = 0; i < loop->results.count; i++) facts[loop->results.items[i].value->index].needed = true;
    for (int i = nest->steps.count - 1; i >= 0; i--) {
        const Step *step = nest->steps.items[i];
        if (!facts[i].needed) continue;
        if (!keep_if_costly(grouper, step)) return false;
        if (!is_computed_here(grouper, step) || (step->kind == STEP_GATHER && gather_reads_runs(step)))
            continue;
        for (int k = 0; k < step->operand_count; k++) facts[step->operands[k]->index].needed = true;
    }
    for (int i = 0; i < nest->steps.count; i++) {
        if (!facts[i].needed) continue;
        facts[i].needed = false;
        bool computed = is_computed_here(grouper, nest->steps.items[i]);
        if (computed) facts[i].computed_in = loop_index;
        StepList *list = computed ? &loop->computed : &loop->inputs;
        if (!LIST_PUSH(grouper->cx, *list, nest->steps.items[i])) return false;
    }
    for (int i = 0; i < loop->results.count; i++)
        if (!loop->results.items[i].taker) facts[loop->results.items[i].value->index].kept = true;
    return true;
}

static bool group(LoopGrouper *grouper) {
    const Program *program = grouper->program;
    Step *const *steps = program->nest.steps.items;
    int count = program->nest.steps.count, last_level = 0;
    for (int i = 0; i < count; i++) {
        measure(grouper, steps[i]);
        if (!add_inner_results(grouper, steps[i])) return false;
        bool at_task_end = steps[i]->kind == STEP_STORE && step_accumulates(program, steps[i]->operands[0]);
        if (!at_task_end) last_level = MAX(last_level, grouper->facts[i].level);
    }
    for (int i = 0; i < count; i++)
        if (steps[i]->kind == STEP_STORE && !add_store(grouper, steps[i], last_level)) return false;
    sort_loops(grouper->loops);
    for (int i = 0; i < grouper->loops->count; i++)
        if (!list_steps(grouper, i)) return false;
    return true;
}

bool group_loops(Context *cx, Program *program, const LoopRules *rules) {
    StepFacts facts[program->nest.steps.count];
    memset(facts, 0, sizeof facts);
    int64_t short_row = rules->short_row ? rules->short_row(&program->nest) : 0;
    return group(&(LoopGrouper){cx, program, rules, short_row, facts, &program->loops});
}

static void visit_read(const Step *step, void (*visit)(void *, const Step *), void *argument) {
    visit(argument, step);
    if (step_source(step) != step) visit(argument, step_source(step));
}

void loop_visit_reads(const Loop *loop, void (*visit)(void *, const Step *), void *argument) {
    for (int i = 0; i < loop->inputs.count; i++) visit_read(loop->inputs.items[i], visit, argument);
    for (int i = 0; i < loop->computed.count; i++) {
        const Step *step = loop->computed.items[i];
        if (step->kind == STEP_GATHER && gather_reads_runs(step))
            visit_read(step->operands[0], visit, argument);
    }
}
