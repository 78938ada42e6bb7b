/* What holds within one Program. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "schedule/layout.h"
#include "schedule/loops.h"
#include "schedule/places.h"
#include "schedule/verify.h"

typedef struct Verifier {
    const Program *program;
    const Target *target;
    Error *error;
    AxisSet cut;
} Verifier;

PRINTF_LIKE(4)
static bool refuse(const Verifier *verifier, const Step *step, const Step *operand, const char *format, ...) {
    char cause[256];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    if (!operand)
        return error_at(verifier->error, FUSEL_INTERNAL, step->origin, "verify: the %s %s", step_name(step),
                        cause);
    return error_at(verifier->error, FUSEL_INTERNAL, step->origin,
                    "verify: on the edge %s -> %s (%s -> %s), %s", operand->origin->name, step->origin->name,
                    step_name(operand), step_name(step), cause);
}

static bool extent_fits(const Step *step, const Step *operand, int axis) {
    int64_t own = step->extents[axis], given = operand->extents[axis];
    if (operand == product_reach(step) && (step->axes & AXIS(axis))) return given == 1;
    if (step->axes & AXIS(axis)) return step->kind == STEP_CONCAT || (own == 1 && given > 1);
    if (step->kind == STEP_PRODUCT && (product_column_axes(step) & AXIS(axis))) return given == 1;
    return own == given || (step->kind == STEP_BROADCAST && given == 1);
}

static bool dtype_fits(const Step *step, int k) {
    DType given = step->operands[k]->dtype;
    if (step->kind == STEP_GATHER) return given == FUSEL_INT64;
    if (step->operands[k] == product_reach(step)) return given == FUSEL_INT32;
    if (step->kind != STEP_COMPUTE) return given == step->dtype;
    if (step->prim == PRIM_CAST) return true;
    if (step->prim == PRIM_SELECT) return given == (k ? step->dtype : FUSEL_BOOL);
    return given ==
           (prim_info[step->prim].traits & TRAIT_YIELDS_BOOL ? step->operands[0]->dtype : step->dtype);
}

static bool verify_walk(const Verifier *verifier, const Step *step, const Step *operand) {
    const TileValue *written = &verifier->program->values[operand->index];
    int64_t read[MAX_AXES];
    operand_strides(verifier->program, verifier->target, step, operand, read);
    for (int axis = verifier->program->nest.axis_count - 1; axis >= 0; axis--)
        if (!axis_inactive(written, axis) && read[axis] != written->strides[axis])
            return refuse(verifier, step, operand,
                          "elements along axis %d are written %" PRId64 " apart but read %" PRId64 " apart",
                          axis, written->strides[axis], read[axis]);
    return true;
}

static bool verify_edge(const Verifier *verifier, const Step *step, int k) {
    const Program *program = verifier->program;
    const Step *operand = step->operands[k];
    if (operand->index >= step->index || program->nest.steps.items[operand->index] != operand ||
        operand->kind == STEP_STORE)
        return refuse(verifier, step, operand, "the value is not made before it is read");
    if (operand->kind == STEP_FACTOR)
        return step->kind == STEP_PRODUCT || refuse(verifier, step, operand, "there is no value");
    for (int axis = 0; axis < program->nest.axis_count; axis++)
        if (!extent_fits(step, operand, axis))
            return refuse(verifier, step, operand, "the extents on axis %d do not agree", axis);
    if (!dtype_fits(step, k)) return refuse(verifier, step, operand, "the dtypes do not agree");
    if (step_accumulates(program, operand) && step->kind != STEP_STORE)
        return refuse(verifier, step, operand, "the reduction is read before it is complete");
    return (step->kind != STEP_COMPUTE && !verifier->target->aligns_broadcasts) ||
           verify_walk(verifier, step, operand);
}

/* Strides must rise outwards, so that no two elements share a byte, and aligned rows must be aligned. */
static bool verify_layout(const Verifier *verifier, const Step *step) {
    const TileValue *value = &verifier->program->values[step->index];
    int boundary = verifier->target->boundary;
    int64_t inner = 1;
    for (int axis = verifier->program->nest.axis_count - 1; axis >= 0; axis--) {
        if (value->repeats[axis] != MIN(step->extents[axis], verifier->program->tiling.tile[axis]))
            return refuse(verifier, step, NULL, "does not fill its tile on axis %d", axis);
        if (axis_inactive(value, axis)) continue;
        bool starts_rows = value->layout == LAYOUT_ALIGNED && !(step->tail & AXIS(axis));
        if (starts_rows && value->strides[axis] * dtype_size(step->dtype) % boundary)
            return refuse(verifier, step, NULL, "has rows off the %d-byte boundary", boundary);
        if (starts_rows ? value->strides[axis] < inner : value->strides[axis] != inner)
            return refuse(verifier, step, NULL, "has a stride on axis %d that its layout does not give",
                          axis);
        inner = value->strides[axis] * value->repeats[axis];
    }
    if (step->kind == STEP_LOAD && load_misses_boundary(verifier->program, verifier->target, step))
        return refuse(verifier, step, NULL, "has bursts off the %d-byte boundary", boundary);
    const LoopRules *rules = verifier->target->loop_rules;
    if (verifier->target->shared_bytes) return true;
    if (rules ? !value->bytes : step_holder(verifier->target, step) != step) return true;
    if (value->place % boundary) return refuse(verifier, step, NULL, "is off the %d-byte boundary", boundary);
    if (value_reach(step, value) + (rules ? rules->slack : 0) > value->bytes || value->place < 0 ||
        value->place + value->bytes > verifier->program->buffer_bytes)
        return refuse(verifier, step, NULL, "overflows its room in the buffer");
    return true;
}

