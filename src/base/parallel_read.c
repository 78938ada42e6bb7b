#include "base/parallel_read.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread_state.h"

/* More would only wait for memory. */
enum { MOST_READERS = 8 };

static _Thread_local const Threads *lent;

typedef struct Reading {
    int descriptor;
    char *to;
    int64_t size;
    _Atomic int64_t next; /* may be negative at first, so that no two pieces share a huge page */
    atomic_bool failed;
} Reading;

void parallel_read_lend(const Threads *threads) {
    lent = threads;
}

static void read_pieces(void *argument, int worker, int workers) {
    Reading *reading = argument;
    (void)worker, (void)workers;
    for (int64_t at;
         !reading->failed && (at = atomic_fetch_add(&reading->next, HUGE_PAGE)) < reading->size;) {
        int64_t first = MAX(at, 0), size = MIN(at + HUGE_PAGE, reading->size) - first;
        if (interrupt_pending() ||
            pread(reading->descriptor, reading->to + first, (size_t)size, first) != size)
            reading->failed = true;
    }
}

size_t parallel_read(int descriptor, char *to, size_t size) {
    int readers = lent ? (int)MIN(size / HUGE_PAGE, (size_t)MIN(lent->count, MOST_READERS)) : 0;
    if (readers < 2) return 0;
    Reading reading = {descriptor, to, (int64_t)size, .next = -(int64_t)((uintptr_t)to % HUGE_PAGE)};
    parallel_for(lent, readers, read_pieces, &reading);
    return !reading.failed && lseek(descriptor, (off_t)size, SEEK_SET) >= 0 ? size : 0;
}
