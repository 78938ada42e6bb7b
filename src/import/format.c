#include "import/format.h"

#include <sys/stat.h>

#include "import/proto/text_scanner.h"
#include "import/proto/wire.h"

#define KERAS_MODEL "a Keras model; make a SavedModel of it with model.export(folder), and name that folder"
#define ONNX_TEXT "ONNX in text form; save it as binary with onnx.save(onnx.load(path), \"model.onnx\")"
#define TORCH_MODEL "export it with torch.onnx.export, or use torch.compile(model, backend=\"fusel\")"

enum { SNIFFED_BYTES = 8 << 10, STRAYS_ONE_IN = 20 };

/* The first row that matches decides. */
static const struct {
    const char *prefix;
    const char *contains; /* among the first bytes; may be empty */
    const char *what;
} other_files[] = {
    {LFS_POINTER_START, "", LFS_POINTER},
    {"\x89HDF", "", "an HDF5 file, probably " KERAS_MODEL},
    {"PK\3\4", "metadata.json", KERAS_MODEL},
    {"PK\3\4", ".npy", "an .npz archive of arrays, not a model; unzip it and give each array with --input"},
    {"PK\3\4", ".pkl", "a PyTorch checkpoint; " TORCH_MODEL},
    {"PK\3\4", "", "a zip archive; unpack it and name the model inside"},
    {"\x1f\x8b", "", "compressed with gzip; unpack it first"},
    {"\x80\2", "", "a Python pickle; if it is a PyTorch model, " TORCH_MODEL},
    {"\x93NUMPY", "", "a .npy array, not a model; give it with --input NAME=FILE"},
    {"<", "ir_version", ONNX_TEXT},
    {"<", "opset_import", ONNX_TEXT},
    {"<", "html", "a web page, not a model; download the file itself, not the page that shows it"},
    {"{", "\"ir_version\"", ONNX_TEXT},
    {"{", "\"irVersion\"", ONNX_TEXT},
    {"{", "", "JSON, not a model; name the GraphDef or ONNX file that goes with it"},
};

