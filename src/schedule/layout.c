#include "schedule/layout.h"

#include <string.h>

#include "base/numbers.h"

typedef struct Layouts {
    Context *cx;
    const Target *target;
    Program *program;
    bool *conflicts; /* by step: a fixed-compact value that an aligned step reads */
} Layouts;

static TileValue *value_of(const Program *program, const Step *step) {
    return &program->values[step->index];
}

static bool is_aligned(const Program *program, const Step *step) {
    return value_of(program, step)->layout == LAYOUT_ALIGNED;
}

/* Steps that can write either layout. */
static bool is_flexible(const Step *step) {
    return step->kind == STEP_COMPUTE || !step->operand_count;
}

/* The one rule for strides: row-major, and in an aligned layout each run of the tail is rounded up. */
static void derive_strides(const TileValue *value, AxisSet tail, int64_t row_multiple, int64_t *strides) {
    int64_t stride = 1;
    bool in_row = value->layout == LAYOUT_ALIGNED;
    for (int axis = MAX_AXES - 1; axis >= 0; axis--) {
        strides[axis] = 0;
        if (axis_inactive(value, axis)) continue;
        if (in_row && !(tail & AXIS(axis))) {
            stride = round_up(stride, row_multiple);
            in_row = false;
        }
        strides[axis] = stride;
        stride *= value->repeats[axis];
    }
}

void reader_strides(const Program *program, const Target *target, const Step *reader, DType dtype,
                    int64_t strides[MAX_AXES]) {
    derive_strides(value_of(program, reader), reader->tail, target->boundary / dtype_size(dtype), strides);
}

static AxisSet innermost_active(const Program *program, const Step *step) {
    AxisSet active = active_axes(value_of(program, step));
    return active ? AXIS(last_axis(active)) : 0;
}

/* The axis along which a burst of a load or store runs; none if each is one element. */
static AxisSet burst_axis(const Program *program, const Step *step) {
    AxisSet inner = innermost_active(program, step);
    return inner && step->address.view.strides[first_axis(inner)] == 1 ? inner : 0;
}

bool moves_one_run(const Program *program, const Step *step) {
    const TileValue *value = value_of(program, step);
    AxisSet active = active_axes(value);
    FOR_EACH_AXIS (axis, active)
        if (step->address.view.strides[axis] != axes_volume(value->repeats, active & ~ALL_AXES(axis + 1)) ||
            (axis != first_axis(active) && value->repeats[axis] != step->extents[axis]))
            return false;
    return true;
}

/* `row` is the one axis, if any, along which elements may also follow each other. */
static bool rows_on_boundary(const Target *target, DType dtype, const int64_t *strides, AxisSet row) {
    for (int axis = 0; axis < MAX_AXES; axis++)
        if (strides[axis] * dtype_size(dtype) % target->boundary &&
            !(row == AXIS(axis) && strides[axis] == 1))
            return false;
    return true;
}

static bool loads_rows(const Program *program, const Target *target, const Step *load) {
    return target->aligns_broadcasts && burst_axis(program, load) && !moves_one_run(program, load);
}

bool load_misses_boundary(const Program *program, const Target *target, const Step *load) {
    return loads_rows(program, target, load) &&
           !rows_on_boundary(target, load->dtype, value_of(program, load)->strides,
                             burst_axis(program, load));
}

static bool reads_rows(const Target *target, const Step *reader) {
    return target->aligns_broadcasts && (reader->kind == STEP_REDUCE || reader->kind == STEP_STORE);
}

/* The tail of the rows that an elementwise step, or one that reads rows, looks for. */
static AxisSet tail_read(const Program *program, const Step *reader) {
    if (reader->kind == STEP_REDUCE) return innermost_active(program, reader->operands[0]);
    return reader->kind == STEP_STORE ? burst_axis(program, reader) : reader->tail;
}

static bool rows_suit(const Program *program, const Target *target, const Step *reader, const Step *operand,
                      const int64_t *strides) {
    AxisSet row = tail_read(program, reader);
    if (reader->kind == STEP_REDUCE && row && strides[first_axis(row)] != 1) return false;
    if (reader->kind == STEP_STORE && !is_aligned(program, operand) && moves_one_run(program, reader))
        return true;
    return rows_on_boundary(target, operand->dtype, strides, row);
}

void operand_strides(const Program *program, const Target *target, const Step *reader, const Step *operand,
                     int64_t strides[MAX_AXES]) {
    reader_strides(program, target, reader->kind == STEP_COMPUTE ? reader : operand, operand->dtype, strides);
    if (!reads_rows(target, reader) || rows_suit(program, target, reader, operand, strides)) return;
    TileValue rows = *value_of(program, operand);
    rows.layout = LAYOUT_ALIGNED;
    derive_strides(&rows, tail_read(program, reader), target->boundary / dtype_size(operand->dtype), strides);
}

