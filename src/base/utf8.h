/* UTF-8. The C library's decoder needs a locale, accepts what Unicode forbids, and does not say how far bad
 * bytes reach. */
#ifndef FUSEL_BASE_UTF8_H
#define FUSEL_BASE_UTF8_H

#include "base/file.h"
#include "base/text.h"

static inline bool is_character(int64_t number) {
    return number >= 0 && number <= 0x10ffff && (number < 0xd800 || number > 0xdfff);
}

/* Takes a character off the front, and gives it. Gives -1 for bytes that are none. */
int32_t take_character(Bytes *rest);
void put_character(Text *text, uint32_t character);

#endif
