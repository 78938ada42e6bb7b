/* Reading whole files, and writing files that are never seen half written. Errors name the path. */
#ifndef FUSEL_BASE_FILE_H
#define FUSEL_BASE_FILE_H

#include <string.h>

#include "base/context.h"

typedef fusel_string Bytes;

static inline bool bytes_start_with(Bytes bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static inline bool bytes_are(Bytes bytes, const char *text) {
    return bytes.size == strlen(text) && bytes_start_with(bytes, text);
}

static inline int bytes_compare(Bytes a, Bytes b) {
    int order = a.size && b.size ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

typedef struct FilePages FilePages;

/* Contents that live as long as a context. They start on a boundary that suits any scalar. */
typedef struct File {
    const char *path; /* NULL if they came from memory */
    Bytes bytes;
    bool mapped;
    FilePages *pages;
} File;

/* What happens to the file afterwards changes nothing, unless the context `maps_files` and this is a large
 * one. A file that changes meanwhile is refused. The path is not copied. */
bool file_read(Context *cx, const char *path, File *file);
/* Copies the bytes. */
bool file_from_bytes(Context *cx, Bytes bytes, File *file);
/* `part` of the file at an address that is a multiple of `alignment`: where it is if that will do, and else
 * in a copy. The original's memory is then given back, so those bytes can be had again only from here.
 * NULL on failure. */
const void *file_aligned_part(Context *cx, const File *file, Bytes part, size_t alignment);
/* The same at much less cost, where it can be done: moves the part down, over as many as `spare` bytes before
 * it that nothing will read again. No other part may overlap it. */
void file_align_in_place(const File *file, Bytes *part, size_t alignment, size_t spare);
/* Notes that these bytes, of whatever file, were decoded into a copy. */
bool file_note_spent(Context *cx, Bytes part);
/* Gives back the memory of those in this file, once nothing will decode it again. */
void file_release_spent(Context *cx, const File *file);
/* Refuses the files read since `cx->files` was `before` if there are several, and any has changed or been
 * replaced: they may then be of two versions. */
bool files_check_consistent(Context *cx, const struct FileRecord *before);
/* The same for all the files that have been read into `reader`. */
bool files_check_unchanged(const Context *reader, Error *error);
/* Refuses the path of an output if it leads to a file that was read into `reader`, under whatever name. */
bool file_check_not_read(const Context *reader, const char *path, Error *error);
/* Sets the error from errno, as "path: cannot action: cause". */
bool file_fail(Context *cx, const char *action, const char *path);

/* A file written whole before it gets its name, and removed with the context unless it is committed. It
 * takes the permissions of the file that it replaces. */
typedef struct PendingFile PendingFile;

PendingFile *file_prepare(Context *cx, const char *path, const Bytes *parts, int part_count);
bool file_commit(Context *cx, PendingFile *pending);
/* The file and its folder are on the disk before it gets its name, so a power cut leaves no half of it. The
 * name may be another in the same folder. */
bool file_commit_durably(Context *cx, PendingFile *pending, const char *path);
/* Prepares and commits. */
bool file_write(Context *cx, const char *path, Bytes contents);
/* Makes the folder and those above it, where they are missing. */
bool file_make_folder(Context *cx, const char *path);

#endif
