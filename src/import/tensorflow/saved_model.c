/* A SavedModel's graph has nodes that restore its variables. They are not run but read, to learn which tensor
 * of the checkpoint goes where. That way is the same in every version, and copies no weight. */
#include "import/tensorflow/saved_model.h"

#include <unistd.h>

#include "base/string_tensor.h"
#include "import/tensorflow/links.h"
#include "import/tensorflow/signatures.h"

const char *saved_model_graph_path(Context *cx, const char *path) {
    static const char *const names[] = {"saved_model.pb", "saved_model.pbtxt"};
    const char *separator = *path && path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; *path && i < COUNT_OF(names); i++) {
        const char *file = context_format(cx, "%s%s%s", path, separator, names[i]);
        if (file && access(file, F_OK) == 0) return file;
    }
    return NULL;
}

static const char *beside(Context *cx, const char *graph_path, const char *folder, const char *name) {
    const char *slash = strrchr(graph_path, '/');
    return context_format(cx, "%.*s%s/%s", slash ? (int)(slash + 1 - graph_path) : 0, graph_path, folder,
                          name);
}

const char *saved_model_checkpoint(Context *cx, const char *graph_path) {
    return beside(cx, graph_path, "variables", "variables");
}

/* An element of an input that is a constant list of strings; or NULL. */
static const char *listed_string(const ModelNode *node, int input, int element) {
    const ModelNode *source = tf_origin_of(node, input).node;
    const Attribute *value = tf_is_op(source, OP_CONSTANT) ? model_attribute(source, "value") : NULL;
    if (!value || value->kind != ATTRIBUTE_TENSOR || value->tensor->dtype != FUSEL_STRING ||
        element >= shape_count(&value->tensor->shape))
        return NULL;
    return string_at(value->tensor->data, value->splat ? 0 : element).data;
}

static bool note_table(Context *cx, SavedModel *saved, const ModelNode *node) {
    StoredTable table = {.node = node};
    for (int i = 0; i < 2; i++) {
        Port part = tf_origin_of(node, 1 + i);
        table.names[i] = tf_is_op(part.node, "RestoreV2") ? listed_string(part.node, 1, part.index) : NULL;
        if (!table.names[i]) return true;
    }
    return LIST_PUSH(cx, saved->tables, table);
}

static bool note_assignment(Context *cx, SavedModel *saved, const ModelNode *node) {
    if (tf_is_op(node, "LookupTableImportV2")) return note_table(cx, saved, node);
    if (!tf_is_op(node, "AssignVariableOp") && !tf_is_op(node, "Assign")) return true;
    Port value = tf_origin_of(node, 1);
    StoredVariable variable = {.node = tf_origin_of(node, 0).node};
    if (!variable.node || !tf_is_op(value.node, "RestoreV2")) return true;
    const char *name = listed_string(value.node, 1, value.index);
    const char *partition = listed_string(value.node, 2, value.index);
    if (!name || !partition)
        return error_at(cx->error, FUSEL_INVALID, &value.node->origin, "it does not name its tensors");
    if (!stored_as_parse(cx, name, partition, &variable.stored)) return false;
    const Attribute *dtype = model_attribute(variable.node, "dtype");
    if (*partition || !dtype || dtype->kind != ATTRIBUTE_DTYPES || dtype->count != 1 ||
        dtype->dtypes[0] != FUSEL_STRING || strncmp(variable.node->origin.op, "Var", 3) != 0)
        return LIST_PUSH(cx, saved->variables, variable);
    tf_origin_of(node, 0).node->origin.op = OP_STORED_STRINGS;
    return LIST_PUSH(cx, saved->strings, variable);
}

static bool find_node(const Model *model, const char *name, const char *job, ModelNode **node) {
    *node = model_find(model, name).node;
    return *node ||
           error_set(model->cx->error, FUSEL_INVALID, "'%.300s' should %s, but does not exist", name, job);
}

static bool find_stored_variables(const Model *model, SavedModel *saved, const char *restorer) {
    Context scratch = {.error = model->cx->error};
    bool *needed = NEW_ARRAY(&scratch, bool, model->nodes.count);
    ModelNode **stack = NEW_ARRAY(&scratch, ModelNode *, model->nodes.count), *root = NULL;
    bool ok = needed && stack && find_node(model, restorer, "restore the variables", &root);
    if (ok) model_mark_needed(root, needed, stack);
    for (int i = 0; ok && i < model->nodes.count; i++)
        ok = !needed[i] || note_assignment(model->cx, saved, model->nodes.items[i]);
    context_release(&scratch);
    if (!ok || !(saved->variables.count || saved->strings.count || saved->tables.count)) return ok;
    if (!model->path)
        return error_set(model->cx->error, FUSEL_INVALID,
                         "it is the graph of a SavedModel, whose weights lie beside it; load the folder");
    saved->checkpoint = saved_model_checkpoint(model->cx, model->path);
    return saved->checkpoint != NULL;
}

