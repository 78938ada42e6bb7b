/* The body of a loop in machine code: what is done to one vector of each row, as single instructions on
 * values that are each set once. lower.c makes it from a chain's steps, registers.c gives it registers, and
 * operations.c and function.c write it out. It uses AVX-512, or AVX2, FMA and F16C. */
#ifndef FUSEL_ENGINES_VM_X86_BODY_H
#define FUSEL_ENGINES_VM_X86_BODY_H

#include "engines/vm/chain.h"
#include "engines/vm/x86/assembler.h"

enum {
    MOST_OPERATIONS = 256,
    MOST_OPERANDS = 4,
    MOST_BODY_ACCESSES = 32,
    /* The first vector registers are left for the use of any one operation. */
    FIRST_TEMPORARY = 0,
    SECOND_TEMPORARY = 1,
    /* Mask registers: the same, and the lanes of a row's last vector that no other has. */
    TEMPORARY_MASK = 1,
    TAIL_MASK = 2,
    MASK_REGISTERS = 8,
    MOST_SPOTS = BLOCK_VECTORS + AVX2_LANES,
    SPILL_BYTES = MOST_SPOTS * 4 * AVX2_LANES,
};
_Static_assert(SPILL_BYTES >= BLOCK_VECTORS * 4 * AVX512_LANES, "a block of either width can be spilled");

typedef enum OperationKind {
    OPERATION_CONSTANT,
    OPERATION_READ,
    OPERATION_RELOAD, /* of a value from an earlier section */
    OPERATION_UNARY,
    OPERATION_BINARY,
    OPERATION_COMPARE, /* gives all ones or zero in each lane */
    OPERATION_SHIFT,   /* by `immediate`, as `opcode` says */
    OPERATION_BLEND,   /* if false, if true, mask */
    /* AVX-512: on the first two operands where `test` holds of the others. Elsewhere VANDPS and VSCALEFPS
     * give zero, and any other opcode its first operand. */
    OPERATION_GUARDED,
    OPERATION_MULTIPLY_ADD,
    OPERATION_CURVE,  /* x + x * x * y, whose square needs no register of its own */
    OPERATION_NARROW, /* to float16, in the lower half of the register */
    OPERATION_WRITE,
    OPERATION_FOLD,
    OPERATION_ACCUMULATE,
} OperationKind;

/* How often a value is set. A constant that has no register is loaded for each use. */
typedef enum Scope { SCOPE_NEVER, SCOPE_USE, SCOPE_VECTOR, SCOPE_ROW, SCOPE_PLANE } Scope;

typedef struct Operation {
    OperationKind kind;
    unsigned opcode; /* of arithmetic, or that a fold combines by */
    int immediate;
    uint32_t bits; /* of a constant, or a fold's identity */
    int operand_count, operands[MOST_OPERANDS];
    unsigned test; /* the opcode of a comparison, which `immediate` is for */
    int access;
    DType dtype;     /* in memory */
    bool repeatable; /* a read that a later section can do again for no more than a reload */
    /* Of a read that gathers: each row starts `stride` bytes further on for each of its index. */
    struct {
        int64_t stride;
        int indices; /* their access */
        int ahead;   /* the row of the index that many further on is prefetched; or 0 */
    } gather;
    int section;
    int spill;  /* counted from 1: where it waits for later sections, or is reloaded from; or 0 */
    int latest; /* the operation that has last brought it into a section */

    /* Set by registers.c. A fold has its block, its total and perhaps its NaNs in consecutive registers, and
     * an accumulation the last vector of its row, and then the first; so has a read that is `held`. */
    int reg, register_count;
    bool held;        /* it is the same short row throughout a plane */
    int divisor_mask; /* of a divisor whose next register has its reciprocal, or 0; see quotients.c */
    Scope scope;
    int constant_at; /* in the code, once it is written */
} Operation;

typedef struct X86Body {
    int lanes, count;
    bool too_large;
    /* A long function ends a section. Each section is done for a whole block of vectors before the next, and
     * what passes between them waits in the scratch. That leaves it the registers for many vectors abreast.
     */
    int section, spill_count, spill_access;
    /* One vector alone is a long chain of latencies. So each operation is done to this many in turn, whose
     * values lie that many registers apart. */
    int abreast, registers_apart;
    Operation *operations; /* up to MOST_OPERATIONS */
} X86Body;

