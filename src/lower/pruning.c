#include "lower/pruning.h"

#include "lower/driver.h"

typedef struct Demands {
    Context *cx;
    bool *is_run;    /* by node */
    bool **is_read;  /* by version 1 loop or branch, and then by its output */
    LIST(Port) next; /* whose node is to be followed; an index of -1 for a control edge */
} Demands;

static bool is_prunable(const ModelNode *node) {
    return node->subgraph_count && node->subgraphs->is_prunable;
}

static bool ask_for(Demands *demands, Port port) {
    return !port.node || LIST_PUSH(demands->cx, demands->next, port);
}

/* What it needs whichever of its outputs are read. */
static bool follow_node(Demands *demands, const ModelNode *node) {
    bool ok = true, is_loop = node_has_flag(node, OP_LOOPS);
    int count = !is_prunable(node) ? node->input_count : is_loop ? LOOP_STATE : node->subgraphs->first_result;
    for (int i = 0; ok && i < count; i++) ok = ask_for(demands, node->inputs[i]);
    for (int i = 0; ok && i < node->control_count; i++) ok = ask_for(demands, (Port){node->controls[i], -1});
    if (ok && is_prunable(node) && is_loop)
        ok = ask_for(demands, node->inputs[node->subgraphs->first_result + RESULT_CONDITION]);
    if (ok && node->parameter > LOOP_STATE)
        ok = ask_for(demands, (Port){node->within->owner, node->parameter - 1 - LOOP_STATE});
    return ok;
}

static bool follow_output(Demands *demands, Port port) {
    const ModelNode *node = port.node;
    bool **is_read = &demands->is_read[node->index], is_loop = node_has_flag(node, OP_LOOPS);
    if (!*is_read && !(*is_read = NEW_ARRAY(demands->cx, bool, node->output_count))) return false;
    if ((*is_read)[port.index]) return true;
    (*is_read)[port.index] = true;
    for (int i = 0; i < node->subgraph_count; i++) {
        int result = node->subgraphs[i].first_result + port.index + (is_loop ? RESULT_STATE : 0);
        if (!ask_for(demands, node->inputs[result])) return false;
    }
    return !is_loop || ask_for(demands, node->inputs[LOOP_STATE + port.index]);
}

static bool find_demands(Demands *demands, const Model *model, ModelNodes roots) {
    demands->is_run = NEW_ARRAY(demands->cx, bool, model->nodes.count);
    demands->is_read = NEW_ARRAY(demands->cx, bool *, model->nodes.count);
    bool ok = context_ok(demands->cx);
    for (int i = 0; ok && i < roots.count; i++)
        ok = ask_for(demands, (Port){(ModelNode *)roots.items[i], -1});
    while (ok && demands->next.count) {
        Port port = demands->next.items[--demands->next.count];
        if (!demands->is_run[port.node->index]) ok = follow_node(demands, port.node);
        demands->is_run[port.node->index] = true;
        if (ok && is_prunable(port.node) && port.index >= 0 && port.index < port.node->output_count)
            ok = follow_output(demands, port);
    }
    return ok;
}

bool refuse_pruned_writes(Context *cx, const Model *model, ModelNodes roots, const ModelNode *const *selected,
                          int count) {
    Demands demands = {.cx = cx};
    bool any_prunable = false;
    for (int i = 0; i < count; i++) any_prunable |= is_prunable(selected[i]);
    for (int i = 0; any_prunable && i < count; i++) {
        if (!selected[i]->op || !selected[i]->op->writes) continue;
        if (!demands.is_run && !find_demands(&demands, model, roots)) return false;
        if (!demands.is_run[selected[i]->index])
            return error_at(cx->error, FUSEL_UNSUPPORTED, &selected[i]->origin,
                            "only an unused result of a version 1 loop or branch needs this write, and it "
                            "cannot be left out; fetch that result too");
    }
    return true;
}
