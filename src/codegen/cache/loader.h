/* From the text of kernels to functions: found in this process, or in the disk cache, or else built.
 *
 * A kernel that several threads want is built by one of them. There is no lock, and a thread waits for others
 * only after it has finished what it took on, so neither threads nor a fork can leave one waiting for ever.
 */
#ifndef FUSEL_CODEGEN_CACHE_LOADER_H
#define FUSEL_CODEGEN_CACHE_LOADER_H

#include "codegen/cache/disk_cache.h"

typedef struct WantedKernel {
    const char *text;   /* all that tells it from the toolchain's other kernels */
    const void *source; /* for the toolchain */
    /* Set by the loader: */
    const char *symbol;      /* its name in an image */
    void *function;          /* valid for as long as the process lives */
    _Atomic(void *) *latest; /* where it appears once any thread has loaded it; as long-lived */
} WantedKernel;

typedef LIST(WantedKernel *) WantedKernels;

/* How one engine makes and opens code. An image holds all the kernels that were built together. */
typedef struct Toolchain Toolchain;

struct Toolchain {
    Context *cx;
    const char *setting; /* with a kernel's text, it names a function within this process */
    /* All that decides the code but for fusel's own text. Asked for only when a kernel is not loaded yet, and
     * before the two below. NULL on failure. */
    const char *(*identify)(Toolchain *toolchain);
    /* Sets the functions that a cached image has. If it cannot be opened, they are built again. */
    void (*open)(Toolchain *toolchain, const CacheEntry *entry, const WantedKernels *kernels);
    /* Sets all the functions, from one new image. */
    bool (*build)(Toolchain *toolchain, const DiskCache *cache, const WantedKernels *kernels, Bytes *image);
    bool is_background; /* set by the loader: a build should take only processors that are idle */
};

/* The kernels must last as long as the toolchain's context, which holds this. */
typedef struct Loader Loader;

/* Sets the functions that need no build. NULL on failure. */
Loader *loader_start(Toolchain *toolchain, WantedKernel *kernels, int count);
/* Sets the rest. It reads no environment variable, and may run on another thread. An interrupt stops it. */
bool loader_finish(Loader *loader);
/* Says that loader_finish will come in the background, where nobody waits for it. False if there is no need:
 * each missing kernel has been promised. */
bool loader_promise(Loader *loader);

#endif
