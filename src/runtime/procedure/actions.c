/* Runs a body's actions: segments, host operators and branches. */
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "lower/columns.h"
#include "lower/hosted.h"
#include "ops/control.h"
#include "runtime/procedure/course.h"
#include "runtime/profile.h"
#include "runtime/run.h"

void drop_values(Course *course, HeldList list) {
    for (int i = 0; i < list.count; i++) value_drop(&course->pool, &course->values[list.items[i]]);
}

/* Variables */

static int variable_slot(const Course *course, int variable) {
    return course->frame->arguments.first.variables + variable;
}

static const Region *variable_region(const Course *course, int variable) {
    return &slot_variable(&course->frame->arguments, variable_slot(course, variable))->value;
}

static bool is_written(const Course *course, int variable) {
    return course->frame->arguments.selection->variables.items[variable].written;
}

static bool make_own(Course *course, Value *value) {
    Tensor borrowed = value->tensor;
    return value->block || value_copy(&course->pool, value, &borrowed);
}

bool load_operands(Course *course, const Operands *operands, bool to_keep) {
    for (int i = 0; operands->variables && i < operands->count; i++) {
        int variable = operands->variables[i];
        if (variable == NO_VARIABLE) continue;
        const Region *region = variable_region(course, variable);
        Value *value = operand_value(course, operands, i);
        if (!region->dtype || (!region->start && region->count))
            return subject_fail(slot_subject(&course->frame->arguments, variable_slot(course, variable)),
                                course->cx.error, FUSEL_INVALID, "has no value yet");
        if (!hold_region(course, region, value)) return false;
        if (to_keep && is_written(course, variable) && !make_own(course, value)) return false;
    }
    return true;
}

/* Stores what an operator wrote to a copy of a variable, and copies its results that are views of one. */
static bool settle_variables(Course *course, const Action *action) {
    for (int i = 0; action->operands.variables && i < action->operands.count; i++) {
        int variable = action->operands.variables[i];
        if (variable == NO_VARIABLE || !is_written(course, variable)) continue;
        const Region *region = variable_region(course, variable);
        const Value *value = course->operands[i];
        Region copy;
        region_dense(&copy, (void *)value->tensor.data, region->dtype, &region->shape);
        if (operator_writes(action->node->op, i) && value->block &&
            !storage_transfer(region, &copy, course->cx.error))
            return false;
        for (int k = 0; k < action->output_count; k++) {
            uintptr_t offset = (uintptr_t)course->outputs[k]->tensor.data - (uintptr_t)region->start;
            if (action->wanted[k] && offset < (uintptr_t)region_bytes(region) &&
                !make_own(course, course->outputs[k]))
                return false;
        }
    }
    return true;
}

/* Segments */

void *lend_to_segment(void *user, int output, const fusel_tensor *type, size_t bytes) {
    Course *course = user;
    Tensor tensor = tensor_from_public(type);
    (void)bytes;
    if (output < 0) return value_allocate(&course->pool, &course->workspace, tensor.dtype, &tensor.shape);
    int held = course->action->outputs[output];
    void *memory = course->fetch_of[held] ? output_memory(course, held, type) : NULL;
    if (memory) {
        tensor.data = memory;
        course->values[held].tensor = tensor;
    }
    if (memory || course->frame->error.status) return memory;
    return value_allocate(&course->pool, &course->values[held], tensor.dtype, &tensor.shape);
}

Frame *load_segment(Course *course, const Action *action) {
    const Selection *segment = action->segment;
    Error *error = &course->frame->error;
    for (int i = 0; i < action->operands.count; i++) {
        const Value *value = operand_value(course, &action->operands, i);
        fusel_tensor *tensor = &course->tensors[i];
        if (!value_is_tensor(value)) {
            error_at(error, FUSEL_INVALID, &segment->feeds.items[i].port.node->origin,
                     "gives %s, which is read as a tensor", value_kind_name(value));
            return NULL;
        }
        tensor->data = (void *)value->tensor.data;
        tensor->dtype = value->tensor.dtype;
        tensor->rank = value->tensor.shape.rank;
        for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = value->tensor.shape.dims[axis];
        describe_strides(course, value, tensor);
    }
    Frame **frame = &course->frames[segment->segment - 1];
    if (!*frame) *frame = frame_new(course->frame->arguments.model, segment);
    if (!*frame) {
        error_set(error, FUSEL_NO_MEMORY, "out of memory for a segment");
        return NULL;
    }
    error_clear(&(*frame)->error);
    (*frame)->root = course->frame->root;
    (*frame)->device.queue.stream = course->frame->device.queue.stream;
    return *frame;
}

