#include "engines/native/loader.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "codegen/cache/disk_cache.h"
#include "engines/native/compiler.h"
#include "engines/native/native.h"

/* Start files, libraries and the linker's plugin would add half to the time of a small build. */
#define BUILD_FLAGS                                                                                          \
    "-std=gnu11 -O2 -ffp-contract=off -fno-math-errno -fno-stack-protector -fno-asynchronous-unwind-tables " \
    "-w -pipe -fPIC -shared -ffreestanding -nostdlib -fno-use-linker-plugin -s"
/* These passes take a third of gcc's time, and find little in code that is on vectors already. */
#define SKIPPED_PASSES                                                                              \
    "#ifndef __clang__\n#pragma GCC optimize(\"fp-contract=off,no-math-errno,"                      \
    "no-code-hoisting,no-crossjumping,no-cse-follow-jumps,no-dse,no-gcse,no-if-conversion,"         \
    "no-if-conversion2,no-rerun-cse-after-loop,no-schedule-insns2,no-shrink-wrap,no-store-merging," \
    "no-thread-jumps,no-tree-bit-ccp,no-tree-dominator-opts,no-tree-loop-distribute-patterns,"      \
    "no-tree-pre,no-tree-pta,no-tree-reassoc,no-tree-sink,no-tree-slsr,no-tree-tail-merge,"         \
    "no-tree-vectorize,no-tree-vrp\")\n#endif\n"
#define SOURCE_NAME "kernels.c"
#define LIBRARY_NAME "kernels.so"

/* The kernels that this process has loaded. Entries are only ever added, so it needs no lock, which a fork
 * could leave held. */
typedef struct Loaded {
    struct Loaded *next;
    KernelFunction *function;
    char key[];
} Loaded;

enum { BUCKETS = 1024 };
static _Atomic(Loaded *) loaded[BUCKETS];

/* One body that is not loaded yet. */
typedef struct Missing {
    const CpuKernel *source;
    const char *key; /* in this process */
    Digest digest;   /* on disk */
    const char *symbol;
    KernelFunction *function;
} Missing;

typedef struct Loader {
    Context *cx;
    const char *flags;
    Compiler compiler;
    DiskCache cache;
    LIST(Missing) missing;
} Loader;

static _Atomic(Loaded *) *bucket_of(const char *key) {
    return &loaded[hash_bytes(0, key, strlen(key)) % BUCKETS];
}

static KernelFunction *recall(const char *key) {
    for (const Loaded *entry = *bucket_of(key); entry; entry = entry->next)
        if (strcmp(entry->key, key) == 0) return entry->function;
    return NULL;
}

static bool remember(Context *cx, const Missing *kernel) {
    size_t key_bytes = strlen(kernel->key) + 1;
    Loaded *entry = memory_allocate(sizeof *entry + key_bytes);
    if (!entry) return error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for the table of kernels");
    _Atomic(Loaded *) *bucket = bucket_of(kernel->key);
    memcpy(entry->key, kernel->key, key_bytes);
    entry->function = kernel->function;
    entry->next = *bucket;
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry)) continue;
    return true;
}

/* Libraries stay open: a plan anywhere in the process may hold one of their functions. */
static KernelFunction *open_kernel(const char *path, const Missing *kernel) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library ? (KernelFunction *)dlsym(library, kernel->symbol) : NULL;
}

/* All that decides the machine code: the version, the compiler, its flags, the pasted text and the body. */
static bool name_on_disk(Loader *loader, Missing *kernel) {
    const char *key = context_format(loader->cx, "fusel %s\n%s\n%s\n" SKIPPED_PASSES "%s\n%s",
                                     FUSEL_VERSION_TEXT, loader->compiler.identity.data, loader->flags,
                                     pasted_files_digest, kernel->source->body);
    if (!key) return false;
    kernel->digest = digest_of(&(Bytes){key, strlen(key)}, 1);
    kernel->symbol = context_format(loader->cx, "kernel_%s", digest_text(&kernel->digest).text);
    return context_ok(loader->cx);
}

