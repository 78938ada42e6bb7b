/* Times memory-bound workloads on one engine, beside a copy of the same bytes on the same threads or GPU.
 *
 *     bench_workloads [ROWS [THREADS [NAME_PART [ENGINE [SEED...]]]]]
 *
 * ROWS scales the work: 16384 gives tensors of 64 MiB, and 64 keeps them in the cache. Each SEED draws
 * new sizes for the workloads whose names begin with "drawn". */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "bench.h"
#include "drawn_graphs.h"
#include "engines/cuda/gpu.h"
#include "engines/engine.h"

typedef struct Timed {
    const Engine *engine;
    Executable executable;
    Run run;
    Copy copy;
} Timed;

static void require(bool success, const Error *error) {
    if (success) return;
    fprintf(stderr, "%s\n", error->status ? error->message : "out of memory");
    exit(1);
}

/* Workloads take their memory from one block in turn, so that none pays for page faults. */
static struct {
    char *start;
    int64_t size, used, touched;
} pool;

static void *touched_memory(Context *cx, int64_t bytes) {
    char *memory = pool.start + pool.used;
    pool.used += round_up(bytes, SMALL_PAGE) + 5 * CACHE_LINE;
    require(pool.start && pool.used <= pool.size, cx->error);
    if (pool.used > pool.touched) memset(pool.start + pool.touched, 0, (size_t)(pool.used - pool.touched));
    pool.touched = MAX(pool.touched, pool.used);
    return memory;
}

/* Floats between 0.25 and 1.25, and integers below `limit`. */
static void fill_randomly(const Node *node, void *data, int64_t limit) {
    enum { PERIOD = 1 << 18 };
    uint64_t state = (uint64_t)node->id + 1;
    for (int64_t i = 0; i < MIN(node->count, PERIOD); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        double fraction = (double)(state >> 40) / (1 << 24);
        double value = dtype_is(node->dtype, KIND_FLOAT) ? fraction + 0.25 : floor(fraction * (double)limit);
        scalar_store(node->dtype, data, i, scalar_from_double(node->dtype, value));
    }
    int64_t period = (int64_t)PERIOD * dtype_size(node->dtype);
    for (int64_t done = period; done < node_bytes(node); done += period)
        memcpy((char *)data + done, data, (size_t)MIN(period, node_bytes(node) - done));
}

/* Gives every input and output its memory, and returns the bytes that a run must move. */
static int64_t fill_slots(Context *cx, const Workload *workload, void **slots) {
    int64_t bytes = 0;
    for (int i = 0; i < workload->input_count; i++) {
        const Node *input = workload->inputs[i];
        slots[i] = touched_memory(cx, node_bytes(input));
        fill_randomly(input, slots[i], input->dtype == FUSEL_BOOL ? 2 : workload->inputs[0]->shape.dims[0]);
        bytes += node_bytes(input);
    }
    for (int i = 0; i < workload->graph->outputs.count; i++) {
        const GraphOutput *output = &workload->graph->outputs.items[i];
        if (output->slot < workload->input_count) return 2 * node_bytes(output->node->inputs[1]);
        slots[output->slot] = touched_memory(cx, node_bytes(output->node));
        bytes += node_bytes(output->node);
    }
    return bytes;
}

static void free_on_gpu(void *memory) {
    gpu_free(0, memory);
}

static char *copy_on_gpu(Context *cx, const void *data, int64_t bytes) {
    char *copy = gpu_allocate(0, bytes, cx->error);
    require(copy && context_defer(cx, free_on_gpu, copy) && gpu_copy_now(0, copy, data, bytes, cx->error),
            cx->error);
    return copy;
}

/* No index is out of range, so no fault is ever reported. */
static void move_to_gpu(Context *cx, Timed *timed, void **slots) {
    const Schedule *schedule = timed->executable.schedule;
    for (int i = 0; i < schedule->list.buffers.count; i++) {
        const Buffer *buffer = schedule->list.buffers.items[i];
        if (buffer->kind != BUFFER_SLOT) continue;
        slots[buffer->slot] = copy_on_gpu(cx, slots[buffer->slot], buffer->count * dtype_size(buffer->dtype));
    }
    static const DeviceQueue default_queue;
    timed->run.queue = &default_queue;
    timed->run.workspace = copy_on_gpu(cx, timed->run.workspace, schedule->workspace_bytes);
    timed->run.scratch = copy_on_gpu(cx, timed->run.scratch, timed->executable.scratch_bytes);
    timed->copy.from = copy_on_gpu(cx, timed->copy.from, timed->copy.bytes);
    timed->copy.to = copy_on_gpu(cx, timed->copy.to, timed->copy.bytes);
}

