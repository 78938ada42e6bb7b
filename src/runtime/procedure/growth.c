/* Passes the room after a call's feeds on to the segment that can use it, and its growth back to the caller.
 */
#include "runtime/procedure/course.h"

bool hold_growing_feed(Course *course, int feed, const Region *region, Value *value) {
    if (!course->caller.growth) return hold_region(course, region, value);
    bool has_room = course->caller.growth[feed].capacity && region->count && region_on_host(region) &&
                    region->dtype != FUSEL_BOOL;
    if (has_room)
        value->tensor = (Tensor){region->dtype, region->shape, course->feeds[feed].data};
    else if (!hold_region(course, region, value))
        return false;
    course->unused_rooms[feed] = has_room;
    value->lineage = (Lineage){feed + 1, -1, has_room};
    return true;
}

void describe_strides(const Course *course, const Value *value, fusel_tensor *tensor) {
    tensor->strided = value->lineage.is_strided;
    if (!tensor->strided) return;
    const fusel_tensor *feed = &course->feeds[value->lineage.feed - 1];
    Tensor dense = tensor_from_public(feed);
    shape_strides(&dense.shape, tensor->strides);
    for (int axis = 0; feed->strided && axis < feed->rank; axis++)
        tensor->strides[axis] = feed->strides[axis];
}

static int feed_of_operand(const Course *course, const Action *action, int operand) {
    const Lineage *lineage = &operand_value(course, &action->operands, operand)->lineage;
    return lineage->axis < 0 ? lineage->feed - 1 : -1;
}

void offer_rooms(Course *course, const Action *action) {
    for (int i = 0; i < action->operands.count; i++) {
        int feed = feed_of_operand(course, action, i);
        course->growths[i] = (fusel_growth){0};
        if (feed < 0 || !course->unused_rooms[feed]) continue;
        course->growths[i].capacity = course->caller.growth[feed].capacity;
        course->growths[i].axis = course->caller.growth[feed].axis;
        course->unused_rooms[feed] = false;
    }
}

/* A room that no result lies in is free for a later segment. */
void take_growths(Course *course, const Action *action, const fusel_tensor *outputs) {
    for (int i = 0; i < action->operands.count; i++) {
        const fusel_growth *growth = &course->growths[i];
        int feed = feed_of_operand(course, action, i);
        bool in_place = growth->continued && outputs[growth->output].data == course->tensors[i].data;
        if (growth->capacity) course->unused_rooms[feed] = !in_place;
        if (feed < 0 || !growth->continued) continue;
        Value *value = &course->values[action->outputs[growth->output]];
        if (in_place) value->tensor = tensor_from_public(&outputs[growth->output]);
        value->lineage = (Lineage){feed + 1, (int8_t)growth->axis, in_place};
    }
}

void report_growth(Course *course, int output, const Value *value) {
    Lineage lineage = value->lineage;
    fusel_growth *growth =
        lineage.feed && lineage.axis >= 0 ? &course->caller.growth[lineage.feed - 1] : NULL;
    if (growth && !growth->continued) *growth = (fusel_growth){growth->capacity, lineage.axis, true, output};
}

bool stays_in_place(const Course *course, int output, const Value *value) {
    const fusel_growth *growth =
        value->lineage.is_strided ? &course->caller.growth[value->lineage.feed - 1] : NULL;
    return growth && growth->continued && growth->output == output;
}
