#include "import/import.h"

#include "import/format.h"
#include "import/onnx/onnx.h"
#include "import/proto/text_scanner.h"
#include "import/tensorflow/graph.h"

static Model *import_contents(Context *cx, const File *file) {
    Bytes bytes = file->bytes;
    Format format;
    if (!text_to_utf8(cx, &bytes) || !format_recognise(cx, bytes, &format)) return NULL;
    if (format.onnx) return import_onnx(cx, file);
    const TfGraph *graph =
        tf_read_graph(cx, format.text ? proto_parse_text : proto_decode, format.container, bytes);
    /* Tensors in text are unescaped into the context: they are no part of a mapping. */
    File source = {file->path, bytes, file->mapped && !format.text};
    return graph ? import_tf_graph(cx, &source, graph) : NULL;
}

Model *import_file(Context *cx, const char *path) {
    File file;
    const char *kept_path = context_string(cx, path, strlen(path));
    if (!kept_path || !format_refuse_folder(cx, path) || !file_read(cx, kept_path, &file)) return NULL;
    Model *model = import_contents(cx, &file);
    if (!model) error_prefix(cx->error, path);
    return model;
}

Model *import_bytes(Context *cx, const void *bytes, size_t size) {
    File file = {.bytes = {context_copy(cx, bytes, size, 1), size}};
    return file.bytes.data ? import_contents(cx, &file) : NULL;
}
