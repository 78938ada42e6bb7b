#include "engines/native/native.h"

#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "codegen/cache/background.h"
#include "engines/host_run.h"
#include "engines/native/toolchain.h"
#include "engines/native/understudy.h"
#include "engines/vm/vm.h"
#include "kernels/products/product_routines.h"
#include "targets/targets.h"

_Static_assert(NO_STEP == NO_FAULT, "kernels report faults as the host expects them");

/* A plan is worth building once it has done this much for each launch: a few milliseconds, beside which the
 * writing of its text does not show. A launch costs as much as some elements. */
enum { ELEMENTS_WORTH_BUILDING = 1 << 22, ELEMENTS_IN_A_LAUNCH = 1 << 10 };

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

/* Of a plan that the understudy runs. */
typedef struct Promotion {
    _Atomic int64_t runs_left;
    _Atomic(const Executable *) built;
    Context cx; /* that holds it */
    Error error;
} Promotion;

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
    if (understudy_keeps(host->program)) return true;
    NativePhase *phase = NEW(cx, NativePhase);
    CpuKernel *source = NEW(preparation->brief, CpuKernel);
    if (!phase || !source || !cpu_emit(preparation->brief, host->program, source)) return false;
    phase->program = host->program;
    phase->understudy = host->code;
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

/* Finds the kernels that need no build. */
static bool start_loading(LoadJob *job, const NativePreparation *preparation) {
    Toolchain *toolchain = native_toolchain(&job->cx, preparation->isa);
    job->loader =
        toolchain ? loader_start(toolchain, preparation->kernels.items, preparation->kernels.count) : NULL;
    for (int i = 0; job->loader && i < preparation->phases.count; i++)
        preparation->phases.items[i]->function = preparation->kernels.items[i].latest;
    return job->loader != NULL;
}

static bool build_now(Context *cx, Executable *executable, WeightCache *weights) {
    LoadJob *job = load_job_new(cx->error);
    if (!job) return false;
    NativePreparation preparation = {.brief = &job->cx};
    bool ok = isa_choose(&preparation.isa, cx->error) && understudy_prepare(cx, executable, weights) &&
              host_recompile(cx, executable, emit_phase, &preparation) && start_loading(job, &preparation) &&
              loader_finish(job->loader);
    load_job_free(job);
    return ok;
}

/* A form of the executable in which each kernel takes over from its understudy when it is there. */
static const Executable *build_in_background(Context *cx, const Executable *understudy) {
    Executable *executable = context_copy(cx, understudy, 1, sizeof *executable);
    LoadJob *job = executable ? load_job_new(cx->error) : NULL;
    if (!job) return NULL;
    NativePreparation preparation = {.brief = &job->cx};
    bool ok = isa_choose(&preparation.isa, cx->error) &&
              host_recompile(cx, executable, emit_phase, &preparation) && start_loading(job, &preparation);
    (ok ? load_in_background : load_job_free)(job);
    return ok ? executable : NULL;
}

static const Executable *promote(const Executable *executable) {
    Promotion *promotion = executable->promotion;
    if (promotion->runs_left > 0 && atomic_fetch_sub(&promotion->runs_left, 1) == 1)
        promotion->built = build_in_background(&promotion->cx, executable);
    const Executable *built = promotion->built;
    return built ? built : executable;
}

static int64_t runs_worth_building(const Schedule *schedule) {
    double launches = schedule->launches.count;
    return (int64_t)(launches * ELEMENTS_WORTH_BUILDING /
                     (host_loop_elements(schedule) + launches * ELEMENTS_IN_A_LAUNCH + 1)) +
           1;
}

static void release_promotion(void *promotion) {
    context_release(&((Promotion *)promotion)->cx);
}

/* A plan for a later run waits for no compiler, and many such plans are soon gone. So no text is written for
 * one until it has shown that it stays. */
static bool prepare(Context *cx, Executable *executable, WeightCache *weights) {
    if (!executable->is_urgent) return build_now(cx, executable, weights);
    Promotion *promotion = executable->promotion = NEW(cx, Promotion);
    if (!promotion) return false;
    promotion->runs_left = runs_worth_building(executable->schedule);
    promotion->cx.error = &promotion->error;
    return context_defer(cx, release_promotion, promotion) && understudy_prepare(cx, executable, weights);
}

/* A wrong FUSEL_ISA is reported when the plan is prepared. */
static const Target *target(void) {
    Isa isa;
    return isa_choose(&isa, &(Error){0}) && vm_has_machine_code(isa) ? target_cpu_or_vm() : target_cpu();
}

const Engine native_engine = {
    .name = "native", .target = target, .prepare = prepare, .run = host_run, .promote = promote};
