/* What reading and writing share: the messages and keys of a checkpoint's index, and its files' names. */
#ifndef FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_ENTRY_H
#define FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_ENTRY_H

#include "import/tensorflow/checkpoint/checkpoint.h"
#include "import/tensorflow/schema.h"

/* Under the empty key. */
enum { HEADER_SHARDS = 1, HEADER_ENDIANNESS, HEADER_VERSION };
typedef struct BundleHeader {
    ProtoSeen seen;
    int64_t num_shards, endianness;
} BundleHeader;

enum { EXTENT_START = 1, EXTENT_LENGTH };
typedef struct BundleExtent {
    ProtoSeen seen;
    int64_t start, length;
} BundleExtent;

typedef struct BundleSlice {
    ProtoSeen seen;
    LIST(BundleExtent *) extent;
} BundleSlice;

/* An entry with slices has no elements: each slice has an entry of its own, under its partition_key. */
enum { ENTRY_DTYPE = 1, ENTRY_SHAPE, ENTRY_SHARD, ENTRY_OFFSET, ENTRY_SIZE, ENTRY_CHECKSUM, ENTRY_SLICES };
typedef struct BundleEntry {
    ProtoSeen seen;
    int64_t dtype, shard_id, offset, size;
    TfShape *shape;
    uint32_t crc32c;
    LIST(BundleSlice *) slices;
} BundleEntry;

/* These are NULL, or have no data, on failure. */
const BundleHeader *bundle_header_decode(Context *cx, Bytes message);
const BundleEntry *bundle_entry_decode(Context *cx, Bytes message);
Bytes partition_key(Context *cx, const char *name, const Partition *partition);
const char *index_path(Context *cx, const char *prefix);
const char *shard_path(Context *cx, const char *prefix, int64_t shard, int64_t shard_count);

/* Gives a partition all axes of the whole, each with a length. False unless it lies inside. */
bool partition_resolve(Partition *partition, const Shape *whole);
Shape partition_shape(const Partition *resolved);

#endif
