/* What makes a random operator differ from run to run: a prelude that gives each draw a stream of its own. */
#ifndef FUSEL_OPS_HOST_DRAWS_H
#define FUSEL_OPS_HOST_DRAWS_H

#include "ops/composites.h"
#include "ops/host/hosting.h"

/* For the prelude's check. With a seed, a model's n-th draw is the same after every load. Without one (NULL),
 * each is keyed by the system. */
bool prepare_draws(Checking *checking, const uint64_t *seed);
HostRun host_draw;

/* For the random operator's `lower`. */
RandomStream random_stream(Lowering *lowering);

#endif
