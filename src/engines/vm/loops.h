/* The prebuilt loops that instructions are made of. */
#ifndef FUSEL_ENGINES_VM_LOOPS_H
#define FUSEL_ENGINES_VM_LOOPS_H

#include "engines/vm/code.h"
#include "kernels/vectors/isa.h"

/* The other operand of a micro-op has an element for each lane, or one for all. */
typedef enum OperandForm { FORM_BLOCK, FORM_SCALAR, FORM_COUNT } OperandForm;

/* Masks count as integers. */
typedef enum LaneType { LANE_FLOAT, LANE_INTEGER, LANE_TYPE_COUNT } LaneType;

/* `both` does the work of two micro-ops that follow each other, and replaces the first. */
typedef struct MicroOpPair {
    MicroOpFunction first, second, both;
} MicroOpPair;

/* In registers, float16 and bfloat16 are the float32 of the same value, a byte the int32, and a bool a mask.
 * A store of float16 rounds, but one of bfloat16 does not. An entry is NULL where there is no such micro-op.
 */
typedef struct ChainLoops {
    int lanes;
    PlaneFunction *run;

    MicroOpFunction load[DTYPE_COUNT][FORM_COUNT];
    MicroOpFunction store[DTYPE_COUNT], stream[DTYPE_COUNT]; /* these keep the block */
    MicroOpFunction unary[PRIM_INPUT];
    /* In the first the block is the first operand. In the second it is the second, where that matters. */
    MicroOpFunction binary[LANE_TYPE_COUNT][PRIM_INPUT][FORM_COUNT];
    MicroOpFunction reversed[LANE_TYPE_COUNT][PRIM_INPUT][FORM_COUNT];
    MicroOpFunction square;
    /* These have two operands, and the next MicroOp gives the second. Of a product, the first is a block. */
    MicroOpFunction select[FORM_COUNT][FORM_COUNT]; /* by the block */
    MicroOpFunction with_product[PRIM_INPUT][FORM_COUNT], subtract_from_product[FORM_COUNT];
    MicroOpFunction round_to[DTYPE_COUNT], from_bool[LANE_TYPE_COUNT], float_from_integer;
    MicroOpFunction fold[LANE_TYPE_COUNT][PRIM_INPUT], accumulate; /* see OutputKind; these keep the block */
    const MicroOpPair *pairs;                                      /* up to one of NULLs */
} ChainLoops;

typedef struct ElementwiseLoops {
    RowFunction *arithmetic[PRIM_INPUT][DTYPE_COUNT]; /* by the operands' dtype */
    RowFunction *on_vectors[PRIM_INPUT][DTYPE_COUNT]; /* in their stead, or NULL */
    RowTest *faults[PRIM_INPUT][DTYPE_COUNT];
    RowFunction *select[sizeof(int64_t) + 1]; /* by size */
} ElementwiseLoops;

/* The result is access 0, with adjacent elements. So are the operand's columns. */
typedef struct ReductionLoops {
    PlaneFunction *along_rows[PRIM_INPUT][DTYPE_COUNT], *down_columns[PRIM_INPUT][DTYPE_COUNT];
} ReductionLoops;

/* The result is access 0. A gather goes on with its table and its indices. */
typedef struct MovingLoops {
    PlaneFunction *copy, *stream, *gather, *iota;
    PlaneFunction *run_bounced; /* see Instruction.bounce */
    void (*fence)(void);        /* ends streaming */
} MovingLoops;

DECLARE_PER_ISA(const ChainLoops, chain_loops)
DECLARE_PER_ISA(const ElementwiseLoops, elementwise_loops)
DECLARE_PER_ISA(const ReductionLoops, reduction_loops)
DECLARE_PER_ISA(const MovingLoops, moving_loops)

struct VmCompiler;
struct VmValue;

typedef struct Loops {
    const ChainLoops *chain;
    bool has_machine_code; /* with as many lanes, if the system allows any */
    const ElementwiseLoops *elementwise;
    const ReductionLoops *reduction;
    const MovingLoops *moving;
    /* For a user of the vm that needs another order of the terms, or NULL. Their last axis is dense. */
    bool (*compile_float_reduction)(struct VmCompiler *compiler, const Step *step,
                                    const struct VmValue *terms);
    Isa instruction_set;
} Loops;

/* By the operand's dtype, then the result's. There are too many to build for each instruction set. */
extern RowFunction *const cast_loops[DTYPE_COUNT][DTYPE_COUNT];

/* Calls the instruction's RowFunction on each row. */
PlaneFunction run_rows;

/* Plain loops are worth calling on rows of about this many elements. */
enum { GROUP = 16 };

#endif
