/* Operators on shapes and axes. Their results are constants of the plan. */
#include <inttypes.h>

#include "ops/tensorflow/tensorflow.h"

/* Sizes as "out_type", which must have room for them. */
static Node *size_list(Lowering *lowering, const int64_t *sizes, int count) {
    DType dtype = attribute_dtype(lowering, "out_type", FUSEL_INT32);
    for (int i = 0; i < count; i++)
        if (dtype != FUSEL_INT64 && sizes[i] > INT32_MAX)
            return graph_fail(lowering->graph, FUSEL_INVALID, "%" PRId64 " needs an out_type of int64",
                              sizes[i]);
    return graph_ints(lowering->graph, dtype, sizes, count);
}

Node *tf_shape(Lowering *lowering) {
    if (!tf_expect_list_length(lowering, lowering->input_count)) return NULL;
    for (int i = 0; i < lowering->input_count; i++) {
        const Node *x = lowering->inputs[i];
        lowering->outputs[i] = size_list(lowering, x->shape.dims, x->shape.rank);
    }
    return lowering->outputs[0];
}

bool tf_check_shape(Checking *checking) {
    DType dtype = attribute_dtype(checking, "out_type", FUSEL_INT32);
    for (int i = 0; i < checking->node->input_count; i++)
        checking->node->types[i] = (PartialType){dtype, .shape = {1, {input_type(checking, i)->shape.rank}}};
    return true;
}

Node *tf_size(Lowering *lowering) {
    return graph_reshape(lowering->graph, size_list(lowering, &lowering->inputs[0]->count, 1), &(Shape){0});
}

Node *tf_rank(Lowering *lowering) {
    return graph_int(lowering->graph, FUSEL_INT32, lowering->inputs[0]->shape.rank);
}

bool tf_check_size(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = attribute_dtype(checking, "out_type", FUSEL_INT32)};
    return true;
}

static bool read_shape_pair(Lowering *lowering, Shape pair[2], Shape *common) {
    return tf_expect_rank(lowering, lowering->inputs[0], 1, "a shape") &&
           read_shape(lowering, lowering->inputs[0], &pair[0]) &&
           read_shape(lowering, lowering->inputs[1], &pair[1]) &&
           graph_common_shape(lowering->graph, &pair[0], &pair[1], common);
}

Node *tf_broadcast_args(Lowering *lowering) {
    Shape pair[2], common;
    if (!read_shape_pair(lowering, pair, &common)) return NULL;
    return graph_ints(lowering->graph, lowering->inputs[0]->dtype, common.dims, common.rank);
}

/* For each operand, the axes along which it was broadcast. Unless the shapes are equal, every 1 counts. */
Node *tf_broadcast_gradient_args(Lowering *lowering) {
    Shape pair[2], common;
    if (!read_shape_pair(lowering, pair, &common)) return NULL;
    bool equal = shape_equal(&pair[0], &pair[1]);
    for (int side = 0; side < 2; side++) {
        int64_t axes[MAX_RANK];
        int count = 0, missing = common.rank - pair[side].rank;
        for (int axis = 0; !equal && axis < common.rank; axis++)
            if (axis < missing || pair[side].dims[axis - missing] == 1) axes[count++] = axis;
        lowering->outputs[side] = graph_ints(lowering->graph, lowering->inputs[0]->dtype, axes, count);
    }
    return lowering->outputs[0];
}

Node *tf_concat_offset(Lowering *lowering) {
    Shape first, part;
    int64_t offsets[MAX_RANK] = {0};
    int axis;
    if (!tf_expect_list_length(lowering, lowering->input_count - 1) ||
        !read_shape(lowering, lowering->inputs[1], &first) ||
        !read_axis(lowering, lowering->inputs[0], first.rank, &axis))
        return NULL;
    for (int i = 0; i < MIN(lowering->input_count - 1, lowering->output_count); i++) {
        if (!read_shape(lowering, lowering->inputs[i + 1], &part)) return NULL;
        first.dims[axis] = part.dims[axis];
        if (!shape_equal(&first, &part))
            return graph_fail(lowering->graph, FUSEL_INVALID, "shape %d differs from the first off axis %d",
                              i, axis);
        lowering->outputs[i] = graph_ints(lowering->graph, lowering->inputs[1]->dtype, offsets, first.rank);
        offsets[axis] = MIN(offsets[axis] + part.dims[axis], MAX_ELEMENTS);
    }
    return lowering->outputs[0];
}

Node *tf_invert_permutation(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints order;
    if (!tf_expect_rank(lowering, x, 1, "the permutation") || !read_ints(lowering, x, &order)) return NULL;
    int64_t *inverse = NEW_ARRAY(lowering->cx, int64_t, order.count);
    if (!inverse) return NULL;
    for (int i = 0; i < order.count; i++) inverse[i] = -1;
    for (int i = 0; i < order.count; i++) {
        int64_t to = order.items[i];
        if (to < 0 || to >= order.count || inverse[to] >= 0)
            return graph_fail(lowering->graph, FUSEL_INVALID,
                              "entry %d, %" PRId64 ", is out of range or repeated", i, to);
        inverse[to] = i;
    }
    return graph_ints(lowering->graph, x->dtype, inverse, order.count);
}
