#include "runtime/status.h"

static _Thread_local Error last;

fusel_status status_report(const Error *error, const char *path) {
    if (!error->status) return status_fail(FUSEL_INTERNAL, "a step failed and gave no reason");
    /* That is how an interrupt stops whatever works in a context. */
    if (error->status == FUSEL_NO_MEMORY && interrupt_pending())
        return status_fail(FUSEL_INTERRUPTED, "interrupted");
    if (!path) return status_fail(error->status, "%s", error->message);
    return status_fail(error->status, "%s: %s", path, error->message);
}

fusel_status status_fail(fusel_status status, const char *format, ...) {
    error_clear(&last);
    va_list args;
    va_start(args, format);
    error_at_list(&last, status, NULL, format, args);
    va_end(args);
    return status;
}

const char *fusel_error(void) {
    return last.message;
}

const char *fusel_version(void) {
    return FUSEL_VERSION_TEXT;
}
