/* Folds arithmetic on weights once for a model, so that no plan repeats it. Views stay views: a plan takes
 * them for nothing, and a broadcast must not be written out. */
#include "base/numbers.h"
#include "graph/evaluate.h"
#include "ops/driver.h"

/* Constants up to this size are left to the graph's constructors, at little cost to each plan. */
enum { SMALL_CONSTANT = 16 };

typedef struct Candidate {
    bool constant; /* it depends on constants alone */
    bool heavy;    /* and one of them is large */
    bool wanted;   /* it is lowered here */
    bool exposed;  /* something that is not folded reads it */
    bool read;
    Node **outputs; /* NULL unless it was lowered, and can be folded */
} Candidate;

typedef struct Folder {
    Model *model;
    Graph *graph;
    Candidate *candidates; /* by node */
    int64_t weight_count;  /* of all elements: no result may outgrow it */
    LIST(ModelNode *) roots;
    LIST(Node *) results;
} Folder;

static int64_t stored_elements(const ModelNode *node) {
    const Attribute *value = node->input_count == 0 ? model_attribute(node, "value") : NULL;
    if (!value || value->kind != ATTRIBUTE_TENSOR) return 0;
    return value->splat ? 1 : shape_count(&value->tensor->shape);
}

static bool is_pure(const ModelNode *node) {
    if (!node->op || node->facts->status != FUSEL_OK || node->control_count > 0) return false;
    if (node_has_flag(node, OP_FED)) return node->input_count > 0 && node->inputs[0].node;
    return !node->op->writes && !node_has_flag(node, OP_VARIABLE);
}

/* Returns whether any node is worth lowering. */
static bool find_candidates(Folder *folder) {
    const Model *model = folder->model;
    bool any = false;
    for (int i = 0; i < model->nodes.count; i++) {
        const ModelNode *node = model->nodes.items[i];
        Candidate *own = &folder->candidates[i];
        bool constant = is_pure(node);
        folder->weight_count += stored_elements(node);
        own->heavy = stored_elements(node) > SMALL_CONSTANT;
        for (const Port *port = node->inputs; port < node->inputs + node->input_count; port++) {
            if (!port->node) continue;
            Candidate *input = &folder->candidates[port->node->index];
            input->read = true;
            constant &= input->constant;
            own->heavy |= input->heavy;
        }
        own->constant = constant;
        own->wanted = constant && own->heavy && node->input_count > 0;
        any |= own->wanted;
    }
    for (int i = model->nodes.count - 1; any && i >= 0; i--) {
        const ModelNode *node = model->nodes.items[i];
        for (int j = 0; folder->candidates[i].wanted && j < node->input_count; j++)
            if (node->inputs[j].node) folder->candidates[node->inputs[j].node->index].wanted = true;
    }
    return any;
}

static const Node *base_of(const Node *node) {
    while (node->prim == PRIM_VIEW) node = node->inputs[0];
    return node;
}

/* The constructors fold some arithmetic into constants of their own, which do not last. */
static bool is_computed(const Node *node) {
    if (node->prim == PRIM_CONSTANT) return !node->constant.lasting && node->count > SMALL_CONSTANT;
    return node->prim != PRIM_VIEW;
}

/* Whether the nodes made since `first` are no larger than `limit`, and cheap for the plain evaluator. */
static bool stays_small(const Graph *graph, int first, int64_t limit) {
    for (int id = first; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (is_computed(node) && (node->count > limit || prim_is_call(node->prim))) return false;
    }
    return true;
}

static Node *lowered_input(const Folder *folder, Port port) {
    Node **outputs = folder->candidates[port.node->index].outputs;
    return outputs ? outputs[port.index] : NULL;
}

/* What cannot be worked out now is left for the call that needs it, which will say why. */
static bool forgive_error(Context *cx) {
    if (cx->error->status == FUSEL_NO_MEMORY) return false;
    error_clear(cx->error);
    return true;
}

