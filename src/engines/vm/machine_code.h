/* The machine code of one plan: memory that is written once and then only executed, and the way into it. */
#ifndef FUSEL_ENGINES_VM_MACHINE_CODE_H
#define FUSEL_ENGINES_VM_MACHINE_CODE_H

#include "engines/vm/code.h"
#include "engines/vm/x86/assembler.h"

struct MachineCode {
    Assembler *assembler; /* while the plan is prepared */
    char *start;          /* once it is installed */
    size_t bytes;
    int vector_bytes;
};

/* False if the environment variable FUSEL_MACHINE_CODE is 0, or the system has refused it before. */
bool machine_code_allowed(void);
/* Makes what was assembled executable for as long as `cx` lives. False if memory ran out, or with no error if
 * the system refuses. */
bool machine_code_install(Context *cx, MachineCode *code);

/* An instruction's function, and the one for a plane in its bounce buffers. */
PlaneFunction run_machine_code, call_machine_code;

#endif
