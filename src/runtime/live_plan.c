#include "runtime/live_plan.h"

#include "base/numbers.h"
#include "schedule/live.h"

/* Where a capacity has more extents than this, a run takes far longer than a proof. */
enum { MOST_PROVEN = 1024 };

static int open_axis(const Arguments *arguments, int slot) {
    const Region *region = &arguments->regions[slot];
    int axis = region->dense && region->count ? live_axis(&region->shape) : -1;
    if (axis < 0) return -1;
    const Shape *declared = &port_type(arguments->selection->feeds.items[slot].port)->shape;
    return declared->rank != region->shape.rank || declared->dims[axis] == FUSEL_UNKNOWN ? axis : -1;
}

int feed_live_axis(const Arguments *arguments, int slot, LiveExtent live) {
    int axis = live.extent && slot < arguments->first.variables ? open_axis(arguments, slot) : -1;
    return axis >= 0 && arguments->regions[slot].shape.dims[axis] == live.extent ? axis : -1;
}

static bool allows_live_extent(const Arguments *arguments) {
    const fusel_options *options = &arguments->model->options;
    for (int slot = arguments->first.outputs; slot < arguments->first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        if (region->dtype && (!region->dense || arguments->homes[slot] != slot)) return false;
    }
    return !arguments->room_uses && options->engine->target()->has_live_extents &&
           pass_enabled(options->disabled, PASS_LIVE_EXTENTS);
}

LiveExtent choose_live_extent(const Arguments *arguments) {
    int64_t extent = 0, most = 0;
    for (int slot = 0; slot < arguments->first.variables; slot++) {
        const Region *region = &arguments->regions[slot];
        int axis = region->count > most ? open_axis(arguments, slot) : -1;
        if (axis < 0) continue;
        extent = region->shape.dims[axis];
        most = region->count;
    }
    LiveExtent live = {extent, live_capacity(extent)};
    return live.extent < live.capacity && allows_live_extent(arguments) ? live : (LiveExtent){0};
}

/* A live feed has no data there, since the run's is too short. */
static bool stretch_arguments(Context *scratch, Arguments *arguments, LiveExtent live) {
    size_t count = (size_t)arguments->first.count;
    Region *regions = context_copy(scratch, arguments->regions, count, sizeof *regions);
    void **slots = context_copy(scratch, arguments->slots, count, sizeof *slots);
    if (!regions || !slots) return false;
    for (int slot = 0; slot < arguments->first.variables; slot++) {
        int axis = feed_live_axis(arguments, slot, live);
        if (axis < 0) continue;
        Shape shape = regions[slot].shape;
        shape.dims[axis] = live.capacity;
        region_dense(&regions[slot], slots[slot] = NULL, regions[slot].dtype, &shape);
    }
    for (int slot = arguments->first.outputs; slot < arguments->first.replacements; slot++)
        regions[slot].dtype = FUSEL_NO_DTYPE;
    arguments->regions = regions;
    arguments->slots = slots;
    return true;
}

static bool is_cut_short(Context *scratch, const Plan *exact, const Plan *plan, SlotNumbers first,
                         LiveExtent live) {
    if (!bind_programs_alike(exact->graph->bind, plan->graph->bind) ||
        !graph_is_cut_short(scratch, (RootedGraph){exact->graph, exact->results, first.count},
                            (RootedGraph){plan->graph, plan->results, first.count}, live, !plan->schedule))
        return false;
    for (int slot = 0; slot < first.count; slot++)
        if ((slot < first.outputs || slot >= first.replacements) && plan->results[slot] &&
            plan->results[slot]->is_live)
            return false;
    return true;
}

static bool admit(const Plan *plan, int64_t extent) {
    if (extent % plan->live.step) return false;
    plan->live.proven[extent % plan->live.room] = extent;
    return true;
}

static bool make_at_capacity(Context *scratch, Plan *plan, const Plan *exact, Arguments arguments,
                             LiveExtent live) {
    if (!stretch_arguments(scratch, &arguments, live) || !plan_lower(plan, &arguments, scratch->error) ||
        !is_cut_short(scratch, exact, plan, arguments.first, live))
        return false;
    plan->graph->live_capacity = live.capacity;
    plan->live.room = MIN(live.capacity - live_least_extent(live.capacity), MOST_PROVEN);
    plan->live.proven = NEW_ARRAY(&plan->cx, _Atomic int64_t, plan->live.room);
    if (!plan->live.proven || !plan_finish(plan, &arguments)) return false;
    plan->live.step = schedule_live_step(plan->schedule);
    return admit(plan, live.extent);
}

bool live_plan_make(Plan *plan, const Plan *exact, const Arguments *arguments, LiveExtent live,
                    Error *error) {
    Error refusal;
    error_clear(&refusal);
    Context scratch = {.error = &refusal};
    bool made = graph_may_be_live(exact->graph, live.extent) &&
                make_at_capacity(&scratch, plan, exact, *arguments, live);
    context_release(&scratch);
    plan->cx.error = NULL;
    /* These two would not come again, so they must not decide which plan runs. */
    if (refusal.status == FUSEL_NO_MEMORY || refusal.status == FUSEL_INTERRUPTED)
        return error_set(error, refusal.status, "%s", refusal.message);
    return made;
}

bool live_plan_prove(const Plan *plan, const Plan *exact, const Arguments *arguments, LiveExtent live,
                     Error *error) {
    Context scratch = {.error = error};
    bool serves = graph_may_be_live(exact->graph, live.extent) &&
                  is_cut_short(&scratch, exact, plan, arguments->first, live) && admit(plan, live.extent);
    context_release(&scratch);
    return serves;
}
