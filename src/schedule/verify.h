/* The verifier. No engine prepares a plan that it has not passed, in any build, so that a wrong plan is an
 * error and never a wrong number. A refusal names the node, and the edge if there is one. */
#ifndef FUSEL_SCHEDULE_VERIFY_H
#define FUSEL_SCHEDULE_VERIFY_H

#include "schedule/schedule.h"

/* Proves each Program; that a library call stays inside its buffers; and that each buffer of the workspace
 * lies inside it, is written before it is read, and shares no byte with another that is live. All of
 * this holds for every live extent up to the capacity. */
bool verify_schedule(const Schedule *schedule, Error *error);

/* Proves that each step reads what its producer wrote, that every access stays in its buffer, and that no
 * two tasks store to one element. */
bool verify_program(const Program *program, const Target *target, Error *error);
/* What is wrong with a product step in a Program that cuts these axes, or NULL. */
const char *product_breach(const Step *step, AxisSet cut);

#endif
