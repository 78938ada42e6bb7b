/* A fixture for tests that make files: a context, and an empty folder as the working directory. */
#ifndef FUSEL_TESTS_SCRATCH_FOLDER_H
#define FUSEL_TESTS_SCRATCH_FOLDER_H

#include "base/file.h"
#include "support/testing.h"

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)
#define LITERAL(text) ((Bytes){text, sizeof(text) - 1})

extern Context *const scratch;

int scratch_enter(void **state);
int scratch_leave(void **state);

static inline Bytes bytes_of_text(const char *text) {
    return (Bytes){text, strlen(text)};
}

void write_text(const char *path, const char *text);
const char *read_text(const char *path);
/* The names in a folder, hidden ones too, sorted and with a space after each. */
const char *list_folder(const char *path);

/* Checks the context's error, and clears it. */
#define assert_scratch_error(expected, part)                \
    do {                                                    \
        assert_contains(scratch->error->message, part);     \
        assert_int_equal(scratch->error->status, expected); \
        error_clear(scratch->error);                        \
    } while (0)

#endif
