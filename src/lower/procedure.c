/* Turns a call's levels into actions. It works from the last to the first, so that when it comes to an action
 * it knows which of its outputs are read, and which of its operands are read for the last time. */
#include "lower/procedure.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "lower/columns.h"
#include "lower/levels.h"
#include "ops/control.h"

typedef struct Holding {
    int value;     /* or NO_VALUE for the reading of a variable */
    int loops;     /* that are around its making */
    bool is_live;  /* a later action reads it */
    int last_list; /* the last list of operands to have it, */
    int last_at;   /* and where */
} Holding;

typedef struct Arranger {
    Context *cx, *scratch;
    const Levels *levels;
    const NodeStep *steps;
    const Wire *wires;
    Procedure *procedure;
    SegmentMaker maker;
    Map members; /* the Subgraph * of a body, NULL for the graph -> StepNumbers * */
    int *held;   /* by value: its number plus one, or 0 */
    LIST(Holding) holdings;
    HeldList revived; /* in the order in which they were found to be live */
    int loops;        /* that are around the body at hand */
    int lists;
} Arranger;

enum { OUTSIDE_ALL_LOOPS = -1 }; /* a constant, which no run may drop */

static bool arrange_body(Arranger *arranger, const NodeStep *owner, int which, Body *body);

/* Held values */

static int add_holding(Arranger *arranger, int value, int loops) {
    bool ok = LIST_PUSH(arranger->scratch, arranger->holdings, (Holding){.value = value, .loops = loops});
    return ok ? arranger->holdings.count - 1 : NOT_HELD;
}

static bool hold_literal(Arranger *arranger, int held, Tensor tensor, bool is_splat) {
    if (is_splat) {
        int64_t count = shape_count(&tensor.shape);
        void *elements = context_alloc(arranger->cx, (size_t)count, (size_t)dtype_size(tensor.dtype));
        if (!elements) return false;
        for (int64_t i = 0; i < count; i++)
            scalar_store(tensor.dtype, elements, i, scalar_load(tensor.dtype, tensor.data, 0));
        tensor.data = elements;
    }
    return LIST_PUSH(arranger->cx, arranger->procedure->constants, (HeldConstant){held, tensor});
}

/* NOT_HELD on failure. */
static int hold(Arranger *arranger, int value) {
    if (arranger->held[value]) return arranger->held[value] - 1;
    int maker = arranger->levels->makers[value], loops = 0;
    bool is_splat = false;
    const Tensor *literal = maker == NO_STEP ? NULL : step_literal(&arranger->steps[maker], &is_splat);
    WeightKeeper *keeper = literal ? arranger->steps[maker].node->facts->keeper : NULL;
    if (keeper) keeper->recall(keeper, literal->data);
    for (int step = maker; step != NO_STEP && (step = arranger->steps[step].owner) != NO_STEP;)
        loops += node_has_flag(arranger->steps[step].node, OP_LOOPS);
    int held = add_holding(arranger, value, literal ? OUTSIDE_ALL_LOOPS : loops);
    if (held == NOT_HELD || (literal && !hold_literal(arranger, held, *literal, is_splat))) return NOT_HELD;
    arranger->held[value] = held + 1;
    return held;
}

/* A value from outside a loop must last through all of its rounds. */
static bool may_die(const Arranger *arranger, int held) {
    return arranger->holdings.items[held].loops == arranger->loops;
}

/* Notes a read of operand `at`. If no later action reads the value, it dies here. */
static bool note_read(Arranger *arranger, Operands *operands, int at, HeldList *drops) {
    int held = operands->held[at];
    Holding *holding = &arranger->holdings.items[held];
    if (holding->last_list == arranger->lists) operands->last_use[holding->last_at] = false;
    holding->last_list = arranger->lists;
    holding->last_at = at;
    if (holding->is_live) return true;
    holding->is_live = true;
    operands->last_use[at] = may_die(arranger, held);
    return LIST_PUSH(arranger->scratch, arranger->revived, held) &&
           (!operands->last_use[at] || LIST_PUSH(arranger->cx, *drops, held));
}

