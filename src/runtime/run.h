/* Running one plan: a whole call's, or a segment's. */
#ifndef FUSEL_RUNTIME_RUN_H
#define FUSEL_RUNTIME_RUN_H

#include "runtime/frame.h"

/* As fusel_run, with the variables locked already and the error left in the frame. Sets `*changed` if a
 * variable or an input may have been written. */
bool frame_run(Frame *frame, PlanCache *cache, const fusel_tensor *inputs, fusel_tensor *outputs,
               const fusel_host *host, bool *changed);

#endif
