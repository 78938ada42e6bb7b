/* The CUDA dialect: one kernel for a Program, and one or more for a library call. */
#ifndef FUSEL_CODEGEN_CUDA_CUDA_H
#define FUSEL_CODEGEN_CUDA_CUDA_H

#include "codegen/paste.h"
#include "targets/cuda/spread.h"

/* Every kernel's pointers begin with these two, and its numbers with a guard. See support.h. */
enum { FAULT_WORD, FAULT_REPORT, FIRST_OWN_POINTER };
enum { GUARD_NUMBER, FIRST_OWN_NUMBER };

/* Where library calls may work in the run's scratch memory. The fault word is at its start. */
enum { CALL_SCRATCH = 256 };

/* An address, or else an offset in the run's scratch memory. */
typedef struct GpuPointer {
    const Address *address;
    int64_t scratch_offset;
    uint64_t packs; /* the bit of `misaligned` that governs its accesses by packs, or 0 if it has none */
} GpuPointer;

/* Where a step faults, the kernel reports the code that it finds in `numbers[number]`. */
typedef struct FaultingStep {
    const Step *step;
    int number;
} FaultingStep;

typedef struct GpuKernel {
    const char *text;     /* a function's body, in braces; equal texts take equal counts of arguments */
    const char *support;  /* the file to paste before it */
    int threads, cluster; /* a task is `cluster` blocks of `threads` */
    int64_t tasks;
    LIST(GpuPointer) pointers;
    LIST(int64_t) numbers;
    LIST(FaultingStep) faulting;
    int64_t scratch_bytes; /* that its pointers reach, from CALL_SCRATCH on */
} GpuKernel;

typedef LIST(GpuKernel) GpuKernels;

/* These add to `kernels`. */
bool cuda_emit_program(Context *cx, const Program *program, const Target *target, GpuKernels *kernels);
bool cuda_emit_call(Context *cx, const LibraryCall *library, GpuKernels *kernels);
/* Copies an operand to CALL_SCRATCH, densely, with its axes in this order. */
bool cuda_emit_copy(Context *cx, const Operand *operand, const int *order, GpuKernels *kernels);

/* One build of a kernel. A launch runs a batch of up to `members` kernels that have the same text. It takes
 * all their pointers; and all their numbers, and then the number of the first task of each. */
typedef struct GpuVariant {
    const GpuKernel *kernel;
    int members;         /* a power of two */
    uint64_t misaligned; /* the `packs` of the pointers that are not a multiple of PACK_BYTES */
} GpuVariant;

/* Appends the function, and first what it needs. */
void cuda_define(Unit *unit, const GpuVariant *variant, const char *symbol);

#endif
