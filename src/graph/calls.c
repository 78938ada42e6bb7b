/* Constructors of matmul, convolution, scan and sort.
 *
 * matmul    a is [batch..., m, k] and b is [batch..., k, n], with the same batch axes
 * convolve  x is [batch, spatial..., channels], the filter [spatial..., channels / groups, filters], and the
 *           result [batch, spatial..., filters]. Padding is zeros */
#include <inttypes.h>

#include "graph/attention_weights.h"
#include "graph/compose.h"
#include "graph/draft.h"
#include "graph/masked_keys.h"
#include "graph/quantised.h"

/* The call on operands in the dtype that has their arithmetic. With nothing to add up, it is zeros. */
static Node *finish_product(Graph *graph, Node *draft, Node *a, Node *b) {
    if (!a || !b) return NULL;
    if (a->count == 0 || b->count == 0) return graph_filled(graph, a->dtype, &draft->shape, (Scalar){0});
    draft->dtype = a->dtype;
    draft->input_count = 2;
    draft->inputs = (Node *[]){a, b};
    return graph_finish_product(graph, draft);
}

static Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

/* A `b` whose batch axis joins two, of which the inner only repeats, is no one view of its source. Returns
 * that axis and the inner extent; with the two apart it is one, so grouped attention copies no keys. */
static int joined_repeats(Graph *graph, Node *b, int64_t *repeats) {
    const Node *inner = b->prim == PRIM_VIEW ? b->inputs[0] : b;
    if (inner == b || inner->prim != PRIM_VIEW || b->shape.rank == MAX_RANK || !graph_folds(graph)) return -1;
    View dense = view_dense(&inner->shape);
    for (int dim = 0; dim < inner->shape.rank; dim++) {
        *repeats = inner->shape.dims[dim];
        for (int axis = 0; *repeats > 1 && !inner->view->strides[dim] && axis < b->shape.rank - 2; axis++)
            if (b->view->strides[axis] == dense.strides[dim] && b->shape.dims[axis] > *repeats &&
                b->shape.dims[axis] % *repeats == 0)
                return axis;
    }
    return -1;
}

static Node *split_axis(Graph *graph, Node *x, int axis, int64_t inner) {
    Shape shape = x->shape;
    for (int dim = shape.rank++; dim > axis; dim--) shape.dims[dim] = shape.dims[dim - 1];
    shape.dims[axis] /= inner;
    shape.dims[axis + 1] = inner;
    return graph_reshape(graph, x, &shape);
}

/* a (b s) = (a s) b. Attention is often written so, and would copy its keys to scale them. A factor near 1
 * changes only the rounding. */
static void move_factor_to_a(Graph *graph, Node **a, Node **b) {
    enum { LEAST_GAIN = 4, WIDEST_FACTOR = 64 };
    Scalar factor;
    if (!*a || !*b || (*b)->prim != PRIM_MUL || (*a)->dtype != (*b)->dtype ||
        !dtype_is((*b)->dtype, KIND_FLOAT) ||
        (*a)->count > (*b)->count / ((*a)->prim == PRIM_MUL ? 1 : LEAST_GAIN) || !graph_folds(graph) ||
        !graph_splat((*b)->inputs[1], &factor))
        return;
    const Node *scaled = without_reshapes((*b)->inputs[0]);
    bool of_codes = scaled->prim == PRIM_CAST && scaled->inputs[0]->dtype == FUSEL_INT32;
    if (of_codes || is_dequantised(*b)) return; /* the product reads them with their scale */
    double size = scalar_to_double((*b)->dtype, factor);
    if (!(size <= 1 && size * WIDEST_FACTOR >= 1)) return;
    *a = graph_binary(graph, PRIM_MUL, *a, graph_scalar(graph, (*b)->dtype, factor));
    *b = (*b)->inputs[0];
}

Node *graph_matmul(Graph *graph, Node *a, Node *b) {
    move_factor_to_a(graph, &a, &b);
    a = as_attention_weights(graph, a);
    if (!a || !b || !graph_check_same_dtype(graph, "matmul", a, b) ||
        !graph_check_kind(graph, PRIM_MATMUL, a->dtype))
        return NULL;
    Shape a_batch = a->shape, b_batch = b->shape, batch;
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    if (a_batch.rank < 0 || b_batch.rank < 0 ||
        a->shape.dims[a_batch.rank + 1] != b->shape.dims[b_batch.rank])
        return graph_fail(graph, FUSEL_INVALID, "cannot multiply matrices of shapes %s and %s",
                          shape_text(&a->shape).text, shape_text(&b->shape).text);
    Node *split = graph_split_matmul(graph, a, b);
    if (split || !context_ok(graph->cx)) return split;
    if (!graph_common_shape(graph, &a_batch, &b_batch, &batch)) return NULL;
    int64_t m = a->shape.dims[a_batch.rank], k = b->shape.dims[b_batch.rank],
            n = b->shape.dims[b_batch.rank + 1];
    Shape a_shape = with_matrix(batch, m, k), b_shape = with_matrix(batch, k, n);
    Node *left = graph_broadcast(graph, graph_computable(graph, a), &a_shape);
    Node *right = graph_broadcast(graph, graph_computable(graph, b), &b_shape);
    Node draft = {.prim = PRIM_MATMUL, .shape = with_matrix(batch, m, n)};
    int64_t repeats;
    int axis = left && right && left->count ? joined_repeats(graph, right, &repeats) : -1;
    if (axis < 0)
        return graph_cast(graph, with_reach(graph, finish_product(graph, &draft, left, right)), a->dtype);
    Node *grouped =
        graph_matmul(graph, split_axis(graph, left, axis, repeats), split_axis(graph, right, axis, repeats));
    return graph_cast(graph, graph_reshape(graph, grouped, &draft.shape), a->dtype);
}

