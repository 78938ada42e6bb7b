/* An engine runs a Schedule. */
#ifndef FUSEL_ENGINES_ENGINE_H
#define FUSEL_ENGINES_ENGINE_H

#include "base/clock.h"
#include "base/threads.h"
#include "engines/device.h"
#include "schedule/schedule.h"

/* Prepared forms of a model's weights, such as packed matrices, shared by all of its plans. */
typedef struct WeightCache WeightCache;

WeightCache *weight_cache_new(Error *error);
void weight_cache_free(WeightCache *cache);

/* A Schedule as one engine has prepared it. It does not change, so many runs can share it. */
typedef struct Executable {
    const Schedule *schedule;
    bool is_urgent;              /* it is not for a first run, so it should not wait for a compiler */
    bool is_brief;               /* its shapes will seldom come again */
    void *state;                 /* the engine's own */
    int64_t scratch_bytes;       /* that each thread needs; or on a device with queues, the run */
    bool reports_faults;         /* so its queue must watch for them */
    struct Promotion *promotion; /* the engine's way to a faster form, with the same bits; or NULL */
} Executable;

/* One run. All of its memory is there already: running allocates nothing. */
typedef struct Run {
    void *const *slots;
    const int64_t *positions;
    char *workspace; /* on a cache line */
    char *scratch;   /* `scratch_bytes`, rounded up to a cache line, for each of `threads.count` */
    Threads threads;
    /* On a device with queues, whose memory then holds the slots, the workspace and the scratch: */
    const DeviceQueue *queue;      /* which the thread has entered */
    bool unattended;               /* nobody will wait for this run and ask for its faults */
    const volatile int *interrupt; /* or NULL */
    Error *error;
    int launches_started; /* kept by the engine, to tell whether a failed run changed a variable */
    double *launch_times; /* or NULL; on the host, takes the time at which each launch starts */
    int64_t live_extent;  /* for a schedule that has one */
} Run;

typedef struct Engine {
    const char *name;
    fusel_device device;
    const Target *(*target)(void);
    /* For engine_prepare: fills in the rest of `executable`, in `cx`, which holds the schedule too. */
    bool (*prepare)(Context *cx, Executable *executable, WeightCache *weights);
    /* A fault stops the run after its launch, with an error that names the node. */
    bool (*run)(const Executable *executable, Run *run);
    /* Before each run of an executable that has a promotion: the form of it to run. It cannot fail. */
    const Executable *(*promote)(const Executable *executable);
} Engine;

/* Verifies the executable's schedule, and has the engine prepare it. */
bool engine_prepare(const Engine *engine, Context *cx, Executable *executable, WeightCache *weights);

/* The first is the default; the list ends with NULL. */
extern const Engine *const engines[];

static inline void run_start_launch(Run *run, int launch) {
    run->launches_started = launch + 1;
    if (run->launch_times) run->launch_times[launch] = clock_seconds();
}

static inline bool run_interrupted(const Run *run) {
    return run->interrupt && *run->interrupt;
}

/* Always false. */
static inline bool run_fail_interrupted(const Run *run) {
    return error_set(run->error, FUSEL_INTERRUPTED, "interrupted");
}

static inline char *run_buffer(const Run *run, const Buffer *buffer) {
    if (buffer->kind == BUFFER_SLOT) return run->slots[buffer->slot];
    return buffer->kind == BUFFER_CONSTANT ? (char *)buffer->data : run->workspace + buffer->workspace_offset;
}

/* The element at loop index 0. */
static inline char *run_address(const Run *run, const Address *address) {
    return run_buffer(run, address->buffer) +
           view_start(&address->view, run->positions) * dtype_size(address->buffer->dtype);
}

#endif
