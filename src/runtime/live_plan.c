#include "runtime/live_plan.h"

#include "schedule/live.h"

static bool is_open(const Arguments *arguments, int slot, int axis) {
    const Region *region = &arguments->regions[slot];
    const Shape *declared = &port_type(arguments->selection->feeds.items[slot].port)->shape;
    return region->dense && region->count && axis >= 0 &&
           (declared->rank != region->shape.rank || declared->dims[axis] == FUSEL_UNKNOWN);
}

int feed_live_axis(const Arguments *arguments, int slot, Bucket bucket) {
    if (!bucket.live.extent || slot >= arguments->first.variables) return -1;
    const Region *region = &arguments->regions[slot];
    if (bucket.rows.batch) return region->dense && shape_has_rows(&region->shape, bucket.rows) ? 0 : -1;
    int axis = live_axis(&region->shape);
    return is_open(arguments, slot, axis) && region->shape.dims[axis] == bucket.live.extent ? axis : -1;
}

Shape feed_shape_in(const Arguments *arguments, int slot, Bucket bucket) {
    Shape shape = arguments->regions[slot].shape;
    int axis = feed_live_axis(arguments, slot, bucket);
    if (axis >= 0 && bucket.rows.batch) return shape_with_rows(&shape, 2, bucket.live.capacity);
    if (axis >= 0) shape.dims[axis] = bucket.live.capacity;
    return shape;
}

static bool allows_bucket(const Arguments *arguments) {
    const fusel_options *options = &arguments->model->options;
    for (int slot = arguments->first.outputs; slot < arguments->first.replacements; slot++) {
        const Region *region = &arguments->regions[slot];
        if (region->dtype && (!region->dense || arguments->homes[slot] != slot)) return false;
    }
    return !arguments->room_uses && options->engine->target()->has_live_extents &&
           pass_enabled(options->disabled, PASS_LIVE_EXTENTS);
}

/* NULL if no feed has such axes. */
static const Shape *largest_open_feed(const Arguments *arguments, BucketKind kind) {
    const Region *largest = NULL;
    for (int slot = 0; slot < arguments->first.variables; slot++) {
        const Region *region = &arguments->regions[slot];
        bool suits = kind == BUCKET_OF_ROWS ? region->shape.rank > 2 && is_open(arguments, slot, 0) &&
                                                  is_open(arguments, slot, 1)
                                            : is_open(arguments, slot, live_axis(&region->shape));
        if (suits && (!largest || region->count > largest->count)) largest = region;
    }
    return largest ? &largest->shape : NULL;
}

static RootedGraph rooted(const Plan *plan, const Arguments *arguments) {
    return (RootedGraph){plan->graph, plan->results, arguments->first.count};
}

static bool is_update(const Arguments *arguments, int slot) {
    return slot < arguments->first.outputs || slot >= arguments->first.replacements;
}

/* Only lowers the plan. */
static bool join_rows(Context *cx, Plan *plan, const Borrower *borrower, int64_t extent) {
    const Arguments *arguments = borrower->arguments;
    plan->results = NEW_ARRAY(cx, const Node *, arguments->first.count);
    if (!plan->results) return false;
    plan->graph =
        graph_join_rows(cx, rooted(borrower->exact, arguments), borrower->bucket.rows, extent, plan->results);
    return plan->graph && bind_start(plan->graph, NULL);
}

/* A variable must keep its shape, and bind would read feeds that have another. */
static bool start_with_rows(Context *scratch, Borrower *borrower, const Shape *feed) {
    const Arguments *arguments = borrower->arguments;
    const Plan *exact = borrower->exact;
    Rows rows = {feed->dims[0], feed->dims[1]};
    int64_t count = rows.batch * rows.length;
    borrower->bucket = (Bucket){{count, live_capacity(count)}, rows};
    for (int slot = 0; slot < arguments->first.count; slot++)
        if (is_update(arguments, slot) && exact->results[slot]) return false;
    for (int slot = arguments->first.variables; slot < arguments->first.outputs; slot++)
        if (shape_has_rows(&arguments->regions[slot].shape, rows)) return false;
    Plan joined = {0};
    if (count == 1 || exact->growths.count || !join_rows(scratch, &joined, borrower, count)) return false;
    borrower->graph = rooted(&joined, arguments);
    return bind_programs_alike(exact->graph->bind, joined.graph->bind);
}

