/* A Graph is pure primitives on concrete shapes. Every value is a row-major tensor, whatever memory
 * later holds it.
 *
 * The constructors check their operands, fold small constants and share common subexpressions. On
 * failure they set the error, naming `graph->origin`, and return NULL; given a NULL they return NULL. So
 * calls nest freely, and only the last result needs a test. An empty result is always a constant, and no
 * other node has an empty operand. */
#ifndef FUSEL_GRAPH_GRAPH_H
#define FUSEL_GRAPH_GRAPH_H

#include "base/context.h"
#include "base/passes.h"
#include "base/shape.h"
#include "graph/primitives.h"

typedef struct Node Node;

/* Adds `scale * positions[position]` to an offset. Bind gives the positions anew on each run. */
typedef struct PositionTerm {
    int position;
    int64_t scale;
    int64_t lowest, highest; /* the position's range, over which the view stays inside its base */
} PositionTerm;

/* Element i of a view is its base's element number `offset + terms + sum(i[axis] * strides[axis])`,
 * counted in row-major order. This one form is reshape, transpose, broadcast, slice and sliding window. */
typedef struct View {
    int64_t offset;
    int64_t strides[MAX_RANK];
    int term_count;
    const PositionTerm *terms;
} View;

/* The number of the element at index 0. */
static inline int64_t view_start(const View *view, const int64_t *positions) {
    int64_t start = view->offset;
    for (int i = 0; i < view->term_count; i++)
        start += view->terms[i].scale * positions[view->terms[i].position];
    return start;
}

/* Whether the positions move both views alike. */
static inline bool view_terms_equal(const View *a, const View *b) {
    if (a->term_count != b->term_count) return false;
    for (int i = 0; i < a->term_count; i++)
        if (a->terms[i].position != b->terms[i].position || a->terms[i].scale != b->terms[i].scale)
            return false;
    return true;
}

/* x is [batch, channels, spatial...] and the filter [filters, channels / groups, spatial...]. */
enum { MAX_SPATIAL_RANK = 3 };
typedef struct Convolution {
    int64_t groups;
    int64_t strides[MAX_SPATIAL_RANK], dilations[MAX_SPATIAL_RANK];
    int64_t pad_before[MAX_SPATIAL_RANK], pad_after[MAX_SPATIAL_RANK];
} Convolution;

/* A weight of at least this size that only products read may have given its memory back once it was packed.
 * `recall` brings back for good the one that holds `data`. */
enum { LEAST_RECALLED_BYTES = 16 << 10 };
typedef struct WeightKeeper WeightKeeper;
struct WeightKeeper {
    void (*recall)(WeightKeeper *keeper, const void *data);
};

struct Node {
    Prim prim;
    DType dtype;
    int id; /* counts up in order of creation, so it is greater than those of its inputs */
    int input_count;
    Node **inputs;
    bool channels_last;   /* a convolution, or computed from one in the same order */
    const Origin *origin; /* never NULL */
    bool is_live;         /* a run may have only its first elements; see live.h */
    bool is_unfused;      /* its readers must load it; see growth.h and op_stored */
    int softmax;          /* 0, or a number shared by a matmul with a reach and its weights' two reductions */
    int64_t count;        /* of elements */
    Shape shape;
    union {
        int slot; /* input */
        struct {
            const void *data;
            bool lasting;         /* the model owns the data, so its address may key a prepared form of it */
            WeightKeeper *keeper; /* or NULL */
        } constant;
        const View *view; /* view: over its own shape. update_slice: over the shape of its value */
        struct {
            Prim combine; /* add, mul, min, max, and, or */
            AxisSet axes; /* of the input; the result either keeps them as 1 or drops them */
        } reduce;
        struct {
            int axis;
            Prim combine;  /* scan and scatter; PRIM_NONE makes a scatter overwrite */
            bool backward; /* a scan from the end, a sort from the largest */
        } along;           /* concat, gather, scan, argsort, scatter */
        const Convolution *convolution;
    };
};

static inline int64_t node_bytes(const Node *node) {
    return node->count * dtype_size(node->dtype);
}

/* The extent of its last axis; 1 for a scalar. */
static inline int64_t node_row_length(const Node *node) {
    return node->shape.rank ? node->shape.dims[node->shape.rank - 1] : 1;
}

/* For each row of a matmul's `a`, an int32: the terms from that one on add nothing to it or to the reductions
 * of its `softmax`, and need not be computed. An engine is free to ignore it. NULL for a node that has none.
 */
static inline const Node *matmul_reach(const Node *node) {
    return node->prim == PRIM_MATMUL && node->input_count > 2 ? node->inputs[2] : NULL;
}

/* The inputs that its value follows from: all but a reach. */
static inline int node_operand_count(const Node *node) {
    return node->input_count - (matmul_reach(node) != NULL);
}

/* A value that must be in one of the run's buffers when the run ends. Inputs and outputs share one
 * numbering of buffers: an output with the slot of an input replaces its contents. One with
 * NO_SLOT is computed only for its faults. */
enum { NO_SLOT = -1 };
typedef struct GraphOutput {
    Node *node;
    int slot;
    bool only_grows; /* it replaces an input, but changes only the room after that; see growth.h */
} GraphOutput;

typedef struct Graph {
    Context *cx;
    PassSet disabled;
    bool keeps_updates;   /* one that covers its base stays an update, for a target with a kernel for those */
    bool rounds_products; /* those of float32 may be multiplied in bfloat16 */
    int threads;          /* that are likely to run it, or 0; no bit of a result may depend on it */
    const Origin *origin; /* given to new nodes and to errors */
    LIST(Node *) nodes;   /* by id; dead ones too */
    LIST(GraphOutput) outputs;
    struct Interned *interned; /* for common subexpressions */
    WeightKeeper *keeper;      /* of its weights, or NULL */
    struct Bind *bind;         /* what lowering has read of the inputs; see bind.h */
    int64_t live_capacity;     /* or 0 */
    struct Room *rooms;        /* see growth.h */
} Graph;

