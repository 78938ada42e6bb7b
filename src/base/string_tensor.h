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
    StringHandle handle;
    memcpy(&handle, (const StringHandle *)handles + index, sizeof(StringHandle));
    return string_of(handle);
}

static inline bool bytes_equal(Bytes a, Bytes b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* These give NULL, with the error set, on failure. A copy has a NUL after it. */
StringHandle string_copy(Context *cx, Bytes bytes);
const StringHandle *strings_copy(Context *cx, const Bytes *strings, int64_t count);
/* Between handles and the elements of the public API. Neither copies the characters. */
const StringHandle *strings_to_handles(Context *cx, const Bytes *strings, int64_t count);
Bytes *strings_from_handles(Context *cx, const void *handles, int64_t count);

#endif
