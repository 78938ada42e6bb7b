/* Loads, gathers and stores. The transfer pipes move bursts, each of which starts on the boundary in the
 * buffer and is contiguous on both sides. The scalar unit reads what they cannot; it never writes a tensor,
 * since its cache would write back the neighbours of an element too, and those may be another core's. */
#include <inttypes.h>

#include "codegen/ascend/writer.h"
#include "schedule/layout.h"

Memref buffer_parameter(HivmWriter *w, const Buffer *buffer) {
    return (Memref){
        emit_format(w->e, "%%buffer%d", buffer->index),
        emit_format(w->e, "memref<%" PRId64 "x%s, #gm>", buffer->count, element_type(w, buffer->dtype))};
}

static Subscript plus_scaled(HivmWriter *w, Subscript sum, Subscript x, int64_t scale) {
    return subscript_apply(w, "addi", sum, subscript_apply(w, "muli", x, fixed(scale)));
}

Subscript address_offset(HivmWriter *w, const Step *step, const Subscript *index) {
    const View *view = &step->address.view;
    Subscript offset = fixed(view->offset);
    for (int i = 0; i < view->term_count; i++)
        offset = plus_scaled(
            w, offset, subscript_from_int64(w, emit_format(w->e, "%%position%d", view->terms[i].position)),
            view->terms[i].scale);
    FOR_EACH_AXIS (axis, step->span)
        if (view->strides[axis])
            offset = plus_scaled(w, offset, subscript_apply(w, "addi", w->starts[axis], index[axis]),
                                 view->strides[axis]);
    return step->kind == STEP_STORE ? plus_scaled(w, offset, w->chunk, step->index_stride) : offset;
}

Memref tensor_view(HivmWriter *w, const Step *step, const Cutout *cutout, const int64_t *strides,
                   Subscript offset) {
    Memref buffer = buffer_parameter(w, step->address.buffer);
    const char *type = strided_type(w, step->dtype, cutout, strides, offset, "gm");
    return (Memref){
        hivm_define(w, "memref.reinterpret_cast %s to offset: [%s], sizes: [%s], strides: [%s] : %s to %s",
                    buffer.name, subscript_list(w, 1, &offset),
                    subscript_list(w, cutout->axes, cutout->sizes), number_list(w, cutout->axes, strides),
                    buffer.type, type),
        type};
}

static void transfer(HivmWriter *w, const Step *step, Memref tensor, Memref tile) {
    if (step->kind == STEP_STORE)
        write_unary(w, "store", tile, tensor, "");
    else
        write_unary(w, "load", tensor, tile, "");
}

static void transfer_one_run(HivmWriter *w, const Step *step, Held *held) {
    Cutout filled = filled_cutout(w, held), run = {.axes = AXIS(0), .sizes = {fixed(1)}};
    FOR_EACH_AXIS (axis, held->axes)
        run.sizes[0] = subscript_apply(w, "muli", filled.sizes[axis], run.sizes[0]);
    Held flat = {held_flat(w, held), held->dtype, .dimensions = AXIS(0),
                 .padded = {axes_volume(held->padded, held->dimensions)}, .strides = {1}};
    Memref tensor = tensor_view(w, step, &run, flat.strides, address_offset(w, step, run.starts));
    transfer(w, step, tensor, held_view(w, &flat, &run));
}

/* One statement takes the inner axes, for as long as each goes forwards past all that lies inside it. Loops
 * take the rest. A gather has `indices`, which do not vary along a row. */
static void transfer_bursts(HivmWriter *w, const Step *step, const Held *held, const Held *indices) {
    Cutout cutout = filled_cutout(w, held);
    int64_t strides[HELD_AXES] = {[BLOCK_AXIS] = 1}, reach = 1;
    AxisSet outer = held->axes;
    for (int axis = last_axis(outer); axis >= 0; axis = last_axis(outer)) {
        strides[axis] = step->address.view.strides[axis];
        if (strides[axis] < reach || (indices && reach > 1)) break;
        reach += strides[axis] * (held->extents[axis] - 1);
        outer &= ~AXIS(axis);
    }
    int loops = loop_over(w, &cutout, outer, cutout.starts);
    cutout.axes &= ~outer;
    Subscript offset = address_offset(w, step, cutout.starts);
    if (indices)
        offset = plus_scaled(w, offset, subscript_from_int64(w, held_read(w, indices, cutout.starts)),
                             step->index_stride);
    Memref tensor = tensor_view(w, step, &cutout, strides, offset);
    transfer(w, step, tensor, held_view(w, held, &cutout));
    emit_close(w->e, loops);
}

static void read_each_element(HivmWriter *w, const Step *step, const Held *indices, const Held *to) {
    Cutout cutout = filled_cutout(w, to);
    Memref buffer = buffer_parameter(w, step->address.buffer);
    int loops = loop_over(w, &cutout, to->axes, cutout.starts);
    Subscript offset = address_offset(w, step, cutout.starts);
    if (indices)
        offset = plus_scaled(w, offset, subscript_from_int64(w, held_read(w, indices, cutout.starts)),
                             step->index_stride);
    held_write(
        w, to, cutout.starts,
        hivm_define(w, "memref.load %s[%s] : %s", buffer.name, subscript_name(w, offset), buffer.type));
    emit_close(w->e, loops);
}

static bool rows_are_bursts(const HivmWriter *w, const Step *step, const Held *held) {
    return held->axes && held_has_rows(w, held) && step->address.view.strides[last_axis(held->axes)] == 1;
}

void hivm_load(HivmWriter *w, const Step *step, Held *to) {
    if (held_is_dense(to) && moves_one_run(w->program, step))
        transfer_one_run(w, step, to);
    else if (to->packing == IN_BLOCKS || rows_are_bursts(w, step, to))
        transfer_bursts(w, step, to, NULL);
    else
        read_each_element(w, step, NULL, to);
}

void hivm_store(HivmWriter *w, const Step *step, Held *from) {
    if (held_is_dense(from) && moves_one_run(w->program, step))
        transfer_one_run(w, step, from);
    else
        transfer_bursts(w, step, from, NULL);
}

void hivm_gather(HivmWriter *w, const Step *step, const Held *indices, Held *to) {
    if (rows_are_bursts(w, step, to) && !(step_source(step->operands[0])->span & AXIS(last_axis(to->axes))))
        transfer_bursts(w, step, to, indices);
    else
        read_each_element(w, step, indices, to);
}

const char *iota_element(HivmWriter *w, const Step *step, const Subscript *index) {
    const char *number = subscript_name(w, address_offset(w, step, index));
    return hivm_define(w, "arith.index_cast %s : index to %s", number, element_type(w, step->dtype));
}

void hivm_iota(HivmWriter *w, const Step *step, const Held *to) {
    Cutout cutout = filled_cutout(w, to);
    int loops = loop_over(w, &cutout, to->axes, cutout.starts);
    held_write(w, to, cutout.starts, iota_element(w, step, cutout.starts));
    emit_close(w->e, loops);
}
