/* The hashes that TensorFlow's operators are defined by. A model's tables are laid out by their exact bits.
 */
#ifndef FUSEL_OPS_TEXT_HASHES_H
#define FUSEL_OPS_TEXT_HASHES_H

#include "base/file.h"

/* FarmHash's Fingerprint64, and the way that TensorFlow combines two. */
uint64_t fingerprint(Bytes bytes);
uint64_t fingerprint_join(uint64_t first, uint64_t second);
/* SipHash-2-4. */
uint64_t keyed_hash(const uint64_t key[2], Bytes bytes);
/* MurmurHash64A, with TensorFlow's seed. */
uint64_t murmur_hash(Bytes bytes);

#endif
