/* Matrix products and einsum. */
#include "ops/tensorflow/tensorflow.h"

static Node *matrices(Lowering *lowering, int input, const char *transposed) {
    Node *x = lowering->inputs[input];
    int rank = x->shape.rank;
    if (rank < 2)
        return graph_fail(lowering->graph, FUSEL_INVALID, "shape %s is no matrix",
                          shape_text(&x->shape).text);
    x = graph_cast(lowering->graph, x, attribute_dtype(lowering, "Tout", x->dtype));
    return attribute_int(lowering, transposed, false) ? op_swap_axes(lowering->graph, x, rank - 2, rank - 1)
                                                      : x;
}

Node *tf_matmul(Lowering *lowering) {
    if (!tf_expect_rank(lowering, lowering->inputs[0], 2, "a") ||
        !tf_expect_rank(lowering, lowering->inputs[1], 2, "b"))
        return NULL;
    Node *a = matrices(lowering, 0, "transpose_a");
    return graph_matmul(lowering->graph, a, matrices(lowering, 1, "transpose_b"));
}

Node *tf_product_of_steps(Lowering *lowering) {
    if (!tf_expect_rank(lowering, lowering->inputs[0], 3, "the list of its operands") ||
        !tf_expect_rank(lowering, lowering->inputs[1], 2, "b"))
        return NULL;
    Node *a = lowering->inputs[0], *b = lowering->inputs[1];
    const int64_t *dims = a->shape.dims;
    Node *rows = graph_reshape(lowering->graph, a, &(Shape){2, {dims[0] * dims[1], dims[2]}});
    return graph_reshape(lowering->graph, graph_matmul(lowering->graph, rows, b),
                         &(Shape){3, {dims[0], dims[1], b->shape.dims[1]}});
}

Node *tf_batch_matmul(Lowering *lowering) {
    Node *a = matrices(lowering, 0, "adj_x");
    return graph_matmul(lowering->graph, a, matrices(lowering, 1, "adj_y"));
}

bool tf_check_matmul(Checking *checking) {
    PartialType *type = &checking->node->types[0];
    Shape a = input_type(checking, 0)->shape, b = input_type(checking, 1)->shape;
    type->dtype = attribute_dtype(checking, "Tout", input_type(checking, 0)->dtype);
    if (a.rank < 2 || b.rank < 2) return true;
    bool swap_a = attribute_int(checking, "transpose_a", false) || attribute_int(checking, "adj_x", false);
    bool swap_b = attribute_int(checking, "transpose_b", false) || attribute_int(checking, "adj_y", false);
    a.rank -= 2;
    b.rank -= 2;
    int64_t rows = a.dims[a.rank + swap_a], columns = b.dims[b.rank + !swap_b];
    if (!broadcast_partial(&a, &b)) return true;
    a.dims[a.rank++] = rows;
    a.dims[a.rank++] = columns;
    type->shape = a;
    return true;
}

Node *tf_einsum(Lowering *lowering) {
    const char *equation = attribute_string(lowering, "equation", NULL);
    if (!equation) return graph_fail(lowering->graph, FUSEL_INVALID, "attribute 'equation' is missing");
    if (!tf_expect_list_length(lowering, lowering->input_count)) return NULL;
    return op_einsum(lowering->graph, equation, lowering->inputs, lowering->input_count);
}
