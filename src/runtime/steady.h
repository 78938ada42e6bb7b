/* A SavedModel's variable is *steady* while no call writes it. Calls then take it for a constant: what is
 * computed from it is folded, a product packs it once, and runs do not take turns at it.
 *
 * Replacing one waits for the runs in progress, and makes all that stale. The next run works it out again. */
#ifndef FUSEL_RUNTIME_STEADY_H
#define FUSEL_RUNTIME_STEADY_H

#include "runtime/call.h"

/* Makes steady the variables that no signature writes. */
bool steady_begin(fusel_model *model);
void steady_free(Steadiness *steadiness);

/* Prepares a call. The steady variables that it writes stop being so. */
fusel_status steady_prepare(fusel_model *model, CallNames names, fusel_call **call);
/* Sets `call` to the form of it that suits today's values, and keeps those as they are until steady_leave. */
fusel_status steady_enter(fusel_call **call);
/* Only the latter. Do this before locking a variable. */
void steady_hold(const fusel_model *model);
/* The same for one who is about to replace a variable. One that is `unsettled` stops being steady. */
void steady_hold_to_replace(const fusel_model *model, Variable *variable, bool unsettled);
void steady_leave(const fusel_model *model);

#endif
