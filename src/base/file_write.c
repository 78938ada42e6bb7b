/* Writing files that are never seen half written. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/thread_state.h"

enum { LARGEST_WRITE = 16 << 20 };

/* Where the system allows it, the file has no name at all, so that even a kill leaves nothing. */
struct PendingFile {
    const char *path;
    const char *folder;    /* with its last slash; a link or a rename cannot cross file systems */
    int unnamed;           /* a descriptor that keeps a file without a name, or -1 */
    const char *temporary; /* a name to remove, or NULL */
    mode_t mode;           /* with which it is created */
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
    int descriptor = open(pending->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, pending->mode);
    if (descriptor < 0) return -1;
    if (descriptor < sysconf(_SC_OPEN_MAX) / 2)
        pending->unnamed = open(path_of(descriptor).text, O_PATH | O_CLOEXEC);
    if (pending->unnamed >= 0) return descriptor;
    close(descriptor);
    return -1;
}

/* These two give -1, with EEXIST, if the name is taken. */
static int create_as(const PendingFile *pending, const char *name) {
    return open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, pending->mode);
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
        errno = EINTR;
        if (interrupt_pending()) return false;
        ssize_t wrote = write(descriptor, bytes.data + done, MIN(bytes.size - done, LARGEST_WRITE));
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

/* Lets nobody in whom the old file kept out: if its group or its access list cannot be kept, only the owner.
 */
static void inherit_permissions(int descriptor, const char *path, const struct stat *old) {
    static const char list_name[] = "system.posix_acl_access";
    char list[4096];
    ssize_t size = getxattr(path, list_name, list, sizeof list);
    bool has_no_list = size < 0 && (errno == ENODATA || errno == ENOTSUP);
    bool kept =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    if (has_no_list)
        fremovexattr(descriptor, list_name); /* the folder's default */
    else
        kept = kept && size >= 0 && fsetxattr(descriptor, list_name, list, (size_t)size, 0) == 0;
    fchmod(descriptor, old->st_mode & (kept ? ACCESSPERMS : S_IRWXU));
}

PendingFile *file_prepare(Context *cx, const char *path, const Bytes *parts, int part_count) {
    PendingFile *pending = NEW(cx, PendingFile);
    if (!pending) return NULL;
    struct stat old;
    bool replaces = stat(path, &old) == 0 && S_ISREG(old.st_mode);
    *pending = (PendingFile){.path = path, .unnamed = -1, .mode = replaces ? 0600 : 0666};
    if (!context_defer(cx, discard, pending)) return NULL;
    int descriptor = can_be_replaced(path) ? create(cx, pending) : -1;
    bool ok = descriptor >= 0;
    if (ok && replaces) inherit_permissions(descriptor, path, &old);
    for (int i = 0; ok && i < part_count; i++) ok = write_all(descriptor, parts[i]);
    if (!ok) file_fail(cx, "write it", path);
    if (descriptor >= 0 && close(descriptor)) ok = file_fail(cx, "write it", path);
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
    bool ok = give_name(cx, pending) || file_fail(cx, "write it", pending->path);
    discard(pending);
    return ok;
}

static bool flush_to_disk(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno == EACCES; /* it may be for writing only */
    bool flushed = fsync(descriptor) == 0 || errno == EINVAL;
    close(descriptor);
    return flushed;
}

bool file_commit_durably(Context *cx, PendingFile *pending, const char *path) {
    const char *folder = pending->folder;
    pending->path = path;
    if (!flush_to_disk(pending->unnamed >= 0 ? path_of(pending->unnamed).text : pending->temporary) ||
        !flush_to_disk(folder))
        return file_fail(cx, "write it", path);
    if (!file_commit(cx, pending)) return false;
    flush_to_disk(folder); /* too late to fail */
    return true;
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
        if (mkdir(partial, 0777) && errno != EEXIST) return file_fail(cx, "make this folder", partial);
        *slash = '/';
    }
    return true;
}
