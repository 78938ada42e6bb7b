/* What the files of this folder share while they write one function. Strings are never NULL; see emitter.h.
 */
#ifndef FUSEL_CODEGEN_ASCEND_WRITER_H
#define FUSEL_CODEGEN_ASCEND_WRITER_H

#include "codegen/ascend/hivm.h"
#include "codegen/emitter.h"

/* An axis after all of the nest's, along which a block holds one element and its padding. */
enum { BLOCK_AXIS = MAX_AXES, HELD_AXES };

/* A value of MLIR's type `index`. It starts as the constant 0. */
typedef struct Subscript {
    const char *name; /* or NULL for a constant */
    int64_t constant;
} Subscript;

typedef struct Memref {
    const char *name, *type;
} Memref;

typedef enum Packing {
    PACKED,
    IN_ROWS,   /* each run of the innermost axis starts on the boundary */
    IN_BLOCKS, /* each element does */
} Packing;

/* A step's value, or a temporary, in the core's buffer. */
typedef struct Held {
    Memref room; /* the allocation, padding and all */
    DType dtype;
    Packing packing;
    AxisSet axes;       /* on which its extent is above 1 */
    AxisSet dimensions; /* of the room: those, and BLOCK_AXIS if it is in blocks or has no other */
    int64_t extents[HELD_AXES], padded[HELD_AXES], strides[HELD_AXES];
    Memref tile, flat; /* once they have been asked for */
} Held;

/* A cutout within a Held. An axis of the Held that it leaves out has size 1; so has one that only it has. */
typedef struct Cutout {
    AxisSet axes;
    Subscript starts[HELD_AXES], sizes[HELD_AXES];
} Cutout;

typedef struct HivmWriter {
    Emitter *e;
    const Target *target;
    const Program *program;
    HivmFunction *function;
    bool casts_float8; /* otherwise such elements are only moved, as bytes */
    int names;         /* that have been numbered */
    Held *values;      /* by step */
    Held fault;
    Subscript starts[MAX_AXES], sizes[MAX_AXES], chunk; /* of the tile at hand */
} HivmWriter;

/* values.c: scalars */

const char *element_type(const HivmWriter *w, DType dtype);
/* Writes "%7 = ..." and returns the name. */
PRINTF_LIKE(2) const char *hivm_define(HivmWriter *w, const char *format, ...);
const char *hivm_constant(HivmWriter *w, DType dtype, Scalar value);

static inline Subscript fixed(int64_t constant) {
    return (Subscript){.constant = constant};
}

const char *subscript_name(HivmWriter *w, Subscript x);
/* `op` is one of the arith dialect: "addi", "subi", "muli", "divsi", "remsi" or "minsi". */
Subscript subscript_apply(HivmWriter *w, const char *op, Subscript a, Subscript b);
Subscript subscript_from_int64(HivmWriter *w, const char *name);
/* The caller closes the loop. */
Subscript open_loop(HivmWriter *w, Subscript first, Subscript end);
/* Opens a loop over the cutout on each of these axes, and returns how many. */
int loop_over(HivmWriter *w, const Cutout *cutout, AxisSet axes, Subscript *index);

/* values.c: memrefs */

/* With no room yet. `extents` has MAX_AXES entries. */
Held held_layout(const HivmWriter *w, DType dtype, const int64_t *extents, Packing packing);
const char *room_type(HivmWriter *w, const Held *held);
/* `name` is NULL for a temporary. */
Held held_new(HivmWriter *w, const char *name, DType dtype, const int64_t *extents, Packing packing);
bool held_is_dense(const Held *held);
/* Whether elements follow each other along its innermost axis, and each such row starts on the boundary. */
bool held_has_rows(const HivmWriter *w, const Held *held);
Cutout full_cutout(const Held *held);
/* The part that the tile at hand fills. */
Cutout filled_cutout(const HivmWriter *w, const Held *held);
Memref held_view(HivmWriter *w, const Held *held, const Cutout *cutout);
/* The full cutout. */
Memref held_tile(HivmWriter *w, Held *held);
/* The same room with these, its first dimensions, as one. That has the number of the last of them. */
Held held_merged(HivmWriter *w, const Held *held, AxisSet axes);
/* All of the room as one run. */
Memref held_flat(HivmWriter *w, Held *held);
const char *held_read(HivmWriter *w, const Held *held, const Subscript *index);
void held_write(HivmWriter *w, const Held *held, const Subscript *index, const char *element);
/* "memref<6x?xf32, strided<[9, 1], offset: ?>, #gm>", for the cutout with these strides. */
const char *strided_type(HivmWriter *w, DType dtype, const Cutout *cutout, const int64_t *strides,
                         Subscript offset, const char *space);
/* "4, %7, 1" */
const char *subscript_list(HivmWriter *w, AxisSet axes, const Subscript *values);
const char *number_list(HivmWriter *w, AxisSet axes, const int64_t *numbers);
/* Writes one operation from one memref into another. */
void write_unary(HivmWriter *w, const char *op, Memref from, Memref to, const char *attributes);

/* memory.c: tensors outside the core */

Memref buffer_parameter(HivmWriter *w, const Buffer *buffer);
/* The element at this index within the tile at hand. */
Subscript address_offset(HivmWriter *w, const Step *step, const Subscript *index);
Memref tensor_view(HivmWriter *w, const Step *step, const Cutout *cutout, const int64_t *strides,
                   Subscript offset);
const char *iota_element(HivmWriter *w, const Step *step, const Subscript *index);
void hivm_load(HivmWriter *w, const Step *step, Held *to);
void hivm_store(HivmWriter *w, const Step *step, Held *from);
void hivm_gather(HivmWriter *w, const Step *step, const Held *indices, Held *to);
void hivm_iota(HivmWriter *w, const Step *step, const Held *to);

/* moves.c: within the buffer */

void write_fill(HivmWriter *w, const char *element, Held *to);
/* Into `to` from this index on, or from its start if that is NULL. */
void write_move(HivmWriter *w, Held *from, Held *to, const Subscript *at);
void write_broadcast(HivmWriter *w, Held *from, Held *to);

/* vector_unit.c */

void write_recipe(HivmWriter *w, const Step *step, Held *const *operands, Held *to);
void fill_with_identity(HivmWriter *w, const Step *step, Held *to);
/* An accumulator holds its identity, or what earlier tiles gave. */
void write_reduction(HivmWriter *w, const Step *step, Held *from, Held *to);

/* scalar_unit.c */

/* The step's primitive on one element of each operand, of which the last has dtype `from`. */
const char *write_scalar(HivmWriter *w, const Step *step, DType from, DType to, const char *const *operands);

/* function.c */

/* A comment with the step's index, operation and name, as `explain` has them. */
void write_heading(HivmWriter *w, const Step *step);
/* Of `count` things that the cores share evenly. */
void share_of_core(HivmWriter *w, Subscript core, int64_t count, Subscript *first, Subscript *end);

/* simt.c */

void write_simt(HivmWriter *w, Subscript core);

#endif
