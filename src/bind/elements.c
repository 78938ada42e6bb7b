/* Takes a node apart into scalar steps, so that a replay computes just the elements that were read. Views and
 * concats cost nothing then, and whatever is too large or too irregular is left to the evaluator. */
#include "bind/program.h"
#include "graph/draft.h"
#include "graph/evaluate.h"

/* Past these limits the evaluator takes over. */
enum { MAX_DEPTH = 64, MAX_REDUCED = 32, MAX_UPDATED = 1024, ELEMENTS_PER_READ = 2048 };

enum { WHOLE_NODE = -1 };

typedef struct Known {
    struct ElementKey {
        int64_t node, index;
    } key;
    BindValue value;
} Known;

static bool element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value);

static bool recall(const Graph *graph, const Node *node, int64_t index, BindValue *value) {
    const Known *known =
        map_get(&graph->bind->known, &(struct ElementKey){node->id, index}, sizeof known->key);
    if (known) *value = known->value;
    return known != NULL;
}

static bool remember(Graph *graph, const Node *node, int64_t index, BindValue value) {
    Known *known = context_copy(graph->cx, &(Known){{node->id, index}, value}, 1, sizeof *known);
    return known && map_put(graph->cx, &graph->bind->known, &known->key, sizeof known->key, known);
}

static bool constant(Scalar scalar, BindValue *value) {
    *value = (BindValue){BIND_CONSTANT, scalar};
    return true;
}

/* Computes a step for this run, and records it unless it is the same in every run. */
static bool add_step(Graph *graph, const BindStep *step, int operand_count, BindValue *value) {
    Scalar operands[3], result;
    bool varies = step->kind == BIND_LOAD;
    for (int i = 0; i < operand_count; i++) {
        operands[i] = step->operands[i].scalar;
        varies |= step->operands[i].step != BIND_CONSTANT;
    }
    if (!bind_compute(step, operands, graph->bind->slots, &result, graph->cx->error)) return false;
    *value = (BindValue){varies ? graph->bind->steps.count : BIND_CONSTANT, result};
    return !varies || LIST_PUSH(graph->cx, graph->bind->steps, *step);
}

static bool note_read(Graph *graph, int slot) {
    Bind *bind = graph->bind;
    for (int i = 0; i < bind->slots_read.count; i++)
        if (bind->slots_read.items[i] == slot) return true;
    return (!bind->fetch || bind->fetch(bind->source, slot)) && LIST_PUSH(graph->cx, bind->slots_read, slot);
}

static bool has_data(Graph *graph, const Node *input) {
    if (!note_read(graph, input->slot)) return false;
    return (graph->bind->slots && graph->bind->slots[input->slot]) ||
           graph_fail(graph, FUSEL_INVALID, "needs the values of '%s', of which only the shape was given",
                      input->origin->name);
}

/* Checks that there is data and memory to evaluate a node, and tells whether it can differ between runs. */
static bool survey(Graph *graph, Context *cx, Node *root, bool *varies) {
    LIST(Node *) pending = {0};
    Map seen = {0};
    int64_t room = graph->bind->memory_limit;
    if (!LIST_PUSH(cx, pending, root)) return false;
    while (pending.count) {
        Node *node = pending.items[--pending.count];
        if (node->prim == PRIM_INPUT && !has_data(graph, node)) return false;
        if (node->input_count || node->prim == PRIM_IOTA) room -= node_bytes(node);
        if (room < 0)
            return graph_fail(graph, FUSEL_NO_MEMORY, "computing its shape is past the memory limit");
        bool has_view = node->prim == PRIM_VIEW || node->prim == PRIM_UPDATE_SLICE;
        *varies |= node->prim == PRIM_INPUT || (has_view && node->view->term_count);
        for (int i = 0; i < node->input_count; i++) {
            Node *input = node->inputs[i];
            if (map_get(&seen, &input->id, sizeof input->id)) continue;
            if (!map_put(cx, &seen, &input->id, sizeof input->id, input) || !LIST_PUSH(cx, pending, input))
                return false;
        }
    }
    return true;
}

static bool evaluate_whole(Graph *graph, Node *node, BindValue *address) {
    Bind *bind = graph->bind;
    Context scratch = {.error = graph->cx->error};
    bool varies = false;
    const void *elements = NULL, *kept = NULL;
    if (survey(graph, &scratch, node, &varies) &&
        graph_evaluate(&scratch, &node, 1, &(Feeds){bind->slots, bind->positions.items}, &elements))
        kept = context_copy(graph->cx, elements, (size_t)node->count, (size_t)dtype_size(node->dtype));
    context_release(&scratch);
    if (!kept) return false;
    *address = (BindValue){varies ? bind->steps.count : BIND_CONSTANT, bind_address(kept)};
    BindStep step = {BIND_EVALUATE, node->dtype, .node = node, .origin = node->origin};
    return (!varies || LIST_PUSH(graph->cx, bind->steps, step)) &&
           remember(graph, node, WHOLE_NODE, *address);
}

