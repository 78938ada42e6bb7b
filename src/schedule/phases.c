/* Two kinds of value cannot be had inside the tile that reads them, and are materialised in the workspace by
 * an earlier phase: a reduction over a cut axis, and a computed value that lacks a cut axis of its reader,
 * which would otherwise be computed again in every tile. All else is computed in each phase that needs it. */
#include "schedule/phases.h"

#include "base/numbers.h"
#include "fuse/describe_product.h"

typedef struct Phase {
    int round;     /* how many reductions over cut axes lie before it */
    AxisSet walks; /* the cut axes that it iterates over */
    AxisSet swept; /* those of them that its reductions remove */
    int rank;      /* its number in the order of running */
} Phase;

typedef struct StepPlan {
    int round;
    AxisSet walks, swept;
    AxisSet read_along; /* the cut axes that its readers walk */
    bool materialised;
    int first_needed, last_needed; /* the rounds whose phases compute it, counted from 1 */
    Phase *phase;                  /* that stores or materialises it */
    Address memory;
    Step *copy; /* in the phase being built */
    bool needed;
} StepPlan;

typedef struct Splitting {
    Context *cx;
    const Nest *nest;
    const Target *target;
    KernelList *list;
    StepPlan *plans;
    Phase *phases;
    int phase_count;
} Splitting;

static bool stores_accumulator(const Splitting *splitting, const Step *step) {
    return step->kind == STEP_STORE && splitting->plans[step->operands[0]->index].swept;
}

static void find_rounds(Splitting *splitting, AxisSet cut) {
    for (int i = 0; i < splitting->nest->steps.count; i++) {
        const Step *step = splitting->nest->steps.items[i];
        StepPlan *plan = &splitting->plans[i];
        plan->swept = step->kind == STEP_REDUCE ? step->axes & cut : 0;
        plan->walks = (step->span & cut) | plan->swept;
        for (int k = 0; k < step->operand_count; k++) {
            const StepPlan *operand = &splitting->plans[step->operands[k]->index];
            plan->round = MAX(plan->round, operand->round + (operand->swept != 0));
        }
    }
}

/* Such as a mask over all queries and keys. Beside a result as large as the nest it would add little. */
static bool is_too_large_to_keep(const Splitting *splitting, const Step *step) {
    const Nest *nest = splitting->nest;
    if (step_count(step, MAX_AXES) < HUGE_ELEMENTS || !splitting->target->buffer_is_cache) return false;
    bool stores_all = false;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *store = nest->steps.items[i];
        stores_all |= store->kind == STEP_STORE && store->span == ALL_AXES(nest->axis_count);
    }
    return !stores_all || nest_has_product(nest);
}

/* Loads, broadcasts and the parts of a concat go wherever their readers do. */
static bool follows_readers(const Splitting *splitting, const Step *step) {
    bool cheap =
        step->kind == STEP_COMPUTE && !(prim_info[step->prim].traits & (TRAIT_COSTLY | TRAIT_FAULTS));
    return !step->operand_count || step->kind == STEP_BROADCAST ||
           step_is_partial(step, splitting->nest->extents) ||
           (cheap && (splitting->target->repeats_cheap_steps || is_too_large_to_keep(splitting, step)));
}

/* A costly value that phases of two rounds need is better read back, if the cache can hold it. */
static bool is_worth_keeping(const Splitting *splitting, const Step *step) {
    const StepPlan *plan = &splitting->plans[step->index];
    int64_t bytes = step_count(step, splitting->nest->axis_count) * dtype_size(step->dtype);
    return step->kind == STEP_COMPUTE && (prim_info[step->prim].traits & TRAIT_COSTLY) &&
           plan->first_needed == plan->round + 1 && plan->last_needed > plan->first_needed &&
           splitting->target->loop_rules && bytes <= splitting->target->cache_bytes / 4;
}

static void note_need(StepPlan *operand, const StepPlan *reader) {
    if (!operand->first_needed || reader->first_needed < operand->first_needed)
        operand->first_needed = reader->first_needed;
    operand->last_needed = MAX(operand->last_needed, reader->last_needed);
}

