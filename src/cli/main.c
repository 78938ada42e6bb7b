/* Runs one command, and turns its error into a message and an exit code. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/interrupt.h"
#include "cli/usage.h"

static int exit_code(fusel_status status) {
    switch (status) {
    case FUSEL_OK: return 0;
    case FUSEL_INVALID: return 1;
    case FUSEL_MISUSE: return 2;
    case FUSEL_UNSUPPORTED:
    case FUSEL_NO_MEMORY:
    case FUSEL_INTERRUPTED:
    case FUSEL_INTERNAL: break;
    }
    return 3;
}

int main(int count, char **words) {
    /* Passing a limit on file size is then a failed write, which is reported and cleaned up. */
    signal(SIGXFSZ, SIG_IGN);
    Error error = {0};
    Context cx = {.error = &error};
    CommandLine line = {0};
    CommandFunction *command = parse_command_line(&cx, words + (count > 0), &line);
    if (command && command(&cx, &line) && (fflush(stdout) || ferror(stdout)))
        error_set(&error, FUSEL_INVALID, "cannot write to the standard output: %s", strerror(errno));
    context_release(&cx);
    if (error.status) fprintf(stderr, "fusel: %s\n", error.message);
    if (error.status == FUSEL_MISUSE) fputs("Try 'fusel --help'.\n", stderr);
    interrupt_pass_on();
    return exit_code(error.status);
}