static bool read_variable(Arranger *arranger, Operands *operands, int at, int cell) {
    if (!operands->variables) {
        operands->variables = NEW_ARRAY(arranger->cx, int, operands->count);
        if (!operands->variables) return false;
        for (int i = 0; i < operands->count; i++) operands->variables[i] = NO_VARIABLE;
    }
    operands->variables[at] = cell - arranger->levels->selection->feeds.count;
    operands->held[at] = add_holding(arranger, NO_VALUE, arranger->loops);
    return true;
}

static bool read_values(Arranger *arranger, const int *values, int count, Operands *operands,
                        HeldList *drops) {
    *operands =
        (Operands){count, NEW_ARRAY(arranger->cx, int, count), NEW_ARRAY(arranger->cx, bool, count), NULL};
    arranger->procedure->most_operands = MAX(arranger->procedure->most_operands, count);
    arranger->lists++;
    for (int i = 0; context_ok(arranger->cx) && i < count; i++) {
        operands->held[i] = NOT_HELD;
        if (values[i] == NO_VALUE) continue;
        int value = arranger->levels->sources[values[i]];
        if (arranger->wires[value].is_alias && arranger->levels->makers[value] != NO_STEP)
            read_variable(arranger, operands, i, arranger->wires[value].cell);
        else
            operands->held[i] = hold(arranger, value);
        if (operands->held[i] != NOT_HELD) note_read(arranger, operands, i, drops);
    }
    return context_ok(arranger->cx);
}

static bool make_outputs(Arranger *arranger, Action *action, const int *values, int first, int count) {
    action->output_count = count;
    action->outputs = NEW_ARRAY(arranger->cx, int, count);
    action->wanted = NEW_ARRAY(arranger->cx, bool, count);
    arranger->procedure->most_operands = MAX(arranger->procedure->most_operands, count);
    for (int i = 0; context_ok(arranger->cx) && i < count; i++) {
        int value = values ? values[i] : first + i;
        action->wanted[i] = arranger->held[value] != 0;
        action->outputs[i] = hold(arranger, value);
        if (!action->wanted[i]) (void)LIST_PUSH(arranger->cx, action->drops, action->outputs[i]);
    }
    return context_ok(arranger->cx);
}

/* Actions */

static bool is_made_within(const Arranger *arranger, int held, const NodeStep *owner) {
    int value = arranger->holdings.items[held].value;
    if (value == NO_VALUE) return true;
    for (int step = arranger->levels->makers[value]; step != NO_STEP; step = arranger->steps[step].owner)
        if (&arranger->steps[step] == owner) return true;
    return false;
}

/* Each branch may take over what dies with the node, so each starts from what is live after it. */
static bool arrange_bodies(Arranger *arranger, const NodeStep *step, Action *action) {
    HeldList *revived = &arranger->revived;
    int start = revived->count;
    action->bodies = NEW_ARRAY(arranger->cx, Body, step->node->subgraph_count);
    arranger->loops += action->kind == ACTION_LOOP;
    for (int i = 0, done = start; action->bodies && i < step->node->subgraph_count; i++) {
        if (!arrange_body(arranger, step, i, &action->bodies[i])) return false;
        for (; done < revived->count; done++) arranger->holdings.items[revived->items[done]].is_live = false;
    }
    arranger->loops -= action->kind == ACTION_LOOP;
    int end = revived->count;
    revived->count = start;
    for (int i = start; i < end; i++) {
        int held = revived->items[i];
        if (arranger->holdings.items[held].is_live || is_made_within(arranger, held, step)) continue;
        arranger->holdings.items[held].is_live = true;
        revived->items[revived->count++] = held;
        if (may_die(arranger, held) && !LIST_PUSH(arranger->cx, action->drops, held)) return false;
    }
    return action->bodies != NULL;
}

static bool add_host_action(Arranger *arranger, const NodeStep *step, Body *body) {
    const ModelNode *node = step->node;
    Action action = {.kind = node_has_flag(node, OP_LOOPS)      ? ACTION_LOOP
                             : node_has_flag(node, OP_BRANCHES) ? ACTION_BRANCH
                                                                : ACTION_OPERATOR,
                     .node = node};
    int own_operands = node->subgraphs ? node->subgraphs[0].first_result : step->operand_count;
    arranger->procedure->most_operands = MAX(arranger->procedure->most_operands, operand_room(node));
    return make_outputs(arranger, &action, NULL, step->first_output, node->facts->output_room) &&
           (!node->subgraphs || arrange_bodies(arranger, step, &action)) &&
           read_values(arranger, step->operands, own_operands, &action.operands, &action.drops) &&
           LIST_PUSH(arranger->cx, body->actions, action);
}

