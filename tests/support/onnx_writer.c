#include "support/onnx_writer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/primitives.h"
#include "support/testing.h"
#include "support/varint.h"

static Error error;
static Context arena = {.error = &error};

int onnx_writer_release(void **state __attribute__((unused))) {
    context_release(&arena);
    return 0;
}

/* The wire format */

static Bytes varint(uint64_t value) {
    Text text = {.cx = &arena};
    put_varint(&text, value);
    return (Bytes){text.data, text.length};
}

Bytes wire_join(const Bytes *parts, size_t count) {
    Text text = {.cx = &arena};
    for (size_t i = 0; i < count; i++)
        if (parts[i].size) text_append(&text, parts[i].data, parts[i].size);
    return (Bytes){text.data, text.length};
}

Bytes wire_int(int field, int64_t value) {
    return JOIN(varint((uint64_t)field << 3), varint((uint64_t)value));
}

Bytes wire_bytes(int field, Bytes value) {
    return JOIN(varint((uint64_t)field << 3 | 2), varint(value.size), value);
}

Bytes wire_text(int field, const char *value) {
    return wire_bytes(field, (Bytes){value, strlen(value)});
}

static Bytes wire_float(int field, float value) {
    return JOIN(varint((uint64_t)field << 3 | 5), {(const char *)&value, sizeof value});
}

/* Takes the text up to any of these characters, that character, and the spaces after it. */
static char *take(const char **text, const char *ends) {
    size_t length = strcspn(*text, ends);
    char *taken = context_string(&arena, *text, length);
    *text += length + ((*text)[length] != '\0');
    *text += strspn(*text, " ");
    return taken;
}

/* Tensors and types */

/* By their numbers in ONNX. */
static const char *const type_names[] = {"",       "float32", "uint8",     "int8",       "uint16",  "int16",
                                         "int32",  "int64",   "string",    "bool",       "float16", "float64",
                                         "uint32", "uint64",  "complex64", "complex128", "bfloat16"};

static int type_number(const char *name) {
    for (int number = 1; number < COUNT_OF(type_names); number++)
        if (strcmp(name, type_names[number]) == 0) return number;
    fail_msg("no type is called %s", name);
    return 0;
}

Tensor onnx_parse_tensor(const char *text) {
    Tensor tensor = {.dtype = FUSEL_BOOL};
    const char *name = take(&text, "[");
    while (strcmp(name, dtype_name(tensor.dtype)) != 0) tensor.dtype++;
    for (const char *dims = take(&text, "]"); *dims;)
        tensor.shape.dims[tensor.shape.rank++] = strtoll(take(&dims, ","), NULL, 10);
    int64_t count = shape_count(&tensor.shape);
    void *elements = NEW_ARRAY(&arena, uint64_t, count);
    for (int64_t i = 0; i < count; i++) {
        assert_true(*text);
        const char *word = take(&text, " ");
        scalar_store(tensor.dtype, elements, i,
                     dtype_is(tensor.dtype, KIND_FLOAT)
                         ? scalar_from_double(tensor.dtype, strtod(word, NULL))
                         : scalar_from_int(tensor.dtype, strtoll(word, NULL, 10)));
    }
    assert_string_equal(text, "");
    tensor.data = elements;
    return tensor;
}

Bytes onnx_write_header(const char *name, const char *type) {
    Bytes header = JOIN(wire_text(8, name), wire_int(2, type_number(take(&type, "["))));
    for (const char *dims = take(&type, "]"); *dims;)
        header = JOIN(header, wire_int(1, strtoll(take(&dims, ","), NULL, 10)));
    return header;
}

Bytes onnx_write_tensor(const char *name, const char *tensor) {
    Tensor parsed = onnx_parse_tensor(tensor);
    Bytes raw = {parsed.data, (size_t)(shape_count(&parsed.shape) * dtype_size(parsed.dtype))};
    return JOIN(onnx_write_header(name, tensor), wire_bytes(9, raw));
}

static Bytes dimension(const char *text) {
    if (text[0] == '?') return (Bytes){0};
    return strchr("-0123456789", text[0]) ? wire_int(1, strtoll(text, NULL, 10)) : wire_text(2, text);
}

Bytes onnx_write_input(const char *name, const char *type) {
    Bytes element_type = wire_int(1, type_number(take(&type, "["))), shape = {0};
    for (const char *dims = take(&type, "]"); *dims;)
        shape = JOIN(shape, wire_bytes(1, dimension(take(&dims, ","))));
    Bytes tensor_type = wire_bytes(1, JOIN(element_type, wire_bytes(2, shape)));
    return wire_bytes(11, JOIN(wire_text(1, name), wire_bytes(2, tensor_type)));
}

Bytes onnx_write_initialiser(Bytes tensor) {
    return wire_bytes(5, tensor);
}

Bytes onnx_write_output(const char *name) {
    return wire_bytes(12, wire_text(1, name));
}

/* Nodes */

static Bytes string_list(const char *text) {
    Bytes list = wire_int(20, 8);
    while (*text++ == '\'') {
        list = JOIN(list, wire_text(9, take(&text, "'")));
        text += *text == ',';
    }
    return list;
}

