/* What the kernels for library calls share; pasted. Each finds its operands and result in pointers 2 to 4. */
#ifndef FUSEL_CODEGEN_CUDA_CALL_SUPPORT_H
#define FUSEL_CODEGEN_CUDA_CALL_SUPPORT_H

#include "codegen/cuda/call_sizes.h"
#include "codegen/cuda/support.h"
#include "kernels/lines/lines.h"

#define CALL_OPERANDS(A, B, C, Description, name)                      \
    STOP_AFTER_A_FAULT();                                              \
    const A *const a = (const A *)pointers[2];                         \
    const B *const b = (const B *)pointers[3];                         \
    C *const c = (C *)pointers[4];                                     \
    const CallShares *const shares = (const CallShares *)&launch[1];   \
    const Description *const name = (const Description *)(shares + 1); \
    const int thread = threadIdx.x;                                    \
    const int64_t worker = (int64_t)task * CALL_THREADS + thread

#endif
