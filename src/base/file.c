#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { SMALLEST_MAPPED = 256 << 10, FIRST_READ = 4 << 10 };

static bool fail(Context *cx, const char *action, const char *path) {
    fusel_status status = errno == ENOMEM ? FUSEL_NO_MEMORY : FUSEL_INVALID;
    return error_set(cx->error, status, "%s: cannot %s: %s", path, action, strerror(errno));
}

static void unmap(void *mapping) {
    const Bytes *bytes = mapping;
    munmap((void *)bytes->data, bytes->size);
}

static bool keep_mapping(Context *cx, File *file, Bytes mapping) {
    Bytes *held = context_copy(cx, &mapping, 1, sizeof mapping);
    if (!held) unmap(&mapping);
    file->bytes = mapping;
    file->mapped = true;
    return held && context_defer(cx, unmap, held);
}

static bool read_to_end(Context *cx, int descriptor, size_t capacity, File *file) {
    char *data = context_alloc(cx, capacity, 1);
    size_t size = 0;
    while (data) {
        ssize_t got = read(descriptor, data + size, capacity - size);
        if (got < 0 && errno != EINTR) return fail(cx, "read it", file->path);
        if (got == 0) break;
        size += (size_t)MAX(got, 0);
        if (size < capacity) continue;
        char *grown = context_alloc(cx, capacity *= 2, 1);
        data = grown ? memcpy(grown, data, size) : NULL;
    }
    file->bytes = (Bytes){data, size};
    return data != NULL;
}

static bool read_descriptor(Context *cx, int descriptor, File *file) {
    struct stat status;
    if (fstat(descriptor, &status)) return fail(cx, "read it", file->path);
    size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (size >= SMALLEST_MAPPED) {
        void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data != MAP_FAILED) return keep_mapping(cx, file, (Bytes){data, size});
    }
    return read_to_end(cx, descriptor, MAX(size + 1, FIRST_READ), file);
}

bool file_read(Context *cx, const char *path, File *file) {
    *file = (File){.path = path};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail(cx, "open it", path);
    bool ok = read_descriptor(cx, descriptor, file);
    close(descriptor);
    return ok;
}

/* Advises on the whole pages within the bytes. Advice that is not taken costs only speed or memory. */
static void advise(const char *data, size_t size, int advice) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)data % page;
    if (size >= skipped + page) madvise((void *)(data + skipped), (size - skipped) / page * page, advice);
}

const void *file_aligned_part(Context *cx, const File *file, Bytes part, size_t alignment) {
    if (part.data && (uintptr_t)part.data % alignment == 0) return part.data;
    if (!file->mapped || part.size < SMALLEST_MAPPED) return context_copy(cx, part.data, part.size, 1);
    char *copy = memory_allocate(part.size);
    if (!copy) error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for a tensor of %zu bytes", part.size);
    if (!copy || !context_defer(cx, memory_free, copy)) return NULL;
    /* Going by pieces keeps the peak at one copy. */
    memory_prefer_huge_pages(copy, part.size);
    for (size_t done = 0; done < part.size; done += HUGE_PAGE) {
        size_t size = MIN(HUGE_PAGE, part.size - done);
        memcpy(copy + done, part.data + done, size);
        advise(part.data + done, size, MADV_DONTNEED);
    }
    return copy;
}

struct StagedFile {
    const char *path;
    const char *temporary; /* NULL while there is nothing to remove */
};

static void discard(void *file) {
    const StagedFile *staged = file;
    if (staged->temporary) unlink(staged->temporary);
}

/* Beside the final name, since a rename cannot cross file systems. */
static int create_temporary(Context *cx, StagedFile *staged) {
    static atomic_uint serial;
    const char *slash = strrchr(staged->path, '/');
    int folder_length = slash ? (int)(slash - staged->path) + 1 : 0;
    for (;;) {
        char *name = context_format(cx, "%.*s.fusel-%d-%u.tmp", folder_length, staged->path, (int)getpid(),
                                    atomic_fetch_add(&serial, 1));
        if (!name) return -1;
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0) staged->temporary = name;
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
}

static bool write_all(int descriptor, Bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = write(descriptor, bytes.data + done, bytes.size - done);
        if (wrote < 0 && errno != EINTR) return false;
        done += (size_t)MAX(wrote, 0);
    }
    return true;
}

/* What would make the rename fail is found now, while no other file of a set has been committed. */
static bool can_be_replaced(const char *path) {
    struct stat status;
    if (lstat(path, &status)) return errno == ENOENT;
    errno = EISDIR;
    return !S_ISDIR(status.st_mode);
}

StagedFile *file_stage(Context *cx, const char *path, const Bytes *parts, int part_count) {
    StagedFile *staged = NEW(cx, StagedFile);
    if (!staged || !context_defer(cx, discard, staged)) return NULL;
    staged->path = path;
    int descriptor = can_be_replaced(path) ? create_temporary(cx, staged) : -1;
    bool ok = descriptor >= 0;
    for (int i = 0; ok && i < part_count; i++) ok = write_all(descriptor, parts[i]);
    if (!ok) fail(cx, "write it", path);
    if (descriptor >= 0 && close(descriptor)) ok = fail(cx, "write it", path);
    return ok ? staged : NULL;
}

bool file_commit(Context *cx, StagedFile *staged) {
    if (rename(staged->temporary, staged->path)) return fail(cx, "write it", staged->path);
    staged->temporary = NULL;
    return true;
}

bool file_write(Context *cx, const char *path, Bytes contents) {
    StagedFile *staged = file_stage(cx, path, &contents, 1);
    return staged && file_commit(cx, staged);
}

bool file_make_folder(Context *cx, const char *path) {
    char *partial = context_format(cx, "%s/", path);
    if (!partial) return false;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) && errno != EEXIST) return fail(cx, "make this folder", partial);
        *slash = '/';
    }
    return true;
}
