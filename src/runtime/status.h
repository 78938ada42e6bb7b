/* How an error crosses the C API. */
#ifndef FUSEL_RUNTIME_STATUS_H
#define FUSEL_RUNTIME_STATUS_H

#include "base/error.h"
#include "base/thread_state.h"

/* Makes the error this thread's last, under the file's name unless `path` is NULL. Returns its status. */
fusel_status status_report(const Error *error, const char *path);
/* The same for an error that is only now put into words. */
PRINTF_LIKE(2) fusel_status status_fail(fusel_status status, const char *format, ...);
/* Hands a copy of `made` to the caller, to give to fusel_free. If it is NULL, reports the error. */
fusel_status status_give_text(const char *made, Error *error, char **text);

#define NULL_ARGUMENT() status_fail(FUSEL_MISUSE, "%s was given a null pointer", __func__)
#define OUT_OF_MEMORY() status_fail(FUSEL_NO_MEMORY, "out of memory")

#endif
