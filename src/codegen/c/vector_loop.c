/* One loop over a tile, on vectors. It reads and writes only adjacent elements: any others pass through
 * scratch, before or after it. */
#include "codegen/c/writer.h"

/* Where a result other than a reduction's goes. */
typedef struct Sink {
    const Step *value;
    const char *name;
    PlaceText place;    /* that the loop writes */
    const char *stream; /* whether it does so past the cache; NULL if never */
    const char *after;  /* a statement that copies it on, or NULL */
} Sink;

typedef struct LoopWriter {
    CWriter *w;
    const Loop *loop;
    int axis;           /* that vectors lie on; -1 if the domain is one element */
    AxisSet outer;      /* that have loops of their own */
    const char *length; /* of the vector loop */
    PlaceText *inputs;
    LIST(Sink) sinks;
    StepList reductions;
    bool has_runs; /* the vector loop is cut into runs, for accumulators in registers */
} LoopWriter;

static bool repeats_one_element(const LoopWriter *l, const Step *input, const PlaceText *place) {
    if (l->loop->form == LOOP_FLAT || l->axis < 0) return step_source(input)->span == 0;
    return stride_is(place, l->axis, "0");
}

static PlaceText input_place(const LoopWriter *l, const Step *input) {
    bool needs_dense = l->loop->form == LOOP_FLAT && step_source(input)->span;
    return needs_dense ? place_made_dense(l->w, input) : place_made_adjacent(l->w, input);
}

/* The loop writes to scratch, and a copy follows. A flat loop's store may turn out not to need that. */
static void bounce(const LoopWriter *l, Sink *sink, const Step *taker) {
    CWriter *w = l->w;
    PlaceText final = sink->place;
    sink->place = place_in_scratch(w, taker->kind == STEP_STORE ? taker : sink->value, "bounced");
    const char *bounced = sink->place.start, *stream = sink->stream;
    const char *axes = write_copy_axes(w, sink->name, sink->value, &final, &sink->place);
    sink->after = emit_format(w->e, "routines->copy(%s, %s, %d, %s, %s);", final.start, bounced,
                              dtype_size(taker->dtype), axes, stream ? stream : "false");
    sink->stream = NULL;
    if (taker->kind != STEP_STORE || l->loop->form != LOOP_FLAT) return;
    const char *dense = sink->place.start = emit_format(w->e, "%s_dense", sink->name);
    emit_line(w->e, "%s *const %s = strides_agree(%s) ? %s : %s;", dtype_info[taker->dtype].c_type, dense,
              axes, final.start, bounced);
    sink->place.has_slack = false;
    sink->after = emit_format(w->e, "if (%s == %s) %s", dense, bounced, sink->after);
    if (stream) sink->stream = emit_format(w->e, "%s && %s != %s", stream, dense, bounced);
}

static Sink sink_for(const LoopWriter *l, const LoopResult *result) {
    CWriter *w = l->w;
    const Step *taker = result->taker;
    Sink sink = {.value = result->value};
    if (!taker) {
        sink.name = emit_format(w->e, "%s_kept", emit_name(w->e, sink.value));
        sink.place = place_planned(w, sink.value, "kept");
        return sink;
    }
    bool is_store = taker->kind == STEP_STORE;
    sink.name = is_store ? emit_name(w->e, taker)
                         : emit_format(w->e, "%s_part%d", emit_name(w->e, taker), result->operand);
    sink.place = is_store ? place_of(w, taker) : place_of_part(w, taker, result->operand);
    sink.stream = is_store ? store_streams(w, taker, l->loop->form) : NULL;
    if (l->loop->form == LOOP_FLAT || (l->axis >= 0 && !stride_is(&sink.place, l->axis, "1")))
        bounce(l, &sink, taker);
    return sink;
}

static bool prepare(LoopWriter *l) {
    const Loop *loop = l->loop;
    Context *cx = l->w->e->cx;
    l->inputs = NEW_ARRAY(cx, PlaceText, loop->inputs.count);
    if (!l->inputs) return false;
    for (int i = 0; i < loop->inputs.count; i++) l->inputs[i] = input_place(l, loop->inputs.items[i]);
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        bool reduces = result->taker && result->taker->kind == STEP_REDUCE;
        if (!(reduces ? LIST_PUSH(cx, l->reductions, result->taker)
                      : LIST_PUSH(cx, l->sinks, sink_for(l, result))))
            return false;
        l->has_runs |= reduces && reduces_along(loop, result->taker);
    }
    return true;
}

