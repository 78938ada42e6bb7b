/* Writes protobuf's integers. It is all here because the fuzzers do not link the test support. */
#ifndef FUSEL_TESTS_VARINT_H
#define FUSEL_TESTS_VARINT_H

#include <stdint.h>

#include "base/text.h"

static inline void put_varint(Text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) text_append(out, &(char){(char)(value | 0x80)}, 1);
    text_append(out, &(char){(char)value}, 1);
}

#endif
