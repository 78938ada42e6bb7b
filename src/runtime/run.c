/* One run: find the plan, get all memory, run the engine, and only then hand out what is new. */
#include "runtime/run.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "lower/division.h"
#include "runtime/call.h"
#include "runtime/procedure/course.h"
#include "runtime/profile.h"
#include "runtime/queued_run.h"
#include "runtime/status.h"
#include "runtime/steady.h"

/* A larger workspace is borrowed from a host that lends memory, and so is not held between runs. */
enum { LARGEST_KEPT_WORKSPACE = 1 << 20 };

typedef struct Running {
    Frame *frame;
    const Plan *plan;
    fusel_tensor *outputs;
    const fusel_host *host;
} Running;

/* Whether the run has to get this slot's memory. */
static bool is_fresh(const Running *running, int slot) {
    SlotNumbers first = running->frame->arguments.first;
    return running->plan->results[slot] &&
           (slot >= first.replacements || !running->outputs[slot - first.outputs].dtype);
}

/* Describes the fresh slots and checks the others. Adds the bytes that the fresh ones need. */
static bool size_results(const Running *running, int64_t *bytes) {
    const Arguments *arguments = &running->frame->arguments;
    for (int slot = arguments->first.outputs; slot < arguments->first.count; slot++) {
        const Node *result = running->plan->results[slot];
        Region *region = &arguments->regions[slot];
        if (!result) continue;
        Shape own;
        const Shape *shape = &result->shape;
        if (running->plan->bucket.live.extent)
            own = borrowed_result_shape(running->plan, result), shape = &own;
        if (is_fresh(running, slot)) {
            region_dense(region, NULL, result->dtype, shape);
            if (__builtin_add_overflow(*bytes, region_bytes(region), bytes)) *bytes = INT64_MAX;
        } else if (!region_check_fits(region, result->dtype, shape, slot_subject(arguments, slot),
                                      &running->frame->error)) {
            return false;
        }
    }
    return true;
}

static bool is_borrowed(const Running *running, int slot) {
    return running->host->allocate && slot < running->frame->arguments.first.replacements;
}

static bool allocate_results(const Running *running) {
    Frame *frame = running->frame;
    const Arguments *arguments = &frame->arguments;
    for (int slot = arguments->first.outputs; slot < arguments->first.count; slot++) {
        if (!is_fresh(running, slot)) continue;
        Region *region = &arguments->regions[slot];
        if (is_borrowed(running, slot)) {
            region->location = frame_lent_location(frame);
            if (!storage_borrow(running->host, slot - arguments->first.outputs, region, &frame->error))
                return false;
        } else {
            Location location = slot >= arguments->first.replacements ? frame_location(frame) : (Location){0};
            if (!storage_allocate_region(region, location, &frame->error)) return false;
        }
        arguments->slots[slot] = region->start;
    }
    return true;
}

static void free_results(const Running *running) {
    const Arguments *arguments = &running->frame->arguments;
    for (int slot = arguments->first.outputs; slot < arguments->first.count; slot++)
        if (is_fresh(running, slot) && !is_borrowed(running, slot))
            storage_free_region(&arguments->regions[slot]);
}

static void hand_over_results(const Running *running) {
    const Arguments *arguments = &running->frame->arguments;
    for (int slot = arguments->first.outputs; slot < arguments->first.count; slot++) {
        if (!is_fresh(running, slot)) continue;
        if (slot < arguments->first.replacements)
            region_to_tensor(&arguments->regions[slot], &running->outputs[slot - arguments->first.outputs]);
        else
            variable_replace(slot_variable(arguments, slot), &arguments->regions[slot], false);
    }
}

static bool find_workspace(const Running *running, char **workspace) {
    int64_t bytes = running->plan->schedule->workspace_bytes;
    Frame *frame = running->frame;
    if (!running->host->allocate || bytes <= LARGEST_KEPT_WORKSPACE) {
        if (!reserve_at_least(&frame->root->workspace, bytes, &frame->error)) return false;
        *workspace = frame->root->workspace.memory;
        return true;
    }
    Region region;
    region_dense(&region, NULL, FUSEL_UINT8, &(Shape){1, {bytes + CACHE_LINE}});
    if (!storage_borrow(running->host, -1, &region, &frame->error)) return false;
    *workspace = region.start + -(uintptr_t)region.start % CACHE_LINE;
    return true;
}

static void admit_changes(Error *error) {
    static const char note[] = "; variables or inputs that the run updates have already been changed";
    size_t length = MIN(strlen(error->message), sizeof error->message - sizeof note);
    memcpy(error->message + length, note, sizeof note);
}

static bool run_profiled(const Running *running, const Executable *executable, Run *run) {
    Frame *frame = running->frame;
    int launches = running->plan->schedule->launches.count;
    if (!reserve_at_least(&frame->launch_times, (launches + 1) * (int64_t)sizeof(double), &frame->error))
        return false;
    run->launch_times = (double *)frame->launch_times.memory;
    if (!frame->arguments.model->options.engine->run(executable, run)) return false;
    run->launch_times[launches] = clock_seconds();
    profile_add_run(running->host->profile, cached_plan_owner(frame->current), run->launch_times);
    return true;
}

