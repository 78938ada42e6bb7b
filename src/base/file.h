/* Reading whole files, and writing files that are never seen half written. Errors name the path. */
#ifndef FUSEL_BASE_FILE_H
#define FUSEL_BASE_FILE_H

#include <string.h>

#include "base/context.h"

typedef struct Bytes {
    const char *data;
    size_t size;
} Bytes;

static inline bool bytes_start_with(Bytes bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static inline bool bytes_are(Bytes bytes, const char *text) {
    return bytes.size == strlen(text) && bytes_start_with(bytes, text);
}

/* Contents that live as long as a context. They start on a boundary that suits any scalar. */
typedef struct File {
    const char *path; /* NULL if they came from memory */
    Bytes bytes;
    bool mapped;
} File;

/* Maps a large regular file, and reads anything else, such as a pipe. The path is not copied. */
bool file_read(Context *cx, const char *path, File *file);
/* `part` of the file at an address that is a multiple of `alignment`: where it is if that will do, and
 * else in a copy, whose mapped original stops counting as resident memory. NULL on failure. */
const void *file_aligned_part(Context *cx, const File *file, Bytes part, size_t alignment);

/* A file written whole before it gets its name, and removed with the context unless it is committed. */
typedef struct PendingFile PendingFile;

PendingFile *file_prepare(Context *cx, const char *path, const Bytes *parts, int part_count);
bool file_commit(Context *cx, PendingFile *pending);
/* Prepares and commits. */
bool file_write(Context *cx, const char *path, Bytes contents);
/* Makes the folder and those above it, where they are missing. */
bool file_make_folder(Context *cx, const char *path);

#endif
