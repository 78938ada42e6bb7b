/* From a run's arguments to its plan. */
#include "runtime/frame.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/thread_state.h"
#include "runtime/booleans.h"
#include "runtime/procedure/course.h"
#include "runtime/queued_run.h"

enum { MAX_KEY_WORDS_PER_SLOT = 2 + 2 * MAX_RANK };

/* Bind runs on the host, so it can read a device's memory only by waiting for a copy. */
static bool fetch_slot(void *source, int slot) {
    Frame *frame = source;
    const Region *region = &frame->arguments.regions[slot];
    if (frame->arguments.slots[slot] || !region->start) return true;
    Reserve *copy = &frame->device.fetched[slot];
    if (!reserve_at_least(copy, region_bytes(region), &frame->error) ||
        !queued_run_fetch(frame, region, copy->memory))
        return false;
    frame->arguments.slots[slot] = copy->memory;
    return true;
}

Frame *frame_new(const fusel_model *model, const Selection *selection) {
    Frame *frame = memory_allocate(sizeof *frame);
    if (!frame) return NULL;
    *frame = (Frame){
        .cx = {.error = &frame->error}, .threads.count = 1, .device.kind = model->options.engine->device};
    frame->root = frame;
    Context *cx = &frame->cx;
    SlotNumbers first = slot_numbers(selection);
    frame->arguments = (Arguments){model,
                                   selection,
                                   first,
                                   NEW_ARRAY(cx, Region, first.count),
                                   NEW_ARRAY(cx, void *, first.count),
                                   NEW_ARRAY(cx, int, first.count),
                                   .fetch = fetch_slot,
                                   .source = frame};
    frame->device.fetched = NEW_ARRAY(cx, Reserve, first.count);
    frame->mended = NEW_ARRAY(cx, MendedBooleans, first.outputs);
    frame->room_uses = NEW_ARRAY(cx, RoomUse, first.variables);
    frame->trend.feeds = NEW_ARRAY(cx, FeedTrend, first.variables);
    frame->key.words = NEW_ARRAY(cx, int64_t, 2 + (size_t)first.count * MAX_KEY_WORDS_PER_SLOT);
    frame->extents = NEW_ARRAY(cx, ByteRange, first.count);
    if (context_ok(cx)) return frame;
    frame_free(frame);
    return NULL;
}

void frame_trim(Frame *frame) {
    if (frame->course) course_trim(frame->course);
    reserve_trim(&frame->workspace);
    reserve_trim(&frame->scratch);
    reserve_trim(&frame->snapshots);
}

void frame_free(Frame *frame) {
    if (frame->course) course_free(frame->course);
    cached_plan_drop(frame->current);
    if (frame_has_queue(frame)) queued_run_release(frame);
    for (int slot = 0; frame->device.fetched && slot < frame->arguments.first.count; slot++)
        storage_free(frame->device.fetched[slot].memory);
    for (int slot = 0; frame->mended && slot < frame->arguments.first.outputs; slot++)
        storage_free(frame->mended[slot].copy.memory);
    storage_free(frame->workspace.memory);
    storage_free(frame->scratch.memory);
    storage_free(frame->snapshots.memory);
    storage_free(frame->launch_times.memory);
    context_release(&frame->cx);
    memory_free(frame);
}

static void unlock_variables_before(const Frame *frame, int end) {
    for (int slot = frame->arguments.first.variables; slot < end; slot++)
        lock_give(&slot_variable(&frame->arguments, slot)->lock);
}

bool frame_lock_variables(const Frame *frame) {
    for (int slot = frame->arguments.first.variables; slot < frame->arguments.first.outputs; slot++) {
        if (lock_take_unless_interrupted(&slot_variable(&frame->arguments, slot)->lock)) continue;
        unlock_variables_before(frame, slot);
        return false;
    }
    return true;
}

void frame_unlock_variables(const Frame *frame) {
    unlock_variables_before(frame, frame->arguments.first.outputs);
}

/* A variable's own memory was mended when it was set. */
static bool mend_booleans(Frame *frame, int slot) {
    Arguments *arguments = &frame->arguments;
    Region *region = &arguments->regions[slot];
    MendedBooleans *mended = &frame->mended[slot];
    mended->original = NULL;
    bool is_ours = slot >= arguments->first.variables && !slot_variable(arguments, slot)->bound;
    if (is_ours || !booleans_need_mending(region, &frame->threads)) return true;
    if (!reserve_at_least(&mended->copy, region_bytes(region), &frame->error)) return false;
    booleans_mend(region, mended->copy.memory);
    mended->original = region->start;
    region->start = mended->copy.memory;
    return true;
}

/* What the plan updates must be the caller's own memory, which is then mended where it is. */
static void return_to_updated_booleans(Frame *frame) {
    Arguments *arguments = &frame->arguments;
    for (int slot = 0; slot < arguments->first.outputs; slot++) {
        char *original = frame->mended[slot].original;
        if (!original || !frame->current->plan.results[slot]) continue;
        booleans_mend(&arguments->regions[slot], original);
        arguments->slots[slot] = arguments->regions[slot].start = original;
    }
}

static bool load_variable(Frame *frame, int slot, DataNeed need) {
    const Region *value = &slot_variable(&frame->arguments, slot)->value;
    frame->arguments.regions[slot] = *value;
    return value->start || !value->count || need == DATA_OPTIONAL ||
           subject_fail(slot_subject(&frame->arguments, slot), &frame->error, FUSEL_INVALID, "has no value");
}

static bool load_output(Frame *frame, int slot, const fusel_tensor *output) {
    Arguments *arguments = &frame->arguments;
    Region *region = &arguments->regions[slot];
    arguments->homes[slot] = slot;
    if (!output || !output->dtype) {
        region->start = NULL;
        region->dtype = FUSEL_NO_DTYPE;
        return true;
    }
    if (!region_from_tensor(region, output, DATA_REQUIRED, slot_subject(arguments, slot), &frame->error))
        return false;
    for (int input = 0; input < arguments->first.outputs && region->count; input++) {
        const Region *other = &arguments->regions[input];
        if (other->start != region->start || !regions_identical(other, region)) continue;
        arguments->homes[slot] = input;
        break;
    }
    return true;
}

bool frame_load(Frame *frame, const fusel_tensor *inputs, const fusel_tensor *outputs, DataNeed need) {
    Arguments *arguments = &frame->arguments;
    SlotNumbers first = arguments->first;
    arguments->room_uses = NULL;
    for (int slot = 0; slot < first.replacements; slot++) {
        Region *region = &arguments->regions[slot];
        bool loaded = slot < first.variables
                          ? region_from_tensor(region, &inputs[slot], need, slot_subject(arguments, slot),
                                               &frame->error)
                      : slot < first.outputs
                          ? load_variable(frame, slot, need)
                          : load_output(frame, slot, outputs ? &outputs[slot - first.outputs] : NULL);
        if (!loaded || (slot < first.outputs && !mend_booleans(frame, slot))) return false;
        arguments->slots[slot] = region->start;
        if (!region->dtype || region_on_host(region)) continue;
        arguments->slots[slot] = NULL;
        if (!region_check_reachable(region, frame->device.kind, slot_subject(arguments, slot), &frame->error))
            return false;
    }
    return true;
}

bool frame_find_plan(Frame *frame, PlanCache *cache) {
    if (!frame_search_plan(frame, cache)) return false;
    return_to_updated_booleans(frame);
    return true;
}
