#include "base/utf8.h"

#include "base/numbers.h"

int32_t take_character(Bytes *rest) {
    const uint8_t *at = (const uint8_t *)rest->data;
    size_t size = *at < 0xc2 || *at > 0xf4 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4, taken = 1;
    int32_t character = size == 1 ? *at : *at & 0x7f >> size;
    uint8_t low = *at == 0xe0   ? 0xa0
                  : *at == 0xf0 ? 0x90
                                : 0x80,
            high = *at == 0xed   ? 0x9f
                   : *at == 0xf4 ? 0x8f
                                 : 0xbf;
    for (; taken < MIN(size, rest->size) && at[taken] >= low && at[taken] <= high;
         taken++, low = 0x80, high = 0xbf)
        character = character << 6 | (at[taken] & 0x3f);
    *rest = (Bytes){rest->data + taken, rest->size - taken};
    return taken == size && (size > 1 || character < 0x80) ? character : -1;
}

void put_character(Text *text, uint32_t character) {
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    char bytes[4] = {(char)((more ? 0xff80 >> more : 0) | character >> 6 * more)};
    for (int i = 1; i <= more; i++) bytes[i] = (char)(0x80 | (character >> 6 * (more - i) & 0x3f));
    text_append(text, bytes, (size_t)more + 1);
}
