/* Turns the steps of a Program into instructions; those of chains are left to chain.c. Loads, scalars and
 * broadcasts need none: they only say where their readers find them. */
#include <string.h>

#include "base/numbers.h"
#include "engines/vm/compiler.h"

static const VmValue *store_value(VmCompiler *compiler, const Step *store) {
    Note *note = note_of(compiler, store);
    if (note->value) return note->value;
    VmValue *value = value_in_tensor(compiler, store);
    if (!value) return NULL;
    value->streams = worth_streaming(compiler, store, value);
    if (value->streams) compiler->code->fence = compiler->loops->moving->fence;
    return note->value = value;
}

/* Where an instruction puts a step's value: straight into a tensor that stores it, if that is as good. */
static const VmValue *result_value(VmCompiler *compiler, const Step *step) {
    Note *note = note_of(compiler, step);
    if (note->value) return note->value;
    for (const Use *use = note->uses; use && !step_accumulates(compiler->program, step); use = use->next) {
        if (use->reader->kind != STEP_STORE || stores_in_place(compiler, use->reader)) continue;
        const VmValue *tensor = store_value(compiler, use->reader);
        if (!tensor) return NULL;
        if (!tensor->streams && value_is_dense_on(tensor, choose_run(tensor, GROUP)))
            return note->value = tensor;
    }
    return note->value = value_make_room(compiler, value_of_step(compiler, step));
}

const VmValue *sink_value(VmCompiler *compiler, const Use *use) {
    const Step *reader = use->reader;
    if (reader->kind == STEP_STORE) return store_value(compiler, reader);
    VmValue *part = value_clone(compiler, result_value(compiler, reader));
    if (!part) return NULL;
    int axis = first_axis(reader->axes);
    for (int i = 0; i < use->operand; i++)
        part->offset += reader->operands[i]->extents[axis] * part->strides[axis];
    part->extents[axis] = reader->operands[use->operand]->extents[axis];
    if (part->extents[axis] == 1) value_drop_axes(part, AXIS(axis));
    return part;
}

/* A store or a concat. Chains have delivered their operands already. */
static bool compile_sink(VmCompiler *compiler, const Step *step) {
    for (int i = 0; i < step->operand_count; i++) {
        const Note *operand = note_of(compiler, step->operands[i]);
        if (operand->chained) continue;
        const VmValue *to = sink_value(compiler, &(Use){.reader = step, .operand = i}),
                      *from = operand->value;
        if (!to) return false;
        if (to == from) continue;
        if (to->streams) from = value_dense_on(compiler, from, streamed_run(to));
        bool accumulated = step_accumulates(compiler->program, step->operands[i]);
        if (!emit_copy(compiler, accumulated ? SECTION_TASK_END : section_of(to), to, from)) return false;
    }
    return true;
}

static bool compile_load(VmCompiler *compiler, const Step *step) {
    Note *note = note_of(compiler, step);
    const VmValue *tensor = note->value = value_in_tensor(compiler, step);
    if (!tensor || !load_is_overwritten(compiler, step)) return tensor != NULL;
    note->value = value_make_room(compiler, value_clone(compiler, tensor));
    return emit_copy(compiler, section_of(tensor), note->value, tensor);
}

static bool compile_scalar(VmCompiler *compiler, const Step *step) {
    VmValue *value = value_of_step(compiler, step);
    if (!value) return false;
    note_of(compiler, step)->value = value;
    compiler->code->constants[step->index] = step->scalar;
    value->base = BASE_CONSTANTS;
    value->offset = step->index * (int64_t)sizeof(Scalar);
    return true;
}

static bool compile_broadcast(VmCompiler *compiler, const Step *step) {
    const VmValue *operand = note_of(compiler, step->operands[0])->value;
    VmValue *value = value_of_step(compiler, step);
    if (!value) return false;
    note_of(compiler, step)->value = value;
    value->base = operand->base;
    value->room = operand->room;
    value->offset = operand->offset;
    value->varies = operand->varies;
    memcpy(value->strides, operand->strides, sizeof value->strides);
    return true;
}

