/* From launches to batches of kernels' text. This needs no GPU. */
#include "base/numbers.h"
#include "engines/cuda/batches.h"
#include "engines/cuda/faults.h"
#include "engines/weight_cache.h"

enum { MOST_KERNELS = 1 << 20 }; /* that fault codes can tell apart */

typedef struct CudaPreparation {
    Context *cx;
    Executable *executable;
    GpuPlan *plan;
    Batcher batcher;
    int kernel_count;
    bool *touched; /* by buffer */
    bool updates;  /* a launch so far may write a variable */
} CudaPreparation;

static bool note_buffers(CudaPreparation *preparation, const Launch *launch) {
    GpuPlan *plan = preparation->plan;
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        const Buffer *buffer = *access.buffer;
        preparation->updates |= access.writes && buffer->updated;
        if (preparation->touched[buffer->index]) continue;
        preparation->touched[buffer->index] = true;
        if ((buffer->kind == BUFFER_SLOT && !LIST_PUSH(preparation->cx, plan->slots, buffer)) ||
            (buffer->kind == BUFFER_CONSTANT && !LIST_PUSH(preparation->cx, plan->constants, buffer)))
            return false;
    }
    return true;
}

/* Once a variable may be written, a fault stops every later kernel. */
static bool is_guarded(const CudaPreparation *preparation) {
    return preparation->executable->reports_faults && preparation->updates;
}

static bool add_kernel(CudaPreparation *preparation, GpuKernel *kernel, const Launch *launch,
                       const Batch *alone) {
    Executable *executable = preparation->executable;
    Error *error = preparation->cx->error;
    int index = preparation->kernel_count++;
    if (kernel->tasks * kernel->cluster > INT32_MAX ||
        kernel->pointers.count + kernel->numbers.count >= MOST_PARAMETERS || index >= MOST_KERNELS)
        return error_set(error, FUSEL_UNSUPPORTED, "a kernel is past the limits of a CUDA launch");
    if (is_guarded(preparation)) kernel->numbers.items[GUARD_NUMBER] = fault_guard(index);
    for (int i = 0; i < kernel->faulting.count; i++) {
        const FaultingStep *faulting = &kernel->faulting.items[i];
        if (!fault_code(index, faulting->step, preparation->updates, &kernel->numbers.items[faulting->number],
                        error))
            return false;
        executable->reports_faults = true;
    }
    if (kernel->scratch_bytes || kernel->faulting.count)
        executable->scratch_bytes = MAX(executable->scratch_bytes, CALL_SCRATCH + kernel->scratch_bytes);
    return batcher_add(&preparation->batcher, kernel, launch, alone);
}

/* The vendor's workspace comes last in the scratch of its batch, after any copy of `b`. */
static bool add_vendor_call(CudaPreparation *preparation, const Launch *launch, const VendorCall *vendor) {
    Context *cx = preparation->cx;
    GpuKernels kernels = {0};
    if ((vendor->b_order && !cuda_emit_copy(cx, &launch->library->operands[1], vendor->b_order, &kernels)) ||
        !cuda_emit_call(cx, launch->library, &kernels))
        return false;
    GpuKernel *copy = &kernels.items[0], *product = &kernels.items[kernels.count - 1];
    product->scratch_bytes = copy->scratch_bytes + VENDOR_WORKSPACE_BYTES;
    return (!vendor->b_order || add_kernel(preparation, copy, launch, &(Batch){.serves_vendor = true})) &&
           add_kernel(preparation, product, launch, &(Batch){.vendor = vendor});
}

/* A vendor's library cannot be stopped, so after a fault it must get no work that writes a variable. */
static bool add_launch(CudaPreparation *preparation, const Launch *launch) {
    Context *cx = preparation->cx;
    const LibraryCall *call = launch->library;
    if (!note_buffers(preparation, launch)) return false;
    if (call && !(is_guarded(preparation) && call->result->updated)) {
        const VendorCall *vendor = cublas_call(cx, call);
        if (vendor || (vendor = cudnn_call(cx, call))) return add_vendor_call(preparation, launch, vendor);
    }
    GpuKernels kernels = {0};
    if (!(call ? cuda_emit_call(cx, call, &kernels)
               : cuda_emit_program(cx, launch->program, preparation->executable->schedule->target, &kernels)))
        return false;
    for (int i = 0; i < kernels.count; i++)
        if (!add_kernel(preparation, &kernels.items[i], launch, NULL)) return false;
    return true;
}

static void release(void *state) {
    GpuPlan *plan = state;
    context_release(&plan->cx);
    pthread_mutex_destroy(&plan->lock);
}

bool cuda_prepare(Context *cx, Executable *executable, WeightCache *weights) {
    const Schedule *schedule = executable->schedule;
    GpuPlan *plan = executable->state = NEW(cx, GpuPlan);
    if (!plan) return false;
    *plan = (GpuPlan){.buffer_count = schedule->list.buffers.count,
                      .weights_serial = weight_cache_serial(weights),
                      .lock = PTHREAD_MUTEX_INITIALIZER};
    Context brief = {.error = cx->error};
    CudaPreparation preparation = {cx,
                                   executable,
                                   plan,
                                   {cx, &brief, .batches = &plan->batches},
                                   .touched = NEW_ARRAY(&brief, bool, plan->buffer_count)};
    bool done = context_defer(cx, release, plan) && batcher_start(&preparation.batcher, schedule);
    for (int i = 0; done && i < schedule->launches.count; i++)
        done = add_launch(&preparation, &schedule->launches.items[i]);
    done = done && batcher_finish(&preparation.batcher);
    context_release(&brief);
    return done && context_ok(cx);
}