static const TfCollection *find_collection(const TfMetaGraph *meta, const char *name) {
    for (int i = 0; i < meta->collection_def.count; i++)
        if (strcmp(meta->collection_def.items[i]->key, name) == 0)
            return meta->collection_def.items[i]->value;
    return NULL;
}

/* Versions have said it in three ways. NULL if there is none. */
static const char *initialiser_name(const TfMetaGraph *meta) {
    for (int i = 0; i < meta->signature_def.count; i++) {
        const TfSignatureDef *signature = meta->signature_def.items[i]->value;
        if (strcmp(meta->signature_def.items[i]->key, TF_INIT_SIGNATURE) == 0 && signature &&
            signature->outputs.count && signature->outputs.items[0]->value)
            return signature->outputs.items[0]->value->name;
    }
    const TfCollection *listed = find_collection(meta, "saved_model_main_op");
    if (!listed) listed = find_collection(meta, "legacy_init_op");
    return listed && listed->node_list && listed->node_list->value.count ? listed->node_list->value.items[0]
                                                                         : NULL;
}

/* Assets */

static void make_constant(ModelNode *node, Attribute *value) {
    node->origin.op = OP_CONSTANT;
    node->input_count = 0;
    node->attributes = value;
    node->attribute_count = 1;
}

/* The node that stands for an asset becomes its path. */
static bool place_asset(Model *model, const TfAsset *asset, const char *folder) {
    Context *cx = model->cx;
    ModelNode *node = NULL;
    if (!asset ||
        !find_node(model, asset->tensor_info ? asset->tensor_info->name : "", "name an asset", &node))
        return false;
    const char *path = context_format(cx, "%s%s", folder, asset->filename);
    StringHandle handle = path ? string_copy(cx, (Bytes){path, strlen(path)}) : NULL;
    Tensor tensor = {FUSEL_STRING, .data = context_copy(cx, &handle, 1, sizeof(StringHandle))};
    Attribute value = {"value", ATTRIBUTE_TENSOR, 1, .tensor = context_copy(cx, &tensor, 1, sizeof tensor)};
    Attribute *held = context_copy(cx, &value, 1, sizeof value);
    if (context_ok(cx)) make_constant(node, held);
    return context_ok(cx);
}

/* Version 2 keeps an asset's path in a variable, which it sets once. */
static void bypass_path_variable(ModelNode *node) {
    ModelNode *variable = tf_origin_of(node, 0).node, *source = tf_origin_of(node, 1).node;
    if (!tf_is_op(variable, "VarHandleOp") || !tf_is_op(source, OP_CONSTANT) ||
        source->attribute_count != 1 || !listed_string(node, 1, 0))
        return;
    make_constant(variable, source->attributes);
    node->origin.op = "NoOp";
    node->input_count = node->attribute_count = 0;
}

static bool allow_folder(Context *cx, ModelNode *node, const char *folder) {
    Attribute *attributes = NEW_ARRAY(cx, Attribute, node->attribute_count + 1);
    const char *const *strings = context_copy(cx, &folder, 1, sizeof folder);
    if (!attributes || !strings) return false;
    memcpy(attributes, node->attributes, (size_t)node->attribute_count * sizeof *attributes);
    attributes[node->attribute_count++] =
        (Attribute){ASSETS_ATTRIBUTE, ATTRIBUTE_STRINGS, 1, .strings = strings};
    node->attributes = attributes;
    return true;
}

static bool place_assets(Model *model, const TfMetaGraph *meta) {
    const TfCollection *collection = find_collection(meta, "saved_model_assets");
    const TfAnyList *listed = collection && !meta->asset_file_def.count ? collection->any_list : NULL;
    if (!model->path || (!listed && !meta->asset_file_def.count)) return true;
    const char *folder = beside(model->cx, model->path, "assets", "");
    bool ok = folder != NULL;
    for (int i = 0; ok && i < meta->asset_file_def.count; i++)
        ok = place_asset(model, meta->asset_file_def.items[i], folder);
    for (int i = 0; ok && listed && i < listed->value.count; i++)
        ok = place_asset(model, tf_decode_asset(model->cx, listed->value.items[i]->value), folder);
    for (int i = 0; ok && i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        if (tf_is_op(node, "AssignVariableOp")) bypass_path_variable(node);
        if (strstr(node->origin.op, "FromTextFile")) ok = allow_folder(model->cx, node, folder);
    }
    return ok;
}

bool tf_import_saved_model(Model *model, const TfMetaGraph *meta) {
    if (meta->object_graph_def && !model->signatures.count)
        return error_set(model->cx->error, FUSEL_INVALID,
                         "this SavedModel has no signature; give tf.saved_model.save one with signatures=");
    SavedModel *saved = NEW(model->cx, SavedModel);
    const char *initialiser = initialiser_name(meta);
    model->saved = saved;
    return saved && place_assets(model, meta) &&
           (!initialiser || find_node(model, initialiser, "initialise the model", &saved->initialiser)) &&
           (!meta->saver_def || find_stored_variables(model, saved, meta->saver_def->restore_op_name));
}
