/* The host's processor as a target. */
#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "graph/vector_forms.h"
#include "schedule/loops.h"
#include "targets/targets.h"

/* The boundary is the widest vector, and a cache line. */
#define ANY_CPU                                                                                           \
    .name = "cpu", .fusion = {.max_steps = 400, .max_concat_elements = 4096, .products_are_steps = true}, \
    .boundary = 64, .pad_dtypes = ~0U, .cache_bytes = 16 << 20, .buffer_is_cache = true,                  \
    .has_live_extents = true, .row_elements = 64 << 10, .chunk_tiles = 64, .core_elements = 16 << 10,     \
    .product_work = SMALL_PRODUCT_WORK

/* Generated C */

static bool joins_generated_loop(const Step *step) {
    return step->kind == STEP_COMPUTE || step->kind == STEP_GATHER || step->kind == STEP_IOTA;
}

/* Shorter rows would leave too many lanes empty, or too many vectors out of a batch. The same on every
 * machine, so that the text is too. */
static int64_t short_generated_row(const Nest *nest) {
    enum { SHORT_ROW = 32, SHORT_ROW_OF_BATCHES = 128 };
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->kind == STEP_COMPUTE && prim_is_polynomial(step->prim) &&
            step->span == ALL_AXES(nest->axis_count))
            return SHORT_ROW_OF_BATCHES;
    }
    return SHORT_ROW;
}

static const LoopRules generated_rules = {joins_generated_loop, short_generated_row, PLACE_SLACK};
#define GENERATED_C ANY_CPU, .loop_rules = &generated_rules, .buffer_bytes = 32 << 10, .tile_elements = 2048

const Target *target_cpu(void) {
    static const Target cpu = {GENERATED_C};
    return &cpu;
}

/* The vm */

static bool is_half(DType dtype) {
    return dtype == FUSEL_FLOAT16 || dtype == FUSEL_BFLOAT16;
}

/* A chain holds its values in lanes of 32 bits: a half as a float32, a byte as an int32, and a bool as a
 * mask. */
static bool joins_chain(const Step *step) {
    enum { SHORTEST_GATHERED_RUN = 8 };
    if (step->kind == STEP_GATHER)
        return step->dtype == FUSEL_FLOAT32 && gather_reads_runs(step) &&
               step->extents[last_axis(step->span)] >= SHORTEST_GATHERED_RUN;
    if (step->kind != STEP_COMPUTE) return false;
    DType from = step->operands[step->operand_count - 1]->dtype, to = step->dtype;
    if (step->prim == PRIM_SELECT) return to == FUSEL_FLOAT32 || to == FUSEL_INT32;
    if (step->prim != PRIM_CAST) return prim_has_vector_form(step->prim, from);
    if (dtype_is_byte(from)) return to == FUSEL_FLOAT32 || to == FUSEL_INT32;
    if (dtype_is_byte(to)) return from == FUSEL_FLOAT32;
    if (to == FUSEL_FLOAT32) return is_half(from) || from == FUSEL_BOOL || from == FUSEL_INT32;
    return to == FUSEL_INT32 ? from == FUSEL_BOOL : from == FUSEL_FLOAT32 && is_half(to);
}

/* An interpreter pays for each instruction of a tile, and its chains keep most values out of the buffer. */
const Target *target_vm(void) {
    static const LoopRules rules = {joins_chain, NULL, PLACE_SLACK};
    static const Target vm = {ANY_CPU, .loop_rules = &rules, .buffer_bytes = 512 << 10, .tile_elements = 4096,
                              .most_growth = 4};
    return &vm;
}

/* Both */

/* The vm's machine code is written for the sizes in hand, and generated C has none in it. But the vm pays for
 * each instruction of a small nest, and takes a pass for each step that joins no chain. */
static const Target *faster_target(const Nest *nest) {
    AxisSet all = ALL_AXES(nest->axis_count);
    if (axes_volume(nest->extents, all) < target_vm()->core_elements) return target_cpu();
    int lone_less_chained = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step->kind == STEP_GATHER) return target_vm();
        if (step->kind == STEP_COMPUTE && step->span == all) lone_less_chained += joins_chain(step) ? -1 : 1;
    }
    return lone_less_chained > 0 ? target_cpu() : target_vm();
}

const Target *target_cpu_or_vm(void) {
    static const Target both = {GENERATED_C, .target_for = faster_target};
    return &both;
}
