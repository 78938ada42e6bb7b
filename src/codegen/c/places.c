/* Where values are within a tile: in their tensors, or in scratch. */
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/c/writer.h"
#include "targets/targets.h"

const char *tile_extent(CWriter *w, const Step *step, int axis) {
    if (step->extents[axis] == w->program->nest.extents[axis]) return emit_format(w->e, "n%d", axis);
    return emit_number(w->e, step->extents[axis], "%s_extent%d", emit_name(w->e, step), axis);
}

static const char *extents_product(CWriter *w, const Step *step, AxisSet axes) {
    const char *product = "1";
    FOR_EACH_AXIS (axis, axes) product = emit_product(w->e, product, tile_extent(w, step, axis));
    return product;
}

const char *tile_count(CWriter *w, const Step *step) {
    return extents_product(w, step, step->span);
}

static PlaceText place_at(const char *start) {
    PlaceText place = {.start = start};
    for (int axis = 0; axis < MAX_AXES; axis++) place.strides[axis] = "0";
    return place;
}

PlaceText place_in_tensor(CWriter *w, const Step *step, const char *beyond) {
    PlaceText place = place_at(emit_format(w->e, "%s_tile", emit_name(w->e, step)));
    const char *start = emit_sum(w->e, emit_address(w->e, step), beyond);
    FOR_EACH_AXIS (axis, step->span) {
        bool adjacent = axis == last_axis(step->span) && step->address.view.strides[axis] == 1;
        place.strides[axis] = adjacent ? "1" : emit_stride(w->e, step, axis);
        start =
            emit_sum(w->e, start, emit_product(w->e, emit_format(w->e, "t%d", axis), place.strides[axis]));
    }
    if (step->kind == STEP_IOTA)
        emit_line(w->e, "const int64_t %s = %s;", place.start, start);
    else
        emit_line(w->e, "%s%s *const %s = %s;", step->kind == STEP_STORE ? "" : "const ",
                  dtype_info[step->dtype].c_type, place.start, start);
    place.dense = step->span == 0 || (step->span == AXIS(last_axis(step->span)) &&
                                      stride_is(&place, last_axis(step->span), "1"));
    return place;
}

static int64_t most_bytes(const CWriter *w, const Step *step) {
    int64_t bytes = dtype_size(step->dtype);
    FOR_EACH_AXIS (axis, step->span) bytes *= MIN(step->extents[axis], w->program->tiling.tile[axis]);
    return bytes;
}

static PlaceText place_for(CWriter *w, const Step *step, const char *role, bool planned) {
    const char *name = emit_format(w->e, "%s_%s", emit_name(w->e, step), role);
    const char *type = dtype_info[step->dtype].c_type;
    if (!emit_is_declared(w->e, name)) {
        int64_t offset = planned ? w->program->values[step->index].place : w->scratch_bytes;
        emit_declare(w->e, emit_format(w->e, "%s *const", type), name,
                     emit_format(w->e, "(%s *)(scratch + %s)", type, emit_launch_entry(w->e, offset)));
        if (!planned) w->scratch_bytes += round_up(most_bytes(w, step) + PLACE_SLACK, CACHE_LINE);
    }
    PlaceText place = place_at(name);
    FOR_EACH_AXIS (axis, step->span)
        place.strides[axis] = extents_product(w, step, step->span & ~ALL_AXES(axis + 1));
    place.dense = place.has_slack = true;
    return place;
}

PlaceText place_planned(CWriter *w, const Step *step, const char *role) {
    return place_for(w, step, role, w->program->values[step->index].bytes > 0);
}

PlaceText place_in_scratch(CWriter *w, const Step *step, const char *role) {
    return place_for(w, step, role, false);
}

PlaceText place_of(CWriter *w, const Step *step) {
    if (w->places[step->index].start) return w->places[step->index];
    const Step *source = step_source(step);
    PlaceText place = w->places[source->index];
    if (source->kind == STEP_SCALAR) place = place_at(emit_format(w->e, "&%s", emit_scalar(w->e, source)));
    place.dense &= source->span == step->span;
    return place;
}

