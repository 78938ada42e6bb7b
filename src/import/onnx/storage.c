#include "import/onnx/storage.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "import/format.h"

static const char *external_entry(const OnnxTensor *tensor, const char *key) {
    for (int i = 0; i < tensor->external_data.count; i++)
        if (strcmp(tensor->external_data.items[i]->key, key) == 0)
            return tensor->external_data.items[i]->value;
    return NULL;
}

/* Leaves `*number` alone if the entry is absent. */
static bool external_number(Error *error, const OnnxTensor *tensor, const char *key, size_t *number) {
    const char *text = external_entry(tensor, key);
    if (!text) return true;
    if (!text[0] || text[strspn(text, "0123456789")])
        return error_set(error, FUSEL_INVALID, "the %s of its external data is '%.100s'", key, text);
    *number = strtoull(text, NULL, 10); /* saturates */
    return true;
}

static bool climbs(const char *location) {
    for (const char *at = location; *at; at += strspn(at, "/")) {
        size_t length = strcspn(at, "/");
        if (length == 2 && at[0] == '.' && at[1] == '.') return true;
        at += length;
    }
    return false;
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static bool resolve_beside(const char *path, const char *name, char real[PATH_MAX]) {
    char joined[PATH_MAX];
    size_t folder = (size_t)folder_length(path), length = strlen(name);
    errno = ENAMETOOLONG;
    if (folder + length >= sizeof joined) return false;
    memcpy(joined, path, folder);
    memcpy(joined + folder, name, length + 1);
    return realpath(joined, real) != NULL;
}

/* A model that is itself a link has two folders: the link's and its target's. Hugging Face's cache needs
 * the second, since there the model and its data are both links into one folder of blobs. */
static bool lies_with_model(const char *real, const char *model_path) {
    char own[PATH_MAX];
    if (realpath(model_path, own) && strncmp(real, own, (size_t)folder_length(own)) == 0) return true;
    if (!resolve_beside(model_path, ".", own)) return false;
    size_t length = strlen(own);
    return length == 1 || (strncmp(real, own, length) == 0 && real[length] == '/');
}

/* What is wrong with the location, or NULL. */
static const char *resolve_location(const char *model_path, const char *location, char real[PATH_MAX]) {
    struct stat status;
    if (!model_path) return "a model loaded from memory has no folder";
    if (location[0] == '/' || climbs(location)) return "it is outside the model's folder";
    if (!resolve_beside(model_path, location, real) || stat(real, &status)) return strerror(errno);
    if (!lies_with_model(real, model_path)) return "it is a link that leads outside the model's folder";
    return S_ISREG(status.st_mode) ? NULL : "it is not a plain file";
}

static bool list_location(OnnxStorage *storage, const char *location) {
    size_t length = strlen(location);
    return map_get(&storage->listed, location, length) ||
           (map_put(storage->cx, &storage->listed, location, length, storage) &&
            LIST_PUSH(storage->cx, storage->preface->data_files, location));
}

static const File *external_file(OnnxStorage *storage, const char *location) {
    Context *cx = storage->cx;
    char real[PATH_MAX];
    const char *problem = resolve_location(storage->model_file->path, location, real);
    if (problem) {
        error_set(cx->error, FUSEL_INVALID, "cannot read the external data '%.300s': %s", location, problem);
        return NULL;
    }
    size_t length = strlen(real);
    File *file = map_get(&storage->files, real, length);
    if (file) return file;
    const char *path = context_string(cx, real, length);
    file = NEW(cx, File);
    if (!path || !file || !file_read(cx, path, file)) return NULL;
    if (bytes_start_with(file->bytes, LFS_POINTER_START)) {
        error_set(cx->error, FUSEL_INVALID, "the external data '%.300s' is " LFS_POINTER, location);
        return NULL;
    }
    storage->held += file->bytes.size;
    return map_put(cx, &storage->files, path, length, file) ? file : NULL;
}

/* `part->size` comes in as the size that the tensor's shape asks for. */
static const File *external_part(OnnxStorage *storage, const OnnxTensor *tensor, Bytes *part) {
    Error *error = storage->cx->error;
    const char *location = external_entry(tensor, "location");
    size_t offset = 0;
    if (!location) error_set(error, FUSEL_INVALID, "its external data has no location");
    if (!location || !external_number(error, tensor, "offset", &offset) ||
        !external_number(error, tensor, "length", &part->size))
        return NULL;
    const File *file = external_file(storage, location);
    if (!file || !list_location(storage, location)) return NULL;
    if (offset > file->bytes.size || part->size > file->bytes.size - offset) {
        error_set(error, FUSEL_INVALID, "needs %zu bytes from offset %zu, but '%.300s' has only %zu",
                  part->size, offset, location, file->bytes.size);
        return NULL;
    }
    part->data = file->bytes.data + offset;
    return file;
}

/* Any byte but 0 is true. */
static const void *read_booleans(Context *cx, const File *file, Bytes part) {
    const uint8_t *bytes = file_aligned_part(cx, file, part, 1);
    uint8_t all = 0;
    for (size_t i = 0; bytes && i < part.size; i++) all |= bytes[i];
    if (all <= 1) return bytes;
    uint8_t *copy = context_alloc(cx, part.size, 1);
    for (size_t i = 0; copy && i < part.size; i++) copy[i] = bytes[i] != 0;
    return copy;
}

/* A field's tag and length have been decoded, so their bytes are spare. The tensor keeps the new address,
 * since one in a function is read for each call. */
static Bytes embedded_part(const OnnxStorage *storage, const OnnxTensor *tensor, size_t alignment) {
    size_t header = 2;
    for (size_t length = tensor->raw_data.size; length >= 0x80; length >>= 7) header++;
    file_align_in_place(storage->model_file, (Bytes *)&tensor->raw_data, alignment, header);
    return tensor->raw_data;
}

const void *onnx_raw_elements(OnnxStorage *storage, const OnnxTensor *tensor, DType dtype, int64_t count) {
    Context *cx = storage->cx;
    size_t element = (size_t)dtype_size(dtype), size = (size_t)count * element;
    bool external = tensor->data_location == ONNX_EXTERNAL;
    Bytes part = external ? (Bytes){NULL, size} : embedded_part(storage, tensor, element);
    const File *file = external ? external_part(storage, tensor, &part) : storage->model_file;
    if (!file) return NULL;
    if (part.size != size) {
        error_set(cx->error, FUSEL_INVALID, "has %zu bytes of data, but its shape needs %zu", part.size,
                  size);
        return NULL;
    }
    const void *elements =
        dtype == FUSEL_BOOL ? read_booleans(cx, file, part) : file_aligned_part(cx, file, part, element);
    /* Tensors may share their bytes, so a small model could ask for copies without end. */
    if (external && elements != part.data) storage->copied += size;
    if (storage->copied <= storage->held + MAX_FILLED_BYTES) return elements;
    error_set(cx->error, FUSEL_UNSUPPORTED, "tensors that share unaligned external data are past the limit");
    return NULL;
}
