#include "fuzz/targets.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "import/npy.h"
#include "import/proto/text_scanner.h"
#include "import/tensorflow/checkpoint/entry.h"
#include "import/tensorflow/meta_schema.h"

enum { MOST_ELEMENTS = 1 << 16, CHOSEN_RANK = 2, CHOSEN_DIMENSION = 3 };

static fusel_status release(Context *cx) {
    context_release(cx);
    return cx->error->status;
}

fusel_status fuzz_npy(const uint8_t *data, size_t size) {
    Context cx = {.error = &(Error){0}};
    Tensor tensor;
    if (npy_parse(&cx, &(File){.bytes = {(const char *)data, size}}, &tensor))
        context_copy(&cx, tensor.data, (size_t)shape_count(&tensor.shape), (size_t)dtype_size(tensor.dtype));
    return release(&cx);
}

fusel_status fuzz_text(const uint8_t *data, size_t size) {
    Context cx = {.error = &(Error){0}};
    Bytes text = {(const char *)data, size};
    if (text_to_utf8(&cx, &text)) tf_read_meta_graph(&cx, proto_parse_text, TF_GRAPH_DEF, text);
    return release(&cx);
}

static bool read_tensors(Context *cx, const char *prefix, Records records) {
    Checkpoint *checkpoint = checkpoint_open(cx, prefix);
    for (int i = 0; checkpoint && i < records.count; i++) {
        StoredAs stored = {.name = records.items[i].key.data};
        Tensor type;
        if (!*stored.name) continue;
        if (!checkpoint_describe(checkpoint, &stored, &type)) return false;
        if (!type.dtype && !checkpoint_load(checkpoint, stored.name, &type)) return false;
        if (!dtype_is(type.dtype, KIND_ANY) || shape_count(&type.shape) > MOST_ELEMENTS) continue;
        void *elements = context_alloc(cx, (size_t)shape_count(&type.shape), (size_t)dtype_size(type.dtype));
        if (!elements || !checkpoint_read(checkpoint, &stored, &type, elements)) return false;
    }
    return checkpoint && checkpoint_keep_unread(checkpoint, cx, &(RawEntries){0});
}

fusel_status fuzz_checkpoint(const uint8_t *data, size_t size) {
    Context cx = {.error = &(Error){0}};
    Bytes bytes = {(const char *)data, size};
    Records records = {0};
    char folder[] = "/tmp/fusel-fuzz-XXXXXX";
    if (!sorted_table_read(&cx, bytes, &records) || !mkdtemp(folder)) return release(&cx);
    const char *prefix = context_format(&cx, "%s/c", folder);
    const char *index = index_path(&cx, prefix), *shard = shard_path(&cx, prefix, 0, 1);
    if (file_write(&cx, index, bytes) && link(index, shard) == 0) read_tensors(&cx, prefix, records);
    unlink(index);
    unlink(shard);
    rmdir(folder);
    return release(&cx);
}

#define TYPES(key, list) "attr { key: '" key "' value { list { type: [" list "] } } }"
#define ALL_TYPES "DT_STRING, DT_FLOAT, DT_INT64"
#define KEYS(key, list) "attr { key: '" key "' value { list { s: [" list "] } } }"
#define FILLER(name, dtype) \
    "node { name: '" name "' op: 'Const' attr { key: 'value' value { tensor { dtype: " dtype " } } } }"