PlaceText place_made_dense(CWriter *w, const Step *step) {
    PlaceText from = place_of(w, step);
    if (from.dense) return from;
    PlaceText place = (step->kind == STEP_CONCAT ? place_in_scratch : place_planned)(w, step, "copy");
    const char *name = emit_name(w->e, step);
    const char *axes = write_copy_axes(w, name, step, &place, &from);
    const char *copy = emit_format(w->e, "routines->copy(%s, %s, %d, %s, false)", place.start, from.start,
                                   dtype_size(step->dtype), axes);
    if (step->kind == STEP_BROADCAST) {
        emit_line(w->e, "%s;", copy);
    } else {
        place.start = emit_format(w->e, "%s_dense", name);
        place.has_slack = false;
        emit_line(w->e, "const %s *%s = %s;", dtype_info[step->dtype].c_type, place.start, from.start);
        emit_line(w->e, "if (!strides_agree(%s)) %s = %s;", axes, place.start, copy);
    }
    return w->places[step->index] = place;
}

PlaceText place_made_adjacent(CWriter *w, const Step *step) {
    PlaceText place = place_of(w, step);
    int axis = last_axis(step->span);
    if (axis < 0 || stride_is(&place, axis, "0") || stride_is(&place, axis, "1")) return place;
    place_made_dense(w, step_source(step));
    return place_of(w, step);
}

static PlaceText place_of_concat(CWriter *w, const Step *concat) {
    PlaceText place = place_planned(w, concat, "kept");
    if (!concat_interleaves(concat)) return place;
    const Step *part = concat->operands[0];
    FOR_EACH_AXIS (axis, part->span)
        place.strides[axis] = extents_product(w, part, part->span & ~ALL_AXES(axis + 1));
    place.strides[first_axis(concat->axes)] = tile_count(w, part);
    place.dense = false;
    return place;
}

PlaceText place_of_part(CWriter *w, const Step *concat, int operand) {
    w->places[concat->index] = place_of_concat(w, concat);
    PlaceText place = w->places[concat->index];
    int axis = first_axis(concat->axes);
    int64_t before = 0;
    for (int i = 0; i < operand; i++) before += concat->operands[i]->extents[axis];
    const char *skipped =
        operand ? emit_number(w->e, before, "%s_part%d", emit_name(w->e, concat), operand) : "0";
    place.start = emit_sum(w->e, place.start, emit_product(w->e, skipped, place.strides[axis]));
    place.dense = place.has_slack = false;
    return place;
}

bool stride_is(const PlaceText *place, int axis, const char *stride) {
    return strcmp(place->strides[axis], stride) == 0;
}

static const char *offset_of(CWriter *w, const PlaceText *place, AxisSet axes) {
    const char *offset = "0";
    FOR_EACH_AXIS (axis, axes)
        offset =
            emit_sum(w->e, offset, emit_product(w->e, emit_format(w->e, "i%d", axis), place->strides[axis]));
    return offset;
}

const char *place_address(CWriter *w, const PlaceText *place, AxisSet axes) {
    return emit_sum(w->e, place->start, offset_of(w, place, axes));
}

const char *place_element(CWriter *w, const PlaceText *place, AxisSet axes) {
    if (*place->start == '&') return place->start + 1;
    return emit_format(w->e, "%s[%s]", place->start, offset_of(w, place, axes));
}

const char *write_copy_axes(CWriter *w, const char *name, const Step *step, const PlaceText *to,
                            const PlaceText *from) {
    if (!step->span) return "0, 0";
    const char *axes = "";
    FOR_EACH_AXIS (axis, step->span)
        axes = emit_format(w->e, "%s%s{%s, %s, %s}", axes, *axes ? ", " : "", tile_extent(w, step, axis),
                           to->strides[axis], from->strides[axis]);
    emit_line(w->e, "const CopyAxis %s_axes[] = {%s};", name, axes);
    return emit_format(w->e, "%s_axes, %d", name, __builtin_popcount(step->span));
}

int open_loops(CWriter *w, const Step *domain, AxisSet axes) {
    FOR_EACH_AXIS (axis, axes)
        emit_open(w->e, "for (int64_t i%d = 0; i%d < %s; i%d++)", axis, axis, tile_extent(w, domain, axis),
                  axis);
    return __builtin_popcount(axes);
}
