#include "schedule/places.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "schedule/loops.h"
#include "schedule/space.h"

const Step *step_holder(const Target *target, const Step *step) {
    while (step->kind == STEP_BROADCAST && !target->aligns_broadcasts) step = step->operands[0];
    return step;
}

int64_t value_reach(const Step *step, const TileValue *value) {
    int64_t last = 0;
    FOR_EACH_AXIS (axis, step->span) last += (value->repeats[axis] - 1) * value->strides[axis];
    return (last + 1) * dtype_size(step->dtype);
}

/* An operand that dies in this elementwise step, and whose elements lie exactly where the step's will. */
static const Step *operand_to_overwrite(const Program *program, const Target *target, const Step *step,
                                        const int *last_reader) {
    for (int k = 0; step->kind == STEP_COMPUTE && k < step->operand_count; k++) {
        const Step *operand = step->operands[k];
        if (step_holder(target, operand) == operand && last_reader[operand->index] == step->index &&
            dtype_size(operand->dtype) == dtype_size(step->dtype) &&
            program->values[operand->index].bytes == program->values[step->index].bytes)
            return operand;
    }
    return NULL;
}

static void place_step_by_step(Program *program, const Target *target) {
    Step *const *steps = program->nest.steps.items;
    TileValue *values = program->values;
    int count = program->nest.steps.count, last_reader[count];
    Space space = {0};
    for (int i = 0; i < count; i++) {
        const Step *step = steps[i];
        last_reader[i] = -1;
        for (int k = 0; k < step->operand_count; k++)
            last_reader[step_holder(target, step->operands[k])->index] = i;
        bool held = step->kind != STEP_STORE && step_holder(target, step) == step;
        values[i].bytes = held ? round_up(value_reach(step, &values[i]), target->boundary) : 0;
        /* An accumulator outlives the tile, so it shares with nothing. */
        if (step_accumulates(program, step)) values[i].place = space_take(&space, values[i].bytes);
    }
    for (int i = 0; i < count; i++) {
        const Step *step = steps[i], *overwritten = operand_to_overwrite(program, target, step, last_reader);
        if (overwritten) last_reader[overwritten->index] = -1;
        if (overwritten || !values[i].bytes)
            values[i].place = values[(overwritten ? overwritten : step->operands[0])->index].place;
        else if (!step_accumulates(program, step))
            values[i].place = space_take(&space, values[i].bytes);
        for (int k = 0; k < step->operand_count; k++) {
            const Step *holder = step_holder(target, step->operands[k]);
            if (last_reader[holder->index] != i || step_accumulates(program, holder)) continue;
            space_return(&space, values[holder->index].place, values[holder->index].bytes);
            last_reader[holder->index] = -1;
        }
    }
    program->buffer_bytes = space.size;
}

/* The loops from the first that touches a value to the last, counted from 1. */
typedef struct Life {
    int first, last;
    bool written;
} Life;

typedef struct Lives {
    Life *by_step;
    int loop;
} Lives;

static void touch(void *argument, const Step *step) {
    const Lives *lives = argument;
    Life *life = &lives->by_step[step->index];
    if (!life->first) life->first = lives->loop;
    life->last = lives->loop;
}

static void find_lives(const Program *program, Lives *lives) {
    for (lives->loop = 1; lives->loop <= program->loops.count; lives->loop++) {
        const Loop *loop = &program->loops.items[lives->loop - 1];
        loop_visit_reads(loop, touch, lives);
        for (int i = 0; i < loop->results.count; i++) {
            const Step *holder = result_holder(&loop->results.items[i]);
            if (!holder) continue;
            touch(lives, holder);
            lives->by_step[holder->index].written = true;
        }
    }
}

/* Whether a loop would rather have a dense copy of a load or a broadcast than read it where it lies. */
static bool is_worth_a_copy(const Program *program, const Step *step) {
    enum { LONG_ROW = 512 };
    const TileValue *value = &program->values[step->index];
    int row = last_axis(step->span);
    if (!step_source(step)->span) return false;
    if (step->kind == STEP_BROADCAST) return value->repeats[row] < LONG_ROW;
    const int64_t *strides = step->address.view.strides;
    if (strides[row] == 1 && value->repeats[row] >= LONG_ROW) return false;
    FOR_EACH_AXIS (axis, step->span)
        if (value->repeats[axis] > 1 && strides[axis] != value->strides[axis]) return true;
    return false;
}

/* A value has a place if it passes from one loop to another: what loops keep, and the dense copy of an input
 * that several read. One that outlives a tile shares with nothing. */
