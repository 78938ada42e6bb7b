#include "engines/cuda/toolchain.h"

#include "codegen/cache/loader.h"
#include "codegen/paste.h"
#include "engines/cuda/compiler.h"
#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"

typedef struct CudaToolchain {
    Toolchain base;
    Variant variant;
    GpuCompiler compiler;
} CudaToolchain;

static const char *identify(Toolchain *base) {
    CudaToolchain *toolchain = (CudaToolchain *)base;
    return gpu_compiler_find(base->cx, gpu_architecture(toolchain->variant.device), &toolchain->compiler)
               ? toolchain->compiler.identity
               : NULL;
}

/* Returns the driver's status for the module, or else for a kernel that is still missing. */
static int open_module(Bytes image, const WantedKernels *kernels) {
    const Driver *driver = driver_library();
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
    text_print(&unit.text, "#define PACKS_ARE_ALIGNED %d\n", toolchain->variant.aligned);
    for (int i = 0; i < kernels->count; i++) {
        const GpuKernel *kernel = kernels->items[i]->source;
        paste(&unit, kernel->support);
        text_print(&unit.text, "KERNEL(%s, %d, %d, %d) %s\n", kernels->items[i]->symbol, kernel->threads,
                   kernel->pointers.count, kernel->numbers.count, kernel->text);
    }
    return context_ok(base->cx) && gpu_compile(base->cx, &toolchain->compiler, unit.text.data, image) &&
           gpu_check(open_module(*image, kernels), "load a kernel", base->cx->error);
}

bool gpu_load(Context *cx, Variant variant, const GpuKernel *const *kernels, int count, void **functions) {
    CudaToolchain toolchain = {
        {cx, context_format(cx, "GPU %d", variant.device), identify, open_entry, build_module},
        .variant = variant};
    LIST(WantedKernel) wanted = {0};
    for (int i = 0; i < count; i++) {
        const GpuKernel *kernel = kernels[i];
        if (!kernel) continue;
        const char *text = context_format(cx, "%d %d %d %d\n%s", variant.aligned, kernel->threads,
                                          kernel->pointers.count, kernel->numbers.count, kernel->text);
        if (!text || !LIST_PUSH(cx, wanted, (WantedKernel){text, .source = kernel})) return false;
    }
    if (!load_kernels(&toolchain.base, wanted.items, wanted.count)) return false;
    for (int i = 0, next = 0; i < count; i++)
        if (kernels[i]) functions[i] = wanted.items[next++].function;
    return true;
}
