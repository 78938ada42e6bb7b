/* Huawei's Ascend chips. */
#include "targets/ascend/hooks.h"
#include "targets/ascend/operations.h"
#include "targets/targets.h"

#define ASCEND_TARGET                                                                                \
    .fusion = {.max_steps = 200, .max_concat_elements = 512, .plain_updates = true}, .boundary = 32, \
    .aligns_broadcasts = true, .pad_dtypes = ~0U, .tile_elements = 8192, .row_elements = 32768,      \
    .chunk_tiles = 64, .core_elements = 1, .chip_rules = &ascend_rules

const Target *target_ascend950(void) {
    static const Target target = {ASCEND_TARGET, .name = "ascend950",  .buffer_bytes = 248 << 10,
                                  .cores = 64,   .simt_threads = 2048, .hook = &ascend_simt_hook};
    return &target;
}

const Target *target_ascend_a2(void) {
    static const Target target = {ASCEND_TARGET, .name = "ascend-a2", .buffer_bytes = 192 << 10, .cores = 48,
                                  .hook = &ascend_tile_hook};
    return &target;
}