static bool start_with_extent(Context *scratch, Borrower *borrower, const Shape *feed) {
    const Arguments *arguments = borrower->arguments;
    int64_t extent = feed->dims[live_axis(feed)];
    borrower->bucket = (Bucket){.live = {extent, live_capacity(extent)}};
    borrower->graph = rooted(borrower->exact, arguments);
    bool *is_live = extent < live_capacity(extent) ? NEW_ARRAY(scratch, bool, arguments->first.count) : NULL;
    for (int slot = 0; is_live && slot < arguments->first.variables; slot++)
        is_live[slot] = feed_live_axis(arguments, slot, borrower->bucket) >= 0;
    return is_live && graph_may_be_live(scratch, borrower->graph, is_live, borrower->bucket.live);
}

bool borrower_start(Context *scratch, Borrower *borrower, const Plan *exact, const Arguments *arguments,
                    BucketKind kind) {
    const Shape *feed = largest_open_feed(arguments, kind);
    *borrower = (Borrower){arguments, .exact = exact};
    return feed && allows_bucket(arguments) &&
           (kind == BUCKET_OF_ROWS ? start_with_rows : start_with_extent)(scratch, borrower, feed);
}

/* A live feed has no data there, since the run's is too short. */
static bool stretch_arguments(Context *scratch, Arguments *arguments, Bucket bucket) {
    size_t count = (size_t)arguments->first.count;
    Region *regions = context_copy(scratch, arguments->regions, count, sizeof *regions);
    void **slots = context_copy(scratch, arguments->slots, count, sizeof *slots);
    if (!regions || !slots) return false;
    for (int slot = 0; slot < arguments->first.variables; slot++) {
        if (feed_live_axis(arguments, slot, bucket) < 0) continue;
        Shape shape = feed_shape_in(arguments, slot, bucket);
        region_dense(&regions[slot], slots[slot] = NULL, regions[slot].dtype, &shape);
    }
    for (int slot = arguments->first.outputs; slot < arguments->first.replacements; slot++)
        regions[slot].dtype = FUSEL_NO_DTYPE;
    arguments->regions = regions;
    arguments->slots = slots;
    return true;
}

static bool is_cut_short(Context *scratch, const Borrower *borrower, const Plan *plan) {
    const Arguments *arguments = borrower->arguments;
    if (!bind_programs_alike(borrower->graph.graph->bind, plan->graph->bind) ||
        !graph_is_cut_short(scratch, borrower->graph, rooted(plan, arguments), borrower->bucket.live,
                            !plan->schedule))
        return false;
    for (int slot = 0; slot < arguments->first.count; slot++)
        if (is_update(arguments, slot) && plan->results[slot] && plan->results[slot]->is_live) return false;
    return true;
}

static bool lower_at_capacity(Context *scratch, Plan *plan, const Borrower *borrower) {
    Arguments arguments = *borrower->arguments;
    if (!borrower->bucket.rows.batch)
        return stretch_arguments(scratch, &arguments, borrower->bucket) &&
               plan_lower(plan, &arguments, scratch->error);
    plan_start(plan, &arguments, scratch->error);
    return join_rows(&plan->cx, plan, borrower, borrower->bucket.live.capacity);
}

static bool make_at_capacity(Context *scratch, Plan *plan, const Borrower *borrower) {
    LiveExtent live = borrower->bucket.live;
    if (!lower_at_capacity(scratch, plan, borrower) || !is_cut_short(scratch, borrower, plan)) return false;
    if (live.extent < live.capacity) plan->graph->live_capacity = live.capacity;
    if (!plan_finish(plan, borrower->arguments)) return false;
    plan->live_step = schedule_live_step(plan->schedule);
    return live.extent % plan->live_step == 0;
}

bool live_plan_make(Plan *plan, const Borrower *borrower, Error *error) {
    Error refusal;
    error_clear(&refusal);
    Context scratch = {.error = &refusal};
    bool made = make_at_capacity(&scratch, plan, borrower);
    context_release(&scratch);
    plan->cx.error = NULL;
    /* These two would not come again, so they must not decide which plan runs. */
    if (refusal.status == FUSEL_NO_MEMORY || refusal.status == FUSEL_INTERRUPTED)
        return error_set(error, refusal.status, "%s", refusal.message);
    return made;
}

bool live_plan_serves(const Plan *plan, const Borrower *borrower, Error *error) {
    Context scratch = {.error = error};
    bool serves =
        borrower->bucket.live.extent % plan->live_step == 0 && is_cut_short(&scratch, borrower, plan);
    context_release(&scratch);
    return serves;
}

Shape borrowed_result_shape(const Plan *plan, const Node *result) {
    return plan->bucket.rows.batch ? shape_with_rows_apart(&result->shape, plan->bucket.rows)
                                   : live_shape(result, plan->bucket.live);
}
