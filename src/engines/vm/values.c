/* Values in memory, and the loops that walk them. */
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/vm/compiler.h"

/* A plane with fewer rows is not worth a call, if another loop is longer. */
enum { FEW_ROWS = 8 };
/* Reading a buffer back waits for the stores that have filled it, so it should hold many. */
enum { BOUNCED_ELEMENTS = 1024 };

VmValue *value_of_step(VmCompiler *compiler, const Step *step) {
    VmValue *value = NEW(compiler->work, VmValue);
    if (!value) return NULL;
    for (int axis = 0; axis < compiler->axis_count; axis++) {
        value->extents[axis] = MIN(step->extents[axis], compiler->program->tiling.tile[axis]);
        if (value->extents[axis] > 1) value->span |= AXIS(axis);
    }
    value->size = dtype_size(step->dtype);
    value->ragged = value->span & compiler->ragged;
    value->varies = step_varies(compiler->program, compiler->code->cut, step);
    return value;
}

static bool add_track(VmCompiler *compiler, const Step *step, int element_size) {
    const Tiling *tiling = &compiler->program->tiling;
    int turn_count = __builtin_popcount(compiler->code->cut);
    Track track = {step, element_size, NEW_ARRAY(compiler->cx, int64_t, turn_count)};
    int64_t way_back = 0;
    for (int turn = 0; track.jumps && turn < turn_count; turn++) {
        int axis = compiler->code->turns[turn];
        int64_t stride = step->span & AXIS(axis) ? step->address.view.strides[axis] * element_size : 0;
        track.jumps[turn] = tiling->tile[axis] * stride - way_back;
        way_back += (tiling->tiles[axis] - 1) * tiling->tile[axis] * stride;
    }
    return track.jumps && LIST_PUSH(compiler->cx, compiler->code->tracks, track);
}

const VmValue *value_in_tensor(VmCompiler *compiler, const Step *step) {
    if (note_of(compiler, step)->tensor) return note_of(compiler, step)->tensor;
    VmValue *value = value_of_step(compiler, step);
    if (!value) return NULL;
    int element_size = step->kind == STEP_IOTA ? 1 : value->size;
    value->base = FIRST_TRACK + compiler->code->tracks.count;
    FOR_EACH_AXIS (axis, value->span) value->strides[axis] = step->address.view.strides[axis] * element_size;
    value->streams = compiler->program->values[step->index].streams;
    if (value->streams) compiler->code->fence = compiler->loops->moving->fence;
    note_of(compiler, step)->tensor = value;
    return add_track(compiler, step, element_size) ? value : NULL;
}

VmValue *value_clone(VmCompiler *compiler, const VmValue *value) {
    return value ? context_copy(compiler->work, value, 1, sizeof *value) : NULL;
}

void value_drop_axes(VmValue *value, AxisSet axes) {
    FOR_EACH_AXIS (axis, axes) value->extents[axis] = 1, value->strides[axis] = 0;
    value->span &= ~axes;
    value->ragged &= ~axes;
}

/* Returns its bytes. */
static int64_t lay_out_densely(VmValue *value) {
    int64_t bytes = value->size;
    FOR_EACH_AXIS_INNER_FIRST (axis, value->span) {
        value->strides[axis] = bytes;
        bytes *= value->extents[axis];
    }
    value->base = BASE_SCRATCH;
    value->streams = false;
    return bytes;
}

VmValue *value_at_place(VmCompiler *compiler, VmValue *value, const Step *step) {
    if (!value) return NULL;
    lay_out_densely(value);
    value->offset = compiler->program->values[step->index].place;
    return value;
}

VmValue *value_make_room(VmCompiler *compiler, VmValue *value) {
    if (!value) return NULL;
    int64_t *end = value->varies ? &compiler->loop_end : &compiler->lasting_bytes;
    value->offset = *end;
    *end += round_up(lay_out_densely(value), CACHE_LINE);
    if (!value->varies) value->base = BASE_LASTING;
    compiler->code->lasting_offset = MAX(compiler->code->lasting_offset, compiler->loop_end);
    return value;
}

VmValue *value_for_rows(VmCompiler *compiler, const VmValue *shape, AxisSet dropped, int size) {
    VmValue *value = value_clone(compiler, shape);
    if (!value) return NULL;
    value_drop_axes(value, dropped);
    value->size = size;
    value_make_room(compiler, value)->size = 0;
    return value;
}

int64_t value_count(const VmValue *value, AxisSet axes) {
    int64_t count = 1;
    FOR_EACH_AXIS (axis, axes & value->span) count *= value->extents[axis];
    return count;
}

AxisSet choose_run(const VmValue *shape, int64_t block) {
    AxisSet run = 0;
    int64_t length = 1;
    FOR_EACH_AXIS_INNER_FIRST (axis, shape->span) {
        run |= AXIS(axis);
        length *= shape->extents[axis];
        if (shape->ragged & AXIS(axis) || length % block == 0 || length >= BLOCKS_IN_A_LONG_ROW * block)
            break;
    }
    return run;
}

