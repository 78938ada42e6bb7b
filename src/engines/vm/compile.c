/* Turns the loops of a Program into instructions; chains are left to chain.c. Loads, scalars and broadcasts
 * need none: they only say where their readers find them. */
#include <string.h>

#include "base/numbers.h"
#include "engines/vm/compiler.h"
#include "graph/vector_forms.h"
#include "kernels/products/product_routines.h"
#include "schedule/traffic.h"

/* Straight in a tensor that stores it, if that is as good as its place. */
const VmValue *kept_value(VmCompiler *compiler, const Step *step) {
    Note *note = note_of(compiler, step);
    if (note->value) return note->value;
    if (concat_interleaves(step)) {
        VmValue *parts = value_of_step(compiler, step), *first = value_of_step(compiler, step->operands[0]);
        if (!value_at_place(compiler, parts, step) || !value_at_place(compiler, first, step)) return NULL;
        memcpy(parts->strides, first->strides, sizeof parts->strides);
        parts->strides[first_axis(step->axes)] = value_count(first, first->span) * first->size;
        return note->value = parts;
    }
    if (note->store && !step_accumulates(compiler->program, step)) {
        const VmValue *tensor = value_in_tensor(compiler, note->store);
        if (!tensor) return NULL;
        if (!tensor->streams && value_is_dense_on(tensor, choose_run(tensor, GROUP)))
            return note->value = tensor;
    }
    return note->value = value_at_place(compiler, value_of_step(compiler, step), step);
}

const VmValue *sink_value(VmCompiler *compiler, const LoopResult *result) {
    const Step *taker = result->taker;
    if (taker->kind == STEP_STORE) return value_in_tensor(compiler, taker);
    VmValue *part = value_clone(compiler, kept_value(compiler, taker));
    if (!part) return NULL;
    int axis = first_axis(taker->axes);
    for (int i = 0; i < result->operand; i++)
        part->offset += taker->operands[i]->extents[axis] * part->strides[axis];
    part->extents[axis] = result->value->extents[axis];
    if (part->extents[axis] == 1) value_drop_axes(part, AXIS(axis));
    return part;
}

/* The fewest innermost axes that are long enough to stream. */
static AxisSet streamed_run(const VmValue *value) {
    AxisSet run = 0;
    FOR_EACH_AXIS_INNER_FIRST (axis, value->span)
        if (value_count(value, run) * value->size < SHORTEST_STREAM) run |= AXIS(axis);
    return run;
}

/* Whether the copy makes short rows from a few long runs, and can stream them as it goes. */
static bool copy_interleaves_rows(const VmValue *to, const VmValue *from) {
    AxisSet row = AXIS(last_axis(to->span));
    return value_count(to, row) <= GROUP && !(to->ragged & row) &&
           from->strides[last_axis(to->span & ~row)] == from->size;
}

/* Copies a result to the store or concat that takes it. */
static bool compile_sink(VmCompiler *compiler, const LoopResult *result, const VmValue *from) {
    const VmValue *to = sink_value(compiler, result);
    if (!to || to == from) return to != NULL;
    if (to->streams && !copy_interleaves_rows(to, from))
        from = value_dense_on(compiler, from, streamed_run(to));
    bool accumulated = step_accumulates(compiler->program, result->value);
    return emit_copy(compiler, accumulated ? SECTION_TASK_END : section_of(to), to, from);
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
    value->offset = operand->offset;
    memcpy(value->strides, operand->strides, sizeof value->strides);
    return true;
}

bool gather_misses_cache(const VmCompiler *compiler, const Step *gather) {
    return buffer_size(gather->address.buffer) > compiler->target->cache_bytes / 32;
}

bool emit_addressed(VmCompiler *compiler, const Step *step, const VmValue *to) {
    const VmValue *values[3] = {to, value_in_tensor(compiler, step)};
    if (!values[0] || !values[1]) return false;
    const MovingLoops *moving = compiler->loops->moving;
    PlaneFunction *function = step->kind == STEP_IOTA ? moving->iota : moving->gather;
    if (step->operand_count) values[2] = note_of(compiler, step->operands[0])->value;
    LoopOrder walk;
    walk_values(&walk, values[0], values, 2 + step->operand_count);
    Instruction *instruction =
        emit(compiler, section_of(values[0]), function, &walk, values, 2 + step->operand_count);
    if (!instruction) return false;
    instruction->step = step;
    instruction->element_size = values[0]->size;
    instruction->cost = 0; /* slices would break up a gather's own prefetches */
    instruction->table_is_large = step->kind == STEP_GATHER && gather_misses_cache(compiler, step);
    return true;
}

