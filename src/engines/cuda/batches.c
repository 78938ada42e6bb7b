#include "engines/cuda/batches.h"

#include <string.h>

#include "base/numbers.h"

bool batcher_start(Batcher *batcher, const Schedule *schedule) {
    int slot_count = 0;
    for (int i = 0; i < schedule->list.buffers.count; i++)
        if (schedule->list.buffers.items[i]->kind == BUFFER_SLOT)
            slot_count = MAX(slot_count, schedule->list.buffers.items[i]->slot + 1);
    batcher->by_buffer = NEW_ARRAY(batcher->brief, LastUse, schedule->list.buffers.count);
    batcher->by_slot = NEW_ARRAY(batcher->brief, LastUse, slot_count);
    return context_ok(batcher->cx);
}

static LastUse *last_use(const Batcher *batcher, const Buffer *buffer) {
    return buffer->kind == BUFFER_SLOT ? &batcher->by_slot[buffer->slot] : &batcher->by_buffer[buffer->index];
}

/* A buffer of the workspace must wait for those that had its bytes before it. */
static bool inherit_workspace(Batcher *batcher, const Buffer *buffer) {
    LastUse *use = last_use(batcher, buffer);
    int64_t start = buffer->workspace_offset, end = start + buffer_size(buffer);
    int kept = 0;
    for (int i = 0; i < batcher->in_workspace.count; i++) {
        const Buffer *other = batcher->in_workspace.items[i];
        int64_t other_start = other->workspace_offset, other_end = other_start + buffer_size(other);
        if (other_start < end && start < other_end)
            use->read =
                MAX(use->read, MAX(last_use(batcher, other)->read, last_use(batcher, other)->written));
        if (other_start < start || end < other_end) batcher->in_workspace.items[kept++] = other;
    }
    batcher->in_workspace.count = kept;
    return LIST_PUSH(batcher->brief, batcher->in_workspace, buffer);
}

/* The last batch that the kernel must follow, or 0. */
static int last_before(Batcher *batcher, const GpuKernel *kernel, const Launch *launch) {
    int last = MAX(kernel->scratch_bytes ? batcher->last_in_scratch : 0,
                   kernel->numbers.items[GUARD_NUMBER] ? batcher->last_faulting : 0);
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        const Buffer *buffer = *access.buffer;
        const LastUse *use = last_use(batcher, buffer);
        if (buffer->kind == BUFFER_WORKSPACE && !use->written) inherit_workspace(batcher, buffer);
        last = MAX(last, MAX(use->written, access.writes ? use->read : 0));
    }
    return last;
}

static void note_uses(Batcher *batcher, const GpuKernel *kernel, const Launch *launch, int batch) {
    if (kernel->scratch_bytes) batcher->last_in_scratch = batch;
    if (kernel->faulting.count) batcher->last_faulting = MAX(batcher->last_faulting, batch);
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        LastUse *use = last_use(batcher, *access.buffer);
        *(access.writes ? &use->written : &use->read) = MAX(access.writes ? use->written : use->read, batch);
    }
}

static bool has_room(const Batch *batch, const GpuKernel *kernel) {
    int64_t parameters = kernel->pointers.count + kernel->numbers.count + 1;
    return power_of_two_from(batch->kernels.count + 1) * parameters <= MOST_PARAMETERS &&
           (batch->tasks + kernel->tasks) * kernel->cluster <= INT32_MAX;
}

bool batcher_add(Batcher *batcher, const GpuKernel *kernel, const Launch *launch, const Batch *alone) {
    size_t length = strlen(kernel->text);
    int *last = map_get(&batcher->last_with_text, kernel->text, length);
    if (!last && (!(last = NEW(batcher->brief, int)) ||
                  !map_put(batcher->brief, &batcher->last_with_text, kernel->text, length, last)))
        return false;
    int number = *last;
    if (number <= last_before(batcher, kernel, launch) || alone ||
        !has_room(&batcher->batches->items[number - 1], kernel)) {
        if (!LIST_PUSH(batcher->cx, *batcher->batches, alone ? *alone : (Batch){0})) return false;
        number = batcher->batches->count;
        if (!alone) *last = number;
    }
    Batch *batch = &batcher->batches->items[number - 1];
    batch->tasks += kernel->tasks;
    note_uses(batcher, kernel, launch, number);
    return LIST_PUSH(batcher->cx, batch->kernels, kernel) && context_ok(batcher->cx);
}

/* A member that is not used starts after the last task. */
static bool list_numbers(Context *cx, Batch *batch) {
    int count = batch->kernels.items[0]->numbers.count;
    batch->members = (int)power_of_two_from(batch->kernels.count);
    batch->numbers = NEW_ARRAY(cx, int64_t, batch->members * (count + 1));
    if (!batch->numbers) return false;
    int64_t *firsts = batch->numbers + batch->members * count, first = 0;
    for (int i = 0; i < batch->members; i++) {
        firsts[i] = first;
        if (i >= batch->kernels.count) continue;
        memcpy(batch->numbers + i * count, batch->kernels.items[i]->numbers.items,
               (size_t)count * sizeof(int64_t));
        first += batch->kernels.items[i]->tasks;
    }
    return true;
}

bool batcher_finish(Batcher *batcher) {
    for (int i = 0; i < batcher->batches->count; i++)
        if (!list_numbers(batcher->cx, &batcher->batches->items[i])) return false;
    return true;
}
