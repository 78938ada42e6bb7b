/* Brings a plan's kernels and constants to a GPU, in the first run that needs them there. */
#include "engines/cuda/constants.h"
#include "engines/cuda/plan.h"
#include "engines/cuda/toolchain.h"

static bool is_misaligned(const Buffer *slot, const Run *run) {
    return slot->count > 1 && (uintptr_t)run->slots[slot->slot] % PACK_BYTES;
}

static GpuVariant variant_of(const Batch *batch, const LoadedPlan *loaded) {
    GpuVariant variant = {batch->kernels.items[0], .members = batch->members};
    for (int k = 0; k < batch->kernels.count; k++)
        for (int i = 0; i < variant.kernel->pointers.count; i++) {
            const GpuPointer *pointer = &batch->kernels.items[k]->pointers.items[i];
            if (pointer->packs && loaded->misaligned[pointer->address->buffer->index])
                variant.misaligned |= pointer->packs;
        }
    return variant;
}

static bool load_functions(GpuPlan *plan, LoadedPlan *loaded) {
    const Batch *batches = plan->batches.items;
    for (int i = 0; i < plan->batches.count; i++)
        if (batches[i].vendor)
            loaded->vendors_started[i] =
                batches[i].vendor->start(batches[i].vendor, &plan->cx, loaded->device);
    Context brief = {.error = plan->cx.error};
    GpuVariant *variants = NEW_ARRAY(&brief, GpuVariant, plan->batches.count);
    for (int i = 0; variants && i < plan->batches.count; i++)
        if (batches[i].serves_vendor ? loaded->vendors_started[i + 1] != NULL : !loaded->vendors_started[i])
            variants[i] = variant_of(&batches[i], loaded);
    bool done = context_ok(&brief) &&
                gpu_load(&brief, loaded->device, variants, plan->batches.count, loaded->functions);
    context_release(&brief);
    return done;
}

static LoadedPlan *load(GpuPlan *plan, const Run *run) {
    Context *cx = &plan->cx;
    LoadedPlan loaded = {run->queue->index,
                         NEW_ARRAY(cx, bool, plan->buffer_count),
                         NEW_ARRAY(cx, void *, plan->batches.count),
                         NEW_ARRAY(cx, void *, plan->batches.count),
                         NEW_ARRAY(cx, char *, plan->buffer_count),
                         .next = plan->loaded};
    if (!context_ok(cx)) return NULL;
    for (int i = 0; i < plan->slots.count; i++)
        loaded.misaligned[plan->slots.items[i]->index] = is_misaligned(plan->slots.items[i], run);
    if (!load_functions(plan, &loaded)) return NULL;
    for (int i = 0; i < plan->constants.count; i++) {
        const Buffer *buffer = plan->constants.items[i];
        loaded.constants[buffer->index] = constant_on_device(cx, buffer, plan->weights_serial, loaded.device);
        if (!loaded.constants[buffer->index]) return NULL;
    }
    LoadedPlan *kept = context_copy(cx, &loaded, 1, sizeof loaded);
    if (kept) plan->loaded = kept;
    return kept;
}

static bool suits(const GpuPlan *plan, const LoadedPlan *loaded, const Run *run) {
    for (int i = 0; i < plan->slots.count; i++)
        if (loaded->misaligned[plan->slots.items[i]->index] != is_misaligned(plan->slots.items[i], run))
            return false;
    return loaded->device == run->queue->index;
}

static LoadedPlan *find_loaded(GpuPlan *plan, const Run *run) {
    LoadedPlan *loaded = plan->loaded;
    while (loaded && !suits(plan, loaded, run)) loaded = loaded->next;
    return loaded;
}

LoadedPlan *cuda_load(GpuPlan *plan, const Run *run) {
    LoadedPlan *loaded = find_loaded(plan, run);
    if (loaded) return loaded;
    pthread_mutex_lock(&plan->lock);
    plan->cx.error = run->error;
    loaded = find_loaded(plan, run);
    if (!loaded) loaded = load(plan, run);
    pthread_mutex_unlock(&plan->lock);
    return loaded;
}
