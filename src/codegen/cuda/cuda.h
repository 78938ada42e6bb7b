/* The CUDA dialect: one kernel for a Program, and one or more for a library call. */
#ifndef FUSEL_CODEGEN_CUDA_CUDA_H
#define FUSEL_CODEGEN_CUDA_CUDA_H

#include "targets/cuda/spread.h"

/* Every kernel's pointers begin with these two, and its numbers with a guard. See support.h. */
enum { FAULT_WORD, FAULT_REPORT, FIRST_OWN_POINTER };
enum { GUARD_NUMBER };

/* An address, or else a place in the run's scratch memory. */
typedef struct GpuPointer {
    const Address *address;
    int64_t scratch_offset;
} GpuPointer;

/* Where a step faults, the kernel reports the code that it finds in `numbers[number]`. */
typedef struct FaultingStep {
    const Step *step;
    int number;
} FaultingStep;

typedef struct GpuKernel {
    const char *text;    /* a function's body, in braces; equal texts take equal counts of arguments */
    const char *support; /* the file to paste before it */
    int threads;
    int64_t blocks;
    LIST(GpuPointer) pointers;
    LIST(int64_t) numbers;
    LIST(FaultingStep) faulting;
    int64_t scratch_bytes; /* that its pointers reach */
} GpuKernel;

typedef LIST(GpuKernel) GpuKernels;

/* Both add to `kernels`. Scratch memory below `scratch_start` is left alone. */
bool cuda_emit_program(Context *cx, const Program *program, GpuKernels *kernels);
bool cuda_emit_call(Context *cx, const LibraryCall *call, int64_t scratch_start, GpuKernels *kernels);

#endif
