/* An entry is its contents, its keys, their count, and a digest of all that. It is written under a temporary
 * name and linked to each of its keys' names, so a reader sees all of it or none. */
#include "codegen/cache/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"

#define WORK_PREFIX "fusel-work-"

enum { DEFAULT_BYTE_LIMIT = 256 << 20, ABANDONED_AFTER_SECONDS = 24 * 60 * 60 };

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *temporary_files(void) {
    return setting("TMPDIR") ? setting("TMPDIR") : "/tmp";
}

static char *folder_name(Context *cx) {
    if (setting("FUSEL_CACHE_DIR")) return context_format(cx, "%s/kernels", setting("FUSEL_CACHE_DIR"));
    if (setting("XDG_CACHE_HOME")) return context_format(cx, "%s/fusel/kernels", setting("XDG_CACHE_HOME"));
    return setting("HOME") ? context_format(cx, "%s/.cache/fusel/kernels", setting("HOME")) : NULL;
}

static void make_private_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    mkdir(path, S_IRWXU);
}

/* Code from here is run, so nobody else may be able to put a file in the folder, or another in its place. */
static bool is_private(char *folder) {
    struct stat own, parent;
    if (lstat(folder, &own) || !S_ISDIR(own.st_mode)) return false;
    char *slash = strrchr(folder, '/');
    *slash = '\0';
    bool replaceable = stat(folder, &parent) || ((parent.st_mode & S_IWOTH) && !(parent.st_mode & S_ISVTX));
    *slash = '/';
    return !replaceable && own.st_uid == geteuid() && !(own.st_mode & (S_IWGRP | S_IWOTH));
}

bool disk_cache_open(Context *cx, DiskCache *cache) {
    *cache = (DiskCache){.temporary = context_format(cx, "%s", temporary_files()),
                         .byte_limit = DEFAULT_BYTE_LIMIT};
    const char *limit = setting("FUSEL_CACHE_BYTES");
    char *end = NULL;
    if (limit) cache->byte_limit = strtoll(limit, &end, 10);
    if (limit && (*end || cache->byte_limit < 0))
        return error_set(cx->error, FUSEL_MISUSE, "FUSEL_CACHE_BYTES is '%s', not a number of bytes", limit);
    char *folder = folder_name(cx);
    if (folder && access(folder, F_OK)) make_private_folders(folder);
    if (folder && is_private(folder)) cache->folder = folder;
    return context_ok(cx);
}

static const char *entry_path(Context *cx, const DiskCache *cache, const Digest *key) {
    return context_format(cx, "%s/%s", cache->folder, digest_text(key).text);
}

/* Read and not mapped: a file that shrinks meanwhile must be a miss, not a signal. */
static Bytes read_entry(Context *cx, const char *path, int64_t byte_limit) {
    Bytes bytes = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return bytes;
    struct stat status;
    if (!fstat(descriptor, &status) && S_ISREG(status.st_mode) && status.st_size <= byte_limit) {
        char *data = context_alloc(cx, (size_t)status.st_size, 1);
        if (data && read(descriptor, data, (size_t)status.st_size) == status.st_size)
            bytes = (Bytes){data, (size_t)status.st_size};
    }
    close(descriptor);
    return bytes;
}

/* Takes `size` bytes off the end; NULL if there are fewer. */
static const char *take_last(Bytes *bytes, size_t size) {
    if (bytes->size < size) return NULL;
    bytes->size -= size;
    return bytes->data + bytes->size;
}

static bool unwrap(Bytes *bytes, const Digest *key) {
    const char *checksum = take_last(bytes, sizeof(Digest));
    Digest actual = digest_of(bytes, 1);
    uint32_t key_count;
    const char *count = take_last(bytes, sizeof key_count);
    if (!checksum || !count || memcmp(checksum, &actual, sizeof actual) != 0) return false;
    memcpy(&key_count, count, sizeof key_count);
    const char *keys = take_last(bytes, key_count * sizeof *key);
    for (uint32_t i = 0; keys && i < key_count; i++)
        if (memcmp(keys + i * sizeof *key, key, sizeof *key) == 0) return true;
    return false;
}

bool disk_cache_find(Context *cx, const DiskCache *cache, const Digest *key, CacheEntry *entry) {
    entry->path = cache->folder ? entry_path(cx, cache, key) : NULL;
    if (!entry->path) return false;
    entry->contents = read_entry(cx, entry->path, cache->byte_limit);
    if (!unwrap(&entry->contents, key)) return false;
    utimensat(AT_FDCWD, entry->path, NULL, 0); /* its time of last use */
    return true;
}

static void remove_folder(void *path) {
    DIR *folder = opendir(path);
    if (!folder) return;
    for (const struct dirent *file; (file = readdir(folder));) unlinkat(dirfd(folder), file->d_name, 0);
    closedir(folder);
    rmdir(path);
}

