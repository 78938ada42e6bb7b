#include "cli/interrupt.h"

#include <signal.h>
#include <stddef.h>

#include "base/numbers.h"

static volatile sig_atomic_t caught;

static void note_signal(int number) {
    caught = number;
}

const volatile int *interrupt_catch(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction action;
        /* One that is ignored, as under nohup, stays so. */
        if (sigaction(signals[i], NULL, &action) || action.sa_handler == SIG_IGN) continue;
        sigaction(signals[i], &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESETHAND}, NULL);
    }
    return &caught;
}

void interrupt_pass_on(void) {
    if (caught) raise(caught);
}
