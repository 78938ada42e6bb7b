#include "ops/text/hashes.h"

static const uint64_t K0 = 0xc3a5c85c97cb3127, K1 = 0xb492b66fbe98f273, K2 = 0x9ae16a3b2f90404f;
static const uint64_t MURMUR = 0xc6a4a7935bd1e995;

/* Up to eight bytes, lowest first. */
static inline uint64_t load(const char *at, size_t size) {
    uint64_t word = 0;
    memcpy(&word, at, size);
    return word;
}

static inline uint64_t word(const char *at) {
    return load(at, 8);
}

static inline uint64_t turn(uint64_t x, int right) {
    return x >> right | x << (64 - right);
}

static inline uint64_t stir(uint64_t x) {
    return x ^ x >> 47;
}

static uint64_t mix(uint64_t u, uint64_t v, uint64_t factor) {
    return stir((v ^ stir((u ^ v) * factor)) * factor) * factor;
}

static uint64_t fingerprint_up_to_16(const char *at, size_t size) {
    uint64_t factor = K2 + 2 * size;
    if (size >= 8) {
        uint64_t a = word(at) + K2, b = word(at + size - 8);
        return mix(turn(b, 37) * factor + a, (turn(a, 25) + b) * factor, factor);
    }
    if (size >= 4) return mix(size + (load(at, 4) << 3), load(at + size - 4, 4), factor);
    if (size == 0) return K2;
    uint64_t y = load(at, 1) + (load(at + size / 2, 1) << 8), z = size + (load(at + size - 1, 1) << 2);
    return stir(y * K2 ^ z * K0) * K2;
}

static uint64_t fingerprint_up_to_64(const char *at, size_t size) {
    const char *end = at + size;
    uint64_t factor = K2 + 2 * size;
    uint64_t a = word(at) * (size <= 32 ? K1 : K2), b = word(at + 8), c = word(end - 8) * factor;
    uint64_t y = turn(a + b, 43) + turn(c, 30) + word(end - 16) * K2;
    uint64_t z = mix(y, a + turn(b + K2, 18) + c, factor);
    if (size <= 32) return z;
    uint64_t e = word(at + 16) * factor, f = word(at + 24), g = (y + word(end - 32)) * factor;
    return mix(turn(e + f, 43) + turn(g, 30) + (z + word(end - 24)) * factor, e + turn(f + a, 18) + g,
               factor);
}

typedef struct FarmState {
    uint64_t x, y, z, v[2], w[2];
} FarmState;

static void absorb_32(uint64_t pair[2], const char *at, uint64_t a, uint64_t b) {
    a += word(at);
    uint64_t sum = a + word(at + 8) + word(at + 16);
    pair[0] = sum + word(at + 24);
    pair[1] = turn(b + a + word(at + 24), 21) + turn(sum, 44) + a;
}

static void absorb_64(FarmState *s, const char *at, uint64_t factor, uint64_t weight) {
    uint64_t x = turn(s->x + s->y + s->v[0] + word(at + 8), 37) * factor ^ s->w[1] * weight;
    s->y = turn(s->y + s->v[1] + word(at + 48), 42) * factor + s->v[0] * weight + word(at + 40);
    s->x = turn(s->z + s->w[0], 33) * factor;
    s->z = x;
    absorb_32(s->v, at, s->v[1] * factor, x + s->w[0]);
    absorb_32(s->w, at + 32, s->x + s->w[1], s->y + word(at + 16));
}

uint64_t fingerprint(Bytes bytes) {
    enum { SEED = 81 };
    if (bytes.size <= 16) return fingerprint_up_to_16(bytes.data, bytes.size);
    if (bytes.size <= 64) return fingerprint_up_to_64(bytes.data, bytes.size);
    FarmState s = {.x = SEED * K2 + word(bytes.data), .y = SEED * K1 + 113};
    s.z = stir(s.y * K2 + 113) * K2;
    for (size_t done = 0; done + 64 < bytes.size; done += 64) absorb_64(&s, bytes.data + done, K1, 1);
    uint64_t factor = K1 + ((s.z & 0xff) << 1);
    s.w[0] += (bytes.size - 1) % 64;
    s.v[0] += s.w[0];
    s.w[0] += s.v[0];
    absorb_64(&s, bytes.data + bytes.size - 64, factor, 9);
    return mix(mix(s.v[0], s.w[0], factor) + stir(s.y) * K0 + s.z, mix(s.v[1], s.w[1], factor) + s.x, factor);
}

static uint64_t murmur_step(uint64_t hash, uint64_t next) {
    return (hash ^ stir(next * MURMUR) * MURMUR) * MURMUR;
}

uint64_t fingerprint_join(uint64_t first, uint64_t second) {
    return stir(stir(murmur_step(first ^ MURMUR, second)) * MURMUR);
}

uint64_t murmur_hash(Bytes bytes) {
    uint64_t hash = 0xdecafcaffe ^ bytes.size * MURMUR;
    size_t tail = bytes.size % 8;
    for (size_t done = 0; done < bytes.size - tail; done += 8)
        hash = murmur_step(hash, word(bytes.data + done));
    if (tail) hash = (hash ^ load(bytes.data + bytes.size - tail, tail)) * MURMUR;
    return stir(stir(hash) * MURMUR);
}

static void sip_rounds(uint64_t v[4], uint64_t next, int rounds) {
    v[3] ^= next;
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = turn(v[1], 64 - 13) ^ v[0];
        v[3] = turn(v[3], 64 - 16) ^ v[2];
        v[0] = turn(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = turn(v[1], 64 - 17) ^ v[2];
        v[3] = turn(v[3], 64 - 21) ^ v[0];
        v[2] = turn(v[2], 32);
    }
    v[0] ^= next;
}

uint64_t keyed_hash(const uint64_t key[2], Bytes bytes) {
    uint64_t v[] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d, key[0] ^ 0x6c7967656e657261,
                    key[1] ^ 0x7465646279746573};
    size_t tail = bytes.size % 8;
    for (size_t done = 0; done < bytes.size - tail; done += 8) sip_rounds(v, word(bytes.data + done), 2);
    sip_rounds(v, load(bytes.data + bytes.size - tail, tail) | (uint64_t)bytes.size << 56, 2);
    v[2] ^= 0xff;
    sip_rounds(v, 0, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
