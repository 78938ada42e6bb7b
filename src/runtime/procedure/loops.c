/* Runs a loop. Between rounds, what it carries and what it has stacked are held in its own outputs. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/control.h"
#include "runtime/procedure/course.h"

typedef struct Looping {
    Course *course;
    const Action *action;
    const Subgraph *form;
    const Body *body;
    Error *error;
    bool maps; /* it slices sequences, and gathers its results in sequences */
    int64_t round, limit;
} Looping;

#define LOOP_FAIL(loop, ...) \
    error_at((loop)->error, FUSEL_INVALID, &(loop)->action->node->origin, __VA_ARGS__)

static Value *operand(const Looping *loop, int at) {
    return operand_value(loop->course, &loop->action->operands, at);
}

static Value *output(const Looping *loop, int at) {
    return &loop->course->values[loop->action->outputs[at]];
}

/* NULL if the body does not read it. */
static Value *parameter(const Looping *loop, int at) {
    int held = loop->body->parameters[at];
    return held == NOT_HELD ? NULL : &loop->course->values[held];
}

/* An absent value leaves `number` as it is. */
static bool read_number(const Looping *loop, const Value *value, const char *what, int64_t *number) {
    if (!value) return true;
    const Tensor *tensor = &value->tensor;
    if (!value_is_tensor(value) || !dtype_is(tensor->dtype, KIND_BITS) || tensor_count(tensor) != 1)
        return LOOP_FAIL(loop, "its %s is %s%s, where one integer or truth value is needed", what,
                         value_kind_name(value), shape_text(&tensor->shape).text);
    *number = tensor->dtype == FUSEL_BOOL
                  ? *(const uint8_t *)tensor->data
                  : scalar_to_int(tensor->dtype, scalar_load(tensor->dtype, tensor->data, 0));
    return true;
}

/* There is a round for each slice. */
static bool count_slices(Looping *loop) {
    for (int i = 0; i < loop->form->sliced_count; i++) {
        Value *whole = operand(loop, LOOP_STATE + loop->form->carried_count + i);
        if (!make_plain(loop->course, whole)) return false;
        if (loop->maps && i > 0 && value_is_tensor(whole)) continue;
        if (loop->maps ? whole->tensor.dtype != FUSEL_SEQUENCE
                       : !value_is_tensor(whole) || !whole->tensor.shape.rank)
            return LOOP_FAIL(loop, "cannot go through %s%s", value_kind_name(whole),
                             value_is_tensor(whole) ? shape_text(&whole->tensor.shape).text : "");
        int64_t count = loop->maps ? value_sequence(whole)->count : whole->tensor.shape.dims[0];
        if (i > 0 && count != loop->limit)
            return LOOP_FAIL(loop, "goes through inputs of different lengths, %" PRId64 " and %" PRId64,
                             loop->limit, count);
        loop->limit = count;
    }
    return true;
}

static bool set_parameters(const Looping *loop) {
    static const bool going = true;
    Pool *pool = &loop->course->pool;
    Value *round = parameter(loop, LOOP_ROUND), *condition = parameter(loop, LOOP_CONDITION);
    if (round) {
        int64_t *number = value_allocate(pool, round, FUSEL_INT64, &(Shape){0});
        if (!number) return false;
        *number = loop->round;
    }
    if (condition) condition->tensor = (Tensor){.dtype = FUSEL_BOOL, .data = &going};
    for (int i = 0; i < loop->form->carried_count; i++) {
        Value *state = parameter(loop, LOOP_STATE + i);
        if (state) value_move(state, output(loop, i));
        if (!state) value_drop(pool, output(loop, i));
        if (state && state->lineage.extensions && !make_room_for_state(loop->course, state)) return false;
    }
    for (int i = 0, at = LOOP_STATE + loop->form->carried_count; i < loop->form->sliced_count; i++, at++) {
        const Value *whole = operand(loop, at);
        if (!parameter(loop, at)) continue;
        if (loop->maps)
            value_share(parameter(loop, at),
                        value_is_tensor(whole) ? whole : &value_sequence(whole)->items[loop->round]);
        else
            value_share_row(parameter(loop, at), whole, loop->round);
    }
    return true;
}

static bool start_stack(const Looping *loop, Value *stack, DType dtype, const Shape *row) {
    if (row->rank >= MAX_RANK)
        return error_at(loop->error, FUSEL_UNSUPPORTED, &loop->action->node->origin,
                        "rank %d is above the limit of %d", row->rank + 1, MAX_RANK);
    Shape shape = {.rank = MAX(row->rank, 0) + 1};
    for (int axis = 0; axis < row->rank; axis++) shape.dims[axis + 1] = MAX(row->dims[axis], 0);
    return value_allocate(&loop->course->pool, stack, dtype, &shape) != NULL;
}

