#include "runtime/procedure/course.h"

static Course *course_new(Frame *frame, const Procedure *procedure) {
    Context *cx = &frame->cx;
    const Operands *results = &procedure->main.results;
    int room = procedure->most_operands;
    Course course = {.frame = frame,
                     .procedure = procedure,
                     .pool = {&frame->error, .limit = frame->arguments.model->options.memory_limit},
                     .values = NEW_ARRAY(cx, Value, procedure->held_count),
                     .frames = NEW_ARRAY(cx, Frame *, procedure->segment_count),
                     .bases = NEW_ARRAY(cx, int, procedure->held_count),
                     .studied = NEW_ARRAY(cx, const Plan *, procedure->segment_count),
                     .proven = NEW_ARRAY(cx, bool, procedure->held_count),
                     .fetch_of = NEW_ARRAY(cx, int, procedure->held_count),
                     .wave_seconds = NEW_ARRAY(cx, double, procedure->wave_count),
                     .tensors = NEW_ARRAY(cx, fusel_tensor, 2 * room),
                     .inputs = NEW_ARRAY(cx, const Tensor *, room),
                     .operands = NEW_ARRAY(cx, Value *, room),
                     .outputs = NEW_ARRAY(cx, Value *, room),
                     .growths = NEW_ARRAY(cx, fusel_growth, room),
                     .appends = NEW_ARRAY(cx, KnownAppend, procedure->segment_count),
                     .used_rooms = NEW_ARRAY(cx, int64_t, frame->arguments.first.variables),
                     .cx = {.error = &frame->error},
                     .delivered = NEW_ARRAY(cx, void *, results->count),
                     .copies = NEW_ARRAY(cx, Value, results->count)};
    if (!context_ok(cx)) return NULL;
    for (int i = results->count - 1; i >= 0; i--) course.fetch_of[results->held[i]] = i + 1;
    return context_copy(cx, &course, 1, sizeof course);
}

Course *course_new_helper(const Course *course, Error *error) {
    Context *cx = &course->frame->cx;
    int room = course->procedure->most_operands;
    Course helper = {.frame = course->frame,
                     .procedure = course->procedure,
                     .pool = {.error = error},
                     .values = course->values,
                     .proven = course->proven,
                     .inputs = NEW_ARRAY(cx, const Tensor *, room),
                     .operands = NEW_ARRAY(cx, Value *, room),
                     .outputs = NEW_ARRAY(cx, Value *, room),
                     .cx = {.error = error}};
    return context_ok(cx) ? context_copy(cx, &helper, 1, sizeof helper) : NULL;
}

Course *course_begin(Frame *frame, const Procedure *procedure, PlanCache *cache, const fusel_host *host) {
    if (!frame->course) frame->course = course_new(frame, procedure);
    Course *course = frame->course;
    if (!course) return NULL;
    course->cache = cache;
    course->caller = course->lender = *host;
    course->lender.user = course;
    course->lender.allocate = lend_to_segment;
    course->lender.has_stream = false; /* the host must wait for each segment's results */
    if (!procedure->extends) course->caller.growth = NULL;
    course->threads = run_threads(&frame->arguments.model->options, host);
    course->has_lineages = course->caller.growth != NULL;
    course->changed = false;
    course->results = NULL;
    for (int i = 0; i < procedure->constants.count; i++) {
        const HeldConstant *constant = &procedure->constants.items[i];
        Value *value = &course->values[constant->held];
        if (!value->tensor.dtype) value->tensor = constant->tensor;
    }
    return course;
}

void course_end(Course *course, bool complete) {
    const Body *main = &course->procedure->main;
    drop_values(course, main->drops);
    for (int held = 0; !complete && held < course->procedure->held_count; held++)
        value_drop(&course->pool, &course->values[held]);
    for (int i = 0; i < main->results.count; i++) course->delivered[i] = NULL;
    if (++course->frame->runs % RUNS_BETWEEN_TRIMS == 0) frame_trim(course->frame);
    if (course->cx.blocks || course->cx.cleanups) context_release(&course->cx);
    for (int i = 0; course_helper(course, i); i++) context_release(&course_helper(course, i)->cx);
}

void course_trim(Course *course) {
    pool_trim(&course->pool);
    for (int i = 0; course_helper(course, i); i++) pool_trim(&course_helper(course, i)->pool);
}

void course_free(Course *course) {
    for (int i = 0; i < course->procedure->segment_count; i++)
        if (course->frames[i]) frame_free(course->frames[i]);
    pool_empty(&course->pool);
    for (int i = 0; course_helper(course, i); i++) pool_empty(&course_helper(course, i)->pool);
}

bool course_run(Course *course, const fusel_tensor *inputs, fusel_tensor *outputs) {
    course->results = outputs;
    bool done = take_feeds(course, inputs, DATA_REQUIRED) && check_outputs(course) &&
                run_body(course, &course->procedure->main) && deliver_results(course);
    if (!done) withdraw_results(course);

    course_end(course, done);
    return done;
}
