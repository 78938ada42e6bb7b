/* A result that only changes a part of an operand takes that operand's memory, if nothing else can see it. So
 * a loop that writes one row of a large state in each round does not copy the rest. What one plan shows is
 * tried in the segment's later runs. */
#include "runtime/procedure/course.h"

/* A smaller copy is quicker than the look. */
enum { SMALLEST_IN_PLACE = 16 << 10 };

/* The number of the feed that the node is an update of, or -1. */
static int updated_feed(const Node *node, int feed_count) {
    const Node *base = without_reshapes(node);
    while (base->prim == PRIM_UPDATE_SLICE || base->prim == PRIM_SCATTER)
        base = without_reshapes(base->inputs[0]);
    bool is_update =
        base->prim == PRIM_INPUT && base->slot < feed_count && shape_equal(&base->shape, &node->shape);
    return is_update && node_bytes(node) >= SMALLEST_IN_PLACE ? base->slot : -1;
}

static void forget_bases(Course *course, const Action *action, fusel_tensor *outputs) {
    for (int i = 0; i < action->output_count; i++) {
        course->bases[action->outputs[i]] = 0;
        outputs[i].dtype = FUSEL_NO_DTYPE;
    }
}

/* Two results may be one update, and only the first gets the operand. */
static bool is_offered(const Course *course, const Action *action, int output) {
    for (int i = 0; i < output; i++)
        if (course->bases[action->outputs[i]] == course->bases[action->outputs[output]]) return true;
    return false;
}

bool offer_in_place(Course *course, const Action *action, Frame *frame, fusel_tensor *outputs) {
    bool any = false;
    for (int i = 0; i < action->output_count; i++) {
        int base = course->bases[action->outputs[i]] - 1;
        if (base < 0 || !action->operands.last_use[base] || course->tensors[base].strided ||
            !value_is_sole(operand_value(course, &action->operands, base)) || is_offered(course, action, i))
            continue;
        outputs[i] = course->tensors[base];
        any = true;
    }
    if (!any ||
        (frame_load(frame, course->tensors, outputs, DATA_REQUIRED) && frame_find_plan(frame, course->cache)))
        return true;
    /* Another branch or size gives another shape. */
    forget_bases(course, action, outputs);
    if (frame->error.status != FUSEL_INVALID) return false;
    error_clear(&frame->error);
    return true;
}

void settle_in_place(Course *course, const Action *action, const Frame *frame, const fusel_tensor *outputs) {
    const Plan *plan = frame->current ? &frame->current->plan : NULL;
    const Plan **studied = &course->studied[action->segment->segment - 1];
    bool is_new = plan && plan != *studied;
    *studied = plan;
    for (int i = 0; i < action->output_count; i++) {
        int *base = &course->bases[action->outputs[i]];
        Value *value = &course->values[action->outputs[i]];
        const Node *result = is_new ? plan->results[frame->arguments.first.outputs + i] : NULL;
        if (*base && !value->tensor.dtype && outputs[i].data == course->tensors[*base - 1].data) {
            value_move(value, operand_value(course, &action->operands, *base - 1));
            value->lineage = (Lineage){0};
        } else if (result) {
            *base = updated_feed(result, action->operands.count) + 1;
        }
    }
}
