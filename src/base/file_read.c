/* Reading whole files into memory that is ours, and remembering which they were. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel_read.h"
#include "base/thread_state.h"

enum { SMALLEST_PAGED = 256 << 10, FIRST_READ = 4 << 10, LARGEST_READ = 8 << 20 };

typedef struct FileRecord {
    struct FileRecord *next;
    const char *path;
    struct stat status;
} FileRecord;

/* A large file's own memory. Parts may overlap, so a page that was given back may be wanted again. */
struct FilePages {
    char *start;
    size_t size;
    const char **copies; /* for each page: NULL, itself if it must stay, or where its bytes went */
};

typedef struct SpentBytes {
    struct SpentBytes *next;
    Bytes part;
} SpentBytes;

bool file_fail(Context *cx, const char *action, const char *path) {
    fusel_status status = errno == ENOMEM ? FUSEL_NO_MEMORY : FUSEL_INVALID;
    return error_set(cx->error, status, "%s: cannot %s: %s", path, action, strerror(errno));
}

static bool may_go_on(Context *cx) {
    return !interrupt_pending() || error_set(cx->error, FUSEL_INTERRUPTED, "interrupted");
}

static void unmap(void *mapping) {
    const Bytes *bytes = mapping;
    munmap((void *)bytes->data, bytes->size);
}

/* The context unmaps what the result describes at its end. NULL on failure. */
static Bytes *keep_mapping(Context *cx, Bytes mapping) {
    Bytes *held = context_copy(cx, &mapping, 1, sizeof mapping);
    if (!held) unmap(&mapping);
    return held && context_defer(cx, unmap, held) ? held : NULL;
}

/* Adds to the file's bytes until there are `capacity` of them, or no more. */
static bool read_up_to(Context *cx, int descriptor, size_t capacity, File *file) {
    Bytes *bytes = &file->bytes;
    for (ssize_t got = 1; got && bytes->size < capacity; bytes->size += (size_t)MAX(got, 0)) {
        if (!may_go_on(cx)) return false;
        got = read(descriptor, (char *)bytes->data + bytes->size, MIN(capacity - bytes->size, LARGEST_READ));
        if (got < 0 && errno != EINTR) return file_fail(cx, "read it", file->path);
    }
    return true;
}

/* Goes on with a file whose size is not known, in a mapping, which grows without being copied. */
static bool read_stream(Context *cx, int descriptor, File *file) {
    size_t size = file->bytes.size;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return file_fail(cx, "read it", file->path);
    madvise(data, size, MADV_HUGEPAGE);
    Bytes *room = keep_mapping(cx, (Bytes){memcpy(data, file->bytes.data, size), size});
    while (room && file->bytes.size == room->size) {
        if (room->size > MAX_STREAM_BYTES)
            return error_set(
                cx->error, FUSEL_UNSUPPORTED,
                "%s: it goes on past the limit of %d MiB for a pipe or a device; give a plain file",
                file->path, MAX_STREAM_BYTES >> 20);
        size = MIN(2 * room->size, (size_t)MAX_STREAM_BYTES + 1);
        data = mremap(data, room->size, size, MREMAP_MAYMOVE);
        if (data == MAP_FAILED) return file_fail(cx, "read it", file->path);
        *room = (Bytes){data, size};
        file->bytes.data = data;
        if (!read_up_to(cx, descriptor, size, file)) return false;
    }
    return room != NULL;
}

/* NULL on failure. */
static char *make_room(Context *cx, size_t size, File *file) {
    if (size < SMALLEST_PAGED) return context_alloc(cx, size, 1);
    void *data = (int64_t)size > machine_memory()
                     ? MAP_FAILED
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        error_set(cx->error, FUSEL_NO_MEMORY, "%s: out of memory for %zu bytes",
                  file->path ? file->path : "the model", size);
        return NULL;
    }
    if (!keep_mapping(cx, (Bytes){data, size})) return NULL;
    memory_prefer_huge_pages(data, size);
    FilePages pages = {data, size, NEW_ARRAY(cx, const char *, size / SMALL_PAGE + 1)};
    file->pages = context_copy(cx, &pages, 1, sizeof pages);
    return pages.copies && file->pages ? data : NULL;
}

