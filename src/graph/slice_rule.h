/* The slice rule: how a sparse spec with masks selects part of a tensor. It is TensorFlow's, of which
 * Python's, ONNX's and PyTorch's are special cases. */
#ifndef FUSEL_GRAPH_SLICE_RULE_H
#define FUSEL_GRAPH_SLICE_RULE_H

#include "graph/graph.h"

enum { MAX_SPEC_LENGTH = 31 };

/* Bit i belongs to entry i of the spec. */
typedef struct SliceMasks {
    uint32_t begin, end, ellipsis, new_axis, shrink_axis;
} SliceMasks;

typedef struct SliceSpec {
    int length;
    const int64_t *begin, *end, *strides;
    const int64_t *axes; /* NULL, or the axis of each entry; they may be negative and may not repeat */
    SliceMasks masks;
} SliceSpec;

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

#endif