bool value_is_dense_on(const VmValue *value, AxisSet run) {
    int64_t stride = value->size;
    FOR_EACH_AXIS_INNER_FIRST (axis, run) {
        if (value->strides[axis] != stride) return false;
        stride *= value->extents[axis];
    }
    return true;
}

bool value_is_constant_on(const VmValue *value, AxisSet axes) {
    FOR_EACH_AXIS (axis, axes)
        if (value->strides[axis] != 0) return false;
    return true;
}

AxisSet value_repeated_axes(const VmValue *value, AxisSet run) {
    AxisSet repeated = 0;
    FOR_EACH_AXIS (axis, value->span & ~run)
        if (value->strides[axis] == 0) repeated |= AXIS(axis);
    return repeated;
}

/* At the place of `owner`, if there is one. */
static const VmValue *dense_copy(VmCompiler *compiler, const VmValue *value, AxisSet run, const Step *owner) {
    /* Outside the run, what was broadcast stays so. */
    AxisSet repeated = value_repeated_axes(value, run);
    VmValue *copy = value_clone(compiler, value);
    if (!copy) return NULL;
    value_drop_axes(copy, repeated);
    copy = owner ? value_at_place(compiler, copy, owner) : value_make_room(compiler, copy);
    if (!emit_copy(compiler, section_of(value), copy, value)) return NULL;
    FOR_EACH_AXIS (axis, repeated) copy->extents[axis] = value->extents[axis];
    copy->span = value->span;
    copy->ragged = value->ragged;
    return copy;
}

const VmValue *value_dense_on(VmCompiler *compiler, const VmValue *value, AxisSet run) {
    return !value || value_is_dense_on(value, run) ? value : dense_copy(compiler, value, run, NULL);
}

const VmValue *input_dense_on(VmCompiler *compiler, const Step *input, AxisSet run) {
    Note *note = note_of(compiler, input);
    if (value_is_dense_on(note->value, run)) return note->value;
    if (note->copy && (!note->copied_in || note->copied_in == compiler->loop) &&
        value_is_dense_on(note->copy, run))
        return note->copy;
    bool placed = (input->kind == STEP_LOAD || input->kind == STEP_BROADCAST) && !note->fills_place &&
                  compiler->program->values[input->index].bytes;
    note->fills_place |= placed;
    note->copied_in = placed || !note->value->varies ? NULL : compiler->loop;
    return note->copy = dense_copy(compiler, note->value, run, placed ? input : NULL);
}

static bool continues_loop(const struct OrderedLoop *loop, int axis, const VmValue *const *values,
                           int count) {
    if (loop->extent.axis >= 0) return false;
    for (int i = 0; i < count; i++)
        if (values[i]->strides[axis] != values[i]->strides[loop->axis] * loop->extent.scale) return false;
    return true;
}

void walk_values(LoopOrder *walk, const VmValue *shape, const VmValue *const *values, int count) {
    const struct OrderedLoop one_turn = {{1, -1}, -1};
    walk->count = 0;
    FOR_EACH_AXIS_INNER_FIRST (axis, shape->span) {
        if (walk->count == 0 || !continues_loop(&walk->loops[walk->count - 1], axis, values, count))
            walk->loops[walk->count++] = (struct OrderedLoop){one_turn.extent, axis};
        Extent *extent = &walk->loops[walk->count - 1].extent;
        if (shape->ragged & AXIS(axis))
            extent->axis = axis;
        else
            extent->scale *= shape->extents[axis];
    }
    walk->loops[walk->count] = one_turn; /* a spare, for walk_move_loop */
    while (walk->count < PLANE_LOOPS) walk->loops[++walk->count] = one_turn;
}

void walk_move_loop(LoopOrder *walk, int from, int to) {
    struct OrderedLoop moved = walk->loops[from];
    memmove(&walk->loops[to + 1], &walk->loops[to], (from - to) * sizeof moved);
    walk->loops[to] = moved;
    if (from == walk->count) walk->count++;
    while (walk->count > PLANE_LOOPS && walk->loops[walk->count - 1].axis < 0) walk->count--;
}

static int64_t loop_stride(const LoopOrder *walk, int loop, const VmValue *value) {
    int axis = walk->loops[loop].axis;
    return axis >= 0 ? value->strides[axis] : 0;
}

static bool describe_access(VmCompiler *compiler, Access *access, const LoopOrder *walk,
                            const VmValue *value) {
    *access = (Access){.base = value->base,
                       .offset = value->offset,
                       .column_stride =
                           walk->loops[COLUMNS].axis < 0 ? value->size : loop_stride(walk, COLUMNS, value),
                       .row_stride = loop_stride(walk, ROWS, value)};
    if (walk->count == PLANE_LOOPS) return true;
    int64_t *strides = NEW_ARRAY(compiler->cx, int64_t, walk->count - PLANE_LOOPS);
    for (int loop = PLANE_LOOPS; strides && loop < walk->count; loop++)
        strides[loop - PLANE_LOOPS] = loop_stride(walk, loop, value);
    access->outer_strides = strides;
    return strides != NULL;
}

