/* Gathers and scatters. No index counts from the end. */
#include <inttypes.h>
#include <string.h>

#include "ops/tensorflow/tensorflow.h"

/* Without an axis among its inputs, it gathers along the first one after the batch. */
Node *tf_gather(Lowering *lowering) {
    Node *table = lowering->inputs[0], *indices = lowering->inputs[1];
    int64_t listed_batch = attribute_int(lowering, "batch_dims", 0);
    int64_t batch_rank = listed_batch + (listed_batch < 0 ? indices->shape.rank : 0), listed = batch_rank;
    int axis;
    if (lowering->input_count > 2 && !read_int(lowering, lowering->inputs[2], &listed)) return NULL;
    if (!resolve_axis(lowering, listed, table->shape.rank, &axis)) return NULL;
    if (batch_rank < 0 || batch_rank > indices->shape.rank || batch_rank > axis)
        return graph_fail(lowering->graph, FUSEL_INVALID,
                          "batch_dims of %" PRId64 " does not fit axis %d and indices of shape %s",
                          listed_batch, axis, shape_text(&indices->shape).text);
    return op_gather(lowering->graph, table, indices, axis, (int)batch_rank, false);
}

bool tf_check_gather(Checking *checking) {
    int64_t batch_rank = attribute_int(checking, "batch_dims", 0);
    Ints axis = checking->node->input_count > 2 ? known_ints(checking, 2) : (Ints){&batch_rank, 1, true};
    return infer_gather(checking, axis, batch_rank);
}

static bool ignores_bad_indices(Lowering *lowering) {
    const char *policy = attribute_string(lowering, "bad_indices_policy", "");
    if (strcmp(policy, "IGNORE") == 0) return true;
    if (!is_listed(policy, (const char *const[]){"", "DEFAULT", "ERROR", NULL}))
        lower_fail(lowering, "bad_indices_policy '%.100s' is not one of DEFAULT, ERROR, IGNORE", policy);
    return false;
}

Node *tf_gather_nd(Lowering *lowering) {
    Node *table = lowering->inputs[0], *indices = lowering->inputs[1];
    return ignores_bad_indices(lowering) ? op_gather_nd_or_zero(lowering->graph, table, indices)
                                         : op_gather_nd(lowering->graph, table, indices, 0, false);
}

/* The variant says how updates combine. A subtraction adds their negatives. */
static Prim combining(Lowering *lowering, Node **updates) {
    Prim combine = (Prim)variant_of(lowering);
    if (combine == PRIM_SUB) *updates = graph_unary(lowering->graph, PRIM_NEG, *updates);
    return combine == PRIM_SUB ? PRIM_ADD : combine;
}

static Node *scatter_nd(Lowering *lowering, Node *base, Node *indices, Node *updates) {
    Graph *graph = lowering->graph;
    Prim combine = combining(lowering, &updates);
    if (base && base->dtype == FUSEL_BOOL && combine == PRIM_ADD) combine = PRIM_MAX;
    if (indices->shape.rank == 1 && updates && updates->shape.rank > 0)
        indices = op_expand(graph, indices, AXIS(1)); /* a plain list holds one coordinate for each update */
    return ignores_bad_indices(lowering) ? op_scatter_nd_or_skip(graph, base, indices, updates, combine)
                                         : op_scatter_nd(graph, base, indices, updates, false, combine);
}

Node *tf_scatter_nd(Lowering *lowering) {
    Node *updates = lowering->inputs[1];
    Shape shape;
    if (!read_shape(lowering, lowering->inputs[2], &shape)) return NULL;
    return scatter_nd(lowering, op_fill(lowering->graph, updates->dtype, &shape, 0), lowering->inputs[0],
                      updates);
}

bool tf_check_scatter_nd(Checking *checking) {
    checking->node->types[0] =
        (PartialType){input_type(checking, 1)->dtype, .shape = tf_listed_shape(checking, 2)};
    return true;
}

Node *tf_scatter_nd_into(Lowering *lowering) {
    Node *result = scatter_nd(lowering, lowering->inputs[0], lowering->inputs[1], lowering->inputs[2]);
    if (lowering->updates) lowering->updates[0] = result;
    return result;
}

Node *tf_scatter(Lowering *lowering) {
    Node *table = lowering->inputs[0], *updates = lowering->inputs[2];
    Prim combine = combining(lowering, &updates);
    int axis;
    if (!resolve_axis(lowering, 0, table->shape.rank, &axis)) return NULL;
    return lowering->updates[0] =
               op_scatter(lowering->graph, table, lowering->inputs[1], updates, axis, false, combine);
}

