/* A Program that touches a live buffer is live: a run cuts its outermost axis short. See graph/live.h. */
#ifndef FUSEL_SCHEDULE_LIVE_H
#define FUSEL_SCHEDULE_LIVE_H

#include "schedule/schedule.h"

bool nest_is_live(const Nest *nest);
/* For a live nest whose axes are still in their order: the buffers that it stores to, from number `first` on,
 * are the scheduler's own. Makes those live that lie along the outermost axis. */
void mark_staged_live(const Nest *nest, int first);
void set_live_scale(Program *program, int64_t capacity);

/* What a live extent must be a multiple of. */
int64_t schedule_live_step(const Schedule *schedule);
/* Proves, for every such extent up to the capacity, that each launch writes just the live part of each live
 * buffer and reads no more of one. NULL if so, and else a buffer for which that may not hold. */
const Buffer *live_breach(const Schedule *schedule);

#endif
