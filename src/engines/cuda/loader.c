#include "engines/cuda/loader.h"

#include <pthread.h>
#include <string.h>

#include "base/map.h"
#include "codegen/cache/disk_cache.h"
#include "codegen/paste.h"
#include "engines/cuda/compiler.h"
#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"

/* The functions that this process has loaded, by device and then by digest. The lock is held through a build,
 * so that threads which want the same kernel build it once. */
static struct {
    pthread_mutex_t lock;
    Context cx; /* its error is that of whoever holds the lock */
    Map functions[MAX_GPUS];
} loaded = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* One kernel that is not loaded yet. */
typedef struct MissingKernel {
    const GpuKernel *kernel;
    Digest digest;
    const char *symbol;
    void *function;
} MissingKernel;

typedef struct CudaLoader {
    Context *cx;
    Variant variant;
    GpuCompiler compiler;
    DiskCache cache;
    LIST(MissingKernel) missing;
} CudaLoader;

static bool digest_kernel(const CudaLoader *loader, const GpuKernel *kernel, Digest *digest) {
    const char *setting =
        context_format(loader->cx, "fusel %s\n%s\n%s\n%d %d %d %d\n", FUSEL_VERSION_TEXT,
                       loader->compiler.identity, pasted_files_digest, loader->variant.aligned,
                       kernel->threads, kernel->pointers.count, kernel->numbers.count);
    if (setting)
        *digest = digest_of((Bytes[]){{setting, strlen(setting)}, {kernel->text, strlen(kernel->text)}}, 2);
    return setting != NULL;
}

static void *recall(const CudaLoader *loader, const Digest *digest) {
    return map_get(&loaded.functions[loader->variant.device], digest, sizeof *digest);
}

/* An image holds all the kernels that were built together, so it may have several of those that are missing.
 */
static bool adopt(CudaLoader *loader, Bytes image, Error *error) {
    const Driver *driver = driver_library();
    void *module = NULL;
    if (!gpu_check(driver->cuModuleLoadData(&module, image.data), "load a kernel", error)) return false;
    for (MissingKernel *kernel = loader->missing.items;
         kernel < loader->missing.items + loader->missing.count; kernel++) {
        int status =
            kernel->function ? 0 : driver->cuModuleGetFunction(&kernel->function, module, kernel->symbol);
        if (status) kernel->function = NULL;
        if (status == DRIVER_OUT_OF_MEMORY) return gpu_check(status, "load a kernel", error);
    }
    return true;
}

static bool build(CudaLoader *loader) {
    Context *cx = loader->cx;
    Unit unit = {.text = {.cx = cx}};
    LIST(Digest) keys = {0};
    text_print(&unit.text, "#define PACKS_ARE_ALIGNED %d\n", loader->variant.aligned);
    for (int i = 0; i < loader->missing.count; i++) {
        const MissingKernel *missing = &loader->missing.items[i];
        const GpuKernel *kernel = missing->kernel;
        if (missing->function) continue;
        paste(&unit, kernel->support);
        text_print(&unit.text, "KERNEL(%s, %d, %d, %d) %s\n", missing->symbol, kernel->threads,
                   kernel->pointers.count, kernel->numbers.count, kernel->text);
        if (!LIST_PUSH(cx, keys, missing->digest)) return false;
    }
    if (!keys.count) return true;
    Bytes image;
    if (!context_ok(cx) || !gpu_compile(cx, &loader->compiler, unit.text.data, &image) ||
        !adopt(loader, image, cx->error))
        return false;
    disk_cache_store(cx, &loader->cache, keys.items, keys.count, image);
    return context_ok(cx);
}

static bool remember(const CudaLoader *loader, const MissingKernel *kernel) {
    if (!kernel->function)
        return error_set(loader->cx->error, FUSEL_INTERNAL, "a kernel is missing from its build");
    const Digest *key = context_copy(&loaded.cx, &kernel->digest, 1, sizeof *key);
    return key &&
           map_put(&loaded.cx, &loaded.functions[loader->variant.device], key, sizeof *key, kernel->function);
}

static bool load_missing(CudaLoader *loader) {
    if (!disk_cache_open(loader->cx, &loader->cache)) return false;
    for (int i = 0; i < loader->missing.count; i++) {
        const MissingKernel *kernel = &loader->missing.items[i];
        CacheEntry entry;
        /* What the driver refuses is built again. */
        if (!kernel->function && disk_cache_find(loader->cx, &loader->cache, &kernel->digest, &entry))
            adopt(loader, entry.contents, &(Error){0});
    }
    if (!context_ok(loader->cx) || !build(loader)) return false;
    for (int i = 0; i < loader->missing.count; i++)
        if (!remember(loader, &loader->missing.items[i])) return false;
    return true;
}

static bool load(CudaLoader *loader, const GpuKernel *const *kernels, int count, void **functions) {
    Context *cx = loader->cx;
    Digest *digests = NEW_ARRAY(cx, Digest, count);
    Map listed = {0};
    if (!digests) return false;
    for (int i = 0; i < count; i++) {
        Digest *digest = &digests[i];
        if (!kernels[i]) continue;
        if (!digest_kernel(loader, kernels[i], digest)) return false;
        if (recall(loader, digest) || map_get(&listed, digest, sizeof *digest)) continue;
        MissingKernel missing = {kernels[i], *digest,
                                 .symbol = context_format(cx, "kernel_%s", digest_text(digest).text)};
        if (!missing.symbol || !map_put(cx, &listed, digest, sizeof *digest, digest) ||
            !LIST_PUSH(cx, loader->missing, missing))
            return false;
    }
    if (loader->missing.count && !load_missing(loader)) return false;
    for (int i = 0; i < count; i++)
        if (kernels[i]) functions[i] = recall(loader, &digests[i]);
    return true;
}

bool gpu_load(Context *cx, Variant variant, const GpuKernel *const *kernels, int count, void **functions) {
    CudaLoader loader = {.cx = cx, .variant = variant};
    if (!gpu_compiler_find(cx, gpu_architecture(variant.device), &loader.compiler)) return false;
    pthread_mutex_lock(&loaded.lock);
    loaded.cx.error = cx->error;
    bool done = load(&loader, kernels, count, functions);
    pthread_mutex_unlock(&loaded.lock);
    return done;
}
