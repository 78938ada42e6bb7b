/* The stated limits on a model, each well above what real models need. See docs/limits.md. */
#ifndef FUSEL_BASE_BOUNDS_H
#define FUSEL_BASE_BOUNDS_H

#include <stdint.h>

#include "fusel.h"

enum {
    MAX_RANK = FUSEL_MAX_RANK,
    MAX_NESTING = 100,           /* of protobuf messages */
    MAX_NODES = 1 << 22,         /* in a model, with its functions inlined */
    MAX_OUTPUTS = 1 << 16,       /* of one node */
    MAX_READ_ELEMENTS = 1 << 16, /* of an operand that a shape depends on; more is bulk data */
    MAX_FUNCTION_DEPTH = 64,     /* of calls within calls */
    MAX_CONTROL_DEPTH = 64,      /* of loops and branches within each other */
    MAX_INLINED_BYTES = 1 << 27, /* that inlining a GraphDef's functions may take */
    MAX_EXPANSION = 1 << 21,     /* nodes, edges and attributes that inlining ONNX functions may add */
    MAX_STREAM_BYTES = 1 << 28,  /* read from a pipe or a device, which may have no end */
    MAX_NAME_LENGTH = 1 << 12    /* of the calls that an inlined ONNX node is named after; the rest is cut */
};

/* No tensor has more elements, so neither a size in bytes nor a sum of offsets can overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

/* A GraphDef may list a tensor's first values and leave the last to repeat. This many bytes in all may be
 * filled in so. A tensor of one repeated value is never expanded, and does not count. */
#define MAX_FILLED_BYTES (INT64_C(1) << 28)

#endif
