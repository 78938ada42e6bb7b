/* MLIR's values: constants, subscripts, and memrefs in the core's buffer. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "codegen/ascend/writer.h"
#include "targets/ascend/operations.h"

/* Signs are in the operations. What the chip cannot compute with is moved as an integer. */
const char *element_type(const HivmWriter *w, DType dtype) {
    if (dtype == MASK_DTYPE) return "i1";
    if (dtype == FUSEL_FLOAT32) return "f32";
    if (dtype == FUSEL_FLOAT16) return "f16";
    if (dtype == FUSEL_BFLOAT16) return "bf16";
    if (dtype == FUSEL_FLOAT8_E4M3FN && w->casts_float8) return "f8E4M3FN";
    if (dtype == FUSEL_FLOAT8_E5M2 && w->casts_float8) return "f8E5M2";
    return (const char *[]){[1] = "i8", [2] = "i16", [4] = "i32", [8] = "i64"}[dtype_size(dtype)];
}

static const char *new_name(HivmWriter *w) {
    return emit_format(w->e, "%%%d", w->names++);
}

const char *hivm_define(HivmWriter *w, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *operation = context_format_list(w->e->cx, format, args), *name = new_name(w);
    va_end(args);
    if (operation) emit_line(w->e, "%s = %s", name, operation);
    return name;
}

/* Each is defined once, at the top of the function. */
static const char *constant_named(HivmWriter *w, const char *name, const char *literal, const char *type) {
    if (!emit_is_declared(w->e, name) && map_put(w->e->cx, &w->e->declared, name, strlen(name), w))
        text_print(&w->e->declarations, "    %s = arith.constant %s : %s\n", name, literal, type);
    return name;
}

const char *hivm_constant(HivmWriter *w, DType dtype, Scalar value) {
    const char *type = element_type(w, dtype);
    if (*type != 'i')
        return constant_named(w, emit_format(w->e, "%%%s_%" PRIx64, type, value.bits),
                              emit_format(w->e, "0x%" PRIX64, value.bits), type);
    int spare = 64 - 8 * dtype_size(dtype);
    const char *literal = emit_format(w->e, "%" PRId64, (int64_t)(value.bits << spare) >> spare);
    return constant_named(w, emit_format(w->e, "%%c%s_%s", literal, type), literal, type);
}

static const char *subscript_text(HivmWriter *w, Subscript x) {
    return x.name ? x.name : emit_format(w->e, "%" PRId64, x.constant);
}

const char *subscript_name(HivmWriter *w, Subscript x) {
    const char *text = subscript_text(w, x);
    return x.name ? text : constant_named(w, emit_format(w->e, "%%c%s", text), text, "index");
}

static bool is_fixed_at(Subscript x, int64_t constant) {
    return !x.name && x.constant == constant;
}

Subscript subscript_apply(HivmWriter *w, const char *op, Subscript a, Subscript b) {
    bool adds = strcmp(op, "addi") == 0, multiplies = strcmp(op, "muli") == 0;
    bool divides = strcmp(op, "divsi") == 0, remainder = strcmp(op, "remsi") == 0;
    if (!a.name && !b.name && (adds || multiplies))
        return fixed(adds ? a.constant + b.constant : a.constant * b.constant);
    if (adds && is_fixed_at(a, 0)) return b;
    if ((adds && is_fixed_at(b, 0)) || ((multiplies || divides) && is_fixed_at(b, 1))) return a;
    if (((multiplies || divides || remainder) && is_fixed_at(a, 0)) || (multiplies && is_fixed_at(b, 0)) ||
        (remainder && is_fixed_at(b, 1)))
        return fixed(0);
    const char *left = subscript_name(w, a), *right = subscript_name(w, b);
    return (Subscript){.name = hivm_define(w, "arith.%s %s, %s : index", op, left, right)};
}

Subscript subscript_from_int64(HivmWriter *w, const char *name) {
    return (Subscript){.name = hivm_define(w, "arith.index_cast %s : i64 to index", name)};
}

Subscript open_loop(HivmWriter *w, Subscript first, Subscript end) {
    const char *from = subscript_name(w, first), *to = subscript_name(w, end), *name = new_name(w);
    emit_open(w->e, "scf.for %s = %s to %s step %s", name, from, to, subscript_name(w, fixed(1)));
    return (Subscript){.name = name};
}

int loop_over(HivmWriter *w, const Cutout *cutout, AxisSet axes, Subscript *index) {
    FOR_EACH_AXIS (axis, axes) index[axis] = open_loop(w, fixed(0), cutout->sizes[axis]);
    return __builtin_popcount(axes);
}