/* [count] + the axes of `data` after those that `ids` has. */
static bool stacked_shape(Lowering *lowering, const Node *data, const Node *ids, int64_t count,
                          Shape *shape) {
    Shape leading = data->shape;
    leading.rank = MIN(leading.rank, ids->shape.rank);
    if (!shape_equal(&leading, &ids->shape) || data->shape.rank - leading.rank == MAX_RANK)
        return lower_fail(lowering, "indices of shape %s do not lead data of shape %s",
                          shape_text(&ids->shape).text, shape_text(&data->shape).text);
    *shape = (Shape){1, {count}};
    for (int axis = leading.rank; axis < data->shape.rank; axis++)
        shape->dims[shape->rank++] = data->shape.dims[axis];
    return true;
}

/* A scatter adds its terms one after another, so where they can be many, the sums are kept in float64. */
static Node *segment_terms(Graph *graph, Node *data, const Node *ids, int64_t count) {
    enum { FEW_TERMS = 4096 };
    bool long_sums = dtype_is(data->dtype, KIND_FLOAT) && ids->count > MAX(count, FEW_TERMS);
    return long_sums ? graph_cast(graph, data, FUSEL_FLOAT64) : op_widen(graph, data);
}

/* With no segments, every id must be negative. That is checked as an index into one element. */
static bool no_segments(Graph *graph, Node *ids) {
    Node *present = graph_cast(graph, op_scalar_with(graph, PRIM_LESS_EQUAL, 0, ids), FUSEL_INT64);
    return graph_output(graph, graph_check_indices(graph, present, 1, false), NO_SLOT);
}

/* TensorFlow starts a maximum from the lowest finite number, whose bits are one less than infinity's. */
static Scalar finite_identity(Prim combine, DType dtype) {
    Scalar identity = prim_identity(combine, dtype);
    identity.bits -= dtype_is(dtype, KIND_FLOAT) && (combine == PRIM_MIN || combine == PRIM_MAX);
    return identity;
}

/* A row with a negative id is dropped: it brings the identity to segment 0. */
Node *tf_segment_reduce(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *data = lowering->inputs[0], *ids = lowering->inputs[1];
    Prim combine = (Prim)variant_of(lowering);
    int64_t count;
    Shape shape;
    if (!read_int(lowering, lowering->inputs[2], &count) ||
        !stacked_shape(lowering, data, ids, count, &shape))
        return NULL;
    if (count < 0) return graph_fail(graph, FUSEL_INVALID, "the number of segments is %" PRId64, count);
    Node *wide = segment_terms(graph, data, ids, count);
    Node *identity =
        wide ? graph_cast(graph, graph_scalar(graph, data->dtype, finite_identity(combine, data->dtype)),
                          wide->dtype)
             : NULL;
    Node *base = graph_broadcast(graph, identity, &shape);
    if (count == 0) return no_segments(graph, ids) ? op_cast_like(graph, base, data) : NULL;
    AxisSet trailing = axes_between(ids->shape.rank, data->shape.rank);
    Node *dropped = op_expand(graph, op_with_scalar(graph, PRIM_LESS, ids, 0), trailing);
    Node *rows = graph_select(graph, dropped, identity, wide);
    return op_cast_like(
        graph, op_scatter(graph, base, op_with_scalar(graph, PRIM_MAX, ids, 0), rows, 0, false, combine),
        data);
}

/* The inputs are N lists of indices, then N tensors. A later row replaces an earlier one. */
Node *tf_dynamic_stitch(Lowering *lowering) {
    Graph *graph = lowering->graph;
    int count = lowering->input_count / 2;
    Node **indices = lowering->inputs, **parts = lowering->inputs + count;
    int64_t last = -1, largest;
    Shape shape;
    if (lowering->input_count % 2)
        return graph_fail(graph, FUSEL_INVALID, "needs as many tensors as lists of indices");
    if (!tf_expect_list_length(lowering, count)) return NULL;
    for (int i = 0; i < count; i++) {
        Node *maximum = graph_reduce(graph, PRIM_MAX, indices[i], ALL_AXES(indices[i]->shape.rank), false);
        if (!read_int(lowering, maximum, &largest)) return NULL;
        last = CLAMP(largest, last, MAX_ELEMENTS);
    }
    if (!stacked_shape(lowering, parts[0], indices[0], last + 1, &shape)) return NULL;
    Node *result = op_fill(graph, parts[0]->dtype, &shape, 0);
    for (int i = 0; i < count; i++)
        result = op_scatter(graph, result, indices[i], parts[i], 0, false, PRIM_NONE);
    return result;
}
