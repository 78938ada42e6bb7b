/* A model that is compiled for ranges of sizes. Each combination of them is planned, verified and written as
 * if it were the only one, so the code holds for all; variants.h then keeps it short. */
#ifndef FUSEL_COMPILE_RANGES_H
#define FUSEL_COMPILE_RANGES_H

#include "compile/compile.h"
#include "compile/module.h"
#include "compile/variants.h"

/* A parameter of the entry point. It is the extent of one or more of the ranges. */
typedef struct Size {
    int64_t least, most;
} Size;

typedef struct Ranges {
    LIST(Size) sizes;
    Variants computations, shapes; /* by combination, with the last size counting fastest */
    int64_t refused_count;
} Ranges;

/* compile.c */

/* Writes the entry point's statements, and its parameters, for one set of shapes. */
bool write_module(Module *module, fusel_call *call, const fusel_tensor *inputs);

/* ranges.c */

/* Leaves the parameters, the workspace and `module->ranges` as they are for all sizes together. */
bool write_ranges(Module *module, fusel_call *call, const fusel_tensor *inputs, ExtentRanges ranges);

#endif
