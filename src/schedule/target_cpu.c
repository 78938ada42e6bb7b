#include "schedule/target.h"

const Target *target_cpu(void) {
    static const Target cpu = {
        .name = "cpu",
        .fusion = {.max_steps = 400, .max_concat_elements = 4096},
        .boundary = 64, /* the widest vector, and a cache line */
        .pad_dtypes = ~0U,
        .cache_bytes = 16 << 20,
        .buffer_is_cache = true,
        .buffer_bytes = 32 << 10,
        .tile_elements = 2048,
        .row_elements = 64 << 10,
        .chunk_tiles = 64,
        .core_elements = 16 << 10,
    };
    return &cpu;
}