static void find_materialised(Splitting *splitting) {
    for (int i = splitting->nest->steps.count - 1; i >= 0; i--) {
        const Step *step = splitting->nest->steps.items[i];
        StepPlan *plan = &splitting->plans[i];
        if (stores_accumulator(splitting, step)) continue;
        bool follows = follows_readers(splitting, step);
        if (!follows && ((plan->read_along & ~plan->walks) || is_worth_keeping(splitting, step)))
            plan->materialised = true;
        if (step->kind == STEP_STORE || plan->materialised || plan->swept)
            plan->first_needed = plan->last_needed = plan->round + 1;
        for (int k = 0; k < step->operand_count; k++) {
            StepPlan *operand = &splitting->plans[step->operands[k]->index];
            operand->read_along |= follows ? plan->read_along | plan->walks : plan->walks;
            note_need(operand, plan);
            operand->materialised |= operand->swept != 0;
        }
    }
}

static Phase *add_phase(Splitting *splitting, const StepPlan *plan) {
    Phase *phase = &splitting->phases[splitting->phase_count++];
    *phase = (Phase){.round = plan->round, .walks = plan->walks, .swept = plan->swept};
    return phase;
}

static Phase *phase_in_round(Splitting *splitting, const StepPlan *plan) {
    for (Phase *phase = splitting->phases; phase < splitting->phases + splitting->phase_count; phase++)
        if (phase->round == plan->round && phase->walks == plan->walks &&
            (!plan->swept || phase->swept == plan->swept))
            return phase;
    return add_phase(splitting, plan);
}

/* A store joins the last sweep that there is anyway. That also lets it overwrite what the others read. */
static Phase *last_phase_like(Splitting *splitting, const StepPlan *plan) {
    Phase *last = NULL;
    for (Phase *phase = splitting->phases; phase < splitting->phases + splitting->phase_count; phase++)
        if (phase->walks == plan->walks && phase->round >= (last ? last->round : plan->round)) last = phase;
    return last ? last : add_phase(splitting, plan);
}

static void assign_phases(Splitting *splitting) {
    Step *const *steps = splitting->nest->steps.items;
    StepPlan *plans = splitting->plans;
    int count = splitting->nest->steps.count, last_round = 0;
    for (int i = 0; i < count; i++) {
        if (plans[i].swept) plans[i].phase = phase_in_round(splitting, &plans[i]);
        last_round = MAX(last_round, plans[i].round);
    }
    for (int i = 0; i < count; i++) {
        if (plans[i].materialised && !plans[i].swept) plans[i].phase = phase_in_round(splitting, &plans[i]);
        if (stores_accumulator(splitting, steps[i]))
            plans[i].phase = plans[steps[i]->operands[0]->index].phase;
    }
    for (int round = last_round; round >= 0; round--)
        for (int i = 0; i < count; i++)
            if (steps[i]->kind == STEP_STORE && !plans[i].phase && plans[i].round == round)
                plans[i].phase = last_phase_like(splitting, &plans[i]);
}

/* Within a round, values flow only from phases that walk fewer axes to those that walk more. */
static bool runs_before(const Phase *a, const Phase *b) {
    if (a->round != b->round) return a->round < b->round;
    int more = __builtin_popcount(b->walks) - __builtin_popcount(a->walks);
    return more ? more > 0 : a < b;
}

static bool materialised_earlier(const StepPlan *plan, const Phase *phase) {
    return plan->materialised && plan->phase->rank < phase->rank;
}

static void mark_needed(Splitting *splitting, const Phase *phase) {
    int count = splitting->nest->steps.count;
    for (int i = 0; i < count; i++) splitting->plans[i].needed = splitting->plans[i].phase == phase;
    for (int i = count - 1; i >= 0; i--) {
        const Step *step = splitting->nest->steps.items[i];
        if (!splitting->plans[i].needed || materialised_earlier(&splitting->plans[i], phase)) continue;
        for (int k = 0; k < step->operand_count; k++)
            splitting->plans[step->operands[k]->index].needed = true;
    }
}

/* The store that the phase makes of a step anyway, if it is all that the nest does with that buffer. */
static const Step *existing_store(const Splitting *splitting, const Step *step, const Phase *phase) {
    Step *const *steps = splitting->nest->steps.items;
    int count = splitting->nest->steps.count;
    const Step *store = NULL;
    for (int i = step->index + 1; i < count && !store; i++)
        if (steps[i]->kind == STEP_STORE && steps[i]->operands[0] == step &&
            splitting->plans[i].phase == phase)
            store = steps[i];
    for (int i = 0; store && i < count; i++)
        if (steps[i] != store && steps[i]->address.buffer == store->address.buffer) return NULL;
    return store;
}

