/* The layout passes. An elementwise step walks all of its operands with the strides of its own layout, so
 * each operand must have been written with those. In their order: */
#ifndef FUSEL_SCHEDULE_LAYOUT_H
#define FUSEL_SCHEDULE_LAYOUT_H

#include "schedule/program.h"

typedef struct Layouts {
    Context *cx;
    const Target *target;
    Program *program;
    bool *conflicts; /* by step: a fixed-compact value that an aligned step reads */
} Layouts;

/* Gives each value its repeats, its tail and the layout that its own kind of step writes. */
bool start_layouts(Layouts *layouts);
/* Turns elementwise steps and loads aligned, forwards and backwards, to a fixed point. */
bool infer_alignment(Layouts *layouts);
/* Pads each edge from a reduction over the innermost axis into a step that reads aligned. */
bool pad_compact_reductions(Layouts *layouts);
/* Pads the conflicts that infer_alignment flagged. */
bool pad_conflicts(Layouts *layouts);
/* Makes a change of tail explicit where it moves data, then derives every stride. */
bool assign_strides(Layouts *layouts);

/* Runs those of the passes above that are enabled. */
bool assign_layouts(Context *cx, const Target *target, PassSet disabled, Program *program);

/* No stride on such an axis is ever used. */
static inline bool axis_inactive(const TileValue *value, int axis) {
    return value->repeats[axis] == 1;
}

/* The strides with which an elementwise `reader` walks an operand of this dtype. */
void reader_strides(const Program *program, const Target *target, const Step *reader, DType dtype,
                    int64_t strides[MAX_AXES]);

#endif
