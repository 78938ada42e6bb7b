#include "base/thread_state.h"

#include <pthread.h>

static _Thread_local const volatile int *current_interrupt;
static locale_t plain_locale;

/* The C library has this one ready, so it cannot fail. */
static void find_plain_locale(void) {
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

ThreadState thread_state_enter(const volatile int *interrupt) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_plain_locale);
    ThreadState previous = {float_mode_reset(), uselocale(plain_locale), current_interrupt};
    current_interrupt = interrupt;
    return previous;
}

void thread_state_leave(const ThreadState *previous) {
    current_interrupt = previous->interrupt;
    uselocale(previous->locale);
    float_mode_restore(previous->float_mode);
}

const volatile int *interrupt_flag(void) {
    return current_interrupt;
}

bool interrupt_pending(void) {
    return current_interrupt && *current_interrupt;
}
