/* The native engine: each Program as generated C, built by the system's compiler and loaded. */
#ifndef FUSEL_ENGINES_NATIVE_NATIVE_H
#define FUSEL_ENGINES_NATIVE_NATIVE_H

#include "codegen/c/routines.h"
#include "engines/engine.h"
#include "kernels/vectors/isa.h"

extern const Engine native_engine;

DECLARE_PER_ISA(const Routines, native_routines)

/* The compiler's flags for an instruction set. */
const char *native_isa_flags(Isa isa);

#endif
