/* Plans each segment of a call, to show it. Only a run can tell the sizes, so this is a run of a kind: it
 * takes every branch and one round of each loop, changes nothing, and lets ones stand in for whatever it
 * lacks. */
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "lower/columns.h"
#include "lower/division.h"
#include "ops/control.h"
#include "runtime/call.h"
#include "runtime/procedure/course.h"
#include "runtime/status.h"

enum { MOST_STAND_IN_BYTES = 1 << 28 };

typedef struct Surveyor {
    Context *cx;
    Course *course;
    Outline *outline;
    Error *error;
    const bool *never; /* for `last_use`, since the next branch may need the same value */
    int depth, segments;
    bool is_guessing; /* something has stood in for a value */
} Surveyor;

static bool survey_body(Surveyor *surveyor, const Body *body, bool is_last);

static Value *held_value(const Surveyor *surveyor, int held) {
    return &surveyor->course->values[held];
}

/* One that is too large stays without data. */
static bool stand_in(Surveyor *surveyor, Value *value) {
    Tensor type = value->tensor;
    if (!value_is_tensor(value) || type.data || !tensor_count(&type)) return true;
    surveyor->is_guessing = true;
    if (!dtype_is(type.dtype, KIND_ANY) ||
        tensor_bytes(&type) > MIN(MOST_STAND_IN_BYTES, surveyor->course->pool.limit / 4))
        return true;
    void *data = value_allocate(&surveyor->course->pool, value, type.dtype, &type.shape);
    Scalar one = scalar_from_int(type.dtype, 1);
    for (int64_t i = 0, count = tensor_count(&type); data && i < count; i++)
        scalar_store(type.dtype, data, i, one);
    return data != NULL;
}

typedef enum Knowledge { KNOWS_NOTHING, KNOWS_TYPES, KNOWS_VALUES } Knowledge;

static Knowledge knowledge_of(const Surveyor *surveyor, const Operands *operands) {
    Knowledge least = KNOWS_VALUES;
    for (int i = 0; i < operands->count; i++) {
        const Value *value = operand_value(surveyor->course, operands, i);
        if (!value) continue;
        if (!value->tensor.dtype) return KNOWS_NOTHING;
        if (value_is_tensor(value) && !value->tensor.data && tensor_count(&value->tensor))
            least = KNOWS_TYPES;
    }
    return least;
}

/* What goes wrong here need not go wrong in a real run, so it is only noted. NULL if nothing did. */
static const char *forgive(Surveyor *surveyor) {
    fusel_status status = surveyor->error->status;
    if (status != FUSEL_INVALID && status != FUSEL_UNSUPPORTED) return NULL;
    surveyor->error->status = FUSEL_OK;
    const char *note =
        context_format(surveyor->cx, "with these values it fails: %s", surveyor->error->message);
    if (note) error_clear(surveyor->error);
    return note;
}

static bool add_entry(Surveyor *surveyor, OutlineEntry entry) {
    entry.depth = surveyor->depth;
    return context_ok(surveyor->cx) && LIST_PUSH(surveyor->cx, surveyor->outline->entries, entry);
}

static void drop_outputs(const Surveyor *surveyor, const Action *action) {
    for (int i = 0; i < action->output_count; i++)
        value_drop(&surveyor->course->pool, held_value(surveyor, action->outputs[i]));
}

/* Leaves its outputs unset if it fails. */
static bool try_action(Surveyor *surveyor, const Action *action) {
    Action sharing = *action;
    sharing.operands.last_use = (bool *)surveyor->never;
    sharing.extends = sharing.only_appends = false;
    if (run_action(surveyor->course, &sharing)) return true;
    drop_outputs(surveyor, action);
    return false;
}

/* Segments and operators */

static const Plan *plan_segment(Surveyor *surveyor, const Action *action) {
    Frame *frame = load_segment(surveyor->course, action);
    Plan *plan = NEW(surveyor->cx, Plan);
    double start = clock_seconds();
    if (!frame || !plan) return NULL;
    if (!frame_plan(frame, surveyor->course->tensors, plan)) {
        error_set(surveyor->error, frame->error.status, "%s", frame->error.message);
        return NULL;
    }
    surveyor->outline->planning_seconds += clock_seconds() - start;
    return plan_keep_in(surveyor->cx, plan) ? plan : NULL;
}

static bool may_run(const Surveyor *surveyor, const Action *action) {
    return !writes_variables(action->segment) && !frame_has_queue(surveyor->course->frame) &&
           knowledge_of(surveyor, &action->operands) == KNOWS_VALUES;
}

