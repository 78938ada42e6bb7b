/* Linked into every test, between it and the readers. With FUSEL_SEEDS set to a folder, what the tests read
 * is kept there, by kind, for the fuzzers to start from. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "import/format.h"
#include "import/import.h"
#include "import/npy.h"
#include "import/tensorflow/checkpoint/sorted_table.h"

/* A model that expands to the limits takes seconds, and so would most of its mutants. */
enum { LARGEST_SEED = 16 << 10, LARGEST_IMPORT = 4 << 20 };

/* Not through base/file.h, whose allocations a test may be counting. */
static void keep_seed(const char *kind, Bytes bytes) {
    const char *folder = getenv("FUSEL_SEEDS");
    if (!folder || bytes.size > LARGEST_SEED) return;
    char path[4096];
    snprintf(path, sizeof path, "%s/%s/%016" PRIx64, folder, kind, hash_bytes(0, bytes.data, bytes.size));
    FILE *file = fopen(path, "wb");
    if (!file) return;
    fwrite(bytes.data, 1, bytes.size, file);
    fclose(file);
}

__typeof__(import_bytes) __real_import_bytes, __wrap_import_bytes;
__typeof__(sorted_table_read) __real_sorted_table_read, __wrap_sorted_table_read;
__typeof__(npy_parse) __real_npy_parse, __wrap_npy_parse;

Model *__wrap_import_bytes(Context *cx, const void *data, size_t size) {
    Bytes bytes = {data, size};
    Format format;
    size_t held = cx->bytes;
    Model *model = __real_import_bytes(cx, data, size);
    if (cx->bytes - held <= LARGEST_IMPORT &&
        format_recognise(&(Context){.error = &(Error){0}}, bytes, &format)) {
        keep_seed(format.onnx ? "onnx" : "graphdef", bytes);
        if (format.text) keep_seed("text", bytes);
    }
    return model;
}

bool __wrap_npy_parse(Context *cx, const File *file, Tensor *tensor) {
    keep_seed("npy", file->bytes);
    return __real_npy_parse(cx, file, tensor);
}

bool __wrap_sorted_table_read(Context *cx, Bytes file, Records *records) {
    bool sound = __real_sorted_table_read(cx, file, records);
    if (sound) keep_seed("checkpoint", file);
    return sound;
}
