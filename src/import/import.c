#include "import/import.h"

#include "import/format.h"
#include "import/onnx/onnx.h"
#include "import/proto/text_scanner.h"
#include "import/tensorflow/graph.h"
#include "import/tensorflow/links.h"
#include "import/tensorflow/saved_model.h"
#include "import/tensorflow/signatures.h"

static Model *decode_contents(Context *cx, const File *file) {
    Bytes bytes = file->bytes;
    Format format;
    if (!text_to_utf8(cx, &bytes) || !format_recognise(cx, bytes, &format)) return NULL;
    if (format.onnx) return import_onnx(cx, file);
    if (format.text && !file_note_spent(cx, file->bytes)) return NULL;
    const TfMetaGraph *meta =
        tf_read_meta_graph(cx, format.text ? proto_parse_text : proto_decode, format.container, bytes);
    Model *model = meta ? import_tf_graph(cx, file, meta->graph_def) : NULL;
    if (model) tf_rename_operators(model);
    bool ok = model && tf_link_tables(model) && tf_refuse_forked_arrays(model) &&
              tf_import_signatures(model, file, meta) &&
              (format.container != TF_SAVED_MODEL || tf_import_saved_model(model, meta));
    return ok ? model : NULL;
}

static Model *import_contents(Context *cx, const File *file) {
    Model *model = decode_contents(cx, file);
    file_release_spent(cx, file);
    return model;
}

Model *import_file(Context *cx, const char *path) {
    File file;
    const struct FileRecord *before = cx->files;
    const char *graph_path = saved_model_graph_path(cx, path);
    const char *kept_path = graph_path ? graph_path : context_string(cx, path, strlen(path));
    if (!context_ok(cx) || !format_refuse_folder(cx, kept_path) || !file_read(cx, kept_path, &file))
        return NULL;
    Model *model = import_contents(cx, &file);
    if (!model) error_prefix(cx->error, kept_path);
    return model && files_check_consistent(cx, before) ? model : NULL;
}

Model *import_bytes(Context *cx, const void *bytes, size_t size) {
    File file;
    return file_from_bytes(cx, (Bytes){bytes, size}, &file) ? import_contents(cx, &file) : NULL;
}