#define KEY_LIST(name, count, list) \
    FILLER(name, "DT_STRING tensor_shape { dim { size: " #count " } } string_val: [" list "]")

/* The input is parsed as a tf.Example, and as a tf.SequenceExample. */
fusel_status fuzz_example(const uint8_t *data, size_t size) {
    enum { OUTPUTS = 12 + 24 };
    // clang-format off
    static const char graph[] =
        "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }"
        FILLER("s", "DT_STRING") FILLER("f", "DT_FLOAT") FILLER("i", "DT_INT64")
        "node { name: 'y' op: 'ParseSingleExample' input: ['x', 's', 'f', 'i']"
        KEYS("sparse_keys", "'s', 'f', 'i'") TYPES("sparse_types", ALL_TYPES)
        KEYS("dense_keys", "'S', 'F', 'I'") TYPES("Tdense", ALL_TYPES)
        "attr { key: 'dense_shapes' value { list { shape { dim { size: -1 } dim { size: 2 } } shape {} shape {} } } } }"
        KEY_LIST("none", 0, "") KEY_LIST("small", 3, "'s', 'f', 'i'") KEY_LIST("capital", 3, "'S', 'F', 'I'")
        FILLER("optional", "DT_BOOL tensor_shape { dim { size: 3 } } bool_val: true")
        "node { name: 'z' op: 'ParseSequenceExampleV2'"
        "input: ['x', 's', 'none', 'none', 'none', 'small', 'capital', 'small', 'optional']"
        TYPES("feature_list_sparse_types", ALL_TYPES) TYPES("feature_list_dense_types", ALL_TYPES)
        TYPES("feature_list_ragged_value_types", ALL_TYPES)
        TYPES("feature_list_ragged_split_types", "DT_INT32, DT_INT64, DT_INT64")
        "attr { key: 'feature_list_dense_shapes' value { list { shape { dim { size: 2 } } shape {} shape {} } } } }";
    // clang-format on
    static fusel_model *model;
    static fusel_call *call;
    fusel_tensor input = {&(fusel_string){(const char *)data, size}, FUSEL_STRING, .rank = 0},
                 outputs[OUTPUTS] = {0};
    if (!call &&
        (fusel_load_bytes(graph, sizeof graph - 1, NULL, &model) ||
         fusel_prepare(model, NULL, NULL, NULL, &call) || fusel_call_count(call, FUSEL_OUTPUTS) != OUTPUTS))
        return FUSEL_INTERNAL;
    fusel_status status = fusel_run(call, &input, outputs, NULL);
    for (int i = 0; i < OUTPUTS; i++) fusel_free(outputs[i].data);
    return status;
}

/* Small numbers, zero among them. A tensor that is too large gets no data, and is refused for that. */
static void make_up(Context *cx, const fusel_model *model, const char *name, fusel_tensor *tensor) {
    if (fusel_model_describe(model, name, tensor)) return;
    bool ranked = tensor->rank != FUSEL_UNKNOWN;
    Shape shape = {.rank = tensor->rank = ranked ? tensor->rank : CHOSEN_RANK};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!ranked || tensor->shape[axis] == FUSEL_UNKNOWN) tensor->shape[axis] = CHOSEN_DIMENSION;
        shape.dims[axis] = tensor->shape[axis];
    }
    int64_t count = shape_count(&shape);
    if (!tensor->dtype || count < 0 || count > MOST_ELEMENTS) return;
    tensor->data = context_alloc(cx, (size_t)count, fusel_dtype_size(tensor->dtype));
    for (int64_t i = 0; tensor->data && tensor->dtype != FUSEL_STRING && i < count; i++)
        scalar_store(tensor->dtype, tensor->data, i,
                     (Scalar){(uint64_t)(i + 1) % (tensor->dtype == FUSEL_BOOL ? 2 : 3)});
}

/* A few bytes can ask for hours of valid work, which is no finding. */
static volatile sig_atomic_t out_of_time;

static void note_time_is_up(int number) {
    out_of_time = number;
}

static fusel_status run_call(Context *cx, fusel_model *model, fusel_call *call) {
    int output_count = fusel_call_count(call, FUSEL_OUTPUTS);
    fusel_tensor *inputs = NEW_ARRAY(cx, fusel_tensor, fusel_call_count(call, FUSEL_INPUTS));
    fusel_tensor *outputs = NEW_ARRAY(cx, fusel_tensor, output_count);
    if (!inputs || !outputs) return FUSEL_NO_MEMORY;
    for (int i = 0; i < fusel_call_count(call, FUSEL_INPUTS); i++)
        make_up(cx, model, fusel_call_name(call, FUSEL_INPUTS, i), &inputs[i]);
    for (int i = 0; i < fusel_call_count(call, FUSEL_VARIABLES); i++) {
        fusel_tensor value = {0};
        make_up(cx, model, fusel_call_name(call, FUSEL_VARIABLES, i), &value);
        fusel_variable_set(model, fusel_call_name(call, FUSEL_VARIABLES, i), &value);
    }
    out_of_time = 0;
    signal(SIGVTALRM, note_time_is_up);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
    fusel_status status =
        fusel_run(call, inputs, outputs, &(fusel_host){sizeof(fusel_host), .interrupt = &out_of_time});
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    for (int i = 0; i < output_count; i++) fusel_free(outputs[i].data);
    return status;
}

/* By the size, so that an input stays a plain model file. Engines that call a compiler are too slow. */
static const char *choose_engine(size_t size) {
    return size % 16 == 0 ? "sim-ascend950" : size % 16 == 1 ? "sim-ascend-a2" : "vm";
}

fusel_status fuzz_model(const uint8_t *data, size_t size) {
    Context cx = {.error = &(Error){0}};
    fusel_options *options = NULL;
    fusel_model *model = NULL;
    fusel_call *call = NULL;
    fusel_status status = fusel_options_new(&options);
    if (!status) status = fusel_options_set(options, "threads", "1");
    if (!status) status = fusel_options_set(options, "memory-limit", "16000000");
    if (!status) status = fusel_options_set(options, "engine", choose_engine(size));
    if (!status) status = fusel_load_bytes(data, size, options, &model);
    if (!status) status = fusel_prepare(model, NULL, NULL, NULL, &call);
    if (!status) status = run_call(&cx, model, call);
    fusel_call_free(call);
    fusel_model_free(model);
    fusel_options_free(options);
    context_release(&cx);
    return status;
}
