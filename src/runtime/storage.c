#include "runtime/storage.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/device.h"

void *storage_allocate(int64_t bytes, Error *error) {
    return cpu_device.allocate(0, bytes, error);
}

void storage_free(void *memory) {
    cpu_device.free(0, memory);
}

void fusel_free(void *memory) {
    storage_free(memory);
}

bool storage_allocate_region(Region *region, Location location, Error *error) {
    region->location = location;
    region->start = device_of(location.device)->allocate(location.index, region_bytes(region), error);
    return region->start != NULL;
}

void storage_free_region(const Region *region) {
    device_of(region->location.device)->free(region->location.index, region->start);
}

/* An empty tensor needs no address. */
bool storage_borrow(const fusel_host *host, int output, Region *region, Error *error) {
    fusel_tensor type = {0};
    region_to_tensor(region, &type);
    region->start = host->allocate(host->user, output, &type, (size_t)region_bytes(region));
    if (!region->count) return true;
    if (!region->start)
        return error_set(error, FUSEL_NO_MEMORY, "the host has no memory for %" PRId64 " bytes",
                         region_bytes(region));
    return (uintptr_t)region->start % (uintptr_t)dtype_size(region->dtype) == 0 ||
           error_set(error, FUSEL_MISUSE, "the host's memory is not aligned to its elements");
}

static void copy_from_axis(const Region *to, const Region *from, int axis, int64_t to_at, int64_t from_at) {
    int64_t size = dtype_size(to->dtype), count = to->shape.dims[axis];
    int64_t to_stride = to->strides[axis], from_stride = from->strides[axis];
    bool last = axis == to->shape.rank - 1;
    if (last && to_stride == 1 && from_stride == 1) {
        memcpy(to->start + to_at * size, from->start + from_at * size, (size_t)(count * size));
        return;
    }
    for (int64_t i = 0; i < count; i++, to_at += to_stride, from_at += from_stride) {
        if (last)
            scalar_store(to->dtype, to->start, to_at, scalar_load(to->dtype, from->start, from_at));
        else
            copy_from_axis(to, from, axis + 1, to_at, from_at);
    }
}

void storage_copy(const Region *to, const Region *from) {
    if (!to->count) return;
    if (to->dense && from->dense)
        memcpy(to->start, from->start, (size_t)region_bytes(to));
    else
        copy_from_axis(to, from, 0, to->offset, from->offset);
}

static bool transfer_span(const Region *to, const Region *from, Error *error) {
    Location copier = (region_on_host(from) ? to : from)->location;
    return device_of(copier.device)->copy_now(copier.index, to->start, from->start, region_bytes(to), error);
}

/* `mirror` starts as the region itself. */
static bool mirror_on_host(Region *mirror, const Region *region, Error *error) {
    return region_on_host(region) ||
           (storage_allocate_region(mirror, (Location){0}, error) && transfer_span(mirror, region, error));
}

bool storage_transfer(const Region *to, const Region *from, Error *error) {
    if (!to->count) return true;
    if (to->dense && from->dense) return transfer_span(to, from, error);
    Region target = *to, source = *from;
    bool mirrored = mirror_on_host(&target, to, error) && mirror_on_host(&source, from, error);
    if (mirrored) storage_copy(&target, &source);
    bool done = mirrored && (region_on_host(to) || transfer_span(to, &target, error));
    if (target.start != to->start) storage_free(target.start);
    if (source.start != from->start) storage_free(source.start);
    return done;
}

bool storage_check_limit(int64_t bytes, int64_t limit, Error *error) {
    return bytes <= limit ||
           error_set(error, FUSEL_NO_MEMORY,
                     "needs %" PRId64 " bytes of memory, which is past the limit of %" PRId64, bytes, limit);
}

bool reserve_grow(Reserve *reserve, int64_t bytes, Error *error) {
    storage_free(reserve->memory);
    bytes = round_up(bytes, CACHE_LINE);
    reserve->memory = storage_allocate(bytes, error);
    reserve->bytes = reserve->memory ? bytes : 0;
    return reserve->memory != NULL;
}

void reserve_trim(Reserve *reserve) {
    enum { ALWAYS_KEPT = 4 << 20 };
    if (reserve->bytes > ALWAYS_KEPT && reserve->most_wanted < reserve->bytes / 4) {
        storage_free(reserve->memory);
        *reserve = (Reserve){0};
    }
    reserve->most_wanted = 0;
}
