/* Replays each stretch of a plan's own kernels as a CUDA graph, telling it only of the addresses that
 * changed.
 *
 * The graphs are built node by node, and calls of cuBLAS and cuDNN stay between them: those could only be
 * captured, and during a capture any other thread of the host that waits for the device gets an error. */
#include <string.h>

#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"
#include "engines/cuda/plan.h"

enum {
    SHORTEST_GRAPH = 3, /* below this, launches are as quick */
    WARM_RUN = 3,       /* since a graph costs as much as many launches to make */
    MOST_QUEUES = 8,
};

typedef struct LaunchStretch {
    int first, end; /* of the batches */
    void *graph, *instance;
} LaunchStretch;

/* A graph runs after its own earlier launches, so each queue has its own. */
struct GraphReplay {
    int device;
    void *stream;
    uint64_t thread;
    pthread_mutex_t lock;
    int runs; /* up to WARM_RUN */
    LIST(LaunchStretch) stretches;
    void **nodes;     /* by batch, as is the next */
    char ***pointers; /* that its node has */
    GraphReplay *next;
};

static void release(void *resource) {
    GraphReplay *replay = resource;
    pthread_mutex_destroy(&replay->lock);
    if (!replay->stretches.count || !gpu_enter(replay->device, &(Error){0})) return;
    for (const LaunchStretch *each = replay->stretches.items;
         each < replay->stretches.items + replay->stretches.count; each++) {
        if (each->instance) driver_library(NULL)->cuGraphExecDestroy(each->instance);
        if (each->graph) driver_library(NULL)->cuGraphDestroy(each->graph);
    }
    gpu_leave();
}

static GraphReplay *find_replay(const LoadedPlan *loaded, const DeviceQueue *queue, int *passed) {
    GraphReplay *replay = loaded->replays;
    for (*passed = 0; replay && (replay->stream != queue->stream || replay->thread != queue->thread);
         ++*passed)
        replay = replay->next;
    return replay;
}

static bool list_stretches(Context *cx, const GpuPlan *plan, const LoadedPlan *loaded, GraphReplay *replay) {
    for (int first = 0, end = 0; first < plan->batches.count; first = ++end) {
        while (end < plan->batches.count && loaded->functions[end]) end++;
        if (end - first < SHORTEST_GRAPH) continue;
        for (int i = first; i < end; i++)
            replay->pointers[i] = NEW_ARRAY(cx, char *, batch_pointer_count(&plan->batches.items[i]));
        if (!LIST_PUSH(cx, replay->stretches, (LaunchStretch){first, .end = end})) return false;
    }
    return context_ok(cx);
}

static GraphReplay *add_replay(GpuPlan *plan, LoadedPlan *loaded, const DeviceQueue *queue) {
    Context *cx = &plan->cx;
    GraphReplay *replay = NEW(cx, GraphReplay);
    if (!replay) return NULL;
    *replay = (GraphReplay){queue->index,
                            queue->stream,
                            queue->thread,
                            PTHREAD_MUTEX_INITIALIZER,
                            .nodes = NEW_ARRAY(cx, void *, plan->batches.count),
                            .pointers = NEW_ARRAY(cx, char **, plan->batches.count),
                            .next = loaded->replays};
    if (!context_ok(cx) || !list_stretches(cx, plan, loaded, replay) || !context_defer(cx, release, replay))
        return NULL;
    loaded->replays = replay;
    return replay;
}

/* NULL, with no error, if there are too many queues. */
static GraphReplay *replay_for(GpuPlan *plan, LoadedPlan *loaded, const Run *run) {
    int count = 0;
    GraphReplay *replay = find_replay(loaded, run->queue, &count);
    if (replay || count >= MOST_QUEUES) return replay;
    pthread_mutex_lock(&plan->lock);
    plan->cx.error = run->error;
    replay = find_replay(loaded, run->queue, &count);
    if (!replay) replay = add_replay(plan, loaded, run->queue);
    pthread_mutex_unlock(&plan->lock);
    return replay;
}

