/* A function's parameters, its loops over tasks and tiles, and a statement for each step. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "codegen/ascend/writer.h"
#include "schedule/layout.h"

void write_heading(HivmWriter *w, const Step *step) {
    Text name = {.cx = w->e->cx};
    text_put(&name, "");
    emit_inert(&name, step->origin->name);
    const char *reason = w->program->values[step->index].reason;
    emit_line(w->e, "// %d %s \"%s\"%s%s", step->index, step_name(step), name.data ? name.data : "",
              reason ? ": " : "", reason ? reason : "");
}

static Held *make_room(HivmWriter *w, const Step *step) {
    const TileValue *value = &w->program->values[step->index];
    Packing packing = value->layout != LAYOUT_ALIGNED ? PACKED : step->tail ? IN_ROWS : IN_BLOCKS;
    w->values[step->index] = held_new(w, emit_name(w->e, step), step->dtype, value->repeats, packing);
    return &w->values[step->index];
}

static bool has_strides(const Held *held, const int64_t *strides) {
    FOR_EACH_AXIS (axis, held->axes)
        if (held->strides[axis] != strides[axis]) return false;
    return true;
}

/* As on the chip, a step walks an operand with the strides that it expects. Only in a plan that has lost a
 * pad are those not the operand's own. */
static Held *operand_of(HivmWriter *w, const Step *step, int k) {
    const Step *operand = step->operands[k];
    Held *held = &w->values[operand->index];
    if (operand->kind == STEP_SCALAR && !held->room.name)
        write_fill(w, hivm_constant(w, operand->dtype, operand->scalar), make_room(w, operand));
    int64_t strides[MAX_AXES];
    operand_strides(w->program, w->target, step, operand, strides);
    if (has_strides(held, strides)) return held;
    Held *walked = NEW(w->e->cx, Held);
    if (!walked) return held;
    for (Packing packing = PACKED; packing <= IN_BLOCKS && (!packing || !has_strides(walked, strides));
         packing++)
        *walked = held_layout(w, held->dtype, held->extents, packing);
    walked->room.type = room_type(w, walked);
    walked->room.name =
        hivm_define(w, "memref.reinterpret_cast %s to offset: [0], sizes: [%s], strides: [%s] : %s to %s",
                    held->room.name, number_list(w, walked->dimensions, walked->padded),
                    number_list(w, walked->dimensions, walked->strides), held->room.type, walked->room.type);
    return walked;
}

static void write_concat(HivmWriter *w, const Step *step, Held *to) {
    Subscript at[MAX_AXES] = {0};
    int axis = first_axis(step->axes);
    for (int k = 0; k < step->operand_count; k++) {
        write_move(w, operand_of(w, step, k), to, at);
        at[axis].constant += step->operands[k]->extents[axis];
    }
}

static void write_step(HivmWriter *w, const Step *step) {
    write_heading(w, step);
    if (step->kind == STEP_SCALAR) return; /* a constant, until a step needs it in the buffer */
    const Step *first = step->operand_count ? step->operands[0] : NULL;
    if (step->kind == STEP_BROADCAST && first->kind == STEP_SCALAR) {
        write_fill(w, hivm_constant(w, first->dtype, first->scalar), make_room(w, step));
        return;
    }
    Held *from[3] = {0};
    for (int k = 0; step->kind != STEP_CONCAT && k < step->operand_count; k++)
        from[k] = operand_of(w, step, k);
    bool has_room = step->kind == STEP_STORE || step_accumulates(w->program, step);
    Held *to = has_room ? &w->values[step->index] : make_room(w, step);
    switch (step->kind) {
    case STEP_LOAD: hivm_load(w, step, to); break;
    case STEP_IOTA: hivm_iota(w, step, to); break;
    case STEP_GATHER: hivm_gather(w, step, from[0], to); break;
    case STEP_COMPUTE: write_recipe(w, step, from, to); break;
    case STEP_BROADCAST: write_broadcast(w, from[0], to); break;
    case STEP_CONCAT: write_concat(w, step, to); break;
    case STEP_REDUCE: write_reduction(w, step, from[0], to); break;
    case STEP_RESHAPE:
    case STEP_PAD: write_move(w, from[0], to, NULL); break;
    case STEP_STORE: hivm_store(w, step, from[0]); break;
    case STEP_SCALAR:
    case STEP_FACTOR:
    case STEP_PRODUCT:
        error_at(w->e->cx->error, FUSEL_INTERNAL, step->origin, "HIVM has no %s step", step_name(step));
    }
}

