/* What fusel sets on a thread while it works there, and then puts back: the default floating-point mode, the
 * C locale, and the flag that interrupts the work. parallel_for sets them for each worker. */
#ifndef FUSEL_BASE_THREAD_STATE_H
#define FUSEL_BASE_THREAD_STATE_H

#include <locale.h>
#include <stdbool.h>

#include "base/float_mode.h"

typedef struct ThreadState {
    FloatMode float_mode;
    locale_t locale;
    const volatile int *interrupt;
} ThreadState;

/* Gives the state that was there. `interrupt` may be NULL. */
ThreadState thread_state_enter(const volatile int *interrupt);
void thread_state_leave(const ThreadState *previous);

/* Holds to the end of the block. Every public function that parses, plans or computes starts with it. */
#define OWN_THREAD_STATE(interrupt)                                               \
    __attribute__((cleanup(thread_state_leave), unused)) ThreadState host_state = \
        thread_state_enter(interrupt)

const volatile int *interrupt_flag(void);
/* A long loop that sees this may stop with its result unfinished. A context then gives no more memory, which
 * stops whatever parses or plans. */
bool interrupt_pending(void);

#endif