static Bytes list_value(const char *items) {
    if (*items == '\'') return string_list(items);
    bool floats = strchr(items, '.') != NULL;
    Bytes list = wire_int(20, floats ? 6 : 7);
    while (*items) {
        const char *item = take(&items, ",");
        list = JOIN(list, floats ? wire_float(7, strtof(item, NULL)) : wire_int(8, strtoll(item, NULL, 10)));
    }
    return list;
}

static Bytes attribute_value(const char **text) {
    char first = *(*text)++;
    if (first == '[') return list_value(take(text, "]"));
    if (first == '\'') return JOIN(wire_int(20, 3), wire_text(4, take(text, "'")));
    if (first == '<') return JOIN(wire_int(20, 4), wire_bytes(5, onnx_write_tensor("", take(text, ">"))));
    if (first == '@') return wire_text(21, take(text, " "));
    --*text;
    const char *number = take(text, " ");
    return strchr(number, '.') ? JOIN(wire_int(20, 1), wire_float(2, strtof(number, NULL)))
                               : JOIN(wire_int(20, 2), wire_int(3, strtoll(number, NULL, 10)));
}

static Bytes names(int field, const char *list) {
    Bytes fields = {0};
    while (*list) fields = JOIN(fields, wire_text(field, take(&list, ", ")));
    return fields;
}

/* The numbers that a node and a function have for the same parts. */
typedef struct CallFields {
    int input, output, op, domain, attribute;
} CallFields;

static Bytes call(const char *text, CallFields fields) {
    Bytes message = names(fields.output, take(&text, "="));
    const char *op = take(&text, "(");
    const char *dot = strrchr(op, '.');
    if (dot) message = JOIN(message, wire_bytes(fields.domain, (Bytes){op, (size_t)(dot - op)}));
    if (dot) op = dot + 1;
    message = JOIN(message, wire_text(fields.op, op), names(fields.input, take(&text, ")")));
    while (*text) {
        Bytes name = wire_text(1, take(&text, "="));
        message = JOIN(message, wire_bytes(fields.attribute, JOIN(name, attribute_value(&text))));
    }
    return message;
}

static Bytes node_list(int field, const char *nodes) {
    Bytes list = {0};
    while (*nodes) list = JOIN(list, wire_bytes(field, call(take(&nodes, ";"), (CallFields){1, 2, 4, 7, 5})));
    return list;
}

Bytes onnx_write_nodes(const char *nodes) {
    return node_list(1, nodes);
}

Bytes onnx_write_model(int opset, Bytes graph) {
    return JOIN(wire_int(1, 10), wire_bytes(7, graph), wire_bytes(8, wire_int(2, opset)));
}

Bytes onnx_write_function(int opset, const char *signature, const char *body) {
    return wire_bytes(25, JOIN(call(signature, (CallFields){4, 5, 1, 10, 11}), node_list(7, body),
                               wire_bytes(9, wire_int(2, opset))));
}

/* Running */

static bool elements_agree(DType dtype, Scalar actual, Scalar expected) {
    double got = scalar_to_double(dtype, actual), wanted = scalar_to_double(dtype, expected);
    if (!dtype_is(dtype, KIND_FLOAT)) return actual.bits == expected.bits;
    if (!isfinite(wanted)) return got == wanted || (isnan(got) && isnan(wanted));
    return fabs(got - wanted) <= 1e-6 + 1e-5 * fabs(wanted);
}

static void assert_result(const fusel_tensor *actual, const char *text) {
    Tensor expected = onnx_parse_tensor(text);
    Shape shape = {.rank = actual->rank};
    memcpy(shape.dims, actual->shape, sizeof shape.dims);
    if (actual->dtype != expected.dtype || !shape_equal(&shape, &expected.shape))
        fail_msg("got %s%s, not %s", dtype_name(actual->dtype), shape_text(&shape).text, text);
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        Scalar element = scalar_load(expected.dtype, actual->data, i);
        if (!elements_agree(expected.dtype, element, scalar_load(expected.dtype, expected.data, i)))
            fail_msg("element %d is %.7g, not as in %s", (int)i, scalar_to_double(expected.dtype, element),
                     text);
    }
}

fusel_status onnx_run(fusel_model *model, const char *const *feeds, const char *const *expected) {
    enum { MOST = 8 };
    const char *feed_names[MOST + 1] = {0};
    fusel_tensor inputs[MOST] = {0}, outputs[MOST] = {0};
    for (int i = 0; feeds[i]; i++) {
        Tensor feed = onnx_parse_tensor(feeds[i]);
        feed_names[i] = context_format(&arena, "%c", 'a' + i);
        inputs[i] = (fusel_tensor){.data = (void *)feed.data, .dtype = feed.dtype, .rank = feed.shape.rank};
        memcpy(inputs[i].shape, feed.shape.dims, sizeof feed.shape.dims);
    }
    fusel_call *prepared = NULL;
    fusel_status status = fusel_prepare(model, feed_names, NULL, NULL, &prepared);
    if (status == FUSEL_OK) status = fusel_run(prepared, inputs, outputs, NULL);
    for (int i = 0; status == FUSEL_OK && i < fusel_model_count(model, FUSEL_OUTPUTS); i++) {
        assert_non_null(expected[i]);
        assert_result(&outputs[i], expected[i]);
        fusel_free(outputs[i].data);
    }
    fusel_call_free(prepared);
    return status;
}
