/* What the parts of the vm's compiler share. compile.c and chain.c turn the loops of a Program into
 * instructions, with the means in values.c; prefetches.c shares the next tile's lines out among them.
 *
 * A function that returns false or NULL has run out of memory. */
#ifndef FUSEL_ENGINES_VM_COMPILER_H
#define FUSEL_ENGINES_VM_COMPILER_H

#include "engines/vm/loops.h"
#include "schedule/loops.h"

#define FOR_EACH_AXIS_INNER_FIRST(axis, set) \
    for (int axis = last_axis(set); axis >= 0; axis = last_axis((set)&ALL_AXES(axis)))

/* A row of this many blocks wastes little on a partial one. */
enum { BLOCKS_IN_A_LONG_ROW = 4 };

/* Where the elements of a value lie for one tile. Outside its span, extents are 1 and strides 0. */
typedef struct VmValue {
    int base;
    int64_t offset; /* like the strides, in bytes */
    int size;       /* of an element; 0 if it stays put along the rows of a chain */
    bool varies;    /* from tile to tile */
    bool streams;
    AxisSet span;   /* the axes on which a full tile has more than one element */
    AxisSet ragged; /* those on which a tile at an edge has fewer */
    int64_t extents[MAX_AXES], strides[MAX_AXES];
} VmValue;

/* What the compiler knows of a step. */
typedef struct Note {
    const VmValue *value;  /* once it is in memory */
    const VmValue *tensor; /* of a step with an address: the tile there */
    const Step *store;     /* that takes it, and overwrites nothing that the nest reads; or NULL */
    const VmValue *copy;   /* a dense one of an input */
    const Loop *copied_in; /* the only loop that may read that copy, or NULL for any */
    bool fills_place;      /* a copy has taken the step's place */
    /* Within the chain in hand. */
    const Loop *chain;    /* that computes it */
    bool merged;          /* it is a product that the micro-op of its only reader computes */
    int turn, readers;    /* when it is computed, and the uses of it that are still to come */
    const VmValue *spill; /* where its block waits, or NULL */
} Note;

/* An instruction whose machine code is still to be written, once it is known what it prefetches. */
typedef struct UnwrittenCode {
    Section section;
    int instruction;
    struct X86Body *body;
    bool overwrites; /* see Instruction.overwrites */
    int stretch_count;
    Stretch stretches[MOST_STRETCHES_AHEAD];
} UnwrittenCode;

typedef struct VmCompiler {
    Context *cx;   /* for the code */
    Context *work; /* for all else */
    const Program *program;
    const Target *target;
    const Loops *loops;
    MachineCode *machine_code; /* or NULL if none is to be written */
    LIST(UnwrittenCode) unwritten;
    Code *code;
    int axis_count;
    AxisSet ragged;                  /* the axes whose last tile is short */
    Note *notes;                     /* by step index */
    const Loop *loop;                /* in hand */
    int64_t loop_end, lasting_bytes; /* of the scratch that is given out so far */
} VmCompiler;

/* The loops of an instruction, from the innermost. */
typedef struct LoopOrder {
    int count;
    struct OrderedLoop {
        Extent extent;
        int axis; /* the innermost of those merged into it, or -1 for a loop of one turn */
    } loops[MAX_AXES + PLANE_LOOPS];
} LoopOrder;

static inline Note *note_of(const VmCompiler *compiler, const Step *step) {
    return &compiler->notes[step->index];
}

static inline bool stores_in_place(const VmCompiler *compiler, const Step *store) {
    return nest_loads(&compiler->program->nest, store->address.buffer);
}

static inline bool load_is_overwritten(const VmCompiler *compiler, const Step *step) {
    return step->kind == STEP_LOAD && nest_stores(&compiler->program->nest, step->address.buffer);
}

/* Whether the step is a reduction that must get all of its terms as they are. */
static inline bool keeps_order(const VmCompiler *compiler, const Step *step) {
    return compiler->loops->compile_float_reduction && step->kind == STEP_REDUCE &&
           dtype_is(step->dtype, KIND_FLOAT);
}

/* In elements. */
static inline int block_length(const VmCompiler *compiler) {
    return BLOCK_VECTORS * compiler->loops->chain->lanes;
}

/* compile.c */
const Code *vm_compile(Context *cx, const Program *program, const Target *target, const Loops *loops,
                       MachineCode *machine_code);
