#include "graph/rows.h"

#include <string.h>

#include "graph/draft.h"

enum { MOST_OPERANDS = 16 };

typedef struct RowJoiner {
    Graph *copy;
    Rows rows;
    int64_t count, extent; /* of the rows, before and after */
    Node **copies;         /* by id */
    bool *has_rows;        /* by id: it follows from an input that has them */
} RowJoiner;

Shape shape_with_rows(const Shape *shape, int axes, int64_t extent) {
    Shape joined = {shape->rank - axes + 1, {extent}};
    memcpy(joined.dims + 1, shape->dims + axes, (size_t)(shape->rank - axes) * sizeof *shape->dims);
    return joined;
}

Shape shape_with_rows_apart(const Shape *shape, Rows rows) {
    Shape apart = {shape->rank + 1, {rows.batch, rows.length}};
    memcpy(apart.dims + 2, shape->dims + 1, (size_t)(shape->rank - 1) * sizeof *shape->dims);
    return apart;
}

/* How many of its first axes count the rows; 0 if none do. */
static int row_axes(const RowJoiner *joiner, const Shape *shape) {
    if (shape_has_rows(shape, joiner->rows)) return 2;
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if ((count *= shape->dims[axis]) == joiner->count) return axis + 1;
    return 0;
}

static bool repeats_on_first(const Node *node, int axes) {
    for (int axis = 0; axis < axes; axis++)
        if (node->shape.dims[axis] > 1 && (node->prim != PRIM_VIEW || node->view->strides[axis]))
            return false;
    return true;
}

/* The view of its base's copy that has this shape, whose last axes are the node's own from `first` on. */
static Node *view_again(const RowJoiner *joiner, const Node *node, int first, const Shape *shape,
                        int64_t row_stride) {
    View view = {.offset = node->view->offset, .strides = {row_stride}};
    int count = node->shape.rank - first;
    memcpy(view.strides + shape->rank - count, node->view->strides + first, (size_t)count * sizeof(int64_t));
    return graph_view(joiner->copy, joiner->copies[node->inputs[0]->id], shape, &view);
}

/* Each of its rows must lie in the same row of its base. */
static Node *join_view(const RowJoiner *joiner, const Node *node, int axes, const Shape *shape) {
    const int64_t *dims = node->shape.dims, *strides = node->view->strides;
    int64_t row = node->inputs[0]->count / joiner->count, low = node->view->offset, high = low, stride = row;
    for (int axis = node->shape.rank - 1; axis >= axes; axis--)
        *(strides[axis] < 0 ? &low : &high) += strides[axis] * (dims[axis] - 1);
    for (int axis = axes - 1; axis >= 0; stride *= dims[axis--])
        if (dims[axis] > 1 && strides[axis] != stride) return NULL;
    return low >= 0 && high < row ? view_again(joiner, node, axes, shape, row) : NULL;
}

/* One that has no rows of its own must be the same for all. */
static Node *join_operand(const RowJoiner *joiner, const Node *operand, int axes) {
    if (row_axes(joiner, &operand->shape) != axes) return NULL;
    if (joiner->has_rows[operand->id]) return joiner->copies[operand->id];
    Shape shape = shape_with_rows(&operand->shape, axes, joiner->extent);
    return repeats_on_first(operand, axes) ? view_again(joiner, operand, axes, &shape, 0) : NULL;
}

/* The second factor of a product whose rows are the rows. */
static Node *one_matrix(const RowJoiner *joiner, const Node *factor) {
    int batch_rank = factor->shape.rank - 2;
    Shape shape = {2, {factor->shape.dims[batch_rank], factor->shape.dims[batch_rank + 1]}};
    if (joiner->has_rows[factor->id] || !repeats_on_first(factor, batch_rank)) return NULL;
    return factor->prim == PRIM_VIEW ? view_again(joiner, factor, batch_rank, &shape, 0)
                                     : graph_reshape(joiner->copy, joiner->copies[factor->id], &shape);
}

/* Numbers the draft's axes anew. False if it works along the rows. */
static bool move_parameters(Node *draft, int axes) {
    switch (draft->prim) {
    case PRIM_REDUCE:
        if (draft->reduce.axes & ALL_AXES(axes)) return false;
        draft->reduce.axes >>= axes - 1;
        return true;
    case PRIM_CONCAT:
    case PRIM_GATHER: return (draft->along.axis -= axes - 1) > 0;
    case PRIM_MATMUL: return draft->shape.rank >= 2;
    case PRIM_INPUT:
    case ELEMENTWISE_CASES: return true;
    case PRIM_CONSTANT:
    case PRIM_IOTA:
    case PRIM_VIEW:
    case PRIM_UPDATE_SLICE:
    case PRIM_CONVOLVE:
    case PRIM_SCAN:
    case PRIM_ARGSORT:
    case PRIM_SCATTER:
    case NO_PRIMITIVE_CASES: break;
    }
    return false;
}

