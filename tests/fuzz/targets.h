/* What is fuzzed. Each takes any bytes at all, and only a crash, a leak or a fault of fusel's own is a
 * finding. */
#ifndef FUSEL_TESTS_FUZZ_TARGETS_H
#define FUSEL_TESTS_FUZZ_TARGETS_H

#include "fusel.h"

fusel_status fuzz_npy(const uint8_t *data, size_t size);
fusel_status fuzz_text(const uint8_t *data, size_t size);
/* The bytes are a checkpoint's index, and also its one shard. */
fusel_status fuzz_checkpoint(const uint8_t *data, size_t size);
/* The bytes are a serialised tf.Example, which is parsed for features of every form. */
fusel_status fuzz_example(const uint8_t *data, size_t size);
/* Loads a model in any format, makes up its inputs and variables, and plans and runs it. */
fusel_status fuzz_model(const uint8_t *data, size_t size);

#endif
