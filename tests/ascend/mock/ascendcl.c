/* The mock of AscendCL. Its binaries are libraries from vendor.py. As on a chip, a launch is only queued, and
 * the host cannot touch the device's memory: that is mapped only while the mock itself uses it. */
#include <acl/acl.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../cores.h"

enum { MOST_ARGUMENTS = 512, MOST_ALLOCATIONS = 512, REFUSED = 100000 };

static const char *recent;
static bool started, has_device, has_stream;

static struct {
    char *start;
    size_t size;
} allocations[MOST_ALLOCATIONS];
static int allocation_count, unfreed;

/* There is one at a time. */
static struct {
    void *library;
    int file;
    PackedKernel *function;
    int wanted, given;
    int64_t arguments[MOST_ARGUMENTS];
    bool finalized;
    uint32_t queued_cores;
} kernel;

#define EXPECT(condition)        \
    do {                         \
        if (!(condition)) {      \
            recent = #condition; \
            return REFUSED;      \
        }                        \
    } while (0)

static void open_device_memory(bool open) {
    for (int i = 0; i < allocation_count; i++)
        mprotect(allocations[i].start, allocations[i].size, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static int allocation_with(const char *address, size_t size) {
    for (int i = 0; i < allocation_count; i++)
        if (address >= allocations[i].start && address + size <= allocations[i].start + allocations[i].size)
            return i;
    return -1;
}

aclError aclInit(const char *configuration) {
    EXPECT(!started && !configuration);
    started = true;
    return ACL_SUCCESS;
}

aclError aclFinalize(void) {
    EXPECT(started && !has_device);
    return ACL_SUCCESS;
}

const char *aclGetRecentErrMsg(void) {
    return recent;
}

aclError aclrtSetDevice(int32_t device) {
    EXPECT(started && device == 0);
    has_device = true;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t device) {
    EXPECT(device == 0 && !has_stream && !unfreed && !kernel.library);
    has_device = false;
    return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream *stream) {
    EXPECT(has_device);
    has_stream = true;
    *stream = &has_stream;
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
    EXPECT(stream == &has_stream);
    if (!kernel.queued_cores) return ACL_SUCCESS;
    open_device_memory(true);
    ((RunOnCores *)dlsym(kernel.library, "run_on_cores"))(kernel.function, (int)kernel.queued_cores,
                                                          kernel.arguments);
    open_device_memory(false);
    kernel.queued_cores = 0;
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream) {
    EXPECT(stream == &has_stream && !kernel.queued_cores);
    has_stream = false;
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy policy) {
    EXPECT(has_device && size > 0 && policy == ACL_MEM_MALLOC_HUGE_FIRST &&
           allocation_count < MOST_ALLOCATIONS);
    *address = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(*address != MAP_FAILED);
    allocations[allocation_count].start = *address;
    allocations[allocation_count++].size = size;
    unfreed++;
    return ACL_SUCCESS;
}

aclError aclrtFree(void *address) {
    int found = allocation_with(address, 1);
    EXPECT(found >= 0 && allocations[found].start == address);
    munmap(address, allocations[found].size);
    allocations[found].size = 0;
    unfreed--;
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind) {
    bool to_device = kind == ACL_MEMCPY_HOST_TO_DEVICE;
    EXPECT(size <= room && (allocation_with(to, size) >= 0) == to_device &&
           (allocation_with(from, size) >= 0) != to_device);
    open_device_memory(true);
    memcpy(to, from, size);
    open_device_memory(false);
    return ACL_SUCCESS;
}

aclError aclrtBinaryLoadFromData(const void *data, size_t size, const aclrtBinaryLoadOptions *options,
                                 aclrtBinHandle *binary) {
    EXPECT(has_device && !kernel.library && options && options->numOpt == 1);
    EXPECT(options->options->type == MOCK_OPTION_MAGIC &&
           options->options->value.magic == ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE);
    char path[64];
    kernel.file = memfd_create("kernel", 0);
    EXPECT(write(kernel.file, data, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", kernel.file);
    *binary = kernel.library = dlopen(path, RTLD_NOW);
    EXPECT(kernel.library);
    return ACL_SUCCESS;
}

aclError aclrtBinaryUnLoad(aclrtBinHandle binary) {
    EXPECT(binary == kernel.library && !kernel.queued_cores);
    dlclose(binary);
    close(kernel.file);
    kernel.library = NULL;
    return ACL_SUCCESS;
}

aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char *name, aclrtFuncHandle *function) {
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s.count", name);
    const int *count = dlsym(binary, symbol);
    EXPECT(count);
    kernel.wanted = *count;
    snprintf(symbol, sizeof symbol, "%s.packed", name);
    kernel.function = (PackedKernel *)dlsym(binary, symbol);
    *function = &kernel;
    return ACL_SUCCESS;
}

aclError aclrtKernelArgsInit(aclrtFuncHandle function, aclrtArgsHandle *arguments) {
    EXPECT(function == &kernel);
    kernel.given = kernel.finalized = 0;
    *arguments = kernel.arguments;
    return ACL_SUCCESS;
}

aclError aclrtKernelArgsAppend(aclrtArgsHandle arguments, void *value, size_t size,
                               aclrtParamHandle *parameter) {
    EXPECT(arguments == kernel.arguments && !kernel.finalized && size == sizeof(int64_t) &&
           kernel.given < MOST_ARGUMENTS);
    *parameter = memcpy(&kernel.arguments[kernel.given++], value, size);
    return ACL_SUCCESS;
}

aclError aclrtKernelArgsFinalize(aclrtArgsHandle arguments) {
    EXPECT(arguments == kernel.arguments);
    kernel.finalized = true;
    return ACL_SUCCESS;
}

aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t cores, aclrtStream stream,
                                     aclrtLaunchKernelCfg *configuration, aclrtArgsHandle arguments,
                                     void *reserved) {
    EXPECT(function == &kernel && cores > 0 && stream == &has_stream && arguments == kernel.arguments &&
           !reserved);
    EXPECT(kernel.finalized && kernel.given == kernel.wanted);
    EXPECT(!configuration ||
           (configuration->numAttrs == 1 && configuration->attrs->id == MOCK_ATTRIBUTE_SIMT_BYTES &&
            configuration->attrs->value.localMemorySize <= 216 << 10));
    kernel.queued_cores = cores;
    return ACL_SUCCESS;
}