static bool survey_segment(Surveyor *surveyor, const Action *action, bool is_last) {
    OutlineEntry entry = {OUTLINE_SEGMENT, .number = surveyor->segments++,
                          .note = "planned when a run gives its sizes"};
    if (knowledge_of(surveyor, &action->operands) == KNOWS_NOTHING) return add_entry(surveyor, entry);
    const Plan *plan = plan_segment(surveyor, action);
    bool is_first = surveyor->outline->entries.count == 0;
    if (!plan && is_first) return false;
    entry.note = plan ? surveyor->is_guessing && !is_first ? "sized as if values not given were ones" : NULL
                      : forgive(surveyor);
    if (!plan) return add_entry(surveyor, entry);
    entry.graph = plan->graph;
    entry.schedule = plan->schedule;
    const Division *division = action->segment->division;
    if (division && division_applies(division, surveyor->course->tensors))
        entry.note = context_format(surveyor->cx, "runs divided into %d", division->procedure->segment_count);
    if (!add_entry(surveyor, entry) ||
        !outline_feeds(surveyor->cx, surveyor->course->frames[action->segment->segment - 1], plan,
                       surveyor->depth + 1, surveyor->outline))
        return false;
    if (is_last || (may_run(surveyor, action) && try_action(surveyor, action))) return true;
    forgive(surveyor);
    for (int i = 0; context_ok(surveyor->cx) && i < action->output_count; i++) {
        const Node *result = plan->results[slot_numbers(action->segment).outputs + i];
        held_value(surveyor, action->outputs[i])->tensor = (Tensor){result->dtype, result->shape, NULL};
        stand_in(surveyor, held_value(surveyor, action->outputs[i]));
    }
    return context_ok(surveyor->cx);
}

/* One with no outputs is there for its effect. */
static bool survey_operator(Surveyor *surveyor, const Action *action) {
    /* It loads its variables itself. */
    for (int i = 0; action->operands.variables && i < action->operands.count; i++)
        if (action->operands.variables[i] != NO_VARIABLE)
            held_value(surveyor, action->operands.held[i])->tensor.dtype = FUSEL_NOTHING;
    bool runs = action->node->output_count && !action->node->op->writes &&
                knowledge_of(surveyor, &action->operands) == KNOWS_VALUES;
    OutlineEntry entry = {OUTLINE_HOST, .origin = &action->node->origin};
    if (runs && !try_action(surveyor, action)) entry.note = forgive(surveyor);
    return add_entry(surveyor, entry);
}

/* Shows the operators of the first column, and those of the others that fail. */
static bool survey_wave(Surveyor *surveyor, const Wave *wave) {
    int operators = 0, count = wave->columns.count;
    bool is_wide = count >= FEWEST_COLUMNS;
    for (int i = 0; i < count; i++) operators += wave->columns.items[i].actions.count;
    OutlineEntry entry = {OUTLINE_WAVE, .number = wave->number,
                          .note = context_format(surveyor->cx,
                                                 "%d host operators in %d columns side by side, such as",
                                                 operators, count)};
    if (is_wide && !add_entry(surveyor, entry)) return false;
    surveyor->depth += is_wide;
    for (int i = 0; i < count; i++) {
        const Body *column = &wave->columns.items[i];
        for (int k = 0; k < column->actions.count; k++) {
            if (!survey_operator(surveyor, &column->actions.items[k])) return false;
            int last = surveyor->outline->entries.count - 1;
            surveyor->outline->entries.count -=
                is_wide && i > 0 && !surveyor->outline->entries.items[last].note;
        }
    }
    surveyor->depth -= is_wide;
    return true;
}

/* Branches and loops */

static void share_known(Value *value, const Value *other) {
    if (other && other->tensor.dtype) value_share(value, other);
}

static bool survey_branch(Surveyor *surveyor, const Action *action) {
    Course *course = surveyor->course;
    int taken = 0;
    if (load_operands(course, &action->operands, false) &&
        knowledge_of(surveyor, &action->operands) == KNOWS_VALUES)
        choose_branch(action->node, &operand_value(course, &action->operands, 0)->tensor, &taken,
                      surveyor->error);
    if (!add_entry(surveyor, (OutlineEntry){OUTLINE_BRANCH, .origin = &action->node->origin,
                                            .note = forgive(surveyor)}))
        return false;
    for (int i = 0; i < action->node->subgraph_count; i++) {
        surveyor->depth++;
        bool ok = add_entry(surveyor, (OutlineEntry){OUTLINE_CASE, .number = i});
        surveyor->depth++;
        ok = ok && survey_body(surveyor, &action->bodies[i], false);
        surveyor->depth -= 2;
        if (!ok) return false;
    }
    for (int i = 0; i < action->bodies[taken].results.count; i++)
        share_known(held_value(surveyor, action->outputs[i]),
                    operand_value(course, &action->bodies[taken].results, i));
    return true;
}

