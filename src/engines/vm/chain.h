/* A chain is one loop of the plan whose steps pass their values on in registers. chain.c decides how it walks
 * the tile and where its results go. Then it becomes machine code (x86/) or micro-ops (micro_ops.c), which
 * give the same bits. */
#ifndef FUSEL_ENGINES_VM_CHAIN_H
#define FUSEL_ENGINES_VM_CHAIN_H

#include "engines/vm/compiler.h"

typedef enum OutputKind {
    OUTPUT_STORE,
    /* Combines each row into one vector. Its terms are the row's whole vectors, and then its last elements in
     * the last lanes of one more. Each BLOCK_VECTORS terms are combined in order, and so are those blocks. */
    OUTPUT_FOLD,
    OUTPUT_ACCUMULATE, /* adds the rows of a plane in order */
} OutputKind;

typedef struct ChainOutput {
    const Step *value;
    OutputKind kind;
    Prim combine; /* of a fold */
    const VmValue *to;
} ChainOutput;

typedef struct Chain {
    VmCompiler *compiler;
    const ChainLoops *loops;
    const VmValue *shape;
    AxisSet run; /* the axes that make one row */
    LIST(ChainOutput) outputs;
    bool reduces;    /* so where its blocks begin would show in the result */
    bool overwrites; /* see Instruction.overwrites */
} Chain;

static inline bool chain_computes(const Chain *chain, const Step *step) {
    return note_of(chain->compiler, step)->chain == chain->compiler->loop;
}

/* chain.c */
/* The gather's elements in memory, for a chain that cannot read them in the table. */
const VmValue *gathered_copy(VmCompiler *compiler, const Step *gather);

/* micro_ops.c */
bool emit_micro_ops(Chain *chain);

/* x86/lower.c */
/* Whether machine code can be written for the loop in hand, if the system allows any. */
bool loop_suits_machine_code(const VmCompiler *compiler);
/* Whether it does the end of any row as one vector. */
bool machine_code_has_masks(const Chain *chain);
/* Whether machine code reads the value where it lies, by shuffles if its elements are not adjacent. */
bool machine_code_reads(const VmValue *value, AxisSet run);
/* Whether it reads the gather's rows where they lie in the table. */
bool machine_code_gathers(const Chain *chain, const Step *gather);
/* Sets `*emitted`, unless the loop needs more registers than there are. */
bool emit_machine_code(Chain *chain, bool *emitted);

#endif
