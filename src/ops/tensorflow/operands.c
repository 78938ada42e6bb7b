/* Demands on operands that many of TensorFlow's operators make. */
#include <inttypes.h>
#include <string.h>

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

bool tf_expect_list_length(Lowering *lowering, int length) {
    int64_t stated = attribute_int(lowering, "N", length);
    return stated == length ||
           lower_fail(lowering, "attribute 'N' is %" PRId64 ", but the list has %d inputs", stated, length);
}

bool tf_channel_axis(Lowering *lowering, const Node *x, int *axis) {
    const char *format = attribute_string(lowering, "data_format", "NHWC");
    bool first = strcmp(format, "NCHW") == 0 || strcmp(format, "NCDHW") == 0;
    *axis = first ? 1 : x->shape.rank - 1;
    if (!first && strcmp(format, "NHWC") != 0 && strcmp(format, "NDHWC") != 0)
        return error_at(lowering->cx->error, strstr(format, "_VECT_") ? FUSEL_UNSUPPORTED : FUSEL_INVALID,
                        &lowering->node->origin, "data_format '%s' is not one of NHWC, NCHW, NDHWC, NCDHW",
                        format);
    return x->shape.rank >= 2 || lower_fail(lowering, "shape %s has no channels", shape_text(&x->shape).text);
}
