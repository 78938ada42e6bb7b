/* An error is a status and a message. The first one is kept, since later ones follow from it. */
#ifndef FUSEL_BASE_ERROR_H
#define FUSEL_BASE_ERROR_H

#include <stdarg.h>

#include "fusel.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

/* The source node that something came from: for messages, `explain` and comments in generated code. */
typedef struct Origin {
    const char *name;
    const char *op;
    const char *fault; /* what it means if one of its steps faults, in place of the usual text; or NULL */
} Origin;

typedef struct Error {
    fusel_status status;
    char message[2048];
} Error;

static inline void error_clear(Error *error) {
    error->status = FUSEL_OK;
    error->message[0] = '\0';
}

/* These allocate nothing and return false. With an origin the message starts "node 'name' (Op): ". */
PRINTF_LIKE(3) bool error_set(Error *error, fusel_status status, const char *format, ...);
PRINTF_LIKE(4)
bool error_at(Error *error, fusel_status status, const Origin *origin, const char *format, ...);
bool error_at_list(Error *error, fusel_status status, const Origin *origin, const char *format, va_list args);
/* Puts "prefix: " before the message, as when a file's name is known only further up. */
bool error_prefix(Error *error, const char *prefix);
/* If the error is at the node `from`, puts it at `to` instead, and returns true. */
bool error_move(Error *error, const Origin *from, const Origin *to);

#endif
