/* The host's processors and memory, as a Device. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "engines/device.h"

static void *allocate(int index __attribute__((unused)), int64_t bytes, Error *error) {
    char *memory = memory_allocate((size_t)bytes);
    if (memory)
        memory_prefer_huge_pages(memory, (size_t)bytes);
    else
        error_set(error, FUSEL_NO_MEMORY, "out of memory for %" PRId64 " bytes", bytes);
    return memory;
}

static void release(int index __attribute__((unused)), void *memory) {
    memory_free(memory);
}

static bool copy_now(int index __attribute__((unused)), void *to, const void *from, int64_t bytes,
                     Error *error __attribute__((unused))) {
    memcpy(to, from, (size_t)bytes);
    return true;
}

const Device cpu_device = {.name = "CPU", .allocate = allocate, .free = release, .copy_now = copy_now};
