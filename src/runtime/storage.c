#include "runtime/storage.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

void *storage_allocate(int64_t bytes, Error *error) {
    char *memory = memory_allocate((size_t)bytes);
    if (memory)
        memory_prefer_huge_pages(memory, (size_t)bytes);
    else
        error_set(error, FUSEL_NO_MEMORY, "out of memory for %" PRId64 " bytes", bytes);
    return memory;
}

void storage_free(void *memory) {
    memory_free(memory);
}

void fusel_free(void *memory) {
    storage_free(memory);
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