static bool write_source(Loader *loader, const char *path, bool *needs_libm) {
    Unit unit = {.text = {.cx = loader->cx}};
    text_put(&unit.text, SKIPPED_PASSES);
    for (int i = 0; i < loader->missing.count; i++) {
        const Missing *kernel = &loader->missing.items[i];
        if (kernel->function) continue;
        cpu_paste_support(&unit, kernel->source);
        text_print(&unit.text, "%sint %s(KERNEL_PARAMETERS) %s\n", kernel->source->attribute, kernel->symbol,
                   kernel->source->body);
        *needs_libm |= kernel->source->uses_scalar_meaning;
    }
    return context_ok(loader->cx) && file_write(loader->cx, path, (Bytes){unit.text.data, unit.text.length});
}

/* Takes the new library's kernels, and stores it under each one's name. */
static bool adopt(Loader *loader, const char *path) {
    Context *cx = loader->cx;
    LIST(Digest) keys = {0};
    for (int i = 0; i < loader->missing.count; i++) {
        Missing *kernel = &loader->missing.items[i];
        if (kernel->function) continue;
        kernel->function = open_kernel(path, kernel);
        const char *cause = kernel->function ? NULL : dlerror();
        if (!kernel->function)
            return error_set(
                cx->error, FUSEL_UNSUPPORTED,
                "cannot load what the C compiler '%s' built: %s; the engine vm needs no compiler",
                compiler_command(), cause ? cause : "a kernel is missing");
        if (!LIST_PUSH(cx, keys, kernel->digest)) return false;
    }
    File library;
    if (!file_read(cx, path, &library)) return false;
    disk_cache_store(cx, &loader->cache, keys.items, keys.count, library.bytes);
    return context_ok(cx);
}

static bool build(Loader *loader) {
    Context *cx = loader->cx;
    const char *folder = disk_cache_work_folder(cx, &loader->cache);
    const char *source = folder ? context_format(cx, "%s/" SOURCE_NAME, folder) : NULL;
    const char *library = source ? context_format(cx, "%s/" LIBRARY_NAME, folder) : NULL;
    bool needs_libm = false;
    if (!library || !write_source(loader, source, &needs_libm)) return false;
    const char *arguments =
        context_format(cx, "%s " SOURCE_NAME "%s", loader->flags, needs_libm ? " -lm" : "");
    return arguments && compiler_run(cx, &loader->compiler, folder, arguments, LIBRARY_NAME) &&
           adopt(loader, library);
}

static bool load_missing(Loader *loader) {
    Context *cx = loader->cx;
    if (!compiler_find(cx, &loader->compiler) || !disk_cache_open(cx, &loader->cache)) return false;
    bool all_found = true;
    for (int i = 0; i < loader->missing.count; i++) {
        Missing *kernel = &loader->missing.items[i];
        CacheEntry entry;
        if (!name_on_disk(loader, kernel)) return false;
        if (disk_cache_find(cx, &loader->cache, &kernel->digest, &entry))
            kernel->function = open_kernel(entry.path, kernel);
        all_found &= kernel->function != NULL;
    }
    if (!context_ok(cx) || (!all_found && !build(loader))) return false;
    for (int i = 0; i < loader->missing.count; i++)
        if (!remember(cx, &loader->missing.items[i])) return false;
    return true;
}

bool native_load(Context *cx, Isa isa, NativeKernel *const *kernels, int count) {
    Loader loader = {.cx = cx, .flags = context_format(cx, BUILD_FLAGS " %s", native_isa_flags(isa))};
    char **keys = NEW_ARRAY(cx, char *, count);
    if (!keys || !loader.flags) return false;
    Map listed = {0};
    for (int i = 0; i < count; i++) {
        keys[i] =
            context_format(cx, "%s\n%s\n%s", compiler_command(), isa_name(isa), kernels[i]->source.body);
        if (!keys[i]) return false;
        if (recall(keys[i]) || map_get(&listed, keys[i], strlen(keys[i]))) continue;
        if (!map_put(cx, &listed, keys[i], strlen(keys[i]), keys[i]) ||
            !LIST_PUSH(cx, loader.missing, (Missing){.source = &kernels[i]->source, .key = keys[i]}))
            return false;
    }
    if (loader.missing.count && !load_missing(&loader)) return false;
    for (int i = 0; i < count; i++) kernels[i]->function = recall(keys[i]);
    return true;
}
