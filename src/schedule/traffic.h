/* The policy for a Program that outgrows the cache: which tensors are prefetched a tile ahead, and which
 * stores stream past the cache. It changes no result. */
#ifndef FUSEL_SCHEDULE_TRAFFIC_H
#define FUSEL_SCHEDULE_TRAFFIC_H

#include "base/memory.h"
#include "schedule/program.h"

/* In a shorter stretch, too many lines are only partly written. */
enum { SHORTEST_STREAM = 4 * CACHE_LINE };

/* Sets each value's `streams` and `prefetched`. */
void plan_traffic(Program *program, const Target *target);
/* In elements of the step's tensor, from one tile to the next, most of the time. */
int64_t prefetch_distance(const Program *program, const Step *step);

#endif
