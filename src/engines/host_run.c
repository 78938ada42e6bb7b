#include "engines/host_run.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/library/library.h"
#include "engines/pages.h"

/* Threads take a large phase a batch at a time, so that a slow core holds up no other, and look for an
 * interrupt in between. A small one is split evenly, so that each core meets the data in its own cache. */
enum { BATCH_ELEMENTS = 1 << 17, FEWEST_BATCHES_EACH = 4, FEWEST_TASKS = 12, LARGEST_BATCH = 1 << 21 };

typedef struct HostLaunch {
    PreparedCall *library; /* or NULL */
    HostPhase phase;
} HostLaunch;

typedef struct PhaseJob {
    const HostPhase *phase;
    const Run *run;
    int64_t scratch_stride;
    _Atomic int64_t next_task;
    atomic_int faulted_step; /* the lowest, so that the message does not depend on the threads */
    atomic_bool interrupted;
} PhaseJob;

bool host_prepare(Context *cx, Executable *executable, WeightCache *weights, HostCompile *compile,
                  void *compiler) {
    const Schedule *schedule = executable->schedule;
    HostLaunch *prepared = executable->state = NEW_ARRAY(cx, HostLaunch, schedule->launches.count);
    for (int i = 0; prepared && i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        if (launch->library) {
            prepared[i].library = library_prepare(cx, launch->library, weights, &executable->scratch_bytes);
            if (!prepared[i].library) return false;
            continue;
        }
        HostPhase *phase = &prepared[i].phase;
        phase->program = launch->program;
        phase->batch = ceil_div(BATCH_ELEMENTS, program_task_elements(launch->program));
        if (!compile(cx, compiler, phase)) return false;
        executable->scratch_bytes = MAX(executable->scratch_bytes, phase->scratch_bytes);
    }
    return prepared;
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
    int64_t count = phase->program->tiling.task_count, left = count - job->next_task;
    int64_t most = MIN(FEWEST_TASKS, LARGEST_BATCH / program_task_elements(phase->program));
    int64_t batch =
        MAX(phase->batch, phase->program->prefetches ? MIN(left / (workers * FEWEST_BATCHES_EACH), most) : 0);
    *first = atomic_fetch_add(&job->next_task, batch);
    *end = MIN(*first + batch, count);
    return *first < count;
}

static void run_share(void *argument, int worker, int workers) {
    PhaseJob *job = argument;
    int64_t count = job->phase->program->tiling.task_count, batch = job->phase->batch;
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

static bool run_phase(const HostPhase *phase, Run *run, int64_t scratch_stride) {
    PhaseJob job = {.phase = phase, .run = run, .scratch_stride = scratch_stride, .faulted_step = NO_FAULT};
    int cores = MIN(phase->program->tiling.cores, run->threads.count);
    if (cores > 1)
        parallel_for(&run->threads, cores, run_share, &job);
    else
        run_share(&job, 0, 1);
    if (job.interrupted) return run_fail_interrupted(run);
    if (job.faulted_step == NO_FAULT) return true;
    const Step *step = phase->program->nest.steps.items[job.faulted_step];
    return error_at(run->error, FUSEL_INVALID, step->origin, "%s", prim_fault_text(step->prim, step->origin));
}

static bool run_library_call(const PreparedCall *library, const Run *run, int64_t scratch_stride) {
    library_run(library, run, scratch_stride);
    /* It may have stopped early. */
    return !run_interrupted(run) || run_fail_interrupted(run);
}

bool host_run(const Executable *executable, Run *run) {
    const HostLaunch *launches = executable->state;
    int64_t scratch_stride = round_up(executable->scratch_bytes, CACHE_LINE);
    for (int i = 0; i < executable->schedule->launches.count; i++) {
        if (run_interrupted(run)) return run_fail_interrupted(run);
        run_start_launch(run, i);
        if (!(launches[i].library ? run_library_call(launches[i].library, run, scratch_stride)
                                  : run_phase(&launches[i].phase, run, scratch_stride)))
            return false;
    }
    return true;
}
