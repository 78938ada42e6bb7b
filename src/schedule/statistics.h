/* Two reductions in one pass over memory, where the second would have to wait for the first: a mean and the
 * squares about it, or a maximum and the exponentials below it. Each block of the data gets statistics of its
 * own while it is in the cache, and those are merged: by Chan's formula, or by rescaling each block's sum. */
#ifndef FUSEL_SCHEDULE_STATISTICS_H
#define FUSEL_SCHEDULE_STATISTICS_H

#include "schedule/phases.h"

/* If a nest too large for the cache has such a pair along the cut axes, appends the nests that replace it:
 * for the blocks, for the merge, and for the rest of its work. */
bool split_statistics(Context *cx, const Nest *nest, const Target *target, AxisSet cut, KernelList *list,
                      Nests *phases);

#endif
