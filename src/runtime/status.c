#include "runtime/status.h"

#include <string.h>

#include "runtime/storage.h"

static _Thread_local Error last;

fusel_status status_report(const Error *error, const char *path) {
    if (!error->status) return status_fail(FUSEL_INTERNAL, "a step failed and gave no reason");
    if (!path) return status_fail(error->status, "%s", error->message);
    return status_fail(error->status, "%s: %s", path, error->message);
}

fusel_status status_fail(fusel_status status, const char *format, ...) {
    error_clear(&last);
    /* That is how an interrupt stops whatever allocates. */
    if (status == FUSEL_NO_MEMORY && interrupt_pending()) {
        error_set(&last, FUSEL_INTERRUPTED, "interrupted");
        return FUSEL_INTERRUPTED;
    }
    va_list args;
    va_start(args, format);
    error_at_list(&last, status, NULL, format, args);
    va_end(args);
    return status;
}

fusel_status status_give_text(const char *made, Error *error, char **text) {
    size_t size = made ? strlen(made) + 1 : 0;
    *text = made && !error->status ? storage_allocate((int64_t)size, error) : NULL;
    if (!*text) return status_report(error, NULL);
    memcpy(*text, made, size);
    return FUSEL_OK;
}

const char *fusel_error(void) {
    return last.message;
}

const char *fusel_version(void) {
    return FUSEL_VERSION_TEXT;
}
