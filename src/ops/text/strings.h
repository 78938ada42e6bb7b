/* Making the strings that host operators give, which last until the run ends. */
#ifndef FUSEL_OPS_TEXT_STRINGS_H
#define FUSEL_OPS_TEXT_STRINGS_H

#include "base/utf8.h"
#include "ops/host/dense.h"
#include "ops/text/regex.h"

typedef LIST(Bytes) Pieces;

/* Appends to `result` what one string becomes. False on failure. */
typedef bool Rewriter(Hosting *hosting, Bytes string, const void *how, Text *result);

/* Output 0 is input 0 with each string rewritten. */
bool rewrite_strings(Hosting *hosting, Rewriter *rewrite, const void *how);
/* Output 0 says which strings of input 0 match. */
bool match_strings(Hosting *hosting, const Regex *regex);
/* Sets an element to a copy of the text, and empties that. */
bool take_string(Text *text, StringHandle *element);
/* A list of the pieces, as an output. */
bool put_pieces(Hosting *hosting, int output, Pieces pieces);

static inline bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

Bytes strip_blanks(Bytes string);
/* As Python's split: an empty separator stands for any run of blanks. With `most` negative there is no limit.
 */
bool split_string(Context *cx, Bytes string, Bytes separator, int64_t most, Pieces *pieces);
/* False, with no error, unless the whole string is such a number, but for blanks around it. */
bool parse_number(Context *cx, Bytes string, DType dtype, Scalar *number);

/* `how` points to a CaseRule. */
typedef struct CaseRule {
    bool upper, ascii_only;
} CaseRule;
Rewriter change_case;

#endif
