/* SHA-256 as FIPS 180-4 defines it. */
#include "codegen/cache/digest.h"

#include <string.h>

#include "base/numbers.h"

enum { BLOCK_BYTES = 64, ROUNDS = 64 };

typedef struct Hasher {
    uint32_t state[8];
    uint8_t block[BLOCK_BYTES];
    uint64_t length;
} Hasher;

static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t x, int count) {
    return x >> count | x << (32 - count);
}

static void take_block(Hasher *hasher) {
    uint32_t w[ROUNDS], v[8];
    for (int i = 0; i < 16; i++) {
        const uint8_t *at = &hasher->block[4 * i];
        w[i] = (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
    }
    for (int i = 16; i < ROUNDS; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, hasher->state, sizeof v);
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + round_constants[i] + w[i];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        v[7] = v[6], v[6] = v[5], v[5] = v[4], v[4] = v[3] + first;
        v[3] = v[2], v[2] = v[1], v[1] = v[0], v[0] = first + second;
    }
    for (int i = 0; i < 8; i++) hasher->state[i] += v[i];
}

static void take(Hasher *hasher, const char *data, size_t size) {
    while (size) {
        size_t used = hasher->length % BLOCK_BYTES, count = MIN(size, BLOCK_BYTES - used);
        memcpy(hasher->block + used, data, count);
        hasher->length += count, data += count, size -= count;
        if (used + count == BLOCK_BYTES) take_block(hasher);
    }
}

Digest digest_of(const Bytes *parts, int part_count) {
    Hasher hasher = {.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                               0x1f83d9ab, 0x5be0cd19}};
    for (int i = 0; i < part_count; i++) take(&hasher, parts[i].data, parts[i].size);
    char bit_count[8];
    for (int i = 0; i < 8; i++) bit_count[i] = (char)(hasher.length * 8 >> (56 - 8 * i));
    take(&hasher, "\x80", 1);
    while (hasher.length % BLOCK_BYTES != BLOCK_BYTES - sizeof bit_count) take(&hasher, "", 1);
    take(&hasher, bit_count, sizeof bit_count);
    Digest digest;
    for (int i = 0; i < COUNT_OF(digest.bytes); i++)
        digest.bytes[i] = (uint8_t)(hasher.state[i / 4] >> (24 - 8 * (i % 4)));
    return digest;
}

DigestText digest_text(const Digest *digest) {
    DigestText hex = {{0}};
    for (int i = 0; i < 2 * COUNT_OF(digest->bytes); i++)
        hex.text[i] = "0123456789abcdef"[digest->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return hex;
}
