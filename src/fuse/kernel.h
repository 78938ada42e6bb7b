/* Kernels: what fusion makes of a Graph. A kernel is one loop nest of steps, or one library call, and
 * kernels pass values to each other through buffers. */
#ifndef FUSEL_FUSE_KERNEL_H
#define FUSEL_FUSE_KERNEL_H

#include "fuse/product.h"
#include "graph/graph.h"

enum { MAX_AXES = MAX_RANK };

typedef enum BufferKind {
    BUFFER_SLOT,      /* an input, output or variable of the run */
    BUFFER_CONSTANT,  /* `data` */
    BUFFER_WORKSPACE, /* `workspace_offset` bytes into the run's workspace */
} BufferKind;

/* A flat array in memory. Distinct buffers never overlap while both are in use. */
typedef struct Buffer {
    BufferKind kind;
    int index; /* in KernelList.buffers */
    int slot;
    DType dtype;
    int64_t count;
    const void *data;
    bool lasting;    /* see Node.constant */
    bool updated;    /* an input of the run that is also written: a variable */
    bool is_live;    /* see Node */
    bool only_grows; /* see GraphOutput */
    int64_t workspace_offset;
    const Origin *origin;
    const char *reason; /* why a computed value is here and not fused into its readers, or NULL */
} Buffer;

static inline int64_t buffer_size(const Buffer *buffer) {
    return buffer->count * dtype_size(buffer->dtype);
}

/* At loop index i, the buffer's element `offset + terms + sum(i[axis] * strides[axis])`. */
typedef struct Address {
    Buffer *buffer;
    View view;
} Address;

#define STEP_KINDS(X)         /* id, name */                                                     \
    X(LOAD, "load")           /* from `address` */                                               \
    X(SCALAR, "scalar")       /* `scalar`; spans no axis */                                      \
    X(IOTA, "iota")           /* the element number that `address` gives, with no buffer */      \
    X(GATHER, "gather")       /* from `address`, plus `index_stride` times its int64 operand */  \
    X(FACTOR, "factor")       /* has no value: `address` is where a product's operand starts */  \
    X(PRODUCT, "product")     /* the elements of `product` that `address` numbers; see below */  \
    X(COMPUTE, "compute")     /* the elementwise `prim`; operands have the step's own extents */ \
    X(BROADCAST, "broadcast") /* repeats its operand along the axes that it lacks */             \
    X(CONCAT, "concat")       /* its operands one after another along the one axis in `axes` */  \
    X(REDUCE, "reduce")       /* combines its operand by `prim` over `axes` */                   \
    X(RESHAPE, "reshape")     /* the same elements with another tail; made by the scheduler */   \
    X(PAD, "pad")             /* the same elements with aligned rows; made by the scheduler */   \
    X(STORE, "store")         /* its operand, which has the step's own extents, to `address` */

#define AS_ENUM(id, name) STEP_##id,
typedef enum StepKind { STEP_KINDS(AS_ENUM) } StepKind;
#undef AS_ENUM

typedef struct Step Step;

/* A product's operands are factors: `a`, `b`, and any more that its method needs. In a chain `a` is instead a
 * value of the nest, with the product's rows and, in place of its columns, the one axis in `axes`. Each axis
 * that a product spans runs along its columns, its rows or its batch, never from one into the next. A chained
 * product may have one more operand: see matmul_reach. */

/* A value that varies along some of the loop nest's axes, and how it is made. */
struct Step {
    /* The body: all that generated code may depend on. */
    StepKind kind;
    Prim prim;
    DType dtype;
    int index; /* in Nest.steps */
    int operand_count;
    Step **operands;
    AxisSet span; /* the axes on which its extent is above 1 */
    AxisSet tail; /* the part of the span that is the last axis of its shape in the source */
    AxisSet axes; /* reduce, concat, product */
    bool faults;  /* see graph_can_fault */
    int softmax;  /* reduce, product: see Node */
    const Origin *origin;

    /* The launch. */
    /* On each axis the nest's extent or 1; within a part of a concat, the part's own, counted from 0. */
    int64_t extents[MAX_AXES];
    Address address;
    int64_t index_stride;
    Scalar scalar;
    Product *product;
};

