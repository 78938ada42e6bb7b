/* Feeds that have room after them, and the outputs that continue them. */
#include "runtime/frame.h"

/* The feed as it would be with this extent on the axis, in the same memory. */
static fusel_tensor lengthened(const fusel_tensor *feed, int axis, int64_t extent) {
    fusel_tensor longer = *feed;
    if (!feed->strided) {
        Tensor dense = tensor_from_public(feed);
        shape_strides(&dense.shape, longer.strides);
    }
    longer.strided = true;
    longer.shape[axis] = extent;
    return longer;
}

static bool take_room(Frame *frame, int slot, const fusel_tensor *feed, const fusel_growth *growth) {
    Arguments *arguments = &frame->arguments;
    Region *region = &arguments->regions[slot];
    Subject subject = slot_subject(arguments, slot);
    if (growth->axis < 0 || growth->axis >= feed->rank || growth->capacity < feed->shape[growth->axis])
        return subject_fail(subject, &frame->error, FUSEL_MISUSE,
                            "is given a capacity on an axis that it lacks, or one below its extent");
    /* Bools may have been mended in a copy. */
    if (!region->count || !region_on_host(region) || region->dtype == FUSEL_BOOL) return true;
    fusel_tensor room = lengthened(feed, growth->axis, growth->capacity);
    if (!region_from_tensor(region, &room, DATA_REQUIRED, subject, &frame->error) ||
        !region_check_writable(region, subject, &frame->error))
        return false;
    arguments->slots[slot] = region->start;
    frame->room_uses[slot] = (RoomUse){growth->axis, feed->shape[growth->axis]};
    arguments->room_uses = frame->room_uses;
    return true;
}

bool frame_take_rooms(Frame *frame, const fusel_tensor *inputs, const fusel_growth *growth) {
    for (int slot = 0; slot < frame->arguments.first.variables; slot++) {
        frame->room_uses[slot] = (RoomUse){0};
        if (growth[slot].capacity && !take_room(frame, slot, &inputs[slot], &growth[slot])) return false;
    }
    return true;
}

void frame_report_growth(const Frame *frame, const fusel_tensor *inputs, fusel_tensor *outputs,
                         fusel_growth *growth) {
    const Plan *plan = &frame->current->plan;
    for (int i = 0; i < plan->growths.count; i++) {
        const Growth *found = &plan->growths.items[i];
        int output = found->output - frame->arguments.first.outputs;
        if (found->node->dtype == FUSEL_BOOL) continue;
        growth[found->input] = (fusel_growth){growth[found->input].capacity, found->axis, true, output};
        if (found->in_place)
            outputs[output] =
                lengthened(&inputs[found->input], found->axis, found->node->shape.dims[found->axis]);
    }
}