/* Gives the number of rounds, if the slices tell it, or else 1. */
static int64_t set_parameters(Surveyor *surveyor, const Action *action) {
    static const int64_t first_round = 0;
    static const bool going = true;
    const Subgraph *form = action->node->subgraphs;
    int64_t rounds = 1;
    for (int at = 0; at < form->parameters.count; at++) {
        const Value *given = operand_value(surveyor->course, &action->operands, at);
        Value unread, *value = action->bodies->parameters[at] == NOT_HELD
                                   ? &unread
                                   : held_value(surveyor, action->bodies->parameters[at]);
        *value = (Value){0};
        if (at < LOOP_STATE) {
            value->tensor = at == LOOP_ROUND ? (Tensor){FUSEL_INT64, .data = &first_round}
                                             : (Tensor){FUSEL_BOOL, .data = &going};
        } else if (at < LOOP_STATE + form->carried_count) {
            share_known(value, given);
        } else if (action->node->op->variant == LOOP_OVER_SEQUENCES) {
            bool has_item = given->tensor.dtype == FUSEL_SEQUENCE && value_sequence(given)->count;
            share_known(value, has_item ? value_sequence(given)->items : given);
        } else if (value_is_tensor(given) && given->tensor.shape.rank &&
                   (rounds = given->tensor.shape.dims[0])) {
            value_share_row(value, given, 0);
        }
        if (value == &unread) value_drop(&surveyor->course->pool, value);
    }
    return rounds;
}

static bool survey_loop(Surveyor *surveyor, const Action *action) {
    const Operands *results = &action->bodies->results;
    load_operands(surveyor->course, &action->operands, false);
    forgive(surveyor);
    int64_t rounds = set_parameters(surveyor, action);
    if (!add_entry(surveyor, (OutlineEntry){OUTLINE_LOOP, .origin = &action->node->origin,
                                            .note = "as in its first round"}))
        return false;
    surveyor->depth++;
    bool ok = survey_body(surveyor, action->bodies, false);
    surveyor->depth--;
    for (int i = 0; ok && i < results->count - RESULT_STATE; i++) {
        const Value *result = operand_value(surveyor->course, results, RESULT_STATE + i);
        Value *output = held_value(surveyor, action->outputs[i]);
        if (i < action->node->subgraphs->carried_count) share_known(output, result);
        if (i < action->node->subgraphs->carried_count || !value_is_tensor(result) ||
            result->tensor.shape.rank == MAX_RANK || action->node->op->variant == LOOP_OVER_SEQUENCES)
            continue;
        Tensor stack = {result->tensor.dtype, {result->tensor.shape.rank + 1, {rounds}}, NULL};
        memcpy(stack.shape.dims + 1, result->tensor.shape.dims,
               (size_t)result->tensor.shape.rank * sizeof(int64_t));
        if (shape_count(&stack.shape) >= 0) output->tensor = stack;
        ok = stand_in(surveyor, output);
    }
    return ok;
}

static bool survey_action(Surveyor *surveyor, const Action *action, bool is_last) {
    switch (action->kind) {
    case ACTION_SEGMENT: return survey_segment(surveyor, action, is_last);
    case ACTION_OPERATOR: return survey_operator(surveyor, action);
    case ACTION_BRANCH: return survey_branch(surveyor, action);
    case ACTION_LOOP: return survey_loop(surveyor, action);
    }
    return false;
}

/* With `is_last`, nothing needs the values of its results. */
static bool survey_body(Surveyor *surveyor, const Body *body, bool is_last) {
    for (int i = 0; i < body->actions.count; i++) {
        const Fan *fan = body->actions.items[i].fan;
        for (int k = 0; fan && k < fan->waves.count; k++)
            if (!survey_wave(surveyor, &fan->waves.items[k])) return false;
        if (fan)
            i += fan->action_count - 1;
        else if (!survey_action(surveyor, &body->actions.items[i], is_last && i == body->actions.count - 1))
            return false;
    }
    load_operands(surveyor->course, &body->results, false);
    forgive(surveyor);
    return context_ok(surveyor->cx);
}

static bool survey(Surveyor *surveyor, const fusel_tensor *inputs) {
    Course *course = surveyor->course;
    const Body *main = &course->procedure->main;
    surveyor->never = NEW_ARRAY(surveyor->cx, bool, course->procedure->most_operands);
    if (!surveyor->never || !take_feeds(course, inputs, DATA_OPTIONAL)) return false;
    for (int i = 0; i < course->frame->arguments.first.variables; i++)
        if (main->parameters[i] != NOT_HELD && !stand_in(surveyor, held_value(surveyor, main->parameters[i])))
            return false;
    return survey_body(surveyor, main, true);
}

fusel_status call_survey(Context *cx, fusel_call *call, const fusel_tensor *inputs, Outline *outline) {
    OWN_THREAD_STATE(interrupt_flag());
    Frame *frame = call_enter(call);
    if (!frame) return OUT_OF_MEMORY();
    Error *callers_error = cx->error;
    cx->error = &frame->error;
    *outline = (Outline){.target = call->model->options.engine->target()};
    Course *course = course_begin(frame, call_procedure(call, inputs), &call->cache,
                                  &(fusel_host){.interrupt = interrupt_flag()});
    bool ok = course && survey(&(Surveyor){cx, course, outline, .error = &frame->error}, inputs);
    if (course) course_end(course, false);
    cx->error = callers_error;
    return call_leave(call, frame, ok);
}