static bool stack_row(const Looping *loop, Value *stack, const Value *row) {
    const Tensor *tensor = &row->tensor;
    if (!loop->round && !start_stack(loop, stack, tensor->dtype, &tensor->shape)) return false;
    const Shape *shape = &stack->tensor.shape;
    bool fits = tensor->dtype == stack->tensor.dtype && tensor->shape.rank + 1 == shape->rank;
    for (int axis = 0; fits && axis < tensor->shape.rank; axis++)
        fits = tensor->shape.dims[axis] == shape->dims[axis + 1];
    if (!fits)
        return LOOP_FAIL(loop, "cannot stack %s%s, the result of round %" PRId64 ", on %s%s",
                         dtype_name(tensor->dtype), shape_text(&tensor->shape).text, loop->round,
                         dtype_name(stack->tensor.dtype), shape_text(shape).text);
    bool is_counted = loop->form->sliced_count > 0 || !operand(loop, LOOP_CONDITION);
    void *place = value_add_row(&loop->course->pool, stack, is_counted ? loop->limit : 0);
    if (place && tensor_count(tensor)) memcpy(place, tensor->data, (size_t)tensor_bytes(tensor));
    return place != NULL;
}

static bool gather_item(const Looping *loop, Value *gathered, const Value *item) {
    Pool *pool = &loop->course->pool;
    if (!loop->round && !sequence_new(pool, gathered, loop->limit)) return false;
    Sequence *sequence = sequence_resize(pool, gathered, loop->round + 1);
    if (!sequence) return false;
    sequence->dtype = item->tensor.dtype;
    value_share(&sequence->items[loop->round], item);
    return true;
}

static bool take_results(const Looping *loop, int64_t *going) {
    const Operands *results = &loop->body->results;
    if (!read_number(loop, operand_value(loop->course, results, RESULT_CONDITION), "condition", going))
        return false;
    for (int i = 0; i < results->count - RESULT_STATE; i++) {
        Value *result = operand_value(loop->course, results, RESULT_STATE + i);
        if (i < loop->form->carried_count)
            take_operand(loop->course, results, RESULT_STATE + i, output(loop, i));
        else if (!value_is_tensor(result))
            return LOOP_FAIL(loop, "cannot stack %s", value_kind_name(result));
        else if (loop->action->wanted[i] &&
                 !(make_plain(loop->course, result) &&
                   (loop->maps ? gather_item : stack_row)(loop, output(loop, i), result)))
            return false;
    }
    drop_values(loop->course, loop->body->drops);
    return true;
}

/* With no round to show what the rows are like, their declared or inferred type must do. */
static bool stack_nothing(const Looping *loop) {
    for (int i = loop->form->carried_count; i < loop->body->results.count - RESULT_STATE; i++) {
        PartialType row = subgraph_result_type(loop->form, RESULT_STATE + i);
        if (!loop->action->wanted[i]) continue;
        if (loop->form->stacks_states)
            row =
                (PartialType){.dtype = output(loop, 0)->tensor.dtype, .shape = output(loop, 0)->tensor.shape};
        if (loop->maps) {
            if (!sequence_new(&loop->course->pool, output(loop, i), 0)) return false;
        } else if (!row.dtype) {
            return LOOP_FAIL(loop, "has no rounds, and the model does not give the dtype of output %d", i);
        } else if (!start_stack(loop, output(loop, i), row.dtype, &row.shape)) {
            return false;
        }
    }
    return true;
}

bool run_loop(Course *course, const Action *action) {
    Looping loop = {course,
                    action,
                    action->node->subgraphs,
                    action->bodies,
                    &course->frame->error,
                    action->node->op->variant == LOOP_OVER_SEQUENCES,
                    .limit = INT64_MAX};
    int64_t going = true;
    if (!load_operands(course, &action->operands, true) ||
        !read_number(&loop, operand(&loop, LOOP_LIMIT), "trip count", &loop.limit) ||
        !read_number(&loop, operand(&loop, LOOP_CONDITION), "condition", &going) || !count_slices(&loop))
        return false;
    for (int i = 0; i < loop.form->carried_count; i++)
        take_operand(course, &action->operands, LOOP_STATE + i, output(&loop, i));
    for (; going && loop.round < loop.limit; loop.round++) {
        if (course->caller.interrupt && *course->caller.interrupt)
            return error_set(loop.error, FUSEL_INTERRUPTED, "interrupted");
        if (!set_parameters(&loop) || !run_body(course, loop.body) || !take_results(&loop, &going))
            return false;
    }
    return loop.round > 0 || stack_nothing(&loop);
}
