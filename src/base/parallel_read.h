/* Most of the time of reading a large file goes to faults of fresh pages and to copying, which threads share
 * well. */
#ifndef FUSEL_BASE_PARALLEL_READ_H
#define FUSEL_BASE_PARALLEL_READ_H

#include <stddef.h>

#include "base/threads.h"

/* Lends threads to the reads of this one, until it is called with NULL. */
void parallel_read_lend(const Threads *threads);
/* Reads the first `size` bytes of a plain file, and returns how many it has: all, or 0 if it has no threads,
 * or anything is amiss. A plain read can then find the cause. */
size_t parallel_read(int descriptor, char *to, size_t size);

#endif
