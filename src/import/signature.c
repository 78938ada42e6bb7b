#include "import/signature.h"

#include <string.h>

#include "base/text.h"

bool signature_add_key(Context *cx, SignatureKeys *keys, SignatureKey key) {
    size_t length = strlen(key.name);
    if (map_get(&keys->by_name, key.name, length))
        return error_set(cx->error, FUSEL_INVALID, "a signature has the key '%.300s' twice", key.name);
    SignatureKey *held = context_copy(cx, &key, 1, sizeof key);
    return held && map_put(cx, &keys->by_name, key.name, length, held) &&
           LIST_PUSH(cx, keys->list, (NamedPort){key.name, key.port});
}

static void refuse_choice(const Model *model, const char *name, Error *error) {
    Context cx = {.error = error};
    Text choices = {.cx = &cx};
    text_put(&choices, model->signatures.count ? "; choose one of " : "; the model has none");
    for (int i = 0; i < model->signatures.count; i++)
        text_print(&choices, "%s'%s'", i ? ", " : "", model->signatures.items[i]->name);
    if (context_ok(&cx)) error_set(error, FUSEL_INVALID, "there is no signature '%s'%s", name, choices.data);
    context_release(&cx);
}

const Signature *signature_choose(const Model *model, const char *name, Error *error) {
    const char *wanted = *name ? name : "serving_default";
    for (int i = 0; i < model->signatures.count; i++)
        if (strcmp(model->signatures.items[i]->name, wanted) == 0) return model->signatures.items[i];
    if (!*name && model->signatures.count == 1) return model->signatures.items[0];
    if (*name || (model->saved && model->signatures.count)) refuse_choice(model, wanted, error);
    return NULL;
}

void signature_adopt(Model *model, const Signature *signature) {
    model->signature = signature;
    model->inputs = signature->inputs.list;
    model->outputs = signature->outputs.list;
}

const SignatureKey *signature_key(const Model *model, fusel_role role, const char *name) {
    const Signature *signature = model->signature;
    if (!signature || (role != FUSEL_INPUTS && role != FUSEL_OUTPUTS)) return NULL;
    return map_get(&(role == FUSEL_INPUTS ? &signature->inputs : &signature->outputs)->by_name, name,
                   strlen(name));
}

Port model_find_as(const Model *model, fusel_role role, const char *name) {
    const SignatureKey *key = signature_key(model, role, name);
    if (!key && role == FUSEL_OUTPUTS) key = signature_key(model, FUSEL_INPUTS, name);
    Port port = key ? key->port : model_find(model, name);
    /* After the nodes, since an output is often named after the variable that it reads. */
    key = port.node || role != FUSEL_INPUTS ? NULL : signature_key(model, FUSEL_OUTPUTS, name);
    return key ? key->port : port;
}

const Model *model_narrowed(Context *cx, const Model *model) {
    const Signature *signature = model->signature;
    if (!signature) return model;
    Model *narrow = context_copy(cx, model, 1, sizeof *model);
    ModelNode **nodes = NEW_ARRAY(cx, ModelNode *, model->nodes.count);
    bool *needed = NEW_ARRAY(cx, bool, model->nodes.count);
    if (!context_ok(cx)) return NULL;
    for (int i = 0; i < model->inputs.count; i++) needed[model->inputs.items[i].port.node->index] = true;
    for (int i = 0; i < model->outputs.count; i++)
        model_mark_needed(model->outputs.items[i].port.node, needed, nodes);
    for (int i = 0; i < signature->effects.count; i++)
        model_mark_needed(signature->effects.items[i], needed, nodes);
    narrow->nodes.items = nodes;
    narrow->nodes.count = 0;
    for (int i = 0; i < model->nodes.count; i++)
        if (needed[i]) nodes[narrow->nodes.count++] = model->nodes.items[i];
    return narrow;
}
