#include "import/tensorflow/links.h"

Port tf_origin_of(const ModelNode *node, int input) {
    Port port = input < node->input_count ? node->inputs[input] : (Port){0};
    while ((tf_is_op(port.node, "Identity") || tf_is_op(port.node, "IdentityN")) &&
           port.node->index < node->index && port.index < port.node->input_count) {
        node = port.node;
        port = node->inputs[port.index];
    }
    return port;
}

static const char *string_attribute(const ModelNode *node, const char *name) {
    const Attribute *attribute = model_attribute(node, name);
    return attribute && attribute->kind == ATTRIBUTE_STRINGS && attribute->count == 1 ? attribute->strings[0]
                                                                                      : "";
}

bool tf_link_tables(Model *model) {
    Map firsts = {0};
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        const char *name = strstr(node->origin.op, "HashTable") ? string_attribute(node, "shared_name") : "";
        if (!*name || node->input_count) continue;
        const char *key = context_format(model->cx, "%s\n%s", string_attribute(node, "container"), name);
        if (!key) return false;
        ModelNode *first = map_get(&firsts, key, strlen(key));
        if (!first) {
            if (!node->within && !map_put(model->cx, &firsts, key, strlen(key), node)) return false;
            continue;
        }
        node->inputs = context_copy(model->cx, &(Port){first, 0}, 1, sizeof(Port));
        if (!node->inputs) return false;
        node->origin.op = "Identity";
        node->input_count = 1;
        node->attribute_count = 0;
    }
    return true;
}
