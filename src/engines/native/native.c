#include "engines/native/native.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/cache/background.h"
#include "engines/host_run.h"
#include "engines/native/toolchain.h"
#include "engines/native/understudy.h"
#include "kernels/products/product_routines.h"
#include "targets/targets.h"

_Static_assert(NO_STEP == NO_FAULT, "kernels report faults as the host expects them");

typedef struct NativePhase {
    const Program *program;
    CpuKernel source; /* without its text */
    _Atomic(void *) *function;
    const Code *understudy; /* for as long as there is no function */
    const Routines *routines;
    Isa isa;
} NativePhase;

typedef struct NativePreparation {
    Context *brief; /* for the text, which a plan does not keep */
    Isa isa;
    LIST(NativePhase *) phases;
    LIST(WantedKernel) kernels;
} NativePreparation;

const char *native_isa_flags(Isa isa) {
    static const char *const flags[ISA_COUNT] = {ISA_FLAGS};
    return flags[isa];
}

/* The pointers follow the kernel's own scratch, and then a copy of a live launch. */
static int run_tasks(const void *code, const Run *run, char *scratch, int64_t first, int64_t end) {
    const NativePhase *phase = code;
    const CpuKernel *source = &phase->source;
    KernelFunction *function = (KernelFunction *)*phase->function;
    if (!function) return vm_run_tasks(phase->understudy, run, scratch, first, end);
    void **pointers = (void **)(scratch + source->scratch_bytes);
    for (int i = 0; i < source->arguments.addressed.count; i++) {
        const Step *step = source->arguments.addressed.items[i];
        const Address *address = &step->address;
        if (step->kind == STEP_PRODUCT)
            pointers[i] = (void *)product_routine(phase->isa, step->dtype);
        else if (address->buffer)
            pointers[i] = run_address(run, address);
        else /* NOLINTNEXTLINE(performance-no-int-to-ptr): an iota has a number in place of an address */
            pointers[i] = (void *)view_start(&address->view, run->positions);
    }
    int64_t *launch = source->arguments.launch.items;
    if (phase->program->live.step) {
        launch = memcpy(pointers + source->arguments.addressed.count, launch,
                        (size_t)source->arguments.launch.count * sizeof *launch);
        launch[source->arguments.outer_extent] = program_outer_extent(phase->program, run->live_extent);
    }
    return function(pointers, launch, scratch, first, end, phase->routines);
}

static bool emit_phase(Context *cx, void *compiler, HostPhase *host) {
    static const Routines *const routines[ISA_COUNT] = {EACH_ISA(native_routines)};
    NativePreparation *preparation = compiler;
    NativePhase *phase = NEW(cx, NativePhase);
    CpuKernel *source = NEW(preparation->brief, CpuKernel);
    if (!phase || !source || !cpu_emit(preparation->brief, host->program, source)) return false;
    phase->program = host->program;
    phase->source = (CpuKernel){.arguments = source->arguments, .scratch_bytes = source->scratch_bytes};
    KernelArguments *arguments = &phase->source.arguments;
    phase->routines = routines[preparation->isa];
    phase->isa = preparation->isa;
    host->run_tasks = run_tasks;
    host->code = phase;
    host->scratch_bytes = phase->source.scratch_bytes + arguments->addressed.count * (int64_t)sizeof(void *);
    if (host->program->live.step) host->scratch_bytes += arguments->launch.count * (int64_t)sizeof(int64_t);
    return kernel_arguments_move(cx, arguments) &&
           LIST_PUSH(preparation->brief, preparation->phases, phase) &&
           LIST_PUSH(preparation->brief, preparation->kernels,
                     (WantedKernel){source->body, .source = source});
}

/* Gives each phase its function, or else an understudy. */
static bool cast_phases(Context *cx, const NativePreparation *preparation, Executable *executable) {
    for (int i = 0; i < preparation->phases.count; i++) {
        NativePhase *phase = preparation->phases.items[i];
        phase->function = preparation->kernels.items[i].latest;
        if (preparation->kernels.items[i].function) continue;
        if (!(phase->understudy = understudy_compile(cx, phase->program, preparation->isa))) return false;
        executable->scratch_bytes = MAX(executable->scratch_bytes, phase->understudy->scratch_bytes);
    }
    return true;
}

static bool prepare(Context *cx, Executable *executable, WeightCache *weights) {
    LoadJob *job = load_job_new(cx->error);
    if (!job) return false;
    NativePreparation preparation = {.brief = &job->cx};
    Toolchain *toolchain = NULL;
    bool ok = isa_choose(&preparation.isa, cx->error) &&
              host_prepare(cx, executable, weights, emit_phase, &preparation) &&
              (toolchain = native_toolchain(&job->cx, preparation.isa)) &&
              (job->loader = loader_start(toolchain, preparation.kernels.items, preparation.kernels.count)) &&
              (executable->is_urgent || loader_finish(job->loader)) &&
              cast_phases(cx, &preparation, executable);
    if (ok)
        load_in_background(job);
    else
        load_job_free(job);
    return ok;
}

const Engine native_engine = {.name = "native", .target = target_cpu, .prepare = prepare, .run = host_run};
