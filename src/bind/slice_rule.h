/* The slice rule: how a sparse spec with masks selects part of a tensor. It is TensorFlow's, of which
 * Python's, ONNX's and PyTorch's are special cases. */
#ifndef FUSEL_BIND_SLICE_RULE_H
#define FUSEL_BIND_SLICE_RULE_H

#include "bind/slice_core.h"
#include "graph/graph.h"

typedef struct ResolvedSlice {
    Slice dense;    /* one entry for each axis of the tensor */
    AxisSet shrunk; /* axes of the tensor that an index selects */
    /* The slice's own shape, with new axes added and shrunk ones removed. It can outgrow a Shape. */
    int rank;
    int64_t dims[MAX_SPEC_LENGTH + MAX_RANK];
} ResolvedSlice;

/* A refusal names the node, the entry and the tensor's shape. */
bool slice_resolve(const SliceSpec *spec, const Shape *shape, ResolvedSlice *slice, const Origin *origin,
                   Error *error);

/* The two halves of slice_resolve. `ranges` has one entry for each axis. */
bool slice_ranges(const SliceSpec *spec, const Shape *shape, AxisRange *ranges, const Origin *origin,
                  Error *error);
void slice_describe(const SliceSpec *spec, int rank, const AxisRange *ranges, ResolvedSlice *slice);
/* Refuses a spec that is too long. */
bool slice_check_length(int64_t length, const Origin *origin, Error *error);

#endif
