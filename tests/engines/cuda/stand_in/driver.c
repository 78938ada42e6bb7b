/* Devices, contexts, modules and launches. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "parts.h"

enum { NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { MOST_THREADS = 1024, DEEPEST_CONTEXT = 8 };

/* A context is the address of its device's byte here. */
static char contexts[STAND_IN_GPUS];
static _Thread_local struct { int devices[DEEPEST_CONTEXT], depth; } entered;

int current_device(void) {
    REQUIRE(entered.depth, "no context is current");
    return entered.devices[entered.depth - 1];
}

int cuInit(unsigned flags __attribute__((unused))) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? NO_DEVICE : 0;
}

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == NO_DEVICE ? "no device is detected" : "an error of the stand-in";
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = STAND_IN_GPUS;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

static int capability(void) {
    const char *given = getenv("STAND_IN_CAPABILITY");
    return given ? (int)strtol(given, NULL, 10) : 90;
}

int cuDeviceGetAttribute(int *value, int attribute, int device __attribute__((unused))) {
    *value = attribute == MULTIPROCESSOR_COUNT ? 132
             : attribute == CAPABILITY_MAJOR   ? capability() / 10
                                               : capability() % 10;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &contexts[device];
    return 0;
}

int cuCtxPushCurrent_v2(void *context) {
    REQUIRE(entered.depth < DEEPEST_CONTEXT, "contexts are pushed and not popped");
    entered.devices[entered.depth++] = (int)((char *)context - contexts);
    return 0;
}

int cuCtxPopCurrent_v2(void **context) {
    *context = &contexts[current_device()];
    entered.depth--;
    return 0;
}

int cuCtxGetDevice(int *device) {
    if (!entered.depth) return INVALID_CONTEXT;
    *device = current_device();
    return 0;
}

typedef struct Function {
    const HostKernel *kernel;
    int device;
    struct Function *next;
} Function;

static Function *functions;

int cuModuleLoadData(void **module, const void *data) {
    const Image *image = data;
    check_capture_mode();
    char path[4096];
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/stand-in-XXXXXX", folder ? folder : "/tmp");
    int file = mkstemp(path);
    REQUIRE(file >= 0 && write(file, image->library, image->bytes) == (ssize_t)image->bytes,
            "cannot write a module");
    close(file);
    *module = dlopen(path, RTLD_NOW);
    unlink(path);
    if (!*module) return INVALID_IMAGE;
    *(const Block **)dlsym(*module, "running_block") = &block;
    return 0;
}

int cuModuleGetFunction(void **found, void *module, const char *name) {
    const HostKernel *kernel = dlsym(module, name);
    if (!kernel) return NOT_FOUND;
    Function *function = *found = malloc(sizeof *function);
    REQUIRE(function, "out of memory");
    lock();
    *function = (Function){kernel, current_device(), functions};
    functions = function;
    unlock();
    return 0;
}

/* A word that is too large to be an iota's start must be an address that the device can follow. */
static void run(const void *arguments) {
    const Grid *grid = arguments;
    const HostKernel *kernel = grid->kernel;
    void *pointers[kernel->pointer_count];
    memcpy(pointers, grid->parameters, sizeof pointers);
    for (int i = 0; i < kernel->pointer_count; i++)
        if (grid->parameters[i] >= INT64_C(1) << 40 && !is_mapped(pointers[i]))
            pointers[i] = behind((DeviceAddress)grid->parameters[i], 0, grid->device);
    if (!run_grid(kernel, grid->blocks, (int)grid->threads, pointers,
                  grid->parameters + kernel->pointer_count))
        lose_the_context();
}

void grid_set(Grid *grid, const KernelNode *node) {
    const Function *function = node->function;
    const HostKernel *kernel = grid->kernel = function->kernel;
    grid->device = function->device, grid->blocks = node->grid[0], grid->threads = node->block[0];
    size_t pointer_bytes = (size_t)kernel->pointer_count * sizeof(void *);
    size_t number_bytes = (size_t)kernel->number_count * sizeof(int64_t);
    REQUIRE(function->device == current_device(), "a function belongs to another context");
    REQUIRE(node->grid[1] * node->grid[2] * node->block[1] * node->block[2] == 1 && !node->shared_bytes &&
                !node->extra,
            "a launch has more than is modelled");
    REQUIRE(grid->blocks >= 1 && grid->blocks <= INT32_MAX && grid->threads >= 1 &&
                grid->threads <= MOST_THREADS && (int)grid->threads <= kernel->most_threads &&
                pointer_bytes + number_bytes <= MOST_PARAMETER_BYTES,
            "a launch is past its limits");
    REQUIRE(grid->blocks % (unsigned)kernel->cluster == 0 &&
                kernel->cluster <= (capability() >= 90 ? MOST_BLOCKS_IN_A_CLUSTER : 1),
            "a grid is not whole clusters that this GPU can run");
    memcpy(grid->parameters, node->parameters[0], pointer_bytes);
    memcpy(grid->parameters + kernel->pointer_count, node->parameters[1], number_bytes);
}

void grid_queue(const Grid *grid, void *stream) {
    size_t count = (size_t)grid->kernel->pointer_count + (size_t)grid->kernel->number_count;
    queue_work(stream, run, grid, offsetof(Grid, parameters) + count * sizeof(int64_t));
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                   void **extra) {
    Grid grid;
    grid_set(&grid, &(KernelNode){function,
                                  {grid_x, grid_y, grid_z},
                                  {block_x, block_y, block_z},
                                  shared_bytes,
                                  parameters,
                                  .extra = extra});
    stand_in.launches++;
    grid_queue(&grid, stream);
    return 0;
}
