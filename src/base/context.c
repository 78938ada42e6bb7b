#include "base/context.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread_state.h"

/* Under ASan the gaps between items are poisoned, so that an arena hides no overrun. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { GAP = 0 };
#endif

/* Blocks stay below the size at which malloc maps fresh pages, whose faults would dominate planning. */
enum { SMALLEST_BLOCK = 4 << 10, LARGEST_BLOCK = 96 << 10 };

struct ArenaBlock {
    ArenaBlock *next;
    alignas(CACHE_LINE) char data[];
};

struct Cleanup {
    Cleanup *next;
    void (*release)(void *);
    void *resource;
};

static char *add_block(Context *cx, size_t size) {
    ArenaBlock *block = interrupt_pending() ? NULL : memory_allocate(sizeof *block + size);
    if (!block) return NULL;
    block->next = cx->blocks;
    cx->blocks = block;
    cx->bytes += size;
    ASAN_POISON_MEMORY_REGION(block->data, size);
    return block->data;
}

static char *take(Context *cx, size_t size) {
    size = (size_t)round_up((int64_t)MAX(size, 1) + GAP, alignof(max_align_t));
    if (!cx->next || size > (size_t)(cx->end - cx->next)) {
        size_t block_size = CLAMP(cx->bytes / 2, SMALLEST_BLOCK, LARGEST_BLOCK);
        if (size > block_size / 2) return add_block(cx, size);
        char *block = add_block(cx, block_size);
        if (!block) return NULL;
        cx->next = block;
        cx->end = block + block_size;
    }
    cx->next += size;
    return cx->next - size;
}

static void *take_items(Context *cx, size_t count, size_t size) {
    size_t bytes = 0;
    char *items = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes <= PTRDIFF_MAX / 2) items = take(cx, bytes);
    if (!items) {
        error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for %zu items of %zu bytes", count, size);
        return NULL;
    }
    ASAN_UNPOISON_MEMORY_REGION(items, bytes);
    return items;
}

void *context_alloc(Context *cx, size_t count, size_t size) {
    void *items = take_items(cx, count, size);
    return items ? memset(items, 0, count * size) : NULL;
}

void *context_copy(Context *cx, const void *items, size_t count, size_t size) {
    void *copy = take_items(cx, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

char *context_string(Context *cx, const char *text, size_t length) {
    char *copy = context_alloc(cx, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

/* Most texts fit the first try, which costs less than measuring them with no buffer. */
char *context_format_list(Context *cx, const char *format, va_list args) {
    char first_try[512];
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(first_try, sizeof first_try, format, args) + 1;
    bool fits = size <= sizeof first_try;
    char *text = fits ? context_copy(cx, first_try, size, 1) : context_alloc(cx, size, 1);
    if (text && !fits) vsnprintf(text, size, format, again);
    va_end(again);
    return text;
}

char *context_format(Context *cx, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = context_format_list(cx, format, args);
    va_end(args);
    return text;
}

bool context_defer(Context *cx, void (*release)(void *), void *resource) {
    Cleanup *cleanup = NEW(cx, Cleanup);
    if (!cleanup) {
        release(resource);
        return false;
    }
    *cleanup = (Cleanup){cx->cleanups, release, resource};
    cx->cleanups = cleanup;
    return true;
}

void context_release(Context *cx) {
    /* The context may live in its own arena. */
    Context held = *cx;
    *cx = (Context){.error = held.error};
    for (Cleanup *cleanup = held.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->resource);
    for (ArenaBlock *block = held.blocks, *next; block; block = next) {
        next = block->next;
        memory_free(block);
    }
}

bool list_grow(Context *cx, void *items_pointer, int *capacity, size_t size) {
    if (*capacity > INT_MAX / 2) return error_set(cx->error, FUSEL_NO_MEMORY, "a list is too long");
    int wanted = *capacity ? *capacity * 2 : 8;
    void *old, *grown = take_items(cx, (size_t)wanted, size);
    if (!grown) return false;
    memcpy(&old, items_pointer, sizeof old);
    if (*capacity) memcpy(grown, old, (size_t)*capacity * size);
    memcpy(items_pointer, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}
