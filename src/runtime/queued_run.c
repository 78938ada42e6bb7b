#include "runtime/queued_run.h"

#include "base/numbers.h"

/* Of the blocks that no recording holds. Threads and streams come and go without telling us. */
enum { MOST_KEPT_BLOCKS = 16 };

static const Device *device_of_frame(const Frame *frame) {
    return device_of(frame->device.kind);
}

static const QueueOperations *queues_of(const Frame *frame) {
    return device_of_frame(frame)->queues;
}

static bool choose_device(Frame *frame) {
    const Arguments *arguments = &frame->arguments;
    const char *name = device_of_frame(frame)->name;
    int first = -1;
    frame->device.holds_tensors = false;
    for (int slot = 0; slot < arguments->first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        bool is_variable = slot >= arguments->first.variables && slot < arguments->first.outputs;
        if (!region->dtype || region_on_host(region)) continue;
        frame->device.holds_tensors |= !is_variable;
        if (first < 0) first = slot;
        if (region->location.index == arguments->regions[first].location.index) continue;
        Subject other = slot_subject(arguments, first);
        return subject_fail(slot_subject(arguments, slot), &frame->error, FUSEL_INVALID,
                            "is on %s %d, and %s '%.300s' on %s %d", name, region->location.index, other.role,
                            other.name, name, arguments->regions[first].location.index);
    }
    if (first < 0) return queues_of(frame)->choose(&frame->device.queue.index, &frame->error);
    frame->device.queue.index = arguments->regions[first].location.index;
    return true;
}

/* A variable that was set from the host does not know its device until now. */
static bool move_variable(Frame *frame, int slot) {
    Variable *variable = slot_variable(&frame->arguments, slot);
    if (variable->bound || !variable->value.start || !region_on_host(&variable->value)) return true;
    Region moved = variable->value;
    if (!storage_allocate_region(&moved, frame_location(frame), &frame->error)) return false;
    if (!queues_of(frame)->upload(moved.location.index, moved.start, variable->value.start,
                                  region_bytes(&moved), &frame->error)) {
        storage_free_region(&moved);
        return false;
    }
    variable_replace(variable, &moved, false);
    frame->arguments.regions[slot] = moved;
    return true;
}

bool queued_run_begin(Frame *frame) {
    if (!choose_device(frame)) return false;
    for (int slot = frame->arguments.first.variables; slot < frame->arguments.first.outputs; slot++)
        if (!move_variable(frame, slot)) return false;
    return true;
}

static bool may_wait(const DeviceQueue *queue, const char *reason, Error *error) {
    return !queue->recording ||
           error_set(error, FUSEL_UNSUPPORTED, "a run cannot be captured if it has to wait: %s", reason);
}

bool queued_run_fetch(Frame *frame, const Region *region, void *to) {
    const QueueOperations *queues = queues_of(frame);
    DeviceQueue queue = {.index = region->location.index, .stream = frame->device.queue.stream};
    if (!queues->enter(&queue, &frame->error)) return false;
    bool copied =
        may_wait(&queue, "a shape or a position depends on a tensor on the device", &frame->error) &&
        queues->copy(&queue, to, region->start, region_bytes(region), &frame->error) &&
        queues->wait(&queue, &frame->error);
    queues->leave();
    return copied;
}

/* One block of device memory holds the workspace, the scratch, and the copies of slots. */

typedef struct Transfer {
    Frame *frame;
    const Plan *plan;
    const fusel_host *host;
    const QueueOperations *queues;
    DeviceQueue *queue;
    bool waits;
} Transfer;

static int64_t padded(const Transfer *transfer, int64_t bytes) {
    return round_up(bytes, transfer->queues->alignment);
}

static bool needs_snapshot(const Frame *frame, int slot) {
    for (int i = 0; i < frame->extent_count; i++)
        if (frame->extents[i].slot == slot) return frame->extents[i].needs_snapshot;
    return false;
}

/* Whether the kernels work on a copy of the slot. */
static bool is_copied(const Transfer *transfer, int slot) {
    const Frame *frame = transfer->frame;
    return transfer->plan->accessed[slot] && (region_on_host(&frame->arguments.regions[slot]) ||
                                              (frame->has_snapshots && needs_snapshot(frame, slot)));
}

static bool is_copied_back(const Transfer *transfer, int slot) {
    return transfer->plan->results[slot] && is_copied(transfer, slot);
}

