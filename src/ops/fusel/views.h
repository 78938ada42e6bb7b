/* The builder's operators that deal in shapes, axes and slices. */
#ifndef FUSEL_OPS_FUSEL_VIEWS_H
#define FUSEL_OPS_FUSEL_VIEWS_H

#include "ops/operator.h"

/* The attributes "axes" and "axis", as axes of input 0. */
bool axes_or_all(Lowering *lowering, AxisSet *axes);
bool axis_or_first(Lowering *lowering, int *axis);

Node *builder_shape(Lowering *lowering);
Node *builder_iota(Lowering *lowering);
Node *builder_reshape(Lowering *lowering);
Node *builder_broadcast(Lowering *lowering);
Node *builder_transpose(Lowering *lowering);
Node *builder_reverse(Lowering *lowering);
Node *builder_concat(Lowering *lowering);
Node *builder_slice(Lowering *lowering);
Node *builder_update_slice(Lowering *lowering);

#endif
