/* The C dialect: a Program as a function on GNU vector types. docs/generated-code.md shows one. */
#ifndef FUSEL_CODEGEN_C_CPU_H
#define FUSEL_CODEGEN_C_CPU_H

#include "codegen/emitter.h"
#include "codegen/paste.h"

typedef struct CpuKernel {
    const char *attribute; /* to put before the function; it follows from the body */
    const char *body;      /* of a function with routines.h's KERNEL_PARAMETERS */
    KernelArguments arguments;
    int64_t scratch_bytes; /* a multiple of a cache line */
    bool uses_scalar_meaning, has_products;
} CpuKernel;

bool cpu_emit(Context *cx, const Program *program, CpuKernel *kernel);
/* Pastes what the kernel's body needs before it. */
void cpu_paste_support(Unit *unit, const CpuKernel *kernel);

/* What decides the order of a reduction's terms. */

bool loop_has_half_width(const Loop *loop);
/* Whether it collects its recent terms apart. */
bool reduction_is_blocked(const Program *program, const Step *reduction);

/* For LOOP_PLANES. A plane has the last axis, and the last of those that are treated the other way: kept, or
 * reduced. Columns are totalled along one more axis that is kept, if there is one, since a plane may be tiny.
 */
typedef struct ReducedPlane {
    int column, row, layer;
    bool keeps_columns;
    AxisSet outer;
} ReducedPlane;

ReducedPlane plane_to_reduce(const Step *reduction);

#endif
