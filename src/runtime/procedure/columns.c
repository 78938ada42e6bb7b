/* Runs the columns of a fan on the threads. Each thread but the caller's has a course of its own, which
 * shares the held values and has its own pool. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "lower/columns.h"
#include "runtime/procedure/course.h"

/* A worker starts with the same columns in every run, whose values it has in its cache. Then it helps. */
struct ColumnWorker {
    Course *course;
    Error error;
    double seconds;
    int end;
    atomic_int next;
};

typedef struct WaveRun {
    const Wave *wave;
    ColumnWorker **workers;
    int count;
} WaveRun;

static void run_share(void *argument, int number, int workers) {
    const WaveRun *run = argument;
    ColumnWorker *own = run->workers[number];
    double start = clock_seconds();
    bool ok = true;
    (void)workers;
    for (int i = 0; ok && i < run->count; i++) {
        ColumnWorker *owner = run->workers[(number + i) % run->count];
        for (int column; ok && owner->next < owner->end && (column = owner->next++) < owner->end;)
            ok = run_body(own->course, &run->wave->columns.items[column]);
    }
    own->seconds = clock_seconds() - start;
}

static bool add_worker(Course *course) {
    Context *cx = &course->frame->cx;
    ColumnWorker *worker = NEW(cx, ColumnWorker);
    if (worker) worker->course = course->workers.count ? course_new_helper(course, &worker->error) : course;
    return worker && worker->course && LIST_PUSH(cx, course->workers, worker);
}

/* The helpers share what is left under the memory limit, and afterwards the caller's pool pays for it. */
static bool run_on_threads(Course *course, const Wave *wave, int count) {
    while (course->workers.count < count)
        if (!add_worker(course)) return false;
    ColumnWorker **workers = course->workers.items;
    Pool *pool = &course->pool;
    Threads threads = course->threads;
    for (int i = 0; i < count; i++) {
        Course *own = workers[i]->course;
        workers[i]->seconds = 0;
        workers[i]->next = (int)((int64_t)wave->columns.count * i / count);
        workers[i]->end = (int)((int64_t)wave->columns.count * (i + 1) / count);
        own->threads.count = 1;
        if (i == 0) continue;
        own->caller = course->caller;
        own->pool.limit = (pool->limit - pool->held_bytes) / count;
        error_clear(own->cx.error);
    }
    parallel_for(&threads, count, run_share, &(WaveRun){wave, workers, count});
    course->threads = threads;
    course->wave_seconds[wave->number] = 0;
    bool ok = true;
    for (int i = 0; i < count; i++) {
        Course *own = workers[i]->course;
        course->wave_seconds[wave->number] += workers[i]->seconds;
        ok &= context_ok(&own->cx);
        if (i == 0) continue;
        pool->held_bytes += own->pool.held_bytes;
        own->pool.held_bytes = 0;
    }
    return ok && pool->held_bytes <= pool->limit;
}

/* No result depends on the number of workers, so the time of the last run can choose it. */
static bool run_wave(Course *course, const Wave *wave) {
    int most = wave->columns.count < FEWEST_COLUMNS ? 1 : MIN(course->threads.count, wave->columns.count);
    int count = (int)MIN(course->wave_seconds[wave->number] * 1e9 / NANOSECONDS_PER_WORKER, most);
    if (count > 1) return run_on_threads(course, wave, count);
    double start = most > 1 ? clock_seconds() : 0;
    for (int i = 0; i < wave->columns.count; i++)
        if (!run_body(course, &wave->columns.items[i])) return false;
    if (most > 1) course->wave_seconds[wave->number] = clock_seconds() - start;
    return true;
}

bool try_fan(Course *course, const Action *first) {
    const Fan *fan = first->fan;
    if (course->threads.count == 1 || frame_has_queue(course->frame)) return false;
    int done = 0;
    for (; done < fan->waves.count && run_wave(course, &fan->waves.items[done]); done++)
        drop_values(course, fan->waves.items[done].drops);
    if (done == fan->waves.count) {
        drop_values(course, fan->drops);
        return true;
    }
    error_clear(course->cx.error);
    for (const Action *action = first; action < first + fan->action_count; action++) {
        drop_values(course, (HeldList){action->outputs, action->output_count, 0});
        for (int i = 0; action->operands.variables && i < action->operands.count; i++)
            if (action->operands.variables[i] != NO_VARIABLE)
                value_drop(&course->pool, operand_value(course, &action->operands, i));
    }
    return false;
}

Course *course_helper(const Course *course, int number) {
    return number + 1 < course->workers.count ? course->workers.items[number + 1]->course : NULL;
}
