/* The vm stands in for a kernel that is not built, and gives the same bits.
 *
 * It takes the kernel's own Program, so tiles and chunks are the same, and elementwise steps give the same
 * bits in any engine. That leaves the order within a reduction of floats, in which it follows
 * codegen/c/reductions.c.
 */
#ifndef FUSEL_ENGINES_NATIVE_UNDERSTUDY_H
#define FUSEL_ENGINES_NATIVE_UNDERSTUDY_H

#include "engines/vm/code.h"
#include "kernels/vectors/isa.h"

/* Whether the phase was scheduled for the vm, which then keeps it for good, and adds in its own order. */
bool understudy_keeps(const Program *program);

/* As vm_prepare. */
bool understudy_prepare(Context *cx, Executable *executable, WeightCache *weights);

/* What an instruction needs to reduce a tile as generated code does. Its accesses are the terms, and the
 * totals, after which come their recent terms and how many of those there are. Strides are in elements. */
typedef struct OrderedReduction {
    const Step *step;
    LoopForm form;
    bool half_width, blocked, accumulates;
    AxisSet cut;               /* on which a tile may be short */
    int64_t extents[MAX_AXES]; /* of the terms in a full tile */
    int64_t from_strides[MAX_AXES], to_strides[MAX_AXES];
    int64_t room; /* in bytes, of the totals and of the recent terms */
} OrderedReduction;

typedef struct OrderedLoops {
    TileFunction *reduce, *settle;
} OrderedLoops;

DECLARE_PER_ISA(const OrderedLoops, ordered_loops)

#endif
