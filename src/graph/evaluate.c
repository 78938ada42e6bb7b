/* Walks the part of a graph that some nodes need, with a stack of its own. */
#include "graph/evaluate.h"

#include "base/map.h"
#include "base/thread_state.h"
#include "graph/draft.h"
#include "graph/evaluate_node.h"

/* A node whose inputs before `next` are known. */
typedef struct Pending {
    const Node *node;
    int next;
} Pending;

typedef struct Evaluation {
    Context *cx;
    Feeds feeds;
    Map values; /* by node id, so that the cost does not grow with the rest of the graph */
    LIST(Pending) stack;
} Evaluation;

static const void *value_of(const Evaluation *evaluation, const Node *node) {
    if (node->prim == PRIM_CONSTANT) return node_constant_elements(node);
    if (node->prim == PRIM_INPUT) return evaluation->feeds.slots ? evaluation->feeds.slots[node->slot] : NULL;
    return map_get(&evaluation->values, &node->id, sizeof node->id);
}

static bool compute(Evaluation *evaluation, const Node *node) {
    Context *cx = evaluation->cx;
    if (node->prim == PRIM_INPUT)
        return error_at(cx->error, FUSEL_INVALID, node->origin, "its values are needed, not only its shape");
    const void **sources = NEW_ARRAY(cx, const void *, node->input_count);
    void *result = context_alloc(cx, (size_t)node->count, (size_t)dtype_size(node->dtype));
    if (!sources || !result) return false;
    for (int i = 0; i < node->input_count; i++) sources[i] = value_of(evaluation, node_source(node, i));
    bool done = evaluate_node(node, sources, evaluation->feeds.positions, result);
    if (interrupt_pending()) return error_set(cx->error, FUSEL_INTERRUPTED, "interrupted");
    if (!done)
        return error_at(cx->error, FUSEL_INVALID, node->origin, "%s",
                        prim_fault_text(node->prim, node->origin));
    return map_put(cx, &evaluation->values, &node->id, sizeof node->id, result);
}

static bool require(Evaluation *evaluation, const Node *node) {
    return value_of(evaluation, node) || LIST_PUSH(evaluation->cx, evaluation->stack, (Pending){node, 0});
}

static const void *evaluate(Evaluation *evaluation, const Node *root) {
    bool ok = require(evaluation, root);
    while (ok && evaluation->stack.count) {
        Pending *top = &evaluation->stack.items[evaluation->stack.count - 1];
        if (top->next < top->node->input_count) {
            ok = require(evaluation, node_source(top->node, top->next++));
        } else {
            ok = compute(evaluation, top->node);
            evaluation->stack.count--;
        }
    }
    return ok ? value_of(evaluation, root) : NULL;
}

bool graph_evaluate(Context *cx, Node *const *nodes, int count, const Feeds *feeds, const void **results) {
    Evaluation evaluation = {.cx = cx, .feeds = feeds ? *feeds : (Feeds){0}};
    for (int i = 0; i < count; i++) {
        results[i] = evaluate(&evaluation, nodes[i]);
        if (!results[i]) return false;
    }
    return true;
}
