/* The slice rule in the library's own terms: messages, and the shape of a slice. */
#include "bind/slice_rule.h"

#include <inttypes.h>
#include <stdio.h>

static bool refuse(const SliceSpec *spec, const Shape *shape, SliceRefusal refusal, const Origin *origin,
                   Error *error) {
    int entry = refusal.entry;
    if (entry < 0)
        return error_at(error, FUSEL_INVALID, origin, "the slice spec for shape %s is refused: %s",
                        shape_text(shape).text, refusal.cause);
    char axis[32] = "";
    if (spec->axes) snprintf(axis, sizeof axis, ", axis %" PRId64, spec->axes[entry]);
    return error_at(error, FUSEL_INVALID, origin,
                    "slice entry %d (begin %" PRId64 ", end %" PRId64 ", stride %" PRId64
                    "%s) on shape %s: %s",
                    entry, spec->begin[entry], spec->end[entry], spec->strides ? spec->strides[entry] : 1,
                    axis, shape_text(shape).text, refusal.cause);
}

bool slice_check_length(int64_t length, const Origin *origin, Error *error) {
    return length <= MAX_SPEC_LENGTH ||
           error_at(error, FUSEL_INVALID, origin, "the slice spec has %" PRId64 " entries; the most is %d",
                    length, MAX_SPEC_LENGTH);
}

bool slice_ranges(const SliceSpec *spec, const Shape *shape, AxisRange *ranges, const Origin *origin,
                  Error *error) {
    if (!slice_check_length(spec->length, origin, error)) return false;
    SliceRefusal refusal = slice_apply(spec, shape->rank, shape->dims, ranges);
    return !refusal.cause || refuse(spec, shape, refusal, origin, error);
}

void slice_describe(const SliceSpec *spec, int rank, const AxisRange *ranges, ResolvedSlice *slice) {
    uint32_t entries = (UINT32_C(1) << spec->length) - 1;
    uint32_t ellipsis = spec->axes ? 0 : spec->masks.ellipsis & entries;
    uint32_t new_axes = spec->axes ? 0 : spec->masks.new_axis & ~ellipsis & entries;
    int entry_of_whole_axes = ellipsis ? __builtin_ctz(ellipsis) : spec->length;
    *slice = (ResolvedSlice){.dense.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        const AxisRange *range = &ranges[axis];
        int entry = range->entry >= 0 ? range->entry : entry_of_whole_axes;
        for (; new_axes && __builtin_ctz(new_axes) < entry; new_axes &= new_axes - 1)
            slice->dims[slice->rank++] = 1;
        slice->dense.axes[axis] = (struct SliceAxis){range->start, range->step, range->count, -1};
        if (range->entry >= 0 && slice_bit(spec->masks.shrink_axis, entry))
            slice->shrunk |= AXIS(axis);
        else
            slice->dims[slice->rank++] = range->count;
    }
    for (; new_axes; new_axes &= new_axes - 1) slice->dims[slice->rank++] = 1;
}

bool slice_resolve(const SliceSpec *spec, const Shape *shape, ResolvedSlice *slice, const Origin *origin,
                   Error *error) {
    AxisRange ranges[MAX_RANK];
    if (!slice_ranges(spec, shape, ranges, origin, error)) return false;
    slice_describe(spec, shape->rank, ranges, slice);
    return true;
}
