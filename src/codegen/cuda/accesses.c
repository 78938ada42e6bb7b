/* The steps that have an address: loads, gathers, iotas and stores. */
#include <inttypes.h>

#include "base/numbers.h"
#include "codegen/cuda/writer.h"

enum {
    SHORTEST_TRANSPOSED_RUN = 8, /* below this, the cache turns a tile round as well as shared memory does */
    MOST_SHARED_BYTES = 40 << 10,
};

static const char *stride_of(CudaWriter *writer, const Step *step, int axis) {
    int64_t stride = step->address.view.strides[axis];
    if (stride == 0 || stride == 1) return stride ? "1" : "0";
    return index_number(writer, stride,
                        FORMAT(writer, "%s_stride%d", emit_name(writer->emitter, step), axis));
}

static const char *index_stride_of(CudaWriter *writer, const Step *step) {
    return index_number(writer, step->index_stride,
                        FORMAT(writer, "%s_index_stride", emit_name(writer->emitter, step)));
}

static const char *offset_of(CudaWriter *writer, const CudaValue *value, Grain grain) {
    const char *offset = "0";
    FOR_EACH_AXIS (axis, value->step->span)
        offset = emit_sum(writer->emitter, offset,
                          emit_product(writer->emitter, coordinate(writer, value, axis, grain),
                                       stride_of(writer, value->step, axis)));
    return offset;
}

static Grain grain_of(const CudaWriter *writer, const Step *step) {
    return access_packs(step, writer->innermost, writer->spread.pack) ? BY_PACK : BY_ELEMENT;
}

/* The first arguments of LOAD_PACK and STORE_PACK. */
static const char *pack_of(CudaWriter *writer, const Step *step) {
    int size = dtype_size(step->dtype), count = writer->spread.pack;
    return FORMAT(writer, "%s, %d, %s", c_type(step), count,
                  size < 4 && size * count >= 4 ? "uint32_t" : c_type(step));
}

void write_load_at(CudaWriter *writer, const CudaValue *value, Grain grain, const char *inside,
                   const char *base, const char *offset) {
    const Step *step = value->step;
    const char *loops = each(writer, step->span, grain);
    declare_value(writer, value);
    if (grain == BY_ELEMENT)
        LINE(writer, "%s%s = %s ? %s[%s] : 0;", loops, element(writer, value), inside, base, offset);
    else
        LINE(writer, "%sLOAD_PACK(%s, &%s[%s], %s, &%s[%s])", loops, pack_of(writer, step), value->name,
             held_index(writer, step->span, BY_PACK), inside, base, offset);
}

/* A load's tile in shared memory, with the axis on which the load is contiguous innermost. The pitch of that
 * axis is odd, so that reading across it meets every bank. */
typedef struct Turned {
    int count, order[MAX_AXES]; /* from the innermost outwards */
    int64_t extents[MAX_AXES], strides[MAX_AXES], volume, room;
} Turned;

static Turned turned_tile(const CudaWriter *writer, const Step *step, int along) {
    const Spread *spread = &writer->spread;
    Turned tile = {.count = 1, .order = {along}, .volume = 1, .room = 1};
    for (int axis = writer->innermost; axis >= 0; axis--)
        if (axis != along && (step->span & AXIS(axis))) tile.order[tile.count++] = axis;
    for (int i = 0; i < tile.count; i++) {
        int axis = tile.order[i];
        tile.extents[axis] = spread->threads[axis] * held_count(writer, AXIS(axis), BY_ELEMENT);
        tile.strides[axis] = tile.room;
        tile.volume *= tile.extents[axis];
        tile.room *= tile.extents[axis] | (axis == along);
    }
    return tile;
}

