/* The loop over the launches and cores of a simulated chip. */
#include "engines/sim/sim.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/library/library.h"
#include "engines/sim/core.h"
#include "targets/targets.h"

/* Scratch holds, in this order, the buffer, its writers, `owners_at` and the owners. */
static int64_t bytes_before_owners(const Target *target, const Program *program) {
    return target->buffer_bytes * (int64_t)(1 + sizeof(uint16_t)) +
           program->nest.steps.count * (int64_t)sizeof(int64_t);
}

static bool sim_prepare(Context *cx, Executable *executable, WeightCache *weights __attribute__((unused))) {
    const Schedule *schedule = executable->schedule;
    PreparedCall **calls = executable->state = NEW_ARRAY(cx, PreparedCall *, schedule->launches.count);
    for (int i = 0; calls && i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        if (launch->library) {
            calls[i] = library_prepare(cx, launch->library, &executable->scratch_bytes);
            if (!calls[i]) return false;
            continue;
        }
        int64_t bytes =
            bytes_before_owners(schedule->target, launch->program) + lay_out_owners(launch->program, NULL);
        executable->scratch_bytes = MAX(executable->scratch_bytes, bytes);
    }
    return calls;
}

static bool keep_going(const Run *run) {
    return !run_interrupted(run) || run_fail_interrupted(run);
}

static bool run_core(const Core *core) {
    const Tiling *tiling = &core->program->tiling;
    if (tiling->simt.threads) return keep_going(core->run) && core_run_threads(core);
    memset(core->buffer, 0, (size_t)core->target->buffer_bytes * (1 + sizeof *core->writers));
    int64_t end = tiling->task_count * (core->number + 1) / tiling->cores;
    for (int64_t task = tiling->task_count * core->number / tiling->cores; task < end; task++)
        if (!keep_going(core->run) || !core_run_task(core, task)) return false;
    return true;
}

static bool run_phase(const Target *target, const Program *program, const Run *run, bool trusting) {
    Core core = {
        .target = target, .program = program, .run = run, .trusting = trusting, .buffer = run->scratch};
    core.writers = (uint16_t *)(core.buffer + target->buffer_bytes);
    core.owners_at = (int64_t *)(core.writers + target->buffer_bytes);
    core.owners = (uint8_t *)run->scratch + bytes_before_owners(target, program);
    memset(core.owners, 0, (size_t)lay_out_owners(program, core.owners_at));
    for (; core.number < program->tiling.cores; core.number++)
        if (!run_core(&core)) return false;
    return true;
}

/* Library calls run on the host. */
static bool run_launches(const Executable *executable, Run *run, bool trusting) {
    const Schedule *schedule = executable->schedule;
    PreparedCall *const *calls = executable->state;
    for (int i = 0; i < schedule->launches.count && keep_going(run); i++) {
        run_start_launch(run, i);
        if (calls[i]) library_run(calls[i], run, round_up(executable->scratch_bytes, CACHE_LINE));
        if (!(calls[i] ? keep_going(run)
                       : run_phase(schedule->target, schedule->launches.items[i].program, run, trusting)))
            return false;
    }
    return !run->error->status;
}

static bool sim_run(const Executable *executable, Run *run) {
    return run_launches(executable, run, false);
}

bool sim_run_trusting(const Executable *executable, Run *run) {
    return run_launches(executable, run, true);
}

const Engine sim_ascend950_engine = {
    .name = "sim-ascend950", .target = target_ascend950, .prepare = sim_prepare, .run = sim_run};
const Engine sim_ascend_a2_engine = {
    .name = "sim-ascend-a2", .target = target_ascend_a2, .prepare = sim_prepare, .run = sim_run};
