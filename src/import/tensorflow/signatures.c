#include "import/tensorflow/signatures.h"

#include <stdlib.h>

#include "import/signature.h"
#include "import/tensorflow/attribute.h"

typedef struct KeyImporter {
    Model *model;
    Signature *signature;
    SignatureKeys *keys;
} KeyImporter;

static PartialType declared_type(const TfTensorInfo *info) {
    PartialType type = {tf_dtype(info->dtype).dtype, .shape = {.rank = FUSEL_UNKNOWN}};
    const TfShape *shape = info->tensor_shape;
    if (!shape || shape->unknown_rank || shape->dim.count > MAX_RANK) return type;
    type.shape.rank = shape->dim.count;
    for (int axis = 0; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = MAX(shape->dim.items[axis]->size, FUSEL_UNKNOWN);
    return type;
}

static bool add_key(const KeyImporter *importer, const char *key, const TfTensorInfo *info) {
    Context *cx = importer->model->cx;
    Port port = model_find(importer->model, info->name);
    if (!key) return false;
    if (!port.node)
        return error_set(cx->error, FUSEL_INVALID,
                         "key '%.300s' of the signature '%.300s' stands for '%.300s', which does not exist",
                         key, importer->signature->name, info->name);
    bool names_node = !info->dtype && !strchr(info->name, ':');
    if (names_node && importer->keys == &importer->signature->outputs)
        return LIST_PUSH(cx, importer->signature->effects, port.node);
    return signature_add_key(cx, importer->keys, (SignatureKey){key, port, declared_type(info)});
}

static bool add_part(const KeyImporter *importer, const char *key, const char *part, const char *tensor) {
    return add_key(importer, context_format(importer->model->cx, "%s/%s", key, part),
                   &(TfTensorInfo){.name = tensor});
}

/* A sparse or a ragged tensor is several tensors, each with a key of its own. */
static bool add_keys(const KeyImporter *importer, const char *key, const TfTensorInfo *info) {
    const TfSparseInfo *sparse = info->coo_sparse;
    if (sparse)
        return add_part(importer, key, "indices", sparse->indices_tensor_name) &&
               add_part(importer, key, "values", sparse->values_tensor_name) &&
               add_part(importer, key, "dense_shape", sparse->dense_shape_tensor_name);
    if (!info->composite_tensor) return add_key(importer, key, info);
    for (int i = 0; i < info->composite_tensor->components.count; i++) {
        const char *part = context_format(importer->model->cx, "%s/%d", key, i);
        if (!part || !add_keys(importer, part, info->composite_tensor->components.items[i])) return false;
    }
    return true;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp((*(TfKey *const *)a)->key, (*(TfKey *const *)b)->key);
}

/* A protobuf map has no order, and TensorFlow sorts the keys when it loads one. */
static bool add_sorted(const KeyImporter *importer, TfKeys keys) {
    if (keys.count) qsort(keys.items, (size_t)keys.count, sizeof(TfKey *), compare_keys);
    for (int i = 0; i < keys.count; i++)
        if (!add_keys(importer, keys.items[i]->key, keys.items[i]->value ?: &(TfTensorInfo){.name = ""}))
            return false;
    return true;
}

/* An input with an operand falls back on it. */
static bool add_default(Model *model, const File *file, const Signature *signature, const TfDefault *entry) {
    const SignatureKey *key = map_get(&signature->inputs.by_name, entry->key, strlen(entry->key));
    ModelNode *input = key ? key->port.node : NULL;
    if (!input || !entry->value || input->input_count || strcmp(input->origin.op, OP_INPUT) != 0) return true;
    ModelNode *constant = model_add_node(model, input->origin.name, OP_CONSTANT);
    Attribute *value = NEW(model->cx, Attribute);
    input->inputs = context_copy(model->cx, &(Port){constant, 0}, 1, sizeof(Port));
    TfConverter converter = {model->cx, file, .origin = &input->origin};
    if (!context_ok(model->cx) ||
        !tf_convert_attribute(&converter, &(TfValue){.tensor = entry->value}, value))
        return false;
    value->name = "value";
    constant->attributes = value;
    constant->attribute_count = input->input_count = 1;
    return true;
}

static int compare_signatures(const void *a, const void *b) {
    return strcmp((*(Signature *const *)a)->name, (*(Signature *const *)b)->name);
}

bool tf_import_signatures(Model *model, const File *file, const TfMetaGraph *meta) {
    int node_count = model->nodes.count;
    for (int i = 0; i < meta->signature_def.count; i++) {
        const char *name = meta->signature_def.items[i]->key;
        const TfSignatureDef *source = meta->signature_def.items[i]->value;
        if (!source || strcmp(name, TF_INIT_SIGNATURE) == 0) continue;
        Signature *signature = context_copy(model->cx, &(Signature){.name = name}, 1, sizeof *signature);
        if (!signature || !LIST_PUSH(model->cx, model->signatures, signature) ||
            !add_sorted(&(KeyImporter){model, signature, &signature->inputs}, source->inputs) ||
            !add_sorted(&(KeyImporter){model, signature, &signature->outputs}, source->outputs))
            return false;
        for (int k = 0; k < source->defaults.count; k++)
            if (!add_default(model, file, signature, source->defaults.items[k])) return false;
    }
    if (model->signatures.count)
        qsort(model->signatures.items, (size_t)model->signatures.count, sizeof(Signature *),
              compare_signatures);
    return model->nodes.count == node_count || model_sort(model);
}
