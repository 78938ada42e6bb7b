/* Ahead-of-time compilation: one plan as a C file and a header that need no libfusel. */
#ifndef FUSEL_COMPILE_COMPILE_H
#define FUSEL_COMPILE_COMPILE_H

#include "runtime/call.h"

/* NAME.c, NAME.h and libNAME.so go into the folder, and NAME.c.weights if the weights are large: all of them
 * or none. */
typedef struct Delivery {
    const char *name, *folder;
    bool source_only; /* no library, and so no compiler and nothing of this machine */
} Delivery;

/* The extents that one axis of a feed may have; `least` is below `most`. */
typedef struct ExtentRange {
    int feed, axis;
    int64_t least, most;
} ExtentRange;

typedef LIST(ExtentRange) ExtentRanges;

/* The inputs are as for call_plan. With ranges, the function takes those extents, of which the inputs have
 * the greatest. */
bool compile_call(Context *cx, fusel_call *call, const fusel_tensor *inputs, ExtentRanges ranges,
                  Delivery delivery);

#endif