static bool verify_address(const Verifier *verifier, const Step *step) {
    const Address *address = &step->address;
    int64_t low = address->view.offset, high = low;
    FOR_EACH_AXIS (axis, step->span) {
        int64_t reach = address->view.strides[axis] * (step->extents[axis] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    for (int i = 0; i < address->view.term_count; i++) {
        const PositionTerm *term = &address->view.terms[i];
        low += MIN(term->scale * term->lowest, term->scale * term->highest);
        high += MAX(term->scale * term->lowest, term->scale * term->highest);
    }
    if (step->kind == STEP_STORE) high += step->index_stride * (verifier->program->tiling.chunk_count - 1);
    if (address->buffer->dtype != step->dtype)
        return refuse(verifier, step, NULL, "has its buffer's dtype wrong");
    if (low < 0 || high >= address->buffer->count)
        return refuse(verifier, step, NULL, "reaches outside its buffer");
    return true;
}

static bool verify_store(const Verifier *verifier, const Step *step) {
    const Program *program = verifier->program;
    bool accumulated = step_accumulates(program, step->operands[0]);
    AxisSet distinct =
        accumulated && (program->tiling.chunk_count == 1 || step->index_stride) ? program->swept : 0;
    FOR_EACH_AXIS (axis, step->span)
        if (step->address.view.strides[axis]) distinct |= AXIS(axis);
    if ((verifier->cut | step->span) & ~distinct)
        return refuse(verifier, step, NULL, "writes an element twice");
    return true;
}

static bool verify_axes(const Verifier *verifier, const Step *step) {
    AxisSet cut = step->axes & verifier->cut;
    if (step->kind == STEP_REDUCE && cut && cut != verifier->program->swept)
        return refuse(verifier, step, NULL, "would see only part of what it reduces");
    if (step->kind == STEP_PRODUCT) {
        const char *breach = product_breach(step, verifier->cut);
        return !breach || refuse(verifier, step, NULL, "%s", breach);
    }
    if (step->kind != STEP_CONCAT) return true;
    int64_t length = 0;
    for (int k = 0; k < step->operand_count; k++)
        length += step->operands[k]->extents[first_axis(step->axes)];
    if (cut || length != step->extents[first_axis(step->axes)])
        return refuse(verifier, step, NULL, "does not have all of its parts in one tile");
    return true;
}

static bool places_overlap(const TileValue *a, const TileValue *b) {
    return a->place < b->place + b->bytes && b->place < a->place + a->bytes;
}

static bool overwrites_in_step(const Program *program, const Step *step, const Step *old) {
    return step->kind == STEP_COMPUTE && step->span == old->span &&
           dtype_size(step->dtype) == dtype_size(old->dtype) &&
           program->values[step->index].place == program->values[old->index].place;
}

/* No step may write over a value that is still to be read. */
static bool verify_lifetimes(const Verifier *verifier) {
    const Program *program = verifier->program;
    Step *const *steps = program->nest.steps.items;
    int count = program->nest.steps.count, last_reader[count], live[count], live_count = 0;
    for (int i = 0; i < count; i++) {
        last_reader[i] = step_accumulates(program, steps[i]) ? count : i;
        if (last_reader[i] == count) live[live_count++] = i;
        for (int k = 0; k < steps[i]->operand_count; k++) {
            int *last = &last_reader[step_holder(verifier->target, steps[i]->operands[k])->index];
            *last = MAX(*last, i);
        }
    }
    for (int i = 0; i < count; i++) {
        if (!program->values[i].bytes) continue;
        for (int j = live_count - 1; j >= 0; j--) {
            int old = live[j];
            if (last_reader[old] < i)
                live[j] = live[--live_count];
            else if (old != i && places_overlap(&program->values[old], &program->values[i]) &&
                     !(last_reader[old] == i && overwrites_in_step(program, steps[i], steps[old])))
                return refuse(verifier, steps[i], NULL, "overwrites '%.100s' before its last read",
                              steps[old]->origin->name);
        }
        if (last_reader[i] < count) live[live_count++] = i;
    }
    return true;
}

/* Follows the loops of one tile, and what each leaves at the places. */
typedef struct TileState {
    const Verifier *verifier;
    struct Presence {
        bool written, taken;
        int loop;           /* the last in which it was in registers, counted from 1 */
        const Step *damage; /* that has written over its place since, or NULL */
    } * by_step;
    const Step **held; /* written, and not yet written over */
    int held_count;
    bool sound;
} TileState;

static bool outlives_tile(const Verifier *verifier, const Step *step) {
    return step_accumulates(verifier->program, step) || !step_varies(verifier->program, verifier->cut, step);
}

static void write_place(TileState *state, const Step *step) {
    const TileValue *values = state->verifier->program->values;
    if (state->by_step[step->index].written) return;
    state->by_step[step->index].written = true;
    for (int i = state->held_count - 1; i >= 0; i--) {
        const Step *old = state->held[i];
        if (!places_overlap(&values[old->index], &values[step->index])) continue;
        state->by_step[old->index].damage = step;
        state->held[i] = state->held[--state->held_count];
    }
    state->held[state->held_count++] = step;
}

static bool is_given(const Step *step) {
    return step->kind == STEP_LOAD || step->kind == STEP_SCALAR || step->kind == STEP_BROADCAST ||
           step->kind == STEP_FACTOR;
}

static void check_intact(TileState *state, const Step *step) {
    const Step *damage = state->by_step[step->index].damage;
    if (damage && state->sound)
        state->sound = refuse(state->verifier, damage, NULL, "overwrites '%.100s' before its last read",
                              step->origin->name);
}

/* An input that has a place may be copied there by the first loop that reads it. */
static void start_read(void *argument, const Step *step) {
    TileState *state = argument;
    if (is_given(step) && state->verifier->program->values[step->index].bytes)
        write_place(state, step);
    else if (!is_given(step) && !state->by_step[step->index].written && state->sound)
        state->sound = refuse(state->verifier, step, NULL, "is read before a loop has made it");
}

static void end_read(void *argument, const Step *step) {
    check_intact(argument, step);
}

/* Each value that the loop uses is an input, or is computed earlier in it. */
static bool verify_registers(TileState *state, const Loop *loop, int number) {
    struct Presence *by_step = state->by_step;
    for (int i = 0; i < loop->inputs.count; i++) by_step[loop->inputs.items[i]->index].loop = number;
    for (int i = 0; i < loop->computed.count; i++) {
        const Step *step = loop->computed.items[i];
        for (int k = 0; k < step->operand_count; k++)
            if (by_step[step->operands[k]->index].loop != number &&
                !(step->kind == STEP_GATHER && gather_reads_runs(step)))
                return refuse(state->verifier, step, step->operands[k], "the loop does not have the value");
        by_step[step->index].loop = number;
    }
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        if (by_step[result->value->index].loop != number ||
            (result->taker && result->taker->operands[result->operand] != result->value))
            return refuse(state->verifier, result->value, NULL, "leaves a loop that does not have it");
        if (result->taker) by_step[result->taker->index].taken = true;
    }
    return true;
}

static bool verify_loop(TileState *state, const Loop *loop, int number) {
    if (!verify_registers(state, loop, number)) return false;
    loop_visit_reads(loop, start_read, state);
    for (int i = 0; i < loop->results.count; i++) {
        const Step *holder = result_holder(&loop->results.items[i]);
        if (holder && !state->verifier->program->values[holder->index].bytes)
            return refuse(state->verifier, holder, NULL, "is kept, and has no place");
        if (holder) write_place(state, holder);
    }
    loop_visit_reads(loop, end_read, state);
    return state->sound;
}

/* What outlives a tile meets every other value, in this tile or the next. */
static bool verify_lasting_place(const Verifier *verifier, const Step *step) {
    const Program *program = verifier->program;
    for (int i = 0; i < program->nest.steps.count; i++)
        if (i != step->index && program->values[i].bytes &&
            places_overlap(&program->values[i], &program->values[step->index]))
            return refuse(verifier, program->nest.steps.items[i], NULL,
                          "overwrites '%.100s' before its last read", step->origin->name);
    return true;
}

static bool verify_loops(const Verifier *verifier) {
    const Program *program = verifier->program;
    int count = program->nest.steps.count;
    struct Presence by_step[count];
    const Step *held[count];
    memset(by_step, 0, sizeof by_step);
    TileState state = {verifier, by_step, held, .sound = true};
    for (int i = 0; i < program->loops.count; i++)
        if (!verify_loop(&state, &program->loops.items[i], i + 1)) return false;
    for (int i = 0; i < count; i++) {
        const Step *step = program->nest.steps.items[i];
        if (step->kind == STEP_STORE && !by_step[i].taken && !step_accumulates(program, step->operands[0]))
            return refuse(verifier, step, NULL, "is in no loop");
        if (program->values[i].bytes && outlives_tile(verifier, step) &&
            !verify_lasting_place(verifier, step))
            return false;
    }
    return true;
}

static bool verify_shared_memory(const Verifier *verifier) {
    const Program *program = verifier->program;
    const Target *target = verifier->target;
    int64_t needed[program->nest.steps.count];
    target->shared_bytes(program, target, needed);
    for (int i = 0; i < program->nest.steps.count; i++) {
        const TileValue *value = &program->values[i];
        if (value->bytes < needed[i] || value->place < 0 || value->place % target->boundary ||
            value->place + value->bytes > MIN(program->buffer_bytes, target->buffer_bytes))
            return refuse(verifier, program->nest.steps.items[i], NULL,
                          "overflows its room in shared memory");
    }
    return true;
}

bool verify_program(const Program *program, const Target *target, Error *error) {
    Verifier verifier = {program, target, error, program->live.step ? AXIS(0) : 0};
    for (int axis = 0; axis < program->nest.axis_count; axis++)
        if (program->tiling.tile[axis] < program->nest.extents[axis]) verifier.cut |= AXIS(axis);
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        for (int k = 0; k < step->operand_count; k++)
            if (!verify_edge(&verifier, step, k)) return false;
        if (!verify_axes(&verifier, step) || (step->address.buffer && !verify_address(&verifier, step)) ||
            !(step->kind == STEP_STORE ? verify_store(&verifier, step) : verify_layout(&verifier, step)))
            return false;
    }
    if (!target->buffer_is_cache &&
        program->buffer_bytes > target->buffer_bytes - program->tiling.simt.cache_bytes)
        return refuse(&verifier, program->nest.steps.items[0], NULL,
                      "starts a tile that overflows the buffer");
    if (target->shared_bytes) return verify_shared_memory(&verifier);
    return target->loop_rules ? verify_loops(&verifier) : verify_lifetimes(&verifier);
}