/* A gather or an iota. */
static bool compile_addressed(VmCompiler *compiler, const Step *step, PlaneFunction *function) {
    const VmValue *values[3] = {result_value(compiler, step), value_in_tensor(compiler, step)};
    if (!values[0] || !values[1]) return false;
    if (step->operand_count) values[2] = note_of(compiler, step->operands[0])->value;
    LoopOrder walk;
    walk_values(&walk, values[0], values, 2 + step->operand_count);
    Instruction *instruction =
        emit(compiler, section_of(values[0]), function, &walk, values, 2 + step->operand_count);
    if (!instruction) return false;
    instruction->step = step;
    instruction->element_size = values[0]->size;
    instruction->cost = 0; /* slices would break up a gather's own prefetches */
    const Buffer *table = step->address.buffer;
    instruction->table_is_large =
        table && table->count * values[0]->size > compiler->target->cache_bytes / 32;
    return true;
}

static bool compile_elementwise(VmCompiler *compiler, const Step *step) {
    const VmValue *values[4] = {result_value(compiler, step)};
    if (!values[0]) return false;
    AxisSet run = choose_run(values[0], GROUP);
    for (int i = 0; i < step->operand_count; i++) {
        values[1 + i] = value_dense_on(compiler, note_of(compiler, step->operands[i])->value, run);
        if (!values[1 + i]) return false;
    }
    LoopOrder walk;
    walk_values(&walk, values[0], values, 1 + step->operand_count);
    Instruction *instruction =
        emit(compiler, section_of(values[0]), run_rows, &walk, values, 1 + step->operand_count);
    if (!instruction) return false;
    const ElementwiseLoops *loops = compiler->loops->elementwise;
    DType from = step->operands[0]->dtype;
    instruction->step = step;
    instruction->faults = step->faults ? loops->faults[step->prim][from] : NULL;
    instruction->row = step->prim == PRIM_CAST     ? cast_loops[from][step->dtype]
                       : step->prim == PRIM_SELECT ? loops->select[values[0]->size]
                                                   : loops->arithmetic[step->prim][from];
    return true;
}

/* The innermost of the axes, and those around it that lie in memory as if they were one with it. */
static AxisSet innermost_group(const VmValue *value, AxisSet axes) {
    if (!axes) return 0;
    AxisSet group = AXIS(last_axis(axes));
    for (int inner = last_axis(axes), outer;; inner = outer) {
        outer = last_axis(value->span & ALL_AXES(inner));
        if (outer < 0 || !(axes & AXIS(outer)) || value->ragged & AXIS(inner)) return group;
        if (value->strides[outer] != value->strides[inner] * value->extents[inner]) return group;
        group |= AXIS(outer);
    }
}

/* The axes to reduce next. Short rows wait, since the other axes can be done with whole vectors. */
static AxisSet next_group(const VmValue *value, AxisSet axes) {
    AxisSet first = innermost_group(value, axes & value->span);
    AxisSet second = innermost_group(value, axes & value->span & ~first);
    return value_count(value, first) < MIN(GROUP, value_count(value, second)) ? second : first;
}

static Instruction *emit_reduction(VmCompiler *compiler, const Step *step, const VmValue *to,
                                   const VmValue *from, AxisSet group) {
    const VmValue *values[] = {to, from};
    LoopOrder walk;
    walk_values(&walk, from, values, 2);
    int reduced = 0;
    while (reduced < walk.count && !(group && walk.loops[reduced].axis == last_axis(group))) reduced++;
    if (reduced != COLUMNS) walk_move_loop(&walk, reduced, ROWS);
    const ReductionLoops *loops = compiler->loops->reduction;
    PlaneFunction *function =
        (reduced == COLUMNS ? loops->along_rows : loops->down_columns)[step->prim][step->dtype];
    Instruction *instruction = emit(compiler, section_of(to), function, &walk, values, 2);
    if (!instruction) return NULL;
    instruction->identity = prim_identity(step->prim, step->dtype);
    instruction->layered =
        reduced != COLUMNS && step->dtype == FUSEL_FLOAT32 && walk.count > LAYERS &&
        full_length(compiler, walk.loops[COLUMNS].extent) <= 2 * compiler->loops->chain->lanes;
    instruction->sliced_loop = reduced == COLUMNS ? ROWS : instruction->layered ? LAYERS : COLUMNS;
    return instruction;
}

