/* The vm's code for one Program: instructions that each sweep over the values of a tile.
 *
 * An instruction is a nest of loops. The interpreter runs the outer ones and hands the inner two, a plane of
 * rows and columns, to a prebuilt function. Operands are read and written where they lie, which is often the
 * tensor itself. */
#ifndef FUSEL_ENGINES_VM_CODE_H
#define FUSEL_ENGINES_VM_CODE_H

#include "engines/engine.h"
#include "engines/vm/prefetch_queue.h"
#include "kernels/products/tile.h"

/* Loops are numbered from the innermost. */
enum { COLUMNS, ROWS, LAYERS, PLANE_LOOPS = LAYERS };

/* The length of a loop: `scale`, times the tile's extent on `axis` if that may be less at an edge. */
typedef struct Extent {
    int64_t scale;
    int axis; /* or -1 */
} Extent;

/* Operands are found from a table of pointers: these, then one for each Track. */
enum { BASE_SCRATCH, BASE_LASTING, BASE_CONSTANTS, FIRST_TRACK };

/* The start of the current tile in the tensor of a load, gather or store. An iota has no tensor, so its
 * element numbers are counted as bytes from the scratch. */
typedef struct Track {
    const Step *step;
    int element_size;
    int64_t *jumps; /* in bytes, to the next tile, for each of Code.turns */
} Track;

/* One operand of an instruction. All is in bytes. */
typedef struct Access {
    int base;
    int64_t offset;
    int64_t column_stride, row_stride;
    const int64_t *outer_strides;
    bool written;
    bool accumulates;                         /* it holds the sums of a plane's rows */
    bool streams;                             /* it is written past the cache */
    int64_t bounce_offset, bounce_row_stride; /* in the scratch; see Instruction.bounce */
} Access;

typedef struct Instruction Instruction;
typedef struct MachineCode MachineCode;

typedef struct Plane {
    char **at; /* the first element of each access; the plane's function may move these */
    int64_t rows, columns;
    int64_t layers; /* of such planes, if the instruction is `layered` */
    char *scratch;
    char *bounce; /* for the partial block at the end of a chain's row */
    bool fresh;   /* a reduction starts anew, and ignores what its result holds */
    bool faulted;
    PrefetchQueue ahead;
    int64_t prefetch_due; /* for machine code: the ticks until the next piece, or the vectors done of its
                             stretches */
} Plane;

typedef void PlaneFunction(const Instruction *instruction, Plane *plane);
/* In place of a PlaneFunction, for one that walks the whole tile by itself. */
typedef void TileFunction(const Instruction *instruction, char *const *at, const Tile *tile,
                          bool first_of_task);
/* An elementwise primitive on `count` adjacent elements; the result comes first. */
typedef void RowFunction(char *const *at, int64_t count);
/* Whether it faults on any of them. */
typedef bool RowTest(char *const *at, int64_t count);

/* Micro-ops run a chain a block of vectors at a time. Each does one thing to the block, and jumps to the
 * next. */
enum { BLOCK_VECTORS = 8 };

typedef void (*MicroOpFunction)(void); /* its real type depends on the width of a vector */

typedef struct MicroOp {
    MicroOpFunction function; /* NULL after the last */
    int64_t access;
    int64_t moves; /* all ones if that access moves along a row, else 0 */
} MicroOp;

enum { MOST_SLICED_ACCESSES = 4, POINTER_GROUP = 4 };
/* Of the columns in a slice: whole vectors, and whole strips of a reduction. */
enum { SLICE_MULTIPLE = 32 };

/* For each vector that machine code computes. */
enum { PREFETCH_TICKS = 16 };

/* An instruction with no loops of its own. Its accesses are the result, and then the step's operands. */
typedef struct ProductCall {
    ProductRoutine *routine;
    ProductAxis axes[MAX_AXES]; /* of a full tile */
    int64_t a_depth_stride;
    int64_t scratch_offset; /* from BASE_LASTING */
} ProductCall;

struct Instruction {
    PlaneFunction *function;
    const ProductCall *product; /* in its place */
    int loop_count;             /* at least PLANE_LOOPS */
    Extent *loops;
    int access_count;
    Access *accesses;
    const Step *step;                /* that it computes; NULL for a chain or a copy */
    bool accumulates;                /* it is fresh only on a task's first tile */
    bool is_chain;                   /* of micro-ops */
    const MachineCode *machine_code; /* that holds its functions, or NULL */
    TileFunction *on_tile;           /* or NULL */
    bool transposes;                 /* it is a copy that turns squares of rows and columns */
    bool layered;                    /* its function runs the third loop too, since the planes are small */
    /* It asks for `pace` pieces of the next tile before each slice: some blocks of a chain, or else some
     * turns of one of the plane's loops. */
    int pace, sliced_loop;
    int64_t slice_length; /* or 0 */
    int64_t cost;         /* roughly, in cycles for a tile; 0 if it should not prefetch */
    /* To stream by way of a buffer, `run` has `compute` fill it with this many turns of a loop at a time. */
    struct {
        PlaneFunction *run, *compute;
        int loop;
        int64_t length;
    } bounce;
    union {
        struct {
            int entry, streaming_entry; /* into the machine code; the second needs aligned results */
            bool rows_stay_aligned;     /* in each access that streams, if the first is */
            int64_t vectors;            /* that it computes for a tile */
            int64_t prefetch_interval;  /* in ticks, from piece to piece */
        };
        struct {
            const MicroOp *micro_ops;
            const int64_t *row_strides; /* of the accesses, and zeros up to a multiple of POINTER_GROUP */
            int aligned;     /* the access that the blocks of each row are to be aligned in, or -1 */
            bool overwrites; /* what it reads, so no element may be written twice */
        };
        struct {
            RowFunction *row;
            RowTest *faults; /* or NULL */
        };
        Scalar identity;         /* of a reduction */
        const void *description; /* for `on_tile` */
        struct {
            int element_size;    /* of a copy, gather or iota */
            bool table_is_large; /* so a gather prefetches its rows */
        };
    };
};

typedef LIST(Instruction) Instructions;

typedef enum Section {
    SECTION_ONCE,     /* makes what is the same for all tiles, before the first */
    SECTION_TILE,     /* runs for each tile */
    SECTION_TASK_END, /* stores what the task has accumulated */
    SECTION_COUNT
} Section;

typedef struct Code {
    const Program *program;
    Instructions sections[SECTION_COUNT];
    AxisSet cut;         /* the axes with more than one tile */
    int turns[MAX_AXES]; /* the same, from the one that advances most often as tasks run in order */
    AxisSet shortened;   /* the depth axis of Program.shortener, or none */
    int reach_base;      /* of its reach */
    LIST(Track) tracks;
    LIST(Piece) pieces;  /* to prefetch */
    Scalar *constants;   /* by step index */
    void (*fence)(void); /* to call after the last task, or NULL */
    /* The scratch holds the plan's places, what one loop needs for itself, and then these. */
    int64_t lasting_offset, bounce_offset, bases_offset, operands_offset, scratch_bytes;
} Code;

/* The HostTasks of the vm; `compiled` is a Code. */
int vm_run_tasks(const void *compiled, const Run *run, char *scratch, int64_t first, int64_t end);

#endif
