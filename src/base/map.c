#include "base/map.h"

#include <string.h>

struct MapEntry {
    const void *key; /* NULL in a free entry */
    size_t length;
    uint64_t hash;
    void *value;
};

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length) {
    const char *at = bytes;
    uint64_t word = 0;
    hash = hash_word(hash, length);
    for (; length >= sizeof word; at += sizeof word, length -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_word(hash, word);
    }
    /* The rest, by loads of fixed sizes that may overlap. */
    uint32_t halves[2] = {0};
    if (length >= sizeof *halves) {
        memcpy(&halves[0], at, sizeof *halves);
        memcpy(&halves[1], at + length - sizeof *halves, sizeof *halves);
    } else if (length) {
        halves[0] = (uint8_t)at[0] | (uint8_t)at[length / 2] << 8 | (uint8_t)at[length - 1] << 16;
    }
    word = halves[0] | (uint64_t)halves[1] << 32;
    return hash_word(hash_word(hash, word), 0);
}

/* The entry that has this key, or the free one where it belongs. */
static MapEntry *find(const Map *map, const void *key, size_t length, uint64_t hash) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->length == length && memcmp(entry->key, key, length) == 0)
            return entry;
    }
}

static bool grow(Context *cx, Map *map) {
    Map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.entries = NEW_ARRAY(cx, MapEntry, grown.capacity);
    if (!grown.entries) return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key) *find(&grown, entry->key, entry->length, entry->hash) = *entry;
    }
    *map = grown;
    return true;
}

void *map_get(const Map *map, const void *key, size_t length) {
    return map->count ? find(map, key, length, hash_bytes(0, key, length))->value : NULL;
}

bool map_put(Context *cx, Map *map, const void *key, size_t length, void *value) {
    if (2 * map->count >= map->capacity && !grow(cx, map)) return false;
    uint64_t hash = hash_bytes(0, key, length);
    MapEntry *entry = find(map, key, length, hash);
    map->count += !entry->key;
    *entry = (MapEntry){key, length, hash, value};
    return true;
}

void *map_entry(const Map *map, size_t index, const char **key, size_t *length) {
    *key = map->entries[index].key;
    *length = map->entries[index].length;
    return *key ? map->entries[index].value : NULL;
}
