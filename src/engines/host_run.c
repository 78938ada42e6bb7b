#include "engines/host_run.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/library/library.h"
#include "engines/pages.h"
#include "engines/weight_cache.h"
#include "fuse/describe_product.h"

/* Threads take a large phase a batch at a time, so that a slow core holds up no other, and look for an
 * interrupt in between. A small one is split evenly, so that each core meets the data in its own cache. */
enum { BATCH_ELEMENTS = 1 << 17, FEWEST_BATCHES_EACH = 4, FEWEST_TASKS = 12, LARGEST_BATCH = 1 << 21 };
enum { PRODUCT_BATCH_NANOSECONDS = 20000000 };

typedef struct HostLaunch {
    PreparedCall *library; /* or NULL */
    HostPhase phase;
    int64_t work_start, task_work; /* in a bundle: in elements, counted from its first phase */
} HostLaunch;

/* A bundle is shared out in shares of this many elements. Each takes the tasks that start in it. */
enum { SHARE_ELEMENTS = 4096, ELEMENTS_TO_START_A_TASK = 256 };

typedef struct Bundle {
    const HostLaunch *launches;
    int count;
} Bundle;

/* The first task of one core's part that nobody has taken. */
typedef struct Cursor {
    alignas(CACHE_LINE) _Atomic int64_t next;
} Cursor;

typedef struct PhaseJob {
    const HostPhase *phase;
    const Run *run;
    int64_t scratch_stride, task_count;
    _Atomic int64_t next_task;
    Cursor *cursors; /* for products and bundles */
    int cursor_count;
    atomic_int faulted_step; /* the lowest, so that the message does not depend on the threads */
    atomic_bool interrupted;
} PhaseJob;

static int64_t work_end(const HostLaunch *launch) {
    return launch->work_start + launch->phase.program->tiling.task_count * launch->task_work;
}

bool host_prepare(Context *cx, Executable *executable, WeightCache *weights, HostCompile *compile,
                  void *compiler) {
    const Schedule *schedule = executable->schedule;
    if (!weight_cache_pack(cx, weights, schedule)) return false;
    HostLaunch *prepared = executable->state = NEW_ARRAY(cx, HostLaunch, schedule->launches.count);
    for (int i = 0; prepared && i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        if (launch->library) {
            prepared[i].library = library_prepare(cx, launch->library, &executable->scratch_bytes);
            if (!prepared[i].library) return false;
            continue;
        }
        HostPhase *phase = &prepared[i].phase;
        phase->program = launch->program;
        double work = launch->program->tiling.product_work;
        phase->batch = work ? (int64_t)(PRODUCT_BATCH_NANOSECONDS / work * TERMS_IN_A_NANOSECOND) + 1
                            : ceil_div(BATCH_ELEMENTS, program_task_elements(launch->program));
        prepared[i].task_work = program_task_elements(launch->program) + ELEMENTS_TO_START_A_TASK;
        if (launch->joins_previous) prepared[i].work_start = work_end(&prepared[i - 1]);
        if (!compile(cx, compiler, phase)) return false;
        executable->scratch_bytes = MAX(executable->scratch_bytes, phase->scratch_bytes);
    }
    return prepared;
}

bool host_recompile(Context *cx, Executable *executable, HostCompile *compile, void *compiler) {
    int count = executable->schedule->launches.count;
    HostLaunch *launches = executable->state =
        context_copy(cx, executable->state, (size_t)count, sizeof *launches);
    for (int i = 0; launches && i < count; i++) {
        if (launches[i].library) continue;
        if (!compile(cx, compiler, &launches[i].phase)) return false;
        executable->scratch_bytes = MAX(executable->scratch_bytes, launches[i].phase.scratch_bytes);
    }
    return launches;
}

double host_loop_elements(const Schedule *schedule) {
    double elements = 0;
    for (int i = 0; i < schedule->launches.count; i++) {
        const Program *program = schedule->launches.items[i].program;
        int64_t most = 0;
        for (int k = 0; program && k < program->nest.steps.count; k++)
            most = MAX(most, step_count(program->nest.steps.items[k], program->nest.axis_count));
        elements += (double)most;
    }
    return elements;
}

static void run_tasks(PhaseJob *job, int worker, int64_t first, int64_t end) {
    if (run_interrupted(job->run)) {
        job->interrupted = true;
        return;
    }
    char *scratch = job->run->scratch + worker * job->scratch_stride;
    int step = job->phase->run_tasks(job->phase->code, job->run, scratch, first, end);
    int lowest = job->faulted_step;
    while (step < lowest && !atomic_compare_exchange_weak(&job->faulted_step, &lowest, step)) continue;
}

/* Nothing prefetches the first tile of a batch, so while much is left a batch has several, however large. */
static bool take_batch(PhaseJob *job, int workers, int64_t *first, int64_t *end) {
    const HostPhase *phase = job->phase;
    int64_t count = job->task_count, left = count - job->next_task;
    int64_t most = MIN(FEWEST_TASKS, LARGEST_BATCH / program_task_elements(phase->program));
    int64_t batch =
        MAX(phase->batch, phase->program->prefetches ? MIN(left / (workers * FEWEST_BATCHES_EACH), most) : 0);
    *first = atomic_fetch_add(&job->next_task, batch);
    *end = MIN(*first + batch, count);
    return *first < count;
}

