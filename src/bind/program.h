/* The program that bind records: straight-line steps, each of which sets the register of its own number. */
#ifndef FUSEL_BIND_PROGRAM_H
#define FUSEL_BIND_PROGRAM_H

#include "base/map.h"
#include "bind/bind.h"

enum { BIND_CONSTANT = -1 };

typedef struct BindValue {
    int step;      /* whose register holds it, or BIND_CONSTANT */
    Scalar scalar; /* what it was in the recorded run */
} BindValue;

/* The plan holds if slice_apply gives the recorded counts and steps, shrinks the same axes, and gives the
 * recorded start on each axis that has no position. Each position becomes slice_lowest of its range. */
typedef struct BindSlice {
    int length;
    const BindValue *begin, *end, *strides, *axes; /* int64; the last two may be NULL */
    SliceMasks masks;
    Shape shape;
    AxisSet shrunk;
    const AxisRange *ranges; /* as recorded, for each axis */
    int positions[MAX_RANK]; /* for each axis, or NO_POSITION */
} BindSlice;

typedef enum BindKind {
    BIND_LOAD,     /* element `index` of `slot` */
    BIND_APPLY,    /* `prim` on `operands`, the last of which has dtype `from`; it may fault */
    BIND_EVALUATE, /* the address of all of `node`, from the plain evaluator: for what no other step can do */
    BIND_ELEMENT,  /* element `index` at the address in operands[0] */
    BIND_GUARD,    /* the plan holds only if operands[0] has its recorded bits */
    BIND_SLICE,    /* `slice` */
} BindKind;

typedef struct BindStep {
    BindKind kind;
    DType dtype, from;
    Prim prim;
    int slot;
    int64_t index;
    BindValue operands[3];
    Node *node;
    const BindSlice *slice;
    const Origin *origin;
} BindStep;

struct Bind {
    LIST(BindStep) steps;
    LIST(int64_t) positions; /* as recorded */
    LIST(int) slots_read;

    /* For recording only. */
    void *const *slots;
    BindFetch *fetch; /* or NULL */
    void *source;
    int64_t memory_limit;
    Map known;  /* an element of a node -> its BindValue */
    int budget; /* how many more elements the current read may take apart */
};

static inline Scalar bind_address(const void *address) {
    return (Scalar){.bits = (uintptr_t)address};
}

/* Computes a load, an application or an element from its operands' values. */
bool bind_compute(const BindStep *step, const Scalar *operands, void *const *slots, Scalar *result,
                  Error *error);
/* Records how to compute each element of a node, converted to `dtype`. NULL on failure. */
BindValue *bind_elements(Graph *graph, Node *node, DType dtype);

#endif
