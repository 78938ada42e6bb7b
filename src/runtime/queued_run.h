/* A run on a device that has queues. Tensors on the device are used where they are, and host tensors are
 * copied in and out. A run waits for its work only if the host needs the results, or lent no stream. */
#ifndef FUSEL_RUNTIME_QUEUED_RUN_H
#define FUSEL_RUNTIME_QUEUED_RUN_H

#include "runtime/frame.h"

/* Picks the device, and moves variables there. It comes after
 * planning, so that what is invalid is refused as such even with no device. */
bool queued_run_begin(Frame *frame);
/* Runs the frame's current plan, once its results have memory and its overlaps are found. If it fails,
 * `changed` tells whether a variable may have been written. */
bool queued_run_plan(Frame *frame, const fusel_host *host, bool *changed);
/* Copies a region on a device to the host, after the work in the frame's queue. */
bool queued_run_fetch(Frame *frame, const Region *region, void *to);
void queued_run_release(Frame *frame);

#endif
