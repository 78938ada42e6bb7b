/* What a call that has segments does, in order: the entries within a loop or a branch follow it, one deeper.
 */
#ifndef FUSEL_EXPLAIN_OUTLINE_H
#define FUSEL_EXPLAIN_OUTLINE_H

#include "schedule/schedule.h"

typedef enum OutlineKind {
    OUTLINE_SEGMENT,
    OUTLINE_HOST,
    OUTLINE_WAVE, /* of columns, of which the first is shown */
    OUTLINE_LOOP,
    OUTLINE_BRANCH,
    OUTLINE_CASE,
    OUTLINE_LIVE_EXTENT, /* these two are about a feed of the plan before them, or of the only one */
    OUTLINE_GROWTH
} OutlineKind;

typedef struct OutlineEntry {
    OutlineKind kind;
    int depth;
    int number;           /* of a segment or a wave, or of a case within its branch */
    const Origin *origin; /* of a host operator, a loop or a branch */
    const char *note;     /* or NULL */
    int64_t capacity;     /* of a live extent */
    /* Of a segment, unless it could not be planned: */
    const Graph *graph;
    const Schedule *schedule;
    int first_kernel; /* set by explain_outline, which numbers the kernels of all segments together */
} OutlineEntry;

typedef struct Outline {
    const Target *target;
    LIST(OutlineEntry) entries;
    double planning_seconds;
} Outline;

#endif
