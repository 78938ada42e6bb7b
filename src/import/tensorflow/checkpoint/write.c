/* Writing a checkpoint of one shard.
 *
 * It is two files, and only one can be replaced at a time. But the index says how many shards there are, and
 * that number is part of their names. So new elements wait under a name that the old index does not use, and
 * replacing the index switches to them. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/string_tensor.h"
#include "import/proto/wire.h"
#include "import/tensorflow/checkpoint/crc32c.h"
#include "import/tensorflow/checkpoint/entry.h"

typedef struct CheckpointWriter {
    Context *cx;
    const char *prefix;
    Records records; /* the header first */
    Map taken;       /* keys */
    LIST(Bytes) contents;
    int64_t size;
} CheckpointWriter;

static Bytes bytes_of(const Text *text) {
    return (Bytes){text->data ? text->data : "", text->length};
}

static Text begin_entry(Context *cx, DType dtype, const Shape *shape) {
    Text entry = {.cx = cx}, dims = {.cx = cx};
    for (int axis = 0; axis < shape->rank; axis++) {
        Text dim = {.cx = cx};
        wire_put_number(&dim, 1, (uint64_t)shape->dims[axis]);
        wire_put_bytes(&dims, 2, bytes_of(&dim));
    }
    wire_put_number(&entry, ENTRY_DTYPE, (uint64_t)dtype_info[dtype].numbers[NUMBERING_TENSORFLOW]);
    wire_put_bytes(&entry, ENTRY_SHAPE, bytes_of(&dims));
    return entry;
}

/* Of a field that comes twice the last counts, so this also moves an entry that has a place already. */
static bool add_entry(CheckpointWriter *writer, Bytes key, Text *entry, Bytes contents) {
    Context *cx = writer->cx;
    wire_put_number(entry, ENTRY_SHARD, 0);
    wire_put_number(entry, ENTRY_OFFSET, (uint64_t)writer->size);
    wire_put_number(entry, ENTRY_SIZE, contents.size);
    writer->size += (int64_t)contents.size;
    if (!context_ok(cx)) return false;
    if (map_get(&writer->taken, key.data, key.size))
        return error_set(cx->error, FUSEL_INVALID, "two variables would be saved as '%.300s'",
                         key.data + !*key.data);
    return map_put(cx, &writer->taken, key.data, key.size, writer) &&
           LIST_PUSH(cx, writer->records, (Record){key, bytes_of(entry)}) &&
           LIST_PUSH(cx, writer->contents, contents);
}

/* Their lengths as varints, the checksum of those taken as four bytes each, and their characters. */
static Bytes pack_strings(Context *cx, const Tensor *strings, uint32_t *crc) {
    Text packed = {.cx = cx};
    int64_t count = shape_count(&strings->shape);
    for (int64_t i = 0; i < count; i++) {
        uint64_t length = string_at(strings->data, i).size;
        wire_put_varint(&packed, length);
        *crc = crc32c_extend(*crc, &length, length > UINT32_MAX ? 8 : 4);
    }
    size_t start = packed.length;
    text_append(&packed, (const char *)&(uint32_t){crc32c_mask(*crc)}, sizeof(uint32_t));
    for (int64_t i = 0; i < count; i++)
        text_append(&packed, string_at(strings->data, i).data, string_at(strings->data, i).size);
    if (context_ok(cx)) *crc = crc32c_extend(*crc, packed.data + start, packed.length - start);
    return bytes_of(&packed);
}

static bool add_tensor(CheckpointWriter *writer, const StoredTensor *tensor) {
    const StoredAs *stored = tensor->stored;
    const Tensor *value = &tensor->value;
    Bytes contents = {value->data, (size_t)(shape_count(&value->shape) * dtype_size(value->dtype))};
    Text entry = begin_entry(writer->cx, value->dtype, &value->shape);
    uint32_t checksum = 0;
    if (value->dtype == FUSEL_STRING)
        contents = pack_strings(writer->cx, value, &checksum);
    else
        checksum = crc32c_extend(0, contents.data, contents.size);
    checksum = crc32c_mask(checksum);
    wire_put_varint(&entry, ENTRY_CHECKSUM << 3 | WIRE_FIXED32);
    text_append(&entry, (const char *)&checksum, sizeof checksum);
    Bytes key = stored->partition.rank ? partition_key(writer->cx, stored->name, &stored->partition)
                                       : (Bytes){stored->name, strlen(stored->name)};
    return add_entry(writer, key, &entry, contents);
}

static void list_partition(Text *entry, const Partition *partition) {
    Text slice = {.cx = entry->cx};
    for (int axis = 0; axis < partition->rank; axis++) {
        Text extent = {.cx = entry->cx};
        if (partition->lengths[axis] != WHOLE_AXIS) {
            wire_put_number(&extent, EXTENT_START, (uint64_t)partition->starts[axis]);
            wire_put_number(&extent, EXTENT_LENGTH, (uint64_t)partition->lengths[axis]);
        }
        wire_put_bytes(&slice, 1, bytes_of(&extent));
    }
    wire_put_bytes(entry, ENTRY_SLICES, bytes_of(&slice));
}

