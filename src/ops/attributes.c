/* Reading a node's attributes, with their kinds checked. */
#include <string.h>

#include "ops/operator.h"

static const char *const kind_names[] = {
    [ATTRIBUTE_INTS] = "an integer", [ATTRIBUTE_FLOATS] = "a float", [ATTRIBUTE_STRINGS] = "a string",
    [ATTRIBUTE_DTYPES] = "a dtype",  [ATTRIBUTE_SHAPES] = "a shape", [ATTRIBUTE_TENSOR] = "a tensor",
};

bool is_listed(const char *word, const char *const *list) {
    while (*list && strcmp(word, *list) != 0) list++;
    return *list != NULL;
}

const Attribute *node_take_attribute(NodeReader reader, const char *name) {
    const Attribute *attribute = model_attribute(reader.node, name);
    if (attribute && reader.reads && attribute - reader.node->attributes < 64)
        reader.reads->attributes |= UINT64_C(1) << (attribute - reader.node->attributes);
    return attribute;
}

const Attribute *node_attribute(NodeReader reader, const char *name, AttributeKind kind) {
    const Attribute *attribute = node_take_attribute(reader, name);
    if (!attribute || attribute->kind == kind) return attribute;
    if (attribute->kind == ATTRIBUTE_UNSUPPORTED)
        error_at(reader.cx->error, FUSEL_UNSUPPORTED, &reader.node->origin,
                 "attribute '%s' is not supported: %s", name, attribute->strings[0]);
    else if (attribute->count == 0 && attribute->kind != ATTRIBUTE_TENSOR && kind != ATTRIBUTE_TENSOR)
        return attribute;
    else
        error_at(reader.cx->error, FUSEL_INVALID, &reader.node->origin,
                 "attribute '%s' is %s, and must be %s", name, kind_names[attribute->kind], kind_names[kind]);
    return NULL;
}

static const Attribute *single(NodeReader reader, const char *name, AttributeKind kind) {
    const Attribute *attribute = node_attribute(reader, name, kind);
    if (!attribute || attribute->count == 0) return NULL;
    if (attribute->count == 1) return attribute;
    error_at(reader.cx->error, FUSEL_INVALID, &reader.node->origin,
             "attribute '%s' is a list of %d, and must be %s", name, attribute->count, kind_names[kind]);
    return NULL;
}

int64_t node_int(NodeReader reader, const char *name, int64_t fallback) {
    const Attribute *attribute = single(reader, name, ATTRIBUTE_INTS);
    return attribute ? attribute->ints[0] : fallback;
}

double node_float(NodeReader reader, const char *name, double fallback) {
    const Attribute *attribute = single(reader, name, ATTRIBUTE_FLOATS);
    return attribute ? attribute->floats[0] : fallback;
}

const char *node_string(NodeReader reader, const char *name, const char *fallback) {
    const Attribute *attribute = single(reader, name, ATTRIBUTE_STRINGS);
    return attribute ? attribute->strings[0] : fallback;
}

DType node_dtype(NodeReader reader, const char *name, DType fallback) {
    const Attribute *attribute = single(reader, name, ATTRIBUTE_DTYPES);
    return attribute ? attribute->dtypes[0] : fallback;
}

Ints node_ints(NodeReader reader, const char *name) {
    const Attribute *attribute = node_attribute(reader, name, ATTRIBUTE_INTS);
    return attribute ? (Ints){attribute->ints, attribute->count, true} : (Ints){0};
}

Node *attribute_tensor(Lowering *lowering, const char *name) {
    Graph *graph = lowering->graph;
    const Attribute *attribute = attribute_of_kind(lowering, name, ATTRIBUTE_TENSOR);
    if (!attribute) return graph_fail(graph, FUSEL_INVALID, "attribute '%s' is missing", name);
    const Tensor *tensor = attribute->tensor;
    if (!attribute->splat) return graph_weight(graph, tensor);
    Node *element = graph_scalar(graph, tensor->dtype, scalar_load(tensor->dtype, tensor->data, 0));
    return graph_broadcast(graph, element, &tensor->shape);
}

Node *attribute_list(Lowering *lowering, const char *name) {
    Ints list = attribute_ints(lowering, name);
    return list.present ? graph_ints(lowering->graph, FUSEL_INT64, list.items, list.count) : NULL;
}