static bool check_channels(Graph *graph, const Shape *x, const Shape *filter, int64_t groups) {
    if (x->rank - 2 > MAX_SPATIAL_RANK)
        return graph_fail(graph, FUSEL_UNSUPPORTED, "a convolution has at most %d spatial axes",
                          MAX_SPATIAL_RANK);
    if (x->rank > 2 && filter->rank == x->rank && groups > 0 && x->dims[1] % groups == 0 &&
        x->dims[1] / groups == filter->dims[1] && filter->dims[0] % groups == 0)
        return true;
    return graph_fail(graph, FUSEL_INVALID,
                      "cannot convolve %s with a filter %s in %" PRId64 " groups (shapes are channels first)",
                      shape_text(x).text, shape_text(filter).text, groups);
}

/* How many places the filter takes along a spatial axis; -1 with the error set if it does not fit. */
static int64_t convolved_extent(Graph *graph, const Convolution *convolution, int axis, int64_t extent,
                                int64_t size) {
    int64_t stride = convolution->strides[axis], dilation = convolution->dilations[axis];
    int64_t before = convolution->pad_before[axis], after = convolution->pad_after[axis];
    if (!window_number_fits(size, 1) || !window_number_fits(stride, 1) || !window_number_fits(dilation, 1) ||
        !window_number_fits(before, 0) || !window_number_fits(after, 0)) {
        graph_fail(graph, FUSEL_INVALID,
                   "a filter size, stride, dilation or pad of spatial axis %d is out of range", axis);
        return -1;
    }
    int64_t room = before + extent + after - ((size - 1) * dilation + 1);
    if (room + stride >= 0) return (room + stride) / stride;
    graph_fail(graph, FUSEL_INVALID, "the filter is larger than the padded input on spatial axis %d", axis);
    return -1;
}

Node *graph_convolve(Graph *graph, Node *x, Node *filter, const Convolution *convolution) {
    if (!x || !filter || !graph_check_same_dtype(graph, "a convolution", x, filter) ||
        !graph_check_kind(graph, PRIM_CONVOLVE, x->dtype) ||
        !check_channels(graph, &x->shape, &filter->shape, convolution->groups))
        return NULL;
    int spatial = x->shape.rank - 2, last = spatial + 1;
    Node draft = {
        .prim = PRIM_CONVOLVE, .channels_last = true, .shape = x->shape, .convolution = convolution};
    for (int axis = 0; axis < spatial; axis++) {
        draft.shape.dims[axis + 1] =
            convolved_extent(graph, convolution, axis, x->shape.dims[axis + 2], filter->shape.dims[axis + 2]);
        if (draft.shape.dims[axis + 1] < 0) return NULL;
    }
    draft.shape.dims[last] = filter->shape.dims[0];
    Node *image = graph_move_axis(graph, graph_computable(graph, x), 1, last);
    Node *weights =
        graph_move_axis(graph, graph_move_axis(graph, graph_computable(graph, filter), 1, last), 0, last);
    return graph_move_axis(graph, graph_cast(graph, finish_product(graph, &draft, image, weights), x->dtype),
                           last, 1);
}

Node *graph_scan(Graph *graph, Prim combine, Node *x, int axis, bool backward) {
    if (!x || !graph_check_axis(graph, x, axis) || !graph_check_combine(graph, &combine, x->dtype))
        return NULL;
    if (x->shape.dims[axis] <= 1) return x;
    Node *wide = graph_computable(graph, x);
    if (!wide) return NULL;
    Node draft = {
        .prim = PRIM_SCAN, .dtype = wide->dtype, .input_count = 1, .inputs = &wide, .shape = x->shape};
    draft.along.axis = axis;
    draft.along.combine = combine;
    draft.along.backward = backward;
    return graph_cast(graph, graph_finish(graph, &draft), x->dtype);
}

Node *graph_argsort(Graph *graph, Node *x, int axis, bool descending, int64_t count) {
    x = graph_computable(graph, x);
    if (!x || !graph_check_axis(graph, x, axis)) return NULL;
    if (count < 0 || count > x->shape.dims[axis])
        return graph_fail(graph, FUSEL_INVALID, "cannot take %" PRId64 " elements from axis %d of %s", count,
                          axis, shape_text(&x->shape).text);
    Node draft = {
        .prim = PRIM_ARGSORT, .dtype = FUSEL_INT64, .input_count = 1, .inputs = &x, .shape = x->shape};
    draft.shape.dims[axis] = count;
    draft.along.axis = axis;
    draft.along.backward = descending;
    return graph_finish(graph, &draft);
}
