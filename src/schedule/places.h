/* Reuse of memory by lifetime: within a tile's buffer, and within a run's workspace. */
#ifndef FUSEL_SCHEDULE_PLACES_H
#define FUSEL_SCHEDULE_PLACES_H

#include "schedule/schedule.h"

/* The step whose bytes a reader of `step` touches: itself, unless it is a folded broadcast. */
const Step *step_holder(const Target *target, const Step *step);
/* From the first of a value's elements to the end of its last. */
int64_t value_reach(const Step *step, const TileValue *value);

/* Sets each value's place, and the program's `buffer_bytes`. Engines put values nowhere else: memory of their
 * own holds only what lives within one loop, or is never shared. */
void place_values(Program *program, const Target *target);
/* Sets each workspace buffer's offset, and the schedule's `workspace_bytes`. */
bool place_buffers(Context *cx, Schedule *schedule);

#endif
