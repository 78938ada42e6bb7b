#include "engines/native/native.h"

#include "base/memory.h"
#include "engines/host_run.h"
#include "engines/native/toolchain.h"
#include "targets/targets.h"

_Static_assert(NO_STEP == NO_FAULT, "kernels report faults as the host expects them");

typedef struct NativePhase {
    NativeKernel kernel;
    const Routines *routines;
} NativePhase;

typedef struct NativePreparation {
    Context *brief; /* for the text, which a plan does not keep */
    Isa isa;
    LIST(NativeKernel *) kernels;
} NativePreparation;

const char *native_isa_flags(Isa isa) {
    static const char *const flags[ISA_COUNT] = {ISA_FLAGS};
    return flags[isa];
}

/* The pointers follow the kernel's own scratch. */
static int run_tasks(const void *code, const Run *run, char *scratch, int64_t first, int64_t end) {
    const NativePhase *phase = code;
    const CpuKernel *source = &phase->kernel.source;
    void **pointers = (void **)(scratch + source->scratch_bytes);
    for (int i = 0; i < source->arguments.addressed.count; i++) {
        const Address *address = &source->arguments.addressed.items[i]->address;
        if (address->buffer)
            pointers[i] = run_address(run, address);
        else /* NOLINTNEXTLINE(performance-no-int-to-ptr): an iota has a number in place of an address */
            pointers[i] = (void *)view_start(&address->view, run->positions);
    }
    return phase->kernel.function(pointers, source->arguments.launch.items, scratch, first, end,
                                  phase->routines);
}

static bool emit_phase(Context *cx, void *compiler, HostPhase *host) {
    static const Routines *const routines[ISA_COUNT] = {EACH_ISA(native_routines)};
    NativePreparation *preparation = compiler;
    NativePhase *phase = NEW(cx, NativePhase);
    if (!phase || !cpu_emit(preparation->brief, host->program, &phase->kernel.source)) return false;
    KernelArguments *arguments = &phase->kernel.source.arguments;
    phase->routines = routines[preparation->isa];
    host->run_tasks = run_tasks;
    host->code = phase;
    host->scratch_bytes =
        phase->kernel.source.scratch_bytes + arguments->addressed.count * (int64_t)sizeof(void *);
    return kernel_arguments_move(cx, arguments) &&
           LIST_PUSH(preparation->brief, preparation->kernels, &phase->kernel);
}

static bool prepare(Context *cx, Executable *executable, WeightCache *weights) {
    Context brief = {.error = cx->error};
    NativePreparation preparation = {.brief = &brief};
    bool ok = isa_choose(&preparation.isa, cx->error) &&
              host_prepare(cx, executable, weights, emit_phase, &preparation) &&
              native_load(&brief, preparation.isa, preparation.kernels.items, preparation.kernels.count);
    for (int i = 0; i < preparation.kernels.count; i++) preparation.kernels.items[i]->source.body = NULL;
    context_release(&brief);
    return ok;
}

const Engine native_engine = {.name = "native", .target = target_cpu, .prepare = prepare, .run = host_run};
