/* Describes the plan that a call would run. */
#include "explain/explain.h"
#include "runtime/status.h"
#include "runtime/steady.h"

static fusel_status explain_segments(fusel_call *call, const fusel_tensor *inputs, const char *format,
                                     char **text) {
    Error error = {0};
    Context cx = {.error = &error};
    Outline outline;
    fusel_status status = call_survey(&cx, call, inputs, &outline);
    if (!status) status = status_give_text(explain_outline(&cx, &outline, format), &error, text);
    context_release(&cx);
    return status;
}

static fusel_status explain_call(fusel_call *call, const fusel_tensor *inputs, const char *format,
                                 char **text) {
    if (call_procedure(call, inputs)) return explain_segments(call, inputs, format, text);
    Plan plan;
    Frame *frame = call_enter(call);
    if (!frame) return OUT_OF_MEMORY();
    if (!frame_plan(frame, inputs, &plan)) return call_leave(call, frame, false);
    Error error = {0};
    Outline outline = {0};
    plan.cx.error = &error;
    bool outlined = outline_feeds(&plan.cx, frame, &plan, 0, &outline);
    call_leave(call, frame, true);
    const char *rendered =
        outlined ? explain_plan(&plan.cx, plan.graph, plan.schedule, &outline, format) : NULL;
    fusel_status status = status_give_text(rendered, &error, text);
    plan_release(&plan);
    return status;
}

fusel_status fusel_explain_until(fusel_call *call, const fusel_tensor *inputs, const char *format,
                                 const volatile int *interrupt, char **text) {
    if (text) *text = NULL;
    if (!call || !format || !text || (!inputs && call->selection->feeds.count)) return NULL_ARGUMENT();
    OWN_THREAD_STATE(interrupt);
    fusel_status status = steady_enter(&call);
    if (status) return status;
    status = explain_call(call, inputs, format, text);
    steady_leave(call->model);
    return status;
}

fusel_status fusel_explain(fusel_call *call, const fusel_tensor *inputs, const char *format, char **text) {
    return fusel_explain_until(call, inputs, format, NULL, text);
}
