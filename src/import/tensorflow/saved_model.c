/* A SavedModel's graph has nodes that restore its variables. They are not run but read, to learn which tensor
 * of the checkpoint goes where. That way is the same in every version, and copies no weight. */
#include "import/tensorflow/saved_model.h"

#include <unistd.h>

#include "base/string_tensor.h"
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

static bool is_op(const ModelNode *node, const char *op) {
    return node && strcmp(node->origin.op, op) == 0;
}

/* The tensor that an input is, past the nodes that only pass it on. */
static Port origin_of(const ModelNode *node, int input) {
    Port port = input < node->input_count ? node->inputs[input] : (Port){0};
    while ((is_op(port.node, "Identity") || is_op(port.node, "IdentityN")) &&
           port.node->index < node->index && port.index < port.node->input_count) {
        node = port.node;
        port = node->inputs[port.index];
    }
    return port;
}

/* An element of an input that is a constant list of strings; or NULL. */
static const char *listed_string(const ModelNode *node, int input, int element) {
    const ModelNode *source = origin_of(node, input).node;
    const Attribute *value = is_op(source, OP_CONSTANT) ? model_attribute(source, "value") : NULL;
    if (!value || value->kind != ATTRIBUTE_TENSOR || value->tensor->dtype != FUSEL_STRING ||
        element >= shape_count(&value->tensor->shape))
        return NULL;
    return string_at(value->tensor->data, value->splat ? 0 : element).data;
}

static bool note_assignment(Context *cx, SavedModel *saved, const ModelNode *node) {
    if (!is_op(node, "AssignVariableOp") && !is_op(node, "Assign")) return true;
    Port value = origin_of(node, 1);
    StoredVariable variable = {.node = origin_of(node, 0).node};
    if (!variable.node || !is_op(value.node, "RestoreV2")) return true;
    const char *name = listed_string(value.node, 1, value.index);
    const char *partition = listed_string(value.node, 2, value.index);
    if (!name || !partition)
        return error_at(cx->error, FUSEL_INVALID, &value.node->origin, "it does not name its tensors");
    return stored_as_parse(cx, name, partition, &variable.stored) &&
           LIST_PUSH(cx, saved->variables, variable);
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
    if (!ok || !saved->variables.count) return ok;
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

bool tf_import_saved_model(Model *model, const TfMetaGraph *meta) {
    if (meta->object_graph_def && !model->signatures.count)
        return error_set(model->cx->error, FUSEL_INVALID,
                         "this SavedModel has no signature; give tf.saved_model.save one with signatures=");
    SavedModel *saved = NEW(model->cx, SavedModel);
    const char *initialiser = initialiser_name(meta);
    model->saved = saved;
    return saved &&
           (!initialiser || find_node(model, initialiser, "initialise the model", &saved->initialiser)) &&
           (!meta->saver_def || find_stored_variables(model, saved, meta->saver_def->restore_op_name));
}
