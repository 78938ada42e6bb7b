#include "ops/text/table.h"

#include <inttypes.h>

#include "base/lock.h"
#include "base/map.h"
#include "graph/primitives.h"
#include "ops/text/hashes.h"

/* Open addressing, at most half full. A row that is removed keeps its slot until the contents are rebuilt. */
typedef struct TableContents {
    Context memory;
    int64_t count, removed_count, room, mask;
    int64_t stale_count; /* of rows whose strings have been replaced */
    struct TableSlot {
        uint32_t tag; /* the hash's upper half */
        uint32_t row; /* plus one; 0 if the slot is free */
    } * slots;
    Scalar *keys;
    char *values;
    bool *removed;
} TableContents;

struct Table {
    TableType type;
    int64_t value_bytes;
    pthread_rwlock_t lock;
    TableContents contents; /* with no slots until it is filled */
};

static void free_table(void *held) {
    Table *table = held;
    context_release(&table->contents.memory);
    pthread_rwlock_destroy(&table->lock);
}

/* Else busy lookups would keep a change waiting for ever. */
Table *table_new(Context *cx, const TableType *type) {
    Table *table = NEW(cx, Table);
    if (!table) return NULL;
    *table = (Table){*type, shape_count(&type->value_shape) * dtype_size(type->value_dtype),
                     .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    return context_defer(cx, free_table, table) ? table : NULL;
}

const TableType *table_type(const Table *table) {
    return &table->type;
}

static bool elements_equal(DType dtype, Scalar a, Scalar b) {
    return a.bits == b.bits || (dtype == FUSEL_STRING && bytes_equal(string_at(&a, 0), string_at(&b, 0)));
}

static bool is_mark(const TableType *type, Scalar key) {
    return type->is_dense && (elements_equal(type->key_dtype, key, type->marks[0]) ||
                              elements_equal(type->key_dtype, key, type->marks[1]));
}

/* Where TensorFlow's search of a dense table's buckets ends: at the key, or else at an empty one. */
static int64_t find_bucket(const TableType *type, const Tensor *buckets, Scalar key) {
    DType dtype = type->key_dtype;
    uint64_t count = (uint64_t)tensor_count(buckets);
    uint64_t at =
        dtype == FUSEL_STRING ? murmur_hash(string_at(&key, 0)) : (uint64_t)scalar_to_int(dtype, key);
    for (uint64_t probes = 1;; at += probes++) {
        Scalar held = scalar_load(dtype, buckets->data, (int64_t)(at &= count - 1));
        if (probes == count || elements_equal(dtype, held, key) ||
            elements_equal(dtype, held, type->marks[0]))
            return (int64_t)at;
    }
}

/* The slot that has the key, or else the free one where it belongs, whose tag is then in `tag`. */
static struct TableSlot *find_slot(const TableContents *contents, DType dtype, Scalar key, uint32_t *tag) {
    Bytes text = dtype == FUSEL_STRING ? string_at(&key, 0) : (Bytes){0};
    uint64_t hash =
        hash_word(0, dtype == FUSEL_STRING ? hash_bytes(0, text.data, text.size) : hash_word(0, key.bits));
    *tag = (uint32_t)(hash >> 32);
    for (;; hash++) {
        struct TableSlot *slot = &contents->slots[hash & (uint64_t)contents->mask];
        if (!slot->row || (slot->tag == *tag && elements_equal(dtype, contents->keys[slot->row - 1], key)))
            return slot;
    }
}

/* -1 if the key is absent. */
static int64_t find_row(const Table *table, const TableContents *contents, Scalar key) {
    uint32_t row = contents->slots ? find_slot(contents, table->type.key_dtype, key, &(uint32_t){0})->row : 0;
    return row && !(contents->removed_count && contents->removed[row - 1]) ? (int64_t)row - 1 : -1;
}

/* No handle leads into a table from outside, or out of it. One that cannot be copied becomes empty. */
static bool own_strings(Context *cx, DType dtype, void *elements, int64_t count) {
    for (int64_t i = 0; dtype == FUSEL_STRING && i < count; i++) {
        StringHandle copy = string_copy(cx, string_at(elements, i));
        memcpy((StringHandle *)elements + i, &copy, sizeof(StringHandle));
    }
    return context_ok(cx);
}

/* Changing */

static bool start_contents(const Table *table, TableContents *contents, int64_t room, Error *error) {
    int64_t slots = 2;
    while (slots < 2 * room) slots *= 2;
    *contents = (TableContents){{.error = error}, .room = room, .mask = slots - 1};
    if (room > INT32_MAX) return error_set(error, FUSEL_NO_MEMORY, "a table has too many keys");
    contents->slots = NEW_ARRAY(&contents->memory, struct TableSlot, slots);
    contents->keys = NEW_ARRAY(&contents->memory, Scalar, room);
    contents->values = context_alloc(&contents->memory, (size_t)room, (size_t)table->value_bytes);
    contents->removed = NEW_ARRAY(&contents->memory, bool, room);
    return context_ok(&contents->memory);
}

/* There is room for it. */
static bool put_row(const Table *table, TableContents *contents, Scalar key, const char *value) {
    uint32_t tag;
    struct TableSlot *slot = find_slot(contents, table->type.key_dtype, key, &tag);
    contents->stale_count += slot->row && table->type.value_dtype == FUSEL_STRING;
    if (!slot->row) {
        if (!own_strings(&contents->memory, table->type.key_dtype, &key, 1)) return false;
        contents->keys[contents->count++] = key;
        *slot = (struct TableSlot){tag, (uint32_t)contents->count};
    }
    contents->removed_count -= contents->removed[slot->row - 1];
    contents->removed[slot->row - 1] = false;
    char *own = contents->values + (slot->row - 1) * table->value_bytes;
    copy_run(own, value, table->value_bytes);
    return own_strings(&contents->memory, table->type.value_dtype, own,
                       table->value_bytes / (int64_t)sizeof(StringHandle));
}

/* Unless making them has failed. With the lock held. */
static bool adopt_contents(Table *table, TableContents *fresh) {
    bool ok = context_ok(&fresh->memory);
    context_release(ok ? &table->contents.memory : &fresh->memory);
    if (ok) table->contents = *fresh;
    return ok;
}

static bool suits(const Table *table, const Tensor *keys, const Tensor *values, const Origin *origin,
                  Error *error) {
    if (keys->dtype != table->type.key_dtype)
        return error_at(error, FUSEL_INVALID, origin, "keys of %s do not suit the table",
                        dtype_name(keys->dtype));
    return !values ||
           (values->dtype == table->type.value_dtype &&
            (__int128)tensor_count(keys) * table->value_bytes == tensor_bytes(values)) ||
           error_at(error, FUSEL_INVALID, origin, "keys of %s%s and values of %s%s do not suit the table",
                    dtype_name(keys->dtype), shape_text(&keys->shape).text, dtype_name(values->dtype),
                    shape_text(&values->shape).text);
}

bool table_fill(Table *table, const Tensor *keys, const Tensor *values, const Origin *origin, Error *error) {
    if (!suits(table, keys, values, origin, error)) return false;
    int64_t count = tensor_count(keys), room = 0;
    for (int64_t i = 0; i < count; i++)
        room += !is_mark(&table->type, scalar_load(keys->dtype, keys->data, i));
    TableContents fresh;
    start_contents(table, &fresh, room, error);
    for (int64_t i = 0; !error->status && i < count; i++) {
        Scalar key = scalar_load(keys->dtype, keys->data, i);
        /* After removals TensorFlow's dense table may hold a key twice, and the one that it finds is the
         * newer. */
        if (table->type.is_dense && find_row(table, &fresh, key) >= 0 &&
            find_bucket(&table->type, keys, key) != i)
            continue;
        int64_t row = table->type.is_mutable ? -1 : find_row(table, &fresh, key);
        if (row >= 0 && !elements_equal(values->dtype, scalar_load(values->dtype, fresh.values, row),
                                        scalar_load(values->dtype, values->data, i)))
            error_at(error, FUSEL_INVALID, origin, "the table is given two values for one key");
        else if (!is_mark(&table->type, key))
            put_row(table, &fresh, key, (const char *)values->data + i * table->value_bytes);
    }
    rwlock_take_to_write(&table->lock);
    bool ok = adopt_contents(table, &fresh);
    rwlock_give(&table->lock);
    return ok;
}

/* Rebuilding also gives back what removed rows and replaced strings have held. */
static bool make_room(Hosting *hosting, Table *table, int64_t more) {
    TableContents *old = &table->contents, fresh;
    old->memory.error = hosting->cx->error;
    if (old->slots && old->count + more <= old->room && old->stale_count <= old->room) return true;
    int64_t room = (old->count - old->removed_count + more) * 3 / 2;
    if ((__int128)room * (table->value_bytes + 3 * (int64_t)sizeof(Scalar)) > hosting->pool->limit)
        return error_at(hosting->cx->error, FUSEL_NO_MEMORY, &hosting->node->origin,
                        "its table would be past the limit of %" PRId64 " bytes", hosting->pool->limit);
    bool ok = start_contents(table, &fresh, room, hosting->cx->error);
    for (int64_t row = 0; ok && row < old->count; row++)
        ok = old->removed[row] ||
             put_row(table, &fresh, old->keys[row], old->values + row * table->value_bytes);
    return adopt_contents(table, &fresh);
}

static void remove_row(Table *table, Scalar key) {
    int64_t row = find_row(table, &table->contents, key);
    if (row < 0) return;
    table->contents.removed[row] = true;
    table->contents.removed_count++;
}

bool table_change(Hosting *hosting, Table *table, const Tensor *keys, const Tensor *values) {
    int64_t count = tensor_count(keys);
    if (!table->type.is_mutable) return host_fail(hosting, "its table is not mutable");
    if (!suits(table, keys, values, &hosting->node->origin, hosting->cx->error)) return false;
    for (int64_t i = 0; i < count; i++)
        if (is_mark(&table->type, scalar_load(keys->dtype, keys->data, i)))
            return host_fail(hosting, "key %" PRId64 " is the table's empty_key or deleted_key", i);
    rwlock_take_to_write(&table->lock);
    bool ok = !values || make_room(hosting, table, count);
    for (int64_t i = 0; ok && i < count; i++) {
        Scalar key = scalar_load(keys->dtype, keys->data, i);
        if (values)
            ok = put_row(table, &table->contents, key, (const char *)values->data + i * table->value_bytes);
        else
            remove_row(table, key);
    }
    rwlock_give(&table->lock);
    return ok;
}

/* Reading */

/* With the lock held on success. */
static bool begin_reading(Hosting *hosting, Table *table) {
    rwlock_take_to_read(&table->lock);
    if (table->contents.slots || table->type.is_mutable) return true;
    rwlock_give(&table->lock);
    return host_fail(hosting, "its table has not been initialised, or not in a way that fusel supports");
}

bool table_find(Hosting *hosting, Table *table, const Tensor *keys, const Tensor *fallback) {
    const TableType *type = &table->type;
    int64_t bytes = table->value_bytes, count = tensor_count(keys);
    Shape shape;
    if (!host_join_shapes(hosting, &keys->shape, &type->value_shape, 0, &shape)) return false;
    int64_t step = tensor_bytes(fallback) == bytes ? 0 : bytes;
    if (keys->dtype != type->key_dtype || fallback->dtype != type->value_dtype ||
        (step && !shape_equal(&fallback->shape, &shape)))
        return host_fail(hosting, "keys of %s and a default of %s%s do not suit the table",
                         dtype_name(keys->dtype), dtype_name(fallback->dtype),
                         shape_text(&fallback->shape).text);
    char *to = host_output(hosting, 0, type->value_dtype, &shape);
    if (!to || !begin_reading(hosting, table)) return false;
    const TableContents *contents = &table->contents;
    for (int64_t i = 0; bytes && i < count; i++) {
        int64_t row = find_row(table, contents, scalar_load(keys->dtype, keys->data, i));
        copy_run(to + i * bytes,
                 row < 0 ? (const char *)fallback->data + i * step : contents->values + row * bytes, bytes);
    }
    bool ok = own_strings(hosting->cx, type->value_dtype, to, shape_count(&shape));
    rwlock_give(&table->lock);
    return ok;
}

bool table_size(Hosting *hosting, Table *table, int64_t *size) {
    if (!begin_reading(hosting, table)) return false;
    *size = table->contents.count - table->contents.removed_count;
    rwlock_give(&table->lock);
    return true;
}

static bool export_locked(Context *cx, const Table *table, Tensor *keys, Tensor *values) {
    const TableType *type = &table->type;
    const TableContents *contents = &table->contents;
    int64_t count = contents->count - contents->removed_count, rows = type->is_dense ? 4 : count;
    while (type->is_dense && rows < 2 * count) rows *= 2;
    char *key_data = context_alloc(cx, (size_t)rows, (size_t)dtype_size(type->key_dtype));
    char *value_data = context_alloc(cx, (size_t)rows, (size_t)table->value_bytes);
    if (!key_data || !value_data) return false;
    *keys = (Tensor){type->key_dtype, {1 + type->is_dense, {rows, 1}}, key_data};
    *values =
        (Tensor){type->value_dtype, {1 + MAX(type->value_shape.rank, type->is_dense), {rows, 1}}, value_data};
    memcpy(values->shape.dims + 1, type->value_shape.dims, (size_t)type->value_shape.rank * sizeof(int64_t));
    for (int64_t i = 0; type->is_dense && i < rows; i++)
        scalar_store(keys->dtype, key_data, i, type->marks[0]);
    for (int64_t row = 0, next = 0; row < contents->count; row++) {
        if (contents->removed[row]) continue;
        /* TensorFlow takes the buckets as they are, so each key must lie where it will look for it. */
        int64_t at = type->is_dense ? find_bucket(type, keys, contents->keys[row]) : next++;
        scalar_store(keys->dtype, key_data, at, contents->keys[row]);
        copy_run(value_data + at * table->value_bytes, contents->values + row * table->value_bytes,
                 table->value_bytes);
    }
    return own_strings(cx, keys->dtype, key_data, rows) &&
           own_strings(cx, values->dtype, value_data, tensor_count(values));
}

bool table_export(Context *cx, Table *table, Tensor *keys, Tensor *values) {
    rwlock_take_to_read(&table->lock);
    bool ok = export_locked(cx, table, keys, values);
    rwlock_give(&table->lock);
    return ok;
}
