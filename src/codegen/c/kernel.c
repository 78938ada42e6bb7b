/* A whole kernel: the loop over tasks and tiles, and within a tile its loops in order. */
#include "codegen/c/cpu.h"
#include "codegen/c/writer.h"

/* Declares the start and the extent on each of the axes, from a row-major count of tiles. */
static void write_tile_start(CWriter *w, AxisSet axes, const char *name, const char *number) {
    const Program *program = w->program;
    if (axes) emit_line(w->e, "int64_t %s = %s;", name, number);
    for (int axis = program->nest.axis_count - 1; axis >= 0; axis--) {
        if (!(axes & AXIS(axis))) continue;
        const char *tile = emit_number(w->e, program->tiling.tile[axis], "tile%d", axis);
        const char *start =
            axis == first_axis(axes)
                ? emit_product(w->e, name, tile)
                : emit_format(w->e, "take_start(&%s, %s, %s)", name,
                              emit_number(w->e, program->tiling.tiles[axis], "tiles%d", axis), tile);
        if (axis == 0) w->e->arguments.outer_extent = w->e->arguments.launch.count;
        bool is_shortened = program->shortener && (program->shortener->axes & AXIS(axis));
        emit_line(w->e, "%sint64_t t%d = %s, n%d = LESSER(%s, %s - t%d);", is_shortened ? "" : "const ", axis,
                  start, axis, tile, emit_number(w->e, program->nest.extents[axis], "extent%d", axis), axis);
    }
}

static bool stores_at_task_end(const CWriter *w, const Step *step) {
    return step->kind == STEP_STORE && step_accumulates(w->program, step->operands[0]);
}

static void write_copy(CWriter *w, const char *name, const Step *value, const PlaceText *to,
                       const char *stream) {
    PlaceText from = place_of(w, value);
    if (!value->span) {
        emit_line(w->e, "*(%s) = %s;", to->start, place_element(w, &from, 0));
        return;
    }
    const char *axes = write_copy_axes(w, name, value, to, &from);
    emit_line(w->e, "routines->copy(%s, %s, %d, %s, %s);", to->start, from.start, dtype_size(value->dtype),
              axes, stream ? stream : "false");
    write_copy_prefetch(w, value, axes);
}

static void write_copied_result(CWriter *w, const LoopResult *result) {
    const Step *taker = result->taker;
    const char *name = emit_name(w->e, taker);
    if (taker->kind == STEP_STORE) {
        /* A product may have written it there. */
        if (w->places[result->value->index].start == w->places[taker->index].start) return;
        write_copy(w, name, result->value, &w->places[taker->index], store_streams(w, taker, LOOP_COPY));
        return;
    }
    PlaceText part = place_of_part(w, taker, result->operand);
    write_copy(w, emit_format(w->e, "%s_part%d", name, result->operand), result->value, &part, NULL);
}

static void write_local_reductions(CWriter *w, const Loop *loop, void (*write)(CWriter *, const Step *)) {
    for (int i = 0; i < loop->results.count; i++) {
        const Step *taker = loop->results.items[i].taker;
        if (taker && taker->kind == STEP_REDUCE && !step_accumulates(w->program, taker)) write(w, taker);
    }
}

static void write_loop(CWriter *w, const Loop *loop) {
    emit_blank(w->e);
    write_local_reductions(w, loop, write_reduction_start);
    if (loop->form == LOOP_COPY)
        write_copied_result(w, &loop->results.items[0]);
    else if (loop->form == LOOP_PLANES)
        write_plane_reduction(w, loop->results.items[0].taker);
    else if (loop->form == LOOP_ALONE)
        write_product(w, loop->domain);
    else
        write_vector_loop(w, loop);
    write_local_reductions(w, loop, write_reduction_end);
}

static void write_tile(CWriter *w) {
    const Nest *nest = &w->program->nest;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (step_has_address(step) && step->kind != STEP_PRODUCT && !stores_at_task_end(w, step))
            w->places[i] = w->tensors[i] = place_in_tensor(w, step, "0");
    }
    if (w->program->shortener) write_shortening(w, w->program->shortener);
    for (int i = 0; i < w->program->loops.count; i++) write_loop(w, &w->program->loops.items[i]);
}

static void write_task_end(CWriter *w, const Step *step) {
    if (step_accumulates(w->program, step)) write_reduction_end(w, step);
    if (!stores_at_task_end(w, step)) return;
    const char *name = emit_name(w->e, step);
    const char *stride = emit_number(w->e, step->index_stride, "%s_chunk_stride", name);
    PlaceText to = place_in_tensor(w, step, emit_product(w->e, "chunk", stride));
    write_copy(w, name, step->operands[0], &to, NULL);
}

static void write_swept_task(CWriter *w) {
    const Program *program = w->program;
    const Nest *nest = &program->nest;
    const char *chunks = emit_number(w->e, program->tiling.chunk_count, "chunk_count");
    const char *length = emit_number(w->e, program->tiling.chunk_tiles, "chunk_tiles");
    emit_line(w->e, "const int64_t chunk = task %% %s, end_tile = LESSER((chunk + 1) * %s, %s);", chunks,
              length, emit_number(w->e, program->tiling.swept_tiles, "swept_tiles"));
    write_tile_start(w, ALL_AXES(nest->axis_count) & ~program->swept, "tile_number", "task / chunk_count");
    for (int i = 0; i < nest->steps.count; i++)
        if (step_accumulates(program, nest->steps.items[i])) write_reduction_start(w, nest->steps.items[i]);
    emit_open(w->e, "for (int64_t tile = chunk * %s; tile < end_tile; tile++)", length);
    write_tile_start(w, program->swept, "swept_number", "tile");
    write_tile(w);
    emit_close(w->e, 1);
    for (int i = 0; i < nest->steps.count; i++) write_task_end(w, nest->steps.items[i]);
}

bool cpu_emit(Context *cx, const Program *program, CpuKernel *kernel) {
    Emitter emitter = emitter_start(cx, program);
    int step_count = program->nest.steps.count;
    CWriter w = {.e = &emitter,
                 .program = program,
                 .places = NEW_ARRAY(cx, PlaceText, step_count),
                 .tensors = NEW_ARRAY(cx, PlaceText, step_count),
                 .scratch_bytes = program->buffer_bytes,
                 .prefetchers = NEW_ARRAY(cx, const Loop *, step_count)};
    if (!context_ok(cx)) return false;
    choose_prefetchers(&w);
    emit_line(&emitter, "int fault = NO_STEP;");
    emit_open(&emitter, "for (int64_t task = first_task; task < end_task; task++)");
    if (program->swept) {
        write_swept_task(&w);
    } else {
        write_tile_start(&w, ALL_AXES(program->nest.axis_count), "tile_number", "task");
        write_tile(&w);
    }
    emit_close(&emitter, 1);
    if (w.streams) emit_line(&emitter, "stream_fence();");
    emit_line(&emitter, "return fault;");
    const char *body = emitter_finish(&emitter);
    *kernel = (CpuKernel){w.interleaves ? "INTERLEAVED " : "",
                          body,
                          emitter.arguments,
                          w.scratch_bytes,
                          emitter.uses_scalar_meaning,
                          nest_has_product(&program->nest)};
    return body != NULL;
}

void cpu_paste_support(Unit *unit, const CpuKernel *kernel) {
    paste(unit, "codegen/c/support.h");
    if (kernel->has_products) paste(unit, "kernels/products/tile.h");
    if (kernel->uses_scalar_meaning) paste(unit, "graph/scalar_meaning.h");
}
