/* A prepared call, and what the command and the tests need of it beyond the C API. */
#ifndef FUSEL_RUNTIME_CALL_H
#define FUSEL_RUNTIME_CALL_H

#include "explain/outline.h"
#include "lower/procedure.h"
#include "runtime/frame.h"

/* As fusel_prepare takes them. */
typedef struct CallNames {
    const char *const *feeds, *const *fetches, *const *targets;
} CallNames;

struct fusel_call {
    Context cx;
    fusel_model *model;
    const Selection *selection;
    const Procedure *procedure; /* NULL if one plan runs it */
    PlanCache cache;            /* for all of its segments */
    pthread_mutex_t idle_lock;
    Frame *idle;   /* as many as have ever run at once */
    unsigned runs; /* under the lock */
    struct {
        CallNames names;
        int64_t generation;    /* of the values that it was selected with */
        fusel_call *successor; /* runs in its place once one of those has been replaced */
    } steady;
};

/* NULL on failure. */
fusel_call *call_new(fusel_model *model, CallNames names, Error *error);
/* Frees its frames and plans. Nothing may be running it. */
void call_forget_runs(fusel_call *call);

/* A frame with no error and the call's variables locked, or NULL when memory runs out, or on an interrupt. */
Frame *call_enter(fusel_call *call);
/* Gives the frame back. If the work failed, reports the frame's error. */
fusel_status call_leave(fusel_call *call, Frame *frame, bool succeeded);

/* Makes a plan outside the cache, with dense outputs. An input needs data only if a shape depends on it, and
 * a variable with no value has its declared type if that is complete. On success, use plan_release. */
fusel_status call_plan(fusel_call *call, const fusel_tensor *inputs, Plan *plan);
/* The same for any frame, with the error left there. */
bool frame_plan(Frame *frame, const fusel_tensor *inputs, Plan *plan);
/* Releases such a plan with the context, and gives it the context's place for errors. */
bool plan_keep_in(Context *cx, Plan *plan);
/* After frame_plan: adds entries for the feeds that are live or can grow. */
bool outline_feeds(Context *cx, const Frame *frame, const Plan *plan, int depth, Outline *outline);
/* Its own, or that of a division that applies to these inputs; NULL if one plan runs it. */
const Procedure *call_procedure(const fusel_call *call, const fusel_tensor *inputs);
/* Plans the segments of a call that has a procedure, in `cx`. No input needs data. */
fusel_status call_survey(Context *cx, fusel_call *call, const fusel_tensor *inputs, Outline *outline);

static inline int64_t call_plans_made(const fusel_call *call) {
    return call->cache.plans_made;
}

#endif
