#include "runtime/call.h"

#include "base/lock.h"
#include "base/memory.h"
#include "lower/division.h"
#include "runtime/status.h"
#include "runtime/steady.h"

fusel_call *call_new(fusel_model *model, CallNames names, Error *error) {
    fusel_call *call = memory_allocate(sizeof *call);
    if (!call) {
        error_set(error, FUSEL_NO_MEMORY, "out of memory for a call");
        return NULL;
    }
    *call = (fusel_call){{.error = error},
                         model,
                         .cache.lock = PTHREAD_MUTEX_INITIALIZER,
                         .idle_lock = PTHREAD_MUTEX_INITIALIZER};
    Selection *selection = select_call(&call->cx, model->source, names.feeds, names.fetches, names.targets);
    call->selection = selection;
    /* On a device, each further segment would be a return to the host. */
    bool divides =
        model->options.engine->device == FUSEL_HOST && pass_enabled(model->options.disabled, PASS_DIVIDE);
    bool ok = selection && cut_call(&call->cx, selection, CUT_TO_RUN, &call->procedure) &&
              (!divides || divide_call(&call->cx, selection, call->procedure));
    call->cx.error = NULL;
    if (ok) return call;
    fusel_call_free(call);
    return NULL;
}

fusel_status fusel_prepare(fusel_model *model, const char *const *feeds, const char *const *fetches,
                           const char *const *targets, fusel_call **call) {
    if (call) *call = NULL;
    if (!model || !call) return NULL_ARGUMENT();
    OWN_THREAD_STATE(NULL);
    CallNames names = {feeds, fetches, targets};
    if (model->steadiness) return steady_prepare(model, names, call);
    Error error = {0};
    *call = call_new(model, names, &error);
    return *call ? FUSEL_OK : status_report(&error, model->source->path);
}

void call_forget_runs(fusel_call *call) {
    for (Frame *frame = call->idle, *next; frame; frame = next) {
        next = frame->next_idle;
        frame_free(frame);
    }
    call->idle = NULL;
    plan_cache_release(&call->cache);
    call->cache = (PlanCache){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void fusel_call_free(fusel_call *call) {
    if (!call) return;
    fusel_call_free(call->steady.successor);
    call_forget_runs(call);
    pthread_mutex_destroy(&call->idle_lock);
    context_release(&call->cx);
    memory_free(call);
}

int fusel_call_count(const fusel_call *call, fusel_role role) {
    if (call && role == FUSEL_INPUTS) return call->selection->feeds.count;
    if (call && role == FUSEL_OUTPUTS) return call->selection->fetches.count;
    return call && role == FUSEL_VARIABLES ? call->selection->variables.count : 0;
}

const char *fusel_call_name(const fusel_call *call, fusel_role role, int index) {
    if (index < 0 || index >= fusel_call_count(call, role)) return NULL;
    const Selection *selection = call->selection;
    if (role == FUSEL_VARIABLES)
        return fusel_model_name(call->model, role, selection->variables.items[index].index);
    return (role == FUSEL_INPUTS ? selection->feeds : selection->fetches).items[index].name;
}

fusel_status fusel_call_planning(fusel_call *call, int64_t *plans, double *seconds) {
    if (!call || !plans || !seconds) return NULL_ARGUMENT();
    OWN_THREAD_STATE(NULL);
    fusel_status status = steady_enter(&call);
    if (status) return status;
    *plans = call_plans_made(call);
    *seconds = (double)call->cache.planning_nanoseconds * 1e-9;
    steady_leave(call->model);
    return FUSEL_OK;
}

static void make_idle(fusel_call *call, Frame *frame) {
    lock_take(&call->idle_lock);
    frame->next_idle = call->idle;
    call->idle = frame;
    /* Those further down may not run again until the next burst. */
    if (++call->runs % RUNS_BETWEEN_TRIMS == 0)
        for (Frame *spare = frame->next_idle; spare; spare = spare->next_idle) frame_trim(spare);
    lock_give(&call->idle_lock);
}

Frame *call_enter(fusel_call *call) {
    lock_take(&call->idle_lock);
    Frame *frame = call->idle;
    if (frame) call->idle = frame->next_idle;
    lock_give(&call->idle_lock);
    if (!frame) frame = frame_new(call->model, call->selection);
    if (!frame) return NULL;
    error_clear(&frame->error);
    frame->device.queue.stream = NULL;
    if (frame_lock_variables(frame)) return frame;
    make_idle(call, frame);
    return NULL;
}

fusel_status call_leave(fusel_call *call, Frame *frame, bool succeeded) {
    frame_unlock_variables(frame);
    fusel_status status = succeeded ? FUSEL_OK : status_report(&frame->error, call->model->source->path);
    make_idle(call, frame);
    return status;
}

static void assume_declared_types(const Arguments *arguments) {
    const Selection *selection = arguments->selection;
    for (int i = 0; i < selection->variables.count; i++) {
        const PartialType *type =
            port_type(selection->model->variables.items[selection->variables.items[i].index].port);
        Region *region = &arguments->regions[arguments->first.variables + i];
        if (!region->dtype && type->dtype && shape_count(&type->shape) >= 0)
            region_dense(region, NULL, type->dtype, &type->shape);
    }
}

static void release_plan(void *plan) {
    plan_release(plan);
}

const Procedure *call_procedure(const fusel_call *call, const fusel_tensor *inputs) {
    const Division *division = call->selection->division;
    return division && division_applies(division, inputs) ? division->procedure : call->procedure;
}

bool plan_keep_in(Context *cx, Plan *plan) {
    plan->cx.error = cx->error;
    return context_defer(cx, release_plan, plan);
}

bool frame_plan(Frame *frame, const fusel_tensor *inputs, Plan *plan) {
    if (!frame_load(frame, inputs, NULL, DATA_OPTIONAL)) return false;
    assume_declared_types(&frame->arguments);
    bool made = plan_make(plan, &frame->arguments, &frame->error);
    if (!made) plan_release(plan);
    return made;
}

fusel_status call_plan(fusel_call *call, const fusel_tensor *inputs, Plan *plan) {
    OWN_THREAD_STATE(NULL);
    Frame *frame = call_enter(call);
    return frame ? call_leave(call, frame, frame_plan(frame, inputs, plan)) : OUT_OF_MEMORY();
}