/* NULL if it cannot be made. */
static const char *work_folder_in(Context *cx, const char *parent) {
    char *path = context_format(cx, "%s/" WORK_PREFIX "XXXXXX", parent);
    return path && mkdtemp(path) && context_defer(cx, remove_folder, path) ? path : NULL;
}

static const char *temporary_folder_in(Context *cx, const char *temporary) {
    const char *path = work_folder_in(cx, temporary);
    if (!path)
        error_set(cx->error, FUSEL_UNSUPPORTED, "cannot build kernels: %s cannot be written (%s)", temporary,
                  strerror(errno));
    return path;
}

const char *temporary_work_folder(Context *cx) {
    return temporary_folder_in(cx, temporary_files());
}

bool disk_cache_work(Context *cx, const DiskCache *cache, FolderWork *work, void *argument) {
    const char *folder = cache->folder ? work_folder_in(cx, cache->folder) : NULL;
    if (folder && work(cx, folder, argument)) return true;
    if (cx->error->status == FUSEL_NO_MEMORY || cx->error->status == FUSEL_INTERRUPTED) return false;
    Error first = *cx->error;
    error_clear(cx->error);
    if ((folder = temporary_folder_in(cx, cache->temporary))) return work(cx, folder, argument);
    if (first.status) *cx->error = first;
    return false;
}

typedef struct StoredFile {
    const char *name;
    int64_t last_use, bytes;
} StoredFile;

static int most_recent_first(const void *left, const void *right) {
    const StoredFile *a = left, *b = right;
    return (a->last_use < b->last_use) - (a->last_use > b->last_use);
}

/* Keeps the cache within its limit, and clears away what killed processes left. */
static void trim(Context *cx, const DiskCache *cache) {
    DIR *folder = opendir(cache->folder);
    if (!folder) return;
    LIST(StoredFile) files = {0};
    for (const struct dirent *file; context_ok(cx) && (file = readdir(folder));) {
        const char *name = file->d_name;
        struct stat status;
        if (fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW)) continue;
        if (S_ISREG(status.st_mode) && strspn(name, "0123456789abcdef") == 2 * sizeof(Digest)) {
            StoredFile stored = {context_string(cx, name, strlen(name)),
                                 status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000,
                                 ceil_div(status.st_size, MAX((int64_t)status.st_nlink, 1))};
            if (stored.name) (void)LIST_PUSH(cx, files, stored);
        } else if (S_ISDIR(status.st_mode) && strncmp(name, WORK_PREFIX, strlen(WORK_PREFIX)) == 0 &&
                   time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS) {
            char *path = context_format(cx, "%s/%s", cache->folder, name);
            if (path) remove_folder(path);
        }
    }
    if (files.count) qsort(files.items, (size_t)files.count, sizeof *files.items, most_recent_first);
    int64_t kept = 0;
    for (int i = 0; i < files.count; i++)
        if ((kept += files.items[i].bytes) > cache->byte_limit)
            unlinkat(dirfd(folder), files.items[i].name, 0);
    closedir(folder);
}

static bool write_entry(Context *cx, const char *path, const Digest *keys, uint32_t key_count,
                        Bytes contents) {
    Digest checksum;
    Bytes parts[] = {contents,
                     {(const char *)keys, key_count * sizeof *keys},
                     {(const char *)&key_count, sizeof key_count},
                     {(const char *)&checksum, sizeof checksum}};
    checksum = digest_of(parts, COUNT_OF(parts) - 1);
    PendingFile *pending = file_prepare(cx, path, parts, COUNT_OF(parts));
    return pending && file_commit(cx, pending) && chmod(path, S_IRUSR | S_IWUSR) == 0;
}

static void store(Context *cx, const DiskCache *cache, const Digest *keys, int key_count, Bytes contents) {
    const char *work = work_folder_in(cx, cache->folder);
    const char *whole = work ? context_format(cx, "%s/whole", work) : NULL;
    const char *next = whole ? context_format(cx, "%s/next", work) : NULL;
    if (!next || !write_entry(cx, whole, keys, (uint32_t)key_count, contents)) return;
    for (int i = 0; i < key_count; i++) {
        const char *path = entry_path(cx, cache, &keys[i]);
        /* Some file systems have no links. A rename also replaces an entry that is damaged. */
        if (!path || (link(whole, next) && !write_entry(cx, next, &keys[i], 1, contents))) return;
        rename(next, path);
    }
    unlink(whole);
}

void disk_cache_store(Context *cx, const DiskCache *cache, const Digest *keys, int key_count,
                      Bytes contents) {
    if (!cache->folder) return;
    Error error = {0};
    Context attempt = {.error = &error};
    store(&attempt, cache, keys, key_count, contents);
    context_release(&attempt);
    if (error.status == FUSEL_NO_MEMORY) error_set(cx->error, error.status, "%s", error.message);
    trim(cx, cache);
}
