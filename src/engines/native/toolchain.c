#include "engines/native/toolchain.h"

#include <dlfcn.h>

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

typedef struct NativeToolchain {
    Toolchain base;
    const char *flags;
    Compiler compiler;
} NativeToolchain;

static const char *identify(Toolchain *base) {
    NativeToolchain *toolchain = (NativeToolchain *)base;
    if (!compiler_find(base->cx, &toolchain->compiler)) return NULL;
    return context_format(base->cx, "%s\n%s\n" SKIPPED_PASSES, toolchain->compiler.identity.data,
                          toolchain->flags);
}

/* Libraries stay open: a plan anywhere in the process may hold one of their functions. Returns why a kernel
 * is still missing, or NULL. */
static const char *open_library(const char *path, const WantedKernels *kernels) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return dlerror();
    const char *cause = NULL;
    for (int i = 0; i < kernels->count; i++) {
        WantedKernel *kernel = kernels->items[i];
        if (!kernel->function) kernel->function = dlsym(library, kernel->symbol);
        if (!kernel->function) cause = "a kernel is missing";
    }
    return cause;
}

static void open_entry(Toolchain *base __attribute__((unused)), const CacheEntry *entry,
                       const WantedKernels *kernels) {
    open_library(entry->path, kernels);
}

typedef struct NativeBuild {
    const NativeToolchain *toolchain;
    const WantedKernels *kernels;
    Bytes source;
    const char *arguments;
    File library;
} NativeBuild;

static bool write_source(Context *cx, NativeBuild *build) {
    Unit unit = {.text = {.cx = cx}};
    bool needs_libm = false;
    text_put(&unit.text, SKIPPED_PASSES);
    for (int i = 0; i < build->kernels->count; i++) {
        const WantedKernel *kernel = build->kernels->items[i];
        const CpuKernel *source = kernel->source;
        cpu_paste_support(&unit, source);
        text_print(&unit.text, "%sint %s(KERNEL_PARAMETERS) %s\n", source->attribute, kernel->symbol,
                   source->body);
        needs_libm |= source->uses_scalar_meaning;
    }
    build->source = (Bytes){unit.text.data, unit.text.length};
    build->arguments =
        context_format(cx, "%s " SOURCE_NAME "%s", build->toolchain->flags, needs_libm ? " -lm" : "");
    return context_ok(cx);
}

static bool build_in(Context *cx, const char *folder, void *argument) {
    NativeBuild *build = argument;
    const char *source = context_format(cx, "%s/" SOURCE_NAME, folder);
    const char *library = context_format(cx, "%s/" LIBRARY_NAME, folder);
    if (!source || !library || !file_write(cx, source, build->source) ||
        !compiler_run(cx, &build->toolchain->compiler, folder, build->arguments, LIBRARY_NAME))
        return false;
    const char *cause = open_library(library, build->kernels);
    if (!cause) return file_read(cx, library, &build->library);
    return error_set(cx->error, FUSEL_UNSUPPORTED,
                     "cannot load what the C compiler '%s' built: %s; the engine vm needs no compiler",
                     build->toolchain->compiler.name, cause);
}

static bool build_library(Toolchain *base, const DiskCache *cache, const WantedKernels *kernels,
                          Bytes *image) {
    NativeToolchain *toolchain = (NativeToolchain *)base;
    NativeBuild build = {toolchain, .kernels = kernels};
    toolchain->compiler.yields = base->is_background;
    if (!write_source(base->cx, &build) || !disk_cache_work(base->cx, cache, build_in, &build)) return false;
    *image = build.library.bytes;
    return true;
}

Toolchain *native_toolchain(Context *cx, Isa isa) {
    NativeToolchain toolchain = {{cx, context_format(cx, "%s\n%s", compiler_command(), isa_name(isa)),
                                  .identify = identify, .open = open_entry, .build = build_library},
                                 .flags = context_format(cx, BUILD_FLAGS " %s", native_isa_flags(isa))};
    return context_ok(cx) ? context_copy(cx, &toolchain, 1, sizeof toolchain) : NULL;
}