static bool lower_candidate(Folder *folder, const ModelNode *node) {
    Graph *graph = folder->graph;
    Node **inputs = NEW_ARRAY(graph->cx, Node *, operand_room(node));
    Node **outputs = NEW_ARRAY(graph->cx, Node *, node->facts->output_room);
    if (!inputs || !outputs) return false;
    int64_t stored = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i].node) continue;
        inputs[i] = lowered_input(folder, node->inputs[i]);
        if (!inputs[i]) return true;
        stored = MIN(stored + MIN(inputs[i]->count, base_of(inputs[i])->count), folder->weight_count);
    }
    int first = graph->nodes.count;
    if (!lower_node(graph, node, inputs, outputs)) return forgive_error(graph->cx);
    bool small = stays_small(graph, first, stored);
    for (int i = 0; i < node->output_count; i++) /* a shared subexpression may be older than `first` */
        small &= !outputs[i] || !is_computed(outputs[i]) || outputs[i]->count <= stored;
    if (small) folder->candidates[node->index].outputs = outputs;
    return true;
}

/* Whether the node does arithmetic of its own, and does not then broadcast the result. */
static bool is_worth_storing(const Folder *folder, const ModelNode *node) {
    Node **outputs = folder->candidates[node->index].outputs;
    if (!outputs || node->output_count != 1 || !outputs[0]) return false;
    const Node *base = base_of(outputs[0]);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].node && base_of(lowered_input(folder, node->inputs[i])) == base) return false;
    return is_computed(base) && outputs[0]->count <= base->count;
}

static bool find_roots(Folder *folder) {
    Context *cx = folder->graph->cx;
    for (int i = folder->model->nodes.count - 1; i >= 0; i--) {
        ModelNode *node = folder->model->nodes.items[i];
        const Candidate *own = &folder->candidates[i];
        if (own->read && !own->exposed) continue;
        if (is_worth_storing(folder, node)) {
            if (!LIST_PUSH(cx, folder->roots, node) || !LIST_PUSH(cx, folder->results, own->outputs[0]))
                return false;
            continue;
        }
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j].node) folder->candidates[node->inputs[j].node->index].exposed = true;
    }
    return true;
}

static bool store_roots(Folder *folder) {
    Context *cx = folder->graph->cx, *lasting = folder->model->cx;
    int count = folder->roots.count;
    if (count == 0) return true;
    const void **data = NEW_ARRAY(cx, const void *, count);
    if (!data || !graph_evaluate(cx, folder->results.items, count, &(Feeds){0}, data))
        return forgive_error(cx);
    for (int i = 0; i < count; i++) {
        const Node *result = folder->results.items[i];
        Tensor *tensor = NEW(lasting, Tensor);
        void *copy = context_copy(lasting, data[i], (size_t)result->count, (size_t)dtype_size(result->dtype));
        if (!tensor || !copy) return false;
        *tensor = (Tensor){result->dtype, result->shape, copy};
        folder->roots.items[i]->facts->folded = tensor;
    }
    return true;
}

static bool fold_candidates(Folder *folder, Context *scratch, PassSet disabled) {
    folder->graph = graph_new(scratch, disabled);
    if (!folder->graph || !bind_start(folder->graph, NULL)) return false;
    for (int i = 0; i < folder->model->nodes.count; i++)
        if (folder->candidates[i].wanted && !lower_candidate(folder, folder->model->nodes.items[i]))
            return false;
    return find_roots(folder) && store_roots(folder);
}

bool model_fold(Model *model, PassSet disabled) {
    Context scratch = {.error = model->cx->error};
    Folder folder = {.model = model, .candidates = NEW_ARRAY(&scratch, Candidate, model->nodes.count)};
    bool ok =
        folder.candidates && (!find_candidates(&folder) || fold_candidates(&folder, &scratch, disabled));
    context_release(&scratch);
    return ok;
}
