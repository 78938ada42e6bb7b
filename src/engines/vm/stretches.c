/* Prefetching without the queue, for a tile that is a few stretches of adjacent bytes. With AVX-512 a loop is
 * so short that the queue would show in its time. */
#include <string.h>

#include "base/numbers.h"
#include "engines/vm/compiler.h"
#include "engines/vm/x86/assembler.h"

enum {
    LONGEST_STRETCH = 256 << 10, /* more would push the tile in hand out of the cache */
    MOST_LINES_FOR_A_VECTOR = 8,
};

AxisSet measure_stretch(const VmValue *value, int64_t *offset, int64_t *bytes) {
    AxisSet apart = value->span;
    *offset = 0, *bytes = value->size;
    for (AxisSet before = 0; apart != before;) {
        before = apart;
        FOR_EACH_AXIS_INNER_FIRST (axis, before) {
            if (magnitude(value->strides[axis]) >= *bytes + CACHE_LINE) continue;
            int64_t reach = (value->extents[axis] - 1) * value->strides[axis];
            *offset += MIN(reach, 0);
            *bytes += magnitude(reach);
            apart &= ~AXIS(axis);
        }
    }
    return apart;
}

/* Whether the two read columns of the same rows, which lie `row` bytes apart. */
static bool shares_rows(const Step *load, const Step *other, int64_t row) {
    const View *own = &load->address.view, *view = &other->address.view;
    return other->kind == STEP_LOAD && other->address.buffer == load->address.buffer &&
           other->span == load->span && view_terms_equal(view, own) &&
           memcmp(view->strides, own->strides, sizeof own->strides) == 0 &&
           magnitude(view->offset - own->offset) * dtype_size(load->dtype) < row;
}

/* False unless the step's tile is one stretch. Slices of columns that nearly fill their rows together count
 * as one, which the first of them has. */
static bool find_stretch(const VmCompiler *compiler, const Step *step, Stretch *stretch) {
    const VmValue *tile = note_of(compiler, step)->tensor;
    const Nest *nest = &compiler->program->nest;
    AxisSet apart = measure_stretch(tile, &stretch->offset, &stretch->bytes);
    stretch->base = tile->base;
    if (!apart) return true;
    int64_t row = tile->strides[first_axis(apart)], filled = 0;
    if (apart != AXIS(first_axis(apart)) || row < 0) return false;
    bool is_first = true;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *other = nest->steps.items[i];
        if (!compiler->program->values[i].prefetched || !shares_rows(step, other, row)) continue;
        filled += stretch->bytes;
        is_first &= other->address.view.offset >= step->address.view.offset;
    }
    stretch->bytes = is_first ? row * value_count(tile, apart) : 0;
    return filled >= row * 3 / 4;
}

/* Its cost, or 0 if it has too little of a tile's time to prefetch in. */
static int64_t prefetching_time(const VmCompiler *compiler, const UnwrittenCode *code, int64_t tile_cost) {
    int64_t cost = unwritten_instruction(compiler, code)->cost;
    return code->section == SECTION_TILE && cost > tile_cost / 10 ? cost : 0;
}

/* Gives each long loop of machine code a part of each stretch, unless that would leave memory idle for long.
 */
static bool share_out_stretches(VmCompiler *compiler, const Stretch *stretches, int count) {
    const Instructions *list = &compiler->code->sections[SECTION_TILE];
    UnwrittenCode *codes = compiler->unwritten.items;
    int64_t tile_cost = 0, time = 0, bytes = 0, vectors = 0;
    for (int i = 0; i < count; i++) bytes += stretches[i].bytes;
    for (int i = 0; i < list->count; i++) tile_cost += list->items[i].cost;
    for (int i = 0; i < compiler->unwritten.count; i++) {
        int64_t own = prefetching_time(compiler, &codes[i], tile_cost);
        time += own;
        if (own) vectors += unwritten_instruction(compiler, &codes[i])->vectors;
    }
    if (time <= tile_cost / 3 || bytes > vectors * MOST_LINES_FOR_A_VECTOR * CACHE_LINE) return false;
    for (int64_t i = 0, before = 0; i < compiler->unwritten.count; i++) {
        int64_t own = prefetching_time(compiler, &codes[i], tile_cost);
        codes[i].stretch_count = own ? count : 0;
        for (int k = 0; k < codes[i].stretch_count; k++) {
            Stretch whole = stretches[k];
            codes[i].stretches[k] =
                (Stretch){whole.base, whole.offset + whole.bytes * before / time, whole.bytes * own / time};
        }
        before += own;
    }
    return true;
}

bool prefetch_by_stretches(VmCompiler *compiler) {
    const Nest *nest = &compiler->program->nest;
    Stretch stretches[MOST_STRETCHES_AHEAD];
    int count = 0;
    if (compiler->loops->chain->lanes != AVX512_LANES) return false;
    for (int i = 0; i < nest->steps.count; i++) {
        if (!compiler->program->values[i].prefetched) continue;
        if (count == MOST_STRETCHES_AHEAD || !find_stretch(compiler, nest->steps.items[i], &stretches[count]))
            return false;
        stretches[count].bytes = MIN(stretches[count].bytes, LONGEST_STRETCH);
        count += stretches[count].bytes > 0;
    }
    return share_out_stretches(compiler, stretches, count);
}