/* `number` counts the tiles along these axes in row-major order. */
static void locate_tile(HivmWriter *w, AxisSet axes, Subscript number) {
    const Tiling *tiling = &w->program->tiling;
    for (int axis = last_axis(axes); axis >= 0; axis = last_axis(axes & ALL_AXES(axis))) {
        Subscript tiles = fixed(tiling->tiles[axis]), tile = fixed(tiling->tile[axis]);
        bool outermost = axis == first_axis(axes);
        w->starts[axis] =
            subscript_apply(w, "muli", outermost ? number : subscript_apply(w, "remsi", number, tiles), tile);
        if (!outermost) number = subscript_apply(w, "divsi", number, tiles);
        int64_t extent = w->program->nest.extents[axis];
        if (extent % tile.constant)
            w->sizes[axis] =
                subscript_apply(w, "minsi", subscript_apply(w, "subi", fixed(extent), w->starts[axis]), tile);
    }
}

static bool stores_accumulator(const Program *program, const Step *step) {
    return step->kind == STEP_STORE && step_accumulates(program, step->operands[0]);
}

static void write_task(HivmWriter *w, Subscript task) {
    const Program *program = w->program;
    const Tiling *tiling = &program->tiling;
    Step *const *steps = program->nest.steps.items;
    int count = program->nest.steps.count;
    w->chunk = subscript_apply(w, "remsi", task, fixed(tiling->chunk_count));
    AxisSet across = program_cut_axes(program) & ~program->swept;
    if (across) locate_tile(w, across, subscript_apply(w, "divsi", task, fixed(tiling->chunk_count)));
    for (int i = 0; i < count; i++)
        if (step_accumulates(program, steps[i])) fill_with_identity(w, steps[i], make_room(w, steps[i]));
    if (program->swept) {
        Subscript first = subscript_apply(w, "muli", w->chunk, fixed(tiling->chunk_tiles));
        Subscript end = subscript_apply(w, "addi", first, fixed(tiling->chunk_tiles));
        if (tiling->swept_tiles % tiling->chunk_tiles)
            end = subscript_apply(w, "minsi", end, fixed(tiling->swept_tiles));
        locate_tile(w, program->swept, open_loop(w, first, end));
    }
    for (int i = 0; i < count; i++)
        if (!stores_accumulator(program, steps[i])) write_step(w, steps[i]);
    emit_close(w->e, program->swept != 0);
    for (int i = 0; i < count; i++)
        if (stores_accumulator(program, steps[i])) write_step(w, steps[i]);
}

void share_of_core(HivmWriter *w, Subscript core, int64_t count, Subscript *first, Subscript *end) {
    Subscript cores = fixed(w->program->tiling.cores),
              scaled = subscript_apply(w, "muli", core, fixed(count));
    *first = subscript_apply(w, "divsi", scaled, cores);
    *end = subscript_apply(w, "divsi", subscript_apply(w, "addi", scaled, fixed(count)), cores);
}

static void write_tasks(HivmWriter *w, Subscript core) {
    const Tiling *tiling = &w->program->tiling;
    if (tiling->task_count == tiling->cores) {
        write_task(w, core);
        return;
    }
    Subscript first, end;
    share_of_core(w, core, tiling->task_count, &first, &end);
    write_task(w, open_loop(w, first, end));
    emit_close(w->e, 1);
}

