/* Where a call is cut. Within the graph and within each subgraph, every step gets a level. The steps of an
 * odd level form one segment, and those of an even level run on the host, so there are only as many segments
 * as the longest chain of cuts needs. */
#ifndef FUSEL_LOWER_LEVELS_H
#define FUSEL_LOWER_LEVELS_H

#include "lower/driver.h"
#include "lower/procedure.h"

typedef enum Duty {
    DUTY_NONE,     /* a variable, a parameter, or a step that only passes values on */
    DUTY_REPEATED, /* it follows from constants and shapes, so each segment that needs it lowers it again */
    DUTY_SEGMENT,
    DUTY_HOST,
} Duty;

typedef LIST(int) StepNumbers;

typedef struct Placing {
    Duty duty;
    int level;
    bool
        is_early; /* it stays on the first level that can have it, so that later counts never plan it again */
    bool appends; /* to a loop's state: it takes its turn with the host, as a segment by itself */
    StepNumbers before; /* the steps of its own subgraph that it waits for */
} Placing;

typedef struct Levels {
    const Selection *selection;
    Placing *steps;
    /* By value: */
    int *makers;         /* a step, or NO_STEP for a feed */
    int *sources;        /* the value that it only passes on, or itself */
    bool is_cut;         /* one plan cannot run the call */
    bool measures_apart; /* a feed whose shape is taken is fed once more for that, so that layers are alike */
} Levels;

/* NULL for a step of the selection's own graph, which for a segment may be a subgraph of the model. */
static inline const Subgraph *step_within(const NodeStep *step) {
    return step->owner == NO_STEP ? NULL : step->node->within;
}

bool find_levels(Context *cx, const Selection *selection, CutRule rule, Levels *levels);

/* The constant that a step is, if the host can have it without a segment. A splat's data is one element. */
const Tensor *step_literal(const NodeStep *step, bool *is_splat);

/* procedure.c */

bool arrange_procedure(Context *cx, Context *scratch, const Levels *levels, const Procedure **procedure);

/* segment.c */

/* Kept from one segment to the next, so that making one takes time in proportion to its own size. */
typedef struct SegmentMaker {
    Context *cx, *scratch;
    const Levels *levels;
    int number;        /* of the segment being made, from 1 */
    int *step_stamps;  /* by step: the last segment that had it */
    int *value_stamps; /* by value: the last segment for which `local_values` was set */
    int *local_values;
    int *cell_stamps, *local_cells;       /* the same by cell */
    int *measure_stamps, *local_measures; /* and by feed */
} SegmentMaker;

bool segment_maker_start(SegmentMaker *maker, Context *cx, Context *scratch, const Levels *levels);
/* The selection of these steps and the repeated ones that they need. It fetches the values in `fetches`, and
 * sets `feeds` to those that it is fed. NULL on failure. */
Selection *segment_make(SegmentMaker *maker, StepNumbers steps, StepNumbers fetches, StepNumbers *feeds);

#endif
