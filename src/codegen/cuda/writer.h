/* What the files that write one CUDA kernel share.
 *
 * A value is an array of one thread's elements. In the text, `r2` counts a thread's repeats on axis 2 and `v`
 * the elements of a pack; `i2` is its first loop index on that axis, and `end2` the end of the tile. */
#ifndef FUSEL_CODEGEN_CUDA_WRITER_H
#define FUSEL_CODEGEN_CUDA_WRITER_H

#include "codegen/cuda/cuda.h"
#include "codegen/emitter.h"
#include "targets/cuda/shared_memory.h"

/* A step, as it is read at one offset. Within a part of a concat, its index 0 is at the loop index `from`.
 * Elements that lie outside the step or the tile are computed too, but nothing depends on them. */
typedef struct CudaValue {
    const Step *step;
    int64_t from[MAX_AXES];
    const char *name;
    struct CudaValue *other_offset; /* of the same step */
} CudaValue;

typedef struct CudaWriter {
    Emitter *emitter;
    const Program *program;
    GpuKernel *kernel;
    Spread spread;
    int innermost;
    CudaValue **values; /* by step index */
    int value_count;
    int packed_count; /* of the tensors that are moved by packs */
    uint64_t *packs;  /* by step index: see GpuPointer */
} CudaWriter;

#define FORMAT(writer, ...) emit_format((writer)->emitter, __VA_ARGS__)
#define LINE(writer, ...) emit_line((writer)->emitter, __VA_ARGS__)

static inline const char *c_type(const Step *step) {
    return dtype_info[step->dtype].c_type;
}

/* The step's place in shared memory. */
static inline const char *place_of(CudaWriter *writer, const Step *step) {
    return FORMAT(writer, "(shared + %d)", (int)writer->program->values[step->index].place);
}

/* indices.c: indices and bounds */

typedef enum Grain { BY_ELEMENT, BY_PACK } Grain;

/* A constant of the type Index, with this value in this launch. */
const char *index_number(CudaWriter *writer, int64_t number, const char *name);
/* The loops over a thread's share of these axes, each followed by a space. */
const char *each(CudaWriter *writer, AxisSet axes, Grain grain);
/* The elements that a thread holds of a value with this span, and which of them the loops are at. */
int held_count(const CudaWriter *writer, AxisSet span);
const char *held_index(CudaWriter *writer, AxisSet span, Grain grain);
const char *element(CudaWriter *writer, const CudaValue *value);
/* Which of the threads along an axis this one is. */
const char *thread_on(CudaWriter *writer, int axis);
/* The index within the value's step. */
const char *coordinate(CudaWriter *writer, const CudaValue *value, int axis, Grain grain);
/* Whether the current pack is within the tile on these axes, and within the value's step. */
const char *inside(CudaWriter *writer, const CudaValue *value, AxisSet axes);
const char *both(CudaWriter *writer, const char *condition, const char *other);

/* values.c */

/* Writes the step, and first what it needs, unless that is done. NULL on failure. */
const CudaValue *write_value(CudaWriter *writer, const Step *step, const int64_t *from);
/* With a name, and no text yet. */
CudaValue *value_new(CudaWriter *writer, const Step *step);
void declare_value(CudaWriter *writer, const CudaValue *value);
void write_compute(CudaWriter *writer, const CudaValue *value, const CudaValue *const *operands);
/* Declares a reduction's array, at its identity. */
void start_reduction(CudaWriter *writer, const CudaValue *value);
/* Combines what the threads have on the axes that it reduces. */
void finish_reduction(CudaWriter *writer, const CudaValue *value);
const char *combined(CudaWriter *writer, const Step *reduction, const char *a, const char *b);

/* accesses.c */

/* The bit of MISALIGNED for the steps that share one access by packs. */
int packing_bit(CudaWriter *writer, const Step *const *steps, int count);
/* Declares the value and loads it from `base + offset`: by packs if it has a bit, and by elements for -1. */
void write_load_at(CudaWriter *writer, const CudaValue *value, int bit, const char *inside, const char *base,
                   const char *offset);
/* `index` is a gather's, and otherwise NULL. */
void write_load(CudaWriter *writer, const CudaValue *value, const CudaValue *index);
void write_iota(CudaWriter *writer, const CudaValue *value);
void write_store(CudaWriter *writer, const Step *store, const CudaValue *stored);

/* parts.c */

/* Writes a concat of many parts that differ only in their addresses. False, with nothing written, for any
 * other. */
bool write_alike_parts(CudaWriter *writer, CudaValue *concat);

#endif
