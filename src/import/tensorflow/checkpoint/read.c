/* Reading a checkpoint. Elements go from the file straight to their place, and are checked on the way. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "import/format.h"
#include "import/proto/wire.h"
#include "import/tensorflow/attribute.h"
#include "import/tensorflow/checkpoint/crc32c.h"
#include "import/tensorflow/checkpoint/entry.h"

/* Small enough to be in the cache still when its checksum is taken. */
enum { PIECE_BYTES = 256 << 10 };
/* Of one tensor. Each is compared with each. */
enum { MOST_PARTITIONS = 1 << 14 };

typedef struct Indexed {
    Record record;
    const BundleEntry *entry;
    bool read;
} Indexed;

struct Checkpoint {
    Context *cx;
    const char *prefix, *index_path;
    int64_t shard_count;
    LIST(Indexed) entries;
    Map by_key;
    struct {
        int descriptor; /* or -1 */
        int64_t number, size;
        const char *path;
    } shard; /* only one is open, since there may be thousands */
};

static bool damaged(const Checkpoint *checkpoint, const char *path, const char *name, const char *cause) {
    return error_set(checkpoint->cx->error, FUSEL_INVALID,
                     "%s: the checkpoint is damaged or cut short: '%.300s' %s", path, name, cause);
}

/* The index */

static void close_shard(void *held) {
    Checkpoint *checkpoint = held;
    if (checkpoint->shard.descriptor >= 0) close(checkpoint->shard.descriptor);
    checkpoint->shard.descriptor = -1;
}

static bool read_index(Checkpoint *checkpoint, Bytes file) {
    Context *cx = checkpoint->cx;
    Records records = {0};
    if (bytes_start_with(file, LFS_POINTER_START))
        return error_set(cx->error, FUSEL_INVALID, "it is " LFS_POINTER);
    if (!sorted_table_read(cx, file, &records)) return false;
    if (!records.count || records.items[0].key.size)
        return error_set(cx->error, FUSEL_INVALID, "the checkpoint has no header");
    const BundleHeader *header = bundle_header_decode(cx, records.items[0].value);
    if (!header) return false;
    if (header->endianness) return error_set(cx->error, FUSEL_UNSUPPORTED, "the checkpoint is big-endian");
    checkpoint->shard_count = header->num_shards;
    for (int i = 1; i < records.count; i++) {
        Indexed indexed = {records.items[i], bundle_entry_decode(cx, records.items[i].value), false};
        if (!indexed.entry || !LIST_PUSH(cx, checkpoint->entries, indexed)) return false;
    }
    for (int i = 0; i < checkpoint->entries.count; i++) {
        Indexed *indexed = &checkpoint->entries.items[i];
        if (!map_put(cx, &checkpoint->by_key, indexed->record.key.data, indexed->record.key.size, indexed))
            return false;
    }
    return true;
}

Checkpoint *checkpoint_open(Context *cx, const char *prefix) {
    Checkpoint *checkpoint = NEW(cx, Checkpoint);
    const char *path = index_path(cx, prefix);
    File file;
    if (!checkpoint || !path) return NULL;
    *checkpoint = (Checkpoint){.cx = cx, .prefix = prefix, .index_path = path, .shard.descriptor = -1};
    if (!context_defer(cx, close_shard, checkpoint) || !file_read(cx, path, &file)) return NULL;
    return read_index(checkpoint, file.bytes) || error_prefix(cx->error, path) ? checkpoint : NULL;
}

/* The shards */

static bool cannot_read(const Checkpoint *checkpoint) {
    return error_set(checkpoint->cx->error, FUSEL_INVALID, "%s: cannot read it: %s", checkpoint->shard.path,
                     strerror(errno));
}

static bool open_shard(Checkpoint *checkpoint, int64_t number) {
    if (checkpoint->shard.descriptor >= 0 && checkpoint->shard.number == number) return true;
    close_shard(checkpoint);
    const char *path = shard_path(checkpoint->cx, checkpoint->prefix, number, checkpoint->shard_count);
    if (!path) return false;
    checkpoint->shard.path = path;
    checkpoint->shard.number = number;
    int descriptor = checkpoint->shard.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    char head[sizeof LFS_POINTER_START] = "";
    if (descriptor < 0 || fstat(descriptor, &status) || pread(descriptor, head, sizeof head - 1, 0) < 0)
        return cannot_read(checkpoint);
    checkpoint->shard.size = status.st_size;
    return strcmp(head, LFS_POINTER_START) != 0 ||
           error_set(checkpoint->cx->error, FUSEL_INVALID, "%s: it is " LFS_POINTER, path);
}

