#include "import/onnx/maps.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_KEYS = 1 << 22 }; /* of all the maps of a model */

static bool is_a(const ModelNode *node, const char *op) {
    return node && strcmp(node->origin.op, op) == 0;
}

/* The first of two attributes that is a list of integers or strings; or NULL. */
static const Attribute *keys_of(const ModelNode *node, const char *integers, const char *strings) {
    const Attribute *keys = model_attribute(node, integers);
    if (keys && keys->count && keys->kind == ATTRIBUTE_INTS) return keys;
    keys = model_attribute(node, strings);
    return keys && keys->count && keys->kind == ATTRIBUTE_STRINGS ? keys : NULL;
}

static bool list_keys(Model *model, const char *name, const Attribute *keys) {
    Context *cx = model->cx;
    if (keys->count > MOST_KEYS - model->preface.metadata.count)
        return error_set(cx->error, FUSEL_UNSUPPORTED, "its maps are past the limit of %d keys", MOST_KEYS);
    bool are_numbers = keys->kind == ATTRIBUTE_INTS;
    const char *label = context_format(cx, "map_key.%s:%s", are_numbers ? "int64" : "string", name);
    for (int i = 0; label && i < keys->count; i++) {
        const char *key = are_numbers ? context_format(cx, "%" PRId64, keys->ints[i]) : keys->strings[i];
        if (!key) return false;
        fusel_metadata entry = {{label, strlen(label)}, {key, strlen(key)}, .is_custom = false};
        if (!LIST_PUSH(cx, model->preface.metadata, entry)) return false;
    }
    return label != NULL;
}

static bool flatten_output(Model *model, const NamedPort *output) {
    const ModelNode *node = output->port.node;
    while (is_a(node, "Identity") && node->input_count == 1 && node->inputs->node &&
           node->inputs->node->index < node->index) /* a cycle is refused only later */
        node = node->inputs->node;
    if (!is_a(node, "ai.onnx.ml.ZipMap")) return true;
    const Attribute *keys = keys_of(node, "classlabels_int64s", "classlabels_strings");
    return !keys || list_keys(model, output->name, keys);
}

/* The input's one reader, if it has no others. */
static const ModelNode *sole_reader(const Model *model, const ModelNode *input) {
    const ModelNode *reader = NULL;
    for (int i = 0; i < model->nodes.count; i++)
        for (int k = 0; k < model->nodes.items[i]->input_count; k++) {
            if (model->nodes.items[i]->inputs[k].node != input) continue;
            if (reader) return NULL;
            reader = model->nodes.items[i];
        }
    return reader;
}

/* An input's first two attributes are its dtype and its shape. */
static bool flatten_input(Model *model, const OnnxValueInfo *declared) {
    const OnnxMapType *map = declared->type ? declared->type->map_type : NULL;
    if (!map || !map->value_type || !map->value_type->tensor_type) return true;
    ModelNode *input = model_find(model, declared->name).node;
    const ModelNode *reader = sole_reader(model, input);
    const Attribute *keys = is_a(reader, "ai.onnx.ml.DictVectorizer")
                                ? keys_of(reader, "int64_vocabulary", "string_vocabulary")
                                : NULL;
    DType dtype = dtype_numbered(NUMBERING_ONNX, map->value_type->tensor_type->elem_type);
    if (!keys || !dtype) return true;
    PartialType row = {dtype, .shape = {2, {FUSEL_UNKNOWN, keys->count}}};
    const PartialType *kept = context_copy(model->cx, &row, 1, sizeof row);
    if (!kept) return false;
    input->attributes[0] = (Attribute){"dtype", ATTRIBUTE_DTYPES, 1, .dtypes = &kept->dtype};
    input->attributes[1] = (Attribute){"shape", ATTRIBUTE_SHAPES, 1, .shapes = &kept->shape};
    return list_keys(model, declared->name, keys);
}

bool onnx_flatten_maps(Model *model, const OnnxGraph *graph) {
    bool ok = true;
    for (int i = 0; ok && i < graph->input.count; i++) ok = flatten_input(model, graph->input.items[i]);
    for (int i = 0; ok && i < model->outputs.count; i++) ok = flatten_output(model, &model->outputs.items[i]);
    return ok;
}
