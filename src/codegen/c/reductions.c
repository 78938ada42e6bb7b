/* Reductions. A result starts as the identity, in scratch, and each run of terms is combined into it. A float
 * sum that may take in many runs collects them apart first, and settles them into its total now and then, so
 * that no accumulator takes in more than a few dozen terms.
 *
 * engines/native/per_isa/ordered_reductions.c must take the terms in the same order. */
#include "codegen/c/writer.h"

bool reduction_is_blocked(const Program *program, const Step *reduction) {
    enum { LONGEST_PLAIN_ROW = 64 << 10 };
    AxisSet span = reduction->operands[0]->span;
    return reduction->prim == PRIM_ADD && dtype_is(reduction->dtype, KIND_FLOAT) && span &&
           ((reduction->axes & span & ~AXIS(last_axis(span))) ||
            program->tiling.tile[last_axis(span)] > LONGEST_PLAIN_ROW);
}

static PlaceText place_for_terms(CWriter *w, const Step *reduction) {
    return reduction_is_blocked(w->program, reduction) ? place_in_scratch(w, reduction, "recent")
                                                       : place_planned(w, reduction, "kept");
}

static const char *identity_of(CWriter *w, const Step *reduction) {
    DType dtype = reduction->dtype;
    Scalar identity = prim_identity(reduction->prim, dtype);
    double value = scalar_to_double(dtype, identity);
    if (value == 0 || value == 1) return vector_splat_of(w, dtype, value == 0 ? "0" : "1");
    return vector_splat_of(w, dtype,
                           emit_format(w->e, "FROM_BITS(%s, (int64_t)0x%llx)", dtype_info[dtype].c_type,
                                       (unsigned long long)identity.bits));
}

static void write_store(CWriter *w, DType dtype, const char *address, const char *vector) {
    emit_line(w->e, "STORE_SCRATCH(%s, %s, %s);", emit_dtype_id(dtype), address,
              vector_packed(w, dtype, vector));
}

void write_reduction_start(CWriter *w, const Step *reduction) {
    w->places[reduction->index] = place_planned(w, reduction, "kept");
    const char *identity = identity_of(w, reduction);
    emit_open(w->e, "for (int64_t i = 0; i < %s; i += LANES)", tile_count(w, reduction));
    write_store(w, reduction->dtype, emit_sum(w->e, w->places[reduction->index].start, "i"), identity);
    if (reduction_is_blocked(w->program, reduction))
        write_store(w, reduction->dtype, emit_sum(w->e, place_for_terms(w, reduction).start, "i"), identity);
    emit_close(w->e, 1);
    if (reduction_is_blocked(w->program, reduction))
        emit_line(w->e, "int64_t %s_unsettled = 0;", emit_name(w->e, reduction));
}

void write_reduction_end(CWriter *w, const Step *reduction) {
    if (!reduction_is_blocked(w->program, reduction)) return;
    emit_line(w->e, "routines->settle_%s(%s, %s, %s);", emit_dtype_id(reduction->dtype),
              w->places[reduction->index].start, place_for_terms(w, reduction).start,
              tile_count(w, reduction));
}

/* After `count` elements of the result have each taken in one more term. */
static void write_settling(CWriter *w, const Step *reduction, const char *count) {
    if (!reduction_is_blocked(w->program, reduction)) return;
    const char *name = emit_name(w->e, reduction);
    emit_open(w->e, "if ((%s_unsettled += %s) >= %s)", name, count,
              emit_product(w->e, "TERMS_IN_A_RUN", tile_count(w, reduction)));
    write_reduction_end(w, reduction);
    emit_line(w->e, "%s_unsettled = 0;", name);
    emit_close(w->e, 1);
}

bool reduces_along(const Loop *loop, const Step *reduction) {
    return !reduction->span || last_axis(reduction->span) != last_axis(loop->domain->span);
}

void write_run_start(CWriter *w, const Loop *loop, const Step *reduction, AxisSet outer) {
    const char *name = emit_name(w->e, reduction), *type = vector_type(w, reduction->dtype);
    emit_line(w->e, "const %s %s_identity = %s;", type, name, identity_of(w, reduction));
    PlaceText place = place_for_terms(w, reduction);
    emit_line(w->e, "%s *const %s_row = %s;", dtype_info[reduction->dtype].c_type, name,
              place_address(w, &place, outer));
    if (reduces_along(loop, reduction))
        emit_line(w->e, "%s %s_a = %s_identity, %s_b = %s_identity;", type, name, name, name, name);
}

