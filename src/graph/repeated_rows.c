/* concat(a, b) w = a w[:k] + b w[k:]. A ranker joins what it knows of one user to each of many items, and
 * would multiply that part again for each. This changes only the order of the sum. */
#include "base/numbers.h"
#include "graph/draft.h"

enum { FEWEST_REPEATS = 8, NARROWEST_SHARE = 8, MOST_PRODUCTS = 4 };

/* The part's shape, with 1 on the axes along which its rows only repeat, if there are enough of those. */
static Shape distinct_rows(const Node *part, int64_t whole_width) {
    Shape shape = part->shape;
    int last = shape.rank - 1;
    for (int axis = 0; part->prim == PRIM_VIEW && axis < last; axis++)
        if (!part->view->strides[axis]) shape.dims[axis] = 1;
    bool pays = shape_count(&shape) * FEWEST_REPEATS <= part->count &&
                shape.dims[last] * NARROWEST_SHARE >= whole_width;
    return pays ? shape : part->shape;
}

/* Where the parts end that repeat as the first does. */
static int end_of_group(const Node *join, int first, Shape *rows) {
    int last = join->shape.rank - 1, end = first;
    for (; end < join->input_count; end++) {
        Shape own = distinct_rows(join->inputs[end], join->shape.dims[last]);
        own.dims[last] = 1;
        if (end == first) *rows = own;
        if (!shape_equal(rows, &own)) break;
    }
    return end;
}

static bool pays_to_split(const Node *join) {
    int groups = 0;
    Shape rows;
    for (int first = 0; first < join->input_count; first = end_of_group(join, first, &rows)) groups++;
    return groups > 1 && groups <= MOST_PRODUCTS;
}

/* The product of these parts' distinct rows with their rows of b, which start at `*start`. */
static Node *multiply_group(Graph *graph, Node *const *parts, int count, Shape rows, Node *b,
                            int64_t *start) {
    int last = rows.rank - 1;
    Node **cut = NEW_ARRAY(graph->cx, Node *, count);
    for (int i = 0; cut && i < count; i++) {
        rows.dims[last] = parts[i]->shape.dims[last];
        Slice distinct = slice_whole(&rows);
        cut[i] = graph_slice(graph, parts[i], &distinct);
    }
    Node *a = context_ok(graph->cx) ? graph_concat(graph, cut, count, last) : NULL;
    if (!a) return NULL;
    Slice own = slice_whole(&b->shape);
    own.axes[0].start = *start;
    *start += own.axes[0].count = a->shape.dims[last];
    a = graph_reshape(graph, a, &(Shape){2, {a->count / own.axes[0].count, own.axes[0].count}});
    rows.dims[last] = b->shape.dims[1];
    return graph_reshape(graph, graph_matmul(graph, a, graph_slice(graph, b, &own)), &rows);
}

Node *graph_split_matmul(Graph *graph, Node *a, Node *b) {
    const Node *join = without_reshapes(a);
    int last = join->shape.rank - 1;
    if (join->prim != PRIM_CONCAT || join->along.axis != last || b->shape.rank != 2 || !b->count ||
        join->shape.dims[last] != b->shape.dims[0] || !dtype_is(a->dtype, KIND_FLOAT) ||
        dtype_info[a->dtype].computed_as != a->dtype || !graph_folds(graph) || !pays_to_split(join))
        return NULL;
    Node *sum = NULL;
    Shape rows, shape = join->shape;
    int64_t start = 0;
    shape.dims[last] = b->shape.dims[1];
    for (int first = 0, end; first < join->input_count; first = end) {
        end = end_of_group(join, first, &rows);
        Node *term = graph_broadcast(
            graph, multiply_group(graph, join->inputs + first, end - first, rows, b, &start), &shape);
        sum = first ? graph_binary(graph, PRIM_ADD, sum, term) : term;
    }
    shape = a->shape;
    shape.dims[shape.rank - 1] = b->shape.dims[1];
    return graph_reshape(graph, sum, &shape);
}