static void run_engine(Timed *timed) {
    require(timed->engine->run(&timed->executable, &timed->run), timed->run.error);
}

static void run_copy(Timed *timed) {
    if (timed->engine->device == FUSEL_CUDA)
        require(gpu_queue_copy(NULL, timed->copy.to, timed->copy.from, timed->copy.bytes, timed->run.error),
                timed->run.error);
    else
        copy_in_parallel(&timed->run.threads, &timed->copy);
}

/* The least time of a call, over a twentieth of a second: other work on the machine can only add to it. */
static double best_time(void (*call)(Timed *), Timed *timed) {
    bool queues = timed->engine->device == FUSEL_CUDA;
    double best = INFINITY, began = seconds();
    for (int round = 0; round < 5 || seconds() - began < 0.05; round++) {
        int calls = (int)CLAMP((queues ? 5e-3 : 1e-4) / best, 1, 1000);
        double start = seconds();
        for (int i = 0; i < calls; i++) call(timed);
        require(!queues || gpu_wait(NULL, timed->run.error), timed->run.error);
        best = fmin(best, (seconds() - start) / calls);
    }
    return best;
}

/* Returns the time as a multiple of the copy's. */
static double measure(const WorkloadKind *kind, const Engine *engine, int64_t rows, int threads,
                      uint64_t seed) {
    Error error = {0};
    Context cx = {.error = &error};
    Workload workload = {.graph = graph_new(&cx, 0), .random = seed};
    for (const char *letter = kind->name; *letter; letter++) workload.random = workload.random * 31 + *letter;
    pool.used = 0;
    require(workload.graph, &error);
    kind->build(&workload, workload.graph, rows);
    void *slots[MAX_WORKLOAD_SLOTS];
    Timed timed = {engine, .run = {.slots = slots, .threads = {.count = threads}, .error = &error}};
    require(context_ok(&cx), &error);
    timed.executable.schedule = schedule_graph(workload.graph, engine->target());
    require(timed.executable.schedule && engine_prepare(engine, &cx, &timed.executable, NULL), &error);
    timed.copy.bytes = fill_slots(&cx, &workload, slots) / 2;
    timed.run.workspace = touched_memory(&cx, timed.executable.schedule->workspace_bytes);
    timed.run.scratch = touched_memory(&cx, round_up(timed.executable.scratch_bytes, CACHE_LINE) * threads);
    timed.copy.from = touched_memory(&cx, timed.copy.bytes);
    timed.copy.to = touched_memory(&cx, timed.copy.bytes);
    if (engine->device == FUSEL_CUDA) move_to_gpu(&cx, &timed, slots);
    double copy = best_time(run_copy, &timed), fused = best_time(run_engine, &timed);
    printf("%-24s %10.1f %10.1f %8.2f  %s\n", kind->name, fused * 1e6, copy * 1e6, fused / copy,
           shape_text(&workload.inputs[0]->shape).text);
    context_release(&cx);
    return fused / copy;
}

int main(int argc, char **argv) {
    int64_t rows = argc > 1 ? atoll(argv[1]) : 16384;
    int threads = argc > 2 ? atoi(argv[2]) : threads_available(), count = 0;
    const Engine *const *engine = engines;
    while (argc > 4 && *engine && strcmp((*engine)->name, argv[4]) != 0) engine++;
    if (rows < 32 || threads < 1 || !*engine) {
        fputs(
            "usage: bench_workloads [ROWS [THREADS [NAME_PART [ENGINE [SEED...]]]]], with 32 rows or more\n",
            stderr);
        return 2;
    }
    Error error = {0};
    require((*engine)->device != FUSEL_CUDA || gpu_enter(0, &error), &error);
    double logarithms = 0;
    printf("%-24s %10s %10s %8s\n", "microseconds", (*engine)->name, "copy", "ratio");
    pool.size = (rows << 16) + (64 << 20);
    pool.start = memory_allocate((size_t)pool.size);
    int seeds = MAX(argc - 5, 1), fixed = COUNT_OF(workload_kinds);
    for (int i = 0; i < fixed + COUNT_OF(drawn_kinds) * seeds; i++) {
        const WorkloadKind *kind = i < fixed ? &workload_kinds[i] : &drawn_kinds[(i - fixed) / seeds];
        if (argc > 3 && !strstr(kind->name, argv[3])) continue;
        uint64_t seed = i >= fixed && argc > 5 ? strtoull(argv[5 + (i - fixed) % seeds], NULL, 10) : 0;
        logarithms += log(measure(kind, *engine, rows, threads, seed));
        count++;
    }
    memory_free(pool.start);
    if (count > 1) printf("%-24s %30.2f\n", "geometric mean", exp(logarithms / count));
    return 0;
}