const char *subscript_list(HivmWriter *w, AxisSet axes, const Subscript *values) {
    const char *list = "";
    FOR_EACH_AXIS (axis, axes)
        list = emit_format(w->e, "%s%s%s", list, *list ? ", " : "", subscript_text(w, values[axis]));
    return list;
}

const char *number_list(HivmWriter *w, AxisSet axes, const int64_t *numbers) {
    Subscript values[HELD_AXES];
    FOR_EACH_AXIS (axis, axes) values[axis] = fixed(numbers[axis]);
    return subscript_list(w, axes, values);
}

static const char *shaped(HivmWriter *w, DType dtype, const Cutout *cutout) {
    const char *sizes = "";
    FOR_EACH_AXIS (axis, cutout->axes)
        sizes = emit_format(w->e, "%s%sx", sizes,
                            cutout->sizes[axis].name ? "?" : subscript_text(w, cutout->sizes[axis]));
    return emit_format(w->e, "%s%s", sizes, element_type(w, dtype));
}

const char *strided_type(HivmWriter *w, DType dtype, const Cutout *cutout, const int64_t *strides,
                         Subscript offset, const char *space) {
    const char *start = is_fixed_at(offset, 0) ? ""
                                               : emit_format(w->e, ", offset: %s",
                                                             offset.name ? "?" : subscript_text(w, offset));
    return emit_format(w->e, "memref<%s, strided<[%s]%s>, #%s>", shaped(w, dtype, cutout),
                       number_list(w, cutout->axes, strides), start, space);
}

static int64_t elements_in_block(const HivmWriter *w, DType dtype) {
    return dtype == MASK_DTYPE ? 8 * w->target->boundary : w->target->boundary / dtype_size(dtype);
}

static void set_strides(Held *held) {
    FOR_EACH_AXIS (axis, held->dimensions)
        held->strides[axis] = axes_volume(held->padded, held->dimensions & ~ALL_AXES(axis + 1));
}

Held held_layout(const HivmWriter *w, DType dtype, const int64_t *extents, Packing packing) {
    Held held = {.dtype = dtype, .packing = packing};
    for (int axis = 0; axis < HELD_AXES; axis++) {
        held.extents[axis] = held.padded[axis] = axis < MAX_AXES ? MAX(extents[axis], 1) : 1;
        if (held.extents[axis] > 1) held.axes |= AXIS(axis);
    }
    held.dimensions = held.axes | (packing == IN_BLOCKS || !held.axes ? AXIS(BLOCK_AXIS) : 0);
    int row = last_axis(held.dimensions);
    if (packing != PACKED && held.dimensions != AXIS(row))
        held.padded[row] = round_up(held.extents[row], elements_in_block(w, dtype));
    set_strides(&held);
    return held;
}

static Cutout cutout_of(AxisSet axes, const int64_t *sizes) {
    Cutout cutout = {.axes = axes};
    for (int axis = 0; axis < HELD_AXES; axis++) cutout.sizes[axis] = fixed(sizes[axis]);
    return cutout;
}

const char *room_type(HivmWriter *w, const Held *held) {
    Cutout cutout = cutout_of(held->dimensions, held->padded);
    return emit_format(w->e, "memref<%s, #ub>", shaped(w, held->dtype, &cutout));
}

Held held_new(HivmWriter *w, const char *name, DType dtype, const int64_t *extents, Packing packing) {
    Held held = held_layout(w, dtype, extents, packing);
    held.room = (Memref){name ? emit_format(w->e, "%%%s", name) : new_name(w), room_type(w, &held)};
    emit_line(w->e, "%s = memref.alloc() : %s", held.room.name, held.room.type);
    return held;
}

bool held_is_dense(const Held *held) {
    return memcmp(held->extents, held->padded, sizeof held->padded) == 0;
}

bool held_has_rows(const HivmWriter *w, const Held *held) {
    int row = last_axis(held->dimensions);
    return held->dimensions == AXIS(row) ||
           (row != BLOCK_AXIS && held->padded[row] % elements_in_block(w, held->dtype) == 0);
}

Cutout full_cutout(const Held *held) {
    return cutout_of(held->dimensions, held->extents);
}

Cutout filled_cutout(const HivmWriter *w, const Held *held) {
    Cutout cutout = full_cutout(held);
    FOR_EACH_AXIS (axis, held->axes)
        if (w->sizes[axis].name) cutout.sizes[axis] = w->sizes[axis];
    return cutout;
}

