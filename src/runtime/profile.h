/* Collects the times of kernels, from any number of runs and threads. */
#ifndef FUSEL_RUNTIME_PROFILE_H
#define FUSEL_RUNTIME_PROFILE_H

#include "runtime/plan_cache.h"

/* Adds one run of a plan, and holds the plan. `launch_times` has the start of each launch, and then the end
 * of the last. Running out of memory is reported when the profile is read. */
void profile_add_run(fusel_profile *profile, CachedPlan *plan, const double *launch_times);
/* Adds a run of a host operator that has just ended. */
void profile_add_operator(fusel_profile *profile, const Origin *origin, double start);

#endif
