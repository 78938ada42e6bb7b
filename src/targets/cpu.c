/* The host's processor as a target. */
#include "targets/targets.h"

/* The boundary is the widest vector, and a cache line. */
#define ANY_CPU                                                                                    \
    .name = "cpu", .fusion = {.max_steps = 400, .max_concat_elements = 4096}, .boundary = 64,      \
    .pad_dtypes = ~0U, .cache_bytes = 16 << 20, .buffer_is_cache = true, .row_elements = 64 << 10, \
    .chunk_tiles = 64, .core_elements = 16 << 10

const Target *target_cpu(void) {
    static const Target cpu = {ANY_CPU, .buffer_bytes = 32 << 10, .tile_elements = 2048};
    return &cpu;
}

/* An interpreter pays for each instruction of a tile, and its chains keep most values out of the buffer. */
const Target *target_vm(void) {
    static const Target vm = {ANY_CPU, .buffer_bytes = 512 << 10, .tile_elements = 4096, .most_growth = 4};
    return &vm;
}