Instruction *emit(VmCompiler *compiler, Section section, PlaneFunction *function, const LoopOrder *walk,
                  const VmValue *const *values, int count) {
    Instructions *list = &compiler->code->sections[section];
    Instruction instruction = {.function = function,
                               .loop_count = walk->count,
                               .loops = NEW_ARRAY(compiler->cx, Extent, walk->count),
                               .access_count = count,
                               .accesses = NEW_ARRAY(compiler->cx, Access, count)};
    if (!instruction.loops || !instruction.accesses) return NULL;
    int64_t elements = 1;
    for (int loop = 0; loop < walk->count; loop++) {
        instruction.loops[loop] = walk->loops[loop].extent;
        elements *= full_length(compiler, instruction.loops[loop]);
    }
    instruction.cost = elements / 4;
    instruction.sliced_loop = full_length(compiler, instruction.loops[ROWS]) > 1 ? ROWS : COLUMNS;
    for (int i = 0; i < count; i++)
        if (!describe_access(compiler, &instruction.accesses[i], walk, values[i])) return NULL;
    return LIST_PUSH(compiler->cx, *list, instruction) ? &list->items[list->count - 1] : NULL;
}

void plan_bounce(VmCompiler *compiler, Instruction *instruction, PlaneFunction *compute, bool may_cut_rows) {
    int64_t columns = full_length(compiler, instruction->loops[COLUMNS]);
    int64_t longest = BOUNCED_ELEMENTS * 3 / 2;
    /* No instruction streams two bytes, and a plain store brings in the whole line: so halves need few cuts.
     */
    for (int i = 0; i < instruction->access_count; i++)
        if (instruction->accesses[i].streams && instruction->accesses[i].column_stride == 2)
            longest = 8 * BOUNCED_ELEMENTS;
    bool cuts_rows = may_cut_rows && columns > longest;
    instruction->bounce.run = compiler->loops->moving->run_bounced;
    instruction->bounce.compute = compute;
    instruction->bounce.loop = cuts_rows ? COLUMNS : ROWS;
    instruction->bounce.length = cuts_rows ? BOUNCED_ELEMENTS : MAX(BOUNCED_ELEMENTS / columns, 1);
    int64_t elements = cuts_rows ? BOUNCED_ELEMENTS * 3 / 2 : instruction->bounce.length * columns;
    for (Access *access = instruction->accesses; access < instruction->accesses + instruction->access_count;
         access++) {
        if (!access->streams) continue;
        access->bounce_row_stride = columns * access->column_stride;
        access->bounce_offset = compiler->loop_end + CACHE_LINE;
        compiler->loop_end = access->bounce_offset + round_up(elements * access->column_stride, CACHE_LINE);
    }
    compiler->code->lasting_offset = MAX(compiler->code->lasting_offset, compiler->loop_end);
}

bool emit_on_tile(VmCompiler *compiler, Section section, TileFunction *function, const void *description,
                  const VmValue *const *values, int count) {
    LoopOrder walk;
    walk_values(&walk, &(VmValue){0}, values, count);
    Instruction *instruction = emit(compiler, section, NULL, &walk, values, count);
    if (instruction) instruction->on_tile = function, instruction->description = description;
    return instruction != NULL;
}

/* The first loop from `first` on along which the value's elements are adjacent, or `first`. */
static int adjacent_loop(const LoopOrder *walk, int first, const VmValue *value) {
    for (int loop = first; loop < walk->count; loop++)
        if (loop_stride(walk, loop, value) == value->size) return loop;
    return first;
}

/* Columns follow the destination. Rows follow the source, so that a transpose is one within the plane. */
static void order_loops_of_copy(const VmCompiler *compiler, LoopOrder *walk, const VmValue *to,
                                const VmValue *from) {
    walk_move_loop(walk, adjacent_loop(walk, COLUMNS, to), COLUMNS);
    int rows = adjacent_loop(walk, ROWS, from);
    for (int loop = PLANE_LOOPS;
         loop < walk->count && full_length(compiler, walk->loops[rows].extent) < FEW_ROWS; loop++)
        if (full_length(compiler, walk->loops[loop].extent) > full_length(compiler, walk->loops[rows].extent))
            rows = loop;
    walk_move_loop(walk, rows, ROWS);
}

bool emit_copy(VmCompiler *compiler, Section section, const VmValue *to, const VmValue *from) {
    if (!to || !from) return false;
    const VmValue *values[] = {to, from};
    LoopOrder walk;
    walk_values(&walk, to, values, 2);
    if (!to->streams) order_loops_of_copy(compiler, &walk, to, from);
    const MovingLoops *moving = compiler->loops->moving;
    Instruction *instruction =
        emit(compiler, section, to->streams ? moving->stream : moving->copy, &walk, values, 2);
    if (!instruction) return false;
    instruction->element_size = to->size;
    instruction->transposes =
        instruction->accesses[1].row_stride == to->size && instruction->accesses[1].column_stride;
    instruction->accesses[0].streams = to->streams;
    if (to->streams && instruction->accesses[1].column_stride != to->size) {
        plan_bounce(compiler, instruction, moving->copy, false);
        instruction->function = instruction->bounce.run;
    }
    return true;
}