/* Whether the host has a part in the run that cannot be left to the queue. */
static bool has_to_wait(const Transfer *transfer) {
    const Arguments *arguments = &transfer->frame->arguments;
    for (int slot = 0; slot < arguments->first.count; slot++) {
        const Region *region = &arguments->regions[slot];
        if (slot >= arguments->first.replacements
                ? transfer->plan->results[slot] != NULL
                : is_copied_back(transfer, slot) || (is_copied(transfer, slot) && region_on_host(region) &&
                                                     region_bytes(region) > LARGEST_PUT))
            return true;
    }
    return false;
}

static bool block_serves(const DeviceBlock *block, const DeviceQueue *queue) {
    return block->index == queue->index && block->stream == queue->stream && block->thread == queue->thread;
}

/* An empty block at the head of the list: the oldest one if there are many, or else a new one. */
static DeviceBlock *add_block(Frame *frame) {
    DeviceBlock **oldest = NULL, *block = NULL;
    int count = 0;
    for (DeviceBlock **link = &frame->device.blocks; *link; link = &(*link)->next)
        if (!(*link)->recorded) oldest = link, count++;
    if (count >= MOST_KEPT_BLOCKS) {
        block = *oldest;
        *oldest = block->next;
        device_of_frame(frame)->free(block->index, block->memory);
    } else if (!(block = NEW(&frame->cx, DeviceBlock))) {
        return NULL;
    }
    const DeviceQueue *queue = &frame->device.queue;
    *block = (DeviceBlock){queue->index, queue->stream, queue->thread, .next = frame->device.blocks};
    return frame->device.blocks = block;
}

/* Work in one queue may still be using its block, so no other queue gets it. */
static char *kept_block(Frame *frame, int64_t bytes) {
    const Device *device = device_of_frame(frame);
    const DeviceQueue *queue = &frame->device.queue;
    DeviceBlock *block = frame->device.blocks;
    while (block && !block_serves(block, queue)) block = block->next;
    if (!block || block->bytes < bytes) {
        if (block && queue->stream) bytes = MAX(bytes, block->bytes + block->bytes / 2);
        if ((!block || block->recorded) && !(block = add_block(frame))) return NULL;
        device->free(block->index, block->memory);
        block->memory = device->allocate(block->index, bytes, &frame->error);
        block->bytes = block->memory ? bytes : 0;
    }
    block->recorded |= queue->recording && block->memory;
    return block->memory;
}

static bool find_block(const Transfer *transfer, char **block) {
    Frame *frame = transfer->frame;
    int alignment = transfer->queues->alignment;
    int64_t bytes = padded(transfer, transfer->plan->schedule->workspace_bytes) +
                    padded(transfer, transfer->plan->executable.scratch_bytes);
    for (int slot = 0; slot < frame->arguments.first.count; slot++)
        if (is_copied(transfer, slot))
            bytes += padded(transfer, region_bytes(&frame->arguments.regions[slot]));
    if (!bytes) return true;
    Region region;
    region_dense(&region, NULL, FUSEL_UINT8, &(Shape){1, {bytes + alignment}});
    region.location = frame_lent_location(frame);
    if (transfer->host->allocate && !region_on_host(&region)) {
        if (!storage_borrow(transfer->host, -1, &region, &frame->error)) return false;
    } else if (!(region.start = kept_block(frame, region.count))) {
        return false;
    }
    *block = region.start + -(uintptr_t)region.start % (uintptr_t)alignment;
    return true;
}

/* A small host input travels inside the queue's commands, so the run need not wait for it. */
static bool copy_in(const Transfer *transfer, const Region *region, char *copy) {
    Error *error = &transfer->frame->error;
    int64_t bytes = region_bytes(region);
    if (region_on_host(region) && bytes <= LARGEST_PUT)
        return transfer->queues->put(transfer->queue, copy, region->start, bytes, error);
    return transfer->queues->copy(transfer->queue, copy, region->start, bytes, error);
}

