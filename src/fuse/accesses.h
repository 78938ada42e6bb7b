/* The reads and writes of a kernel, whether it is a nest or a library call. */
#ifndef FUSEL_FUSE_ACCESSES_H
#define FUSEL_FUSE_ACCESSES_H

#include "fuse/kernel.h"

typedef struct BufferAccess {
    Buffer **buffer; /* may be redirected */
    Step *step;      /* NULL in a library call */
    bool writes;
    int next; /* where the search goes on */
} BufferAccess;

/* Use as `for (BufferAccess access = {0}; next_access(nest, call, &access);)`. `call` may be NULL. */
bool next_access(const Nest *nest, LibraryCall *call, BufferAccess *access);

#endif