/* The host holds its result, or may do so by way of the guarded branch that it is in. */
static bool may_extend(const Arranger *arranger, const NodeStep *step) {
    if (!node_has_flag(step->node, OP_EXTENDS)) return false;
    bool is_held = step->owner != NO_STEP && arranger->levels->steps[step->owner].duty != DUTY_HOST;
    for (int i = 0; i < step->node->facts->output_room; i++)
        is_held |= arranger->held[step->first_output + i] != 0;
    return is_held;
}

/* A repeated step is here only if the host wants its value. */
static bool add_segment(Arranger *arranger, const int *members, int count, Body *body) {
    StepNumbers steps = {0}, fetches = {0}, feeds = {0};
    for (int i = 0; i < count; i++) {
        const NodeStep *step = &arranger->steps[members[i]];
        int fetched = fetches.count;
        bool is_splat;
        if (step_literal(step, &is_splat)) continue;
        for (int value = step->first_output; value < step->first_output + step->node->facts->output_room;
             value++)
            if (arranger->held[value] && !LIST_PUSH(arranger->scratch, fetches, value)) return false;
        bool is_needed = arranger->levels->steps[members[i]].duty == DUTY_SEGMENT || fetches.count > fetched;
        if (is_needed && !LIST_PUSH(arranger->scratch, steps, members[i])) return false;
    }
    if (!steps.count) return true;
    Action action = {ACTION_SEGMENT, .segment = segment_make(&arranger->maker, steps, fetches, &feeds)};
    action.only_appends = arranger->levels->steps[members[0]].appends;
    for (int i = 0; i < count; i++) action.extends |= may_extend(arranger, &arranger->steps[members[i]]);
    arranger->procedure->extends |= action.extends;
    return action.segment && make_outputs(arranger, &action, fetches.items, 0, fetches.count) &&
           read_values(arranger, feeds.items, feeds.count, &action.operands, &action.drops) &&
           LIST_PUSH(arranger->cx, body->actions, action);
}

/* Bodies */

/* The step whose level counts for this one: the outermost branch around it that has become a guard. */
static int leading_step(const Arranger *arranger, int step) {
    for (int owner; (owner = arranger->steps[step].owner) != NO_STEP; step = owner)
        if (arranger->levels->steps[owner].duty == DUTY_HOST) break;
    return step;
}

static int level_of(const Arranger *arranger, int step) {
    return arranger->levels->steps[leading_step(arranger, step)].level;
}

static int compare_levels(const void *a, const void *b, void *arranger) {
    int first = *(const int *)a, second = *(const int *)b;
    int difference = level_of(arranger, first) - level_of(arranger, second);
    return difference ? difference : first - second;
}

static bool sort_into_bodies(Arranger *arranger) {
    for (int i = 0; i < arranger->levels->selection->wiring->steps.count; i++) {
        static Subgraph *const none;
        const NodeStep *leader = &arranger->steps[leading_step(arranger, i)];
        Subgraph *const *within = step_within(leader) ? &leader->node->within : &none;
        StepNumbers *members = map_get(&arranger->members, within, sizeof *within);
        if (!members) members = NEW(arranger->scratch, StepNumbers);
        if (!members || !map_put(arranger->scratch, &arranger->members, within, sizeof *within, members) ||
            !LIST_PUSH(arranger->scratch, *members, i))
            return false;
    }
    return true;
}

