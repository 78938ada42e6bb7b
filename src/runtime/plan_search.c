/* Finds a plan that holds for a run's arguments, or makes one. */
#include "runtime/frame.h"

/* Random sizes seldom make so many even steps. */
enum { FEWEST_STEPS_IN_PASSING = 2 };

/* A first run that has spent this long on planning waits for no more compilers. */
enum { PATIENCE_NANOSECONDS = 500000000 };

/* `flag` is whatever else the plan depends on. */
static int64_t *put_region(int64_t *word, const Region *region, int64_t flag) {
    *word++ = region->dtype | region->shape.rank << 8 | region->dense << 16 | flag << 17;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        *word++ = region->shape.dims[axis];
        if (!region->dense) *word++ = region->strides[axis];
    }
    return word;
}

/* A dense output has no part in the key, so one plan serves whether the caller or the run provides it. A
 * live extent is there as its capacity, and then once more at the end. */
static void make_key(Frame *frame) {
    const Arguments *arguments = &frame->arguments;
    SlotNumbers first = arguments->first;
    int64_t *word = frame->key.words;
    *word++ = (intptr_t)(arguments->selection->like ? arguments->selection->like : arguments->selection);
    for (int slot = 0; slot < first.outputs; slot++) {
        int axis = feed_live_axis(arguments, slot, frame->live);
        int64_t *dims = word + 1;
        word = put_region(word, &arguments->regions[slot],
                          slot < first.variables ? axis >= 0 : slot_variable(arguments, slot)->bound);
        if (axis >= 0) dims[axis] = frame->live.capacity;
    }
    for (int slot = first.outputs; slot < first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        if (region->dtype && (!region->dense || arguments->homes[slot] != slot))
            word = put_region(word, region, arguments->homes[slot]);
        else
            *word++ = 0;
    }
    for (int slot = 0; arguments->room_uses && slot < first.variables; slot++)
        *word++ = arguments->room_uses[slot].length * MAX_RANK + arguments->room_uses[slot].axis;
    *word++ = frame->live.extent;
    frame->key.length = (size_t)(word - frame->key.words);
}

/* A plan for a capacity has no extent at the end of its key. */
static PlanKey key_for(Frame *frame, bool is_live) {
    frame->key.words[frame->key.length - 1] = is_live ? 0 : frame->live.extent;
    return frame->key;
}

static bool plan_holds(Frame *frame, const Plan *plan) {
    const Bind *bind = plan->graph->bind;
    int registers = bind_register_count(bind), needed = registers + bind_position_count(bind);
    if (!needed) return true;
    if (needed > frame->register_capacity) {
        frame->registers = NEW_ARRAY(&frame->cx, Scalar, 2 * (size_t)needed);
        frame->register_capacity = frame->registers ? 2 * needed : 0;
        if (!frame->registers) return false;
    }
    int read_count = 0;
    const int *read = bind_slots_read(bind, &read_count);
    for (int i = 0; i < read_count; i++)
        if (!frame->arguments.fetch(frame, read[i]) || !frame->arguments.slots[read[i]]) return false;
    frame->positions = &frame->registers[registers].as_INT64;
    return bind_replay(bind,
                       &(Replay){frame->arguments.slots, frame->registers, frame->positions, &frame->error});
}

static bool serves(Frame *frame, const Plan *plan, const Plan *exact) {
    bool is_proven = !plan->live.step || live_plan_is_proven(plan, frame->live.extent) ||
                     (exact && live_plan_prove(plan, exact, &frame->arguments, frame->live, &frame->error));
    return is_proven && plan_holds(frame, plan);
}

/* NULL if there is none, or if the arguments are refused. With `exact`, it proves what is not yet proven. */
static CachedPlan *search_cache(Frame *frame, PlanCache *cache, bool is_live, const Plan *exact) {
    if (frame->error.status || (is_live && !frame->live.extent)) return NULL;
    for (CachedPlan *entry = NULL; (entry = plan_cache_next(cache, key_for(frame, is_live), entry));) {
        if ((exact || entry != frame->current) && serves(frame, &entry->plan, exact)) {
            plan_cache_touch(cache, entry);
            return entry;
        }
        if (!frame->error.status) continue;
        cached_plan_drop(entry);
        break;
    }
    return NULL;
}

/* Lets go of the entry unless it is made, and holds. */
static CachedPlan *keep_if_made(Frame *frame, PlanCache *cache, CachedPlan *entry, bool made) {
    if (made) entry->is_passing = frame->trend.steps >= FEWEST_STEPS_IN_PASSING;
    if (made && plan_cache_add(cache, entry, &frame->error) &&
        (plan_holds(frame, &entry->plan) ||
         error_set(&frame->error, FUSEL_INVALID, "an input changed while the run was being planned")))
        return entry;
    cached_plan_drop(entry);
    return NULL;
}

static CachedPlan *find_live_plan(Frame *frame, PlanCache *cache, const Plan *exact) {
    CachedPlan *entry = search_cache(frame, cache, true, exact);
    if (entry || frame->error.status) return entry;
    entry = cached_plan_new(key_for(frame, true), &frame->error);
    return keep_if_made(
        frame, cache, entry,
        entry && live_plan_make(&entry->plan, exact, &frame->arguments, frame->live, &frame->error));
}

static CachedPlan *make_plan(Frame *frame, PlanCache *cache) {
    CachedPlan *exact = cached_plan_new(key_for(frame, false), &frame->error);
    frame->arguments.is_urgent |=
        cache->has_served || frame->current || cache->planning_nanoseconds > PATIENCE_NANOSECONDS;
    bool lowered = exact && plan_lower(&exact->plan, &frame->arguments, &frame->error);
    CachedPlan *live = lowered && frame->live.extent ? find_live_plan(frame, cache, &exact->plan) : NULL;
    exact = keep_if_made(frame, cache, exact,
                         lowered && !live && !frame->error.status &&
                             plan_finish(&exact->plan, &frame->arguments));
    return live ? live : exact;
}

static CachedPlan *recall_plan(Frame *frame, PlanCache *cache) {
    CachedPlan *entry = search_cache(frame, cache, true, NULL);
    return entry ? entry : search_cache(frame, cache, false, NULL);
}

static void find_key(Frame *frame) {
    frame->live = choose_live_extent(&frame->arguments);
    make_key(frame);
}

void frame_stock_cache(Frame *frame, PlanCache *cache) {
    find_key(frame);
    CachedPlan *entry = recall_plan(frame, cache);
    cached_plan_drop(entry || frame->error.status ? entry : make_plan(frame, cache));
}

static CachedPlan *plan_anew(Frame *frame, PlanCache *cache) {
    double start = clock_seconds();
    CachedPlan *entry = frame_plan_ahead(frame, cache) ? recall_plan(frame, cache) : NULL;
    if (!entry && !frame->error.status) entry = make_plan(frame, cache);
    cache->planning_nanoseconds += (int64_t)((clock_seconds() - start) * 1e9);
    return entry;
}

bool frame_search_plan(Frame *frame, PlanCache *cache) {
    CachedPlan *current = frame->current;
    find_key(frame);
    if (current && plan_key_equal(current->key, key_for(frame, current->plan.live.step)) &&
        serves(frame, &current->plan, NULL))
        return true;
    frame_note_lengths(frame);
    CachedPlan *entry = recall_plan(frame, cache);
    if (!entry && !frame->error.status) entry = plan_anew(frame, cache);
    if (!entry) return false;
    cached_plan_drop(current);
    frame->current = entry;
    return true;
}
