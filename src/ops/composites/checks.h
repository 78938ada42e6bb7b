/* What the composites ask of their operands. Each is false for a NULL, and otherwise sets the error. */
#ifndef FUSEL_OPS_COMPOSITES_CHECKS_H
#define FUSEL_OPS_COMPOSITES_CHECKS_H

#include <inttypes.h>

#include "base/numbers.h"
#include "graph/compose.h"
#include "graph/draft.h"
#include "ops/composites.h"

static inline bool has_axis(Graph *graph, const Node *x, int axis) {
    return x && graph_check_axis(graph, x, axis);
}

static inline bool has_rank(Graph *graph, const Node *x, int least) {
    return x && (x->shape.rank >= least ||
                 graph_fail(graph, FUSEL_INVALID, "needs a rank of at least %d, but has the shape %s", least,
                            shape_text(&x->shape).text));
}

static inline bool is_float(Graph *graph, const Node *x) {
    return x && (dtype_is(x->dtype, KIND_FLOAT) ||
                 graph_fail(graph, FUSEL_INVALID, "needs a float tensor, but has %s", dtype_name(x->dtype)));
}

static inline bool rank_fits(Graph *graph, int rank) {
    return rank <= MAX_RANK ||
           graph_fail(graph, FUSEL_UNSUPPORTED, "needs %d axes; the most is %d", rank, MAX_RANK);
}

/* Where the product would overflow it is past MAX_ELEMENTS instead, which no shape accepts. */
static inline int64_t extent_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* The narrower the indices, the more of them fit a vector. */
static inline DType index_dtype(int64_t largest) {
    return largest <= INT32_MAX ? FUSEL_INT32 : FUSEL_INT64;
}

#endif