static Held with_unit_axis(HivmWriter *w, const Held *held, int axis) {
    Held wider = *held;
    wider.dimensions |= AXIS(axis);
    set_strides(&wider);
    int count = __builtin_popcount(held->dimensions);
    int joined = MAX(__builtin_popcount(held->dimensions & ALL_AXES(axis)) - 1, 0);
    const char *groups = "";
    for (int i = 0; i < count; i++)
        groups = i == joined ? emit_format(w->e, "%s%s[%d, %d]", groups, i ? ", " : "", i, i + 1)
                             : emit_format(w->e, "%s%s[%d]", groups, i ? ", " : "", i + (i > joined));
    wider.room.type = room_type(w, &wider);
    wider.room.name =
        hivm_define(w, "memref.expand_shape %s [%s] output_shape [%s] : %s into %s", held->room.name, groups,
                    number_list(w, wider.dimensions, wider.padded), held->room.type, wider.room.type);
    return wider;
}

Memref held_view(HivmWriter *w, const Held *held, const Cutout *cutout) {
    if (cutout->axes & ~held->dimensions) {
        Held wider = with_unit_axis(w, held, first_axis(cutout->axes & ~held->dimensions));
        return held_view(w, &wider, cutout);
    }
    Subscript sizes[HELD_AXES], ones[HELD_AXES], offset = {0};
    bool whole = cutout->axes == held->dimensions;
    FOR_EACH_AXIS (axis, held->dimensions) {
        ones[axis] = fixed(1);
        sizes[axis] = cutout->axes & AXIS(axis) ? cutout->sizes[axis] : ones[axis];
        whole &= is_fixed_at(sizes[axis], held->padded[axis]);
        if (cutout->starts[axis].name) offset.name = cutout->starts[axis].name;
        offset.constant += cutout->starts[axis].constant * held->strides[axis];
    }
    if (whole) return held->room;
    const char *type = strided_type(w, held->dtype, cutout, held->strides, offset, "ub");
    return (Memref){hivm_define(w, "memref.subview %s[%s] [%s] [%s] : %s to %s", held->room.name,
                                subscript_list(w, held->dimensions, cutout->starts),
                                subscript_list(w, held->dimensions, sizes),
                                subscript_list(w, held->dimensions, ones), held->room.type, type),
                    type};
}

Memref held_tile(HivmWriter *w, Held *held) {
    Cutout cutout = full_cutout(held);
    if (!held->tile.name) held->tile = held_view(w, held, &cutout);
    return held->tile;
}

Held held_merged(HivmWriter *w, const Held *held, AxisSet axes) {
    int count = __builtin_popcount(axes), last = last_axis(axes);
    if (count < 2) return *held;
    Held merged = {.dtype = held->dtype, .packing = held->packing};
    merged.dimensions = (held->dimensions & ~axes) | AXIS(last);
    merged.axes = (held->axes & ~axes) | AXIS(last);
    memcpy(merged.extents, held->extents, sizeof merged.extents);
    memcpy(merged.padded, held->padded, sizeof merged.padded);
    merged.extents[last] = merged.padded[last] = axes_volume(held->padded, axes);
    set_strides(&merged);
    const char *groups = "[0";
    for (int i = 1; i < __builtin_popcount(held->dimensions); i++)
        groups = emit_format(w->e, i < count ? "%s, %d" : "%s], [%d", groups, i);
    merged.room.type = room_type(w, &merged);
    merged.room.name = hivm_define(w, "memref.collapse_shape %s [%s]] : %s into %s", held->room.name, groups,
                                   held->room.type, merged.room.type);
    return merged;
}

Memref held_flat(HivmWriter *w, Held *held) {
    if (!held->flat.name) held->flat = held_merged(w, held, held->dimensions).room;
    return held->flat;
}

static const char *held_element(HivmWriter *w, const Held *held, const Subscript *index) {
    Subscript named[HELD_AXES];
    FOR_EACH_AXIS (axis, held->dimensions)
        named[axis].name = subscript_name(w, held->axes & AXIS(axis) ? index[axis] : fixed(0));
    return emit_format(w->e, "%s[%s] : %s", held->room.name, subscript_list(w, held->dimensions, named),
                       held->room.type);
}

const char *held_read(HivmWriter *w, const Held *held, const Subscript *index) {
    return hivm_define(w, "memref.load %s", held_element(w, held, index));
}

void held_write(HivmWriter *w, const Held *held, const Subscript *index, const char *element) {
    emit_line(w->e, "memref.store %s, %s", element, held_element(w, held, index));
}

void write_unary(HivmWriter *w, const char *op, Memref from, Memref to, const char *attributes) {
    emit_line(w->e, "hivm.hir.%s ins(%s : %s) outs(%s : %s)%s", op, from.name, from.type, to.name, to.type,
              attributes);
}
