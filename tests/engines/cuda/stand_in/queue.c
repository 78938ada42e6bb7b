/* Streams, and the capture of their work. */
#include <pthread.h>
#include <string.h>

#include "parts.h"

enum { LAUNCH_FAILED = 719 };

typedef struct Work {
    const void *stream;
    uint64_t turn; /* later than that of all earlier work in its stream */
    void (*run)(const void *arguments);
    size_t bytes;
    struct Work *next;
    max_align_t arguments[];
} Work;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static Work *queued, *recorded; /* by turn */
static bool context_is_lost;
static _Thread_local int capture_mode;

void lock(void) {
    pthread_mutex_lock(&mutex);
}

void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

/* What a handle means on this thread. */
static const void *stream_of(void *handle) {
    static char of_threads[1 << 12];
    static _Atomic unsigned count;
    static _Thread_local const char *own;
    if ((uintptr_t)handle != STREAM_PER_THREAD) return (uintptr_t)handle == STREAM_LEGACY ? NULL : handle;
    return own ? own : (own = &of_threads[count++ % sizeof of_threads]);
}

void queue_work(void *stream, void (*run)(const void *), const void *arguments, size_t bytes) {
    Work *work = malloc(sizeof *work + bytes);
    REQUIRE(work, "out of memory");
    REQUIRE(stream || !stand_in.capturing, "the default stream was used during a capture");
    *work = (Work){stream_of(stream), 0, run, bytes, NULL};
    memcpy(work->arguments, arguments, bytes);
    lock();
    Work **link = stream && stream == stand_in.capturing ? &recorded : &queued;
    for (const Work *other = *link; other; other = other->next)
        if (other->stream == work->stream) work->turn = other->turn + 1;
    while (*link && (*link)->turn <= work->turn) link = &(*link)->next;
    work->next = *link;
    *link = work;
    stand_in.last_stream = stream;
    unlock();
}

/* Streams take turns, so that memory which two of them use at once gives a wrong result. */
static int finish(bool all, const void *stream) {
    lock();
    for (Work **link = &queued, *work; (work = *link);) {
        if (!all && work->stream != stream) {
            link = &work->next;
            continue;
        }
        *link = work->next;
        if (!context_is_lost) work->run(work->arguments);
        free(work);
    }
    unlock();
    return context_is_lost ? LAUNCH_FAILED : 0;
}

void finish_all_work(void) {
    finish(true, NULL);
}

void lose_the_context(void) {
    context_is_lost = true;
}

static void replay(void) {
    for (Work *work; (work = recorded); free(work)) {
        queue_work(stand_in.last_stream, work->run, work->arguments, work->bytes);
        recorded = work->next;
    }
}

StandIn stand_in = {.replay = replay};

int cuCtxSynchronize(void) {
    current_device();
    REQUIRE(!stand_in.capturing, "the host waited for the whole device during a capture");
    stand_in.waits++;
    return finish(true, NULL);
}

int cuStreamSynchronize(void *stream) {
    current_device();
    REQUIRE(!stream || stream != stand_in.capturing, "the host waited for a stream that is being captured");
    stand_in.waits++;
    return finish(false, stream_of(stream));
}

int cuStreamCreate(void **stream, unsigned flags) {
    current_device();
    REQUIRE(flags == STREAM_NON_BLOCKING && (*stream = malloc(1)), "a stream has more than is modelled");
    return 0;
}

int cuStreamDestroy_v2(void *stream) {
    free(stream);
    return 0;
}

int cuStreamIsCapturing(void *stream, int *status) {
    *status = stream && stream == stand_in.capturing;
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return 0;
}

void check_capture_mode(void) {
    REQUIRE(!stand_in.capturing || capture_mode == CAPTURE_RELAXED,
            "memory was allocated or freed, or a module loaded, during a capture");
}
