/* Chooses the extents of a tile, and the tasks that tiles are grouped into. Both follow from shapes and
 * the target alone, so the order of every sum is the same on any number of threads. */
#ifndef FUSEL_SCHEDULE_TILING_H
#define FUSEL_SCHEDULE_TILING_H

#include "schedule/program.h"

/* Returns the axes that the tile cuts. */
AxisSet choose_tile(const Nest *nest, const Target *target, int64_t tile[MAX_AXES]);
/* Completes a launch whose tile is chosen, and sets `swept`. */
void choose_tasks(Program *program, const Target *target);
/* The axes of reductions whose result is broadcast along them again. Cutting those costs another sweep. */
AxisSet axes_read_again(const Nest *nest);

#endif
