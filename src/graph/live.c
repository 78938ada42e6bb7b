#include "graph/live.h"

#include <limits.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/draft.h"

/* Short extents are few, and the best plans for them differ most. */
enum { CAPACITY_BITS = 3, LONGEST_EXACT = 16 };

static int64_t capacity_step(int64_t extent) {
    return extent <= LONGEST_EXACT
               ? 1
               : INT64_C(1) << (64 - CAPACITY_BITS - __builtin_clzll((uint64_t)extent - 1));
}

int64_t live_capacity(int64_t extent) {
    return round_up(extent, capacity_step(extent));
}

int64_t live_least_extent(int64_t capacity) {
    return capacity - capacity_step(capacity) + 1;
}

static __int128_t wide_product(int64_t a, int64_t b) {
    return (__int128_t)a * b;
}

Shape live_shape(const Node *node, LiveExtent live) {
    Shape shape = node->shape;
    int64_t *extent = node->is_live ? &shape.dims[live_axis(&shape)] : NULL;
    if (extent) *extent = (int64_t)(wide_product(*extent, live.extent) / live.capacity);
    return shape;
}

static bool is_shorter_shape(const Shape *shorter, const Shape *longer, LiveExtent live) {
    int axis = live_axis(longer);
    if (axis < 0 || shorter->rank != longer->rank) return false;
    Shape stretched = *shorter;
    stretched.dims[axis] = longer->dims[axis];
    return shape_equal(&stretched, longer) &&
           wide_product(shorter->dims[axis], live.capacity) == wide_product(longer->dims[axis], live.extent);
}

/* A weight may have given its memory back, so it is told by its address alone. */
static bool starts_constant(const Node *shorter, const Node *longer) {
    if (shorter->constant.data == longer->constant.data) return true;
    return !shorter->constant.lasting && !longer->constant.lasting &&
           memcmp(shorter->constant.data, longer->constant.data, (size_t)node_bytes(shorter)) == 0;
}

/* Whether the first elements of a live node follow from the first of its live inputs. A reduction's or a
 * matmul's do, since each has only one axis that is live, and that is not summed if the result has it. */
static bool keeps_prefixes(const Node *node) {
    switch (node->prim) {
    case PRIM_CONCAT: return node->along.axis != live_axis(&node->shape);
    case PRIM_CONVOLVE: return live_axis(&node->shape) == 0;
    case PRIM_INPUT:
    case PRIM_CONSTANT:
    case PRIM_IOTA:
    case PRIM_VIEW:
    case PRIM_REDUCE:
    case PRIM_GATHER:
    case PRIM_MATMUL:
    case ELEMENTWISE_CASES: return true;
    case PRIM_UPDATE_SLICE:
    case PRIM_SCAN:
    case PRIM_ARGSORT:
    case PRIM_SCATTER:
    case NO_PRIMITIVE_CASES: break;
    }
    return false;
}

const bool *graph_find_needed(Context *cx, RootedGraph graph) {
    bool *is_needed = NEW_ARRAY(cx, bool, graph.graph->nodes.count);
    if (!is_needed) return NULL;
    for (int i = 0; i < graph.graph->outputs.count; i++)
        is_needed[graph.graph->outputs.items[i].node->id] = true;
    for (int i = 0; i < graph.root_count; i++)
        if (graph.roots[i]) is_needed[graph.roots[i]->id] = true;
    for (int id = graph.graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph.graph->nodes.items[id];
        for (int i = 0; is_needed[id] && i < node->input_count; i++) is_needed[node->inputs[i]->id] = true;
    }
    return is_needed;
}

static bool may_be_cut_short(const Node *node, LiveExtent live) {
    int axis = live_axis(&node->shape);
    return axis >= 0 && keeps_prefixes(node) &&
           wide_product(node->shape.dims[axis], live.capacity) % live.extent == 0;
}

bool graph_may_be_live(Context *scratch, RootedGraph graph, const bool *is_live, LiveExtent live) {
    const bool *is_needed = graph_find_needed(scratch, graph);
    bool *follows = NEW_ARRAY(scratch, bool, graph.graph->nodes.count);
    for (int id = 0; is_needed && follows && id < graph.graph->nodes.count; id++) {
        const Node *node = graph.graph->nodes.items[id];
        follows[id] = node->prim == PRIM_INPUT && is_live[node->slot];
        for (int i = 0; i < node->input_count; i++) follows[id] |= follows[node->inputs[i]->id];
        if (follows[id] && is_needed[id] && !may_be_cut_short(node, live)) return false;
    }
    return is_needed && follows;
}

static bool pair(const Node **partners, const Node *shorter, const Node *longer) {
    if (!shorter || !longer) return shorter == longer;
    if (!partners[longer->id]) partners[longer->id] = shorter;
    return partners[longer->id] == shorter;
}

static bool compare_nodes(const Node **partners, const Node *shorter, const Node *longer, bool is_live) {
    if (shorter->prim != longer->prim || shorter->dtype != longer->dtype ||
        shorter->input_count != longer->input_count || (is_live && !keeps_prefixes(longer)))
        return false;
    for (int i = 0; i < longer->input_count; i++)
        if (!pair(partners, shorter->inputs[i], longer->inputs[i]) ||
            (!is_live && !shape_equal(&shorter->inputs[i]->shape, &longer->inputs[i]->shape)))
            return false;
    return longer->prim == PRIM_CONSTANT ? starts_constant(shorter, longer)
                                         : node_parameters_equal(shorter, longer);
}

static bool pair_roots(const Node **partners, RootedGraph shorter, RootedGraph longer) {
    if (shorter.graph->outputs.count != longer.graph->outputs.count) return false;
    for (int i = 0; i < longer.graph->outputs.count; i++) {
        const GraphOutput *a = &shorter.graph->outputs.items[i], *b = &longer.graph->outputs.items[i];
        if (a->slot != b->slot || !pair(partners, a->node, b->node)) return false;
    }
    for (int i = 0; i < longer.root_count; i++)
        if (!pair(partners, shorter.roots[i], longer.roots[i])) return false;
    return true;
}

bool graph_is_cut_short(Context *scratch, RootedGraph shorter, RootedGraph longer, LiveExtent live,
                        bool is_first) {
    const Node **partners = NEW_ARRAY(scratch, const Node *, longer.graph->nodes.count);
    if (!partners || !pair_roots(partners, shorter, longer)) return false;
    for (int id = longer.graph->nodes.count - 1, last_work = INT_MAX; id >= 0; id--) {
        Node *node = longer.graph->nodes.items[id];
        if (!partners[id]) continue;
        if (node->input_count &&
            node->prim != PRIM_VIEW) { /* the order of the work decides how it is fused */
            if (partners[id]->id > last_work) return false;
            last_work = partners[id]->id;
        }
        bool is_live = !shape_equal(&partners[id]->shape, &node->shape);
        if (is_first) node->is_live = is_live;
        if (node->is_live != is_live ||
            (is_live && !is_shorter_shape(&partners[id]->shape, &node->shape, live)) ||
            !compare_nodes(partners, partners[id], node, is_live))
            return false;
    }
    return true;
}
