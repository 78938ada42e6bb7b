/* Lengths that go up in even steps, as a decoder's do, are planned some runs ahead and on all threads.
 * Between two tokens the weights have emptied the caches, so several plans cost little more than one. A plan
 * is the same whenever it is made, so a wrong guess costs only time. */
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "runtime/frame.h"

/* The cache must keep them until they are used, for a few segments at once. */
enum { MOST_PLANS_AHEAD = 7, MOST_BYTES_AHEAD = PASSING_BYTES / 4 };

static Shape shape_in_use(const Arguments *arguments, int feed) {
    Shape shape = arguments->regions[feed].shape;
    const RoomUse *use = arguments->room_uses ? &arguments->room_uses[feed] : NULL;
    if (use && use->length) shape.dims[use->axis] = use->length;
    return shape;
}

void frame_note_lengths(Frame *frame) {
    Trend *trend = &frame->trend;
    int64_t step = 0;
    bool is_even = true;
    for (int feed = 0; feed < frame->arguments.first.variables; feed++) {
        FeedTrend *last = &trend->feeds[feed];
        Shape shape = shape_in_use(&frame->arguments, feed);
        is_even &= shape.rank == last->shape.rank;
        last->rising = 0;
        for (int axis = 0; is_even && axis < shape.rank; axis++) {
            int64_t change = shape.dims[axis] - last->shape.dims[axis];
            if (!change) continue;
            is_even = change > 0 && (!step || change == step);
            last->rising |= AXIS(axis);
            step = change;
        }
        last->shape = shape;
    }
    if (!is_even) step = 0;
    trend->steps = step && step == trend->step ? MIN(trend->steps + 1, MOST_PLANS_AHEAD) : 0;
    trend->step = step;
    trend->unreached -= trend->unreached > 0;
}

/* It has no data then, unless it has room. False if that runs out. */
static bool lengthen_feed(Frame *future, int feed, AxisSet axes, int64_t more) {
    Region *region = &future->arguments.regions[feed];
    RoomUse *use = &future->room_uses[feed];
    if (use->length) return axes == AXIS(use->axis) && (use->length += more) < region->shape.dims[use->axis];
    fusel_tensor tensor = {.dtype = region->dtype, .rank = region->shape.rank, .strided = !region->dense};
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = region->shape.dims[axis] + (axes & AXIS(axis) ? more : 0);
        tensor.strides[axis] = region->strides[axis];
    }
    future->arguments.slots[feed] = NULL;
    return region_from_tensor(region, &tensor, DATA_OPTIONAL, slot_subject(&future->arguments, feed),
                              &future->error);
}

static bool load_future(Frame *future, const Frame *frame, int runs) {
    const Arguments *now = &frame->arguments;
    Arguments *then = &future->arguments;
    size_t count = (size_t)now->first.count;
    memcpy(then->regions, now->regions, count * sizeof *now->regions);
    memcpy(then->slots, now->slots, count * sizeof *now->slots);
    memcpy(then->homes, now->homes, count * sizeof *now->homes);
    if (now->room_uses)
        then->room_uses =
            memcpy(future->room_uses, now->room_uses, (size_t)now->first.variables * sizeof *now->room_uses);
    then->is_urgent = true;
    future->trend.steps = frame->trend.steps;
    for (int slot = now->first.outputs; runs && slot < now->first.replacements; slot++)
        if (then->regions[slot].dense && then->homes[slot] == slot)
            then->regions[slot].dtype = FUSEL_NO_DTYPE;
    for (int feed = 0; runs && feed < now->first.variables; feed++) {
        AxisSet rising = frame->trend.feeds[feed].rising;
        if (rising && !lengthen_feed(future, feed, rising, runs * frame->trend.step)) return false;
    }
    return true;
}

typedef struct Foresight {
    const Frame *frame;
    PlanCache *cache;
    int count;
    atomic_int next;
} Foresight;

static void plan_futures(void *argument, int worker __attribute__((unused)),
                         int workers __attribute__((unused))) {
    Foresight *foresight = argument;
    const Arguments *now = &foresight->frame->arguments;
    for (int runs; (runs = foresight->next++) < foresight->count;) {
        Frame *future = frame_new(now->model, now->selection);
        if (!future) return;
        if (load_future(future, foresight->frame, runs)) frame_stock_cache(future, foresight->cache);
        frame_free(future);
    }
}

bool frame_plan_ahead(Frame *frame, PlanCache *cache) {
    Trend *trend = &frame->trend;
    if (trend->unreached) trend->steps = 0; /* the last guess was wrong */
    if (!trend->steps || !frame->current || frame_has_queue(frame)) return false;
    int ahead =
        (int)MIN((size_t)trend->steps, MOST_BYTES_AHEAD / cached_plan_owner(frame->current)->plan.cx.bytes);
    if (!ahead) return false;
    trend->unreached = ahead + 1;
    /* Planning may pack weights in parallel, and a host's pool need not nest. */
    int workers = frame->threads.parallel_for ? 1 : 1 + ahead;
    parallel_for(&frame->threads, workers, plan_futures, &(Foresight){frame, cache, .count = 1 + ahead});
    return true;
}
