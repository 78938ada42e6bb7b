#include "fuse/factors.h"

#include <string.h>

#include "graph/compose.h"

Factor factor_of(const Node *node) {
    if (node->prim != PRIM_VIEW) return (Factor){node, view_dense(&node->shape)};
    return (Factor){without_reshapes(node->inputs[0]), *node->view};
}

Factor factor_through_views(Factor factor, const Shape *shape) {
    for (HeldView deeper; factor.node->prim == PRIM_VIEW; factor.node = factor.node->inputs[0]) {
        if (!view_compose(&factor.view, shape, factor.node->view, &factor.node->shape, &deeper) ||
            deeper.view.term_count)
            return (Factor){without_reshapes(factor.node), factor.view};
        factor.view = (View){.offset = deeper.view.offset};
        memcpy(factor.view.strides, deeper.view.strides, (size_t)shape->rank * sizeof *factor.view.strides);
    }
    return factor;
}

Factor factor_operand(const Factor *factor, const Shape *shape, int input) {
    return factor_through_views((Factor){factor->node->inputs[input], factor->view}, shape);
}

Factor factor_of_halves(const Node *operand) {
    Factor factor = factor_of(operand);
    if (factor.node->prim != PRIM_CAST || operand->dtype != FUSEL_FLOAT32) return factor;
    DType from = factor.node->inputs[0]->dtype;
    return from == FUSEL_FLOAT16 || from == FUSEL_BFLOAT16 ? factor_operand(&factor, &operand->shape, 0)
                                                           : factor;
}