/* Where a value that is kept is to be put. */
const VmValue *kept_value(VmCompiler *compiler, const Step *step);
/* Where a store or a concat wants the result. */
const VmValue *sink_value(VmCompiler *compiler, const LoopResult *result);
/* Of a gather or an iota, as an instruction of its own. */
bool emit_addressed(VmCompiler *compiler, const Step *step, const VmValue *to);
bool gather_misses_cache(const VmCompiler *compiler, const Step *gather);

/* chain.c */
/* Computes the steps of the loop in hand. Sets `left[i]` to what is still to be copied or reduced for result
 * i, unless there is nothing or the result is an input. */
bool compile_chain(VmCompiler *compiler, const VmValue **left);

/* values.c. Given a NULL value, these return NULL or false. */
/* A value with the step's extents, and no memory yet. */
VmValue *value_of_step(VmCompiler *compiler, const Step *step);
const VmValue *value_in_tensor(VmCompiler *compiler, const Step *step);
VmValue *value_clone(VmCompiler *compiler, const VmValue *value);
void value_drop_axes(VmValue *value, AxisSet axes);
/* These lay the value out in row-major order: at the step's place, or in memory of the vm's own, which lasts
 * for the loop in hand, or for ever if the value is the same in every tile. */
VmValue *value_at_place(VmCompiler *compiler, VmValue *value, const Step *step);
VmValue *value_make_room(VmCompiler *compiler, VmValue *value);
/* `size` bytes of the vm's own for each element of `shape` without these axes, which stay put along a row. */
VmValue *value_for_rows(VmCompiler *compiler, const VmValue *shape, AxisSet dropped, int size);
int64_t value_count(const VmValue *value, AxisSet axes);

/* A run is some innermost axes, to be walked as one row of adjacent elements. This picks the fewest whose
 * row is long, or a multiple of `block`. */
AxisSet choose_run(const VmValue *shape, int64_t block);
bool value_is_dense_on(const VmValue *value, AxisSet run);
bool value_is_constant_on(const VmValue *value, AxisSet axes);
/* The axes outside the run along which it is broadcast. */
AxisSet value_repeated_axes(const VmValue *value, AxisSet run);
/* The value itself if it is dense on the run, or else a copy that is. */
const VmValue *value_dense_on(VmCompiler *compiler, const VmValue *value, AxisSet run);
/* The same for an input of the loop in hand, whose copy may serve others. */
const VmValue *input_dense_on(VmCompiler *compiler, const Step *input, AxisSet run);

/* Loops over the extents of `shape`, merged wherever all the values allow it. */
void walk_values(LoopOrder *walk, const VmValue *shape, const VmValue *const *values, int count);
/* Moves a loop inwards. From `walk->count`, it puts in a loop of one turn. */
void walk_move_loop(LoopOrder *walk, int from, int to);
/* Appends an instruction, for the caller to complete before the next. */
Instruction *emit(VmCompiler *compiler, Section section, PlaneFunction *function, const LoopOrder *walk,
                  const VmValue *const *values, int count);
bool emit_on_tile(VmCompiler *compiler, Section section, TileFunction *function, const void *description,
                  const VmValue *const *values, int count);
bool emit_copy(VmCompiler *compiler, Section section, const VmValue *to, const VmValue *from);
/* Gives each access that streams a bounce buffer, for `compute` to write. */
void plan_bounce(VmCompiler *compiler, Instruction *instruction, PlaneFunction *compute, bool may_cut_rows);

static inline Section section_of(const VmValue *result) {
    return result->varies ? SECTION_TILE : SECTION_ONCE;
}

static inline int64_t full_length(const VmCompiler *compiler, Extent extent) {
    return extent.scale * (extent.axis < 0 ? 1 : compiler->program->tiling.tile[extent.axis]);
}

static inline Instruction *unwritten_instruction(const VmCompiler *compiler, const UnwrittenCode *unwritten) {
    return &compiler->code->sections[unwritten->section].items[unwritten->instruction];
}

/* x86/lower.c */
bool write_machine_code(VmCompiler *compiler);

/* stretches.c */
/* Takes the axes that leave no whole line untouched into one stretch, and returns the others. */
AxisSet measure_stretch(const VmValue *value, int64_t *offset, int64_t *bytes);
/* False if the queue is needed. */
bool prefetch_by_stretches(VmCompiler *compiler);

/* prefetches.c */
bool plan_prefetches(VmCompiler *compiler);

#endif
