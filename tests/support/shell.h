/* Runs the built command through a shell, as a user does, in a scratch folder that has a
 * link to examples/. */
#ifndef FUSEL_TESTS_SHELL_H
#define FUSEL_TESTS_SHELL_H

#include "support/scratch_folder.h"

/* Returns what the script printed, on both streams. A signal counts as 128 plus its number. */
const char *run_script(int expected_code, const char *script);
/* Also checks that nothing is left in the folder "out". */
void assert_fails(int code, const char *script, const char *message);

#endif
