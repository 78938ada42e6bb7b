/* The builder's operators that deal in shapes, axes and slices. */
#ifndef FUSEL_OPS_FUSEL_VIEWS_H
#define FUSEL_OPS_FUSEL_VIEWS_H

#include "ops/operator.h"

/* The attributes "axes" and "axis", as axes of input 0. */
bool axes_or_all(Lowering *lowering, AxisSet *axes);
bool axis_or_first(Lowering *lowering, int *axis);
/* The attribute "shape", followed by the integers in the inputs from `first` on. None may be negative. */
bool given_whole_shape(Lowering *lowering, int first, Shape *shape);

Lower builder_shape, builder_iota, builder_reshape, builder_broadcast, builder_transpose, builder_reverse,
    builder_concat, builder_slice, builder_update_slice;

#endif
