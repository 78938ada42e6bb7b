#include "import/proto/text_scanner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { LONGEST_NUMBER = 400, LONGEST_QUOTED = 30, NOT_A_DIGIT = 99 };

static bool is_one_of(int character, const char *set) {
    return character > 0 && strchr(set, character);
}

static int digit_value(char character) {
    int lower = character | 0x20;
    if (character >= '0' && character <= '9') return character - '0';
    return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : NOT_A_DIGIT;
}

int scan_peek(Scanner *scanner) {
    for (bool in_comment = false; scanner->at < scanner->end; scanner->at++) {
        char next = *scanner->at;
        if (next == '#') in_comment = true;
        if (next == '\n' || next == '\r') in_comment = false;
        if (!in_comment && next != ' ' && (next < '\t' || next > '\r')) return (unsigned char)next;
    }
    return END_OF_TEXT;
}

bool scan_accept(Scanner *scanner, int character) {
    if (scan_peek(scanner) != character) return false;
    scanner->at += character != END_OF_TEXT;
    return true;
}

Bytes scan_word(Scanner *scanner) {
    scan_peek(scanner);
    const char *start = scanner->at, *at = start;
    for (; at < scanner->end; at++) {
        if (digit_value(*at) != NOT_A_DIGIT || *at == '_' || *at == '.') continue;
        bool in_exponent = at > start && (at[-1] | 0x20) == 'e' && is_one_of(*at, "+-");
        if (!in_exponent) break;
    }
    scanner->at = at;
    return (Bytes){start, (size_t)(at - start)};
}

bool scan_expected(Scanner *scanner, const char *what) {
    Error *error = scanner->cx->error;
    if (scan_peek(scanner) == END_OF_TEXT)
        return error_set(error, FUSEL_INVALID, "expected %s, but the file ends", what);
    Scanner ahead = *scanner;
    size_t length = scan_word(&ahead).size;
    unsigned char first = (unsigned char)*scanner->at;
    if (first < ' ' || first > '~')
        return error_set(error, FUSEL_INVALID, "expected %s, found %s (byte 0x%02x)", what,
                         first > '\x7f' ? "a character outside ASCII" : "a control character", first);
    return error_set(error, FUSEL_INVALID, "expected %s, found '%.*s'", what,
                     (int)CLAMP(length, 1, LONGEST_QUOTED), scanner->at);
}

void scan_locate_error(const Scanner *scanner) {
    size_t line = 1, column = 1;
    for (const char *at = scanner->start; at < scanner->at; at++) {
        bool ends_line = *at == '\n' || (*at == '\r' && (at + 1 == scanner->end || at[1] != '\n'));
        line += ends_line;
        column = ends_line ? 1 : column + 1;
    }
    char place[64];
    snprintf(place, sizeof place, "line %zu, column %zu", line, column);
    error_prefix(scanner->cx->error, place);
}

/* Numbers */

/* Copies the digits out and terminates them. Returns the sign, or 0 if there is no number. */
static int take_number(Scanner *scanner, char digits[LONGEST_NUMBER + 1]) {
    int sign = scan_accept(scanner, '-') ? -1 : 1;
    Bytes word = scan_word(scanner);
    if (!word.size || word.size > LONGEST_NUMBER) return 0;
    memcpy(digits, word.data, word.size);
    digits[word.size] = '\0';
    return sign;
}

bool scan_integer(Scanner *scanner, int64_t *value) {
    Scanner after = *scanner;
    char digits[LONGEST_NUMBER + 1], *end = NULL;
    int sign = take_number(&after, digits);
    errno = 0;
    uint64_t bits = sign ? strtoull(digits, &end, 0) : 0;
    if (!sign || *end || errno || (sign < 0 && bits > (uint64_t)INT64_MAX + 1))
        return scan_expected(scanner, "an integer of at most 64 bits");
    *value = (int64_t)(sign < 0 ? -bits : bits);
    *scanner = after;
    return true;
}

bool scan_real(Scanner *scanner, double *value) {
    Scanner after = *scanner;
    char digits[LONGEST_NUMBER + 1], *end = NULL;
    int sign = take_number(&after, digits);
    if (!sign) return scan_expected(scanner, "a number");
    double unsigned_value = strtod(digits, &end);
    if (end == digits || end[is_one_of(*end, "fF")]) return scan_expected(scanner, "a number");
    *value = sign < 0 ? -unsigned_value : unsigned_value;
    *scanner = after;
    return true;
}

/* Strings */

