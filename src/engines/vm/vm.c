/* The default engine. It needs no compiler: it interprets each Program over tiles, with prebuilt loops
 * and with machine code that it writes itself. */
#include "engines/vm/vm.h"

#include "engines/host_run.h"
#include "engines/vm/compiler.h"
#include "engines/vm/machine_code.h"
#include "targets/targets.h"

#if defined(__x86_64__)
#define HAS_MACHINE_CODE(isa) (ISA_##isa >= ISA_avx2)
#else
#define HAS_MACHINE_CODE(isa) false
#endif

#define AS_LOOPS(isa, ...)                                                            \
    {&chain_loops_##isa,     HAS_MACHINE_CODE(isa),         &elementwise_loops_##isa, \
     &reduction_loops_##isa, .moving = &moving_loops_##isa, .instruction_set = ISA_##isa},
static const Loops loops_by_isa[ISA_COUNT] = {ISAS(AS_LOOPS, )};

bool vm_has_machine_code(Isa isa) {
    return loops_by_isa[isa].has_machine_code;
}

typedef struct Machine {
    VmCompile *compile;
    const Loops *loops;
    MachineCode *code;
} Machine;

static bool compile_phase(Context *cx, void *argument, HostPhase *phase) {
    const Machine *machine = argument;
    const Code *code = machine->compile(cx, phase->program, machine->loops, machine->code);
    if (!code) return false;
    phase->run_tasks = vm_run_tasks;
    phase->code = code;
    phase->scratch_bytes = code->scratch_bytes;
    return true;
}

/* False with no error if the system will not run it. */
static bool prepare_with_machine_code(Context *cx, Executable *executable, WeightCache *weights,
                                      Machine machine) {
    Context brief = {.error = cx->error};
    Assembler assembler = {.cx = &brief, .lanes = machine.loops->chain->lanes};
    machine.code = context_copy(cx, &(MachineCode){.assembler = &assembler}, 1, sizeof *machine.code);
    bool done = machine.code && host_prepare(cx, executable, weights, compile_phase, &machine) &&
                machine_code_install(cx, machine.code);
    context_release(&brief);
    return done;
}

/* It takes a third of the time of planning. This goes by the plan alone, and not by how often it has run,
 * since even the bits of a NaN must not depend on that. */
static bool repays_machine_code(const Executable *executable) {
    enum { FEWEST_ELEMENTS_IF_BRIEF = 1 << 17 };
    return !executable->is_brief || host_loop_elements(executable->schedule) >= FEWEST_ELEMENTS_IF_BRIEF;
}

bool vm_prepare(Context *cx, Executable *executable, WeightCache *weights, VmCompile *compile) {
    Isa isa;
    if (!isa_choose(&isa, cx->error)) return false;
    Machine machine = {.compile = compile, .loops = &loops_by_isa[isa]};
    if (machine.loops->has_machine_code && repays_machine_code(executable) && machine_code_allowed() &&
        prepare_with_machine_code(cx, executable, weights, machine))
        return true;
    return context_ok(cx) && host_prepare(cx, executable, weights, compile_phase, &machine);
}

static const Code *compile_as_planned(Context *cx, const Program *program, const Loops *loops,
                                      MachineCode *machine_code) {
    return vm_compile(cx, program, target_vm(), loops, machine_code);
}

static bool prepare(Context *cx, Executable *executable, WeightCache *weights) {
    if (executable->schedule->target->loop_rules != target_vm()->loop_rules)
        return error_set(cx->error, FUSEL_INTERNAL, "the plan was made for another engine than the vm");
    return vm_prepare(cx, executable, weights, compile_as_planned);
}

const Engine vm_engine = {.name = "vm", .target = target_vm, .prepare = prepare, .run = host_run};
