/* The default engine, and what native borrows of it. */
#ifndef FUSEL_ENGINES_VM_VM_H
#define FUSEL_ENGINES_VM_VM_H

#include "engines/vm/loops.h"

extern const Engine vm_engine;

/* `machine_code` is NULL if none is to be written. NULL on failure. */
typedef const Code *VmCompile(Context *cx, const Program *program, const Loops *loops,
                              MachineCode *machine_code);

/* An engine's `prepare`, for host_run. Each phase's code is a Code. */
bool vm_prepare(Context *cx, Executable *executable, WeightCache *weights, VmCompile *compile);

/* Whether it writes any with these loops, where the system allows that. */
bool vm_has_machine_code(Isa isa);

#endif
