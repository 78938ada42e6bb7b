#include "base/string_tensor.h"

StringHandle string_copy(Context *cx, Bytes bytes) {
    Bytes *copy = context_alloc(cx, sizeof(Bytes) + bytes.size + 1, 1);
    if (copy) *copy = (Bytes){memcpy(copy + 1, bytes.data, bytes.size), bytes.size};
    return copy;
}

const StringHandle *strings_copy(Context *cx, const Bytes *strings, int64_t count) {
    StringHandle *handles = NEW_ARRAY(cx, StringHandle, count);
    for (int64_t i = 0; handles && i < count; i++)
        if (!(handles[i] = string_copy(cx, strings[i]))) return NULL;
    return handles;
}

const StringHandle *strings_to_handles(Context *cx, const Bytes *strings, int64_t count) {
    StringHandle *handles = NEW_ARRAY(cx, StringHandle, count);
    for (int64_t i = 0; handles && i < count; i++) handles[i] = &strings[i];
    return handles;
}

Bytes *strings_from_handles(Context *cx, const void *handles, int64_t count) {
    Bytes *strings = NEW_ARRAY(cx, Bytes, count);
    for (int64_t i = 0; strings && i < count; i++) strings[i] = string_at(handles, i);
    return strings;
}
