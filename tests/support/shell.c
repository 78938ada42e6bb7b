#include "support/shell.h"

#include <stdlib.h>
#include <sys/wait.h>

const char *run_script(int expected_code, const char *script) {
    int status =
        system(context_format(scratch, "PATH='%s':$PATH; ln -sfn '%s/examples' .; { %s; } >printed 2>&1",
                              BUILD_DIR, SOURCE_DIR, script));
    const char *printed = read_text("printed");
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (code != expected_code)
        fail_msg("exit code %d, not %d, from: %s\n%s", code, expected_code, script, printed);
    return printed;
}

void assert_fails(int code, const char *script, const char *message) {
    const char *printed = run_script(code, script);
    assert_memory_equal(printed, "fusel: ", 7);
    assert_contains(printed, message);
    assert_string_equal(list_folder("out"), "");
}
