#include "runtime/profile.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/memory.h"
#include "explain/timings.h"
#include "runtime/status.h"

/* A profile that is left on in a service stops growing here. */
enum { MOST_TIMES = 1 << 20, MOST_PLAN_BYTES = 256 << 20 };

typedef struct HeldPlan {
    CachedPlan *plan;
    int number;
} HeldPlan;

typedef struct HeldOperator {
    const Origin *origin;
    int number;
} HeldOperator;

struct fusel_profile {
    pthread_mutex_t lock;
    Context cx;
    Error error;
    double start;
    Timings timings;
    Map held; /* by the address of the CachedPlan, or of a host operator's Origin */
    size_t plan_bytes;
};

fusel_status fusel_profile_new(fusel_profile **profile) {
    if (!profile) return NULL_ARGUMENT();
    if (!(*profile = memory_allocate(sizeof **profile))) return OUT_OF_MEMORY();
    **profile =
        (fusel_profile){PTHREAD_MUTEX_INITIALIZER, {.error = &(*profile)->error}, .start = clock_seconds()};
    return FUSEL_OK;
}

void fusel_profile_free(fusel_profile *profile) {
    if (!profile) return;
    context_release(&profile->cx);
    pthread_mutex_destroy(&profile->lock);
    memory_free(profile);
}

/* glibc 2.17, for which the wheel is built, has no gettid. */
static int thread_number(void) {
    return (int)syscall(SYS_gettid);
}

static void let_go(void *plan) {
    cached_plan_drop(plan);
}

/* NULL if there is no room for another plan. */
static const HeldPlan *hold(fusel_profile *profile, CachedPlan *plan) {
    Context *cx = &profile->cx;
    HeldPlan *held = map_get(&profile->held, &plan, sizeof plan);
    if (held || profile->plan_bytes > MOST_PLAN_BYTES || !(held = NEW(cx, HeldPlan))) return held;
    *held = (HeldPlan){plan, profile->timings.plans.count};
    plan->holders++;
    profile->plan_bytes += plan->plan.cx.bytes;
    bool kept =
        context_defer(cx, let_go, plan) &&
        LIST_PUSH(cx, profile->timings.plans, (TimedPlan){plan->plan.graph, plan->plan.schedule, NULL}) &&
        map_put(cx, &profile->held, &held->plan, sizeof plan, held);
    return kept ? held : NULL;
}

/* A kernel's launches that follow each other are timed as one. A bundle counts for its first kernel. */
static void add_kernels(fusel_profile *profile, const HeldPlan *held, const double *launch_times) {
    const Schedule *schedule = held->plan->plan.schedule;
    const Launch *launches = schedule->launches.items;
    int thread = thread_number();
    for (int first = 0, end = 0; first < schedule->launches.count; first = end) {
        while (end < schedule->launches.count && launches[end].kernel == launches[first].kernel)
            end = bundle_end(schedule, end);
        KernelTime time = {held->number, launches[first].kernel, thread, launch_times[first] - profile->start,
                           launch_times[end] - launch_times[first]};
        if (!LIST_PUSH(&profile->cx, profile->timings.times, time)) return;
    }
}

void profile_add_run(fusel_profile *profile, CachedPlan *plan, const double *launch_times) {
    lock_take(&profile->lock);
    bool has_room = context_ok(&profile->cx) && profile->timings.times.count < MOST_TIMES;
    const HeldPlan *held = has_room ? hold(profile, plan) : NULL;
    if (held) add_kernels(profile, held, launch_times);
    lock_give(&profile->lock);
}

/* The operator's number among the plans, or NULL. */
static const int *number_operator(fusel_profile *profile, const Origin *origin) {
    Context *cx = &profile->cx;
    HeldOperator *held = map_get(&profile->held, &origin, sizeof origin);
    if (held || !(held = NEW(cx, HeldOperator))) return held ? &held->number : NULL;
    *held = (HeldOperator){origin, profile->timings.plans.count};
    bool kept = LIST_PUSH(cx, profile->timings.plans, (TimedPlan){.host_operator = origin}) &&
                map_put(cx, &profile->held, &held->origin, sizeof origin, held);
    return kept ? &held->number : NULL;
}

void profile_add_operator(fusel_profile *profile, const Origin *origin, double start) {
    KernelTime time = {.start = start - profile->start, .duration = clock_seconds() - start};
    time.thread = thread_number();
    lock_take(&profile->lock);
    bool has_room = context_ok(&profile->cx) && profile->timings.times.count < MOST_TIMES;
    const int *number = has_room ? number_operator(profile, origin) : NULL;
    if (number) time.plan = *number;
    if (number) (void)LIST_PUSH(&profile->cx, profile->timings.times, time);
    lock_give(&profile->lock);
}

fusel_status fusel_profile_report(fusel_profile *profile, const char *format, char **text) {
    if (text) *text = NULL;
    if (!profile || !format || !text) return NULL_ARGUMENT();
    OWN_THREAD_STATE(NULL);
    lock_take(&profile->lock);
    Error error = profile->error;
    Context cx = {.error = &error};
    const char *report = error.status ? NULL : explain_timings(&cx, &profile->timings, format);
    lock_give(&profile->lock);
    fusel_status status = status_give_text(report, &error, text);
    context_release(&cx);
    return status;
}
