#include "support/gpu_case.h"

#include <dlfcn.h>

#include "engines/cuda/cuda.h"
#include "engines/cuda/gpu.h"

bool has_gpu(void) {
    int device = 0;
    return gpu_default(&device, &(Error){0});
}

StandIn *gpu_stand_in(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver ? dlsym(driver, "stand_in") : NULL;
}

static void free_on_gpu(void *memory) {
    gpu_free(0, memory);
}

static char *gpu_memory(Context *cx, int64_t bytes) {
    char *memory = gpu_allocate(0, bytes, cx->error);
    assert_no_error(cx->error);
    assert_true(context_defer(cx, free_on_gpu, memory));
    return memory;
}

void *copy_to_gpu(Context *cx, const void *data, size_t bytes) {
    void *copy = gpu_memory(cx, (int64_t)bytes);
    assert_true(gpu_copy_now(0, copy, data, (int64_t)bytes, cx->error));
    return copy;
}

void copy_from_gpu(void *to, const void *from, size_t bytes) {
    Error error = {0};
    gpu_copy_now(0, to, from, (int64_t)bytes, &error);
    assert_no_error(&error);
}

bool case_run_on_gpu(GraphCase *test, const Engine *engine, const Executable *executable, void **slots,
                     const size_t *bytes) {
    void *copies[MAX_CASE_SLOTS];
    for (int slot = 0; slot < test->slot_count; slot++)
        copies[slot] = copy_to_gpu(&test->cx, slots[slot], bytes[slot]);
    DeviceQueue queue = {0};
    Run run = {.slots = copies, .queue = &queue, .positions = test->positions, .error = &test->error};
    run.workspace = gpu_memory(&test->cx, executable->schedule->workspace_bytes);
    run.scratch = gpu_memory(&test->cx, executable->scratch_bytes + GPU_ALIGNMENT);
    run.scratch += -(uintptr_t)run.scratch % GPU_ALIGNMENT;
    const QueueOperations *queues = cuda_device.queues;
    assert_true(queues->enter(&queue, run.error) && queues->watch_faults(&queue, run.error));
    bool changed = false;
    bool ran = engine->run(executable, &run) && queues->wait(&queue, run.error) &&
               !queues->take_fault(&queue, &changed, run.error);
    queues->leave();
    queues->release(&queue);
    for (int slot = 0; slot < test->slot_count; slot++) copy_from_gpu(slots[slot], copies[slot], bytes[slot]);
    return ran;
}
