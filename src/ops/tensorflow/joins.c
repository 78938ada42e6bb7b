/* Joining, splitting and padding. */
#include <inttypes.h>
#include <string.h>

#include "ops/tensorflow/tensorflow.h"

Node *tf_concat(Lowering *lowering) {
    int count = lowering->input_count - 1, axis;
    bool axis_first = variant_of(lowering) == AXIS_FIRST;
    Node **parts = lowering->inputs + axis_first;
    if (!tf_expect_list_length(lowering, count) ||
        !read_axis(lowering, lowering->inputs[axis_first ? 0 : count], parts[0]->shape.rank, &axis))
        return NULL;
    return graph_concat(lowering->graph, parts, count, axis);
}

bool tf_check_concat(Checking *checking) {
    int first = checking->node->op->variant == AXIS_FIRST, count = checking->node->input_count - 1;
    return infer_concat(checking, first, count, known_ints(checking, first ? 0 : count));
}

Node *tf_pack(Lowering *lowering) {
    int axis;
    if (!tf_expect_list_length(lowering, lowering->input_count) ||
        !resolve_axis(lowering, attribute_int(lowering, "axis", 0), lowering->inputs[0]->shape.rank + 1,
                      &axis))
        return NULL;
    return op_stack(lowering->graph, lowering->inputs, lowering->input_count, axis);
}

bool tf_check_pack(Checking *checking) {
    check_same(checking);
    tf_insert_dim(&checking->node->types[0].shape, attribute_int(checking, "axis", 0),
                  checking->node->input_count);
    return true;
}

Node *tf_unpack(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int axis, count = lowering->output_count;
    if (!resolve_axis(lowering, attribute_int(lowering, "axis", 0), x->shape.rank, &axis)) return NULL;
    if (x->shape.dims[axis] != count)
        return graph_fail(lowering->graph, FUSEL_INVALID, "axis %d of %s does not hold %d parts", axis,
                          shape_text(&x->shape).text, count);
    for (int i = 0; i < count; i++) lowering->outputs[i] = op_index(lowering->graph, x, axis, i);
    return lowering->outputs[0];
}

bool tf_check_unpack(Checking *checking) {
    PartialType type = *input_type(checking, 0);
    tf_remove_dim(&type.shape, attribute_int(checking, "axis", 0));
    for (int i = 0; i < checking->node->output_count; i++) checking->node->types[i] = type;
    return true;
}

static Node *split_into_outputs(Lowering *lowering, Node *x, int axis, const int64_t *sizes) {
    if (lowering->output_count == 0) return graph_fail(lowering->graph, FUSEL_INVALID, "num_split is 0");
    bool ok = op_split(lowering->graph, x, axis, sizes, lowering->output_count, lowering->outputs);
    return ok ? lowering->outputs[0] : NULL;
}

Node *tf_split(Lowering *lowering) {
    int axis;
    if (!read_axis(lowering, lowering->inputs[0], lowering->inputs[1]->shape.rank, &axis)) return NULL;
    return split_into_outputs(lowering, lowering->inputs[1], axis, NULL);
}

/* One size may be -1, and takes what the others leave. */
Node *tf_split_v(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    Ints listed;
    int axis, open = -1;
    if (!read_ints(lowering, lowering->inputs[1], &listed) ||
        !read_axis(lowering, lowering->inputs[2], x->shape.rank, &axis))
        return NULL;
    if (listed.count != lowering->output_count)
        return graph_fail(lowering->graph, FUSEL_INVALID, "has %d sizes for %d parts", listed.count,
                          lowering->output_count);
    int64_t rest = x->shape.dims[axis],
            *sizes = context_copy(lowering->cx, listed.items, listed.count, sizeof *sizes);
    if (!sizes) return NULL;
    for (int i = 0; i < listed.count; i++) {
        if (sizes[i] == -1 && open < 0)
            open = i;
        else
            rest -= CLAMP(sizes[i], 0, rest);
    }
    if (open >= 0) sizes[open] = rest;
    return split_into_outputs(lowering, x, axis, sizes);
}

