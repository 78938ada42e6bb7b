#include "ops/text/regex.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libpcre2-8.so.0"

/* From PCRE2's manual. */
#define ANCHORED 0x80000000U
enum { END_ANCHORED = 0x20000000, MATCH_INVALID_UTF = 0x4000000, UTF = 0x80000, DOLLAR_ENDONLY = 0x10 };
enum { ALT_CIRCUMFLEX = 0x200000, NO_MATCH = -1, JIT_COMPLETE = 1, JIT_STACK_LIMIT = -46, NO_JIT = 0x2000 };
enum { GROUPS = 10 };

static struct {
    void *(*compile)(const char *, size_t, uint32_t, int *, size_t *, void *);
    int (*jit_compile)(void *, uint32_t);
    void (*code_free)(void *);
    void *(*match_data_create)(uint32_t, void *);
    void (*match_data_free)(void *);
    int (*match)(const void *, const char *, size_t, size_t, uint32_t, void *, void *);
    size_t *(*get_ovector_pointer)(void *);
    int (*get_error_message)(int, char *, size_t);
} pcre;

static bool is_open;

static void open_library(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define FIND(name) (*(void **)&pcre.name = dlsym(library, "pcre2_" #name "_8"))
    is_open = library && FIND(compile) && FIND(jit_compile) && FIND(code_free) && FIND(match_data_create) &&
              FIND(match_data_free) && FIND(match) && FIND(get_ovector_pointer) && FIND(get_error_message);
}

static bool fail(Context *cx, const Origin *origin, int code) {
    char cause[200] = "";
    pcre.get_error_message(code, cause, sizeof cause);
    return error_at(cx->error, FUSEL_INVALID, origin, "its regular expression failed: %s", cause);
}

/* RE2's \s lacks the vertical tab, and its \v is only that. */
static const char *respell_escape(char letter, bool in_class) {
    if (letter == 's') return in_class ? "\\t\\n\\f\\r\\x20" : "[\\t\\n\\f\\r ]";
    if (letter == 'S') return in_class ? "\\S\\x0b" : "[^\\t\\n\\f\\r ]";
    return letter == 'v' ? "\\x0b" : NULL;
}

static void respell(Text *text, Bytes pattern) {
    const char *class = NULL; /* its first member */
    bool quoted = false;
    text_put(text, "");
    for (const char *at = pattern.data, *end = at + pattern.size, *next; at < end; at = next) {
        bool escapes = *at == '\\' && at + 1 < end && (!quoted || at[1] == 'E');
        const char *name_end = class && *at == '[' && at + 1 < end && at[1] == ':'
                                   ? memmem(at, (size_t)(end - at), ":]", 2)
                                   : NULL;
        const char *other = escapes ? respell_escape(at[1], class) : NULL;
        next = name_end ? name_end + 2 : at + 1 + escapes;
        if (escapes) quoted = at[1] == 'Q';
        if (!quoted && !class && *at == '[') class = next + (next < end && *next == '^');
        if (class && at > class && *at == ']') class = NULL;
        text_append(text, other ? other : at, other ? strlen(other) : (size_t)(next - at));
        /* After a set such as \s, RE2 takes a hyphen for itself, and not for a range. */
        if (class && escapes && at[1] && strchr("sSwWdD", at[1]) && next < end && *next == '-') {
            text_put(text, "\\-");
            next++;
        }
    }
}

const Regex *regex_compile(Context *cx, const Origin *origin, Bytes pattern, bool whole) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (!is_open) {
        error_at(cx->error, FUSEL_UNSUPPORTED, origin,
                 "regular expressions need " LIBRARY ", which is not installed");
        return NULL;
    }
    Text respelt = {.cx = cx};
    respell(&respelt, pattern);
    if (!context_ok(cx)) return NULL;
    uint32_t options =
        UTF | MATCH_INVALID_UTF | DOLLAR_ENDONLY | ALT_CIRCUMFLEX | (whole ? ANCHORED | END_ANCHORED : 0);
    int code = 0;
    void *regex = pcre.compile(respelt.data, respelt.length, options, &code, &(size_t){0}, NULL);
    if (!regex) fail(cx, origin, code);
    if (regex && !whole) pcre.jit_compile(regex, JIT_COMPLETE);
    return regex && context_defer(cx, pcre.code_free, regex) ? regex : NULL;
}

bool matcher_start(Matcher *matcher, Context *cx, const Origin *origin, const Regex *regex) {
    *matcher = (Matcher){cx, origin, regex, pcre.match_data_create(GROUPS, NULL)};
    return matcher->groups ? context_defer(cx, pcre.match_data_free, matcher->groups)
                           : error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for a regular expression");
}

/* The number of groups that are set, which is 0 if there is no match. */
static int search(Matcher *matcher, Bytes text, size_t from) {
    int found = pcre.match(matcher->regex, text.data, text.size, from, 0, matcher->groups, NULL);
    if (found == JIT_STACK_LIMIT)
        found = pcre.match(matcher->regex, text.data, text.size, from, NO_JIT, matcher->groups, NULL);
    if (found < NO_MATCH) fail(matcher->cx, matcher->origin, found);
    return found < 0 ? 0 : found ? found : GROUPS;
}

bool matcher_finds(Matcher *matcher, Bytes text) {
    return search(matcher, text, 0) > 0;
}

static bool append_rewritten(Matcher *matcher, Bytes text, Bytes rewrite, int group_count, Text *result) {
    const size_t *bounds = pcre.get_ovector_pointer(matcher->groups);
    for (const char *at = rewrite.data, *end = at + rewrite.size; at < end; at++) {
        if (*at != '\\' || (++at < end && *at == '\\')) {
            text_append(result, at, 1);
            continue;
        }
        if (at == end || *at < '0' || *at > '9')
            return error_at(matcher->cx->error, FUSEL_INVALID, matcher->origin,
                            "a backslash in its rewrite must come before a digit or a backslash");
        const size_t *group = bounds + 2 * (size_t)(*at - '0');
        if (*at - '0' < group_count && group[0] < group[1])
            text_append(result, text.data + group[0], group[1] - group[0]);
    }
    return true;
}

bool matcher_replace(Matcher *matcher, Bytes text, Bytes rewrite, bool every, Text *result) {
    const size_t *bounds = pcre.get_ovector_pointer(matcher->groups);
    size_t copied = 0, from = 0;
    for (bool any = false; from <= text.size && (every || !any);) {
        int group_count = search(matcher, text, from);
        if (!group_count || bounds[0] < copied || bounds[1] < bounds[0]) break;
        if (any && bounds[1] == copied) { /* an empty match does not count right after another */
            for (from = copied + 1; from < text.size && (text.data[from] & 0xc0) == 0x80;) from++;
            continue;
        }
        text_append(result, text.data + copied, bounds[0] - copied);
        if (!append_rewritten(matcher, text, rewrite, group_count, result)) return false;
        from = copied = bounds[1];
        any = true;
    }
    text_append(result, text.data + copied, text.size - copied);
    return context_ok(matcher->cx);
}
