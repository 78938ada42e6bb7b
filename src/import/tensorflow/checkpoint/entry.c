#include "import/tensorflow/checkpoint/entry.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"

// clang-format off
PROTO_SCHEMA(BundleHeader,
    PROTO_FIELD(BundleHeader, num_shards, HEADER_SHARDS),
    PROTO_FIELD(BundleHeader, endianness, HEADER_ENDIANNESS));
PROTO_SCHEMA(BundleExtent,
    PROTO_FIELD(BundleExtent, start, EXTENT_START),
    PROTO_FIELD(BundleExtent, length, EXTENT_LENGTH));
PROTO_SCHEMA(BundleSlice, PROTO_MESSAGES(BundleSlice, extent, 1, BundleExtent));
PROTO_SCHEMA(BundleEntry,
    PROTO_FIELD(BundleEntry, dtype, ENTRY_DTYPE),
    PROTO_ONE_MESSAGE(BundleEntry, shape, ENTRY_SHAPE, TfShape),
    PROTO_FIELD(BundleEntry, shard_id, ENTRY_SHARD),
    PROTO_FIELD(BundleEntry, offset, ENTRY_OFFSET),
    PROTO_FIELD(BundleEntry, size, ENTRY_SIZE),
    PROTO_ROW(BundleEntry, crc32c, ENTRY_CHECKSUM, PROTO_FLOAT, ), /* any four bytes */
    PROTO_MESSAGES(BundleEntry, slices, ENTRY_SLICES, BundleSlice));
// clang-format on

const BundleHeader *bundle_header_decode(Context *cx, Bytes message) {
    return proto_decode(cx, &BundleHeader_schema, message);
}

const BundleEntry *bundle_entry_decode(Context *cx, Bytes message) {
    return proto_decode(cx, &BundleEntry_schema, message);
}

const char *index_path(Context *cx, const char *prefix) {
    return context_format(cx, "%s.index", prefix);
}

const char *shard_path(Context *cx, const char *prefix, int64_t shard, int64_t shard_count) {
    return context_format(cx, "%s.data-%05" PRId64 "-of-%05" PRId64, prefix, shard, shard_count);
}

/* A code whose bytes sort as the numbers do: n bytes start with n ones, and hold 7n - 1 bits after a zero. A
 * negative number is the complement of its complement's code. */
static void put_ordered(Text *key, int64_t number) {
    uint64_t bits = number < 0 ? ~(uint64_t)number : (uint64_t)number;
    int size = 1;
    while (size < 8 && bits >> (7 * size - 1)) size++;
    bits |= ((UINT64_C(1) << size) - 1) << 7 * size;
    for (int i = size - 1; i >= 0; i--)
        text_append(key, &(char){(char)((number < 0 ? ~bits : bits) >> 8 * i)}, 1);
}

Bytes partition_key(Context *cx, const char *name, const Partition *partition) {
    Text key = {.cx = cx};
    text_append(&key, "", 1);
    for (; *name; name++) text_append(&key, (char[]){*name, 0}, *name == '\xff' ? 2 : 1);
    text_append(&key, (char[]){0, 1, partition->rank > 0, (char)partition->rank}, partition->rank ? 4 : 3);
    for (int axis = 0; axis < partition->rank; axis++) {
        put_ordered(&key, partition->starts[axis]);
        put_ordered(&key, partition->lengths[axis]);
    }
    return context_ok(cx) ? (Bytes){key.data, key.length} : (Bytes){0};
}

bool partition_resolve(Partition *partition, const Shape *whole) {
    if (partition->rank && partition->rank != whole->rank) return false;
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t *start = &partition->starts[axis], *length = &partition->lengths[axis];
        if (!partition->rank || *length == WHOLE_AXIS) {
            *start = 0;
            *length = whole->dims[axis];
        }
        if (*start < 0 || *length < 0 || *length > whole->dims[axis] - *start) return false;
    }
    partition->rank = whole->rank;
    return true;
}

Shape partition_shape(const Partition *resolved) {
    Shape shape = {.rank = resolved->rank};
    memcpy(shape.dims, resolved->lengths, sizeof shape.dims);
    return shape;
}

static bool take_number(const char **text, int64_t *number) {
    char *end = NULL;
    if (**text < '0' || **text > '9') return false;
    *number = strtoll(*text, &end, 10);
    *text = end;
    return true;
}

static bool take_mark(const char **text, char mark) {
    return **text == mark && ++*text;
}

static bool parse_partition(const char *text, StoredAs *stored) {
    Partition *partition = &stored->partition;
    Shape *whole = &stored->whole;
    for (; strchr(text, ' '); whole->rank++)
        if (whole->rank == MAX_RANK || !take_number(&text, &whole->dims[whole->rank]) ||
            !take_mark(&text, ' '))
            return false;
    partition->rank = whole->rank;
    for (int axis = 0; axis < partition->rank; axis++) {
        if (axis && !take_mark(&text, ':')) return false;
        partition->lengths[axis] = WHOLE_AXIS;
        if (!take_mark(&text, '-') &&
            !(take_number(&text, &partition->starts[axis]) && take_mark(&text, ',') &&
              take_number(&text, &partition->lengths[axis])))
            return false;
    }
    Partition resolved = *partition;
    return !*text && shape_count(whole) >= 0 && partition_resolve(&resolved, whole);
}

bool stored_as_parse(Context *cx, const char *name, const char *partition, StoredAs *stored) {
    *stored = (StoredAs){.name = name};
    return parse_partition(partition, stored) ||
           error_set(cx->error, FUSEL_INVALID, "'%.100s' is no partition of '%.300s'", partition, name);
}
