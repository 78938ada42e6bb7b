#include "ops/text/table.h"

#include <pthread.h>

#include "base/lock.h"
#include "base/map.h"
#include "graph/primitives.h"

/* Open addressing, at most half full. */
typedef struct TableContents {
    int64_t count, mask;
    struct TableSlot {
        uint32_t tag; /* the hash's upper half */
        uint32_t row; /* plus one; 0 if the slot is free */
    } * slots;
    Scalar *keys;
    char *values;
} TableContents;

struct Table {
    DType key_dtype, value_dtype;
    Shape value_shape;
    bool may_be_empty;
    pthread_rwlock_t lock;
    TableContents contents; /* with no slots until it is filled */
    Context slots_and_values;
    Context strings; /* never given back, since a run may still hold their handles */
};

static void free_table(void *held) {
    Table *table = held;
    context_release(&table->slots_and_values);
    context_release(&table->strings);
    pthread_rwlock_destroy(&table->lock);
}

Table *table_new(Context *cx, DType key_dtype, DType value_dtype, const Shape *value_shape,
                 bool may_be_empty) {
    Table *table = NEW(cx, Table);
    if (!table) return NULL;
    *table = (Table){key_dtype, value_dtype, *value_shape, may_be_empty, .lock = PTHREAD_RWLOCK_INITIALIZER};
    return context_defer(cx, free_table, table) ? table : NULL;
}

DType table_key_dtype(const Table *table) {
    return table->key_dtype;
}

DType table_value_dtype(const Table *table) {
    return table->value_dtype;
}

const Shape *table_value_shape(const Table *table) {
    return &table->value_shape;
}

static int64_t value_bytes(const Table *table) {
    return shape_count(&table->value_shape) * dtype_size(table->value_dtype);
}

static bool elements_equal(DType dtype, Scalar a, Scalar b) {
    return a.bits == b.bits || (dtype == FUSEL_STRING && bytes_equal(string_at(&a, 0), string_at(&b, 0)));
}

/* The slot that has the key, or else the free one where it belongs, whose tag is then in `tag`. */
static struct TableSlot *find_slot(const TableContents *contents, DType dtype, Scalar key, uint32_t *tag) {
    Bytes text = dtype == FUSEL_STRING ? string_at(&key, 0) : (Bytes){0};
    uint64_t hash = hash_word(0, text.data ? hash_bytes(0, text.data, text.size) : hash_word(0, key.bits));
    *tag = (uint32_t)(hash >> 32);
    for (;; hash++) {
        struct TableSlot *slot = &contents->slots[hash & (uint64_t)contents->mask];
        if (!slot->row || (slot->tag == *tag && elements_equal(dtype, contents->keys[slot->row - 1], key)))
            return slot;
    }
}

static bool own_strings(Context *cx, DType dtype, void *elements, int64_t count) {
    for (int64_t i = 0; dtype == FUSEL_STRING && i < count; i++) {
        StringHandle copy = string_copy(cx, string_at(elements, i));
        if (!copy) return false;
        memcpy((StringHandle *)elements + i, &copy, sizeof(StringHandle));
    }
    return true;
}

static bool add_rows(Table *table, TableContents *contents, const Tensor *keys, const Tensor *values) {
    int64_t bytes = value_bytes(table);
    for (int64_t i = 0, count = tensor_count(keys); i < count; i++) {
        uint32_t tag;
        Scalar key = scalar_load(keys->dtype, keys->data, i);
        struct TableSlot *slot = find_slot(contents, keys->dtype, key, &tag);
        if (slot->row &&
            !elements_equal(values->dtype, scalar_load(values->dtype, contents->values, slot->row - 1),
                            scalar_load(values->dtype, values->data, i)))
            return false;
        if (!slot->row) {
            contents->keys[contents->count++] = key;
            *slot = (struct TableSlot){tag, (uint32_t)contents->count};
        }
        copy_run(contents->values + (slot->row - 1) * bytes, (const char *)values->data + i * bytes, bytes);
    }
    return true;
}

