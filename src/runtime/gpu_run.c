#include "runtime/gpu_run.h"

#include <string.h>

#include "base/numbers.h"
#include "engines/cuda/faults.h"
#include "engines/cuda/gpu.h"

/* A host input up to this size travels inside the stream's commands, so the run need not wait for it. */
enum { LARGEST_INLINE_INPUT = 64 };

static bool choose_device(Frame *frame) {
    const Arguments *arguments = &frame->arguments;
    int first = -1;
    frame->gpu.has_device_tensors = false;
    for (int slot = 0; slot < arguments->first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        bool is_variable = slot >= arguments->first.variables && slot < arguments->first.outputs;
        if (!region->dtype || !region_on_gpu(region)) continue;
        frame->gpu.has_device_tensors |= !is_variable;
        if (first < 0) first = slot;
        if (region->location.index == arguments->regions[first].location.index) continue;
        Subject other = slot_subject(arguments, first);
        return subject_fail(slot_subject(arguments, slot), &frame->error, FUSEL_INVALID,
                            "is on GPU %d, and %s '%.300s' on GPU %d", region->location.index, other.role,
                            other.name, arguments->regions[first].location.index);
    }
    if (first < 0) return gpu_default(&frame->gpu.queue.device, &frame->error);
    frame->gpu.queue.device = arguments->regions[first].location.index;
    return true;
}

/* A variable that was set from the host does not know its GPU until now. */
static bool move_variable(Frame *frame, int slot) {
    Variable *variable = slot_variable(&frame->arguments, slot);
    if (variable->bound || !variable->value.start || region_on_gpu(&variable->value)) return true;
    Region moved = variable->value;
    if (!storage_allocate_region(&moved, (Location){FUSEL_CUDA, frame->gpu.queue.device}, &frame->error))
        return false;
    if (!storage_transfer(&moved, &variable->value, &frame->error)) {
        storage_free_region(&moved);
        return false;
    }
    variable_replace(variable, &moved, false);
    frame->arguments.regions[slot] = moved;
    return true;
}

static bool no_earlier_fault(Frame *frame) {
    bool changed = false;
    if (!frame->gpu.queue.fault_report ||
        fault_report_is_clear(frame->gpu.queue.fault_report, &changed, &frame->error))
        return true;
    return error_prefix(&frame->error,
                        changed ? "an earlier run failed on the GPU, after it had changed variables"
                                : "an earlier run failed on the GPU");
}

bool gpu_run_begin(Frame *frame) {
    if (!choose_device(frame) || !no_earlier_fault(frame)) return false;
    for (int slot = frame->arguments.first.variables; slot < frame->arguments.first.outputs; slot++)
        if (!move_variable(frame, slot)) return false;
    return true;
}

/* One block of device memory holds the workspace, the scratch, and the copies of slots. */

typedef struct Transfer {
    Frame *frame;
    const Plan *plan;
    const fusel_host *host;
    bool waits;
} Transfer;

static int64_t padded(int64_t bytes) {
    return round_up(bytes, GPU_ALIGNMENT);
}

static bool needs_snapshot(const Frame *frame, int slot) {
    for (int i = 0; i < frame->extent_count; i++)
        if (frame->extents[i].slot == slot) return frame->extents[i].needs_snapshot;
    return false;
}

/* Whether the kernels work on a copy of the slot. */
static bool is_copied(const Transfer *transfer, int slot) {
    const Frame *frame = transfer->frame;
    return transfer->plan->accessed[slot] && (!region_on_gpu(&frame->arguments.regions[slot]) ||
                                              (frame->has_snapshots && needs_snapshot(frame, slot)));
}

static bool is_copied_back(const Transfer *transfer, int slot) {
    return transfer->plan->results[slot] && is_copied(transfer, slot);
}

/* Work on one stream may still be using its block, so no other stream gets it. A block that a stream has
 * outgrown is kept too, since a captured graph may have its address. */
static char *kept_block(Frame *frame, int64_t bytes) {
    GpuQueue *queue = &frame->gpu.queue;
    GpuBlock *block = frame->gpu.blocks;
    while (block && (block->device != queue->device || block->stream != queue->stream)) block = block->next;
    if (block && block->bytes >= bytes) return block->memory;
    if (block && queue->stream) bytes = MAX(bytes, block->bytes + block->bytes / 2);
    if (!block || (queue->stream && block->memory)) {
        GpuBlock fresh = {queue->device, queue->stream, .next = frame->gpu.blocks};
        if (!(block = context_copy(&frame->cx, &fresh, 1, sizeof fresh))) return NULL;
        frame->gpu.blocks = block;
    }
    gpu_free(block->device, block->memory);
    block->memory = gpu_allocate(block->device, bytes, &frame->error);
    block->bytes = block->memory ? bytes : 0;
    return block->memory;
}

