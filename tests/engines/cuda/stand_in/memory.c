/* Device memory. Its addresses are the host's with a high bit set, which no processor will follow. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "parts.h"

#define DEVICE_BIT (1ULL << 62)

/* Less than the driver promises, so that an allocation can end next to its guard page. */
enum { ALIGNMENT = 16, MAPPED = -1, INVALID_VALUE = 1 };

typedef struct Allocation {
    char *start, *pages;
    size_t bytes, page_bytes;
    int device; /* or MAPPED */
    struct Allocation *next;
} Allocation;

static Allocation *allocations;

static Allocation **link_to(const char *memory) {
    Allocation **link = &allocations;
    while (*link && (memory < (*link)->start || memory > (*link)->start + (*link)->bytes))
        link = &(*link)->next;
    return link;
}

static char *as_host(DeviceAddress address) {
    return (char *)(uintptr_t)(address & ~DEVICE_BIT); /* NOLINT(performance-no-int-to-ptr) */
}

bool is_device_address(DeviceAddress address) {
    return address >> 56 == DEVICE_BIT >> 56;
}

bool is_mapped(const void *memory) {
    return *link_to(memory) && (*link_to(memory))->device == MAPPED;
}

void *behind(DeviceAddress address, size_t bytes, int device) {
    lock();
    const Allocation *allocation = is_device_address(address) ? *link_to(as_host(address)) : NULL;
    REQUIRE(allocation && as_host(address) + bytes <= allocation->start + allocation->bytes,
            "an address is outside the device's memory");
    REQUIRE(allocation->device == device, "an address is on another device");
    unlock();
    return as_host(address);
}

static char *allocate(size_t bytes, int device) {
    check_capture_mode();
    size_t page = (size_t)getpagesize(), usable = (bytes + page - 1) / page * page;
    char *pages = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Allocation *allocation = malloc(sizeof *allocation);
    REQUIRE(allocation && pages != MAP_FAILED && !mprotect(pages + page, usable, PROT_READ | PROT_WRITE),
            "out of memory");
    memset(pages + page, 0xa5, usable);
    char *start = pages + page + (usable - bytes) / ALIGNMENT * ALIGNMENT;
    lock();
    *allocation = (Allocation){start, pages, bytes, usable + 2 * page, device, allocations};
    allocations = allocation;
    stand_in.allocations++;
    stand_in.bytes_held += (int64_t)bytes;
    unlock();
    return start;
}

static int release(const char *memory) {
    check_capture_mode();
    finish_all_work();
    lock();
    Allocation **link = link_to(memory), *allocation = *link;
    REQUIRE(allocation && allocation->start == memory, "what was freed is no allocation");
    *link = allocation->next;
    stand_in.bytes_held -= (int64_t)allocation->bytes;
    unlock();
    munmap(allocation->pages, allocation->page_bytes);
    free(allocation);
    return 0;
}

int cuMemAlloc_v2(DeviceAddress *address, size_t bytes) {
    if (!bytes) return INVALID_VALUE;
    if (stand_in.byte_limit && stand_in.bytes_held + (int64_t)bytes > stand_in.byte_limit)
        return DRIVER_OUT_OF_MEMORY;
    *address = (uintptr_t)allocate(bytes, current_device()) | DEVICE_BIT;
    return 0;
}

int cuMemFree_v2(DeviceAddress address) {
    return release(behind(address, 0, current_device()));
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    current_device();
    REQUIRE(flags == (HOST_MEMORY_PORTABLE | HOST_MEMORY_MAPPED),
            "host memory is not mapped for every device");
    *memory = allocate(bytes, MAPPED);
    return 0;
}

int cuMemFreeHost(void *memory) {
    return release(memory);
}

typedef struct Copy {
    void *to;
    const void *from; /* NULL in a fill */
    unsigned word;
    size_t bytes;
} Copy;

static void copy(const void *arguments) {
    const Copy *given = arguments;
    if (given->from) memcpy(given->to, given->from, given->bytes);
    for (size_t at = 0; !given->from && at < given->bytes; at += sizeof given->word)
        memcpy((char *)given->to + at, &given->word, sizeof given->word);
}

/* Host memory is treated as pinned: it is read and written late. */
int cuMemcpyAsync(DeviceAddress to, DeviceAddress from, size_t bytes, void *stream) {
    int device = current_device();
    REQUIRE(!stream || stream != stand_in.capturing || (is_device_address(to) && is_device_address(from)),
            "a capture holds a host address");
    Copy given = {is_device_address(to) ? behind(to, bytes, device) : as_host(to),
                  is_device_address(from) ? behind(from, bytes, device) : as_host(from), 0, bytes};
    stand_in.copies++;
    queue_work(stream, copy, &given, sizeof given);
    return 0;
}

int cuMemsetD32Async(DeviceAddress to, unsigned word, size_t count, void *stream) {
    REQUIRE(to % sizeof word == 0, "a fill is not aligned");
    Copy given = {behind(to, count * sizeof word, current_device()), NULL, word, count * sizeof word};
    queue_work(stream, copy, &given, sizeof given);
    return 0;
}
