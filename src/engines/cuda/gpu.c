#include "engines/cuda/gpu.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "engines/cuda/faults.h"
#include "engines/cuda/libraries.h"

enum {
    OLDEST_ARCHITECTURE = 70, /* that has __grid_constant__ parameters */
    OLDEST_WITH_CLUSTERS = 90,
    FEWEST_FOR_CLUSTERS =
        32, /* multiprocessors; a small GPU, or a slice of one, may allow only small clusters */
};

static struct {
    const Driver *driver;
    const char *cause; /* why there is none */
    int status, count;
    bool has_clusters;
    pthread_mutex_t lock; /* for the first use of a GPU, which sets these until the process ends: */
    uint64_t *fatal_reports[MAX_GPUS];
    _Atomic(void *) contexts[MAX_GPUS];
} machine = {.has_clusters = true, .lock = PTHREAD_MUTEX_INITIALIZER};

/* While any thread captures a graph, the driver by default refuses to allocate or load on all of them, and
 * spoils the capture. What we allocate or load is never part of one, so a thread that has entered asks for
 * the relaxed rule. */
static _Thread_local struct {
    int depth, hosts_capture_mode;
    int device; /* the last that it entered */
} entered;

static int attribute_of(int device, int attribute) {
    int handle = 0, value = 0;
    machine.driver->cuDeviceGet(&handle, device);
    machine.driver->cuDeviceGetAttribute(&value, attribute, handle);
    return value;
}

int gpu_architecture(int device) {
    return 10 * attribute_of(device, CAPABILITY_MAJOR) + attribute_of(device, CAPABILITY_MINOR);
}

static void start_driver(void) {
    machine.driver = driver_library(&machine.cause);
    if (machine.driver) machine.status = machine.driver->cuInit(0);
    if (machine.driver && !machine.status) machine.status = machine.driver->cuDeviceGetCount(&machine.count);
    for (int device = 0; device < machine.count; device++)
        machine.has_clusters &= gpu_architecture(device) >= OLDEST_WITH_CLUSTERS &&
                                attribute_of(device, MULTIPROCESSOR_COUNT) >= FEWEST_FOR_CLUSTERS;
}

static const char *status_text(int status) {
    const char *text = NULL;
    machine.driver->cuGetErrorString(status, &text);
    return text ? text : "an unknown error";
}

static bool start(Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_driver);
    if (!machine.driver)
        return error_set(error, FUSEL_UNSUPPORTED,
                         "the engine cuda needs an NVIDIA GPU, and its driver cannot be used: %s",
                         machine.cause);
    return (!machine.status && machine.count > 0) ||
           error_set(error, FUSEL_UNSUPPORTED,
                     "the engine cuda needs an NVIDIA GPU, and the driver has none: %s",
                     machine.status ? status_text(machine.status) : "no device is visible");
}

static bool is_alive(int device, Error *error) {
    uint64_t code = machine.contexts[device] ? *(volatile uint64_t *)machine.fatal_reports[device] : 0;
    return !code || error_set(error, FUSEL_INVALID,
                              "an earlier run failed on the GPU, which this process can no longer use: %s",
                              fault_message(code));
}

bool gpu_check(int status, const char *what, Error *error) {
    if (status && entered.depth && !is_alive(entered.device, error)) return false;
    return !status || error_set(error, status == DRIVER_OUT_OF_MEMORY ? FUSEL_NO_MEMORY : FUSEL_INTERNAL,
                                "CUDA could not %s: %s", what, status_text(status));
}

bool gpu_default(int *device, Error *error) {
    if (!start(error)) return false;
    if (machine.driver->cuCtxGetDevice(device)) *device = 0;
    return true;
}

bool gpus_have_clusters(void) {
    start(&(Error){0});
    return machine.has_clusters;
}

static bool push(void *context, Error *error) {
    if (!gpu_check(machine.driver->cuCtxPushCurrent_v2(context), "use the GPU", error)) return false;
    if (entered.depth++) return true;
    entered.hosts_capture_mode = CAPTURE_RELAXED;
    machine.driver->cuThreadExchangeStreamCaptureMode(&entered.hosts_capture_mode);
    return true;
}

void gpu_leave(void) {
    void *context = NULL;
    if (!--entered.depth) machine.driver->cuThreadExchangeStreamCaptureMode(&entered.hosts_capture_mode);
    machine.driver->cuCtxPopCurrent_v2(&context);
}

