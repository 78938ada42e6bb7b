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
static bool has_script_extensions; /* which PCRE2 takes a script's name for from 10.40, and RE2 never does */

static void open_library(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define FIND(name) (*(void **)&pcre.name = dlsym(library, "pcre2_" #name "_8"))
    is_open = library && FIND(compile) && FIND(jit_compile) && FIND(code_free) && FIND(match_data_create) &&
              FIND(match_data_free) && FIND(match) && FIND(get_ovector_pointer) && FIND(get_error_message);
    static const char probe[] = "\\p{sc=Han}";
    void *regex = is_open ? pcre.compile(probe, strlen(probe), UTF, &(int){0}, &(size_t){0}, NULL) : NULL;
    has_script_extensions = regex != NULL;
    if (regex) pcre.code_free(regex);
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

typedef struct Respelling {
    Text text;
    const char *class; /* its first member */
    bool ignores_case; /* somewhere */
    bool names_a_case;
} Respelling;

static bool is_named(Bytes name, const char *word) {
    return name.size == strlen(word) && memcmp(name.data, word, name.size) == 0;
}

/* Takes \pL, \p{Name} or a negation of them, and returns its end. RE2's \pC lacks unassigned characters. */
static const char *respell_property(Respelling *to, const char *at, const char *end) {
    const char *close = at[2] == '{' ? memchr(at, '}', (size_t)(end - at)) : NULL;
    bool has_caret = close && at[3] == '^', negates = (at[1] == 'P') != has_caret;
    Bytes name =
        close ? (Bytes){at + 3 + has_caret, (size_t)(close - at) - 3 - has_caret} : (Bytes){at + 2, 1};
    bool is_script = (name.size > 2 || is_named(name, "Yi")) && !is_named(name, "Any") &&
                     !memchr(name.data, '=', name.size);
    to->names_a_case |= is_named(name, "Lu") || is_named(name, "Ll") || is_named(name, "Lt");
    if (is_named(name, "C"))
        text_print(&to->text, to->class ? "%s" : "[%s]",
                   negates ? "\\PC\\p{Cn}" : "\\p{Cc}\\p{Cf}\\p{Co}\\p{Cs}");
    else
        text_print(&to->text, "\\%c{%s%.*s}", negates ? 'P' : 'p',
                   is_script && has_script_extensions ? "sc=" : "", (int)name.size, name.data);
    return close ? close + 1 : at + 3;
}

static bool turns_case_off(const char *at, const char *end) {
    if (end - at < 3 || at[0] != '(' || at[1] != '?') return false;
    for (at += 2; at < end && (*at == 'm' || *at == 's' || *at == 'U');) at++;
    return at < end && *at == 'i';
}

static void respell(Respelling *to, Bytes pattern) {
    bool quoted = false;
    text_put(&to->text, "");
    for (const char *at = pattern.data, *end = at + pattern.size, *next; at < end; at = next) {
        bool escapes = *at == '\\' && at + 1 < end && (!quoted || at[1] == 'E');
        const char *name_end = to->class && *at == '[' && at + 1 < end && at[1] == ':'
                                   ? memmem(at, (size_t)(end - at), ":]", 2)
                                   : NULL;
        const char *other = escapes ? respell_escape(at[1], to->class) : NULL;
        next = name_end ? name_end + 2 : at + 1 + escapes;
        if (escapes) quoted = at[1] == 'Q';
        to->ignores_case |= !quoted && !to->class && turns_case_off(at, end);
        if (!quoted && !to->class && *at == '[') to->class = next + (next < end && *next == '^');
        if (to->class && at > to->class && *at == ']') to->class = NULL;
        if (escapes && (at[1] == 'p' || at[1] == 'P') && next < end)
            next = respell_property(to, at, end);
        else
            text_append(&to->text, other ? other : at, other ? strlen(other) : (size_t)(next - at));
        /* After a set such as \s, RE2 takes a hyphen for itself, and not for a range. */
        if (to->class && escapes && at[1] && strchr("sSwWdDpP", at[1]) && next < end && *next == '-') {
            text_put(&to->text, "\\-");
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
    Respelling respelt = {.text = {.cx = cx}};
    respell(&respelt, pattern);
    if (respelt.ignores_case && respelt.names_a_case) /* where RE2 and PCRE2 disagree */
        error_at(
            cx->error, FUSEL_UNSUPPORTED, origin,
            "a regular expression that ignores case and has \\p{Lu}, \\p{Ll} or \\p{Lt} is not supported");
    if (!context_ok(cx)) return NULL;
    uint32_t options =
        UTF | MATCH_INVALID_UTF | DOLLAR_ENDONLY | ALT_CIRCUMFLEX | (whole ? ANCHORED | END_ANCHORED : 0);
    int code = 0;
    void *regex = pcre.compile(respelt.text.data, respelt.text.length, options, &code, &(size_t){0}, NULL);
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

/* The anchors are content with one stretch of valid UTF-8. */
bool matcher_matches_all(Matcher *matcher, Bytes text) {
    const size_t *bounds = pcre.get_ovector_pointer(matcher->groups);
    return search(matcher, text, 0) > 0 && bounds[0] == 0 && bounds[1] == text.size;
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
