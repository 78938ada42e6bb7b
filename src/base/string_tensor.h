/* Inside fusel, an element of a string tensor is a handle: the address of its Bytes, or NULL for an empty
 * one. So a kernel moves strings as it moves numbers, and zeros are empty strings. Only the host follows a
 * handle. */
#ifndef FUSEL_BASE_STRING_TENSOR_H
#define FUSEL_BASE_STRING_TENSOR_H

#include "base/file.h"

typedef const Bytes *StringHandle;
_Static_assert(sizeof(StringHandle) == sizeof(uint64_t), "kernels move a handle as a uint64");

static inline Bytes string_of(StringHandle handle) {
    return handle ? *handle : (Bytes){"", 0};
}

static inline Bytes string_at(const void *handles, int64_t index) {
    return string_of(((const StringHandle *)handles)[index]);
}

static inline bool bytes_equal(Bytes a, Bytes b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* A copy, with a NUL after it. NULL, with the error set, on failure. */
static inline StringHandle string_copy(Context *cx, Bytes bytes) {
    Bytes *copy = context_alloc(cx, sizeof(Bytes) + bytes.size + 1, 1);
    if (copy) *copy = (Bytes){memcpy(copy + 1, bytes.data, bytes.size), bytes.size};
    return copy;
}

#endif
