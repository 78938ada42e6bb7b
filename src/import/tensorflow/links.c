#include "import/tensorflow/links.h"

#include "base/numbers.h"

Port tf_origin_of(const ModelNode *node, int input) {
    Port port = input < node->input_count ? node->inputs[input] : (Port){0};
    while ((tf_is_op(port.node, "Identity") || tf_is_op(port.node, "IdentityN")) &&
           port.node->index < node->index && port.index < port.node->input_count) {
        node = port.node;
        port = node->inputs[port.index];
    }
    return port;
}

bool tf_is_plain(const ModelNode *node, const char *op, int input_count) {
    if (!tf_is_op(node, op) || node->input_count != input_count) return false;
    for (int i = 0; i < node->control_count; i++)
        if (!node->controls[i]->is_gate) return false;
    for (const Attribute *attribute = node->attributes; attribute < node->attributes + node->attribute_count;
         attribute++) {
        bool is_type = attribute->kind == ATTRIBUTE_DTYPES || attribute->kind == ATTRIBUTE_UNSUPPORTED;
        bool is_zero = attribute->kind == ATTRIBUTE_INTS && attribute->count == 1 && !attribute->ints[0];
        if (!is_type && !is_zero && !tf_is_op(node, "OneHot") &&
            !strstr("validate_indices sparse_gradient begin_mask end_mask shrink_axis_mask", attribute->name))
            return false;
    }
    return true;
}

Port tf_operand(const ModelNode *node, int input) {
    Port port = node ? node->inputs[input] : (Port){0};
    for (; tf_is_plain(port.node, "Identity", 1) && port.node->index < node->index; port = node->inputs[0])
        node = port.node;
    return port;
}

ModelNode *tf_maker(const ModelNode *node, int input, const char *op, int input_count, int result) {
    Port port = tf_operand(node, input);
    return port.index == result && tf_is_plain(port.node, op, input_count) ? port.node : NULL;
}

bool tf_may_be_variable(const ModelNode *node) {
    const char *op = node->origin.op;
    return node->parameter || strncmp(op, "Var", 3) == 0 || strstr(op, "Assign") || strstr(op, "Scatter") ||
           strstr(op, "Apply");
}

const char *tf_string_attribute(const ModelNode *node, const char *name) {
    const Attribute *attribute = model_attribute(node, name);
    return attribute && attribute->kind == ATTRIBUTE_STRINGS && attribute->count == 1 ? attribute->strings[0]
                                                                                      : "";
}

bool tf_link_tables(Model *model) {
    Map firsts = {0};
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        const char *name =
            strstr(node->origin.op, "HashTable") ? tf_string_attribute(node, "shared_name") : "";
        if (!*name) continue;
        const char *key = context_format(model->cx, "%s\n%s", tf_string_attribute(node, "container"), name);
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

bool tf_refuse_forked_arrays(Model *model) {
    Map writers = {0};
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        bool writes = tf_is_op(node, "TensorArrayWriteV3") || tf_is_op(node, "TensorArrayScatterV3") ||
                      tf_is_op(node, "TensorArraySplitV3");
        if (!writes || !node->input_count) continue;
        Port flow = node->inputs[node->input_count - 1];
        uintptr_t words[] = {(uintptr_t)node->within, (uintptr_t)flow.node, (uintptr_t)flow.index};
        const void *key = context_copy(model->cx, words, 1, sizeof words);
        if (key && map_get(&writers, key, sizeof words))
            node->origin.op =
                context_format(model->cx, "%s from a flow that another write continues", node->origin.op);
        if (!context_ok(model->cx) || !map_put(model->cx, &writers, key, sizeof words, node)) return false;
    }
    return true;
}

void tf_rename_operators(Model *model) {
    static const char *const names[][2] = {
        {"AddN", "AddN" OF_VARIANTS}, {"Shape", "Shape" OF_VARIANTS}, {"ZerosLike", "ZerosLike" OF_VARIANTS}};
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        const Attribute *type = model_attribute(node, "T");
        for (int k = 0; tf_is_variant(type) && k < COUNT_OF(names); k++)
            if (tf_is_op(node, names[k][0])) node->origin.op = names[k][1];
        bool passes_on = tf_is_op(node, "Print") && node->input_count;
        if (!passes_on && !tf_is_op(node, "PrintV2")) continue;
        node->origin.op = passes_on ? "Identity" : "NoOp";
        node->input_count = passes_on;
        node->attribute_count = 0;
    }
}
