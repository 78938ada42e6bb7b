/* A plan takes its slots to be distinct. Where the caller's buffers are not, the run reads from a copy. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/frame.h"

/* Fewer extents than this are quicker to compare in pairs than to sort. */
enum { WORTH_SORTING = 16 };

static bool is_written(const Frame *frame, const ByteRange *extent) {
    return frame->current->plan.results[extent->slot] != NULL;
}

/* Lists the slots that have memory of their own already. Returns whether any of them is written. */
static bool list_extents(Frame *frame) {
    const Arguments *arguments = &frame->arguments;
    bool any_written = false;
    frame->extent_count = 0;
    for (int slot = 0; slot < arguments->first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        if (!region->start || (slot >= arguments->first.outputs && arguments->homes[slot] != slot)) continue;
        ByteRange *extent = &frame->extents[frame->extent_count++];
        uintptr_t start = (uintptr_t)region->start;
        *extent = (ByteRange){start, start + (uintptr_t)region_bytes(region), slot, false};
        any_written |= is_written(frame, extent);
    }
    return any_written;
}

static int compare_starts(const void *a, const void *b) {
    uintptr_t first = ((const ByteRange *)a)->start, second = ((const ByteRange *)b)->start;
    return (first > second) - (first < second);
}

static int64_t snapshot_size(const ByteRange *extent) {
    return round_up((int64_t)(extent->end - extent->start), CACHE_LINE);
}

static bool separate(Frame *frame, ByteRange *a, ByteRange *b, int64_t *snapshot_bytes) {
    const Arguments *arguments = &frame->arguments;
    if (!is_written(frame, a) && !is_written(frame, b)) return true;
    if (!regions_overlap(&arguments->regions[a->slot], &arguments->regions[b->slot])) return true;
    ByteRange *read = is_written(frame, a) ? b : a;
    if (is_written(frame, read)) {
        Subject other = slot_subject(arguments, b->slot);
        return subject_fail(slot_subject(arguments, a->slot), &frame->error, FUSEL_INVALID,
                            "and %s '%.300s' overlap, and both are written", other.role, other.name);
    }
    if (!read->needs_snapshot) *snapshot_bytes += snapshot_size(read);
    read->needs_snapshot = frame->has_snapshots = true;
    return true;
}

bool frame_find_overlaps(Frame *frame, int64_t *snapshot_bytes) {
    *snapshot_bytes = 0;
    frame->has_snapshots = false;
    if (!list_extents(frame)) return true;
    ByteRange *end = frame->extents + frame->extent_count;
    bool sorted = frame->extent_count >= WORTH_SORTING;
    if (sorted) qsort(frame->extents, (size_t)frame->extent_count, sizeof *end, compare_starts);
    for (ByteRange *a = frame->extents; a < end; a++)
        for (ByteRange *b = a + 1; b < end && (!sorted || b->start < a->end); b++)
            if (a->start < b->end && b->start < a->end && !separate(frame, a, b, snapshot_bytes))
                return false;
    return true;
}

bool frame_take_snapshots(Frame *frame, int64_t snapshot_bytes) {
    if (!snapshot_bytes) return true;
    if (!reserve_at_least(&frame->snapshots, snapshot_bytes, &frame->error)) return false;
    char *next = frame->snapshots.memory;
    for (const ByteRange *extent = frame->extents; extent < frame->extents + frame->extent_count; extent++) {
        if (!extent->needs_snapshot) continue;
        /* The copy keeps the strides, for which the plan was made. */
        const Region *original = &frame->arguments.regions[extent->slot];
        Region copy = *original;
        frame->arguments.slots[extent->slot] = copy.start = next;
        storage_copy(&copy, original);
        next += snapshot_size(extent);
    }
    return true;
}
