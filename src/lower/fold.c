/* Folds arithmetic on weights once for a model, so that no plan repeats it. Views stay views: a plan takes
 * them for nothing, and a broadcast must not be written out. */
#include <limits.h>

#include "base/numbers.h"
#include "graph/evaluate_node.h"
#include "lower/driver.h"

/* Constants up to this size are left to the graph's constructors, at little cost to each plan. */
enum { SMALL_CONSTANT = 16 };
/* A quantised weight with more elements stays at its own width. */
enum { MOST_WIDENED_CODES = 256 };

typedef struct Candidate {
    bool constant; /* it depends on constants alone */
    bool heavy;    /* and one of them is large */
    bool wanted;   /* it is lowered here */
    bool exposed;  /* something that is not folded reads it */
    bool read;
    Node **outputs; /* NULL unless it was lowered, and can be folded */
} Candidate;

/* A node of the graph while the roots are worked out. */
typedef struct Intermediate {
    int last_reader;  /* its id; 0 if there is none, and KEPT for a root */
    const void *data; /* NULL if it, or something that it reads, faults */
    Context memory;
} Intermediate;

enum { KEPT = INT_MAX };

typedef struct Folder {
    Model *model;
    Graph *graph;
    Candidate *candidates; /* by node */
    int64_t weight_count;  /* of all elements: no result may outgrow it */
    LIST(ModelNode *) roots;
    LIST(Node *) results;
} Folder;

static const Tensor *steady_value(const ModelNode *node) {
    return node_has_flag(node, OP_VARIABLE) ? node->facts->folded : NULL;
}

static int64_t stored_elements(const ModelNode *node) {
    if (steady_value(node)) return shape_count(&steady_value(node)->shape);
    const Attribute *value = node->input_count == 0 ? model_attribute(node, "value") : NULL;
    if (!value || value->kind != ATTRIBUTE_TENSOR) return 0;
    return value->splat ? 1 : shape_count(&value->tensor->shape);
}

static bool is_pure(const ModelNode *node) {
    if (!node->op || node->facts->status != FUSEL_OK) return false;
    for (int i = 0; i < node->control_count; i++)
        if (!node->controls[i]->is_gate) return false;
    if (steady_value(node)) return true;
    if (node_has_flag(node, OP_FED)) return node->input_count > 0 && node->inputs[0].node;
    return node_is_pure(node);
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
        for (int k = 0; k < node->input_count; k++) {
            const Port *port = &node->inputs[k];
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
        if (is_computed(node) && (node->count > limit || prim_is_library(node->prim))) return false;
    }
    return true;
}

static bool widens_codes(const Node *input, const Node *output) {
    return input && output && dtype_size(input->dtype) == 1 && dtype_is(input->dtype, KIND_NUMBER) &&
           base_of(input)->count > MOST_WIDENED_CODES && node_bytes(base_of(output)) > base_of(input)->count;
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
    if (steady_value(node)) outputs[0] = graph_weight(graph, steady_value(node));
    if (!outputs[0] && (steady_value(node) || !lower_node(graph, node, inputs, outputs)))
        return forgive_error(graph->cx);
    bool small = stays_small(graph, first, stored);
    for (int i = 0; i < node->output_count; i++) /* a shared subexpression may be older than `first` */
        small &= !outputs[i] || !is_computed(outputs[i]) || outputs[i]->count <= stored;
    small &= !node->input_count || !widens_codes(inputs[0], outputs[0]);
    if (small) folder->candidates[node->index].outputs = outputs;
    return true;
}

enum { MOST_WIDENED_HALVES = 4096 };

/* Whether the node does arithmetic of its own, and does not then broadcast the result. */
static bool is_worth_storing(const Folder *folder, const ModelNode *node) {
    Node **outputs = folder->candidates[node->index].outputs;
    if (!outputs || node->output_count != 1 || !outputs[0]) return false;
    const Node *base = base_of(outputs[0]);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].node && base_of(lowered_input(folder, node->inputs[i])) == base) return false;
    /* A product widens a half weight as it reads it. */
    bool widens = base->prim == PRIM_CAST && base->dtype == FUSEL_FLOAT32 &&
                  base->count > MOST_WIDENED_HALVES && dtype_size(base->inputs[0]->dtype) == 2 &&
                  base_of(base->inputs[0])->prim == PRIM_CONSTANT;
    return is_computed(base) && outputs[0]->count <= base->count && !widens;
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

static void find_last_readers(const Folder *folder, Intermediate *values) {
    for (int i = 0; i < folder->results.count; i++) values[folder->results.items[i]->id].last_reader = KEPT;
    for (int id = folder->graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = folder->graph->nodes.items[id];
        for (int i = 0; values[id].last_reader && i < node->input_count; i++) {
            Intermediate *source = &values[node_source(node, i)->id];
            source->last_reader = MAX(source->last_reader, id);
        }
    }
}

/* A root goes straight to the model's memory; any other value lives only until its last reader. */
static bool work_out(const Folder *folder, Intermediate *values, const Node *node) {
    Intermediate *own = &values[node->id];
    own->memory.error = folder->model->cx->error;
    Context *home = own->last_reader == KEPT ? folder->model->cx : &own->memory;
    size_t count = (size_t)node->count, size = (size_t)dtype_size(node->dtype);
    if (node->prim == PRIM_CONSTANT) {
        const void *data = node->constant.data;
        own->data = own->last_reader == KEPT ? context_copy(home, data, count, size) : data;
        return own->data != NULL;
    }
    const void **sources = NEW_ARRAY(folder->graph->cx, const void *, node->input_count);
    void *result = context_alloc(home, count, size);
    if (!sources || !result) return false;
    bool known = true;
    for (int i = 0; i < node->input_count; i++) {
        sources[i] = values[node_source(node, i)->id].data;
        known &= sources[i] != NULL;
    }
    if (known && evaluate_node(node, sources, NULL, result)) own->data = result;
    for (int i = 0; i < node->input_count; i++) {
        Intermediate *source = &values[node_source(node, i)->id];
        if (source->last_reader == node->id) context_release(&source->memory);
    }
    return true;
}

/* A root that faults is left for the call that needs it. */
static bool store_roots(Folder *folder) {
    const Graph *graph = folder->graph;
    Intermediate *values = NEW_ARRAY(graph->cx, Intermediate, graph->nodes.count);
    if (!values) return false;
    find_last_readers(folder, values);
    bool ok = true;
    for (int id = 0; ok && id < graph->nodes.count; id++)
        ok = !values[id].last_reader || work_out(folder, values, graph->nodes.items[id]);
    for (int id = 0; id < graph->nodes.count; id++) context_release(&values[id].memory);
    for (int i = 0; ok && i < folder->roots.count; i++) {
        const Node *result = folder->results.items[i];
        Tensor tensor = {result->dtype, result->shape, values[result->id].data};
        if (!tensor.data) continue;
        folder->roots.items[i]->facts->folded = context_copy(folder->model->cx, &tensor, 1, sizeof tensor);
        ok = folder->roots.items[i]->facts->folded != NULL;
    }
    return ok;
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

bool model_fold_variables(Context *cx, const Model *model, const Tensor *values, PassSet disabled) {
    for (int i = 0; i < model->nodes.count; i++) {
        NodeFacts *facts = model->nodes.items[i]->facts;
        facts->folded =
            facts->variable >= 0 && values[facts->variable].dtype ? &values[facts->variable] : NULL;
    }
    Model lodged = *model;
    lodged.cx = cx;
    return !pass_enabled(disabled, PASS_FOLD) || model_fold(&lodged, disabled);
}