static const Memref fault_parameter = {"%faulted", "memref<1xi32, #gm>"};

static void write_body(HivmWriter *w) {
    const char *zero = w->function->faults ? hivm_constant(w, FUSEL_INT32, (Scalar){0}) : NULL;
    if (zero) {
        w->fault = held_new(w, "fault", FUSEL_INT32, (int64_t[MAX_AXES]){0}, PACKED);
        write_fill(w, zero, &w->fault);
    }
    Subscript core = {0};
    if (w->program->tiling.cores > 1)
        core = subscript_from_int64(w, hivm_define(w, "hivm.hir.get_block_idx -> i64"));
    (w->program->tiling.simt.threads ? write_simt : write_tasks)(w, core);
    if (zero) {
        emit_open(w->e, "scf.if %s",
                  hivm_define(w, "arith.cmpi ne, %s, %s : i32", held_read(w, &w->fault, NULL), zero));
        write_unary(w, "store", w->fault.room, fault_parameter, "");
        emit_close(w->e, 1);
    }
    emit_line(w->e, "return");
}

static bool note_parameters(Context *cx, HivmFunction *function, const Step *step) {
    const Address *address = &step->address;
    bool known = !address->buffer;
    function->faults |= step->faults;
    for (int i = 0; i < function->buffers.count; i++) known |= function->buffers.items[i] == address->buffer;
    if (!known && !LIST_PUSH(cx, function->buffers, address->buffer)) return false;
    for (int t = 0; step_has_address(step) && t < address->view.term_count; t++) {
        int position = address->view.terms[t].position, i = 0;
        while (i < function->positions.count && function->positions.items[i] != position) i++;
        if (i == function->positions.count && !LIST_PUSH(cx, function->positions, position)) return false;
    }
    return true;
}

static const char *parameter_list(HivmWriter *w) {
    const HivmFunction *function = w->function;
    Text list = {.cx = w->e->cx};
    for (int i = 0; i < function->buffers.count + function->faults; i++) {
        Memref one =
            i < function->buffers.count ? buffer_parameter(w, function->buffers.items[i]) : fault_parameter;
        text_print(&list, "%s%s: %s", i ? ", " : "", one.name, one.type);
    }
    for (int i = 0; i < function->positions.count; i++)
        text_print(&list, ", %%position%d: i64", function->positions.items[i]);
    return list.data ? list.data : "";
}

static bool casts_tiny(const Step *step) {
    return step->kind == STEP_COMPUTE && step->prim == PRIM_CAST &&
           (dtype_is_tiny(step->dtype) || dtype_is_tiny(step->operands[0]->dtype));
}

bool hivm_emit(Context *cx, const Target *target, const Launch *launch, const char *name,
               HivmFunction *function) {
    if (launch->library)
        return error_at(cx->error, FUSEL_UNSUPPORTED, launch->library->node->origin,
                        "fusel writes no Ascend kernel for a %s; the simulator runs it on the host",
                        prim_info[launch->library->node->prim].name);
    const Program *program = launch->program;
    Emitter emitter = emitter_start(cx, program);
    HivmWriter w = {&emitter, target, program, function,
                    .values = NEW_ARRAY(cx, Held, program->nest.steps.count)};
    *function = (HivmFunction){0};
    for (int i = 0; i < program->nest.steps.count; i++) {
        w.casts_float8 |= casts_tiny(program->nest.steps.items[i]);
        if (!w.values || !note_parameters(cx, function, program->nest.steps.items[i])) return false;
    }
    write_body(&w);
    const char *parameters = parameter_list(&w), *body = emitter_finish(&emitter);
    function->text =
        body ? context_format(
                   cx,
                   "// Phase %d of kernel %d, on %d core%s.\nfunc.func @%s(%s)\n"
                   "    attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} %s",
                   launch->phase, launch->kernel, program->tiling.cores, program->tiling.cores > 1 ? "s" : "",
                   name, parameters, body)
             : NULL;
    return function->text != NULL;
}
