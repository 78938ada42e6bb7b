/* Elementwise operators on the host, for the common dtypes. Each is a `run` that may decline. */
#ifndef FUSEL_OPS_HOST_ELEMENTWISE_H
#define FUSEL_OPS_HOST_ELEMENTWISE_H

#include "ops/host/dense.h"

/* The variant is a Prim. The last takes its inputs in the other order. */
HostRun host_unary, host_binary, host_binary_swapped;
bool host_binary_as(Hosting *hosting, Prim prim);
HostRun host_select, host_zeros_like;
/* The condition has the leading axes of the two others, whose shapes are equal. */
HostRun host_select_rows;
bool host_cast(Hosting *hosting, DType dtype);

void cast_elements(void *restrict to, DType dtype, const void *restrict from, DType from_dtype,
                   int64_t count);

#endif
