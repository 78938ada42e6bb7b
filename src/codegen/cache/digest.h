/* SHA-256. Built code is found by the digest of its source, so a collision would run the wrong kernel. */
#ifndef FUSEL_CODEGEN_CACHE_DIGEST_H
#define FUSEL_CODEGEN_CACHE_DIGEST_H

#include "base/file.h"

typedef struct Digest {
    uint8_t bytes[32];
} Digest;

/* Of the parts, one after another. */
Digest digest_of(const Bytes *parts, int part_count);

/* In hexadecimal, for use as `digest_text(&digest).text` within one expression. */
typedef struct DigestText {
    char text[2 * sizeof(Digest) + 1];
} DigestText;
DigestText digest_text(const Digest *digest);

#endif
