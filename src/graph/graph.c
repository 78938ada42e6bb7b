/* The graph itself: how a draft becomes a node, and the nodes that have no inputs. */
#include <math.h>
#include <string.h>

#include "base/map.h"
#include "graph/draft.h"
#include "graph/evaluate_node.h"

/* Constants of more elements are told apart by address, so that a weight is never read. */
enum { COMPARED_LIMIT = 16 };

/* An open-addressed set of the nodes so far. */
typedef struct Interned {
    struct InternedEntry {
        Node *node;
        uint64_t hash;
    } * entries;
    size_t count, capacity;
} Interned;

Graph *graph_new(Context *cx, PassSet disabled) {
    Graph *graph = NEW(cx, Graph);
    Interned *interned = NEW(cx, Interned);
    if (!graph || !interned) return NULL;
    *graph = (Graph){.cx = cx, .disabled = disabled, .interned = interned};
    return graph;
}

Node *graph_fail(Graph *graph, fusel_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_at_list(graph->cx->error, status, graph->origin, format, args);
    va_end(args);
    return NULL;
}

/* Common subexpressions */

/* The rank of the node's View, or -1 if it has none. */
static int view_rank(const Node *node) {
    if (node->prim == PRIM_UPDATE_SLICE) return node->inputs[1]->shape.rank;
    return node->prim == PRIM_VIEW ? node->shape.rank : -1;
}

static bool views_equal(const View *a, const View *b, int rank) {
    return a->offset == b->offset && view_terms_equal(a, b) &&
           memcmp(a->strides, b->strides, (size_t)rank * sizeof *a->strides) == 0;
}

bool node_parameters_equal(const Node *a, const Node *b) {
    switch (a->prim) {
    case PRIM_INPUT: return a->slot == b->slot;
    case PRIM_CONSTANT:
        if (a->count > COMPARED_LIMIT) return a->constant.data == b->constant.data;
        return memcmp(a->constant.data, b->constant.data, (size_t)node_bytes(a)) == 0;
    case PRIM_VIEW:
    case PRIM_UPDATE_SLICE: return views_equal(a->view, b->view, view_rank(a));
    case PRIM_REDUCE: return a->reduce.combine == b->reduce.combine && a->reduce.axes == b->reduce.axes;
    case PRIM_CONVOLVE: return memcmp(a->convolution, b->convolution, sizeof *a->convolution) == 0;
    case PRIM_CONCAT:
    case PRIM_GATHER:
    case PRIM_SCAN:
    case PRIM_ARGSORT:
    case PRIM_SCATTER:
        return a->along.axis == b->along.axis && a->along.combine == b->along.combine &&
               a->along.backward == b->along.backward;
    case PRIM_IOTA:
    case PRIM_MATMUL:
    case ELEMENTWISE_CASES:
    case NO_PRIMITIVE_CASES: break;
    }
    return true;
}

bool nodes_alike(const Node *a, const Node *b) {
    if (a->prim != b->prim || a->dtype != b->dtype || a->input_count != b->input_count) return false;
    for (int i = 0; i < a->input_count; i++)
        if (a->inputs[i] != b->inputs[i]) return false;
    return shape_equal(&a->shape, &b->shape) && node_parameters_equal(a, b);
}

static uint64_t hash_node(const Node *node) {
    uint64_t hash = hash_word((uint64_t)node->prim << 8, node->dtype);
    for (int i = 0; i < node->input_count; i++) hash = hash_word(hash, (uint64_t)node->inputs[i]->id);
    for (int axis = 0; axis < node->shape.rank; axis++)
        hash = hash_word(hash, (uint64_t)node->shape.dims[axis]);
    if (node->prim == PRIM_INPUT) return hash_word(hash, (uint64_t)node->slot);
    if (node->prim == PRIM_CONSTANT && node->count > COMPARED_LIMIT)
        return hash_word(hash, (uintptr_t)node->constant.data);
    if (node->prim == PRIM_CONSTANT) return hash_bytes(hash, node->constant.data, (size_t)node_bytes(node));
    int rank = view_rank(node);
    if (rank < 0) return hash;
    for (int axis = 0; axis < rank; axis++) hash = hash_word(hash, (uint64_t)node->view->strides[axis]);
    for (int i = 0; i < node->view->term_count; i++)
        hash = hash_word(hash, (uint64_t)node->view->terms[i].position);
    return hash_word(hash, (uint64_t)node->view->offset);
}

/* The entry of a node like this one, or the free one where it belongs. */
static struct InternedEntry *find_entry(const Interned *set, const Node *node, uint64_t hash) {
    for (size_t i = hash;; i++) {
        struct InternedEntry *entry = &set->entries[i & (set->capacity - 1)];
        if (!entry->node || (entry->hash == hash && nodes_alike(entry->node, node))) return entry;
    }
}