static bool evaluated_element(Graph *graph, Node *node, int64_t index, BindValue *value) {
    BindStep step = {BIND_ELEMENT, node->dtype, .index = index, .origin = node->origin};
    return (recall(graph, node, WHOLE_NODE, step.operands) || evaluate_whole(graph, node, step.operands)) &&
           add_step(graph, &step, 1, value);
}

static bool computed_element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value) {
    DType from = node->inputs[node->input_count - 1]->dtype;
    BindStep step = {BIND_APPLY, node->dtype, from, node->prim, .origin = node->origin};
    for (int i = 0; i < node->input_count; i++)
        if (!element(graph, node->inputs[i], index, depth, &step.operands[i])) return false;
    return add_step(graph, &step, node->input_count, value);
}

static int64_t viewed_index(const View *view, const Shape *shape, int64_t index) {
    int64_t at = view->offset;
    for (int axis = shape->rank - 1; axis >= 0; index /= shape->dims[axis--])
        at += index % shape->dims[axis] * view->strides[axis];
    return at;
}

static bool updated_element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value) {
    Node *part = node->inputs[1];
    for (int64_t i = 0; i < part->count; i++)
        if (viewed_index(node->view, &part->shape, i) == index) return element(graph, part, i, depth, value);
    return element(graph, node->inputs[0], index, depth, value);
}

static bool joined_element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value) {
    int64_t rows = 1;
    for (int axis = 0; axis < node->along.axis; axis++) rows *= node->shape.dims[axis];
    int64_t row = index / (node->count / rows), column = index % (node->count / rows);
    Node **part = node->inputs;
    for (; column >= (*part)->count / rows; part++) column -= (*part)->count / rows;
    return element(graph, *part, row * ((*part)->count / rows) + column, depth, value);
}

/* Where term number `term` of the result's element `index` lies in a reduction's input. */
static int64_t term_index(const Node *node, int64_t index, int64_t term) {
    const Shape *shape = &node->inputs[0]->shape;
    int64_t at = 0, stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; stride *= shape->dims[axis--]) {
        int64_t *counter = node->reduce.axes & AXIS(axis) ? &term : &index;
        at += *counter % shape->dims[axis] * stride;
        *counter /= shape->dims[axis];
    }
    return at;
}

static bool reduced_element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value) {
    Node *x = node->inputs[0];
    if (!element(graph, x, term_index(node, index, 0), depth, value)) return false;
    for (int64_t term = 1; term < x->count / node->count; term++) {
        BindStep step = {BIND_APPLY,           node->dtype,          x->dtype,
                         node->reduce.combine, .operands = {*value}, .origin = node->origin};
        if (!element(graph, x, term_index(node, index, term), depth, &step.operands[1]) ||
            !add_step(graph, &step, 2, value))
            return false;
    }
    return true;
}

static bool new_element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value) {
    if (node->prim == PRIM_INPUT) {
        BindStep step = {BIND_LOAD, node->dtype, .slot = node->slot, .index = index, .origin = node->origin};
        return has_data(graph, node) && add_step(graph, &step, 0, value);
    }
    if (depth > MAX_DEPTH || --graph->bind->budget < 0) return evaluated_element(graph, node, index, value);
    if (prim_is_elementwise(node->prim)) return computed_element(graph, node, index, depth, value);
    if (node->prim == PRIM_CONCAT) return joined_element(graph, node, index, depth, value);
    if (node->prim == PRIM_VIEW && !node->view->term_count)
        return element(graph, node->inputs[0], viewed_index(node->view, &node->shape, index), depth, value);
    if (node->prim == PRIM_UPDATE_SLICE && !node->view->term_count && node->inputs[1]->count <= MAX_UPDATED)
        return updated_element(graph, node, index, depth, value);
    /* The order of a float sum is the evaluator's to choose. */
    if (node->prim == PRIM_REDUCE && !dtype_is(node->dtype, KIND_FLOAT) &&
        node->inputs[0]->count / node->count <= MAX_REDUCED)
        return reduced_element(graph, node, index, depth, value);
    return evaluated_element(graph, node, index, value);
}

static bool element(Graph *graph, Node *node, int64_t index, int depth, BindValue *value) {
    if (node->prim == PRIM_CONSTANT)
        return constant(scalar_load(node->dtype, node_constant_elements(node), index), value);
    if (node->prim == PRIM_IOTA) return constant(scalar_from_int(node->dtype, index), value);
    return recall(graph, node, index, value) ||
           (new_element(graph, node, index, depth + 1, value) && remember(graph, node, index, *value));
}

BindValue *bind_elements(Graph *graph, Node *node, DType dtype) {
    if (!graph->bind && !bind_start(graph, NULL)) return NULL;
    graph->bind->budget = ELEMENTS_PER_READ;
    BindValue *values = NEW_ARRAY(graph->cx, BindValue, node->count);
    for (int64_t i = 0; values && i < node->count; i++) {
        if (!element(graph, node, i, 0, &values[i])) return NULL;
        BindStep cast = {
            BIND_APPLY, dtype, node->dtype, PRIM_CAST, .operands = {values[i]}, .origin = node->origin};
        if (dtype != node->dtype && !add_step(graph, &cast, 1, &values[i])) return NULL;
    }
    return values;
}