static bool compile_elementwise(VmCompiler *compiler, const Step *step) {
    const VmValue *values[4] = {kept_value(compiler, step)};
    if (!values[0]) return false;
    AxisSet run = choose_run(values[0], GROUP);
    for (int i = 0; i < step->operand_count; i++) {
        values[1 + i] = input_dense_on(compiler, step->operands[i], run);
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
    RowFunction *on_vectors = loops->on_vectors[step->prim][from];
    instruction->row = on_vectors                  ? on_vectors
                       : step->prim == PRIM_CAST   ? cast_loops[from][step->dtype]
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
        reduced != COLUMNS && reduction_has_vector_form(step->prim, step->dtype) && walk.count > LAYERS &&
        full_length(compiler, walk.loops[COLUMNS].extent) <= 2 * compiler->loops->chain->lanes;
    instruction->sliced_loop = reduced == COLUMNS ? ROWS : instruction->layered ? LAYERS : COLUMNS;
    return instruction;
}

/* One instruction for each group of adjacent axes. */
static bool compile_reduce(VmCompiler *compiler, const Step *step, const VmValue *from) {
    from = value_dense_on(compiler, from, from->span ? AXIS(last_axis(from->span)) : 0);
    if (!from) return false;
    if (keeps_order(compiler, step)) return compiler->loops->compile_float_reduction(compiler, step, from);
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
    const VmValue *result = kept_value(compiler, step);
    Instruction *last = result ? emit_reduction(compiler, step, result, from, group) : NULL;
    if (last) last->accumulates = step_accumulates(compiler->program, step);
    return last != NULL;
}

/* Says where a load, a scalar or a broadcast is found. Any other input is there already. */
static bool find_input(VmCompiler *compiler, const Step *step) {
    Note *note = note_of(compiler, step);
    if (note->value) return true;
    if (step->kind == STEP_LOAD || step->kind == STEP_FACTOR)
        return (note->value = value_in_tensor(compiler, step));
    if (step->kind == STEP_SCALAR) return compile_scalar(compiler, step);
    if (step->kind == STEP_BROADCAST)
        return find_input(compiler, step->operands[0]) && compile_broadcast(compiler, step);
    return error_at(compiler->cx->error, FUSEL_UNSUPPORTED, step->origin, "the vm has no %s step",
                    step_name(step));
}

static bool compile_product(VmCompiler *compiler, const Step *step) {
    const VmValue *result = kept_value(compiler, step), *a = note_of(compiler, step->operands[0])->value;
    ProductCall *call = NEW(compiler->cx, ProductCall);
    Access *accesses = NEW_ARRAY(compiler->cx, Access, 1 + step->operand_count);
    if (!result || !call || !accesses) return false;
    for (int i = 0; i <= step->operand_count; i++) {
        const VmValue *value = i ? note_of(compiler, step->operands[i - 1])->value : result;
        accesses[i] = (Access){.base = value->base, .offset = value->offset};
    }
    int size = dtype_size(step->dtype);
    for (int axis = 0; axis < compiler->axis_count; axis++)
        call->axes[axis] = (ProductAxis){result->extents[axis], step->address.view.strides[axis],
                                         result->strides[axis] / size, a->strides[axis] / size};
    if (step->axes) call->a_depth_stride = a->strides[first_axis(step->axes)] / size;
    if (step == compiler->program->shortener)
        compiler->code->reach_base = value_in_tensor(compiler, product_reach(step))->base;
    call->routine = product_routine(compiler->loops->instruction_set, step->dtype);
    call->scratch_offset = compiler->lasting_bytes;
    compiler->lasting_bytes += product_scratch(step->product, size).bytes;
    Instruction instruction = {
        .product = call, .access_count = 1 + step->operand_count, .accesses = accesses, .step = step};
    return LIST_PUSH(compiler->cx, compiler->code->sections[SECTION_TILE], instruction);
}

static bool compile_lone_step(VmCompiler *compiler, const Step *step) {
    if (step->kind == STEP_COMPUTE) return compile_elementwise(compiler, step);
    if (step->kind == STEP_PRODUCT) return compile_product(compiler, step);
    return emit_addressed(compiler, step, kept_value(compiler, step));
}

/* A result that is an input is copied or reduced after the chain, which may have overwritten its tensor. */
static const VmValue *passed_on(VmCompiler *compiler, const Step *input) {
    const VmValue *value = note_of(compiler, input)->value;
    if (!compiler->loop->stores || !load_is_overwritten(compiler, input)) return value;
    const VmValue *snapshot = value_make_room(compiler, value_clone(compiler, value));
    return emit_copy(compiler, section_of(value), snapshot, value) ? snapshot : NULL;
}

static bool compile_loop(VmCompiler *compiler, const Loop *loop) {
    compiler->loop = loop;
    compiler->loop_end = compiler->program->buffer_bytes;
    for (int i = 0; i < loop->inputs.count; i++)
        if (!find_input(compiler, loop->inputs.items[i])) return false;
    if (loop->form == LOOP_ALONE) return compile_lone_step(compiler, loop->domain);
    for (int i = 0; i < loop->computed.count; i++) {
        const Step *step = loop->computed.items[i];
        note_of(compiler, step)->chain = loop;
        if (step->kind == STEP_GATHER &&
            !(find_input(compiler, step->operands[0]) && value_in_tensor(compiler, step)))
            return false;
    }
    const VmValue *left[loop->results.count];
    for (int i = 0; i < loop->results.count; i++) {
        const Step *value = loop->results.items[i].value;
        left[i] = NULL;
        if (note_of(compiler, value)->chain != loop && !(left[i] = passed_on(compiler, value))) return false;
    }
    if (loop->computed.count && !compile_chain(compiler, left)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        if (left[i] && !(result->taker->kind == STEP_REDUCE ? compile_reduce(compiler, result->taker, left[i])
                                                            : compile_sink(compiler, result, left[i])))
            return false;
    }
    return true;
}

static bool compile_loops(VmCompiler *compiler) {
    const Program *program = compiler->program;
    Step *const *steps = program->nest.steps.items;
    compiler->notes = NEW_ARRAY(compiler->work, Note, program->nest.steps.count);
    if (!compiler->notes) return false;
    for (int i = 0; i < program->nest.steps.count; i++)
        if (steps[i]->kind == STEP_STORE && !stores_in_place(compiler, steps[i]))
            note_of(compiler, steps[i]->operands[0])->store = steps[i];
    for (int i = 0; i < program->loops.count; i++)
        if (!compile_loop(compiler, &program->loops.items[i])) return false;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *total = steps[i]->kind == STEP_STORE ? steps[i]->operands[0] : NULL;
        if (total && step_accumulates(program, total) &&
            !compile_sink(compiler, &(LoopResult){total, steps[i], 0}, note_of(compiler, total)->value))
            return false;
    }
    return true;
}

