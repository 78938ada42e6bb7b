/* Tiles for a GPU. A block holds one in its registers: see spread.h. */
#include "base/numbers.h"
#include "schedule/axes.h"
#include "schedule/tiling.h"
#include "targets/cuda/shared_memory.h"
#include "targets/targets.h"

enum {
    WANTED_BLOCKS = 1024, /* several for each multiprocessor, and few enough partial results for one block */
    SECTOR_RUN = 8,       /* float32s in the least that the cache moves */
    LINE_RUN = 32,        /* and in a whole line, which is what memory is fast at */
    COLUMN_RUN = 128,     /* a warp's packs; a column reduction gains more from height than from width */
    CACHED_ELEMENTS = 1 << 22,
};

static int64_t volume_of(const int64_t *extents, AxisSet axes, int64_t (*padded)(int64_t)) {
    int64_t volume = 1;
    FOR_EACH_AXIS (axis, axes)
        if (__builtin_mul_overflow(volume, padded(extents[axis]), &volume)) return INT64_MAX;
    return volume;
}

/* Rows come first, and one that is read again after its reduction may fill a cluster. Any other reduction
 * must leave room for a run along memory. */
static AxisSet whole_axes(const Nest *nest, const Target *target, int64_t run) {
    AxisSet whole = joined_axes(nest), innermost = AXIS(nest->axis_count - 1), again = axes_read_again(nest);
    int64_t longest_row = target->row_elements / (2 * BLOCK_ELEMENTS) * row_in_a_block(nest);
    for (int rows = 1; rows >= 0; rows--)
        for (int i = 0; i < nest->steps.count; i++) {
            const Step *step = nest->steps.items[i];
            if (step->kind != STEP_REDUCE || (rows && !(step->axes & innermost))) continue;
            AxisSet wanted = whole | step->axes;
            int64_t limit = rows ? BLOCK_ELEMENTS : BLOCK_ELEMENTS / 2 / (wanted & innermost ? 1 : run);
            if (rows && (step->axes & again)) limit = longest_row;
            if (volume_of(nest->extents, wanted, power_of_two_from) <= limit) whole = wanted;
        }
    return whole;
}

typedef struct Traits {
    bool reduces, reduces_columns, has_wide_accesses;
    int transposed; /* an axis along which some load is contiguous, or -1 */
} Traits;

static Traits traits_of(const Nest *nest) {
    int innermost = nest->axis_count - 1;
    Traits traits = {.transposed = -1};
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        traits.reduces |= step->kind == STEP_REDUCE;
        traits.reduces_columns |= step->kind == STEP_REDUCE && !(step->axes & AXIS(innermost));
        traits.has_wide_accesses |= step->address.buffer && dtype_size(step->dtype) >= 4;
        if (traits.transposed < 0) traits.transposed = transposed_along(step, innermost);
    }
    return traits;
}

static int64_t nearest_power_of_two(int64_t n) {
    return power_of_two_from(n - n / 3);
}

static AxisSet choose_block_tile(const Nest *nest, const Target *target, int64_t tile[MAX_AXES]) {
    for (int axis = 0; axis < MAX_AXES; axis++) tile[axis] = 1;
    if (!nest->axis_count) return 0;
    int innermost = nest->axis_count - 1;
    AxisSet all = ALL_AXES(nest->axis_count), cut = 0;
    bool cached = volume_of(nest->extents, all, size_class) <= CACHED_ELEMENTS;
    int64_t run = MIN(power_of_two_from(nest->extents[innermost]), cached ? SECTOR_RUN : LINE_RUN);
    FOR_EACH_AXIS (axis, whole_axes(nest, target, run)) tile[axis] = nest->extents[axis];

    /* A reduction's cost is spread over more elements, and narrow ones need more to fill their packs. */
    Traits traits = traits_of(nest);
    int64_t budget =
        traits.reduces || !traits.has_wide_accesses ? target->tile_elements : target->tile_elements / 2;
    if (traits.transposed >= 0 && volume_of(tile, all, size_class) * LINE_RUN <= budget)
        tile[traits.transposed] =
            MAX(tile[traits.transposed], MIN(nest->extents[traits.transposed], LINE_RUN));
    for (int axis = innermost; axis >= 0; axis--) {
        int64_t room = nearest_power_of_two(budget / volume_of(tile, all & ~AXIS(axis), size_class));
        if (axis == innermost)
            room = MAX(traits.reduces_columns ? MIN(room, COLUMN_RUN) : room, MIN(run, budget));
        tile[axis] = MAX(tile[axis], MIN(nest->extents[axis], room));
        if (tile[axis] < nest->extents[axis]) cut |= AXIS(axis);
    }
    return cut;
}

static int64_t tiles_in_chunk(int64_t tiles, const Target *target) {
    return CLAMP(ceil_div(tiles, WANTED_BLOCKS), 2, target->chunk_tiles);
}

static const Tiler tiler = {choose_block_tile, tiles_in_chunk};

/* Values live in registers, so layouts mean nothing here. */
#define CUDA_TARGET(cluster)                                                                              \
    {                                                                                                     \
        .name = "cuda",                                                                                   \
        .fusion = {.multiplies_halves = true, .max_steps = 160, .max_concat_elements = 2048},             \
        .boundary = 16, .pad_dtypes = ~0U, .buffer_is_cache = true, .tile_elements = 4096,                \
        .row_elements = 2 * BLOCK_ELEMENTS * (cluster), .chunk_tiles = 1024, .repeats_cheap_steps = true, \
        .tiler = &tiler, .shared_bytes = cuda_shared_bytes, .buffer_bytes = MOST_SHARED_BYTES,            \
        .core_elements = 1, .calls_on_device = true, .unshared_bytes = 4096,                              \
    }

const Target *target_cuda(void) {
    static const Target cuda = CUDA_TARGET(LARGEST_CLUSTER);
    return &cuda;
}

const Target *target_cuda_without_clusters(void) {
    static const Target cuda = CUDA_TARGET(1);
    return &cuda;
}