bool tf_check_split(Checking *checking) {
    ModelNode *node = checking->node;
    bool equal_parts = node->input_count == 2;
    const PartialType *x = input_type(checking, equal_parts);
    int axis = known_axis(known_ints(checking, equal_parts ? 0 : 2), x->shape.rank);
    for (int i = 0; i < node->output_count; i++) {
        node->types[i] = (PartialType){x->dtype, .shape = axis < 0 ? unknown_dims(x->shape.rank) : x->shape};
        if (axis < 0 || x->shape.dims[axis] == FUSEL_UNKNOWN) continue;
        node->types[i].shape.dims[axis] =
            equal_parts ? x->shape.dims[axis] / node->output_count : FUSEL_UNKNOWN;
    }
    return true;
}

bool tf_read_paddings(Lowering *lowering, Node *paddings, int rank, int64_t *before, int64_t *after) {
    Ints amounts;
    if (!shape_equal(&paddings->shape, &(Shape){2, {rank, 2}}))
        return lower_fail(lowering, "the amounts must have shape [%d,2], and have %s", rank,
                          shape_text(&paddings->shape).text);
    if (!read_ints(lowering, paddings, &amounts)) return false;
    for (int axis = 0; axis < rank; axis++) {
        before[axis] = amounts.items[2 * axis];
        after[axis] = amounts.items[2 * axis + 1];
        if (MIN(before[axis], after[axis]) < 0 || MAX(before[axis], after[axis]) > MAX_ELEMENTS)
            return lower_fail(lowering, "the amounts %" PRId64 " and %" PRId64 " are out of range",
                              before[axis], after[axis]);
    }
    return true;
}

Node *tf_pad(Lowering *lowering) {
    Node *x = lowering->inputs[0], *value = lowering->input_count > 2 ? lowering->inputs[2] : NULL;
    int64_t before[MAX_RANK], after[MAX_RANK];
    if (!tf_read_paddings(lowering, lowering->inputs[1], x->shape.rank, before, after)) return NULL;
    return op_pad(lowering->graph, x, before, after, PAD_CONSTANT, value);
}

Node *tf_mirror_pad(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    const char *mode = attribute_string(lowering, "mode", "");
    bool reflects = strcmp(mode, "REFLECT") == 0;
    int64_t before[MAX_RANK], after[MAX_RANK];
    if (!reflects && strcmp(mode, "SYMMETRIC") != 0)
        return graph_fail(graph, FUSEL_INVALID, "mode '%s' is neither REFLECT nor SYMMETRIC", mode);
    if (!tf_read_paddings(lowering, lowering->inputs[1], x->shape.rank, before, after)) return NULL;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (MAX(before[axis], after[axis]) > MAX(x->shape.dims[axis] - reflects, 0))
            return graph_fail(graph, FUSEL_INVALID, "axis %d of %s is too short to mirror that far", axis,
                              shape_text(&x->shape).text);
    return op_pad(graph, x, before, after, reflects ? PAD_REFLECT : PAD_SYMMETRIC, NULL);
}

Node *tf_band_part(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int64_t below, above;
    int rank = x->shape.rank;
    if (!read_int(lowering, lowering->inputs[1], &below) || !read_int(lowering, lowering->inputs[2], &above))
        return NULL;
    if (rank < 2 || below > x->shape.dims[rank - 2] || above > x->shape.dims[rank - 1])
        return graph_fail(lowering->graph, FUSEL_INVALID,
                          "shape %s has no band of %" PRId64 " diagonals below and %" PRId64 " above",
                          shape_text(&x->shape).text, below, above);
    return op_band(lowering->graph, x, below < 0 ? INT64_MIN : -below, above < 0 ? INT64_MAX : above);
}
