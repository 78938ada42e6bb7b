/* The layout passes. An elementwise step walks all of its operands with the strides of its own layout, so
 * each operand must have been written with those. On Ascend a reduction, and a move of several bursts, also
 * needs each row on the boundary. docs/layouts.md describes them. */
#ifndef FUSEL_SCHEDULE_LAYOUT_H
#define FUSEL_SCHEDULE_LAYOUT_H

#include "schedule/program.h"

/* Gives every value a layout and strides, and adds pads and reshapes, by those passes that are enabled.
 * Refuses a step that the target's chip lacks. */
bool assign_layouts(Context *cx, const Target *target, PassSet disabled, Program *program);

/* No stride on such an axis is ever used. */
static inline bool axis_inactive(const TileValue *value, int axis) {
    return value->repeats[axis] == 1;
}

static inline AxisSet active_axes(const TileValue *value) {
    AxisSet active = 0;
    for (int axis = 0; axis < MAX_AXES; axis++)
        if (!axis_inactive(value, axis)) active |= AXIS(axis);
    return active;
}

/* Whether each tile of a load or a store is one run of its tensor. */
bool moves_one_run(const Program *program, const Step *step);
/* Whether a load comes in several bursts, and one of them would start off the target's boundary. */
bool load_misses_boundary(const Program *program, const Target *target, const Step *load);

/* The strides with which any step walks an operand. They are the operand's own in a sound plan. */
void operand_strides(const Program *program, const Target *target, const Step *reader, const Step *operand,
                     int64_t strides[MAX_AXES]);
/* The strides with which an elementwise `reader` walks an operand of this dtype. */
void reader_strides(const Program *program, const Target *target, const Step *reader, DType dtype,
                    int64_t strides[MAX_AXES]);

#endif