/* A step comes after its operands, and is read by a later one unless it is a store. No two loop indices
 * store to one element. A buffer that is both loaded and stored has the same address in each, spanning
 * every axis, and the load means the contents from before the nest. */
typedef struct Nest {
    int axis_count;
    int64_t extents[MAX_AXES]; /* each above 1 */
    LIST(Step *) steps;
} Nest;

/* A strided tensor in a buffer. */
typedef struct Operand {
    Address address;
    Shape shape;
} Operand;

/* `node` gives the primitive and its parameters; read data only through the operands. A scatter has no
 * operand for its base: the result already holds it. */
typedef struct LibraryCall {
    const Node *node;
    int operand_count;
    Operand operands[2];
    Buffer *result; /* dense, of the node's shape */
} LibraryCall;

typedef struct Kernel {
    Nest nest;
    LibraryCall *library; /* in place of the nest */
    const Origin *update; /* the update_slice that it stores, or NULL */
} Kernel;

typedef struct KernelList {
    LIST(Kernel *) kernels; /* in the order in which they run */
    LIST(Buffer *) buffers;
} KernelList;

/* "add", "sum", "load", "pad"... */
const char *step_name(const Step *step);
/* The product of its extents. */
int64_t step_count(const Step *step, int axis_count);
/* Sets the extent on one axis, and the span to match. */
void step_set_extent(Step *step, int axis, int64_t extent);

/* A step with extents of 1 and room for its operands, not yet in any nest. */
Step *step_new(Context *cx, StepKind kind, DType dtype, int operand_count, const Origin *origin);
/* A step that reads `operand`, with its extents, tail, dtype and origin. */
Step *step_reading(Context *cx, StepKind kind, Step *operand);
/* A load of a value like `step`, and a store of `step` itself. */
Step *step_loading(Context *cx, Step *step, const Address *address);
Step *step_storing(Context *cx, Step *step, const Address *address);
/* The clone has a list of operands of its own. */
Step *step_clone(Context *cx, const Step *step);
/* Moves axis i to `to[i]`. An axis that goes to -1 is dropped, and must not be spanned. */
void step_move_axes(Step *step, int axis_count, const int *to);
AxisSet axes_moved(AxisSet set, const int *to);
/* Whether it lies in a part of a concat, and so spans less than the nest on some axis. */
bool step_is_partial(const Step *step, const int64_t *nest_extents);
/* The same axes, and no steps. */
Nest nest_like(const Nest *other);
bool nest_has_product(const Nest *nest);
bool nest_loads(const Nest *nest, const Buffer *buffer);
bool nest_stores(const Nest *nest, const Buffer *buffer);
/* Returns the step, or NULL if it was NULL or memory ran out. */
Step *nest_append(Context *cx, Nest *nest, Step *step);
Buffer *buffer_new(Context *cx, KernelList *list, BufferKind kind, DType dtype, int64_t count,
                   const Origin *origin);
/* Makes `address` a new workspace buffer that holds the step's value densely. */
bool address_for_step(Context *cx, KernelList *list, const Step *step, int axis_count, Address *address);

static inline bool step_has_address(const Step *step) {
    return step->kind == STEP_LOAD || step->kind == STEP_STORE || step->kind == STEP_GATHER ||
           step->kind == STEP_IOTA || step->kind == STEP_FACTOR || step->kind == STEP_PRODUCT;
}

static inline const Step *product_reach(const Step *step) {
    bool has_one = step->kind == STEP_PRODUCT && step->operand_count > product_factor_count(step->product);
    return has_one ? step->operands[step->operand_count - 1] : NULL;
}

/* The axes of a product that move it by fewer than so many elements of its result. */
static inline AxisSet product_axes_below(const Step *step, int64_t stride) {
    AxisSet axes = 0;
    FOR_EACH_AXIS (axis, step->span)
        if (step->address.view.strides[axis] < stride) axes |= AXIS(axis);
    return axes;
}

static inline AxisSet product_column_axes(const Step *step) {
    return product_axes_below(step, step->product->c_row_stride);
}

/* Its rows and columns. */
static inline AxisSet product_matrix_axes(const Step *step) {
    return product_axes_below(step, step->product->rows * step->product->c_row_stride);
}

#endif
