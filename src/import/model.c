#include "import/model.h"

#include <stdlib.h>
#include <string.h>

Model *model_new(Context *cx, Dialect dialect, const char *path) {
    Model *model = NEW(cx, Model);
    if (model) *model = (Model){.cx = cx, .path = path, .dialect = dialect};
    return model;
}

ModelNode *model_add_node(Model *model, const char *name, const char *op) {
    if (model->nodes.count >= MAX_NODES) {
        error_set(model->cx->error, FUSEL_UNSUPPORTED, "the model is past the limit of %d nodes", MAX_NODES);
        return NULL;
    }
    ModelNode *node = NEW(model->cx, ModelNode);
    if (!node) return NULL;
    *node = (ModelNode){.origin = {.name = name, .op = op}, .index = model->nodes.count};
    return LIST_PUSH(model->cx, model->nodes, node) ? node : NULL;
}

bool model_name_port(Model *model, const char *name, Port port) {
    size_t length = strlen(name);
    if (map_get(&model->names, name, length))
        return error_set(model->cx->error, FUSEL_INVALID, "the name '%.300s' is defined twice", name);
    Port *held = context_copy(model->cx, &port, 1, sizeof port);
    return held && map_put(model->cx, &model->names, name, length, held);
}

/* A node on the path of a depth-first walk, and how many of its edges have been followed. */
typedef struct Visit {
    ModelNode *node;
    int followed;
} Visit;

static ModelNode *predecessor(const ModelNode *node, int edge) {
    return edge < node->input_count ? node->inputs[edge].node : node->controls[edge - node->input_count];
}

enum { UNSEEN = -1, ON_PATH = -2 };

/* Numbers the root, after all that it needs. Returns the next number. */
static int number_from(ModelNode *root, Visit *path, int number) {
    path[0] = (Visit){root, 0};
    root->index = ON_PATH;
    for (int depth = 0; depth >= 0;) {
        Visit *visit = &path[depth];
        if (visit->followed == visit->node->input_count + visit->node->control_count) {
            visit->node->index = number++;
            depth--;
            continue;
        }
        ModelNode *next = predecessor(visit->node, visit->followed++);
        if (!next || next->index != UNSEEN) continue;
        next->index = ON_PATH;
        path[++depth] = (Visit){next, 0};
    }
    return number;
}

bool model_sort(Model *model) {
    Context scratch = {.error = model->cx->error};
    ModelNode **nodes = model->nodes.items;
    int count = model->nodes.count;
    Visit *path = NEW_ARRAY(&scratch, Visit, count);
    ModelNode **unsorted = context_copy(&scratch, nodes, (size_t)count, sizeof *nodes);
    bool ok = path && unsorted;
    for (int i = 0; ok && i < count; i++) unsorted[i]->index = UNSEEN;
    for (int i = 0, numbered = 0; ok && i < count; i++) {
        if (unsorted[i]->index == UNSEEN) numbered = number_from(unsorted[i], path, numbered);
        nodes[unsorted[i]->index] = unsorted[i];
    }
    context_release(&scratch);
    return ok;
}

void model_mark_needed(ModelNode *root, bool *needed, ModelNode **stack) {
    int depth = !needed[root->index];
    stack[0] = root;
    needed[root->index] = true;
    while (depth > 0) {
        const ModelNode *node = stack[--depth];
        for (int edge = 0; edge < node->input_count + node->control_count; edge++) {
            ModelNode *next = predecessor(node, edge);
            if (!next || needed[next->index]) continue;
            needed[next->index] = true;
            stack[depth++] = next;
        }
    }
}

Port model_find(const Model *model, const char *name) {
    const Port *port = map_get(&model->names, name, strlen(name));
    if (port) return *port;
    /* ONNX names each tensor, and numbers none. */
    const char *colon = model->dialect == DIALECT_ONNX ? NULL : strrchr(name, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")]) return (Port){0};
    port = map_get(&model->names, name, (size_t)(colon - name));
    if (!port) return (Port){0};
    long index = strtol(colon + 1, NULL, 10);
    int count = port->node->output_count ? port->node->output_count : MAX_OUTPUTS;
    return index < count ? (Port){port->node, (int)index} : (Port){0};
}

const char *model_port_name(Context *cx, const Model *model, Port port) {
    for (size_t i = 0, length; i < model->names.capacity; i++) {
        const char *name;
        const Port *named = map_entry(&model->names, i, &name, &length);
        if (!named || named->node != port.node) continue;
        if (named->index == port.index) return context_string(cx, name, length);
        if (model->dialect != DIALECT_ONNX && named->index == 0)
            return context_format(cx, "%.*s:%d", (int)length, name, port.index);
    }
    return NULL;
}

const Attribute *model_attribute(const ModelNode *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (*node->attributes[i].name == *name && strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}
