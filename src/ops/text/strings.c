#include "ops/text/strings.h"

#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <wctype.h>

#include "graph/primitives.h"

bool take_string(Text *text, StringHandle *element) {
    *element = text->length ? string_copy(text->cx, (Bytes){text->data, text->length}) : NULL;
    text->length = 0;
    return context_ok(text->cx);
}

bool rewrite_strings(Hosting *hosting, Rewriter *rewrite, const void *how) {
    const StringHandle *from = host_strings(hosting, 0);
    StringHandle *to = from ? host_output(hosting, 0, FUSEL_STRING, &hosting->inputs[0]->shape) : NULL;
    Text text = {.cx = hosting->cx};
    for (int64_t i = 0, count = tensor_count(hosting->inputs[0]); to && i < count; i++)
        if (!rewrite(hosting, string_of(from[i]), how, &text) || !take_string(&text, &to[i]) ||
            host_interrupted(hosting))
            return false;
    return to != NULL;
}

bool match_strings(Hosting *hosting, const Regex *regex) {
    Matcher matcher;
    const StringHandle *strings = host_strings(hosting, 0);
    if (!strings || !matcher_start(&matcher, hosting->cx, &hosting->node->origin, regex)) return false;
    uint8_t *to = host_output(hosting, 0, FUSEL_BOOL, &hosting->inputs[0]->shape);
    for (int64_t i = 0, count = tensor_count(hosting->inputs[0]);
         context_ok(hosting->cx) && !host_interrupted(hosting) && i < count; i++)
        to[i] = matcher_matches_all(&matcher, string_of(strings[i]));
    return context_ok(hosting->cx);
}

bool put_pieces(Hosting *hosting, int output, Pieces pieces) {
    StringHandle *handles = host_output(hosting, output, FUSEL_STRING, LIST_OF(pieces.count));
    for (int i = 0; handles && i < pieces.count; i++) handles[i] = &pieces.items[i];
    return handles != NULL;
}

static Bytes skip(Bytes string, size_t count) {
    return (Bytes){string.data + count, string.size - count};
}

static Bytes skip_blanks(Bytes string) {
    while (string.size && is_blank(*string.data)) string = skip(string, 1);
    return string;
}

Bytes strip_blanks(Bytes string) {
    while (string.size && is_blank(string.data[string.size - 1])) string.size--;
    return skip_blanks(string);
}

static size_t find_separator(Bytes string, Bytes separator) {
    size_t at = 0;
    if (separator.size) {
        const char *found = memmem(string.data, string.size, separator.data, separator.size);
        return found ? (size_t)(found - string.data) : string.size;
    }
    while (at < string.size && !is_blank(string.data[at])) at++;
    return at;
}

bool split_string(Context *cx, Bytes string, Bytes separator, int64_t most, Pieces *pieces) {
    for (;; most--) {
        if (!separator.size) string = skip_blanks(string);
        if (!separator.size && !string.size) return true;
        size_t size = most ? find_separator(string, separator) : string.size;
        if (!LIST_PUSH(cx, *pieces, (Bytes){string.data, size})) return false;
        if (size == string.size) return true;
        string = skip(string, size + separator.size);
    }
}

bool parse_number(Context *cx, Bytes string, DType dtype, Scalar *number) {
    string = strip_blanks(string);
    char *text = string.size ? context_string(cx, string.data, string.size) : NULL, *end = NULL;
    if (!text) return false;
    errno = 0;
    if (dtype_is(dtype, KIND_FLOAT)) {
        *number = scalar_from_double(dtype, dtype == FUSEL_FLOAT32 ? strtof(text, &end) : strtod(text, &end));
        return end == text + string.size;
    }
    int64_t value = dtype == FUSEL_UINT64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    *number = scalar_from_int(dtype, value);
    return end == text + string.size && !errno && scalar_to_int(dtype, *number) == value &&
           (*text != '-' || dtype_is(dtype, KIND_SIGNED));
}

/* Letter case */

static locale_t unicode;

static void open_unicode(void) {
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Whether its capital is several characters, which the C library does not know. */
static bool has_long_capital(int32_t c) {
    static const int32_t ranges[][2] = {
        {0x149, 0x149},   {0x1f0, 0x1f0},   {0x390, 0x390},   {0x3b0, 0x3b0},   {0x587, 0x587},
        {0x1e96, 0x1e9a}, {0x1f50, 0x1f50}, {0x1f52, 0x1f52}, {0x1f54, 0x1f54}, {0x1f56, 0x1f56},
        {0x1f80, 0x1faf}, {0x1fb2, 0x1fb7}, {0x1fbc, 0x1fbc}, {0x1fc2, 0x1fc7}, {0x1fcc, 0x1fcc},
        {0x1fd2, 0x1fd7}, {0x1fe2, 0x1fe4}, {0x1fe6, 0x1fe7}, {0x1ff2, 0x1ff7}, {0x1ffc, 0x1ffc},
        {0xfb00, 0xfb17}};
    for (int i = 0; i < COUNT_OF(ranges) && c >= ranges[i][0]; i++)
        if (c <= ranges[i][1]) return true;
    return false;
}

static bool has_case(int32_t c) {
    return c >= 0 && (iswupper_l((wint_t)c, unicode) || iswlower_l((wint_t)c, unicode));
}

/* The marks that a word may have within it. */
static bool is_case_ignorable(int32_t c) {
    return c == '\'' || c == '.' || c == ':' || c == 0x2019 || (c >= 0x300 && c <= 0x36f);
}

static bool word_goes_on(Bytes rest) {
    int32_t next = -1;
    while (rest.size && is_case_ignorable(next = take_character(&rest))) continue;
    return has_case(next);
}

static bool change_unicode_case(Hosting *hosting, Bytes string, bool upper, Text *result) {
    enum { SHARP_S = 0xdf, DOTTED_I = 0x130, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2, REPLACEMENT = 0xfffd };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_unicode);
    for (bool in_word = false; string.size;) {
        int32_t c = take_character(&string);
        if (!unicode || (upper && has_long_capital(c)))
            return error_at(hosting->cx->error, FUSEL_UNSUPPORTED, &hosting->node->origin,
                            unicode ? "a character's capital is not supported"
                                    : "the system lacks the locale C.UTF-8");
        if (c == (upper ? SHARP_S : DOTTED_I))
            text_put(result, upper ? "SS" : "i\xcc\x87");
        else if (!upper && c == SIGMA && in_word && !word_goes_on(string))
            put_character(result, FINAL_SIGMA);
        else
            put_character(result,
                          c < 0 ? REPLACEMENT : (upper ? towupper_l : towlower_l)((wint_t)c, unicode));
        in_word = has_case(c) || (in_word && is_case_ignorable(c));
    }
    return true;
}

bool change_case(Hosting *hosting, Bytes string, const void *how, Text *result) {
    const CaseRule *rule = how;
    if (!rule->ascii_only) string.size = strnlen(string.data, string.size); /* as TensorFlow reads text */
    for (size_t i = 0; !rule->ascii_only && i < string.size; i++)
        if (string.data[i] & 0x80) return change_unicode_case(hosting, string, rule->upper, result);
    text_append(result, string.data, string.size);
    char first = rule->upper ? 'a' : 'A';
    for (size_t i = 0; i < result->length; i++)
        if (result->data[i] >= first && result->data[i] < first + 26) result->data[i] ^= 'a' ^ 'A';
    return true;
}
