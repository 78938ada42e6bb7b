/* Ahead-of-time compilation: one plan as a C file and a header that need no libfusel. */
#ifndef FUSEL_COMPILE_COMPILE_H
#define FUSEL_COMPILE_COMPILE_H

#include "runtime/call.h"

/* Writes NAME.c, NAME.h and libNAME.so into the folder, and NAME.c.weights if the weights are large: all of
 * them or none. The inputs are as for call_plan. */
bool compile_call(Context *cx, fusel_call *call, const fusel_tensor *inputs, const char *name,
                  const char *folder);

/* The extents that one axis of a feed may have; `least` is below `most`. */
typedef struct ExtentRange {
    int feed, axis;
    int64_t least, most;
} ExtentRange;

typedef LIST(ExtentRange) ExtentRanges;

/* The same for a function that takes these extents, of which the inputs have the greatest. */
bool compile_ranges(Context *cx, fusel_call *call, const fusel_tensor *inputs, ExtentRanges ranges,
                    const char *name, const char *folder);

#endif
