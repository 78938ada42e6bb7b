/* A context is an arena and a place for errors. What it hands out lives until context_release,
 * so an error path frees nothing. */
#ifndef FUSEL_BASE_CONTEXT_H
#define FUSEL_BASE_CONTEXT_H

#include "base/error.h"

typedef struct ArenaBlock ArenaBlock;
typedef struct Cleanup Cleanup;

/* Starts as `(Context){.error = &error}`. */
typedef struct Context {
    Error *error;
    ArenaBlock *blocks;
    Cleanup *cleanups;
    char *next, *end; /* the free part of the current block */
    size_t bytes;     /* held in all */
    /* For base/file.h: */
    struct FileRecord *files; /* those that have been read into it */
    struct SpentBytes *spent; /* parts of them that have been decoded into copies */
    bool maps_files;
} Context;

/* Zeroed and aligned for any scalar. When memory runs out: NULL, with the error set. */
void *context_alloc(Context *cx, size_t count, size_t size);
void *context_copy(Context *cx, const void *items, size_t count, size_t size);
/* A terminated copy of `length` bytes. */
char *context_string(Context *cx, const char *text, size_t length);
PRINTF_LIKE(2) char *context_format(Context *cx, const char *format, ...);
char *context_format_list(Context *cx, const char *format, va_list args);
/* Calls `release(resource)` when the context is released, or now if that cannot be arranged. */
bool context_defer(Context *cx, void (*release)(void *), void *resource);
void context_release(Context *cx);

static inline bool context_ok(const Context *cx) {
    return cx->error->status == FUSEL_OK;
}

#define NEW(cx, Type) ((Type *)context_alloc(cx, 1, sizeof(Type)))
#define NEW_ARRAY(cx, Type, count) ((Type *)context_alloc(cx, (size_t)(count), sizeof(Type)))

/* A growing array in a context; starts zeroed. LIST_PUSH is false when memory runs out. */
#define LIST(Type)           \
    struct {                 \
        Type *items;         \
        int count, capacity; \
    }
#define LIST_PUSH(cx, list, ...)                                               \
    (((list).count < (list).capacity ||                                        \
      list_grow(cx, &(list).items, &(list).capacity, sizeof *(list).items)) && \
     ((list).items[(list).count] = (__VA_ARGS__), (list).count++, true))
bool list_grow(Context *cx, void *items_pointer, int *capacity, size_t size);

#endif
