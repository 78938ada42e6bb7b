/* A file is blocks of records, a block that says where those lie, and a footer that says where that one does.
 * A key is stored as what it does not share with the one before. */
#include "import/tensorflow/checkpoint/sorted_table.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "import/proto/wire.h"
#include "import/tensorflow/checkpoint/crc32c.h"

enum { FOOTER_BYTES = 48, TRAILER_BYTES = 5, UNCOMPRESSED = 0 };
/* Writers store every 16th key whole, so keys take at most 16 times the file. */
enum { MOST_KEY_GROWTH = 64 };
static const uint64_t MAGIC = 0xdb4775248b80fb57;

typedef struct TableReader {
    Context *cx;
    Bytes file;
    size_t key_bytes;
} TableReader;

static bool damaged(const TableReader *reader, const char *cause) {
    return error_set(reader->cx->error, FUSEL_INVALID, "the checkpoint is damaged or cut short: %s", cause);
}

static uint32_t word_before(const char *end) {
    uint32_t word;
    memcpy(&word, end - sizeof word, sizeof word);
    return word;
}

/* Takes an offset and a size off `handle`, and gives the block that lies there. */
static bool take_block(const TableReader *reader, Bytes *handle, Bytes *block) {
    uint64_t offset, size, room = reader->file.size - FOOTER_BYTES;
    if (!wire_take_varint(handle, &offset) || !wire_take_varint(handle, &size) || offset > room ||
        size > room - offset || room - offset - size < TRAILER_BYTES)
        return damaged(reader, "a block lies outside the file");
    *block = (Bytes){reader->file.data + offset, size};
    const char *trailer = block->data + size;
    if (!crc32c_matches(crc32c_extend(0, block->data, size + 1), word_before(trailer + TRAILER_BYTES)))
        return damaged(reader, "a block does not match its checksum");
    return *trailer == UNCOMPRESSED ||
           error_set(reader->cx->error, FUSEL_UNSUPPORTED, "the checkpoint's index is compressed");
}

static bool take_record(TableReader *reader, Bytes *rest, Record *record) {
    uint64_t shared, own, size;
    if (!wire_take_varint(rest, &shared) || !wire_take_varint(rest, &own) || !wire_take_varint(rest, &size) ||
        shared > record->key.size || own > rest->size || size > rest->size - own)
        return damaged(reader, "a record is malformed");
    reader->key_bytes += shared + own;
    if (reader->key_bytes / MOST_KEY_GROWTH > reader->file.size) return damaged(reader, "keys are too long");
    char *key = context_alloc(reader->cx, shared + own + 1, 1);
    if (!key) return false;
    memcpy(mempcpy(key, record->key.data, shared), rest->data, own);
    *record = (Record){{key, shared + own}, {rest->data + own, size}};
    *rest = (Bytes){rest->data + own + size, rest->size - own - size};
    return true;
}

/* A block ends with the offsets of its whole keys and their number, which only a search needs. */
static bool read_block(TableReader *reader, Bytes block, Records *records) {
    uint64_t tail = block.size < 4 ? 4 : 4 * (1 + (uint64_t)word_before(block.data + block.size));
    if (tail > block.size) return damaged(reader, "a block is malformed");
    block.size -= tail;
    for (Record record = {.key.data = ""}; block.size;)
        if (!take_record(reader, &block, &record) || !LIST_PUSH(reader->cx, *records, record)) return false;
    return true;
}

bool sorted_table_read(Context *cx, Bytes file, Records *records) {
    TableReader reader = {cx, file, 0};
    if (file.size < FOOTER_BYTES || memcmp(file.data + file.size - sizeof MAGIC, &MAGIC, sizeof MAGIC) != 0)
        return damaged(&reader, "it does not end as an index does");
    Bytes footer = {file.data + file.size - FOOTER_BYTES, FOOTER_BYTES}, unused, block = {0};
    Records handles = {0};
    if (!take_block(&reader, &footer, &unused) || !take_block(&reader, &footer, &block) ||
        !read_block(&reader, block, &handles))
        return false;
    const char *read_up_to = file.data;
    for (int i = 0; i < handles.count; i++) {
        if (!take_block(&reader, &handles.items[i].value, &block)) return false;
        if (block.data < read_up_to) return damaged(&reader, "blocks overlap");
        read_up_to = block.data + block.size;
        if (!read_block(&reader, block, records)) return false;
    }
    return true;
}

/* Writing */

static int compare_keys(const void *left, const void *right) {
    return bytes_compare(((const Record *)left)->key, ((const Record *)right)->key);
}

static void put_word(Text *text, size_t word) {
    text_append(text, (const char *)&(uint32_t){(uint32_t)word}, sizeof(uint32_t));
}

/* Stores every key whole, and adds the block's offset and size to `handle`. */
static void write_block(Text *file, const Record *records, int count, Text *handle) {
    size_t start = file->length;
    Text offsets = {.cx = file->cx};
    put_word(&offsets, 0);
    for (int i = 0; i < count; i++) {
        if (i) put_word(&offsets, file->length - start);
        wire_put_varint(file, 0);
        wire_put_varint(file, records[i].key.size);
        wire_put_varint(file, records[i].value.size);
        text_append(file, records[i].key.data, records[i].key.size);
        text_append(file, records[i].value.data, records[i].value.size);
    }
    if (!context_ok(file->cx)) return;
    text_append(file, offsets.data, offsets.length);
    put_word(file, offsets.length / sizeof(uint32_t));
    wire_put_varint(handle, start);
    wire_put_varint(handle, file->length - start);
    wire_put_varint(file, UNCOMPRESSED);
    if (context_ok(file->cx))
        put_word(file, crc32c_mask(crc32c_extend(0, file->data + start, file->length - start)));
}

Bytes sorted_table_write(Context *cx, Records records) {
    enum { BLOCK_RECORDS = 256 };
    Text file = {.cx = cx}, footer = {.cx = cx};
    Records handles = {0};
    qsort(records.items, (size_t)records.count, sizeof(Record), compare_keys);
    for (int first = 0; first < records.count; first += BLOCK_RECORDS) {
        int count = MIN(BLOCK_RECORDS, records.count - first);
        Text handle = {.cx = cx};
        write_block(&file, records.items + first, count, &handle);
        Record last = {records.items[first + count - 1].key, {handle.data, handle.length}};
        if (!context_ok(cx) || !LIST_PUSH(cx, handles, last)) return (Bytes){0};
    }
    write_block(&file, NULL, 0, &footer);
    write_block(&file, handles.items, handles.count, &footer);
    if (!context_ok(cx)) return (Bytes){0};
    char padded[FOOTER_BYTES] = {0};
    memcpy(padded, footer.data, footer.length);
    memcpy(padded + sizeof padded - sizeof MAGIC, &MAGIC, sizeof MAGIC);
    text_append(&file, padded, sizeof padded);
    return context_ok(cx) ? (Bytes){file.data, file.length} : (Bytes){0};
}