/* Also gets the host memory through which strided results come back, so that nothing fails for want of it. */
static bool place_slots(const Transfer *transfer, char *next) {
    Frame *frame = transfer->frame;
    const Arguments *arguments = &frame->arguments;
    for (int slot = 0; slot < arguments->first.count; slot++) {
        const Region *region = &arguments->regions[slot];
        arguments->slots[slot] = region->start;
        if (!is_copied(transfer, slot)) continue;
        arguments->slots[slot] = next;
        if (slot < arguments->first.outputs && !copy_in(transfer, region, next)) return false;
        next += padded(transfer, region_bytes(region));
        if (!is_copied_back(transfer, slot)) continue;
        if (!region->dense && !reserve_at_least(&frame->scratch, region_bytes(region), &frame->error))
            return false;
    }
    return true;
}

/* What lies between a strided region's elements is not ours to write. */
static bool copy_back(const Transfer *transfer, int slot) {
    Frame *frame = transfer->frame;
    const Region *region = &frame->arguments.regions[slot];
    Region landed = *region;
    if (!region->dense) landed.start = frame->scratch.memory;
    if (!transfer->queues->copy(transfer->queue, landed.start, frame->arguments.slots[slot],
                                region_bytes(region), &frame->error))
        return false;
    if (region->dense) return true;
    if (!transfer->queues->wait(transfer->queue, &frame->error)) return false;
    storage_copy(region, &landed);
    return true;
}

static bool collect(const Transfer *transfer, bool *changed) {
    Frame *frame = transfer->frame;
    const QueueOperations *queues = transfer->queues;
    if (transfer->plan->executable.reports_faults &&
        (!queues->wait(transfer->queue, &frame->error) ||
         queues->take_fault(transfer->queue, changed, &frame->error)))
        return false;
    for (int slot = 0; slot < frame->arguments.first.count; slot++)
        if (is_copied_back(transfer, slot) && !copy_back(transfer, slot)) return false;
    return queues->wait(transfer->queue, &frame->error);
}

static bool run_entered(const Transfer *transfer, bool *changed) {
    Frame *frame = transfer->frame;
    const Plan *plan = transfer->plan;
    Run run = {frame->arguments.slots,
               frame->positions,
               .queue = transfer->queue,
               .unattended = !transfer->waits,
               .interrupt = transfer->host->interrupt,
               .error = &frame->error};
    if (transfer->waits &&
        (!may_wait(transfer->queue, "it has a result or a large input in host memory, or resizes a variable",
                   run.error) ||
         (plan->executable.reports_faults && !transfer->queues->watch_faults(transfer->queue, run.error))))
        return false;
    if (!find_block(transfer, &run.workspace)) return false;
    char *copies = NULL;
    if (run.workspace) {
        run.scratch = run.workspace + padded(transfer, plan->schedule->workspace_bytes);
        copies = run.scratch + padded(transfer, plan->executable.scratch_bytes);
    }
    bool queued =
        place_slots(transfer, copies) && frame->arguments.model->options.engine->run(&plan->executable, &run);
    *changed = run.launches_started > plan->first_update;
    /* A copy from the caller's memory must not outlast the call, nor a fault be left for the next. */
    if (!queued && transfer->waits && transfer->queues->wait(transfer->queue, run.error))
        transfer->queues->take_fault(transfer->queue, changed, run.error);
    return queued && (!transfer->waits || collect(transfer, changed));
}

/* The recording has the addresses of the plan's constants, so the plan must outlive its time in the cache. */
static void keep_recorded_plan(Frame *frame) {
    CachedPlan *plan = frame->current;
    if (atomic_exchange(&plan->recorded, true)) return;
    plan->holders++;
    plan->next_recorded = frame->device.recorded_plans;
    frame->device.recorded_plans = plan;
}

bool queued_run_plan(Frame *frame, const fusel_host *host, bool *changed) {
    Transfer transfer = {frame,
                         &frame->current->plan,
                         host,
                         queues_of(frame),
                         &frame->device.queue,
                         .waits = !host->has_stream};
    transfer.waits = transfer.waits || has_to_wait(&transfer);
    if (!transfer.queues->enter(transfer.queue, &frame->error)) return false;
    if (transfer.queue->recording) keep_recorded_plan(frame);
    bool done = run_entered(&transfer, changed);
    transfer.queues->leave();
    return done;
}

void queued_run_release(Frame *frame) {
    for (const DeviceBlock *block = frame->device.blocks; block; block = block->next)
        device_of_frame(frame)->free(block->index, block->memory);
    for (CachedPlan *plan = frame->device.recorded_plans, *next; plan; plan = next) {
        next = plan->next_recorded;
        cached_plan_drop(plan);
    }
    queues_of(frame)->release(&frame->device.queue);
}
