/* Values that grow in place: in the room after a call's feed, or in room that a loop makes for its state. The
 * values in one room differ only in length, and it is offered only after the longest, so none ever changes.
 *
 * Where a value lies follows from the run's inputs alone, since its strides can decide the order of a sum. */
#include <string.h>

#include "base/numbers.h"
#include "bind/bind.h"
#include "lower/columns.h"
#include "runtime/procedure/course.h"

/* A state that is made anew in each round, from parts that do not grow, is extended once. */
enum { EXTENSIONS_OF_A_GROWING_STATE = 2 };

bool hold_growing_feed(Course *course, int feed, const Region *region, Value *value) {
    if (!course->caller.growth) return hold_region(course, region, value);
    const fusel_growth *growth = &course->caller.growth[feed];
    bool has_room = growth->capacity && growth->axis >= 0 && growth->axis < region->shape.rank &&
                    region->count && region_on_host(region) && region->dtype != FUSEL_BOOL;
    if (has_room)
        value->tensor = (Tensor){region->dtype, region->shape, course->feeds[feed].data};
    else if (!hold_region(course, region, value))
        return false;
    value->lineage = (Lineage){.feed = feed + 1};
    if (!has_room) return true;
    value->lineage.axis = (int8_t)growth->axis;
    value->lineage.capacity = growth->capacity;
    course->used_rooms[feed] = region->shape.dims[growth->axis];
    return true;
}

static bool lies_in_feed(const Value *value) {
    return value->lineage.capacity && !value->block;
}

static int64_t length_of(const Value *value) {
    return value->tensor.shape.dims[value->lineage.axis];
}

void describe_strides(const Course *course, const Value *value, fusel_tensor *tensor) {
    tensor->strided = value->lineage.capacity != 0;
    if (!tensor->strided) return;
    const fusel_tensor *feed = lies_in_feed(value) ? &course->feeds[value->lineage.feed - 1] : NULL;
    Shape room = feed ? tensor_from_public(feed).shape : value->tensor.shape;
    if (!feed) room.dims[value->lineage.axis] = value->lineage.capacity;
    shape_strides(&room, tensor->strides);
    for (int axis = 0; feed && feed->strided && axis < feed->rank; axis++)
        tensor->strides[axis] = feed->strides[axis];
}

fusel_tensor describe_value(const Course *course, const Value *value) {
    fusel_tensor tensor = {(void *)value->tensor.data, value->tensor.dtype, .rank = value->tensor.shape.rank};
    memcpy(tensor.shape, value->tensor.shape.dims, (size_t)tensor.rank * sizeof *tensor.shape);
    describe_strides(course, value, &tensor);
    return tensor;
}

bool find_region(const Course *course, const Value *value, Region *region) {
    fusel_tensor tensor = describe_value(course, value);
    return region_from_tensor(region, &tensor, DATA_REQUIRED, (Subject){"value", "that grows"},
                              course->cx.error);
}

/* To a block of its own, which is dense if `capacity` is 0. */
static bool move_value(Course *course, Value *value, int64_t capacity) {
    Value moved = {0};
    Region from, to;
    if (!value_allocate_with_room(&course->pool, &moved, &value->tensor,
                                  capacity ? capacity : length_of(value), value->lineage.axis))
        return false;
    moved.lineage = value->lineage;
    moved.lineage.capacity = capacity;
    bool done = find_region(course, value, &from) && find_region(course, &moved, &to) &&
                storage_transfer(&to, &from, course->cx.error);
    value_drop(&course->pool, value);
    value_move(value, &moved);
    return done;
}

bool make_plain(Course *course, Value *value) {
    Region region;
    /* Other columns may be reading one that is plain already. */
    if (!value->lineage.feed && !value->lineage.extensions && !value->lineage.capacity) return true;
    if (value->lineage.capacity &&
        !(find_region(course, value, &region) && (region.dense || move_value(course, value, 0))))
        return false;
    value->lineage = (Lineage){0};
    return true;
}

bool make_operands_plain(Course *course, const Action *first) {
    for (const Action *action = first; action < first + (first->fan ? first->fan->action_count : 1); action++)
        for (int i = 0; i < action->operands.count; i++) {
            Value *value = operand_value(course, &action->operands, i);
            if (value && !make_plain(course, value)) return false;
        }
    return true;
}

static bool has_free_room(const Course *course, const Value *value) {
    if (lies_in_feed(value)) return course->used_rooms[value->lineage.feed - 1] == length_of(value);
    return value->lineage.capacity && value_ends_its_block(value);
}

bool make_room_for_state(Course *course, Value *value) {
    if (value->lineage.extensions < EXTENSIONS_OF_A_GROWING_STATE || !tensor_count(&value->tensor) ||
        (has_free_room(course, value) && length_of(value) < value->lineage.capacity))
        return true;
    return move_value(course, value, 2 * length_of(value));
}

/* Segments */

