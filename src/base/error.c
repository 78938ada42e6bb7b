#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* A name from a model must not steer the terminal that shows the message. */
static void mask_control_characters(char *text) {
    for (; *text; text++)
        if (((unsigned char)*text < ' ' && *text != '\n') || *text == '\x7f') *text = '?';
}

bool error_at_list(Error *error, fusel_status status, const Origin *origin, const char *format,
                   va_list args) {
    if (error->status) return false;
    error->status = status;
    int used = 0;
    if (origin)
        used = snprintf(error->message, sizeof error->message, "node '%.300s' (%.100s): ", origin->name,
                        origin->op);
    vsnprintf(error->message + used, sizeof error->message - (size_t)used, format, args);
    mask_control_characters(error->message);
    return false;
}

bool error_at(Error *error, fusel_status status, const Origin *origin, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_at_list(error, status, origin, format, args);
    va_end(args);
    return false;
}

bool error_set(Error *error, fusel_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_at_list(error, status, NULL, format, args);
    va_end(args);
    return false;
}

bool error_prefix(Error *error, const char *prefix) {
    Error cause = *error;
    error_clear(error);
    return error_set(error, cause.status, "%s: %s", prefix, cause.message);
}

bool error_move(Error *error, const Origin *from, const Origin *to) {
    Error heading = {0}, cause = *error;
    error_at(&heading, cause.status, from, "%s", "");
    size_t length = strlen(heading.message);
    if (strncmp(cause.message, heading.message, length) != 0) return false;
    error_clear(error);
    return !error_at(error, cause.status, to, "%s", cause.message + length);
}