void write_terms(CWriter *w, const Loop *loop, const Step *reduction) {
    DType dtype = reduction->dtype;
    const char *name = emit_name(w->e, reduction), *type = vector_type(w, dtype);
    const char *terms = emit_format(w->e, "%s_terms", name), *before = emit_format(w->e, "%s_a", name);
    emit_line(w->e, "%s %s = TERMS(%s, %s, %s_identity);", type, terms, emit_dtype_id(dtype),
              emit_name(w->e, reduction->operands[0]), name);
    if (reduces_along(loop, reduction)) {
        emit_line(w->e, "TAKE_TURNS(%s, %s);", name,
                  vector_combined(w, reduction->prim, dtype, before, terms));
        return;
    }
    const char *address = emit_format(w->e, "%s_row + i", name);
    emit_line(w->e, "%s %s = %s;", type, before, vector_loaded(w, dtype, address, true));
    write_store(w, dtype, address, vector_combined(w, reduction->prim, dtype, before, terms));
}

void write_run_end(CWriter *w, const Loop *loop, const Step *reduction, const char *length) {
    if (!reduces_along(loop, reduction)) {
        write_settling(w, reduction, length);
        return;
    }
    DType dtype = reduction->dtype;
    const char *name = emit_name(w->e, reduction);
    const char *merged = emit_format(w->e, "%s_a", name);
    emit_line(w->e, "%s = %s;", merged,
              vector_combined(w, reduction->prim, dtype, merged, emit_format(w->e, "%s_b", name)));
    if (dtype == FUSEL_FLOAT32) {
        emit_line(w->e, "combine_total(COMBINE_%s, %s_row, %s_a);", emit_prim_id(reduction->prim), name,
                  name);
    } else if (dtype == FUSEL_BOOL && reduction->prim == PRIM_OR) {
        emit_line(w->e, "*%s_row |= vector_any(%s);", name, merged);
    } else if (dtype == FUSEL_BOOL && reduction->prim == PRIM_AND) {
        emit_line(w->e, "*%s_row &= !vector_any(~%s);", name, merged);
    } else {
        const char *operands[] = {emit_format(w->e, "*%s_row", name), vector_lane(w, dtype, merged)};
        emit_line(w->e, "for (int k = 0; k < WIDTH; k++) %s = %s;", operands[0],
                  emit_primitive(w->e, reduction->prim, dtype, dtype, operands));
    }
    write_settling(w, reduction, "1");
}

ReducedPlane plane_to_reduce(const Step *reduction) {
    AxisSet span = reduction->operands[0]->span;
    ReducedPlane plane = {.column = last_axis(span)};
    plane.keeps_columns = reduction->span & AXIS(plane.column);
    plane.row = last_axis(plane.keeps_columns ? span & ~reduction->span : reduction->span);
    plane.outer = span & ~AXIS(plane.column) & ~AXIS(plane.row);
    plane.layer = plane.keeps_columns ? last_axis(plane.outer & reduction->span) : -1;
    if (plane.layer >= 0) plane.outer &= ~AXIS(plane.layer);
    return plane;
}

void write_plane_reduction(CWriter *w, const Step *reduction) {
    const Step *terms = reduction->operands[0];
    ReducedPlane axes = plane_to_reduce(reduction);
    int column = axes.column, row = axes.row, layer = axes.layer;
    AxisSet outer = axes.outer;
    PlaceText from = place_of(w, terms), to = place_for_terms(w, reduction);
    if (!stride_is(&from, column, "1")) from = place_made_dense(w, terms);
    int loops = open_loops(w, terms, outer);
    const char *rows = tile_extent(w, terms, row), *columns = tile_extent(w, terms, column);
    const char *plane = emit_format(w->e, "COMBINE_%s, %s, %s, %s, %s, %s", emit_prim_id(reduction->prim),
                                    place_address(w, &to, outer), place_address(w, &from, outer),
                                    from.strides[row], rows, columns);
    const char *layers = layer < 0 ? "1" : tile_extent(w, terms, layer);
    bool fresh = !(outer & ~reduction->span) && !step_accumulates(w->program, reduction);
    if (axes.keeps_columns)
        emit_line(w->e, "routines->total_columns(%s, &(CopyAxis){%s, %s, %s}, %s);", plane, layers,
                  layer < 0 ? "0" : to.strides[layer], layer < 0 ? "0" : from.strides[layer],
                  fresh ? "true" : "false");
    else
        emit_line(w->e, "routines->total_rows(%s);", plane);
    write_settling(w, reduction, axes.keeps_columns ? emit_product(w->e, layers, columns) : rows);
    emit_close(w->e, loops);
}
