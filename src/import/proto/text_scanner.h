/* The tokens of protobuf's text form. What can fail is false with the error set, and leaves the scanner
 * at the place to blame. */
#ifndef FUSEL_IMPORT_PROTO_TEXT_SCANNER_H
#define FUSEL_IMPORT_PROTO_TEXT_SCANNER_H

#include "base/file.h"

typedef struct Scanner {
    Context *cx;
    const char *start, *at, *end;
} Scanner;

enum { END_OF_TEXT = -1 };

/* Skips blanks and comments, and gives the next character without taking it. */
int scan_peek(Scanner *scanner);
/* Takes the next character if it is this one. */
bool scan_accept(Scanner *scanner, int character);
/* A name or a number without its sign; empty if neither comes next. */
Bytes scan_word(Scanner *scanner);
/* One quoted string, or several in a row, unescaped into the context. */
bool scan_string(Scanner *scanner, Bytes *value);
/* From -2^63 to 2^64 - 1, as its bits. */
bool scan_integer(Scanner *scanner, int64_t *value);
bool scan_real(Scanner *scanner, double *value);

/* Fails with "expected `what`, found ...". */
bool scan_expected(Scanner *scanner, const char *what);
/* Puts the line and column before the error's message. */
void scan_locate_error(const Scanner *scanner);

/* UTF-8 without a byte order mark, from UTF-8 or from UTF-16 that has one. Other bytes are left alone. */
bool text_to_utf8(Context *cx, Bytes *text);

#endif
