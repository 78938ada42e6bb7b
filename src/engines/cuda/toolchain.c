#include "engines/cuda/toolchain.h"

#include <inttypes.h>

#include "codegen/cache/loader.h"
#include "engines/cuda/compiler.h"
#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"

typedef struct CudaToolchain {
    Toolchain base;
    int device;
    GpuCompiler compiler;
} CudaToolchain;

static const char *identify(Toolchain *base) {
    CudaToolchain *toolchain = (CudaToolchain *)base;
    return gpu_compiler_find(base->cx, gpu_architecture(toolchain->device), &toolchain->compiler)
               ? toolchain->compiler.identity
               : NULL;
}

/* Returns the driver's status for the module, or else for a kernel that is still missing. */
static int open_module(Bytes image, const WantedKernels *kernels) {
    const Driver *driver = driver_library(NULL);
    void *module = NULL;
    int failure = driver->cuModuleLoadData(&module, image.data);
    if (failure) return failure;
    for (int i = 0; i < kernels->count; i++) {
        WantedKernel *kernel = kernels->items[i];
        int status =
            kernel->function ? 0 : driver->cuModuleGetFunction(&kernel->function, module, kernel->symbol);
        if (status) kernel->function = NULL, failure = status;
    }
    return failure;
}

static void open_entry(Toolchain *base __attribute__((unused)), const CacheEntry *entry,
                       const WantedKernels *kernels) {
    open_module(entry->contents, kernels);
}

static bool build_module(Toolchain *base, const DiskCache *cache __attribute__((unused)),
                         const WantedKernels *kernels, Bytes *image) {
    const CudaToolchain *toolchain = (CudaToolchain *)base;
    Unit unit = {.text = {.cx = base->cx}};
    for (int i = 0; i < kernels->count; i++)
        cuda_define(&unit, kernels->items[i]->source, kernels->items[i]->symbol);
    return context_ok(base->cx) && gpu_compile(base->cx, &toolchain->compiler, unit.text.data, image) &&
           gpu_check(open_module(*image, kernels), "load a kernel", base->cx->error);
}

bool gpu_load(Context *cx, int device, const GpuVariant *variants, int count, void **functions) {
    CudaToolchain toolchain = {{cx, context_format(cx, "GPU %d", device), .identify = identify,
                                .open = open_entry, .build = build_module},
                               .device = device};
    LIST(WantedKernel) wanted = {0};
    for (const GpuVariant *variant = variants; variant < variants + count; variant++) {
        const GpuKernel *kernel = variant->kernel;
        if (!kernel) continue;
        const char *text = context_format(cx, "%d %" PRIx64 " %d %d %d %d\n%s", variant->members,
                                          variant->misaligned, kernel->threads, kernel->cluster,
                                          kernel->pointers.count, kernel->numbers.count, kernel->text);
        if (!text || !LIST_PUSH(cx, wanted, (WantedKernel){text, .source = variant})) return false;
    }
    Loader *loader = loader_start(&toolchain.base, wanted.items, wanted.count);
    if (!loader || !loader_finish(loader)) return false;
    for (int i = 0, next = 0; i < count; i++)
        if (variants[i].kernel) functions[i] = wanted.items[next++].function;
    return true;
}