static bool make_room(Context *cx, Interned *set) {
    if (2 * set->count < set->capacity) return true;
    Interned grown = {.count = set->count, .capacity = set->capacity ? 4 * set->capacity : 64};
    grown.entries = NEW_ARRAY(cx, struct InternedEntry, grown.capacity);
    if (!grown.entries) return false;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->entries[i].node)
            *find_entry(&grown, set->entries[i].node, set->entries[i].hash) = set->entries[i];
    *set = grown;
    return true;
}

/* From draft to node */

static const View *copy_view(Context *cx, const View *view) {
    View *copy = context_copy(cx, view, 1, sizeof *view);
    if (!copy || !view->term_count) return copy;
    copy->terms = context_copy(cx, view->terms, (size_t)view->term_count, sizeof(PositionTerm));
    return copy->terms ? copy : NULL;
}

static Node *append(Graph *graph, const Node *draft) {
    static const Origin no_origin = {.name = "", .op = "graph"};
    Context *cx = graph->cx;
    Node *node = context_copy(cx, draft, 1, sizeof *draft);
    if (!node) return NULL;
    node->id = graph->nodes.count;
    node->origin = graph->origin ? graph->origin : &no_origin;
    bool copied = true;
    if (view_rank(draft) >= 0) {
        node->view = copy_view(cx, draft->view);
        copied = node->view != NULL;
    } else if (draft->prim == PRIM_CONVOLVE) {
        node->convolution = context_copy(cx, draft->convolution, 1, sizeof(Convolution));
        copied = node->convolution != NULL;
    }
    node->inputs = context_copy(cx, draft->inputs, (size_t)draft->input_count, sizeof(Node *));
    return copied && node->inputs && LIST_PUSH(cx, graph->nodes, node) ? node : NULL;
}

static Node *intern(Graph *graph, const Node *draft) {
    if (!pass_enabled(graph->disabled, PASS_CSE)) return append(graph, draft);
    if (!make_room(graph->cx, graph->interned)) return NULL;
    uint64_t hash = hash_node(draft);
    struct InternedEntry *entry = find_entry(graph->interned, draft, hash);
    if (!entry->node) {
        *entry = (struct InternedEntry){append(graph, draft), hash};
        graph->interned->count++;
    }
    return entry->node;
}

const Node *node_constant_source(const Node *node) {
    if (node->prim == PRIM_VIEW && !node->view->term_count) node = node->inputs[0];
    return node->prim == PRIM_CONSTANT ? node : NULL;
}

static bool repeats_elements(const Node *view) {
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] > 1 && view->view->strides[axis] == 0) return true;
    return false;
}

static bool worth_folding(const Node *draft) {
    if (draft->count > FOLD_LIMIT || draft->prim == PRIM_INPUT) return false;
    if (view_rank(draft) >= 0 && draft->view->term_count) return false;
    if (draft->prim == PRIM_VIEW) return draft->inputs[0]->prim == PRIM_CONSTANT && !repeats_elements(draft);
    bool reads_all = draft->prim != PRIM_GATHER;
    for (int i = 0; i < draft->input_count; i++)
        if (!node_constant_source(draft->inputs[i]) || (reads_all && draft->inputs[i]->count > FOLD_LIMIT))
            return false;
    return true;
}

/* A node that would fault stays, to raise its error only in a run that needs it. */
static Node *fold(Graph *graph, const Node *draft) {
    /* No input is empty, so not even a concat has more of them than elements. */
    const void *sources[FOLD_LIMIT];
    for (int i = 0; i < draft->input_count; i++)
        sources[i] = node_constant_elements(node_constant_source(draft->inputs[i]));
    uint64_t result[FOLD_LIMIT];
    if (!evaluate_node(draft, sources, NULL, result)) return intern(graph, draft);
    return graph_constant(graph, draft->dtype, &draft->shape, result);
}

const void *node_constant_elements(const Node *constant) {
    WeightKeeper *keeper = constant->constant.keeper;
    if (keeper) keeper->recall(keeper, constant->constant.data);
    return constant->constant.data;
}

Node *graph_finish(Graph *graph, Node *draft) {
    draft->count = graph_count(graph, &draft->shape);
    if (draft->count < 0) return NULL;
    if (draft->count == 0) return graph_constant(graph, draft->dtype, &draft->shape, NULL);
    return graph_folds(graph) && worth_folding(draft) ? fold(graph, draft) : intern(graph, draft);
}

/* Checks */