/* Whether the operand's bytes lie where the reader looks for them. */
static bool edge_agrees(const Layouts *layouts, const Step *reader, const Step *operand) {
    if (!reads_rows(layouts->target, reader) &&
        (reader->kind != STEP_COMPUTE ||
         (!is_aligned(layouts->program, reader) && !is_aligned(layouts->program, operand))))
        return true;
    int64_t read[MAX_AXES], written[MAX_AXES];
    operand_strides(layouts->program, layouts->target, reader, operand, read);
    reader_strides(layouts->program, layouts->target, operand, operand->dtype, written);
    return memcmp(read, written, sizeof read) == 0;
}

/* A row is contiguous in the tile, so after a transpose the innermost axis stands in for the tail. */
static AxisSet trailing_tail(const Step *step) {
    if (!step->tail) return 0;
    AxisSet outside = step->span & ~step->tail & ~AXIS(last_axis(step->span));
    return step->span & ~ALL_AXES(last_axis(outside) + 1);
}

static Layout own_layout(const Target *target, const Step *step) {
    switch (step->kind) {
    case STEP_GATHER:
    case STEP_CONCAT: return LAYOUT_FIXED_COMPACT;
    case STEP_BROADCAST: return target->aligns_broadcasts ? LAYOUT_ALIGNED : LAYOUT_COMPACT;
    case STEP_REDUCE: {
        /* Reducing an outer axis adds up whole rows. */
        bool keeps_rows = last_axis(step->span) > last_axis(step->axes);
        return keeps_rows && target->aligns_broadcasts ? LAYOUT_ALIGNED : LAYOUT_COMPACT;
    }
    case STEP_LOAD:
    case STEP_SCALAR:
    case STEP_IOTA:
    case STEP_FACTOR:
    case STEP_PRODUCT:
    case STEP_COMPUTE:
    case STEP_RESHAPE:
    case STEP_PAD:
    case STEP_STORE: break;
    }
    return LAYOUT_COMPACT;
}

/* No pad may follow a reduction that accumulates, so it is laid out as all of its stores need. The partial
 * results of its chunks will lie along the first swept axis. */
static void suit_stores(Program *program, Step *accumulator) {
    AxisSet tail = innermost_active(program, accumulator);
    if (program->tiling.chunk_count > 1 &&
        first_axis(tail) != last_axis(accumulator->span | AXIS(first_axis(program->swept))))
        tail = 0;
    for (int i = accumulator->index + 1; i < program->nest.steps.count; i++) {
        const Step *store = program->nest.steps.items[i];
        if (store->kind == STEP_STORE && store->operands[0] == accumulator)
            tail &= burst_axis(program, store);
    }
    accumulator->tail = tail;
    value_of(program, accumulator)->layout = LAYOUT_ALIGNED;
}

/* On a chip that aligns, a row lies along one axis. */
static void start_rows(Program *program, const Target *target) {
    for (int i = 0; i < program->nest.steps.count; i++) {
        Step *step = program->nest.steps.items[i];
        /* That of a store counts the rows of a SIMT kernel. */
        if (step->kind != STEP_STORE &&
            (step->tail || (step->kind == STEP_REDUCE && is_aligned(program, step))))
            step->tail = innermost_active(program, step);
        if (step->kind == STEP_LOAD && loads_rows(program, target, step))
            program->values[i].layout = LAYOUT_ALIGNED;
        if (step_accumulates(program, step)) suit_stores(program, step);
    }
}

/* Gives each value its repeats, its tail and the layout that its own kind of step writes. */
static bool start_layouts(Layouts *layouts) {
    Program *program = layouts->program;
    const Nest *nest = &program->nest;
    program->values = NEW_ARRAY(layouts->cx, TileValue, nest->steps.count);
    layouts->conflicts = NEW_ARRAY(layouts->cx, bool, nest->steps.count);
    if (!program->values || !layouts->conflicts) return false;
    for (int i = 0; i < nest->steps.count; i++) {
        Step *step = nest->steps.items[i];
        step->tail = trailing_tail(step);
        program->values[i].layout = own_layout(layouts->target, step);
        for (int axis = 0; axis < MAX_AXES; axis++)
            program->values[i].repeats[axis] = MIN(step->extents[axis], program->tiling.tile[axis]);
    }
    if (layouts->target->aligns_broadcasts) start_rows(program, layouts->target);
    /* A load has no rows of its own, so it brings its data in those of its first reader. */
    for (int i = nest->steps.count - 1; i >= 0; i--) {
        const Step *step = nest->steps.items[i];
        if (step->kind != STEP_COMPUTE && !reads_rows(layouts->target, step)) continue;
        for (int k = 0; k < step->operand_count; k++)
            if (!step->operands[k]->operand_count) step->operands[k]->tail = tail_read(program, step);
    }
    return true;
}

