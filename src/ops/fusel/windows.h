/* The builder's operators that slide a window: convolutions, pools and their gradients. */
#ifndef FUSEL_OPS_FUSEL_WINDOWS_H
#define FUSEL_OPS_FUSEL_WINDOWS_H

#include "ops/operator.h"

Lower builder_convolve, builder_convolve_transposed, builder_filter_gradient, builder_max_pool,
    builder_average_pool, builder_max_pool_gradient;

#endif
