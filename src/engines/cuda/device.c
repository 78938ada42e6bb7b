/* An NVIDIA GPU, as a Device. A queue is a stream. */
#include <string.h>

#include "base/numbers.h"
#include "engines/cuda/api.h"
#include "engines/cuda/cuda.h"
#include "engines/cuda/faults.h"
#include "engines/cuda/gpu.h"

/* Never 0, and never that of a thread which has ended, whose work may still be going on. */
static uint64_t thread_number(void) {
    static _Atomic uint64_t last;
    static _Thread_local uint64_t own;
    return own ? own : (own = ++last);
}

static bool enter(DeviceQueue *queue, Error *error) {
    if (!gpu_enter(queue->index, error)) return false;
    queue->thread = (uintptr_t)queue->stream == STREAM_PER_THREAD ? thread_number() : 0;
    queue->recording = gpu_is_capturing(queue->stream);
    return true;
}

static bool copy(const DeviceQueue *queue, void *to, const void *from, int64_t bytes, Error *error) {
    return gpu_queue_copy(queue->stream, to, from, bytes, error);
}

static bool put(const DeviceQueue *queue, void *to, const void *from, int64_t bytes, Error *error) {
    for (int64_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const char *)from + at, MIN(sizeof word, (size_t)(bytes - at)));
        if (!gpu_queue_fill(queue->stream, (char *)to + at, word, 1, error)) return false;
    }
    return true;
}

static bool wait_for(const DeviceQueue *queue, Error *error) {
    return gpu_wait(queue->stream, error);
}

static bool watch_faults(DeviceQueue *queue, Error *error) {
    return queue->fault_report || (queue->fault_report = gpu_allocate_report(error));
}

static bool take_fault(DeviceQueue *queue, bool *changed, Error *error) {
    volatile uint64_t *report = queue->fault_report;
    uint64_t code = report ? *report : 0;
    if (!code) return false;
    *report = 0;
    *changed = fault_is_after_update(code);
    return !error_set(error, FUSEL_INVALID, "%s", fault_message(code));
}

static void release(DeviceQueue *queue) {
    gpu_free_report(queue->index, queue->fault_report);
}

static const QueueOperations streams = {.alignment = GPU_ALIGNMENT,
                                        .choose = gpu_default,
                                        .upload = gpu_upload,
                                        .enter = enter,
                                        .leave = gpu_leave,
                                        .copy = copy,
                                        .put = put,
                                        .wait = wait_for,
                                        .watch_faults = watch_faults,
                                        .take_fault = take_fault,
                                        .release = release};

const Device cuda_device = {
    .name = "GPU", .allocate = gpu_allocate, .free = gpu_free, .copy_now = gpu_copy_now, .queues = &streams};