/* Opens the entry's shard, which must be long enough. */
static bool find_contents(Checkpoint *checkpoint, const char *name, const BundleEntry *entry) {
    if (!open_shard(checkpoint, entry->shard_id)) return false;
    return (entry->offset >= 0 && entry->size >= 0 &&
            entry->size <= checkpoint->shard.size - entry->offset) ||
           damaged(checkpoint, checkpoint->shard.path, name, "lies past the end of the file");
}

/* A string tensor is its lengths as varints, their checksum, and its characters. Its own checksum takes each
 * length as four bytes. */
static uint32_t checksum_of_strings(const BundleEntry *entry, Bytes contents) {
    uint64_t count = 1, length = 0;
    uint32_t crc = 0;
    for (int axis = 0; entry->shape && axis < entry->shape->dim.count; axis++)
        count *= (uint64_t)entry->shape->dim.items[axis]->size;
    for (; count && wire_take_varint(&contents, &length); count--)
        crc = crc32c_extend(crc, &length, length > UINT32_MAX ? 8 : 4);
    return crc32c_extend(crc, contents.data, contents.size);
}

static bool read_contents(Checkpoint *checkpoint, const char *name, const BundleEntry *entry, char *into) {
    uint32_t crc = 0;
    if (!find_contents(checkpoint, name, entry)) return false;
    for (int64_t done = 0; done < entry->size;) {
        size_t wanted = (size_t)MIN(entry->size - done, PIECE_BYTES);
        ssize_t got = pread(checkpoint->shard.descriptor, into + done, wanted, entry->offset + done);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return cannot_read(checkpoint);
        if (got == 0)
            return damaged(checkpoint, checkpoint->shard.path, name, "lies past the end of the file");
        crc = crc32c_extend(crc, into + done, (size_t)got);
        done += got;
    }
    if (entry->dtype == TF_STRING) crc = checksum_of_strings(entry, (Bytes){into, (size_t)entry->size});
    /* A variant is never read, only written again with the checksum that it has. */
    return entry->dtype == TF_VARIANT || crc32c_matches(crc, entry->crc32c) ||
           damaged(checkpoint, checkpoint->shard.path, name, "does not match its checksum");
}

/* Tensors */

/* One stored block, and the part of it that is asked for. */
typedef struct IndexBlock {
    Indexed *indexed;
    Partition stored, common;
    int64_t common_count;
} IndexBlock;

typedef struct TensorReader {
    Checkpoint *checkpoint;
    const char *name;
    Indexed *whole;
    DType dtype;
    Shape whole_shape;
    Partition wanted;
} TensorReader;

static bool malformed(const TensorReader *reader, const char *cause) {
    return damaged(reader->checkpoint, reader->checkpoint->index_path, reader->name, cause);
}

static bool begin_tensor(TensorReader *reader, Checkpoint *checkpoint, const StoredAs *stored) {
    Error *error = checkpoint->cx->error;
    const char *name = stored->name;
    *reader = (TensorReader){checkpoint, name, map_get(&checkpoint->by_key, name, strlen(name)),
                             .wanted = stored->partition};
    if (!reader->whole)
        return error_set(error, FUSEL_INVALID, "%s: the checkpoint lacks '%.300s'", checkpoint->index_path,
                         name);
    const TfShape *source = reader->whole->entry->shape;
    Shape *shape = &reader->whole_shape;
    if (source && source->dim.count > MAX_RANK) return true;
    shape->rank = source ? source->dim.count : 0;
    for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = source->dim.items[axis]->size;
    if (shape_count(shape) < 0) return malformed(reader, "has no valid shape");
    if (stored->partition.rank && !shape_equal(shape, &stored->whole))
        return error_set(error, FUSEL_INVALID, "%s: '%.300s' has the shape %s, but the model declares %s",
                         checkpoint->index_path, name, shape_text(shape).text,
                         shape_text(&stored->whole).text);
    DType dtype = tf_dtype(reader->whole->entry->dtype).dtype;
    if (dtype_is(dtype, KIND_ANY)) reader->dtype = dtype;
    return partition_resolve(&reader->wanted, shape);
}

