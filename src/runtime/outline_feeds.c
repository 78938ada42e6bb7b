/* What `explain` tells of a plan's feeds: which extent is live, and which feeds can grow in place. */
#include <inttypes.h>

#include "runtime/call.h"

static bool add_entry(Context *cx, const Arguments *arguments, int feed, OutlineEntry entry,
                      Outline *outline) {
    entry.origin = &arguments->selection->feeds.items[feed].port.node->origin;
    return entry.note && LIST_PUSH(cx, outline->entries, entry);
}

/* Its extent is 0 if the run would have a plan of its own. */
static Bucket find_bucket(Context *cx, const Arguments *arguments, const Plan *exact) {
    for (BucketKind kind = 0; kind < BUCKET_KINDS && context_ok(cx); kind++) {
        Context scratch = {.error = cx->error};
        Borrower borrower;
        Plan plan = {0};
        bool is_made = borrower_start(&scratch, &borrower, exact, arguments, kind) &&
                       live_plan_make(&plan, &borrower, cx->error);
        plan_release(&plan);
        context_release(&scratch);
        if (is_made) return borrower.bucket;
    }
    return (Bucket){0};
}

static bool outline_live_extent(Context *cx, const Arguments *arguments, const Plan *exact, int depth,
                                Outline *outline) {
    Bucket bucket = find_bucket(cx, arguments, exact);
    LiveExtent live = bucket.live;
    for (int feed = 0; live.extent < live.capacity && feed < arguments->first.variables; feed++) {
        int axis = feed_live_axis(arguments, feed, bucket);
        if (axis < 0) continue;
        const char *note =
            context_format(cx,
                           "axis %d%s has a capacity of %" PRId64 ", whose plan serves extents from %" PRId64
                           "; figures are for %" PRId64,
                           axis, bucket.rows.batch ? " times axis 1" : "", live.capacity,
                           live_least_extent(live.capacity), live.extent);
        add_entry(cx, arguments, feed,
                  (OutlineEntry){OUTLINE_LIVE_EXTENT, depth, .note = note, .capacity = live.capacity},
                  outline);
    }
    return context_ok(cx);
}

bool outline_feeds(Context *cx, const Frame *frame, const Plan *plan, int depth, Outline *outline) {
    const Arguments *arguments = &frame->arguments;
    for (int i = 0; !frame_has_queue(frame) && i < plan->growths.count; i++) {
        const Growth *growth = &plan->growths.items[i];
        if (shape_count(&port_type(arguments->selection->feeds.items[growth->input].port)->shape) >= 0)
            continue;
        const char *note =
            context_format(cx, "'%s' continues it on axis %d, in place where it has the capacity",
                           slot_subject(arguments, growth->output).name, growth->axis);
        add_entry(cx, arguments, growth->input, (OutlineEntry){OUTLINE_GROWTH, depth, .note = note}, outline);
    }
    return outline_live_extent(cx, arguments, plan, depth, outline);
}
