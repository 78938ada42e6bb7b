/* Queues batches one by one. */
#include <string.h>

#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"
#include "engines/cuda/plan.h"

static char *resolve(const GpuPointer *pointer, const LoadedPlan *loaded, const Run *run) {
    const Address *address = pointer->address;
    if (!address) return run->scratch ? run->scratch + pointer->scratch_offset : NULL;
    int64_t start = view_start(&address->view, run->positions);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an iota has a number where other steps have an address */
    if (!address->buffer) return (char *)start;
    if (address->buffer->kind != BUFFER_CONSTANT) return run_address(run, address);
    return loaded->constants[address->buffer->index] + start * dtype_size(address->buffer->dtype);
}

void batch_resolve(const Batch *batch, const LoadedPlan *loaded, const Run *run, char **pointers) {
    memset(pointers, 0, (size_t)batch_pointer_count(batch) * sizeof *pointers);
    for (int k = 0; k < batch->kernels.count; pointers += batch->kernels.items[k++]->pointers.count) {
        const GpuKernel *kernel = batch->kernels.items[k];
        for (int i = FIRST_OWN_POINTER; i < kernel->pointers.count; i++)
            pointers[i] = resolve(&kernel->pointers.items[i], loaded, run);
        if (!kernel->faulting.count && !kernel->numbers.items[GUARD_NUMBER]) continue;
        pointers[FAULT_WORD] = run->unattended ? NULL : run->scratch;
        pointers[FAULT_REPORT] =
            run->unattended ? gpu_fatal_report(loaded->device) : run->queue->fault_report;
    }
}

static bool queue_vendor_call(const Batch *batch, void *started, char *const *own, const Run *run) {
    char *scratch = run->scratch + CALL_SCRATCH;
    VendorRun call = {run->queue->stream,
                      scratch + batch->kernels.items[0]->scratch_bytes - VENDOR_WORKSPACE_BYTES, own[0],
                      batch->vendor->b_order ? scratch : own[1], own[2]};
    return batch->vendor->queue(batch->vendor, started, &call, run->error);
}

static bool launch_batch(const Batch *batch, int index, const LoadedPlan *loaded, const Run *run) {
    char *pointers[batch_pointer_count(batch)];
    batch_resolve(batch, loaded, run, pointers);
    if (loaded->vendors_started[index])
        return queue_vendor_call(batch, loaded->vendors_started[index], pointers + FIRST_OWN_POINTER, run);
    if (!loaded->functions[index]) return true;
    const GpuKernel *kernel = batch->kernels.items[0];
    void *parameters[] = {pointers, batch->numbers};
    int status = driver_library(NULL)->cuLaunchKernel(
        loaded->functions[index], (unsigned)(batch->tasks * kernel->cluster), 1, 1, (unsigned)kernel->threads,
        1, 1, 0, run->queue->stream, parameters, NULL);
    return gpu_check(status, "launch a kernel", run->error);
}

bool launch_batches(const GpuPlan *plan, const LoadedPlan *loaded, const Run *run, int first, int end) {
    for (int i = first; i < end; i++)
        if (!launch_batch(&plan->batches.items[i], i, loaded, run)) return false;
    return true;
}
