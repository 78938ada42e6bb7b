/* What a library from vendor.py has: `run_on_cores`, and for each function NAME a PackedKernel "NAME.packed"
 * and an int "NAME.count" of its arguments. */
#ifndef FUSEL_TESTS_ASCEND_CORES_H
#define FUSEL_TESTS_ASCEND_CORES_H

#include <stdint.h>

typedef void PackedKernel(const int64_t *arguments, int64_t core);
typedef void RunOnCores(PackedKernel *kernel, int count, const int64_t *arguments);

#endif
