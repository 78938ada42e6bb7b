/* Demands on operands that many of TensorFlow's operators make. */
#include "ops/tensorflow/tensorflow.h"

bool tf_expect_rank(Lowering *lowering, const Node *x, int rank, const char *what) {
    return x->shape.rank == rank || lower_fail(lowering, "%s must have rank %d, and has shape %s", what, rank,
                                               shape_text(&x->shape).text);
}

bool tf_expect_like(Lowering *lowering, const Node *x, const Node *like, const char *what) {
    if (x->dtype == like->dtype && shape_equal(&x->shape, &like->shape)) return true;
    return lower_fail(lowering, "%s must be %s%s, and is %s%s", what, dtype_name(like->dtype),
                      shape_text(&like->shape).text, dtype_name(x->dtype), shape_text(&x->shape).text);
}