static int block_count(const TensorReader *reader) {
    return MAX(reader->whole->entry->slices.count, 1);
}

/* Sets `common` to the block that both hold, and returns its number of elements. */
static int64_t intersect(const Partition *a, const Partition *b, Partition *common) {
    int64_t count = 1;
    common->rank = a->rank;
    for (int axis = 0; axis < a->rank; axis++) {
        int64_t end = MIN(a->starts[axis] + a->lengths[axis], b->starts[axis] + b->lengths[axis]);
        common->starts[axis] = MAX(a->starts[axis], b->starts[axis]);
        common->lengths[axis] = MAX(end - common->starts[axis], 0);
        count *= common->lengths[axis];
    }
    return count;
}

static bool find_block(const TensorReader *reader, int number, IndexBlock *block) {
    const BundleEntry *whole = reader->whole->entry;
    const BundleSlice *slice = whole->slices.count ? whole->slices.items[number] : NULL;
    Partition keyed = {.rank = slice ? MIN(slice->extent.count, MAX_RANK) : 0};
    for (int axis = 0; axis < keyed.rank; axis++) {
        const BundleExtent *extent = slice->extent.items[axis];
        keyed.starts[axis] = extent->start;
        keyed.lengths[axis] = PROTO_HAS(extent, EXTENT_LENGTH) ? extent->length : WHOLE_AXIS;
    }
    *block = (IndexBlock){.indexed = reader->whole, .stored = keyed};
    if (!partition_resolve(&block->stored, &reader->whole_shape))
        return malformed(reader, "has a partition outside it");
    block->common_count = intersect(&block->stored, &reader->wanted, &block->common);
    if (!block->common_count) return true;
    if (slice) {
        Bytes key = partition_key(reader->checkpoint->cx, reader->name, &keyed);
        block->indexed = key.data ? map_get(&reader->checkpoint->by_key, key.data, key.size) : NULL;
        if (!block->indexed) return malformed(reader, "lacks a partition");
    }
    const BundleEntry *entry = block->indexed->entry;
    Shape shape = partition_shape(&block->stored);
    return (entry->dtype == whole->dtype && entry->size == shape_count(&shape) * dtype_size(reader->dtype)) ||
           malformed(reader, "has a size that does not suit its type");
}

/* Each element that is asked for lies in exactly one block. */
static bool check_blocks(const TensorReader *reader, int64_t count) {
    LIST(Partition) seen = {0};
    if (block_count(reader) > MOST_PARTITIONS) return malformed(reader, "has too many partitions");
    for (int i = 0; i < block_count(reader); i++) {
        IndexBlock block;
        if (!find_block(reader, i, &block)) return false;
        if (!block.common_count) continue;
        for (int k = 0; k < seen.count; k++)
            if (intersect(&seen.items[k], &block.common, &(Partition){0}))
                return malformed(reader, "has partitions that overlap");
        count -= block.common_count;
        if (!find_contents(reader->checkpoint, reader->name, block.indexed->entry) ||
            (block_count(reader) > 1 && !LIST_PUSH(reader->checkpoint->cx, seen, block.common)))
            return false;
    }
    return count == 0 || malformed(reader, "lacks a partition");
}

bool checkpoint_describe(Checkpoint *checkpoint, const StoredAs *stored, Tensor *type) {
    TensorReader reader;
    if (!begin_tensor(&reader, checkpoint, stored)) return false;
    *type = (Tensor){.dtype = reader.dtype, .shape = partition_shape(&reader.wanted)};
    return !type->dtype || check_blocks(&reader, shape_count(&type->shape));
}

/* The number, within `holder`, of the element that is number `element` of `part`. */
static int64_t place_in(const Partition *holder, const Partition *part, int64_t element) {
    int64_t place = 0, stride = 1;
    for (int axis = part->rank - 1; axis >= 0; axis--) {
        place += (part->starts[axis] - holder->starts[axis] + element % part->lengths[axis]) * stride;
        element /= part->lengths[axis];
        stride *= holder->lengths[axis];
    }
    return place;
}

