#include "engines/native/understudy.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/c/cpu.h"
#include "engines/vm/compiler.h"
#include "engines/vm/vm.h"
#include "schedule/places.h"
#include "schedule/verify.h"
#include "targets/targets.h"

typedef struct Understudy {
    Program program; /* with the vm's loops and places */
    const Program *original;
    const OrderedLoops *loops;
} Understudy;

static const Loop *loop_that_feeds(const Program *program, const Step *reduction) {
    for (const Loop *loop = program->loops.items;; loop++)
        for (int i = 0; i < loop->results.count; i++)
            if (loop->results.items[i].taker == reduction) return loop;
}

/* The totals outlast the loop, and perhaps the tile, so they are given lasting memory. */
static const VmValue *room_for_totals(VmCompiler *compiler, const Step *step, int64_t *room) {
    VmValue *totals = value_of_step(compiler, step);
    if (!totals) return NULL;
    bool varies = totals->varies;
    totals->varies = false;
    value_make_room(compiler, totals);
    totals->varies = varies;
    *room = compiler->lasting_bytes - totals->offset;
    compiler->lasting_bytes += *room + round_up(PLACE_SLACK, CACHE_LINE);
    return note_of(compiler, step)->value = totals;
}

static bool compile_reduction(VmCompiler *compiler, const Step *step, const VmValue *terms) {
    const Understudy *understudy = (const Understudy *)compiler->program;
    const Loop *loop = loop_that_feeds(understudy->original, step);
    OrderedReduction *reduction = NEW(compiler->cx, OrderedReduction);
    if (!reduction) return false;
    *reduction = (OrderedReduction){step,
                                    loop->form,
                                    loop_has_half_width(loop),
                                    reduction_is_blocked(understudy->original, step),
                                    step_accumulates(compiler->program, step),
                                    .cut = compiler->code->cut | compiler->code->shortened};
    const VmValue *totals = room_for_totals(compiler, step, &reduction->room), *values[] = {terms, totals};
    if (!totals) return false;
    for (int axis = 0; axis < compiler->axis_count; axis++) {
        reduction->extents[axis] = terms->extents[axis];
        reduction->from_strides[axis] = terms->strides[axis] / totals->size;
        reduction->to_strides[axis] = totals->strides[axis] / totals->size;
    }
    return emit_on_tile(compiler, section_of(totals), understudy->loops->reduce, reduction, values, 2) &&
           (!reduction->accumulates ||
            emit_on_tile(compiler, SECTION_TASK_END, understudy->loops->settle, reduction, values, 2));
}

bool understudy_keeps(const Program *program) {
    return program->loop_rules == target_vm()->loop_rules;
}

static const Code *compile_phase(Context *cx, const Program *program, const Loops *vm_loops,
                                 MachineCode *machine_code) {
    static const OrderedLoops *const ordered[ISA_COUNT] = {EACH_ISA(ordered_loops)};
    const Target *target = target_vm();
    if (understudy_keeps(program)) return vm_compile(cx, program, target, vm_loops, machine_code);
    Understudy *understudy = NEW(cx, Understudy);
    TileValue *values = context_copy(cx, program->values, (size_t)program->nest.steps.count, sizeof *values);
    if (!understudy || !values) return NULL;
    *understudy = (Understudy){*program, program, ordered[vm_loops->instruction_set]};
    Program *own = &understudy->program;
    for (int i = 0; i < program->nest.steps.count; i++) values[i].place = values[i].bytes = 0;
    own->values = values;
    own->loops = (LoopList){0};
    if (!group_loops(cx, own, target->loop_rules)) return NULL;
    place_values(own, target);
    Loops loops = *vm_loops;
    loops.compile_float_reduction = compile_reduction;
    return verify_program(own, target, cx->error) ? vm_compile(cx, own, target, &loops, machine_code) : NULL;
}

bool understudy_prepare(Context *cx, Executable *executable, WeightCache *weights) {
    return vm_prepare(cx, executable, weights, compile_phase);
}
