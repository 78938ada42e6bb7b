/* Ordinary operators on the host: which ones run there, and how one does that has no `run` for its operands.
 */
#ifndef FUSEL_LOWER_HOSTED_H
#define FUSEL_LOWER_HOSTED_H

#include "lower/driver.h"
#include "ops/host/hosting.h"

/* By step, whether it is to run on the host if it does any work. NULL on failure. */
const bool *choose_hosted(Context *cx, const Selection *selection);

/* Calls the node's `run`. If it has none, or that declines, lowers the node and works it out plainly. */
bool run_hosted(Hosting *hosting);

#endif
