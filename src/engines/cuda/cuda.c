#include "engines/cuda/cuda.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/numbers.h"
#include "engines/cuda/blas.h"
#include "engines/cuda/constants.h"
#include "engines/cuda/faults.h"
#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"
#include "engines/cuda/toolchain.h"
#include "targets/targets.h"

enum {
    CALL_SCRATCH = GPU_ALIGNMENT, /* where library calls may work; before it is the device's fault word */
    MOST_PARAMETERS = 32764 / 8,
    MOST_LAUNCHES = 1 << 20, /* that fault codes can tell apart */
};

/* A plan's kernels and constants on one device. */
typedef struct LoadedPlan {
    Variant variant;
    void **functions; /* by launch; NULL where cuBLAS does the work */
    char **constants; /* by buffer */
    struct LoadedPlan *next;
} LoadedPlan;

typedef struct GpuPlan {
    GpuKernels launches;
    const Gemm **gemms;           /* by launch: what cuBLAS can do in its place, or NULL */
    LIST(const Buffer *) buffers; /* that any launch touches */
    pthread_mutex_t lock;         /* for loading */
    Context cx;                   /* holds what is loaded; its error is that of whoever holds the lock */
    _Atomic(LoadedPlan *) loaded;
} GpuPlan;

/* Preparing */

typedef struct CudaPreparation {
    Context *cx;
    Executable *executable;
    GpuPlan *plan;
    LIST(const Gemm *) gemms;
    bool *touched; /* by buffer */
    bool updates;  /* a launch so far may write a variable */
} CudaPreparation;

static bool writes_variable(const Nest *nest) {
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_STORE && nest->steps.items[i]->address.buffer->updated)
            return true;
    return false;
}

static bool note_buffers(CudaPreparation *preparation, const GpuKernel *launch) {
    for (int i = 0; i < launch->pointers.count; i++) {
        const Buffer *buffer =
            launch->pointers.items[i].address ? launch->pointers.items[i].address->buffer : NULL;
        if (!buffer || preparation->touched[buffer->index]) continue;
        preparation->touched[buffer->index] = true;
        if (!LIST_PUSH(preparation->cx, preparation->plan->buffers, buffer)) return false;
    }
    return true;
}

/* Once a variable may be written, a fault stops every later kernel. cuBLAS cannot be stopped, so it gets no
 * work from there on that writes one. */
static bool finish_launch(CudaPreparation *preparation, int index, const LibraryCall *call) {
    Context *cx = preparation->cx;
    Executable *executable = preparation->executable;
    GpuKernel *launch = &preparation->plan->launches.items[index];
    if (launch->blocks > INT32_MAX || launch->pointers.count + launch->numbers.count > MOST_PARAMETERS ||
        index >= MOST_LAUNCHES)
        return error_set(cx->error, FUSEL_UNSUPPORTED, "a kernel is past the limits of a CUDA launch");
    bool guarded = executable->reports_faults && preparation->updates;
    if (guarded) launch->numbers.items[GUARD_NUMBER] = fault_guard(index);
    for (int i = 0; i < launch->faulting.count; i++) {
        const FaultingStep *faulting = &launch->faulting.items[i];
        if (!fault_code(index, faulting->step, preparation->updates, &launch->numbers.items[faulting->number],
                        cx->error))
            return false;
        executable->reports_faults = true;
        launch->scratch_bytes = CALL_SCRATCH;
    }
    const Gemm *gemm = call && !(guarded && call->result->updated) ? gemm_describe(cx, call) : NULL;
    if (gemm) launch->scratch_bytes = CALL_SCRATCH + BLAS_WORKSPACE_BYTES;
    executable->scratch_bytes = MAX(executable->scratch_bytes, launch->scratch_bytes);
    return note_buffers(preparation, launch) && LIST_PUSH(cx, preparation->gemms, gemm);
}

static bool prepare_launch(CudaPreparation *preparation, const Launch *launch) {
    GpuKernels *launches = &preparation->plan->launches;
    const LibraryCall *call = launch->library;
    int first = launches->count;
    preparation->updates |= call ? call->result->updated : writes_variable(&launch->program->nest);
    if (!(call ? cuda_emit_call(preparation->cx, call, CALL_SCRATCH, launches)
               : cuda_emit_program(preparation->cx, launch->program, launches)))
        return false;
    for (int i = first; i < launches->count; i++)
        if (!finish_launch(preparation, i, call)) return false;
    return true;
}

static void release(void *state) {
    GpuPlan *plan = state;
    context_release(&plan->cx);
    pthread_mutex_destroy(&plan->lock);
}

static bool prepare(Context *cx, Executable *executable, WeightCache *weights __attribute__((unused))) {
    const Schedule *schedule = executable->schedule;
    GpuPlan *plan = executable->state =
        context_copy(cx, &(GpuPlan){.lock = PTHREAD_MUTEX_INITIALIZER}, 1, sizeof *plan);
    CudaPreparation preparation = {cx, executable, plan,
                                   .touched = NEW_ARRAY(cx, bool, schedule->list.buffers.count)};
    if (!context_ok(cx) || !context_defer(cx, release, plan)) return false;
    for (int i = 0; i < schedule->launches.count; i++)
        if (!prepare_launch(&preparation, &schedule->launches.items[i])) return false;
    plan->gemms = preparation.gemms.items;
    return context_ok(cx);
}

