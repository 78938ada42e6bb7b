/* Lookup tables. A table belongs to the node that declares it, and is found from its users when the model is
 * checked, so the handle that a run passes between them means nothing. */
#include "ops/text/table.h"

#include <inttypes.h>

#include "import/format.h"
#include "import/tensorflow/links.h"
#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/tensorflow.h"
#include "ops/text/strings.h"

static bool read_mark(Checking *checking, int input, TableType *type) {
    const ModelNode *source = tf_origin_of(checking->node, input).node;
    const Attribute *value = tf_is_op(source, OP_CONSTANT) ? model_attribute(source, "value") : NULL;
    if (!value || value->kind != ATTRIBUTE_TENSOR || value->tensor->shape.rank ||
        value->tensor->dtype != type->key_dtype)
        return error_at(checking->cx->error, FUSEL_UNSUPPORTED, &checking->node->origin,
                        "its empty_key and deleted_key must be constant scalars");
    type->marks[input] = scalar_load(type->key_dtype, value->tensor->data, 0);
    return true;
}

/* The variant says whether the table is mutable. Only a dense one has inputs. */
bool tf_check_table(Checking *checking) {
    const Attribute *shape = attribute_of_kind(checking, "value_shape", ATTRIBUTE_SHAPES);
    TableType type = {attribute_dtype(checking, "key_dtype", FUSEL_NO_DTYPE),
                      attribute_dtype(checking, "value_dtype", FUSEL_NO_DTYPE),
                      shape && shape->count ? *shape->shapes : (Shape){0}, checking->node->op->variant,
                      .is_dense = checking->node->input_count > 0};
    ignore_attribute(checking, "use_node_name_sharing");
    ignore_attribute(checking, "initial_num_buckets");
    ignore_attribute(checking, "max_load_factor");
    if (!dtype_is(type.key_dtype, KIND_INTEGER | KIND_STRING) || !type.value_dtype ||
        shape_count(&type.value_shape) < 0 || type.value_shape.rank > type.is_mutable)
        return check_fail(checking, "its key_dtype, value_dtype or value_shape is not valid");
    if (type.is_dense && !(read_mark(checking, 0, &type) && read_mark(checking, 1, &type))) return false;
    checking->node->prepared = table_new(checking->cx, &type);
    return checking->node->prepared != NULL;
}

bool tf_table(Hosting *hosting) {
    return host_zeros(hosting, 0, FUSEL_UINT8, &(Shape){0}) != NULL;
}

bool tf_check_table_use(Checking *checking) {
    ModelNode *node = checking->node;
    const ModelNode *source = tf_origin_of(node, 0).node;
    if (!source || !source->op || source->op->run != tf_table || !source->prepared)
        return error_at(checking->cx->error, FUSEL_UNSUPPORTED, &node->origin,
                        "its table is not one that fusel supports");
    const TableType *type = table_type(node->prepared = source->prepared);
    if (node->op->run == tf_table_size) return infer_outputs(checking, "l0");
    if (node->op->run == tf_table_export) {
        node->types[0].dtype = type->key_dtype;
        node->types[1].dtype = type->value_dtype;
    }
    if (node->op->run != tf_table_find) return true;
    node->types[0].dtype = type->value_dtype;
    if (!type->value_shape.rank) node->types[0].shape = input_type(checking, 1)->shape;
    return true;
}

static Table *table_of(const Hosting *hosting) {
    return (Table *)hosting->node->prepared;
}

static bool fill(Hosting *hosting, const Tensor *keys, const Tensor *values) {
    return table_fill(table_of(hosting), keys, values, &hosting->node->origin, hosting->cx->error);
}

bool tf_table_fill(Hosting *hosting) {
    return fill(hosting, hosting->inputs[1], hosting->inputs[2]);
}

bool tf_table_find(Hosting *hosting) {
    return table_find(hosting, table_of(hosting), hosting->inputs[1], hosting->inputs[2]);
}

bool tf_table_size(Hosting *hosting) {
    int64_t size, *to = host_output(hosting, 0, FUSEL_INT64, &(Shape){0});
    if (!to || !table_size(hosting, table_of(hosting), &size)) return false;
    *to = size;
    return true;
}

bool tf_table_change(Hosting *hosting) {
    return table_change(hosting, table_of(hosting), hosting->inputs[1],
                        hosting->input_count > 2 ? hosting->inputs[2] : NULL);
}

bool tf_table_export(Hosting *hosting) {
    return table_export(hosting->cx, table_of(hosting), &hosting->outputs[0]->tensor,
                        &hosting->outputs[1]->tensor);
}

/* Strings that a checkpoint holds. Restoring sets the tensor. */

bool tf_check_stored_strings(Checking *checking) {
    checking->node->prepared = NEW(checking->cx, Tensor);
    return checking->node->prepared && tf_check_declared(checking);
}