static void lay_out_scratch(const VmCompiler *compiler) {
    Code *code = compiler->code;
    int64_t accesses = 0, block_bytes = (int64_t)sizeof(float) * block_length(compiler);
    for (int section = 0; section < SECTION_COUNT; section++)
        for (int i = 0; i < code->sections[section].count; i++)
            accesses = MAX(accesses, code->sections[section].items[i].access_count);
    code->bounce_offset = code->lasting_offset + compiler->lasting_bytes;
    code->bases_offset = code->bounce_offset + accesses * block_bytes;
    /* There are bases for two tiles, and a chain has its operands bounced too. */
    code->operands_offset =
        code->bases_offset + (FIRST_TRACK + code->tracks.count) * 2 * (int64_t)sizeof(char *);
    code->scratch_bytes =
        code->operands_offset + 2 * round_up(accesses, POINTER_GROUP) * (int64_t)sizeof(char *);
}

static void find_cut_axes(VmCompiler *compiler) {
    const Program *program = compiler->program;
    Code *code = compiler->code;
    code->cut = program_cut_axes(program);
    FOR_EACH_AXIS (axis, code->cut)
        if (program->nest.extents[axis] % program->tiling.tile[axis]) compiler->ragged |= AXIS(axis);
    if (program->live.step) compiler->ragged |= AXIS(0);
    code->shortened = program->shortener ? program->shortener->axes : 0;
    compiler->ragged |= code->shortened;
    int turn = 0;
    FOR_EACH_AXIS_INNER_FIRST (axis, code->cut & program->swept) code->turns[turn++] = axis;
    FOR_EACH_AXIS_INNER_FIRST (axis, code->cut & ~program->swept) code->turns[turn++] = axis;
}

const Code *vm_compile(Context *cx, const Program *program, const Target *target, const Loops *loops,
                       MachineCode *machine_code) {
    Code *code = NEW(cx, Code);
    Scalar *constants = NEW_ARRAY(cx, Scalar, program->nest.steps.count);
    if (!code || !constants) return NULL;
    *code = (Code){.program = program, .constants = constants, .lasting_offset = program->buffer_bytes};
    Context work = {.error = cx->error};
    VmCompiler compiler = {.cx = cx,
                           .work = &work,
                           .program = program,
                           .target = target,
                           .loops = loops,
                           .machine_code = machine_code,
                           .code = code,
                           .axis_count = program->nest.axis_count};
    find_cut_axes(&compiler);
    bool compiled = compile_loops(&compiler) && plan_prefetches(&compiler) && write_machine_code(&compiler);
    lay_out_scratch(&compiler);
    context_release(&work);
    return compiled ? code : NULL;
}