static void run_share(void *argument, int worker, int workers) {
    PhaseJob *job = argument;
    int64_t count = job->task_count, batch = job->phase->batch;
    if (count < batch * workers * FEWEST_BATCHES_EACH) {
        int64_t first = count * worker / workers, end = count * (worker + 1) / workers;
        if (first < end) run_tasks(job, worker, first, end);
        return;
    }
    for (int64_t first, end; !job->interrupted && take_batch(job, workers, &first, &end);) {
        prefetch_pages(job->phase->program, job->run, first, end);
        run_tasks(job, worker, first, end);
    }
}

/* A product's tasks are few and long. Each worker starts on a part of its own, so that it meets what it wrote
 * or packed before, and then helps with the others. It takes half of what is left, so all end together. */
static void run_parts(void *argument, int worker, int workers) {
    PhaseJob *job = argument;
    int64_t count = job->task_count;
    for (int i = 0, parts = job->cursor_count; i < parts; i++) {
        int part = (worker * parts / workers + i) % parts;
        _Atomic int64_t *next = &job->cursors[part].next;
        for (int64_t end = count * (part + 1) / parts, left; !job->interrupted && (left = end - *next) > 0;) {
            int64_t taken = MIN(workers > 1 ? ceil_div(left, 2) : left, job->phase->batch);
            int64_t first = atomic_fetch_add(next, taken);
            if (first < end) run_tasks(job, worker, first, MIN(first + taken, end));
        }
    }
}

static void run_in_parts(PhaseJob *job, int cores) {
    Cursor cursors[cores];
    for (int i = 0; i < cores; i++) atomic_init(&cursors[i].next, job->task_count * i / cores);
    job->cursors = cursors;
    job->cursor_count = cores;
    parallel_for(&job->run->threads, cores, run_parts, job);
    job->cursors = NULL;
}

static bool run_phase(const HostPhase *phase, Run *run, int64_t scratch_stride) {
    PhaseJob job = {.phase = phase,
                    .run = run,
                    .scratch_stride = scratch_stride,
                    .task_count = program_task_count(phase->program, run->live_extent),
                    .faulted_step = NO_FAULT};
    int cores = (int)MIN(MIN(phase->program->tiling.cores, run->threads.count), job.task_count);
    if (phase->program->tiling.product_work)
        run_in_parts(&job, MIN(cores, MAX_THREADS));
    else if (cores > 1)
        parallel_for(&run->threads, cores, run_share, &job);
    else
        run_share(&job, 0, 1);
    if (job.interrupted || (phase->program->tiling.product_work && run_interrupted(run)))
        return run_fail_interrupted(run);
    if (job.faulted_step == NO_FAULT) return true;
    const Step *step = phase->program->nest.steps.items[job.faulted_step];
    return error_at(run->error, FUSEL_INVALID, step->origin, "%s", prim_fault_text(step->prim, step->origin));
}

static int run_shares(const void *code, const Run *run, char *scratch, int64_t first, int64_t end) {
    const Bundle *bundle = code;
    int64_t from = first * SHARE_ELEMENTS, to = end * SHARE_ELEMENTS;
    int low = 0;
    for (int high = bundle->count; low < high;) {
        int middle = (low + high) / 2;
        if (work_end(&bundle->launches[middle]) > from)
            high = middle;
        else
            low = middle + 1;
    }
    for (int i = low; i < bundle->count && bundle->launches[i].work_start < to; i++) {
        const HostLaunch *launch = &bundle->launches[i];
        int64_t first_task = ceil_div(MAX(from - launch->work_start, 0), launch->task_work);
        int64_t end_task = ceil_div(MIN(to, work_end(launch)) - launch->work_start, launch->task_work);
        if (first_task < end_task)
            launch->phase.run_tasks(launch->phase.code, run, scratch, first_task, end_task);
    }
    return NO_FAULT;
}

static bool run_bundle(const Bundle *bundle, const Target *target, Run *run, int64_t scratch_stride) {
    int64_t work = work_end(&bundle->launches[bundle->count - 1]);
    HostPhase shares = {.batch = LARGEST_BATCH / SHARE_ELEMENTS, .run_tasks = run_shares, .code = bundle};
    PhaseJob job = {&shares, run, scratch_stride, ceil_div(work, SHARE_ELEMENTS), .faulted_step = NO_FAULT};
    run_in_parts(&job, (int)CLAMP(work / target->core_elements, 1, MIN(run->threads.count, MAX_THREADS)));
    return !job.interrupted || run_fail_interrupted(run);
}

static bool run_library_call(const PreparedCall *library, const Run *run, int64_t scratch_stride) {
    library_run(library, run, scratch_stride);
    /* It may have stopped early. */
    return !run_interrupted(run) || run_fail_interrupted(run);
}

bool host_run(const Executable *executable, Run *run) {
    const HostLaunch *launches = executable->state;
    int64_t scratch_stride = round_up(executable->scratch_bytes, CACHE_LINE);
    const Schedule *schedule = executable->schedule;
    for (int i = 0, end; i < schedule->launches.count; i = end) {
        if (run_interrupted(run)) return run_fail_interrupted(run);
        end = bundle_end(schedule, i);
        for (int started = i; started < end; started++) run_start_launch(run, started);
        if (!(end - i > 1
                  ? run_bundle(&(Bundle){launches + i, end - i}, schedule->target, run, scratch_stride)
              : launches[i].library ? run_library_call(launches[i].library, run, scratch_stride)
                                    : run_phase(&launches[i].phase, run, scratch_stride)))
            return false;
    }
    return true;
}