static void fill_turned(CudaWriter *writer, const Step *step, const Turned *tile) {
    Emitter *emitter = writer->emitter;
    emit_open(emitter, "EACH(round, %" PRId64 ")", ceil_div(tile->volume, writer->spread.block));
    LINE(writer, "const unsigned n = round * THREADS + thread;");
    const char *place = "0", *offset = "0", *within = "1";
    int64_t inner = 1;
    for (int i = 0; i < tile->count; inner *= tile->extents[tile->order[i++]]) {
        int axis = tile->order[i];
        LINE(writer, "const int n%d = n / %" PRId64 " %% %" PRId64 ";", axis, inner, tile->extents[axis]);
        const char *index = FORMAT(writer, "(start%d + n%d)", axis, axis);
        place = emit_sum(emitter, place, FORMAT(writer, "n%d * %" PRId64, axis, tile->strides[axis]));
        offset = emit_sum(emitter, offset, emit_product(emitter, index, stride_of(writer, step, axis)));
        within = both(writer, within, FORMAT(writer, "%s < end%d", index, axis));
    }
    LINE(writer, "if (n < %" PRId64 ") ((%s *)shared)[%s] = %s ? %s[%s] : 0;", tile->volume, c_type(step),
         place, within, emit_address(emitter, step), offset);
    emit_close(emitter, 1);
}

static bool write_transposed_load(CudaWriter *writer, const CudaValue *value) {
    const Step *step = value->step;
    int along = step->span ? transposed_along(step, writer->innermost) : -1;
    const int64_t *extents = writer->program->tiling.tile;
    if (along < 0 || MIN(extents[along], extents[writer->innermost]) < SHORTEST_TRANSPOSED_RUN ||
        step_is_partial(step, writer->program->nest.extents))
        return false;
    Turned tile = turned_tile(writer, step, along);
    if (tile.room * dtype_size(step->dtype) > MOST_SHARED_BYTES) return false;
    writer->shared_bytes = MAX(writer->shared_bytes, tile.room * dtype_size(step->dtype));
    fill_turned(writer, step, &tile);
    const char *place = "0";
    FOR_EACH_AXIS (axis, step->span)
        place = emit_sum(writer->emitter, place,
                         FORMAT(writer, "(%s - start%d) * %" PRId64,
                                coordinate(writer, value, axis, BY_ELEMENT), axis, tile.strides[axis]));
    LINE(writer, "__syncthreads();");
    declare_value(writer, value);
    LINE(writer, "%s%s = ((const %s *)shared)[%s];", each(writer, step->span, BY_ELEMENT),
         element(writer, value), c_type(step), place);
    LINE(writer, "__syncthreads();");
    return true;
}

void write_load(CudaWriter *writer, const CudaValue *value, const CudaValue *index) {
    const Step *step = value->step;
    if (write_transposed_load(writer, value)) return;
    Grain grain = grain_of(writer, step);
    if (index && index->step->span && last_axis(index->step->span) == writer->innermost) grain = BY_ELEMENT;
    const char *offset = offset_of(writer, value, grain);
    if (index)
        offset =
            emit_sum(writer->emitter, offset,
                     FORMAT(writer, "(Index)%s * %s", element(writer, index), index_stride_of(writer, step)));
    write_load_at(writer, value, grain, inside(writer, value, step->span),
                  emit_address(writer->emitter, step), offset);
}

void write_iota(CudaWriter *writer, const CudaValue *value) {
    const Step *step = value->step;
    declare_value(writer, value);
    LINE(writer, "%s%s = %s ? (%s)(%s + %s) : 0;", each(writer, step->span, BY_ELEMENT),
         element(writer, value), inside(writer, value, step->span), c_type(step),
         emit_address(writer->emitter, step), offset_of(writer, value, BY_ELEMENT));
}

/* Of the threads that hold the same element, the first stores it. */
void write_store(CudaWriter *writer, const Step *store, const CudaValue *stored) {
    CudaValue place = {.step = store, .name = emit_name(writer->emitter, store)};
    Grain grain = grain_of(writer, store);
    const char *within = inside(writer, &place, store->span), *offset = offset_of(writer, &place, grain);
    int others =
        (writer->spread.block - 1) & ~spread_team(&writer->spread, writer->innermost + 1, store->span);
    if (others) within = both(writer, FORMAT(writer, "!(thread & %d)", others), within);
    if (step_accumulates(writer->program, stored->step))
        offset =
            emit_sum(writer->emitter, offset, FORMAT(writer, "chunk * %s", index_stride_of(writer, store)));
    const char *loops = each(writer, store->span, grain), *base = emit_address(writer->emitter, store);
    if (grain == BY_ELEMENT)
        LINE(writer, "%sif (%s) %s[%s] = %s;", loops, within, base, offset, element(writer, stored));
    else
        LINE(writer, "%sSTORE_PACK(%s, &%s[%s], %s, %s)", loops, pack_of(writer, store), base, offset, within,
             element(writer, stored));
}
