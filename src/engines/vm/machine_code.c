#include "engines/vm/machine_code.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STREAMED_VECTOR = 32 };

static atomic_bool refused;

bool machine_code_allowed(void) {
    const char *setting = getenv("FUSEL_MACHINE_CODE");
    return !refused && !(setting && strcmp(setting, "0") == 0);
}

static void unmap(void *argument) {
    const MachineCode *code = argument;
    munmap(code->start, code->bytes);
}

/* No page is ever both writable and executable. */
bool machine_code_install(Context *cx, MachineCode *code) {
    const uint8_t *assembled = code->assembler->bytes.items;
    code->bytes = (size_t)code->assembler->bytes.count;
    code->assembler = NULL;
    if (!code->bytes) return true;
    code->start =
        mmap(NULL, code->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (code->start == MAP_FAILED || !context_defer(cx, unmap, code)) return false;
    memcpy(code->start, assembled, code->bytes);
    if (mprotect(code->start, code->bytes, PROT_READ | PROT_EXEC) == 0) return true;
    if (errno != ENOMEM) refused = true;
    return false;
}

/* Nothing describes the function to a sanitizer that checks the types of indirect calls. */
#if defined(__clang__)
__attribute__((no_sanitize("function")))
#endif
static void
enter(const Instruction *instruction, Plane *plane, int entry) {
    union {
        char *address;
        PlaneFunction *function;
    } code = {instruction->machine_code->start + entry};
    code.function(instruction, plane);
}

void call_machine_code(const Instruction *instruction, Plane *plane) {
    enter(instruction, plane, instruction->entry);
}

void run_machine_code(const Instruction *instruction, Plane *plane) {
    uintptr_t streamed = 0;
    for (int i = 0; i < instruction->access_count; i++) {
        const Access *access = &instruction->accesses[i];
        if (access->streams) streamed |= (uintptr_t)plane->at[i];
        if (access->accumulates)
            memset(plane->at[i], 0,
                   (size_t)((instruction->layered ? plane->layers : 1) * plane->columns *
                            access->column_stride));
    }
    if (!streamed)
        enter(instruction, plane, instruction->entry);
    else if (instruction->streaming_entry != NO_ENTRY && streamed % STREAMED_VECTOR == 0)
        enter(instruction, plane, instruction->streaming_entry);
    else
        instruction->bounce.run(instruction, plane);
}
