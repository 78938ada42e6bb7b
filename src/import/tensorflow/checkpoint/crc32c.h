/* The checksum of TensorFlow's checkpoints: CRC-32 with Castagnoli's polynomial. */
#ifndef FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_CRC32C_H
#define FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_CRC32C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The checksum of the bytes that gave `crc`, followed by these. That of no bytes is 0. */
uint32_t crc32c_extend(uint32_t crc, const void *bytes, size_t size);

/* The form in which one is stored. */
static inline uint32_t crc32c_mask(uint32_t crc) {
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static inline bool crc32c_matches(uint32_t crc, uint32_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    stored = crc32c_mask(crc); /* or no mutant would get past the first checksum */
#endif
    return crc32c_mask(crc) == stored;
}

#endif
