/* What Ascend chips ask of a slice assignment, beyond what TensorFlow does. */
#ifndef FUSEL_TARGETS_ASCEND_LIMITS_H
#define FUSEL_TARGETS_ASCEND_LIMITS_H

#include "ops/tensorflow/slice_family.h"

/* As much as is known of one assignment: at load some of it, after lowering all. */
typedef struct Assignment {
    SliceRoles roles;
    PartialType variable, value;
    DType spec_dtype;
    bool spec_varies; /* from run to run */
    bool lacks_simt;  /* it needs a SIMT kernel, and the chip has none */
    int slice_rank;   /* or FUSEL_UNKNOWN */
    Ints strides, axes;
    const ResolvedSlice *slice; /* or NULL */
} Assignment;

/* If only StridedSliceAssignV2 can take this spec, and it has the dtype, makes the assignment one of those.
 */
bool recast_as_v2(Assignment *assignment);
/* Sets `limit` to a refusal that names each limit that the assignment passes, if there is one. */
void judge_assignment(Context *cx, const Origin *origin, const Assignment *assignment, Error *limit);

#endif
