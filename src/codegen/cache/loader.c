#include "codegen/cache/loader.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/thread_state.h"
#include "codegen/paste.h"

enum { BUCKETS = 1024, POLL_NANOSECONDS = 1000000 };

/* A kernel that this process has wanted. Entries are only ever added. */
typedef struct KnownKernel {
    struct KnownKernel *next;
    uint64_t hash;
    _Atomic(void *) function;
    _Atomic pid_t builder;  /* the process in which a thread is at work on it, so a fork frees it; or 0 */
    _Atomic pid_t promiser; /* the same for a thread that will be */
    char key[];
} KnownKernel;

static _Atomic(KnownKernel *) known_kernels[BUCKETS];

struct Loader {
    Toolchain *toolchain;
    Context *cx;
    WantedKernel *kernels;
    int count;
    KnownKernel **known; /* by kernel, as is the next */
    Digest *digests;
    const char *identity;
    DiskCache cache;
    WantedKernels taken; /* has room for all */
};

static KnownKernel *search(KnownKernel *entry, uint64_t hash, const char *key) {
    while (entry && (entry->hash != hash || strcmp(entry->key, key) != 0)) entry = entry->next;
    return entry;
}

/* The one entry with this key. NULL when memory runs out. */
static KnownKernel *intern(Context *cx, const char *key) {
    size_t bytes = strlen(key) + 1;
    uint64_t hash = hash_bytes(0, key, bytes);
    _Atomic(KnownKernel *) *bucket = &known_kernels[hash % BUCKETS];
    KnownKernel *first = *bucket, *found = search(first, hash, key);
    if (found) return found;
    KnownKernel *entry = memory_allocate(sizeof *entry + bytes);
    if (!entry) {
        error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for the table of kernels");
        return NULL;
    }
    *entry = (KnownKernel){.next = first, .hash = hash};
    memcpy(entry->key, key, bytes);
    while (!found && !atomic_compare_exchange_weak(bucket, &entry->next, entry))
        found = search(entry->next, hash, key);
    if (found) memory_free(entry);
    return found ? found : entry;
}

/* Takes the functions that are loaded by now. Returns whether that is all of them. */
static bool recall(Loader *loader) {
    bool all = true;
    for (int i = 0; i < loader->count; i++) {
        loader->kernels[i].function = loader->known[i]->function;
        all &= loader->kernels[i].function != NULL;
    }
    return all;
}

static bool name_on_disk(Loader *loader, WantedKernel *kernel) {
    if (kernel->symbol) return true;
    const char *setting = context_format(loader->cx, "fusel %s\n%s\n%s\n", FUSEL_VERSION_TEXT,
                                         pasted_files_digest, loader->identity);
    if (!setting) return false;
    Digest *digest = &loader->digests[kernel - loader->kernels];
    *digest = digest_of((Bytes[]){{setting, strlen(setting)}, {kernel->text, strlen(kernel->text)}}, 2);
    kernel->symbol = context_format(loader->cx, "kernel_%s", digest_text(digest).text);
    return kernel->symbol != NULL;
}

static bool build(Loader *loader, const WantedKernels *kernels) {
    Context *cx = loader->cx;
    WantedKernels missing = {0};
    LIST(Digest) keys = {0};
    for (int i = 0; i < kernels->count; i++) {
        WantedKernel *kernel = kernels->items[i];
        if (kernel->function) continue;
        if (!LIST_PUSH(cx, missing, kernel) ||
            !LIST_PUSH(cx, keys, loader->digests[kernel - loader->kernels]))
            return false;
    }
    Bytes image;
    if (!missing.count) return true;
    if (!loader->toolchain->build(loader->toolchain, &loader->cache, &missing, &image)) return false;
    disk_cache_store(cx, &loader->cache, keys.items, keys.count, image);
    return context_ok(cx);
}

static bool find_on_disk(Loader *loader, const WantedKernels *kernels) {
    for (int i = 0; i < kernels->count; i++)
        if (!name_on_disk(loader, kernels->items[i])) return false;
    for (int i = 0; i < kernels->count; i++) {
        const WantedKernel *kernel = kernels->items[i];
        const Digest *digest = &loader->digests[kernel - loader->kernels];
        CacheEntry entry;
        if (!kernel->function && disk_cache_find(loader->cx, &loader->cache, digest, &entry))
            loader->toolchain->open(loader->toolchain, &entry, kernels);
    }
    return context_ok(loader->cx);
}

/* Loads the kernels that no other thread is at work on. A build in the background claims none, since on a
 * busy machine it may take any time. */
static bool load_unclaimed(Loader *loader, bool may_build) {
    WantedKernels *taken = &loader->taken;
    pid_t own = getpid();
    bool claims = !loader->toolchain->is_background;
    taken->count = 0;
    for (int i = 0; i < loader->count; i++) {
        KnownKernel *known = loader->known[i];
        if (loader->kernels[i].function || (claims && atomic_exchange(&known->builder, own) == own)) continue;
        loader->kernels[i].function = known->function;
        taken->items[taken->count++] = &loader->kernels[i];
    }
    bool loaded = find_on_disk(loader, taken) && (!may_build || build(loader, taken));
    for (int i = 0; i < taken->count; i++) {
        KnownKernel *known = loader->known[taken->items[i] - loader->kernels];
        if (taken->items[i]->function) known->function = taken->items[i]->function;
        if (claims) known->builder = 0;
    }
    return loaded;
}

Loader *loader_start(Toolchain *toolchain, WantedKernel *kernels, int count) {
    Context *cx = toolchain->cx;
    Loader *loader = NEW(cx, Loader);
    if (!loader) return NULL;
    *loader = (Loader){toolchain, cx, kernels, count, .known = NEW_ARRAY(cx, KnownKernel *, count)};
    if (!context_ok(cx)) return NULL;
    for (int i = 0; i < count; i++) {
        const char *key = context_format(cx, "%s\n%s", toolchain->setting, kernels[i].text);
        if (!key || !(loader->known[i] = intern(cx, key))) return NULL;
        kernels[i].latest = &loader->known[i]->function;
    }
    if (recall(loader)) return loader;
    loader->taken.items = NEW_ARRAY(cx, WantedKernel *, count);
    loader->digests = NEW_ARRAY(cx, Digest, count);
    loader->identity = toolchain->identify(toolchain);
    if (!context_ok(cx) || !disk_cache_open(cx, &loader->cache) || !load_unclaimed(loader, false))
        return NULL;
    recall(loader);
    return loader;
}

bool loader_finish(Loader *loader) {
    while (!recall(loader) && load_unclaimed(loader, true) && !recall(loader)) {
        if (interrupt_pending()) {
            error_set(loader->cx->error, FUSEL_INTERRUPTED, "interrupted");
            break;
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    for (int i = 0; i < loader->count; i++) loader->known[i]->promiser = 0;
    return context_ok(loader->cx);
}

bool loader_promise(Loader *loader) {
    pid_t own = getpid();
    bool needed = false;
    loader->toolchain->is_background = true;
    for (int i = 0; i < loader->count; i++)
        if (!loader->kernels[i].function) needed |= atomic_exchange(&loader->known[i]->promiser, own) != own;
    return needed;
}
