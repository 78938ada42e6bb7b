/* The layout passes. An elementwise step walks all of its operands with the strides of its own layout, so
 * each operand must have been written with those. docs/layouts.md describes them. */
#ifndef FUSEL_SCHEDULE_LAYOUT_H
#define FUSEL_SCHEDULE_LAYOUT_H

#include "schedule/program.h"

/* Gives every value a layout and strides, and adds pads and reshapes, by those passes that are enabled. */
bool assign_layouts(Context *cx, const Target *target, PassSet disabled, Program *program);

/* No stride on such an axis is ever used. */
static inline bool axis_inactive(const TileValue *value, int axis) {
    return value->repeats[axis] == 1;
}

/* The strides with which an elementwise `reader` walks an operand of this dtype. */
void reader_strides(const Program *program, const Target *target, const Step *reader, DType dtype,
                    int64_t strides[MAX_AXES]);

#endif