Graph *graph_new(Context *cx, PassSet disabled);
/* Reports an error at the current origin and returns NULL. */
PRINTF_LIKE(3) Node *graph_fail(Graph *graph, fusel_status status, const char *format, ...);

/* The shape to which both broadcast; `common` may be either of them. False, with the error set, if none. */
bool graph_common_shape(Graph *graph, const Shape *a, const Shape *b, Shape *common);
/* Whether the node is one constant element, or a broadcast of one. */
bool graph_splat(const Node *node, Scalar *value);
/* That element, or NaN if there is none. */
double graph_splat_number(const Node *node);

/* Sources and sinks */

Node *graph_input(Graph *graph, int slot, DType dtype, const Shape *shape);
/* The tensor's data is not copied, and must outlive every plan of the model. */
Node *graph_weight(Graph *graph, const Tensor *tensor);
/* The data is copied. */
Node *graph_constant(Graph *graph, DType dtype, const Shape *shape, const void *data);
/* Constants of rank 0, and a list of rank 1. */
Node *graph_scalar(Graph *graph, DType dtype, Scalar value);
Node *graph_float(Graph *graph, DType dtype, double value);
Node *graph_int(Graph *graph, DType dtype, int64_t value);
Node *graph_ints(Graph *graph, DType dtype, const int64_t *values, int count);
/* 0, 1, ... count - 1. The primitive is int32 or int64; other dtypes get a cast. */
Node *graph_iota(Graph *graph, DType dtype, int64_t count);
bool graph_output(Graph *graph, Node *node, int slot);

/* Elementwise. Operands broadcast as in NumPy and must agree in dtype; a dtype without arithmetic of its
 * own is cast to the one that has, and the result back. */

Node *graph_unary(Graph *graph, Prim prim, Node *x);
Node *graph_binary(Graph *graph, Prim prim, Node *a, Node *b);
Node *graph_select(Graph *graph, Node *condition, Node *if_true, Node *if_false);
Node *graph_cast(Graph *graph, Node *x, DType dtype);
/* Whether running this node can fault; a constant divisor with no zero in it cannot. */
bool graph_can_fault(const Node *node);

/* Views. A view of a view is one view, unless a reshape cuts across the strides. */

enum { NO_POSITION = -1 };

/* For each axis, `count` elements `step` apart from `start`, plus `positions[position]` if it has one. */
typedef struct Slice {
    int rank;
    struct SliceAxis {
        int64_t start, step, count;
        int position; /* or NO_POSITION */
    } axes[MAX_RANK];
} Slice;

/* Every element. */
Slice slice_whole(const Shape *shape);

Node *graph_reshape(Graph *graph, Node *x, const Shape *shape);
/* The node itself, or the one that it only reshapes. */
const Node *without_reshapes(const Node *node);
const Node *without_views_or_casts(const Node *node);
/* Axis i of the result is axis order[i] of x. */
Node *graph_transpose(Graph *graph, Node *x, const int *order);
Node *graph_broadcast(Graph *graph, Node *x, const Shape *shape);
Node *graph_slice(Graph *graph, Node *x, const Slice *slice);
/* Any view of x; it is checked to stay inside. This is how a strided buffer becomes a tensor. */
Node *graph_view(Graph *graph, Node *x, const Shape *shape, const View *view);

/* `base` with the slice replaced by `value`, which has the slice's shape. */
Node *graph_update_slice(Graph *graph, Node *base, const Slice *slice, Node *value);
/* The same for any view, of the value's shape, that names no element twice. */
Node *graph_update_view(Graph *graph, Node *base, const View *view, Node *value);

/* The rest */

/* Narrow types are reduced in the type that has their arithmetic. */
Node *graph_reduce(Graph *graph, Prim combine, Node *x, AxisSet axes, bool keep_axes);
Node *graph_concat(Graph *graph, Node *const *parts, int count, int axis);
/* Indices of any integer type as int64 in [0, extent), or a fault. With `wrap` they may count from
 * the end. */
Node *graph_check_indices(Graph *graph, Node *indices, int64_t extent, bool wrap);
/* result[i] = table[i, with indices[i] in place of i[axis]]. The two have one rank and broadcast on the
 * other axes. Indices of any integer type are checked; with `wrap`, negative ones count
 * from the end. The primitive's own indices are int64, and known to be in range. */
Node *graph_gather(Graph *graph, Node *table, Node *indices, int axis, bool wrap);
/* The reverse: `base` with updates[i] combined into the element that gather would read, in the order of
 * i[axis]. The primitive's inputs are (base, indices, updates). */
Node *graph_scatter(Graph *graph, Node *base, Node *indices, Node *updates, int axis, bool wrap,
                    Prim combine);
/* [batch..., m, k] times [batch..., k, n]; batch axes broadcast. */
Node *graph_matmul(Graph *graph, Node *a, Node *b);
/* The primitive is channels-last: see graph/calls.c. This takes and gives channels-first views of it. */
Node *graph_convolve(Graph *graph, Node *x, Node *filter, const Convolution *convolution);
/* Inclusive. */
Node *graph_scan(Graph *graph, Prim combine, Node *x, int axis, bool backward);
/* The int64 indices of the first `count` elements in a stable sort; NaN is the largest. */
Node *graph_argsort(Graph *graph, Node *x, int axis, bool descending, int64_t count);

#endif
