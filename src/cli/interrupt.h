/* Lets Ctrl-C stop a run in good order, so that no temporary file stays behind. */
#ifndef FUSEL_CLI_INTERRUPT_H
#define FUSEL_CLI_INTERRUPT_H

/* From now on, the first signal to stop only sets the flag that this returns. A second one kills. */
const volatile int *interrupt_catch(void);
/* Dies of the signal that was caught, if any, so that a shell knows to stop its script too. */
void interrupt_pass_on(void);

#endif