static bool find_block(const Transfer *transfer, char **block) {
    Frame *frame = transfer->frame;
    int64_t bytes =
        padded(transfer->plan->schedule->workspace_bytes) + padded(transfer->plan->executable.scratch_bytes);
    for (int slot = 0; slot < frame->arguments.first.count; slot++)
        if (is_copied(transfer, slot)) bytes += padded(region_bytes(&frame->arguments.regions[slot]));
    if (!bytes) return true;
    Region region;
    region_dense(&region, NULL, FUSEL_UINT8, &(Shape){1, {bytes + GPU_ALIGNMENT}});
    region.location = frame_lent_location(frame);
    if (transfer->host->allocate && region_on_gpu(&region)) {
        if (!storage_borrow(transfer->host, -1, &region, &frame->error)) return false;
    } else if (!(region.start = kept_block(frame, region.count))) {
        return false;
    }
    *block = region.start + -(uintptr_t)region.start % GPU_ALIGNMENT;
    return true;
}

static bool copy_in(Transfer *transfer, const Region *region, char *copy) {
    void *stream = transfer->frame->gpu.queue.stream;
    Error *error = &transfer->frame->error;
    int64_t bytes = region_bytes(region);
    if (region_on_gpu(region) || bytes > LARGEST_INLINE_INPUT) {
        transfer->waits |= !region_on_gpu(region);
        return gpu_queue_copy(stream, copy, region->start, bytes, error);
    }
    for (int64_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, region->start + at, MIN(sizeof word, (size_t)(bytes - at)));
        if (!gpu_queue_fill(stream, copy + at, word, 1, error)) return false;
    }
    return true;
}

/* Also gets the host memory through which strided results come back, so that nothing fails for want of it. */
static bool place_slots(Transfer *transfer, char *next) {
    Frame *frame = transfer->frame;
    const Arguments *arguments = &frame->arguments;
    for (int slot = 0; slot < arguments->first.count; slot++) {
        const Region *region = &arguments->regions[slot];
        arguments->slots[slot] = region->start;
        transfer->waits |= slot >= arguments->first.replacements && transfer->plan->results[slot];
        if (!is_copied(transfer, slot)) continue;
        arguments->slots[slot] = next;
        if (slot < arguments->first.outputs && !copy_in(transfer, region, next)) return false;
        next += padded(region_bytes(region));
        if (!is_copied_back(transfer, slot)) continue;
        transfer->waits = true;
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
    void *stream = frame->gpu.queue.stream;
    if (!gpu_queue_copy(stream, landed.start, frame->arguments.slots[slot], region_bytes(region),
                        &frame->error))
        return false;
    if (region->dense) return true;
    if (!gpu_wait(stream, &frame->error)) return false;
    storage_copy(region, &landed);
    return true;
}

static bool collect(const Transfer *transfer, bool *changed) {
    Frame *frame = transfer->frame;
    GpuQueue *queue = &frame->gpu.queue;
    if (transfer->plan->executable.reports_faults &&
        !(gpu_wait(queue->stream, &frame->error) &&
          fault_report_is_clear(queue->fault_report, changed, &frame->error)))
        return false;
    for (int slot = 0; slot < frame->arguments.first.count; slot++)
        if (is_copied_back(transfer, slot) && !copy_back(transfer, slot)) return false;
    return gpu_wait(queue->stream, &frame->error);
}

static bool find_fault_report(Frame *frame) {
    uint64_t **report = &frame->gpu.queue.fault_report;
    if (!*report && (*report = gpu_allocate_mapped(sizeof **report, &frame->error))) **report = 0;
    return *report != NULL;
}

static bool run_entered(Transfer *transfer, bool *changed) {
    Frame *frame = transfer->frame;
    const Plan *plan = transfer->plan;
    Run run = {frame->arguments.slots, frame->positions, .interrupt = transfer->host->interrupt,
               .error = &frame->error};
    if ((plan->executable.reports_faults && !find_fault_report(frame)) ||
        !find_block(transfer, &run.workspace))
        return false;
    char *copies = NULL;
    if (run.workspace) {
        run.scratch = run.workspace + padded(plan->schedule->workspace_bytes);
        copies = run.scratch + padded(plan->executable.scratch_bytes);
    }
    run.gpu = frame->gpu.queue;
    bool queued =
        place_slots(transfer, copies) && frame->arguments.model->options.engine->run(&plan->executable, &run);
    *changed = run.launches_started > plan->first_update;
    /* A copy from the caller's memory must not outlast the call. */
    if (!queued && transfer->waits) gpu_wait(run.gpu.stream, &frame->error);
    return queued && (!transfer->waits || collect(transfer, changed));
}

bool gpu_run_plan(Frame *frame, const fusel_host *host, bool *changed) {
    if (!gpu_enter(frame->gpu.queue.device, &frame->error)) return false;
    bool done =
        run_entered(&(Transfer){frame, &frame->current->plan, host, .waits = !host->has_stream}, changed);
    gpu_leave();
    return done;
}

void gpu_run_release(Frame *frame) {
    for (const GpuBlock *block = frame->gpu.blocks; block; block = block->next)
        gpu_free(block->device, block->memory);
    gpu_free_mapped(frame->gpu.queue.device, frame->gpu.queue.fault_report);
}
