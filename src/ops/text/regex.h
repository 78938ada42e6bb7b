/* Regular expressions in RE2's syntax, on UTF-8. PCRE2 runs them, and is opened when the first is compiled.
 * Errors name `origin`. */
#ifndef FUSEL_OPS_TEXT_REGEX_H
#define FUSEL_OPS_TEXT_REGEX_H

#include "base/file.h"
#include "base/text.h"

typedef struct Regex Regex;

/* It lives as long as the context, and many threads may use it. One that is `whole` matches only all of a
 * text. NULL on failure. */
const Regex *regex_compile(Context *cx, const Origin *origin, Bytes pattern, bool whole);

/* What one thread needs to use one. */
typedef struct Matcher {
    Context *cx;
    const Origin *origin;
    const Regex *regex;
    void *groups;
} Matcher;

bool matcher_start(Matcher *matcher, Context *cx, const Origin *origin, const Regex *regex);
/* False also on failure, which only the error tells. */
bool matcher_matches_all(Matcher *matcher, Bytes text);
/* Appends the text with the first match, or every one, rewritten. \0 to \9 stand for groups. */
bool matcher_replace(Matcher *matcher, Bytes text, Bytes rewrite, bool every, Text *result);

#endif