void offer_rooms(Course *course, const Action *action) {
    for (int i = 0; i < action->operands.count; i++) {
        const Value *value = operand_value(course, &action->operands, i);
        bool is_free = has_free_room(course, value);
        for (int k = 0; is_free && k < i; k++)
            is_free = !course->growths[k].capacity || course->tensors[k].data != value->tensor.data;
        course->growths[i] =
            (fusel_growth){is_free ? value->lineage.capacity : 0, .axis = value->lineage.axis};
    }
}

static Lineage extended(Lineage lineage, int axis) {
    if (lineage.extensions && lineage.axis != axis) lineage = (Lineage){0};
    return (Lineage){.feed = lineage.feed,
                     .axis = (int8_t)axis,
                     .extensions = (uint8_t)MIN(lineage.extensions + 1, UINT8_MAX)};
}

/* `longer` is `value` and more, in its room. */
static bool take_room(Course *course, Value *longer, const Value *value, int64_t length) {
    value_share(longer, value);
    longer->tensor.shape.dims[value->lineage.axis] = length;
    longer->lineage = extended(value->lineage, value->lineage.axis);
    longer->lineage.capacity = value->lineage.capacity;
    if (!lies_in_feed(value)) return value_fill_block(&course->pool, longer);
    course->used_rooms[value->lineage.feed - 1] = length;
    return true;
}

bool take_growths(Course *course, const Action *action, const fusel_tensor *outputs) {
    for (int i = 0; i < action->operands.count; i++) {
        const fusel_growth *growth = &course->growths[i];
        if (!growth->continued) continue;
        course->has_lineages = true;
        const Value *value = operand_value(course, &action->operands, i);
        const fusel_tensor *output = &outputs[growth->output];
        Value *longer = &course->values[action->outputs[growth->output]];
        if (!growth->capacity || output->data != value->tensor.data)
            longer->lineage = extended(value->lineage, growth->axis);
        else if (!take_room(course, longer, value, output->shape[growth->axis]))
            return false;
    }
    return true;
}

/* Appending. Once a plan has shown what such a segment does, the host does that while the room lasts. */

void study_append(Course *course, const Action *action, const Frame *frame) {
    const Plan *plan = frame->current ? &frame->current->plan : NULL;
    const Growth *growth = plan && plan->growths.count == 1 ? plan->growths.items : NULL;
    if (!growth || growth->input != 0 || growth->in_place || action->segment->variables.count ||
        growth->node->input_count != action->operands.count || bind_register_count(plan->graph->bind))
        return;
    for (int i = 1; i < action->operands.count; i++)
        if (growth->node->inputs[i]->prim != PRIM_INPUT || growth->node->inputs[i]->slot != i) return;
    course->appends[action->segment->segment - 1] = (KnownAppend){growth->node->shape.rank, growth->axis};
}

static bool can_follow(const Value *part, const Tensor *tensor, int axis) {
    const Shape *shape = &part->tensor.shape;
    bool fits =
        !part->lineage.capacity && part->tensor.dtype == tensor->dtype && shape->rank == tensor->shape.rank;
    for (int i = 0; fits && i < shape->rank; i++)
        fits = i == axis ? shape->dims[i] > 0 : shape->dims[i] == tensor->shape.dims[i];
    return fits;
}

bool try_append(Course *course, const Action *action) {
    KnownAppend known = course->appends[action->segment->segment - 1];
    if (!known.rank) return false;
    const Value *value = operand_value(course, &action->operands, 0);
    const Tensor *tensor = &value->tensor;
    if (known.rank != tensor->shape.rank || known.axis != value->lineage.axis || !value->block ||
        !has_free_room(course, value))
        return false;
    int64_t length = length_of(value), rows = axes_volume(tensor->shape.dims, ALL_AXES(known.axis));
    int64_t slice = tensor_bytes(tensor) / rows / length, capacity = value->lineage.capacity;
    for (int i = 1; i < action->operands.count; i++) {
        const Value *part = operand_value(course, &action->operands, i);
        if (!can_follow(part, tensor, known.axis)) return false;
        int64_t more = part->tensor.shape.dims[known.axis];
        if (more > capacity - length) return false;
        for (int64_t row = 0; row < rows; row++)
            memcpy((char *)tensor->data + (row * capacity + length) * slice,
                   (const char *)part->tensor.data + row * more * slice, (size_t)(more * slice));
        length += more;
    }
    take_room(course, &course->values[action->outputs[0]], value, length);
    return true;
}

/* The caller */

void report_growth(Course *course, int output, const Value *value) {
    Lineage lineage = value->lineage;
    fusel_growth *growth =
        lineage.feed && lineage.extensions ? &course->caller.growth[lineage.feed - 1] : NULL;
    if (growth && !growth->continued) *growth = (fusel_growth){growth->capacity, lineage.axis, true, output};
}

bool stays_in_place(const Course *course, int output, const Value *value) {
    const fusel_growth *growth = lies_in_feed(value) ? &course->caller.growth[value->lineage.feed - 1] : NULL;
    return growth && growth->continued && growth->output == output;
}
