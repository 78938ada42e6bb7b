/* The core of the slice rule. It uses nothing of the library, so that generated C can carry a copy. */
#ifndef FUSEL_BIND_SLICE_CORE_H
#define FUSEL_BIND_SLICE_CORE_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_SPEC_LENGTH = 31 };

/* Bit i belongs to entry i of the spec. */
typedef struct SliceMasks {
    uint32_t begin, end, ellipsis, new_axis, shrink_axis;
} SliceMasks;

typedef struct SliceSpec {
    int length;
    const int64_t *begin, *end;
    const int64_t *strides; /* NULL for strides of 1 */
    /* NULL, or the axis of each entry; they may be negative and may not repeat. With them, no entry is an
     * ellipsis or a new axis. */
    const int64_t *axes;
    SliceMasks masks;
} SliceSpec;

/* What a spec selects on one axis. Equal selections are equal here: with fewer than two elements the step is
 * 1, and with none the start is 0. */
typedef struct AxisRange {
    int64_t start, step, count;
    int entry; /* of the spec, or -1 for an axis that is taken whole */
} AxisRange;

typedef struct SliceRefusal {
    const char *cause; /* NULL if the spec is good */
    int entry;         /* or -1 if it is the spec as a whole */
} SliceRefusal;

static inline bool slice_bit(uint32_t mask, int entry) {
    return mask >> entry & 1;
}

/* The lowest index of a range, which unlike its start has the same limits for either sign of the step. */
static inline int64_t slice_lowest(const AxisRange *range) {
    return range->step < 0 ? range->start + (range->count - 1) * range->step : range->start;
}

static inline int64_t slice_clamp(int64_t bound, int64_t size, int64_t low, int64_t high) {
    if (bound < 0) bound += size;
    return bound < low ? low : bound > high ? high : bound;
}

/* Returns why the entry is refused, or NULL. */
static inline const char *slice_apply_entry(const SliceSpec *spec, int entry, int64_t size,
                                            AxisRange *range) {
    int64_t step = spec->strides ? spec->strides[entry] : 1, begin = spec->begin[entry];
    if (step == 0) return "the stride is 0";
    if (slice_bit(spec->masks.shrink_axis, entry)) {
        if (step < 0) return "an index needs a positive stride";
        if (begin < -size || begin >= size) return "the index is out of range";
        *range = (AxisRange){begin < 0 ? begin + size : begin, 1, 1, entry};
        return 0;
    }
    bool forward = step > 0;
    int64_t low = forward ? 0 : -1, high = size + low;
    int64_t start = forward ? low : high, stop = forward ? high : low;
    if (!slice_bit(spec->masks.begin, entry)) start = slice_clamp(begin, size, low, high);
    if (!slice_bit(spec->masks.end, entry)) stop = slice_clamp(spec->end[entry], size, low, high);
    int64_t distance = forward ? stop - start : start - stop;
    uint64_t pace = forward ? (uint64_t)step : 0 - (uint64_t)step;
    int64_t count = distance <= 0 ? 0 : pace == 1 ? distance : (int64_t)((uint64_t)(distance - 1) / pace) + 1;
    *range = (AxisRange){count ? start : 0, count > 1 ? step : 1, count, entry};
    return 0;
}

static inline SliceRefusal slice_match_listed_axes(const SliceSpec *spec, int rank, AxisRange *ranges) {
    for (int entry = 0; entry < spec->length; entry++) {
        int64_t axis = spec->axes[entry];
        if (axis < -rank || axis >= rank) return (SliceRefusal){"the axis is out of range", entry};
        AxisRange *range = &ranges[axis < 0 ? axis + rank : axis];
        if (range->entry >= 0) return (SliceRefusal){"the axis is repeated", entry};
        range->entry = entry;
    }
    return (SliceRefusal){0, -1};
}

static inline SliceRefusal slice_match_in_order(const SliceSpec *spec, int rank, AxisRange *ranges) {
    uint32_t ellipsis = spec->masks.ellipsis, consume_nothing = ellipsis | spec->masks.new_axis;
    if (ellipsis & (ellipsis - 1)) return (SliceRefusal){"it has more than one ellipsis", -1};
    int left_over = rank, axis = 0;
    for (int entry = 0; entry < spec->length; entry++)
        if (!slice_bit(consume_nothing, entry) && --left_over < 0)
            return (SliceRefusal){"there is no axis left for it", entry};
    for (int entry = 0; entry < spec->length; entry++) {
        if (slice_bit(ellipsis, entry)) axis += left_over;
        if (!slice_bit(consume_nothing, entry)) ranges[axis++].entry = entry;
    }
    return (SliceRefusal){0, -1};
}

/* Gives one range for each of the `rank` axes. The spec has at most MAX_SPEC_LENGTH entries. */
static inline SliceRefusal slice_apply(const SliceSpec *spec, int rank, const int64_t *dims,
                                       AxisRange *ranges) {
    for (int axis = 0; axis < rank; axis++) ranges[axis] = (AxisRange){0, 1, dims[axis], -1};
    SliceRefusal refusal =
        spec->axes ? slice_match_listed_axes(spec, rank, ranges) : slice_match_in_order(spec, rank, ranges);
    for (int axis = 0; axis < rank && !refusal.cause; axis++) {
        int entry = ranges[axis].entry;
        if (entry >= 0)
            refusal = (SliceRefusal){slice_apply_entry(spec, entry, dims[axis], &ranges[axis]), entry};
    }
    return refusal;
}

#endif
