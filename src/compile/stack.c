/* The stack that a compiled model needs. Only a compiler knows it, and there may be none, so this is a bound
 * from the text. The constants are above what gcc and clang take when they optimise, which the tests measure.
 * Nothing recurses: the entry point calls a kernel, and that a routine. */
#include "base/numbers.h"
#include "compile/module.h"

enum {
    WORD = 8,
    WIDEST_VECTOR = 64,
    /* With those of the maths library and of the dynamic linker, which saves all registers: */
    ROUTINE_FRAMES = 10 << 10,
    PRODUCT_FRAMES = 88 << 10, /* bytes that become pairs on AVX-512 take the most */
    WORDS_FOR_A_PARAMETER = 6, /* it is checked for overlap, and passed on twice */
    GRANULE = 1 << 10,
};

static int64_t count_statements(const char *text) {
    int64_t count = 0;
    for (; text && *text; text++) count += *text == ';';
    return count;
}

/* As if each statement spilled a vector. The arguments of different launches share their room. */
void stack_note_kernel(Module *module, const CpuKernel *kernel) {
    int64_t words = kernel->arguments.addressed.count + (module->ranges ? kernel->arguments.launch.count : 0);
    module->stack.arguments = MAX(module->stack.arguments, WORD * words);
    module->stack.kernel = MAX(module->stack.kernel, WIDEST_VECTOR * count_statements(kernel->body));
    if (kernel->has_products) module->stack.routine = PRODUCT_FRAMES;
}

void stack_note_entry(Module *module, const char *statements) {
    int64_t words = count_statements(statements) + (int64_t)WORDS_FOR_A_PARAMETER * module->slot_count;
    module->stack.entry = MAX(module->stack.entry, WORD * words);
}

int64_t stack_bytes(const Module *module) {
    return round_up(module->stack.entry + module->stack.arguments + module->stack.kernel +
                        MAX(module->stack.routine, ROUTINE_FRAMES),
                    GRANULE);
}
