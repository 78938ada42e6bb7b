/* Runs a compiled model on any machine, and measures the stack that it takes. case.h has its tensors, and
 * defines RUN and RESULTS_AGREE. */
#include "case.h"

enum { PAINT = 0x5a, PAINTED_BYTES = 2 * MODEL_STACK_BYTES };

/* The bytes of stack that the run wrote to, or -1 for a wrong result. */
__attribute__((noinline)) long check(void);

__attribute__((noinline)) static uintptr_t paint(void) {
    volatile unsigned char below[PAINTED_BYTES];
    for (long i = 0; i < PAINTED_BYTES; i++) below[i] = PAINT;
    volatile uintptr_t start = (uintptr_t)below;
    return start; // NOLINT: check reads it once it is free
}

long check(void) {
    const volatile unsigned char *painted = (const unsigned char *)paint();
    const char *refusal = RUN;
    long used = PAINTED_BYTES;
    while (*painted++ == PAINT) used--;
    return !refusal && RESULTS_AGREE ? used : -1;
}

#ifndef __wasm__
#include <stdio.h>

int main(void) {
    return printf("%ld of %ld\n", check(), (long)MODEL_STACK_BYTES) < 0;
}
#endif
