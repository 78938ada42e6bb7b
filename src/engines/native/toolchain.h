/* Kernels in C, as shared libraries for the loader. */
#ifndef FUSEL_ENGINES_NATIVE_TOOLCHAIN_H
#define FUSEL_ENGINES_NATIVE_TOOLCHAIN_H

#include "codegen/c/cpu.h"
#include "codegen/cache/loader.h"
#include "kernels/vectors/isa.h"

/* A kernel's `source` is a CpuKernel, and its `text` that kernel's body. NULL on failure. */
Toolchain *native_toolchain(Context *cx, Isa isa);

#endif