typedef struct Replaying {
    const GpuPlan *plan;
    const LoadedPlan *loaded;
    const Run *run;
    GraphReplay *replay;
} Replaying;

/* Adds the batch's node to a graph that has no instance yet, and else brings it up to date. */
static int set_node(const Replaying *replaying, const LaunchStretch *stretch, int index) {
    const Driver *driver = driver_library(NULL);
    const Batch *batch = &replaying->plan->batches.items[index];
    const GpuKernel *kernel = batch->kernels.items[0];
    char *pointers[batch_pointer_count(batch)], **known = replaying->replay->pointers[index];
    batch_resolve(batch, replaying->loaded, replaying->run, pointers);
    if (stretch->instance && memcmp(known, pointers, sizeof pointers) == 0) return 0;
    KernelNode node = {replaying->loaded->functions[index],
                       {(unsigned)(batch->tasks * kernel->cluster), 1, 1},
                       {(unsigned)kernel->threads, 1, 1},
                       .parameters = (void *[]){pointers, batch->numbers}};
    void **handle = &replaying->replay->nodes[index];
    bool follows = index > stretch->first;
    int status = stretch->instance
                     ? driver->cuGraphExecKernelNodeSetParams_v2(stretch->instance, *handle, &node)
                     : driver->cuGraphAddKernelNode_v2(handle, stretch->graph, follows ? handle - 1 : NULL,
                                                       follows, &node);
    if (!status) memcpy(known, pointers, sizeof pointers);
    return status;
}

static int set_nodes(const Replaying *replaying, const LaunchStretch *stretch) {
    int status = 0;
    for (int i = stretch->first; !status && i < stretch->end; i++) status = set_node(replaying, stretch, i);
    return status;
}

static void make_graph(const Replaying *replaying, LaunchStretch *stretch) {
    const Driver *driver = driver_library(NULL);
    void *made = NULL;
    if (driver->cuGraphCreate(&made, 0)) return;
    stretch->graph = made;
    if (!set_nodes(replaying, stretch) && !driver->cuGraphInstantiateWithFlags(&made, stretch->graph, 0))
        stretch->instance = made;
}

/* A stretch whose graph the driver will not make or change is launched as usual. */
static bool replay_stretches(const Replaying *replaying) {
    GraphReplay *replay = replaying->replay;
    const Run *run = replaying->run;
    bool turns_warm = replay->runs < WARM_RUN && ++replay->runs == WARM_RUN;
    int queued = 0;
    for (int i = 0; i < replay->stretches.count; i++) {
        LaunchStretch *stretch = &replay->stretches.items[i];
        if (turns_warm) make_graph(replaying, stretch);
        if (!stretch->instance || set_nodes(replaying, stretch)) continue;
        if (!launch_batches(replaying->plan, replaying->loaded, run, queued, stretch->first) ||
            !gpu_check(driver_library(NULL)->cuGraphLaunch(stretch->instance, run->queue->stream),
                       "launch a graph", run->error))
            return false;
        queued = stretch->end;
    }
    return launch_batches(replaying->plan, replaying->loaded, run, queued, replaying->plan->batches.count);
}

/* A graph cannot be launched into the caller's capture. */
bool replay_batches(GpuPlan *plan, LoadedPlan *loaded, const Run *run) {
    GraphReplay *replay =
        run->queue->recording || plan->batches.count < SHORTEST_GRAPH ? NULL : replay_for(plan, loaded, run);
    if (!replay) return !run->error->status && launch_batches(plan, loaded, run, 0, plan->batches.count);
    pthread_mutex_lock(&replay->lock);
    bool queued = replay_stretches(&(Replaying){plan, loaded, run, replay});
    pthread_mutex_unlock(&replay->lock);
    return queued;
}