static bool run_on_host(const Running *running, int64_t snapshot_bytes, bool *changed) {
    Frame *frame = running->frame;
    const fusel_options *options = &frame->arguments.model->options;
    const Executable *executable = &running->plan->executable;
    if (executable->promotion) executable = options->engine->promote(executable);
    Run run = {frame->arguments.slots,    frame->positions,
               .threads = frame->threads, .interrupt = running->host->interrupt,
               .error = &frame->error,    .live_extent = running->plan->bucket.live.extent};
    int64_t scratch_bytes = round_up(executable->scratch_bytes, CACHE_LINE) * run.threads.count;
    if (!frame_take_snapshots(frame, snapshot_bytes) || !find_workspace(running, &run.workspace) ||
        !reserve_at_least(&frame->root->scratch, scratch_bytes, &frame->error))
        return false;
    run.scratch = frame->root->scratch.memory;
    bool done = running->host->profile ? run_profiled(running, executable, &run)
                                       : options->engine->run(executable, &run);
    *changed = run.launches_started > running->plan->first_update;
    return done;
}

static bool run_plan(const Running *running, bool *changed) {
    Frame *frame = running->frame;
    int64_t snapshot_bytes = 0;
    if ((frame_has_queue(frame) && !queued_run_begin(frame)) || !frame_find_overlaps(frame, &snapshot_bytes))
        return false;
    int64_t bytes = running->plan->schedule->workspace_bytes + snapshot_bytes;
    if (!size_results(running, &bytes) ||
        !storage_check_limit(bytes, frame->arguments.model->options.memory_limit, &frame->error))
        return false;
    if (!allocate_results(running) ||
        !(frame_has_queue(frame) ? queued_run_plan(frame, running->host, changed)
                                 : run_on_host(running, snapshot_bytes, changed))) {
        free_results(running);
        return false;
    }
    hand_over_results(running);
    return true;
}

/* A plan that like segments share names the nodes of the one that it was made for. */
static bool blame_own_node(Frame *frame, const Selection *maker) {
    const Selection *own = frame->arguments.selection;
    for (int i = 0; maker != own && i < own->nodes.count; i++)
        if (error_move(&frame->error, &maker->nodes.items[i]->origin, &own->nodes.items[i]->origin)) break;
    return false;
}

static bool run_whole(Frame *frame, PlanCache *cache, const fusel_tensor *inputs, fusel_tensor *outputs,
                      const fusel_host *host, bool *changed) {
    if (!frame_load(frame, inputs, outputs, DATA_REQUIRED) ||
        (host->growth && !frame_take_rooms(frame, inputs, host->growth)) || !frame_find_plan(frame, cache))
        return false;
    const Plan *plan = &frame->current->plan;
    bool wrote = false, done = run_plan(&(Running){frame, plan, outputs, host}, &wrote);
    *changed |= wrote;
    if (done && host->growth) frame_report_growth(frame, inputs, outputs, host->growth);
    return done || blame_own_node(frame, plan->selection);
}

static bool run_procedure(Frame *frame, const Procedure *procedure, PlanCache *cache,
                          const fusel_tensor *inputs, fusel_tensor *outputs, const fusel_host *host,
                          bool *changed) {
    Course *course = course_begin(frame, procedure, cache, host);
    bool done = course && course_run(course, inputs, outputs);
    *changed |= course && course->changed;
    return done;
}

bool frame_run(Frame *frame, PlanCache *cache, const fusel_tensor *inputs, fusel_tensor *outputs,
               const fusel_host *host, bool *changed) {
    frame->threads = run_threads(&frame->arguments.model->options, host);
    if (++frame->runs % RUNS_BETWEEN_TRIMS == 0) frame_trim(frame);
    const Division *division = frame->arguments.selection->division;
    if (division && division_applies(division, inputs))
        return run_procedure(frame, division->procedure, cache, inputs, outputs, host, changed);
    return run_whole(frame, cache, inputs, outputs, host, changed);
}

/* Clears what the run is to set. Returns whether anything can grow. */
static bool start_growth(const fusel_call *call, const fusel_tensor *outputs, fusel_growth *growth) {
    for (int i = 0; i < call->selection->feeds.count; i++) growth[i].continued = false;
    for (int i = 0; i < call->selection->fetches.count; i++)
        if (outputs[i].dtype) return false;
    return call->model->options.engine->device == FUSEL_HOST;
}

static fusel_status run_call(fusel_call *call, const fusel_tensor *inputs, fusel_tensor *outputs,
                             const fusel_host *host) {
    Frame *frame = call_enter(call);
    if (!frame) return OUT_OF_MEMORY();
    if (host->has_stream) frame->device.queue.stream = host->stream;
    bool changed = false;
    bool done = call->procedure
                    ? run_procedure(frame, call->procedure, &call->cache, inputs, outputs, host, &changed)
                    : frame_run(frame, &call->cache, inputs, outputs, host, &changed);
    if (done && !call->cache.has_served) call->cache.has_served = true;
    if (!done && changed) admit_changes(&frame->error);
    return call_leave(call, frame, done);
}

fusel_status fusel_run(fusel_call *call, const fusel_tensor *inputs, fusel_tensor *outputs,
                       const fusel_host *host) {
    if (!call || (!inputs && call->selection->feeds.count) || (!outputs && call->selection->fetches.count))
        return NULL_ARGUMENT();
    fusel_host lent = {0};
    if (host && host->size < offsetof(fusel_host, user))
        return status_fail(FUSEL_MISUSE, "the host's size must be set to sizeof(fusel_host)");
    /* A host that was built against an older header has fewer fields. */
    if (host) memcpy(&lent, host, MIN(host->size, sizeof *host));
    if (lent.profile && call->model->options.engine->device != FUSEL_HOST)
        return status_fail(FUSEL_UNSUPPORTED, "only an engine that runs on the CPU can be profiled");
    if (lent.growth && !start_growth(call, outputs, lent.growth)) lent.growth = NULL;
    OWN_THREAD_STATE(lent.interrupt);
    fusel_status status = steady_enter(&call);
    if (status) return status;
    status = run_call(call, inputs, outputs, &lent);
    steady_leave(call->model);
    return status;
}
