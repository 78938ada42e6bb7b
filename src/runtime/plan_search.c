/* Finds a plan that holds for a run's arguments, or makes one. */
#include "runtime/frame.h"

/* Random sizes seldom make so many even steps. */
enum { FEWEST_STEPS_IN_PASSING = 2 };

/* A first run that has spent this long on planning waits for no more compilers. */
enum { PATIENCE_NANOSECONDS = 500000000 };

/* `flag` is whatever else the plan depends on. */
static int64_t *put_region(int64_t *word, const Region *region, const Shape *shape, int64_t flag) {
    *word++ = region->dtype | shape->rank << 8 | region->dense << 16 | flag << 17;
    for (int axis = 0; axis < shape->rank; axis++) {
        *word++ = shape->dims[axis];
        if (!region->dense) *word++ = region->strides[axis];
    }
    return word;
}

/* A dense output has no part in the key, so one plan serves whether the caller or the run provides it. With a
 * bucket, it is the key of the plan to borrow. */
static void make_key(Frame *frame, const Bucket *bucket) {
    const Arguments *arguments = &frame->arguments;
    SlotNumbers first = arguments->first;
    int64_t *word = frame->key.words;
    *word++ = (intptr_t)(arguments->selection->like ? arguments->selection->like : arguments->selection);
    for (int slot = 0; slot < first.outputs; slot++) {
        const Region *region = &arguments->regions[slot];
        if (bucket && feed_live_axis(arguments, slot, *bucket) >= 0) {
            Shape shape = feed_shape_in(arguments, slot, *bucket);
            int64_t kind = 2 * (bucket->rows.batch != 0) + (bucket->live.extent < bucket->live.capacity);
            word = put_region(word, region, &shape, kind);
        } else {
            bool is_bound = slot >= first.variables && slot_variable(arguments, slot)->bound;
            word = put_region(word, region, &region->shape, is_bound);
        }
    }
    for (int slot = first.outputs; slot < first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        if (region->dtype && (!region->dense || arguments->homes[slot] != slot))
            word = put_region(word, region, &region->shape, arguments->homes[slot]);
        else
            *word++ = 0;
    }
    for (int slot = 0; arguments->room_uses && slot < first.variables; slot++)
        *word++ = arguments->room_uses[slot].length * MAX_RANK + arguments->room_uses[slot].axis;
    frame->key.length = (size_t)(word - frame->key.words);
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

/* For the frame's key: a plan that holds, or one that serves the borrower. NULL if there is none, or if the
 * arguments are refused. */
static CachedPlan *search_cache(Frame *frame, PlanCache *cache, const Borrower *borrower) {
    for (CachedPlan *entry = NULL;
         !frame->error.status && (entry = plan_cache_next(cache, frame->key, entry));) {
        if (borrower ? live_plan_serves(&entry->plan, borrower, &frame->error)
                     : entry != frame->current && plan_holds(frame, &entry->plan)) {
            plan_cache_touch(cache, entry);
            return entry;
        }
        if (frame->error.status) cached_plan_drop(entry);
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

static CachedPlan *find_lender(Frame *frame, PlanCache *cache, const Borrower *borrower) {
    make_key(frame, &borrower->bucket);
    CachedPlan *entry = search_cache(frame, cache, borrower);
    if (entry || frame->error.status) return entry;
    entry = cached_plan_new(frame->key, &frame->error);
    return keep_if_made(frame, cache, entry, entry && live_plan_make(&entry->plan, borrower, &frame->error));
}

/* For an entry that has been lowered. */
static bool borrow_or_finish(Frame *frame, PlanCache *cache, CachedPlan *entry) {
    for (BucketKind kind = 0; kind < BUCKET_KINDS && !entry->lender && !frame->error.status; kind++) {
        Context scratch = {.error = &frame->error};
        Borrower borrower;
        CachedPlan *lender = borrower_start(&scratch, &borrower, &entry->plan, &frame->arguments, kind)
                                 ? find_lender(frame, cache, &borrower)
                                 : NULL;
        context_release(&scratch);
        if (lender) cached_plan_borrow(entry, lender, borrower.bucket);
    }
    return entry->lender || (!frame->error.status && plan_finish(&entry->plan, &frame->arguments));
}

static CachedPlan *make_plan(Frame *frame, PlanCache *cache) {
    CachedPlan *entry = cached_plan_new(frame->key, &frame->error);
    frame->arguments.is_urgent |=
        cache->has_served || frame->current || cache->planning_nanoseconds > PATIENCE_NANOSECONDS;
    return keep_if_made(frame, cache, entry,
                        entry && plan_lower(&entry->plan, &frame->arguments, &frame->error) &&
                            borrow_or_finish(frame, cache, entry));
}

void frame_stock_cache(Frame *frame, PlanCache *cache) {
    make_key(frame, NULL);
    CachedPlan *entry = search_cache(frame, cache, NULL);
    cached_plan_drop(entry || frame->error.status ? entry : make_plan(frame, cache));
}

static CachedPlan *plan_anew(Frame *frame, PlanCache *cache) {
    double start = clock_seconds();
    CachedPlan *entry = frame_plan_ahead(frame, cache) ? search_cache(frame, cache, NULL) : NULL;
    if (!entry && !frame->error.status) entry = make_plan(frame, cache);
    cache->planning_nanoseconds += (int64_t)((clock_seconds() - start) * 1e9);
    return entry;
}

bool frame_search_plan(Frame *frame, PlanCache *cache) {
    CachedPlan *current = frame->current;
    make_key(frame, NULL);
    if (current && plan_key_equal(current->key, frame->key) && plan_holds(frame, &current->plan)) return true;
    frame_note_lengths(frame);
    CachedPlan *entry = search_cache(frame, cache, NULL);
    if (!entry && !frame->error.status) entry = plan_anew(frame, cache);
    if (!entry) return false;
    cached_plan_drop(current);
    frame->current = entry;
    return true;
}
