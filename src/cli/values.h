/* The values of inputs: converted to the dtype that a model wants, or made up. */
#ifndef FUSEL_CLI_VALUES_H
#define FUSEL_CLI_VALUES_H

#include "base/context.h"
#include "base/shape.h"

/* A float becomes another float, and an integer another integer if every value fits. */
bool convert_values(Context *cx, Tensor *tensor, DType wanted);
/* Floats are spread over [0.5, 1.5) and all else is 1, so that no divisor is zero, no index is far out, and
 * no time goes to subnormal numbers. */
bool make_up_values(Context *cx, Tensor *tensor);

#endif