static bool add_actions(Arranger *arranger, StepNumbers members, Body *body) {
    if (members.count) qsort_r(members.items, (size_t)members.count, sizeof(int), compare_levels, arranger);
    for (int end = members.count, start; end > 0; end = start) {
        int level = level_of(arranger, members.items[end - 1]);
        for (start = end - 1; start > 0 && level_of(arranger, members.items[start - 1]) == level;) start--;
        if (level % 2 && !add_segment(arranger, members.items + start, end - start, body)) return false;
        for (int i = end - 1; level % 2 == 0 && i >= start; i--)
            if (arranger->levels->steps[members.items[i]].duty == DUTY_HOST &&
                !(arranger->levels->steps[members.items[i]].appends
                      ? add_segment(arranger, &members.items[i], 1, body)
                      : add_host_action(arranger, &arranger->steps[members.items[i]], body)))
                return false;
    }
    for (int i = 0, k = body->actions.count - 1; i < k; i++, k--) {
        Action first = body->actions.items[i];
        body->actions.items[i] = body->actions.items[k];
        body->actions.items[k] = first;
    }
    return true;
}

static StepNumbers members_of(const Arranger *arranger, const Subgraph *subgraph, bool with_duty) {
    const StepNumbers *all = map_get(&arranger->members, &subgraph, sizeof subgraph);
    StepNumbers members = {0};
    for (int i = 0; all && i < all->count; i++)
        if ((arranger->levels->steps[all->items[i]].duty != DUTY_NONE) == with_duty)
            (void)LIST_PUSH(arranger->scratch, members, all->items[i]);
    return members;
}

static bool arrange_body(Arranger *arranger, const NodeStep *owner, int which, Body *body) {
    const Subgraph *subgraph = &owner->node->subgraphs[which];
    body->parameters = NEW_ARRAY(arranger->cx, int, subgraph->parameters.count);
    if (!read_values(arranger, owner->operands + subgraph->first_result, subgraph->result_count,
                     &body->results, &body->drops) ||
        !add_actions(arranger, members_of(arranger, subgraph, true), body))
        return false;
    for (int i = 0; i < subgraph->parameters.count; i++) body->parameters[i] = NOT_HELD;
    StepNumbers idle = members_of(arranger, subgraph, false);
    for (int i = 0; i < idle.count; i++) {
        const NodeStep *step = &arranger->steps[idle.items[i]];
        if (node_has_flag(step->node, OP_PARAMETER))
            body->parameters[step->node->parameter - 1] = arranger->held[step->first_output] - 1;
    }
    return context_ok(arranger->cx);
}

static bool arrange_call(Arranger *arranger) {
    const Selection *call = arranger->levels->selection;
    Body *body = &arranger->procedure->main;
    body->parameters = NEW_ARRAY(arranger->cx, int, call->feeds.count);
    if (!context_ok(arranger->cx) ||
        !segment_maker_start(&arranger->maker, arranger->cx, arranger->scratch, arranger->levels) ||
        !sort_into_bodies(arranger) ||
        !read_values(arranger, call->wiring->fetches, call->fetches.count, &body->results, &body->drops) ||
        !add_actions(arranger, members_of(arranger, NULL, true), body))
        return false;
    for (int i = 0; i < call->feeds.count; i++) body->parameters[i] = arranger->held[i] - 1;
    arranger->procedure->held_count = arranger->holdings.count;
    arranger->procedure->segment_count = arranger->maker.number;
    return context_ok(arranger->cx);
}

bool arrange_procedure(Context *cx, Context *scratch, const Levels *levels, const Procedure **procedure) {
    const Wiring *wiring = levels->selection->wiring;
    Arranger arranger = {.cx = cx,
                         .scratch = scratch,
                         .levels = levels,
                         .steps = wiring->steps.items,
                         .wires = wiring->wires.items,
                         .procedure = NEW(cx, Procedure),
                         .held = NEW_ARRAY(scratch, int, wiring->wires.count)};
    if (!arranger.procedure || !arrange_call(&arranger) || !add_fans(cx, scratch, arranger.procedure))
        return false;
    *procedure = arranger.procedure;
    return true;
}

bool cut_call(Context *cx, const Selection *selection, CutRule rule, const Procedure **procedure) {
    Context scratch = {.error = cx->error};
    Levels levels;
    *procedure = NULL;
    bool ok = find_levels(&scratch, selection, rule, &levels) &&
              (!levels.is_cut || arrange_procedure(cx, &scratch, &levels, procedure));
    context_release(&scratch);
    return ok;
}
