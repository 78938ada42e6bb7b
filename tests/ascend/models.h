/* Models for the tests of `fusel compile` on Ascend. */
#ifndef FUSEL_TESTS_ASCEND_MODELS_H
#define FUSEL_TESTS_ASCEND_MODELS_H

#include "import/npy.h"
#include "support/scratch_folder.h"

#define PLACEHOLDER(name, dtype) \
    "node { name: '" name "' op: 'Placeholder' attr { key: 'dtype' value { type: " dtype " } } }\n"
#define ASSIGN_ROW "'" SOURCE_DIR "/tests/ascend/assign_row.pbtxt' --input i=i.npy --target assign"

static inline void write_int32(const char *path, int32_t value) {
    assert_true(file_commit(scratch, npy_prepare(scratch, path, &(Tensor){FUSEL_INT32, .data = &value})));
}

#endif