static bool make_aligned(Program *program, const Step *step) {
    if (!is_flexible(step) || is_aligned(program, step)) return false;
    value_of(program, step)->layout = LAYOUT_ALIGNED;
    return true;
}

static bool spread_across(Layouts *layouts, const Step *reader) {
    Program *program = layouts->program;
    bool changed = false;
    if (reads_rows(layouts->target, reader) && !edge_agrees(layouts, reader, reader->operands[0])) {
        const Step *operand = reader->operands[0];
        if (value_of(program, operand)->layout == LAYOUT_FIXED_COMPACT)
            layouts->conflicts[operand->index] = true;
        return operand->tail == tail_read(program, reader) && make_aligned(program, operand);
    }
    for (int k = 0; reader->kind == STEP_COMPUTE && k < reader->operand_count; k++) {
        const Step *operand = reader->operands[k];
        if (is_aligned(program, reader) && value_of(program, operand)->layout == LAYOUT_FIXED_COMPACT)
            layouts->conflicts[operand->index] = true;
        if (operand->tail != reader->tail) continue;
        if (is_aligned(program, operand)) changed |= make_aligned(program, reader);
        if (is_aligned(program, reader)) changed |= make_aligned(program, operand);
    }
    return changed;
}

/* Turns elementwise steps and loads aligned, forwards and backwards, to a fixed point. Values only ever move
 * from compact to aligned, so that point is the same in any order. */
static bool infer_alignment(Layouts *layouts) {
    const Nest *nest = &layouts->program->nest;
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < nest->steps.count; i++) changed |= spread_across(layouts, nest->steps.items[i]);
        for (int i = nest->steps.count - 1; changed && i >= 0; i--)
            spread_across(layouts, nest->steps.items[i]);
    }
    return true;
}

/* Of a reader whose edge does not agree. */
static bool walks_aligned(const Layouts *layouts, const Step *reader) {
    return reader->kind != STEP_COMPUTE || is_aligned(layouts->program, reader);
}

/* A kind of step to put on edges: `reason` says why an edge needs one, or is NULL. */
typedef struct Adapter {
    StepKind kind;
    const char *(*reason)(const Layouts *layouts, const Step *reader, const Step *operand);
} Adapter;

static const char *reason_for(const Layouts *layouts, const Adapter *adapter, const Step *reader, int k) {
    const Step *operand = reader->operands[k];
    return edge_agrees(layouts, reader, operand) ? NULL : adapter->reason(layouts, reader, operand);
}

static Step *adapter_new(Layouts *layouts, StepKind kind, const Step *reader, Step *operand) {
    Context *cx = layouts->cx;
    if (kind == STEP_PAD && !(layouts->target->pad_dtypes >> operand->dtype & 1)) {
        error_at(cx->error, FUSEL_UNSUPPORTED, operand->origin,
                 "its result needs a pad, and %s cannot pad %s", layouts->target->name,
                 dtype_name(operand->dtype));
        return NULL;
    }
    Step *step = step_reading(cx, kind, operand);
    Origin *origin = NEW(cx, Origin);
    if (!step || !origin) return NULL;
    origin->name = context_format(cx, "%s_%s", operand->origin->name, step_name(step));
    origin->op = kind == STEP_PAD ? "Pad" : "Reshape";
    step->origin = origin;
    step->tail = tail_read(layouts->program, reader);
    return origin->name ? step : NULL;
}

/* Moves the steps up to make room. Their values and flags move with them. */
static bool insert_step(Layouts *layouts, int index, Step *step, const TileValue *value) {
    Program *program = layouts->program;
    size_t after = (size_t)(program->nest.steps.count - index);
    if (!nest_append(layouts->cx, &program->nest, step)) return false;
    Step **steps = program->nest.steps.items;
    memmove(steps + index + 1, steps + index, after * sizeof *steps);
    memmove(program->values + index + 1, program->values + index, after * sizeof *value);
    memmove(layouts->conflicts + index + 1, layouts->conflicts + index, after * sizeof(bool));
    steps[index] = step;
    program->values[index] = *value;
    layouts->conflicts[index] = false;
    for (int i = index; i < program->nest.steps.count; i++) steps[i]->index = i;
    return true;
}

static bool adapt_edge(Layouts *layouts, StepKind kind, Step *reader, int k, const char *reason) {
    Step *operand = reader->operands[k];
    for (int i = operand->index + 1; i < reader->index; i++) {
        Step *earlier = layouts->program->nest.steps.items[i];
        if (earlier->kind != kind || earlier->operands[0] != operand ||
            !edge_agrees(layouts, reader, earlier))
            continue;
        reader->operands[k] = earlier;
        return true;
    }
    TileValue value = *value_of(layouts->program, operand);
    value.layout = walks_aligned(layouts, reader) ? LAYOUT_ALIGNED : LAYOUT_COMPACT;
    value.reason = reason;
    reader->operands[k] = adapter_new(layouts, kind, reader, operand);
    return reader->operands[k] && insert_step(layouts, reader->index, reader->operands[k], &value);
}

