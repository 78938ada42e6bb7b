/* fusel bench */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "cli/job.h"
#include "explain/report.h"
#include "explain/timings.h"
#include "runtime/call.h"

/* Each figure is the median of some rounds, and a round repeats the work until it has taken long enough. */
enum { ROUNDS = 9, SMALLEST_COPY_PER_THREAD = 128 << 10 };
static const double ROUND_SECONDS = 0.03, PLANNING_ROUND_SECONDS = 0.002;

typedef struct Bench {
    Job *job;
    int kernels;
    int64_t operations;
    size_t bytes;    /* of the feeds, the fetches, and the weights that a run reads */
    char *from, *to; /* the copy reads half as many, and writes half as many */
} Bench;

typedef bool Work(Bench *bench);

/* Seconds for each repetition, after one that warms the caches. It stops if the work sets the error. */
static double time_round(Bench *bench, Work *work, double seconds) {
    bool ok = work(bench);
    double start = clock_seconds(), elapsed = 0;
    int64_t done = 0;
    for (; ok && elapsed < seconds; elapsed = clock_seconds() - start)
        for (int64_t end = done + done / 4 + 1; ok && done < end; done++) ok = work(bench);
    return elapsed / (double)MAX(done, 1);
}

/* Segments can be planned only in the course of a run, so the survey has its own clock. */
static double time_survey(Bench *bench) {
    Context cx = {.error = bench->job->cx->error};
    Outline outline = {0};
    succeeded(&cx, call_survey(&cx, bench->job->call, bench->job->inputs.items, &outline));
    context_release(&cx);
    return outline.planning_seconds;
}

static bool plan_once(Bench *bench) {
    Plan plan;
    if (!succeeded(bench->job->cx, call_plan(bench->job->call, bench->job->inputs.items, &plan)))
        return false;
    plan_release(&plan);
    return true;
}

static bool gather_facts(const Job *job, Report *facts) {
    Context *cx = job->cx;
    Outline *outline = NEW(cx, Outline);
    Plan *plan = NEW(cx, Plan);
    if (!outline || !plan) return false;
    if (job->call->procedure)
        return succeeded(cx, call_survey(cx, job->call, job->inputs.items, outline)) &&
               report_gather_outline(cx, outline, facts);
    return succeeded(cx, call_plan(job->call, job->inputs.items, plan)) && plan_keep_in(cx, plan) &&
           report_gather(cx, plan->graph, plan->schedule, facts);
}

static bool measure_plan(Bench *bench) {
    Report facts;
    if (!gather_facts(bench->job, &facts)) return false;
    bench->kernels = facts.kernel_count;
    bench->operations = facts.operations;
    bench->bytes = (size_t)facts.weight_bytes;
    return true;
}

static bool run_once(Bench *bench) {
    return job_run(bench->job, NULL);
}

static void copy_share(void *argument, int worker, int workers) {
    const Bench *bench = argument;
    int64_t size = (int64_t)bench->bytes / 2, share = round_up(ceil_div(size, workers), CACHE_LINE);
    int64_t start = MIN(share * worker, size);
    memcpy(bench->to + start, bench->from + start, (size_t)MIN(share, size - start));
}

static bool copy_once(Bench *bench) {
    const Threads *threads = &bench->job->model->options.threads;
    size_t useful = bench->bytes / 2 / SMALLEST_COPY_PER_THREAD;
    parallel_for(threads, (int)CLAMP(useful, 1, (size_t)threads->count), copy_share, bench);
    return true;
}

static size_t bytes_of(const fusel_tensor *tensors, int count) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        Tensor tensor = tensor_from_public(&tensors[i]);
        bytes += (size_t)(shape_count(&tensor.shape) * dtype_size(tensor.dtype));
    }
    return bytes;
}

/* Zeroing touches every page, so the copy pays for no page faults. */
static bool prepare_copy(Bench *bench) {
    const Job *job = bench->job;
    bench->bytes +=
        bytes_of(job->inputs.items, job->inputs.count) + bytes_of(job->outputs, job->fetches.count);
    bench->from = context_alloc(job->cx, bench->bytes / 2, 1);
    bench->to = context_alloc(job->cx, bench->bytes / 2, 1);
    return bench->from && bench->to;
}

/* Inputs, constants and variables are not operators. */
static int count_operators(const Selection *selection) {
    int count = 0;
    for (int i = 0; i < selection->nodes.count; i++) {
        const ModelNode *node = selection->nodes.items[i];
        count += node->input_count > 0 && strcmp(node->origin.op, OP_INPUT) != 0;
    }
    return count;
}

static void print_time(const char *label, double seconds) {
    bool brief = seconds < 1e-3;
    printf("%-13s %8.2f %s", label, seconds * (brief ? 1e6 : 1e3), brief ? "us" : "ms");
}

static void report(const Bench *bench, double planning, double first, double run, double copy) {
    const fusel_options *options = &bench->job->model->options;
    int operators = count_operators(bench->job->call->selection), threads = options->threads.count;
    printf("%d operator%s -> %d kernel%s, on %s with %d thread%s\n", operators, operators == 1 ? "" : "s",
           bench->kernels, bench->kernels == 1 ? "" : "s", options->engine->name, threads,
           threads == 1 ? "" : "s");
    print_time("planning", planning);
    puts("   for a new shape");
    print_time("first result", first);
    puts("   with its planning and page faults");
    double gigabytes = (double)bench->bytes * 1e-9;
    print_time("run", run);
    printf(" %8.2f GB/s   %.2fx the copy", gigabytes / run, run / copy);
    if (bench->operations) printf("   %.2f GFLOPS", billions_per_second(bench->operations, run));
    putchar('\n');
    print_time("copy", copy);
    printf(" %8.2f GB/s   of the same %zu bytes, in and out\n", gigabytes / copy, bench->bytes);
}

bool command_bench(Context *cx, const CommandLine *line) {
    if (line->profile) return print_profile(cx, line);
    if (line->format) return error_set(cx->error, FUSEL_MISUSE, "bench takes --format only with --profile");
    Bench bench = {.job = job_new(cx, line, STAND_IN_DATA)};
    double start = clock_seconds();
    if (!bench.job || !run_once(&bench)) return false;
    double first = clock_seconds() - start, planning[ROUNDS], run[ROUNDS], copy[ROUNDS];
    if (!measure_plan(&bench) || !prepare_copy(&bench)) return false;
    /* They take turns, so that a busy machine slows them alike. */
    for (int round = 0; round < ROUNDS; round++) {
        planning[round] = bench.job->call->procedure ? time_survey(&bench)
                                                     : time_round(&bench, plan_once, PLANNING_ROUND_SECONDS);
        run[round] = time_round(&bench, run_once, ROUND_SECONDS);
        copy[round] = time_round(&bench, copy_once, ROUND_SECONDS);
        if (!context_ok(cx)) return false;
    }
    report(&bench, median_seconds(planning, ROUNDS), first, median_seconds(run, ROUNDS),
           median_seconds(copy, ROUNDS));
    return true;
}