static bool copy_step(Splitting *splitting, Step *step, const Phase *phase, Nest *nest) {
    Context *cx = splitting->cx;
    StepPlan *plan = &splitting->plans[step->index];
    if (materialised_earlier(plan, phase))
        return (plan->copy = nest_append(cx, nest, step_loading(cx, step, &plan->memory)));
    if (!(plan->copy = nest_append(cx, nest, step_clone(cx, step)))) return false;
    for (int k = 0; k < step->operand_count; k++)
        plan->copy->operands[k] = splitting->plans[step->operands[k]->index].copy;
    if (!plan->materialised || plan->phase != phase) return true;
    const Step *store = existing_store(splitting, step, phase);
    if (store) {
        plan->memory = store->address;
        return true;
    }
    return address_for_step(cx, splitting->list, step, nest->axis_count, &plan->memory) &&
           nest_append(cx, nest, step_storing(cx, plan->copy, &plan->memory));
}

static bool build_phases(Splitting *splitting, Nests *nests) {
    Phase *phases = splitting->phases, *end = phases + splitting->phase_count;
    for (Phase *phase = phases; phase < end; phase++)
        for (const Phase *other = phases; other < end; other++)
            phase->rank += other != phase && runs_before(other, phase);
    for (int rank = 0; rank < splitting->phase_count; rank++) {
        const Phase *phase = phases;
        while (phase->rank != rank) phase++;
        mark_needed(splitting, phase);
        Nest nest = nest_like(splitting->nest);
        for (int i = 0; i < splitting->nest->steps.count; i++)
            if (splitting->plans[i].needed &&
                !copy_step(splitting, splitting->nest->steps.items[i], phase, &nest))
                return false;
        if (!LIST_PUSH(splitting->cx, *nests, nest)) return false;
    }
    return true;
}

bool split_phases(Context *cx, const Nest *nest, const Target *target, AxisSet cut, KernelList *list,
                  Nests *phases) {
    if (!cut) return true;
    Context scratch = {.error = cx->error};
    Splitting splitting = {.cx = cx, .nest = nest, .target = target, .list = list};
    splitting.plans = NEW_ARRAY(&scratch, StepPlan, nest->steps.count);
    splitting.phases = NEW_ARRAY(&scratch, Phase, nest->steps.count);
    bool done = splitting.plans && splitting.phases;
    if (done) {
        find_rounds(&splitting, cut);
        find_materialised(&splitting);
        assign_phases(&splitting);
        done = splitting.phase_count == 1 || build_phases(&splitting, phases);
    }
    context_release(&scratch);
    return done;
}

/* The chunks lie along the first swept axis, which the accumulator does not span. */
static bool combine_for(Context *cx, Program *program, Step *store, KernelList *list, Nest *combine) {
    int axis = first_axis(program->swept);
    Step *accumulator = store->operands[0];
    Step *partials = step_loading(cx, accumulator, &(Address){0}), *total = step_clone(cx, accumulator);
    Address address;
    if (!partials || !total) return false;
    step_set_extent(partials, axis, program->tiling.chunk_count);
    if (!address_for_step(cx, list, partials, combine->axis_count, &address)) return false;
    partials->address = address;
    total->operands[0] = partials;
    total->axes = AXIS(axis);
    if (!nest_append(cx, combine, partials) || !nest_append(cx, combine, total) ||
        !nest_append(cx, combine, step_storing(cx, total, &store->address)))
        return false;
    store->address = address;
    store->index_stride = address.view.strides[axis];
    store->address.view.strides[axis] = 0;
    return true;
}

bool split_combine(Context *cx, Program *program, KernelList *list, Nest *combine) {
    *combine = nest_like(&program->nest);
    combine->extents[first_axis(program->swept)] = program->tiling.chunk_count;
    for (int i = 0; i < program->nest.steps.count; i++) {
        Step *step = program->nest.steps.items[i];
        if (step->kind == STEP_STORE && step_accumulates(program, step->operands[0]) &&
            !combine_for(cx, program, step, list, combine))
            return false;
    }
    return true;
}
