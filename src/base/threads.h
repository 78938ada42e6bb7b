/* All parallel work goes through parallel_for, on fusel's own pool or on the host's threads. */
#ifndef FUSEL_BASE_THREADS_H
#define FUSEL_BASE_THREADS_H

#include "fusel.h"

enum { MAX_THREADS = 256 };

typedef struct Threads {
    int count;                        /* the most that may work at once; at least 1 */
    fusel_parallel_for *parallel_for; /* the host's, or NULL for the pool */
    void *host;
} Threads;

/* Calls `work(argument, worker, workers)` for each worker, where 1 <= workers <= min(wanted, count).
 * It cannot fail: when threads cannot be had there are fewer workers. So workers must not wait for each
 * other, and no result may depend on their number. */
void parallel_for(const Threads *threads, int wanted, fusel_work *work, void *argument);

/* The processors that this process may use. */
int threads_available(void);

#endif