static void place_loop_by_loop(Program *program, const Target *target) {
    Step *const *steps = program->nest.steps.items;
    TileValue *values = program->values;
    int count = program->nest.steps.count, shared[count], shared_count = 0;
    Life lives[count];
    memset(lives, 0, sizeof lives);
    find_lives(program, &(Lives){.by_step = lives});
    AxisSet cut = program_cut_axes(program);
    Space space = {0};
    for (int i = 0; i < count; i++) {
        bool varies = step_varies(program, cut, steps[i]);
        if (!lives[i].written &&
            !(varies && lives[i].first < lives[i].last && is_worth_a_copy(program, steps[i])))
            continue;
        values[i].bytes =
            round_up(value_reach(steps[i], &values[i]) + target->loop_rules->slack, target->boundary);
        if (varies && !step_accumulates(program, steps[i]))
            shared[shared_count++] = i;
        else
            values[i].place = space_take(&space, values[i].bytes);
    }
    for (int loop = 1; loop <= program->loops.count; loop++) {
        for (const int *i = shared; i < shared + shared_count; i++)
            if (lives[*i].first == loop) values[*i].place = space_take(&space, values[*i].bytes);
        for (const int *i = shared; i < shared + shared_count; i++)
            if (lives[*i].last == loop) space_return(&space, values[*i].place, values[*i].bytes);
    }
    program->buffer_bytes = space.size;
}

/* Nothing stays there from one step to the next, so every place is 0. */
static void place_in_shared_memory(Program *program, const Target *target) {
    int64_t bytes[program->nest.steps.count];
    target->shared_bytes(program, target, bytes);
    for (int i = 0; i < program->nest.steps.count; i++) {
        program->values[i].bytes = round_up(bytes[i], target->boundary);
        program->buffer_bytes = MAX(program->buffer_bytes, program->values[i].bytes);
    }
}

void place_values(Program *program, const Target *target) {
    if (target->shared_bytes)
        place_in_shared_memory(program, target);
    else if (target->loop_rules)
        place_loop_by_loop(program, target);
    else
        place_step_by_step(program, target);
    if (target->chip_rules) program->buffer_bytes += target->chip_rules->reserved_bytes(program, target);
}

typedef struct Lifetimes {
    int *last_use; /* by buffer: a launch's number, counted from 1; 0 once it is freed */
    bool *placed;
    int launch;
    int64_t unshared_bytes;
    Space space;
} Lifetimes;

static int64_t buffer_bytes(const Buffer *buffer) {
    return round_up(buffer_size(buffer), CACHE_LINE);
}

static void note_uses(Lifetimes *lifetimes, const Launch *launch) {
    for (BufferAccess access = {0}; launch_next_access(launch, &access);)
        lifetimes->last_use[(*access.buffer)->index] = lifetimes->launch;
}

static void take_new(Lifetimes *lifetimes, const Launch *launch) {
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        Buffer *buffer = *access.buffer;
        if (buffer->kind != BUFFER_WORKSPACE || lifetimes->placed[buffer->index]) continue;
        /* A workspace this large cannot be had anyway; stopping here keeps the sums from overflowing. */
        if (lifetimes->space.size > INT64_MAX / 4) return;
        buffer->workspace_offset = space_take(&lifetimes->space, buffer_bytes(buffer));
        lifetimes->placed[buffer->index] = true;
    }
}

static void return_dead(Lifetimes *lifetimes, const Launch *launch) {
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        const Buffer *buffer = *access.buffer;
        if (buffer->kind != BUFFER_WORKSPACE || lifetimes->last_use[buffer->index] != lifetimes->launch)
            continue;
        if (buffer_bytes(buffer) > lifetimes->unshared_bytes)
            space_return(&lifetimes->space, buffer->workspace_offset, buffer_bytes(buffer));
        lifetimes->last_use[buffer->index] = 0;
    }
}

static void for_each_launch(const Schedule *schedule, int first, int end, Lifetimes *lifetimes,
                            void (*visit)(Lifetimes *, const Launch *)) {
    for (lifetimes->launch = first + 1; lifetimes->launch <= end; lifetimes->launch++)
        visit(lifetimes, &schedule->launches.items[lifetimes->launch - 1]);
}

bool place_buffers(Context *cx, Schedule *schedule) {
    Lifetimes lifetimes = {.last_use = NEW_ARRAY(cx, int, schedule->list.buffers.count),
                           .placed = NEW_ARRAY(cx, bool, schedule->list.buffers.count),
                           .unshared_bytes = schedule->target->unshared_bytes};
    if (!lifetimes.last_use || !lifetimes.placed) return false;
    for_each_launch(schedule, 0, schedule->launches.count, &lifetimes, note_uses);
    for (int first = 0, end; first < schedule->launches.count; first = end) {
        end = bundle_end(schedule, first);
        for_each_launch(schedule, first, end, &lifetimes, take_new);
        for_each_launch(schedule, first, end, &lifetimes, return_dead);
    }
    schedule->workspace_bytes = lifetimes.space.size;
    return lifetimes.space.size <= INT64_MAX / 4 ||
           error_set(cx->error, FUSEL_NO_MEMORY, "the intermediate values are too large for any memory");
}