int64_t graph_count(Graph *graph, const Shape *shape) {
    if (shape->rank < 0 || shape->rank > MAX_RANK) {
        graph_fail(graph, FUSEL_UNSUPPORTED, "a rank of %d is outside 0 to %d", shape->rank, MAX_RANK);
        return -1;
    }
    int64_t count = shape_count(shape);
    if (count < 0)
        graph_fail(graph, FUSEL_INVALID, "the shape %s is negative or too large", shape_text(shape).text);
    return count;
}

bool graph_check_axis(Graph *graph, const Node *x, int axis) {
    return (axis >= 0 && axis < x->shape.rank) ||
           graph_fail(graph, FUSEL_INVALID, "the shape %s has no axis %d", shape_text(&x->shape).text, axis);
}

bool graph_check_same_dtype(Graph *graph, const char *what, const Node *a, const Node *b) {
    return a->dtype == b->dtype || graph_fail(graph, FUSEL_INVALID, "%s needs one dtype, but has %s and %s",
                                              what, dtype_name(a->dtype), dtype_name(b->dtype));
}

bool graph_check_kind(Graph *graph, Prim prim, DType dtype) {
    return dtype_is(dtype, prim_info[prim].kinds) ||
           graph_fail(graph, FUSEL_INVALID, "%s is not defined for %s", prim_info[prim].name,
                      dtype_name(dtype));
}

/* Sources and sinks */

Node *graph_input(Graph *graph, int slot, DType dtype, const Shape *shape) {
    return graph_finish(graph, &(Node){.prim = PRIM_INPUT, .dtype = dtype, .shape = *shape, .slot = slot});
}

Node *graph_constant_at(Graph *graph, DType dtype, const Shape *shape, const void *data, bool lasting) {
    static const uint64_t nothing;
    int64_t count = graph_count(graph, shape);
    if (count < 0) return NULL;
    Node draft = {.prim = PRIM_CONSTANT, .dtype = dtype, .count = count, .shape = *shape};
    draft.constant.data = count ? data : &nothing;
    draft.constant.lasting = lasting;
    if (lasting && node_bytes(&draft) >= LEAST_RECALLED_BYTES) draft.constant.keeper = graph->keeper;
    return intern(graph, &draft);
}

Node *graph_weight(Graph *graph, const Tensor *tensor) {
    return graph_constant_at(graph, tensor->dtype, &tensor->shape, tensor->data, true);
}

Node *graph_constant(Graph *graph, DType dtype, const Shape *shape, const void *data) {
    int64_t count = graph_count(graph, shape);
    const void *copy =
        count < 0 ? NULL : context_copy(graph->cx, data, (size_t)count, (size_t)dtype_size(dtype));
    return copy ? graph_constant_at(graph, dtype, shape, copy, false) : NULL;
}

Node *graph_scalar(Graph *graph, DType dtype, Scalar value) {
    return graph_constant(graph, dtype, &(Shape){0}, &value);
}

Node *graph_float(Graph *graph, DType dtype, double value) {
    return graph_scalar(graph, dtype, scalar_from_double(dtype, value));
}

Node *graph_int(Graph *graph, DType dtype, int64_t value) {
    return graph_scalar(graph, dtype, scalar_from_int(dtype, value));
}

Node *graph_ints(Graph *graph, DType dtype, const int64_t *values, int count) {
    void *data = context_alloc(graph->cx, (size_t)count, (size_t)dtype_size(dtype));
    if (!data) return NULL;
    for (int i = 0; i < count; i++) scalar_store(dtype, data, i, scalar_from_int(dtype, values[i]));
    return graph_constant_at(graph, dtype, &(Shape){1, {count}}, data, false);
}

Node *graph_filled(Graph *graph, DType dtype, const Shape *shape, Scalar value) {
    return graph_broadcast(graph, graph_scalar(graph, dtype, value), shape);
}

bool graph_splat(const Node *node, Scalar *value) {
    const Node *source = node_constant_source(node);
    if (!source || source->count != 1) return false;
    *value = scalar_load(source->dtype, source->constant.data, 0);
    return true;
}

double graph_splat_number(const Node *node) {
    Scalar value;
    return graph_splat(node, &value) ? scalar_to_double(node->dtype, value) : NAN;
}

Node *graph_iota(Graph *graph, DType dtype, int64_t count) {
    DType counted_in = dtype == FUSEL_INT64 || count > INT32_MAX ? FUSEL_INT64 : FUSEL_INT32;
    Node draft = {.prim = PRIM_IOTA, .dtype = counted_in, .shape = {1, {count}}};
    return graph_cast(graph, graph_finish(graph, &draft), dtype);
}

bool graph_output(Graph *graph, Node *node, int slot) {
    if (node && node->dtype == FUSEL_STRING)
        return graph_fail(graph, FUSEL_UNSUPPORTED, "a kernel cannot give strings");
    return node && LIST_PUSH(graph->cx, graph->outputs, (GraphOutput){node, .slot = slot});
}