bool tf_stored_strings(Hosting *hosting) {
    hosting->outputs[0]->tensor = *(const Tensor *)hosting->node->prepared;
    return hosting->outputs[0]->tensor.dtype || host_fail(hosting, "has no value");
}

/* Vocabulary files */

enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };

typedef struct Vocabulary {
    Hosting *hosting;
    const char *path;
    Pieces lines;
    Bytes delimiter;
} Vocabulary;

/* A model may not read other files than its own. */
static bool find_asset(Vocabulary *vocabulary) {
    Hosting *hosting = vocabulary->hosting;
    const char *folder = attribute_string(hosting, ASSETS_ATTRIBUTE, "");
    Bytes name;
    if (!host_string(hosting, 1, &name) ||
        !(vocabulary->path = context_string(hosting->cx, name.data, name.size)))
        return false;
    return (*folder && bytes_start_with(name, folder) &&
            !strstr(vocabulary->path + strlen(folder) - 1, "/../")) ||
           error_at(hosting->cx->error, FUSEL_UNSUPPORTED, &hosting->node->origin,
                    "'%.300s' is not among the assets of a SavedModel", vocabulary->path);
}

/* As in TensorFlow, a carriage return is dropped wherever it is. */
static bool read_lines(Vocabulary *vocabulary, int64_t wanted) {
    Context *cx = vocabulary->hosting->cx;
    File file;
    char *text = file_read(cx, vocabulary->path, &file) ? context_alloc(cx, file.bytes.size, 1) : NULL;
    size_t size = 0;
    if (!text) return false;
    if (bytes_start_with(file.bytes, LFS_POINTER_START))
        return host_fail(vocabulary->hosting, "%s: it is " LFS_POINTER, vocabulary->path);
    for (size_t i = 0; i < file.bytes.size; i++)
        if (file.bytes.data[i] != '\r') text[size++] = file.bytes.data[i];
    Pieces *lines = &vocabulary->lines;
    if (!split_string(cx, (Bytes){text, size}, (Bytes){"\n", 1}, wanted, lines)) return false;
    if (lines->count - 1 == wanted || !lines->items[lines->count - 1].size) lines->count--;
    return lines->count >= wanted ||
           host_fail(vocabulary->hosting, "%s has %d lines, and should have %" PRId64, vocabulary->path,
                     lines->count, wanted);
}

static bool read_column(const Vocabulary *vocabulary, const char *attribute, DType dtype, Tensor *tensor) {
    Hosting *hosting = vocabulary->hosting;
    int64_t column = attribute_int(hosting, attribute, WHOLE_LINE),
            offset = attribute_int(hosting, "offset", 0);
    void *elements = host_scratch(hosting, vocabulary->lines.count, (size_t)dtype_size(dtype));
    Bytes *strings = NEW_ARRAY(hosting->cx, Bytes, vocabulary->lines.count);
    *tensor = (Tensor){dtype, {1, {vocabulary->lines.count}}, elements};
    Pieces fields = {0};
    for (int i = 0; elements && strings && i < vocabulary->lines.count; i++, fields.count = 0) {
        strings[i] = vocabulary->lines.items[i];
        if (column >= 0 && !split_string(hosting->cx, strings[i], vocabulary->delimiter, -1, &fields))
            return false;
        if (!strings[i].size || column >= fields.count)
            return host_fail(hosting, "%s: line %d is empty, or has too few columns", vocabulary->path,
                             i + 1);
        if (column >= 0) strings[i] = fields.items[column];
        Scalar value = {(uintptr_t)&strings[i]};
        if (column == LINE_NUMBER)
            value = scalar_from_int(dtype, (int64_t)((uint64_t)i + (uint64_t)offset));
        else if (dtype != FUSEL_STRING && !parse_number(hosting->cx, strings[i], dtype, &value))
            return host_fail(hosting, "%s: line %d has no valid %s", vocabulary->path, i + 1,
                             dtype_name(dtype));
        else if (dtype == FUSEL_INT32) /* TensorFlow adds the offset to no other type's column */
            value = scalar_from_int(dtype, (int64_t)((uint64_t)value.as_INT32 + (uint64_t)offset));
        scalar_store(dtype, elements, i, value);
    }
    return elements && strings;
}

bool tf_table_from_file(Hosting *hosting) {
    const char *delimiter = attribute_string(hosting, "delimiter", "\t");
    Vocabulary vocabulary = {hosting, .delimiter = {delimiter, 1}};
    Tensor keys, values;
    return find_asset(&vocabulary) &&
           read_lines(&vocabulary, MAX(attribute_int(hosting, "vocab_size", -1), -1)) &&
           read_column(&vocabulary, "key_index", table_type(table_of(hosting))->key_dtype, &keys) &&
           read_column(&vocabulary, "value_index", table_type(table_of(hosting))->value_dtype, &values) &&
           fill(hosting, &keys, &values);
}
