/* The steps that have an address: loads, gathers, iotas and stores. */
#include <inttypes.h>

#include "base/numbers.h"
#include "codegen/cuda/writer.h"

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

/* Beyond 64 tensors, some share a bit. */
int packing_bit(CudaWriter *writer, const Step *const *steps, int count) {
    int bit = writer->packed_count++ % 64;
    for (int i = 0; i < count; i++) writer->packs[steps[i]->index] |= UINT64_C(1) << bit;
    return bit;
}

/* The first arguments of LOAD_PACK and STORE_PACK. */
static const char *pack_of(CudaWriter *writer, const Step *step, int bit) {
    int size = dtype_size(step->dtype), count = writer->spread.pack;
    return FORMAT(writer, "%s, %d, %s, %d", c_type(step), count,
                  size < 4 && size * count >= 4 ? "uint32_t" : c_type(step), bit);
}

void write_load_at(CudaWriter *writer, const CudaValue *value, int bit, const char *inside, const char *base,
                   const char *offset) {
    const Step *step = value->step;
    const char *loops = each(writer, step->span, bit < 0 ? BY_ELEMENT : BY_PACK);
    declare_value(writer, value);
    if (bit < 0)
        LINE(writer, "%s%s = %s ? %s[%s] : 0;", loops, element(writer, value), inside, base, offset);
    else
        LINE(writer, "%sLOAD_PACK(%s, &%s[%s], %s, &%s[%s])", loops, pack_of(writer, step, bit), value->name,
             held_index(writer, step->span, BY_PACK), inside, base, offset);
}

static void fill_shared_memory(CudaWriter *writer, const Step *step, const TransposedTile *tile) {
    Emitter *emitter = writer->emitter;
    emit_open(emitter, "EACH(round, %" PRId64 ")", ceil_div(tile->volume, writer->spread.block));
    LINE(writer, "const unsigned n = round * THREADS + thread;");
    const char *at = "0", *offset = "0", *within = "1";
    int64_t inner = 1;
    for (int i = 0; i < tile->count; inner *= tile->extents[tile->order[i++]]) {
        int axis = tile->order[i];
        LINE(writer, "const int n%d = n / %" PRId64 " %% %" PRId64 ";", axis, inner, tile->extents[axis]);
        const char *index = FORMAT(writer, "(start%d + n%d)", axis, axis);
        at = emit_sum(emitter, at, FORMAT(writer, "n%d * %" PRId64, axis, tile->strides[axis]));
        offset = emit_sum(emitter, offset, emit_product(emitter, index, stride_of(writer, step, axis)));
        within = both(writer, within, FORMAT(writer, "%s < end%d", index, axis));
    }
    LINE(writer, "if (n < %" PRId64 ") ((%s *)%s)[%s] = %s ? %s[%s] : 0;", tile->volume, c_type(step),
         place_of(writer, step), at, within, emit_address(emitter, step), offset);
    emit_close(emitter, 1);
}

static bool write_transposed_load(CudaWriter *writer, const CudaValue *value) {
    const Step *step = value->step;
    TransposedTile tile;
    if (!transposed_tile(writer->program, &writer->spread, step, &tile)) return false;
    fill_shared_memory(writer, step, &tile);
    const char *at = "0";
    FOR_EACH_AXIS (axis, step->span)
        at = emit_sum(writer->emitter, at,
                      FORMAT(writer, "(%s - start%d) * %" PRId64, coordinate(writer, value, axis, BY_ELEMENT),
                             axis, tile.strides[axis]));
    LINE(writer, "__syncthreads();");
    declare_value(writer, value);
    LINE(writer, "%s%s = ((const %s *)%s)[%s];", each(writer, step->span, BY_ELEMENT), element(writer, value),
         c_type(step), place_of(writer, step), at);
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
    write_load_at(writer, value, grain == BY_PACK ? packing_bit(writer, &step, 1) : -1,
                  inside(writer, value, step->span), emit_address(writer->emitter, step), offset);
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
    CudaValue target = {.step = store, .name = emit_name(writer->emitter, store)};
    Grain grain = grain_of(writer, store);
    const char *within = inside(writer, &target, store->span), *offset = offset_of(writer, &target, grain);
    int others = (writer->spread.block * writer->spread.cluster - 1) &
                 ~spread_team(&writer->spread, writer->innermost + 1, store->span);
    if (others) within = both(writer, FORMAT(writer, "!(thread & %d)", others), within);
    if (step_accumulates(writer->program, stored->step))
        offset =
            emit_sum(writer->emitter, offset, FORMAT(writer, "chunk * %s", index_stride_of(writer, store)));
    const char *loops = each(writer, store->span, grain), *base = emit_address(writer->emitter, store);
    if (grain == BY_ELEMENT)
        LINE(writer, "%sif (%s) %s[%s] = %s;", loops, within, base, offset, element(writer, stored));
    else
        LINE(writer, "%sSTORE_PACK(%s, &%s[%s], %s, %s)", loops,
             pack_of(writer, store, packing_bit(writer, &store, 1)), base, offset, within,
             element(writer, stored));
}
