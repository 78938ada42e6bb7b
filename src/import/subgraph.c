/* Building the subgraphs of branches and loops. */
#include <string.h>

#include "import/model.h"

bool model_add_subgraphs(Model *model, ModelNode *owner, int count) {
    int depth = owner->within ? owner->within->depth + 1 : 1;
    if (depth > MAX_CONTROL_DEPTH)
        return error_at(model->cx->error, FUSEL_UNSUPPORTED, &owner->origin,
                        "is past the limit of %d loops and branches within each other", MAX_CONTROL_DEPTH);
    owner->subgraphs = NEW_ARRAY(model->cx, Subgraph, count);
    owner->subgraph_count = owner->subgraphs ? count : 0;
    for (int i = 0; i < owner->subgraph_count; i++)
        owner->subgraphs[i] = (Subgraph){.owner = owner, .depth = depth};
    return owner->subgraphs != NULL;
}

ModelNode *model_add_helper(Model *model, const ModelNode *like, Subgraph *within, const char *op,
                            const Port *inputs, int input_count) {
    ModelNode *node = model_add_node(model, like->origin.name, op);
    if (!node) return NULL;
    node->version = like->version;
    node->within = within;
    node->is_helper = true;
    node->input_count = input_count;
    node->inputs = context_copy(model->cx, inputs, (size_t)input_count, sizeof *inputs);
    return node->inputs ? node : NULL;
}

bool model_add_parameters(Model *model, ModelNode *loop, int carried_count, int sliced_count) {
    if (!loop->subgraphs && !model_add_subgraphs(model, loop, 1)) return false;
    Subgraph *body = loop->subgraphs;
    body->carried_count = carried_count;
    body->sliced_count = sliced_count;
    for (int i = 0; i < LOOP_STATE + carried_count + sliced_count; i++) {
        ModelNode *node =
            model_add_helper(model, loop, body, loop->origin.op, &loop->inputs[i], i >= LOOP_STATE);
        if (!node || !LIST_PUSH(model->cx, body->parameters, node)) return false;
        node->parameter = i + 1;
    }
    return true;
}

static void *extended(Context *cx, const void *items, int count, const void *more, int more_count,
                      size_t size) {
    char *all = context_alloc(cx, (size_t)count + (size_t)more_count, size);
    if (all && count) memcpy(all, items, (size_t)count * size);
    if (all && more_count) memcpy(all + (size_t)count * size, more, (size_t)more_count * size);
    return all;
}

bool model_add_controls(Model *model, ModelNode *node, ModelNode *const *controls, int count) {
    if (!count) return true;
    ModelNode **all = extended(model->cx, node->controls, node->control_count, controls, count, sizeof *all);
    if (!all) return false;
    node->controls = all;
    node->control_count += count;
    return true;
}

bool model_set_results(Model *model, Subgraph *subgraph, const Port *results, int count) {
    ModelNode *owner = subgraph->owner;
    Port *all = extended(model->cx, owner->inputs, owner->input_count, results, count, sizeof *all);
    if (!all) return false;
    subgraph->first_result = owner->input_count;
    subgraph->result_count = count;
    owner->inputs = all;
    owner->input_count += count;
    return true;
}

bool model_can_see(const ModelNode *reader, const ModelNode *source) {
    const Subgraph *within = reader->within;
    while (within && within != source->within) within = within->owner->within;
    return within == source->within || source->within->owner == reader;
}