static const char *gathered_run(CWriter *w, const Step *gather, AxisSet outer) {
    PlaceText indices = place_of(w, gather->operands[0]);
    return emit_format(w->e, "%s + %s * %s", place_address(w, &w->tensors[gather->index], outer),
                       place_element(w, &indices, outer),
                       emit_number(w->e, gather->index_stride, "%s_index_stride", emit_name(w->e, gather)));
}

/* The start of a gather's or an iota's row. */
static void write_computed_row(const LoopWriter *l, const Step *step) {
    CWriter *w = l->w;
    const char *name = emit_name(w->e, step), *row = place_address(w, &w->tensors[step->index], l->outer);
    if (step->kind == STEP_IOTA) {
        emit_line(w->e, "const int64_t %s_row = %s;", name, row);
        return;
    }

    if (gather_reads_runs(step)) row = gathered_run(w, step, l->outer);
    emit_line(w->e, "const %s *const %s_row = %s;", dtype_info[step->dtype].c_type, name, row);
}

static void write_rows(const LoopWriter *l) {
    CWriter *w = l->w;
    for (int i = 0; i < l->loop->inputs.count; i++) {
        const Step *input = l->loop->inputs.items[i];
        const char *name = emit_name(w->e, input);
        if (repeats_one_element(l, input, &l->inputs[i]))
            emit_line(w->e, "const %s %s = %s;", vector_type(w, input->dtype), name,
                      vector_splat_of(w, input->dtype, place_element(w, &l->inputs[i], l->outer)));
        else
            emit_line(w->e, "const %s *const %s_row = %s;", dtype_info[input->dtype].c_type, name,
                      place_address(w, &l->inputs[i], l->outer));
    }
    for (int i = 0; i < l->loop->computed.count; i++)
        if (l->loop->computed.items[i]->kind != STEP_COMPUTE)
            write_computed_row(l, l->loop->computed.items[i]);
    for (int i = 0; i < l->sinks.count; i++) {
        const Sink *sink = &l->sinks.items[i];
        emit_line(w->e, "%s *const %s_row = %s;", dtype_info[sink->value->dtype].c_type, sink->name,
                  place_address(w, &sink->place, l->outer));
    }
}

/* Streaming needs aligned vectors, so the loop may begin with a part of one; but not if lanes are reduced,
 * since a result must not depend on an address. Returns whether it declared such a `head`. */
static bool write_alignment(const LoopWriter *l) {
    bool has_head = false;
    for (int i = 0; i < l->sinks.count; i++) {
        const Sink *sink = &l->sinks.items[i];
        if (!sink->stream) continue;
        if (!has_head && !l->has_runs) {
            emit_line(l->w->e, "const int64_t head = %s ? UNALIGNED_LANES(%s_row) : 0;", sink->stream,
                      sink->name);
            has_head = true;
        }
        emit_line(l->w->e, "const bool %s_streamed = %s && UNALIGNED_LANES(%s_row) == %s;", sink->name,
                  sink->stream, sink->name, has_head ? "head" : "0");
    }
    return has_head;
}

static void write_arithmetic(const LoopWriter *l) {
    CWriter *w = l->w;
    write_prefetches(w, l->loop, l->outer);
    for (int i = 0; i < l->loop->inputs.count; i++) {
        const Step *input = l->loop->inputs.items[i];
        if (repeats_one_element(l, input, &l->inputs[i])) continue;
        const char *name = emit_name(w->e, input), *address = emit_format(w->e, "%s_row + i", name);
        emit_line(w->e, "%s %s = %s;", vector_type(w, input->dtype), name,
                  vector_loaded(w, input->dtype, address, l->inputs[i].has_slack));
    }
    for (int i = 0; i < l->loop->computed.count; i++) write_vector_step(w, l->loop->computed.items[i]);
    for (int i = 0; i < l->reductions.count; i++) write_terms(w, l->loop, l->reductions.items[i]);
}