static bool read_descriptor(Context *cx, int descriptor, size_t size, File *file) {
    void *data = cx->maps_files && size >= SMALLEST_PAGED
                     ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                     : MAP_FAILED;
    if (data != MAP_FAILED) {
        file->bytes = (Bytes){data, size};
        file->mapped = true;
        return keep_mapping(cx, file->bytes) != NULL;
    }
    size_t capacity = MAX(size + 1, FIRST_READ);
    file->bytes.data = make_room(cx, capacity, file);
    if (file->bytes.data) file->bytes.size = parallel_read(descriptor, (char *)file->bytes.data, size);
    /* A file that claimed a size and goes on past it has changed, which the caller will find. */
    return file->bytes.data && read_up_to(cx, descriptor, capacity, file) &&
           (file->bytes.size < capacity || size || read_stream(cx, descriptor, file));
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_same_version(const struct stat *then, const struct stat *now) {
    return is_same_file(then, now) && then->st_size == now->st_size &&
           then->st_mtim.tv_sec == now->st_mtim.tv_sec && then->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

static bool check_unchanged(Context *cx, const FileRecord *record, const struct stat *now) {
    return is_same_version(&record->status, now) ||
           error_set(cx->error, FUSEL_INVALID, "%s: it changed while it was being read; try again",
                     record->path);
}

static bool read_and_record(Context *cx, int descriptor, File *file) {
    FileRecord record = {.next = cx->files, .path = context_string(cx, file->path, strlen(file->path))};
    struct stat after;
    if (fstat(descriptor, &record.status)) return file_fail(cx, "read it", file->path);
    if (!S_ISREG(record.status.st_mode)) return read_descriptor(cx, descriptor, 0, file);
    if (!record.path || !read_descriptor(cx, descriptor, (size_t)record.status.st_size, file)) return false;
    if (fstat(descriptor, &after)) return file_fail(cx, "read it", file->path);
    FileRecord *kept = context_copy(cx, &record, 1, sizeof record);
    if (kept) cx->files = kept;
    return kept && check_unchanged(cx, &record, &after);
}

bool file_read(Context *cx, const char *path, File *file) {
    *file = (File){.path = path};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return file_fail(cx, "open it", path);
    bool ok = read_and_record(cx, descriptor, file);
    close(descriptor);
    return ok;
}

bool file_from_bytes(Context *cx, Bytes bytes, File *file) {
    *file = (File){0};
    char *copy = make_room(cx, bytes.size, file);
    if (!copy) return false;
    for (size_t done = 0; done < bytes.size; done += LARGEST_READ) {
        if (!may_go_on(cx)) return false;
        memcpy(copy + done, bytes.data + done, MIN(LARGEST_READ, bytes.size - done));
    }
    file->bytes = (Bytes){copy, bytes.size};
    return true;
}

bool files_check_consistent(Context *cx, const FileRecord *before) {
    if (cx->files == before || cx->files->next == before) return true;
    for (const FileRecord *record = cx->files; record != before; record = record->next) {
        struct stat now = {0};
        stat(record->path, &now);
        if (!check_unchanged(cx, record, &now)) return false;
    }
    return true;
}

bool files_check_unchanged(const Context *reader, Error *error) {
    for (const FileRecord *record = reader->files; record; record = record->next) {
        struct stat now;
        if (stat(record->path, &now) || !is_same_version(&record->status, &now))
            return error_set(error, FUSEL_INVALID, "%s: it has changed since it was read", record->path);
    }
    return true;
}

bool file_check_not_read(const Context *reader, const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status)) return true;
    for (const FileRecord *record = reader->files; record; record = record->next)
        if (is_same_file(&record->status, &status))
            return error_set(error, FUSEL_INVALID,
                             "%s: writing it would replace the input %s; choose another output folder", path,
                             record->path);
    return true;
}

/* Parts of a file */

static bool holds(const FilePages *pages, Bytes part) {
    return pages && part.size && (uintptr_t)part.data - (uintptr_t)pages->start < pages->size;
}

/* Brings back the part's pages that were given away, and those stay. With `all`, so do its others. */
static void keep_pages(const FilePages *pages, Bytes part, bool all) {
    size_t offset = (size_t)(part.data - pages->start);
    for (size_t page = offset / SMALL_PAGE; page * SMALL_PAGE < offset + part.size; page++) {
        char *own = pages->start + page * SMALL_PAGE;
        const char *copy = pages->copies[page];
        if (copy && copy != own) memcpy(own, copy, SMALL_PAGE);
        if (copy || all) pages->copies[page] = own;
    }
}

/* Gives back the whole pages of a part that now lies at `copy`, unless any of them must stay. */
static void give_pages(const FilePages *pages, Bytes part, const char *copy) {
    size_t offset = (size_t)(part.data - pages->start);
    size_t first = (offset + SMALL_PAGE - 1) / SMALL_PAGE, end = (offset + part.size) / SMALL_PAGE;
    for (size_t page = first; page < end; page++)
        if (pages->copies[page]) return;
    for (size_t page = first; page < end; page++) pages->copies[page] = copy + (page * SMALL_PAGE - offset);
    memory_release_pages(part.data, part.size);
}

const void *file_aligned_part(Context *cx, const File *file, Bytes part, size_t alignment) {
    bool aligned = part.data && (uintptr_t)part.data % alignment == 0, owned = holds(file->pages, part);
    if (owned) keep_pages(file->pages, part, aligned);
    if (aligned) return part.data;
    if (part.size < SMALL_PAGE) return context_copy(cx, part.data, part.size, 1);
    char *copy = memory_allocate(part.size);
    if (!copy) error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for a tensor of %zu bytes", part.size);
    if (!copy || !context_defer(cx, memory_free, copy)) return NULL;
    memory_prefer_huge_pages(copy, part.size);
    /* Going by pieces keeps the peak at one copy. */
    for (size_t done = 0, size; done < part.size; done += size) {
        if (!may_go_on(cx)) return NULL;
        size = MIN(HUGE_PAGE - (uintptr_t)(part.data + done) % HUGE_PAGE, part.size - done);
        memcpy(copy + done, part.data + done, size);
        if (owned) give_pages(file->pages, (Bytes){part.data + done, size}, copy + done);
        if (file->mapped && (uintptr_t)part.data - (uintptr_t)file->bytes.data < file->bytes.size)
            memory_release_pages(part.data + done, size);
    }
    return copy;
}

void file_align_in_place(const File *file, Bytes *part, size_t alignment, size_t spare) {
    size_t shift = (uintptr_t)part->data % alignment;
    if (shift && shift <= spare && holds(file->pages, *part))
        part->data = memmove((char *)part->data - shift, part->data, part->size);
}

bool file_note_spent(Context *cx, Bytes part) {
    if (part.size < SMALL_PAGE) return true;
    SpentBytes *spent = context_copy(cx, &(SpentBytes){cx->spent, part}, 1, sizeof *spent);
    if (spent) cx->spent = spent;
    return spent != NULL;
}

void file_release_spent(Context *cx, const File *file) {
    for (const SpentBytes *spent = cx->spent; spent; spent = spent->next)
        if (holds(file->pages, spent->part)) memory_release_pages(spent->part.data, spent->part.size);
}