static Node *join_node(const RowJoiner *joiner, const Node *node) {
    int axes = row_axes(joiner, &node->shape);
    if (!axes) return NULL;
    Node draft = *node, *operands[MOST_OPERANDS];
    draft.shape = shape_with_rows(&node->shape, axes, joiner->extent);
    draft.inputs = operands;
    if (node->prim == PRIM_VIEW) return join_view(joiner, node, axes, &draft.shape);
    if (!move_parameters(&draft, axes)) return NULL;
    for (int i = 0; i < node->input_count; i++) {
        bool is_shared = node->prim == PRIM_MATMUL && i == 1 && draft.shape.rank == 2;
        operands[i] =
            is_shared ? one_matrix(joiner, node->inputs[i]) : join_operand(joiner, node->inputs[i], axes);
        if (!operands[i]) return NULL;
    }
    return graph_finish(joiner->copy, &draft);
}

static Node *copy_node(const RowJoiner *joiner, const Node *node) {
    if (node->prim == PRIM_CONSTANT && node->constant.lasting)
        return graph_constant_at(joiner->copy, node->dtype, &node->shape, node->constant.data, true);
    if (node->prim == PRIM_CONSTANT)
        return graph_constant(joiner->copy, node->dtype, &node->shape, node->constant.data);
    Node draft = *node, *operands[MOST_OPERANDS];
    draft.inputs = operands;
    for (int i = 0; i < node->input_count; i++) operands[i] = joiner->copies[node->inputs[i]->id];
    return graph_finish(joiner->copy, &draft);
}

static bool visit(const RowJoiner *joiner, const Node *node) {
    bool *has_rows = &joiner->has_rows[node->id];
    *has_rows = node->prim == PRIM_INPUT && shape_has_rows(&node->shape, joiner->rows);
    for (int i = 0; i < node->input_count; i++) *has_rows |= joiner->has_rows[node->inputs[i]->id];
    if (node->is_unfused || node->channels_last || node->input_count > MOST_OPERANDS ||
        (node->prim == PRIM_VIEW && node->view->term_count))
        return false;
    /* One with a fault of its own goes when its graph does. */
    bool is_passing = node->origin && node->origin->fault;
    joiner->copy->origin =
        is_passing ? context_copy(joiner->copy->cx, node->origin, 1, sizeof(Origin)) : node->origin;
    return (joiner->copies[node->id] = *has_rows ? join_node(joiner, node) : copy_node(joiner, node));
}

static bool join_graph(const RowJoiner *joiner, RootedGraph graph, const bool *is_needed,
                       const Node **roots) {
    for (int id = 0; id < graph.graph->nodes.count; id++)
        if (is_needed[id] && !visit(joiner, graph.graph->nodes.items[id])) return false;
    for (int i = 0; i < graph.root_count; i++) {
        const Node *root = graph.roots[i];
        if (root && !(joiner->has_rows[root->id] && shape_has_rows(&root->shape, joiner->rows))) return false;
        roots[i] = root ? joiner->copies[root->id] : NULL;
    }
    for (int i = 0; i < graph.graph->outputs.count; i++) {
        const GraphOutput *output = &graph.graph->outputs.items[i];
        if (!graph_output(joiner->copy, joiner->copies[output->node->id], output->slot)) return false;
    }
    return true;
}

static Graph *empty_like(Context *cx, const Graph *graph) {
    Graph *empty = graph_new(cx, graph->disabled);
    if (!empty) return NULL;
    Graph settings = *graph;
    settings.cx = cx;
    settings.nodes = empty->nodes;
    settings.outputs = empty->outputs;
    settings.interned = empty->interned;
    settings.bind = NULL;
    *empty = settings;
    return empty;
}

Graph *graph_join_rows(Context *cx, RootedGraph graph, Rows rows, int64_t extent, const Node **roots) {
    Context scratch = {.error = cx->error};
    int count = graph.graph->nodes.count;
    RowJoiner joiner = {empty_like(cx, graph.graph),        rows,
                        rows.batch * rows.length,           extent,
                        NEW_ARRAY(&scratch, Node *, count), NEW_ARRAY(&scratch, bool, count)};
    const bool *is_needed = graph_find_needed(&scratch, graph);
    bool joined = context_ok(cx) && join_graph(&joiner, graph, is_needed, roots);
    context_release(&scratch);
    return joined ? joiner.copy : NULL;
}
