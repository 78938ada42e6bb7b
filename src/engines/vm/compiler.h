/* What the parts of the vm's compiler share. order.c puts the steps in order and groups them into chains;
 * compile.c and chain.c turn them into instructions, with the means in values.c; traffic.c plans prefetches
 * and streaming, and scratch.c gives out memory.
 *
 * A function that returns false or NULL has run out of memory. */
#ifndef FUSEL_ENGINES_VM_COMPILER_H
#define FUSEL_ENGINES_VM_COMPILER_H

#include "engines/vm/loops.h"

#define FOR_EACH_AXIS_INNER_FIRST(axis, set) \
    for (int axis = last_axis(set); axis >= 0; axis = last_axis((set)&ALL_AXES(axis)))

/* A row of this many blocks wastes little on a partial one. */
enum { BLOCKS_IN_A_LONG_ROW = 4 };

/* A piece of the scratch. */
typedef struct Room {
    int64_t bytes, offset;
    bool lasting; /* it outlives a tile */
    bool placed;
    int last_use; /* an instruction of SECTION_TILE */
} Room;

/* Where the elements of a value lie for one tile. Outside its span, extents are 1 and strides 0. */
typedef struct VmValue {
    int base;
    Room *room;     /* if the base is the scratch */
    int64_t offset; /* like the strides, in bytes */
    int size;       /* of an element; 0 if it stays put along the rows of a chain */
    bool varies;    /* from tile to tile */
    bool streams;
    AxisSet span;   /* the axes on which a full tile has more than one element */
    AxisSet ragged; /* those on which a tile at an edge has fewer */
    int64_t extents[MAX_AXES], strides[MAX_AXES];
} VmValue;

typedef struct Use {
    const Step *reader;
    int operand;
    struct Use *next;
    const VmValue *awaits; /* where a sink wants a copy, since the chain could not write there */
} Use;

/* What the compiler knows of a step. */
typedef struct Note {
    Use *uses;
    bool chained;          /* it is a micro-op of a chain */
    bool merged;           /* it is a product that the micro-op of its only reader computes */
    int level;             /* it runs after all steps of lower levels */
    int turn;              /* in VmCompiler.order */
    int chain;             /* the turn of its chain's first step */
    const VmValue *value;  /* once it has a place in memory */
    const VmValue *tensor; /* of a step with an address: the tile there */
    const VmValue *folded; /* of a reduction: its operand, which a chain has partly reduced already */
    int uses_left;         /* within its chain */
    const VmValue *spill;  /* where its block waits within the chain, or NULL */
} Note;

typedef struct RoomUse {
    Room *room;
    Access *access;
    int instruction; /* in SECTION_TILE, or -1 */
} RoomUse;

typedef struct VmCompiler {
    Context *cx;   /* for the code */
    Context *work; /* for all else */
    const Program *program;
    const Target *target;
    const Loops *loops;
    Code *code;
    int axis_count;
    AxisSet ragged; /* the axes whose last tile is short */
    Note *notes;    /* by step index */
    const Step **order;
    LIST(RoomUse) room_uses;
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

/* In elements. */
static inline int block_length(const VmCompiler *compiler) {
    return BLOCK_VECTORS * compiler->loops->chain->lanes;
}

/* compile.c */
const Code *vm_compile(Context *cx, const Program *program, const Target *target, const Loops *loops);
/* Where a store or a concat wants the operand of this use. */
const VmValue *sink_value(VmCompiler *compiler, const Use *use);

/* order.c */
bool order_steps(VmCompiler *compiler);
/* Whether the nest may overwrite what this load reads, before the last of its readers has run. */
bool load_is_overwritten(const VmCompiler *compiler, const Step *load);

/* chain.c */
bool step_can_be_chained(const ChainLoops *loops, const Step *step);
bool compile_chain(VmCompiler *compiler, const Step *const *steps, int count);

/* values.c. Given a NULL value, these return NULL or false. */
/* A value with the step's extents, and no place yet. */
VmValue *value_of_step(VmCompiler *compiler, const Step *step);
VmValue *value_in_tensor(VmCompiler *compiler, const Step *step);
VmValue *value_clone(VmCompiler *compiler, const VmValue *value);
void value_drop_axes(VmValue *value, AxisSet axes);
/* Gives the value a new room, in row-major order. */
VmValue *value_make_room(VmCompiler *compiler, VmValue *value);
int64_t value_count(const VmValue *value, AxisSet axes);

/* A run is some innermost axes, to be walked as one row of adjacent elements. This picks the fewest whose
 * row is long, or a multiple of `block`. */
AxisSet choose_run(const VmValue *shape, int64_t block);
bool value_is_dense_on(const VmValue *value, AxisSet run);
bool value_is_constant_on(const VmValue *value, AxisSet axes);
/* The value itself if it is dense on the run, or else a copy that is. */
const VmValue *value_dense_on(VmCompiler *compiler, const VmValue *value, AxisSet run);

/* Loops over the extents of `shape`, merged wherever all the values allow it. */
void walk_values(LoopOrder *walk, const VmValue *shape, const VmValue *const *values, int count);
/* Moves a loop inwards. From `walk->count`, it puts in a loop of one turn. */
void walk_move_loop(LoopOrder *walk, int from, int to);
/* Appends an instruction, for the caller to complete before the next. */
Instruction *emit(VmCompiler *compiler, Section section, PlaneFunction *function, const LoopOrder *walk,
                  const VmValue *const *values, int count);
bool emit_copy(VmCompiler *compiler, Section section, const VmValue *to, const VmValue *from);

static inline Section section_of(const VmValue *result) {
    return result->varies ? SECTION_TILE : SECTION_ONCE;
}

static inline int64_t full_length(const VmCompiler *compiler, Extent extent) {
    return extent.scale * (extent.axis < 0 ? 1 : compiler->program->tiling.tile[extent.axis]);
}

/* traffic.c */
/* The fewest innermost axes that are adjacent and long enough to stream, or none. */
AxisSet streamed_run(const VmValue *value);
bool worth_streaming(const VmCompiler *compiler, const Step *store, const VmValue *value);
bool plan_lookahead(VmCompiler *compiler);

/* scratch.c */
bool lay_out_scratch(VmCompiler *compiler);

#endif
