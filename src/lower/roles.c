/* Finds a model's inputs, variables and default outputs, where its source does not list them. */
#include <string.h>

#include "lower/driver.h"

typedef struct Usage {
    bool read, awaited; /* by a data edge, by a control edge */
    bool after_upkeep;  /* it is, or comes after, a save, a restore or an optimiser's step */
    bool after_write;   /* it comes after any write to a variable */
} Usage;

/* The default outputs are the results of the first of these kinds that the graph has. */
typedef enum ResultKind { RESULT_PURE, RESULT_AFTER_WRITE, RESULT_LEFT_OVER, NO_RESULT } ResultKind;

int model_variable_index(const ModelNode *node) {
    return node->facts->variable;
}

static bool add_port(Model *model, NamedPorts *list, ModelNode *node, int index) {
    const char *name = node->origin.name;
    if (index > 0) name = context_format(model->cx, "%s:%d", name, index);
    return name && LIST_PUSH(model->cx, *list, (NamedPort){name, {node, index}});
}

/* Nodes with one container and shared name are one variable. NULL for a node that shares with none. */
static const char *sharing_key(Context *cx, const ModelNode *node) {
    static const char anonymous[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"; /* TensorFlow's own marker */
    const Attribute *name = model_attribute(node, "shared_name");
    const Attribute *container = model_attribute(node, "container");
    if (!name || name->kind != ATTRIBUTE_STRINGS || name->count != 1) return NULL;
    if (!name->strings[0][0] || strcmp(name->strings[0], anonymous) == 0) return NULL;
    bool contained = container && container->kind == ATTRIBUTE_STRINGS && container->count == 1;
    return context_format(cx, "%s\n%s", contained ? container->strings[0] : "", name->strings[0]);
}

static bool find_variables(Context *scratch, Model *model) {
    Map shared = {0};
    for (int i = 0; i < model->variables.count; i++) model->variables.items[i].port.node->facts->variable = i;
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        if (!node_has_flag(node, OP_VARIABLE) || node->facts->variable >= 0) continue;
        const char *key = sharing_key(scratch, node);
        const ModelNode *first = key ? map_get(&shared, key, strlen(key)) : NULL;
        node->facts->variable = first ? first->facts->variable : model->variables.count;
        if (first) continue;
        if (key && !map_put(scratch, &shared, key, strlen(key), node)) return false;
        if (!add_port(model, &model->variables, node, 0)) return false;
    }
    return context_ok(scratch);
}

static bool find_inputs(Model *model) {
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        if (!node_has_flag(node, OP_FED) || node->within) continue;
        bool names_checkpoint = node->input_count > 0 && node_is_unsupported(node);
        if (!names_checkpoint && !add_port(model, &model->inputs, node, 0)) return false;
    }
    return true;
}

static void inherit(Usage *own, const Usage *earlier) {
    own->after_upkeep |= earlier->after_upkeep;
    own->after_write |= earlier->after_write;
}

static void note_usage(const ModelNode *node, Usage *usage) {
    Usage *own = &usage[node->index];
    own->after_upkeep = node->op ? node_has_flag(node, OP_TRAINS) : is_saver_operator(node->origin.op);
    own->after_write = node->op && node->op->writes;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i].node) continue;
        usage[node->inputs[i].node->index].read = true;
        inherit(own, &usage[node->inputs[i].node->index]);
    }
    for (int i = 0; i < node->control_count; i++) {
        usage[node->controls[i]->index].awaited = true;
        inherit(own, &usage[node->controls[i]->index]);
    }
}

/* An input, constant or variable that nothing uses, or the plain read that comes with each variable. */
static bool is_left_over(const ModelNode *node) {
    if (node->input_count == 0 || node_has_flag(node, OP_FED)) return true;
    const ModelNode *source = node->inputs[0].node;
    return node->op && node->op->lower == lower_identity && node->control_count == 0 && source &&
           node_has_flag(source, OP_VARIABLE);
}

static ResultKind result_kind(const ModelNode *node, Usage usage) {
    if (node->within || node->is_helper) return NO_RESULT;
    if (usage.read || usage.after_upkeep || node_has_flag(node, OP_HOUSEKEEPING)) return NO_RESULT;
    if (node->op ? node->op->writes : usage.awaited) return NO_RESULT; /* an assertion is only waited for */
    if (usage.after_write) return RESULT_AFTER_WRITE;
    return is_left_over(node) ? RESULT_LEFT_OVER : RESULT_PURE;
}

static bool add_results(Model *model, const Usage *usage, ResultKind kind) {
    for (int i = 0; i < model->nodes.count; i++) {
        ModelNode *node = model->nodes.items[i];
        if (result_kind(node, usage[i]) != kind) continue;
        for (int output = 0; output < node->output_count; output++)
            if (!add_port(model, &model->outputs, node, output)) return false;
    }
    return true;
}

static bool find_outputs(Context *scratch, Model *model) {
    Usage *usage = NEW_ARRAY(scratch, Usage, model->nodes.count);
    if (!usage) return false;
    for (int i = 0; i < model->nodes.count; i++) note_usage(model->nodes.items[i], usage);
    for (ResultKind kind = RESULT_PURE; kind < NO_RESULT && model->outputs.count == 0; kind++)
        if (!add_results(model, usage, kind)) return false;
    return true;
}

bool model_find_roles(Model *model) {
    Context scratch = {.error = model->cx->error};
    bool ok = find_variables(&scratch, model) && (model->inputs.count > 0 || find_inputs(model)) &&
              (model->outputs.count > 0 || find_outputs(&scratch, model));
    context_release(&scratch);
    return ok;
}
