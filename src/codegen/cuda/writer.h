/* What the files that write one CUDA kernel share.
 *
 * A value is an array of one thread's elements. In the text, `r2` counts a thread's repeats on axis 2 and `v`
 * the elements of a pack; `i2` is its first loop index on that axis, and `end2` the end of the tile. */
#ifndef FUSEL_CODEGEN_CUDA_WRITER_H
#define FUSEL_CODEGEN_CUDA_WRITER_H

#include "codegen/cuda/cuda.h"
#include "targets/cuda/spread.h"
#include "codegen/emitter.h"

/* A step, as it is read at one place. Within a part of a concat, its index 0 is at the loop index `from`.
 * Elements that lie outside the step or the tile are computed too, but nothing depends on them. */
typedef struct Value {
    const Step *step;
    int64_t from[MAX_AXES];
    const char *name;
    struct Value *other_place; /* of the same step */
} Value;

typedef struct Writer {
    Emitter *emitter;
    const Program *program;
    GpuKernel *kernel;
    Spread spread;
    int innermost;
    Value **values; /* by step index */
    int value_count;
    int64_t shared_bytes; /* that the array `shared` must have; a barrier follows each use of it */
} Writer;

#define FORMAT(writer, ...) emit_format((writer)->emitter, __VA_ARGS__)
#define LINE(writer, ...) emit_line((writer)->emitter, __VA_ARGS__)

static inline const char *c_type(const Step *step) {
    return dtype_info[step->dtype].c_type;
}

/* places.c: indices and bounds */

typedef enum Grain { BY_ELEMENT, BY_PACK } Grain;

/* A constant of the type Index, with this value in this launch. */
const char *index_number(Writer *writer, int64_t number, const char *name);
/* The loops over a thread's share of these axes, each followed by a space. */
const char *each(Writer *writer, AxisSet axes, Grain grain);
/* The elements that a thread holds of a value with this span, and which of them the loops are at. */
int held_count(const Writer *writer, AxisSet span, Grain grain);
const char *held_index(Writer *writer, AxisSet span, Grain grain);
const char *element(Writer *writer, const Value *value);
/* Which of the threads along an axis this one is. */
const char *thread_on(Writer *writer, int axis);
/* The index within the value's step. */
const char *coordinate(Writer *writer, const Value *value, int axis, Grain grain);
/* Whether the current pack is within the tile on these axes, and within the value's step. */
const char *inside(Writer *writer, const Value *value, AxisSet axes);
const char *both(Writer *writer, const char *condition, const char *other);

/* values.c */

/* Writes the step, and first what it needs, unless that is done. NULL on failure. */
const Value *write_value(Writer *writer, const Step *step, const int64_t *from);
/* With a name, and no text yet. */
Value *value_new(Writer *writer, const Step *step);
void declare_value(Writer *writer, const Value *value);
void write_compute(Writer *writer, const Value *value, const Value *const *operands);
/* Declares a reduction's array, at its identity. */
void start_reduction(Writer *writer, const Value *value);
/* Combines what the threads have on the axes that it reduces. */
void finish_reduction(Writer *writer, const Value *value);
const char *combined(Writer *writer, const Step *reduction, const char *a, const char *b);

/* accesses.c */

/* Declares the value and loads it from `base + offset`, which is of the given grain. */
void write_load_at(Writer *writer, const Value *value, Grain grain, const char *inside, const char *base,
                   const char *offset);
/* `index` is a gather's, and otherwise NULL. */
void write_load(Writer *writer, const Value *value, const Value *index);
void write_iota(Writer *writer, const Value *value);
void write_store(Writer *writer, const Step *store, const Value *stored);

/* parts.c */

/* Writes a concat of many parts that differ only in their addresses. False, with nothing written, for any
 * other. */
bool write_alike_parts(Writer *writer, Value *concat);

#endif
