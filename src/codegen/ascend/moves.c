/* Pads, reshapes, concats and broadcasts. Given one statement whose rows are off the boundary, the vendor's
 * compiler would pad that buffer itself, and all that meet it. So such rows are moved one at a time. */
#include <string.h>

#include "codegen/ascend/writer.h"

void write_fill(HivmWriter *w, const char *element, Held *to) {
    if (to->axes)
        write_unary(w, "vbrc", (Memref){element, element_type(w, to->dtype)}, held_flat(w, to), "");
    else
        held_write(w, to, NULL, element);
}

/* `to` has a last dimension more than `from`. Its padding is filled too, and the statement has two
 * dimensions: the compiler takes no other form with its source packed. */
static void repeat_each_element(HivmWriter *w, const Held *from, const Held *to) {
    int row = last_axis(to->dimensions);
    bool merges = from->packing == IN_BLOCKS || held_is_dense(from);
    Held elements = held_merged(w, from, merges ? from->axes : 0),
         rows = held_merged(w, to, merges ? from->axes : 0);
    Cutout source = full_cutout(&elements), result = full_cutout(&rows);
    AxisSet outer = elements.axes & ~AXIS(last_axis(elements.axes));
    int loops = loop_over(w, &source, outer, source.starts);
    memcpy(result.starts, source.starts, sizeof result.starts);
    source.axes = (source.axes & ~outer) | AXIS(BLOCK_AXIS);
    result.axes &= ~outer;
    result.sizes[row] = fixed(to->padded[row]);
    Memref view = held_view(w, &elements, &source);
    write_unary(w, "vbrc", view, held_view(w, &rows, &result), " broadcast_dims = [1]");
    emit_close(w->e, loops);
}

/* `to` has this one axis more than `from`, which is not its last dimension. */
static void repeat_rows(HivmWriter *w, int axis, const Held *from, const Held *to) {
    Cutout source = full_cutout(from), result = full_cutout(to);
    int row = last_axis(to->dimensions);
    source.axes |= AXIS(axis);
    if (row == BLOCK_AXIS) source.sizes[row] = result.sizes[row] = fixed(to->padded[row]);
    Memref view = held_view(w, from, &source);
    write_unary(
        w, "vbrc", view, held_view(w, to, &result),
        emit_format(w->e, " broadcast_dims = [%d]", __builtin_popcount(to->dimensions & ALL_AXES(axis))));
}

void write_move(HivmWriter *w, Held *from, Held *to, const Subscript *at) {
    if (!at && from->axes && from->packing != IN_BLOCKS && to->packing == IN_BLOCKS) {
        repeat_each_element(w, from, to);
        return;
    }
    int row = last_axis(from->axes);
    bool by_rows = row >= 0 && from->strides[row] == 1 && to->strides[row] == 1;
    Cutout source = filled_cutout(w, from);
    int loops = loop_over(w, &source, by_rows ? from->axes & ~AXIS(row) : from->axes, source.starts);
    source.axes = by_rows ? AXIS(row) : 0;
    Cutout result = source;
    FOR_EACH_AXIS (axis, at ? to->axes : 0)
        result.starts[axis] = subscript_apply(w, "addi", source.starts[axis], at[axis]);
    if (by_rows) {
        Memref view = held_view(w, from, &source);
        write_unary(w, "copy", view, held_view(w, to, &result), "");
    } else {
        held_write(w, to, result.starts, held_read(w, from, source.starts));
    }
    emit_close(w->e, loops);
}

/* An axis at a time, from the innermost outwards. */
void write_broadcast(HivmWriter *w, Held *from, Held *to) {
    AxisSet missing = to->axes & ~from->axes;
    if (!from->axes) {
        write_fill(w, held_read(w, from, NULL), to);
        return;
    }
    if (!missing) {
        write_move(w, from, to, NULL);
        return;
    }
    Held latest = *from;
    bool suits = to->packing == IN_BLOCKS
                     ? from->packing == IN_BLOCKS
                     : last_axis(missing) == last_axis(to->axes) || held_has_rows(w, from);
    if (!suits) {
        latest = held_new(w, NULL, from->dtype, from->extents, to->packing);
        write_move(w, from, &latest, NULL);
    }
    while (missing) {
        int axis = last_axis(missing);
        int64_t extents[HELD_AXES];
        memcpy(extents, latest.extents, sizeof extents);
        extents[axis] = to->extents[axis];
        missing &= ~AXIS(axis);
        Held wider = missing ? held_new(w, NULL, to->dtype, extents, to->packing) : *to;
        if (axis == last_axis(wider.dimensions))
            repeat_each_element(w, &latest, &wider);
        else
            repeat_rows(w, axis, &latest, &wider);
        latest = wider;
    }
}