static void write_store(CWriter *w, const Sink *sink, const char *vector) {
    const char *id = emit_dtype_id(sink->value->dtype),
               *packed = vector_packed(w, sink->value->dtype, vector);
    if (sink->place.has_slack)
        emit_line(w->e, "STORE_SCRATCH(%s, %s_row + i, %s);", id, sink->name, packed);
    else
        emit_line(w->e, "STORE(%s, %s_row + i, %s, %s);", id, sink->name, packed,
                  sink->stream ? emit_format(w->e, "%s_streamed", sink->name) : "false");
}

static void write_batches(const LoopWriter *l, const char *range) {
    CWriter *w = l->w;
    const Sink *sinks = l->sinks.items;
    w->interleaves = true;
    for (int i = 0; i < l->sinks.count; i++)
        emit_line(w->e, "%s %s_batch[BATCH];", vector_type(w, sinks[i].value->dtype), sinks[i].name);
    emit_open(w->e, "FOR_BATCHES(%s,", range);
    write_arithmetic(l);
    for (int i = 0; i < l->sinks.count; i++)
        emit_line(w->e, "%s_batch[j] = %s;", sinks[i].name, emit_name(w->e, sinks[i].value));
    emit_close_with(w->e, "}, {");
    w->e->depth++;
    for (int i = 0; i < l->sinks.count; i++)
        write_store(w, &sinks[i], emit_format(w->e, "%s_batch[j]", sinks[i].name));
    emit_close_with(w->e, "});");
}

/* Such as one over a value for each row, or over one of the narrow parts of a concat. */
static bool does_little(const LoopWriter *l) {
    return l->axis < 0 || l->loop->domain->span != ALL_AXES(l->w->program->nest.axis_count) ||
           (l->loop->form == LOOP_FLAT && !loop_fills_tile(l->w, l->loop));
}

static void write_run(const LoopWriter *l, bool has_head) {
    CWriter *w = l->w;
    for (int i = 0; i < l->reductions.count; i++)
        write_run_start(w, l->loop, l->reductions.items[i], l->outer);
    const char *first = l->has_runs ? "run" : "0", *end = l->has_runs ? "run_end" : l->length;
    const char *range = emit_format(w->e, "%s, %s, %s", first, has_head ? "head" : "0", end);
    if (loop_is_batched(w, l->loop)) {
        write_batches(l, range);
    } else {
        if (does_little(l))
            emit_open(w->e, "FOR_FEW_VECTORS(%s, %s,", first, end);
        else
            emit_open(w->e, "FOR_VECTORS(%s,", range);
        write_arithmetic(l);
        for (int i = 0; i < l->sinks.count; i++)
            write_store(w, &l->sinks.items[i], emit_name(w->e, l->sinks.items[i].value));
        emit_close_with(w->e, "});");
    }
    for (int i = 0; i < l->reductions.count; i++)
        write_run_end(w, l->loop, l->reductions.items[i], l->has_runs ? "run_end - run" : l->length);
}

static void write_nest(const LoopWriter *l) {
    CWriter *w = l->w;
    int blocks = open_loops(w, l->loop->domain, l->outer);
    if (!blocks) emit_open(w->e, "%s", ""), blocks++;
    if (loop_has_half_width(l->loop)) emit_line(w->e, "USE_HALF_VECTORS");
    write_rows(l);
    write_row_prefetches(w, l->loop, l->outer);
    bool has_head = write_alignment(l);
    if (l->has_runs) {
        emit_open(w->e, "for (int64_t run = 0; run < %s; run += RUN_LENGTH)", l->length), blocks++;
        emit_line(w->e, "const int64_t run_end = LESSER(run + RUN_LENGTH, %s);", l->length);
    }
    write_run(l, has_head);
    emit_close(w->e, blocks);
}

void write_vector_loop(CWriter *w, const Loop *loop) {
    LoopWriter l = {.w = w, .loop = loop, .axis = last_axis(loop->domain->span)};
    bool flat = loop->form == LOOP_FLAT || l.axis < 0;
    l.outer = flat ? 0 : loop->domain->span & ~AXIS(l.axis);
    l.length = flat ? tile_count(w, loop->domain) : tile_extent(w, loop->domain, l.axis);
    if (!prepare(&l)) return;

    write_nest(&l);
    for (int i = 0; i < l.sinks.count; i++) {
        const Sink *sink = &l.sinks.items[i];
        if (sink->after)
            emit_line(w->e, "%s", sink->after);
        else if (sink->place.has_slack)
            w->places[sink->value->index] = sink->place;
    }
}
