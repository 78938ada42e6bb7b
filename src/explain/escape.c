/* Names from a model stay text in every format. */
#include <string.h>

#include "base/utf8.h"
#include "explain/report.h"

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
    enum { REPLACEMENT_CHARACTER = 0xfffd };
    for (Bytes rest = {name, strlen(name)}; rest.size;) {
        int32_t character = take_character(&rest);
        if (character >= 0 && character < 0x80)
            write_ascii(text, syntax, (char)character);
        else
            put_character(text, character < 0 ? REPLACEMENT_CHARACTER : (uint32_t)character);
    }
}