/* Each partitioned tensor also has an entry that lists its blocks. */
static bool add_wholes(CheckpointWriter *writer, const StoredTensor *tensors, int count) {
    Context *cx = writer->cx;
    Text *wholes = NEW_ARRAY(cx, Text, count);
    Map by_name = {0};
    for (int i = 0; wholes && i < count; i++) {
        const StoredAs *stored = tensors[i].stored;
        if (!stored->partition.rank) continue;
        Text *whole = map_get(&by_name, stored->name, strlen(stored->name));
        if (!whole) {
            wholes[i] = begin_entry(cx, tensors[i].value.dtype, &stored->whole);
            whole = &wholes[i];
            if (!map_put(cx, &by_name, stored->name, strlen(stored->name), whole)) return false;
        }
        list_partition(whole, &stored->partition);
    }
    for (int i = 0; wholes && i < count; i++) {
        const char *name = tensors[i].stored->name;
        if (wholes[i].cx && !add_entry(writer, (Bytes){name, strlen(name)}, &wholes[i], (Bytes){"", 0}))
            return false;
    }
    return context_ok(cx);
}

static bool add_raw(CheckpointWriter *writer, const RawEntry *raw) {
    Text entry = {.cx = writer->cx};
    text_append(&entry, raw->record.value.data, raw->record.value.size);
    return add_entry(writer, raw->record.key, &entry, raw->contents);
}

/* The files */

static bool write_index(CheckpointWriter *writer, int shard_count) {
    Context *cx = writer->cx;
    Text header = {.cx = cx};
    wire_put_number(&header, HEADER_SHARDS, (uint64_t)shard_count);
    wire_put_bytes(&header, HEADER_VERSION, (Bytes){"\x08\x01", 2});
    writer->records.items[0].value = bytes_of(&header);
    Bytes index = sorted_table_write(cx, writer->records);
    const char *path = index_path(cx, writer->prefix);
    PendingFile *file = context_ok(cx) ? file_prepare(cx, path, &index, 1) : NULL;
    return file && file_commit_durably(cx, file, path);
}

/* 0 unless the prefix has a sound index. One that cannot be read is an error: its shards may be in use. */
static int64_t old_shard_count(const CheckpointWriter *writer) {
    enum { MOST_SHARDS = 99999 };
    Context cx = {.error = &(Error){0}};
    const char *path = index_path(&cx, writer->prefix);
    File file;
    Records records = {0};
    bool exists = path && access(path, F_OK) == 0, was_read = exists && file_read(&cx, path, &file);
    bool listed = was_read && sorted_table_read(&cx, file.bytes, &records);
    const BundleHeader *header =
        listed && records.count ? bundle_header_decode(&cx, records.items[0].value) : NULL;
    int64_t count = header ? CLAMP(header->num_shards, 0, MOST_SHARDS) : 0;
    if (cx.error->status == FUSEL_NO_MEMORY || exists != was_read) *writer->cx->error = *cx.error;
    context_release(&cx);
    return count;
}

static void remove_shards(const CheckpointWriter *writer, int64_t count) {
    Context cx = {.error = &(Error){0}};
    for (int64_t shard = 0; shard < count; shard++) {
        const char *path = shard_path(&cx, writer->prefix, shard, count);
        if (path) unlink(path);
    }
    context_release(&cx);
}

static bool replace_files(CheckpointWriter *writer) {
    Context *cx = writer->cx;
    int64_t old_count = old_shard_count(writer);
    int count = old_count == 1 ? 2 : 1;
    const char *like = shard_path(cx, writer->prefix, 0, MAX(old_count, 1));
    const char *path = shard_path(cx, writer->prefix, 0, count),
               *usual = shard_path(cx, writer->prefix, 0, 1);
    if (!context_ok(cx)) return false;
    PendingFile *shard = file_prepare(cx, like, writer->contents.items, writer->contents.count);
    if (!shard || !file_commit_durably(cx, shard, path)) return false;
    bool switched = write_index(writer, count);
    remove_shards(writer, switched ? old_count : count);
    /* Where there are hard links, the same step again leads back to the usual name. */
    if (!switched || count == 1 || link(path, usual)) return switched;
    remove_shards(writer, write_index(writer, 1) ? count : 1);
    error_clear(cx->error);
    return true;
}

bool checkpoint_write(Context *cx, const char *prefix, const StoredTensor *tensors, int count,
                      RawEntries others) {
    CheckpointWriter writer = {.cx = cx, .prefix = prefix};
    bool ok = LIST_PUSH(cx, writer.records, (Record){.key.data = ""}) && add_wholes(&writer, tensors, count);
    for (int i = 0; ok && i < count; i++) ok = add_tensor(&writer, &tensors[i]);
    for (int i = 0; ok && i < others.count; i++) ok = add_raw(&writer, &others.items[i]);
    const char *slash = strrchr(prefix, '/');
    const char *folder = slash ? context_string(cx, prefix, (size_t)(slash - prefix) + 1) : ".";
    if (!ok || !folder || !file_make_folder(cx, folder)) return false;
    /* Those who save into one folder take turns, where its file system has locks. */
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (lock >= 0 && flock(lock, LOCK_EX) && errno == EINTR) continue;
    ok = replace_files(&writer);
    if (lock >= 0) close(lock);
    return ok;
}