static bool run_segment(Course *course, const Action *action) {
    if (action->only_appends && try_append(course, action)) return !course->frame->error.status;
    Frame *frame = load_segment(course, action);
    if (!frame) return false;
    fusel_tensor *outputs = course->tensors + course->procedure->most_operands;
    for (int i = 0; i < action->output_count; i++) outputs[i].dtype = FUSEL_NO_DTYPE;
    course->action = action;
    course->lender.growth = action->extends && !frame_has_queue(frame) ? course->growths : NULL;
    if (course->lender.growth) offer_rooms(course, action);
    bool changed = false;
    bool done = offer_in_place(course, action, frame, outputs) &&
                frame_run(frame, course->cache, course->tensors, outputs, &course->lender, &changed);
    course->changed |= changed && writes_variables(action->segment);
    if (done) settle_in_place(course, action, frame, outputs);
    if (course->workspace.block) value_drop(&course->pool, &course->workspace);
    if (done && course->lender.growth && !take_growths(course, action, outputs)) return false;
    if (done && action->only_appends) study_append(course, action, frame);
    if (done) return !course->frame->error.status;
    return error_set(&course->frame->error, frame->error.status, "%s", frame->error.message);
}

/* Host operators */

static bool check_results(Course *course, Hosting *hosting, const Action *action) {
    for (int i = 0; i < action->output_count; i++)
        if (action->wanted[i] && !course->outputs[i]->tensor.dtype)
            return error_at(course->cx.error, FUSEL_UNSUPPORTED, &action->node->origin,
                            "output %d is not supported", i);
    bool *proven = &course->proven[action->outputs[0]];
    if (!*proven) *proven = require_read_on_host(hosting->cx, action->node, hosting->reads->attributes);
    return *proven;
}

static bool run_operator(Course *course, const Action *action) {
    const ModelNode *node = action->node;
    bool takes_containers = node->op->flags & OP_TAKES_CONTAINERS;
    NodeReads reads = {0};
    Hosting hosting = {&course->cx,       node,
                       node->input_count, node->output_count,
                       course->inputs,    course->caller.interrupt,
                       &course->threads,  &reads,
                       &course->pool,     course->operands,
                       course->outputs,   action->operands.last_use,
                       action->wanted,    &course->workspace};
    if (!load_operands(course, &action->operands, takes_containers)) return false;
    for (int i = 0; i < node->input_count; i++) {
        Value *value = course->operands[i] = operand_value(course, &action->operands, i);
        course->inputs[i] = value ? &value->tensor : NULL;
        if (value && !takes_containers && !value_is_tensor(value)) return host_tensor(&hosting, i);
    }
    for (int i = node->input_count; i < node->op->max_inputs; i++) course->inputs[i] = NULL;
    for (int i = 0; i < action->output_count; i++) course->outputs[i] = &course->values[action->outputs[i]];
    double start = course->caller.profile ? clock_seconds() : 0;
    bool done = run_hosted(&hosting) && context_ok(hosting.cx);
    if (done && course->caller.profile) profile_add_operator(course->caller.profile, &node->origin, start);
    course->changed |= done && (node->op->writes || node->op->flags & OP_CHANGES_TABLE);
    if (course->workspace.block) value_drop(&course->pool, &course->workspace);
    return done && check_results(course, &hosting, action) && settle_variables(course, action) &&
           (!course->cx.bytes || storage_check_limit((int64_t)course->cx.bytes + course->pool.held_bytes,
                                                     course->pool.limit, course->cx.error));
}

/* Branches */

static bool run_branch(Course *course, const Action *action) {
    int which;
    if (!load_operands(course, &action->operands, false) ||
        !choose_branch(action->node, &operand_value(course, &action->operands, 0)->tensor, &which,
                       &course->frame->error))
        return false;
    const Body *body = &action->bodies[which];
    if (!run_body(course, body)) return false;
    for (int i = 0; i < body->results.count; i++)
        take_operand(course, &body->results, i, &course->values[action->outputs[i]]);
    drop_values(course, body->drops);
    return true;
}

bool run_action(Course *course, const Action *action) {
    switch (action->kind) {
    case ACTION_SEGMENT: return run_segment(course, action);
    case ACTION_OPERATOR: return run_operator(course, action);
    case ACTION_BRANCH: return run_branch(course, action);
    case ACTION_LOOP: return run_loop(course, action);
    }
    return false;
}

bool run_body(Course *course, const Body *body) {
    for (int i = 0; i < body->actions.count; i++) {
        const Action *action = &body->actions.items[i];
        if (course->has_lineages && action->kind == ACTION_OPERATOR && !make_operands_plain(course, action))
            return false;
        if (action->fan && try_fan(course, action)) {
            i += action->fan->action_count - 1;
            continue;
        }
        if (!run_action(course, action)) return false;
        drop_values(course, action->drops);
    }
    return load_operands(course, &body->results, true);
}
