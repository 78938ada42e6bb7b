/* The default engine. It needs no compiler: it interprets each Program over tiles, with prebuilt loops. */
#include "engines/host_run.h"
#include "engines/vm/compiler.h"
#include "targets/targets.h"

#define AS_LOOPS(isa, ...) \
    {&chain_loops_##isa, &elementwise_loops_##isa, &reduction_loops_##isa, &moving_loops_##isa},
static const Loops loops_by_isa[ISA_COUNT] = {ISAS(AS_LOOPS, )};

typedef struct Machine {
    const Target *target;
    const Loops *loops;
} Machine;

static bool compile_phase(Context *cx, void *argument, HostPhase *phase) {
    const Machine *machine = argument;
    const Code *code = vm_compile(cx, phase->program, machine->target, machine->loops);
    if (!code) return false;
    phase->run_tasks = vm_run_tasks;
    phase->code = code;
    phase->scratch_bytes = code->scratch_bytes;
    return true;
}

static bool prepare(Context *cx, Executable *executable, WeightCache *weights) {
    Isa isa;
    if (executable->schedule->target->loop_rules != target_vm()->loop_rules)
        return error_set(cx->error, FUSEL_INTERNAL, "the plan was made for another engine than the vm");
    if (!isa_choose(&isa, cx->error)) return false;
    Machine machine = {executable->schedule->target, &loops_by_isa[isa]};
    return host_prepare(cx, executable, weights, compile_phase, &machine);
}

const Engine vm_engine = {.name = "vm", .target = target_vm, .prepare = prepare, .run = host_run};