static inline bool has_masks(const X86Body *body) {
    return body->lanes == AVX512_LANES;
}

/* Of a minimum or maximum of floats, whose instruction would lose them. */
static inline bool fold_tracks_nans(const Operation *fold) {
    return fold->opcode == VMINPS || fold->opcode == VMAXPS;
}

/* The loops that a function runs the body in. */
typedef struct Sweep {
    const Instruction *instruction;
    int64_t columns;   /* or 0 if each call says */
    bool overwrites;   /* see Instruction.overwrites */
    bool takes_pieces; /* from the queue */
    int stretch_count;
    const Stretch *stretches;
    bool streams; /* whole vectors go past the cache; otherwise an access that streams is in its bounce buffer
                   */
} Sweep;

/* registers.c */

/* False if there are too few. */
bool fits_registers(X86Body *body);
/* Gives those that are left to values that stay the same along a row, and to sums. */
void assign_registers(X86Body *body, const Sweep *sweep);

/* operations.c */

typedef enum Lanes {
    LANES_ALL,
    LANES_LAST, /* the vector that ends with the row, and overlaps what is before */
    LANES_ONE,  /* without masks: one element of the row's end, in every lane */
} Lanes;

/* Which vector of a row the body is written for. */
typedef struct RowVector {
    bool indexed; /* the column counts from the one in COLUMN */
    int64_t column;
    Lanes lanes;
    bool opens_block;    /* of a fold */
    bool in_first_block; /* of a fold, which is then made in its total */
    bool seeks_nans;     /* a fold looks for them in this term and the one before */
} RowVector;

/* What the general registers hold. RAX and RDX are temporaries. */
#define PLANE RSI
#define PLANE_STARTS RDI
#define COLUMN RCX
#define ROWS_LEFT R8
#define COLUMN_COUNT R9
#define PREFETCH_DUE R10

/* What is loaded from `n` words into the table of masks has its last n lanes set. With AVX2, what is loaded
 * this many words further on has only the nth from the end. */
enum { LANE_FROM_END = 15 };

typedef struct FunctionWriter {
    Assembler *as;
    X86Body *body;
    const Sweep *sweep;
    X86Operand rows[MOST_BODY_ACCESSES];                    /* where the start of each access's row is kept */
    int rows_on;                                            /* from those to the row in hand */
    int masks_at, widening_at, quotients_at, prefetcher_at; /* in the code */
} FunctionWriter;

static inline int64_t row_stride_of(const FunctionWriter *w, const Access *access) {
    return access->streams && !w->sweep->streams ? access->bounce_row_stride : access->row_stride;
}

/* A row of one vector is left as it is, NaNs and all. */
static inline bool fold_seeks_nans(const FunctionWriter *w, const Operation *fold) {
    return fold_tracks_nans(fold) && (!w->sweep->columns || w->sweep->columns > w->body->lanes);
}

/* Writes the constants that the body needs. */
void write_pool(FunctionWriter *w);
/* Sets the values that stay the same along a row, or in a plane. */
void write_invariants(FunctionWriter *w, Scope scope);
/* Runs the body on each of these vectors. */
void write_vectors(FunctionWriter *w, const RowVector *spots, int count);
X86Operand access_address(FunctionWriter *w, int access, RowVector spot, int64_t beyond);
/* Where the mask of the terms in that vector at a row's end is found. */
X86Operand mask_of_terms(FunctionWriter *w, RowVector spot);

/* moves_avx2.c and moves_avx512.c. A byte is in the low bits of its lane. A half is read as the float32 of
 * the same value. A float16 is written from the lower half of the register, and a bfloat16 from the low bits
 * of its lane, or with AVX-512 from the high. */

typedef void MoveWriter(FunctionWriter *w, const Operation *move, int reg, RowVector spot);
MoveWriter write_avx2_read, write_avx2_write, write_avx512_read, write_avx512_write;
/* These write the tables that the moves and the ends of rows need. */
void write_avx2_tables(FunctionWriter *w);
void write_avx512_tables(FunctionWriter *w);

/* quotients.c */

void write_quotient_constants(FunctionWriter *w);
void write_reciprocal(FunctionWriter *w, const Operation *divisor);
void write_quotient(FunctionWriter *w, int reg, int dividend, const Operation *divisor);

/* function.c */

/* Writes a PlaneFunction, and returns where it begins. */
int write_function(Assembler *as, X86Body *body, const Sweep *sweep);

#endif
