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
    bool uses_scalar_meaning;
} CpuKernel;

bool cpu_emit(Context *cx, const Program *program, CpuKernel *kernel);
/* Pastes what the kernel's body needs before it. */
void cpu_paste_support(Unit *unit, const CpuKernel *kernel);

#endif