/* Marks at an offset. */
static const struct {
    size_t offset;
    const char *mark, *what;
} other_marks[] = {
    {4, "TFL3", "a TensorFlow Lite model; use the graph that it was converted from, or convert it to ONNX"},
    {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was converted from"},
    {8, "{\"", "a safetensors file, which holds weights but no graph; export the model to ONNX"},
};

static bool refuse(Context *cx, const char *what) {
    return error_set(cx->error, FUSEL_INVALID, "it is %s", what);
}

static const char *describe_other(Bytes head) {
    for (int i = 0; i < COUNT_OF(other_files); i++) {
        const char *part = other_files[i].contains;
        if (bytes_start_with(head, other_files[i].prefix) && memmem(head.data, head.size, part, strlen(part)))
            return other_files[i].what;
    }
    /* A GraphDef's first name, which may be anything, starts at those offsets too. */
    for (int i = 0; head.data[0] != '\n' && i < COUNT_OF(other_marks); i++) {
        size_t offset = MIN(other_marks[i].offset, head.size);
        if (bytes_start_with((Bytes){head.data + offset, head.size - offset}, other_marks[i].mark))
            return other_marks[i].what;
    }
    return NULL;
}

static size_t count_control_characters(Bytes head) {
    size_t count = 0;
    for (size_t i = 0; i < head.size; i++)
        count += (unsigned char)head.data[i] < ' ' && (head.data[i] < '\t' || head.data[i] > '\r');
    return count;
}

/* Leaves at least one byte. */
static Bytes skip_blanks(Context *cx, Bytes text) {
    Scanner scanner = {cx, text.data, text.data, text.data + text.size - 1};
    scan_peek(&scanner);
    return (Bytes){scanner.at, text.size - (size_t)(scanner.at - text.data)};
}

static bool recognise_text(Context *cx, Bytes bytes, Format *format) {
    Scanner scanner = {cx, bytes.data, bytes.data, bytes.data + bytes.size};
    Bytes first = scan_word(&scanner);
    if (bytes_are(first, "ir_version") || bytes_are(first, "producer_name") || bytes_are(first, "graph") ||
        bytes_are(first, "opset_import"))
        return refuse(cx, ONNX_TEXT);
    bool meta = bytes_are(first, "meta_info_def") || bytes_are(first, "graph_def");
    *format = (Format){.text = true, .container = meta ? TF_META_GRAPH_DEF : TF_GRAPH_DEF};
    if (bytes_are(first, "saved_model_schema_version") || bytes_are(first, "meta_graphs"))
        format->container = TF_SAVED_MODEL;
    return true;
}

/* The first such field, even if it is cut short; its data is NULL if there is none. */
static Bytes find_field(Bytes message, uint64_t number, WireType type) {
    for (bool whole = true; whole && message.size;) {
        WireField field;
        whole = wire_take_field(&message, &field);
        if (field.number == number && field.type == type) return field.value;
    }
    return (Bytes){0};
}

static Bytes find_message(Bytes message, uint64_t number) {
    return find_field(message, number, WIRE_DELIMITED);
}

/* Field 2 is a MetaGraphDef's graph or a GraphDef's library. Field 1 of that is a node or a function, and
 * only a node has a field 2. */
static bool is_meta_graph(Bytes message) {
    return find_message(find_message(find_message(message, 2), 1), 2).data != NULL;
}

/* A version, and a MetaGraphDef. ONNX has a version too, but then its producer's name, which is text. */
static bool is_saved_model(Bytes message) {
    Bytes inner = find_message(message, 2);
    if (!find_field(message, 1, WIRE_VARINT).data) return !is_meta_graph(message) && is_meta_graph(inner);
    return count_control_characters((Bytes){inner.data, MIN(inner.size, SNIFFED_BYTES)}) &&
           (find_message(inner, 1).data || is_meta_graph(inner)) && !find_message(message, 7).data;
}

/* False, with no error, if it is none of the binary formats. */
static bool recognise_binary(Bytes bytes, Format *format) {
    enum { IR_VERSION = 1, NODE = 1, ONNX_GRAPH = 7 };
    bool meta = is_meta_graph(bytes), versioned = find_field(bytes, IR_VERSION, WIRE_VARINT).data;
    bool tensorflow = meta || find_message(bytes, NODE).data;
    *format = (Format){.onnx = versioned || (!tensorflow && find_message(bytes, ONNX_GRAPH).data),
                       .container = meta ? TF_META_GRAPH_DEF : TF_GRAPH_DEF};
    return tensorflow || format->onnx;
}

bool format_recognise(Context *cx, Bytes bytes, Format *format) {
    if (!bytes.size) return refuse(cx, "empty");
    Bytes head = {bytes.data, MIN(bytes.size, SNIFFED_BYTES)};
    const char *other = describe_other(head);
    if (!other && !count_control_characters(head)) other = describe_other(skip_blanks(cx, head));
    if (other) return refuse(cx, other);
    /* The tags of a binary message are control characters. */
    size_t controls = count_control_characters(head);
    *format = (Format){.container = TF_SAVED_MODEL};
    if (controls && (is_saved_model(bytes) || recognise_binary(bytes, format))) return true;
    /* Where text has a few stray ones, the parser says where they are. */
    if (controls <= head.size / STRAYS_ONE_IN) return recognise_text(cx, bytes, format);
    return refuse(cx, "not a SavedModel, a GraphDef, a MetaGraphDef or an ONNX model");
}

bool format_refuse_folder(Context *cx, const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISDIR(status.st_mode)) return true;
    refuse(cx, "a folder with no saved_model.pb; name a SavedModel's own folder, or a model's file");
    return error_prefix(cx->error, path);
}
