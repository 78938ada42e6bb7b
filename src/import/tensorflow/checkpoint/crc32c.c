#include "import/tensorflow/checkpoint/crc32c.h"

#include <pthread.h>
#include <string.h>

/* tables[k][b] is what the byte b adds when k more bytes follow it. */
static uint32_t tables[8][256];

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int k = 0; k < 8; k++) {
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
            tables[k][byte] = crc;
        }
    }
}

static uint64_t word_at(const uint8_t *bytes, size_t index) {
    uint64_t word;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return word;
}

static uint32_t add_words_by_table(uint32_t state, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t word = word_at(bytes, i) ^ state;
        state = 0;
        for (int k = 0; k < 8; k++) state ^= tables[7 - k][word >> 8 * k & 0xff];
    }
    return state;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t add_words(uint32_t state, const uint8_t *bytes,
                                                            size_t count) {
    if (!__builtin_cpu_supports("sse4.2")) return add_words_by_table(state, bytes, count);
    uint64_t wide = state;
    for (size_t i = 0; i < count; i++) wide = __builtin_ia32_crc32di(wide, word_at(bytes, i));
    return (uint32_t)wide;
}
#else
#define add_words add_words_by_table
#endif

uint32_t crc32c_extend(uint32_t crc, const void *bytes, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const uint8_t *data = bytes;
    uint32_t state = add_words(~crc, data, size / 8);
    for (size_t i = size / 8 * 8; i < size; i++) state = state >> 8 ^ tables[0][(state ^ data[i]) & 0xff];
    return ~state;
}
