/* Names from a model stay text in every format. */
#include <string.h>

#include "explain/report.h"

/* The length of the well-formed UTF-8 character that starts here, or 0. */
static int character_length(const unsigned char *at) {
    if (at[0] < 0x80) return 1;
    int length = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    for (int i = 1; i < length; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    bool overlong = (at[0] == 0xe0 && at[1] < 0xa0) || (at[0] == 0xf0 && at[1] < 0x90);
    bool unassigned = (at[0] == 0xed && at[1] >= 0xa0) || (at[0] == 0xf4 && at[1] >= 0x90);
    return overlong || unassigned ? 0 : length;
}

static void write_ascii(Text *text, Syntax syntax, char c) {
    if (c < ' ' || c == '\x7f') {
        if (syntax == SYNTAX_JSON)
            text_print(text, "\\u%04x", c);
        else
            text_put(text, "?");
    } else if ((syntax == SYNTAX_HTML && strchr("&<>\"'", c)) || (syntax == SYNTAX_DOT && c == '&')) {
        text_print(text, "&#%d;", c);
    } else {
        if ((syntax == SYNTAX_JSON || syntax == SYNTAX_DOT) && strchr("\"\\", c)) text_put(text, "\\");
        text_append(text, &c, 1);
    }
}

void write_escaped(Text *text, Syntax syntax, const char *name) {
    while (*name) {
        int length = character_length((const unsigned char *)name);
        if (length == 1)
            write_ascii(text, syntax, *name);
        else if (length)
            text_append(text, name, (size_t)length);
        else
            text_put(text, "\xef\xbf\xbd");
        name += length ? length : 1;
    }
}
