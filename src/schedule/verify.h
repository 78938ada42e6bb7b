/* The verifier. It runs on every Program in every build, so that a wrong plan is an error and never a
 * wrong number. */
#ifndef FUSEL_SCHEDULE_VERIFY_H
#define FUSEL_SCHEDULE_VERIFY_H

#include "schedule/program.h"

/* Proves that each step reads what its producer wrote, that every access stays in its buffer, and that no
 * two tasks store to one element. A refusal names the step, and the edge if there is one. */
bool verify_program(const Program *program, const Target *target, Error *error);

#endif
