/* Picks the routine for a call, and deals its tasks out to threads. */
#include "engines/library/library.h"

#include "base/numbers.h"
#include "engines/library/line_routines.h"
#include "engines/library/weight_cache.h"

/* Less work than the first is not worth another thread; an interrupt is looked for after the second. */
#define THREAD_NANOSECONDS 8e3
#define INTERRUPT_NANOSECONDS 2e7

struct PreparedCall {
    const LibraryCall *call;
    CallDescription description;
    Routine *routine;
    const void *packed; /* in place of the second operand, or NULL */
};

static bool prepare_product(Context *cx, PreparedCall *prepared, WeightCache *weights) {
    static const ProductRoutines *const all[ISA_COUNT] = {EACH_ISA(product_routines)};
    Isa isa;
    if (!isa_choose(&isa, cx->error)) return false;
    prepared->routine = all[isa]->by_dtype[prepared->call->node->dtype].run;
    return !prepared->routine ||
           weight_cache_pack(weights, all[isa], &prepared->call->operands[1], &prepared->description.product,
                             &prepared->packed, cx->error);
}

PreparedCall *library_prepare(Context *cx, const LibraryCall *call, WeightCache *weights,
                              int64_t *scratch_bytes) {
    PreparedCall *prepared = NEW(cx, PreparedCall);
    if (!prepared) return NULL;
    prepared->call = call;
    prepared->description = library_describe(call);
    if (!prepared->description.is_product)
        prepared->routine = line_routine(call->node);
    else if (!prepare_product(cx, prepared, weights))
        return NULL;
    if (!prepared->routine) {
        error_at(cx->error, FUSEL_INTERNAL, call->node->origin, "the library has no %s of %s",
                 prim_info[call->node->prim].name, dtype_name(call->node->dtype));
        return NULL;
    }
    *scratch_bytes = MAX(*scratch_bytes, prepared->description.scratch_bytes);
    return prepared;
}

typedef struct Job {
    const PreparedCall *prepared;
    const Run *run;
    int64_t scratch_stride;
} Job;

static void run_share(void *argument, int worker, int workers) {
    const Job *job = argument;
    const Run *run = job->run;
    const LibraryCall *call = job->prepared->call;
    const CallDescription *description = &job->prepared->description;
    const void *a = run_address(run, &call->operands[0].address), *b = job->prepared->packed;
    if (!b) b = run_address(run, &call->operands[call->operand_count - 1].address);
    const void *numbers = description->is_product ? (const void *)&description->product : &description->lines;
    int64_t end = product_share(description->task_count, worker + 1, workers);
    int64_t step = (int64_t)(INTERRUPT_NANOSECONDS / description->task_nanoseconds) + 1;
    for (int64_t task = product_share(description->task_count, worker, workers); task < end; task += step) {
        if (run->interrupt && *run->interrupt) return;
        job->prepared->routine(numbers, a, b, run_buffer(run, call->result),
                               run->scratch + worker * job->scratch_stride, task, MIN(task + step, end));
    }
}

void library_run(const PreparedCall *prepared, const Run *run, int64_t scratch_stride) {
    const CallDescription *description = &prepared->description;
    double worthwhile = (double)description->task_count * description->task_nanoseconds / THREAD_NANOSECONDS;
    int64_t wanted = MIN(description->task_count, run->threads.count);
    if (worthwhile < (double)wanted) wanted = MAX((int64_t)worthwhile, 1);
    parallel_for(&run->threads, (int)wanted, run_share, &(Job){prepared, run, scratch_stride});
}
