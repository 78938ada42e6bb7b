/* The routines that generated kernels call, for one instruction set. */
#include "codegen/c/routine_code.h"
#include "engines/native/native.h"

#define AS_MEMBER(name) .name = routine_##name,
const Routines PER_ISA(native_routines) = {ROUTINE_NAMES(AS_MEMBER)};