static bool read_block(const TensorReader *reader, const IndexBlock *block, char *elements) {
    const BundleEntry *entry = block->indexed->entry;
    const Partition *common = &block->common;
    int64_t size = dtype_size(reader->dtype), count = block->common_count;
    int64_t first = place_in(&reader->wanted, common, 0);
    if (count * size == entry->size && place_in(&reader->wanted, common, count - 1) == first + count - 1)
        return read_contents(reader->checkpoint, reader->name, entry, elements + first * size);

    Context scratch = {.error = reader->checkpoint->cx->error};
    char *stored = context_alloc(&scratch, (size_t)entry->size, 1);
    bool ok = stored && read_contents(reader->checkpoint, reader->name, entry, stored);
    for (int64_t at = 0, row = common->lengths[common->rank - 1]; ok && at < count; at += row)
        memcpy(elements + place_in(&reader->wanted, common, at) * size,
               stored + place_in(&block->stored, common, at) * size, (size_t)(row * size));
    context_release(&scratch);
    return ok;
}

bool checkpoint_read(Checkpoint *checkpoint, const StoredAs *stored, const Tensor *type, void *elements) {
    TensorReader reader;
    if (!begin_tensor(&reader, checkpoint, stored)) return false;
    reader.whole->read = true;
    for (int i = 0; i < block_count(&reader); i++) {
        IndexBlock block;
        if (!find_block(&reader, i, &block)) return false;
        if (!block.common_count) continue;
        block.indexed->read = true;
        if (!read_block(&reader, &block, elements)) return false;
    }
    for (int64_t i = 0, count = type->dtype == FUSEL_BOOL ? shape_count(&type->shape) : 0; i < count; i++)
        ((uint8_t *)elements)[i] = ((uint8_t *)elements)[i] != 0;
    return true;
}

bool checkpoint_load(Checkpoint *checkpoint, const char *name, Tensor *tensor) {
    TensorReader reader;
    if (!begin_tensor(&reader, checkpoint, &(StoredAs){.name = name})) return false;
    const BundleEntry *entry = reader.whole->entry;
    char *contents =
        find_contents(checkpoint, name, entry) ? context_alloc(checkpoint->cx, (size_t)entry->size, 1) : NULL;
    if (!contents || !read_contents(checkpoint, name, entry, contents)) return false;
    reader.whole->read = true;
    int64_t count = shape_count(&reader.whole_shape);
    *tensor = (Tensor){entry->dtype == TF_STRING ? FUSEL_STRING : reader.dtype, reader.whole_shape, contents};
    if (tensor->dtype == FUSEL_STRING)
        tensor->data = tf_unpack_strings(checkpoint->cx, (Bytes){contents, (size_t)entry->size}, count,
                                         sizeof(uint32_t));
    bool fits = tensor->dtype == FUSEL_STRING
                    ? tensor->data != NULL
                    : tensor->dtype && entry->size == count * dtype_size(tensor->dtype);
    return fits || malformed(&reader, "has a size that does not suit its type");
}

static Bytes copy_bytes(Context *cx, Bytes bytes) {
    return (Bytes){context_string(cx, bytes.data, bytes.size), bytes.size};
}

bool checkpoint_keep_unread(Checkpoint *checkpoint, Context *home, RawEntries *entries) {
    Map bytes_by_shard = {0};
    for (int i = 0; i < checkpoint->entries.count; i++) {
        const Indexed *indexed = &checkpoint->entries.items[i];
        if (indexed->read) continue;
        const BundleEntry *entry = indexed->entry;
        const char *name = indexed->record.key.data + !*indexed->record.key.data;
        RawEntry raw = {{copy_bytes(home, indexed->record.key), copy_bytes(home, indexed->record.value)},
                        {"", 0}};
        if (entry->size) {
            /* Entries that overlapped could ask for far more memory than the files hold. */
            int64_t *bytes = map_get(&bytes_by_shard, &entry->shard_id, sizeof entry->shard_id);
            if (!bytes) bytes = NEW(checkpoint->cx, int64_t);
            if (!bytes || !find_contents(checkpoint, name, entry) ||
                !map_put(checkpoint->cx, &bytes_by_shard, &entry->shard_id, sizeof entry->shard_id, bytes))
                return false;
            *bytes += entry->size;
            if (*bytes > checkpoint->shard.size)
                return damaged(checkpoint, checkpoint->index_path, name, "overlaps another entry");
            char *contents = context_alloc(home, (size_t)entry->size, 1);
            if (!contents || !read_contents(checkpoint, name, entry, contents)) return false;
            raw.contents = (Bytes){contents, (size_t)entry->size};
        }
        if (!context_ok(home) || !LIST_PUSH(home, *entries, raw)) return false;
    }
    return true;
}
