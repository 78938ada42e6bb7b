#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

static bool reserve(Text *text, size_t more) {
    if (text->length + more < text->capacity) return true;
    if (text->cx->error->status == FUSEL_NO_MEMORY) return false;
    size_t capacity = MAX(2 * (text->length + more), 256);
    char *grown = context_alloc(text->cx, capacity, 1);
    if (!grown) return false;
    if (text->data) memcpy(grown, text->data, text->length);
    text->data = grown;
    text->capacity = capacity;
    return true;
}

void text_append(Text *text, const char *bytes, size_t length) {
    if (!reserve(text, length)) return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_put(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_print(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (!reserve(text, length)) return;
    va_start(args, format);
    vsnprintf(text->data + text->length, length + 1, format, args);
    va_end(args);
    text->length += length;
}
