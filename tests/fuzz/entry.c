/* libFuzzer's way in to the target that FUZZ_TARGET names. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (FUZZ_TARGET(data, size) != FUSEL_INTERNAL) return 0;
    fprintf(stderr, "fusel caught a fault of its own: %s\n", fusel_error());
    abort();
}