static char *put_utf8(char *to, uint32_t code) {
    static const uint8_t first_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(first_bits[more] | code >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

/* Joins a UTF-16 surrogate pair; 0 if the two are not one. */
static uint32_t join_surrogates(uint32_t high, uint32_t low) {
    bool pair = high >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10;
    return pair ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

static bool take_digits(Scanner *scanner, int base, int fewest, int most, uint32_t *value) {
    int count = 0;
    for (*value = 0; count < most && scanner->at < scanner->end && digit_value(*scanner->at) < base; count++)
        *value = *value * (uint32_t)base + (uint32_t)digit_value(*scanner->at++);
    return count >= fewest;
}

static char *unescape_unicode(Scanner *scanner, int digits, char *to) {
    uint32_t code = 0, low = 0;
    if (!take_digits(scanner, 16, digits, digits, &code) || code > 0x10ffff) return NULL;
    if (scanner->end - scanner->at > 2 && memcmp(scanner->at, "\\u", 2) == 0) {
        Scanner after = *scanner;
        after.at += 2;
        if (take_digits(&after, 16, 4, 4, &low) && join_surrogates(code, low)) {
            *scanner = after;
            code = join_surrogates(code, low);
        }
    }
    return put_utf8(to, code);
}

/* Takes what follows a backslash. Returns the new end of the output, or NULL. */
static char *unescape(Scanner *scanner, char *to) {
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    uint32_t code = 0;
    if (!take_digits(scanner, 8, 1, 3, &code)) {
        char letter = *scanner->at++;
        if (is_one_of(letter, "uU")) return unescape_unicode(scanner, letter == 'u' ? 4 : 8, to);
        if (is_one_of(letter, letters))
            code = (uint32_t)meanings[strchr(letters, letter) - letters];
        else if (!is_one_of(letter, "xX") || !take_digits(scanner, 16, 1, 2, &code))
            return NULL;
    }
    *to = (char)code;
    return code <= UINT8_MAX ? to + 1 : NULL;
}

/* The closing quote of the string that starts at the scanner, or NULL. */
static const char *closing_quote(const Scanner *scanner) {
    for (const char *at = scanner->at + 1; at < scanner->end && *at != '\n'; at++) {
        if (*at == *scanner->at) return at;
        if (*at == '\\' && at + 1 < scanner->end) at++;
    }
    return NULL;
}

/* Moves past a run of strings, and counts their characters: unescaping never gives more. */
static bool measure_strings(Scanner *scanner, size_t *size) {
    while (is_one_of(scan_peek(scanner), "\"'")) {
        const char *closing = closing_quote(scanner);
        if (!closing) return error_set(scanner->cx->error, FUSEL_INVALID, "this string is not closed");
        *size += (size_t)(closing - scanner->at);
        scanner->at = closing + 1;
    }
    return *size || scan_expected(scanner, "a string in quotes");
}

bool scan_string(Scanner *scanner, Bytes *value) {
    const char *start = scanner->at;
    size_t size = 0;
    char *data = measure_strings(scanner, &size) ? context_alloc(scanner->cx, size, 1) : NULL, *to = data;
    if (!data) return false;
    for (scanner->at = start; is_one_of(scan_peek(scanner), "\"'"); scanner->at++) {
        for (char quote = *scanner->at++; *scanner->at != quote;) {
            char next = *scanner->at++;
            *to = next;
            to = next == '\\' ? unescape(scanner, to) : to + 1;
            if (!to) return error_set(scanner->cx->error, FUSEL_INVALID, "this escape is not valid");
        }
    }
    *value = (Bytes){data, (size_t)(to - data)};
    return true;
}

/* Encodings */

static uint32_t utf16_unit(Bytes text, size_t index) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t high = bytes[0] == 0xff;
    if (index >= text.size / 2) return 0;
    return (uint32_t)bytes[2 * index + high] << 8 | bytes[2 * index + 1 - high];
}

bool text_to_utf8(Context *cx, Bytes *text) {
    if (text->size >= 3 && memcmp(text->data, "\xef\xbb\xbf", 3) == 0)
        *text = (Bytes){text->data + 3, text->size - 3};
    if (text->size < 2 || utf16_unit(*text, 0) != 0xfeff) return true;
    char *data = context_alloc(cx, text->size / 2, 3), *to = data;
    if (!data) return false;
    for (size_t i = 1; i < text->size / 2; i++) {
        uint32_t unit = utf16_unit(*text, i), joined = join_surrogates(unit, utf16_unit(*text, i + 1));
        to = put_utf8(to, joined ? joined : unit);
        i += joined != 0;
    }
    *text = (Bytes){data, (size_t)(to - data)};
    return true;
}
