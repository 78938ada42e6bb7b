#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bounds.h"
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
        got = read(descriptor, (char *)bytes->data + bytes->size, capacity - bytes->size);
        if (got < 0 && errno != EINTR) return fail(cx, "read it", file->path);
    }
    return true;
}

/* Goes on with a file whose size is not known, in a mapping, which grows without being copied. */
static bool read_stream(Context *cx, int descriptor, File *file) {
    size_t size = file->bytes.size;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return fail(cx, "read it", file->path);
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
        if (data == MAP_FAILED) return fail(cx, "read it", file->path);
        *room = (Bytes){data, size};
        file->bytes.data = data;
        if (!read_up_to(cx, descriptor, size, file)) return false;
    }
    return room != NULL;
}

static bool read_descriptor(Context *cx, int descriptor, File *file) {
    struct stat status;
    if (fstat(descriptor, &status)) return fail(cx, "read it", file->path);
    size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    void *data =
        size < SMALLEST_MAPPED ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data != MAP_FAILED) {
        file->bytes = (Bytes){data, size};
        file->mapped = true;
        return keep_mapping(cx, file->bytes) != NULL;
    }
    size_t capacity = MAX(size + 1, FIRST_READ);
    file->bytes.data = context_alloc(cx, capacity, 1);
    return file->bytes.data && read_up_to(cx, descriptor, capacity, file) &&
           (file->bytes.size < capacity || read_stream(cx, descriptor, file));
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

/* Where the system allows it, the file has no name at all, so that even a kill leaves nothing. */
struct PendingFile {
    const char *path;
    const char *folder;    /* with its last slash; a link or a rename cannot cross file systems */
    int unnamed;           /* a descriptor that keeps a file without a name, or -1 */
    const char *temporary; /* a name to remove, or NULL */
};

static void discard(void *file) {
    PendingFile *pending = file;
    if (pending->unnamed >= 0) close(pending->unnamed);
    if (pending->temporary) unlink(pending->temporary);
    *pending = (PendingFile){.unnamed = -1};
}

typedef struct DescriptorPath {
    char text[32];
} DescriptorPath;

static DescriptorPath path_of(int descriptor) {
    DescriptorPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

/* Each holds a descriptor until it is committed, so they stop at half of those that a process may have. */
static int create_unnamed(PendingFile *pending) {
    int descriptor = open(pending->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (descriptor < 0) return -1;
    if (descriptor < sysconf(_SC_OPEN_MAX) / 2)
        pending->unnamed = open(path_of(descriptor).text, O_PATH | O_CLOEXEC);
    if (pending->unnamed >= 0) return descriptor;
    close(descriptor);
    return -1;
}

/* These two give -1, with EEXIST, if the name is taken. */
static int create_as(const PendingFile *pending __attribute__((unused)), const char *name) {
    return open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int link_as(const PendingFile *pending, const char *name) {
    return linkat(AT_FDCWD, path_of(pending->unnamed).text, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

/* Tries hidden names until `make` finds one free, and gives its result. */
static int name_temporarily(Context *cx, PendingFile *pending,
                            int (*make)(const PendingFile *, const char *)) {
    static atomic_uint serial;
    for (;;) {
        char *name = context_format(cx, "%s.fusel-%d-%u.tmp", pending->folder, (int)getpid(),
                                    atomic_fetch_add(&serial, 1));
        if (!name) return -1;
        int result = make(pending, name);
        if (result >= 0) pending->temporary = name;
        if (result >= 0 || errno != EEXIST) return result;
    }
}

static int create(Context *cx, PendingFile *pending) {
    const char *slash = strrchr(pending->path, '/');
    pending->folder = slash ? context_string(cx, pending->path, (size_t)(slash - pending->path) + 1) : "./";
    if (!pending->folder) return -1;
    int descriptor = create_unnamed(pending);
    return descriptor >= 0 ? descriptor : name_temporarily(cx, pending, create_as);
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

PendingFile *file_prepare(Context *cx, const char *path, const Bytes *parts, int part_count) {
    PendingFile *pending = NEW(cx, PendingFile);
    if (!pending) return NULL;
    *pending = (PendingFile){.path = path, .unnamed = -1};
    if (!context_defer(cx, discard, pending)) return NULL;
    int descriptor = can_be_replaced(path) ? create(cx, pending) : -1;
    bool ok = descriptor >= 0;
    for (int i = 0; ok && i < part_count; i++) ok = write_all(descriptor, parts[i]);
    if (!ok) fail(cx, "write it", path);
    if (descriptor >= 0 && close(descriptor)) ok = fail(cx, "write it", path);
    return ok ? pending : NULL;
}

/* A link cannot replace a file, so that takes a temporary name and a rename. */
static bool give_name(Context *cx, PendingFile *pending) {
    if (pending->unnamed >= 0) {
        if (link_as(pending, pending->path) == 0) return true;
        if (errno != EEXIST || name_temporarily(cx, pending, link_as) < 0) return false;
    }
    if (rename(pending->temporary, pending->path)) return false;
    pending->temporary = NULL;
    return true;
}

bool file_commit(Context *cx, PendingFile *pending) {
    bool ok = give_name(cx, pending) || fail(cx, "write it", pending->path);
    discard(pending);
    return ok;
}

bool file_write(Context *cx, const char *path, Bytes contents) {
    PendingFile *pending = file_prepare(cx, path, &contents, 1);
    return pending && file_commit(cx, pending);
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
