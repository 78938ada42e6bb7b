#include "engines/cuda/cuda.h"

#include "engines/cuda/gpu.h"
#include "engines/cuda/plan.h"
#include "targets/targets.h"

/* A plan may run on any of the machine's GPUs. */
static const Target *target(void) {
    return gpus_have_clusters() ? target_cuda() : target_cuda_without_clusters();
}

static bool queue_run(const Executable *executable, Run *run) {
    GpuPlan *plan = executable->state;
    if (!plan->batches.count) return true;
    LoadedPlan *loaded = cuda_load(plan, run);
    if (!loaded) return false;
    /* Queueing takes microseconds, so only a build is worth interrupting. */
    if (run_interrupted(run)) return run_fail_interrupted(run);
    if (executable->reports_faults && !run->unattended &&
        !gpu_queue_fill(run->queue->stream, run->scratch, UINT32_MAX, 2, run->error))
        return false;
    run->launches_started = executable->schedule->launches.count;
    return replay_batches(plan, loaded, run);
}

const Engine cuda_engine = {
    .name = "cuda", .device = FUSEL_CUDA, .target = target, .prepare = cuda_prepare, .run = queue_run};
