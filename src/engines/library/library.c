/* Picks the routine for a call, and deals its tasks out to threads. */
#include "engines/library/library.h"

#include <stdatomic.h>

#include "base/numbers.h"
#include "kernels/lines/line_routines.h"
#include "kernels/products/product_routines.h"

/* Less work than the first is not worth another thread. A thread takes between the other two at a time, and
 * looks for an interrupt each time. */
#define THREAD_NANOSECONDS 8e3
#define LEAST_TAKEN_NANOSECONDS 3e4
#define MOST_TAKEN_NANOSECONDS 2e7

struct PreparedCall {
    const LibraryCall *call;
    CallDescription description;
    Routine *routine;
    ProductRoutine *multiply;
};

/* A Routine for a product, on a target that leaves those to the host. */
static void run_product(const void *description, const void *a, const void *b, void *result, void *scratch,
                        int64_t first, int64_t end) {
    const PreparedCall *prepared = description;
    const Product *product = &prepared->description.product;
    int64_t blocks = ceil_div(product->rows, BLOCK_ROWS), width = product->c_row_stride;
    for (int64_t task = first; task < end; task++) {
        int64_t row = task % blocks * BLOCK_ROWS, start = (task / blocks * product->rows + row) * width;
        const ProductAxis axes[] = {{MIN(product->rows - row, BLOCK_ROWS), width, width, 0},
                                    {width, 1, 1, 0}};
        char *to = (char *)result + start * dtype_size(prepared->call->node->dtype);
        prepared->multiply(product,
                           &(ProductTile){{a, b}, to, start, axes, COUNT_OF(axes), .scratch = scratch});
    }
}

PreparedCall *library_prepare(Context *cx, const LibraryCall *call, int64_t *scratch_bytes) {
    PreparedCall *prepared = NEW(cx, PreparedCall);
    Isa isa;
    if (!prepared || !isa_choose(&isa, cx->error)) return NULL;
    prepared->call = call;
    prepared->description = library_describe(call);
    prepared->routine = prepared->description.is_product ? run_product : line_routine(call->node);
    if (prepared->description.is_product) prepared->multiply = product_routine(isa, call->node->dtype);
    if (!prepared->routine) {
        error_at(cx->error, FUSEL_INTERNAL, call->node->origin, "the library has no %s of %s",
                 prim_info[call->node->prim].name, dtype_name(call->node->dtype));
        return NULL;
    }
    *scratch_bytes = MAX(*scratch_bytes, prepared->description.scratch_bytes);
    return prepared;
}

typedef struct LibraryJob {
    const PreparedCall *prepared;
    const Run *run;
    int64_t scratch_stride;
    _Atomic int64_t next_task;
} LibraryJob;

/* Runs of tasks get shorter towards the end, so that threads finish together even if one is slower. */
static bool take_tasks(LibraryJob *job, int workers, int64_t *first, int64_t *end) {
    const CallDescription *description = &job->prepared->description;
    int64_t total = description->task_count;
    int64_t least = (int64_t)(LEAST_TAKEN_NANOSECONDS / description->task_nanoseconds) + 1;
    int64_t most = (int64_t)(MOST_TAKEN_NANOSECONDS / description->task_nanoseconds) + 1;
    int64_t left = total - atomic_load_explicit(&job->next_task, memory_order_relaxed);
    int64_t count = CLAMP(left / (2 * workers - 1), MIN(least, ceil_div(total, workers)), most);
    *first = atomic_fetch_add_explicit(&job->next_task, count, memory_order_relaxed);
    *end = MIN(*first + count, total);
    return *first < total;
}

static void work(void *argument, int worker, int workers) {
    LibraryJob *job = argument;
    const Run *run = job->run;
    const PreparedCall *prepared = job->prepared;
    const LibraryCall *call = prepared->call;
    const void *a = run_address(run, &call->operands[0].address);
    const void *b = run_address(run, &call->operands[call->operand_count - 1].address);
    const void *numbers = prepared->multiply ? (const void *)prepared : &prepared->description.lines;
    char *result = run_buffer(run, call->result);
    char *scratch = run->scratch ? run->scratch + worker * job->scratch_stride : NULL;
    for (int64_t first, end; !run_interrupted(run) && take_tasks(job, workers, &first, &end);)
        prepared->routine(numbers, a, b, result, scratch, first, end);
}

void library_run(const PreparedCall *prepared, const Run *run, int64_t scratch_stride) {
    const CallDescription *description = &prepared->description;
    double worthwhile = (double)description->task_count * description->task_nanoseconds / THREAD_NANOSECONDS;
    int64_t wanted = MIN(description->task_count, run->threads.count);
    if (worthwhile < (double)wanted) wanted = MAX((int64_t)worthwhile, 1);
    parallel_for(&run->threads, (int)wanted, work, &(LibraryJob){prepared, run, scratch_stride, 0});
}