static bool fill_locked(Table *table, const Tensor *keys, const Tensor *values, const Origin *origin,
                        Error *error) {
    Context fresh = {.error = table->strings.error = error};
    int64_t count = tensor_count(keys), room = 2;
    while (room < 2 * count) room *= 2;
    TableContents contents = {0, room - 1, NEW_ARRAY(&fresh, struct TableSlot, room),
                              NEW_ARRAY(&fresh, Scalar, count),
                              context_alloc(&fresh, (size_t)count, (size_t)value_bytes(table))};
    if (context_ok(&fresh) && !add_rows(table, &contents, keys, values))
        error_at(error, FUSEL_INVALID, origin, "the table is given two values for one key");
    bool ok = context_ok(&fresh) &&
              own_strings(&table->strings, keys->dtype, contents.keys, contents.count) &&
              own_strings(&table->strings, values->dtype, contents.values,
                          contents.count * shape_count(&table->value_shape));
    context_release(ok ? &table->slots_and_values : &fresh);
    if (ok) {
        table->slots_and_values = fresh;
        table->contents = contents;
    }
    return ok;
}

bool table_fill(Table *table, const Tensor *keys, const Tensor *values, const Origin *origin, Error *error) {
    int64_t count = tensor_count(keys);
    if (keys->dtype != table->key_dtype || values->dtype != table->value_dtype || count > INT32_MAX ||
        (__int128)count * value_bytes(table) != tensor_bytes(values))
        return error_at(error, FUSEL_INVALID, origin, "keys of %s%s and values of %s%s do not suit the table",
                        dtype_name(keys->dtype), shape_text(&keys->shape).text, dtype_name(values->dtype),
                        shape_text(&values->shape).text);
    rwlock_take_to_write(&table->lock);
    bool ok = fill_locked(table, keys, values, origin, error);
    rwlock_give(&table->lock);
    return ok;
}

/* With the lock held on success. */
static bool begin_reading(Hosting *hosting, Table *table) {
    rwlock_take_to_read(&table->lock);
    if (table->contents.slots || table->may_be_empty) return true;
    rwlock_give(&table->lock);
    return host_fail(hosting, "its table has not been initialised, or not in a way that fusel supports");
}

bool table_find(Hosting *hosting, Table *table, const Tensor *keys, const Tensor *fallback) {
    int64_t bytes = value_bytes(table), count = tensor_count(keys);
    Shape shape;
    if (!host_join_shapes(hosting, &keys->shape, &table->value_shape, 0, &shape)) return false;
    int64_t step = tensor_bytes(fallback) == bytes ? 0 : bytes;
    if (keys->dtype != table->key_dtype || fallback->dtype != table->value_dtype ||
        (step && !shape_equal(&fallback->shape, &shape)))
        return host_fail(hosting, "keys of %s and a default of %s%s do not suit the table",
                         dtype_name(keys->dtype), dtype_name(fallback->dtype),
                         shape_text(&fallback->shape).text);
    char *to = host_output(hosting, 0, table->value_dtype, &shape);
    if (!to || !begin_reading(hosting, table)) return false;
    const TableContents *contents = &table->contents;
    for (int64_t i = 0; bytes && i < count; i++) {
        Scalar key = scalar_load(keys->dtype, keys->data, i);
        uint32_t row = contents->slots ? find_slot(contents, keys->dtype, key, &(uint32_t){0})->row : 0;
        copy_run(to + i * bytes,
                 row ? contents->values + (row - 1) * bytes : (const char *)fallback->data + i * step, bytes);
    }
    rwlock_give(&table->lock);
    return true;
}

bool table_size(Hosting *hosting, Table *table, int64_t *size) {
    if (!begin_reading(hosting, table)) return false;
    *size = table->contents.count;
    rwlock_give(&table->lock);
    return true;
}
