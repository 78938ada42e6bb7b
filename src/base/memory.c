#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic int64_t successes_left = -1;

void *memory_allocate(size_t size) {
    if (atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 &&
        atomic_fetch_sub(&successes_left, 1) == 0)
        return NULL;
    if (size < CACHE_LINE) return malloc(size ? size : 1);
    void *memory = NULL;
    return posix_memalign(&memory, CACHE_LINE, size) == 0 ? memory : NULL;
}

void memory_free(void *memory) {
    free(memory);
}

void memory_prefer_huge_pages(void *memory, size_t size) {
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise((char *)memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void memory_release_pages(const void *memory, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    if (size >= skipped + page)
        madvise((char *)memory + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

int64_t memory_fail_after(int64_t successes) {
    return atomic_exchange(&successes_left, successes);
}
