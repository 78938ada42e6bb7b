#include "engines/cuda/gpu.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/numbers.h"
#include "engines/cuda/libraries.h"

/* The least that has __grid_constant__ parameters. */
enum { OLDEST_ARCHITECTURE = 70 };

static struct {
    const Driver *driver;
    int status, count;
    _Atomic(void *) contexts[MAX_GPUS]; /* retained until the process ends */
} machine;

static void start_driver(void) {
    machine.driver = driver_library();
    if (machine.driver) machine.status = machine.driver->cuInit(0);
    if (machine.driver && !machine.status) machine.status = machine.driver->cuDeviceGetCount(&machine.count);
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
        return error_set(
            error, FUSEL_UNSUPPORTED,
            "the engine cuda needs an NVIDIA GPU, and its driver (libcuda.so.1) is not installed");
    return (!machine.status && machine.count > 0) ||
           error_set(error, FUSEL_UNSUPPORTED,
                     "the engine cuda needs an NVIDIA GPU, and the driver has none: %s",
                     machine.status ? status_text(machine.status) : "no device is visible");
}

bool gpu_check(int status, const char *what, Error *error) {
    return !status || error_set(error, status == DRIVER_OUT_OF_MEMORY ? FUSEL_NO_MEMORY : FUSEL_INTERNAL,
                                "CUDA could not %s: %s", what, status_text(status));
}

bool gpu_default(int *device, Error *error) {
    if (!start(error)) return false;
    if (machine.driver->cuCtxGetDevice(device)) *device = 0;
    return true;
}

int gpu_architecture(int device) {
    int handle = 0, major = 0, minor = 0;
    machine.driver->cuDeviceGet(&handle, device);
    machine.driver->cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, handle);
    machine.driver->cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, handle);
    return 10 * major + minor;
}

/* Two threads that race here get the same context. */
static bool retain_context(int device, Error *error) {
    if (gpu_architecture(device) < OLDEST_ARCHITECTURE)
        return error_set(error, FUSEL_UNSUPPORTED,
                         "GPU %d is too old: the engine cuda needs compute capability 7.0", device);
    int handle = 0;
    void *context = NULL;
    if (!gpu_check(machine.driver->cuDeviceGet(&handle, device), "find the GPU", error) ||
        !gpu_check(machine.driver->cuDevicePrimaryCtxRetain(&context, handle), "start the GPU", error))
        return false;
    machine.contexts[device] = context;
    return true;
}

bool gpu_enter(int device, Error *error) {
    if (!start(error)) return false;
    if (device < 0 || device >= MIN(machine.count, MAX_GPUS))
        return error_set(error, FUSEL_INVALID, "there is no GPU %d: this machine has %d", device,
                         machine.count);
    return (machine.contexts[device] || retain_context(device, error)) &&
           gpu_check(machine.driver->cuCtxPushCurrent_v2(machine.contexts[device]), "use the GPU", error);
}

void gpu_leave(void) {
    void *context = NULL;
    machine.driver->cuCtxPopCurrent_v2(&context);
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

/* Entering fails only once the driver is gone, and the memory with it. */
static bool enter_to_free(int device, const void *memory) {
    return memory && gpu_enter(device, &(Error){0});
}

void gpu_free(int device, void *memory) {
    if (!enter_to_free(device, memory)) return;
    machine.driver->cuMemFree_v2(address_of(memory));
    gpu_leave();
}

bool gpu_copy_after(int device, void *stream, void *to, const void *from, int64_t bytes, Error *error) {
    if (!gpu_enter(device, error)) return false;
    bool copied = gpu_queue_copy(stream, to, from, bytes, error) && gpu_wait(stream, error);
    gpu_leave();
    return copied;
}

bool gpu_copy_now(int device, void *to, const void *from, int64_t bytes, Error *error) {
    if (!gpu_enter(device, error)) return false;
    bool copied = gpu_check(machine.driver->cuCtxSynchronize(), "finish its work", error) &&
                  gpu_copy_after(device, NULL, to, from, bytes, error);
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

void *gpu_allocate_mapped(int64_t bytes, Error *error) {
    void *memory = NULL;
    int status =
        machine.driver->cuMemHostAlloc(&memory, (size_t)bytes, HOST_MEMORY_PORTABLE | HOST_MEMORY_MAPPED);
    return gpu_check(status, "map host memory", error) ? memory : NULL;
}

void gpu_free_mapped(int device, void *memory) {
    if (!enter_to_free(device, memory)) return;
    machine.driver->cuMemFreeHost(memory);
    gpu_leave();
}
