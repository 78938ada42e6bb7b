/* A growing string in a context. When memory runs out the context's error is set and appending stops. */
#ifndef FUSEL_BASE_TEXT_H
#define FUSEL_BASE_TEXT_H

#include "base/context.h"

/* Starts as `(Text){.cx = cx}`. */
typedef struct Text {
    Context *cx;
    char *data; /* terminated; NULL until the first append */
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_put(Text *text, const char *string);
PRINTF_LIKE(2) void text_print(Text *text, const char *format, ...);

#endif
