/* Horizontal batching: the many small updates of an optimiser step become a few launches. */
#ifndef FUSEL_SCHEDULE_BUNDLES_H
#define FUSEL_SCHEDULE_BUNDLES_H

#include "schedule/schedule.h"

/* Where many variables are updated in a row, moves the phases that need nothing of each other together, and
 * sets their `joins_previous`. Comes before the workspace is laid out. */
bool bundle_updates(Context *cx, Schedule *schedule);

/* Phases with no product, fault or live extent. */
bool may_be_bundled(const Launch *launch);

#endif
