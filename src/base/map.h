/* A hash table in a context, from strings of bytes to pointers. */
#ifndef FUSEL_BASE_MAP_H
#define FUSEL_BASE_MAP_H

#include "base/context.h"

typedef struct MapEntry MapEntry;

/* Starts zeroed. */
typedef struct Map {
    MapEntry *entries;
    size_t count, capacity;
} Map;

/* NULL if the key is absent. */
void *map_get(const Map *map, const void *key, size_t length);
/* Adds or replaces. The key is not copied, so it must outlive the map. */
bool map_put(Context *cx, Map *map, const void *key, size_t length, void *value);
/* For a search of the whole map: the value and key at an index below its capacity, or NULL. */
void *map_entry(const Map *map, size_t index, const char **key, size_t *length);

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length);

#endif