static bool make_room(Layouts *layouts, int more) {
    Program *program = layouts->program;
    size_t count = (size_t)program->nest.steps.count;
    TileValue *values = NEW_ARRAY(layouts->cx, TileValue, count + more);
    bool *conflicts = NEW_ARRAY(layouts->cx, bool, count + more);
    if (!values || !conflicts) return false;
    program->values = memcpy(values, program->values, count * sizeof *values);
    layouts->conflicts = memcpy(conflicts, layouts->conflicts, count * sizeof *conflicts);
    return true;
}

static bool adapt_edges(Layouts *layouts, const Adapter *adapter) {
    Nest *nest = &layouts->program->nest;
    int wanted = 0;
    for (int i = 0; i < nest->steps.count; i++)
        for (int k = 0; k < nest->steps.items[i]->operand_count; k++)
            wanted += reason_for(layouts, adapter, nest->steps.items[i], k) != NULL;
    if (wanted && !make_room(layouts, wanted)) return false;
    for (int i = 0; wanted && i < nest->steps.count; i++) {
        Step *reader = nest->steps.items[i];
        for (int k = 0; k < reader->operand_count; k++) {
            const char *reason = reason_for(layouts, adapter, reader, k);
            if (reason && !adapt_edge(layouts, adapter->kind, reader, k, reason)) return false;
        }
    }
    return true;
}

static bool is_compact_reduction(const Layouts *layouts, const Step *step) {
    return step->kind == STEP_REDUCE && !is_aligned(layouts->program, step);
}

static const char *reduction_meets_aligned(const Layouts *layouts, const Step *reader, const Step *operand) {
    if (!is_compact_reduction(layouts, operand) || !walks_aligned(layouts, reader)) return NULL;
    return "a reduction writes its results packed, and the reader walks aligned rows";
}

static const char *fixed_meets_aligned(const Layouts *layouts, const Step *reader, const Step *operand) {
    if (!layouts->conflicts[operand->index] || !walks_aligned(layouts, reader)) return NULL;
    return "the value can only be written packed, and the reader walks aligned rows";
}

static const char *tail_changes(const Layouts *layouts, const Step *reader, const Step *operand) {
    bool left_to_pads = is_compact_reduction(layouts, operand) ||
                        value_of(layouts->program, operand)->layout == LAYOUT_FIXED_COMPACT;
    return left_to_pads || operand->tail == tail_read(layouts->program, reader)
               ? NULL
               : "the reader's rows have another length";
}

/* Pads each edge from a reduction over the innermost axis into a step that reads aligned. */
static bool pad_compact_reductions(Layouts *layouts) {
    return adapt_edges(layouts, &(Adapter){STEP_PAD, reduction_meets_aligned});
}

/* Pads the conflicts that infer_alignment flagged. */
static bool pad_conflicts(Layouts *layouts) {
    return adapt_edges(layouts, &(Adapter){STEP_PAD, fixed_meets_aligned});
}

/* Makes a change of tail explicit where it moves data, then derives every stride. */
static bool assign_strides(Layouts *layouts) {
    Program *program = layouts->program;
    if (!adapt_edges(layouts, &(Adapter){STEP_RESHAPE, tail_changes})) return false;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        if (step->kind != STEP_STORE)
            reader_strides(program, layouts->target, step, step->dtype, program->values[i].strides);
    }
    return true;
}

/* A chip has no layouts for what it cannot compute. */
static bool admit_steps(const Layouts *layouts) {
    const Nest *nest = &layouts->program->nest;
    const ChipRules *rules = layouts->target->chip_rules;
    for (int i = 0; rules && i < nest->steps.count; i++)
        if (!rules->admits(layouts->target, nest->steps.items[i], layouts->cx->error)) return false;
    return true;
}

bool assign_layouts(Context *cx, const Target *target, PassSet disabled, Program *program) {
    Layouts layouts = {.cx = cx, .target = target, .program = program};
    return admit_steps(&layouts) && start_layouts(&layouts) &&
           (!pass_enabled(disabled, PASS_INFER_ALIGNMENT) || infer_alignment(&layouts)) &&
           (!pass_enabled(disabled, PASS_COMPACT_REDUCE_PAD) || pad_compact_reductions(&layouts)) &&
           (!pass_enabled(disabled, PASS_CONFLICT_PAD) || pad_conflicts(&layouts)) &&
           assign_strides(&layouts);
}
