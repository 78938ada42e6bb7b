/* The routines that generated kernels call, for one instruction set. */
#include "engines/emit/cpu/routine_code.h"
#include "engines/native/native.h"

const Routines PER_ISA(native_routines) = ALL_ROUTINES;
