/* All of the library's heap memory comes from here, so that a test can make any allocation fail. */
#ifndef FUSEL_BASE_MEMORY_H
#define FUSEL_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE = 64, SMALL_PAGE = 4096, HUGE_PAGE = 2 << 20 };

/* Not zeroed; aligned to a cache line if it fills one. NULL when memory runs out, never for size 0. */
void *memory_allocate(size_t size);
void memory_free(void *memory);
/* For fresh memory that is about to be filled: its faults by small pages would cost more than the filling. */
void memory_prefer_huge_pages(void *memory, size_t size);
/* Gives the system the whole pages within the bytes. They then read as zeros, unless a file is mapped there.
 */
void memory_release_pages(const void *memory, size_t size);

/* Asks for the line of any address, for the outer caches. */
static inline __attribute__((always_inline)) void prefetch(const void *address) {
    __builtin_prefetch(address, 0, 2);
    __asm__ volatile(""); /* else GCC finds that a loop of these has no effect, and drops it */
}

/* For tests: after `successes` more allocations, one fails. A negative count turns this off.
 * Returns what was left of the previous count, which is negative once the failure has happened. */
int64_t memory_fail_after(int64_t successes);

#endif
