/* The user's cache of built code, shared by processes without locks.
 *
 * The cache only saves time, so nothing that goes wrong with it is an error: an entry that is damaged is
 * absent, and one that cannot be written is dropped. Only a lack of memory sets the context's error. */
#ifndef FUSEL_CODEGEN_CACHE_DISK_CACHE_H
#define FUSEL_CODEGEN_CACHE_DISK_CACHE_H

#include "codegen/cache/digest.h"

typedef struct DiskCache {
    const char *folder;    /* NULL if there is none that only this user can write to */
    const char *temporary; /* the folder of temporary files */
    int64_t byte_limit;
} DiskCache;

typedef struct CacheEntry {
    const char *path; /* the file starts with the contents, so a shared library can be opened there */
    Bytes contents;
} CacheEntry;

/* Finds the folder, and makes it if need be. FUSEL_CACHE_DIR and FUSEL_CACHE_BYTES override the defaults. */
bool disk_cache_open(Context *cx, DiskCache *cache);
/* Whether a whole, undamaged entry was stored under this key. */
bool disk_cache_find(Context *cx, const DiskCache *cache, const Digest *key, CacheEntry *entry);
/* Stores one entry under several keys, and then drops the entries unused for longest if the cache is full. */
void disk_cache_store(Context *cx, const DiskCache *cache, const Digest *keys, int key_count, Bytes contents);

/* A private folder among the temporary files, which is removed with the context. NULL on failure. */
const char *temporary_work_folder(Context *cx);
/* Calls `work` with a private folder inside the cache, which a later store removes if the process is killed.
 * If it fails there, as on a disk that is full or runs no code, it gets a temporary one. */
typedef bool FolderWork(Context *cx, const char *folder, void *argument);
bool disk_cache_work(Context *cx, const DiskCache *cache, FolderWork *work, void *argument);

#endif