static bool retain_context(int device, Error *error) {
    if (gpu_architecture(device) < OLDEST_ARCHITECTURE)
        return error_set(error, FUSEL_UNSUPPORTED,
                         "GPU %d is too old: the engine cuda needs compute capability 7.0", device);
    int handle = 0;
    void *context = NULL;
    if (!gpu_check(machine.driver->cuDeviceGet(&handle, device), "find the GPU", error) ||
        !gpu_check(machine.driver->cuDevicePrimaryCtxRetain(&context, handle), "start the GPU", error) ||
        !push(context, error))
        return false;
    machine.fatal_reports[device] = gpu_allocate_report(error);
    gpu_leave();
    if (machine.fatal_reports[device]) machine.contexts[device] = context;
    return machine.contexts[device] != NULL;
}

static bool has_context(int device, Error *error) {
    if (machine.contexts[device]) return true;
    pthread_mutex_lock(&machine.lock);
    bool retained = machine.contexts[device] || retain_context(device, error);
    pthread_mutex_unlock(&machine.lock);
    return retained;
}

bool gpu_enter(int device, Error *error) {
    if (!start(error)) return false;
    if (device < 0 || device >= MIN(machine.count, MAX_GPUS))
        return error_set(error, FUSEL_INVALID, "there is no GPU %d: this machine has %d", device,
                         machine.count);
    entered.device = device;
    return has_context(device, error) && is_alive(device, error) && push(machine.contexts[device], error);
}

void *gpu_fatal_report(int device) {
    return machine.fatal_reports[device];
}

static DeviceAddress address_of(const void *memory) {
    return (uintptr_t)memory;
}

void *gpu_allocate(int device, int64_t bytes, Error *error) {
    if (!gpu_enter(device, error)) return NULL;
    DeviceAddress address = 0;
    int status = machine.driver->cuMemAlloc_v2(&address, (size_t)MAX(bytes, 1));
    gpu_leave();
    if (status == DRIVER_OUT_OF_MEMORY)
        error_set(error, FUSEL_NO_MEMORY, "out of memory for %" PRId64 " bytes on GPU %d", bytes, device);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers */
    return gpu_check(status, "allocate memory", error) ? (void *)(uintptr_t)address : NULL;
}

/* Entering fails only once the context is gone, and the memory with it. */
static bool enter_to_free(int device, const void *memory) {
    return memory && gpu_enter(device, &(Error){0});
}

void gpu_free(int device, void *memory) {
    if (!enter_to_free(device, memory)) return;
    machine.driver->cuMemFree_v2(address_of(memory));
    gpu_leave();
}

static bool copy_and_wait(void *stream, void *to, const void *from, int64_t bytes, Error *error) {
    return gpu_queue_copy(stream, to, from, bytes, error) && gpu_wait(stream, error);
}

bool gpu_upload(int device, void *to, const void *from, int64_t bytes, Error *error) {
    if (!gpu_enter(device, error)) return false;
    void *stream = NULL;
    bool made =
        gpu_check(machine.driver->cuStreamCreate(&stream, STREAM_NON_BLOCKING), "make a stream", error);
    bool copied = made && copy_and_wait(stream, to, from, bytes, error);
    if (made) machine.driver->cuStreamDestroy_v2(stream);
    gpu_leave();
    return copied;
}

bool gpu_copy_now(int device, void *to, const void *from, int64_t bytes, Error *error) {
    if (!gpu_enter(device, error)) return false;
    bool copied = gpu_check(machine.driver->cuCtxSynchronize(), "finish its work", error) &&
                  copy_and_wait(NULL, to, from, bytes, error);
    gpu_leave();
    return copied;
}

/* The legacy stream cannot be captured. */
bool gpu_is_capturing(void *stream) {
    int status = 0;
    return (uintptr_t)stream > STREAM_LEGACY && !machine.driver->cuStreamIsCapturing(stream, &status) &&
           status;
}

bool gpu_queue_copy(void *stream, void *to, const void *from, int64_t bytes, Error *error) {
    return !bytes ||
           gpu_check(machine.driver->cuMemcpyAsync(address_of(to), address_of(from), (size_t)bytes, stream),
                     "copy memory", error);
}

bool gpu_queue_fill(void *stream, void *to, uint32_t word, int64_t count, Error *error) {
    return gpu_check(machine.driver->cuMemsetD32Async(address_of(to), word, (size_t)count, stream),
                     "set memory", error);
}

bool gpu_wait(void *stream, Error *error) {
    return gpu_check(machine.driver->cuStreamSynchronize(stream), "finish its work", error);
}

uint64_t *gpu_allocate_report(Error *error) {
    void *memory = NULL;
    int status =
        machine.driver->cuMemHostAlloc(&memory, sizeof(uint64_t), HOST_MEMORY_PORTABLE | HOST_MEMORY_MAPPED);
    return gpu_check(status, "map host memory", error) ? memset(memory, 0, sizeof(uint64_t)) : NULL;
}

void gpu_free_report(int device, void *memory) {
    if (!enter_to_free(device, memory)) return;
    machine.driver->cuMemFreeHost(memory);
    gpu_leave();
}