/* Loading */

static bool load_functions(const GpuPlan *plan, LoadedPlan *loaded, Error *error) {
    Context brief = {.error = error};
    const GpuKernel **kernels = NEW_ARRAY(&brief, const GpuKernel *, plan->launches.count);
    bool done = kernels != NULL;
    for (int i = 0; done && i < plan->launches.count; i++) {
        if (plan->gemms[i] && cublas_library())
            done = blas_start(loaded->variant.device, error);
        else
            kernels[i] = &plan->launches.items[i];
    }
    done = done && gpu_load(&brief, loaded->variant, kernels, plan->launches.count, loaded->functions);
    context_release(&brief);
    return done;
}

static LoadedPlan *load(GpuPlan *plan, const Schedule *schedule, Variant variant) {
    Context *cx = &plan->cx;
    LoadedPlan loaded = {variant, NEW_ARRAY(cx, void *, plan->launches.count),
                         NEW_ARRAY(cx, char *, schedule->list.buffers.count), plan->loaded};
    if (!context_ok(cx) || !load_functions(plan, &loaded, cx->error)) return NULL;
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.items[i];
        if (buffer->kind != BUFFER_CONSTANT) continue;
        if (!(loaded.constants[buffer->index] = constant_on_device(cx, buffer, variant.device))) return NULL;
    }
    LoadedPlan *kept = context_copy(cx, &loaded, 1, sizeof loaded);
    if (kept) plan->loaded = kept;
    return kept;
}

static const LoadedPlan *find_loaded(GpuPlan *plan, Variant variant) {
    const LoadedPlan *loaded = plan->loaded;
    while (loaded && (loaded->variant.device != variant.device || loaded->variant.aligned != variant.aligned))
        loaded = loaded->next;
    return loaded;
}

static const LoadedPlan *loaded_for(const Executable *executable, const Run *run) {
    GpuPlan *plan = executable->state;
    Variant variant = {run->queue->index, true};
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.items[i];
        if (buffer->kind == BUFFER_SLOT && buffer->count > 1)
            variant.aligned &= (uintptr_t)run->slots[buffer->slot] % PACK_BYTES == 0;
    }
    const LoadedPlan *loaded = find_loaded(plan, variant);
    if (loaded) return loaded;
    pthread_mutex_lock(&plan->lock);
    plan->cx.error = run->error;
    loaded = find_loaded(plan, variant);
    if (!loaded) loaded = load(plan, executable->schedule, variant);
    pthread_mutex_unlock(&plan->lock);
    return loaded;
}

/* Running */

static char *resolve(const GpuPointer *pointer, const LoadedPlan *loaded, const Run *run) {
    const Address *address = pointer->address;
    if (!address) return run->scratch ? run->scratch + pointer->scratch_offset : NULL;
    int64_t start = view_start(&address->view, run->positions);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an iota has a number where other steps have an address */
    if (!address->buffer) return (char *)start;
    if (address->buffer->kind != BUFFER_CONSTANT) return run_address(run, address);
    return loaded->constants[address->buffer->index] + start * dtype_size(address->buffer->dtype);
}

static bool queue_launch(const GpuPlan *plan, int index, const LoadedPlan *loaded, const Run *run) {
    const GpuKernel *launch = &plan->launches.items[index];
    char *pointers[launch->pointers.count], **own = pointers + FIRST_OWN_POINTER;
    for (int i = 0; i < launch->pointers.count; i++)
        pointers[i] = resolve(&launch->pointers.items[i], loaded, run);
    pointers[FAULT_REPORT] = run->queue->fault_report;
    if (!loaded->functions[index]) {
        GemmRun gemm = {
            run->queue->index, run->queue->stream, run->scratch + CALL_SCRATCH, own[0], own[1], own[2]};
        return gemm_queue(plan->gemms[index], &gemm, run->error);
    }
    void *parameters[] = {pointers, launch->numbers.items};
    int status = driver_library()->cuLaunchKernel(loaded->functions[index], (unsigned)launch->blocks, 1, 1,
                                                  (unsigned)launch->threads, 1, 1, 0, run->queue->stream,
                                                  parameters, NULL);
    return gpu_check(status, "launch a kernel", run->error);
}

static bool queue_run(const Executable *executable, Run *run) {
    const GpuPlan *plan = executable->state;
    if (!plan->launches.count) return true;
    const LoadedPlan *loaded = loaded_for(executable, run);
    if (!loaded) return false;
    /* Queueing takes microseconds, so only a build is worth interrupting. */
    if (run_interrupted(run)) return run_fail_interrupted(run);
    if (executable->reports_faults &&
        !gpu_queue_fill(run->queue->stream, run->scratch, UINT32_MAX, 2, run->error))
        return false;
    run->launches_started = executable->schedule->launches.count;
    for (int i = 0; i < plan->launches.count; i++)
        if (!queue_launch(plan, i, loaded, run)) return false;
    return true;
}

const Engine cuda_engine = {
    .name = "cuda", .device = FUSEL_CUDA, .target = target_cuda, .prepare = prepare, .run = queue_run};