/* One instruction for each group of adjacent axes. */
static bool compile_reduce(VmCompiler *compiler, const Step *step) {
    const Note *note = note_of(compiler, step);
    const VmValue *from = note->folded ? note->folded : note_of(compiler, step->operands[0])->value;
    from = value_dense_on(compiler, from, from->span ? AXIS(last_axis(from->span)) : 0);
    if (!from) return false;
    AxisSet group = next_group(from, step->axes);
    for (; group != (step->axes & from->span); group = next_group(from, step->axes)) {
        VmValue *partial = value_clone(compiler, from);
        if (!partial) return false;
        value_drop_axes(partial, group);
        partial->varies |= (step->operands[0]->span & compiler->code->cut) != 0;
        if (!value_make_room(compiler, partial) || !emit_reduction(compiler, step, partial, from, group))
            return false;
        from = partial;
    }
    const VmValue *result = result_value(compiler, step);
    Instruction *last = result ? emit_reduction(compiler, step, result, from, group) : NULL;
    if (last) last->accumulates = step_accumulates(compiler->program, step);
    return last != NULL;
}

static bool compile_step(VmCompiler *compiler, const Step *step) {
    switch (step->kind) {
    case STEP_LOAD: return compile_load(compiler, step);
    case STEP_SCALAR: return compile_scalar(compiler, step);
    case STEP_BROADCAST: return compile_broadcast(compiler, step);
    case STEP_IOTA: return compile_addressed(compiler, step, compiler->loops->moving->iota);
    case STEP_GATHER: return compile_addressed(compiler, step, compiler->loops->moving->gather);
    case STEP_COMPUTE: return compile_elementwise(compiler, step);
    case STEP_REDUCE: return compile_reduce(compiler, step);
    case STEP_CONCAT:
    case STEP_STORE: return compile_sink(compiler, step);
    case STEP_RESHAPE:
    case STEP_PAD: break;
    }
    return error_at(compiler->cx->error, FUSEL_UNSUPPORTED, step->origin, "the vm has no %s step",
                    step_name(step));
}

static bool compile_steps(VmCompiler *compiler) {
    const Step *const *order = compiler->order;
    int count = compiler->program->nest.steps.count;
    for (int i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && note_of(compiler, order[end])->chain == i;) end++;
        bool chained = note_of(compiler, order[i])->chained;
        if (!(chained ? compile_chain(compiler, order + i, end - i) : compile_step(compiler, order[i])))
            return false;
    }
    return true;
}

static void find_cut_axes(VmCompiler *compiler) {
    const Program *program = compiler->program;
    Code *code = compiler->code;
    code->cut = program_cut_axes(program);
    FOR_EACH_AXIS (axis, code->cut)
        if (program->nest.extents[axis] % program->tiling.tile[axis]) compiler->ragged |= AXIS(axis);
    int turn = 0;
    FOR_EACH_AXIS_INNER_FIRST (axis, code->cut & program->swept) code->turns[turn++] = axis;
    FOR_EACH_AXIS_INNER_FIRST (axis, code->cut & ~program->swept) code->turns[turn++] = axis;
}

const Code *vm_compile(Context *cx, const Program *program, const Target *target, const Loops *loops) {
    Code *code = NEW(cx, Code);
    Scalar *constants = NEW_ARRAY(cx, Scalar, program->nest.steps.count);
    if (!code || !constants) return NULL;
    *code = (Code){.program = program, .constants = constants};
    Context work = {.error = cx->error};
    VmCompiler compiler = {.cx = cx,
                           .work = &work,
                           .program = program,
                           .target = target,
                           .loops = loops,
                           .code = code,
                           .axis_count = program->nest.axis_count};
    find_cut_axes(&compiler);
    bool compiled = order_steps(&compiler) && compile_steps(&compiler) && plan_lookahead(&compiler) &&
                    lay_out_scratch(&compiler);
    context_release(&work);
    return compiled ? code : NULL;
}
